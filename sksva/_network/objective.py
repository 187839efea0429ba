"""A network's loss on some rows, and its gradient, from either engine."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .._data.batches import Batch, DeviceRows
from .._data.rows import Rows, Schedule
from .._engines.choice import LAUNCH_WORK, Engine, stays_sparse
from .._engines.replay import Step
from .._engines.stopping import check_stop
from .._kernels import network as kernels
from .._likelihoods import Likelihood
from .._likelihoods.compiled import loss_address
from .activations import ACTIVATIONS
from .architecture import Architecture
from .passes import Dropout, backward, forward


class Objective:
    """The weighted negative log-likelihood of a network's flat parameters.

    Parameters are float32 tensors shaped (size,) or (chains, size).
    """

    def __init__(
        self, architecture: Architecture, likelihood: Likelihood, data: Rows, engine: Engine
    ) -> None:
        if sparse.issparse(data.X) and not stays_sparse(data.X):
            data = replace(data, X=data.X.toarray())
        self.architecture, self.data, self.engine = architecture, data, engine
        self.device, self.compiled = engine
        self.likelihood = likelihood.on(self.device, torch.float32)
        self.rows = DeviceRows(data, self.device)
        self.total_weight = data.total_weight
        self._blocks: list[Batch] = []

    def on_rows(self, data: Rows) -> "Objective":
        """Return the same objective on other rows."""
        return Objective(self.architecture, self.likelihood, data, self.engine)

    def resized(
        self, architecture: Architecture, likelihood: Likelihood | None = None
    ) -> "Objective":
        """Return the objective of another network, sharing this one's data."""
        other = copy.copy(self)
        other.architecture, other._blocks = architecture, []
        if likelihood is not None:
            other.likelihood = likelihood.on(self.device, torch.float32)
        return other

    @property
    def kernel_arguments(self) -> tuple[Any, ...]:
        """The objective as the kernels take it."""
        return (
            self.data.X,
            self.data.targets,
            self.data.weight,
            np.array(self.architecture.sizes),
            ACTIVATIONS[self.architecture.activation].code,
            loss_address(self.likelihood),
            self.likelihood.table,
        )

    def step_work(self, batch_size: float) -> float:
        """Return the multiply-adds in one network's step, or as many as would take its time."""
        arithmetic = self.architecture.gradient_work * max(min(batch_size, len(self.data)), 32)
        return arithmetic + (0 if self.compiled else LAUNCH_WORK)

    def workspace(self, schedule: Schedule | None = None) -> np.ndarray:
        """Allocate the kernels' scratch space for a schedule, or for a block of rows."""
        n_rows = kernels.BLOCK if schedule is None else np.diff(schedule.bounds).max()
        return kernels.workspace(self.architecture.sizes, self.data.targets.shape[1], n_rows)

    @property
    def blocks(self) -> list[Batch]:
        """All rows, in batches whose activations take little memory."""
        if not self._blocks:
            self._blocks = self.rows.blocks(self.architecture.block_size)
        return self._blocks

    def batch_gradient(
        self,
        weights: Tensor,
        batch: Batch,
        factor: float,
        gradient: Tensor,
        dropout: Dropout | None = None,
    ) -> Tensor:
        """Return ``factor`` times a batch's summed loss, and write its gradient."""
        network = self.architecture
        outputs, tape = forward(network, weights, batch.x, dropout, slopes=True)
        loss = self.likelihood.loss(outputs, batch.y, network.noise(weights))
        weight = batch.weight * factor
        backward(network, weights, tape, loss.by_outputs * weight[..., None], gradient)
        if loss.by_noise is not None:
            network.noise(gradient).copy_(weight[..., None, :] @ loss.by_noise)
        return (loss.value * weight).sum(dim=-1, dtype=torch.float64)

    def batches(self, schedule: Schedule) -> Iterator[Any]:
        """Yield a schedule's batches in the form that ``gradient`` takes."""
        if not self.compiled:
            return self.rows.batches(schedule)
        return (schedule.rows[slice(*ends)] for ends in pairwise(schedule.bounds))

    def run(self, step: Step, schedule: Schedule, generator: torch.Generator) -> Tensor:
        """Stack a step's results on each of those batches."""
        if self.compiled:
            return torch.stack(list(map(step, self.batches(schedule))))
        return self.rows.run(step, schedule, generator=generator)

    def gradient(self, weights: Tensor, batch: Any = None) -> tuple[Tensor, Tensor]:
        """Return all rows' summed loss and its gradient, or a batch's estimates."""
        check_stop()
        gradient = torch.empty_like(weights)
        if self.compiled:
            rows = np.arange(len(self.data)) if batch is None else batch
            return self._compiled_gradient(weights, rows, gradient), gradient
        if batch is not None:
            factor = len(self.data) / len(batch.y)
            return self.batch_gradient(weights, batch, factor, gradient), gradient
        first, *rest = self.blocks
        loss = self.batch_gradient(weights, first, 1.0, gradient)
        for block in rest:
            part = torch.empty_like(weights)
            loss += self.batch_gradient(weights, block, 1.0, part)
            gradient += part
        return loss, gradient

    def _compiled_gradient(self, weights: Tensor, rows: np.ndarray, out: Tensor) -> Tensor:
        size, factor = self.architecture.size, len(self.data) / len(rows)
        problem, part = self.kernel_arguments, np.empty(size, np.float32)
        work = self.workspace()
        pairs = (array.numpy().reshape(-1, size) for array in (weights, out))
        losses = [
            kernels.summed_gradient(problem, chain, rows, factor, work, part, gradient)
            for chain, gradient in zip(*pairs, strict=True)
        ]
        return torch.from_numpy(np.reshape(losses, weights.shape[:-1]))

    def errors(self, weights: Tensor) -> np.ndarray:
        """Return one network's log loss on each row of classes, or else its error's size."""
        likelihood, noise, parts = self.likelihood, self.architecture.noise(weights), []
        for x, y, _ in self.blocks:
            outputs, _ = forward(self.architecture, weights, x)
            if likelihood.classifies:
                parts.append(likelihood.loss(outputs, y, noise).value)
            else:
                parts.append(likelihood.error(outputs, y, noise).sqrt())
        return torch.cat(parts).double().cpu().numpy()

    def evaluate(self, weights: Tensor, noise: Tensor | None = None) -> tuple[float, float]:
        """Return one network's mean loss and mean error, without dropout."""
        noise = self.architecture.noise(weights) if noise is None else noise
        sums = weights.new_zeros(2, dtype=torch.float64)
        for x, y, weight in self.blocks:
            outputs, _ = forward(self.architecture, weights, x)
            loss = self.likelihood.loss(outputs, y, noise).value
            scores = torch.stack([loss.double(), self.likelihood.error(outputs, y, noise).double()])
            sums += scores @ weight.double()
        mean_loss, mean_error = (sums / self.total_weight).tolist()
        return mean_loss, mean_error
