"""From rows' residuals to the readings that a structural time series model takes in."""

from typing import Any, NamedTuple

import numpy as np

from .._columns.clocks import Clock, clock_seconds
from .._columns.cycles import DAY
from .._data.rows import Rows
from .._likelihoods import Likelihood
from .._predictive.posterior import Outputs
from .._terms.loss import centre, is_bent, log_slopes, output_variances, residuals
from .states import Filtered, Readings

# Times are rounded down to the coarsest of these of which the rows span so many.
RESOLUTIONS, RESOLVED = (DAY, 3600.0, 60.0, 1.0, 1e-3), 40
TANGENT, ZERO = 3.0, 1e-3  # standard deviations, and the ratio that stands for no sale
FEW_DATES, STRAY_SHARE, LONG_GAP = 8, 0.02, 6.0  # see ``first_stray``
MAX_LOG = 6.0  # of what drift multiplies a mean by
LEAST_CURVATURE = 0.1  # of a row's log loss


def sizes(centre: Any, floors: np.ndarray) -> Any:
    """Return the means that a relative drift multiplies, given the predicting outputs."""
    return np.maximum(centre - floors[0], floors[1])


def as_outputs(floors: np.ndarray | None, centre: Any, drift: Any) -> tuple[Any, Any]:
    """Return what some drift adds to the frozen model's outputs, and the slope of that."""
    if floors is None:
        return drift, 1.0
    size = sizes(centre, floors) * np.exp(drift.clip(-MAX_LOG, MAX_LOG))
    return size + floors[0] - centre, size


class Drift(NamedTuple):
    """What the frozen model leaves of each row's targets, and its variance."""

    values: np.ndarray
    noises: np.ndarray


def _logarithms(ratios: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the logarithms of targets over their means, by a tangent within reach of the noise.

    The tangent at 1 has no bias, but would overshoot a ratio that noise cannot explain.
    """
    reach = np.exp((TANGENT * np.sqrt(variances)).clip(max=MAX_LOG))
    point = np.where(ratios > ZERO, np.clip(1, ratios / reach, ratios * reach), 1)
    return np.log(point) + ratios / point - 1


def drift_of(
    floors: np.ndarray | None, likelihood: Likelihood, near: Outputs, frozen: Outputs, data: Rows
) -> Drift:
    """Return the targets less the ``frozen`` outputs, by the tangent at some ``near`` them."""
    (errors, weight), here = residuals(likelihood, near, data), centre(likelihood, near)
    there = centre(likelihood, frozen)
    if likelihood.classifies:  # all classes share one precision, which a sure row must not lose
        pooled = weight.mean(axis=1, keepdims=True).clip(min=LEAST_CURVATURE * data.weight[:, None])
        return Drift(here - there + errors * weight / pooled, 1 / pooled[:, 0])
    # A network takes a recent change for noise, so only a link lets the noise follow the date.
    noises = output_variances(likelihood, near if is_bent(likelihood) else frozen, data)
    if floors is not None:
        size, noises = sizes(here, floors), noises / sizes(there, floors) ** 2
        logs = _logarithms((here + errors - floors[0]) / size, noises)
        return Drift(np.log(size / sizes(there, floors)) + logs, noises.mean(axis=1))
    if likelihood.exponential:
        slope = log_slopes(likelihood, near)
        errors = _logarithms(1 + slope * errors, slope**2 * noises) / slope
    if is_bent(likelihood):  # or weeks without a sale, which the network expects, would say nothing
        kept = 1 / (LEAST_CURVATURE * data.weight[:, None] * noises).clip(min=1)
        errors, noises = kept * errors, kept * noises
    return Drift(here - there + errors, noises.mean(axis=1))


def readings_of(
    series: np.ndarray, times: np.ndarray, values: np.ndarray, noises: np.ndarray
) -> tuple[Readings, np.ndarray]:
    """Return the weighted mean of each series' rows at each time, and each row's reading."""
    dates, places = np.unique(times, return_inverse=True)
    cells, places = np.unique(series * len(dates) + places, return_inverse=True)
    variances = 1 / np.bincount(places, 1 / noises)
    means = np.column_stack(
        [variances * np.bincount(places, column / noises) for column in values.T]
    )
    return Readings(cells // len(dates), dates[cells % len(dates)], means, variances), places


def resolution(span: float) -> float:
    """Return the seconds within which the times of so long a span count as one date."""
    return next((step for step in RESOLUTIONS if span >= RESOLVED * step), RESOLUTIONS[-1])


def rounded(times: np.ndarray, span: float, clock: Clock | None) -> np.ndarray:
    """Round times down on their clock, to the resolution that suits their span."""
    size, shown = resolution(span), clock_seconds(times, clock)
    return np.floor(shown / size) * size - (shown - times)


def first_stray(dates: np.ndarray) -> float:
    """Return the first of a few last dates that follow a long gap, or infinity if none do.

    ``dates`` are distinct and sorted. A gap is long beside the few gaps before it.
    """
    gaps, n_last = np.diff(dates), max(FEW_DATES, round(STRAY_SHARE * len(dates)))
    for place in range(max(len(gaps) - n_last + 1, FEW_DATES), len(gaps)):
        if gaps[place] > LONG_GAP * gaps[place - FEW_DATES : place].max():
            return float(dates[place + 1])
    return np.inf


def unexplained(
    found: Filtered, readings: Readings, places: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return the rows' values, less their series' state once it has taken them in."""
    states = readings.values - found.errors * (found.noises / found.variances)[:, None]
    return values - states[places]
