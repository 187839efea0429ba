"""Laplace approximations around fitted weights, with the Gauss-Newton curvature.

A small regressor is linearised in all its weights. Otherwise only the last layer is
uncertain, and its curvature is the Kronecker product of the features' second moments
and the outputs' mean curvature, which a stream can also keep up to date.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .._data.batches import SparseBatch
from .._engines.clock import paced
from .._likelihoods import Likelihood
from .._model.storage import Stored
from .._network.architecture import Architecture
from .._network.objective import Objective
from .._network.passes import Record, dense_deltas, forward

MAX_FULL = 900  # weights times targets; a row's prediction reads this many squared
MAX_FEATURES = 4096  # a last layer with more inputs has a diagonal curvature
CURVATURE_WORK = 1e10


def _dense(x: Any, width: int) -> Tensor:
    if not isinstance(x, SparseBatch):
        return x
    return x.values.new_zeros(x.n_rows, width).index_put_((x.rows, x.columns), x.values)


def features(network: Architecture, tape: list[Record]) -> Tensor:
    """Return the last layer's inputs, with the constant of its biases."""
    return pad(_dense(tape[-1].inputs, network.shapes[-1][0] - 1), (0, 1), value=1.0)


def jacobian(
    network: Architecture, weights: Tensor, tape: list[Record], outputs: Tensor, n_targets: int
) -> Tensor:
    """Return each row's derivatives by all weights, shaped (targets, rows, weights)."""
    layers, rows = network.layers(weights), []
    for target in range(n_targets):
        delta = torch.zeros_like(outputs)
        delta[:, target].fill_(1)
        parts: list[Tensor] = []
        for number, by_units in dense_deltas(layers, tape, delta):
            inputs = _dense(tape[number].inputs, network.sizes[number])
            parts[:0] = (inputs.unsqueeze(2) * by_units.unsqueeze(1)).flatten(1), by_units
        rows.append(torch.cat(parts, dim=1))
    return torch.stack(rows)


def fits_in_full(network: Architecture, likelihood: Likelihood) -> bool:
    """Tell whether all of a network's weights can be uncertain."""
    return not likelihood.classifies and network.n_weights * likelihood.n_targets <= MAX_FULL


@dataclass(frozen=True)
class Curvature(Stored, tag="curvature"):
    """Sums over rows, from which a posterior follows for any prior precision."""

    features: np.ndarray  # the last layer's inputs' second moments, or their diagonal
    outputs: np.ndarray  # (targets,): each output's summed curvature
    count: float
    full: np.ndarray | None = None

    @classmethod
    def of(cls, objective: Objective, weights: Tensor, full: bool) -> "Curvature":
        """Measure the curvature on as many rows as can be afforded."""
        network, likelihood = objective.architecture, objective.likelihood
        n_features, n_targets = network.shapes[-1][0], likelihood.n_targets
        size = network.n_weights if full else min(n_features, MAX_FEATURES)
        affordable = max(int(CURVATURE_WORK / (row_work := size**2 + network.work)), 5000)
        if len(objective.data) > affordable:
            objective = objective.on_rows(objective.data.at_most(affordable))
        sums: list[Any] = [0.0, 0.0, 0.0]
        block_size = int(np.clip(2e6 // max(n_features, network.footprint), 1, 1024))
        blocks, n_seen = objective.rows.blocks(block_size), 0
        for number in chain.from_iterable(paced(len(blocks), block_size * row_work)):
            x, y, weight = blocks[number]
            n_seen += len(y)
            outputs, tape = forward(network, weights, x, slopes=full)
            diagonal = (
                likelihood.curvature(likelihood.with_offset(outputs, y), network.noise(weights))
                * weight[:, None]
            )
            phi = features(network, tape).double() * weight.sqrt()[:, None]
            sums[0] += phi.square().sum(dim=0) if n_features > MAX_FEATURES else phi.T @ phi
            sums[1] += diagonal.double().sum(dim=0)
            if full:
                slopes = jacobian(network, weights, tape, outputs, n_targets).double()
                slopes = (slopes * diagonal.T.sqrt()[:, :, None]).flatten(0, 1)
                sums[2] += slopes.T @ slopes
        sums = [total * (len(objective.data) / n_seen) for total in sums]  # if time ran out
        moments, by_output = (total.cpu().numpy() for total in sums[:2])
        whole = sums[2].cpu().numpy() if full else None
        return cls(moments, by_output, objective.total_weight, whole)

    def plus(self, other: "Curvature") -> "Curvature":
        """Return the last layer's curvature on both sets of rows."""
        return Curvature(
            self.features + other.features, self.outputs + other.outputs, self.count + other.count
        )

    @cached_property
    def spectrum(self) -> tuple[np.ndarray | None, np.ndarray]:
        """The eigenvectors (None if they are the axes) and eigenvalues.

        The last layer's eigenvalues are shaped (features, targets).
        """
        matrix = self.features if self.full is None else self.full
        values, vectors = (matrix, None) if matrix.ndim == 1 else np.linalg.eigh(matrix)
        values = np.maximum(values, 0)
        if self.full is None:
            values = np.outer(values, self.outputs / self.count)
        return vectors, values
