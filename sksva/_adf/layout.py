"""A filter's network, and the layout of its weights' moments in flat vectors."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._kernels.filtering import padded
from .._model.storage import Stored
from .._network.architecture import Architecture


@dataclass(frozen=True)
class Layout(Stored, tag="filter layout"):
    """Widths from inputs to outputs, and how the weights and neurons behave.

    Each layer appends a constant 1 to its inputs and multiplies them by a gain.
    ``weights`` is "gaussian" (PBP), "unit" (EBP's variance of 1) or "binary".
    """

    sizes: tuple[int, ...]
    input_gain: float
    activation: str = "relu"
    weights: str = "gaussian"

    @property
    def gains(self) -> list[float]:
        """Each layer's gain. After the first it is 1 / sqrt(fan-in + 1)."""
        return [self.input_gain, *((size + 1) ** -0.5 for size in self.sizes[1:-1])]

    @cached_property
    def compact(self) -> Architecture:
        """The layout without the kernel's padding, in which fitted moments are kept."""
        return Architecture(self.sizes, self.activation)

    @property
    def _blocks(self) -> list[tuple[int, int]]:
        """The padded shapes in which the kernel wants the layers."""
        later = zip(self.sizes[2:], map(padded, self.sizes[1:-1]), strict=True)
        return [(self.sizes[0] + 1, padded(self.sizes[1])), *later]

    @property
    def size(self) -> int:
        """The length of a padded vector."""
        return sum(map(math.prod, self._blocks))

    def work(self, n_inputs: float) -> float:
        """Return the number of weights that a row with so many non-zeros touches."""
        return self.compact.size - (self.sizes[0] - n_inputs) * self.sizes[1]

    def layers(self, flat: Any) -> list[Any]:
        """Return views shaped (..., fan-in + 1, units) of a padded array or tensor."""
        views, start = [], 0
        for number, shape in enumerate(self._blocks):
            stop = start + math.prod(shape)
            block = flat[..., start:stop].reshape(*flat.shape[:-1], *shape)
            block = block.mT if number else block
            views.append(block[..., : self.sizes[number] + 1, : self.sizes[number + 1]])
            start = stop
        return views

    def unpadded(self, padded: np.ndarray) -> np.ndarray:
        """Return a copy of a padded vector, laid out as ``compact``."""
        return np.concatenate([layer.ravel() for layer in self.layers(padded)])

    def fill(self, padded: np.ndarray, compact: np.ndarray) -> None:
        """Undo ``unpadded``, in place."""
        for layer, source in zip(self.layers(padded), self.compact.layers(compact), strict=True):
            layer[:] = source
