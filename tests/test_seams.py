"""A likelihood, a kind of column, a term and a family can be added as doc/extending.rst says."""

import inspect
import pickle
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from numba import cfunc
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from support import CLASSES, COMPILED, HEADLINE, answers, data_for, likelihood_and_rows, quick

import sksva
from sksva._columns import encoder
from sksva._columns.base import Column
from sksva._estimator.parameters import public
from sksva._estimator.regressor import Regressor
from sksva._fit import recipe
from sksva._fit.needs import Needs
from sksva._fit.problem import Solution
from sksva._kernels.compile import formula
from sksva._kernels.operations import exp, softplus
from sksva._likelihoods import REGRESSION, Probit, compiled
from sksva._likelihoods.normal import LocationScale
from sksva._model.functions import fixed_functions
from sksva._network.activations import ACTIVATIONS
from sksva._network.architecture import Architecture
from sksva._network.objective import Objective
from sksva._predictive.posterior import Outputs, Posterior, fixed_draws
from sksva._terms.base import Moments, Term


class LogisticNoise(LocationScale):
    name = "logistic noise"
    has_noise = True

    @staticmethod
    @formula
    def terms(y, f, noise, constants):
        z = (y - f[0]) * exp(-noise)
        pull = 1 - 2 * exp(-softplus(z))
        return softplus(z) + softplus(-z) + noise, (-pull * exp(-noise),), 1 - pull * z


@dataclass(frozen=True)
class Tilt(Term, tag="tilt of a test"):
    """An uncertain slope along the first input, which counts a stream's batches."""

    slope: float
    std: float
    n_batches: int = 0

    name = "tilt"

    def moments(self, query, centre):
        return Moments(self.slope * query.x[:, :1], novelty=(self.std * query.x[:, :1]) ** 2)

    def draws(self, query, functions):
        slopes = self.slope + self.std * fixed_draws(len(functions.mean), 1, 1, seed=77)
        return functions.plus(slopes * query.x[:, :1])

    def updated(self, batch):
        offset = self.moments(batch.query, None).mean
        return replace(self, n_batches=self.n_batches + 1), batch.plus(offset, 0 * offset)

    @property
    def notes(self):
        return [(0, "tilted")]


@pytest.mark.usefixtures("light")
def test_a_term_is_predicted_drawn_streamed_summarised_exported_and_pickled(monkeypatch):
    (X, y), fit_after = data_for(None, n=200), recipe.fit_after
    plain = quick(sksva.PBPRegressor, likelihood="gaussian").fit(X, y)

    def with_tilt(*arguments):
        terms, held_out = fit_after(*arguments)
        return (*terms, Tilt(0.5, 1.0)), held_out

    monkeypatch.setattr(recipe, "fit_after", with_tilt)
    model = pickle.loads(pickle.dumps(quick(sksva.PBPRegressor, likelihood="gaussian").fit(X, y)))
    along = model._fitted.targets.scale * model._fitted.query(X).x[:, 0]
    assert_allclose(model.predict(X) - plain.predict(X), 0.5 * along, atol=1e-5)
    far = np.argsort(-np.abs(along))[:20]
    added = model.predict_std(X[far]) ** 2 - plain.predict_std(X[far]) ** 2
    assert_allclose(added, along[far] ** 2, rtol=0.02)
    drawn = fixed_functions(model._fitted, X[far]).mean[..., 0] / along[far]
    assert np.corrcoef(drawn.T).min() > 0.8
    mean, std = model.to_torch(return_std=True)(model.to_tensor(X))
    assert_allclose(np.c_[mean.detach(), std.detach()], answers(model, X), atol=1e-3)
    summary = sksva.inspection.summary(model)
    assert summary.blocks["tilt"] > 0
    assert "tilted" in str(summary)
    assert Tilt(0.5, 1.0, 1) in model.partial_fit(X, y)._fitted.terms


@pytest.mark.parametrize("kind", HEADLINE)
def test_one_formula_serves_every_family(kind, monkeypatch):
    monkeypatch.setitem(REGRESSION, "gaussian", LogisticNoise)
    # The cache's key covers the package's files, and not this one.
    monkeypatch.setattr(compiled, "callback", lambda loop, signature, _: cfunc(signature)(loop))
    X, y = data_for(kind, n=300)
    model = quick(kind, likelihood="gaussian").fit(X, y)
    assert pickle.loads(pickle.dumps(model)).likelihood_ == "logistic noise"
    assert model.score(X, y) > 0.95


def test_a_kernel_refuses_what_it_does_not_know(monkeypatch):
    likelihood, rows = likelihood_and_rows("logistic")
    network = Architecture((5, 3, 1), "tanh")
    with pytest.raises(NotImplementedError, match="probit likelihood has no compiled loss"):
        Objective(network, Probit(np.ones(1)), rows, COMPILED).gradient(torch.zeros(network.size))
    monkeypatch.setitem(ACTIVATIONS, "tanh", ACTIVATIONS["tanh"]._replace(code=99))
    with pytest.raises(ValueError, match="no activation with this code"):
        Objective(network, likelihood, rows, COMPILED).gradient(torch.zeros(network.size))


