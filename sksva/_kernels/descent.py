"""Adam and SGD over many batches: the twin of ``_network.optimiser``."""

import math
from typing import Any

import numpy as np

from .compile import inline, kernel
from .constants import ADAM_EPSILON, FIRST_DECAY, MAX_GRADIENT_NORM, SECOND_DECAY
from .network import batch_gradient
from .special import ZERO, f32


@inline
def _flush(x: Any) -> Any:
    """Round to zero a dead unit's number, before it decays into slow subnormals."""
    return ZERO if abs(x) < f32(1e-18) else x


@kernel
def descend(
    problem: Any,
    weights: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    decay: np.ndarray,
    rows: np.ndarray,
    bounds: np.ndarray,
    rates: np.ndarray,
    keys: np.ndarray,
    steps_taken: int,
    mean_weight: float,
    dropout: float,
    adam: bool,
    work: np.ndarray,
    gradient: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Take one step per batch, in place, and write each batch's mean loss."""
    for step in range(rates.size):
        batch = rows[bounds[step] : bounds[step + 1]]
        factor = 1.0 / (batch.size * mean_weight)
        losses[step] = batch_gradient(
            problem, weights, batch, factor, dropout, keys[step], work, gradient
        )
        if adam:
            count = float(steps_taken + step + 1)
            root = math.sqrt(1 - SECOND_DECAY**count)
            rate = f32(rates[step] * root / (1 - FIRST_DECAY**count))
            epsilon = f32(ADAM_EPSILON * root)
            for i in range(weights.size):
                slope = gradient[i] + decay[i] * weights[i]
                mean = first[i] + f32(1 - FIRST_DECAY) * (slope - first[i])
                square = second[i] + f32(1 - SECOND_DECAY) * (slope * slope - second[i])
                first[i], second[i] = _flush(mean), square
                move = rate * mean / (np.sqrt(square) + epsilon)
                weights[i] = _flush(weights[i] - move)
        else:
            norm = ZERO
            for i in range(weights.size):
                gradient[i] += decay[i] * weights[i]
                norm += gradient[i] * gradient[i]
            shrink = f32(MAX_GRADIENT_NORM / max(math.sqrt(norm), MAX_GRADIENT_NORM))
            rate = f32(rates[step])
            for i in range(weights.size):
                first[i] = _flush(f32(FIRST_DECAY) * first[i] + shrink * gradient[i])
                weights[i] = _flush(weights[i] - rate * first[i])
