"""Underdamped Langevin steps: the twin of ``_mcmc.dynamics.underdamped``."""

import math
from typing import Any

import numpy as np

from .compile import kernel
from .network import batch_gradient
from .special import HALF, ZERO, f32, uniform32


@kernel
def underdamped(
    problem: Any,
    position: np.ndarray,
    momentum: np.ndarray,
    scale: np.ndarray,
    precision: np.ndarray,
    rows: np.ndarray,
    bounds: np.ndarray,
    steps: np.ndarray,
    keys: np.ndarray,
    friction: float,
    temperature: float,
    max_force: float,
    work: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """Step once per batch, in place, and return the mean estimate of the summed loss."""
    keep, prior_weight = f32(1 - friction), f32(temperature)
    # Uniform noise of unit variance. The momentum sums many draws, so it is Gaussian.
    noise_std = f32(math.sqrt(3 * friction * (2 - friction) * temperature))
    loss = 0.0
    for step in range(steps.size):
        batch = rows[bounds[step] : bounds[step + 1]]
        factor = problem[0].shape[0] / batch.size
        key, size = keys[step], f32(steps[step])
        loss += batch_gradient(problem, position, batch, factor, 0.0, key, work, gradient)
        square = ZERO
        for i in range(position.size):
            gradient[i] += prior_weight * precision[i] * position[i]
            gradient[i] *= scale[i]
            square += gradient[i] * gradient[i]
        push = f32(size / max(math.sqrt(square) / max_force, 1.0))
        for i in range(position.size):
            kicked = momentum[i] - push * gradient[i]
            momentum[i] = keep * kicked + noise_std * uniform32(key, i)
            position[i] += HALF * size * scale[i] * (kicked + momentum[i])
    return loss / steps.size
