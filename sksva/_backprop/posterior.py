"""An optimiser's network, with a Laplace approximation around it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .._data.batches import Inputs
from .._engines.devices import tensor
from .._likelihoods import Likelihood
from .._network.architecture import Architecture
from .._network.optimiser import Descent
from .._network.passes import forward
from .._predictive.classes import fixed_normals
from .._predictive.posterior import Outputs, Posterior
from .laplace import MAX_FEATURES, Curvature, features, jacobian
from .training import Snapshot

N_DRAWS = 32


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

    @classmethod
    def exact(cls, snapshot: Snapshot, likelihood: Likelihood, solver: str) -> "LaplacePosterior":
        """Return the posterior of a network that has no doubt."""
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
        return float((1 - self.precision * self.variances).sum())

    @property
    def _size(self) -> int:
        network = self.network
        return network.n_weights * self.likelihood.n_targets if self.full else network.shapes[-1][0]

    @property
    def work(self) -> int:
        return self.network.work + min(self._size, MAX_FEATURES) * self._size

    @property
    def footprint(self) -> int:
        return 3 * self.network.footprint + 2 * self._size + 2 * N_DRAWS * self.likelihood.n_outputs

    def _changes(self, normals: np.ndarray, device: torch.device) -> Tensor:
        """Turn standard normals into changes of the uncertain weights."""
        changes = tensor(normals, device) * self._on(device, "variances").sqrt()
        return changes if self.basis is None else self._on(device, "basis") @ changes

    def last_layer_draws(self, device: torch.device) -> Tensor | None:
        """Return changes to the last layer, shaped (draws, features, outputs)."""
        if self.variances is None:
            return None
        normals = fixed_normals(1, N_DRAWS // 2, self.variances.size)
        half = self._changes(normals.reshape(-1, *self.variances.shape), device)
        return torch.cat([half, -half])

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
        phi = phi if self.basis is None else phi @ self._on(x.device, "basis")
        spreads = (phi.square() @ self._on(x.device, "variances")).cpu().numpy()
        mean = outputs.cpu().numpy()[None]
        variance = np.zeros_like(mean)
        variance[0, :, : self.likelihood.n_targets] = spreads.T if self.full else spreads
        return Outputs(self.likelihood.keep_mean(mean, variance), variance, self._noise)

    def draw(self, rng: np.random.Generator) -> Callable[[Inputs], Outputs]:
        assert self.variances is not None
        normals = rng.standard_normal(self.variances.shape)

        def function(x: Inputs) -> Outputs:
            outputs, phi = self._linearised(x)
            change = phi @ self._changes(normals, x.device)
            outputs[:, : self.likelihood.n_targets] += change.T if self.full else change
            return Outputs(outputs.cpu().numpy()[None], None, self._noise)

        return function
