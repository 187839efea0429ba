"""Samplers against exact posteriors, and against gradient descent."""

import warnings

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import signal, special, stats
from sklearn.datasets import load_diabetes, load_iris, make_friedman1, make_regression
from sklearn.exceptions import ConvergenceWarning
from support import COMPILED, CPU, PYTORCH, coverage, data_for, likelihood_and_rows, quick, rmse

import sksva
from sksva._data.rows import Shuffler
from sksva._engines import choice
from sksva._mcmc import chains, diagnostics, dynamics
from sksva._mcmc.potential import Chains, Potential
from sksva._mcmc.prior import Prior
from sksva._network.architecture import Architecture
from sksva._network.objective import Objective

LINEAR = {"hidden_layer_sizes": (), "scaling": "none", "alpha": 1.0, "random_state": 0}
SAMPLERS = {
    "underdamped": ("Langevin", {"max_iter": 30_000}),
    "overdamped": ("Langevin", {"dynamics": "overdamped", "max_iter": 3000}),
    "corrected": ("Langevin", {"dynamics": "overdamped", "metropolis": True, "max_iter": 1500}),
    "microcanonical": ("Langevin", {"dynamics": "microcanonical", "max_iter": 4000}),
    "hamiltonian": ("Hamiltonian", {"n_leapfrog": 3, "max_iter": 500}),
}


def sampler(name, task, **parameters):
    family, settings = SAMPLERS[name]
    shared = LINEAR | {"n_chains": 2, "n_warmup": 240, "max_draws": 500}
    return getattr(sksva, f"{family}MLP{task}")(**shared | settings | parameters)


def correlated(n, d=3, correlation=0.8):
    rng = np.random.default_rng(0)
    X = (1 - correlation) ** 0.5 * rng.normal(size=(n, d)) + correlation**0.5 * rng.normal(
        size=(n, 1)
    )
    return X, X @ np.linspace(1, -1, d) + 0.3 + 0.5 * rng.normal(size=n)


def conjugate(X, y, noise_variance):
    design = np.column_stack([X, np.ones(len(X))])
    covariance = np.linalg.inv(design.T @ design / noise_variance + np.eye(design.shape[1]))
    return covariance @ design.T @ y / noise_variance, covariance


def assert_draws_match(model, mean, covariance):
    """Whitened by the exact posterior, draws are standard normal to four standard errors."""
    draws = (model.weights_[0][..., 0] - mean) @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    rows, columns = np.triu_indices(len(mean))
    statistics = np.concatenate(
        [draws, draws[..., rows] * draws[..., columns] - (rows == columns)], axis=-1
    )
    size = diagnostics.effective_sample_size(statistics)
    assert size.min() > 60
    errors = statistics.std(axis=(0, 1)) / np.sqrt(size)
    assert (np.abs(statistics.mean(axis=(0, 1))) < 4 * errors).all()


@pytest.mark.parametrize("name", SAMPLERS)
def test_bayesian_linear_regression(name):
    X, y = correlated(60)
    assert_draws_match(sampler(name, "Regressor", noise_std=0.5).fit(X, y), *conjugate(X, y, 0.25))


@pytest.mark.parametrize("name", SAMPLERS)
def test_bayesian_logistic_regression(name):
    X, y = correlated(40, d=1)
    y = y > 0
    grid = np.stack(np.meshgrid(*[np.linspace(-6, 6, 201)] * 2), axis=-1).reshape(-1, 2)
    logs = special.log_expit((2 * y - 1) * (grid[:, :1] * X.T + grid[:, 1:])).sum(axis=1)
    mass = special.softmax(logs - (grid**2).sum(axis=1) / 2)
    exact = mass @ grid, np.cov(grid.T, aweights=mass, ddof=0)
    assert_draws_match(sampler(name, "Classifier").fit(X, y), *exact)


