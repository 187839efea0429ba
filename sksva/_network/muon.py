"""Muon (Jordan and others, 2024): momentum whose matrices are made orthogonal before each step.

Wide networks learn in several times fewer steps than with Adam.
"""

import torch
from torch import Tensor

from .architecture import Architecture
from .optimiser import Descent

MOMENTUM, SQUARES_DECAY = 0.95, 0.95
# A quintic that takes every singular value from (0, 1] to near 1, in so many iterations.
QUINTIC, N_ITERATIONS = (3.4445, -4.775, 2.0315), 4
LAST_LAYER_RATE = 1 / 3  # beside the hidden layers'


def orthogonalised(matrices: Tensor) -> Tensor:
    """Return U V' for each U S V', shaped (count, m, n), roughly, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    linear, cubic, quintic = QUINTIC
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-20)
    for _ in range(N_ITERATIONS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        x = torch.baddbmm(x, polynomial, x, beta=linear)
    return x


def muon_step(
    network: Architecture, state: Descent, gradient: Tensor, rate: float, decay: float
) -> None:
    """Move some networks, shaped (networks, size), in place. ``decay`` shrinks hidden weights.

    The last layer and the noise, which are no wide matrices, take Adam's step.
    """
    state.steps += 1
    direction = gradient.lerp(state.first.lerp_(gradient, 1 - MOMENTUM), MOMENTUM)  # Nesterov's
    *hidden, _ = zip(network.layers(state.weights), network.layers(direction), strict=True)
    for layer, wanted in hidden:
        gain = max(layer.shape[2] / layer.shape[1], 1) ** 0.5
        layer.mul_(1 - rate * decay).add_(orthogonalised(wanted), alpha=-rate * gain)
    last = slice(network.offsets[-2], None)
    squares = state.second[:, last].lerp_(gradient[:, last] ** 2, 1 - SQUARES_DECAY)
    size = (squares / (1 - SQUARES_DECAY**state.steps)).sqrt_().add_(1e-12)
    state.weights[:, last].addcdiv_(direction[:, last], size, value=-rate * LAST_LAYER_RATE)
