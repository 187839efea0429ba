"""What a fitted estimator does: it reads rows, predicts for them, and pickles."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError

from .._columns.schema import Schema
from .._engines.devices import usual_arithmetic
from .._fit.needs import MAX_TABLE_COLUMNS
from .._model.fitted import Fitted
from .._model.functions import Drawn, draw
from .._parted import frames
from .._predictive.base import check_samples, make_rng
from .._predictive.pieces import join
from . import persistence
from .features import check_features
from .parameters import with_parameters
from .shared import SharedParameters
from .validation import check_order

MAX_DENSIFIED = 5e7  # cells of a sparse table


@with_parameters
class Predictor(SharedParameters):
    """All fitted state but public attributes is in ``_fitted`` and ``_schema``."""

    if TYPE_CHECKING:  # fitted state, which is not to become parameters
        n_features_in_: int = field(init=False)
        _fitted: Fitted = field(init=False)
        _schema: Schema | None = field(init=False)
    else:
        _schema = None

    def _check_features(self, X: Any, reset: bool, name: str = "X", learns: bool = False) -> Any:
        X, schema = check_features(self, X, self._schema, reset=reset, learns=learns, name=name)
        if reset or learns:
            self._schema = schema
            is_table = X.shape[1] <= MAX_TABLE_COLUMNS and X.shape[0] * X.shape[1] <= MAX_DENSIFIED
            if sparse.issparse(X) and is_table and self.scaling == "auto":
                X = X.toarray()
        return X

    def _copy(self) -> Self:
        """Return an estimator with this state, which a later fit leaves alone."""
        other = object.__new__(type(self))
        other.__dict__ = dict(self.__dict__)
        return other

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
        if frames.is_parted(X):
            self._require_fitted()
            model, blank = self._copy(), np.zeros((1, len(self._owners)))

            def predict(part: Any, *values: Any) -> list[np.ndarray]:
                arguments = dict(zip(per_row, values, strict=True))
                return model._summarise(part, *summaries, spread=spread, **arguments)

            with warnings.catch_warnings(action="ignore"):
                examples = [
                    summary(next(self._distributions(blank, spread))) for summary in summaries
                ]
            return frames.lazily(predict, examples, X, *per_row.values())
        X = self._rows_to_predict(X, **per_row)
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
        return join(list(self._distributions(self._rows_to_predict(X, **per_row), True, **per_row)))

    def _rows_to_predict(self, X: Any, **per_row: Any) -> Any:
        """Return validated rows, beside which some values are given, each by its keyword."""
        self._require_fitted()
        for name, values in per_row.items():
            check_order(X, values, name)
        return self._check_features(X, reset=False)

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
        X, seed = self._rows_to_predict(X, **per_row), int(make_rng(random_state).integers(2**63))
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

    @property
    def feature_relevance_(self) -> np.ndarray:
        """The factor on each scaled column."""
        fitted, owners = self._require_fitted(), self._owners
        factors = fitted.column_relevance(len(owners))
        largest = np.zeros(self.n_features_in_)
        np.maximum.at(largest, owners, factors)
        return largest

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of how much the prediction varies."""
        report = self._require_fitted().fit_report
        if not (report and len(report.use)):
            raise AttributeError(
                "feature_importances_ is measured by fit, and this model comes from partial_fit or "
                "an earlier release. Fit it again, or use sksva.inspection.importance."
            )
        squares = np.bincount(self._owners, report.use**2)
        return squares / squares.sum() if squares.any() else np.full(len(squares), 1 / len(squares))

    @property
    def _owners(self) -> np.ndarray:
        """For each column of the matrix that X is read into, the position of the user's."""
        return self._schema.owners if self._schema else np.arange(self.n_features_in_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> persistence.State:
        return persistence.dumped(self.__dict__)

    def __setstate__(self, state: persistence.State) -> None:
        self.__dict__.update(persistence.loaded(state))
