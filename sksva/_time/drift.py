"""From rows' residuals to the readings that a structural time series model takes in."""

from typing import Any, NamedTuple

import numpy as np

from .._columns.cycles import DAY
from .._data.rows import Rows
from .._likelihoods import Likelihood
from .._predictive.posterior import Outputs
from .._terms.loss import centre, output_variances, residuals
from .states import Filtered, Readings

# Times are rounded down to the coarsest of these of which the rows span so many.
RESOLUTIONS, RESOLVED = (DAY, 3600.0, 60.0, 1.0, 1e-3), 40
LEAST_CURVATURE = 0.05  # of a row's log loss


def sizes(centre: Any, floors: np.ndarray) -> Any:
    """Return the means that a relative drift multiplies, given the predicting outputs."""
    return np.maximum(centre - floors[0], floors[1])


class Drift(NamedTuple):
    """What the frozen model leaves of each row's targets, and its variance."""

    values: np.ndarray
    noises: np.ndarray


def drift_of(
    floors: np.ndarray | None, likelihood: Likelihood, near: Outputs, frozen: Outputs, data: Rows
) -> Drift:
    """Return the targets less the ``frozen`` outputs, by the tangent at some ``near`` them."""
    (errors, weight), here = residuals(likelihood, near, data), centre(likelihood, near)
    there = centre(likelihood, frozen)
    if likelihood.classifies:  # all classes share one precision, which a sure row must not lose
        pooled = weight.mean(axis=1, keepdims=True).clip(min=LEAST_CURVATURE * data.weight[:, None])
        return Drift(here - there + errors * weight / pooled, 1 / pooled[:, 0])
    noises = output_variances(likelihood, near, data)
    if floors is None:
        return Drift(here - there + errors, noises.mean(axis=1))
    size = sizes(here, floors)
    values = np.log(size / sizes(there, floors)) + (errors + here - floors[0]) / size - 1
    return Drift(values, (noises / size**2).mean(axis=1))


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


def rounded(times: np.ndarray, span: float) -> np.ndarray:
    """Round times down to the resolution that suits their span."""
    size = next((step for step in RESOLUTIONS if span >= RESOLVED * step), RESOLUTIONS[-1])
    return np.floor(times / size) * size


def unexplained(
    found: Filtered, readings: Readings, places: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return the rows' values, less their series' state once it has taken them in."""
    states = readings.values - found.errors * (found.noises / found.variances)[:, None]
    return values - states[places]
