"""Removes units: those that do not pay their charge, and those that a lasso killed."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .._engines.clock import is_late
from .._network.objective import Objective
from .._network.passes import forward
from .surgery import only_units
from .training import Snapshot, unit_norms

DEAD = 1e-3  # the product of a unit's incoming and outgoing norms


def _unit_outputs(objective: Objective, weights: Tensor, layer: int) -> Tensor:
    """Return a layer's outputs on a block of rows. A map's pixels count as rows."""
    network = objective.architecture
    values = forward(network, weights, objective.blocks[0].x)[1][layer + 1].inputs
    width = network.hidden[layer]
    return values.reshape(len(values), width, -1).mT.reshape(-1, width).double()


def _ever_smaller(objective: Objective, snapshot: Snapshot, layer: int) -> Iterator[Snapshot]:
    """Yield networks with ever fewer units in a layer.

    As in optimal brain surgeon, a unit that goes is replaced by its regression on the
    others, and the next to go is the one that this changes the next layer least by.
    """
    network, state = snapshot
    values = _unit_outputs(objective, state.weights, layer)
    width = values.shape[1]
    mean = values.mean(dim=0)
    covariance = (values - mean).T @ (values - mean) / len(values)
    covariance.diagonal().add_(1e-4 * covariance.diagonal().mean() + 1e-12)
    inverse = covariance.inverse()
    original = network.layers(state.weights)[layer + 1][:-1].reshape(width, -1).double()
    outgoing = original.clone()
    alive = torch.ones(width, dtype=torch.bool, device=values.device)
    next_offer = 1
    for removed in range(1, width):
        costs = outgoing.square().sum(dim=1) / inverse.diagonal()
        unit = int(torch.where(alive, costs, torch.inf).argmin())
        share = inverse[:, unit] / inverse[unit, unit]
        outgoing -= torch.outer(share, outgoing[unit])
        inverse -= torch.outer(share, inverse[unit])
        alive[unit] = False
        if removed == next_offer:
            next_offer += max(1, width // 16)
            merged = state.copy()
            matrix = network.layers(merged.weights)[layer + 1]
            matrix[:-1] = outgoing.reshape(matrix[:-1].shape)
            matrix[-1] += (mean @ (original - outgoing)).reshape(-1, matrix.shape[1]).sum(dim=0)
            yield only_units(Snapshot(network, merged), layer, alive.nonzero()[:, 0])


def prune(
    objective: Objective, snapshot: Snapshot, layer: int, gamma: float
) -> tuple[Snapshot, float]:
    """Return the network that lowers loss + gamma * units most, and its rise in loss."""

    def loss(candidate: Snapshot) -> float:
        resized = objective.resized(candidate.architecture)
        return resized.evaluate(candidate.state.weights)[0] * objective.total_weight

    objective = objective.resized(snapshot.architecture)
    start, width = loss(snapshot), snapshot.architecture.hidden[layer]
    best, best_rise, best_change, misses = snapshot, 0.0, 0.0, 0
    for candidate in _ever_smaller(objective, snapshot, layer):
        rise = loss(candidate) - start
        change = rise - gamma * (width - candidate.architecture.hidden[layer])
        if change < best_change:
            best, best_rise, best_change, misses = candidate, rise, change, 0
        elif (misses := misses + 1) == 2:
            break
        if is_late():
            break
    return best, best_rise


def without_dead_units(snapshot: Snapshot) -> Snapshot:
    """Remove the units whose weights have all but vanished. A layer keeps one."""
    for layer in range(len(snapshot.architecture.hidden)):
        into, out = unit_norms(snapshot.architecture, snapshot.state.weights)[layer]
        strength = into * out
        alive = strength >= strength.max().clamp(max=DEAD)
        snapshot = only_units(snapshot, layer, alive.nonzero()[:, 0])
    return snapshot
