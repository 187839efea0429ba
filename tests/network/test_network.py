"""The kernels against their PyTorch twins, and those against autograd."""

from dataclasses import replace

import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special, stats
from support import COMPILED, EXTENDED, LOSSES, PYTORCH, likelihood_and_rows
from torch.nn import functional

from sksva._data.rows import Shuffler
from sksva._engines import choice
from sksva._kernels import products
from sksva._kernels import special as kernel_special
from sksva._network.activations import ACTIVATIONS
from sksva._network.architecture import Architecture
from sksva._network.objective import Objective
from sksva._network.optimiser import Descent, descend


def set_up(name, hidden=(6, 4), activation="tanh", n=24, image=None, engine=COMPILED):
    likelihood, rows = likelihood_and_rows(name, n, 2 * np.prod(image or 2))
    sizes = (2 if image else 4, *hidden, likelihood.n_outputs)
    network = Architecture(sizes, activation, likelihood.n_noise, image)
    weights = np.random.default_rng(1).normal(0, 0.3, network.size).astype(np.float32)
    return Objective(network, likelihood, rows, engine), torch.tensor(weights)


def autograd_loss(objective, weights):
    """Return the summed loss from a network written with PyTorch's own layers."""
    network, data = objective.architecture, objective.data
    X, y, weight = data.X, data.targets, data.weight
    *hidden, last = network.layers(weights)
    x = torch.tensor(X.toarray() if sparse.issparse(X) else X)
    x = x.reshape(-1, 2, *network.image) if network.image else x
    for layer in hidden:
        if network.image:
            filters = layer[:-1].T.reshape(layer.shape[1], -1, 3, 3)
            x = functional.max_pool2d(
                functional.conv2d(x, filters, layer[-1], padding=1), 2, ceil_mode=True
            )
        else:
            x = functional.linear(x, layer[:-1].T, layer[-1])
        x = getattr(functional, network.activation)(x)
    outputs = functional.linear(x.flatten(1), last[:-1].T, last[-1])
    loss = objective.likelihood.loss(outputs, torch.tensor(y), network.noise(weights))
    return (loss.value * torch.tensor(weight)).sum()


def assert_matches_autograd(objective, weights):
    loss, gradient = objective.gradient(weights)
    expected = autograd_loss(objective, weights.requires_grad_())
    expected.backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    assert_allclose(gradient, weights.grad, rtol=1e-3, atol=2e-4 * weights.grad.abs().max())


@pytest.fixture(params=[COMPILED, PYTORCH], ids=["kernels", "pytorch"])
def engine(request):
    return request.param


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("hidden", [(), (5,), (9, 1, 3)])
def test_gradient_matches_autograd(engine, name, activation, hidden):
    objective, weights = set_up(name, hidden, activation, n=150, engine=engine)
    assert objective.compiled == engine.compiled
    assert_matches_autograd(objective, weights)


