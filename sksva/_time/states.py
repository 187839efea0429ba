"""A series as the sum of a level, a slope, a damped trend, an autoregressive term and cycles."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._columns.clocks import Clock, clock_seconds
from .._columns.cycles import DAY
from .._engines.symbols import looked_up
from .._kernels.kalman import AUTOREGRESSIVE, DAMPED, DECIDED, LEVEL, SLOPE, kalman
from .._model.storage import Stored

OUTLYING = 2.5  # standard deviations: a holiday must not pass for a new level
PATTERN = 0.03  # of a change's square: the variance that it gives each weekly or daily state
MEMORY = 30.0  # readings over which a series' scale is averaged
WILD_SQUARE = 20.0  # of a standardised error: the most that one adds to that average
BY_SERIES = "origins", "scales", "means", "covariances", "log_odds", "was_outlying"


class Readings(NamedTuple):
    """The mean of the rows of one series on one date, sorted by series and then by date."""

    series: np.ndarray
    times: np.ndarray  # in seconds
    values: np.ndarray  # (readings, targets)
    noises: np.ndarray  # the variances that the frozen model gives them

    def take(self, index: np.ndarray) -> "Readings":
        """Return some of them."""
        return Readings(*(array[index] for array in self))

    @property
    def recency(self) -> np.ndarray:
        """A weight that is 1 for each series' last reading, and fades for earlier ones."""
        ages = np.searchsorted(self.series, self.series, "right") - 1 - np.arange(len(self.series))
        return np.exp(-ages / MEMORY)

    def gaps(self, origins: np.ndarray) -> np.ndarray:
        """Return each one's time since its series' last, or since that series' origin."""
        since = (self.times - origins[self.series]).clip(min=0)
        return np.where(np.diff(self.series, prepend=-1), since, np.diff(since, prepend=0))


class Filtered(NamedTuple):
    """Each reading's error before it was taken in, its variance, and the noise's part of that."""

    errors: np.ndarray
    variances: np.ndarray
    noises: np.ndarray


class Ahead(NamedTuple):
    """A forecast of some rows."""

    mean: Any  # (rows, targets)
    variance: Any  # (rows,): of the states, which near dates share
    nugget: Any  # (rows,): of that date alone
    horizon: Any  # (rows,): in steps


