"""The shape of a network, and the layout of its parameters in one flat vector."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .._model.storage import Stored

KERNEL = 3
MAX_BLOCK, BLOCK_ACTIVATIONS = 4096, 2_000_000


@dataclass(frozen=True)
class Architecture(Stored, tag="architecture"):
    """A network's widths, from inputs to outputs.

    Each layer is a matrix with a column per unit and its biases as the last row. The
    likelihood's noise parameters follow the layers. With ``image``, a (height, width),
    ``sizes`` counts channels and the hidden layers are convolutions.
    """

    sizes: tuple[int, ...]
    activation: str
    n_noise: int = 0
    image: tuple[int, int] | None = None

    @property
    def hidden(self) -> tuple[int, ...]:
        """The widths of the hidden layers."""
        return self.sizes[1:-1]

    @cached_property
    def pixels(self) -> list[int]:
        """The number of pixels that enter each layer. Pooling rounds sides up."""
        sides = self.image or (1, 1)
        depths = range(len(self.sizes) - 1)
        return [math.prod(math.ceil(side / 2**d) for side in sides) for d in depths]

    @cached_property
    def spans(self) -> list[int]:
        """The number of consecutive rows that each input unit has in each layer."""
        return [KERNEL**2 if self.image else 1] * len(self.hidden) + self.pixels[-1:]

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """The shape of each layer's matrix."""
        pairs = zip(pairwise(self.sizes), self.spans, strict=True)
        return [(fan_in * span + 1, width) for (fan_in, width), span in pairs]

    @cached_property
    def offsets(self) -> list[int]:
        """Where each layer starts in the flat vector, and where the noise does."""
        return list(accumulate(map(math.prod, self.shapes), initial=0))

    @property
    def n_weights(self) -> int:
        """The number of weights and biases."""
        return self.offsets[-1]

    @property
    def size(self) -> int:
        """The length of the flat vector."""
        return self.n_weights + self.n_noise

    @property
    def work(self) -> int:
        """Multiply-adds in one row's forward pass."""
        repeats = [*self.pixels[:-1], 1]
        return sum(math.prod(s) * r for s, r in zip(self.shapes, repeats, strict=True))

    @property
    def gradient_work(self) -> int:
        """Multiply-adds in one row's gradient: a forward pass, and two products backwards."""
        return 3 * self.work

    @property
    def footprint(self) -> int:
        """The number of activations in one row's forward pass."""
        repeats = [*self.pixels[:-1], 1]
        return sum(w * r for w, r in zip(self.sizes[1:], repeats, strict=True))

    @property
    def block_size(self) -> int:
        """The rows to take at a time in a pass over all, so that activations take little memory."""
        return int(np.clip(BLOCK_ACTIVATIONS // self.footprint, 1, MAX_BLOCK))

    def training_floats(self, batch_size: int) -> int:
        """Return about how many numbers a step holds: weights, their moments, and activations."""
        return 8 * self.size + 6 * batch_size * self.footprint

    def layers(self, flat: Any) -> list[Any]:
        """Return views of each layer in an array or tensor shaped (..., size)."""
        return [
            flat[..., start:stop].reshape(*flat.shape[:-1], *shape)
            for (start, stop), shape in zip(pairwise(self.offsets), self.shapes, strict=True)
        ]

    def noise(self, flat: Any) -> Any:
        """Return a view of the noise parameters, shaped (..., 1, n_noise)."""
        return flat[..., None, self.n_weights :]

    def resized(self, layer: int, width: int) -> "Architecture":
        """Return the architecture with a new width for one hidden layer."""
        sizes = list(self.sizes)
        sizes[layer + 1] = width
        return replace(self, sizes=tuple(sizes))

    def with_inputs(self, count: int) -> "Architecture":
        """Return the architecture with so many inputs."""
        return replace(self, sizes=(count, *self.sizes[1:]))

    def more_inputs(self, flat: np.ndarray, count: int, value: float) -> np.ndarray:
        """Return parameters (..., size) for ``with_inputs(count)``. New weights have a value."""
        n_inputs, width = self.sizes[:2]
        return np.insert(flat, [n_inputs * width] * ((count - n_inputs) * width), value, axis=-1)

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """Return random parameters. The last layer is small, and the noise is zero."""
        flat = np.zeros(self.size, np.float32)
        layers = self.layers(flat)
        for layer, (height, width) in zip(layers, self.shapes, strict=True):
            layer[:] = random_units(height, width, rng)
        layers[-1] *= 0.1
        return flat


def random_units(height: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Return a layer's matrix that keeps standardised inputs near unit variance."""
    return rng.standard_normal((height, width), np.float32) / np.float32(height**0.5)
