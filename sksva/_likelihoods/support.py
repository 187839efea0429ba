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
    values: np.ndarray | None = None  # the only ones in the range, if they are few

    def contains(self, y: np.ndarray) -> np.ndarray:
        """Tell which values lie in the range."""
        if self.values is not None:
            return np.isin(y, self.values)
        return ((y >= self.low) if self.has_low else (y > self.low)) & (y <= self.high)

    def reaches(self, y: np.ndarray, upper: np.ndarray | None) -> np.ndarray:
        """Tell which targets lie in the range or, if they are censored, may do so."""
        if upper is None:
            return self.contains(y)
        return np.where(upper > y, (upper > self.low) & (y < self.high), self.contains(y))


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
    rows: tuple[np.ndarray, np.ndarray] | None = None  # the targets themselves, and their weights

    def between_atoms(self, at_one: bool) -> "Summary":
        """Return the summary of the values that are not 0, nor perhaps 1."""
        ones = self.ones * at_one
        share = np.maximum(1 - self.zeros - ones, 1e-12 if self.complete else 0.2)
        mean, square = (self.mean - ones) / share, (self.std**2 + self.mean**2 - ones) / share
        return self._replace(mean=mean, std=np.sqrt(np.maximum(square - mean**2, 0)))
