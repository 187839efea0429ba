"""Running moments of a stream, which a few wild cells cannot upset."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._storage import Stored
from .moments import WILD, Moments

MEMORY = 20  # rows over which the share of wild cells is averaged
PERSISTENT = 0.25  # a share beyond which they are no longer wild, but the new normal
FAR = 5.0  # how far a stream's units may drift before they are replaced


def far_from(old: Any, fresh: Any) -> np.ndarray:
    """Tell which columns' fresh centre or scale is far from that in use."""
    shifted = np.abs(fresh.center - old.center) > FAR * old.scale
    return shifted | (fresh.scale > FAR * old.scale) | (fresh.scale < old.scale / FAR)


def recent_share(share: Any, found: np.ndarray, memory: float = MEMORY) -> Any:
    """Update each column's share of recent cells in which something was found."""
    keep = (1 - 1 / memory) ** len(found)
    return keep * share + (1 - keep) * found.mean(axis=0)


@dataclass(frozen=True)
class Tracker(Stored, tag="tracker"):
    """The moments so far, and each column's recent share of wild cells."""

    moments: Moments
    wild: np.ndarray

    @classmethod
    def start(cls, moments: Moments) -> "Tracker":
        """Return the tracker of a stream's first rows."""
        return cls(moments, np.zeros_like(moments.mean))

    def plus(self, values: Any, weight: np.ndarray, guarded: bool) -> "Tracker":
        """Add rows. If ``guarded``, rare cells far from the rest count as only fairly far."""
        moments, wild = self.moments, self.wild
        if guarded:
            reach = np.where(moments.constant, np.inf, WILD * moments.std)
            clipped = np.clip(values, moments.mean - reach, moments.mean + reach)
            wild = recent_share(wild, clipped != values)
            values = np.where(wild > PERSISTENT, values, clipped)
        return Tracker(moments.merged(Moments.of(values, weight)), wild)
