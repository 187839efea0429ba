"""What every regressor offers."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from .._engines.devices import usual_arithmetic
from .._fit.needs import Needs
from .._fit.regression import Regression, usual
from .._fit.rows import Checked, Given, log_exposure
from .._likelihoods import REGRESSION
from .._likelihoods.support import POSITIVE
from .._model.fitted import Fitted
from .._model.functions import joint_parts, scores
from .._parted.frames import loaded
from .._predictive.base import check_samples, make_rng
from .._predictive.pieces import join
from .exports import Exporting
from .parameters import Parameter, with_parameters
from .target_checks import (
    as_targets,
    check_exposure,
    check_extras,
    check_support,
    check_whole,
    warn_if_censored,
    with_short_lives,
)
from .validation import check_order, validation_rows

MAX_COVARIANCE_ROWS = 10_000


@with_parameters
class Regressor(RegressorMixin, Exporting):
    """Checks the targets, and turns a distribution into predictions."""

    likelihood: str = "auto"

    _parameters: ClassVar = {
        "likelihood": Parameter(
            "The law of the target. 'heteroscedastic' is Gaussian with a spread that depends on "
            "the input, and 'student_t' withstands outlying targets. 'poisson' and "
            "'negative_binomial' are for counts, 'gamma' and 'lognormal' for positive amounts, "
            "'hurdle' for amounts that are often zero, 'beta' for shares, and 'ordinal' for "
            "ratings. 'mixture' has "
            "several modes, and is not for the filters. With 'auto', the target's range and shape "
            "give a short list, and held-out rows choose.",
            "auto",
            *REGRESSION,
        )
    }
    _attributes: ClassVar = {
        "n_outputs_ : int": "The number of targets.",
        "likelihood_ : str": "The likelihood in use, which 'auto' may have chosen.",
    }
    # These can only be meant for this estimator, so routers need not be told.
    __metadata_request__fit: ClassVar = dict.fromkeys(
        ("exposure", "y_upper", "exposure_val", "y_upper_val"), True
    )
    __metadata_request__predict: ClassVar = dict.fromkeys(
        ("return_std", "return_cov", "exposure"), True
    )
    __metadata_request__score: ClassVar = {"exposure": True}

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
        held = validation_rows(
            Given(X_val, y_val, sample_weight_val, exposure_val, y_upper_val, "_val")
        )
        if held and (exposure is None) != (exposure_val is None):
            raise ValueError("With X_val, give both exposure and exposure_val, or neither.")
        if held and y_upper is not None and y_upper_val is None:
            raise ValueError(
                "With X_val and y_upper, give y_upper_val: y_val itself if all are exact."
            )
        return self._fit(Given(X, y, sample_weight, exposure, y_upper), groups, held)

    @property
    def likelihood_(self) -> str:
        """The name of the likelihood in use."""
        return self._require_fitted().likelihood.name

    def _encode(self, given: Given, reset: bool) -> np.ndarray:
        y = as_targets(given.y, name := "y" + given.suffix)
        if reset:
            self.n_outputs_ = y.shape[1]
        elif y.shape[1] != self.n_outputs_:
            raise ValueError(
                f"{name} has {y.shape[1]} targets, but the model has {self.n_outputs_}."
            )
        return y

    def _check_targets(self, rows: Checked, given: Given, old: Fitted | None) -> Checked:
        kind = type(old.likelihood) if old else usual(self.likelihood, given.exposure, False)
        rows, name = check_extras(rows, given, kind), "y" + given.suffix
        if self.likelihood != "auto" or rows.exposure is not None:
            check_support(rows, old.likelihood if old else kind, name)
        if self.likelihood == "auto" and not old and rows.exposure is not None:
            check_whole(rows, name)
        may_be_lives = not old or old.likelihood.support is POSITIVE
        return with_short_lives(rows) if self.likelihood == "auto" and may_be_lives else rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        kind = REGRESSION.get(str(self.likelihood))
        tags.target_tags.positive_only = kind is not None and kind.support.low == 0
        return tags

    def _task(self, needs: Needs, old: Fitted | None) -> Regression:
        return Regression(self.likelihood, needs)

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
        fitted, X = self._require_fitted(), self._rows_to_predict(X, exposure=exposure)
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
        X, start = self._rows_to_predict(X, exposure=exposure), 0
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
        check_order(X, sample_weight, "sample_weight")
        predicted, y, weight = loaded(X, self.predict(X, exposure=exposure), y, sample_weight)
        warn_if_censored(self)
        return r2_score(y, predicted, sample_weight=weight)
