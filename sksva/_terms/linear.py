"""A Gaussian posterior over the weights of dense blocks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import linalg

from .._model.storage import Stored
from .._predictive.posterior import fixed_draws
from .blocks import Line, Smooth
from .loss import Loss
from .solver import mode, whitening

Block = Line | Smooth
LATER_STD = 0.5  # of the weight of an input that a stream adds


class HasFeatures(Protocol):
    """A block, or the wide networks' embedding."""

    def features(self, x: Any) -> Any:
        """Map inputs (rows, inputs) to features (rows, width)."""


def features(blocks: tuple[HasFeatures, ...], x: Any) -> Any:
    """Return a constant, and then each block's features."""
    return np.concatenate([0 * x[:, :1] + 1, *(block.features(x) for block in blocks)], axis=1)


@dataclass(frozen=True)
class Linear(Stored, tag="linear"):
    """A target's weights have the covariance ``root @ root.T``, times its entry in ``spreads``."""

    blocks: tuple[Block, ...]
    weights: np.ndarray  # (features, targets)
    root: np.ndarray
    spreads: np.ndarray
    noise: np.ndarray  # the likelihood's parameters

    @cached_property
    def _root(self) -> np.ndarray:
        return self.root.astype(np.float64, order="C")

    @cached_property
    def _is_triangular(self) -> bool:
        """Whether the root is as ``whitening`` gives it, which halves the work of a product."""
        return self.root.shape[0] == self.root.shape[1] and not np.tril(self.root, -1).any()

    def _variances(self, design: Any) -> Any:
        if not (isinstance(design, np.ndarray) and self._is_triangular):
            return ((design @ self._root) ** 2).sum(axis=1)
        white = linalg.blas.dtrmm(1.0, self._root.T, design.T, lower=True).T
        return np.vecdot(white, white)

    def moments(self, x: Any, spread: bool = True) -> tuple[Any, Any]:
        """Return the outputs' means and, with ``spread``, their variances."""
        design = features(self.blocks, x)
        return design @ self.weights, self._variances(design)[
            :, None
        ] * self.spreads if spread else 0.0

    def draws(self, x: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Return the same functions on any rows, shaped (functions, rows, targets)."""
        design, normals = (
            features(self.blocks, x),
            fixed_draws(count, *self.weights.shape, seed=seed),
        )
        return design @ self.weights + design @ self._root @ (normals * np.sqrt(self.spreads))

    def slopes(self, x: np.ndarray) -> np.ndarray:
        """Return the mean's derivatives, shaped (rows, inputs, targets)."""
        parts = np.split(self.weights[1:], np.cumsum([block.width for block in self.blocks]))
        return sum(
            np.stack([block.slopes(x, column) for column in weights.T], axis=-1)
            for block, weights in zip(self.blocks, parts, strict=False)
        )  # type: ignore[return-value]

    def with_inputs(self, positions: np.ndarray) -> "Linear":
        """Return the posterior with a line along further inputs, of which it knows nothing."""
        return replace(
            self,
            blocks=(*self.blocks, Line(positions)),
            weights=np.pad(self.weights, [(0, len(positions)), (0, 0)]),
            root=linalg.block_diag(self.root, LATER_STD * np.eye(len(positions))),
        )

    def updated(self, x: np.ndarray, loss: Loss) -> "Linear":
        """Return the posterior after further rows, with this one as their prior."""
        design = features(self.blocks, x)
        white, loss = design @ self._root, loss.plus(design @ self.weights)
        start, unit = np.zeros_like(self.weights), np.ones(len(self.weights))

        def root_at(change: np.ndarray) -> np.ndarray:
            scaled = (
                white * np.sqrt(loss.curvature(white @ change, self.noise).mean(axis=1))[:, None]
            )
            return whitening(scaled.T @ scaled, unit)

        change = mode(white, loss, self.noise, unit, root := root_at(start), start)
        return replace(
            self,
            weights=self.weights + self._root @ change,
            root=(self._root @ root).astype(self.root.dtype),
        )
