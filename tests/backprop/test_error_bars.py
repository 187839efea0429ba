import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import special
from support import CLASSES, CLASSIFIERS, COMPILED, coverage, data_for, likelihood_and_rows, quick

import sksva
from sksva._backprop.laplace import Curvature
from sksva._backprop.posterior import LaplacePosterior
from sksva._network.architecture import Architecture
from sksva._network.objective import Objective

BACKPROP = [kind for kind in CLASSES if hasattr(kind, "warm_start")]


def laplace(name, hidden, full):
    likelihood, rows = likelihood_and_rows(name)
    network = Architecture((5, *hidden, likelihood.n_outputs), "tanh", likelihood.n_noise)
    weights = np.random.default_rng(0).normal(0, 0.5, network.size).astype(np.float32)
    objective = Objective(network, likelihood, rows, COMPILED)
    curvature = Curvature.of(objective, torch.tensor(weights), full)
    posterior = LaplacePosterior(network, likelihood, weights, weights, weights, 0).around(
        curvature, 2
    )
    return objective, weights, posterior.outputs(torch.tensor(rows.X).double(), True)


@pytest.mark.parametrize(("hidden", "full"), [((), True), ((4, 3), True), ((4, 3), False)])
def test_variance_matches_gauss_newton_by_autograd(hidden, full):
    objective, weights, outputs = laplace("gaussian", hidden, full)
    network, rows = objective.architecture, objective.data

    def function(flat):
        x, (*inner, last) = torch.tensor(rows.X).double(), network.layers(flat)
        for layer in inner:
            x = (x @ layer[:-1] + layer[-1]).tanh()
        return x @ last[:-1] + last[-1]

    jacobian = torch.autograd.functional.jacobian(function, torch.tensor(weights).double()).numpy()
    jacobian = jacobian[..., 0 if full else network.offsets[-2] : network.n_weights]
    noise = np.exp(2 * weights[-2:]) + objective.likelihood.constants
    precision = np.einsum("n,t,nti,ntj->ij", rows.weight, 1 / noise, jacobian, jacobian)
    covariance = np.linalg.inv(precision + 2 * np.eye(len(precision)))
    assert_allclose(
        outputs.variance[0], np.einsum("nti,ij,ntj->nt", jacobian, covariance, jacobian), rtol=1e-3
    )


def test_a_classifier_s_draws_have_the_kronecker_covariance():
    objective, weights, outputs = laplace("logistic", (), False)
    design, weight = np.column_stack([objective.data.X, np.ones(24)]), objective.data.weight
    probability = special.expit(design @ weights)
    curvature = (
        np.average(probability * (1 - probability), weights=weight) * (design.T * weight) @ design
    )
    exact = np.einsum("ni,ij,nj->n", design, np.linalg.inv(curvature + 2 * np.eye(6)), design)
    assert_allclose(outputs.mean.mean(axis=0)[:, 0], design @ weights, atol=1e-6)
    assert outputs.mean.var(axis=0).mean() == pytest.approx(exact.mean(), rel=0.2)


def test_noise_is_not_read_off_training_residuals():
    covered = []
    for seed in range(4):  # 100 held-out rows pin one fit's coverage down to 3 points only
        X, y = data_for(None, n=2100, d=10, seed=seed)
        y += np.random.default_rng(seed + 1).normal(size=2100)
        model = sksva.BackpropMLPRegressor(
            alpha=0, max_iter=300, scaling="standard", random_state=0
        )
        assert np.std(model.fit(X[:100], y[:100]).predict(X[:100]) - y[:100]) < 0.2
        covered.append(coverage(model, X[100:], y[100:]))
    assert 0.85 < np.mean(covered) < 0.97


@pytest.mark.parametrize("kind", BACKPROP)
def test_without_error_bars_only_point_predictions_work(kind):
    X, y = data_for(kind)
    model = quick(kind, error_bars=False).fit(X, y)
    assert model.score(X, y) > 0.8
    with pytest.raises(ValueError, match="error_bars=True"):
        model.predict_std(X)


@pytest.mark.parametrize("kind", BACKPROP)
@pytest.mark.parametrize("variant", range(3))
def test_to_torch_gives_the_point_prediction_without_this_package(kind, variant):
    X, y = data_for(kind)
    X[:, 1], X[3, 2] = np.exp(2 * X[:, 1]), 1e4
    settings = {"activation": ["relu", "silu", "tanh"][variant], "error_bars": variant < 2}
    if kind in CLASSIFIERS:
        y = y.clip(0, 1 + variant)
    else:
        settings["likelihood"] = ["gaussian", "poisson", "heteroscedastic"][variant]
        y = np.round(9 + y) if variant < 2 else X[:, :2]
    model = quick(kind, **settings).fit(X, y)
    assert model._fitted.encoder.columns[0].warp is not None
    saved = pickle.dumps(model.to_torch())
    assert b"sksva" not in saved
    module, rows = pickle.loads(saved), np.vstack([X, -30 * X]).astype(np.float32)
    expected = model.predict_proba(rows) if kind in CLASSIFIERS else model.predict(rows)
    assert_allclose(module(torch.tensor(rows)).detach(), expected, rtol=1e-7, atol=1e-9)


def test_a_sketched_covariance_keeps_the_variances_and_a_small_pickle():
    likelihood, rows = likelihood_and_rows("gaussian")
    network = Architecture((5, 25, 25, likelihood.n_outputs), "tanh", likelihood.n_noise)
    weights = np.random.default_rng(0).normal(0, 0.5, network.size).astype(np.float32)
    curvature = Curvature.of(
        Objective(network, likelihood, rows, COMPILED), torch.tensor(weights), True
    )
    whole = LaplacePosterior(network, likelihood, weights, weights, weights, 0).around(curvature, 2)
    sketch = whole.compact()
    x = torch.tensor(np.vstack([rows.X, np.random.default_rng(1).normal(0, 2, (200, 5))]))
    ratios = np.sqrt(sketch.outputs(x, True).variance / whole.outputs(x, True).variance)
    assert abs(ratios.mean() - 1) < 0.03
    assert ratios.std() < 0.06
    assert sketch.n_determined == whole.n_determined


def test_a_network_that_is_uncertain_in_all_weights_pickles_to_under_a_megabyte():
    X = np.random.default_rng(0).normal(size=(300, 15))
    model = sksva.BackpropMLPRegressor(hidden_layer_sizes=(50,), max_iter=5, likelihood="gaussian")
    model.set_params(random_state=0)
    assert model.set_params(direct_layer=False).fit(X, X[:, 0])._fitted.posterior.full
    assert len(pickle.dumps(model)) < 1e6
    assert len(pickle.dumps(model.set_params(direct_layer="auto").fit(X, X[:, 0]))) < 1e6
