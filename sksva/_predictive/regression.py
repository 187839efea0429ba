"""The interface of a regressor's predictive distribution."""

from abc import abstractmethod
from typing import Any

import numpy as np

from .base import Distribution, check_coverage, check_kind


def unrounded(upper: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the upper ends, with ``y`` wherever one end is just the other rounded to float32."""
    with np.errstate(over="ignore"):
        is_rounded = (upper == y.astype(np.float32)) | (y == upper.astype(np.float32))
    # Outside float32's range, an end would round to 0 or to infinity.
    return np.where(is_rounded & np.isclose(upper, y, rtol=1e-6, atol=0), y, upper)


class RegressionDistribution(Distribution):
    """A predictive distribution over real values or counts.

    Results have a row for each row of ``X``. With several targets, the second axis
    runs over the targets.
    """

    # The private methods always keep the axis of targets.

    @property
    @abstractmethod
    def _shape(self) -> tuple[int, int]: ...

    @property
    def _seen(self) -> np.ndarray | None:
        """The lowest and the highest training value of each target, if they are known."""
        return None

    def _is_atom(self, y: np.ndarray) -> np.ndarray:
        """Tell which values have a probability, and not a density."""
        return np.zeros(y.shape, bool)

    @abstractmethod
    def _mean(self) -> np.ndarray: ...

    @abstractmethod
    def _std(self, kind: str) -> np.ndarray: ...

    @abstractmethod
    def _log_prob(self, y: np.ndarray, upper: np.ndarray | None = None) -> np.ndarray: ...

    @abstractmethod
    def _cdf(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _quantile(self, level: Any) -> np.ndarray: ...

    def _functions(self, scores: np.ndarray) -> np.ndarray:
        """Return noiseless means, given standard normal scores shaped (rows, targets, draws)."""
        raise NotImplementedError

    def _about(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw observations about the functions with those scores."""
        raise NotImplementedError

    def _pinball(self, y: np.ndarray, level: Any) -> np.ndarray:
        error = y - self._quantile(level)
        return np.maximum(level * error, (level - 1) * error)

    def _crps(self, y: np.ndarray) -> np.ndarray:
        """Integrate twice the pinball loss over levels sin(angle)**2, dense in the tails.

        An atom at either end may hold nearly all levels, so its part is taken exactly.
        """
        first, last = (self._quantile(level) for level in (1e-9, 1 - 1e-9))
        low = np.where(self._is_atom(first), self._cdf(first), 0)
        before = self._cdf(last - 1e-9 * np.maximum(np.abs(last), last - first))
        high = np.maximum(np.where(self._is_atom(last), before, 1), low)
        total = 2 * (y - first) * low * (low / 2 - (y < first))
        total += 2 * (y - last) * (1 - high) * ((1 + high) / 2 - (y < last))
        angles = (np.arange(64) + 0.5) * np.pi / 128
        shares = np.sin(2 * angles) / np.sin(2 * angles).sum()
        for share, place in zip(shares, np.sin(angles) ** 2, strict=True):
            level = (low + (high - low) * place).clip(1e-15, 1 - 1e-15)
            total += 2 * share * (high - low) * self._pinball(y, level)
        return total

    def __len__(self) -> int:
        return self._shape[0]

    def _squeeze(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] if self._shape[1] == 1 else values

    def _observed(self, y: Any, name: str = "y") -> np.ndarray:
        y = np.asarray(y, dtype=np.float64)
        if np.isnan(y).any():
            raise ValueError(f"{name} contains NaN. Drop the rows that have no target.")
        if y.ndim == 0:
            return np.full(self._shape, y)
        if y.shape != self._shape and (*y.shape, 1) != self._shape:
            raise ValueError(
                f"{name} has shape {y.shape}, but the distribution covers {len(self)} rows "
                f"and {self._shape[1]} targets. Its `rows` attribute says which rows."
            )
        return y.reshape(self._shape)

    def mean(self) -> np.ndarray:
        """Return the mean."""
        return self._squeeze(self._mean())

    def std(self, kind: str = "total") -> np.ndarray:
        """Return the "total", "epistemic" or "aleatoric" standard deviation."""
        check_kind(kind)
        return self._squeeze(self._std(kind))

    def log_prob(self, y: Any, y_upper: Any = None) -> np.ndarray:
        """Return each row's log density or log probability, joint over its targets.

        Where ``y_upper`` is above ``y``, it is the probability of lying from one to the other.
        """
        y = self._observed(y)
        if y_upper is None:
            return self._log_prob(y)
        upper = unrounded(self._observed(y_upper, "y_upper"), y)
        if (upper < y).any():
            raise ValueError(
                f"y_upper is below y at row {np.argwhere(upper < y)[0, 0]}. Use y itself where "
                "it is exact, and inf where it is right-censored."
            )
        return self._log_prob(y, upper)

    def cdf(self, y: Any) -> np.ndarray:
        """Return the probability of an observation at or below ``y``."""
        return self._squeeze(self._cdf(self._observed(y)))

    def quantile(self, q: Any) -> np.ndarray:
        """Return the quantile at a level. Several levels add a last axis."""
        levels = np.asarray(q, dtype=np.float64)
        if levels.ndim > 1 or not levels.size or not np.all((levels > 0) & (levels < 1)):
            raise ValueError(f"q must be one or more numbers between 0 and 1; got {q!r}.")
        values = np.stack([self._quantile(level) for level in levels.flat], axis=-1)
        return self._squeeze(values if levels.ndim else values[..., 0])

    def interval(self, coverage: float = 0.9) -> np.ndarray:
        """Return the ends of the central interval, along a new last axis."""
        check_coverage(coverage)
        return self.quantile([(1 - coverage) / 2, (1 + coverage) / 2])

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw observations, independently between rows, along a new last axis."""
        return self._squeeze(super().sample(n_samples, random_state))
