"""A series as the sum of a level, a slope, a damped trend, an autoregressive term and cycles."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._columns.clocks import Clock, clock_seconds
from .._columns.cycles import DAY
from .._engines.symbols import looked_up
from .._kernels.kalman import AUTOREGRESSIVE, DAMPED, LEVEL, SLOPE, kalman
from .._model.storage import Stored
from .months import monthly_features

OUTLYING = 2.5  # standard deviations: a holiday must not pass for a new level
UNHEARD = 1e30  # the noise of a value that only moves its series' state on in time


class Readings(NamedTuple):
    """The mean of the rows of one series on one date, sorted by series and then by date."""

    series: np.ndarray
    times: np.ndarray  # in seconds
    values: np.ndarray  # (readings, targets)
    noises: np.ndarray  # the variances that the frozen model gives them

    def take(self, index: np.ndarray) -> "Readings":
        """Return some of them."""
        return Readings(*(array[index] for array in self))

    def gaps(self, start: float) -> np.ndarray:
        """Return each one's time since its series' last, or since the start. None is negative."""
        times = self.times.clip(min=start)
        return np.where(np.diff(self.series, prepend=-1), times - start, np.diff(times, prepend=0))


class Filtered(NamedTuple):
    """Each reading's error before it was taken in, its variance, and the noise's part of that."""

    errors: np.ndarray
    variances: np.ndarray
    noises: np.ndarray


@dataclass(frozen=True)
class States(Stored, tag="states"):
    """Each series' Gaussian belief at the ``origin``. The last is for a series not yet seen.

    Time is counted in steps of so many seconds. ``rates`` has the variance that each state gains
    in one, but the stationary variance of the damped trend and of the autoregressive term.
    A reading's noise is the ``nugget``, plus a ``share`` of
    what the frozen model says.
    """

    step: float
    periods: np.ndarray  # in seconds, each with a cosine's state and a sine's
    monthly: bool  # whether further states follow the day of the month
    clock: Clock | None
    origin: float
    rates: np.ndarray
    life: float  # in steps: the time constant of the damped trend and the autoregressive term
    nugget: float
    share: float
    means: np.ndarray  # (series, states, targets)
    covariances: np.ndarray

    def cycle_features(self, times: Any) -> Any:
        """Return what the cycles' states are multiplied by, shaped (times, states)."""
        seconds = clock_seconds(times, self.clock)
        angles = 2 * math.pi * np.remainder(seconds[:, None], self.periods) / self.periods
        months = [monthly_features(np.floor(seconds / DAY))] if self.monthly else []
        return np.hstack([np.cos(angles), np.sin(angles), *months])

    def loadings(self, times: Any, horizon: Any) -> Any:
        """Return what each state adds to a value at some times, so many steps from the state's."""
        kept = np.exp(-np.abs(horizon) / self.life)
        carried = np.sign(horizon) * self.life * (1 - kept)
        return np.hstack(
            [np.stack([0 * kept + 1, horizon, carried, kept], 1), self.cycle_features(times)]
        )

    def _gained(self, loadings: Any) -> Any:
        """Return the variance that the states gain on the way to values with some loadings."""
        rates, size = self.rates, np.abs(loadings[:, SLOPE])
        walks = rates[LEVEL] + (
            loadings[:, AUTOREGRESSIVE + 1 :] ** 2 * rates[AUTOREGRESSIVE + 1 :]
        ).sum(axis=1)
        carried = np.abs(loadings[:, DAMPED])
        passing = rates[DAMPED] * (2 * self.life * (size - carried) - carried**2)
        passing = passing + rates[AUTOREGRESSIVE] * (1 - loadings[:, AUTOREGRESSIVE] ** 2)
        return walks * size + rates[SLOPE] * size**3 / 3 + passing

    def filter(
        self, readings: Readings, gaps: np.ndarray, loadings: np.ndarray
    ) -> tuple["States", Filtered]:
        """Take in some readings, and leave each series at the time of its last."""
        series, _, values, noises = readings
        means, covariances = (array.astype(float, "C") for array in (self.means, self.covariances))
        found = Filtered(np.empty(values.shape), 0 * gaps, self.nugget + self.share * noises)
        given = series, gaps / self.step, loadings, np.ascontiguousarray(values), found.noises
        model = self.rates.copy(), float(self.life), OUTLYING, means, covariances
        kalman(*given, *model, np.empty(len(self.rates)), found.errors, found.variances)
        return replace(self, means=means, covariances=covariances), found

    def after(self, readings: Readings) -> tuple["States", Filtered]:
        """Take in some readings, and bring all series to the latest time."""
        count, origin = len(self.means), max(self.origin, float(readings.times.max()))
        # A late reading sees the present state from afar, by a way that its neighbours share.
        lags = (readings.times - self.origin).clip(max=0) / self.step
        loadings = self.loadings(readings.times, lags)
        noises = readings.noises + (1 - lags) * self._gained(loadings) / self.share
        new, found = self.filter(
            readings._replace(noises=noises), readings.gaps(self.origin), loadings
        )
        latest = np.full(count, self.origin)
        np.maximum.at(latest, readings.series, readings.times)
        silence = Readings(
            np.arange(count), latest, self.means[:, 0] * 0.0, np.full(count, UNHEARD)
        )
        new = new.filter(silence, origin - latest, np.zeros((count, len(self.rates))))[0]
        return replace(new, origin=origin), found

    def ahead(self, places: Any, times: Any, horizon: Any) -> tuple[Any, Any]:
        """Return the mean (rows, targets) and the variance of some series, so many steps ahead."""
        loadings = self.loadings(times, horizon)
        means, covariances = self.means, self.covariances
        if len(means) == 1:
            mean, spread = loadings @ means[0], loadings @ covariances[0]
        else:
            mean, spread = (
                (loadings[:, :, None] * looked_up(array, places)).sum(axis=1)
                for array in (means, covariances)
            )
        return mean, (spread * loadings).sum(axis=1) + self._gained(loadings) + self.nugget
