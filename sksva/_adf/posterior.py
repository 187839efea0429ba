"""The members' view of the outputs: one Gaussian each."""

import numpy as np
import torch

from .._data.rows import Inputs
from .._devices import tensor
from .._likelihoods import Likelihood
from .._predictive.posterior import Outputs
from .belief import Belief
from .layout import Layout
from .moments import propagate


class FilterPosterior:
    """The posterior of one belief, or of several stacked along a first axis."""

    def __init__(
        self, layout: Layout, likelihood: Likelihood, members: Belief, device: torch.device
    ) -> None:
        self._layout, self._likelihood = layout, likelihood
        self._means, self._variances = (
            layout.layers(tensor(np.atleast_2d(flat), device))
            for flat in (members.means, members.variances)
        )
        noise = members.noise.reshape(-1, *members.noise.shape[-2:])
        self._noise = likelihood.believed_noise(noise)[:, None]
        self.work = 3 * members.means.size
        self.footprint = 4 * len(noise) * sum(layout.sizes[1:]) + 64 * layout.sizes[-1]

    def outputs(self, x: Inputs, spread: bool) -> Outputs:
        mean, variance, _ = propagate(self._layout, self._means, self._variances, x)
        means, variances = mean.cpu().numpy(), variance.cpu().numpy()
        if self._layout.weights != "gaussian":
            # EBP's variance is a fixed step size, and must not shift the prediction.
            means = self._likelihood.keep_mean(means, variances)
        return Outputs(means, variances, self._noise)
