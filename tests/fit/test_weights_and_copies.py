"""Weights, replicates and copies: none may make a fit diverge, or too sure of itself."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from support import CLASSES, CLASSIFIERS, HEADLINE, answers, coverage, data_for, quick, rmse

import sksva
from sksva._adf import members
from sksva._mcmc import chains


def default(kind, **parameters):
    short = {"n_chains": 2, "max_iter": 3000} if "Langevin" in kind.__name__ else {}
    return kind(**{"random_state": 0, **short, **parameters})


def wave(n, seed, noise=0.3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) / 2 + noise * rng.normal(size=n)


@pytest.mark.filterwarnings("ignore:The sample weights sum")
@pytest.mark.parametrize("kind", HEADLINE)
@settings(max_examples=6)
@given(
    st.integers(0, 999),
    st.floats(-8, 8),
    st.floats(0, 2.5),
    st.integers(1, 4),
    st.sampled_from([120, 300]),
)
def test_a_default_fit_is_never_much_worse_than_a_line(kind, seed, size, spread, copies, n):
    rng, (X, y), (X_new, y_new) = np.random.default_rng(seed), wave(n, seed), wave(500, 1000)
    rows, scale = np.arange(n).repeat(rng.integers(1, copies + 1, n)), 10 ** rng.uniform(-9, 9, 3)
    weight = 10**size * rng.lognormal(0, spread, len(rows))
    model = default(kind, random_state=seed).fit(X[rows] * scale, y[rows], weight)
    line = LinearRegression().fit(X[rows], y[rows], weight)
    assert rmse(model, X_new * scale, y_new) < 1.3 * rmse(line, X_new, y_new)


@pytest.mark.usefixtures("light")
@pytest.mark.filterwarnings("ignore:The sample weights sum")
@pytest.mark.parametrize("kind", CLASSES)
def test_equal_weights_of_any_size_are_no_weights(kind):
    X, y = data_for(kind)
    expected = answers(quick(kind).fit(X, y), X)
    for weight in (30, 1e39, 1e-50):
        assert_allclose(answers(quick(kind).fit(X, y, np.full(80, weight)), X), expected, atol=1e-4)
    with pytest.raises(ValueError, match=r"sample_weight ranges from 1e\+39.*Divide"):
        quick(kind, scaling="none").fit(X, y, np.full(80, 1e39))


@pytest.mark.parametrize("kind", HEADLINE)
def test_one_enormous_weight_does_not_silence_the_other_rows(kind):
    X, y = wave(300, 0)
    assert rmse(default(kind).fit(X, y, np.r_[1e9, np.ones(299)]), *wave(500, 1)) < 0.5


@pytest.mark.parametrize("kind", HEADLINE)
def test_rates_weighted_by_tiny_exposures(kind):
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(2000, 3)), rng.uniform(0.003, 1, 2000)
    rate = 0.2 * np.exp(X[:, 0] / 2)
    claims = np.maximum(rng.poisson(rate * years), years == years.min())
    model = default(kind, likelihood="poisson").fit(X, claims / years, years)
    new = rng.normal(size=(2000, 3))
    assert rmse(model, new, 0.2 * np.exp(new[:, 0] / 2)) < 0.1


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_costly_rare_class_is_recalled_as_by_logistic_regression(kind):
    rng = np.random.default_rng(0)
    y, X = 1 * (rng.random(7000) < 0.04), rng.normal(size=(7000, 4))
    X[:, :2] += 1.2 * y[:, None]
    costs, rare = {0: 1, 1: 24}, X[1000:][y[1000:] == 1]
    ours, peer = (
        model.fit(X[:1000], y[:1000]).predict(rare).mean()
        for model in (quick(kind, class_weight=costs), LogisticRegression(class_weight=costs))
    )
    assert ours > peer - 0.15


@pytest.mark.parametrize("kind", HEADLINE)
@pytest.mark.parametrize("counted", [False, True])
def test_replicated_doses_have_their_own_noise(kind, counted):
    dose = np.arange(4).repeat(40)
    y = np.round(np.array([2, 9, 4, 12])[dose] + np.random.default_rng(0).normal(size=160))
    rows, weight = np.column_stack([dose, y]), None
    if counted:
        rows, weight = np.unique(rows, axis=0, return_counts=True)
    std = default(kind).fit(rows[:, :1], rows[:, 1], weight).predict_std(np.arange(4)[:, None])
    # The first dose's own rows have a std of only 0.8, so no fixed bound near 1 is right.
    assert 0.9 * y.reshape(4, -1).std(axis=1).min() < std.min() <= std.max() < 1.3


@pytest.mark.parametrize("kind", HEADLINE)
@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_oversampled_rows_cover_without_being_told_of(kind, jitter):
    (X, y), rng = wave(200, 0, noise=0.6), np.random.default_rng(1)
    model = default(kind).fit(X.repeat(5, 0) + jitter * rng.normal(size=(1000, 3)), y.repeat(5))
    assert 0.85 < coverage(model, *wave(1000, 2, noise=0.6)) < 0.96


@pytest.mark.parametrize("kind", HEADLINE)
def test_wide_short_data_keeps_its_coverage(kind):
    covered = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(560, 150))
        y = X[:, :30].sum(axis=1) / 4 + rng.normal(size=560)
        covered.append(coverage(default(kind).fit(X[:60], y[:60]), X[60:], y[60:]))
    assert 0.83 < np.mean(covered) < 0.98


@pytest.mark.parametrize("kind", HEADLINE)
def test_forty_rows_of_two_hundred_columns_keep_their_coverage(kind):
    covered = []
    for seed in range(8):
        X = (rng := np.random.default_rng(seed)).normal(size=(540, 200))
        y = X[:, :3].sum(axis=1) + rng.normal(size=540)
        covered.append(coverage(kind(random_state=0).fit(X[:40], y[:40]), X[40:], y[40:]))
    assert 0.85 < np.mean(covered) < 0.97


@pytest.mark.parametrize("kind", HEADLINE)
def test_a_wild_or_all_but_constant_cell_raises_doubt_and_spares_the_mean(kind):
    X, y = wave(1000, 0)
    X[:, 2] = 1e-9 * (np.arange(1000) == 0)
    model, rows = default(kind).fit(X, y), X[:50] + np.array([0, 0, 1])
    assert rmse(model, rows, y[:50]) < 1.5
    assert (model.predict_std(rows) > 100 * model.predict_std(X[:50])).all()


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("kind", CLASSES)
def test_a_narrow_sparse_matrix_is_the_dense_one(kind):
    X, y = data_for(kind)
    X[:, 1] = X[:, 1] > 0.5
    expected = answers(quick(kind).fit(X, y), X)
    assert_allclose(answers(quick(kind).fit(sparse.csr_array(X), y), X), expected)


@pytest.mark.parametrize(
    ("kind", "module", "ruin"),
    [
        (sksva.PBPRegressor, members, lambda team: team[0].posterior.means),
        (sksva.LangevinMLPRegressor, chains, lambda trace: trace.draws),
    ],
    ids=["member", "chain"],
)
def test_one_that_goes_wrong_is_started_anew(kind, module, ruin, monkeypatch):
    attempt, calls = module._attempt, []

    def sabotaged(*arguments):
        calls.append(result := attempt(*arguments))
        ruin(result)[:] *= 30 if len(calls) == 1 else 1
        return result

    monkeypatch.setattr(module, "_attempt", sabotaged)
    X, y = data_for(kind)
    assert quick(kind).fit(X, y).score(X, y) > 0.9
