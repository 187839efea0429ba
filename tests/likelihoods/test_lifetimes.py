"""Censored lifetimes, against Kaplan and Meier's estimate."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.pipeline import make_pipeline
from support import HEADLINE, answers, quick

import sksva
from sksva import metrics
from sksva._data.rows import Rows
from sksva._fit import bounds
from sksva._fit.rows import Checked
from sksva._likelihoods.lognormal import Lognormal, LognormalMixture
from sksva._predictive.posterior import Outputs
from sksva._predictive.regression import unrounded
from sksva._terms.loss import residuals


def patients(spread, n=1500):
    """Return covariates, whole days of follow-up of which some are 0, and their upper ends."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 5))
    life, seen = rng.lognormal(8 + 0.7 * X[:, 0], spread), rng.uniform(0, 4000, n)
    days = np.floor(np.minimum(life, seen))
    days[:3] = 0
    return X, days, np.where(life < seen, days, np.inf)


@pytest.mark.slow
@pytest.mark.parametrize("kind", HEADLINE)
@pytest.mark.parametrize("spread", [1.2, 3.0])
def test_mean_survival_is_kaplan_meier_s_and_means_are_of_the_data_s_order(kind, spread):
    X, days, upper = patients(spread)
    dist = kind(random_state=0).fit(X, days, y_upper=upper).predict_dist(X)
    curve = stats.ecdf(stats.CensoredData.right_censored(days, np.isinf(upper))).sf
    for day in (300, 1000, 2000, 3000):
        assert 1 - dist.cdf(day).mean() == pytest.approx(curve.evaluate(day), rel=0.1)
    assert not dist.cdf(0).any()
    assert dist.mean().max() < 10 * days.max()
    assert stats.spearmanr(dist.mean(), X[:, 0]).statistic > 0.7


@pytest.mark.parametrize("spread", [0.3, 1.0, 3.0])
def test_restricted_moments_are_the_integrals_of_the_survival_function(spread):
    law, one = stats.lognorm(spread, scale=2), np.ones((1, 1, 1))
    found = LognormalMixture(law.mean() * one, 0 * one, law.var() * one)._restricted(
        np.array([5.0])
    )
    mean, square = (integrate.quad(f, 0, 5)[0] for f in (law.sf, lambda t: 2 * t * law.sf(t)))
    assert_allclose([found.mean()[0], found.std()[0]], [mean, np.sqrt(square - mean**2)], 1e-6)


def test_a_censored_row_pulls_by_its_likelihood_however_long_its_expected_life():
    likelihood = Lognormal(np.array([[0.0, 0.0, 1.0, 30.0]]))  # outputs are log medians
    logs, limits = np.linspace(-2, 12, 8)[:, None], np.full((8, 1), 2, np.float32)
    rows = Rows(np.zeros((8, 1), np.float32), limits, np.ones(8), upper=limits * np.inf)
    errors, weight = residuals(likelihood, Outputs(logs[None], None, np.zeros((1, 1, 1))), rows)
    hazard = stats.norm.pdf(np.log(2) - logs) / stats.norm.sf(np.log(2) - logs)
    assert_allclose(weight * errors, hazard, atol=1e-6)
    assert_allclose(weight, 1, 1e-6)


@pytest.mark.usefixtures("light")
def test_an_export_gives_the_restricted_moments():
    X, days, upper = patients(3.0, 300)
    model = quick(sksva.PBPRegressor).fit(X, days, y_upper=upper)
    served = model.to_torch(return_std=True)(model.to_tensor(X))
    assert_allclose(np.column_stack(served), answers(model, X), rtol=1e-3)


@pytest.mark.usefixtures("light")
def test_a_score_that_would_take_censored_times_for_exact_ones_says_so():
    X, days, upper = patients(1.2, 300)
    model = make_pipeline(quick(sksva.PBPRegressor)).fit(X, days, pbpregressor__y_upper=upper)
    for scorer in (type(model).score, metrics.log_likelihood_scorer, metrics.neg_crps_scorer):
        with pytest.warns(UserWarning, match="takes all of y as exact"):
            scorer(model, X[3:], days[3:] + 1)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert metrics.log_likelihood_scorer(model, X[3:], days[3:] + 1, y_upper=upper[3:] + 1) < 0
        assert model.fit(X, X[:, 0]).score(X, X[:, 0]) > 0


