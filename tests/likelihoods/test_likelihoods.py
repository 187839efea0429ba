"""Likelihoods against SciPy, autograd and quadrature."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from support import CPU, LOSSES, likelihood_and_rows

from sksva._likelihoods import REGRESSION, Probit, Softmax, SoftmaxLogBound

CENSORABLE = [name for name, kind in REGRESSION.items() if kind.takes_censoring]


def reference_law(name, outputs, noise, constants):
    """Return SciPy's law for each target, apart from any point masses."""
    if name == "poisson":
        return stats.poisson(np.exp(outputs + constants))
    if name == "negative_binomial":
        size = np.exp(-noise)
        return stats.nbinom(size, size / (size + np.exp(outputs + constants)))
    if name in ("gamma", "hurdle", "lognormal", "beta"):
        floor, offset, spread, last = constants.T[:4]
        line, square = offset + spread * outputs[..., : len(floor)], np.exp(2 * noise) + floor
        if name == "beta":
            return stats.beta(
                special.expit(line) * last / square, special.expit(-line) * last / square
            )
        if name == "lognormal":
            return stats.lognorm(spread * np.sqrt(square), scale=np.exp(line))
        return stats.gamma(1 / (spread**2 * square), scale=np.exp(line) * spread**2 * square)
    if name == "heteroscedastic":
        outputs, noise = np.split(outputs, 2, axis=-1)
    scale = np.sqrt(np.exp(2 * noise) + constants)
    return stats.t(4, outputs, scale) if name == "student_t" else stats.norm(outputs, scale)


