"""Exported modules, and the compiled loops of bulk prediction."""

import pickle
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.base import is_classifier
from support import CLASSES, CLASSIFIERS, HEADLINE, TILTS, answers, data_for, in_support, quick

import sksva
from sksva._likelihoods import REGRESSION
from sksva._predictive.continuous import ContinuousMixture

pytestmark = pytest.mark.usefixtures("light")


def assert_served(model, X, module=None):
    """The rows include far ones, whose inputs are tamed."""
    if module is None:
        saved = pickle.dumps(model.to_torch(return_std=True))
        assert b"sksva" not in saved
        module = pickle.loads(saved)
    rows = np.vstack([X[:20], -30 * X[:5]])
    mean, std = (np.asarray(torch.as_tensor(part).detach()) for part in module(torch.tensor(rows)))
    expected = model.predict_proba(rows) if is_classifier(model) else model.predict(rows)
    assert_allclose(mean, expected, rtol=1e-3, atol=1e-5, strict=True)
    assert_allclose(std, model.predict_std(rows), rtol=1e-3, atol=1e-5, strict=True)


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("several", [False, True])
def test_every_estimator_serves_its_mean_and_std(kind, several):
    X, y = data_for(kind)
    if kind in CLASSIFIERS:
        model = quick(kind, class_weight="balanced").fit(X, y if several else y > 0)
    else:
        model = quick(kind).fit(X, np.column_stack([y, X[:, 1]]) if several else y)
    assert_served(model, X)
    assert_allclose(
        model.to_torch()(torch.tensor(X)).detach().reshape(80, -1)[:, 0],
        answers(model, X)[:, 0],
        atol=1e-5,
    )


@pytest.mark.parametrize("kind", HEADLINE)
@pytest.mark.parametrize("name", REGRESSION)
def test_every_likelihood_is_served(kind, name):
    if kind is not sksva.PBPRegressor or name in TILTS:
        X, y = data_for(kind)
        assert_served(quick(kind, likelihood=name).fit(X, in_support(name, y)), X)


def test_convolutions_wide_layers_and_an_exact_last_layer_are_served():
    X, y = data_for(None, d=4)
    assert_served(quick(sksva.GrowingCNNClassifier, image_shape=(2, 2)).fit(X, y > 0), X)
    assert_served(quick(sksva.BackpropMLPRegressor, hidden_layer_sizes=300).fit(X, y), X)
    assert_served(sksva.PBPRegressor().fit(X, y), X)
    with pytest.raises(ValueError, match="error_bars=True"):
        quick(sksva.BackpropMLPRegressor, error_bars=False).fit(X, y).to_torch(return_std=True)


@pytest.mark.parametrize("widths", [(), (12,), (9, 7, 5)])
def test_a_laplace_std_of_any_depth_is_served_with_its_slopes_by_the_inputs(widths):
    X, y = data_for(None)
    model = quick(
        sksva.BackpropMLPRegressor,
        hidden_layer_sizes=widths,
        activation="tanh",
        likelihood="gaussian",
        direct_layer=False,
    ).fit(X, np.column_stack([y, X[:, 1]]))
    assert model._fitted.posterior.full
    assert_served(model, X)
    module, rows = model.to_torch(return_std=True), torch.tensor(X[:5] / 2)
    assert module(rows)[0].requires_grad  # the weights can still be trained
    module(rows.requires_grad_())[1].sum().backward()
    step = 1e-3 * np.eye(X.shape[1])[0]
    rise = model.predict_std(X[:5] / 2 + step) - model.predict_std(X[:5] / 2 - step)
    assert_allclose(rows.grad[:, 0], rise.sum(axis=1) / 2e-3, rtol=0.01, atol=1e-4)


@pytest.mark.slow
def test_pytorch_s_own_exporter_takes_a_module(tmp_path):
    X, y = data_for(None, n=300)
    X[:, 1], X[::9, 2] = np.exp(X[:, 1]), np.nan
    model = quick(sksva.PBPRegressor).fit(X, y)
    shapes = ({0: torch.export.Dim("rows")},)
    program = torch.export.export(
        model.to_torch(True), (torch.tensor(X[:7]),), dynamic_shapes=shapes
    )
    assert_served(model, X, program.module())
    torch.onnx.export(program, f=tmp_path / "model.onnx", dynamo=True, verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_served(model, X, lambda x: session.run(None, {session.get_inputs()[0].name: x.numpy()}))


@pytest.mark.parametrize("kind", [k for k in CLASSES if "warm_start" not in k().get_params()])
def test_the_kernels_predict_as_pytorch_does(kind):
    X, y = data_for(kind)
    posterior = quick(kind, hidden_layer_sizes=(9, 5)).fit(X, y)._fitted.posterior
    assert posterior.single
    single, double = (
        p.outputs(torch.tensor(3 * X), True) for p in (posterior, replace(posterior, single=False))
    )
    assert_allclose(single.mean, double.mean, rtol=1e-4, atol=1e-4)
    if double.variance is not None:
        assert_allclose(single.variance, double.variance, rtol=1e-4)


@pytest.mark.parametrize("dof", [3.0, 7.3, np.inf])
@pytest.mark.parametrize("level", [2e-5, 0.05, 0.5, 0.999])
def test_compiled_quantiles_are_scipy_s(dof, level):
    rng = np.random.default_rng(0)
    means, widths = 5 * rng.normal(size=(6, 10, 1)), rng.lognormal(size=(6, 10, 1))
    mixture = ContinuousMixture(means, 0 * means, widths**2 / (1 - 2 / dof), np.array([dof]))
    laws = (stats.t(dof, m, w) for m, w in zip(means.T[0], widths.T[0], strict=True))
    exact = [
        optimize.brentq(lambda y, law=law: law.cdf(y).mean() - level, -1e4, 1e4) for law in laws
    ]
    assert_allclose(mixture.quantile(level), exact, rtol=1e-7, atol=1e-7)
