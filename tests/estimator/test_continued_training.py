"""``partial_fit`` and ``warm_start`` keep what a model has learned, or say why they cannot."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import coverage, data_for, quick

from sksva import BackpropMLPRegressor, GrowingMLPRegressor, PBPRegressor

pytestmark = pytest.mark.usefixtures("light")

KINDS = [PBPRegressor, BackpropMLPRegressor]


@pytest.mark.parametrize("kind", KINDS)
def test_a_robust_fit_survives_its_first_further_row(kind):
    X, y = data_for(kind, n=120)
    model = quick(kind, likelihood="student_t").fit(X, np.append(1000, y[1:]))
    assert model.partial_fit(X[5:6], y[5:6]).score(X, y) > 0.9


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("where", ["X", "y"])
def test_one_wild_cell_does_not_ruin_a_stream(kind, where):
    X, y = data_for(kind, n=3000)
    model = kind(likelihood="student_t" if where == "y" else "auto", random_state=0)
    model.partial_fit(X[:2000], y[:2000])
    model.partial_fit(*([[999, 0, 0]], [0]) if where == "X" else ([[0, 0, 0]], [1e6]))
    assert model.partial_fit(X[2000:], y[2000:]).score(X, y) > 0.95


def test_a_moderate_shift_keeps_the_old_region():
    X, y = data_for(None, n=450)
    model = PBPRegressor(random_state=0).fit(X[:300], y[:300])
    model.partial_fit(X[300:] + np.array([7, 0, 0]), y[300:] + 7)
    assert model.score(X, y) > 0.9


def test_a_further_row_leaves_the_error_bars_about_as_they_were():
    X, y = data_for(None, n=120)
    model = quick(BackpropMLPRegressor).fit(X, y)
    before = model.predict_std(X, "epistemic").mean()
    assert model.partial_fit(X[:1], y[:1]).predict_std(X, "epistemic").mean() == pytest.approx(
        before, rel=0.3
    )


@pytest.mark.parametrize("change", [{"likelihood": "student_t"}, {"scaling": "none"}], ids=str)
def test_a_change_of_structure_is_refused(change):
    X, y = data_for(None)
    for kind in KINDS:
        with pytest.raises(ValueError, match=f"{next(iter(change))} has changed"):
            quick(kind).fit(X, y).set_params(**change).partial_fit(X, y)
    with pytest.raises(ValueError, match="has changed"):
        quick(GrowingMLPRegressor, warm_start=True).fit(X, y).set_params(**change).fit(X, y)


@pytest.mark.parametrize("likelihood", ["gaussian", "student_t"])
@pytest.mark.parametrize("seed", range(2))
def test_error_bars_outlive_the_first_batches_after_a_small_fit(likelihood, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1300, 6))
    y = np.sin(X[:, 0]) + X[:, 1] / 2 + 0.3 * rng.normal(size=1300)
    model = BackpropMLPRegressor(likelihood=likelihood, random_state=0).fit(X[:120], y[:120])
    for start in range(120, 300, 30):
        model.partial_fit(X[start : start + 30], y[start : start + 30])
        assert 0.8 < coverage(model, X[300:], y[300:]) < 0.98


def skewed_amounts(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    amounts = rng.gamma(5, np.exp(np.sin(X[:, 0]) + X[:, 1] / 2) / 5)
    return X, amounts * (X[:, 2] + rng.normal(size=n) > 0)


def swing_of_the_total(seed):
    (X, y), model, totals = skewed_amounts(4000, seed), PBPRegressor(random_state=0), []
    for rows in np.split(np.arange(2000), 20):
        totals.append(model.partial_fit(X[rows], y[rows]).predict(X[2000:]).sum())
    return np.sqrt(np.mean((np.array(totals[5:]) / y[2000:].sum() - 1) ** 2))


@pytest.mark.slow
def test_an_average_steadies_a_stream_s_predicted_total(monkeypatch):
    averaged = np.array([swing_of_the_total(seed) for seed in range(6)])
    monkeypatch.setattr("sksva._adf.method.Filtering._averages", lambda *_: False)
    latest = np.array([swing_of_the_total(seed) for seed in range(6)])
    assert (averaged < latest).all()
    assert averaged.mean() < 2 / 3 * latest.mean()


def test_a_stream_s_average_outlives_a_pickle_and_leaves_the_filter_alone():
    X, y = skewed_amounts(900)
    whole = PBPRegressor(random_state=0).partial_fit(X[:200], y[:200])
    cut, stored = copy.deepcopy(whole), copy.deepcopy(whole)
    for rows in np.array_split(np.arange(200, 900), 23):
        cut.partial_fit(X[rows], y[rows])
        stored = pickle.loads(pickle.dumps(stored.partial_fit(X[rows], y[rows])))
    assert_array_equal(stored.predict(X), cut.predict(X))
    whole.partial_fit(X[200:], y[200:])
    assert_array_equal(cut._fitted.posterior.latest, whole._fitted.posterior.latest)


@pytest.mark.parametrize("change", ["step", "ramp", "units", "level"])
def test_a_stream_s_intervals_follow_a_change(change):
    rng, place = np.random.default_rng(0), np.arange(1300)
    X, is_late = pd.DataFrame(rng.normal(size=(1300, 2)), columns=["a", "b"]), place >= 1000
    y = np.sin(X.a) + X.b + 0.1 * rng.normal(size=1300)
    X["shop"] = np.where(is_late & (place % 2 == 0) & (change == "level"), "new", "old")
    X.loc[1::4, "shop"] = "other"
    shifts = {"step": 2 * is_late, "ramp": place.clip(max=1200) / 500, "units": 50 * is_late}
    y += shifts.get(change, 3 * (X.shop == "new"))
    model = PBPRegressor(random_state=0).partial_fit(X[:1000], y[:1000])
    model.partial_fit(X[1000:1200], y[1000:1200])
    assert coverage(model, X[1200:], y[1200:].to_numpy()) > 0.8
