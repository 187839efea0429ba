"""What each of the user's columns is, and how a table becomes one matrix of numbers.

In that matrix a missing cell is NaN, and a duration is in seconds. So is a time, from 1970, and a
zoned one is an instant. A learned level is its code, from 0. Any other level is a negative whole
number, which its name decides. The inputs of free text follow the last column.
"""

import numbers
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np

from .._model.storage import Stored
from .._parted.frames import is_parted
from .cells import WIDE_INTEGERS, Cells
from .clocks import Clock
from .field import Field
from .words import Words


def as_table(X: Any) -> Any:
    """Return a narwhals frame or a 2-D array, or None for anything else."""
    if isinstance(X, np.ndarray):
        return X if X.ndim == 2 else None
    if is_parted(X) or isinstance(frame := nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError(
            "X is a lazy frame. Load its rows first, with collect() or compute(). Only PBP's fit, "
            "score, and the predictions of means, stds, intervals, quantiles and classes take a "
            "Dask frame as it is."
        )
    return frame if isinstance(frame, nw.DataFrame) else None


def is_numeric(table: Any) -> bool:
    """Tell whether a table's dtypes leave nothing to interpret."""
    if isinstance(table, np.ndarray):
        return table.dtype.kind in "biufc"
    dtypes = table.schema.values()
    return all((d.is_integer() and d not in WIDE_INTEGERS) or d.is_float() for d in dtypes)


def columns_of(table: Any) -> Iterator[Cells]:
    if isinstance(table, np.ndarray):
        return (Cells(f"Column {n}", values) for n, values in enumerate(table.T))
    return map(Cells.of, table.iter_columns())


def _only_row(table: Any) -> tuple[Any, ...]:
    """Return a frame's one row, which is far quicker than its columns, or () if that fails."""
    with suppress(ValueError, NotImplementedError):  # Arrow, on a long integer or a string view
        return () if isinstance(table, np.ndarray) else table.row(0)
    return ()


def _chosen(wanted: Any, table: Any, parameter: str) -> list[bool | None]:
    """Return whether a parameter lists each column. None leaves it open."""
    n_columns, names = table.shape[1], list(getattr(table, "columns", ()))
    if isinstance(wanted, str):
        return [None if names else False] * n_columns
    wanted = [] if wanted is None else list(wanted)
    if wanted and all(isinstance(item, bool | np.bool_) for item in wanted):
        if len(wanted) != n_columns:
            raise ValueError(f"{parameter} has {len(wanted)} flags for {n_columns} columns.")
        return list(map(bool, wanted))
    chosen: list[bool | None] = [False] * n_columns
    for item in wanted:
        position = names.index(item) if isinstance(item, str) and item in names else item
        if not (isinstance(position, numbers.Integral) and 0 <= int(position) < n_columns):
            raise ValueError(
                f"{parameter} has {item!r}, which is no name or position among the "
                f"{n_columns} columns of X."
            )
        chosen[int(position)] = True
    return chosen


@dataclass(frozen=True)
class Schema(Stored, tag="schema"):
    """A field for each column."""

    fields: tuple[Field, ...]
    series: tuple[int, ...] | None = None  # the columns that name a series, unless it is "auto"

    @classmethod
    def of(
        cls, table: Any, categorical_features: Any, text_features: Any = None, series: Any = "auto"
    ) -> "Schema":
        """Return the schema of some training rows. Its words are yet to be learned."""
        has_levels = _chosen(categorical_features, table, "categorical_features")
        is_text = _chosen(text_features, table, "text_features")
        named = [n for n, is_named in enumerate(_chosen(series, table, "series")) if is_named]
        for position in named:
            has_levels[position] = True
        fields = tuple(map(Field.of, columns_of(table), has_levels, is_text))
        return cls(fields, None if isinstance(series, str) else tuple(named))

    @property
    def texts(self) -> dict[int, Words]:
        """The words of each column of free text, by its position."""
        return {n: field.words for n, field in enumerate(self.fields) if field.words}

    @property
    def _added(self) -> list[tuple[int, str]]:
        """For each column of the matrix that free text adds, that text's position and a kind."""
        return [
            (position, kind)
            for position, words in self.texts.items()
            if len(words.scales)
            for kind in (*["score"] * len(words.scales), *words.last_kinds)
        ]

    @property
    def owners(self) -> np.ndarray:
        """For each column of the matrix, the position of the user's."""
        return np.array([*range(len(self.fields)), *(position for position, _ in self._added)])

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kind of each column of the matrix."""
        return *(field.kind for field in self.fields), *(kind for _, kind in self._added)

    @property
    def clocks(self) -> tuple[Clock | None, ...]:
        """For each column, what ``clock_seconds`` needs to turn its cells into a clock's."""
        return tuple(field.cycle_clock for field in self.fields)

    def unwary(self) -> "Schema":
        """Return the schema that warns of no new level."""
        return replace(self, fields=tuple(replace(field, rare=None) for field in self.fields))

    def _paired(self, table: Any) -> Iterator[tuple[Field, Cells]]:
        return zip(self.fields, columns_of(table), strict=True)

    def with_levels(self, table: Any, categorical_features: Any) -> "Schema":
        """Return the schema with the levels that a stream's batch brings."""
        is_declared = not isinstance(categorical_features, str)
        fields = (
            field.continued(cells, is_declared or position in (self.series or ()))
            for position, (field, cells) in enumerate(self._paired(table))
        )
        return replace(self, fields=tuple(fields))

    def read(self, table: Any, warns: bool) -> np.ndarray:
        """Return a table's matrix. If it ``warns``, each column with new levels does so once."""
        matrix, scores = np.empty(table.shape), []
        if len(matrix) == 1 and not self.texts and (row := _only_row(table)):
            values = list(map(Field.at_a_glance, self.fields, row))
            for position, field in enumerate(self.fields):
                if values[position] is None:
                    series = table.get_column(table.columns[position])
                    (values[position],) = field.read(Cells.of(series), warns)
            return np.array([values], np.float64)
        for position, (field, cells) in enumerate(self._paired(table)):
            matrix[:, position] = field.read(cells, warns)
            if field.words and len(field.words.scales):
                scores.append(field.scores(cells, matrix[:, position]))
        return np.hstack([matrix, *scores]) if scores else matrix
