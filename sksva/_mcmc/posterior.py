"""The draws' view of the outputs: one exact component each."""

import numpy as np
import torch

from .._data.batches import Inputs
from .._engines.devices import tensor
from .._network.architecture import Architecture
from .._network.passes import forward
from .._predictive.posterior import Outputs


class SampledPosterior:
    """The posterior of draws shaped (chains, draws, size)."""

    def __init__(self, network: Architecture, draws: np.ndarray, device: torch.device) -> None:
        draws = draws.reshape(-1, network.size)
        self._network, self._draws = network, tensor(draws, device)
        self._noise = network.noise(draws).astype(np.float64)
        self.work = len(draws) * network.work
        self.footprint = len(draws) * (network.footprint + 2 * network.sizes[-1])

    def outputs(self, x: Inputs, spread: bool) -> Outputs:
        return Outputs(forward(self._network, self._draws, x)[0].cpu().numpy(), None, self._noise)
