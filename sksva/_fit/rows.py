"""The user's rows: as given, validated, and on their way to scaled ones."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._columns.encoder import Encoder
from .._data.rows import Rows, spaced
from .._data.targets import TargetScaler

LARGEST = 1e12  # weight


class Given(NamedTuple):
    """The arguments that have a value per row. ``suffix`` ends each one's name."""

    X: Any
    y: Any
    weight: Any = None
    exposure: Any = None
    upper: Any = None
    suffix: str = ""
    streams: bool = False
    classes: Any = None  # every label that a stream can hold
    is_training: bool = True  # and not held-out rows or one partition, which may lack a class

    @property
    def per_row(self) -> dict[str, Any]:
        """The arguments that go with the rows of X, by the user's names for them."""
        names = ("y", "sample_weight", "exposure", "y_upper")
        values = (self.y, self.weight, self.exposure, self.upper)
        return {name + self.suffix: value for name, value in zip(names, values, strict=True)}


def log_exposure(exposure: np.ndarray, n_targets: int) -> np.ndarray:
    """Return the offset of each row's log rates."""
    return np.log(np.maximum(exposure, 1e-30))[:, None].repeat(n_targets, axis=1)


class Checked(NamedTuple):
    """Validated rows in the user's units. Labels are class numbers."""

    X: Any
    y: np.ndarray
    weight: np.ndarray
    exposure: np.ndarray | None = None
    upper: np.ndarray | None = None
    copies: np.ndarray | None = None  # a label that copies of a row share

    @property
    def typical(self) -> np.ndarray:
        """The targets, with a censored one's middle or its finite end in its place."""
        if self.upper is None:
            return self.y
        low = np.where(np.isfinite(self.y), self.y, self.upper)
        return low / 2 + np.where(np.isfinite(self.upper), self.upper, low) / 2

    @property
    def offset(self) -> np.ndarray | None:
        """What the exposure adds to the log rates."""
        return None if self.exposure is None else log_exposure(self.exposure, self.y.shape[1])

    def take(self, index: np.ndarray) -> "Checked":
        """Return some of the rows."""
        parts: list[Any] = [None if part is None else part[index] for part in self]
        return Checked(*parts)

    def at_most(self, count: int) -> "Checked":
        """Return evenly spaced rows, weighted up to stand for all of them."""
        some = self.take(spaced(len(self.y), count))
        return some._replace(weight=some.weight * (self.weight.sum() / some.weight.sum()))

    def weighted(self, name: str = "sample_weight") -> "Checked":
        """Return the rows whose weight is not zero."""
        kept = self.weight > 0
        if not kept.any():
            raise ValueError(f"Every {name} is zero. Give some row a positive weight.")
        return self if kept.all() else self.take(kept)

    def with_inputs(self, inputs: Any, targets: TargetScaler) -> Rows:
        """Return the scaled rows, given their encoded columns."""
        y = targets.transform(self.y)
        upper = None if self.upper is None else targets.transform(self.upper)
        if upper is not None and targets.falls:
            y, upper = upper, y
        parts: list[Any] = [
            None if part is None else part.astype(np.float32, "C")
            for part in (y, self.weight, None, upper, self.offset)
        ]
        return replace(Rows(inputs, *parts), hashes=self.copies)

    def scaled(self, encoder: Encoder, targets: TargetScaler) -> Rows:
        """Return the rows as a network sees them."""
        return self.with_inputs(encoder.for_training(self.X, self.y), targets)


def check_size(weight: np.ndarray, seen: float = 0.0) -> np.ndarray:
    """Return positive weights that count observations, unless float32 cannot work with them."""
    if not (weight.max() <= LARGEST and weight.sum() + seen >= 1 / LARGEST):
        raise ValueError(
            f"sample_weight ranges from {weight.min():.3g} to {weight.max():.3g}. Here weights "
            f"count observations, so the largest must lie from {1 / LARGEST:g} to {LARGEST:g}. "
            "Divide them by their mean."
        )
    return weight
