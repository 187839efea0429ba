"""``fit`` for the estimators that hold rows out."""

from typing import Any, ClassVar, Self

from .base import Estimator
from .parameters import CV, with_parameters


@with_parameters
class HoldingOut(Estimator):
    """An estimator that lets users say how their rows depend on each other."""

    cv: Any = "auto"

    _parameters: ClassVar = {"cv": CV}
    # These can only be meant for this estimator, so routers need not be told.
    __metadata_request__fit: ClassVar = {"X_val": True, "y_val": True, "sample_weight_val": True}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the model. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features, in any units.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets or class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many observations each row counts as.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same label stay on one side of every internal split.
        X_val : array-like or sparse matrix of shape (n_val, n_features), default=None
            Rows to calibrate on, in place of an internal split. Estimators with
            ``early_stopping`` also stop on them. They are never trained on.
        y_val : array-like of shape (n_val,) or (n_val, n_targets), default=None
            Their targets.
        sample_weight_val : array-like of shape (n_val,), default=None
            Their weights.

        Returns
        -------
        self
            The fitted estimator.
        """
        if X_val is None and not (y_val is None and sample_weight_val is None):
            raise ValueError("y_val or sample_weight_val was given without X_val.")
        validation = None if X_val is None else (X_val, y_val, sample_weight_val)
        return self._fit(X, y, sample_weight, groups, validation)
