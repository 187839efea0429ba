"""The recipe of a prediction: validate, and ask the fitted model a chunk at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .._columns.schema import Schema
from .._engines.devices import usual_arithmetic
from .._fitted import Fitted
from .._functions import Drawn, draw
from .._predictive.base import check_samples, make_rng
from .._predictive.pieces import join
from .._serving import serving_module
from .features import check_features


class Predictor(BaseEstimator):
    """Reads X by ``_schema``, and predicts from ``_fitted``."""

    device: Any
    n_features_in_: int
    _fitted: Fitted
    _schema: Schema | None = None

    def _check_features(self, X: Any, reset: bool, name: str = "X", learns: bool = False) -> Any:
        X, schema = check_features(self, X, self._schema, reset=reset, learns=learns, name=name)
        if reset or learns:
            self._schema = schema
            if sparse.issparse(X) and self._densifies(X):
                X = X.toarray()
        return X

    def _densifies(self, X: Any) -> bool:
        """Tell whether sparse training rows are a narrow table, to be treated as a dense one."""
        return False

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

    @usual_arithmetic()
    def _drawn(self, X: Any, n_samples: int, random_state: Any, **per_row: Any) -> Drawn:
        """Return functions and their noise, shaped (rows, targets or classes, draws)."""
        fitted, count = self._require_fitted(), check_samples(n_samples)
        X, seed = self._check_features(X, reset=False), int(make_rng(random_state).integers(2**63))
        results: list[np.ndarray] = []
        for part, drawn in draw(fitted, X, count, seed, self._offset(X, **per_row)):
            results = results or [np.empty((X.shape[0], *v.shape[1:])) for v in drawn]
            for result, values in zip(results, drawn, strict=True):
                result[part] = values
        return Drawn(*results)

    def _offset(self, X: Any) -> np.ndarray | None:
        """Return what is added to each row's predicting outputs."""
        return None

    @usual_arithmetic()
    def predict_novelty(self, X: Any) -> np.ndarray:
        """Tell how unlike the training rows each row is, in any column, relevant or not.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,)
            A distance, as a ratio to the training rows' median.
        """
        if (novelty := self._require_fitted().novelty) is None:
            raise ValueError(
                "This model was saved by an earlier release, which kept no summary of the "
                "training rows. Fit it again to use predict_novelty."
            )
        return novelty(self._check_features(X, reset=False))

    def to_tensor(self, X: Any) -> torch.Tensor:
        """Return rows as the module of ``to_torch`` takes them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features, as ``predict`` takes them.

        Returns
        -------
        torch.Tensor of shape (n_samples, n_features)
            Float64 numbers on the CPU. A missing cell is NaN. A duration is in seconds, and so is
            a time, from 1970. A level is a code, which is negative if it was not learned.
        """
        self._require_fitted()
        X = self._check_features(X, reset=False)
        dense = X.toarray() if sparse.issparse(X) else X
        return torch.from_numpy(np.array(dense, np.float64, order="C"))

    @usual_arithmetic()
    def to_torch(self, return_std: bool = False) -> torch.nn.Module:
        """Return the fitted model, with its scaling and calibration, as a plain PyTorch module.

        Parameters
        ----------
        return_std : bool, default=False
            Whether the module returns what ``predict_std`` gives too, as a pair.

        Returns
        -------
        torch.nn.Module
            A float64 module on the CPU that maps what ``to_tensor`` gives to what ``predict``
            gives for a regressor, or ``predict_proba`` for a classifier. It can be saved and
            loaded without this package. The exposure is 1. A growing or fixed network's layers
            are its ``parameters()``: matrices with a column for each unit, and the biases last.
        """
        fitted = self._require_fitted()
        if return_std:
            fitted.require_spread()
        return serving_module(fitted, self.n_features_in_, bool(return_std))
