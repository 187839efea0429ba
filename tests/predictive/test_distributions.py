"""Mixtures against SciPy's components, and calibration against known truths."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from sksva._data.rows import Rows
from sksva._data.targets import TargetScaler
from sksva._likelihoods import REGRESSION, Logistic, Probit, Softmax
from sksva._likelihoods.counts import CountMixture
from sksva._predictive.calibration import Calibration, calibrate
from sksva._predictive.continuous import ContinuousMixture
from sksva._predictive.posterior import Outputs
from sksva._predictive.units import InUnits

SEEDS, LEVELS = st.integers(0, 10_000), st.floats(1e-4, 1 - 1e-4)


def mixture_and_components(kind, seed):
    rng = np.random.default_rng(seed)
    means, epistemic, aleatoric = np.exp(rng.normal(0, 1.5, (3, rng.integers(1, 6), 4, 1)))
    if kind == "counts":
        size = means**2 / (epistemic + aleatoric)
        return CountMixture(means, epistemic, means + aleatoric), stats.nbinom(
            size, size / (size + means)
        )
    std = 3 * np.sqrt(epistemic + aleatoric)
    parts = (
        stats.norm(3 * means - 1, std)
        if kind == np.inf
        else stats.t(kind, 3 * means - 1, std * np.sqrt(1 - 2 / kind))
    )
    units = TargetScaler(np.array([-1.0]), np.array([3.0]))
    return InUnits(ContinuousMixture(means, epistemic, aleatoric, np.array([kind])), units), parts


@pytest.mark.parametrize("kind", [np.inf, 3.0, "counts"])
@given(seed=SEEDS, level=LEVELS)
def test_mixture_matches_its_scipy_components(kind, seed, level):
    mixture, parts = mixture_and_components(kind, seed)
    assert_allclose(mixture.mean(), parts.mean().mean(axis=0)[:, 0])
    assert_allclose(mixture.std() ** 2, (parts.var().mean(axis=0) + parts.mean().var(axis=0))[:, 0])
    y = mixture.quantile(level)
    density = (parts.pmf if kind == "counts" else parts.pdf)(y[:, None]).mean(axis=0)[:, 0]
    assert_allclose(np.exp(mixture.log_prob(y)), density, rtol=1e-6, atol=1e-200)
    assert_allclose(mixture.cdf(y), parts.cdf(y[:, None]).mean(axis=0)[:, 0], rtol=1e-7)
    if kind == "counts":
        assert (mixture.cdf(y - 1) < level).all()
        assert (mixture.cdf(y) >= level).all()
    else:
        assert_allclose(mixture.cdf(y), level, rtol=1e-7)


@pytest.mark.parametrize("kind", [np.inf, 3.0, "counts"])
def test_samples_follow_the_distribution_independently_between_rows(kind):
    mixture, _ = mixture_and_components(kind, 0)
    draws = mixture.sample(40_000, random_state=0)
    for y in mixture.quantile([0.1, 0.5, 0.9]).T:
        assert_allclose((draws <= y[:, None]).mean(axis=1), mixture.cdf(y), atol=0.01)
    assert_allclose(stats.spearmanr(draws.T).statistic, np.eye(4), atol=0.02)
    assert_array_equal(mixture.sample(3, 5), mixture.sample(3, 5))


def test_an_uncertain_log_rate_has_the_compound_moments():
    rng, likelihood = np.random.default_rng(0), REGRESSION["negative_binomial"](np.array([0.5]))
    rates = np.exp(rng.normal(1.5, 0.4, 400_000))
    counts = rng.poisson(rng.gamma(4, rates / 4))
    dist = likelihood.predictive(*np.reshape([1, 0.16, -np.log(4)], (3, 1, 1, 1)))
    assert_allclose(
        [dist.mean(), dist.std(), dist.std("epistemic")],
        [[counts.mean()], [counts.std()], [rates.std()]],
        rtol=0.01,
    )


@given(SEEDS)
def test_class_summaries_match_their_definitions(seed):
    logits = np.random.default_rng(seed).normal(0, 3, (7, 5, 3))
    dist, draws = (
        Softmax(np.zeros(3)).predictive(logits, None, None),
        special.softmax(logits, axis=-1),
    )
    mean = draws.mean(axis=0)
    assert_allclose(dist.mean(), mean)
    assert_allclose(dist.std(), draws.std(axis=0))
    assert_allclose(dist.std("aleatoric") ** 2, (draws * (1 - draws)).mean(axis=0))
    assert_allclose(dist.entropy(), stats.entropy(mean, axis=1))
    assert_allclose(
        dist.entropy("epistemic"), stats.entropy(draws, mean[None], axis=-1).mean(axis=0)
    )
    assert_allclose(dist.log_prob([2] * 5), np.log(mean[:, 2]))
    assert_allclose((dist.sample(20_000, 0) == 1).mean(axis=1), mean[:, 1], atol=0.02)


@pytest.mark.parametrize(
    "likelihood", [Probit(np.ones(1)), Logistic(np.zeros(1))], ids=["probit", "logistic"]
)
def test_gaussian_outputs_are_averaged_over(likelihood):
    link = special.ndtr if likelihood.name == "probit" else special.expit
    draws = link(np.random.default_rng(0).normal(0.8, 1.5, 200_000))
    dist = likelihood.predictive(np.full((1, 1, 1), 0.8), np.full((1, 1, 1), 2.25), None)
    assert_allclose([dist.mean()[0, 1], dist.std()[0, 1]], [draws.mean(), draws.std()], atol=0.005)


@pytest.mark.parametrize("truth", [stats.norm(0, 3), stats.t(4, 0, 0.02)], ids=["wide", "heavy"])
def test_calibration_recovers_the_true_quantiles(truth):
    likelihood, y = REGRESSION["gaussian"](np.zeros(1)), truth.rvs((4000, 1), random_state=0)
    outputs = Outputs(np.zeros((1, 4000, 1)), np.full((1, 4000, 1), 0.1), np.zeros((1, 1, 1)))
    values = calibrate(likelihood, outputs, Rows(None, y, np.ones(4000)), 4000)
    levels = [0.75, 0.95, 0.99]
    assert_allclose(
        Calibration(values).distribution(likelihood, outputs)[0].quantile(levels)[0],
        truth.ppf(levels),
        rtol=0.08,
    )


def test_calibration_recovers_a_temperature():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 1))
    y = rng.random((4000, 1)) < special.expit(logits)
    outputs = Outputs(3 * logits[None], None, np.zeros((1, 1, 0)))
    assert calibrate(Logistic(np.zeros(1)), outputs, Rows(None, y * 1.0, np.ones(4000)), 4000)[
        1
    ] == pytest.approx(1 / 3, rel=0.1)
