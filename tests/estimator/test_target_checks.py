"""Targets that are no numbers, that are out of order, or that only seem to have a bound."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import HEADLINE, coverage, data_for, quick

import sksva

pytestmark = pytest.mark.usefixtures("light")

SPANS = pd.Series(pd.to_timedelta(np.arange(80), "D"))
DATES = pd.Timestamp("2020") + SPANS


@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.GrowingMLPClassifier])
@pytest.mark.parametrize(
    ("y", "word"),
    [
        (SPANS.mask(SPANS.index == 5), "timedelta"),
        (SPANS.tolist(), "timedelta"),
        (pl.from_pandas(SPANS), "timedelta"),
        (DATES.to_numpy(), "datetime"),
        (DATES.dt.tz_localize("UTC"), "datetime"),
        (DATES.dt.to_period("D"), "datetime"),
        (pl.from_pandas(DATES).cast(pl.Date), "datetime"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_dates_and_durations_are_refused_with_the_remedy(kind, y, word):
    with pytest.raises(ValueError, match=f"y holds.*{word}.*(divide|convert)"):
        quick(kind).fit(data_for(kind)[0], y)


def test_text_in_a_target_names_the_culprit():
    X, model = data_for(None)[0], quick(sksva.PBPRegressor)
    for y, message in [
        (["1.5"] * 79 + ["$12.50"], r"'\$12.50' at row 79. Convert"),
        (["$12.50", "$3"] * 40, r"'\$12.50' at row 0. Convert"),
        (pd.Series([1.5] * 79 + ["n/a"]), "'n/a' at row 79. Convert"),
        (["yes", "no"] * 40, "'yes' at row 0.*classifier"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y)


@pytest.mark.parametrize("kind", [*HEADLINE, sksva.PBPClassifier])
def test_an_index_in_another_order_warns(kind):
    X, y = data_for(kind)
    X, y = pd.DataFrame(X), pd.Series(y)
    shuffled = X.sort_values(1)
    with pytest.warns(UserWarning, match=r"index of y .*y.loc\[X.index\]"):
        quick(kind).fit(shuffled, y)
    with pytest.warns(UserWarning, match="index of sample_weight"):
        quick(kind).fit(shuffled, y.loc[shuffled.index], sample_weight=1 + 0 * y)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The index")
        model = quick(kind).fit(X.set_axis(X.index + 80), y)
    with pytest.warns(UserWarning, match="index of y"):
        model.score(shuffled, y)


@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.GrowingMLPRegressor])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.filterwarnings("ignore:Every finite end of the target is positive")
def test_a_censoring_limit_is_no_bound(kind, sign):
    rng = np.random.default_rng(13)
    X = rng.normal(size=(1200, 2))
    y = 0.2 + X @ [1.2, -0.6] + rng.normal(0, 0.4, 1200)
    low, high = np.sort(sign * np.stack([np.where(y < 0.2, -np.inf, y), np.maximum(y, 0.2)]), 0)
    model = kind(random_state=0).fit(X[:800], low[:800], y_upper=high[:800])
    assert 0.8 < coverage(model, X[800:], sign * y[800:]) < 0.98


@pytest.mark.parametrize("kind", HEADLINE)
@pytest.mark.parametrize("slope", [0.8, -0.8])
def test_a_target_that_has_not_reached_an_end_may_pass_it(kind, slope):
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 1, 600), rng.uniform(1, 1.25, 300)][:, None]
    y = 0.5 + slope * (x[:, 0] - 0.5) + rng.normal(0, 0.02, 900)
    model = kind(random_state=0).fit(x[:600], y[:600])
    assert coverage(model, x[600:], y[600:]) > 0.8


@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.GrowingMLPRegressor])
def test_a_target_that_presses_against_its_ends_stays_within_them(kind):
    X, y = data_for(kind, n=400)
    model = quick(kind).fit(X, (0.5 + y / 3).clip(0, 1))
    with warnings.catch_warnings(action="ignore"):
        intervals = model.predict_interval(2 * X)
    assert 0 <= intervals.min() < intervals.max() <= 1


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("wild", [{57: 1e4}, {57: -300}, {12: 900, 57: 1e3}])
def test_targets_that_alone_sway_a_fit_are_named_by_their_rows(wild):
    X, y = data_for(None, n=200)
    y[list(wild)], weight = list(wild.values()), 1.0 * (np.arange(200) > 4)
    named = ", and ".join(f"{value:g} at row {row}" for row, value in wild.items())
    with pytest.warns(UserWarning, match=f"y is {named}: .*kept"):
        quick(sksva.PBPRegressor).fit(X, y, weight)


@pytest.mark.usefixtures("light")
@pytest.mark.filterwarnings("error:y is")
def test_a_long_tail_a_rare_count_and_a_robust_fit_name_no_row():
    X, y = data_for(None, n=200)
    for target, likelihood in (
        (np.exp(y), "auto"),
        (1.0 * (np.arange(200) < 2), "auto"),
        (np.exp(4 * y), "lognormal"),
        (np.r_[1e4, y[1:]], "student_t"),
    ):
        assert quick(sksva.PBPRegressor, likelihood=likelihood).fit(X, target).n_outputs_ == 1


@pytest.mark.usefixtures("light")
def test_a_log_normal_fit_names_a_target_that_is_wildly_small():
    X, y = data_for(None, n=200)
    with pytest.warns(UserWarning, match="y is 1e-30 at row 0"):
        quick(sksva.PBPRegressor, likelihood="lognormal").fit(X, np.r_[1e-30, np.exp(y[1:])])


def test_a_top_coded_count_with_real_zeros_is_no_lifetime():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 2))
    counts = rng.poisson(np.exp(0.5 + X[:, 0] / 2))
    upper = np.where(counts >= 5, np.inf, counts)
    model = quick(sksva.PBPRegressor).fit(X, counts.clip(max=5), y_upper=upper)
    assert model.predict(X).mean() == pytest.approx(counts.mean(), rel=0.06)
    assert coverage(model, X, counts) > 0.85


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_too_many_classes_are_refused():
    X, y = np.zeros((10_000, 2)), np.arange(10_000) % 5000
    with pytest.raises(ValueError, match="5,000 classes; the limit is 1,000"):
        sksva.PBPClassifier().fit(X, y)
    with pytest.raises(ValueError, match="5,000 classes; the limit is 1,000"):
        sksva.PBPClassifier().partial_fit(X[:9], y[:9], classes=np.arange(5000))
