"""The units in which a network sees the targets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._storage import Stored
from .moments import Moments, quantiles
from .tracking import far_from


@dataclass(frozen=True)
class TargetScaler(Stored, tag="target scaler"):
    """Maps y to (y - center) / scale. Amounts that run downwards have a negative scale.

    ``seen`` is the range of the training targets. An automatic likelihood is ``lenient``, and calls
    no target impossible, but it keeps predictions within any ``bounds``. Both ranges are shaped
    (2, targets).
    """

    center: np.ndarray
    scale: np.ndarray
    seen: np.ndarray | None = None
    bounds: np.ndarray | None = None
    lenient: bool = False

    @property
    def falls(self) -> bool:
        """Whether a larger target is a smaller scaled one."""
        return bool(self.scale[0] < 0)

    def including(self, y: np.ndarray) -> "TargetScaler":
        """Return the scaler once it has also seen these targets, which may break a bound."""
        ends, seen, bounds = np.stack([y.min(axis=0), y.max(axis=0)]), self.seen, self.bounds
        if seen is not None:
            seen = np.stack([np.minimum(seen[0], ends[0]), np.maximum(seen[1], ends[1])])
        if bounds is not None:
            bounds = np.where(
                [ends[0] < bounds[0], ends[1] > bounds[1]], [[-np.inf], [np.inf]], bounds
            )
        return replace(self, seen=seen, bounds=bounds)

    @classmethod
    def identity(cls, n_targets: int) -> "TargetScaler":
        """Return the scaler that changes nothing."""
        return cls(np.zeros(n_targets), np.ones(n_targets))

    @classmethod
    def from_moments(cls, moments: Moments, doubt: float) -> "TargetScaler":
        """Standardise. A constant target's scale is ``doubt`` times its size."""
        fallback = doubt * np.where(moments.size > 0, moments.size, 1)
        return cls(moments.mean, np.where(moments.constant, fallback, moments.std))

    def robust(self, y: np.ndarray, weight: np.ndarray) -> "TargetScaler":
        """Return the scaler of the targets clipped to their central 90%."""
        bulk = Moments.of(y.clip(*quantiles(y, weight, np.array([0.05, 0.95]))), weight)
        return TargetScaler(bulk.mean, np.where(bulk.constant, self.scale, bulk.std))

    def far_from(self, fresh: "TargetScaler") -> bool:
        """Tell whether a stream's fresh units have moved far from these."""
        return bool(far_from(self, fresh).any())

    def transform(self, y: Any) -> np.ndarray:
        """Scale targets."""
        return (y - self.center) / self.scale
