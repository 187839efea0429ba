"""The members' view of the outputs: one Gaussian each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from .._data.batches import Inputs
from .._likelihoods import Likelihood
from .._predictive.posterior import Outputs, Posterior
from .belief import PRIOR_VARIANCE, Belief
from .layout import Layout
from .moments import propagate

NUMPY_WORK = 3e5  # below this many multiply-adds, PyTorch's cost per call dominates


@dataclass(frozen=True)
class FilterPosterior(Posterior, tag="filters"):
    """The beliefs of some members, along a first axis, laid out as ``layout.compact``."""

    layout: Layout
    likelihood: Likelihood
    means: np.ndarray
    variances: np.ndarray
    noise: np.ndarray
    rows_seen: int

    @classmethod
    def of(
        cls, layout: Layout, likelihood: Likelihood, beliefs: Sequence[Belief], rows_seen: int = 0
    ) -> "FilterPosterior":
        """Return the posterior of beliefs, without their padding."""
        means, variances = np.empty((2, len(beliefs), layout.compact.size), np.float32)
        for belief, *compact in zip(beliefs, means, variances, strict=True):
            for flat, padded in zip(compact, (belief.means, belief.variances), strict=True):
                for layer, own in zip(
                    layout.compact.layers(flat), layout.layers(padded), strict=True
                ):
                    layer[:] = own
        noise = np.stack([belief.noise for belief in beliefs])
        return cls(layout, likelihood, means, variances, noise, rows_seen)

    def with_inputs(self, count: int) -> "FilterPosterior":
        """Return the posterior with so many inputs, where new ones have their prior."""
        network, prior = (
            self.layout.compact,
            PRIOR_VARIANCE if self.layout.weights == "gaussian" else 1,
        )
        if count == network.sizes[0]:
            return self
        return replace(
            self,
            layout=replace(self.layout, sizes=network.with_inputs(count).sizes),
            means=network.more_inputs(self.means, count, 0),
            variances=network.more_inputs(self.variances, count, prior),
        )

    def beliefs(self) -> list[Belief]:
        """Return a copy of each member's belief, to train further."""
        layout = self.layout
        padded = np.zeros((2, len(self.means), layout.size), np.float32)
        for flat, compact in zip(padded, (self.means, self.variances), strict=True):
            for layer, own in zip(layout.layers(flat), layout.compact.layers(compact), strict=True):
                layer[:] = own
        return [Belief(*arrays) for arrays in zip(*padded, np.array(self.noise), strict=True)]

    @property
    def work(self) -> int:
        return 3 * self.means.size

    @property
    def footprint(self) -> int:
        return 4 * len(self.means) * sum(self.layout.sizes[1:]) + 64 * self.layout.sizes[-1]

    def _propagate(self, x: Inputs) -> tuple[np.ndarray, np.ndarray]:
        layers = self.layout.compact.layers
        if isinstance(x, torch.Tensor) and x.is_cpu and len(x) * self.work <= NUMPY_WORK:
            return propagate(self.layout, layers(self.means), layers(self.variances), x.numpy())[:2]
        means, variances = (layers(self._on(x.device, name)) for name in ("means", "variances"))
        mean, variance, _ = propagate(self.layout, means, variances, x)
        return mean.cpu().numpy(), variance.cpu().numpy()

    def outputs(self, x: Inputs, spread: bool) -> Outputs:
        means, variances = self._propagate(x)
        if self.layout.weights != "gaussian":
            # EBP's variance is a fixed step size, and must not shift the prediction.
            means = self.likelihood.keep_mean(means, variances)
        return Outputs(means, variances, self.likelihood.believed_noise(self.noise)[:, None])

    def draw(self, rng: np.random.Generator) -> Callable[[Inputs], Outputs]:
        member = rng.integers(len(self.means), size=1)
        means, variances = self.means[member], self.variances[member]
        weights = means + np.sqrt(variances) * rng.standard_normal(means.shape, np.float32)
        if self.layout.weights == "binary":
            signs = np.where(rng.uniform(-1, 1, means.shape) < means, 1, -1)
            for layer, own in zip(*map(self.layout.compact.layers, (weights, signs)), strict=True):
                layer[:, :-1] = own[:, :-1]
        exact = replace(self, means=weights, variances=0 * variances, noise=self.noise[member])
        return lambda x: exact.outputs(x, False)._replace(variance=None)