@pytest.mark.parametrize(("n", "batch_size"), [(100, 10), (100, 100), (10_000, 64), (10_000, 256)])
def test_minibatches_leave_the_covariance_as_it_is(n, batch_size):
    X, y = correlated(n)
    steps = max(1500 * n // batch_size, 30_000)
    model = sampler(
        "underdamped", "Regressor", noise_std=0.5, batch_size=batch_size, max_iter=steps, n_chains=3
    )
    assert_draws_match(model.fit(X, y), *conjugate(X, y, 0.25))


def test_chains_in_one_tensor_sample_the_same_posterior(monkeypatch):
    monkeypatch.setattr(choice, "MAX_COMPILED_WEIGHTS", 0)
    X, y = correlated(60)
    model = sampler(
        "underdamped", "Regressor", noise_std=0.5, n_chains=16, max_iter=2000, max_draws=50
    )
    assert_draws_match(model.fit(X, y), *conjugate(X, y, 0.25))


@pytest.mark.parametrize("name", ["underdamped", "hamiltonian"])
def test_temperature_and_weights_temper_the_likelihood_alone(name):
    X, y = correlated(60)
    model = sampler(name, "Regressor", noise_std=0.5, temperature=0.2).fit(X, y, np.full(60, 3))
    assert_draws_match(model, *conjugate(X, y, 0.25 * 0.2 / 3))


@pytest.mark.parametrize("kind", [sksva.LangevinMLPRegressor, sksva.HamiltonianMLPRegressor])
def test_default_linear_epistemic_std_is_within_a_fifth_of_the_closed_form(kind):
    X, y = correlated(400, d=6, correlation=0.98)
    design = np.column_stack([X, np.ones(400)])
    residual = np.linalg.lstsq(design, y)[1] / (400 - 7)
    exact = np.sqrt(residual * (design * np.linalg.pinv(design).T).sum(axis=1))
    assert_allclose(
        kind(hidden_layer_sizes=(), random_state=0).fit(X, y).predict_std(X, "epistemic"),
        exact,
        rtol=0.2,
    )


def test_zero_temperature_takes_the_steps_of_gradient_descent():
    X, y = correlated(40)
    rng, rate = np.random.default_rng(0), 1e-3
    start = [rng.normal(size=(4, 5)), rng.normal(size=(6, 1))]
    model = sksva.LangevinMLPRegressor(
        hidden_layer_sizes=(5,),
        activation="tanh",
        likelihood="gaussian",
        dynamics="overdamped",
        temperature=0,
        step_size=(2 * rate) ** 0.5,
        precondition=False,
        initial_weights=start,
        n_chains=1,
        n_warmup=0,
        max_iter=20,
        scaling="none",
    ).fit(X, y)
    first, last = (torch.tensor(layer, requires_grad=True) for layer in start)
    optimiser = torch.optim.SGD([first, last], rate)
    for step in range(20):
        optimiser.zero_grad()
        outputs = (torch.tensor(X) @ first[:-1] + first[-1]).tanh() @ last[:-1] + last[-1]
        ((outputs[:, 0] - torch.tensor(y)) ** 2 / 2).sum().backward()
        optimiser.step()
        for drawn, layer in zip(model.weights_, (first, last), strict=True):
            assert_allclose(drawn[0, step], layer.detach(), atol=1e-5)


def test_the_kernel_takes_the_same_steps_as_pytorch():
    likelihood, rows = likelihood_and_rows("heteroscedastic")
    network, ends = Architecture((5, 6, 4), "silu"), []
    for engine in (COMPILED, PYTORCH):
        potential = Potential(Objective(network, likelihood, rows, engine), 0.7)
        rng = np.random.default_rng(0)
        vectors = torch.tensor(rng.uniform(0.1, 0.5, (4, 2, network.size)), dtype=torch.float32)
        state = Chains(*vectors, torch.tensor([[0.02], [0.05]]))
        # Without friction there is no noise, which the engines draw differently.
        motion = dynamics.Motion(
            potential, Shuffler(24, 8, rng), rng, torch.Generator(), 0.0, 1, max_force=30.0
        )
        loss = dynamics.underdamped(motion, state, 9).loss
        ends.append(torch.cat([state.position, state.momentum, loss[:, None]], dim=1))
    assert_allclose(*ends, rtol=1e-3, atol=1e-4)


def test_noise_through_the_activation_is_no_valid_sampler():
    X, y = correlated(60, d=1)
    model = sampler(
        "overdamped",
        "Regressor",
        noise_std=0.5,
        noise_through_activation=True,
        activation="relu",
        max_iter=500,
    )
    mean, covariance = conjugate(X, y, 0.25)
    assert model.fit(X, y).weights_[0][..., -1, 0].mean() > mean[-1] + covariance[-1, -1] ** 0.5


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"dynamics": "overdamped", "metropolis": True, "temperature": 0}, "temperature=0 needs"),
        ({"dynamics": "overdamped", "metropolis": True, "batch_size": 8}, "needs all 80 rows"),
        ({"metropolis": True}, "needs dynamics='overdamped'"),
        ({"initial_weights": [np.zeros((2, 2))]}, "initial_weights must be"),
        ({"noise_std": 1.0, "likelihood": "student_t"}, "noise_std needs"),
    ],
)
def test_settings_that_contradict_each_other(parameters, message):
    with pytest.raises(ValueError, match=message):
        quick(sksva.LangevinMLPRegressor, **parameters).fit(*data_for(None))


def test_gibbs_steps_draw_from_the_conjugate_gamma():
    likelihood, _ = likelihood_and_rows("softmax")
    network, rng = Architecture((12, 3), "relu"), np.random.default_rng(0)
    position = np.tile(rng.normal(0, 0.3, network.size), (5000, 1))
    prior = Prior(network, likelihood, None, 100, 1.0, CPU)
    drawn = prior.resample(position, rng)[:, 0]
    shape, rate = 2 + 36 / 2, 2 / 2 + (position[0, :36] ** 2).sum() / 2
    assert_allclose([drawn.mean(), drawn.var()], [shape / rate, shape / rate**2], rtol=0.05)


