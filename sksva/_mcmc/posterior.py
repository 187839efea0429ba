"""The draws' view of the outputs: one exact component each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._data.batches import Inputs
from .._network.architecture import Architecture
from .._network.passes import forward
from .._predictive.posterior import Outputs, Posterior

REACH = 2.0  # interquartile ranges, beyond which a Gaussian has 0.35% of its draws


@dataclass(frozen=True)
class SampledPosterior(Posterior, tag="draws"):
    """The posterior of draws shaped (chains, draws, size).

    The first ``n_logarithms`` outputs are log means. One stray draw of such an output would decide
    its row's mean, so none may lie more than ``REACH`` above the median.
    """

    network: Architecture
    draws: np.ndarray
    n_logarithms: int = 0

    @property
    def _count(self) -> int:
        return self.draws.shape[0] * self.draws.shape[1]

    @property
    def work(self) -> int:
        return self._count * self.network.work

    @property
    def footprint(self) -> int:
        return self._count * (self.network.footprint + 2 * self.network.sizes[-1])

    def outputs(self, x: Inputs, spread: bool) -> Outputs:
        outputs, _ = forward(self.network, self._on(x.device, "draws").flatten(0, 1), x)
        noise = self.network.noise(self.draws.reshape(self._count, -1)).astype(np.float64)
        mean = outputs.cpu().numpy()
        if self.n_logarithms:
            logs = mean[..., : self.n_logarithms]
            low, middle, high = np.quantile(logs, [0.25, 0.5, 0.75], axis=0)
            np.minimum(logs, middle + REACH * (high - low), out=logs)
        return Outputs(mean, None, noise)

    def draw(self, rng: np.random.Generator) -> Callable[[Inputs], Outputs]:
        chosen = self.draws.reshape(self._count, -1)[rng.integers(self._count, size=(1, 1))]
        return partial(SampledPosterior(self.network, chosen).outputs, spread=False)
