"""A level's name, and the hashes that stand for it in a fitted model, which keeps no text.

Pickles hold these hashes, so a change to any function here needs a new format.
"""

import datetime
import numbers
import re
import unicodedata
from typing import Any

import numpy as np
from sklearn.utils import murmurhash3_32

_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.(\d+))?")
_DURATION = re.compile(r"(-?\d+) (milli|micro|nano)seconds")
# As Python and pandas print a duration.
_PRINTED = re.compile(
    r"(?:(-?\d+) days?(?:, | \+?0?(?=\d+:)))?([1-9]?\d):(\d\d):(\d\d)(?:\.(\d{6}))?"
)
_NANOSECONDS = {"milli": 10**6, "micro": 10**3, "nano": 1}


def without_unit(text: str) -> str:
    """Return text, with a time or a duration spelled alike whatever its unit and library."""
    if found := _TIME.fullmatch(text):
        day, time, fraction = found.groups("")
        return f"{day}T{time}.{fraction}".rstrip("0").rstrip(".").removesuffix("T00:00:00")
    if found := _PRINTED.fullmatch(text):
        days, hours, minutes, seconds, rest = map(int, found.groups("0"))
        text = (
            f"{(((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 10**6 + rest} microseconds"
        )
    if found := _DURATION.fullmatch(text):
        seconds, rest = divmod(nanoseconds := int(found[1]) * _NANOSECONDS[found[2]], 10**9)
        return f"{nanoseconds} nanoseconds" if rest else f"{seconds} seconds"
    return text


def level_name(cell: Any) -> str:
    """Return a level's name, which is the same for 1, 1.0 and True, and in every unit of time."""
    if isinstance(cell, datetime.timedelta):
        cell = np.timedelta64(cell)
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell + np.timedelta64(0, "s")  # a coarser unit becomes seconds
    elif isinstance(cell, numbers.Number | np.bool_):
        number: Any = cell
        return str(int(number)) if float(number).is_integer() else repr(float(number))
    elif hasattr(cell, "closed"):  # an interval, whose whole ends may be floats
        left, right = "[" if cell.closed_left else "(", "]" if cell.closed_right else ")"
        return f"{left}{level_name(cell.left)}, {level_name(cell.right)}{right}"
    return without_unit(str(cell))


def plain(name: str) -> str:
    """Return the spelling that ignores case, spaces, and how an accent is encoded."""
    return " ".join(unicodedata.normalize("NFC", name.casefold()).split())


def key(name: str) -> int:
    """Return a name's 64-bit hash: two of MurmurHash3, which ONNX Runtime can compute too."""
    text = name.encode(errors="surrogatepass")
    return murmurhash3_32(text, 1, True) << 32 | murmurhash3_32(text, 0, True)


def unlearned_code(name_key: int) -> int:
    """Return the negative number that stands for a level that has no code of its own."""
    return -1 - name_key % 2**31


def pooled(X: Any, positions: np.ndarray) -> Any:
    """Return a matrix in which every unlearned level of some columns is -1."""
    if not len(positions):
        return X
    X = X.copy()
    X[:, positions] = np.maximum(X[:, positions], -1)
    return X
