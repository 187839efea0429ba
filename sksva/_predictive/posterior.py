"""The one thing that a fitted family reports: a Gaussian mixture over outputs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from .._data.batches import Inputs, to_inputs
from .._data.rows import chunks


class Outputs(NamedTuple):
    """Components of the network's outputs, in float64."""

    mean: np.ndarray  # (components, rows, outputs)
    variance: np.ndarray | None  # the same, or None for exact outputs
    noise: np.ndarray  # (components, 1 or rows, noise parameters)

    @classmethod
    def stack(cls, parts: Sequence["Outputs"]) -> "Outputs":
        """Lay several sets of rows end to end."""
        variances = [part.variance for part in parts if part.variance is not None]
        noises = [
            np.broadcast_to(part.noise, (*part.mean.shape[:2], part.noise.shape[-1]))
            for part in parts
        ]
        return cls(
            np.concatenate([part.mean for part in parts], axis=1),
            np.concatenate(variances, axis=1) if variances else None,
            np.concatenate(noises, axis=1),
        )


class Posterior(Protocol):
    """A fitted network's view of its outputs."""

    @property
    def work(self) -> int:
        """Multiply-adds per row."""

    @property
    def footprint(self) -> int:
        """Numbers held at once per row."""

    def outputs(self, x: Inputs, spread: bool) -> Outputs:
        """Return the outputs. Without ``spread``, only the prediction must be right."""


def row_slices(posterior: Posterior, X: Any, dense: bool) -> Iterator[slice]:
    """Cut rows into chunks that the posterior can take in bounded memory."""
    per_row = posterior.footprint + (X.shape[1] if dense else 0)
    return chunks(X, per_row, 1 if dense else posterior.footprint)


def held_out_outputs(posterior: Posterior, X: Any, device: torch.device) -> Outputs:
    """Return the outputs for rows that are already scaled."""
    parts = row_slices(posterior, X, isinstance(X, np.ndarray))
    inputs = (to_inputs(X[part].astype(np.float64), device) for part in parts)
    return Outputs.stack([posterior.outputs(x, True) for x in inputs])
