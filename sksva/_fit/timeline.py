"""What a table's dates and series are: the present, any stray dates, and the series' key."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._columns.base import Style
from .._columns.cycles import DAY, YEAR
from .._columns.date_range import DateRange
from .._terms.forecast import check_series
from .._terms.keys import Key
from .._time.drift import rounded

MIN_DATES, MANY_CYCLES = 8, 4
PLACEHOLDER = 5.0  # times the range of the middle 80% of the dates
TOGETHER = 0.9  # the correlation of times that advance as one
# The present is the last date that has so much of the usual rows, alone and in a window of steps.
WINDOW, USUAL = 8, 1 / 6
STRAY = 3.0  # times the longest gap between dates up to the present
LATE = 2 / 3  # of the rows come before a late date
READINGS = 5  # that a series found without being named has, on average


def _present(times: np.ndarray) -> float:
    """Return the last of some times that is not a few rows' alone, as an early report's is."""
    coarse = rounded(times, np.ptp(times))
    dates, counts = np.unique(coarse, return_counts=True)
    if len(dates) < MIN_DATES:
        return float(times.max())
    starts = np.searchsorted(dates, dates - (WINDOW - 0.5) * np.median(np.diff(dates)))
    totals = np.append(0, np.cumsum(counts))
    near = totals[1:] - totals[starts]
    is_usual = (counts > USUAL * np.median(counts)) & (near > USUAL * np.median(near))
    return float(times[coarse <= dates[is_usual].max()].max())


def is_trending(X: Any, y: np.ndarray, style: Style) -> bool:
    """Tell whether the targets have reached their highest or lowest value only on late dates."""
    for position in style.positions("time").tolist():
        times, targets = (values[np.isfinite(X[:, position])] for values in (X[:, position], y))
        for end in (targets.min(axis=0), targets.max(axis=0)) if len(times) else ():
            if np.quantile(times[(targets == end).any(axis=1)], 0.1) > np.quantile(times, LATE):
                return True
    return False


def first_stray(times: np.ndarray, date_range: DateRange) -> float:
    """Return the first time after the present that comes long after all before it, or infinity."""
    every = np.unique(times[(times >= date_range.first) & (times < date_range.until)])
    gaps, is_past = np.diff(every), every[1:] <= date_range.last
    return float(every[1:][gaps > STRAY * gaps[is_past].max(initial=0)].min(initial=np.inf))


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
        first, last = dates[0].item(), _present(times[known])
        # A network tells a cycle from the trend only if it has seen many, day by day.
        longest = YEAR if last - first > MANY_CYCLES * YEAR else 7 * DAY
        longest *= float(np.median(np.diff(dates)) < 2 * DAY)
        until = float(every[every > dates[-1]].min(initial=np.inf))
        yield DateRange(position, 1.0 * moves, first, last, until, longest)


def check_named_series(X: np.ndarray, style: Style) -> None:
    """Refuse too many series before any training."""
    if style.series and len(style.positions("time")):
        check_series(Key.of_levels(style.series).groups(X)[0])


def series_key(X: np.ndarray, times: np.ndarray, style: Style) -> Key | None:
    """Return the key of the user's series, or of the fewest that tell apart the rows of one date.

    Each column of levels is left out in turn, the finest first.
    """
    if style.series is not None:
        return Key.of_levels(style.series) if style.series else None
    dates = np.unique(times, return_inverse=True)[1]

    def counted(columns: list[int]) -> tuple[int, int]:
        """Return the number of readings and of series."""
        labels = Key.of_levels(columns).groups(X)[1] if columns else 0 * dates
        return len(np.unique(labels * len(dates) + dates)), labels.max() + 1

    columns = sorted(style.positions("level").tolist(), key=lambda n: -len(np.unique(X[:, n])))
    n_readings, n_series = counted(columns)
    for column in list(columns):
        fewer = [other for other in columns if other != column]
        found = counted(fewer)
        if found[0] == n_readings:
            columns, n_series = fewer, found[1]
    while n_readings < READINGS * n_series and columns:  # such as a customer who buys once
        n_readings, n_series = counted(columns := columns[1:])
    return Key.of_levels(sorted(columns)) if columns else None
