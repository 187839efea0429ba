"""The training rows' range of dates. The network sees no later date: only a forecast does."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._model.storage import Stored


@dataclass(frozen=True)
class DateRange(Stored, tag="present"):
    """Holds one time column between two instants. ``moves`` is 1 for each column that goes along.

    Times that advance together, as an order's and its delivery's do, so keep their differences.
    """

    position: int
    moves: np.ndarray
    first: float
    last: float
    until: float  # training rows had this date or a later one for a placeholder
    longest: float  # the period of the slowest cycle that goes on
    ends: Any = None  # gives each row its series' own last date, if any series ended earlier

    def is_later(self, X: Any) -> Any:
        """Tell which rows lie in their series' future."""
        last = self.last if self.ends is None else self.ends(X)
        return (X[:, self.position] > last) & (X[:, self.position] < self.until)

    def __call__(self, X: Any) -> Any:
        """Return the rows as the frozen model is to see them."""
        times = X[:, self.position]
        held = np.where(self.is_later(X), self.last, times.clip(self.first, self.last))
        return X + np.where(times < self.until, held - times, 0.0)[:, None] * self.moves
