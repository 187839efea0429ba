"""State that no fit makes any more, and that only predicts as it did when it was saved."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._columns.cells import Cells
from .._columns.field import Field
from .._model.storage import Stored
from .._terms.base import Moments, Query, Term
from .._terms.forecast import Forecast
from .._terms.levels import Levels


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
class Copies(Term, tag="copies"):
    """Format 4's effect of each row that occurred more than once."""

    rows: Levels

    name = "copies"

    def moments(self, query: Query, centre: Any) -> Moments:
        return Moments(query.is_past * self.rows.moments(query, centre).mean)


@dataclass(frozen=True)
class ScaledForecast(Forecast, tag="scaled forecast"):
    """Format 4's drift of a model without a direct layer, whose variance calibration scaled."""

    factor: Any = 1.0

    def moments(self, query: Query, centre: Any) -> Moments:
        drift = super().moments(query, centre)
        return drift._replace(novelty=drift.novelty * self.factor)
