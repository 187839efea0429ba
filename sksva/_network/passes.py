"""Forward and backward passes on PyTorch.

The backward pass is written out because autograd costs several times as much per step
on small networks. Dense layers take leading axes, such as chains, in their weights.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .._data.batches import SparseBatch
from .activations import ACTIVATIONS
from .architecture import KERNEL, Architecture


class Dropout(NamedTuple):
    """The share of hidden outputs to drop, and the source of the choice."""

    rate: float
    generator: torch.Generator


class Record(NamedTuple):
    """What the backward pass needs of a layer."""

    inputs: Any
    slope: Tensor | None = None  # of the activation and dropout
    pooling: tuple[Tensor, Tensor] | None = None  # the pool's input and its choices


def like(layer: Any, x: Any) -> Any:
    """Return a tensor or an array in the precision of another."""
    return layer.to(x.dtype) if isinstance(layer, Tensor) else layer.astype(x.dtype, copy=False)


def affine(x: Any, layer: Any) -> Any:
    """Apply a dense layer, in the precision of the inputs. NumPy arrays will do too."""
    if isinstance(x, SparseBatch):
        return x.times(layer).add_(layer[..., -1:, :])
    layer = like(layer, x)
    z = x @ layer[..., :-1, :]
    z += layer[..., -1:, :]
    return z


def shifted(network: Architecture, x: Any, shift: Tensor) -> Tensor:
    """Move images, given as flat rows, down and right by two numbers of pixels.

    Their edges fill the gaps.
    """
    assert network.image
    rows, columns = (
        (torch.arange(side, device=x.device) - pixels).clamp(0, side - 1)
        for side, pixels in zip(network.image, shift, strict=True)
    )
    sources = (rows[:, None] * len(columns) + columns).ravel()
    return x.reshape(-1, len(sources)).index_select(1, sources).view_as(x)


def _filters(layer: Tensor) -> Tensor:
    filters = layer[:-1].T.reshape(layer.shape[1], -1, KERNEL, KERNEL)
    return filters.clone(memory_format=torch.channels_last)


def forward(
    architecture: Architecture,
    weights: Tensor,
    x: Any,
    dropout: Dropout | None = None,
    *,
    slopes: bool = False,
) -> tuple[Tensor, list[Record]]:
    """Return the outputs and a record of each layer. ``backward`` needs ``slopes``."""
    *hidden, last = architecture.layers(weights)
    activation, tape = ACTIVATIONS[architecture.activation], []
    if architecture.image:
        x = x.reshape(-1, architecture.sizes[0], *architecture.image)
        x = x.clone(memory_format=torch.channels_last)
    for layer in hidden:
        pooling = slope = None
        if architecture.image:
            layer = layer.to(x.dtype)
            maps = functional.conv2d(x, _filters(layer), layer[-1], padding=KERNEL // 2)
            z, choices = functional.max_pool2d(maps, 2, ceil_mode=True, return_indices=True)
            pooling = maps, choices
        else:
            z = affine(x, layer)
        value = activation.function(z)
        if slopes:
            slope = activation.slope(z, value)
        if dropout is not None and slope is not None:
            mask = torch.empty_like(z).uniform_(generator=dropout.generator)
            mask = mask.ge_(dropout.rate).div_(1 - dropout.rate)
            value, slope = value * mask, slope * mask
        tape.append(Record(x, slope, pooling))
        x = value
    if architecture.image:
        x = x.flatten(1)
    return affine(x, last), [*tape, Record(x)]


def _pooled_convolution(maps: Any, layer: Any, height: int, width: int) -> Any:
    """Convolve and pool maps shaped (rows, channels, pixels), by gathering and multiplying.

    ONNX Runtime has no convolution in float64.
    """
    windows, pixels = np.lib.stride_tricks.sliding_window_view, np.arange(height * width)
    grid = pixels.reshape(height, width)
    around = windows(np.pad(grid, KERNEL // 2, constant_values=grid.size), (KERNEL, KERNEL))
    pools = windows(np.pad(grid, [(0, height % 2), (0, width % 2)], "edge"), (2, 2))[::2, ::2]
    padded = np.concatenate([maps, 0 * maps[..., :1]], axis=-1)
    patches = padded[..., around.reshape(grid.size, -1)].swapaxes(1, 2)
    units = affine(patches.reshape(-1, grid.size, len(layer) - 1), layer).swapaxes(1, 2)
    return units[..., pools.reshape(-1, 4)].max(axis=-1)


def forward_formula(network: Architecture, layers: list[Any], x: Any) -> tuple[Any, list[Record]]:
    """Do as ``forward``, in NumPy."""
    (*hidden, last), tape = layers, []
    if network.image:
        x = x.reshape(-1, network.sizes[0], network.pixels[0])
    for depth, layer in enumerate(hidden):
        if network.image:
            z = _pooled_convolution(x, layer, *(-(-side // 2**depth) for side in network.image))
        else:
            z = affine(x, layer)
        value, slope = ACTIVATIONS[network.activation].formula(z)
        tape.append(Record(x, slope))
        x = value
    if network.image:
        x = x.reshape(-1, len(last) - 1)
    return affine(x, last), [*tape, Record(x)]


def dense_deltas(
    layers: list[Tensor], tape: list[Record], delta: Tensor
) -> Iterator[tuple[int, Tensor]]:
    """Yield each dense layer's number and the derivative by its units, last first."""
    for number in range(len(layers) - 1, 0, -1):
        yield number, delta
        slope = tape[number - 1].slope
        assert slope is not None
        delta = delta @ layers[number][..., :-1, :].mT.to(delta.dtype)
        delta = delta.reshape(slope.shape) * slope
        if tape[number - 1].pooling is not None:
            yield number - 1, delta
            return
    yield 0, delta


def _convolutions_backward(
    layers: list[Tensor], tape: list[Record], delta: Tensor, gradients: list[Tensor]
) -> None:
    aten, ones, twos = torch.ops.aten, [1, 1], [2, 2]
    for number in range(len(layers) - 2, -1, -1):
        inputs, _, pooling = tape[number]
        assert pooling is not None
        delta = aten.max_pool2d_with_indices_backward(
            delta, pooling[0], twos, twos, [0, 0], ones, True, pooling[1]
        )
        filters, wanted = _filters(layers[number]), [number > 0, True, True]
        padding = [KERNEL // 2] * 2
        delta, by_filters, by_bias = aten.convolution_backward(
            delta, inputs, filters, [len(filters)], ones, padding, ones, False, [0, 0], 1, wanted
        )
        torch.cat([by_filters.flatten(1).T, by_bias[None]], out=gradients[number])
        if number > 0:
            delta = delta * tape[number - 1].slope


def backward(
    architecture: Architecture, weights: Tensor, tape: list[Record], delta: Tensor, gradient: Tensor
) -> None:
    """Write the weights' gradient, given the derivative ``delta`` by the outputs."""
    layers, gradients = architecture.layers(weights), architecture.layers(gradient)
    for number, by_units in dense_deltas(layers, tape, delta):
        inputs, out = tape[number].inputs, gradients[number]
        if tape[number].pooling is not None:
            _convolutions_backward(layers, tape, by_units, gradients)
            return
        if isinstance(inputs, SparseBatch):
            inputs.add_outer(out.zero_(), by_units)
        elif out.ndim == 2:
            torch.mm(inputs.T, by_units, out=out[:-1])
        else:
            out[..., :-1, :].copy_(inputs.mT @ by_units)
        out[..., -1, :].copy_(by_units.sum(dim=-2))
