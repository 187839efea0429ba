"""``max_time``, on a clock that only the work moves. ``deadlines.py`` times it on a real one."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold
from support import (
    CLASSES,
    CLASSIFIERS,
    HEADLINE,
    answers,
    coverage,
    data_for,
    quick,
    rmse,
    stopped_clock,
)

import sksva
from sksva._adf.filtering import Filter
from sksva._data.rows import Shuffler
from sksva._engines import clock
from sksva._fit import recipe, time_limit
from sksva._mcmc.dynamics import TRANSITIONS
from sksva.inspection import summary

pytestmark = pytest.mark.usefixtures("light")


@pytest.fixture
def metered(monkeypatch):
    """Let a network's visit to a row take 10 microseconds, and a fit's other steps 300 a row."""
    with stopped_clock() as wait:

        def charge(owner, name, seconds):
            is_table = isinstance(owner, dict)
            function = owner[name] if is_table else getattr(owner, name)

            def charged(*arguments):
                wait(seconds(*arguments))
                return function(*arguments)

            (monkeypatch.setitem if is_table else monkeypatch.setattr)(owner, name, charged)

        charge(Shuffler, "take", lambda own, n: 1e-5 * n * own.n_rows / own.steps_per_pass)
        charge(Filter, "run", lambda _, belief, rows, *rest: 1e-5 * len(rows) + 1e-3)
        charge(TRANSITIONS, "hamiltonian", lambda motion, chains, count: 2e-3 * count)
        charge(recipe, "prepare", lambda job, rows, *_: 0.05 + 2e-4 * len(rows.y))
        charge(recipe, "_terms", lambda prepared, *_: 1e-4 * len(prepared.rows.y))
        yield


@pytest.mark.parametrize("kind", CLASSES)
def test_a_limit_that_is_not_reached_changes_nothing(kind):
    X, y = data_for(kind, n=150)
    models = [
        quick(kind, max_time=seconds, random_state=np.random.RandomState(0))
        for seconds in (None, 1e6)
    ]
    assert_array_equal(*(answers(model.fit(X, y), X) for model in models))


@pytest.mark.parametrize("kind", CLASSES)
def test_a_long_fit_ends_on_time_with_a_calibrated_model(metered, kind):
    (X, y), new = data_for(kind, n=400), data_for(kind, n=1000, seed=1)
    model = quick(kind, max_iter=100_000, max_time=1.5)
    with pytest.warns(ConvergenceWarning, match="max_time=1.5 cut .* fewer steps") as caught:
        model.fit(X, y)
    assert len(caught) == 1
    assert clock.now() == pytest.approx(1.5, rel=0.2)
    assert 0 < model.n_iter_ < 10_000
    assert model.score(*new) > 0.85
    if kind in CLASSIFIERS:
        assert model.predict_proba(new[0]).max(1).mean() == pytest.approx(
            model.score(*new), abs=0.08
        )
    else:
        assert 0.83 < coverage(model, *new) < 0.97
    assert_array_equal(answers(pickle.loads(pickle.dumps(model)), X), answers(model, X))


@pytest.mark.parametrize("kind", HEADLINE)
def test_too_many_rows_are_sampled_with_their_groups_and_splits(metered, kind):
    X, y = data_for(kind, n=40_000)
    model = quick(kind, max_iter=1000, max_time=2, cv=GroupKFold(2))
    with pytest.warns(ConvergenceWarning, match="effort=0.48, and .* of the 40,000 rows"):
        model.fit(X, y, groups=np.arange(40_000) // 4)
    assert clock.now() == pytest.approx(2, rel=0.2)
    assert model.get_params()["effort"] == 1
    assert 0.85 < coverage(model, *data_for(kind, n=2000, seed=1)) < 0.96


def test_a_sample_keeps_a_rare_class_and_leaves_out_rows_of_no_weight(metered):
    X, y = data_for(sksva.PBPClassifier, n=40_000)
    y[7], weight = 3, np.arange(40_000) % 2
    y[::2] = 0
    with pytest.warns(ConvergenceWarning, match="of the 20,000 rows"):
        model = quick(sksva.PBPClassifier, max_time=2).fit(X, y, sample_weight=weight)
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert model.score(X[1::2], y[1::2]) > 0.85
    assert 7 in time_limit.sample_of(50, len(y), y[:, None], X[:, :0], [])


def test_a_sample_keeps_both_sides_of_a_lopsided_split(metered):
    X, y = data_for(None, n=40_000)
    model = quick(sksva.PBPRegressor, max_time=2, cv=[np.split(np.arange(40_000), [39_950])])
    with pytest.warns(ConvergenceWarning, match="of the 40,000 rows"):
        model.fit(X, y)
    assert summary(model).held_out["rows"] == 50
    assert 0.8 < coverage(model, *data_for(None, n=2000, seed=1)) < 0.98


def test_forecasts_from_a_sample_begin_where_each_series_ended(metered):
    rng, days = np.random.default_rng(0), pd.date_range("2020", periods=2001)
    axes = days, [f"shop {number}" for number in range(20)]
    X = pd.MultiIndex.from_product(axes, names=["day", "shop"]).to_frame(index=False)
    y = rng.normal(size=(2001, 20)).cumsum(axis=0).ravel()
    with pytest.warns(ConvergenceWarning, match="of the 40,000 rows"):
        model = quick(sksva.PBPRegressor, max_time=1.5).fit(X[:-20], y[:-20])
    assert rmse(model, X[-20:], y[-20:]) < 1.5 * np.std(y[-20:] - y[-40:-20])


def test_images_and_wide_networks_end_on_time(metered):
    X, y = load_digits(return_X_y=True)
    models = (
        sksva.GrowingCNNClassifier(image_shape=(8, 8), max_iter=500, max_time=0.6, random_state=0),
        quick(sksva.PBPClassifier, effort=3, max_time=0.6),
    )
    for model in models:
        began = clock.now()
        with pytest.warns(ConvergenceWarning, match="fewer steps"):
            model.fit(X[:500], y[:500])
        assert clock.now() - began == pytest.approx(model.max_time, rel=0.2)
        assert model.score(X[500:], y[500:]) > 0.75


def test_rehearsals_repeat_no_warning(metered):
    X, y = data_for(None, n=300)
    with pytest.warns(UserWarning, match="weights sum") as caught:
        quick(sksva.PBPRegressor, max_time=100).fit(X, y, sample_weight=np.full(300, 1e-3))
    assert len(caught) == 1


@pytest.mark.parametrize("kind", CLASSES)
def test_a_limit_too_short_for_any_model_is_an_error_that_changes_nothing(metered, kind):
    X, y = data_for(kind)
    before = answers(model := quick(kind).fit(X, y), X)
    with pytest.raises(ValueError, match=r"max_time=0.01 is too short .* at least 0\.\d+ seconds"):
        model.set_params(max_time=0.01).fit(X[::2], y[::2])
    assert_array_equal(answers(model, X), before)


def test_a_dask_frame_is_refused():
    frame = pytest.importorskip("dask.dataframe").from_pandas(pd.DataFrame({"x": range(9)}), 2)
    with pytest.raises(ValueError, match="max_time needs rows in memory"):
        sksva.PBPRegressor(max_time=9).fit(frame, frame["x"])


@pytest.mark.parametrize(("max_time", "effort"), [(5, 1), (60, 10)])
def test_a_high_effort_is_given_up_before_any_row(max_time, effort):
    with stopped_clock() as wait:

        def rehearse(count, timetable):
            wait(timetable.effort * (0.02 + 1e-4 * count))
            timetable.ended = clock.now()

        count, timetable = time_limit.plan_fit(rehearse, 4000, 10, 0.0, max_time)
    assert (count, timetable.effort) == (4000, effort)


@pytest.mark.parametrize("fixed", [0.6, 0.8, 1.1])
def test_rehearsals_of_an_effort_that_is_out_of_reach_cost_no_rows(fixed):
    def planned_rows(effort):
        with stopped_clock() as wait:

            def rehearse(count, timetable):
                wait(timetable.effort**0.25 * fixed * (1 + 1e-3 * count))
                timetable.ended = clock.now()

            return time_limit.plan_fit(rehearse, 500, effort, 0.0, 5)[0]

    assert planned_rows(10) == planned_rows(1)


@given(st.floats(0.01, 0.4), st.floats(1e-6, 1e-3), st.integers(50, 10**7), st.floats(5, 500))
def test_a_plan_leaves_time_to_train_and_to_finish(fixed, per_row, n_rows, max_time):
    with stopped_clock() as wait:

        def rehearse(count, timetable):
            wait((fixed + per_row * count) / 2)
            timetable.ended = clock.now()
            wait((fixed + per_row * count) / 2)

        count, timetable = time_limit.plan_fit(rehearse, n_rows, 1, 0.0, max_time)
        half = (fixed + per_row * count) / 2
        assert clock.now() + half < timetable.deadline - 0.15 * max_time
    assert 0.1 <= timetable.effort <= 1
    assert timetable.deadline + half <= max_time
    assert count == n_rows or fixed + 4 * per_row * count > 0.1 * max_time
