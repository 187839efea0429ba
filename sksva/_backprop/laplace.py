"""Laplace approximations around fitted weights, with the Gauss-Newton curvature.

A small regressor is linearised in all its weights. Otherwise only the last layer is
uncertain, and its curvature is the Kronecker product of the features' second moments
and the outputs' mean curvature, which a stream can also keep up to date.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .._data.batches import Inputs, SparseBatch
from .._engines.devices import tensor
from .._likelihoods import Likelihood
from .._network.architecture import Architecture
from .._network.objective import Objective
from .._network.passes import Record, dense_deltas, forward
from .._predictive.classes import fixed_normals
from .._predictive.posterior import Outputs

MAX_FULL = 900  # weights times targets; a row's prediction reads this many squared
MAX_FEATURES = 4096  # a last layer with more inputs has a diagonal curvature
N_DRAWS = 32
CURVATURE_WORK = 1e10


def _dense(x: Any, width: int) -> Tensor:
    if not isinstance(x, SparseBatch):
        return x
    return x.values.new_zeros(x.n_rows, width).index_put_((x.rows, x.columns), x.values)


def _features(network: Architecture, tape: list[Record]) -> Tensor:
    """Return the last layer's inputs, with the constant of its biases."""
    return pad(_dense(tape[-1].inputs, network.shapes[-1][0] - 1), (0, 1), value=1.0)


def _jacobian(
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
class Curvature:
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
        affordable = max(int(CURVATURE_WORK / (size**2 + network.work)), 5000)
        if len(objective.data) > affordable:
            sample = objective.data.at_most(affordable)
            objective = Objective(network, likelihood, sample, objective.device)
        sums: list[Any] = [0.0, 0.0, 0.0]
        for x, _, weight in objective.rows.blocks(
            int(np.clip(2e6 // max(n_features, network.footprint), 1, 1024))
        ):
            outputs, tape = forward(network, weights, x, slopes=full)
            diagonal = likelihood.curvature(outputs, network.noise(weights)) * weight[:, None]
            phi = _features(network, tape).double() * weight.sqrt()[:, None]
            sums[0] += phi.square().sum(dim=0) if n_features > MAX_FEATURES else phi.T @ phi
            sums[1] += diagonal.double().sum(dim=0)
            if full:
                jacobian = _jacobian(network, weights, tape, outputs, n_targets).double()
                jacobian = (jacobian * diagonal.T.sqrt()[:, :, None]).flatten(0, 1)
                sums[2] += jacobian.T @ jacobian
        features, by_output = (total.cpu().numpy() for total in sums[:2])
        whole = sums[2].cpu().numpy() if full else None
        return cls(features, by_output, objective.total_weight, whole)

    def plus(self, other: "Curvature") -> "Curvature":
        """Return the last layer's curvature on both sets of rows."""
        return Curvature(
            self.features + other.features, self.outputs + other.outputs, self.count + other.count
        )

    def spectrum(self) -> tuple[np.ndarray | None, np.ndarray]:
        """Return eigenvectors (None if they are the axes) and eigenvalues.

        The last layer's eigenvalues are shaped (features, targets).
        """
        matrix = self.features if self.full is None else self.full
        values, vectors = (matrix, None) if matrix.ndim == 1 else np.linalg.eigh(matrix)
        values = np.maximum(values, 0)
        if self.full is None:
            values = np.outer(values, self.outputs / self.count)
        return vectors, values


class LaplacePosterior:
    """One Gaussian for a regressor, and fixed draws for a classifier.

    ``variances`` are the weights' along ``basis``, as ``Curvature.spectrum`` lays them
    out. Without them the weights are exact.
    """

    def __init__(
        self,
        network: Architecture,
        likelihood: Likelihood,
        weights: np.ndarray,
        basis: np.ndarray | None,
        variances: np.ndarray | None,
        device: torch.device,
    ) -> None:
        self.network, self.likelihood = network, likelihood
        self.weights = tensor(weights, device)
        self._noise = network.noise(weights)[None].astype(np.float64)
        self._basis = None if basis is None else tensor(basis, device)
        self._variances = None if variances is None else tensor(variances, device)
        self._full = variances is not None and variances.ndim == 1
        size = network.n_weights * likelihood.n_targets if self._full else network.shapes[-1][0]
        self.work = network.work + min(size, MAX_FEATURES) * size
        self.footprint = 3 * network.footprint + 2 * size + 2 * N_DRAWS * likelihood.n_outputs

    def last_layer_draws(self) -> Tensor | None:
        """Return changes to the last layer, shaped (draws, features, outputs)."""
        if self._variances is None:
            return None
        n_features, n_outputs = self._variances.shape
        normals = fixed_normals(1, N_DRAWS // 2, n_features * n_outputs)
        half = tensor(normals.reshape(-1, n_features, n_outputs), self._variances.device)
        half = half * self._variances.sqrt()
        half = half if self._basis is None else self._basis @ half
        return torch.cat([half, -half])

    def outputs(self, x: Inputs, spread: bool) -> Outputs:
        network, n_targets = self.network, self.likelihood.n_targets
        outputs, tape = forward(network, self.weights, x, slopes=spread and self._full)
        if self.likelihood.classifies and (draws := self.last_layer_draws()) is not None:
            outputs = outputs + _features(network, tape) @ draws
            return Outputs(outputs.cpu().numpy(), None, self._noise)
        mean = outputs.cpu().numpy()[None]
        if not spread or self._variances is None:
            return Outputs(mean, None, self._noise)
        if self._full:
            phi = _jacobian(network, self.weights, tape, outputs, n_targets)
        else:
            phi = _features(network, tape)
        spreads = (phi if self._basis is None else phi @ self._basis).square() @ self._variances
        variance = np.zeros_like(mean)
        variance[0, :, :n_targets] = (spreads.T if self._full else spreads).cpu().numpy()
        return Outputs(self.likelihood.keep_mean(mean, variance), variance, self._noise)
