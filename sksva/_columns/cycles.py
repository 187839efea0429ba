"""The cycles of a time column: the hour, the weekday and the season. Its trend is a number."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .base import Column, Style
from .clocks import Clock, clock_seconds

DAY = 86_400.0
YEAR = 365.2425 * DAY
# A cycle's period, the step to which times are first rounded down, and its number of harmonics.
# Three harmonics of whole days can give each weekday its own effect.
CYCLES = ((DAY, 1.0, 2), (7 * DAY, DAY, 3), (YEAR, DAY, 2))
REPEATS = 1.5  # periods that the rows must span, or a cycle would only mimic the trend


@dataclass(frozen=True)
class Cycles(Column, tag="cycles"):
    """A sine and a cosine for each harmonic, on its column's clock. A missing time gives zeros."""

    positions: np.ndarray
    periods: np.ndarray
    steps: np.ndarray
    phases: np.ndarray
    clocks: tuple[Clock | None, ...]  # for each distinct position, in rising order

    @classmethod
    def fit(cls, X: Any, weight: np.ndarray, style: Style) -> Self | None:
        inputs = []
        for position in style.positions("time").tolist():
            times = clock_seconds(X[~np.isnan(X[:, position]), position], style.clocks[position])
            for period, step, n_harmonics in CYCLES:
                places = np.unique(np.floor(times / step) * step % period)
                # A stream's first batch cannot show which cycles will come.
                if style.streams or (len(places) > 1 and np.ptp(times) >= REPEATS * period):
                    waves = np.ndindex(n_harmonics, 2)
                    inputs += [
                        (position, period / (k + 1), step, s * math.pi / 2) for k, s in waves
                    ]
        if not inputs:
            return None
        positions, periods, steps, phases = map(np.array, zip(*inputs, strict=True))
        clocks = tuple(style.clocks[position] for position in np.unique(positions))
        return cls(positions, periods, steps, phases, clocks)

    @property
    def groups(self) -> np.ndarray:
        return self.positions

    def transform(self, X: Any) -> np.ndarray:
        columns, places = np.unique(self.positions, return_inverse=True)
        pairs = zip(columns.tolist(), self.clocks, strict=True)
        times = np.stack([clock_seconds(X[:, column], clock) for column, clock in pairs], 1)[
            :, places
        ]
        turns = np.remainder(np.floor(times / self.steps) * self.steps, self.periods) / self.periods
        return np.where(np.isnan(times), 0, np.cos(2 * math.pi * turns - self.phases))
