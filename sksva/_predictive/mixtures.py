"""Equal mixtures of closed-form components, one per draw or member."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from .regression import RegressionDistribution


def log_mean_exp(values: np.ndarray) -> np.ndarray:
    """Average over the first axis, in logarithms."""
    return np.logaddexp.reduce(values, axis=0) - np.log(len(values))


@dataclass(eq=False, repr=False)
class Mixture(RegressionDistribution):
    """Components' means and variances, each shaped (components, rows, targets)."""

    _means: np.ndarray
    _epistemic: np.ndarray
    _aleatoric: np.ndarray

    @abstractmethod
    def _log_densities(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        """Draw once from every component."""

    @abstractmethod
    def _recalibrated(self, calibration: np.ndarray) -> Self:
        """Apply rows of (epistemic factor, noise factor, added noise, dof)."""

    @property
    def _shape(self) -> tuple[int, int]:
        return self._means.shape[1], self._means.shape[2]

    def _select(self, *index: object) -> Self:
        arrays = (a[index] for a in (self._means, self._epistemic, self._aleatoric))  # type: ignore[index]
        return replace(self, _means=next(arrays), _epistemic=next(arrays), _aleatoric=next(arrays))

    def _take(self, index: np.ndarray) -> Self:
        return self._select(slice(None), index)

    def _mean(self) -> np.ndarray:
        return self._means.mean(axis=0)

    def _variance(self, kind: str) -> np.ndarray:
        if kind == "aleatoric":
            return self._aleatoric.mean(axis=0)
        within = self._epistemic + self._aleatoric if kind == "total" else self._epistemic
        return (within + (self._means - self._means.mean(axis=0)) ** 2).mean(axis=0)

    def _std(self, kind: str) -> np.ndarray:
        return np.sqrt(self._variance(kind))

    def _log_prob(self, y: np.ndarray) -> np.ndarray:
        return log_mean_exp(self._log_densities(y).sum(axis=-1))

    def _sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        components = rng.integers(len(self._means), size=(n_samples, len(self)))
        draws = self._select(components, np.arange(len(self)))._draw(rng)
        return np.moveaxis(draws, 0, -1)


@dataclass(eq=False, repr=False)
class ContinuousMixture(Mixture):
    """Student-t components with the given variances; infinite ``dof`` is Gaussian.

    The arrays describe (y - center) / scale, so that no variance overflows.
    """

    _dof: np.ndarray
    _center: np.ndarray | float = 0.0
    _scale: np.ndarray | float = 1.0

    @property
    def _discrete(self) -> bool:
        return False

    @property
    def _gaussian(self) -> bool:
        return bool(np.isinf(self._dof).all())

    @property
    def _finite_dof(self) -> np.ndarray:
        return np.minimum(self._dof, 1e12)

    def _widths(self) -> np.ndarray:
        return np.sqrt((self._epistemic + self._aleatoric) * (1 - 2 / self._dof))

    def _log_standard(self, z: np.ndarray) -> np.ndarray:
        if self._gaussian:
            return -0.5 * (z * z + np.log(2 * np.pi))
        dof = self._finite_dof
        constant = special.betaln(dof / 2, 0.5) + 0.5 * np.log(dof)
        return -0.5 * (dof + 1) * np.log1p(z * z / dof) - constant

    def _standard_cdf(self, z: np.ndarray) -> np.ndarray:
        return special.ndtr(z) if self._gaussian else special.stdtr(self._finite_dof, z)

    def _recalibrated(self, calibration: np.ndarray) -> Self:
        epistemic, noise, added, dof = calibration
        return replace(
            self,
            _epistemic=self._epistemic * epistemic,
            _aleatoric=self._aleatoric * noise + added,
            _dof=dof,
        )

    def _mean(self) -> np.ndarray:
        return self._center + self._scale * super()._mean()

    def _std(self, kind: str) -> np.ndarray:
        return self._scale * super()._std(kind)

    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        widths = self._widths()
        z = ((y - self._center) / self._scale - self._means) / widths
        return self._log_standard(z) - np.log(widths) - np.log(self._scale)

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        z = ((y - self._center) / self._scale - self._means) / self._widths()
        return self._standard_cdf(z).mean(axis=0)

    def _quantile(self, level: float) -> np.ndarray:
        """Solve by Newton's method, bracketed by the components' own quantiles."""
        # Components are symmetric, so an upper quantile is a mirrored lower one.
        side, level = (-1, 1 - level) if level > 0.5 else (1, level)
        means, widths = side * self._means, self._widths()
        own = means + widths * special.stdtrit(self._finite_dof, level)
        low, high, guess = own.min(axis=0), own.max(axis=0), own.mean(axis=0)
        rows = np.flatnonzero((high > low).any(axis=1))
        for _ in range(200):
            if not len(rows):
                break
            x, width = guess[rows], widths[:, rows]
            z = (x - means[:, rows]) / width
            excess = self._standard_cdf(z).mean(axis=0) - level
            density = (np.exp(self._log_standard(z)) / width).mean(axis=0)
            low[rows] = lower = np.where(excess < 0, x, low[rows])
            high[rows] = upper = np.where(excess < 0, high[rows], x)
            with np.errstate(all="ignore"):
                newton = x - excess / density
            inside = ((lower < newton) & (newton < upper)) | (newton == x)
            guess[rows] = np.where(inside, newton, (lower + upper) / 2)
            solved = (np.abs(excess) < 1e-9 * level) & inside
            rows = rows[~(solved | (guess[rows] == x)).all(axis=1)]
        return self._center + self._scale * side * guess

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        z = rng.standard_t(self._finite_dof, self._means.shape)
        return self._center + self._scale * (self._means + self._widths() * z)


@dataclass(eq=False, repr=False)
class CountMixture(Mixture):
    """Negative binomial components with the given variances; Poisson is the limit."""

    @property
    def _discrete(self) -> bool:
        return True

    def _sizes(self) -> np.ndarray:
        excess = self._epistemic + (self._aleatoric - self._means)
        limit = 1e8 * np.maximum(self._means, 1)
        return self._means**2 / np.maximum(excess, self._means**2 / limit)

    def _recalibrated(self, calibration: np.ndarray) -> Self:
        # Only the variance beyond a Poisson's is free.
        aleatoric = self._means + (self._aleatoric - self._means) * calibration[1]
        return replace(self, _epistemic=self._epistemic * calibration[0], _aleatoric=aleatoric)

    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        size, count = self._sizes(), np.maximum(y, 0)
        choose = -special.betaln(size, count + 1) - np.log(size + count)
        odds = self._means / size
        value = choose + count * np.log(odds) - (size + count) * np.log1p(odds)
        return np.where(y < 0, -np.inf, value)

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        size = self._sizes()
        count = np.floor(y.clip(0, 1e300)) + 1
        below = special.betainc(size, count, size / (size + self._means)).mean(axis=0)
        return np.where(y < 0, 0.0, below)

    def _quantile(self, level: float) -> np.ndarray:
        """Bisect over the integers, between the bounds of Cantelli's inequality."""
        mean, std = self._mean(), self._std("total")
        low = np.maximum(np.floor(mean - std * np.sqrt(1 / level - 1)), 0) - 1
        high = np.ceil(mean + std * np.sqrt(level / (1 - level)))
        while True:
            middle = np.floor((low + high) / 2)
            undecided = (low < middle) & (middle < high)
            if not undecided.any():
                return high
            reached = self._cdf(middle) >= level
            high = np.where(undecided & reached, middle, high)
            low = np.where(undecided & ~reached, middle, low)

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        size = self._sizes()
        rates = np.minimum(rng.gamma(size, self._means / size), 1e18)
        return rng.poisson(rates).astype(np.float64)
