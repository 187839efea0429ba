"""Reads one column of a frame or an array: as numbers, as times, or as the names of levels."""

import datetime
import numbers
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from .clocks import EPOCH, Clock, clock_seconds
from .levels import level_name

WIDE_INTEGERS = (nw.Int128, nw.UInt128)  # which NumPy lacks
_KINDS: dict[str, Any] = {
    "text": str,
    "time": datetime.date | np.datetime64,
    "duration": datetime.timedelta | np.timedelta64 | datetime.time,
    "number": numbers.Number | np.bool_,
}


class CellError(ValueError, TypeError):
    """A cell of the wrong type, for which scikit-learn's callers expect a TypeError."""


def is_missing(cell: Any) -> bool:
    """Tell whether a cell is a gap, as any frame library writes one."""
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or cell != cell


def kind_of(cell: Any) -> str | None:
    """Return "text", "time", "duration" or "number", or None for a cell that cannot be read."""
    known = next((kind for kind, types in _KINDS.items() if isinstance(cell, types)), None)
    return known or {"Period": "time", "Interval": "text"}.get(type(cell).__name__)


def as_number(cell: Any) -> float | None:
    """Return the number that a cell is or spells, if any."""
    try:
        return float(cell)
    except (ValueError, TypeError):
        return None


def _numpy_time(cell: Any) -> Any:
    """Return a period's start, a zoned time in UTC, or a time of day as the time since midnight."""
    cell = getattr(cell, "start_time", cell)
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(EPOCH, cell, datetime.UTC) - EPOCH
    elif getattr(cell, "tzinfo", None):
        cell = cell.astimezone(datetime.UTC).replace(tzinfo=None)
    cell = getattr(cell, "asm8", cell)  # pandas' own scalars have nanoseconds
    return np.datetime64(cell) if kind_of(cell) == "time" else np.timedelta64(cell)


def _seconds(values: np.ndarray) -> np.ndarray:
    """Return times since 1970, or durations, alike for every unit. NaT becomes NaN."""
    whole, second = values.astype(f"{values.dtype.kind}8[us]"), np.timedelta64(1, "s")
    seconds = whole.view("m8[us]") / second
    return seconds + (values - whole) / second if values.dtype == "m8[ns]" else seconds


def _present(series: Any) -> tuple[np.ndarray, datetime.tzinfo | None]:
    """Return the cells of a narwhals series that has no nulls, with any zoned times in UTC."""
    dtype = series.dtype
    if not len(series):
        return np.zeros(0), None
    if dtype == nw.Datetime and dtype.time_zone:
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return utc.to_numpy(), series.head(1).to_list()[0].tzinfo
    if dtype.is_nested() or dtype in (*WIDE_INTEGERS, nw.Time):
        return np.fromiter(series.to_list(), object, len(series)), None
    return series.to_numpy(), None


