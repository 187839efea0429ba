"""The user's rows, as explanations rearrange them."""

import numbers
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from .._columns.cells import Cells
from .._columns.schema import as_table

_MAX_COLUMNS = 2000


def _common(first: Any, second: Any) -> Any:
    """Return a dtype that holds the cells of two others."""
    if first.is_numeric() and second.is_numeric():
        return nw.Float64
    return nw.String if first in (nw.Categorical, nw.Enum) else first


class Table:
    """Some of the user's rows, whose cells can be moved between rows without changing type."""

    def __init__(self, X: Any, name: str = "X") -> None:
        if np.shape(X)[1:] > (_MAX_COLUMNS,):
            raise ValueError(
                f"{name} has {np.shape(X)[1]:,} columns; the limit is {_MAX_COLUMNS:,}."
            )
        self._sparse = sparse.issparse(X)
        self._all = sparse.csr_array(X) if self._sparse else as_table(X)
        if self._all is None:
            self._all = as_table(np.array(X, object if np.asarray(X).dtype.kind == "U" else None))
        if self._all is None or 0 in self._all.shape:
            raise ValueError(
                f"{name} is empty, or no table of rows and columns: its shape is {np.shape(X)}."
            )
        self._framed, self.n_rows = isinstance(self._all, nw.DataFrame), self._all.shape[0]
        self.names = list(getattr(self._all, "columns", range(self._all.shape[1])))

    def above(self, other: "Table") -> "Table":
        """Return these rows, and then those of a table with the same columns."""
        if self._framed:
            casts = [
                nw.col(name).cast(_common(dtype, theirs))
                for name, dtype in self._all.schema.items()
                if dtype != (theirs := other._all.schema[name])
                and not self._all.implementation.is_pandas_like()  # which finds one itself
            ]
            parts = (
                table._all.with_columns(casts) if casts else table._all for table in (self, other)
            )
            return Table(nw.concat(parts).to_native())
        return Table((sparse.vstack if self._sparse else np.vstack)([self._all, other._all]))

    def is_like(self, other: "Table") -> bool:
        """Tell whether another table is of this type, with these columns."""
        kinds = (
            type(table._all.to_native() if table._framed else table._all) for table in (self, other)
        )
        return self.names == other.names and len(set(kinds)) == 1

    def position(self, feature: Any) -> int:
        if isinstance(feature, str) and feature in self.names:
            return self.names.index(feature)
        if isinstance(feature, numbers.Integral) and 0 <= int(feature) < len(self.names):
            return int(feature)
        raise ValueError(
            f"features has {feature!r}, which is no name or position of a column of X."
        )

    def column(self, position: int) -> Cells:
        if self._framed:
            return Cells.of(self._all.get_column(self.names[position]))
        values = self._all[:, [position]]
        return Cells("", (values.toarray() if self._sparse else values)[:, 0])

    def rows(self, rows: np.ndarray, sources: dict[int, np.ndarray]) -> Any:
        """Return some rows, with the cells of some columns taken from other rows."""
        if self._framed:
            names = {self.names[position]: source for position, source in sources.items()}
            moved = (self._all.get_column(name)[source] for name, source in names.items())
            part = nw.maybe_reset_index(self._all[rows])
            return part.with_columns(*map(nw.maybe_reset_index, moved)).to_native()
        part = self._all[rows].toarray() if self._sparse else self._all[rows]
        for position, source in sources.items():
            part[:, position] = self.column(position).values[source]
        return sparse.csr_array(part) if self._sparse else part
