"""``partial_fit``, with scaling that follows the stream.

The first rows may say little about the data's scale. So running moments are kept, and
the scalers adopt them at every call during the first ``SETTLING_ROWS`` rows. New units
change the function that the weights describe, so later they are adopted only once the old
ones are far off. The family is told, so that it can learn the affected weights anew.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .._columns.warping import WILD
from .._data import tracking
from .._data.moments import Moments
from .._data.scaling import FeatureScaler, TargetScaler
from .._engines.devices import choose_device
from .._likelihoods import regression_likelihood, restore
from .._predictive.base import make_rng
from .._problem import Problem
from .base import Checked, Estimator, all_or_nothing
from .classifier import Classifier, check_labels
from .regressor import Regressor

SETTLING_ROWS = 200


class Change(NamedTuple):
    """Which units a batch has moved far."""

    columns: np.ndarray
    targets: bool


class Streaming(Estimator):
    """An estimator that can go on learning from further batches."""

    def _update(self, problem: Problem, change: Change | None) -> None:
        """Learn from a batch. ``change`` is None for the first."""
        raise NotImplementedError

    def _follow_targets(self, rows: Checked, first: bool, settling: bool) -> bool:
        """Update the targets' units, and tell whether they have moved far."""
        return False

    def _start_model(self, rows: Checked, moments: Moments, scaler: FeatureScaler) -> None:
        super()._start_model(rows, moments, scaler)
        # Only a model that partial_fit starts is unsettled.
        self._model["stream"] = {
            "rows": len(rows.y),
            "settled": True,
            "features": tracking.start(moments),
        }

    def _follow(self, rows: Checked) -> Change:
        self._model = model = dict(self._model)
        model["stream"] = stream = dict(model["stream"])
        stream["settled"] |= stream["rows"] >= SETTLING_ROWS
        stream["rows"] += len(rows.y)
        settling, dense = not stream["settled"], not sparse.issparse(rows.X)
        stream["features"] = tracking.track(
            stream["features"], rows.X, rows.weight, dense and not settling
        )
        moments = Moments(**stream["features"]["moments"])
        fresh = FeatureScaler.from_moments(moments, self.scaling, model["centred"])
        scaler, moved = FeatureScaler(**model["scaler"]).following(fresh, settling)
        model["scaler"] = vars(scaler)
        return Change(moved, self._follow_targets(rows, False, settling))

    @all_or_nothing
    def _partial_fit(self, X: Any, y: Any, weight: Any, classes: Any = None) -> Any:
        choose_device(self.device, 0)
        first = not self.__sklearn_is_fitted__()
        if not first:
            self._check_structure()
        rows = self._check_batch(X, y, weight, classes, first)
        rows = rows._replace(weight=self._reweigh(rows.y, rows.weight, False))
        if not first and not rows.weight.any():
            return
        rows, change = rows.weighted(), None
        if first:
            moments, dense = (Moments.of(rows.X, rows.weight), not sparse.issparse(rows.X))
            scaler = FeatureScaler.from_moments(moments, self.scaling, dense)
            self._start_model(rows, moments, scaler)
            self._model["stream"]["settled"] = False
            self._follow_targets(rows, True, True)
            rng = make_rng(self.random_state)
        else:
            change = self._follow(rows)
            seed = [self._model["split_seed"], self._model["stream"]["rows"]]
            rng = np.random.default_rng(seed)
        problem = self._problem(rows, rng)
        if self._reshapes_columns(rows.X) and not sparse.issparse(problem.data.X):
            problem.data.X.clip(-2 * WILD, 2 * WILD, out=problem.data.X)
        self._update(problem, change)

    def _check_batch(self, X: Any, y: Any, weight: Any, classes: Any, first: bool) -> Checked:
        return self._check_rows(X, y, weight, first)


class StreamingRegressor(Streaming, Regressor):
    """A regressor with ``partial_fit``."""

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from one more batch of rows, in one pass.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many observations each row counts as.

        Returns
        -------
        self
            The updated estimator.
        """
        return self._partial_fit(X, y, sample_weight)

    def _start_model(self, rows: Checked, moments: Moments, scaler: FeatureScaler) -> None:
        super()._start_model(rows, moments, scaler)
        y, units = rows.y, TargetScaler(**self._model["targets"])
        if restore(self._model["likelihood"]).expects_outliers and self.scaling == "auto":
            y = y.clip(units.center - WILD * units.scale, units.center + WILD * units.scale)
        targets = Moments.of(y, rows.weight)
        # A constant's tiny scale must give way as soon as the target varies.
        units = TargetScaler.from_moments(targets, doubt=1e-7)
        self._model["stream"].update(targets=tracking.start(targets), units=vars(units))

    def _follow_targets(self, rows: Checked, first: bool, settling: bool) -> bool:
        model, stream = self._model, self._model["stream"]
        if first:
            # In one pass, a noise that may vary would explain away what is not yet learned.
            kind = regression_likelihood(self.likelihood, noise_varies=False)
        else:
            kind = type(restore(model["likelihood"]))
            kind.check_targets(rows.y)
            stream["targets"] = tracking.track(stream["targets"], rows.y, rows.weight, not settling)
        moments = Moments(**stream["targets"]["moments"])
        fresh = TargetScaler.from_moments(moments, doubt=1)
        moved = self.scaling != "none" and TargetScaler(**stream["units"]).far_from(fresh)
        if moved or settling:
            scaler, likelihood = self._target_units(kind, fresh, moments, 0)
            model.update(targets=vars(scaler), likelihood=likelihood.state)
            stream["units"] = vars(fresh)
        return moved


class StreamingClassifier(Streaming, Classifier):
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
        return self._partial_fit(X, y, sample_weight, classes)

    def _check_batch(self, X: Any, y: Any, weight: Any, classes: Any, first: bool) -> Checked:
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all the rows at once. For partial_fit, "
                "give a dict of weights."
            )
        if first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if first:
            self._check_features(X, reset=True)
            self._set_classes(check_labels(classes, "classes"))
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(
                f"classes={classes!r} is not the same as on the first call, which gave "
                f"{self.classes_!r}."
            )
        return self._check_rows(X, y, weight, reset=False)
