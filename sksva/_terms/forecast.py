"""What a fitted model adds to its outputs after the last training date."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._columns.date_range import DateRange
from .._engines.symbols import looked_up
from .._model.storage import Stored
from .._predictive.posterior import Outputs, fixed_draws
from .._time.drift import Drift, as_outputs, drift_of, readings_of, rounded, unexplained
from .._time.states import MEMORY, Ahead, States
from .base import Batch, Moments, Query, Role, Term
from .keys import Key, places_among
from .levels import hashed_normals
from .loss import centre as exact_centre
from .sums import narrowed

FARTHEST = 20.0  # times the training rows' span: a date beyond that is more likely a placeholder
MAX_SERIES = 100_000
# A drawn drift is a wave in the horizon's logarithm, whose frequency has this std. So horizons
# go together about as those of a random walk do.
FREQUENCY = 0.8


@dataclass(frozen=True)
class Ends(Stored, tag="series ends"):
    """The last training date of some series, and last of all that of any other."""

    key: Key
    series: np.ndarray
    dates: np.ndarray

    def __call__(self, X: Any) -> Any:
        """Return the date of each row's series."""
        return looked_up(self.dates, _places(self.series, self.key(X)))


def check_series(keys: np.ndarray) -> np.ndarray:
    """Return some series' keys, unless they are too many."""
    if len(keys) > MAX_SERIES:
        raise ValueError(
            f"The rows have {len(keys):,} series, and the limit is {MAX_SERIES:,}. Name fewer "
            "columns in series, pass series=None, or fit a model for each part of them."
        )
    return keys


def _places(series: np.ndarray, keys: Any) -> Any:
    """Return each key's place among some series' sorted keys, or for a new one the next place."""
    places, is_known = places_among(series, keys)
    return np.where(is_known, places, len(series)).astype(np.int64)


@dataclass(frozen=True)
class Forecast(Term, tag="forecast"):
    """The drift of a time column after its present: that of all rows, and that of each series.

    A series has one value of the ``key``. With ``floors``, drift multiplies the means though the
    likelihood has no log link. It has each target's zero as an output, and its least size.

    The states also explain errors that the frozen model allows for. So in the future only the share
    ``unshared`` of its epistemic variance holds, and the share ``kept_noise`` of its noise.
    """

    date_range: DateRange
    span: float
    common: States
    floors: np.ndarray | None = None
    key: Key | None = None
    series: np.ndarray | None = None  # their sorted keys
    per_series: States | None = None
    unshared: float = 1.0
    kept_noise: float = 1.0
    tails: float = (
        1.0  # the factor on variances at which the law's tails leave a Gaussian's interval
    )
    correlation: float = 0.0  # of different series' own drifts

    name, role = "forecast", Role.DRIFT

    def _drifts(self, X: Any) -> list[Ahead]:
        """Return the common drift and any series' own, as if every row were in the future."""
        dates, reach = self.date_range, FARTHEST * self.span
        times = np.where(dates.is_later(X), X[:, dates.position], dates.last)
        parts = [self.common.ahead(None, times, reach)]
        if self.key and self.per_series and self.series is not None:
            parts.append(self.per_series.ahead(_places(self.series, self.key(X)), times, reach))
        return parts

    def noise_factor(self, X: Any) -> Any:
        return np.where(self.date_range.is_later(X)[:, None], self.kept_noise * self.tails, 1.0)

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
        dates = np.nan_to_num(rounded(X[:, self.date_range.position], self.span)) / self.span

        def normals(keys: np.ndarray, dates: Any, salt: int) -> np.ndarray:
            """Return two sets (functions, rows, targets). Rows of a key and a date share them."""
            own, shared = (
                hashed_normals(k + dates, 2 * count * n_targets, salt + 500 * n)
                for n, k in enumerate((keys, 0 * keys))
            )
            mixed = (1 - self.correlation) ** 0.5 * own + self.correlation**0.5 * shared
            return mixed.reshape(2, count, n_targets, len(X)).mT

        for number, part in enumerate(parts):
            keys = self.key(X) if self.key and number else np.zeros(len(X))
            angles = frequencies * np.log1p(np.abs(part.horizon))[:, None]
            first, second = normals(keys, 0.0, salt + number)
            alone = normals(keys, np.pi * dates, salt + 1000 + number)[0]
            wave = first * np.cos(angles) + second * np.sin(angles)
            drawn += np.sqrt(part.variance)[:, None] * wave + np.sqrt(part.nugget)[:, None] * alone
        centre = functions.mean[..., :n_targets].mean(axis=0)
        shift, stretch = self._as_outputs(X, centre, sum(part.mean for part in parts))
        return narrowed(functions, self._kept(X), n_targets).plus(
            shift + stretch * self.tails**0.5 * drawn
        )

    def _credible(self, X: np.ndarray) -> np.ndarray:
        """Return the rows in the future, but for a stray far one: the origin never comes back."""
        later = np.flatnonzero(self.date_range.is_later(X))
        ahead = X[later, self.date_range.position] - self.common.origins[0]
        dates = np.unique(np.append(ahead, 0).clip(min=0))
        runs = np.split(dates, np.flatnonzero(np.diff(dates) > self.span) + 1)
        return later[ahead <= max(run[-1] for run in runs if len(run) > 2 or not run[0])]

    def after(self, X: np.ndarray, drift: Drift) -> tuple["Forecast", np.ndarray]:
        """Return the forecast after later rows, and the drift that it expected just before each."""
        times, (values, noises) = rounded(X[:, self.date_range.position], self.span), drift
        # What a series may have done on its own is noise to the common drift.
        of_series = self._drifts(X)[1:]
        common_values = values - sum(part.mean for part in of_series)
        unsure = noises + sum(part.variance for part in of_series) / self.common.share
        readings, places = readings_of(np.zeros(len(X), int), times, common_values, unsure)
        common, found = self.common.after(readings)
        expected = (readings.values - found.errors)[places]
        if not (self.key and self.per_series and self.series is not None):
            return replace(self, common=common), expected
        series = check_series(np.union1d(self.series, keys := self.key(X)))
        values = unexplained(found, readings, places, values)
        readings, places = readings_of(np.searchsorted(series, keys), times, values, noises)
        per_series = self.per_series.take(np.append(_places(self.series, series), -1))
        per_series, found = per_series.after(readings)
        expected += (readings.values - found.errors)[places]
        per_series = per_series.rescaled(readings, found, MEMORY)
        return replace(self, common=common, series=series, per_series=per_series), expected

    def updated(self, batch: Batch) -> tuple["Forecast", Batch]:
        """Move the origin forward. The batch's outputs have no drift yet, and get it here."""
        X, likelihood, frozen = batch.query.X, batch.query.likelihood, batch.outputs
        centre = exact_centre(likelihood, frozen)
        new, offset = self, self.moments(batch.query, centre).mean
        if len(later := self._credible(X)):
            drift = drift_of(self.floors, likelihood, frozen.plus(offset), frozen, batch.data)
            new, expected = self.after(X[later], Drift(drift.values[later], drift.noises[later]))
            offset[later] = as_outputs(self.floors, centre[later], expected)[0]
        return new, batch.plus(offset, offset)

    @property
    def notes(self) -> list[tuple[int, str]]:
        named = self.key.positions.tolist() if self.key else []
        return [(self.date_range.position, "forecast"), *((n, "names the series") for n in named)]
