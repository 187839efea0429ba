"""A hierarchical prior: groups of Gaussian weights, whose precisions are Gamma (Neal, 1996)."""

import numpy as np
import torch
from torch import Tensor

from .._engines.devices import tensor
from .._likelihoods import Likelihood
from .._network.architecture import Architecture

# The first groups have fixed precisions.
OUTPUT_BIASES, HIDDEN_BIASES, NOISE_LEVELS, N_FIXED = range(4)
VAGUE = 0.1  # the precision of the outputs' biases, and of the noise's logarithm
GAIN = 6.0  # a typical weight's variance is this over the fan-in
WIDEST = 4.0  # it may rise to this multiple; without a limit, a few rows let it run away
HYPERPRIOR_ROWS = 100  # the Gamma's shape is 1, plus this over the number of rows
# A network fits fewer rows than this exactly, and is wild between them. So the fewer they are, the
# smaller its weights, and the nearer its noise stays to a constant, and to the targets' spread.
ENOUGH_ROWS, LEAST_GAIN, NOISE_STIFFNESS, NOISE_PULL = 250, 0.7, 2000.0, 9.0


def _groups(
    network: Architecture, likelihood: Likelihood, gain: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each parameter's group, and each group's typical precision.

    A group is one input's weights, one of a regressor's outputs', or else a whole layer's.
    """
    group, typical = np.full(network.size, OUTPUT_BIASES), [VAGUE, 1.0, VAGUE]
    for number, layer in enumerate(layers := network.layers(group)):
        (fan_in, width), is_last = layer[:-1].shape, number == len(layers) - 1
        if is_last and not likelihood.classifies:
            members = np.arange(width)[None, :]
        elif number == 0 and not is_last:
            members = np.arange(fan_in)[:, None]
        else:
            members = np.zeros((1, 1), np.int64)
        layer[:-1], layer[-1] = len(typical) + members, OUTPUT_BIASES if is_last else HIDDEN_BIASES
        typical += [np.clip(fan_in / gain, 1, 200)] * members.size
    network.noise(group)[:] = layers[-1][-1, likelihood.noise_outputs] = NOISE_LEVELS
    return group, np.array(typical)


class Prior:
    """The precisions of a network's parameters, which Gibbs steps sample too.

    Parameters
    ----------
    alpha
        The fixed precision of every weight and bias, or None to infer them.
    n_rows
        The training rows' total weight.
    unexplained
        The share of the targets' variance that is noise, as far as is known.
    """

    def __init__(
        self,
        network: Architecture,
        likelihood: Likelihood,
        alpha: float | None,
        n_rows: float,
        unexplained: float,
        device: torch.device,
    ) -> None:
        self.inferred, self.device = alpha is None, device
        scarcity = max(ENOUGH_ROWS / n_rows - 1, 0) if network.hidden and self.inferred else 0
        gain = LEAST_GAIN + (GAIN - LEAST_GAIN) / (1 + 2 * scarcity * unexplained)
        self._group, self._typical = _groups(network, likelihood, gain)
        noise_groups = likelihood.noise_outputs - likelihood.n_outputs  # the outputs' come last
        self._typical[noise_groups] *= 1 + NOISE_STIFFNESS * scarcity
        # Each row pulls the log noise down with a force of up to 1. The prior may balance three
        # quarters of them where the noise has the unexplained share, but no more.
        balance = 1.5 * n_rows / -np.log(np.clip(unexplained, 1e-300, 0.98))
        self._typical[NOISE_LEVELS] += min(NOISE_PULL * scarcity, balance)
        self._counts = np.bincount(self._group, minlength=len(self._typical))
        self._shape = 1 + HYPERPRIOR_ROWS / n_rows
        self._lowest = self._typical / WIDEST if network.hidden else 0.0
        self._initial = self._typical[self._group].astype(np.float32)
        if alpha is not None:
            self._initial[: network.n_weights] = alpha

    def initial(self, n_chains: int) -> Tensor:
        """Return every parameter's first precision, shaped (chains, size)."""
        return tensor(np.tile(self._initial, (n_chains, 1)), self.device)

    def resample(self, position: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Draw the precisions given the parameters, both shaped (chains, size): a Gibbs step."""
        squares = [np.bincount(self._group, chain**2, len(self._counts)) for chain in position]
        rates = self._shape / self._typical + np.array(squares) / 2
        drawn = np.maximum(rng.gamma(self._shape + self._counts / 2, 1 / rates), self._lowest)
        drawn[:, :N_FIXED] = self._typical[:N_FIXED]
        return tensor(drawn.astype(np.float32).take(self._group, axis=1), self.device)
