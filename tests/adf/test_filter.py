"""The two forms of the filter against each other, autograd and closed forms."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, sparse, stats
from support import COMPILED, EXTENDED, PYTORCH, TILTS, likelihood_and_rows

from sksva._adf.belief import Belief
from sksva._adf.filtering import Filter
from sksva._adf.layout import Layout
from sksva._adf.moments import activate, propagate
from sksva._adf.team import run_team
from sksva._data.rows import Rows, Schedule
from sksva._kernels.prior import refine_prior
from sksva._likelihoods import REGRESSION


def set_up(name, hidden=(9, 4), n=16, **kinds):
    likelihood, rows = likelihood_and_rows(name, n)
    layout = Layout((5, *hidden, likelihood.n_outputs), 6**-0.5, **kinds)
    return (
        layout,
        likelihood,
        rows,
        Belief.initial(layout, likelihood, False, np.random.default_rng(0)),
    )


def filtered(layout, likelihood, rows, belief, compiled):
    """Filter row by row. Before 32 rows are seen, the batched form takes one at a time."""
    engine, belief = (
        Filter(layout, likelihood, rows, 1 if compiled else 2, COMPILED if compiled else PYTORCH),
        copy.deepcopy(belief),
    )
    assert engine.compiled == compiled
    return engine.run(
        belief, engine.visits(np.arange(len(rows))), 0, np.random.default_rng(0)
    ), belief


def assert_same(first, second, rtol=2e-3):
    assert first[0] == pytest.approx(second[0], rel=rtol)
    for name in ("means", "variances", "noise"):
        assert_allclose(getattr(first[1], name), getattr(second[1], name), rtol=rtol, atol=rtol)


@pytest.mark.parametrize("name", TILTS)
@pytest.mark.parametrize("hidden", [(), (8,), (9, 4), (3, 17, 2)])
@pytest.mark.parametrize("weights", ["gaussian", "unit"])
def test_kernel_matches_pytorch(name, hidden, weights):
    problem = set_up(name, hidden, weights=weights)
    assert_same(filtered(*problem, compiled=True), filtered(*problem, compiled=False))


@pytest.mark.parametrize("name", EXTENDED)
def test_kernel_matches_pytorch_with_censoring_or_an_offset(name):
    layout, likelihood, _, belief = set_up(name)
    problem = layout, likelihood, likelihood_and_rows(name, 16, censored=True)[1], belief
    assert_same(filtered(*problem, compiled=True), filtered(*problem, compiled=False))


def test_kernel_matches_pytorch_with_sign_neurons():
    problem = set_up("probit", activation="sign", weights="unit")
    assert_same(filtered(*problem, compiled=True), filtered(*problem, compiled=False))


@pytest.mark.parametrize("batch_size", [1, 8])
@pytest.mark.parametrize("weights", ["gaussian", "binary"])
def test_sparse_rows_match_dense_ones(batch_size, weights):
    layout, likelihood, rows, start = set_up("probit", n=60, weights=weights)
    results, compiled = [], batch_size == 1 and weights != "binary"
    for X in (rows.X, sparse.csr_array(rows.X)):
        engine, belief = (
            Filter(
                layout,
                likelihood,
                replace(rows, X=X),
                batch_size,
                COMPILED if compiled else PYTORCH,
            ),
            copy.deepcopy(start),
        )
        results.append((engine.run(belief, np.arange(60), 1000, np.random.default_rng(0)), belief))
    assert_same(*results, rtol=1e-4)


def row_gradients(layout, belief, x, y):
    """Return d ln Z by the means and variances, from moments written independently."""
    flat = [
        torch.tensor(a, dtype=torch.float64, requires_grad=True)
        for a in (belief.means, belief.variances)
    ]
    mean, variance = (
        torch.tensor(x, dtype=torch.float64),
        torch.zeros(len(x), dtype=torch.float64),
    )
    normal = torch.distributions.Normal(0.0, 1.0)
    for number, (m, v) in enumerate(zip(*map(layout.layers, flat), strict=True)):
        if number:
            std = variance.sqrt()
            cdf, pdf = normal.cdf(mean / std), normal.log_prob(mean / std).exp()
            first, second = (mean * cdf + std * pdf, (mean**2 + variance) * cdf + mean * std * pdf)
            mean, variance = first, second - first**2
        mean, variance = (torch.cat([mean, torch.ones(1)]), torch.cat([variance, torch.zeros(1)]))
        mean, variance = (mean @ m / len(m) ** 0.5, (variance @ (m**2 + v) + mean**2 @ v) / len(m))
    a, b = torch.tensor(belief.noise).T
    log_z = torch.distributions.Normal(mean, (variance + b / (a - 1)).sqrt()).log_prob(
        torch.tensor(y)
    )
    return [gradient.numpy() for gradient in torch.autograd.grad(log_z.sum(), flat)]


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("hidden", [(), (8,), (9, 4)])
def test_one_row_follows_the_rule_with_autograd_s_gradients(compiled, hidden):
    layout, likelihood, rows, start = set_up("gaussian", hidden, n=1)
    rows = replace(rows, weight=np.ones(1, np.float32))
    by_mean, by_variance = row_gradients(layout, start, rows.X[0], rows.y[0])
    _, belief = filtered(layout, likelihood, rows, start, compiled)
    v = start.variances
    assert_allclose(belief.means, start.means + v * by_mean, atol=1e-5)
    assert_allclose(belief.variances, v - v**2 * (by_mean**2 - 2 * by_variance), atol=1e-5)


@pytest.mark.filterwarnings("error")  # as when vmap falls back on a loop
@pytest.mark.parametrize("name", TILTS)
@pytest.mark.parametrize("weights", ["gaussian", "unit", "binary"])
def test_a_team_learns_what_its_members_would_alone(name, weights):
    activation = "sign" if weights == "binary" else "relu"
    layout, likelihood, rows, _ = set_up(name, (9, 4), n=24, weights=weights, activation=activation)
    engine = Filter(layout, likelihood, rows, 8, PYTORCH)
    orders = [np.arange(24), np.arange(24)[::-1].copy(), np.arange(3, 22)]

    def fresh():
        rngs = np.random.default_rng(0).spawn(3)
        return [Belief.initial(layout, likelihood, False, rng) for rng in rngs], rngs

    (team, rngs), (alone, own_rngs) = fresh(), fresh()
    evidence = run_team(engine, team, [torch.tensor(orders[0]), *orders[1:]], 100, rngs)
    for n, belief in enumerate(alone):
        expected = engine.run(belief, orders[n], 2400, own_rngs[n]), belief
        assert_same((evidence[n], team[n]), expected)


def test_a_batch_sums_each_row_s_own_change_of_precision():
    layout, likelihood, rows, start = set_up("gaussian", n=6)
    rows = replace(rows, weight=np.ones(6, np.float32))
    by_mean, by_variance = np.stack(
        [row_gradients(layout, start, *row) for row in zip(rows.X, rows.y, strict=True)], axis=1
    )
    change, belief = (by_mean**2 - 2 * by_variance).sum(axis=0), copy.deepcopy(start)
    engine = Filter(layout, likelihood, rows, 6, PYTORCH)
    engine._run_batches(belief, Schedule(np.arange(6), np.array([0, 6])), np.zeros((1, 1, 1)))
    gains = change > 1e-3
    assert_allclose(
        1 / belief.variances[gains], 1 / start.variances[gains] + change[gains], rtol=1e-4
    )
    share = (belief.means - start.means)[gains] / (belief.variances * by_mean.sum(axis=0))[gains]
    assert 0 < np.median(share) <= 1.001
    assert_allclose(share, np.median(share), rtol=0.02)


@given(st.floats(-6, 6), st.floats(0.01, 9))
def test_rectified_moments_match_quadrature(mean, variance):
    units = activate("relu", *torch.tensor([[mean], [variance]]))
    density, top = stats.norm(mean, variance**0.5), abs(mean) + 10 * variance**0.5
    first, second = (
        integrate.quad(lambda x, k=k: x**k * density.pdf(x), 0, top, points=[abs(mean)])[0]
        for k in (1, 2)
    )
    assert units.mean.item() == pytest.approx(first, abs=1e-5)
    assert units.variance.item() == pytest.approx(second - first**2, abs=1e-5)


def test_a_tiny_variance_survives_float32():
    units = activate("relu", torch.tensor([100.0]), torch.tensor([1e-6]))
    assert units.variance.item() == pytest.approx(1e-6, rel=1e-5)


@pytest.mark.parametrize("activation", ["relu", "sign"])
def test_one_hidden_layer_s_moments_match_sampled_networks(activation):
    layout, _, rows, belief = set_up("gaussian", (6,), activation=activation)
    means, variances = (layout.layers(torch.tensor(a)) for a in (belief.means, belief.variances))
    mean, variance = propagate(layout, means, variances, torch.tensor(rows.X[:1]))
    rng = np.random.default_rng(0)
    first, last = (
        rng.normal(m, v.sqrt(), (200_000, *m.shape)) for m, v in zip(means, variances, strict=True)
    )
    z = np.append(rows.X[0], 1) @ first / 6**0.5
    hidden = np.pad(
        np.sign(z) if activation == "sign" else z.clip(0), [(0, 0), (0, 1)], constant_values=1
    )
    outputs = np.einsum("si,sio->so", hidden, last) / 7**0.5
    assert_allclose(mean[0], outputs.mean(axis=0), atol=0.02)
    assert_allclose(variance[0], outputs.var(axis=0), rtol=0.03)


@pytest.mark.parametrize("compiled", [True, False])
def test_a_lone_weight_gets_its_conjugate_posterior_with_weighted_rows(compiled):
    y, weight = np.array([0.5, 1.5, -0.2]), np.array([2, 0.5, 3])
    likelihood, layout = REGRESSION["gaussian"](np.zeros(1)), Layout((1, 1), 1.0)
    start = Belief.initial(layout, likelihood, True, np.random.default_rng(0))
    start.noise[:] = 1e6 + 1, 0.25e6  # a known variance of 1/4
    rows = Rows(*(a.astype(np.float32) for a in (np.zeros((3, 1)), y[:, None], weight)))
    _, belief = filtered(layout, likelihood, rows, start, compiled)
    precision = 1 / 1.2 + 4 * weight.sum()
    assert layout.layers(belief.variances)[0][-1, 0] == pytest.approx(1 / precision, rel=1e-4)
    assert layout.layers(belief.means)[0][-1, 0] == pytest.approx(
        4 * weight @ y / precision, rel=1e-4
    )


def test_prior_sweeps_find_the_weights_scale():
    """Given nearly exact weights, the precision's posterior is nearly the conjugate one."""
    truth = np.random.default_rng(0).normal(0, 0.5, 400)
    variances = np.full(400, 1e-4, np.float32)
    means, sites, gamma = (truth.astype(np.float32), np.zeros((400, 4)), np.array([6.0, 6.0]))
    sites[:, 0] = 1 / 1.2
    for _ in range(4):
        refine_prior(means, variances, sites, gamma)
    assert_allclose(gamma, [6 + 200, 6 + truth @ truth / 2], rtol=0.03)
    assert_allclose(sites[:, 0], gamma[0] / gamma[1], rtol=0.05)
    assert_allclose(1 / variances, 1e4 - 1 / 1.2 + sites[:, 0], rtol=1e-5)
