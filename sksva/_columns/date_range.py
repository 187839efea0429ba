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

    def is_later(self, X: Any) -> Any:
        """Tell which rows lie in the future."""
        return (X[:, self.position] > self.last) & (X[:, self.position] < self.until)

    def __call__(self, X: Any) -> Any:
        """Return the rows as the frozen model is to see them."""
        times = X[:, self.position : self.position + 1]
        return (
            X
            + np.where(times < self.until, times.clip(self.first, self.last) - times, 0.0)
            * self.moves
        )
