"""What every fitted regressor offers."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from .._predictive.base import make_rng
from .prediction import Predictor
from .rows import log_exposure
from .target_checks import check_exposure


class RegressionMethods(RegressorMixin, Predictor):
    """Turns a distribution into predictions."""

    # A pipeline passes these on without being asked to.
    __metadata_request__predict: ClassVar = {"return_std": True, "exposure": True}
    __metadata_request__score: ClassVar = {"exposure": True}

    def _distributions(self, X: Any, spread: bool, exposure: Any = None) -> Iterator[Any]:
        likelihood, offset = self._fitted.likelihood, None
        if exposure is not None:
            exposure = check_exposure(exposure, X.shape[0], type(likelihood))
            offset = log_exposure(exposure, likelihood.n_targets)
        return self._fitted.distributions(X, self.device, spread, offset)

    def predict(self, X: Any, return_std: bool = False, *, exposure: Any = None) -> Any:
        """Predict the mean.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        return_std : bool, default=False
            Whether to return the total standard deviation too.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time or size that multiplies each row's rate. None is 1.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictive mean.
        std : ndarray of the same shape
            The standard deviation of a new observation, if ``return_std`` is true.
        """
        if return_std:
            return tuple(
                self._summarise(X, lambda d: d.mean(), lambda d: d.std(), exposure=exposure)
            )
        return self._summarise(X, lambda d: d.mean(), spread=False, exposure=exposure)[0]

    def predict_std(self, X: Any, kind: str = "total", *, exposure: Any = None) -> np.ndarray:
        """Predict the standard deviation.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        kind : {"total", "epistemic", "aleatoric"}, default="total"
            That of a new observation, of the mean, or of the noise. The square of the
            first is the sum of the others' squares.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time or size that multiplies each row's rate. None is 1.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The standard deviations.
        """
        return self._summarise(X, lambda d: d.std(kind), exposure=exposure)[0]

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, exposure: Any = None
    ) -> np.ndarray:
        """Predict a central interval, from the predictive distribution's quantiles.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        coverage : float, default=0.9
            The probability that the interval holds a new observation.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time or size that multiplies each row's rate. None is 1.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            The lower and upper ends.
        """
        return self._summarise(X, lambda d: d.interval(coverage), exposure=exposure)[0]

    def sample_y(
        self, X: Any, n_samples: int = 1, random_state: Any = None, *, exposure: Any = None
    ) -> np.ndarray:
        """Draw noisy observations, independently between rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The features.
        n_samples : int, default=1
            The number of draws for each row.
        random_state : int, NumPy generator or None, default=None
            The seed of the draws.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time or size that multiplies each row's rate. None is 1.

        Returns
        -------
        ndarray of shape (n_rows, n_samples) or (n_rows, n_targets, n_samples)
            The draws.
        """
        rng = make_rng(random_state)
        return self._summarise(X, lambda d: d.sample(n_samples, rng), exposure=exposure)[0]

    def predict_dist(self, X: Any, *, exposure: Any = None) -> Any:
        """Return the predictive distribution of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time or size that multiplies each row's rate. None is 1.

        Returns
        -------
        distribution
            An object with ``mean``, ``std``, ``log_prob``, ``sample``, ``cdf``, ``quantile``,
            ``interval`` and row indexing.
        """
        return self._whole(X, exposure=exposure)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> float:
        """Return the coefficient of determination of the predicted means.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time or size that multiplies each row's rate. None is 1.

        Returns
        -------
        float
            The score, which is 1 at best.
        """
        return r2_score(y, self.predict(X, exposure=exposure), sample_weight=sample_weight)
