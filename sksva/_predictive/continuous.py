"""Mixtures of Gaussian or Student-t components, and their calibration."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import optimize, special

from .mixtures import Evidence, Mixture, factors_prior
from .quantiles import quick_quantiles

MIN_DOF = 3.0
LUCK = 15.0  # rows: the same few chose the length scales and the terms' weights, and flatter them
UNSURE_SCALE = 1.0  # a scale estimated from few rows is uncertain, which widens the tails


@dataclass(eq=False, repr=False)
class ContinuousMixture(Mixture):
    """Student-t components with the given variances; infinite ``_dof`` is Gaussian.

    Its corrections are rows of (epistemic factor, noise factor, added noise, dof).
    """

    _dof: np.ndarray

    # The target's whole variance is added.
    _without_evidence = (1.0, 1.0, MIN_DOF, MIN_DOF)

    @property
    def _gaussian(self) -> bool:
        return bool(np.isinf(self._dof).all())

    @property
    def _finite_dof(self) -> np.ndarray:
        return np.minimum(self._dof, 1e12)

    def _widths(self) -> np.ndarray:
        return np.sqrt((self._epistemic + self._aleatoric) * (1 - 2 / self._dof))

    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        widths, dof = self._widths(), self._finite_dof
        z = (y - self._means) / widths
        if self._gaussian:
            return -0.5 * (z * z + np.log(2 * np.pi)) - np.log(widths)
        constant = special.betaln(dof / 2, 0.5) + 0.5 * np.log(dof)
        return -0.5 * (dof + 1) * np.log1p(z * z / dof) - constant - np.log(widths)

    def _standard_cdf(self, z: np.ndarray) -> np.ndarray:
        return special.ndtr(z) if self._gaussian else special.stdtr(self._finite_dof, z)

    def _cdfs(self, y: np.ndarray) -> np.ndarray:
        return self._standard_cdf((y - self._means) / self._widths())

    def _survivals(self, y: np.ndarray) -> np.ndarray:
        return self._standard_cdf((self._means - y) / self._widths())

    def _shifted(self, change: np.ndarray) -> Self:
        return replace(self, _means=self._means + change)

    def _bracket(self, level: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        per_component = self._means + self._widths() * special.stdtrit(self._finite_dof, level)
        return per_component.min(axis=0), per_component.mean(axis=0), per_component.max(axis=0)

    def _quantile(self, level: Any) -> np.ndarray:
        found = quick_quantiles(self._means, self._widths(), self._dof, level)
        return super()._quantile(level) if found is None else found

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        return self._means + self._widths() * rng.standard_t(self._finite_dof, self._means.shape)

    def _recalibrated(self, corrections: np.ndarray) -> Self:
        epistemic, noise, added, dof = corrections
        return replace(
            self,
            _epistemic=self._epistemic * epistemic,
            _aleatoric=self._aleatoric * noise + added,
            _dof=dof,
        )

    def _with_noise(self, factor: Any) -> Self:
        return replace(self, _aleatoric=self._aleatoric * factor)

    def _tails_factor(self) -> float:
        ends = special.stdtrit(self._finite_dof, 0.95) * np.sqrt(1 - 2 / self._dof)
        return float(np.mean((special.ndtri(0.95) / ends) ** 2))

    def _no_wider_than(self, ceiling: np.ndarray) -> Self:
        return replace(self, _aleatoric=np.minimum(self._aleatoric, ceiling))

    def _calibrate(self, held: Evidence) -> np.ndarray:
        typical, count = np.median(self._aleatoric), held.weight.sum()

        def corrections(point: np.ndarray) -> np.ndarray:
            share, dof = special.expit(point[2]), 1 / point[3]
            epistemic, noise = np.exp(point[:2]) * dof / (dof - 2)
            return np.array([epistemic, noise * (1 - share), noise * share * typical, dof])

        def loss(point: np.ndarray) -> float:
            prior = factors_prior(*point[:2]) + (point[2] + 1) ** 2 / 4 + 10 * point[3]
            return (prior + held.loss(self._recalibrated(corrections(point)[:, None]))) / count

        y = held.y if held.upper is None else self._mean().clip(held.y, held.upper)
        errors = (y - self._mean()) ** 2
        if held.upper is not None:  # a censored row's error is unknown, but not zero
            errors += (held.upper > held.y) * self._variance("total")
        start = np.log(np.clip(np.median(errors / self._variance("total")) / 0.5, 1e-8, 1e12))
        bounds = [(-8, 8), (-20, 30), (-8, 8), (1e-3, 1 / MIN_DOF)]
        best = optimize.minimize(loss, [0, start, -1, 0.1], bounds=bounds, tol=1e-6)
        best.x[:2] += np.log1p(LUCK / count)
        best.x[3] = min(best.x[3] + UNSURE_SCALE / count, 1 / MIN_DOF)
        return corrections(best.x)
