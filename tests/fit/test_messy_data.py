"""Error bars on the kinds of data that clean benchmarks lack."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.model_selection import TimeSeriesSplit
from support import CLASSES, CLASSIFIERS, HEADLINE, answers, coverage, data_for, quick, rmse

import sksva

CALIBRATED = [sksva.GrowingMLPRegressor, sksva.PBPRegressor]


def default(kind, **parameters):
    short = {"n_chains": 2, "max_iter": 4000} if kind is sksva.LangevinMLPRegressor else {}
    return kind(random_state=0, **short, **parameters)


def curved(n, d=3, noise=0.2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + noise * rng.normal(size=n)


@pytest.mark.parametrize("kind", HEADLINE)
@pytest.mark.parametrize("mess", ["skew", "wild cells", "irrelevant columns", "outlying targets"])
def test_a_mess_costs_little_accuracy(kind, mess):
    X, y = curved(1600, 43 if mess == "irrelevant columns" else 3)
    if mess == "skew":
        X = np.exp(X)
    elif mess == "wild cells":
        X[[0, 1, 2], [0, 1, 2]] *= 1000
    elif mess == "outlying targets":
        y[:6] = 50
    model = default(kind, likelihood="student_t" if mess == "outlying targets" else "auto")
    assert rmse(model.fit(X[:600], y[:600]), X[600:], y[600:]) < 0.3


@pytest.mark.parametrize("kind", HEADLINE)
def test_scaling_hides_neither_distance_nor_linearity(kind):
    X, y = curved(300)
    X = np.exp(X)
    spread = default(kind).fit(X, y).predict_std(np.outer([1, 50, 5000], np.ones(3)), "epistemic")
    assert (spread[1:] > 3 * spread[:-1]).all()
    name = "initial_layer_sizes" if "Growing" in kind.__name__ else "hidden_layer_sizes"
    line = quick(kind, **{name: ()}).fit(X, y).predict(np.outer(np.arange(-5, 50, 5), np.ones(3)))
    assert_allclose(np.diff(line, 2), 0, atol=1e-9)


@pytest.mark.parametrize("kind", HEADLINE)
def test_overdispersed_counts(kind):
    X, signal = curved(3000, noise=0)
    rng = np.random.default_rng(1)
    y = rng.poisson(rng.gamma(2, np.exp(2.5 + signal / 2) / 2))
    with pytest.warns(UserWarning, match="overdispersed.*negative_binomial"):
        quick(kind, likelihood="poisson").fit(X[:1000], y[:1000])
    dist = (
        default(kind, likelihood="negative_binomial").fit(X[:1000], y[:1000]).predict_dist(X[1000:])
    )
    levels = rng.uniform(dist.cdf(y[1000:] - 1), dist.cdf(y[1000:]))
    assert 0.86 < np.mean(np.abs(levels - 0.5) < 0.45) < 0.95


@pytest.mark.parametrize("kind", CALIBRATED)
@pytest.mark.parametrize("grouped", [False, True])
def test_repeated_and_grouped_rows_still_cover(kind, grouped):
    X, y = curved(2150, noise=0.5)
    groups = np.arange(150).repeat(5)
    jitter = 1e-3 * np.random.default_rng(1).normal(size=(750, 3)) * grouped
    model = default(kind).fit(X[groups] + jitter, y[groups], groups=groups if grouped else None)
    assert coverage(model, X[150:], y[150:]) > 0.85


@pytest.mark.parametrize("kind", CALIBRATED)
@pytest.mark.parametrize("way", ["cv", "X_val"])
def test_calibrating_on_the_latest_rows(kind, way):
    X, y = data_for(None, n=2000)
    y[800:] += 0.5 * np.random.default_rng(1).normal(size=1200)  # the noise has risen
    model = default(kind, likelihood="gaussian")
    assert coverage(model.fit(X[:1000], y[:1000]), X[1000:], y[1000:]) < 0.75
    if way == "cv":
        model.set_params(cv=TimeSeriesSplit(2, test_size=100)).fit(X[:1000], y[:1000])
    else:
        model.fit(X[:800], y[:800], X_val=X[800:1000], y_val=y[800:1000])
    assert coverage(model, X[1000:], y[1000:]) > 0.85


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize(("n", "d"), [(2, 3), (5, 1), (12, 300)])
def test_tiny_and_wide_data_and_a_class_of_one(kind, n, d):
    X, y = data_for(kind, n, d)
    y = (np.arange(n) == 0) * 1 if kind in CLASSIFIERS else y
    model = quick(kind, **{"cv": "auto"} if hasattr(kind, "cv") else {}).fit(X, y)
    assert np.isfinite(answers(model, data_for(kind, 20, d, seed=1)[0])).all()
    assert np.isfinite(model.predict_dist(X).log_prob(y)).all()


@pytest.mark.parametrize("kind", HEADLINE)
def test_one_row_and_far_counts_keep_their_doubt(kind):
    X, y = data_for(kind)
    model = quick(kind, **{"cv": "auto"} if hasattr(kind, "cv") else {})
    assert (model.fit(X[:1], [5.0]).predict_std(X) > 0.1).all()
    model.set_params(likelihood="poisson").fit(X, np.round(np.exp(1 + y / 2)))
    assert model.predict_interval([[20, 0, 0]])[0, 1] > model.predict([[20, 0, 0]])[0] / 10


@pytest.mark.parametrize("kind", HEADLINE)
@pytest.mark.parametrize("n", [10, 30])
def test_few_rows_of_many_columns_are_about_as_safe_as_a_constant(kind, n):
    X, y = curved(1000, 8, noise=0.5)
    excess, covered = [], []
    for rows in np.arange(4 * n).reshape(4, n):
        model, constant = default(kind).fit(X[rows], y[rows]), y[rows]
        baseline = stats.norm(constant.mean(), constant.std(ddof=1)).logpdf(y[500:])
        excess.append(np.mean(baseline - model.predict_dist(X[500:]).log_prob(y[500:])))
        covered.append(coverage(model, X[500:], y[500:]))
    assert np.mean(excess) < 0.2
    assert np.mean(covered) > 0.85


@pytest.mark.parametrize("kind", HEADLINE)
@pytest.mark.parametrize("outlier", [False, True])
def test_few_rows_on_a_clean_line_get_narrow_intervals(kind, outlier):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (20, 1))
    y = 2 * X[:, 0] + 0.02 * rng.normal(size=20)
    y[3] += 1000 * outlier
    model = default(kind, likelihood="student_t" if outlier else "auto").fit(X, y)
    assert np.diff(model.predict_interval([[0.0]])) < (8 if outlier else 1)


def test_a_sparse_column_with_a_large_offset_warns():
    X, y = curved(100, 800)
    X[:, 1] += 2000
    with pytest.warns(UserWarning, match=r"never centred.*columns \[1\].*toarray"):
        quick(sksva.PBPRegressor).fit(sparse.csr_array(X), y)
