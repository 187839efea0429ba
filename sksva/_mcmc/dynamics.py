"""Transitions of the samplers. None of them knows that it samples a network.

Each function makes ``count`` transitions, and updates the chains in place.
Below, h is the step size times the scale.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from .._data.rows import Shuffler
from .._engines.devices import tensor
from .._engines.replay import Step, replayed
from .._engines.stopping import short_calls
from .._kernels import langevin as kernels
from .potential import Chains, Potential

DIVERGENT_ENERGY = 1000.0  # an error in the Hamiltonian, in nats


@dataclass(frozen=True)
class Motion:
    """What transitions need besides the chains."""

    potential: Potential
    shuffler: Shuffler
    rng: np.random.Generator
    generator: torch.Generator
    friction: float  # the share of momentum lost in a step
    n_leapfrog: int
    max_force: float = np.inf  # the norm at which a scaled gradient is clipped
    target_acceptance: float | None = None  # if the step size is being tuned
    noise_map: Callable[[Tensor], Tensor] | None = None

    def normal(self, like: Tensor) -> Tensor:
        """Draw standard normals."""
        return torch.empty_like(like).normal_(generator=self.generator)

    def force(self, chains: Chains, batch: Any) -> tuple[Tensor, Tensor]:
        """Return a batch's loss, and minus the gradient of U times the scale."""
        loss, gradient = self.potential(chains.position, chains.precision, batch)
        excess = gradient.mul_(chains.scale).norm(dim=-1, keepdim=True) / self.max_force
        return loss, gradient.div_(-excess.clamp(min=1))

    def repeat(self, step: Step, count: int) -> "Report":
        """Make a step on each of the next batches. It returns the loss, and is always accepted."""
        losses = self.potential.objective.run(step, self.shuffler.take(count), self.generator)
        return Report.uncorrected(losses.mean(dim=0))


class Report(NamedTuple):
    """Each chain's mean loss, mean acceptance probability and divergent transitions."""

    loss: Tensor
    acceptance: Tensor
    divergences: Tensor

    @classmethod
    def uncorrected(cls, loss: Tensor) -> "Report":
        """Report transitions that are all accepted."""
        return cls(loss, torch.ones_like(loss), torch.zeros_like(loss))


def overdamped(motion: Motion, chains: Chains, count: int) -> Report:
    """Run uncorrected Langevin: q -= h**2 / 2 grad U + h sqrt(T) noise.

    This is section 2.0.2 of the thesis. At T = 0 it is gradient descent.
    """
    root = motion.potential.temperature**0.5

    def move(batch: Any) -> Tensor:
        loss, force = motion.force(chains, batch)
        step, noise = chains.step, motion.normal(force)
        if motion.noise_map is not None:
            noise = motion.noise_map(noise)
        chains.position.addcmul_(step * chains.scale, root * noise + step * force / 2)
        return loss

    return motion.repeat(move, count)


def underdamped(motion: Motion, chains: Chains, count: int) -> Report:
    """Run Langevin with momentum, split as BAOAB (Leimkuhler and Matthews, 2013).

    p -= h grad U;  q += h p / 2;  p = (1 - a) p + sqrt(a (2 - a) T) noise;  q += h p / 2.
    """
    potential, friction = motion.potential, motion.friction
    if potential.objective.compiled:
        return _compiled_underdamped(motion, chains, count)
    noise_std = (friction * (2 - friction) * potential.temperature) ** 0.5

    def move(batch: Any) -> Tensor:
        loss, force = motion.force(chains, batch)
        step = chains.step
        kicked = torch.addcmul(chains.momentum, step, force)
        chains.momentum.normal_(0, noise_std, generator=motion.generator).add_(
            kicked, alpha=1 - friction
        )
        chains.position.addcmul_(step * chains.scale, kicked.add_(chains.momentum), value=0.5)
        return loss

    return motion.repeat(move, count)


def _compiled_underdamped(motion: Motion, chains: Chains, count: int) -> Report:
    objective, schedule = motion.potential.objective, motion.shuffler.take(count)
    problem, work = objective.kernel_arguments, objective.workspace(schedule)
    losses = []
    for position, momentum, scale, precision, step in zip(
        *(value.numpy() for value in vars(chains).values()), strict=True
    ):
        keys = motion.rng.integers(2**32, size=count, dtype=np.uint32)
        total = 0.0
        for start, stop in short_calls(count, objective.step_work(schedule.batch_size)):
            total += (stop - start) * kernels.underdamped(
                problem,
                position,
                momentum,
                scale,
                precision,
                schedule.rows,
                schedule.bounds[start : stop + 1],
                np.full(stop - start, step.item()),
                keys[start:stop],
                motion.friction,
                motion.potential.temperature,
                motion.max_force,
                work,
                np.empty_like(position),
            )
        losses.append(total / count)
    return Report.uncorrected(torch.from_numpy(np.array(losses)))


