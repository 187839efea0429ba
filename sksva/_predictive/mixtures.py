"""Equal mixtures of closed-form components, one per draw or member."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import optimize, special

from . import copula
from .regression import RegressionDistribution

TINY = 1e-300


def log_mean_exp(values: np.ndarray) -> np.ndarray:
    """Average over the first axis, in logarithms."""
    return np.logaddexp.reduce(values, axis=0) - np.log(len(values))


def factors_prior(epistemic: float, noise: float) -> float:
    """Return the penalty on the logarithms of the factors on the two variances.

    The noise that a network has fitted can be far off. Its epistemic variance is also what holds
    away from the rows, where held-out ones cannot speak for it.
    """
    return epistemic**2 + noise**2 / 32


class Evidence(NamedTuple):
    """One target's held-out values. The weights add up to the number of distinct rows."""

    y: np.ndarray
    upper: np.ndarray | None
    weight: np.ndarray

    def loss(self, mixture: "Mixture") -> float:
        """Return the summed negative log-likelihood."""
        return -self.weight @ mixture._log_prob(self.y, self.upper)


@dataclass(eq=False, repr=False)
class Mixture(RegressionDistribution):
    """Components' means and variances, each shaped (components, rows, targets).

    A subclass gives the components' law. Within a component, targets are independent unless
    ``_correlation`` joins them by a Gaussian copula.
    """

    _means: np.ndarray
    _epistemic: np.ndarray
    _aleatoric: np.ndarray
    _correlation: np.ndarray | None = field(default=None, kw_only=True)

    _ends: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of the mean
    # The corrections for too few rows to hold any out.
    _without_evidence: ClassVar[tuple[float, ...] | None] = None

    @abstractmethod
    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        """Return each component's log density, or at an atom its log probability."""

    @abstractmethod
    def _cdfs(self, y: np.ndarray) -> np.ndarray: ...

    def _survivals(self, y: np.ndarray) -> np.ndarray:
        return 1 - self._cdfs(y)

    @abstractmethod
    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        """Draw once from every component."""

    @property
    def _shape(self) -> tuple[int, int]:
        return self._means.shape[1], self._means.shape[2]

    def _select(self, *index: Any) -> Self:
        """Index the axes of components, rows and targets."""
        chosen: dict[str, Any] = {}
        for name in self.__dataclass_fields__:
            value = getattr(self, name)
            if isinstance(value, Mixture):
                chosen[name] = value._select(*index)
            elif isinstance(value, np.ndarray) and value.ndim >= 3:
                chosen[name] = value[index]
        return replace(self, **chosen)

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

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return self._cdfs(y).mean(axis=0)

    def _log_prob(self, y: np.ndarray, upper: np.ndarray | None = None) -> np.ndarray:
        if upper is None and self._correlation is None:
            return log_mean_exp(self._log_densities(y).sum(axis=-1))
        upper = y if upper is None else upper
        censored = upper > y
        logs = self._log_densities(np.where(np.isfinite(y), y, 0))
        before = np.where(self._is_atom(y), np.nextafter(y, -np.inf), y)
        below, above = self._cdfs(before), self._survivals(upper)
        if censored.any():
            # Each difference keeps its digits in one tail.
            mass = np.where(below < 0.5, self._cdfs(upper) - below, self._survivals(before) - above)
            logs = np.where(censored, np.log(np.maximum(mass, TINY)), logs)
        logs = logs.sum(axis=-1)
        if self._correlation is not None:
            logs += copula.log_ratio(self._correlation, below, above)
        return log_mean_exp(logs)

    def _picked(self, n_samples: int, rng: np.random.Generator) -> Self:
        """Return a random component for each draw and row, with the draws as its components."""
        components = rng.integers(len(self._means), size=(n_samples, len(self)))
        return self._select(components, np.arange(len(self)))

    def _one_each(self, rng: np.random.Generator) -> np.ndarray:
        """Draw from each component, along a last axis."""
        if self._correlation is None:
            return np.moveaxis(self._draw(rng), 0, -1)
        components, rows = np.indices(self._means.shape[:2]).reshape(2, 1, -1)
        alone = self._select(components, rows)
        draws = alone._quantile(copula.levels(self._correlation, len(alone), rng))
        return np.moveaxis(draws.reshape(self._means.shape), 0, -1)

    def _sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        return self._picked(n_samples, rng)._one_each(rng)

    def _functions(self, scores: np.ndarray) -> np.ndarray:
        mean, std = self._mean()[..., None], self._std("epistemic")[..., None]
        if self._ends != (0, np.inf):
            return (mean + std * scores).clip(*self._ends)
        square = np.log1p((std / mean) ** 2)  # of the log-normal with these moments
        return mean * np.exp(np.sqrt(square) * scores - square / 2)

    def _about(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means = np.moveaxis(self._functions(scores), -1, 0)
        return self._picked(len(means), rng)._given(means)._one_each(rng)

    def _given(self, means: np.ndarray) -> Self:
        """Return the components with other means, and no epistemic variance."""
        ratio = (means / self._means) ** 2 if self._ends == (0, np.inf) else 1
        return replace(self, _means=means, _epistemic=0 * means, _aleatoric=self._aleatoric * ratio)

    def _shifted(self, change: np.ndarray) -> Self:
        """Move each row by so much, if the law has no range of its own to keep."""
        return self

    def _restricted(self, horizon: np.ndarray) -> Self:
        """Return components with the moments of min(amount, horizon), as if log-normal."""
        variance = self._epistemic + self._aleatoric
        square = np.log1p(variance / self._means**2) + 1e-12  # of the logarithm
        score = (np.log(horizon / self._means) + square / 2) / np.sqrt(square)

        def below(power: int) -> np.ndarray:
            """Return the share of a moment that lies below the horizon."""
            return np.exp(special.log_ndtr(score - power * np.sqrt(square)))

        beyond = np.exp(special.log_ndtr(-score))
        means = self._means * below(1) + horizon * beyond
        total = (variance + self._means**2) * below(2) + horizon**2 * beyond - means**2
        total = total.clip(min=1e-12 * means**2)
        epistemic = np.minimum(self._epistemic * below(1) ** 2, total)  # by the delta method
        return replace(self, _means=means, _epistemic=epistemic, _aleatoric=total - epistemic)

    # Quantiles are sought along a line, which a subclass may map to its support.

    def _from_line(self, x: np.ndarray) -> tuple[np.ndarray, Any]:
        """Return the values that points stand for, and the map's slope."""
        return x, 1.0

    def _cantelli(self, level: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds that Cantelli's inequality puts on a quantile."""
        mean, std, odds = self._mean(), self._std("total"), np.sqrt(level / (1 - level))
        return mean - std / odds, mean + std * odds

    def _bracket(self, level: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return points below a quantile, near it and above it."""
        low, high = self._cantelli(level)
        return low, self._mean() + self._std("total") * special.ndtri(level), high

    def _quantile(self, level: Any) -> np.ndarray:
        """Solve by Newton's method, within a bracket. ``level`` may differ between cells."""
        low, guess, high = self._bracket(level)
        guess, level = guess.clip(low, high), np.broadcast_to(level, self._shape)
        unsolved = high > low
        for _ in range(200):
            rows = np.flatnonzero(unsolved.any(axis=1))
            if not len(rows):
                break
            part = self if len(rows) == len(self) else self._take(rows)
            x, wanted = guess[rows], level[rows]
            with np.errstate(all="ignore"):
                y, slope = self._from_line(x)
                excess = part._cdf(y) - wanted
                newton = x - excess / (np.exp(part._log_densities(y)).mean(axis=0) * slope)
                low[rows] = lower = np.where(excess < 0, x, low[rows])
                high[rows] = upper = np.where(excess < 0, high[rows], x)
                inside = ((lower < newton) & (newton < upper)) | (excess == 0)
                step = np.where(excess == 0, x, np.where(inside, newton, (lower + upper) / 2))
            close = np.abs(excess) < 1e-9 * np.minimum(wanted, 1 - wanted) + 1e-16
            guess[rows] = np.where(unsolved[rows] & (inside | ~close), step, x)
            unsolved[rows] &= ~close & (step != x)
        return self._from_line(guess)[0]

    # Calibration. None of it moves the mean.

    def _recalibrated(self, corrections: Any) -> Self:
        """Apply rows of factors on the epistemic variance and the noise."""
        epistemic, noise = corrections
        return replace(
            self, _epistemic=self._epistemic * epistemic, _aleatoric=self._aleatoric * noise
        )

    def _no_surer_than(self, share: float) -> Self:
        """Count at least so much of the noise as epistemic. The law does not change."""
        noise = self._variance("aleatoric")
        return self._moved((share - self._variance("epistemic") / (noise + TINY)).clip(min=0))

    def _moved(self, share: np.ndarray) -> Self:
        """Count a share of each row's noise as epistemic, also in draws about a function."""
        moved = share * self._aleatoric
        return replace(self, _epistemic=self._epistemic + moved, _aleatoric=self._aleatoric - moved)

    def _with_noise(self, factor: Any) -> Self:
        """Multiply each row's noise variance by a factor, if its law leaves that free."""
        return self

    def _tails_factor(self) -> float:
        """Return the factor on variances at which heavy tails leave a Gaussian's 90% interval."""
        return 1.0

    def _no_wider_than(self, ceiling: np.ndarray) -> Self:
        """Keep each component's noise variance below a ceiling, if its law leaves that free."""
        return self

    def _calibrate(self, held: Evidence) -> np.ndarray:
        """Return one target's corrections."""
        count = held.weight.sum()

        def loss(logs: np.ndarray) -> float:
            return (
                factors_prior(*logs) + held.loss(self._recalibrated(np.exp(logs)[:, None]))
            ) / count

        best = optimize.minimize(loss, [0, 0], bounds=[(-8, 8), (-20, 10)], options={"eps": 1e-4})
        return np.exp(best.x)


@dataclass(eq=False, repr=False)
class AmountMixture(Mixture):
    """A mixture over positive values, whose quantiles are sought by their logarithm."""

    _without_evidence = (3.0, 3.0)
    _ends = (0, np.inf)

    def _with_noise(self, factor: Any) -> Self:
        return self._recalibrated((1.0, factor))

    def _from_line(self, x: np.ndarray) -> tuple[np.ndarray, Any]:
        return np.exp(x), np.exp(x)

    def _bracket(self, level: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        low, high = (np.log(np.maximum(end, TINY)) for end in self._cantelli(level))
        square = np.log1p(self._variance("total") / self._mean() ** 2)
        return low, np.log(self._mean()) + np.sqrt(square) * special.ndtri(level) - square / 2, high
