"""Gaussian priors on groups of weights, whose precisions are sampled too."""

import numpy as np
import torch
from torch import Tensor

from .._engines.devices import tensor
from .._network.architecture import Architecture
from .._problem import Problem

HIDDEN_BIAS_PRECISION = 1.0
FREE_PRECISION = 0.1  # of the last biases and the noise parameters
GAIN = 6.0  # a typical weight's variance is this over the fan-in
WIDEST = 4.0  # it may rise to this multiple; without a limit, a few rows let it run away
# Most of a table's inputs matter little, and a few a lot. So their prior is so much firmer, and may
# widen so much more. The optimiser that starts a chain is held firmly too, or it overfits them.
TABLE_FIRMNESS, TABLE_WIDEST, TABLE_START = 4.0, 30.0, 30.0
LOG_FIRMNESS = 3.0  # under a log link, doubt about the output inflates the mean
# An input that few rows set cannot hold its weights, which would wander as far as they may.
SUPPORT_ROWS = 6
CROWDED = 6  # rows for each input, from which that start is held less firmly
CLEAN = 0.05  # the share of variance that a smooth function leaves, below which all that fades
# A network fits a few rows exactly, and is wild between them. Each of these fades in below so many.
ENOUGH_ROWS = 250
SCARCE_GAIN = 0.7  # smaller weights keep the function tame between the rows
NOISE_PULL = 9.0  # towards the target's spread, without which the noise collapses
FREE_SHARE = 0.75  # of the rows: the others go to fix the weights
SCARCE_STIFFNESS = 2000.0  # holds input-dependent noise constant, or it hides the signal
FIRM_ROWS = 100  # so many rows' worth of firmness keeps the precisions from wandering off


def _support(X: np.ndarray) -> np.ndarray:
    """Return how far each input's prior may widen, as a power from -1 to 1 of the usual range."""
    rare = np.minimum((X.min(axis=0) < X).sum(axis=0), (X.max(axis=0) > X).sum(axis=0))
    return 2 * np.minimum(rare / SUPPORT_ROWS, 1) - 1


class Prior:
    """Each input's weights share a precision, as do each layer's and each output's.

    A precision is Gamma distributed about the layer's fan-in. With few rows it is held
    closer: a vague one lets the weights, and the predictions, wander off to any size.
    A given ``alpha`` is the fixed precision of every weight and bias.
    """

    def __init__(
        self,
        network: Architecture,
        alpha: float | None,
        problem: Problem,
        device: torch.device,
        unexplained: float,
    ) -> None:
        data, likelihood, is_table = (
            problem.data,
            problem.likelihood,
            problem.is_table and alpha is None,
        )
        n_rows, unexplained = data.total_weight, min(unexplained, 0.98)
        scarcity = max(ENOUGH_ROWS / n_rows - 1, 0) if network.hidden and alpha is None else 0
        plenty = (
            is_table / (1 + scarcity) ** 4
        )  # a table's own prior fades in as the guards fade out
        # Each row that is free draws the log noise down with a force of 1. This pull balances it at
        # a smooth function's error, if that is small.
        pull = min(NOISE_PULL * scarcity, 2 * FREE_SHARE * n_rows / -np.log(unexplained))
        gain = SCARCE_GAIN + (GAIN - SCARCE_GAIN) / (1 + 2 * scarcity * unexplained)
        gain /= LOG_FIRMNESS ** (plenty * likelihood.exponential)
        group = np.zeros(network.size, np.int64)
        # The fixed groups: the last biases, the hidden biases, and the noise's level.
        typical = [FREE_PRECISION, HIDDEN_BIAS_PRECISION, FREE_PRECISION + pull]
        self._n_fixed = len(typical)
        layers = network.layers(group)
        for number, layer in enumerate(layers):
            fan_in, width = layer[:-1].shape
            is_last = number == len(layers) - 1
            if is_last and not likelihood.classifies:
                members = np.arange(width)[None, :]
            elif number == 0 and not is_last:
                members = np.arange(fan_in)[:, None]
            else:
                members = np.zeros((1, 1), np.int64)
            layer[:-1], layer[-1] = len(typical) + members, 0 if is_last else 1
            typical += [float(np.clip(fan_in / gain, 1, 200))] * members.size
        ranges = np.full(len(typical), WIDEST)
        firm = min(unexplained / CLEAN, 1) * is_table
        crowding = np.clip(CROWDED * network.sizes[0] / n_rows, 0.25, 1)
        crowding = 1.0 if likelihood.exponential else crowding
        self.firmness = float(firm)
        self.start_precision = float(1 + (TABLE_START - 1) * firm * crowding * plenty)
        if is_table:
            inputs = slice(self._n_fixed, self._n_fixed + network.sizes[0])
            typical[inputs] = [own * TABLE_FIRMNESS ** (firm * plenty) for own in typical[inputs]]
            ranges[inputs] *= (TABLE_WIDEST / WIDEST) ** (
                firm * plenty * (not likelihood.exponential)
            )
            ranges[inputs] **= _support(data.X)
        stiffness = 1 + SCARCE_STIFFNESS * scarcity
        for output in likelihood.noise_outputs:
            typical[output - likelihood.n_outputs] *= stiffness
        network.noise(group)[:] = layers[-1][-1, likelihood.noise_outputs] = 2
        self.inferred, self.device = alpha is None, device
        self._typical, self._counts = (
            np.array(typical),
            np.bincount(group, minlength=len(typical)),
        )
        self._group, self._shape = group, 1 + FIRM_ROWS / n_rows
        self._lowest = self._typical / ranges if network.hidden else 0.0
        self._initial = self._typical[group].astype(np.float32)
        if alpha is not None:
            self._initial[: network.n_weights] = alpha

    def initial(self, n_chains: int) -> Tensor:
        """Return every parameter's first precision, shaped (chains, size)."""
        return tensor(np.tile(self._initial, (n_chains, 1)), self.device)

    def resample(self, position: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Draw the precisions given the weights: a Gibbs step."""
        squares = [np.bincount(self._group, chain**2, len(self._counts)) for chain in position]
        rates = self._shape / self._typical + np.array(squares) / 2
        drawn = rng.gamma(self._shape + self._counts / 2, 1 / rates)
        drawn = np.maximum(drawn, self._lowest)
        drawn[:, : self._n_fixed] = self._typical[: self._n_fixed]
        return tensor(drawn.astype(np.float32).take(self._group, axis=1), self.device)