def microcanonical(motion: Motion, chains: Chains, count: int) -> Report:
    """Run microcanonical Langevin (Robnik and others, 2023), whose speed is constant.

    The unit velocity u turns towards e = -grad U / |grad U|. With d parameters, a path
    of length s and t = s |grad U| / (T (d - 1)), u becomes proportional to
    u + (sinh t + e.u (cosh t - 1)) e. Noise then refreshes it in part.
    """
    potential, size = motion.potential, chains.position.shape[-1]
    # At this speed the particle moves as fast as an underdamped one does on average.
    speed = (size * potential.temperature) ** 0.5
    jitter = ((1 - motion.friction) ** -2 - 1) ** 0.5 / size**0.5
    velocity = normalize(chains.momentum, dim=-1)

    def move(batch: Any) -> Tensor:
        loss, force = motion.force(chains, batch)
        length = speed * chains.step
        strength = force.norm(dim=-1, keepdim=True).clamp(min=1e-30)
        direction = force / strength
        fade = (-length * strength / (potential.temperature * (size - 1))).exp()
        along = (velocity * direction).sum(dim=-1, keepdim=True)
        turned = 2 * fade * velocity + (1 - fade) * (1 + fade + along * (1 - fade)) * direction
        turned = normalize(turned, dim=-1)
        velocity.copy_(normalize(turned + jitter * motion.normal(turned), dim=-1))
        chains.position.addcmul_(length * chains.scale, turned + velocity, value=0.5)
        return loss

    report = motion.repeat(move, count)
    chains.momentum = speed * velocity
    return report


def hamiltonian(motion: Motion, chains: Chains, count: int) -> Report:
    """Run leapfrog trajectories, each with a Metropolis step, on all rows.

    This is section 2.0.1 of the thesis. With one leapfrog step it is corrected Langevin.
    """
    potential, precision = motion.potential, chains.precision
    temperature = potential.temperature
    loss, gradient = potential(chains.position, precision)

    def move(jitter: Tensor) -> Tensor:
        stride = jitter * chains.step * chains.scale
        momentum = motion.normal(gradient).mul_(temperature**0.5)
        start = potential.energy(loss, chains.position, precision) + _kinetic(momentum)
        position, slope = chains.position.clone(), gradient
        for step in range(motion.n_leapfrog):
            momentum.addcmul_(stride, slope, value=-1 if step else -0.5)
            new_loss, slope = potential(position.addcmul_(stride, momentum), precision)
        momentum.addcmul_(stride, slope, value=-0.5)
        end = potential.energy(new_loss, position, precision) + _kinetic(momentum)
        error = ((end - start) / temperature).nan_to_num(nan=torch.inf, neginf=torch.inf)
        chance = (-error).clamp(max=0).exp()
        accept = torch.empty_like(chance).uniform_(generator=motion.generator) < chance
        chains.position.copy_(torch.where(accept[:, None], position, chains.position))
        gradient.copy_(torch.where(accept[:, None], slope, gradient))
        loss.copy_(torch.where(accept, new_loss, loss))
        if motion.target_acceptance is not None:
            chains.step.mul_((0.2 * (chance - motion.target_acceptance)).exp()[:, None].float())
        return torch.stack([loss, chance, (error > DIVERGENT_ENERGY).double()])

    # A step size that varies cannot resonate with a period of the motion.
    jitters = tensor(motion.rng.uniform(0.7, 1.3, count).astype(np.float32), loss.device)
    reports = list(map(replayed(move, loss.device, motion.generator), jitters))
    losses, chances, divergences = torch.stack(reports).sum(dim=0).unbind()
    return Report(losses / count, chances / count, divergences)


def _kinetic(momentum: Tensor) -> Tensor:
    return momentum.double().square().sum(dim=-1) / 2


Transition = Callable[[Motion, Chains, int], Report]
TRANSITIONS: dict[str, Transition] = {
    function.__name__: function
    for function in (underdamped, overdamped, microcanonical, hamiltonian)
}
