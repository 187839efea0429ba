"""Adds and removes hidden units, and carries the optimiser's state along."""

from collections.abc import Callable

import torch
from torch import Tensor

from .._network.architecture import Architecture
from .._network.optimiser import Descent
from .training import Snapshot

Edit = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def _edited(network: Architecture, flat: Tensor, layer: int, edit: Edit) -> Tensor:
    """Edit a layer's incoming (rows, units) and outgoing (units, rest) weights."""
    layers = network.layers(flat)
    into, out = layers[layer], layers[layer + 1]
    into, kept = edit(into, out[:-1].reshape(into.shape[1], -1))
    before, after = network.offsets[layer], network.offsets[layer + 2]
    return torch.cat([flat[:before], into.flatten(), kept.flatten(), out[-1], flat[after:]])


def with_units(snapshot: Snapshot, layer: int, incoming: Tensor) -> Snapshot:
    """Add units with these incoming weights. The function stays exactly the same."""
    network, state = snapshot
    count = incoming.shape[1]

    def widen(into: Tensor, out: Tensor) -> tuple[Tensor, Tensor]:
        pad = torch.nn.functional.pad
        return pad(into, (0, count)), pad(out, (0, 0, 0, count))

    weights, first, second = (_edited(network, v, layer, widen) for v in state.tensors)
    wider = network.resized(layer, network.hidden[layer] + count)
    wider.layers(weights)[layer][:, -count:].copy_(incoming)
    # Adam's bias correction is long over, so a second moment of zero would make the
    # first steps of a new weight huge. It starts at its neighbours' mean instead.
    into, out = wider.layers(second)[layer : layer + 2]
    into[:, -count:].copy_(into[:, :-count].mean(dim=1, keepdim=True))
    fresh = count * wider.spans[layer + 1]
    out[-1 - fresh : -1].copy_(out[: -1 - fresh].mean(dim=0))
    return Snapshot(wider, Descent(weights, first, second, state.steps))


def only_units(snapshot: Snapshot, layer: int, kept: Tensor) -> Snapshot:
    """Keep only the units at these positions."""
    network, state = snapshot
    weights, first, second = (
        _edited(network, vector, layer, lambda into, out: (into[:, kept], out[kept]))
        for vector in state.tensors
    )
    return Snapshot(network.resized(layer, len(kept)), Descent(weights, first, second, state.steps))
