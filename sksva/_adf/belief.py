"""What one filter believes, how it starts, and how it forgets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .._kernels.memory import aligned_zeros
from .._likelihoods import Likelihood
from .._network.warm_up import WarmUp
from .layout import Layout

# The published prior: the weights share a Gamma(6, 6) precision, so each has variance 1.2.
PRIOR_GAMMA = (6.0, 6.0)
PRIOR_VARIANCE, REACH = 1.2, 4.0
# A table's inputs each learn a prior variance, within a range, and start with one weight's worth
# of belief in the typical one.
TYPICAL_VARIANCE, VARIANCE_RANGE = 0.4, (1e-3, 30.0)


@dataclass
class Belief:
    """Padded float32 moments of the weights, and the belief about the noise."""

    means: np.ndarray
    variances: np.ndarray
    noise: np.ndarray
    average: np.ndarray | None = None  # of the means along a stream, which then predicts

    @classmethod
    def initial(
        cls, layout: Layout, likelihood: Likelihood, published: bool, rng: np.random.Generator
    ) -> "Belief":
        """Return the prior, with random means to tell the hidden units apart."""
        means, variances = aligned_zeros(2, layout.size)
        belief = cls(means, variances, likelihood.initial_belief(published))
        layers = layout.layers(means)
        for layer, gain in zip(layers, layout.gains, strict=True):
            if len(layers) > 1:
                # The published means are tiny. Draws from the prior learn much faster,
                # unless most of a layer's inputs are too rare to correct them.
                rare = gain**2 * len(layer) > 4
                spread = len(layer) ** -0.5 if published else 0.1 if rare else 1.0
                layer[:] = spread * rng.standard_normal(layer.shape, np.float32)
        for m, v in zip(layers, layout.layers(variances), strict=True):
            v[:] = PRIOR_VARIANCE if layout.weights == "gaussian" else 1.0
            if layout.weights == "binary":
                m[:-1] = np.tanh(m[:-1])
                v[:-1] = 1 - m[:-1] ** 2
        return belief

    def unpadded(self, layout: Layout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the arrays that the batched filter moves."""
        return layout.unpadded(self.means), layout.unpadded(self.variances), self.noise

    def adopt(self, layout: Layout, *arrays: np.ndarray) -> None:
        """Undo ``unpadded``, in place."""
        means, variances, self.noise[:] = arrays
        layout.fill(self.means, means)
        layout.fill(self.variances, variances)

    def widened(self, old: Layout, new: Layout, warm_up: WarmUp) -> "Belief":
        """Return the belief at the end of warm-up, with the outputs that it lacked."""
        means, variances = aligned_zeros(2, new.size)
        for layer, kept in zip(new.layers(variances), old.layers(self.variances), strict=True):
            layer[:], layer[:, : kept.shape[1]] = PRIOR_VARIANCE, kept
        noise = torch.from_numpy(warm_up.simple.believed_noise(self.noise[None]))
        layers = old.layers(torch.from_numpy(self.means)), new.layers(torch.from_numpy(means))
        warm_up.widen(*layers, noise, new.gains[-1])
        return Belief(means, variances, warm_up.likelihood.initial_belief(published=False))

    def forget(self, keep: float) -> None:
        """Keep only this share of the precision that the weights have gained."""
        # 1 / v' = keep / v + (1 - keep) / prior, in a form that leaves padding at zero.
        divisor = self.variances * np.float32((1 - keep) / PRIOR_VARIANCE)
        divisor += np.float32(keep)
        self.variances /= divisor

    def rein(self, keep: float) -> None:
        """Keep only this share of how far the means lie beyond the prior's reach.

        A sudden turn in a clean stream throws weights far out, where later steps are unstable.
        """
        self.means -= np.float32(1 - keep) * (self.means - self.means.clip(-REACH, REACH))

    def smooth(self, pace: float) -> None:
        """Move the average of the means by this share of its way to them."""
        if self.average is not None:
            self.average += np.float32(pace) * (self.means - self.average)

    def regress(self, layout: Layout, keep: float, priors: np.ndarray) -> None:
        """Forget the first layer's means too, and move each input's prior variance in place.

        Keeping the means while the variances widen would let many passes overfit. The priors
        follow MacKay's rule: the weights' summed squares over the number that the data determines.
        """
        m, (v, *later) = layout.layers(self.means)[0], layout.layers(self.variances)
        determined = (1 - v / priors).clip(min=0).sum(axis=1, keepdims=True)
        wanted = ((m * m).sum(axis=1, keepdims=True) + TYPICAL_VARIANCE) / (determined + 1)
        fresh = np.sqrt(priors * wanted.clip(*VARIANCE_RANGE))
        fresh[-1] = PRIOR_VARIANCE  # of the biases
        gained = keep * (1 / v - 1 / priors).clip(min=0)
        m *= keep / v / (gained + 1 / fresh)
        v[:], priors[:] = 1 / (gained + 1 / fresh), fresh
        for v in later:
            v /= keep + (1 - keep) / PRIOR_VARIANCE * v

    def reopen_idle(self, layout: Layout) -> None:
        """Widen the weights of inputs that their own priors have switched off."""
        m, v = (layout.layers(flat)[0] for flat in (self.means, self.variances))
        v[(m * m + v).mean(axis=1) < TYPICAL_VARIANCE / 10] = TYPICAL_VARIANCE / 10

    def reopen(self, layout: Layout, columns: Any) -> None:
        """Give the weights of some inputs, or with None all weights, their prior variance."""
        if layout.weights != "gaussian":
            return
        first, *later = layout.layers(self.variances)
        if columns is not None:
            first[:-1][columns] = PRIOR_VARIANCE
            return
        for layer in (first, *later):
            layer[:] = PRIOR_VARIANCE
