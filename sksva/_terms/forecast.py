"""What a fitted model adds to its outputs after the last training date."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._columns.date_range import DateRange
from .._engines.symbols import looked_up
from .._predictive.posterior import Outputs, fixed_draws
from .._time.drift import (
    FEW_DATES,
    LONG_GAP,
    Drift,
    as_outputs,
    drift_of,
    first_stray,
    readings_of,
    rounded,
    unexplained,
)
from .._time.states import Ahead, States
from .base import Batch, Moments, Query, Role, Term
from .levels import hashed_normals
from .loss import centre as exact_centre
from .series import Series
from .sums import narrowed

FARTHEST = 20.0  # times the training rows' span: a date beyond that is more likely a placeholder
# A drawn drift is a wave in the horizon's logarithm, whose frequency has this std. So horizons
# go together about as those of a random walk do.
FREQUENCY = 0.8


@dataclass(frozen=True)
class Forecast(Term, tag="forecast"):
    """The drift of a time column after its present: that of all rows, and that of each series.

    With ``floors``, drift multiplies the means though the likelihood has no log link. It has each
    target's zero as an output, and its least size.

    The states also explain errors that the frozen model allows for. So in the future only the share
    ``unshared`` of its epistemic variance holds. Of its noise, the share ``within`` holds, by which
    one date's rows differ, and the share ``between`` times the series' scale of noise. With the
    factor ``tails`` on variances, the law's heavy tails leave a Gaussian's 90% interval.
    """

    date_range: DateRange
    span: float
    common: States
    floors: np.ndarray | None = None
    series: Series | None = None
    unshared: float = 1.0
    within: float = 1.0
    between: float = 0.0
    tails: float = 1.0
    ignored: float = -np.inf  # the first date of a stream's last batch, if all of it seemed stray

    name, role = "forecast", Role.DRIFT

    def _drifts(self, X: Any) -> list[Ahead]:
        """Return the common drift and any series' own, as if every row were in the future."""
        dates, reach = self.date_range, FARTHEST * self.span
        times = np.where(dates.is_later(X), X[:, dates.position], dates.last)
        parts = [self.common.ahead(None, times, reach)]
        if self.series:
            parts.append(self.series.states.ahead(self.series.places(X), times, reach))
        return parts

    def noise_factor(self, X: Any) -> Any:
        series = self.series
        scale = (
            looked_up(series.states.scales[:, 2], series.places(X))
            if series
            else self.common.scales[0, 2]
        )
        factor = self.tails * (self.within + self.between * scale)
        return np.where(self.date_range.is_later(X), factor, 1.0)[:, None]

    def dates(self, X: np.ndarray) -> np.ndarray:
        """Return some rows' times, as the states count them."""
        return rounded(X[:, self.date_range.position], self.span, self.common.clock)

    def _kept(self, X: Any) -> Any:
        """Return the share of the frozen model's uncertainty that the level does not take over."""
        return np.where(self.date_range.is_later(X)[:, None], self.unshared, 1.0)

    def _as_outputs(self, X: Any, centre: Any, drift: Any) -> tuple[Any, Any]:
        """Do as ``as_outputs`` for the rows in the future, and give the others zeros."""
        is_later = self.date_range.is_later(X)[:, None]
        shift, stretch = as_outputs(self.floors, centre, drift)
        return shift * is_later, stretch * np.where(is_later, 1.0, 0.0)

    def moments(self, query: Query, centre: Any) -> Moments:
        parts = self._drifts(query.X)
        shift, stretch = self._as_outputs(query.X, centre, sum(part.mean for part in parts))
        variance: Any = self.tails * sum(part.variance + part.nugget for part in parts)
        return Moments(shift, novelty=stretch**2 * variance[:, None], kept=self._kept(query.X))

    def draws(self, query: Query, functions: Outputs) -> Outputs:
        """Add a drawn drift, which a series' rows share."""
        X, count, n_targets = query.X, len(functions.mean), query.likelihood.n_targets
        parts, salt, drawn = self._drifts(X), 1000 + 2 * self.date_range.position, 0.0
        frequencies = FREQUENCY * fixed_draws(count, 1, 1, seed=salt)
        dates = np.nan_to_num(self.dates(X)) / self.span

        def normals(labels: np.ndarray, salt: int) -> np.ndarray:
            """Return two sets shaped (functions, rows, targets), which a label's rows share."""
            found = hashed_normals(labels, 2 * count * n_targets, salt)
            return found.reshape(2, count, n_targets, len(X)).mT

        # Each drift is made of sources, with a share of its variance and a key for their rows.
        sources = [(parts[0], 1.0, np.zeros(len(X)))]
        if series := self.series:
            sources.append((parts[1], 1 - series.correlation, series.key(X)))
            sources.append((parts[1], series.correlation, np.zeros(len(X))))
        for number, (part, share, keys) in enumerate(sources):
            angles = frequencies * np.log1p(np.abs(part.horizon))[:, None]
            first, second = normals(keys, salt + number + 500 * (number > 1))
            wave = first * np.cos(angles) + second * np.sin(angles)
            alone = normals(keys + np.pi * dates, salt + 1000 + number)[0]
            drawn += np.sqrt(share * part.variance)[:, None] * wave
            drawn += np.sqrt(share * part.nugget)[:, None] * alone
        centre = functions.mean[..., :n_targets].mean(axis=0)
        shift, stretch = self._as_outputs(X, centre, sum(part.mean for part in parts))
        return narrowed(functions, self._kept(X), n_targets).plus(
            shift + stretch * self.tails**0.5 * drawn
        )

    def _credible(self, X: np.ndarray) -> tuple[np.ndarray, float]:
        """Return a stream's rows in the future, less stray ones: the origin never comes back.

        After a long pause, a second batch confirms the first. So return what is ``ignored`` too.
        """
        later = np.flatnonzero(self.date_range.is_later(X))
        dates, origin, step = self.dates(X[later]), self.common.origins[0], self.common.step
        if 0 < dates.min(initial=np.inf) - self.ignored <= FEW_DATES * LONG_GAP * step:
            origin = dates.min()
        known = origin - step * np.arange(FEW_DATES + 1)
        is_credible = dates < first_stray(np.union1d(known, dates[dates > origin]))
        is_ignored = len(later) and not is_credible.any()
        return later[is_credible], float(dates.min()) if is_ignored else -np.inf

    def after(self, X: np.ndarray, drift: Drift) -> tuple["Forecast", np.ndarray]:
        """Return the forecast after later rows, and the drift that it expected just before each."""
        times, (values, noises) = self.dates(X), drift
        # What a series may have done on its own is noise to the common drift.
        of_series = self._drifts(X)[1:]
        common_values = values - sum(part.mean for part in of_series)
        unsure = noises + sum(part.variance for part in of_series) / self.common.share
        readings, places = readings_of(np.zeros(len(X), int), times, common_values, unsure)
        common, found = self.common.after(readings)
        expected = (readings.values - found.errors)[places]
        if not self.series:
            return replace(self, common=common), expected
        left = Drift(unexplained(found, readings, places, values), noises)
        series, of_each = self.series.after(X, times, left)
        return replace(self, common=common, series=series), expected + of_each

    def updated(self, batch: Batch) -> tuple["Forecast", Batch]:
        """Move the origin forward. The batch's outputs have no drift yet, and get it here."""
        X, likelihood, frozen = batch.query.X, batch.query.likelihood, batch.outputs
        centre, (later, ignored) = exact_centre(likelihood, frozen), self._credible(X)
        new, offset = replace(self, ignored=ignored), self.moments(batch.query, centre).mean
        if len(later):
            drift = drift_of(self.floors, likelihood, frozen.plus(offset), frozen, batch.data)
            new, expected = new.after(X[later], Drift(drift.values[later], drift.noises[later]))
            offset[later] = as_outputs(self.floors, centre[later], expected)[0]
        return new, batch.plus(offset, offset)

    @property
    def notes(self) -> list[tuple[int, str]]:
        named = self.series.key.positions.tolist() if self.series else []
        return [(self.date_range.position, "forecast"), *((n, "names the series") for n in named)]
