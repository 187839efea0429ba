"""The units in which a network sees the targets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._model.storage import Stored
from .moments import Moments, quantiles
from .tracking import far_from

HORIZON = 10.0  # times the longest time that was seen


@dataclass(frozen=True)
class TargetScaler(Stored, tag="target scaler"):
    """Maps y to (y - center) / scale. Amounts that run downwards have a negative scale.

    ``seen`` is the range of the training targets. An automatic likelihood is ``lenient``, and calls
    no target impossible, but it keeps predictions within any ``bounds``. Both ranges are shaped
    (2, targets). Right-censored amounts say nothing of the far tail, which would decide their
    moments. So those count a lifetime only up to the ``horizon``.
    """

    center: np.ndarray
    scale: np.ndarray
    seen: np.ndarray | None = None
    bounds: np.ndarray | None = None
    lenient: bool = False
    horizon: np.ndarray | None = None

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
        horizon = None if self.horizon is None else np.maximum(self.horizon, HORIZON * ends[1])
        return replace(self, seen=seen, bounds=bounds, horizon=horizon)

    @classmethod
    def identity(cls, n_targets: int) -> "TargetScaler":
        """Return the scaler that changes nothing."""
        return cls(np.zeros(n_targets), np.ones(n_targets))

    @classmethod
    def from_moments(cls, moments: Moments, constant_scale: float) -> "TargetScaler":
        """Standardise. A constant target's scale is ``constant_scale`` times its size."""
        fallback = constant_scale * np.where(moments.size > 0, moments.size, 1)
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
