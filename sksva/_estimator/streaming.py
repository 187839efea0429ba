"""``partial_fit``, with scaling that follows the stream.

The first rows may say little about the data's scale. So running moments are kept, and
the scalers adopt them at every call during the first ``SETTLING_ROWS`` rows. New units
change the function that the weights describe, so later they are adopted only once the old
ones are far off. The family is told, so that it can learn the affected weights anew.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._columns.encoder import Encoder
from .._data.moments import WILD, Moments
from .._data.targets import TargetScaler
from .._data.tracking import Tracker
from .._engines.devices import choose_device
from .._fitted import Fitted, Stream
from .._likelihoods import Likelihood, regression_likelihood
from .._predictive.base import make_rng
from .._predictive.calibration import Calibration
from .._problem import Change, Problem, StreamingMethod
from .base import Estimator, all_or_nothing
from .classifier import Classifier, check_labels
from .regressor import Regressor
from .rows import Checked
from .targets import fit_targets, in_units

SETTLING_ROWS = 200
Followed = tuple[Stream, TargetScaler, Likelihood, bool]  # and whether the units have moved far


class Streaming(Estimator):
    """An estimator that can go on learning from further batches."""

    def _method(self) -> StreamingMethod:
        raise NotImplementedError

    def _first_stream(self, rows: Checked, targets: TargetScaler, likelihood: Likelihood) -> Stream:
        return Stream(len(rows.y), float(rows.weight.sum()), settled=True)

    def _follow_targets(self, rows: Checked, stream: Stream, old: Fitted | None) -> Followed:
        """Return the targets' units and likelihood after a batch."""
        return stream, *((old.targets, old.likelihood) if old else self._fit_targets(rows)), False

    @all_or_nothing
    def _partial_fit(self, X: Any, y: Any, weight: Any, classes: Any = None) -> Any:
        choose_device(self.device, 0)
        old = self._fitted if self.__sklearn_is_fitted__() else None
        if old:
            self._check_structure()
        rows = self._check_batch(X, y, weight, classes, first=not old)
        rows = rows._replace(weight=self._reweigh(rows.y, rows.weight, False))
        if not old or rows.weight.any():
            self._learn(rows.weighted(), old)

    def _learn(self, rows: Checked, old: Fitted | None) -> None:
        style, stream = (
            self._style(rows.X),
            old.stream if old and old.stream else Stream(0, 0.0, False),
        )
        stream = replace(
            stream,
            rows=stream.rows + len(rows.y),
            weight=stream.weight + float(rows.weight.sum()),
            settled=stream.settled or stream.rows >= SETTLING_ROWS,
        )
        if old:
            encoder, moved = old.encoder.following(rows.X, rows.weight, not stream.settled)
            seed, rng = old.split_seed, np.random.default_rng([old.split_seed, stream.rows])
        else:
            encoder = Encoder.fit(rows.X, rows.weight, style._replace(reshapes=False))
            moved, rng = np.zeros(0, bool), make_rng(self.random_state)
            seed = int(rng.integers(2**63))
        stream, targets, likelihood, targets_moved = self._follow_targets(rows, stream, old)
        data = rows.scaled(encoder, targets)
        if style.reshapes and not sparse.issparse(data.X):
            data.X.clip(-2 * WILD, 2 * WILD, out=data.X)
        solution = self._method().update(
            Problem(data, likelihood, rng, seed, targets.scale),
            self._solution() if old else None,
            Change(moved, targets_moved, stream.weight),
        )
        calibration = old.calibration if old and not targets_moved else Calibration()
        calibration = replace(calibration, corrections=solution.corrections)
        self._fitted = Fitted(
            encoder,
            solution.posterior,
            likelihood,
            calibration,
            targets,
            self._structure(),
            seed,
            stream,
        )
        self.__dict__.update(solution.report)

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

    def _first_stream(self, rows: Checked, targets: TargetScaler, likelihood: Likelihood) -> Stream:
        y = rows.y
        if likelihood.expects_outliers and self.scaling == "auto":
            y = y.clip(targets.center - WILD * targets.scale, targets.center + WILD * targets.scale)
        moments = Moments.of(y, rows.weight)
        # A constant's tiny scale must give way as soon as the target varies.
        units = TargetScaler.from_moments(moments, doubt=1e-7)
        stream = super()._first_stream(rows, targets, likelihood)
        return replace(stream, targets=Tracker.start(moments), units=units)

    def _follow_targets(self, rows: Checked, stream: Stream, old: Fitted | None) -> Followed:
        if old:
            assert stream.targets is not None
            assert stream.units is not None
            kind, tracker = (
                type(old.likelihood),
                stream.targets.plus(rows.y, rows.weight, stream.settled),
            )
        else:
            # In one pass, a noise that may vary would explain away what is not yet learned.
            kind = regression_likelihood(self.likelihood, noise_varies=False)
            first = self._first_stream(rows, *fit_targets(kind, rows, self.scaling))
            assert first.targets is not None
            tracker = first.targets
        fresh = TargetScaler.from_moments(tracker.moments, doubt=1)
        moved = self.scaling != "none" and stream.units is not None and stream.units.far_from(fresh)
        if old and stream.settled and not moved:
            return (
                replace(stream, targets=tracker),
                old.targets,
                old.likelihood.including(old.targets.transform(rows.y)),
                False,
            )
        units = in_units(kind, rows, tracker.moments, fresh, self.scaling, complete=False)
        return replace(stream, targets=tracker, units=fresh), *units, moved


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
