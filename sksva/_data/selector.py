"""One set of held-out rows makes every choice of a fit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .rows import Rows, spaced
from .splits import Splitter

Candidate = TypeVar("Candidate")

MAX_ROWS, HELD_SHARE = 3000, 0.25


@dataclass(frozen=True)
class Selector:
    """The positions of the rows that candidates train on, and of those that judge them."""

    train: np.ndarray
    held: np.ndarray
    weight: np.ndarray  # of the held rows, which adds up to 1

    @classmethod
    def of(cls, data: Rows, splitter: Splitter) -> "Selector":
        """Return a sample of a split. No row is held if the rows cannot be split."""
        share, every = min(MAX_ROWS / len(data), 1), np.arange(len(data))
        (fold,) = splitter.holdout(HELD_SHARE) or [(every, every[:0])]
        train, held = (rows[spaced(len(rows), int(np.ceil(share * len(rows))))] for rows in fold)
        return cls(train, held, data.weight[held] / data.weight[held].sum(dtype=float))

    def best(
        self,
        candidates: Iterable[Candidate],
        losses: Callable[[Candidate], np.ndarray],
        margin: float,
    ) -> Candidate:
        """Go through the candidates, and take each that beats the best so far by a margin.

        ``losses`` gives a candidate's loss on each held row, and the margin is in standard errors.
        """
        best, *others = candidates
        if not (others and len(self.held)):
            return best
        to_beat = losses(best)
        for candidate in others:
            with np.errstate(invalid="ignore"):
                gains = to_beat - (to_try := losses(candidate))
                gain = gains @ self.weight
                wins = gain > margin * np.sqrt((gains - gain) ** 2 @ self.weight**2)
            if wins:
                best, to_beat = candidate, to_try
        return best
