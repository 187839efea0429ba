"""Running moments of a stream, which a few wild cells cannot upset."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._model.storage import Stored
from .moments import WILD, Moments, quantiles, winsorised

SETTLING_ROWS = 200
MEMORY = 20  # rows over which the share of wild cells is averaged
PERSISTENT = 0.25  # a share beyond which they are no longer wild, but the new normal
COARSENESS = 0.25
FAR = 5.0  # how far a stream's units may drift before they are replaced


def far_from(old: Any, fresh: Any) -> np.ndarray:
    """Tell which columns' fresh centre or scale is far from that in use."""
    shifted = np.abs(fresh.center - old.center) > FAR * old.scale
    return shifted | (fresh.scale > FAR * old.scale) | (fresh.scale < old.scale / FAR)


def recent_share(share: Any, found: np.ndarray, memory: float = MEMORY) -> Any:
    """Update each column's share of recent cells in which something was found."""
    keep = (1 - 1 / memory) ** len(found)
    return keep * share + (1 - keep) * found.mean(axis=0)


def _sketch(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return each column's spread of values, and a last column of equal weights.

    Each column is sorted on its own, which parts a row's cells, and rounded to a fraction of its
    typical deviation. The step is a power of two, so that rounding again changes little.
    """
    count = len(weight)
    cells = quantiles(values.astype(np.float64), weight, (np.arange(count) + 0.5) / count)
    for column in cells.T:
        deviations = np.abs(column - column[count // 2])
        if len(np.unique(column)) > 2:  # two values are the moments' own low and high
            typical = np.quantile(deviations[deviations > 0], 0.5, method="lower")
            step = 2 ** np.floor(np.log2(typical * COARSENESS))
            column[:] = np.round(column / step) * step
    return np.column_stack([cells, np.full(count, weight.mean())])


@dataclass(frozen=True)
class Tracker(Stored, tag="tracker"):
    """The moments so far, and each column's recent share of wild cells.

    Until a stream settles, no moments can tell which cells are wild. So it keeps its ``early``
    cells, as ``_sketch`` leaves them, and judges them all anew at each batch.
    """

    moments: Moments
    wild: np.ndarray
    early: np.ndarray | None = None

    @classmethod
    def start(cls, moments: Moments) -> "Tracker":
        """Return the tracker of rows that have been summarised."""
        return cls(moments, np.zeros_like(moments.mean))

    @classmethod
    def settling(cls, values: np.ndarray, weight: np.ndarray) -> "Tracker":
        """Return the tracker of all of a stream's rows so far."""
        tracker = cls.start(Moments.of(winsorised(values), weight))
        early = _sketch(values, weight) if len(weight) < SETTLING_ROWS else None
        return replace(tracker, early=early)

    def plus(self, values: Any, weight: np.ndarray, guarded: bool) -> "Tracker":
        """Add rows. If ``guarded``, rare cells far from the rest count as only fairly far."""
        if self.early is not None and isinstance(values, np.ndarray):
            values, weight = (
                np.vstack([self.early[:, :-1], values]),
                np.r_[self.early[:, -1], weight],
            )
            return self.settling(values, weight)
        moments, wild = self.moments, self.wild
        if guarded:
            reach = np.where(moments.constant, np.inf, WILD * moments.std)
            clipped = np.clip(values, moments.mean - reach, moments.mean + reach)
            wild = recent_share(wild, clipped != values)
            values = np.where(wild > PERSISTENT, values, clipped)
        return Tracker(moments.merged(Moments.of(values, weight)), wild)
