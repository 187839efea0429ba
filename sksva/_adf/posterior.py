"""The members' view of the outputs: one Gaussian each."""

from functools import cached_property

import numpy as np
import torch

from .._data.batches import Inputs
from .._engines.devices import tensor
from .._likelihoods import Likelihood
from .._predictive.posterior import Outputs
from .belief import Belief
from .layout import Layout
from .moments import propagate

NUMPY_WORK = 3e5  # below this many multiply-adds, PyTorch's cost per call dominates


class FilterPosterior:
    """The posterior of one belief, or of several stacked along a first axis."""

    def __init__(
        self, layout: Layout, likelihood: Likelihood, members: Belief, device: torch.device
    ) -> None:
        self._layout, self._likelihood, self._device = layout, likelihood, device
        self._moments = np.atleast_2d(members.means, members.variances)
        noise = members.noise.reshape(-1, *members.noise.shape[-2:])
        self._noise = likelihood.believed_noise(noise)[:, None]
        self.work = 3 * members.means.size
        self.footprint = 4 * len(noise) * sum(layout.sizes[1:]) + 64 * layout.sizes[-1]

    @cached_property
    def _layers(self) -> list[list[torch.Tensor]]:
        return [self._layout.layers(tensor(flat, self._device)) for flat in self._moments]

    def _propagate(self, x: Inputs) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(x, torch.Tensor) and x.is_cpu and len(x) * self.work <= NUMPY_WORK:
            means, variances = map(self._layout.layers, self._moments)
            return propagate(self._layout, means, variances, x.numpy())[:2]
        means, variances = self._layers
        mean, variance, _ = propagate(self._layout, means, variances, x)
        return mean.cpu().numpy(), variance.cpu().numpy()

    def outputs(self, x: Inputs, spread: bool) -> Outputs:
        means, variances = self._propagate(x)
        if self._layout.weights != "gaussian":
            # EBP's variance is a fixed step size, and must not shift the prediction.
            means = self._likelihood.keep_mean(means, variances)
        return Outputs(means, variances, self._noise)
