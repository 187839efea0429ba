"""The units in which a network sees the targets."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._storage import Stored
from .moments import Moments, quantiles
from .tracking import far_from


@dataclass(frozen=True)
class TargetScaler(Stored, tag="target scaler"):
    """Maps y to (y - center) / scale."""

    center: np.ndarray
    scale: np.ndarray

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
