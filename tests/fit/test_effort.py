"""``effort``, and the wide networks that a high one buys."""

import pickle
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import CLASSES, HEADLINE, answers, coverage, data_for, in_support, quick, rmse

import sksva
from sksva._fit import recipe, wide
from sksva._likelihoods import REGRESSION
from sksva._predictive.posterior import Outputs
from sksva._terms.wide import Embedding, Wide
from sksva.inspection import summary


def ripples(n, seed=0):
    """Return a function with more detail than a small network learns."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 4))
    y = np.sin(7 * X[:, 0]) * np.cos(6 * X[:, 1]) + np.sin(9 * X[:, 2] * X[:, 3])
    return X, y + rng.normal(0, 0.1, n)


def wide_of(model):
    (term,) = (term for term in model._fitted.terms if isinstance(term, Wide))
    return term


@pytest.fixture
def trained(monkeypatch):
    """Keep the problem and the wide networks of each fit."""
    kept = []

    def train(prepared, plan):
        kept.append((prepared.problem, wide.train_wide(prepared, plan)))
        return kept[-1][1]

    monkeypatch.setattr(recipe, "train_wide", train)
    return kept


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("name", ["effort", "max_time"])
def test_a_value_that_is_not_positive_is_refused(kind, name):
    for value in (0, -1, np.nan, np.inf, "high", True):
        with pytest.raises(ValueError, match=f"'{name}' parameter .* must be float >"):
            kind(**{name: value}).fit(*data_for(kind))


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("kind", HEADLINE)
def test_an_effort_beyond_memory_is_refused_before_training(monkeypatch, kind):
    monkeypatch.setattr("sksva._engines.devices._host_memory", lambda: 1e8)
    monkeypatch.setattr(recipe, "_train_network", None)
    with pytest.raises(MemoryError, match=r"effort=10000, with .* GB of memory.* Reduce effort"):
        kind(effort=10_000).fit(*data_for(kind))
    with pytest.raises(ValueError, match=r"'effort' parameter .* <= 10,000"):
        kind(effort=1e9).fit(*data_for(kind))


@pytest.mark.usefixtures("light")
def test_effort_scales_what_is_automatic_and_nothing_else():
    X, y = data_for(None, n=100)

    def settings(kind, effort, **parameters):
        model = kind(effort=effort, direct_layer=False, random_state=0, **parameters)
        return summary(model.fit(X, y)).settings

    low, usual, high = (settings(sksva.PBPRegressor, effort) for effort in (0.1, 1, 9))
    assert [found["members"] for found in (low, usual, high)] == [2, 6, 18]
    assert low["iterations"] < usual["iterations"] < high["iterations"]
    assert usual["hidden layers"] < high["hidden layers"]
    assert settings(sksva.LangevinMLPRegressor, 0.25, max_iter=100)["chains"] == 2
    named = {"n_members": 3, "max_iter": 4, "hidden_layer_sizes": (5,)}
    assert settings(sksva.PBPRegressor, 9, **named) == settings(sksva.PBPRegressor, 1, **named)


@pytest.mark.slow
@pytest.mark.parametrize("kind", HEADLINE)
def test_more_effort_lowers_the_error_and_intervals_still_cover(kind):
    (X, y), new = ripples(1200), ripples(3000, 1)
    low, usual, high = (kind(effort=e, random_state=0).fit(X, y) for e in (0.2, 1, 6))
    assert rmse(high, *new) < 0.85 * rmse(usual, *new)
    assert rmse(usual, *new) < rmse(low, *new)
    assert all(0.85 < coverage(model, *new) < 0.985 for model in (low, high))
    assert summary(high).blocks["wide networks"] > 0.3
    assert "wide networks" not in summary(usual).blocks


@pytest.mark.usefixtures("light")
def test_a_row_s_own_target_does_not_reach_its_held_out_output(trained):
    X, y = ripples(300)
    quick(sksva.PBPRegressor, effort=4).fit(X, np.random.default_rng(0).permutation(y))
    ((problem, fit),) = trained
    targets = problem.data.y[:, 0]
    assert np.corrcoef(fit.term.whole(problem.data.X)[0][:, 0], targets)[0, 1] > 0.5
    assert abs(np.corrcoef(fit.held_out(problem.data)[0][:, 0], targets)[0, 1]) < 0.15
    unseen = replace(problem.data, position=None)  # as the user's validation rows are
    assert_allclose(fit.held_out(unseen), fit.term.whole(unseen.X), rtol=1e-3, atol=1e-5)


@pytest.mark.slow
@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("name", REGRESSION)
def test_wide_networks_learn_under_every_likelihood(trained, name):
    X, y = data_for(None, n=200)
    quick(sksva.BackpropMLPRegressor, effort=2, likelihood=name).fit(X, in_support(name, y))
    ((problem, fit),) = trained
    assert abs(np.corrcoef(fit.held_out(problem.data)[0][:, 0], y)[0, 1]) > 0.6


@given(st.integers(0, 10_000))
def test_the_embedding_whitens_related_inputs_and_bounds_a_far_row(seed):
    rng = np.random.default_rng(seed)
    x = 2 + rng.uniform(-2, 2, (500, 4)) @ (np.eye(4) / 2 + 0.3)
    embedding = Embedding.of(x, np.array([3, 0, 1]))
    white = embedding.features(x)[:, :3]
    assert_allclose(white.mean(axis=0), 0, atol=1e-5)
    assert_allclose(np.cov(white.T), 1.5**2 * np.eye(3), atol=0.05)
    far = embedding.features(1e6 * x)
    assert far.shape == (500, embedding.width)
    assert np.abs(far).max() <= 7.5


@pytest.mark.usefixtures("light")
def test_wide_networks_need_no_numeric_input(trained):
    X = pd.DataFrame(np.random.default_rng(0).choice([*"abcdef"], (200, 3)), columns=[*"xyz"])
    y = 1.0 * (X.x == "a") - (X.y == "b") + np.random.default_rng(0).normal(0, 0.2, 200)
    quick(sksva.PBPRegressor, effort=3).fit(X, y)
    ((problem, fit),) = trained
    assert np.corrcoef(fit.term.whole(problem.data.X)[0][:, 0], problem.data.y[:, 0])[0, 1] > 0.8


@pytest.fixture(scope="module")
def fitted():
    return quick(sksva.PBPRegressor, effort=3).fit(*ripples(500))


def test_wide_networks_are_pickled_and_exported(fitted, tmp_path):
    X, _ = ripples(20, 1)
    assert wide_of(fitted).share > 0.2
    assert_array_equal(answers(pickle.loads(pickle.dumps(fitted)), X), answers(fitted, X))
    served = [part.detach() for part in fitted.to_torch(return_std=True)(torch.tensor(X))]
    assert_allclose(np.column_stack(served), answers(fitted, X), rtol=1e-3, atol=1e-5)
    fitted.to_onnx(path := tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(path)
    mean = session.run(None, {session.get_inputs()[0].name: X})[0]
    assert_allclose(mean.ravel(), fitted.predict(X), rtol=1e-3, atol=1e-5)


def test_draws_of_wide_networks_have_their_moments(fitted):
    term, query = wide_of(fitted), fitted._fitted.query(ripples(10, 1)[0])
    draws = term.draws(query, Outputs(np.zeros((5000, 10, 1)), None, np.zeros(0))).mean
    moments = term.moments(query, None)
    assert_allclose(draws.mean(axis=0), moments.mean, atol=0.02)
    assert_allclose(draws.var(axis=0), moments.variance, rtol=0.1)


def test_in_a_stream_stale_wide_networks_lose_their_share(fitted):
    model = pickle.loads(pickle.dumps(fitted))
    for seed in range(1, 8):
        X, _ = ripples(300, seed)
        model.partial_fit(X, X[:, 0] + X[:, 1] / 2)
    assert wide_of(model).share < wide_of(fitted).share / 3
    assert model.score(X, X[:, 0] + X[:, 1] / 2) > 0.9
