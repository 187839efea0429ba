"""Targets as people have them: skewed, mostly zero, bounded, censored, or with an exposure."""

import copy
import pickle
import warnings
from contextlib import nullcontext

import numpy as np
import pytest
import sklearn
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import HEADLINE, REGRESSORS, data_for, in_support, quick

import sksva
from sksva._predictive import copula
from sksva.metrics import log_likelihood_scorer, neg_crps_scorer

N = 2000  # training rows, before as many new ones


def default(kind, **parameters):
    """Return default settings, but for shorter runs."""
    short = {
        sksva.LangevinMLPRegressor: {"n_chains": 2, "max_iter": 2500, "max_draws": 10},
        sksva.GrowingMLPRegressor: {"max_iter": 60},
        sksva.PBPRegressor: {"max_iter": 15},
    }
    return kind(random_state=0, **short[kind] | parameters)


def target(name, n=2 * N, seed=0):
    """Return rows, a target, and its true mean."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    size = np.exp(0.5 * X[:, 0])
    if name == "claims":
        rate = np.exp(-1 + 0.5 * X[:, 1])
        count = rng.poisson(rate)
        return X, 300 * size * rng.gamma(2 * count, 0.5), 300 * size * rate
    if name == "few zeros":
        return X, size * rng.gamma(2, 0.5, n) * (rng.random(n) < 0.95), 0.95 * size
    if name == "shares":
        mean = special.expit(X[:, 0] - 1)
        return X, rng.beta(3 * mean, 3 * (1 - mean)), mean
    if name == "counts":
        return X, rng.poisson(size * rng.gamma(2, 0.5, n)), size
    if name == "skewed noise":
        return X, 3 * X[:, 1] + size * rng.lognormal(0, 1, n), 3 * X[:, 1] + size * np.exp(0.5)
    sign, end = {"incomes": (1, 0), "debts": (-1, 0), "capped": (-1, 0.5)}[name]
    return X, end + sign * size * rng.lognormal(0, 1, n), end + sign * size * np.exp(0.5)


@pytest.mark.filterwarnings("ignore:Some predictions lie well outside")
@pytest.mark.parametrize("kind", HEADLINE)
@pytest.mark.parametrize(
    ("name", "likelihood", "low", "high"),
    [
        ("claims", "hurdle", 0, np.inf),
        ("few zeros", "hurdle", 0, np.inf),
        ("incomes", "lognormal", 0, np.inf),
        ("debts", "lognormal", -np.inf, 0),
        ("capped", "lognormal", -np.inf, 0.6),
        ("shares", "beta", 0, 1),
        ("counts", "negative_binomial", 0, np.inf),
        ("skewed noise", None, -np.inf, np.inf),
    ],
)
def test_the_default_adds_up_and_keeps_to_the_target_s_range(kind, name, likelihood, low, high):
    X, y, mean = target(name)
    model = default(kind).fit(X[:N], y[:N])
    assert likelihood in (None, model.likelihood_)
    assert model.predict(X[N:]).sum() == pytest.approx(mean[N:].sum(), rel=0.1)
    dist = model.predict_dist(np.vstack([X[N : N + 500], 30 * X[:9]]))
    for values in (dist.mean(), dist.interval(0.99), dist.sample(5, 0)):
        assert low <= values.min() <= values.max() <= high
    # An interval includes the point masses at its ends, so levels are drawn within them.
    dist, seen = dist[:500], y[N : N + 500]
    levels = np.random.default_rng(0).uniform(dist.cdf(seen - 1e-12), dist.cdf(seen) + 1e-12)
    assert 0.85 < np.mean(np.abs(levels - 0.5) < 0.45) < 0.95


@pytest.mark.parametrize("kind", HEADLINE)
def test_an_amount_with_constant_noise_keeps_its_likelihood_but_stays_above_zero(kind):
    X, y = data_for(kind, n=400)
    X, y = X[y > -2.5], y[y > -2.5] + 2.5
    model, named = default(kind).fit(X, y), "heteroscedastic"
    assert model.likelihood_ == named
    with warnings.catch_warnings(action="ignore"):
        dist = model.predict_dist([[-6.0, 0, 0]])
    assert dist.interval(0.999)[0, 0] == dist.cdf(-1e-9)[0] == 0
    assert dist.quantile(0.9)[0] > dist.std()[0] / 2


def test_one_wild_target_does_not_move_every_mean():
    X, y = data_for(None, n=600)
    wild = np.append(300, y[1:])
    with warnings.catch_warnings(action="ignore"):
        models = (
            default(sksva.PBPRegressor, likelihood=name) for name in ("auto", "heteroscedastic")
        )
        balanced, plain = (np.median(model.fit(X, wild).predict(X)) for model in models)
    assert abs(balanced - plain) < 0.1 * wild[0] / 600


@pytest.mark.parametrize("kind", HEADLINE)
def test_a_named_likelihood_that_does_not_add_up_names_a_better_one(kind):
    X, y, _ = target("claims", N)
    with pytest.warns(UserWarning, match="do not add up.*likelihood='hurdle'"):
        default(kind, likelihood="student_t").fit(X, y)
    with warnings.catch_warnings(action="error", category=UserWarning):
        warnings.filterwarnings("ignore", ".*converged")
        default(kind, likelihood="hurdle").fit(X, y)


@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.BackpropMLPRegressor])
@pytest.mark.parametrize("name", ["claims", "debts", "shares", "counts"])
def test_an_automatic_choice_takes_any_later_target(kind, name):
    X, y, _ = target(name, 1200)
    model, strays = quick(kind).fit(X[:600], y[:600]), np.array([-5, -0.5, 0, 0.3, 1, 7.5, 1e9])
    assert model.likelihood_ not in ("gaussian", "heteroscedastic")
    assert np.isfinite(model.predict_dist(X[:7]).log_prob(strays)).all()
    assert np.isfinite(quick(kind).fit(X, y, X_val=X[:6], y_val=strays[:6]).predict(X)).all()
    before, chosen, batch = (
        model.predict(X).mean(),
        model.likelihood_,
        np.append([-3, 3], y[602:700]),
    )
    with pytest.warns(UserWarning, match="outside the range.*nearest"):
        model.partial_fit(X[600:700], batch)
    assert model.likelihood_ == chosen
    assert model.predict(X).mean() == pytest.approx(before, rel=0.3)
    with pytest.warns(UserWarning, match="starts anew"):
        model.partial_fit(X[:300], 3 * X[:300, 0])
    assert model.partial_fit(X, 3 * X[:, 0]).score(X, 3 * X[:, 0]) > 0.9


@pytest.mark.parametrize("kind", [sksva.BackpropMLPRegressor, sksva.GrowingMLPRegressor])
def test_a_warm_start_on_targets_outside_the_range_starts_anew(kind):
    X, y, mean = target("shares", 400)
    model = quick(kind, warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="starts anew"):
        assert model.fit(X, 3 * y).score(X, 3 * mean) > 0.7


def test_a_min_max_scaled_target_can_be_extrapolated():
    X, y = data_for(None, n=300)
    model = quick(sksva.PBPRegressor).fit(X, (y - y.min()) / np.ptp(y))
    low, high = model.predict([[-6, 0, 0], [6, 0, 0]])
    assert low < 0 < 1 < high


def test_a_point_mass_is_found_through_a_scaler():
    X, y, _ = target("claims", 1000)
    model = TransformedTargetRegressor(default(sksva.PBPRegressor), transformer=StandardScaler())
    assert model.fit(X, y).regressor_.likelihood_ == "hurdle"
    assert sksva.predict_dist(model, X).mean().sum() == pytest.approx(y.sum(), rel=0.07)


def test_an_automatic_count_does_not_explode_on_a_far_row():
    X, y, _ = target("counts", 800)
    model, far = quick(sksva.BackpropMLPRegressor).fit(X, y), np.array([[100.0, 0, 0]])
    assert model.likelihood_ == "negative_binomial"
    assert y.max() < model.predict(far)[0] < 100 * y.max()
    assert_allclose(12 * model.predict_dist(far, exposure=1 / 12).mean(), model.predict(far))
    assert_allclose(model.to_torch()(torch.tensor(far)).detach(), model.predict(far))


def test_upper_ends_that_skipped_the_target_s_transform_warn():
    X, y, _ = target("incomes", 100)
    model = TransformedTargetRegressor(quick(sksva.PBPRegressor), func=np.log, inverse_func=np.exp)
    with pytest.warns(UserWarning, match="same units.*TransformedTargetRegressor"):
        model.fit(X, 100 * y, y_upper=np.where(y > 2, np.inf, 100 * y))


def test_a_stream_that_crosses_a_bound_removes_it():
    X, y = data_for(None, n=900)
    above = y > -1.5
    model = quick(sksva.PBPRegressor).fit(X[above], y[above] + 1.5)
    with pytest.warns(UserWarning, match="held at its end"):
        assert model.predict([[-2.5, 0, 0]])[0] == pytest.approx(0, abs=1e-12)
    assert model.partial_fit(X, y + 1.5).predict([[-2.5, 0, 0]])[0] < -0.5


@pytest.mark.parametrize("name", ["gamma", "lognormal", "hurdle", "beta"])
@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.BackpropMLPRegressor])
def test_a_named_likelihood_learns_from_a_stream(kind, name):
    X, y = data_for(kind, n=3000)
    y, model = in_support(name, y + 0.3 * X[:, 1] * X[::-1, 1]), quick(kind, likelihood=name)
    for rows in np.split(np.arange(3000), [1, 2, 10, *range(100, 3000, 100)]):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X, y) > 0.7
    assert np.isfinite(model.predict_dist(X).log_prob(y)).all()


@pytest.mark.parametrize("name", ["auto", "gamma", "lognormal", "hurdle", "beta", "mixture"])
def test_the_exported_module_gives_the_same_mean(name):
    X, y, _ = target({"beta": "shares", "auto": "debts"}.get(name, "incomes"), 300)
    model, rows = (
        quick(sksva.BackpropMLPRegressor, likelihood=name).fit(X, y),
        np.vstack([X, 9 * X]),
    )
    saved = pickle.dumps(model.to_torch())
    assert b"sksva" not in saved
    assert_allclose(
        pickle.loads(saved)(torch.tensor(rows)).detach(), model.predict(rows), atol=1e-9
    )


def test_a_sampler_can_start_from_an_automatic_fit():
    X, y, _ = target("incomes", 400)
    model = quick(sksva.LangevinMLPRegressor).fit(X, y)
    again = clone(model).set_params(
        initial_weights=[w[0, -1] for w in model.weights_], random_state=1
    )
    assert again.fit(X, y).likelihood_ in ("gamma", "lognormal")


@pytest.mark.parametrize("kind", [sksva.GrowingMLPRegressor, sksva.LangevinMLPRegressor])
def test_a_mixture_leaves_the_gap_between_two_modes_empty(kind):
    X, y = data_for(kind, n=1200)
    rng = np.random.default_rng(1)
    y = X[:, 0] + rng.choice([-1.5, 1.5], 1200) + rng.normal(0, 0.25, 1200)
    dist = default(kind, likelihood="mixture").fit(X[:1000], y[:1000]).predict_dist(X[1000:])
    assert (dist.cdf(X[1000:, 0] + 0.6) - dist.cdf(X[1000:, 0] - 0.6)).mean() < 0.05


def policies(n):
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(n, 3)), rng.uniform(0.02, 1, n)
    years[X[:, 1] > 0] *= 4  # a model that ignored this would blame the column
    return X, rng.poisson(0.5 * np.exp(0.5 * X[:, 0]) * years), years


@pytest.mark.parametrize("kind", HEADLINE)
def test_rates_from_exposures_are_about_as_good_as_the_true_glm_s(kind):
    X, y, years = policies(2 * N)
    model = default(kind).fit(X[:N], y[:N], exposure=years[:N])
    glm = PoissonRegressor(alpha=0).fit(X[:N], (y / years)[:N], years[:N])
    ours, theirs = (
        mean_poisson_deviance(y[N:], m.predict(X[N:]) * years[N:]) for m in (model, glm)
    )
    assert ours < 1.03 * theirs
    assert np.abs(model.predict(X) / glm.predict(X) - 1).mean() < 0.2


def test_a_sampler_s_rate_of_rare_claims_does_not_blow_up():
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(6000, 5)), rng.uniform(0.05, 1, 3000)
    rate = 0.2 * np.exp(0.5 * X[:, 0])
    model = sksva.LangevinMLPRegressor(n_chains=2, random_state=0)
    model.fit(X[:3000], rng.poisson(rate[:3000] * years), exposure=years)
    assert np.sqrt(np.mean((model.predict(X[3000:]) - rate[3000:]) ** 2)) < 0.1


@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_month_is_a_twelfth_of_a_year_in_every_method(kind):
    X, y, years = policies(200)
    model = quick(kind, likelihood="poisson").fit(X, y, exposure=years)
    assert_allclose(12 * model.predict(X, exposure=1 / 12), model.predict(X), rtol=1e-12)
    dist = model.predict_dist(X, exposure=years)
    assert_allclose(dist.mean(), years * model.predict(X))
    assert_allclose(model.predict(X, return_std=True, exposure=years), [dist.mean(), dist.std()])
    assert_array_equal(model.predict_std(X, exposure=years), dist.std())
    assert_array_equal(model.predict_interval(X, exposure=years), dist.interval())
    assert_array_equal(model.sample_y(X, 2, 0, exposure=years), dist.sample(2, 0))
    assert model.score(X, y, exposure=years) > model.score(X, y)
    if hasattr(model, "partial_fit"):
        longer = copy.deepcopy(model).partial_fit(X, y, exposure=10 * years)
        assert (
            longer.predict(X).sum()
            < 0.85 * model.partial_fit(X, y, exposure=years).predict(X).sum()
        )


@pytest.mark.parametrize("keyword", ["exposure", "y_upper"])
def test_searches_and_cross_validation_pass_both_keywords_on(keyword):
    X, y, years = policies(200)
    extra = years if keyword == "exposure" else np.where(years > 2, np.inf, y)
    model, cv = make_pipeline(StandardScaler(), quick(sksva.PBPRegressor)), KFold(2)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(model, {}, scoring=log_likelihood_scorer, cv=cv)
        search.fit(X, y, **{keyword: extra})
        dist = sksva.cross_val_predict_dist(model, X, y, cv=cv, params={keyword: extra})
    logs = dist.log_prob(y, extra if keyword == "y_upper" else None)
    assert search.best_score_ == pytest.approx(logs.mean())
    warns = pytest.warns(UserWarning, match="censored") if keyword == "y_upper" else nullcontext()
    with warns:
        assert search.best_score_ > log_likelihood_scorer(search, X, y)
    without = sksva.cross_val_predict_dist(model, X, y, cv=cv)
    assert np.abs(dist.mean() - without.mean()).mean() > 0.1 * y.mean()


@pytest.mark.parametrize("kind", HEADLINE)
@pytest.mark.parametrize(
    ("likelihood", "law"),
    [
        ("auto", lambda x: stats.expon(scale=np.exp(x / 2))),
        ("lognormal", lambda x: stats.lognorm(0.6, scale=np.exp(x / 2))),
        ("gaussian", lambda x: stats.norm(6 + x, 1.2)),
        ("heteroscedastic", lambda x: stats.norm(6 + x, np.exp(x / 4))),
    ],
    ids=["auto", "lognormal", "gaussian", "heteroscedastic"],
)
def test_lifetimes_of_which_two_fifths_are_cut_short(kind, likelihood, law):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 2))
    truth = law(X[:, 0])
    life = truth.rvs(random_state=rng)
    end = rng.uniform(
        0, 2.5 * life.mean() * (0.85 if likelihood in ("auto", "lognormal") else 1), N
    )
    assert 0.35 < np.mean(life > end) < 0.46
    model = default(
        kind, likelihood=likelihood, **{"max_iter": "auto"} if "BP" in str(kind) else {}
    )
    model.fit(X, np.minimum(life, end), y_upper=np.where(life > end, np.inf, life))
    dist = model.predict_dist(X[:500])
    assert np.median(dist.quantile(0.5) / truth.median()[:500]) == pytest.approx(1, abs=0.07)
    assert (
        0.85
        < np.diff(truth.cdf(np.pad(dist.interval(), [(0, N - 500), (0, 0)]).T)[:, :500].T).mean()
        < 0.95
    )


@pytest.mark.parametrize("kind", REGRESSORS)
def test_left_and_interval_censoring(kind):
    X, y = data_for(kind, n=300)
    low, high = (
        np.where(y < -0.5, -np.inf, np.floor(2 * y) / 2),
        np.maximum(np.ceil(2 * y) / 2, -0.5),
    )
    model = quick(kind).fit(X, low, y_upper=high)
    known = X[y > -0.5], y[y > -0.5]  # further down, only a bound is given
    with pytest.warns(UserWarning, match="takes all of y as exact"):
        assert model.score(*known) > quick(kind).fit(X, y).score(*known) - 0.1
    assert (model.predict(X[y < -1]) < -0.5).all()
    dist = model.predict_dist(X)
    assert_allclose(np.exp(dist.log_prob(low, high)), dist.cdf(high) - dist.cdf(low), atol=1e-12)
    assert_array_equal(
        quick(kind).fit(X, y, y_upper=y).predict(X), quick(kind).fit(X, y).predict(X)
    )


def test_an_interval_s_probability_through_a_transformed_target():
    X, y, _ = target("incomes", 200)
    for forward, back in ((np.log, np.exp), (lambda v: -np.log(v), lambda v: np.exp(-v))):
        model = TransformedTargetRegressor(
            quick(sksva.PBPRegressor), func=forward, inverse_func=back
        )
        dist = sksva.predict_dist(model.fit(X, y), X)
        assert_allclose(np.exp(dist.log_prob(y, np.inf)), 1 - dist.cdf(y), atol=1e-9)
        assert_allclose(np.exp(dist.log_prob(0, y)), dist.cdf(y), atol=1e-9)


@pytest.mark.parametrize("kind", HEADLINE)
def test_several_targets_keep_their_correlation(kind):
    X, _ = data_for(kind, n=1000)
    noise = stats.multivariate_normal(cov=[[0.25, 0.225], [0.225, 0.25]])
    errors = noise.rvs(1000, random_state=0)
    dist = default(kind).fit(X[:700], (X[:, :2] + errors)[:700]).predict_dist(X[700:])
    found = np.mean([np.corrcoef(row)[0, 1] for row in dist[:20].sample(500, 0)])
    assert found == pytest.approx(0.9, abs=0.05)
    assert (
        dist.log_prob((X[:, :2] + errors)[700:]).mean() > noise.logpdf(errors[700:]).mean() - 0.15
    )


@given(st.integers(0, 1000))
def test_the_copula_is_the_multivariate_normal_s(seed):
    rng = np.random.default_rng(seed)
    matrix, z = np.corrcoef(rng.normal(size=(3, 9))), rng.normal(size=(5, 3))
    expected = stats.multivariate_normal(cov=matrix).logpdf(z) - stats.norm.logpdf(z).sum(axis=1)
    assert_allclose(
        copula.log_ratio(matrix, special.ndtr(z), special.ndtr(-z)), expected, atol=1e-6
    )


def test_correlated_counts_have_probabilities_that_sum_to_one():
    X, _ = data_for(None, n=400)
    rng = np.random.default_rng(0)
    counts = rng.poisson(2, (400, 1)) + rng.poisson(0.5, (400, 2))
    dist = quick(sksva.PBPRegressor, likelihood="poisson").fit(X, counts).predict_dist(X[:1])
    grid = np.indices((25, 25)).reshape(2, -1).T
    chances = np.exp(dist[np.zeros(625, int)].log_prob(grid))
    assert chances.sum() == pytest.approx(1, abs=1e-3)
    covariance = np.cov(grid.T, aweights=chances, ddof=0)
    assert covariance[0, 1] / covariance[0, 0] == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize("kind", HEADLINE)
def test_an_outsized_row_s_mean_is_not_driven_by_an_unseen_tail(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = np.exp(12 + 0.1 * X[:, 0] + 0.15 * rng.standard_t(3, 300))
    model = TransformedTargetRegressor(default(kind), func=np.log, inverse_func=np.exp).fit(X, y)
    dist = sksva.predict_dist(model, [[8, 30, -30]])
    assert dist.mean()[0] < 4 * max(dist.quantile(0.5)[0], y.max())
    assert default(kind, likelihood="lognormal").fit(X, y).predict([[300, 0, 0]])[0] < 100 * y.max()


@pytest.mark.parametrize("kind", REGRESSORS)
def test_bad_targets_name_the_first_row_and_the_remedy(kind):
    X, _ = data_for(kind)
    y, ones = np.full(80, 0.5), np.ones(80)

    def at_row_7(values, value):
        return np.where(np.arange(80) % 50 == 7, value, values)

    for name, target, keywords, message in [
        ("gamma", at_row_7(y, 0), {}, "positive.*0 at row 7.*hurdle"),
        ("lognormal", at_row_7(y, -2), {}, "positive.*-2 at row 7"),
        ("hurdle", at_row_7(y, -2), {}, "zero or more.*row 7.*auto"),
        ("beta", at_row_7(y, 45), {}, "45 at row 7.*percentages"),
        ("poisson", at_row_7(y, 1e14), {}, "above 1e.13.*row 7"),
        ("poisson", ones, {"exposure": at_row_7(y, -1)}, "exposure is -1 at row 7.*not negative"),
        ("poisson", ones, {"exposure": at_row_7(y, np.nan)}, "exposure is nan at row 7"),
        ("poisson", ones, {"exposure": at_row_7(y, 0)}, "exposure of zero.*row 7.*drop"),
        ("poisson", ones, {"exposure": y[:5]}, "exposure has 5 values for 80"),
        ("poisson", ones, {"exposure": ones.astype("m8[D]")}, "times.*Divide"),
        ("gaussian", ones, {"exposure": y}, "for counts.*'poisson'.*sample_weight"),
        ("auto", at_row_7(ones, 2.5), {"exposure": y}, "2.5 at row 7.*sample_weight"),
        ("auto", y, {"y_upper": at_row_7(y, 0)}, "at least y.*row 7.*inf"),
        ("auto", y, {"y_upper": at_row_7(y, np.nan)}, "nan at row 7"),
        ("auto", at_row_7(y, -np.inf), {}, "infinity.*row 7"),
        ("student_t", y, {"y_upper": ones}, "cannot take censored.*'lognormal'"),
    ]:
        with pytest.raises(ValueError, match=message):
            quick(kind, likelihood=name).fit(X, target, **keywords)


def test_extras_that_would_be_dropped_in_silence_are_refused():
    X, y, years = policies(80)
    model, held = quick(sksva.PBPRegressor), {"X_val": X, "y_val": y}
    with pytest.raises(ValueError, match="exposure_val"):
        model.fit(X, y, exposure=years, **held)
    with pytest.raises(ValueError, match="y_upper_val"):
        model.fit(X, y, y_upper=y + 1, **held)
    assert (
        model.fit(X, y, exposure=years, exposure_val=years, **held).score(X, y, exposure=years) > 0
    )
    with pytest.raises(ValueError, match="needs exact targets"):
        neg_crps_scorer(model, X, y, y_upper=y + 1)
    with pytest.raises(ValueError, match="for counts"):
        model.fit(X, X[:, 0]).predict(X, exposure=years)
