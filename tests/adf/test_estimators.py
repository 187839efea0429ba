import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.datasets import load_diabetes, load_digits, make_friedman1
from sklearn.linear_model import LinearRegression
from support import STREAMING, answers, coverage, data_for, quick, rmse

from sksva import BackpropMLPRegressor, EBPClassifier, EBPRegressor, PBPClassifier, PBPRegressor

PUBLISHED = {"n_members": 1, "forgetting": 0, "random_state": 0}


def stream(model, X, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model


def test_defaults_beat_the_published_algorithm():
    X, y = make_friedman1(1500, noise=0.3, random_state=0)
    default, published = (
        model.fit(X[:500], y[:500]).predict_dist(X[500:]).log_prob(y[500:]).mean()
        for model in (PBPRegressor(random_state=0), PBPRegressor(max_iter=40, **PUBLISHED))
    )
    assert default > published + 0.3


def test_the_published_algorithm_learns_the_noise():
    X, y = data_for(None, n=3000)
    model = PBPRegressor(max_iter=10, **PUBLISHED).fit(X, 100 * y)
    assert model.predict_std(X, "aleatoric").mean() == pytest.approx(10, rel=0.25)


def test_input_dependent_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 2000)
    model = PBPRegressor(random_state=0).fit(x[:, None], x + np.exp(x - 2) * rng.normal(size=2000))
    assert_allclose(
        model.predict_std([[-0.8], [0], [0.8]]), np.exp(np.array([-0.8, 0, 0.8]) - 2), rtol=0.2
    )


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        (PBPClassifier, {"softmax": "log_bound"}),
        (PBPClassifier, {"batch_size": 64}),
        (EBPClassifier, {"batch_size": 64}),
        (EBPClassifier, {"softmax": "log_bound"}),
        (EBPClassifier, {"activation": "sign"}),
        (EBPClassifier, {"activation": "sign", "weights": "binary"}),
    ],
    ids=str,
)
@pytest.mark.parametrize("n_classes", [2, 10])
def test_every_variant_learns_digits(kind, parameters, n_classes):
    X, y = load_digits(n_class=n_classes, return_X_y=True)
    model = kind(
        hidden_layer_sizes=(60,),
        n_members=1,
        max_iter=8,
        scaling="standard",
        random_state=0,
        **parameters,
    )
    assert model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
    assert np.isfinite(model.predict_log_proba(X)).all()


def test_marginal_likelihood_is_the_sum_of_predictions_made_before_each_update():
    X, y = data_for(None, n=30)
    model = PBPRegressor(scaling="none", **PUBLISHED).partial_fit(X[:1], y[:1])
    expected = model.log_marginal_likelihood_value_
    for row in range(1, 30):
        expected += (
            stats.norm(*model.predict(X[row : row + 1], return_std=True)).logpdf(y[row]).item()
        )
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    assert model.log_marginal_likelihood_value_ == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", [PBPRegressor, EBPRegressor])
def test_marginal_likelihood_is_in_the_user_s_units_and_selects_models(kind):
    X, _ = data_for(None, n=1000)
    y = np.abs(X[:, 0])
    network, rescaled, linear = (
        kind(hidden_layer_sizes=hidden, max_iter=1, random_state=0)
        .fit(X, target)
        .log_marginal_likelihood_value_
        for hidden, target in (((20,), y), ((20,), 10 * y), ((), y))
    )
    assert rescaled == pytest.approx(network - 1000 * np.log(10), abs=0.1)
    assert network > linear


@pytest.mark.parametrize("kind", [PBPRegressor, BackpropMLPRegressor])
def test_a_stream_whose_first_rows_hide_its_scale(kind):
    X, y = data_for(None, n=7000)
    X[:300] *= 1e-3
    y[:300] *= 1e-3
    X, y = X * [1e4, 1, 1e-4] + 5, 1e3 * y + 1e5
    model = stream(kind(random_state=0), X[:3000], y[:3000], 25)
    size = len(pickle.dumps(model.__getstate__()["_fitted"]))
    stream(model, X[3000:6000], y[3000:6000], 25)
    assert len(pickle.dumps(model.__getstate__()["_fitted"])) == pytest.approx(size, rel=0.01)
    assert rmse(model, X[6000:], y[6000:]) < 130
    assert 0.85 < coverage(model, X[6000:], y[6000:]) < 0.99


def test_half_life_tracks_drift_whatever_the_batch_size():
    X, y = data_for(None, n=6000)
    y[5600:] += 0.1 * X[5600:, 1]

    def slope(half_life, size):
        # A linear filter weighs its rows exactly, so the right slope is known.
        model = PBPRegressor(hidden_layer_sizes=(), half_life=half_life, random_state=0)
        stream(model.partial_fit(X[:200], y[:200]), X[200:], y[200:], size)
        return np.diff(model.predict([[0, 0, 0], [0, 1, 0]])).item()

    assert slope(200, 37) == pytest.approx(slope(200, 1000), abs=1e-6)
    assert slope(200, 1000) == pytest.approx(0.1 * (1 - 0.5**2), abs=0.015)
    assert slope(None, 1000) == pytest.approx(0.1 * 400 / 6000, abs=0.005)


@pytest.mark.parametrize("kind", STREAMING)
def test_a_bad_batch_loses_nothing(kind):
    X, y = data_for(kind)
    model = quick(kind).fit(X, y)
    before = answers(model, X)
    for batch in ((X[:, :2], y), (X, y * np.nan), (X, y[:5])):
        with pytest.raises(ValueError, match=r"features|NaN|inconsistent"):
            model.partial_fit(*batch)
    assert_array_equal(answers(model, X), before)


@pytest.mark.parametrize("kind", [PBPClassifier, EBPClassifier])
def test_wide_sparse_input_stays_sparse(kind):
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 2
    columns = np.column_stack(
        [rng.integers(10, size=2000) + 10 * y, rng.integers(20, 400_000, (2000, 5))]
    )
    X = sparse.csr_array(
        (np.ones(12_000), (np.arange(2000).repeat(6), columns.ravel())), shape=(2000, 400_000)
    )
    tracemalloc.start()
    model = kind(max_iter=3, random_state=0).fit(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > 0.95
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.n_members_ == 1
    assert peak < 1e9  # the dense matrix alone would take 2.4 GB in float32


def test_defaults_do_not_overfit_a_few_noisy_rows():
    X, y = load_diabetes(return_X_y=True)
    model, line = (
        m.fit(X[:300], y[:300]) for m in (PBPRegressor(random_state=0), LinearRegression())
    )
    assert rmse(model, X[300:], y[300:]) < 1.1 * rmse(line, X[300:], y[300:])
    assert model.predict_std(X[300:]).mean() < y.std()


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [(PBPRegressor, {}), (PBPClassifier, {}), (EBPClassifier, {"activation": "sign"})],
)
def test_a_few_rows_get_the_same_answers_alone_as_among_many(kind, parameters):
    model = quick(kind, **parameters).fit(*data_for(kind))
    X, _ = data_for(kind, 5000, seed=1)
    assert_allclose(answers(model, X[:2]), answers(model, X)[:2], rtol=1e-10)
