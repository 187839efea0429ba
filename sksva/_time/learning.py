"""From a fitted model's rows to its forecasts, in ``fit`` and along a stream."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from .._columns.base import Style
from .._columns.cycles import DAY, YEAR
from .._columns.present import Present
from .._data.rows import Rows, chunks
from .._direct.keys import places_among
from .._direct.layer import FOOTPRINT
from .._direct.loss import centre, output_variances, residuals
from .._engines.devices import CPU
from .._fitted import Fitted
from .._functions import fixed_functions
from .._likelihoods.support import REALS
from .._predictive.posterior import Outputs
from .estimation import estimate
from .forecast import Forecast, codes_of, sizes
from .states import Filtered, Readings, States

MIN_DATES, RECENT_ROWS, MAX_ROWS, MAX_CLOCKS = 8, 100, 100_000, 3
# Times are rounded down to the coarsest of these of which the rows span so many.
RESOLUTIONS, RESOLVED = (DAY, 3600.0, 60.0, 1.0, 1e-3), 40
PLACEHOLDER = 5.0  # times the range of the middle 80% of the dates
MANY_CYCLES = 4
QUIET = 0.1  # the quantile of the rows' noise that every later row is taken to have at least
TOGETHER = 0.9  # the correlation of times that advance as one
LEAST_CURVATURE = 0.05  # of a row's log loss
PERSISTENT = 3.0  # standard errors by which a series' successive deviations must go together


class Drift(NamedTuple):
    """What the held model leaves of each row's targets, and its variance."""

    values: np.ndarray
    noises: np.ndarray


def _clocks(X: np.ndarray, style: Style) -> Iterator[Present]:
    """Yield the range of each time column that has a future, and those that advance with it."""
    left = style.positions("time").tolist()
    left.sort(key=lambda position: np.isnan(X[:, position]).sum())
    while left:
        times = X[:, position := left.pop(0)]
        if len(every := np.unique(times[~np.isnan(times)])) < MIN_DATES:
            continue
        low, high = np.quantile(every, [0.1, 0.9], method="nearest")
        known = np.abs(times - times.clip(low, high)) <= PLACEHOLDER * (high - low)
        dates = np.unique(times[known])
        moves = np.arange(X.shape[1]) == position
        for other in left:
            both = X[np.ix_(known & ~np.isnan(X[:, other]), [position, other])]
            if len(both) >= MIN_DATES and np.ptp(both, axis=0).all():
                moves[other] = np.corrcoef(both.T)[0, 1] > TOGETHER
        left = [other for other in left if not moves[other]]
        # A network tells a cycle from the trend only if it has seen many, day by day.
        longest = YEAR if dates[-1] - dates[0] > MANY_CYCLES * YEAR else 7 * DAY
        longest *= float(np.median(np.diff(dates)) < 2 * DAY)
        until = float(every[every > dates[-1]].min(initial=np.inf))
        yield Present(position, 1.0 * moves, dates[0].item(), dates[-1].item(), until, longest)


def _outputs(fitted: Fitted, X: np.ndarray, data: Rows) -> Outputs:
    parts = chunks(X, fitted.posterior.footprint + fitted.encoder.width + FOOTPRINT)
    return Outputs.stack([fitted.outputs(X[part], CPU, True) for part in parts]).plus(data.offset)


def _drift(
    floors: np.ndarray | None, fitted: Fitted, near: Outputs, held: Outputs, data: Rows
) -> Drift:
    """Return the targets less the ``held`` outputs, by the tangent at some ``near`` them."""
    likelihood = fitted.likelihood
    (errors, weight), here = residuals(likelihood, near, data), centre(likelihood, near)
    there = centre(likelihood, held)
    if likelihood.classifies:  # all classes share one precision, which a sure row must not lose
        pooled = weight.mean(axis=1, keepdims=True).clip(min=LEAST_CURVATURE * data.weight[:, None])
        return Drift(here - there + errors * weight / pooled, 1 / pooled[:, 0])
    noises = output_variances(likelihood, near, data)
    if floors is None:
        return Drift(here - there + errors, noises.mean(axis=1))
    size = sizes(here, floors)
    values = np.log(size / sizes(there, floors)) + (errors + here - floors[0]) / size - 1
    return Drift(values, (noises / size**2).mean(axis=1))