@dataclass
class Cells:
    """A column's values, and the label by which messages name it.

    Where ``nulls`` is set a value means nothing. With a ``dtype_zone`` the values are in UTC.
    """

    label: str
    values: np.ndarray
    is_category: bool = False
    dtype_zone: datetime.tzinfo | None = None
    nulls: np.ndarray | None = None
    is_string: bool = False  # whether the dtype is text, as it may be though every cell is missing

    @classmethod
    def of(cls, series: Any) -> "Cells":
        """Read a narwhals series. Its nulls are set aside, or they would make integers floats."""
        label, is_category = f"Column {series.name!r}", series.dtype in (nw.Categorical, nw.Enum)
        if not series.null_count():
            values, zone = _present(series)
            return cls(label, values, is_category, zone)
        nulls = series.is_null().to_numpy().astype(bool)
        if series.dtype == nw.String:  # no null changes text, and Arrow cannot filter its views
            is_string = str(getattr(series.to_native(), "dtype", "")) != "object"
            return cls(label, series.to_numpy(), nulls=nulls, is_string=is_string)
        present, zone = _present(series.drop_nulls())
        values = np.zeros(len(series), present.dtype)
        values[~nulls] = present
        return cls(label, values, is_category, zone, nulls)

    @cached_property
    def distinct(self) -> tuple[list[Any], np.ndarray]:
        """The different cells, and each row's place among them, or -1 if it is missing."""
        cells = list(self.values) if self.values.dtype.kind in "mM" else self.values.tolist()
        for row in () if self.nulls is None else np.flatnonzero(self.nulls).tolist():
            cells[row] = None
        try:
            present = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)]
        except TypeError:
            present = [cell for cell in cells if kind_of(cell) is None and cell is not None]
        for cell in () if self.is_category else present:
            if kind_of(cell) is None:
                raise CellError(
                    f"{self.label} holds {cell!r:.60}, but each cell of this argument must be a "
                    "string, a number or a time. Convert it, and give lists a column for each part."
                )
        is_zoned = present and getattr(present[0], "tzinfo", None)
        if is_zoned and any(getattr(cell, "fold", 0) for cell in cells):
            # Python takes both passes through a clock's repeated hour for equal.
            kept = np.array([not is_missing(cell) for cell in cells])
            return [c for c in cells if not is_missing(c)], np.where(kept, kept.cumsum() - 1, -1)
        places = {cell: place for place, cell in enumerate(present)}
        return present, np.array([places.get(cell, -1) for cell in cells])

    def spread(self, values: Any) -> np.ndarray:
        """Return each row's value, given one for each distinct cell. A missing one's is NaN."""
        return np.append(np.asarray(values, np.float64), np.nan)[self.distinct[1]]

    def share(self, chosen: Any) -> float:
        """Return the share of the rows with a cell that have one of some distinct cells."""
        return float(np.nanmean(self.spread(chosen)))

    def example(self, chosen: Any) -> str:
        """Describe the first row that has one of some distinct cells."""
        row = int((self.spread(chosen) == 1).argmax())
        return f"{self.distinct[0][self.distinct[1][row]]!r:.60} at row {row}"

    @cached_property
    def kind(self) -> str | None:
        """One of "number", "time", "duration" and "text", or None if every cell is missing."""
        if self.nulls is not None and self.nulls.all():
            return None
        if (code := self.values.dtype.kind) in "biufmM":
            blank = code in "fmM" and np.isnan(self.values).all()
            return None if blank else {"m": "duration", "M": "time"}.get(code, "number")
        kinds = {kind_of(cell) or "text" for cell in self.distinct[0]}
        return kinds.pop() if len(kinds) == 1 else "text" if kinds else None

    @cached_property
    def zone(self) -> datetime.tzinfo | None:
        """The zone of the dtype, or that of the first cell."""
        if self.values.dtype != object or self.kind != "time":
            return self.dtype_zone
        zones = [getattr(cell, "tzinfo", None) for cell in self.distinct[0]]
        if any(zones) and not all(zones):
            raise CellError(
                f"{self.label} mixes zoned times with {self.example([not z for z in zones])}. "
                "Give every time a zone, or none."
            )
        return zones[0]

    def as_times(self, clock: Clock | None = None) -> np.ndarray:
        """Return times as a clock shows them, by default their own. A gap is NaT."""
        clock = clock or (None if self.zone is None else Clock.of(self.zone))
        return np.round(1e6 * clock_seconds(self.as_numbers("time"), clock)).astype("M8[us]")

    def as_numbers(self, kind: str) -> np.ndarray:
        """Return the cells as numbers, or as seconds if they are times or durations."""
        if (found := self.kind) is None:
            return np.full(len(self.values), np.nan)
        if found != kind and (found, kind) != ("text", "number"):
            raise ValueError(
                f"{self.label} was fitted as a {kind}, but it holds "
                f"{self.example([kind_of(cell) != kind for cell in self.distinct[0]])}. "
                "Give it the same dtype."
            )
        if self.values.dtype.kind in "biufmM":
            plain = self.values.astype(np.float64) if kind == "number" else _seconds(self.values)
            return plain if self.nulls is None else np.where(self.nulls, np.nan, plain)
        cells = self.distinct[0]
        if kind != "number":
            return self.spread(_seconds(np.array(list(map(_numpy_time, cells)))))
        values = list(map(as_number, cells))
        if None in values:
            raise ValueError(
                f"{self.label} must be numbers, but it holds text: "
                f"{self.example([value is None for value in values])}. Correct it or make it NaN. "
                "If the column has levels, list it in categorical_features, or if it has words, "
                "in text_features."
            )
        return self.spread(values)

    @cached_property
    def names(self) -> list[str]:
        """Each distinct cell's name as a level. A zoned time's is that of its instant."""
        cells = self.distinct[0]
        zoned = self.zone is not None and self.values.dtype == object
        return list(map(level_name, map(_numpy_time, cells) if zoned else cells))

    @property
    def aliases(self) -> list[tuple[str, str]]:
        """The text and the name of each level, such as a time, whose name is not its text."""
        cells = self.distinct[0]
        if self.values.dtype.kind in "mM":  # as Python prints them
            cells = np.array(cells, f"{self.values.dtype.kind}8[us]").tolist()
        pairs = zip(cells, self.names, strict=True)
        return [(str(c), name) for c, name in pairs if kind_of(c) != "number" and str(c) != name]

    @cached_property
    def level_counts(self) -> Counter[str]:
        """How often each level occurs."""
        counts = Counter[str]()
        rows = np.bincount(self.distinct[1] + 1)[1:].tolist()
        for name, count in zip(self.names, rows, strict=True):
            counts[name] += count
        return counts