def test_diagnostics_of_autoregressive_chains():
    draws = signal.lfilter(
        [1], [1, -0.8], np.random.default_rng(0).normal(size=(4, 5000, 3)), axis=1
    )
    assert_allclose(diagnostics.effective_sample_size(draws), 20_000 * 0.2 / 1.8, rtol=0.2)
    assert_allclose(diagnostics.r_hat(draws), 1, atol=0.01)
    draws[:2] += 5
    assert (diagnostics.r_hat(draws) > 1.5).all()


@pytest.mark.parametrize("family", ["Langevin", "Hamiltonian"])
def test_fits_that_are_fine_do_not_warn_and_keep_few_draws(family):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for task, load in (("Regressor", load_diabetes), ("Classifier", load_iris)):
            model = getattr(sksva, f"{family}MLP{task}")(n_chains=2, random_state=0).fit(
                *load(return_X_y=True)
            )
            assert model.weights_[0].shape[:2] == (2, 32)


def test_chains_that_barely_move_warn():
    with pytest.warns(ConvergenceWarning, match="do not mix.*raise max_iter"):
        quick(sksva.LangevinMLPRegressor, step_size=1e-6).fit(*data_for(None))


def test_a_diverged_chain_is_recovered_and_never_kept(monkeypatch):
    calls = []

    def sabotaged(motion, state, count):
        calls.append(state.step.item())
        if len(calls) == 7:
            state.position.fill_(torch.nan)
        return dynamics.underdamped(motion, state, count)

    monkeypatch.setitem(chains.TRANSITIONS, "underdamped", sabotaged)
    X, y = data_for(None)
    model = quick(sksva.LangevinMLPRegressor, n_chains=1).fit(X, y)
    assert model.diagnostics_["divergences"].tolist() == [1]
    assert calls[7] == pytest.approx(calls[6] / 2)
    assert len(set(calls[4:7])) == 1  # the step size is frozen after warm-up
    assert model.score(X, y) > 0.9


def test_chains_leave_the_optimiser_s_fit_to_the_noise():
    """There are about as many rows as weights, so the optimiser's start nearly interpolates."""
    X, y = make_friedman1(3000, noise=1, random_state=0)
    model = sksva.LangevinMLPRegressor(n_chains=2, random_state=0).fit(X[:900], y[:900])
    assert rmse(model, X[900:], y[900:]) < 1.1
    assert 0.87 < coverage(model, X[900:], y[900:]) < 0.95


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_automatic_widths_follow_the_rows_or_the_initial_weights():
    def fitted(n, **parameters):
        model = quick(sksva.LangevinMLPRegressor, hidden_layer_sizes="auto", **parameters)
        layers = model.fit(*data_for(None, n)).weights_
        return [layer[0, -1] for layer in layers]

    def hidden(layers):
        return [layer.shape[1] for layer in layers[:-1]]

    assert hidden(fitted(30)) == hidden(fitted(3000)) == [24, 24, 24]
    assert hidden(fitted(20_000)) == [36, 36, 36]
    assert hidden(fitted(80, initial_weights=[np.zeros((4, 5)), np.zeros((6, 2))])) == [5]
    for bad in ([], [1.0, 2.0], [np.zeros((4, 0)), np.zeros((1, 2))]):
        with pytest.raises(ValueError, match="initial_weights must be finite arrays of shapes"):
            fitted(80, initial_weights=bad)
    all_draws = [np.zeros((2, 6, 4, 5)), np.zeros((2, 6, 6, 2))]
    with pytest.raises(ValueError, match=r"shapes \[\(4, 5\), \(6, 2\)\].*One draw"):
        fitted(80, initial_weights=all_draws)


def test_one_more_row_does_not_blur_a_clean_fit():
    """At 250 rows the prior's guard against few rows ends."""
    X, y = make_regression(1500, 15, n_informative=15, noise=1, random_state=2)
    models = (sksva.LangevinMLPRegressor(random_state=2).fit(X[:n], y[:n]) for n in (249, 250))
    before, after = (rmse(model, X[500:], y[500:]) for model in models)
    assert after < 1.3 * before


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [sksva.LangevinMLPRegressor, sksva.HamiltonianMLPRegressor])
def test_held_out_rows_give_a_sampler_the_tails_of_its_errors(kind):
    X, y = data_for(None, n=3000)
    y += np.random.default_rng(1).standard_t(3, 3000) / 2
    dist = quick(kind, likelihood="gaussian").fit(X[:1500], y[:1500]).predict_dist(X[1500:])
    normal = stats.norm(dist.mean(), np.std(y[1500:] - dist.mean())).logpdf(y[1500:])
    assert dist.log_prob(y[1500:]).mean() > normal.mean() + 0.05