def _readings(
    series: np.ndarray, times: np.ndarray, values: np.ndarray, noises: np.ndarray
) -> tuple[Readings, np.ndarray]:
    """Return the weighted mean of each series' rows at each time, and each row's reading."""
    dates, places = np.unique(times, return_inverse=True)
    cells, places = np.unique(series * len(dates) + places, return_inverse=True)
    variances = 1 / np.bincount(places, 1 / noises)
    means = np.column_stack([variances * np.bincount(places, own / noises) for own in values.T])
    return Readings(cells // len(dates), dates[cells % len(dates)], means, variances), places


def _rounded(times: np.ndarray, span: float) -> np.ndarray:
    size = next((own for own in RESOLUTIONS if span >= RESOLVED * own), RESOLUTIONS[-1])
    return np.floor(times / size) * size


def _left(
    found: Filtered, readings: Readings, places: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return the rows' values, less their series' state once it has taken them in."""
    states = readings.values - found.errors * (found.noises / found.variances)[:, None]
    return values - states[places]


def _persistence(readings: Readings) -> float:
    """Return the standard errors by which each series' successive readings go together."""
    scores = np.tanh(readings.values[:, 0] / np.sqrt(readings.noises) / 3)
    products = (scores[1:] * scores[:-1])[np.diff(readings.series) == 0]
    return float(products.sum() / (np.linalg.norm(products) + 1e-300))


def _ways(fitted: Fitted, data: Rows) -> Iterator[np.ndarray | None]:
    """Yield the floors of each kind of drift. Amounts may grow by a factor without a log link."""
    yield None
    if not fitted.likelihood.classifies and fitted.likelihood.support is REALS:
        zero = -fitted.targets.center / fitted.targets.scale
        if (data.y > zero).all():
            yield np.stack([zero, np.quantile(data.y - zero, 0.01, axis=0, method="lower")])


def _surprise(drift: Drift, readings: Readings, places: np.ndarray, found: Filtered) -> float:
    """Return minus twice the rows' log evidence: of each date's mean, and of the rows about it."""
    between = (found.errors**2).mean(axis=1) / found.variances + np.log(found.variances)
    squares = ((drift.values - readings.values[places]) ** 2).mean(axis=1) / drift.noises
    n_free = len(places) - len(between)
    within = n_free * np.log(squares.sum() / max(n_free, 1) + 1e-12)
    return float(
        between.sum() + within + np.log(drift.noises).sum() - np.log(readings.noises).sum()
    )


def _unshared(fitted: Fitted, X: np.ndarray) -> float:
    """Return the share of the epistemic variance at some rows that they do not all share."""
    drawn = fixed_functions(fitted, X).mean[..., : fitted.likelihood.n_targets]
    return float(max(1 - drawn.mean(axis=1).var(axis=0).mean() / drawn.var(axis=0).mean(), 0))


def _noise(fitted: Fitted, forecast: Forecast, held: Outputs, data: Rows) -> np.ndarray:
    """Return the held model's calibrated noise variance at each row, in the units of the drift."""
    if (likelihood := fitted.likelihood).classifies:
        return np.zeros(len(data))
    noise = fitted.scaled_distribution(held, None)._variance("aleatoric")
    noise *= output_variances(likelihood, held, data) / likelihood.predictive(*held)._variance(
        "total"
    )
    floors = forecast.floors
    return (noise if floors is None else noise / sizes(centre(likelihood, held), floors) ** 2).min(
        1
    )


def _spare(states: States, readings: Readings, n_rows: int, noise: float) -> float:
    """Return how much more of a row's ``noise`` a reading has than the states leave to it."""
    left = states.share * np.quantile(readings.noises, QUIET)
    return float(max(noise * len(readings.noises) / n_rows - left, 0))


def _fit(fitted: Fitted, present: Present, X: np.ndarray, data: Rows, style: Style) -> Forecast:
    position, span = present.position, present.last - present.first
    still = replace(fitted.encoder, presents=(replace(present, first=present.last),))
    forgetful = fitted.layer and replace(fitted.layer, cells=None, copies=None)
    held = _outputs(stilled := replace(fitted, encoder=still, layer=forgetful), X, data)
    near = _outputs(fitted, X, data)
    times, clock = _rounded(X[:, position], span), style.clocks[position]
    step, tried = float(np.median(np.diff(np.unique(times)))), []
    for floors in _ways(fitted, data):
        drift = _drift(floors, fitted, near, held, data)
        readings, places = _readings(np.zeros(len(X), np.int64), times, *drift)
        common, found = estimate(readings, 1, step, clock).after(readings)
        size = np.ones((1, 1)) if floors is None else sizes(centre(fitted.likelihood, near), floors)
        cost = _surprise(drift, readings, places, found) + 2 * np.log(size).mean(axis=1).sum()
        left = Drift(_left(found, readings, places, drift.values), drift.noises)
        forecast = Forecast(replace(present, first=-np.inf), span, common, floors)
        tried.append((cost, forecast, left, readings))
    _, forecast, (values, noises), readings = min(tried, key=lambda own: own[0])
    latest = np.sort(np.argsort(times, kind="stable")[-RECENT_ROWS:])
    forecast = replace(forecast, unshared=_unshared(stilled, X[latest]))
    noise = float(np.quantile(_noise(fitted, forecast, held, data), QUIET))

    candidates = {}
    for by in style.positions("level").tolist():
        series, labels = np.unique(codes_of(X, by), return_inverse=True)
        candidates[by] = series, _readings(labels, times, values, noises)[0]
    by = max(candidates, key=lambda own: _persistence(candidates[own][1]), default=-1)
    if by < 0 or len(candidates[by][0]) < 2 or _persistence(candidates[by][1]) < PERSISTENT:
        return replace(forecast, spare=_spare(forecast.common, readings, len(X), noise))
    series, readings = candidates[by]
    own = estimate(readings, len(series) + 1, step, clock).after(readings)[0]
    spare = _spare(own, readings, len(X), noise)
    return replace(forecast, by=by, series=series, own=own, spare=spare)


def with_forecasts(fitted: Fitted, X: np.ndarray, data: Rows, style: Style) -> Fitted:
    """Return a model that holds its dates at their last values, and forecasts the rest."""
    forecasts = []
    for present in islice(_clocks(X, style), MAX_CLOCKS):
        times = X[first := data.distinct[0], present.position]
        usual = np.flatnonzero((times >= present.first) & (times <= present.last))
        latest = np.sort(usual[np.argsort(-times[usual], kind="stable")[:MAX_ROWS]])
        if len(np.unique(_rounded(times[latest], present.last - present.first))) >= MIN_DATES:
            forecasts.append(
                _fit(fitted, present, X[first[latest]], data.merged().take(latest), style)
            )
    encoder = replace(fitted.encoder, presents=tuple(own.present for own in forecasts))
    return replace(fitted, encoder=encoder, forecasts=tuple(forecasts))


def _with_series(own: States, known: np.ndarray, series: np.ndarray) -> States:
    """Give each new series a copy of the state that stands for those not yet seen."""
    places, is_known = places_among(known, series)
    places = np.append(np.where(is_known, places, -1), -1)
    return replace(own, means=own.means[places], covariances=own.covariances[places])


def _updated(forecast: Forecast, X: np.ndarray, drift: Drift) -> tuple[Forecast, np.ndarray]:
    """Return a forecast after later rows, and the drift that it expected just before each."""
    times, (values, noises) = _rounded(X[:, forecast.present.position], forecast.span), drift
    expected = sum(mean for mean, _ in forecast.parts(X)[1:])
    readings, places = _readings(np.zeros(len(X), np.int64), times, values - expected, noises)
    common, found = forecast.common.after(readings)
    forecast, before = replace(forecast, common=common), (readings.values - found.errors)[places]
    if forecast.own is None or forecast.series is None:
        return forecast, before
    series = np.union1d(forecast.series, codes := codes_of(X, forecast.by))
    values, labels = _left(found, readings, places, values), np.searchsorted(series, codes)
    readings, places = _readings(labels, times, values, noises)
    own, found = _with_series(forecast.own, forecast.series, series).after(readings)
    return replace(forecast, series=series, own=own), before + (readings.values - found.errors)[
        places
    ]


def _credible(forecast: Forecast, X: np.ndarray) -> np.ndarray:
    """Return the rows in the future, but for a stray far one: the origin could never come back."""
    later = np.flatnonzero(forecast.present.is_later(X))
    ahead = X[later, forecast.present.position] - forecast.common.origin
    dates = np.unique(np.append(ahead, 0).clip(min=0))
    runs = np.split(dates, np.flatnonzero(np.diff(dates) > forecast.span) + 1)
    return later[ahead <= max(run[-1] for run in runs if len(run) > 2 or not run[0])]


def following(fitted: Fitted, X: np.ndarray, data: Rows) -> tuple[tuple[Forecast, ...], Rows]:
    """Return the forecasts after a batch, and its rows with their drift as an offset."""
    if not fitted.forecasts:
        return (), data
    held, forecasts = _outputs(replace(fitted, forecasts=()), X, data), list(fitted.forecasts)
    for number, forecast in enumerate(forecasts):
        offset = forecast(X, there := centre(fitted.likelihood, held))[0]
        if len(later := _credible(forecast, X)):
            drift = _drift(forecast.floors, fitted, held.plus(offset), held, data)
            own = Drift(drift.values[later], drift.noises[later])
            forecasts[number], expected = _updated(forecast, X[later], own)
            offset[later] = forecast.as_outputs(X[later], there[later], expected, 0.0)[0]
        data, held = data.plus(offset), held.plus(offset)
    return tuple(forecasts), data
