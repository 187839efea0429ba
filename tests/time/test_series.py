"""Many series, lasting changes, the calendar and stray dates."""

import pickle

import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import HEADLINE, answers, coverage, quick, rmse

import sksva

pytestmark = pytest.mark.filterwarnings("ignore:Column '(shop|item)'")


def days(count, first="2020-01-01"):
    return pd.DataFrame({"day": pd.date_range(first, periods=count)})


def panel(values, step="D"):
    """Return the long frame of values shaped (dates, shops), and its targets."""
    dates = pd.date_range("2021-01-01", periods=len(values), freq=step).repeat(values.shape[1])
    names = [f"shop {n}" for n in range(values.shape[1])] * len(values)
    return pd.DataFrame({"day": dates, "shop": names}), values.ravel()


def walks(n_dates, n_series, seed=0):
    rng = np.random.default_rng(seed)
    steps = rng.normal(0, 0.2, (n_dates, n_series))
    return rng.normal(size=n_series) + steps.cumsum(axis=0) + rng.normal(0, 0.2, steps.shape)


def named(model):
    report = sksva.inspection.summary(model)
    pairs = zip(report.feature_names, report.read_as, strict=True)
    return [name for name, reading in pairs if "names the series" in reading]


def test_a_shop_and_an_item_are_found_together_among_other_levels_or_named_in_any_dtype():
    X, y = panel(walks(65, 40))
    number, rng = np.arange(len(y)) % 40, np.random.default_rng(0)
    X = X.assign(shop=number // 8, item=number % 8, offer=rng.choice(list("abc"), len(y)))
    X["clerk"] = rng.choice([f"clerk {n}" for n in range(100)], len(y))
    found = X.astype({"shop": "category", "item": "category"})
    for rows, series in ((found, "auto"), (X, ["shop", "item"]), (X, [1, 2])):
        model = quick(sksva.PBPRegressor, series=series).fit(rows[:2400], y[:2400])
        assert named(model) == ["shop", "item"]
        assert rmse(model, rows[2400:2440], y[2400:2440]) < 0.45
    assert named(quick(sksva.PBPRegressor, series=None).fit(found, y)) == []
    with pytest.raises(ValueError, match="series has 'store', which is no name"):
        quick(sksva.PBPRegressor, series=["store"]).fit(X, y)


def test_too_many_series_are_refused(monkeypatch):
    monkeypatch.setattr("sksva._terms.series.MAX_SERIES", 20)
    with pytest.raises(ValueError, match="30 series, and the limit is 20"):
        quick(sksva.PBPRegressor, series=["shop"]).fit(*panel(walks(20, 30)))


@pytest.mark.parametrize("kind", HEADLINE)
def test_each_series_has_its_own_season_and_its_own_noise(kind):
    stds, widths, is_calm = np.repeat([0.5, 4], 15), [], np.arange(360) % 30 < 15
    for rng in map(np.random.default_rng, range(3)):
        mean = 20 * np.sin(2 * np.pi * (np.arange(72)[:, None] / 12 + rng.random(30)))
        X, y = panel(mean + stds * rng.normal(size=mean.shape), "MS")
        model, X, y = quick(kind).fit(X[:1800], y[:1800]), X[1800:], y[1800:]
        for rows, std in ((is_calm, 0.5), (~is_calm, 4)):
            assert rmse(model, X[rows], y[rows]) < 1.5 * std
            assert coverage(model, X[rows], y[rows]) > 0.8
            widths.append(model.predict_std(X[rows]).mean() / std)
    assert (np.reshape(widths, (3, 2)).mean(axis=0) < 1.75).all()


def test_short_and_new_series_borrow_the_season_that_the_others_share():
    rng, season = np.random.default_rng(0), 3 * np.sin(2 * np.pi * np.arange(60) / 12)
    X, y = panel(season[:, None] + rng.normal(size=(60, 40)), "MS")
    month, shop = np.divmod(np.arange(2400), 40)
    is_known = (month < 48) & ((shop < 30) | ((shop < 35) & (month > 43)))
    model = quick(sksva.PBPRegressor).fit(X[is_known], y[is_known])
    for rows in ((month >= 48) & (shop // 5 == 6), (month >= 48) & (shop // 5 == 7)):
        assert rmse(model, X[rows], y[rows]) < 1.3
        assert coverage(model, X[rows], y[rows]) > 0.8


@pytest.mark.parametrize("n_ahead", [1, 20])
def test_each_series_is_forecast_from_its_own_last_date(n_ahead, tmp_path):
    X, y = panel(walks(100, 40))
    day, shop = np.divmod(np.arange(4000), 40)
    is_known = (day < 70) | (shop < n_ahead)
    model = quick(sksva.PBPRegressor).fit(X[is_known], y[is_known])
    assert 0.82 < coverage(model, X[~is_known], y[~is_known]) < 0.98
    stds = [model.predict_std(X[~is_known & (day == n)]).mean() for n in (70, 99)]
    assert_allclose(stds, 0.2 * np.sqrt([2.6, 31.6]), rtol=0.4)
    after = X[day == 99].assign(day=pd.Timestamp("2021-04-11"))
    assert model.predict_std(after)[:n_ahead].mean() < 0.55
    model = pickle.loads(pickle.dumps(model))
    model.to_onnx(path := tmp_path / "model.onnx")
    X = X[::7].assign(shop=X["shop"][::7].replace("shop 3", "another"))
    feed = {
        "day": (X["day"] - pd.Timestamp(0)).dt.total_seconds().to_numpy(),
        "shop": X["shop"].to_numpy(object),
    }
    served = onnxruntime.InferenceSession(path).run(["mean", "std"], feed)
    assert_allclose(np.column_stack(served), answers(model, X), atol=1e-3)


def test_a_total_over_series_that_move_together_is_as_unsure_as_they_make_it():
    rng = np.random.default_rng(0)
    steps = rng.normal(0, 0.2, (110, 1)) * rng.uniform(0.2, 1.8, 20) + rng.normal(0, 0.1, (110, 20))
    X, y = panel(steps.cumsum(axis=0))
    model = quick(sksva.PBPRegressor).fit(X[:2000], y[:2000])
    totals = model.sample_y(X[-20:], 1000, 0, joint=True).sum(axis=0)
    assert totals.std() == pytest.approx(steps.sum(axis=1).std() * 10**0.5, rel=0.4)


def level(n_days, since, seed=0):
    """Return daily sales that step from 50 to 90 so many days before the 400th."""
    weekend = days(n_days)["day"].dt.day_of_week.to_numpy() > 4
    mean = 50 + 5 * weekend + 40 * (np.arange(n_days) >= 400 - since)
    return days(n_days), mean + np.random.default_rng(seed).normal(0, 2, n_days)


@pytest.mark.parametrize("kind", HEADLINE)
@pytest.mark.parametrize("since", [7, 30])
def test_a_lasting_step_is_followed(kind, since):
    X, y = level(414, since)
    model = quick(kind).fit(X[:400], y[:400])
    assert rmse(model, X[400:], y[400:]) < 4
    assert coverage(model, X[400:], y[400:]) > 0.75


def test_a_stream_is_unsure_between_two_levels_and_then_follows():
    X, y = level(420, 0)
    model, spans_both = quick(sksva.PBPRegressor).fit(X[:400], y[:400]), []
    for day in range(400, 408):
        model.partial_fit(X[day : day + 1], y[day : day + 1])
        ((low, high),) = model.predict_interval(X[day + 1 : day + 2])
        spans_both.append(low < 57 and high > 88)
    assert any(spans_both[:4])
    assert rmse(model, X[408:], y[408:]) < 4


@pytest.mark.parametrize("ago", [1, 4])
def test_a_spike_moves_nothing(ago):
    X, y = level(414, -100)
    spiked = y + 40 * (np.arange(414) == 400 - ago)
    usual, model = (quick(sksva.PBPRegressor).fit(X[:400], own[:400]) for own in (y, spiked))
    assert_allclose(model.predict(X[400:]), usual.predict(X[400:]), atol=2)


def test_a_new_weekly_pattern_is_followed():
    X, rng = days(530), np.random.default_rng(0)
    y = 100 - np.where(np.arange(530) > 460, 60, 10) * (X["day"].dt.day_of_week.to_numpy() > 4)
    y = y + rng.normal(0, 4, 530)
    assert rmse(quick(sksva.PBPRegressor).fit(X[:502], y[:502]), X[502:], y[502:]) < 7


@pytest.mark.parametrize("likelihood", ["negative_binomial", "hurdle"])
def test_a_series_that_has_stopped_selling_is_forecast_near_zero(likelihood):
    rate = np.where((np.arange(90)[:, None] > 50) & (np.arange(20) < 4), 0, 2.0)
    X, y = panel(np.random.default_rng(0).poisson(rate), "W")
    means = (
        sksva.PBPRegressor(likelihood=likelihood, random_state=0)
        .fit(X[:1640], y[:1640])
        .predict(X[1640:])
        .reshape(8, 20)
    )
    assert means[:, :4].mean() < 0.3
    assert means[:, 4:].mean() == pytest.approx(2, rel=0.15)


def test_holidays_and_pay_days_are_learned_in_the_range_and_after_it_but_no_spike():
    X, rng = days(2191, "2017-01-01"), np.random.default_rng(0)
    day = X["day"].dt
    is_holiday = ((day.month == 12) & (day.day == 25)) | (
        (day.month == 11) & (day.day_of_week == 3) & (day.day.between(22, 28))
    )
    mean = (100 - 20 * (day.day_of_week > 4) - 50 * is_holiday + 15 * (day.day == 15)).to_numpy()
    y = mean + rng.normal(0, 4, 2191) + 80 * (X["day"] == "2019-03-07").to_numpy()
    is_known = (day.year < 2022) & ~X["day"].between("2020-11-01", "2020-12-31")
    model = sksva.PBPRegressor(random_state=0).fit(X[is_known], y[is_known])
    errors = model.predict(X[~is_known]) - mean[~is_known]
    assert np.abs(errors[is_holiday[~is_known]]).max() < 15
    assert np.abs(errors[~is_holiday[~is_known]]).max() < 6
    assert_allclose(model.to_torch()(model.to_tensor(X)).detach(), model.predict(X), atol=1e-2)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_mistyped_year_is_shown_and_moves_no_origin(library):
    X, y = days(460), walks(460, 1)[:, 0]
    typed = X[:400].copy()
    typed.loc[300, "day"] += pd.DateOffset(years=1)
    usual = quick(sksva.PBPRegressor).fit(X[:400], y[:400])
    with pytest.warns(UserWarning, match="'day' has 2021-10-27 at row 300.*start from 2021-02-03"):
        model = clone(usual).fit(library.DataFrame({"day": typed["day"].to_numpy()}), y[:400])
    assert_allclose(model.predict_std(X[400:]), usual.predict_std(X[400:]), rtol=0.2)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_small_count_that_still_trends_is_no_rating(sign):
    X, noise = days(260), np.random.default_rng(0).normal(0, 0.4, 260)
    y = np.round(12 + sign * np.arange(260) / 25 + noise)
    model = quick(sksva.PBPRegressor).fit(X[:156], y[:156])
    assert model.predict(X[-1:])[0] == pytest.approx(12 + sign * 10.4, abs=1.5)


def test_a_dask_frame_s_series_are_forecast_from_all_of_their_latest_rows(monkeypatch):
    monkeypatch.setattr("sksva._parted.frames.SAMPLE_ROWS", 1500)
    monkeypatch.setattr("sksva._parted.rest.LATEST_ROWS", 5000)
    X, y = panel(walks(151, 100))
    frame = dd.from_pandas(X[:-100].assign(y=y[:-100]), npartitions=4)
    model = sksva.PBPRegressor(n_members=2, random_state=0).fit(frame[["day", "shop"]], frame["y"])
    assert rmse(model, X[-100:], y[-100:]) < 0.4  # the best possible is 0.32
    assert model.predict_std(X[-100:]).mean() < 0.45


def test_series_that_never_drift_are_named_and_store_no_states():
    rng = np.random.default_rng(0)
    X, y = panel(rng.normal(size=300) + rng.normal(0, 0.5, (15, 300)))
    model = quick(sksva.PBPRegressor).fit(X[:3600], y[:3600])
    assert named(model) == ["shop"]
    assert all(
        len(term.series.keys) == 0 for term in model._fitted.terms if term.name == "forecast"
    )
    assert 0.86 < coverage(model, X[3600:], y[3600:]) < 0.94


@pytest.mark.parametrize("sizes", [(1, 2), (3, 40)])
def test_one_series_that_has_stopped_selling_is_forecast_near_zero(sizes):
    X, rng = days(330), np.random.default_rng(0)
    y = rng.poisson(1.5, 330) * rng.integers(*sizes, 330) * (np.arange(330) < 260)
    model = sksva.PBPRegressor(random_state=0).fit(X[:300], y[:300])
    assert model.predict(X[300:]).mean() < 0.15 * y[:260].mean()


@pytest.mark.parametrize("seed", [0, 4, 5])
@pytest.mark.parametrize("n_fitted", [80, 100])
def test_a_step_in_one_of_many_steady_series_is_followed_in_a_fit_or_a_stream(seed, n_fitted):
    values = (
        50 + (rng := np.random.default_rng(seed)).normal(0, 3, 40) + rng.normal(0, 2, (107, 40))
    )
    values[86:, 3] += 40
    (X, y), later = panel(values), slice(4003, None, 40)
    model = sksva.PBPRegressor(random_state=0).fit(X[: 40 * n_fitted], y[: 40 * n_fitted])
    for start in range(40 * n_fitted, 4000, 200):
        model.partial_fit(X[start : start + 200], y[start : start + 200])
    assert rmse(model, X[later], y[later]) < 5
    assert model.predict_std(X[later]).mean() < 8


@pytest.mark.parametrize("form", ["one mistyped day", "London", "hours", "transactions"])
def test_an_unrelated_column_never_names_the_series(form):
    X, y = panel(
        walks(1000, 4) if form == "hours" else walks(120, 15), "h" if form == "hours" else "D"
    )
    if form == "one mistyped day":
        X.loc[500, "day"] += pd.Timedelta(days=1)
    elif form == "London":
        X["day"] = X["day"].dt.tz_localize("Europe/London")
    elif form == "transactions":
        X, y = pd.concat([X, X]), np.r_[y, y + np.random.default_rng(1).normal(0, 0.2, len(y))]
    X["offer"] = np.random.default_rng(2).choice(list("abcdefgh"), len(y))
    assert named(quick(sksva.PBPRegressor).fit(X, y)) == ["shop"]


@pytest.mark.parametrize("typed", [[300, 301, 302], [100, 250, 390]])
def test_several_stray_dates_after_an_old_gap_move_no_origin(typed):
    X, y = days(400), walks(400, 1)[:, 0]
    X.loc[:50, "day"] -= pd.Timedelta(days=100)
    X.loc[typed, "day"] += pd.DateOffset(years=1)
    with pytest.warns(UserWarning, match="start from 2021-02-03"):
        quick(sksva.PBPRegressor).fit(X, y)


def test_a_stream_ignores_a_stray_date_but_resumes_after_a_pause():
    X, y = days(600), walks(600, 1)[:, 0]
    model, typed = quick(sksva.PBPRegressor).fit(X[:400], y[:400]), X[400:420].copy()
    typed.loc[405, "day"] += pd.DateOffset(years=1)
    with pytest.warns(UserWarning, match="2022-02-09 at row 5.*start from 2021-02-23"):
        model.partial_fit(typed, y[400:420])
    with pytest.warns(UserWarning, match="long after"):
        model.partial_fit(X[550:551], y[550:551])
    for day in range(551, 554):
        model.partial_fit(X[day : day + 1], y[day : day + 1])
    assert model.predict_std(X[554:555])[0] < 0.5


@pytest.mark.usefixtures("light")
def test_a_table_that_merely_has_skewed_dates_has_no_series_and_seldom_a_stray(recwarn):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        due = pd.Timestamp("2020") + pd.to_timedelta(rng.exponential(100, 1000).round(), "D")
        X = pd.DataFrame(
            {
                "due": due,
                "kind": rng.choice(list("abc"), 1000),
                "town": rng.choice(list("defgh"), 1000),
            }
        )
        assert named(quick(sksva.PBPRegressor).fit(X, rng.normal(size=1000))) == []
    assert sum("long after" in str(warning.message) for warning in recwarn) <= 1
