"""The estimators that can go on learning from further batches."""

from typing import Any, ClassVar, Self

from .._fit.rows import Given
from .classifier import Classifier
from .regressor import Regressor


class StreamingRegressor(Regressor):
    """A regressor with ``partial_fit``."""

    __metadata_request__partial_fit: ClassVar = {"exposure": True, "y_upper": True}

    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        y_upper: Any = None,
    ) -> Self:
        """Learn from one more batch of rows, in one pass.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many observations each row counts as.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time or size that multiplies each row's rate. None is 1.
        y_upper : array-like of the shape of y, default=None
            Each target lies from ``y`` to this, as in ``fit``.

        Returns
        -------
        self
            The updated estimator.
        """
        return self._partial_fit(Given(X, y, sample_weight, exposure, y_upper))


class StreamingClassifier(Classifier):
    """A classifier with ``partial_fit``."""

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch of rows, in one pass.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The labels.
        classes : array-like, default=None
            Every label that the stream can hold. The first call needs it.
        sample_weight : array-like of shape (n_samples,), default=None
            How many observations each row counts as.

        Returns
        -------
        self
            The updated estimator.
        """
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all the rows at once. For partial_fit, "
                "give a dict of weights."
            )
        return self._partial_fit(Given(X, y, sample_weight, classes=classes))
