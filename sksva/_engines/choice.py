"""The choice of what trains a network: the compiled loops, or PyTorch on the CPU or a GPU."""

from typing import Any, NamedTuple

import numba
import torch
from scipy import sparse

from .devices import CPU, choose_device, free_gpu_memory, require_memory

COMPILES = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]
# Beyond this many weights, arithmetic outweighs PyTorch's cost per call.
MAX_COMPILED_WEIGHTS = 100_000
LAUNCH_WORK = 1e6  # multiply-adds that would take as long as the calls of one step on PyTorch
# "auto" gives a GPU the runs of so many multiply-adds, a second or two of a core, that need at most
# this share of its free memory.
GPU_WORK, GPU_SHARE = 3e10, 0.5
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


class Load(NamedTuple):
    """What a training run asks of its device."""

    X: Any  # the rows' inputs
    work: float  # multiply-adds, in all steps together
    n_floats: float  # held at once, besides the rows
    what: str  # begins the message that refuses it
    remedy: str  # ends that message

    def suits_gpu(self) -> bool:
        """Tell whether there is a GPU with room to spare, and enough work to repay its start.

        Sparse batches all differ in shape, so they cannot be replayed, nor summed in a fixed order.
        """
        if sparse.issparse(self.X) or self.work < GPU_WORK:
            return False
        return 4 * (self.X.size + self.n_floats) < GPU_SHARE * free_gpu_memory()


def stays_sparse(X: Any) -> bool:
    """Tell whether rows are sparse, and too many or too wide to make dense."""
    n_rows, n_columns = X.shape
    large = n_rows * n_columns > MAX_DENSIFIED or n_columns > MAX_DENSIFIED_COLUMNS
    return large and sparse.issparse(X)


def kernels_suit(network: Any, X: Any) -> bool:
    """Tell whether the gradient's kernels can serve an architecture, and are the faster."""
    small = network.n_weights <= MAX_COMPILED_WEIGHTS
    return small and network.image is None and not stays_sparse(X)


def choose_engine(device: Any, has_kernel: bool, load: Load | None = None) -> Engine:
    """Return the engine for a ``device`` parameter.

    "auto" is the CPU, unless no compiled loop serves and the ``load`` suits a GPU that is there.
    A load that the device cannot hold is refused.
    """
    chosen = choose_device(device)
    if device == "auto" and not has_kernel and load and load.suits_gpu():
        chosen = choose_device("cuda")
    if load:
        require_memory(load.n_floats, chosen, load.what, load.remedy)
    return Engine(chosen, has_kernel and chosen == CPU and COMPILES)


def batch_growth(n_rows: int) -> int:
    """Return the factor on an automatic batch size."""
    return min(max(n_rows // GROWING_ROWS, 1), MAX_GROWTH)
