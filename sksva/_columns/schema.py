"""What each of the user's columns is, and how a table becomes one matrix of numbers.

In that matrix a missing cell is NaN, a time or a duration is in seconds, and a level is its
position in its column's list, or -1.
"""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from .._storage import Stored
from .._warnings import warn
from .cells import Cells

FEW_LEVELS = 32  # with more, a level that occurs once is as good as unknown
MAX_STREAMED_LEVELS = 256  # a stream adds no level to a column that has so many
PLAIN_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}


def _plain(level: str) -> str:
    return " ".join(level.casefold().split())


@dataclass(frozen=True)
class Field(Stored, tag="field"):
    """A column's kind: "number", "time", "duration" or "level"."""

    kind: str
    levels: tuple[str, ...] = ()
    zone: str | None = None

    @classmethod
    def of(cls, cells: Cells, has_levels: bool | None) -> "Field":
        """Return a column's field. Unless the user has said, its cells tell if it has levels."""
        kind = cells.kind
        if has_levels is None and kind == "text":
            has_levels = not cells.is_numeric_text()
        elif has_levels is None:
            has_levels = cells.is_category
        if has_levels:
            return cls("level").with_levels(cells)
        return cls(kind if kind in ("time", "duration") else "number", zone=cells.zone)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    def with_levels(self, cells: Cells) -> "Field":
        """Return the field with the levels that some cells add to it."""
        counts = {k: n for k, n in cells.level_counts().items() if k not in self._codes}
        least = 1 if len(self.levels) + len(counts) <= FEW_LEVELS else 2
        new = sorted(level for level, count in counts.items() if count >= least)
        spellings = {_plain(level): level for level in self.levels}
        for level in sorted(counts):
            if (other := spellings.setdefault(_plain(level), level)) != level:
                warn(
                    f"{cells.label} has the levels {other!r} and {level!r}, which differ only in "
                    "case or spaces. They are kept apart: if they are one, spell them alike."
                )
                break
        new = new[: max(MAX_STREAMED_LEVELS - len(self.levels), 0)] if self.levels else new
        return replace(self, levels=(*self.levels, *new))

    def at_a_glance(self, cell: Any) -> float | None:
        """Return a cell's number, or None unless it is a plain number or a known level's text."""
        if self.kind == "level" and type(cell) is str:
            return self._codes.get(cell)
        if type(cell) in PLAIN_NUMBERS and (self.kind == "number" or cell != cell):
            return float(cell)
        return None

    def read(self, cells: Cells, warns: bool) -> np.ndarray:
        """Return a column's numbers."""
        if self.kind != "level":
            if cells.kind == self.kind == "time" and (cells.zone is None) != (self.zone is None):
                raise ValueError(
                    f"{cells.label} has the time zone {cells.zone}, but it was fitted with "
                    f"{self.zone}. Give it a zone in both places, or in neither."
                )
            return cells.as_numbers(self.kind)
        codes = cells.as_codes(self._codes)
        if warns and self.levels and (codes == -1).any():
            new = [level for level in cells.level_counts() if level not in self._codes]
            known = {_plain(level): level for level in self.levels}
            like = next((level for level in new if _plain(level) in known), None)
            hint = (
                ""
                if like is None
                else f" {like!r} differs from {known[_plain(like)]!r} only in case or spaces."
            )
            warn(
                f"{cells.label} has levels that the model has not learned, such as {new[0]!r}. "
                f"Their rows are averaged over known levels, with more doubt.{hint}"
            )
        return codes


def as_table(X: Any) -> Any:
    """Return a narwhals frame or a 2-D array, or None for anything else."""
    if isinstance(X, np.ndarray):
        return X if X.ndim == 2 else None
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def is_numeric(table: Any) -> bool:
    """Tell whether a table's dtypes leave nothing to interpret."""
    if isinstance(table, np.ndarray):
        return table.dtype.kind in "biufc"
    return all(dtype.is_integer() or dtype.is_float() for dtype in table.schema.values())


def _columns(table: Any, zones: list[str | None]) -> Iterator[Cells]:
    if isinstance(table, np.ndarray):
        return (Cells(f"Column {n}", values) for n, values in enumerate(table.T))
    return map(Cells.of, table.iter_columns(), zones)


def _chosen(wanted: Any, table: Any) -> list[bool | None]:
    """Return whether ``categorical_features`` gives each column levels. None leaves it open."""
    n_columns, names = table.shape[1], list(getattr(table, "columns", ()))
    if isinstance(wanted, str):
        return [None if names else False] * n_columns
    wanted = [] if wanted is None else list(wanted)
    if wanted and all(isinstance(item, bool | np.bool_) for item in wanted):
        if len(wanted) != n_columns:
            raise ValueError(
                f"categorical_features has {len(wanted)} flags for {n_columns} columns."
            )
        return list(map(bool, wanted))
    chosen: list[bool | None] = [False] * n_columns
    for item in wanted:
        position = names.index(item) if isinstance(item, str) and item in names else item
        if not (isinstance(position, numbers.Integral) and 0 <= int(position) < n_columns):
            raise ValueError(
                f"categorical_features has {item!r}, which is no name or position among the "
                f"{n_columns} columns of X."
            )
        chosen[int(position)] = True
    return chosen


@dataclass(frozen=True)
class Schema(Stored, tag="schema"):
    """A field for each column."""

    fields: tuple[Field, ...]

    @classmethod
    def of(cls, table: Any, categorical_features: Any) -> "Schema":
        """Return the schema of some training rows."""
        chosen = _chosen(categorical_features, table)
        return cls(tuple(map(Field.of, _columns(table, [None] * len(chosen)), chosen)))

    def _paired(self, table: Any) -> Iterator[tuple[Field, Cells]]:
        return zip(self.fields, _columns(table, [f.zone for f in self.fields]), strict=True)

    def with_levels(self, table: Any) -> "Schema":
        """Return the schema with the levels that a stream's batch brings."""
        pairs = self._paired(table)
        return Schema(tuple(f.with_levels(cells) if f.kind == "level" else f for f, cells in pairs))

    def read(self, table: Any, warns: bool) -> np.ndarray:
        """Return a table's matrix. If it ``warns``, each column with new levels does so once."""
        matrix = np.empty(table.shape)
        if len(matrix) == 1 and not isinstance(table, np.ndarray):
            # Taking a frame apart into columns costs more than a row's prediction.
            values = list(map(Field.at_a_glance, self.fields, table.row(0)))
            for position, field in enumerate(self.fields):
                if values[position] is None:
                    series = table.get_column(table.columns[position])
                    (values[position],) = field.read(Cells.of(series, field.zone), warns)
            return np.array([values], np.float64)
        for position, (field, cells) in enumerate(self._paired(table)):
            matrix[:, position] = field.read(cells, warns)
        return matrix