@dataclass(frozen=True)
class Cycle(Column, tag="test cycle"):
    @classmethod
    def fit(cls, X, weight, style):
        return cls()

    @property
    def groups(self):
        return np.array([1, 1])

    def transform(self, X):
        return np.stack([np.sin(9 * X[:, 1]), np.cos(9 * X[:, 1])], axis=1)


def test_a_kind_of_column_with_two_inputs(monkeypatch):
    monkeypatch.setattr(encoder, "KINDS", (*encoder.KINDS, Cycle))
    X, y = data_for(None, n=300)
    y += np.sin(9 * X[:, 1])
    model = pickle.loads(pickle.dumps(quick(sksva.BackpropMLPRegressor).fit(X, y)))
    assert model._fitted.encoder.groups.tolist() == [0, 1, 2, 1, 1]
    assert model.feature_relevance_.tolist() == [1, 1, 1]
    assert model.partial_fit(X, y).score(X, y) > 0.95
    assert_allclose(model.to_torch()(torch.tensor(X)).detach(), model.predict(X), atol=1e-9)


@dataclass(frozen=True)
class Line(Posterior, tag="test line"):
    weights: np.ndarray
    log_std: np.ndarray
    work = footprint = 1

    def outputs(self, x, spread):
        return Outputs((x.numpy() @ self.weights)[None], None, self.log_std[None, None])

    def functions(self, x):
        return self.outputs(x, False)


class LeastSquares:
    def fit(self, problem, start):
        weights, squares, *_ = np.linalg.lstsq(problem.data.X, problem.data.y)
        return Solution(
            Line(weights, np.log(squares / len(problem.data)) / 2), None, {"n_iter_": 1}
        )


@public
class LineRegressor(Regressor):
    """A family in a few lines."""

    def _needs(self):
        return Needs(self.scaling, is_network=False)

    def _method(self):
        return LeastSquares()


def test_a_family_needs_only_a_method_and_a_posterior():
    X, y = data_for(None)
    model, peer = (
        pickle.loads(pickle.dumps(LineRegressor().fit(X, y))),
        LinearRegression().fit(X, y),
    )
    exact = stats.norm(peer.predict(X), np.std(y - peer.predict(X)))
    assert_allclose(model.predict_interval(X), np.transpose(exact.interval(0.9)), atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "hidden"),
    [
        (sksva.PBPRegressor, (7,)),
        (sksva.LangevinMLPRegressor, (8,)),
        (sksva.BackpropMLPRegressor, (12,)),
        (sksva.BackpropMLPRegressor, (300,)),
    ],
)
def test_drawn_functions_have_the_posterior_s_moments_on_any_rows(kind, hidden):
    X, y = data_for(kind)
    posterior = quick(kind, hidden_layer_sizes=hidden).fit(X, y)._fitted.posterior
    x = torch.tensor(2 * X[:4])
    mean, variance, _ = posterior.outputs(x, True)
    std = np.sqrt(mean.var(axis=0) + (0 if variance is None else variance.mean(axis=0)))[:, 0]
    draws = posterior.functions(x).mean[..., 0]
    assert_allclose(draws.std(axis=0), std, rtol=3 / np.sqrt(2 * 128))  # three standard errors
    assert (np.abs(draws.mean(axis=0) - mean.mean(axis=0)[:, 0]) < 3 * std / np.sqrt(128)).all()
    assert_allclose(posterior.functions(x[2:]).mean[..., 0], draws[:, 2:])


def test_a_filter_s_pickle_has_no_padding():
    model = quick(sksva.PBPRegressor, hidden_layer_sizes=(5, 2)).fit(*data_for(None))
    stored = model.__getstate__()["_fitted"]["posterior"]
    assert stored["means"].shape == stored["variances"].shape == (4, 4 * 5 + 6 * 2 + 3 * 2)


@pytest.mark.parametrize("kind", CLASSES)
def test_the_source_of_a_public_class_is_found(kind):
    assert f"class {kind.__name__}(" in inspect.getsource(kind)


def test_warnings_point_at_the_user_s_line():
    X, y = data_for(None)
    models = [quick(sksva.LangevinMLPRegressor, step_size=1e-6), quick(sksva.PBPRegressor, cv=3)]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        make_pipeline(models[0]).fit(X, y)
        models[1].fit(X, y, np.full(80, 0.01), groups=np.zeros(80))
    assert [w.category for w in caught] == [ConvergenceWarning, UserWarning, UserWarning]
    assert {w.filename for w in caught} == {__file__}
