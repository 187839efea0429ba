"""What every regressor offers."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from .._data.targets import TargetScaler
from .._engines.devices import CPU
from .._likelihoods import REGRESSION, Likelihood, regression_likelihood
from .._predictive.base import make_rng
from .._predictive.calibration import Calibration
from .._problem import Problem, Solution
from .._warnings import warn
from .base import Estimator
from .parameters import Parameter, with_parameters
from .rows import Checked
from .targets import check_support, fit_targets
from .validation import check_real_targets


@with_parameters
class Regressor(RegressorMixin, Estimator):
    """Turns targets into a likelihood, and a distribution into predictions."""

    likelihood: str = "auto"

    _parameters: ClassVar = {
        "likelihood": Parameter(
            "The noise. 'heteroscedastic' is Gaussian with a spread that depends on the "
            "input, 'student_t' withstands outlying targets, and the last two are for "
            "counts. 'auto' is 'heteroscedastic' for samplers and PBP, and 'gaussian' for "
            "the rest, for linear models, for streams and for the published PBP.",
            "auto",
            *REGRESSION,
        )
    }
    _attributes: ClassVar = {"n_outputs_ : int": "The number of targets."}
    # A pipeline passes return_std on without being asked to.
    __metadata_request__predict: ClassVar = {"return_std": True}

    def _encode(self, y: Any, name: str, reset: bool) -> np.ndarray:
        y = check_real_targets(y, name)
        if reset:
            self.n_outputs_ = y.shape[1]
        elif y.shape[1] != self.n_outputs_:
            raise ValueError(
                f"{name} has {y.shape[1]} targets, but the model has {self.n_outputs_}."
            )
        return y

    def _noise_varies(self) -> bool:
        """Tell whether the automatic likelihood has input-dependent noise."""
        return False

    def _kind(self) -> type[Likelihood]:
        return regression_likelihood(self.likelihood, self._noise_varies())

    def _check_targets(self, rows: Checked, reset: bool, name: str) -> None:
        check_support(self._kind(), rows, name)

    def _fit_targets(self, rows: Checked) -> tuple[TargetScaler, Likelihood]:
        return fit_targets(self._kind(), rows, self.scaling)

    def _calibration(self, problem: Problem, solution: Solution) -> Calibration:
        calibration, rows = super()._calibration(problem, solution), problem.data.at_most(1000)
        outputs = solution.posterior.of_rows(rows, CPU, spread=False)
        mean = calibration.distribution(problem.likelihood, outputs)._mean()
        if complaint := problem.likelihood.complaint(mean, rows.y, rows.weight):
            warn(complaint)
        return calibration

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the mean.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        return_std : bool, default=False
            Whether to return the total standard deviation too.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictive mean.
        std : ndarray of the same shape
            The standard deviation of a new observation, if ``return_std`` is true.
        """
        if return_std:
            return tuple(self._summarise(X, lambda d: d.mean(), lambda d: d.std()))
        return self._summarise(X, lambda d: d.mean(), spread=False)[0]

    def predict_std(self, X: Any, kind: str = "total") -> np.ndarray:
        """Predict the standard deviation.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        kind : {"total", "epistemic", "aleatoric"}, default="total"
            That of a new observation, of the mean, or of the noise. The square of the
            first is the sum of the others' squares.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The standard deviations.
        """
        return self._summarise(X, lambda d: d.std(kind))[0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict a central interval, from the predictive distribution's quantiles.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        coverage : float, default=0.9
            The probability that the interval holds a new observation.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            The lower and upper ends.
        """
        return self._summarise(X, lambda d: d.interval(coverage))[0]

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw noisy observations, independently between rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The features.
        n_samples : int, default=1
            The number of draws for each row.
        random_state : int, NumPy generator or None, default=None
            The seed of the draws.

        Returns
        -------
        ndarray of shape (n_rows, n_samples) or (n_rows, n_targets, n_samples)
            The draws.
        """
        rng = make_rng(random_state)
        return self._summarise(X, lambda d: d.sample(n_samples, rng))[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        kind = REGRESSION.get(str(self.likelihood))
        tags.target_tags.positive_only = kind is not None and kind.support.low == 0
        return tags
