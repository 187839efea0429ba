"""Muon (Jordan and others, 2024): momentum whose matrices are made orthogonal before each step.

Wide and convolutional networks learn in several times fewer steps than with Adam.
"""

import torch
from torch import Tensor

from .architecture import Architecture

MOMENTUM, SQUARES_DECAY = 0.95, 0.95
# A quintic that takes every singular value from (0, 1] to near 1, in so many iterations.
QUINTIC, N_ITERATIONS = (3.4445, -4.775, 2.0315), 4
# Factors on the step size, so that one that suits Adam suits Muon. The last layer's is over the
# root of its inputs.
HIDDEN_RATE, LAST_RATE = 4.0, 10.0
WEIGHT_DECAY = 0.1  # of the hidden layers, for each unit of their step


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
    network: Architecture, state: tuple[Tensor, ...], gradient: Tensor, count: Tensor, rate: Tensor
) -> None:
    """Move weights in place. The last layer and the noise, which are narrow, take Adam's step.

    ``state`` has the weights and the gradient's two running moments, each shaped (size,) or
    (networks, size). ``count`` is the number of steps so far, and is raised.
    """
    weights, momentum, squares, gradient = torch.atleast_2d(*state, gradient)
    direction = gradient.lerp(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM)  # Nesterov's
    *hidden, _ = zip(network.layers(weights), network.layers(direction), strict=True)
    for layer, wanted in hidden:
        gain = max(layer.shape[2] / layer.shape[1], 1) ** 0.5
        step = (gain * orthogonalised(wanted)).add_(layer, alpha=WEIGHT_DECAY)
        layer.addcmul_(step, rate, value=-HIDDEN_RATE)
    last = slice(network.offsets[-2], None)
    squares = squares[:, last].lerp_(gradient[:, last] ** 2, 1 - SQUARES_DECAY)
    size = (squares / (1 - torch.pow(SQUARES_DECAY, count.add_(1)))).sqrt_().add_(1e-12)
    factor = min(LAST_RATE / network.shapes[-1][0] ** 0.5, 1)
    weights[:, last].addcmul_(direction[:, last] / size, rate, value=-factor)
