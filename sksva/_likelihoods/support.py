"""The values that a likelihood can explain, and what it is told of its targets."""

from typing import NamedTuple

import numpy as np


class Support(NamedTuple):
    """A range of targets, how a message describes it, and the remedy for one outside it."""

    low: float
    high: float
    has_low: bool = True
    text: str = ""
    remedy: str = ""

    def contains(self, y: np.ndarray) -> np.ndarray:
        """Tell which values lie in the range."""
        return ((y >= self.low) if self.has_low else (y > self.low)) & (y <= self.high)


REALS = Support(-np.inf, np.inf)
POSITIVE = Support(
    0.0,
    np.inf,
    False,
    "positive amounts",
    "Use likelihood='hurdle' if zeros occur, or 'auto' for any target.",
)


class Summary(NamedTuple):
    """Each scaled target's statistics. If a stream is still to come, it is not ``complete``."""

    mean: np.ndarray
    std: np.ndarray
    high: np.ndarray
    step: np.ndarray  # in which it was recorded, or zero
    zeros: np.ndarray  # the share of its values
    ones: np.ndarray
    complete: bool = True
