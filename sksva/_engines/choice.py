"""The choice, once for a fit, between the compiled loops and PyTorch."""

from typing import Any, NamedTuple

import numba
import torch
from scipy import sparse

from .devices import CPU, choose_device

COMPILES = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]
# Beyond this many weights, arithmetic outweighs PyTorch's cost per call.
MAX_COMPILED_WEIGHTS = 100_000
LAUNCH_WORK = 1e6  # multiply-adds that would take as long as the calls of one step on PyTorch
# The gradient's kernels need dense rows, so they take sparse ones only if that is cheap.
MAX_DENSIFIED = 2e7
MAX_DENSIFIED_COLUMNS = 1000
# From so many rows on, automatic batches grow with them, by up to so many times. A fit then takes
# no more steps, each of which costs a GPU the same launches whatever its size.
GROWING_ROWS, MAX_GROWTH = 100_000, 16


class Engine(NamedTuple):
    """Where a fit's steps run, and whether they are compiled."""

    device: torch.device
    compiled: bool


def stays_sparse(X: Any) -> bool:
    """Tell whether rows are sparse, and too many or too wide to make dense."""
    n_rows, n_columns = X.shape
    large = n_rows * n_columns > MAX_DENSIFIED or n_columns > MAX_DENSIFIED_COLUMNS
    return large and sparse.issparse(X)


def kernels_suit(network: Any, X: Any) -> bool:
    """Tell whether the gradient's kernels can serve an architecture, and are the faster."""
    small = network.n_weights <= MAX_COMPILED_WEIGHTS
    return small and network.image is None and not stays_sparse(X)


def choose_engine(device: Any, has_kernel: bool) -> Engine:
    """Return the engine for a ``device`` parameter."""
    chosen = choose_device(device)
    return Engine(chosen, has_kernel and chosen == CPU and COMPILES)


def batch_growth(n_rows: int) -> int:
    """Return the factor on an automatic batch size."""
    return min(max(n_rows // GROWING_ROWS, 1), MAX_GROWTH)
