"""State that no fit makes any more, and that only predicts as it did when it was saved."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._columns.calendar import civil
from .._columns.cells import Cells
from .._columns.clocks import clock_seconds
from .._columns.cycles import DAY
from .._columns.field import Field
from .._engines.symbols import in_turns, looked_up
from .._model.storage import Stored
from .._terms.base import Moments, Query, Term
from .._terms.forecast import Forecast
from .._terms.levels import Levels
from .._time.states import Ahead, States


@dataclass(frozen=True)
class WallClockField(Field, tag="wall-clock field"):
    """A column of format 3, which read zoned times as its clock showed them."""

    @property
    def cycle_clock(self) -> None:
        return None

    def _on_clock(self, cells: Cells) -> Cells:
        return cells if cells.zone is None else Cells(cells.label, cells.as_times(self.clock))

    def with_levels(self, cells: Cells) -> Field:
        return super().with_levels(self._on_clock(cells))

    def read(self, cells: Cells, warns: bool) -> np.ndarray:
        if self.kind == "level":
            return super().read(self._on_clock(cells), warns)
        self._check_zone(cells)
        return self._on_clock(cells).as_numbers(self.kind)


@dataclass(frozen=True)
class TanhUnits(Stored, tag="tanh units"):
    """The dense block of format 3's exact last layer."""

    positions: np.ndarray
    directions: np.ndarray  # (positions, units)
    phases: np.ndarray

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.phases)

    def features(self, x: Any) -> Any:
        """Return the features of some rows' inputs."""
        return np.tanh(x[:, self.positions] @ self.directions + self.phases)


@dataclass(frozen=True)
class Grids(Stored, tag="grids"):
    """Random cuts, each with the number that it adds to the code of a row above its threshold.

    They are shaped (cuts, grids). A scale uses the first few, and starts from its ``salts``.
    """

    positions: np.ndarray
    thresholds: np.ndarray
    steps: np.ndarray
    depths: np.ndarray
    salts: np.ndarray  # (scales, grids)

    def codes(self, x: Any, grids: slice) -> Any:
        """Return some grids' codes, shaped (rows, scales, grids), as whole float64 numbers."""
        is_above = x[:, self.positions[:, grids]] > self.thresholds[:, grids]
        added = is_above * self.steps[:, grids].astype(np.float64)
        sums = [added[:, :depth].sum(axis=1) for depth in self.depths.tolist()]
        return np.stack(sums, 1) + self.salts[:, grids]


@dataclass(frozen=True)
class HashedCells(Term, tag="cells"):
    """Format 4's weights of random grids' cells, shaped (targets, slots), in whole ``unit``s."""

    grids: Grids
    table: np.ndarray
    unit: float
    limit: float  # of an output

    name = "cells"

    def moments(self, query: Query, centre: Any) -> Moments:
        sums, size = np.zeros(len(self.table)), self.table.shape[1]
        n_cuts, n_grids = self.grids.positions.shape
        for grids in in_turns(query.x, n_grids, 3 * n_cuts):
            codes = self.grids.codes(query.x, grids)
            slots = (codes - size * np.floor(codes / size)).astype(np.int64)
            found = [looked_up(entries, slots).sum(axis=2).sum(axis=1) for entries in self.table]
            sums = sums + np.stack(found, 1)
        return Moments(query.is_past * (self.unit * sums).clip(-self.limit, self.limit))


@dataclass(frozen=True)
class Copies(Term, tag="copies"):
    """Format 4's effect of each row that occurred more than once."""

    rows: Levels

    name = "copies"

    def moments(self, query: Query, centre: Any) -> Moments:
        return Moments(query.is_past * self.rows.moments(query, centre).mean)


@dataclass(frozen=True)
class MonthlyStates(States, tag="monthly states"):
    """Format 4's daily series, with a wave over the month, its first day and its last three."""

    def cycle_features(self, times: Any) -> Any:
        days = np.floor(clock_seconds(times, self.clock) / DAY)
        angle = 2 * np.pi * civil(days)[1] / 31
        ends = [np.where(civil(days + ahead)[1] < 0.5, 1.0, 0.0) for ahead in range(4)]
        months = np.stack([np.cos(angle), np.sin(angle), *ends], 1)
        return np.hstack([super().cycle_features(times), months])


@dataclass(frozen=True)
class FirstForecast(Forecast, tag="first forecast"):
    """Format 4's drift, which took ``spare`` off its own variance and left the noise alone.

    Without a direct layer, calibration scaled its variance by a ``factor``.
    """

    spare: float = 0.0
    factor: Any = 1.0

    def _drifts(self, X: Any) -> list[Ahead]:
        parts = super()._drifts(X)
        return [
            part._replace(
                variance=(part.variance + part.nugget - spare).clip(min=0), nugget=0 * part.nugget
            )
            for part, spare in zip(parts, (0.0, self.spare)[-len(parts) :], strict=True)
        ]

    def moments(self, query: Query, centre: Any) -> Moments:
        drift = super().moments(query, centre)
        return drift._replace(novelty=drift.novelty * self.factor)