@pytest.mark.parametrize(
    ("y", "upper", "message"),
    [
        (np.arange(9.0), np.full(9, np.inf), "Every row's target is right-censored"),
        (np.full(9, -np.inf), np.arange(9.0), "Every row's target is left-censored"),
        (np.zeros(9), np.arange(1.0, 10), "Every row's target is left-censored"),
        (np.arange(9.0), np.inf, "y_upper needs a value for each row"),
        (np.ones(9, [("event", bool), ("time", float)]), None, r"y_upper=numpy.where\(event"),
    ],
)
def test_censoring_that_cannot_be_learned_from_is_refused(y, upper, message):
    with pytest.raises(ValueError, match=message):
        sksva.PBPRegressor().fit(np.arange(9.0)[:, None], y, y_upper=upper)


def test_censored_rows_without_any_weight_are_refused_for_that():
    X, days, upper = patients(1.2, 50)
    with pytest.raises(ValueError, match="Every sample_weight is zero"):
        sksva.PBPRegressor().fit(X, days, np.zeros(50), y_upper=upper)


def wear(n, seed=0):
    """Return covariates, and log-normal amounts that stay clear of zero."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, rng.lognormal(X[:, 0] / 2, 0.5)


@pytest.mark.parametrize(("n", "share"), [(500, 0.02), (2000, 0.02), (2000, 0.05)])
@pytest.mark.parametrize("seed", range(2))
def test_a_lifetime_with_few_events_is_still_one(n, share, seed):
    X, life = wear(n, seed)
    cap = np.quantile(life, share)
    model = quick(sksva.PBPRegressor)
    model.fit(X, np.minimum(life, cap), y_upper=np.where(life > cap, np.inf, life))
    assert model.likelihood_ in ("lognormal", "gamma")
    assert (model.predict_interval(X, coverage=0.99) > 0).all()


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_top_coded_target_far_from_zero_is_no_lifetime(share):
    height = np.random.default_rng(0).normal(170, 10, (1000, 1))
    cap = np.quantile(height, share)
    upper = np.where(height > cap, np.inf, height)
    rows = Checked(None, np.minimum(height, cap), np.ones(1000), upper=upper)
    assert bounds.possible([rows]) is None


def test_an_amount_under_a_detection_limit_stays_positive_or_the_fit_says_why_not():
    X, amount = wear(500)
    model, upper = quick(sksva.PBPRegressor), np.maximum(amount, 0.6)
    model.fit(X, np.where(amount < 0.6, 0, amount), y_upper=upper)
    assert (model.predict_interval(X, coverage=0.99) > 0).all()
    with pytest.warns(UserWarning, match="under a detection limit, give y=0"):
        model.fit(X, np.where(amount < 0.6, -np.inf, amount), y_upper=upper)


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("types", [("f4", "f8"), ("f8", "f4")])
def test_ends_of_different_precisions_are_still_exact(types):
    X, life = wear(200)
    y, upper = np.minimum(life, 1.5), np.where(life > 1.5, np.inf, life)
    clean = quick(sksva.PBPRegressor).fit(X, y, y_upper=upper)
    y, upper = y.astype(types[0]), upper.astype(types[1])
    mixed = quick(sksva.PBPRegressor).fit(X, y, y_upper=upper)
    assert_allclose(answers(mixed, X), answers(clean, X), rtol=1e-3)
    assert metrics.log_likelihood_scorer(mixed, X, y, y_upper=upper) == pytest.approx(
        metrics.log_likelihood_scorer(clean, X, y, y_upper=np.where(life > 1.5, np.inf, y)), 1e-3
    )


def test_ends_that_float32_cannot_tell_apart_stay_an_interval():
    y, upper = np.array([1e60, 0, 1.7e9 + 1, -np.inf]), np.array([np.inf, 1e-60, 1.7e9 + 2, -1e60])
    assert (unrounded(upper, y) == upper).all()
