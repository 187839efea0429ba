"""What a table's dates and series are: the present, any stray dates, and the series' key."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._columns.base import Style
from .._columns.clocks import Clock
from .._columns.cycles import DAY, YEAR
from .._columns.date_range import DateRange
from .._terms.keys import Key
from .._terms.series import check_series
from .._time.drift import Drift, first_stray, readings_of, rounded
from .._time.following import Followed

MIN_DATES, MANY_CYCLES = 8, 4
PLACEHOLDER = 5.0  # times the range of the middle 80% of the dates
TOGETHER = 0.9  # the correlation of times that advance as one
USUAL = 1 / 6  # of a usual date's rows, which the present has
LATE = 2 / 3  # of the rows come before a late date
LATE_ROWS = 5  # the highest or the lowest, which must all be late
# Series that tell rows apart do so for so many of them, and have rows on so many of the dates.
APART, PRESENT = 0.98, 0.5
READINGS = 5  # that any series found without being named has, on average
PERSISTENT = 3.0  # standard errors by which other series' successive deviations must go together


def _present(times: np.ndarray, clock: Clock | None) -> float:
    """Return the last of some times that is no stray, and no early report of a few rows."""
    coarse = rounded(times, np.ptp(times), clock)
    dates, counts = np.unique(coarse, return_counts=True)
    is_usual = (dates < first_stray(dates)) & (counts > USUAL * np.median(counts))
    return float(times[coarse <= dates[is_usual].max(initial=dates[0])].max())


def is_trending(X: Any, y: np.ndarray, style: Style) -> bool:
    """Tell whether the targets have reached their highest or lowest values only on late dates."""
    for position in style.positions("time").tolist():
        times, targets = (values[np.isfinite(X[:, position])] for values in (X[:, position], y))
        for values in (*targets.T, *-targets.T) if len(times) > LATE_ROWS else ():
            is_extreme = values >= np.sort(values)[-LATE_ROWS]
            if np.quantile(times[is_extreme], 0.1, method="lower") > np.quantile(times, LATE):
                return True
    return False


def date_ranges(X: np.ndarray, style: Style) -> Iterator[DateRange]:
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
        first, last = dates[0].item(), _present(times[known], style.clocks[position])
        # A network tells a cycle from the trend only if it has seen many, day by day.
        longest = YEAR if last - first > MANY_CYCLES * YEAR else 7 * DAY
        longest *= float(np.median(np.diff(dates)) < 2 * DAY)
        until = float(every[every > dates[-1]].min(initial=np.inf))
        yield DateRange(position, 1.0 * moves, first, last, until, longest)


def check_named_series(X: np.ndarray, style: Style) -> None:
    """Refuse too many series before any training."""
    if style.series and len(style.positions("time")):
        check_series(Key.of_levels(style.series).groups(X)[0])


def _telling_apart(X: np.ndarray, times: np.ndarray, columns: list[int]) -> Key | None:
    """Return the key of the fewest series that tell apart a date's rows, if they are on most dates.

    Each of some columns of levels is left out in turn, the finest first.
    """
    dates = np.unique(times, return_inverse=True)[1]

    def readings(columns: list[int]) -> np.ndarray:
        labels = Key.of_levels(columns).groups(X)[1] if columns else 0 * dates
        return np.unique(labels * len(dates) + dates)

    columns = sorted(columns, key=lambda n: -len(np.unique(X[:, n])))
    n_readings = len(readings(columns))
    for column in list(columns):
        if len(readings(fewer := [n for n in columns if n != column])) >= APART * n_readings:
            columns = fewer
    series, places = np.divmod(readings(columns), len(dates))
    steps = np.diff(places)[np.diff(series) == 0]
    is_panel = len(series) >= READINGS * (series[-1] + 1) and np.mean(steps == 1) > PRESENT
    return Key.of_levels(sorted(columns)) if columns and is_panel else None


def _persistence(labels: np.ndarray, times: np.ndarray, left: Drift) -> float:
    """Return the standard errors by which each series' successive readings go together."""
    readings = readings_of(labels, times, *left)[0]
    if len(readings.times) < READINGS * (labels.max() + 1) or not labels.any():
        return 0.0
    scores = np.tanh(readings.values[:, 0] / np.sqrt(readings.noises) / 3)
    products = (scores[1:] * scores[:-1])[np.diff(readings.series) == 0]
    return float(products.sum() / (np.linalg.norm(products) + 1e-300))


def series_key(X: np.ndarray, dates: DateRange, style: Style, common: Followed) -> Key | None:
    """Return the key of the user's series, or of those that tell apart the rows of one date.

    In a table of transactions none do. It is then the column whose levels drift apart most, if any.
    """
    if style.series is not None:
        return Key.of_levels(style.series) if style.series else None
    columns, times = style.positions("level").tolist(), common.readings.times[common.places]
    exact = X[:, dates.position]
    are_shared = 2 * len(np.unique(exact)) <= len(exact)  # as the hours of many sensors are
    if key := _telling_apart(X, exact if are_shared else times, columns):
        return key
    scores = {n: _persistence(Key.of_level(n).groups(X)[1], times, common.left) for n in columns}
    best = max(scores, key=scores.__getitem__, default=None)
    return Key.of_level(best) if best is not None and scores[best] > PERSISTENT else None
