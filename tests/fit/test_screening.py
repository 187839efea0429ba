"""Dropping columns that say nothing, and everything that must then skip them."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import answers, quick, rmse

import sksva
from sksva._fit.relevance import IDLE, N_STEPS, learn_scales

USED = [3, 17, 29]


def haystack(n=500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 40))
    a, b, c = X[:, USED].T
    return X, np.sin(2 * a) + b * c / 2 + 0.1 * rng.normal(size=n)


def columns_that_matter(model, X):
    base = answers(model, X[:5])
    moved = (answers(model, X[:5] + step) for step in np.eye(X.shape[1]))
    return [column for column, values in enumerate(moved) if not np.array_equal(values, base)]


@pytest.mark.parametrize(
    "kind",
    [
        sksva.GrowingMLPRegressor,
        sksva.LangevinMLPRegressor,
        sksva.PBPRegressor,
        sksva.PBPClassifier,
    ],
)
def test_little_but_the_used_columns_is_left(kind):
    X, y = haystack(1000)
    model = quick(kind).fit(X, y > 0 if kind is sksva.PBPClassifier else y)
    kept = columns_that_matter(model, X)
    assert set(USED) <= set(kept)
    assert len(kept) <= 6
    assert_array_equal(answers(pickle.loads(pickle.dumps(model)), X), answers(model, X))
    assert_allclose(answers(model, sparse.csr_array(X)), answers(model, X))


@pytest.mark.parametrize("seed", range(3))
def test_columns_that_all_matter_a_little_are_all_kept(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 30))
    model = quick(sksva.PBPRegressor).fit(X, X.sum(axis=1) + 2 * rng.normal(size=400))
    assert len(columns_that_matter(model, X)) == 30


def test_the_exported_module_takes_every_column():
    X, y = haystack()
    model = quick(sksva.BackpropMLPRegressor).fit(X, y)
    assert model.n_parameters_ < 12 * 10
    assert_allclose(model.to_torch()(torch.tensor(X)).detach(), model.predict(X), atol=1e-10)


def test_a_samplers_weights_have_a_row_for_every_column_and_can_start_another():
    X, y = haystack()
    model = quick(sksva.LangevinMLPRegressor).fit(X, y)
    first, last = model.weights_
    assert first.shape == (2, 6, 41, 8)
    assert np.flatnonzero(first.any(axis=(0, 1, 3))).tolist() == [
        *columns_that_matter(model, X),
        40,
    ]
    model.set_params(initial_weights=[first[0, -1], last[0, -1]]).fit(X, y)
    assert len(columns_that_matter(model, X)) == 40


@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.BackpropMLPRegressor])
def test_a_stream_goes_on_without_them_but_wakes_a_constant_column(kind):
    X, y = haystack()
    X[:, 0] = 0
    model = quick(kind, hidden_layer_sizes=(30,), likelihood="gaussian").fit(X, y)
    kept = [0, *columns_that_matter(model, X)]
    assert len(kept) < 10
    X, y = haystack(8000, seed=1)
    X[:, np.delete(np.arange(40), kept)] *= 100
    y += X[:, 0]
    for rows in np.split(np.arange(7000), 14):
        model.partial_fit(X[rows], y[rows])
    assert columns_that_matter(model, X) == kept
    assert rmse(model, X[7000:], y[7000:]) < 0.6


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_indicator_and_a_column_that_sets_the_noise_are_kept(seed):
    X, y = haystack(800, seed)
    X[:, 0] = np.arange(800) < 3
    y += 5 * X[:, 0] + (X[:, 1] > 1) * np.random.default_rng(9).normal(size=800)
    model = quick(sksva.PBPRegressor).fit(X, y)
    assert (model.feature_relevance_[[0, 1, *USED]] == 1).all()
    assert model.feature_relevance_.mean() < 0.3


@pytest.mark.parametrize("seed", range(3))
def test_weak_straight_lines_are_not_taken_for_idle(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(10_000, 20))
    y = 3 * np.sin(2 * x[:, 0]) + 0.05 * x[:, 1:10].sum(axis=1) + 0.1 * rng.normal(size=len(x))
    no_groups, every = np.zeros((len(x), 0), int), np.arange(len(x))
    scales, *_ = learn_scales(x, y[:, None] / y.std(), no_groups, every, N_STEPS, rng)
    assert np.flatnonzero(scales >= IDLE * scales.max()).tolist() == list(range(10))


def test_rows_that_differ_only_in_dropped_columns_are_no_repeats():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2600, 30))
    y = np.round(3 * X[:, 0] * X[:, 1] + X[:, 2] + 0.7 * rng.normal(size=2600))
    model = sksva.PBPRegressor(random_state=0).fit(X[:600], y[:600], groups=np.arange(600) // 10)
    assert np.flatnonzero(model.feature_relevance_).tolist() == columns_that_matter(model, X)
    assert model.feature_relevance_.sum() < 10
    assert model.predict_std(X[600:]).mean() == pytest.approx(0.76, rel=0.15)


def test_a_model_that_tracks_drift_keeps_every_column():
    assert quick(sksva.PBPRegressor, half_life=100).fit(*haystack()).feature_relevance_.all()


def test_a_product_is_found_among_thousands_of_columns():
    X = (rng := np.random.default_rng(0)).normal(size=(1300, 3000))
    y = X[:, 0] + X[:, 1] + 2 * X[:, 2] * X[:, 3] + rng.normal(0, 0.5, 1300)
    assert sksva.PBPRegressor(random_state=0).fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.9
