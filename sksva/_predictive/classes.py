"""A classifier's predictive distribution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from scipy import special

from .base import Distribution, check_kind


@cache
def fixed_normals(n_components: int, n_draws: int, n_outputs: int) -> np.ndarray:
    """Return a Latin hypercube of normals, shaped (components, draws, 1, outputs).

    It is the same at every call, so a prediction depends on its row alone. NumPy
    promises that ``RandomState`` streams never change.
    """
    total = n_components * n_draws
    strata = special.ndtri((np.arange(total) + 0.5) / total)
    strata = (strata / strata.std()).reshape(n_draws, n_components).T
    shape = (n_components, n_draws, n_outputs)
    order = np.argsort(np.random.RandomState(0).rand(*shape), axis=1)
    return np.take_along_axis(strata[:, :, None], order, axis=1)[:, :, None]


def log_softmax(values: np.ndarray) -> np.ndarray:
    """Normalise along the last axis. SciPy's own would not take a ``Symbol``."""
    values = values - values.max(axis=-1, keepdims=True)
    return values - np.log(np.exp(values).sum(axis=-1, keepdims=True))


@dataclass(eq=False, repr=False)
class ClassDistribution(Distribution):
    """A predictive distribution over classes, whose labels are ``classes``."""

    classes: np.ndarray
    _log_mean: np.ndarray  # (rows, classes), and for several labels (rows, labels, 2)
    _spread: np.ndarray  # (rows, classes): posterior variance of each probability
    _noise: np.ndarray  # (rows,): posterior mean of the entropy

    @classmethod
    def _from_draws(cls, log_probabilities: np.ndarray) -> Self:
        """Summarise posterior draws shaped (draws, rows, classes)."""
        largest = log_probabilities.max(axis=0)
        relative = np.exp(log_probabilities - largest)
        log_mean = largest + np.log(relative.mean(axis=0))
        draws = relative * np.exp(largest)
        noise = -(draws * log_probabilities).sum(axis=-1).mean(axis=0)
        return cls(np.arange(draws.shape[2]), log_mean, draws.var(axis=0), noise)

    @classmethod
    def _join(cls, parts: Sequence[Self]) -> Self:
        """Stack rows. A class that a part has not seen has probability zero in it."""
        classes = np.unique(np.concatenate([part.classes for part in parts]))
        noise = np.concatenate([part._noise for part in parts])
        log_mean = np.full((len(noise), len(classes)), -np.inf)
        spread = np.zeros_like(log_mean)
        start = 0
        for part in parts:
            place = (slice(start, start + len(part)), np.searchsorted(classes, part.classes))
            log_mean[place], spread[place] = part._log_mean, part._spread
            start += len(part)
        return cls(classes, log_mean, spread, noise)

    def _costed(self, costs: np.ndarray) -> Self:
        """Multiply the probabilities by costs. Spreads follow by the delta method."""
        logs = np.log(costs, out=np.full(costs.shape, -1e4), where=costs > 0)
        new = replace(self, _log_mean=log_softmax(self._log_mean + logs))
        before, after = (part._indicator_variance for part in (self, new))
        new._spread = after * (self._spread * after / (before**2 + 1e-300)).clip(0, 1)
        old, fresh = (part._entropy for part in (self, new))
        new._noise = self._noise * fresh / (old + 1e-300)
        return new

    @property
    def _indicator_variance(self) -> np.ndarray:
        return -np.exp(self._log_mean) * np.expm1(self._log_mean)

    @property
    def _entropy(self) -> np.ndarray:
        return special.entr(np.exp(self._log_mean)).sum(axis=-1)

    def _shown(self, values: np.ndarray) -> np.ndarray:
        """Return what the user gets of values that have a last axis of classes."""
        return values

    def _std(self, kind: str) -> np.ndarray:
        """Return ``std`` for each of the network's outputs."""
        std = self.std(kind)
        return std[:, 1:] if self._log_mean.shape[1:] == (2,) else std

    def _no_surer_than(self, share: float) -> Self:
        """Count at least so much of the variance as epistemic. No probability changes."""
        total = self._indicator_variance
        spread = np.maximum(self._spread, np.minimum(share * total, 3 * total**2))
        gained = ((spread - self._spread) / (2 * np.exp(self._log_mean) + 1e-300)).sum(axis=-1)
        return replace(self, _spread=spread, _noise=self._noise - gained)

    def _errors(self, y: np.ndarray) -> np.ndarray:
        """Return each row's error rate, given the numbers of its classes."""
        return (self._log_mean.argmax(axis=-1).reshape(y.shape) != y).mean(axis=1)

    def __len__(self) -> int:
        return len(self._noise)

    def _take(self, index: np.ndarray) -> Self:
        return replace(
            self,
            _log_mean=self._log_mean[index],
            _spread=self._spread[index],
            _noise=self._noise[index],
        )

    def _sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        edges = np.cumsum(self.mean(), axis=1)[:, None, :-1]
        return self.classes[(rng.random((len(self), n_samples, 1)) >= edges).sum(axis=-1)]

    def mean(self) -> np.ndarray:
        """Return the class probabilities, averaged over the posterior."""
        return np.exp(self._shown(self._log_mean))

    def std(self, kind: str = "epistemic") -> np.ndarray:
        """Return a standard deviation for each class.

        "epistemic" is that of the class's probability over the posterior. "total" is
        that of the class's 0/1 indicator, and "aleatoric" is what remains of it.
        """
        check_kind(kind)
        if kind == "epistemic":
            return np.sqrt(self._shown(self._spread))
        total = self._indicator_variance
        wanted = total if kind == "total" else total - self._spread
        return np.sqrt(np.maximum(self._shown(wanted), 0))

    def entropy(self, kind: str = "total") -> np.ndarray:
        """Return an entropy in nats. "epistemic" is the mutual information."""
        check_kind(kind)
        total = np.maximum(self._entropy, 0)
        noise = np.clip(self._noise, 0, total)
        return {"total": total, "aleatoric": noise, "epistemic": total - noise}[kind]

    def log_prob(self, y: Any) -> np.ndarray:
        """Return each label's log probability; an unknown label's is minus infinity."""
        y = np.asarray(y)
        if y.shape not in ((len(self),), (len(self), 1)):
            raise ValueError(
                f"y has shape {y.shape}, but the distribution covers {len(self)} rows. "
                "Its `rows` attribute says which rows."
            )
        if y.size and isinstance(y.flat[0], str) != isinstance(self.classes[0], str):
            raise ValueError(
                f"y has labels such as {y.flat[0]}, but the classes are {self.classes}."
            )
        matches = y.reshape(-1, 1) == self.classes
        return np.where(matches, self._log_mean, -np.inf).max(axis=1)
