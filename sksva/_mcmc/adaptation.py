"""Warm-up: a diagonal mass, and a step size, from the gradients of small batches."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._network.objective import Objective

N_PROBES = 32
STABLE = 0.5  # step size times the fastest frequency; motion is unstable beyond 2
STRAINED = 1.0  # what that may rise to once the mass is frozen
# How far batch noise may raise a network's loss, which binds when rows have large weights, and a
# linear model's temperature.
NATS_PER_ROW, NATS_PER_WEIGHT = 0.1, 0.5
HEATED_ROWS = 3000  # from so many rows, the rise for each falls as their root
LINEAR_HEATING = 0.1
# A chain that fits badly sees little curvature, and a longer step would keep it there.
MAX_DIFFUSION = 0.025  # step size squared over friction
# Under a log link, curvature rises exponentially with the output, and a longer step runs into that
# wall and is thrown far.
EXPONENTIAL_DIFFUSION = MAX_DIFFUSION / 4


class Probe(NamedTuple):
    """Gradients, shaped (chains, probes, size), whose mean square estimates curvature."""

    gradients: Tensor

    @classmethod
    def at(cls, objective: Objective, position: Tensor, rng: np.random.Generator) -> "Probe":
        """Probe the Fisher information: the expected square of each row's gradient."""
        size = int(np.clip(len(objective.data) // N_PROBES, 1, 32))
        schedule = objective.rows.shuffler(size, rng).take(N_PROBES)
        gradients = [
            objective.gradient(position, batch)[1] for batch in objective.batches(schedule)
        ]
        return cls(torch.stack(gradients, dim=1) / noise_ratio(objective, size, False) ** 0.5)

    def diagonal(self) -> Tensor:
        """Return each parameter's curvature."""
        return self.gradients.square().mean(dim=1)

    def spectrum(self, scale: Tensor) -> tuple[Tensor, Tensor]:
        """Return the largest eigenvalue and the trace of the scaled curvature."""
        scaled = self.gradients * scale[:, None, :]
        gram = (scaled @ scaled.mT).double().nan_to_num(0, 0, 0) / N_PROBES
        values = torch.linalg.eigvalsh(gram)
        return values[:, -1:].float(), values.sum(dim=1, keepdim=True).float()


def noise_ratio(objective: Objective, batch_size: int, exhausts: bool = True) -> float:
    """Return the ratio of a batch gradient's covariance to the curvature.

    If it ``exhausts`` the rows, drawing without replacement is taken into account.
    """
    weight = objective.data.weight.astype(np.float64)
    n_batches = np.ceil(len(weight) / batch_size)
    return float((n_batches - exhausts) * (weight @ weight) / weight.sum())


def force_limit(objective: Objective, batch_size: int, temperature: float) -> float:
    """Return a norm that preconditioned gradients rarely reach.

    Clipping there stops one badly fitted row from throwing a chain out of its mode.
    """
    variance = noise_ratio(objective, batch_size) + max(temperature, 1)
    return (variance * (objective.architecture.size + 50)) ** 0.5


def uncorrected_step(
    largest: Tensor,
    trace: Tensor,
    objective: Objective,
    batch_size: int,
    friction: float,
    temperature: float,
) -> Tensor:
    """Return the largest step that is stable, and that batch noise does not overheat.

    Batch noise adds h**2 * ratio * eigenvalue / (2 * friction) to the temperature of each
    direction. A linear model can afford to keep that small in every direction. A network
    keeps the sum small, as a rise in each row's loss.
    """
    stable = STABLE * (largest + 1).rsqrt()
    heating = max(noise_ratio(objective, batch_size), 1e-9) / (2 * friction)
    if objective.architecture.hidden:
        per_row = NATS_PER_ROW * min(HEATED_ROWS / len(objective.data), 1) ** 0.5
        nats = min(per_row * objective.total_weight, NATS_PER_WEIGHT * objective.architecture.size)
        allowed = 2 * nats / (trace + 1)
        diffusion = EXPONENTIAL_DIFFUSION if objective.likelihood.exponential else MAX_DIFFUSION
        stable = stable.clamp(max=(diffusion * friction) ** 0.5)
    else:
        allowed = LINEAR_HEATING * max(temperature, 0.01) / (largest + 1e-9)
    return torch.minimum(stable, (allowed / heating).sqrt())
