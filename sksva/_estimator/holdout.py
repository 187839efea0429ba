"""``fit`` for the estimators that hold rows out."""

from typing import Any, ClassVar, Self

from .base import Estimator
from .parameters import CV, with_parameters
from .regressor import Regressor
from .rows import Given


def _validation(held: Given) -> Given | None:
    if held.X is None and any(
        part is not None for part in (held.y, held.weight, held.exposure, held.upper)
    ):
        raise ValueError(
            "y_val, or another argument about validation rows, was given without X_val."
        )
    return None if held.X is None else held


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
        held = Given(X_val, y_val, sample_weight_val, suffix="_val")
        return self._fit(Given(X, y, sample_weight), groups, _validation(held))


class HoldingOutRegressor(HoldingOut, Regressor):
    """A regressor that lets users say how their rows depend on each other."""

    __metadata_request__fit: ClassVar = {"exposure_val": True, "y_upper_val": True}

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
        exposure: Any = None,
        y_upper: Any = None,
        exposure_val: Any = None,
        y_upper_val: Any = None,
    ) -> Self:
        """Fit the model. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features, in any units.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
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
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time or size that multiplies each row's rate. None is 1.
        y_upper : array-like of the shape of y, default=None
            Each target lies from ``y`` to this. Equal values are exact, ``inf`` is
            right-censored, and ``-inf`` in ``y`` is left-censored.
        exposure_val : float or array-like of shape (n_val,), default=None
            The same for ``X_val``. It is needed if ``exposure`` is given.
        y_upper_val : array-like of the shape of y_val, default=None
            The same for ``y_val``. It is needed if ``y_upper`` is given.

        Returns
        -------
        self
            The fitted estimator.
        """
        held = _validation(
            Given(X_val, y_val, sample_weight_val, exposure_val, y_upper_val, "_val")
        )
        if held and (exposure is None) != (exposure_val is None):
            raise ValueError("With X_val, give both exposure and exposure_val, or neither.")
        if held and y_upper is not None and y_upper_val is None:
            raise ValueError(
                "With X_val and y_upper, give y_upper_val: y_val itself if all are exact."
            )
        return self._fit(Given(X, y, sample_weight, exposure, y_upper), groups, held)
