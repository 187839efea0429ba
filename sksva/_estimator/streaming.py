"""``partial_fit``, with scaling that follows the stream.

The first rows may say little about the data's scale. So running moments are kept, and
the scalers adopt them at every call during the first ``SETTLING_ROWS`` rows. New units
change the function that the weights describe, so later they are adopted only once the old
ones are far off. The family is told, so that it can learn the affected weights anew.
"""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from .._data.moments import WILD
from .._data.targets import TargetScaler
from .._data.tracking import SETTLING_ROWS, Tracker
from .._engines.devices import choose_device
from .._fitted import Fitted, Stream
from .._likelihoods import Likelihood
from .._likelihoods.shortlist import Candidate
from .._likelihoods.support import REALS
from .._predictive.base import spawning_rng
from .._predictive.calibration import Calibration
from .._problem import Change, Problem, StreamingMethod
from .base import Estimator, all_or_nothing
from .classifier import Classifier, check_labels
from .regressor import Regressor
from .rows import Checked, Given
from .targets import fit_targets, in_units, target_moments
from .validation import check_size

# Deviations at which a stream's Gaussian target is cut off. One row further out would undo all.
WILD_TARGET = 40.0
Followed = tuple[Stream, TargetScaler, Likelihood, bool]  # and whether the units have moved far


class Streaming(Estimator):
    """An estimator that can go on learning from further batches."""

    def _method(self) -> StreamingMethod:
        raise NotImplementedError

    def _with_costs(self, calibration: Calibration, old: Fitted | None) -> Calibration:
        """Return the calibration with any class weights that are now in force."""
        return calibration

    def _first_stream(self, rows: Checked, targets: TargetScaler, likelihood: Likelihood) -> Stream:
        return Stream(len(rows.y), float(rows.weight.sum()), settled=True)

    def _follow_targets(self, rows: Checked, stream: Stream, old: Fitted | None) -> Followed:
        """Return the targets' units and likelihood after a batch."""
        return stream, *((old.targets, old.likelihood) if old else self._fit_targets(rows)), False

    @all_or_nothing
    def _partial_fit(self, given: Given, classes: Any = None) -> Any:
        choose_device(self.device, 0)
        old = self._fitted if self.__sklearn_is_fitted__() else None
        if old:
            self._check_structure()
        rows = self._check_batch(
            given._replace(streams=True), classes, old.likelihood if old else None
        )
        if not old or rows.weight.any():
            self._learn(*self._continued(rows.weighted(), old))

    def _learn(self, rows: Checked, old: Fitted | None) -> None:
        if (
            old
            and old.encoder.stand_ins is None
            and old.encoder.keeps_sparsity
            and self.scaling == "auto"
        ):
            rows = rows._replace(X=sparse.csr_array(rows.X))  # as the stream began
        style, stream = (
            self._style(rows.X),
            old.stream if old and old.stream else Stream(0, 0.0, False),
        )
        rows = rows._replace(weight=check_size(rows.weight / stream.unit, stream.weight))
        stream = replace(
            stream,
            rows=stream.rows + len(rows.y),
            weight=stream.weight + float(rows.weight.sum()),
            settled=stream.settled or stream.rows >= SETTLING_ROWS,
        )
        if old:
            encoder, moved = old.encoder.following(rows.X, rows.weight, style, not stream.settled)
            seed, rng = old.split_seed, np.random.default_rng([old.split_seed, stream.rows])
        else:
            encoder = self._first_encoder(
                rows, style._replace(reshapes=False, is_table=False, streams=True)
            )
            moved, rng = np.zeros(0, bool), spawning_rng(self.random_state)
            seed = int(rng.integers(2**63))
        stream, targets, likelihood, targets_moved = self._follow_targets(rows, stream, old)
        data = rows.scaled(encoder, targets)
        if style.reshapes and not sparse.issparse(data.X):
            data.X.clip(-2 * WILD, 2 * WILD, out=data.X)
            if likelihood.support is REALS and likelihood.scales_targets and data.upper is None:
                data.y.clip(-WILD_TARGET, WILD_TARGET, out=data.y)
            if encoder.reach is not None or (not old and not likelihood.classifies):
                encoder = encoder.having_seen(data.X, moved if old else None)
        problem = Problem(data, likelihood, rng, seed, targets.scale)
        start = self._solution() if old else None
        if old and start:
            units = (
                old.targets.scale / targets.scale,
                (old.targets.center - targets.center) / targets.scale,
            )
            start = replace(
                start, posterior=old.posterior.rescaled(encoder.units_after(old.encoder), units)
            )
        solution = self._method().update(
            problem,
            start,
            Change(moved, targets_moved, stream.weight),
        )
        calibration = old.calibration if old and not targets_moved else Calibration()
        calibration = self._with_costs(replace(calibration, corrections=solution.corrections), old)
        self._adopt(problem, solution, calibration, encoder, targets, stream, rows, old)

    def _check_batch(self, given: Given, classes: Any, likelihood: Likelihood | None) -> Checked:
        return self._check_rows(given, likelihood is None, likelihood)


