"""An optimiser's network, with a Laplace approximation around it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._data.batches import Inputs
from .._engines.devices import CPU, tensor
from .._engines.symbols import in_turns
from .._likelihoods import Likelihood
from .._network.architecture import Architecture
from .._network.optimiser import Descent
from .._network.passes import forward, forward_formula
from .._predictive.classes import fixed_normals
from .._predictive.posterior import N_FUNCTIONS, Outputs, Posterior, fixed_draws
from .laplace import MAX_FEATURES, Curvature, features, jacobian
from .training import Snapshot

N_DRAWS = 32
MAX_BASIS = 160_000  # numbers, which keeps a pickle under a megabyte
NUMBERS_PER_AXIS = 8  # that an export holds at once for a row


def _with_bias(inputs: Any) -> Any:
    return np.concatenate([inputs, 0 * inputs[:, :1] + 1], axis=1)


def _jacobian_times(axes: np.ndarray, inputs: list[Any], deltas: list[Any]) -> Any:
    """Multiply an output's Jacobian by ``axes`` (weights, axes), a few inputs' weights at a time.

    For each layer, ``inputs`` is (rows, fan-in), and ``deltas`` has the output's slopes by its
    units (rows, width).
    """
    product: Any = 0.0
    start = 0
    for layer_inputs, delta in zip(inputs, deltas, strict=True):
        for part in in_turns(delta, layer_inputs.shape[1], NUMBERS_PER_AXIS * delta.shape[1]):
            slopes = layer_inputs[:, part, None] * delta[:, None]
            count = math.prod(slopes.shape[1:])
            product = product + slopes.reshape(-1, count) @ axes[start : start + count]
            start += count
    return product


@dataclass(frozen=True)
class LaplacePosterior(Posterior, tag="laplace"):
    """One Gaussian for a regressor, and fixed draws for a classifier.

    ``variances`` are the weights' along ``basis``, as ``Curvature.spectrum`` lays them out.
    Without them the weights are exact. The other fields let training go on.
    """

    network: Architecture
    likelihood: Likelihood
    weights: np.ndarray
    first: np.ndarray  # the optimiser's moments
    second: np.ndarray
    steps: int
    basis: np.ndarray | None = None
    variances: np.ndarray | None = None
    precision: float | None = None  # of the approximation's prior
    curvature: Curvature | None = None  # of the last layer
    solver: str = "adam"  # whose moments they are
    determined: float | None = None  # ``n_determined``, if ``basis`` is a sketch
    variance_factor: float = 1.0  # on a regressor's variances

    @classmethod
    def exact(cls, snapshot: Snapshot, likelihood: Likelihood, solver: str) -> "LaplacePosterior":
        """Return the posterior of a network whose weights are certain."""
        weights, first, second = (vector.cpu().numpy() for vector in snapshot.state.tensors)
        return cls(
            snapshot.architecture,
            likelihood,
            weights,
            first,
            second,
            snapshot.state.steps,
            solver=solver,
        )

    def around(self, curvature: Curvature, precision: float) -> "LaplacePosterior":
        """Return the approximation with this curvature and prior precision."""
        basis, values = curvature.spectrum
        return replace(
            self,
            basis=basis,
            variances=1 / (values + precision),
            precision=precision,
            curvature=replace(curvature, full=None),
            determined=None,
        )

    def compact(self) -> "LaplacePosterior":
        """Return the posterior with a basis of at most ``MAX_BASIS`` float32 numbers.

        Every direction matters to a row's variance, so none can be cut. A large covariance's
        symmetric root is projected on k fixed, random axes instead. A variance is then unbiased,
        with a relative error below sqrt(2 / k). A direction in which the rows say less than the
        prior gets the prior's variance: on few rows, such directions would reveal each row.
        """
        if not self.full or self.basis is None or self.variances is None or not self.precision:
            return self
        basis, size, prior = self.basis, len(self.basis), 1 / self.precision
        count = min(MAX_BASIS // size, size)
        axes = np.linalg.qr(fixed_draws(size, count))[0]
        variances = np.where(self.variances > prior / 2, prior, self.variances)
        return replace(
            self,
            basis=(basis * np.sqrt(variances) @ (basis.T @ axes)).astype(np.float32),
            variances=np.full(count, size / count),
            determined=self.n_determined,
        )

    def snapshot(self, device: torch.device, n_inputs: int, solver: str) -> Snapshot:
        """Return a copy of the network and its optimiser's state, to train on so many inputs."""
        network, count = self.network, self.network.sizes[0] if self.network.image else n_inputs
        # Adam's bias correction is long over, so a second moment of zero would make huge steps.
        starts = (self.weights, 0), (self.first, 0), (self.second, self.second.mean())
        weights, first, second = (
            tensor(network.more_inputs(v, count, new), device) for v, new in starts
        )
        state = Descent(weights, first, second, self.steps)
        return Snapshot(
            network.with_inputs(count), state if solver == self.solver else Descent.start(weights)
        )

    @property
    def has_spread(self) -> bool:
        return self.variances is not None

    @property
    def full(self) -> bool:
        """Whether all weights are uncertain, and not just the last layer's."""
        return self.variances is not None and self.variances.ndim == 1

    @property
    def n_determined(self) -> float:
        """The number of directions in which the data, and not the prior, sets the weights."""
        assert self.precision is not None
        assert self.variances is not None
        if self.determined is not None:
            return self.determined
        return float((1 - self.precision * self.variances).sum())

    @property
    def _size(self) -> int:
        network = self.network
        return network.n_weights * self.likelihood.n_targets if self.full else network.shapes[-1][0]

    @property
    def hidden(self) -> tuple[int, ...]:
        return self.network.hidden

    @property
    def work(self) -> int:
        return self.network.work + min(self._size, MAX_FEATURES) * self._size

    @property
    def footprint(self) -> int:
        return 3 * self.network.footprint + 2 * self._size + 2 * N_DRAWS * self.likelihood.n_outputs

    def _changes(self, normals: np.ndarray, device: torch.device) -> Tensor:
        """Turn standard normals into changes of the uncertain weights."""
        std = self._on(device, "variances").sqrt()
        changes = tensor(normals, device) * (std[:, None] if self.full else std)
        return changes if self.basis is None else self._on(device, "basis").double() @ changes

    def last_layer_draws(self, device: torch.device) -> Tensor | None:
        """Return changes to the last layer, shaped (draws, features, outputs)."""
        if self.variances is None:
            return None
        if (key := ("last layer's draws", device)) not in self._tensors:
            normals = fixed_normals(1, N_DRAWS // 2, self.variances.size)
            half = self._changes(normals.reshape(-1, *self.variances.shape), device)
            self._tensors[key] = torch.cat([half, -half])
        return self._tensors[key]

    def _linearised(self, x: Inputs) -> tuple[Tensor, Tensor]:
        """Return the outputs, and the predicting ones' derivatives by the uncertain weights."""
        network, weights = self.network, self._on(x.device, "weights")
        outputs, tape = forward(network, weights, x, slopes=self.full)
        if self.full:
            return outputs, jacobian(network, weights, tape, outputs, self.likelihood.n_targets)
        return outputs, features(network, tape)

    @property
    def _noise(self) -> np.ndarray:
        return self.network.noise(self.weights)[None].astype(np.float64)

    def outputs(self, x: Inputs, spread: bool) -> Outputs:
        if self.variances is None or not (spread or self.likelihood.classifies):
            outputs, _ = forward(self.network, self._on(x.device, "weights"), x)
            return Outputs(outputs.cpu().numpy()[None], None, self._noise)
        outputs, phi = self._linearised(x)
        if self.likelihood.classifies and (draws := self.last_layer_draws(x.device)) is not None:
            return Outputs((outputs + phi @ draws).cpu().numpy(), None, self._noise)
        phi = phi if self.basis is None else phi @ self._on(x.device, "basis").double()
        spreads = (
            self.variance_factor * (phi.square() @ self._on(x.device, "variances")).cpu().numpy()
        )
        mean = outputs.cpu().numpy()[None]
        variance = np.zeros_like(mean)
        variance[0, :, : self.likelihood.n_targets] = spreads.T if self.full else spreads
        return Outputs(self.likelihood.keep_mean(mean, variance), variance, self._noise)

    def formula(self, x: Any) -> Outputs:
        network, n_targets = self.network, self.likelihood.n_targets
        layers = [
            x.recording.parameter(f"layer_{number}", layer)
            for number, layer in enumerate(network.layers(self.weights))
        ]
        outputs, tape = forward_formula(network, layers, x)
        if self.variances is None:
            return Outputs(outputs[None], None, self._noise)
        phi = _with_bias(tape[-1].inputs)
        if self.likelihood.classifies and (draws := self.last_layer_draws(CPU)) is not None:
            return Outputs(outputs + phi @ draws.numpy(), None, self._noise)
        if self.full:
            per_target = self._full_variances(x)
        else:
            per_target = (phi if self.basis is None else phi @ self.basis) ** 2 @ self.variances
        variance = (self.variance_factor * per_target @ np.eye(n_targets, network.sizes[-1]))[None]
        return Outputs(self.likelihood.keep_mean(outputs[None], variance), variance, self._noise)

    def _full_variances(self, x: Any) -> Any:
        """Record the outputs' variances, shaped (rows, targets), if all weights are uncertain.

        The basis belongs to the fitted weights, so they are constants here. As parameters, they
        would make autograd keep every step of the Jacobian until the call ends.
        """
        assert self.basis is not None
        assert self.variances is not None
        layers = self.network.layers(self.weights)
        outputs, tape = forward_formula(self.network, layers, x)
        inputs = [_with_bias(record.inputs) for record in tape]

        per_target = []
        for target in range(self.likelihood.n_targets):
            deltas = [0 * outputs + np.eye(outputs.shape[1])[target]]
            for layer, record in zip(layers[:0:-1], tape[-2::-1], strict=True):
                deltas.insert(0, deltas[0] @ layer[:-1].T * record.slope)
            variance: Any = 0.0
            for axes in in_turns(x, len(self.variances), NUMBERS_PER_AXIS):
                along = _jacobian_times(self.basis[:, axes], inputs, deltas)
                variance = variance + along**2 @ self.variances[axes]
            per_target.append(variance)
        return np.stack(per_target, 1)

    def functions(self, x: Inputs) -> Outputs:
        if self.likelihood.classifies:
            return self.outputs(x, True)
        assert self.variances is not None
        (outputs, phi), n_targets = self._linearised(x), self.likelihood.n_targets
        normals = fixed_draws(N_FUNCTIONS, len(self.variances), 1 if self.full else n_targets)
        if self.full:
            changes = (phi @ self._changes(normals[..., 0].T, x.device)).permute(2, 1, 0)
        else:
            changes = phi @ self._changes(normals, x.device)
        outputs = outputs.repeat(N_FUNCTIONS, 1, 1)
        outputs[..., :n_targets] += self.variance_factor**0.5 * changes
        return Outputs(outputs.cpu().numpy(), None, self._noise)
