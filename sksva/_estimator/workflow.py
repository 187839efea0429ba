"""Predictive distributions through scikit-learn's wrappers and cross-validation."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from .._predictive.pieces import join
from .._predictive.transformed import Transformed


def inner_model(model: Any) -> Any:
    """Return the model that a wrapper predicts with, or None if it is no wrapper."""
    if isinstance(model, FrozenEstimator):
        return model.estimator
    if isinstance(model, Pipeline):
        return model.steps[-1][1]
    if isinstance(model, TransformedTargetRegressor):
        check_is_fitted(model)
        return model.regressor_
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        check_is_fitted(model)
        return getattr(model, "estimator_", model.estimator)
    if hasattr(model, "refit") and hasattr(model, "estimator"):  # any search
        check_is_fitted(model)
        if not hasattr(model, "best_estimator_"):
            raise ValueError(f"This {type(model).__name__} kept no model. Fit it with refit=True.")
        return model.best_estimator_
    return None


def innermost(model: Any) -> Any:
    """Return the estimator inside any wrappers."""
    while (inner := inner_model(model)) is not None:
        model = inner
    return model


def unwrapped(model: Any, X: Any) -> tuple[Any, Any, list[Any]]:
    """Return the innermost model, X as it takes it, and the target's transformers, inmost first."""
    transformers: list[Any] = []
    while (inner := inner_model(model)) is not None:
        if isinstance(model, Pipeline):
            for _, step in model.steps[:-1]:
                X = X if step is None or isinstance(step, str) else step.transform(X)
        elif isinstance(model, TransformedTargetRegressor):
            transformers.insert(0, model.transformer_)
        model = inner
    if not hasattr(model, "predict_dist"):
        raise TypeError(
            f"{type(model).__name__} has no predictive distribution. Use an sksva "
            "estimator, alone or inside a Pipeline, a search, a FrozenEstimator or a "
            "TransformedTargetRegressor."
        )
    return model, X, transformers


def predict_dist(model: Any, X: Any, *, exposure: Any = None) -> Any:
    """Return a fitted model's predictive distribution, through any wrappers.

    Parameters
    ----------
    model : estimator
        An estimator of this package. It may be inside a ``Pipeline``, a fitted search,
        a ``FrozenEstimator``, a ``TransformedTargetRegressor`` or a threshold classifier,
        nested in any order.
    X : array-like or sparse matrix
        The features, as the outermost model takes them.
    exposure : float or array-like of shape (n_samples,), default=None
        For counts: the time or size that multiplies each row's rate. None is 1.

    Returns
    -------
    distribution
        What the estimator's own ``predict_dist`` returns, in the outermost units.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.decomposition import PCA
    >>> from sklearn.pipeline import make_pipeline
    >>> import sksva
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = make_pipeline(PCA(5), sksva.PBPRegressor(random_state=0)).fit(X, y)
    >>> sksva.predict_dist(model, X[:3]).interval(0.9).shape
    (3, 2)
    """
    model, X, transformers = unwrapped(model, X)
    distribution = model.predict_dist(X, **({} if exposure is None else {"exposure": exposure}))
    for transformer in transformers:
        distribution = Transformed(distribution, transformer)
    return distribution


def _n_rows(values: Any) -> int | None:
    shape = getattr(values, "shape", None)
    if shape:
        return shape[0]
    return len(values) if isinstance(values, list | tuple) else None


def _fold_distribution(
    model: Any, X: Any, y: Any, train: np.ndarray, test: np.ndarray, params: dict[str, Any]
) -> Any:
    exposure = next((v for name, v in params.items() if name.split("__")[-1] == "exposure"), None)
    exposure = _safe_indexing(exposure, test) if _n_rows(exposure) else exposure
    params = {
        name: _safe_indexing(value, train)
        if _n_rows(value) == _n_rows(X) and not name.endswith("_val")
        else value
        for name, value in params.items()
    }
    model.fit(_safe_indexing(X, train), _safe_indexing(y, train), **params)
    return predict_dist(model, _safe_indexing(X, test), exposure=exposure)


def cross_val_predict_dist(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    groups: Any = None,
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Return one out-of-fold predictive distribution.

    Parameters
    ----------
    model : estimator
        Anything that :func:`predict_dist` takes, fitted or not. It is cloned.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The features.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        The targets or labels.
    cv : int, splitter or list of splits, default=None
        As in scikit-learn. No row may be tested twice, but some may never be.
    groups : array-like of shape (n_samples,), default=None
        Group labels for the splitter.
    params : dict, default=None
        Keywords for ``fit``, such as ``sample_weight``. Those with a value per row are
        split with the rows, and ``exposure`` applies to the predictions too.
        With metadata routing on, ``groups`` may be among them.
    n_jobs : int, default=None
        The number of folds to fit at once.

    Returns
    -------
    distribution
        It covers the tested rows in their order in ``X``. Its ``rows`` attribute gives
        their positions.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.model_selection import TimeSeriesSplit
    >>> import sksva
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = sksva.PBPRegressor(random_state=0)
    >>> dist = sksva.cross_val_predict_dist(model, X, y, cv=TimeSeriesSplit(3))
    >>> dist.log_prob(y[dist.rows]).shape
    (330,)
    """
    X, y = indexable(X, y)
    params = dict(params or {})
    if get_config()["enable_metadata_routing"] and "groups" in params:
        groups = params["groups"] if groups is None else groups
        if not get_routing_for_object(model).consumes("fit", ["groups"]):
            del params["groups"]
    splits = list(check_cv(cv, y, classifier=is_classifier(model)).split(X, y, groups))
    positions = np.arange(_n_rows(X) or 0)
    rows = np.concatenate([positions[test] for _, test in splits])
    if len(np.unique(rows)) < len(rows):
        raise ValueError("cv tests some rows more than once. Use disjoint test folds, as in KFold.")
    parts = Parallel(n_jobs)(
        delayed(_fold_distribution)(clone(model), X, y, train, test, params)
        for train, test in splits
    )
    distribution = join(parts)._take(np.argsort(rows))
    distribution._rows = np.sort(rows)
    return distribution
