"""An optimiser's steps: Adam, Muon, or SGD with momentum and a clipped gradient."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from .._data.batches import Batch
from .._data.rows import Schedule
from .._engines.devices import generator, tensor
from .._engines.stopping import short_calls
from .._kernels import descent as kernels
from .._kernels.constants import ADAM_EPSILON, FIRST_DECAY, MAX_GRADIENT_NORM, SECOND_DECAY
from .muon import muon_step
from .objective import Objective
from .passes import Dropout, shifted


@dataclass
class Descent:
    """Flat parameters and the optimiser's running moments of their gradient."""

    weights: Tensor
    first: Tensor
    second: Tensor
    steps: int = 0

    @classmethod
    def start(cls, weights: Tensor) -> "Descent":
        """Return the state before the first step."""
        return cls(weights, torch.zeros_like(weights), torch.zeros_like(weights))

    @property
    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        """The three vectors that share the network's layout."""
        return self.weights, self.first, self.second

    def copy(self) -> "Descent":
        """Return an independent copy."""
        weights, first, second = (vector.clone() for vector in self.tensors)
        return Descent(weights, first, second, self.steps)


def decaying(progress: np.ndarray) -> np.ndarray:
    """Return a step-size factor: 1 for half the run, then a half cosine down to 0."""
    return 0.5 + 0.5 * np.cos(np.pi * np.clip(2 * progress - 1, 0, 1))


def _adam_step(state: Descent, gradient: Tensor, count: Tensor, rate: Tensor) -> None:
    adam(
        [state.weights],
        [gradient],
        [state.first],
        [state.second],
        [],
        [count],
        fused=True,
        amsgrad=False,
        beta1=FIRST_DECAY,
        beta2=SECOND_DECAY,
        lr=rate,
        weight_decay=0.0,
        eps=ADAM_EPSILON,
        maximize=False,
    )


def _sgd_step(state: Descent, gradient: Tensor, rate: Tensor) -> None:
    norm = gradient.norm(dim=-1, keepdim=True).clamp(min=MAX_GRADIENT_NORM)
    state.first.mul_(FIRST_DECAY).addcdiv_(gradient, norm, value=MAX_GRADIENT_NORM)
    state.weights.addcmul_(state.first, rate, value=-1)


def descend(
    objective: Objective,
    state: Descent,
    precision: Tensor,
    schedule: Schedule,
    rates: np.ndarray,
    rng: np.random.Generator,
    solver: str = "adam",
    dropout: float = 0.0,
    max_shift: int = 0,
) -> np.ndarray:
    """Step once per batch, in place, and return the batches' mean losses once all are made.

    The steps minimise the summed loss plus ``precision * weights**2 / 2``, divided by
    the total weight of the rows. Each batch of images is moved by up to ``max_shift`` pixels.
    """
    decay = precision / objective.total_weight
    mean_weight = objective.total_weight / len(objective.data)
    if objective.compiled:
        losses = np.empty(len(rates))
        weights, first, second = (vector.numpy().reshape(-1) for vector in state.tensors)
        keys = rng.integers(2**32, size=len(rates), dtype=np.uint32)
        for start, stop in short_calls(len(rates), objective.step_work(schedule.batch_size)):
            kernels.descend(
                objective.kernel_arguments,
                weights,
                first,
                second,
                decay.numpy().reshape(-1),
                schedule.rows,
                schedule.bounds[start : stop + 1],
                rates[start:stop],
                keys[start:stop],
                state.steps + start,
                mean_weight,
                float(dropout),
                solver == "adam",
                objective.workspace(schedule),
                np.empty_like(weights),
                losses[start:stop],
            )
        state.steps += len(rates)
        return losses.reshape(-1, *state.weights.shape[:-1])

    masks = Dropout(dropout, generator(rng, objective.device)) if dropout else None
    gradient, count = torch.empty_like(state.weights), state.weights.new_full((), state.steps)

    def step(batch: Batch, rate: Tensor, shift: Tensor | None = None) -> Tensor:
        factor = 1 / (len(batch.y) * mean_weight)
        if shift is not None:
            batch = batch._replace(x=shifted(objective.architecture, batch.x, shift))
        loss = objective.batch_gradient(state.weights, batch, factor, gradient, masks)
        gradient.addcmul_(decay, state.weights)
        if solver == "adam":
            _adam_step(state, gradient, count, rate)
        elif solver == "muon":
            muon_step(objective.architecture, state.tensors, gradient, count, rate)
        else:
            _sgd_step(state, gradient, rate)
        return loss

    state.steps += len(rates)
    series: list[np.ndarray] = [rates.astype(np.float32)]
    if max_shift:
        series.append(rng.integers(-max_shift, max_shift + 1, (len(rates), 2)))
    placed = (tensor(values, objective.device) for values in series)
    each = objective.rows.run(step, schedule, *placed, generator=masks and masks.generator)
    return each.cpu().numpy()
