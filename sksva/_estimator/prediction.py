"""The recipe of a prediction: validate, and ask the fitted model a chunk at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .._columns.schema import Schema
from .._engines.devices import usual_arithmetic
from .._fitted import Fitted
from .._predictive.pieces import join
from .features import check_features


class Predictor(BaseEstimator):
    """Reads X by ``_schema``, and predicts from ``_fitted``."""

    device: Any
    _fitted: Fitted
    _schema: Schema | None = None

    def _check_features(self, X: Any, reset: bool, name: str = "X", learns: bool = False) -> Any:
        X, schema = check_features(self, X, self._schema, reset=reset, learns=learns, name=name)
        if reset or learns:
            self._schema = schema
        return X

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def _require_fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        return self._fitted

    def _distributions(self, X: Any, spread: bool) -> Iterator[Any]:
        """Yield the predictive distribution of validated rows, a chunk at a time."""
        return self._fitted.distributions(X, self.device, spread)

    @usual_arithmetic()
    def _summarise(
        self, X: Any, *summaries: Callable[[Any], np.ndarray], spread: bool = True, **per_row: Any
    ) -> list[np.ndarray]:
        """Return summaries of the distribution, without ever holding all of it."""
        self._require_fitted()
        X = self._check_features(X, reset=False)
        results: list[np.ndarray] = []
        start = 0
        for part in self._distributions(X, spread, **per_row):
            values = [summary(part) for summary in summaries]
            if len(part) == X.shape[0]:
                return values
            results = results or [np.empty((X.shape[0], *v.shape[1:]), v.dtype) for v in values]
            for result, value in zip(results, values, strict=True):
                result[start : start + len(part)] = value
            start += len(part)
        return results

    @usual_arithmetic()
    def _whole(self, X: Any, **per_row: Any) -> Any:
        self._require_fitted()
        return join(
            list(self._distributions(self._check_features(X, reset=False), True, **per_row))
        )

    def predict_dist(self, X: Any) -> Any:
        """Return the predictive distribution of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.

        Returns
        -------
        distribution
            An object with ``mean``, ``std``, ``log_prob``, ``sample``, ``entropy`` and
            row indexing.
        """
        return self._whole(X)
