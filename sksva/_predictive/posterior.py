"""The one thing that a fitted family reports: a Gaussian mixture over outputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from .._data.batches import Inputs, to_inputs
from .._data.rows import Rows, chunks
from .._engines.choice import COMPILES
from .._engines.devices import CPU, tensor
from .._model.storage import Stored

N_FUNCTIONS = 128


def fixed_draws(*shape: int, seed: int = 0) -> np.ndarray:
    """Return standard normals. NumPy promises that ``RandomState`` streams never change."""
    return np.random.RandomState(seed).standard_normal(shape)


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

    @classmethod
    def mixed(cls, parts: Sequence["Outputs"]) -> "Outputs":
        """Pool several sets of components for the same rows."""
        if len(parts) == 1:
            return parts[0]
        variances = [0 * p.mean if p.variance is None else p.variance for p in parts]
        noises = [np.broadcast_to(p.noise, (len(p.mean), *p.noise.shape[1:])) for p in parts]
        return cls(
            np.concatenate([part.mean for part in parts]),
            None if all(part.variance is None for part in parts) else np.concatenate(variances),
            np.concatenate(noises),
        )

    def only(self, output: int) -> "Outputs":
        """Return one of the outputs."""
        variance = None if self.variance is None else self.variance[..., [output]]
        return Outputs(self.mean[..., [output]], variance, self.noise)

    def plus(self, offset: np.ndarray | None) -> "Outputs":
        """Add to the predicting outputs. ``offset`` has a last axis over the targets."""
        if offset is None:
            return self
        mean = self.mean.copy()
        mean[..., : offset.shape[-1]] += offset
        return self._replace(mean=mean)


class Posterior(Stored, ABC):
    """A family's fitted networks, which never change. They run on the device of their inputs."""

    @property
    @abstractmethod
    def work(self) -> int:
        """Multiply-adds per row."""

    @property
    @abstractmethod
    def footprint(self) -> int:
        """Numbers held at once per row."""

    @property
    def spared(self) -> int:
        """Further numbers per row, which only the CPU's compiled loop does without."""
        return 0

    @property
    def hidden(self) -> tuple[int, ...]:
        """The widths of the hidden layers."""
        return ()

    @property
    def has_spread(self) -> bool:
        """Whether it gives more than a point prediction."""
        return True

    @abstractmethod
    def outputs(self, x: Inputs, spread: bool) -> Outputs:
        """Return the outputs. Without ``spread``, only the prediction must be right."""

    def formula(self, x: Any) -> Outputs:
        """Return the outputs of dense rows by NumPy operations that a ``Symbol`` can record."""
        raise NotImplementedError

    @abstractmethod
    def functions(self, x: Inputs) -> Outputs:
        """Return about ``N_FUNCTIONS`` draws as exact components: the same draws on any rows."""

    @cached_property
    def _tensors(self) -> dict[tuple[str, torch.device], torch.Tensor]:
        return {}

    def _on(self, device: torch.device, name: str) -> torch.Tensor:
        """Return the array of a field on a device, to which it is copied once."""
        if (name, device) not in self._tensors:
            self._tensors[name, device] = tensor(getattr(self, name), device)
        return self._tensors[name, device]

    def slices(self, X: Any, dense_width: int, device: torch.device) -> Iterator[slice]:
        """Cut rows into chunks that take bounded memory. The width is 0 if they stay sparse."""
        is_compiled = COMPILES and device == CPU and dense_width
        footprint = self.footprint + (0 if is_compiled else self.spared)
        return chunks(X, footprint + dense_width, 1 if dense_width else footprint)

    def of_rows(self, rows: Rows, device: torch.device, spread: bool = True) -> Outputs:
        """Return the outputs for rows that are already scaled."""
        X = rows.X
        parts = self.slices(X, X.shape[1] if isinstance(X, np.ndarray) else 0, device)
        inputs = (to_inputs(X[part].astype(np.float64), device) for part in parts)
        return Outputs.stack([self.outputs(x, spread) for x in inputs]).plus(rows.offset)