@dataclass(frozen=True)
class States(Stored, tag="states"):
    """Each series' belief at its own origin. Of several series, the last is one not yet seen.

    Time is counted in steps of so many seconds. ``rates`` has the variance that each state gains
    in one, but the stationary variance of the damped trend and of the autoregressive term.
    A reading's noise is the ``nugget``, plus a ``share`` of what the frozen model says. A series'
    three scales multiply the rates of its level and trends, the other rates and the nugget, and
    the share.

    A belief is a mixture of two Gaussians: without a recent lasting change, and with one.
    """

    step: float
    periods: np.ndarray  # in seconds, each with a cosine's state and a sine's
    clock: Clock | None
    rates: np.ndarray
    life: float  # in steps: the time constant of the damped trend and the autoregressive term
    nugget: float
    share: float
    origins: np.ndarray  # (series,)
    scales: np.ndarray  # (series, 3)
    means: np.ndarray  # (series, 2, states, targets)
    covariances: np.ndarray  # (series, 2, states, states)
    log_odds: np.ndarray  # (series,): of the change
    was_outlying: np.ndarray  # (series,): whether the last reading was

    def take(self, places: np.ndarray) -> "States":
        """Return the states of some of the series."""
        return replace(self, **{name: getattr(self, name)[places] for name in BY_SERIES})

    def cycle_features(self, times: Any) -> Any:
        """Return what the cycles' states are multiplied by, shaped (times, states)."""
        seconds = clock_seconds(times, self.clock)
        angles = 2 * math.pi * np.remainder(seconds[:, None], self.periods) / self.periods
        return np.hstack([np.cos(angles), np.sin(angles)])

    def loadings(self, times: Any, horizon: Any) -> Any:
        """Return what each state adds to a value at some times, so many steps from the state's."""
        kept = np.exp(-np.abs(horizon) / self.life)
        carried = np.sign(horizon) * self.life * (1 - kept)
        return np.hstack(
            [np.stack([0 * kept + 1, horizon, carried, kept], 1), self.cycle_features(times)]
        )

    def _gained(self, loadings: Any, scales: Any) -> Any:
        """Return the variance that the states gain on the way to values with some loadings."""
        rates, size, carried = self.rates, np.abs(loadings[:, SLOPE]), np.abs(loadings[:, DAMPED])
        lasting = rates[LEVEL] * size + rates[SLOPE] * size**3 / 3
        lasting = lasting + rates[DAMPED] * (2 * self.life * (size - carried) - carried**2)
        cycles = (loadings[:, AUTOREGRESSIVE + 1 :] ** 2 * rates[AUTOREGRESSIVE + 1 :]).sum(axis=1)
        passing = cycles * size + rates[AUTOREGRESSIVE] * (1 - loadings[:, AUTOREGRESSIVE] ** 2)
        return scales[..., 0] * lasting + scales[..., 1] * passing

    def filter(
        self, readings: Readings, gaps: np.ndarray, loadings: np.ndarray
    ) -> tuple["States", Filtered]:
        """Take in some readings, given their gaps in seconds and loadings (readings, states)."""
        series, _, values, noises = readings
        new, size = self.take(np.arange(len(self.scales))), len(self.rates)
        noises = self.scales[series, 1] * self.nugget + self.scales[series, 2] * self.share * noises
        found = Filtered(np.empty(values.shape), np.empty(len(gaps)), noises)
        jumps = np.zeros(size)  # the variance that a change gives each state, over its own square
        jumps[LEVEL] = 1
        jumps[AUTOREGRESSIVE + 1 + np.flatnonzero(np.tile(self.periods, 2) <= 7 * DAY)] = PATTERN
        kalman(
            (series, gaps / self.step, loadings, np.ascontiguousarray(values), noises),
            (self.rates.copy(), jumps, float(self.life), OUTLYING),
            (new.means, new.covariances, new.scales, new.log_odds, new.was_outlying),
            (np.empty((2, size)), np.empty((2, values.shape[1]))),
            (found.errors, found.variances),
        )
        return new, found

    def after(self, readings: Readings) -> tuple["States", Filtered]:
        """Take in some readings, and leave each series at the time of its latest."""
        series, times, _, noises = readings
        # A late reading sees the present state from afar, by a way that its neighbours share.
        lags = (times - self.origins[series]).clip(max=0) / self.step
        loadings = self.loadings(times, lags)
        noises = noises + (1 - lags) * self._gained(loadings, self.scales[series]) / self.share
        new, found = self.filter(
            readings._replace(noises=noises), readings.gaps(self.origins), loadings
        )
        np.maximum.at(new.origins, series, times)
        return new, found

    def rescaled(self, readings: Readings, found: Filtered, trust: float) -> "States":
        """Return the states with the scales that the latest errors bear out.

        The present scales count as ``trust`` readings.
        """
        series, count, weight = readings.series, len(self.scales), readings.recency
        squares = (found.errors**2).mean(axis=1) / found.variances
        squares = np.maximum(squares, (squares / OUTLYING) ** 2)  # which undoes Huber's variance
        squares = np.minimum(squares, WILD_SQUARE)
        sums, counts = (np.bincount(series, part, count) for part in (weight * squares, weight))
        return replace(self, scales=self.scales * ((sums + trust) / (counts + trust))[:, None])

    @cached_property
    def _blend(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance of each series' mixture."""
        chance = np.where(self.log_odds > -DECIDED, special.expit(self.log_odds), 0)[:, None, None]
        change = self.means[:, 1] - self.means[:, 0]
        within = (1 - chance) * self.covariances[:, 0] + chance * self.covariances[:, 1]
        between = chance * (1 - chance) * change @ change.mT / change.shape[-1]
        return self.means[:, 0] + chance * change, within + between

    def with_newcomer(self) -> "States":
        """Add a last series, which is like any of the others at the latest origin."""
        new = self.take(np.append(np.arange(len(self.scales)), 0))
        means, covariances = self._blend
        deviations = means - means.mean(axis=0)
        between = (deviations @ deviations.mT).mean(axis=0) / means.shape[-1]
        new.means[-1], new.covariances[-1] = means.mean(axis=0), covariances.mean(axis=0) + between
        new.origins[-1], new.scales[-1] = self.origins.max(), self.scales.mean(axis=0)
        new.log_odds[-1], new.was_outlying[-1] = -DECIDED, False
        return new

    def ahead(self, places: Any, times: Any, reach: float) -> Ahead:
        """Forecast some series, which are None if there is only one, up to so many seconds away."""
        beliefs = self.origins, self.scales, *self._blend
        origin, scale, mean, covariance = (
            array[0] if places is None else looked_up(array, places) for array in beliefs
        )
        horizon = (times - origin).clip(-reach, reach) / self.step
        loadings = self.loadings(times, horizon)
        mean, spread = (
            loadings @ array if places is None else (loadings[:, :, None] * array).sum(axis=1)
            for array in (mean, covariance)
        )
        variance = (spread * loadings).sum(axis=1) + self._gained(loadings, scale)
        return Ahead(mean, variance, scale[..., 1] * self.nugget + 0 * variance, horizon)
