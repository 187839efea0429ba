"""Targets with several modes: four Gaussians whose means, widths and weights are all outputs."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from scipy import special
from torch import Tensor

from .._kernels.compile import formula
from .._kernels.constants import HALF_LOG_TWO_PI, MAX_LOG
from .._kernels.operations import exp, log, maximum
from .._predictive.classes import log_softmax
from .._predictive.mixtures import Mixture
from .heteroscedastic import Heteroscedastic
from .normal import free_variance, normal_terms
from .pointwise import Terms

# The first block moves all modes together. Then come a block per mode for each of these.
N_MODES, SHIFT, LEVEL, ODDS = 4, 1, 5, 9
ANCHORS = (-1.2, -0.4, 0.4, 1.2)  # added to the means, so that the modes start apart


@formula
def _mode(y: Any, f: Any, mode: int, floor: Any) -> tuple[Any, Any, Any]:
    return normal_terms(y, f[0] + f[SHIFT + mode] + ANCHORS[mode], f[LEVEL + mode], floor)


@formula
def _softmax(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, tuple[Any, Any, Any, Any]]:
    """Return the logarithm of the sum of the exponentials, and each one's share."""
    top = maximum(maximum(a, b), maximum(c, d))
    p, q, r, s = exp(a - top), exp(b - top), exp(c - top), exp(d - top)
    total = p + q + r + s
    return top + log(total), (p / total, q / total, r / total, s / total)


@dataclass(eq=False, repr=False)
class ModesMixture(Mixture):
    """Components that are themselves mixtures of Gaussians, along a fourth axis."""

    _weights: np.ndarray
    _centres: np.ndarray
    _variances: np.ndarray

    _without_evidence = (3.0, 3.0)

    @classmethod
    def of(
        cls, weights: np.ndarray, centres: np.ndarray, variances: np.ndarray, epistemic: np.ndarray
    ) -> Self:
        """Return the mixture whose modes all move together, with variance ``epistemic``."""
        means = (weights * centres).sum(axis=-1)
        noise = (weights * (variances + (centres - means[..., None]) ** 2)).sum(axis=-1)
        return cls(means, epistemic, noise, weights, centres, variances)

    def _given(self, means: np.ndarray) -> Self:
        return replace(
            super()._given(means), _centres=self._centres + (means - self._means)[..., None]
        )

    def _widths(self) -> np.ndarray:
        return np.sqrt(self._variances + self._epistemic[..., None])

    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        widths = self._widths()
        logs = (
            np.log(self._weights / widths + 1e-300)
            - ((y[..., None] - self._centres) / widths) ** 2 / 2
        )
        return np.logaddexp.reduce(logs, axis=-1) - HALF_LOG_TWO_PI

    def _cdfs(self, y: np.ndarray) -> np.ndarray:
        return (self._weights * special.ndtr((y[..., None] - self._centres) / self._widths())).sum(
            axis=-1
        )

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        passed = rng.random((*self._means.shape, 1)) > self._weights.cumsum(axis=-1)[..., :-1]
        mode = passed.sum(axis=-1, keepdims=True)
        chosen = (np.take_along_axis(v, mode, -1)[..., 0] for v in (self._centres, self._widths()))
        return rng.normal(*chosen)

    def _no_surer_than(self, share: float) -> Self:
        return self  # the modes' widths would change

    def _recalibrated(self, corrections: np.ndarray) -> Self:
        variances = self._variances * corrections[1][:, None]
        return self.of(self._weights, self._centres, variances, self._epistemic * corrections[0])


class GaussianMixture(Heteroscedastic):
    """A filter's independent Gaussians cannot be uncertain of which mode a row is from."""

    name = "mixture"
    outputs_per_target = 1 + 3 * N_MODES
    noise_blocks = tuple(range(LEVEL, ODDS))
    takes_censoring = adds_variances = suits_filters = False
    compiled_tilt = None  # type: ignore[assignment]

    def first_biases(self, noise: Tensor) -> Tensor:
        shifts = [anchor * (0.8 * noise.exp() - 1) for anchor in ANCHORS]
        return torch.cat([*shifts, *[noise - 0.7] * N_MODES, *[0 * noise] * N_MODES], dim=-1)

    @staticmethod
    @formula
    def terms(y: Any, f: Any, noise: Any, constants: Any) -> Terms:
        floor = constants[0]
        a, b, c, d = (
            _mode(y, f, 0, floor),
            _mode(y, f, 1, floor),
            _mode(y, f, 2, floor),
            _mode(y, f, 3, floor),
        )
        odds = 1.0 * f[ODDS], 1.0 * f[ODDS + 1], 1.0 * f[ODDS + 2], 1.0 * f[ODDS + 3]
        whole, before = _softmax(odds[0], odds[1], odds[2], odds[3])
        fit, (p, q, r, s) = _softmax(odds[0] - a[0], odds[1] - b[0], odds[2] - c[0], odds[3] - d[0])
        shifts, levels = (
            (p * a[1], q * b[1], r * c[1], s * d[1]),
            (p * a[2], q * b[2], r * c[2], s * d[2]),
        )
        by_odds = before[0] - p, before[1] - q, before[2] - r, before[3] - s
        by_all = (shifts[0] + shifts[1] + shifts[2] + shifts[3],)
        return whole - fit, by_all + shifts + levels + by_odds, 0.0

    def _weights(self, f: list[Tensor]) -> tuple[Tensor, ...]:
        return _softmax(*f[ODDS:])[1]

    def link(self, outputs: Tensor, noise: Tensor) -> Tensor:
        f = self._blocks(outputs)
        return sum((w * (f[SHIFT + k] + ANCHORS[k]) for k, w in enumerate(self._weights(f))), f[0])

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        """Return the information that a row would give if its mode were known."""
        f, floor = self._blocks(outputs), self.tensors["constants"][0]
        parts = (w / (free_variance(f[LEVEL + k]) + floor) for k, w in enumerate(self._weights(f)))
        return sum(parts, 0 * f[0])

    def shifted(self, mean: np.ndarray, shift: np.ndarray) -> np.ndarray:
        return super(Heteroscedastic, self).shifted(mean, shift)

    def predictive(self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray) -> Any:
        f = mean.reshape(len(mean), -1, self.outputs_per_target, self.n_targets).swapaxes(-1, -2)
        levels = np.minimum(f[..., LEVEL:ODDS], self._highest_level[:, None]).clip(min=-MAX_LOG / 2)
        return ModesMixture.of(
            np.exp(log_softmax(f[..., ODDS:])),
            f[..., :1] + f[..., SHIFT:LEVEL] + ANCHORS,
            np.exp(2 * levels) + self.table,
            0 * f[..., 0] if variance is None else variance[..., : self.n_targets],
        )
