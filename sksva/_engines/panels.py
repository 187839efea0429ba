"""Runs a kernel that predicts, on rows that it takes a panel at a time."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from .._data.batches import SparseBatch
from .._kernels.memory import aligned_zeros
from .._kernels.prediction import PANEL
from .choice import COMPILES

LIMIT = 1e12  # of an input, so that float32 can square it


def limited(x: Any) -> Any:
    """Cut off huge inputs as panels do, so that every engine gives one answer."""
    if isinstance(x, SparseBatch):
        return replace(x, values=limited(x.values))
    return x.clip(-LIMIT, LIMIT)


class Panels(NamedTuple):
    """Rows laid out (panels, inputs + 1, rows), with a last input of ones."""

    inputs: np.ndarray
    n_rows: int
    sizes: np.ndarray
    n_networks: int

    @classmethod
    def of(cls, x: Any, sizes: tuple[int, ...], n_networks: int) -> "Panels | None":
        """Return the panels of dense rows on the CPU, or None for any others."""
        if not (COMPILES and isinstance(x, torch.Tensor) and x.is_cpu):
            return None
        rows = np.ones((-(-len(x) // PANEL) * PANEL, sizes[0] + 1), np.float32)
        np.clip(x.numpy(), -LIMIT, LIMIT, out=rows[: len(x), :-1])
        inputs = np.ascontiguousarray(rows.reshape(-1, PANEL, sizes[0] + 1).mT)
        return cls(inputs, len(x), np.array(sizes), n_networks)

    def run(self, kernel: Any, *arguments: Any, n_results: int = 1) -> np.ndarray:
        """Return the results, shaped (results, networks, rows, outputs), in float64."""
        work = aligned_zeros(7, (self.sizes.max() + 1) * PANEL).reshape(7, -1, PANEL)
        out = np.empty((n_results, self.n_networks, self.sizes[-1], len(self.inputs) * PANEL))
        # A memory-mapped model's arrays are read-only, for which Numba would compile again.
        arguments = tuple(
            np.require(a, None, ["C", "W"]) if isinstance(a, np.ndarray) else a for a in arguments
        )
        kernel(self.inputs, self.sizes, *arguments, work, out)
        return out[..., : self.n_rows].mT  # rows stay innermost, where NumPy's loops are long
