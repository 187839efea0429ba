"""From a fitted model's rows to its forecasts.

The *frozen* model sees every date as the last training date. What it leaves of the targets is their
*drift*, which a structural time series model follows.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from .._columns.base import Style
from .._columns.clocks import Clock
from .._columns.cycles import DAY, YEAR
from .._columns.date_range import DateRange
from .._data.rows import Rows, chunks
from .._engines.devices import CPU
from .._likelihoods.support import REALS
from .._model.fitted import FOOTPRINT, Fitted
from .._model.functions import fixed_functions
from .._predictive.posterior import Outputs
from .._terms.cells import Cells
from .._terms.forecast import Forecast, codes_of
from .._terms.loss import centre, output_variances
from .._time.drift import Drift, drift_of, readings_of, rounded, sizes, unexplained
from .._time.estimation import estimate
from .._time.states import Filtered, Readings, States

MIN_DATES, RECENT_ROWS, MAX_ROWS, MAX_CLOCKS = 8, 100, 100_000, 3
PLACEHOLDER = 5.0  # times the range of the middle 80% of the dates
MANY_CYCLES = 4
QUIET = 0.1  # the quantile of the rows' noise that every later row is taken to have at least
TOGETHER = 0.9  # the correlation of times that advance as one
PERSISTENT = 3.0  # standard errors by which a series' successive deviations must go together


def _clocks(X: np.ndarray, style: Style) -> Iterator[DateRange]:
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
        yield DateRange(position, 1.0 * moves, dates[0].item(), dates[-1].item(), until, longest)


def _outputs(fitted: Fitted, X: np.ndarray, data: Rows) -> Outputs:
    parts = chunks(X, fitted.posterior.footprint + fitted.encoder.width + FOOTPRINT)
    return Outputs.stack([fitted.outputs(X[part], CPU, True) for part in parts]).plus(data.offset)


def _persistence(readings: Readings) -> float:
    """Return the standard errors by which each series' successive readings go together."""
    scores = np.tanh(readings.values[:, 0] / np.sqrt(readings.noises) / 3)
    products = (scores[1:] * scores[:-1])[np.diff(readings.series) == 0]
    return float(products.sum() / (np.linalg.norm(products) + 1e-300))


def _drift_kinds(fitted: Fitted, data: Rows) -> Iterator[np.ndarray | None]:
    """Yield None for a drift that adds, and for amounts the floors of one that multiplies."""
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


def _noise(fitted: Fitted, forecast: Forecast, frozen: Outputs, data: Rows) -> np.ndarray:
    """Return the frozen model's calibrated noise variance at each row, in the drift's units."""
    if (likelihood := fitted.likelihood).classifies:
        return np.zeros(len(data))
    noise = fitted.scaled_distribution(frozen, None)._variance("aleatoric")
    noise /= likelihood.predictive(*frozen)._variance("total")
    noise *= output_variances(likelihood, frozen, data)
    if forecast.floors is not None:
        noise /= sizes(centre(likelihood, frozen), forecast.floors) ** 2
    return noise.min(axis=1)


def _spare(states: States, readings: Readings, n_rows: int, noise: float) -> float:
    """Return how much more of a row's ``noise`` a reading has than the states leave to it."""
    left = states.share * np.quantile(readings.noises, QUIET)
    return float(max(noise * len(readings.noises) / n_rows - left, 0))


class _Common(NamedTuple):
    """A model of the drift that all rows share."""

    cost: float  # minus twice the log evidence
    floors: np.ndarray | None
    states: States
    readings: Readings
    left: Drift  # what it leaves of each row


def _common_drifts(
    fitted: Fitted,
    frozen: Outputs,
    X: np.ndarray,
    data: Rows,
    times: np.ndarray,
    clock: Clock | None,
) -> Iterator[_Common]:
    """Yield a drift that adds to the ``frozen`` outputs and, for amounts, one that multiplies."""
    near, step = _outputs(fitted, X, data), float(np.median(np.diff(np.unique(times))))
    for floors in _drift_kinds(fitted, data):
        drift = drift_of(floors, fitted.likelihood, near, frozen, data)
        readings, places = readings_of(np.zeros(len(X), np.int64), times, *drift)
        states, found = estimate(readings, 1, step, clock).after(readings)
        cost = _surprise(drift, readings, places, found)
        if floors is not None:  # the Jacobian of a relative drift
            cost += 2 * np.log(sizes(centre(fitted.likelihood, near), floors)).mean(axis=1).sum()
        left = Drift(unexplained(found, readings, places, drift.values), drift.noises)
        yield _Common(cost, floors, states, readings, left)


def _series(
    X: np.ndarray, style: Style, times: np.ndarray, left: Drift
) -> tuple[int, np.ndarray, Readings] | None:
    """Return the column whose levels' deviations persist most, its codes, and their readings."""
    candidates = []
    for position in style.positions("level").tolist():
        codes, labels = np.unique(codes_of(X, position), return_inverse=True)
        candidates.append((position, codes, readings_of(labels, times, *left)[0]))
    best = max(candidates, key=lambda candidate: _persistence(candidate[2]), default=None)
    return best if best and len(best[1]) > 1 and _persistence(best[2]) >= PERSISTENT else None


def _fit(fitted: Fitted, dates: DateRange, X: np.ndarray, data: Rows, style: Style) -> Forecast:
    """Return one time column's forecast, given the user's columns ``X`` of some scaled rows."""
    at_last_date = replace(fitted.encoder, date_ranges=(replace(dates, first=dates.last),))
    without_cells = tuple(term for term in fitted.terms if not isinstance(term, Cells))
    frozen_model = replace(fitted, encoder=at_last_date, terms=without_cells)
    frozen, span = _outputs(frozen_model, X, data), dates.last - dates.first
    times, clock = rounded(X[:, dates.position], span), style.clocks[dates.position]
    common = min(_common_drifts(fitted, frozen, X, data, times, clock), key=attrgetter("cost"))
    latest = np.sort(np.argsort(times, kind="stable")[-RECENT_ROWS:])
    forecast = Forecast(
        replace(dates, first=-np.inf),
        span,
        common.states,
        common.floors,
        unshared=_unshared(frozen_model, X[latest]),
    )
    noise = float(np.quantile(_noise(fitted, forecast, frozen, data), QUIET))
    states, readings = common.states, common.readings
    if series := _series(X, style, times, common.left):
        by, codes, readings = series
        states = estimate(readings, len(codes) + 1, states.step, clock).after(readings)[0]
        forecast = replace(forecast, by=by, series=codes, per_series=states)
    return replace(forecast, spare=_spare(states, readings, len(X), noise))


def with_forecasts(fitted: Fitted, X: np.ndarray, data: Rows, style: Style) -> Fitted:
    """Return a model that holds its dates at their last values, and forecasts the rest."""
    forecasts = []
    for date_range in islice(_clocks(X, style), MAX_CLOCKS):
        times = X[first := data.distinct[0], date_range.position]
        usual = np.flatnonzero((times >= date_range.first) & (times <= date_range.last))
        latest = np.sort(usual[np.argsort(-times[usual], kind="stable")[:MAX_ROWS]])
        if len(np.unique(rounded(times[latest], date_range.last - date_range.first))) >= MIN_DATES:
            forecasts.append(
                _fit(fitted, date_range, X[first[latest]], data.merged().take(latest), style)
            )
    encoder = replace(
        fitted.encoder, date_ranges=tuple(forecast.date_range for forecast in forecasts)
    )
    return replace(fitted, encoder=encoder).plus(*forecasts)
