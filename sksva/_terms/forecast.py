"""What a fitted model adds to its outputs after the last training date."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._columns.date_range import DateRange
from .._predictive.posterior import Outputs, fixed_draws
from .._time.drift import Drift, drift_of, readings_of, rounded, sizes, unexplained
from .._time.states import States
from .base import Batch, Moments, Query, Role, Term
from .keys import Key, places_among
from .levels import hashed_normals
from .loss import centre as exact_centre
from .sums import narrowed

FARTHEST = 20.0  # times the training rows' span: a date beyond that is more likely a placeholder
MAX_LOG = 6.0  # of what drift multiplies a mean by
# A drawn drift is a wave in the horizon's logarithm, whose frequency has this std. So horizons
# go together about as those of a random walk do.
FREQUENCY = 0.8


def _with_series(states: States, known: np.ndarray, series: np.ndarray) -> States:
    """Give each new series a copy of the state that stands for those not yet seen."""
    places, is_known = places_among(known, series)
    places = np.append(np.where(is_known, places, -1), -1)
    return replace(states, means=states.means[places], covariances=states.covariances[places])


def codes_of(X: Any, position: int) -> Any:
    """Return a column's codes, with one of their own for gaps."""
    return Key.of_level(position)(X)


@dataclass(frozen=True)
class Forecast(Term, tag="forecast"):
    """The drift of a time column after its present: that of all rows, and that of each series.

    A series is a level of the column at ``by``. With ``floors``, drift multiplies the means though
    the likelihood has no log link. It has each target's zero as an output, and its least size.

    The states also explain errors that the frozen model allows for. So only the share ``unshared``
    of its epistemic variance holds in the future, and ``spare`` is taken off the drift's variance.
    """

    date_range: DateRange
    span: float
    common: States
    floors: np.ndarray | None = None
    by: int = 0
    series: np.ndarray | None = None  # sorted codes
    per_series: States | None = None
    unshared: float = 1.0
    spare: float = 0.0

    name, role = "forecast", Role.DRIFT

    def _horizons(self, X: Any) -> tuple[Any, Any, Any]:
        """Return whether each row is in the future, its time, and its steps from the origin."""
        date_range, reach = self.date_range, FARTHEST * self.span
        times = np.where(
            is_later := date_range.is_later(X), X[:, date_range.position], date_range.last
        )
        return is_later, times, (times - self.common.origin).clip(-reach, reach) / self.common.step

    def _drifts(self, X: Any) -> list[tuple[Any, Any]]:
        """Return the mean and the variance of the common drift, and of any series' own."""
        is_later, times, horizon = self._horizons(X)
        parts = [self.common.ahead(None, times, horizon)]
        if self.per_series and self.series is not None:
            places, known = places_among(self.series, codes_of(X, self.by))
            places = np.where(known, places, len(self.series)).astype(np.int64)
            parts.append(self.per_series.ahead(places, times, horizon))
        parts[-1] = parts[-1][0], (parts[-1][1] - self.spare).clip(min=0)
        return [(m * is_later[:, None], (v * is_later)[:, None]) for m, v in parts]

    def _kept(self, X: Any) -> Any:
        """Return the share of the frozen model's uncertainty that the level does not take over."""
        return np.where(self.date_range.is_later(X)[:, None], self.unshared, 1.0)

    def as_outputs(self, X: Any, centre: Any, drift: Any, variance: Any) -> tuple[Any, Any]:
        """Return what some drift adds to the frozen model's outputs, and to their variance."""
        if self.floors is None:
            return drift, variance
        size = sizes(centre, self.floors) * np.exp(drift.clip(-MAX_LOG, MAX_LOG))
        return (size + self.floors[0] - centre) * self._horizons(X)[0][:, None], size**2 * variance

    def moments(self, query: Query, centre: Any) -> Moments:
        means, variances = zip(*self._drifts(query.X), strict=True)
        mean, variance = self.as_outputs(query.X, centre, sum(means), sum(variances))
        return Moments(mean, novelty=variance, kept=self._kept(query.X))

    def draws(self, query: Query, functions: Outputs) -> Outputs:
        """Add a drawn drift, which a series' rows share."""
        X, count, n_targets = query.X, len(functions.mean), query.likelihood.n_targets
        centre = functions.mean[..., :n_targets].mean(axis=0)
        means, variances = zip(*self._drifts(X), strict=True)
        salt = 1000 + 2 * self.date_range.position
        horizon = np.log1p(np.abs(self._horizons(X)[2]))
        angles, drawn = FREQUENCY * fixed_draws(count, 1, 1, seed=salt) * horizon[:, None], 0.0
        for number, variance in enumerate(variances):
            normals = hashed_normals(
                number * codes_of(X, self.by), 2 * count * centre.shape[1], salt + number
            )
            first, second = normals.reshape(2, count, -1, len(X)).swapaxes(2, 3)
            drawn += np.sqrt(variance) * (first * np.cos(angles) + second * np.sin(angles))
        shift, stretch = self.as_outputs(X, centre, sum(means), 1.0)
        return narrowed(functions, self._kept(X), n_targets).plus(shift + np.sqrt(stretch) * drawn)

    def _credible(self, X: np.ndarray) -> np.ndarray:
        """Return the rows in the future, but for a stray far one: the origin never comes back."""
        later = np.flatnonzero(self.date_range.is_later(X))
        ahead = X[later, self.date_range.position] - self.common.origin
        dates = np.unique(np.append(ahead, 0).clip(min=0))
        runs = np.split(dates, np.flatnonzero(np.diff(dates) > self.span) + 1)
        return later[ahead <= max(run[-1] for run in runs if len(run) > 2 or not run[0])]

    def _after(self, X: np.ndarray, drift: Drift) -> tuple["Forecast", np.ndarray]:
        """Return the forecast after later rows, and the drift that it expected just before each."""
        times, (values, noises) = rounded(X[:, self.date_range.position], self.span), drift
        of_series = sum(mean for mean, _ in self._drifts(X)[1:])
        readings, places = readings_of(np.zeros(len(X), int), times, values - of_series, noises)
        common, found = self.common.after(readings)
        expected = (readings.values - found.errors)[places]
        if self.per_series is None or self.series is None:
            return replace(self, common=common), expected
        series = np.union1d(self.series, codes := codes_of(X, self.by))
        values = unexplained(found, readings, places, values)
        readings, places = readings_of(np.searchsorted(series, codes), times, values, noises)
        per_series, found = _with_series(self.per_series, self.series, series).after(readings)
        expected += (readings.values - found.errors)[places]
        return replace(self, common=common, series=series, per_series=per_series), expected

    def updated(self, batch: Batch) -> tuple["Forecast", Batch]:
        """Move the origin forward. The batch's outputs have no drift yet, and get it here."""
        X, likelihood, frozen = batch.query.X, batch.query.likelihood, batch.outputs
        centre = exact_centre(likelihood, frozen)
        new, offset = self, self.moments(batch.query, centre).mean
        if len(later := self._credible(X)):
            drift = drift_of(self.floors, likelihood, frozen.plus(offset), frozen, batch.data)
            new, expected = self._after(X[later], Drift(drift.values[later], drift.noises[later]))
            offset[later] = self.as_outputs(X[later], centre[later], expected, 0.0)[0]
        return new, batch.plus(offset, offset)

    @property
    def notes(self) -> list[tuple[int, str]]:
        series = [(self.by, "names the series")] if self.per_series else []
        return [(self.date_range.position, "forecast"), *series]
