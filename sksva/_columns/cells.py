"""Reads one column of a frame or an array: as numbers, as times, or as the names of levels."""

import datetime
import numbers
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

# A column is taken to be meant as numbers, or as dates, if this share of its cells look so.
MOSTLY = 0.8
_NUMBER = re.compile(
    r"\s*[-\u2212\u2013+(]?[$€£]?\s*[.,]?\d[\d.,'\s]*(e[-+]?\d+)?[-%€)]?\s*", re.IGNORECASE
)
_DATE = re.compile(
    r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|\d{4}-(0\d|1[012])"
    r"|(\d\d?[- ][a-z]{3,9}|[a-z]{3,9} \d\d?,?)[- ]\d{4})([T ].*)?",
    re.IGNORECASE,
)


class CellError(ValueError, TypeError):
    """A cell of the wrong type, for which scikit-learn's callers expect a TypeError."""


def _is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or cell != cell


def _kind_of(cell: Any) -> str | None:
    kinds: dict[str, Any] = {
        "text": str,
        "time": datetime.date | np.datetime64,
        "duration": datetime.timedelta | np.timedelta64,
        "number": numbers.Number | np.bool_,
    }
    return next((kind for kind, types in kinds.items() if isinstance(cell, types)), None)


def _as_number(cell: Any) -> float | None:
    try:
        return float(cell)
    except (ValueError, TypeError):
        return None


def _seconds(values: np.ndarray) -> np.ndarray:
    """Return times since 1970, or durations, alike for every unit. NaT becomes NaN."""
    return values.astype(f"{values.dtype.kind}8[us]").view("m8[us]") / np.timedelta64(1, "s")


def level_name(cell: Any) -> str:
    """Return a level's name, which is the same for 1, 1.0 and True."""
    if _kind_of(cell) != "number":
        return str(cell)
    return str(int(cell)) if float(cell).is_integer() else repr(float(cell))


@dataclass
class Cells:
    """A column's values, and the label by which messages name it."""

    label: str
    values: np.ndarray
    is_category: bool = False
    zone: str | None = None

    @classmethod
    def of(cls, series: Any, zone: str | None) -> "Cells":
        """Read a narwhals series. Zoned times become the clock's in ``zone``, or in their own."""
        dtype, own = series.dtype, None
        if dtype == nw.Datetime and (own := dtype.time_zone):
            series = series.dt.convert_time_zone(zone or own).dt.replace_time_zone(None)
        values = series.to_numpy()
        if values.ndim > 1 or dtype.is_nested():
            values = np.fromiter(series.to_list(), object, len(series))
        return cls(f"Column {series.name!r}", values, dtype in (nw.Categorical, nw.Enum), own)

    @cached_property
    def distinct(self) -> tuple[list[Any], np.ndarray]:
        """The different cells, and each row's place among them, or -1 if it is missing."""
        cells = list(self.values) if self.values.dtype.kind in "mM" else self.values.tolist()
        try:
            present = [cell for cell in dict.fromkeys(cells) if not _is_missing(cell)]
        except TypeError:
            present = [cell for cell in cells if _kind_of(cell) is None and cell is not None]
        for cell in present:
            if _kind_of(cell) is None or getattr(cell, "tzinfo", None):
                raise CellError(
                    f"{self.label} holds {cell!r:.60}, but each cell of this argument must be a "
                    "string, a number or a time. Give lists a column for each part, and zoned "
                    "times a datetime dtype."
                )
        places = {cell: place for place, cell in enumerate(present)}
        return present, np.array([places.get(cell, -1) for cell in cells])

    def _spread(self, values: Any) -> np.ndarray:
        """Return each row's value, given one for each distinct cell."""
        return np.append(np.asarray(values, np.float64), np.nan)[self.distinct[1]]

    def _example(self, bad: Any) -> str:
        row = int((self._spread(bad) == 1).argmax())
        return f"{self.distinct[0][self.distinct[1][row]]!r} at row {row}"

    @property
    def kind(self) -> str | None:
        """One of "number", "time", "duration" and "text", or None if every cell is missing."""
        if self.values.dtype.kind in "biufmM":
            blank = self.values.dtype.kind in "fmM" and np.isnan(self.values).all()
            return (
                None
                if blank
                else {"m": "duration", "M": "time"}.get(self.values.dtype.kind, "number")
            )
        kinds = set(map(_kind_of, self.distinct[0]))
        return kinds.pop() if len(kinds) == 1 else "text" if kinds else None

    def is_numeric_text(self) -> bool:
        """Tell whether all text is numbers. Raise ValueError if most of it is, or is dates."""
        cells = self.distinct[0]
        odd = [_as_number(cell) is None for cell in cells]
        if not any(odd):
            return True
        for pattern, what, remedy in (
            (_DATE, "dates left as text", "Parse them, for example with pandas.to_datetime"),
            (_NUMBER, "numbers, but not all can be read", "Correct such cells or make them NaN"),
        ):
            if np.nanmean(self._spread([bool(pattern.fullmatch(str(c))) for c in cells])) >= MOSTLY:
                raise ValueError(
                    f"{self.label} looks like {what}: it has {self._example(odd)}. {remedy}. If "
                    "they are levels, list the column in categorical_features."
                )
        return False

    def as_numbers(self, kind: str) -> np.ndarray:
        """Return the cells as numbers, or as seconds if they are times or durations."""
        found = self.kind
        if found is None:
            return np.full(len(self.values), np.nan)
        if found != kind and (found, kind) != ("text", "number"):
            raise ValueError(
                f"{self.label} was fitted as a {kind}, but it holds "
                f"{self._example([_kind_of(c) != kind for c in self.distinct[0]])}. "
                "Give it the same dtype."
            )
        if self.values.dtype.kind in "biufmM":
            return self.values.astype(np.float64) if kind == "number" else _seconds(self.values)
        cells = self.distinct[0]
        if kind != "number":
            return self._spread(_seconds(np.array(cells, "M8[us]" if kind == "time" else "m8[us]")))
        values = list(map(_as_number, cells))
        if None in values:
            raise ValueError(
                f"{self.label} must be numbers, but it holds text: "
                f"{self._example([value is None for value in values])}. Correct it or make it NaN. "
                "If the column has levels, list it in categorical_features."
            )
        return self._spread(values)

    def level_counts(self) -> dict[str, int]:
        """Return how often each level occurs."""
        (cells, places), counts = self.distinct, dict[str, int]()
        for cell, count in zip(cells, np.bincount(places + 1)[1:].tolist(), strict=True):
            counts[level_name(cell)] = counts.get(level_name(cell), 0) + count
        return counts

    def as_codes(self, codes: dict[str, int]) -> np.ndarray:
        """Return each row's code, with -1 for a level that has none, and NaN if it is missing."""
        return self._spread([codes.get(level_name(cell), -1) for cell in self.distinct[0]])
