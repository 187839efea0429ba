"""The draws' view of the outputs: one exact component each."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._data.batches import Inputs
from .._engines.panels import Panels, limited
from .._engines.symbols import in_turns
from .._kernels import prediction as kernels
from .._likelihoods import Likelihood
from .._network.activations import ACTIVATIONS
from .._network.architecture import Architecture
from .._network.passes import forward, forward_formula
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
    single: bool = False  # whether float32 will do, as it does for a table's clipped inputs

    @classmethod
    def of(cls, network: Architecture, likelihood: Likelihood, draws: np.ndarray) -> Self:
        """Return the posterior of some draws."""
        strays = likelihood.exponential and bool(network.hidden)
        return cls(network, draws, likelihood.n_targets * strays)

    @property
    def _count(self) -> int:
        return self.draws.shape[0] * self.draws.shape[1]

    @property
    def hidden(self) -> tuple[int, ...]:
        return self.network.hidden

    @property
    def work(self) -> int:
        return self._count * self.network.work

    @property
    def footprint(self) -> int:
        return self._count * (
            (not self.single) * self.network.footprint + 2 * self.network.sizes[-1]
        )

    @property
    def spared(self) -> int:
        return self.single * self._count * self.network.footprint

    def _reported(self, mean: Any) -> Outputs:
        if self.n_logarithms:
            logs, last = np.sort(mean[..., : self.n_logarithms], axis=0), self._count - 1
            low, middle, high = (
                logs[int(at)] * (1 - at % 1) + logs[math.ceil(at)] * (at % 1)
                for at in (last / 4, last / 2, 3 * last / 4)
            )
            limit = middle + REACH * (high - low)
            mean[..., : self.n_logarithms] = np.minimum(mean[..., : self.n_logarithms], limit)
        return Outputs(mean, None, self.network.noise(self._flat).astype(np.float64))

    @property
    def _flat(self) -> np.ndarray:
        return self.draws.reshape(self._count, -1)

    def formula(self, x: Any) -> Outputs:
        x = limited(x) if self.single else x
        turns = in_turns(x, self._count, 4 * sum(self.network.sizes[1:]))
        layers = (self.network.layers(self._flat[draws]) for draws in turns)
        outputs = [forward_formula(self.network, draw, x)[0] for draw in layers]
        return self._reported(np.concatenate(outputs))

    def outputs(self, x: Inputs, spread: bool) -> Outputs:
        if self.single and (panels := Panels.of(x, self.network.sizes, self._count)):
            code = ACTIVATIONS[self.network.activation].code
            return self._reported(panels.run(kernels.exact_outputs, self._flat, code)[0])
        x = limited(x) if self.single else x
        outputs, _ = forward(self.network, self._on(x.device, "draws").flatten(0, 1), x)
        return self._reported(outputs.cpu().numpy())

    def functions(self, x: Inputs) -> Outputs:
        return self.outputs(x, True)