def reference_log_prob(name, outputs, y, noise, constants):
    """Return each target's log likelihood, from SciPy."""
    if name == "logistic":
        return stats.bernoulli.logpmf(y, special.expit(outputs))
    if name == "softmax":
        return np.take_along_axis(special.log_softmax(outputs, axis=1), y.astype(int), 1)
    if name == "ordinal":
        count, scale = constants.shape[1] // 3, 0.01 + 0.55 * np.exp(noise.clip(max=2))
        cuts = np.pad(constants[:, :count], [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        ranks = np.abs(y[..., None] - constants[:, 2 * count :]).argmin(axis=-1)
        low, high = ((cuts[range(len(cuts)), ranks + n] - outputs) / scale for n in (0, 1))
        low, high = np.where(low > 0, (-high, -low), (low, high))  # the tail that keeps its digits
        return np.log(stats.logistic.cdf(high) - stats.logistic.cdf(low))
    if name == "mixture":
        blocks = np.stack(np.split(outputs, 13, axis=-1))
        means = blocks[0] + blocks[1:5] + np.linspace(-1.2, 1.2, 4)[:, None, None]
        modes = stats.norm.logpdf(y, means, np.sqrt(np.exp(2 * blocks[5:9]) + constants))
        return special.logsumexp(modes + special.log_softmax(blocks[9:], axis=0), axis=0)
    law = reference_law(name, outputs, noise, constants)
    logs = law.logpmf(y) if hasattr(law.dist, "pmf") else law.logpdf(y)
    if name in ("hurdle", "beta"):
        odds = np.split(outputs, outputs.shape[-1] // len(constants), axis=-1)[1:]
        for atom in reversed(range(len(odds))):
            chance = special.expit(odds[atom] + constants[:, 4 + atom])
            logs = np.where(y == atom, np.log(chance), np.log1p(-chance) + logs)
    return logs


def tilt(likelihood, mean, variance, y, noise, draws=None):
    arrays = (
        torch.tensor(np.atleast_2d(a), dtype=torch.float64) for a in (mean, variance, y, noise)
    )
    return likelihood.on(CPU, torch.float64).tilt(*arrays, draws)


@pytest.mark.parametrize("name", LOSSES)
@given(seed=st.integers(0, 1000))
def test_loss_matches_scipy_and_its_derivatives_autograd(name, seed):
    likelihood, rows = likelihood_and_rows(name, seed=seed)
    rng, y = np.random.default_rng(seed), rows.y.astype(float)
    outputs = torch.tensor(rng.normal(size=(len(y), likelihood.n_outputs)), requires_grad=True)
    noise = torch.tensor(rng.normal(size=(1, likelihood.n_noise)), requires_grad=True)
    loss = likelihood.on(CPU, torch.float64).loss(outputs, torch.tensor(y), noise)
    arguments = outputs.detach().numpy(), y, noise.detach().numpy()
    expected = reference_log_prob(name, *arguments, likelihood.constants).sum(axis=1)
    assert_allclose(-loss.value.detach(), expected, rtol=1e-9)
    loss.value.sum().backward()
    assert_allclose(loss.by_outputs.detach(), outputs.grad, atol=1e-8)
    if likelihood.n_noise:
        assert_allclose(loss.by_noise.detach().sum(dim=0), noise.grad[0], atol=1e-8)


@pytest.mark.parametrize("name", REGRESSION)
def test_exact_outputs_predict_the_likelihood_itself(name):
    likelihood, rows = likelihood_and_rows(name)
    rng, y = np.random.default_rng(0), rows.y.astype(float)
    outputs = rng.normal(size=(len(y), likelihood.n_outputs))
    noise = rng.normal(size=(1, likelihood.n_noise))
    expected = reference_log_prob(name, outputs, y, noise, likelihood.constants).sum(axis=1)
    assert_allclose(
        likelihood.predictive(outputs[None], None, noise[None]).log_prob(y), expected, atol=1e-5
    )


@pytest.mark.parametrize("name", [name for name in LOSSES if name not in ("softmax", "mixture")])
def test_curvature_is_the_variance_of_the_score(name):
    likelihood, _ = likelihood_and_rows(name)
    outputs = np.tile(np.linspace(0.3, -0.4, likelihood.n_outputs), (200_000, 1))
    noise = np.full((1, likelihood.n_noise), -0.5)
    y = likelihood.predictive(outputs[None], None, noise[None]).sample(random_state=0)
    placed, arguments = (likelihood.on(CPU, torch.float64), map(torch.tensor, (outputs, noise)))
    outputs, noise = arguments
    score = placed.loss(outputs, torch.tensor(y.reshape(len(y), -1) * 1.0), noise).by_outputs
    assert_allclose(
        placed.curvature(outputs, noise)[0], score.var(dim=0)[: likelihood.n_targets], rtol=0.03
    )


@pytest.mark.parametrize(
    ("name", "y", "mean", "variance"),
    [
        ("gaussian", 1.3, 0.2, 0.5),
        ("student_t", 1.3, 0.2, 0.5),
        ("student_t", 40.0, 0.2, 0.1),
        ("poisson", 0, 0.5, 1.0),
        ("poisson", 4, 0.5, 0.3),
        ("poisson", 900, 3.0, 2.0),
        ("negative_binomial", 0, 0.5, 1.0),
        ("negative_binomial", 900, 5.0, 0.5),
        ("probit", 1, -3.0, 0.7),
    ],
)
def test_tilt_matches_quadrature(name, y, mean, variance):
    likelihood = Probit(np.ones(1)) if name == "probit" else REGRESSION[name](np.zeros(1))
    belief, noise = ([5.0, 1.0], np.log(0.5)) if name == "gaussian" else ([-1.0, 9.0], -1.0)
    f = mean + np.sqrt(variance) * np.linspace(-9, 9, 40_001)
    logs = stats.norm.logcdf(f) if name == "probit" else reference_log_prob(name, f, y, noise, 0)
    mass = np.exp(logs) * stats.norm.pdf(f, mean, np.sqrt(variance)) * (f[1] - f[0])
    tilted_mean = np.average(f, weights=mass)
    tilted_variance = np.average((f - tilted_mean) ** 2, weights=mass)
    log_z, g, c, _ = tilt(likelihood, mean, variance, y, belief)
    assert log_z.item() == pytest.approx(np.log(mass.sum()), abs=0.01)
    assert mean + variance * g.item() == pytest.approx(tilted_mean, abs=0.01)
    assert variance - variance**2 * c.item() == pytest.approx(tilted_variance, rel=0.02)


@given(log_count=st.floats(0, 9), mean=st.floats(-3, 3), log_variance=st.floats(-11, 3))
def test_a_tilt_finds_a_sharp_target_far_from_the_mean(log_count, mean, log_variance):
    y, variance = np.floor(np.exp(log_count)), np.exp(log_variance)
    f = np.linspace(-30, 30, 2001)
    for _ in range(3):  # each grid spans the mass that the one before found
        logs = y * f - np.exp(f) + stats.norm.logpdf(f, mean, np.sqrt(variance))
        held, gap = f[logs > logs.max() - 30], f[1] - f[0]
        mass, grid = special.softmax(logs), f
        f = np.linspace(held[0] - gap, held[-1] + gap, 2001)
    moved = mass @ grid
    left = mass @ (grid - moved) ** 2
    _, g, c, _ = tilt(REGRESSION["poisson"](np.zeros(1)), mean, variance, y, [0.0, 1.0])
    assert mean + variance * g.item() == pytest.approx(moved, abs=0.05 * np.sqrt(left))
    assert variance - variance**2 * c.item() == pytest.approx(left, rel=0.1)


@pytest.mark.parametrize("name", ["gamma", "lognormal", "hurdle", "beta"])
@given(seed=st.integers(0, 1000))
def test_each_output_s_tilt_matches_a_fine_grid(name, seed):
    whole, rows = likelihood_and_rows(name, seed=seed)
    likelihood, y, rng = type(whole)(whole.constants[:1]), rows.y[0, 0], np.random.default_rng(seed)
    mean, variance = rng.uniform([[-1], [0.01]], [[1], [0.5]], (2, likelihood.n_outputs))
    belief = [5.0, 1.0] if name == "lognormal" else [np.log(0.5), 9.0]
    log_z, g, c, _ = tilt(likelihood, mean, variance, y, belief)
    grid, expected = np.linspace(-9, 9, 2001), 0
    central = reference_log_prob(name, mean, y, np.log(0.5), likelihood.constants).item()
    for output, axis in enumerate(np.eye(len(mean))):
        f = mean + np.outer(grid, axis * np.sqrt(variance))
        logs = reference_log_prob(name, f, y, np.log(0.5), likelihood.constants)[:, 0]
        mass = np.exp(logs - central) * special.softmax(-(grid**2) / 2)
        moved = np.average(f[:, output], weights=mass)
        left, v = np.average((f[:, output] - moved) ** 2, weights=mass), variance[output]
        assert mean[output] + v * g[0, output].item() == pytest.approx(moved, abs=0.005)
        assert v - v**2 * c[0, output].item() == pytest.approx(left, rel=0.02)
        expected += np.log(mass.sum())
    assert log_z.item() == pytest.approx(central + expected, abs=0.005)


@pytest.mark.parametrize("name", CENSORABLE)
@given(seed=st.integers(0, 1000))
def test_censored_loss_matches_scipy_and_its_differences(name, seed):
    likelihood, rows = likelihood_and_rows(name, seed=seed, censored=True)
    rng, y, upper = np.random.default_rng(seed), rows.y.astype(float), rows.upper.astype(float)
    point = (
        rng.normal(0, 0.3, (len(y), likelihood.n_outputs)),
        rng.normal(0, 0.3, (1, likelihood.n_noise)),
    )

    def reference(outputs, noise):
        law = reference_law(name, outputs, noise, likelihood.constants)
        mass = np.where(law.cdf(y) < 0.5, law.cdf(upper) - law.cdf(y), law.sf(y) - law.sf(upper))
        return -np.log(np.where(upper > y, mass, law.pdf(y))).sum(axis=1)

    outputs, noise = map(torch.tensor, point)
    loss = likelihood.on(CPU, torch.float64).loss(outputs, torch.tensor(rows.targets), noise)
    assert_allclose(loss.value, reference(*point), rtol=1e-6)
    predictive = likelihood.predictive(point[0][None], None, point[1][None])
    assert_allclose(predictive.log_prob(y, upper), -reference(*point), rtol=1e-6)
    moves = [1e-5 * rng.normal(size=part.shape) for part in point]
    up, down = (reference(*(p + s * m for p, m in zip(point, moves, strict=True))) for s in (1, -1))
    change = (loss.by_outputs.numpy() * moves[0]).sum(axis=1)
    change += 0 if loss.by_noise is None else loss.by_noise.numpy() @ moves[1][0]
    assert_allclose(change, (up - down) / 2, rtol=3e-3, atol=2e-7)


@pytest.mark.parametrize("name", REGRESSION)
@pytest.mark.parametrize("uncertain", [False, True])
def test_a_predictive_s_parts_agree_with_its_samples(name, uncertain):
    likelihood, _ = likelihood_and_rows(name)
    rng = np.random.default_rng(0)
    outputs, noise = (
        rng.normal(-0.3, 0.3, (3, n, k))
        for n, k in ((2, likelihood.n_outputs), (1, likelihood.n_noise))
    )
    dist = likelihood.predictive(outputs, np.full_like(outputs, 0.1) if uncertain else None, noise)
    draws = dist.sample(100_000, 0)
    assert_allclose(dist.mean(), draws.mean(axis=-1), atol=0.02)
    assert_allclose(dist.std(), draws.std(axis=-1), rtol=0.04)
    for level in (0.001, 0.2, 0.6, 0.99):
        y = dist.quantile(level)
        assert_allclose(dist.cdf(y), (draws <= y[..., None]).mean(axis=-1), atol=0.006)
        assert (dist.cdf(y) > level - 1e-8).all()
        assert (dist.cdf(y - 1e-7) < level + 1e-8).all()
    if not uncertain:
        exact = likelihood.on(CPU, torch.float64).link(torch.tensor(outputs), torch.tensor(noise))
        assert_allclose(exact.mean(dim=0), dist.mean())


@pytest.mark.parametrize(("low", "high"), [(0.1, 0.3), (2, np.inf), (-np.inf, -0.5)])
def test_a_censored_tilt_with_little_noise_is_a_truncated_normal(low, high):
    likelihood, exact = REGRESSION["gaussian"](np.zeros(1)), stats.truncnorm(low - 0.2, high - 0.2)
    log_z, g, c, _ = tilt(likelihood, 0.2, 1.0, [low, high, 0], [5.0, 1e-6])
    assert np.exp(log_z.item()) == pytest.approx(
        np.diff(stats.norm.cdf([low, high], 0.2))[0], rel=1e-3
    )
    assert_allclose([g.item(), 1 - c.item()], exact.stats(), atol=2e-3)


def test_heteroscedastic_tilt_matches_quadrature():
    mean, variance = np.array([0.2, -0.7]), np.array([0.3, 0.05])
    grid = np.stack(np.meshgrid(*[np.linspace(-6, 6, 301)] * 2), axis=-1).reshape(-1, 2)
    points = mean + np.sqrt(variance) * grid
    prior = special.softmax(-(grid**2).sum(axis=1) / 2)
    mass = prior * stats.norm.pdf(1.5, points[:, 0], np.exp(points[:, 1]))
    tilted = np.average(points, axis=0, weights=mass)
    log_z, g, c, _ = tilt(REGRESSION["heteroscedastic"](np.zeros(1)), mean, variance, 1.5, [0, 1])
    assert log_z.item() == pytest.approx(np.log(mass.sum()), abs=1e-4)
    assert_allclose(mean + variance * g[0].numpy(), tilted, atol=1e-4)
    expected = np.average((points - tilted) ** 2, axis=0, weights=mass)
    assert_allclose(variance - variance**2 * c[0].numpy(), expected, rtol=1e-3)


def test_noise_update_is_the_published_formula():
    a, b, mean, variance, y = 6.0, 6.0, 0.3, 0.4, 1.7
    z0, z1, z2 = (stats.norm.pdf(y, mean, np.sqrt(variance + b / (a - 1 + k))) for k in range(3))
    new_a = 1 / (z0 * z2 / z1**2 * (a + 1) / a - 1)
    new_b = 1 / (z2 / z1 * (a + 1) / b - z1 / z0 * a / b)
    change = tilt(REGRESSION["gaussian"](np.zeros(1)), mean, variance, y, [a, b]).noise_evidence
    assert_allclose(change.ravel(), [new_a - a, new_b - b], rtol=1e-9)


@pytest.mark.parametrize("kind", [Softmax, SoftmaxLogBound])
def test_softmax_tilts_are_the_derivatives_of_their_log_z(kind):
    rng = np.random.default_rng(0)
    mean = torch.tensor(rng.normal(size=(5, 3)), requires_grad=True)
    variance = torch.tensor(rng.uniform(0.2, 2, (5, 3)), requires_grad=True)
    y, draws = (
        torch.tensor([[0.0], [1], [2], [1], [0]]),
        torch.tensor(rng.normal(size=(5, 3, 100))),
    )
    log_z, g, c, _ = kind(np.zeros(3)).on(CPU, torch.float64).tilt(mean, variance, y, None, draws)
    log_z.sum().backward()
    assert_allclose(g.detach(), mean.grad, atol=1e-10)
    assert_allclose(c.detach(), mean.grad**2 - 2 * variance.grad, atol=1e-10)


def test_stochastic_softmax_converges_and_the_bound_is_below_it():
    mean, variance = [0.5, -1.0], [1.5, 0.8]
    gap = np.linspace(-15, 15, 3001)
    exact = np.log(special.expit(gap) @ stats.norm.pdf(gap, 1.5, np.sqrt(2.3)) * 0.01)
    draws = torch.tensor(np.random.default_rng(0).normal(size=(1, 2, 100_000)))
    assert tilt(Softmax(np.zeros(2)), mean, variance, 0, 0, draws).log_z == pytest.approx(
        exact, abs=0.005
    )
    assert tilt(SoftmaxLogBound(np.zeros(2)), mean, variance, 0, 0).log_z < exact
