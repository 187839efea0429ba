"""The recipe of a prediction: validate, scale, ask the posterior, and calibrate."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .._data.batches import to_inputs
from .._data.scaling import FeatureScaler
from .._engines.devices import CPU, choose_device
from .._likelihoods import restore
from .._predictive.calibration import distribution
from .._predictive.pieces import join
from .._predictive.posterior import Posterior, row_slices
from .validation import check_features


class Predictor(BaseEstimator):
    """Predicts from ``_model``. The task class and the family class each supply one step."""

    device: Any
    _model: dict[str, Any]

    def _in_user_units(self, predictive: Any) -> Any:
        """Return a distribution over scaled targets as one over the user's."""
        raise NotImplementedError

    def _posterior(self, device: torch.device) -> Posterior:
        """Return the fitted posterior on a device."""
        raise NotImplementedError

    def _check_features(self, X: Any, reset: bool, name: str = "X") -> Any:
        return check_features(self, X, reset=reset, name=name)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    def _distributions(self, X: Any, spread: bool) -> Iterator[Any]:
        """Yield the predictive distribution of validated rows, a chunk at a time."""
        scaler = FeatureScaler(**self._model["scaler"])
        likelihood, posterior = restore(self._model["likelihood"]), self._posterior(CPU)
        # A model that was fitted on a GPU predicts wherever it is loaded.
        device = choose_device(self.device, posterior.work * X.shape[0] / 100, fall_back=True)
        if device != CPU:
            posterior = self._posterior(device)
        dense = not (sparse.issparse(X) and scaler.keeps_sparsity)
        for part in row_slices(posterior, X, dense):
            outputs = posterior.outputs(to_inputs(scaler.transform(X[part]), device), spread)
            yield self._in_user_units(distribution(likelihood, outputs, self._model["calibration"]))

    def _summarise(
        self, X: Any, *summaries: Callable[[Any], np.ndarray], spread: bool = True
    ) -> list[np.ndarray]:
        """Return summaries of the distribution, without ever holding all of it."""
        self._require_fitted()
        X = self._check_features(X, reset=False)
        results: list[np.ndarray] = []
        start = 0
        for part in self._distributions(X, spread):
            values = [summary(part) for summary in summaries]
            if len(part) == X.shape[0]:
                return values
            results = results or [np.empty((X.shape[0], *v.shape[1:]), v.dtype) for v in values]
            for result, value in zip(results, values, strict=True):
                result[start : start + len(part)] = value
            start += len(part)
        return results

    def predict_dist(self, X: Any) -> Any:
        """Return the predictive distribution of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.

        Returns
        -------
        distribution
            An object with ``mean``, ``std``, ``log_prob``, ``sample`` and row indexing.
            A regressor's also has ``cdf``, ``quantile`` and ``interval``, and a
            classifier's has ``entropy``.
        """
        self._require_fitted()
        return join(list(self._distributions(self._check_features(X, reset=False), True)))
