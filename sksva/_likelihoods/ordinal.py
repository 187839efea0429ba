"""Ratings: the values seen in training, by a cumulative logit link (McCullagh, 1980).

A target is the step in which its output, plus logistic noise, falls among some cuts. The constants
are the cuts, the middles between the values, and the values.
"""

from typing import Any

import numpy as np
import torch
from scipy import special
from torch import Tensor

from .._kernels.compile import formula, operation
from .._kernels.operations import clip, exp, log1p, sigmoid, softplus, where
from .._predictive.ratings import RatingMixture
from .base import Likelihood
from .pointwise import Pointwise, Terms
from .support import Summary, Support

MAX_VALUES = 100
FAR = 1e3  # the cuts beyond the scale's ends
UNIT, LEAST_WIDTH = 0.55, 0.01  # a logistic of the first scale has about unit variance
LEAST_NOISE, MOST_NOISE = -10.0, 2.0  # logarithms


@formula
def _width(noise: Any) -> Any:
    return LEAST_WIDTH + UNIT * exp(clip(noise, LEAST_NOISE, MOST_NOISE))


def _steps_of_tensors(y: Tensor, constants: Tensor) -> tuple[Tensor, Tensor]:
    count = len(constants) // 3
    cuts, is_above = constants[:count].T, y[..., None] > constants[count : 2 * count].T
    return torch.where(is_above, cuts, -FAR).amax(-1), torch.where(is_above, FAR, cuts).amin(-1)


def _step_of_a_number(y: float, constants: Any) -> tuple[float, float]:
    count, rank = len(constants) // 3, 0
    while rank < count and y > constants[count + rank]:
        rank += 1
    return constants[rank - 1] if rank else -FAR, constants[rank] if rank < count else FAR


_step = operation(_steps_of_tensors, _step_of_a_number)  # the cuts on each side of a target


class Ordinal(Pointwise):
    """All targets share one scale, and each has cuts and a noise of its own."""

    name = "ordinal"
    has_noise = True
    support = Support(-np.inf, np.inf, text="ratings")

    def __post_init__(self) -> None:
        super().__post_init__()
        values, remedy = self.values, "Fit again, with every value of the scale among the rows."
        text = f"one of the values that it was first fitted on, {values.tolist()}"
        self.support = Support(values[0], values[-1], True, text, remedy, values)  # type: ignore[misc]

    @property
    def _n_cuts(self) -> int:
        return self.table.shape[1] // 3

    @property
    def values(self) -> np.ndarray:
        """The scale."""
        return self.table[0, 2 * self._n_cuts :]

    @classmethod
    def for_targets(cls, targets: Summary) -> Likelihood:
        assert targets.rows is not None
        y, weight = targets.rows
        values, ranks = np.unique(y, return_inverse=True)
        if not 2 <= len(np.unique(values.astype(np.float32))) == len(values) <= MAX_VALUES:
            raise ValueError(
                f"likelihood='ordinal' needs from 2 to {MAX_VALUES} distinct values, which differ "
                f"within six digits, but y has {len(values):,}. Round it, or use likelihood='auto'."
            )
        weight = weight / weight.mean()
        counts = [np.bincount(column, weight, len(values)) for column in ranks.reshape(y.shape).T]
        below = np.cumsum(np.maximum(counts, 0.5), axis=1)
        shares = below[:, :-1] / below[:, -1:]
        # The output is about Gaussian, and the noise logistic. Their sum lies between the two.
        cuts = (special.ndtri(shares) + UNIT * special.logit(shares)) / 2
        scale = np.append(values[1:] / 2 + values[:-1] / 2, values)
        return cls(np.hstack([cuts, np.tile(scale, (len(cuts), 1))]))

    @staticmethod
    @formula
    def terms(y: Any, f: Any, noise: Any, constants: Any) -> Terms:
        (low, high), width = _step(y, constants), _width(noise)
        a, b, gap = (low - f[0]) / width, (high - f[0]) / width, (high - low) / width
        ratio, under, over = exp(-clip(gap, 0.0, 80.0)), sigmoid(a), sigmoid(-b)
        by_width = b * over - a * under + gap * ratio / (1 - ratio)
        loss = softplus(a) + softplus(-b) - log1p(-ratio)
        by_noise = where(noise < MOST_NOISE, by_width * (1 - LEAST_WIDTH / width), 0.0 * by_width)
        return loss, ((over - under) / width,), by_noise

    def _above(self, outputs: Tensor, noise: Tensor) -> Tensor:
        cuts = self.tensors["constants"][: self._n_cuts].T
        return ((outputs[..., None] - cuts) / _width(noise)[..., None]).sigmoid()

    def link(self, outputs: Tensor, noise: Tensor) -> Tensor:
        values = self.tensors["constants"][2 * self._n_cuts :, 0]
        return values[0] + (self._above(outputs, noise) * values.diff()).sum(dim=-1)

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        pad, above = torch.nn.functional.pad, self._above(outputs, noise)
        start, end = pad(above, (1, 0), value=1.0), pad(above, (0, 1))
        return ((start - end) * (start + end - 1) ** 2).sum(dim=-1) / _width(noise) ** 2

    def predictive(self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray) -> Any:
        width = LEAST_WIDTH + UNIT * np.exp(noise.clip(LEAST_NOISE, MOST_NOISE)) + 0 * mean
        place_variance = 0 * mean if variance is None else variance
        return RatingMixture.of(
            mean, place_variance, width, self.table[:, : self._n_cuts], self.values
        )