@pytest.mark.parametrize("name", EXTENDED)
def test_the_engines_agree_with_censoring_or_an_offset(name):
    rows = likelihood_and_rows(name, 150, 4, censored=True)[1]
    pairs = (set_up(name, engine=engine) for engine in (COMPILED, PYTORCH))
    compiled, twin = (objective.on_rows(rows).gradient(weights) for objective, weights in pairs)
    assert_allclose(compiled[0], twin[0], rtol=1e-5)
    assert_allclose(compiled[1], twin[1], rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("image", [(4, 4), (7, 5), (1, 6)])
@pytest.mark.parametrize("hidden", [(), (3,), (3, 4, 2)])
def test_convolutions_match_autograd(image, hidden):
    assert_matches_autograd(*set_up("softmax", hidden, "relu", image=image, engine=PYTORCH))


def test_sparse_rows_match_autograd(monkeypatch):
    monkeypatch.setattr(choice, "MAX_DENSIFIED", 0)
    dense, weights = set_up("gaussian")
    rows = replace(dense.data, X=sparse.csr_array(dense.data.X))
    objective = Objective(dense.architecture, dense.likelihood, rows, PYTORCH)
    assert sparse.issparse(objective.data.X)
    assert_matches_autograd(objective, weights)


def test_chains_in_one_tensor_are_independent(engine):
    objective, weights = set_up("negative_binomial", engine=engine)
    losses, gradients = objective.gradient(torch.stack([weights, -weights]))
    for chain, sign in enumerate((1, -1)):
        loss, gradient = objective.gradient(sign * weights)
        assert_allclose(losses[chain], loss, rtol=1e-5)
        assert_allclose(gradients[chain], gradient, atol=1e-4)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_optimisers_match_pytorch_s(engine, solver):
    objective, weights = set_up("gaussian", engine=engine)
    state, total = Descent.start(weights.clone()), objective.total_weight
    rng = np.random.default_rng(0)
    for _ in range(2):  # the step count must carry over between calls
        schedule = Shuffler(24, 24, rng).take(10)
        descend(
            objective, state, torch.full_like(weights, 2), schedule, np.full(10, 0.02), rng, solver
        )
    parameters = [weights.requires_grad_()]
    optimiser = (
        torch.optim.Adam(parameters, 0.02)
        if solver == "adam"
        else torch.optim.SGD(parameters, 0.02, 0.9)
    )
    for _ in range(20):
        optimiser.zero_grad()
        ((autograd_loss(objective, weights) + (weights**2).sum()) / total).backward()
        if solver == "sgd":
            torch.nn.utils.clip_grad_norm_(parameters, 5)
        optimiser.step()
    assert_allclose(state.weights, weights.detach(), atol=1e-4)


def test_dropout_has_the_expected_loss(engine):
    """With one hidden layer and squared error, dropout adds a variance known in closed form."""
    objective, weights = set_up("gaussian", (6,), engine=engine)
    network, data, rate = objective.architecture, objective.data, 0.3
    first, last = (layer.numpy() for layer in network.layers(weights))
    hidden = np.tanh(data.X @ first[:-1] + first[-1])
    variance = np.exp(2 * network.noise(weights).numpy()) + objective.likelihood.constants
    extra = (rate / (1 - rate) * hidden**2 @ last[:-1] ** 2 / (2 * variance)).sum(axis=1)
    rng = np.random.default_rng(0)
    schedule = Shuffler(24, 24, rng).take(2000)
    losses = descend(
        objective, Descent.start(weights), 0 * weights, schedule, np.zeros(2000), rng, dropout=rate
    )
    rise = losses.mean().item() - objective.evaluate(weights)[0]
    assert rise == pytest.approx(np.average(extra, weights=data.weight), rel=0.15)


@given(st.integers(1, 50), st.integers(1, 60), st.lists(st.integers(1, 9), min_size=1, max_size=6))
def test_each_pass_deals_every_row_once(n_rows, batch_size, takes):
    shuffler = Shuffler(n_rows, batch_size, np.random.default_rng(0))
    takes = [*takes, shuffler.steps_per_pass - sum(takes) % shuffler.steps_per_pass]
    schedules = [shuffler.take(count) for count in takes]
    sizes = np.concatenate([np.diff(schedule.bounds) for schedule in schedules])
    assert 1 <= sizes.min() <= sizes.max() <= min(sizes.min() + 1, batch_size)
    passes = np.concatenate([schedule.rows for schedule in schedules]).reshape(-1, n_rows)
    assert (np.sort(passes, axis=1) == np.arange(n_rows)).all()


@numba.njit
def both_products(matrix, terms, other, forward, backward, outer):
    products.combine(matrix.ravel(), 1, matrix.shape[1], terms, forward)
    products.combine(matrix.ravel(), matrix.shape[1], 1, other, backward)
    products.correlate(terms, other, outer)


@given(st.integers(1, 11), st.integers(1, 11), st.integers(1, 3))
def test_products_match_numpy_and_write_nowhere_else(height, width, tiles):
    rng, n = np.random.default_rng(0), tiles * products.TILE
    shapes = (height, width), (height, n), (width, n)
    matrix, terms, other = (rng.standard_normal(shape, np.float32) for shape in shapes)
    expected = matrix.T @ terms, matrix @ other, terms @ other.T
    guarded = [np.full((len(part) + 8, part.shape[1]), np.nan, np.float32) for part in expected]
    both_products(matrix, terms, other, *(part[4:-4] for part in guarded))
    for result, right in zip(guarded, expected, strict=True):
        assert_allclose(result[4:-4], right, atol=2e-5)
        assert np.isnan(result[:4]).all()
        assert np.isnan(result[-4:]).all()


@pytest.mark.parametrize("n", [1, 15, 16, 17, 129])
def test_rows_that_fill_a_panel_count_for_nothing(n):
    objective, weights = set_up("heteroscedastic", n=130)
    rows = objective.data.take(np.arange(n))
    objective = objective.on_rows(rows)
    assert_matches_autograd(objective, weights)


def test_special_functions_match_scipy():
    @numba.njit
    def evaluate(points):
        out = np.empty((5, len(points)))
        for i, x in enumerate(points):
            out[0, i] = kernel_special.exp32(np.float32(x))
            out[1, i] = kernel_special.normal_tail32(np.float32(x))[1]
            out[2, i] = kernel_special.digamma(abs(x))
            out[3, i] = kernel_special.log_normal_cdf(2 * x)
            out[4, i] = kernel_special.uniform32(np.uint32(7), i)
        return out

    x = np.linspace(-30, 30, 20_000)
    exp, tail, digamma, log_cdf, uniform = evaluate(x)
    assert_allclose(exp, np.exp(x), rtol=5e-6)
    assert_allclose(tail, special.ndtr(-np.abs(x)), atol=5e-7)
    assert_allclose(digamma, special.digamma(np.abs(x)), atol=1e-8)
    assert_allclose(log_cdf, special.log_ndtr(2 * x), atol=1e-7)
    assert stats.kstest(uniform, stats.uniform(-1, 2).cdf).pvalue > 0.01
    assert abs(np.corrcoef(uniform[1:], uniform[:-1])[0, 1]) < 0.03
