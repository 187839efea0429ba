"""What every fitted regressor offers."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from .._engines.devices import usual_arithmetic
from .._functions import joint_parts, scores
from .._predictive.base import check_samples, make_rng
from .._predictive.pieces import join
from .prediction import Predictor
from .rows import log_exposure
from .target_checks import check_exposure
from .validation import check_order

MAX_COVARIANCE_ROWS = 10_000


class RegressionMethods(RegressorMixin, Predictor):
    """Turns a distribution into predictions."""

    # A pipeline passes these on without being asked to.
    __metadata_request__predict: ClassVar = {
        "return_std": True,
        "return_cov": True,
        "exposure": True,
    }
    __metadata_request__score: ClassVar = {"exposure": True}

    def _offset(self, X: Any, exposure: Any = None) -> np.ndarray | None:
        if exposure is None:
            return None
        likelihood = self._fitted.likelihood
        exposure = check_exposure(exposure, X.shape[0], type(likelihood))
        return log_exposure(exposure, likelihood.n_targets)

    def _distributions(self, X: Any, spread: bool, exposure: Any = None) -> Iterator[Any]:
        return self._fitted.distributions(X, self.device, spread, self._offset(X, exposure))

    @usual_arithmetic()
    def _with_covariance(self, X: Any, exposure: Any) -> tuple[np.ndarray, np.ndarray]:
        fitted, X = self._require_fitted(), self._check_features(X, reset=False)
        if X.shape[0] > MAX_COVARIANCE_ROWS:
            raise ValueError(
                f"return_cov takes at most {MAX_COVARIANCE_ROWS:,} rows; got {X.shape[0]:,}. For "
                "sums over more, use sample_y(joint=True) or sample_functions."
            )
        parts = list(joint_parts(fitted, X, self._offset(X, exposure)))
        dist = join([part[1] for part in parts])
        factors = (np.concatenate([part[3] for part in parts], axis=1) * dist._std("epistemic")).T
        covariance, rows = np.moveaxis(factors @ factors.mT, 0, -1), np.arange(len(dist))
        covariance[rows, rows] = dist._std("total") ** 2
        return dist.mean(), covariance[..., 0] if len(factors) == 1 else covariance

    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False, *, exposure: Any = None
    ) -> Any:
        """Predict the mean.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        return_std : bool, default=False
            Whether to return the total standard deviation too.
        return_cov : bool, default=False
            Whether to return the covariance between rows instead. It takes at most 10,000 rows.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time or size that multiplies each row's rate. None is 1.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictive mean.
        std : ndarray of the same shape
            The standard deviation of a new observation, if ``return_std`` is true.
        cov : ndarray of shape (n_samples, n_samples) or (n_samples, n_samples, n_targets)
            The covariance of new observations, if ``return_cov`` is true.
        """
        if return_std and return_cov:
            raise ValueError("At most one of return_std or return_cov can be requested.")
        if return_cov:
            return self._with_covariance(X, exposure)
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

    def sample_functions(
        self, X: Any, n_samples: int = 1, random_state: Any = None, *, exposure: Any = None
    ) -> np.ndarray:
        """Draw the noiseless mean from the posterior. One seed gives the same on any rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The features.
        n_samples : int, default=1
            The number of functions.
        random_state : int, NumPy generator or None, default=None
            The seed of the draws.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time or size that multiplies each row's rate. None is 1.

        Returns
        -------
        ndarray of shape (n_rows, n_samples) or (n_rows, n_targets, n_samples)
            The functions' values.
        """
        draws = self._drawn(X, n_samples, random_state, exposure=exposure).mean
        return draws[:, 0] if draws.shape[1] == 1 else draws

    @usual_arithmetic()
    def sample_y(
        self,
        X: Any,
        n_samples: int = 1,
        random_state: Any = None,
        joint: bool = False,
        *,
        exposure: Any = None,
    ) -> np.ndarray:
        """Draw noisy observations.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The features.
        n_samples : int, default=1
            The number of draws for each row.
        random_state : int, NumPy generator or None, default=None
            The seed of the draws.
        joint : bool, default=False
            Whether each draw is one function plus noise, so that sums over rows have the right
            spread. Otherwise the rows are independent.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time or size that multiplies each row's rate. None is 1.

        Returns
        -------
        ndarray of shape (n_rows, n_samples) or (n_rows, n_targets, n_samples)
            The draws.
        """
        fitted, count, rng = (
            self._require_fitted(),
            check_samples(n_samples),
            make_rng(random_state),
        )
        X, start = self._check_features(X, reset=False), 0
        draws = np.empty((X.shape[0], fitted.likelihood.n_targets, count))
        if joint:
            seed = int(rng.integers(2**63))
            for part, dist, _, vectors in joint_parts(
                fitted, X, self._offset(X, exposure), 8 * count
            ):
                draws[part] = dist._about(scores(vectors, count, seed), rng)
        else:
            for dist in self._distributions(X, True, exposure):
                dist._fill(draws[start : start + len(dist)], rng)
                start += len(dist)
        return draws[:, 0] if draws.shape[1] == 1 else draws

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
        check_order(X, y, "y")
        return r2_score(y, self.predict(X, exposure=exposure), sample_weight=sample_weight)
