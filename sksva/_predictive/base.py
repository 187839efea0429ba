"""What every predictive distribution offers."""

import numbers
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

KINDS = ("total", "epistemic", "aleatoric")
SAMPLED_CELLS = 50_000


def check_samples(n_samples: Any) -> int:
    """Return a number of draws, or raise ValueError."""
    if not isinstance(n_samples, numbers.Integral) or int(n_samples) < 1:
        raise ValueError(f"n_samples must be a positive integer; got {n_samples!r}.")
    return int(n_samples)


def check_kind(kind: str) -> None:
    """Raise ValueError for an unknown kind of uncertainty."""
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {KINDS}; got {kind!r}.")


def check_coverage(coverage: float) -> None:
    """Raise ValueError unless an interval's coverage is a proper fraction."""
    if not (isinstance(coverage, numbers.Real) and 0 < float(coverage) < 1):
        raise ValueError(
            f"coverage must be a number between 0 and 1, such as 0.9; got {coverage!r}."
        )


def make_rng(random_state: Any) -> np.random.Generator:
    """Return a generator for a seed. None takes fresh entropy, not the global state."""
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))


def spawning_rng(random_state: Any) -> np.random.Generator:
    """Return a generator for a fit. A user's own would spawn by its seed, not its state."""
    rng = make_rng(random_state)
    return np.random.default_rng(rng.integers(2**63, size=4)) if rng is random_state else rng


class Distribution(ABC):
    """A predictive distribution for each of some rows."""

    _rows: np.ndarray | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _take(self, index: np.ndarray) -> Self: ...

    @abstractmethod
    def _sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def log_prob(self, y: Any) -> np.ndarray:
        """Return the log density, or log probability, of each row's observation."""

    @property
    def rows(self) -> np.ndarray:
        """The positions in ``X`` of the rows that the distribution covers."""
        return np.arange(len(self)) if self._rows is None else self._rows

    def __getitem__(self, index: Any) -> Self:
        """Select rows by a position, a slice, positions or a mask."""
        positions = np.atleast_1d(np.arange(len(self))[index])
        part = self._take(positions)
        part._rows = self.rows[positions]
        return part

    def __repr__(self) -> str:
        return f"<predictive distribution for {len(self)} rows>"

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw observations, independently between rows, along a new last axis."""
        count, rng = check_samples(n_samples), make_rng(random_state)
        size = max(SAMPLED_CELLS // count, 1)
        if len(self) <= size and count <= SAMPLED_CELLS:
            return self._sample(count, rng)
        first = self._take(np.arange(1))._sample(1, rng)
        draws = np.empty((len(self), *first.shape[1:-1], count), first.dtype)
        self._fill(draws, rng)
        return draws

    def _fill(self, draws: np.ndarray, rng: np.random.Generator) -> None:
        """Write draws into an array, a few at a time: making one takes many times its room."""
        size = max(SAMPLED_CELLS // draws.shape[-1], 1)
        for start in range(0, len(self), size):
            part = self._take(np.arange(start, min(start + size, len(self))))
            for first in range(0, draws.shape[-1], SAMPLED_CELLS):
                block = draws[start : start + size, ..., first : first + SAMPLED_CELLS]
                block[:] = part._sample(block.shape[-1], rng)
