"""Which rows belong together: those with one level of a column, or with the same few numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._columns.field import FEW_LEVELS
from .._data.moments import Moments, filled
from .._data.rows import chunks, spaced
from .._engines.symbols import looked_up
from .._model.storage import Stored
from .._predictive.posterior import fixed_draws

GAP = 7.3  # the scaled value that stands for a missing cell
TOLERANCE = 1e-10  # between one row's keys, summed in different orders
MAX_PAIRS, MAX_SORTED, MAX_COLUMNS = 2000, 100_000, 700
# Of the rows, those that must repeat a value; and of the pairs that agree on one column, those
# that must agree on another, beyond chance.
REPEATED, AGREEING = 0.2, 0.25


@dataclass(frozen=True)
class Key(Stored, tag="key"):
    """A projection of some of the user's columns, which rows share only if those cells agree."""

    positions: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    direction: np.ndarray
    is_level: bool = False  # whether it is made of codes. Any other key reveals cells.

    @classmethod
    def of_level(cls, position: int) -> "Key":
        """Return the key that is a column's code."""
        return cls.of_levels([position])

    @classmethod
    def of_levels(cls, positions: Sequence[int]) -> "Key":
        """Return the key of some columns' codes together, such as a school's and a class's."""
        zeros, direction = np.zeros(len(positions)), fixed_draws(len(positions))
        return cls(np.array(positions), zeros, zeros + 1, direction / direction[0], True)

    @classmethod
    def of_cells(cls, X: np.ndarray, positions: np.ndarray) -> "Key":
        """Return the key of several columns."""
        moments = Moments.of(filled(X[:, positions]), np.ones(len(X)))
        scale = np.where(moments.constant, 1 + moments.size, moments.high / 2 - moments.low / 2)
        return cls(positions, moments.mean, scale, fixed_draws(len(positions)))

    def __call__(self, X: Any) -> Any:
        """Return each row's key."""
        with np.errstate(over="ignore"):
            cells = ((X[:, self.positions] - self.center) / self.scale).clip(-1e12, 1e12)
        return (np.where(np.isnan(cells), GAP, cells) * self.direction).sum(axis=1)

    def groups(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted keys, and each row's place among them."""
        keys = np.concatenate([self(X[part]) for part in chunks(X, X.shape[1])])
        return np.unique(keys, return_inverse=True)


@dataclass(frozen=True)
class Side(Key, tag="side"):
    """Which of two values a numeric column is nearer to, as 0 or 1. The ``center`` lies between."""

    def __call__(self, X: Any) -> Any:
        cells = X[:, int(self.positions[0])]
        return np.where(np.isnan(cells), GAP, np.where(cells > self.center[0], 1.0, 0.0))


def group_labels(keys: tuple[Key, ...], X: np.ndarray) -> np.ndarray:
    """Return each row's group under each key, numbered from 0 and shaped (rows, keys)."""
    return np.array([key.groups(X)[1] for key in keys], np.int64).reshape(-1, len(X)).T


def places_among(known: np.ndarray, keys: Any) -> tuple[Any, Any]:
    """Return each key's place among sorted ones, and whether it is there. It can be exported."""
    low, size = 0 * keys, len(known)
    while size > 1:
        middle = low + size // 2
        is_past = looked_up(known, middle.astype(np.int64)) - keys < TOLERANCE
        low, size = np.where(is_past, middle, low), size - size // 2
    places = low.astype(np.int64)
    return places, np.abs(looked_up(known, places) - keys) < TOLERANCE


def _traits(X: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the numeric columns that repeat together, as one subject's do over its visits."""
    cells = X[np.ix_(spaced(len(X), MAX_SORTED), positions)]
    counts = [np.unique(column, return_counts=True, equal_nan=False)[1] for column in cells.T]
    chance = np.array([count @ (count - 1.0) for count in counts]) / max(
        len(cells) ** 2 - len(cells), 1
    )
    sizes = np.array(list(map(len, counts)))
    sizes[sizes > (1 - REPEATED) * len(cells)] = 0
    if sizes.max(initial=0) <= FEW_LEVELS:
        return positions[:0]
    order = np.argsort(finest := cells[:, sizes.argmax()], kind="stable")
    pairs = np.flatnonzero(finest[order[1:]] == finest[order[:-1]])
    pairs = pairs[spaced(len(pairs), MAX_PAIRS)]
    agree, chosen = cells[order[pairs]] == cells[order[pairs + 1]], np.zeros(len(sizes), bool)
    while len(agree) > FEW_LEVELS:
        beyond = (agree.mean(axis=0) - chance) / (1 - chance + 1e-9) * ~chosen
        if beyond.max() < AGREEING:
            break
        chosen[best := beyond.argmax()] = True
        agree = agree[agree[:, best]]
    return positions[chosen]


def is_nested(key: Key, X: np.ndarray, groups: np.ndarray | None) -> bool:
    """Tell whether each value of a key lies within one of some groups."""
    if groups is None:
        return False
    values, labels = key.groups(X)
    return len(set(zip(labels, groups, strict=True))) == len(values)


def find_subjects(X: np.ndarray, levels: np.ndarray) -> Key | None:
    """Return the key of the numeric columns that part distinct rows into many groups, if any do.

    ``levels`` has the positions of the columns of codes.
    """
    numbers = np.setdiff1d(np.arange(X.shape[1]), levels)
    if len(numbers) > MAX_COLUMNS or len(traits := _traits(X, numbers)) < 2:
        return None
    key = Key.of_cells(X, traits)
    return key if FEW_LEVELS < len(key.groups(X)[0]) < len(X) else None


def find_keys(
    X: np.ndarray, levels: np.ndarray, groups: np.ndarray | None, subjects: Key | None
) -> tuple[Key, ...]:
    """Return the keys that get random effects: columns of many levels, or of the user's groups.

    The ``subjects`` are one too, unless such a column already names them.
    """
    keys = []
    for key in map(Key.of_level, levels.tolist()):
        fewest = 1 if is_nested(key, X, groups) else FEW_LEVELS
        if fewest < len(key.groups(X)[0]) < len(X):
            keys.append(key)
    if subjects and not any(is_nested(key, X, subjects.groups(X)[1]) for key in keys):
        keys.append(subjects)
    return tuple(keys)
