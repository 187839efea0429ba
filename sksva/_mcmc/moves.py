"""A sampler's kind of transition, and how many of them "auto" makes, on how many rows."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .._engines.choice import batch_growth
from .._fit.problem import resolve
from .._network.architecture import Architecture

STEPS = 9500  # per chain on 1,000 rows; they grow as the root of the rows
# Steps times weights, which bounds the time of a default fit on any engine. From so many rows on it
# grows with them.
BUDGET, BUDGET_ROWS = 1.7e7, 5000
# A network's batch is a fifth of the rows, within these bounds. On few rows a smaller batch is as
# accurate, and cheaper.
BATCH_SHARE, SMALL_BATCH, LARGE_BATCH = 0.2, 64, 128


class Transitions(NamedTuple):
    """How a chain moves."""

    dynamics: str
    batch_size: int
    automatic_count: int
    n_leapfrog: int = 1
    noise_through_activation: bool = False


class Moves(Protocol):
    """A sampler's own parameters."""

    def transitions(self, n_rows: int, network: Architecture) -> Transitions:
        """Settle them for a problem."""


@dataclass(frozen=True)
class Hamiltonian:
    """Leapfrog trajectories with a Metropolis step."""

    n_leapfrog: int
    batch_size: int | str

    def transitions(self, n_rows: int, network: Architecture) -> Transitions:
        if resolve(self.batch_size, n_rows) < n_rows:
            raise ValueError(
                f"A Metropolis step needs all {n_rows} rows, but batch_size={self.batch_size}. "
                "Use batch_size='auto', or uncorrected Langevin."
            )
        n_gradients = np.clip(2e9 / (n_rows * network.work), 1000, 4000)
        count = max(int(n_gradients / self.n_leapfrog), 50)
        return Transitions("hamiltonian", n_rows, count, int(self.n_leapfrog))


@dataclass(frozen=True)
class Langevin:
    """Single steps, on small batches unless they have a Metropolis step."""

    dynamics: str
    metropolis: bool
    noise_through_activation: bool
    batch_size: int | str

    def transitions(self, n_rows: int, network: Architecture) -> Transitions:
        variants = [
            name for name in ("metropolis", "noise_through_activation") if getattr(self, name)
        ]
        if variants and self.dynamics != "overdamped":
            raise ValueError(
                f"{variants[0]}=True needs dynamics='overdamped'; got {self.dynamics!r}."
            )
        if len(variants) == 2:
            raise ValueError("metropolis and noise_through_activation cannot both be True.")
        if self.metropolis:
            return Hamiltonian(1, self.batch_size).transitions(n_rows, network)
        largest = LARGE_BATCH if network.hidden else SMALL_BATCH
        automatic = int(np.clip(np.ceil(BATCH_SHARE * n_rows), SMALL_BATCH, largest))
        growth = batch_growth(n_rows) if network.hidden and self.batch_size == "auto" else 1
        batch_size = min(resolve(self.batch_size, automatic * growth), n_rows)
        steps = STEPS * np.clip(n_rows / 1000, 1 / 3, 16) ** 0.5
        if not network.hidden:
            # Steps are cheap, and so short that a fresh draw takes several passes.
            steps = np.clip(400 * n_rows / batch_size, 4000, 200_000)
        budget = BUDGET * max(n_rows / BUDGET_ROWS, 1) / growth
        count = int(min(steps, max(budget / network.work, 1000)))
        return Transitions(self.dynamics, batch_size, count, 1, bool(self.noise_through_activation))
