"""Validated rows in the user's units, and their way to scaled ones."""

from typing import Any, NamedTuple

import numpy as np

from .._columns.encoder import Encoder
from .._data.rows import Rows
from .._data.splits import only_columns
from .._data.targets import TargetScaler


class Checked(NamedTuple):
    """Validated rows. Labels are class numbers."""

    X: Any
    y: np.ndarray
    weight: np.ndarray

    def take(self, index: np.ndarray) -> "Checked":
        """Return some of the rows."""
        parts: list[Any] = [None if part is None else part[index] for part in self]
        return Checked(*parts)

    def weighted(self, name: str = "sample_weight") -> "Checked":
        """Return the rows whose weight is not zero."""
        kept = self.weight > 0
        if not kept.any():
            raise ValueError(f"Every {name} is zero. Give some row a positive weight.")
        return self if kept.all() else self.take(kept)

    def scaled(self, encoder: Encoder, targets: TargetScaler) -> Rows:
        """Return the rows as a network sees them."""
        y = targets.transform(self.y).astype(np.float32, "C")
        data = Rows(encoder.for_training(self.X), y, self.weight.astype(np.float32))
        return data if encoder.kept is None else only_columns(data, encoder.kept)
