"""Inputs for the days of the calendar that stand out every time, such as a holiday or a pay day."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import ndimage

from .base import Column, Style
from .clocks import Clock, clock_seconds
from .cycles import DAY
from .indicators import HEIGHT

MARCH_OF_YEAR_0, ERA = 719_468, 146_097  # days before 1970, and in 400 years
NEIGHBOURS, LEAST_DAYS = 15, 60  # days whose median is a day's baseline, and that are needed in all
MAX_DAYS, LEAST_SCORE = 40, 4.0  # standard errors


def civil(days: Any) -> tuple[Any, Any]:
    """Return the month from March and the day of it, each from 0, of whole days since 1970.

    This is Hinnant's civil_from_days, in arithmetic that can be exported.
    """
    day = np.remainder(days + MARCH_OF_YEAR_0, ERA)
    leaps = np.floor(day / 1460) - np.floor(day / 36_524) + np.floor(day / (ERA - 1))
    year = np.floor((day - leaps) / 365)
    day = day - 365 * year - np.floor(year / 4) + np.floor(year / 100)
    month = np.floor((5 * day + 2) / 153)
    return month, day - np.floor((153 * month + 2) / 5)


def day_names(days: Any) -> Any:
    """Return numbers for the ways to name each day, shaped (days, 5).

    They are: its day of the month, counted from the start and from the end; its date in the year;
    and its weekday's place in its month, such as the fourth Thursday or the last Monday.
    """
    (month, day), (later_month, later_day) = civil(days), civil(days + 7)
    is_last_week, weekday = month != later_month, 7 * month + np.remainder(days, 7)
    from_end, last = (np.where(is_last_week, name, -1.0) for name in (later_day, weekday))
    return np.stack([day, from_end, 31 * month + day, 5 * weekday + np.floor(day / 7), last], 1)


def _surprises(days: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return how many robust deviations each day lies from its neighbours, given its weekday."""
    weekdays = days % 7
    left = values - ndimage.median_filter(values, NEIGHBOURS)
    for weekday in np.unique(weekdays):
        values = values - np.median(left[weekdays == weekday]) * (weekdays == weekday)
    left = values - ndimage.median_filter(values, NEIGHBOURS)
    return left / (np.quantile(np.abs(left), 0.9) / 1.645 + 1e-6 * values.std() + 1e-300)


def _outstanding(days: np.ndarray, values: np.ndarray) -> list[tuple[int, float]]:
    """Return each outstanding day's way of naming and its name, given some days' mean targets.

    A name is judged without its most extreme day, so that no one-off spike is expected again.
    """
    names, surprises, chosen = day_names(days), _surprises(days, values), []
    candidates = [(way, name) for way in range(5) for name in np.unique(names[:, way]) if name >= 0]
    members = [np.flatnonzero(names[:, way] == name) for way, name in candidates]

    def score(found: np.ndarray) -> float:
        rest = np.sort(found * np.sign(found.sum()))[:-1]
        return (
            min(rest.mean(), np.median(found) * np.sign(found.sum())) * len(rest) ** 0.5
            if len(rest)
            else 0
        )

    scores = np.array([score(surprises[rows]) for rows in members])
    for number in np.argsort(-scores, kind="stable")[: (scores > LEAST_SCORE).sum()]:
        if score(found := surprises[members[number]]) > LEAST_SCORE:
            chosen.append(candidates[number])
            surprises[members[number]] -= np.median(found)
    return chosen[:MAX_DAYS]


@dataclass(frozen=True)
class Calendar(Column, tag="calendar"):
    """An indicator for each of some days of one time column. A missing time gives zeros."""

    position: int
    clock: Clock | None
    ways: np.ndarray  # among those of ``day_names``
    names: np.ndarray

    @classmethod
    def fit(cls, X: Any, weight: np.ndarray, style: Style) -> None:
        """Return nothing: the days are chosen by the targets."""

    @classmethod
    def selected(
        cls, X: np.ndarray, position: int, clock: Clock | None, values: np.ndarray
    ) -> Self | None:
        """Return the days that stand out in any of some targets, shaped (rows, targets)."""
        has_date = np.isfinite(X[:, position])
        days = np.floor(clock_seconds(X[has_date, position], clock) / DAY)
        days, places, counts = np.unique(days, return_inverse=True, return_counts=True)
        if len(days) < LEAST_DAYS or np.median(np.diff(days)) > 3:
            return None
        means = (np.bincount(places, target) / counts for target in values[has_date].T)
        chosen = sorted({day for target in means for day in _outstanding(days, target)})
        return cls(position, clock, *map(np.array, zip(*chosen, strict=True))) if chosen else None

    @property
    def groups(self) -> np.ndarray:
        return np.full(len(self.names), self.position)

    def transform(self, X: Any) -> Any:
        days = np.floor(clock_seconds(X[:, self.position], self.clock) / DAY)
        return HEIGHT * ((day_names(days)[:, self.ways] == self.names) & (days == days)[:, None])
