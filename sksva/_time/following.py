"""Fits states to the rows' drift: to what all rows share, and to each series' own."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._columns.clocks import Clock
from .drift import Drift, readings_of, unexplained
from .estimation import estimate, first_scales, tilted
from .states import MEMORY, OUTLYING, Filtered, Readings, States

DEAF = 1e30  # a factor on the noise, at which states learn nothing
N_RESCALINGS, TRUST = 2, 6.0  # and the readings that a series' scale is worth before each
LEAST_GAIN = 30.0  # in twice the log evidence, for which series get states of their own


class Followed(NamedTuple):
    """Some series' states before and after the rows, and what they leave of each row."""

    prior: States
    states: States
    readings: Readings
    places: np.ndarray  # (rows,): each one's reading
    found: Filtered
    left: Drift

    @classmethod
    def of(cls, prior: States, labels: np.ndarray, times: np.ndarray, drift: Drift) -> "Followed":
        """Filter the drift of some rows, given each one's series, from 0, and its time."""
        readings, places = readings_of(labels, times, *drift)
        states, found = prior.after(readings)
        left = Drift(unexplained(found, readings, places, drift.values), drift.noises)
        return cls(prior, states, readings, places, found, left)

    def again(self, drift: Drift, prior: States | None = None) -> "Followed":
        """Filter another drift of the same rows, perhaps from another prior."""
        labels, times = self.readings.series[self.places], self.readings.times[self.places]
        return self.of(prior or self.prior, labels, times, drift)

    def at_latest_scale(self) -> "Followed":
        """Return it with the scale of its latest errors, since noise grows with an amount."""
        return self._replace(states=self.states.rescaled(self.readings, self.found, MEMORY / 2))

    def surprise(self, drift: Drift) -> float:
        """Return minus twice the log evidence: of each reading, and of the rows about it."""
        (errors, variances, _), readings = self.found, self.readings
        between = (errors**2).mean(axis=1) / variances + np.log(variances / readings.noises)
        squares = ((drift.values - readings.values[self.places]) ** 2).mean(axis=1) / drift.noises
        n_free = len(squares) - len(between)
        within = n_free * np.log(squares.sum() / max(n_free, 1) + 1e-12)
        return float(between.sum() + within + np.log(drift.noises).sum())

    @property
    def correlation(self) -> float:
        """The mean correlation of different series' errors on one date."""
        scores = (self.found.errors[:, 0] / np.sqrt(self.found.variances)).clip(-OUTLYING, OUTLYING)
        _, dates, counts = np.unique(self.readings.times, return_inverse=True, return_counts=True)
        products = (np.bincount(dates, scores) ** 2).sum() - scores @ scores
        return float(np.clip(products / (counts @ (counts - 1) * scores.var() + 1e-300), 0, 1))


def follow_all(drift: Drift, times: np.ndarray, clock: Clock | None) -> Followed:
    """Follow all rows as one series."""
    labels, step = np.zeros(len(times), np.int64), float(np.median(np.diff(np.unique(times))))
    prior = estimate(readings_of(labels, times, *drift)[0], np.ones((1, 3)), step, clock)
    return Followed.of(prior, labels, times, drift)


def follow_each(common: Followed, labels: np.ndarray, n_rounds: int = 2) -> Followed:
    """Follow what a common drift leaves of each series. Variances and scales are fitted in turn."""
    times, step, clock = common.readings.times[common.places], common.prior.step, common.prior.clock
    readings = readings_of(labels, times, *common.left)[0]
    scales = first_scales(readings)
    for number in range(n_rounds):
        prior = estimate(readings, scales, step, clock)
        prior = tilted(prior, readings) if number else prior
        for _ in range(N_RESCALINGS):
            prior = prior.rescaled(readings, prior.after(readings)[1], TRUST)
        scales = prior.scales
    return Followed.of(prior, labels, times, common.left)


def _next_step_loss(common: Followed, series: Followed) -> float:
    """Score the forecasts of each series' next reading, which know nothing of the others' then."""
    found, dates = common.found, common.places[np.unique(series.places, return_index=True)[1]]
    taken = 1 - found.noises / found.variances  # the share of an error that the common drift took
    errors = series.found.errors + (taken[:, None] * found.errors)[dates]
    variances = series.found.variances + (taken * found.variances)[dates]
    squares = (errors**2).mean(axis=1) / variances
    return float((np.minimum(squares, OUTLYING * np.sqrt(squares)) + np.log(variances)).sum())


def follow_series(
    common: Followed, drift: Drift, labels: np.ndarray
) -> tuple[Followed, Followed, bool]:
    """Return the common drift, each series' own, and whether the second gains anything.

    Series that are too unlike do better without a common drift, which is then deaf.
    """
    prior = common.prior
    deaf = replace(prior, scales=prior.scales * [0, 0, 1], covariances=0 * prior.covariances)
    no_common = common.again(drift, replace(deaf, share=DEAF))
    alone = no_common, follow_each(no_common, labels)
    if not labels.any():
        return *alone, True
    together = common, follow_each(common, labels)
    best = min(together, alone, key=lambda both: _next_step_loss(*both))

    # Without states, a reading is all error, and every series has the same noise.
    series, scales = together[1], together[1].prior.scales.mean(axis=0)
    noises = (
        scales[1] * series.prior.nugget + scales[2] * series.prior.share * series.readings.noises
    )
    still = series._replace(found=Filtered(series.readings.values, noises, noises))
    gain = _next_step_loss(common, still) - _next_step_loss(*best)
    return (*best, True) if gain > LEAST_GAIN else (*together, False)
