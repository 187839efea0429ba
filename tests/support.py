"""Estimators and data that the tests share."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.base import is_classifier

import sksva
from sksva._data.rows import Rows
from sksva._engines import clock
from sksva._engines.choice import Engine
from sksva._likelihoods import REGRESSION, Logistic, Probit, Softmax, SoftmaxLogBound
from sksva._likelihoods.support import Summary

CPU = torch.device("cpu")
COMPILED, PYTORCH = Engine(CPU, True), Engine(CPU, False)
CLASSES = [getattr(sksva, name) for name in sksva.__all__ if name[0].isupper()]
CLASSIFIERS = [kind for kind in CLASSES if is_classifier(kind())]
REGRESSORS = [kind for kind in CLASSES if kind not in CLASSIFIERS]
STREAMING = [kind for kind in CLASSES if hasattr(kind, "partial_fit")]
HOLDING_OUT = [kind for kind in CLASSES if "cv" in kind().get_params()]
HEADLINE = [sksva.GrowingMLPRegressor, sksva.LangevinMLPRegressor, sksva.PBPRegressor]

QUICK = {
    "Backprop": {"hidden_layer_sizes": (12,), "max_iter": 30, "cv": 2, "learning_rate_init": 0.02},
    "Growing": {"initial_layer_sizes": (6,), "max_iter": 30, "cv": 2, "learning_rate_init": 0.02},
    "Langevin": {
        "hidden_layer_sizes": (8,),
        "max_iter": 100,
        "n_warmup": 4,
        "n_chains": 2,
        "max_draws": 6,
    },
    "Hamiltonian": {
        "hidden_layer_sizes": (8,),
        "max_iter": 6,
        "n_warmup": 4,
        "n_chains": 2,
        "n_leapfrog": 4,
    },
    "PBP": {"hidden_layer_sizes": (7,), "max_iter": 10, "n_members": 4},
    "EBP": {"hidden_layer_sizes": (7,), "max_iter": 10, "n_members": 2},
}


def quick(kind, **parameters):
    """Return a small, seeded estimator."""
    (small,) = (v for prefix, v in QUICK.items() if kind.__name__.startswith(prefix))
    return kind(**{"random_state": 0, **small, **parameters})


def data_for(kind, n=80, d=3, seed=0):
    """Return an easy problem of the estimator's type, with three classes if any."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    y = X[:, 0] - X[:, -1] / 2 + 0.1 * rng.normal(size=n)
    return X, np.digitize(y, [-0.5, 0.5]) if kind in CLASSIFIERS else y


def answers(model, X):
    """Return a model's predictions and their spread, side by side."""
    mean = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    return np.column_stack([mean, model.predict_std(X)])


def pinned(model, X, y):
    """Return the log probabilities, and a regressor's quantiles, of the first rows."""
    dist = model.predict_dist(X[:20])
    quantiles = [] if is_classifier(model) else [dist.quantile([0.001, 0.1, 0.5, 0.95])]
    return np.column_stack([dist.log_prob(y[:20]), *(q.reshape(20, -1) for q in quantiles)])


def strange_rows(X):
    """Return 12 rows with far cells, later dates, new levels and gaps."""
    rows = pd.DataFrame(X).iloc[-12:].infer_objects()
    for name, column in rows.items():
        if column.dtype.kind == "f":
            column = column * np.r_[30, -8, 3, np.ones(9)]
        elif column.dtype.kind == "M":
            column = column + pd.to_timedelta(np.r_[400, 30, 30_000, np.zeros(9)], "D")
        elif column.dtype.kind == "O":
            column = column.mask(np.arange(12) % 4 == 1, "07")
        rows[name] = column.mask(np.arange(12) == 3 + rows.columns.get_loc(name))
    return rows if isinstance(X, pd.DataFrame) else rows.to_numpy(X.dtype, na_value=np.nan)


