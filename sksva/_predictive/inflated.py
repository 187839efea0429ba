"""Mixtures whose components have point masses at 0, and perhaps at 1."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .mixtures import Evidence, Mixture


class Chance(NamedTuple):
    """A probability's posterior mean and variance."""

    mean: np.ndarray
    variance: np.ndarray


@dataclass(eq=False, repr=False)
class Inflated(Mixture):
    """0 with chance ``_zero``; failing that, 1 with chance ``_one``; failing that, ``_inner``."""

    _inner: Mixture
    _zero: np.ndarray
    _zero_variance: np.ndarray
    _one: np.ndarray
    _one_variance: np.ndarray
    _has_one: bool

    _without_evidence = (3.0, 3.0)

    @classmethod
    def of(cls, inner: Mixture, zero: Chance, one: Chance | None = None) -> Self:
        """Return the mixture, given that its three parts are independent in the posterior."""
        (z, vz), (o, vo) = zero, one or (0 * zero.mean, 0 * zero.mean)
        m, inner_epistemic = inner._means, inner._epistemic
        rest = o + (1 - o) * m  # the mean where y is not zero
        rest_epistemic = (1 - m) ** 2 * vo + ((1 - o) ** 2 + vo) * inner_epistemic
        epistemic = vz * rest**2 + ((1 - z) ** 2 + vz) * rest_epistemic
        rest_variance = (1 - o) * (o * (1 - m) ** 2 + inner_epistemic + inner._aleatoric)
        total = (1 - z) * (z * rest**2 + rest_variance)
        aleatoric = np.maximum(total - epistemic, 0)
        return cls((1 - z) * rest, epistemic, aleatoric, inner, z, vz, o, vo, one is not None)

    @property
    def _ends(self) -> tuple[float, float]:  # type: ignore[override]
        return self._inner._ends

    def _moved(self, share: np.ndarray) -> Self:
        """Give the chance of a zero no more variance than keeps its draws from reaching 0."""
        zero, variance = self._zero, self._zero_variance
        wanted = variance + share * (zero * (1 - zero) - variance)
        variance = np.maximum(variance, np.minimum(wanted, (zero / 2) ** 2))
        one = Chance(self._one, self._one_variance) if self._has_one else None
        return self.of(self._inner._moved(share), Chance(zero, variance), one)

    def _given(self, means: np.ndarray) -> Self:
        """Move the chance of a zero by its share of the epistemic variance, then the inner law."""
        chance = 1 - self._zero
        share = self._zero_variance * (self._means / chance) ** 2 / (self._epistemic + 1e-300)
        chance = (chance * (means / self._means) ** share.clip(0, 1)).clip(1e-12, 1)
        inner = self._inner._given(
            ((means / chance - self._one) / (1 - self._one)).clip(*self._ends)
        )
        return replace(self, _means=means, _inner=inner, _zero=1 - chance)

    def _is_atom(self, y: np.ndarray) -> np.ndarray:
        return (y == 0) | ((y == 1) & self._has_one)

    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        rest = np.log1p(-self._one) + self._inner._log_densities(y)
        rest = np.where(y == 1, np.log(self._one), rest) if self._has_one else rest
        return np.where(y == 0, np.log(self._zero), np.log1p(-self._zero) + rest)

    def _cdfs(self, y: np.ndarray) -> np.ndarray:
        rest = self._one * (y >= 1) + (1 - self._one) * self._inner._cdfs(y)
        return self._zero * (y >= 0) + (1 - self._zero) * rest

    def _from_line(self, x: np.ndarray) -> tuple[np.ndarray, Any]:
        return self._inner._from_line(x)

    def _bracket(self, level: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        zero = self._zero.mean(axis=0)
        share = ((1 - self._zero) * (1 - self._one)).mean(axis=0)
        within = (level - zero) / share
        # The inner law weighs the components equally, so its bracket is only a guess here.
        _, guess, _ = self._inner._bracket(within.clip(1e-9, 1 - 1e-9))
        atom = np.where(within <= 0, -np.inf, np.inf)
        at_atom = (within <= 0) | ((within >= 1) & self._has_one)
        return (
            np.where(at_atom, atom, -700.0),
            np.where(at_atom, atom, guess),
            np.where(at_atom, atom, 700.0),
        )

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        zero, one = rng.random((2, *self._means.shape)) < [self._zero, self._one]
        return np.where(zero, 0.0, np.where(one, 1.0, self._inner._draw(rng)))

    def _recalibrated(self, corrections: np.ndarray) -> Self:
        one = Chance(self._one, self._one_variance) if self._has_one else None
        zero = Chance(self._zero, self._zero_variance)
        return self.of(self._inner._recalibrated(corrections), zero, one)

    def _calibrate(self, held: Evidence) -> np.ndarray:
        """Correct the inner law, on the rows that are its own."""
        rows = np.flatnonzero(~self._is_atom(held.y)[:, 0])
        if not len(rows):
            return np.ones(2)
        return self._inner._take(rows)._calibrate(Evidence(held.y[rows], None, held.weight[rows]))