class StreamingRegressor(Streaming, Regressor):
    """A regressor with ``partial_fit``."""

    __metadata_request__partial_fit: ClassVar = {"exposure": True, "y_upper": True}

    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        y_upper: Any = None,
    ) -> Self:
        """Learn from one more batch of rows, in one pass.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many observations each row counts as.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time or size that multiplies each row's rate. None is 1.
        y_upper : array-like of the shape of y, default=None
            Each target lies from ``y`` to this, as in ``fit``.

        Returns
        -------
        self
            The updated estimator.
        """
        return self._partial_fit(Given(X, y, sample_weight, exposure, y_upper))

    def _first_stream(self, rows: Checked, targets: TargetScaler, likelihood: Likelihood) -> Stream:
        if likelihood.expects_outliers and self.scaling == "auto":
            reach = WILD * targets.scale
            rows = rows._replace(y=rows.y.clip(targets.center - reach, targets.center + reach))
        moments = target_moments(rows)
        # A constant's tiny scale must give way as soon as the target varies.
        units = TargetScaler.from_moments(moments, doubt=1e-7)
        stream = super()._first_stream(rows, targets, likelihood)
        return replace(stream, targets=Tracker.start(moments), units=units)

    def _follow_targets(self, rows: Checked, stream: Stream, old: Fitted | None) -> Followed:
        if old is None or stream.targets is None:
            # In one pass, a noise that may vary would explain away what is not yet learned.
            candidate = Candidate(self._usual(rows.exposure, noise_varies=False))
            tracker = self._first_stream(rows, *fit_targets(candidate, rows, self.scaling)).targets
            assert tracker is not None
            if self.scaling == "auto" and candidate.kind.support is REALS:
                tracker = Tracker.settling(rows.typical, rows.weight)
        else:
            candidate = Candidate(type(old.likelihood), old.targets.center)
            exposure = np.ones(len(rows.y)) if rows.exposure is None else rows.exposure
            rates = rows.typical / exposure[:, None]
            tracker = stream.targets.plus(rates, rows.weight * exposure, stream.settled)
        fresh = TargetScaler.from_moments(tracker.moments, doubt=1)
        moved = self.scaling != "none" and stream.units is not None and stream.units.far_from(fresh)
        if old and stream.settled and not moved:
            return replace(stream, targets=tracker), old.targets, old.likelihood, False
        targets, likelihood = in_units(candidate, rows, tracker.moments, fresh, self.scaling, False)
        if old:
            targets = replace(old.targets, center=targets.center, scale=targets.scale)
        return replace(stream, targets=tracker, units=fresh), targets, likelihood, moved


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
        return self._partial_fit(Given(X, y, sample_weight), classes)

    def _with_costs(self, calibration: Calibration, old: Fitted | None) -> Calibration:
        if old and old.calibration.costs is None:
            return calibration
        return replace(calibration, costs=self._costs(None))

    def _check_batch(self, given: Given, classes: Any, likelihood: Likelihood | None) -> Checked:
        first = likelihood is None
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all the rows at once. For partial_fit, "
                "give a dict of weights."
            )
        if first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if first:
            self._check_features(given.X, reset=True)
            self._set_classes(check_labels(np.tile(np.ravel(classes), 3), "classes"))
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(
                f"classes={classes!r} is not the same as on the first call, which gave "
                f"{self.classes_!r}."
            )
        return self._check_rows(given, False, likelihood)
