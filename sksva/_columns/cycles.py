"""The cycles of a time column: the hour, the weekday and the season. Its trend is a number."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from .._engines.modules import WithArrays
from .base import Column, Style

DAY = 86_400.0
# A cycle's period, the step to which times are first rounded down, and its number of harmonics.
# Three harmonics of whole days can give each weekday its own effect.
CYCLES = ((DAY, 1.0, 2), (7 * DAY, DAY, 3), (365.2425 * DAY, DAY, 2))
REPEATS = 1.5  # periods that the rows must span, or a cycle would only mimic the trend


def _waves(times: Any, periods: Any, steps: Any, phases: Any, xp: Any) -> Any:
    turns = xp.remainder(xp.floor(times / steps) * steps, periods) / periods
    return xp.nan_to_num(xp.cos(2 * math.pi * turns - phases))


@dataclass(frozen=True)
class Cycles(Column, tag="cycles"):
    """A sine and a cosine for each harmonic. A missing time gives zeros."""

    positions: np.ndarray
    periods: np.ndarray
    steps: np.ndarray
    phases: np.ndarray

    @classmethod
    def fit(cls, X: Any, weight: np.ndarray, style: Style) -> Self | None:
        inputs = []
        for position in style.positions("time").tolist():
            times = X[~np.isnan(X[:, position]), position]
            for period, step, n_harmonics in CYCLES:
                places = np.unique(np.floor(times / step) * step % period)
                # A stream's first batch cannot show which cycles will come.
                if style.streams or (len(places) > 1 and np.ptp(times) >= REPEATS * period):
                    waves = np.ndindex(n_harmonics, 2)
                    inputs += [
                        (position, period / (k + 1), step, s * math.pi / 2) for k, s in waves
                    ]
        return cls(*map(np.array, zip(*inputs, strict=True))) if inputs else None

    @property
    def groups(self) -> np.ndarray:
        return self.positions

    def transform(self, X: Any) -> np.ndarray:
        return _waves(X[:, self.positions], self.periods, self.steps, self.phases, np)

    def module(self) -> nn.Module:
        return _Module(**{name: getattr(self, name) for name in self.__dataclass_fields__})


class _Module(WithArrays):
    def forward(self, x: Tensor) -> Tensor:
        return _waves(
            x.index_select(1, self.positions), self.periods, self.steps, self.phases, torch
        )
