"""Predictions after the last training date."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import HEADLINE, answers, coverage, quick, rmse

import sksva


def days(count, step="D"):
    return pd.DataFrame({"day": pd.date_range("2020-01-01", periods=count, freq=step)})


def shops(n_shops=30, n_weeks=120, seed=0):
    """Return sales that follow a price, and wander in each shop on its own."""
    rng, n = np.random.default_rng(seed), n_shops * n_weeks
    X = days(n_weeks, "W").loc[np.repeat(np.arange(n_weeks), n_shops)].reset_index(drop=True)
    X = X.assign(shop=[f"shop {k}" for k in range(n_shops)] * n_weeks, price=rng.normal(size=n))
    walks = rng.normal(0, 0.2, (n_weeks, n_shops)).cumsum(axis=0).ravel()
    return X, walks - X["price"].to_numpy() + rng.normal(0, 0.2, n)


@pytest.mark.parametrize("kind", HEADLINE)
def test_a_trend_and_a_season_go_on(kind):
    X, t = days(1100), np.arange(1100)
    mean = 0.05 * t + 8 * np.sin(2 * np.pi * t / 365.25)
    y = mean + np.random.default_rng(0).normal(0, 2, 1100)
    model = quick(kind).fit(X[:900], y[:900])
    assert rmse(model, X[900:], mean[900:]) < 2
    assert coverage(model, X[900:], y[900:]) > 0.85
    assert model.predict_std(X[900:]).mean() < 4


@pytest.mark.parametrize("kind", HEADLINE)
def test_each_series_wanders_on_its_own_and_its_draws_share_that(kind):
    X, y = shops()
    model, X, y = quick(kind).fit(X[:3000], y[:3000]), X[3000:], y[3000:]
    assert 0.8 < coverage(model, X, y) < 0.98
    stds = model.predict_std(X).reshape(20, 30).mean(axis=1)
    assert_allclose(stds[[4, 19]], 0.2 * np.sqrt([6, 21]), rtol=0.35)
    totals = model.sample_y(X, 300, 0, joint=True).reshape(20, 30, -1).sum(axis=0)
    assert totals.std(axis=1).mean() == pytest.approx(0.2 * np.linalg.norm(np.arange(21)), rel=0.4)
    served = model.to_torch(return_std=True)(model.to_tensor(X))
    assert_allclose(np.column_stack([own.detach() for own in served]), answers(model, X), atol=1e-3)


def test_counts_and_classes_follow_a_trend():
    rng, X, t = np.random.default_rng(0), days(1200), np.arange(1200) / 1000
    counts = quick(sksva.PBPRegressor, likelihood="poisson")
    counts.fit(X[:1000], rng.poisson(np.exp(1 + 2 * t))[:1000])
    assert counts.predict(X[1150:]).mean() == pytest.approx(np.exp(3.35), rel=0.15)
    classes = quick(sksva.GrowingMLPClassifier)
    classes.fit(X[:1000], (4 * t - 3 > rng.logistic(size=1200))[:1000])
    # The chance averaged 0.31, ended at 0.73, and has risen to 0.85.
    assert 0.65 < classes.predict_proba(X[1150:])[:, 1].mean() < 0.9


def test_a_date_that_does_not_matter_costs_nothing():
    rng = np.random.default_rng(0)
    X = days(900).assign(x=rng.normal(size=900))
    y = X["x"].to_numpy() + rng.normal(0, 0.5, 900)
    model = quick(sksva.PBPRegressor).fit(X[:700], y[:700])
    assert rmse(model, X[700:], y[700:]) < 1.1 * np.std(y[700:] - X["x"][700:])
    assert model.predict_std(X[700:]).mean() < 0.6


def test_two_dates_that_advance_together_count_the_trend_once():
    rng, X = np.random.default_rng(0), days(800)
    X["sent"] = X["day"] + pd.to_timedelta(rng.integers(5, size=800), "D")
    y = np.arange(800) / 100 - 4 + rng.normal(0, 0.2, 800)
    assert rmse(quick(sksva.PBPRegressor).fit(X[:600], y[:600]), X[600:], y[600:]) < 0.35


@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.BackpropMLPRegressor])
def test_a_stream_moves_the_origin(kind):
    X, y = shops(10, 200)
    model, covered = quick(kind).fit(X[:1000], y[:1000]), []
    for rows in np.split(np.arange(1000, 2000), 100):
        covered.append(coverage(model, X.iloc[rows], y[rows]))
        std = model.predict_std(X.iloc[rows]).mean()
        model.partial_fit(X.iloc[rows], y[rows])
    assert 0.85 < np.mean(covered) < 0.97
    assert std < 0.45


def test_placeholders_and_gaps_among_the_dates_break_nothing():
    X = days(400).astype("M8[s]")
    y = 100 + np.arange(400) + np.random.default_rng(0).normal(size=400)
    odd = pd.DataFrame({"day": np.array(["9999-12-31", "0001-01-01", "NaT"], "M8[s]")})
    for rows in (X, pd.concat([X[:-3], odd])):
        model = quick(sksva.PBPRegressor).fit(rows, y)
        assert np.isfinite(answers(model, odd)).all()
        assert rmse(model, X[:-3], y[:-3]) < 20
        assert rmse(model, days(430)[400:], 100 + np.arange(400, 430)) < 3


def test_the_weekend_and_the_end_of_the_month_go_on():
    X = days(900)
    day = X["day"].dt
    mean = (4 * (day.days_in_month - day.day < 3) - 3 * (day.day_of_week > 4)).to_numpy()
    model = quick(sksva.PBPRegressor).fit(X[:700], np.random.default_rng(0).normal(mean[:700]))
    assert rmse(model, X[700:], mean[700:]) < 0.5
    assert_allclose(model.to_torch()(model.to_tensor(X)).detach(), model.predict(X), atol=1e-3)


@pytest.mark.parametrize("n", [200, 300])
def test_an_amount_grows_by_steps_or_by_a_factor_as_its_past_did(n):
    rng, X = np.random.default_rng(0), days(n + 30)
    for y in (rng.poisson(20, n + 30).cumsum(), np.exp(rng.normal(0.01, 0.002, n + 30).cumsum())):
        model = quick(sksva.PBPRegressor).fit(X[:n], y[:n])
        assert model.predict(X[-1:])[0] == pytest.approx(y[-1], rel=0.05)


def test_sure_classes_stay_sure_on_later_dates():
    x = np.random.default_rng(0).normal(size=700)
    X, y = days(700).assign(x=x), np.digitize(x, [-0.5, 0.5])
    model = sksva.PBPClassifier(random_state=0).fit(X[:600], y[:600])
    assert model.predict_dist(X[600:]).log_prob(y[600:]).mean() > -0.1


def test_a_stream_trends_far_from_its_units_past_a_stray_date_and_late_rows():
    rng, X = np.random.default_rng(0), days(900).astype("M8[s]")
    y = 10 + 0.05 * np.arange(900) + rng.normal(0, 0.3, 900)
    model, errors = quick(sksva.PBPRegressor).fit(X[:60], y[:60]), []
    model.partial_fit(pd.DataFrame({"day": np.array(["9999-12-31"], "M8[s]")}), y[60:61])
    for rows in np.split(np.arange(60, 900), 42):
        errors.append(rmse(model, X.iloc[rows], y[rows]))
        model.partial_fit(X.iloc[rows[10:]], y[rows[10:]])
        model.partial_fit(X.iloc[rows[:10]], y[rows[:10]])
    assert max(errors) < 1


def test_times_too_close_to_tell_apart_are_no_series():
    X, y = days(330, "us"), np.random.default_rng(0).normal(size=330)
    assert np.isfinite(answers(quick(sksva.PBPRegressor).fit(X[:300], y[:300]), X)).all()
