"""What a kind of column gives to the encoder."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from .._model.storage import Stored
from .clocks import Clock


def saturated(inputs: Any, low: Any, high: Any, slack: Any) -> Any:
    """Follow inputs closely for two thirds of the slack past a range, then level off."""
    excess = inputs - (inside := inputs.clip(low, high))
    square = (excess / slack) ** 2
    return inside + excess / (1 + square * square) ** 0.25


class Style(NamedTuple):
    """How an estimator wants its inputs."""

    scaling: str
    reshapes: bool  # whether a column may be bent, or must stay linear
    pixels: int = 1  # so many neighbouring columns share their units
    kinds: tuple[str, ...] = ()  # of the columns, unless all are numbers
    clocks: tuple[Clock | None, ...] = ()  # of the same columns
    owners: tuple[int, ...] = ()  # for the same columns, the position of the user's
    series: tuple[int, ...] | None = None  # the columns that name a row's series, if the user says
    is_table: bool = False  # whether the columns are few enough to be looked at one by one
    streams: bool = False  # whether the rows are only a stream's first
    cuts_off: bool = False  # whether to cut off a sparse column's wild cells
    # Gives the rows' targets, and scores of them whose means tell levels apart.
    targets: Callable[[], tuple[np.ndarray, np.ndarray]] | None = None

    def as_numbers(self, positions: np.ndarray) -> "Style":
        """Return the style in which some columns have neither cycles nor a forecast."""
        kinds = ("number" if n in positions else kind for n, kind in enumerate(self.kinds))
        return self._replace(kinds=tuple(kinds))

    def positions(self, kind: str) -> np.ndarray:
        """Return the positions of the columns of a kind."""
        return np.flatnonzero([name == kind for name in self.kinds])


class Column(Stored, ABC):
    """Turns all of the user's columns of one kind into inputs.

    One object serves them all, because a sparse matrix can have millions.
    """

    @classmethod
    @abstractmethod
    def fit(cls, X: Any, weight: np.ndarray, style: Style) -> Self | None:
        """Return the map of the columns of X that are of this kind, or None if none is."""

    @property
    @abstractmethod
    def groups(self) -> np.ndarray:
        """For each input, the position in X of the column that it comes from."""

    @property
    def width(self) -> int:
        """The number of inputs."""
        return len(self.groups)

    @property
    def active(self) -> np.ndarray:
        """For each input, 1 if it has ever varied and 0 if not."""
        return np.ones(self.width)

    @property
    def keeps_sparsity(self) -> bool:
        """Whether a CSR matrix gives a CSR matrix."""
        return False

    @abstractmethod
    def transform(self, X: Any) -> Any:
        """Return the float64 inputs of rows that have all of the user's columns.

        ``to_torch`` runs this on a ``Symbol``, so it must keep to the operations that one records.
        """

    def for_training(self, X: Any, y: np.ndarray) -> Any:
        """Do as ``transform``, but let no row's inputs depend on its own target."""
        return self.transform(X)

    def knows(self, position: int, value: float) -> bool:
        """Tell whether an input stands for a column's level, or with NaN for its gaps."""
        return False

    def consistent(self, X: np.ndarray, unknown: np.ndarray, number: int, count: int) -> np.ndarray:
        """Return one of so many versions of rows, with stand-ins that suit the known cells."""
        return X

    def following(self, X: Any, weight: np.ndarray, settling: bool) -> tuple[Self, np.ndarray]:
        """Return the map after a stream's batch, and which inputs have changed their meaning."""
        return self, np.zeros(self.width, bool)
