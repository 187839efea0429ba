"""The predictive distribution of several labels a row."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from .classes import ClassDistribution


class LabelDistribution(ClassDistribution):
    """A probability for each label of each row. Given a row, its labels are independent."""

    @classmethod
    def _join(cls, parts: Sequence[Self]) -> Self:
        names = "_log_mean", "_spread", "_noise"
        arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in names)
        return cls(parts[0].classes, *arrays)

    def _shown(self, values: np.ndarray) -> np.ndarray:
        return values[..., 1]

    def _sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        chances = self.mean()[..., None]
        return (rng.random((*chances.shape[:2], n_samples)) < chances).astype(np.int64)

    def entropy(self, kind: str = "total") -> np.ndarray:
        """Return an entropy in nats, summed over the labels."""
        return super().entropy(kind).sum(axis=1)

    def log_prob(self, y: Any) -> np.ndarray:
        """Return the log probability of all of each row's labels together."""
        y = np.asarray(y.toarray() if sparse.issparse(y) else y, np.float64)
        if y.shape != self._noise.shape or not np.isin(y, (0, 1)).all():
            raise ValueError(
                f"y must hold a 0 or 1 for each of {len(self)} rows and {len(self.classes)} labels;"
                f" got shape {y.shape}. The distribution's `rows` attribute says which rows."
            )
        return np.where(y > 0, self._log_mean[..., 1], self._log_mean[..., 0]).sum(axis=1)