def further_answers(model, X):
    """Return the answers for strange rows, their drawn functions, and their novelty."""
    refuses_gaps = model._fitted.encoder.stand_ins is None or hasattr(model, "image_shape")
    rows = 3 * X[:12] if refuses_gaps or sparse.issparse(X) else strange_rows(X)
    draws = model.sample_functions(rows, 3, random_state=0).reshape(12, -1)
    return np.column_stack([answers(model, rows), draws, model.predict_novelty(rows)])


def stored_rows(X):
    """Return a stored case's rows. A dict has a frame's columns, and a pair is times and a zone."""

    def column(cells):
        if isinstance(cells, tuple):
            return pd.Series(cells[0]).dt.tz_localize("UTC").dt.tz_convert(cells[1])
        return cells

    return pd.DataFrame({name: column(X[name]) for name in X}) if isinstance(X, dict) else X


@contextmanager
def stopped_clock():
    """Stop the package's clock at zero, and yield a function that moves it on by some seconds."""
    readings = [0.0]
    stopped = mock.Mock(monotonic=lambda: readings[-1])
    with mock.patch.multiple(clock, time=stopped, _compiling=mock.Mock(done=False)):
        yield lambda seconds: readings.append(readings[-1] + seconds)


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def coverage(model, X, y):
    return sksva.metrics.interval_coverage(y, model.predict_interval(X))


def in_support(name, y):
    """Map real targets into a likelihood's support, with ties at any end that it includes."""
    support = REGRESSION[name].support
    if name == "ordinal":
        return np.round(2 * y).clip(-2, 2) / 10
    if support.low < 0:
        return y
    if REGRESSION[name].takes_exposure:
        return np.round(2 * (y - y.min()))
    if support.high == 1:
        return (0.5 + y / 3).clip(0, 1)
    return np.exp(y / 2) * (y > -0.7 if support.has_low else 1)


def likelihood_and_rows(name, n=24, d=5, seed=0, censored=False):
    """Return a likelihood, with two targets where it can, and weighted rows for it."""
    rng = np.random.default_rng(seed)
    if name in ("logistic", "probit"):
        likelihood = Logistic(np.zeros(1)) if name == "logistic" else Probit(np.ones(1))
        y = rng.integers(2, size=(n, 1))
    elif name.startswith("softmax"):
        likelihood = (Softmax if name == "softmax" else SoftmaxLogBound)(np.zeros(3))
        y = rng.integers(3, size=(n, 1))
    else:
        kind = REGRESSION[name]
        y = (
            rng.poisson(3, (n, 2))
            if kind.takes_exposure
            else in_support(name, rng.normal(size=(n, 2)))
        )
        likelihood = None if name == "ordinal" else kind(np.array([0.01, 0.2]))
        if name == "ordinal":
            likelihood = kind.for_targets(Summary(*[None] * 6, rows=(y, np.ones(n))))
        if kind.support.low == 0 and not kind.takes_exposure:
            shares = (y == 0).mean(axis=0), (y == 1).mean(axis=0)
            summary = Summary(y.mean(axis=0), y.std(axis=0), np.full(2, np.inf), 0, *shares, False)
            likelihood = kind.for_targets(summary)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.7)
    arrays = (X, y, rng.choice([0.5, 1, 2], n))
    rows = Rows(*(array.astype(np.float32) for array in arrays))
    if censored and likelihood.takes_exposure:
        return likelihood, replace(rows, offset=rng.normal(size=y.shape).astype(np.float32))
    if censored:
        upper = rows.y + rng.choice([0, 0.3, np.inf], y.shape).astype(np.float32)
        rows.y[(upper < np.inf) & (rng.random(y.shape) < 0.2)] = -np.inf
        rows = replace(rows, upper=upper)
    return likelihood, rows


EXTENDED = [
    name for name, kind in REGRESSION.items() if kind.takes_censoring or kind.takes_exposure
]
LOSSES = [*REGRESSION, "logistic", "softmax"]
TILTS = [name for name, kind in REGRESSION.items() if kind.suits_filters]
TILTS += ["probit", "softmax", "softmax_log_bound"]
