"""The one map from the user's columns to a network's inputs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from .._data.rows import chunks
from .._engines.modules import WithArrays, traced
from .._storage import Stored
from .base import Column, Style
from .numbers import Numbers

KINDS: tuple[type[Column], ...] = (Numbers,)


@dataclass(frozen=True)
class Encoder(Stored, tag="encoder"):
    """Lays the inputs of each kind of column side by side, and then mutes some.

    ``muting`` is a factor on each input. With ``kept``, the positions of some inputs, the
    others are dropped.
    """

    columns: tuple[Column, ...]
    muting: np.ndarray | None = None
    kept: np.ndarray | None = None

    @classmethod
    def fit(cls, X: Any, weight: np.ndarray, style: Style) -> "Encoder":
        """Return the encoder of some training rows."""
        return cls(tuple(filter(None, (kind.fit(X, weight, style) for kind in KINDS))))

    @property
    def groups(self) -> np.ndarray:
        """For each input, dropped or not, the position of the column that it comes from."""
        return np.concatenate([column.groups for column in self.columns])

    @property
    def _active(self) -> np.ndarray:
        return np.concatenate([column.active for column in self.columns])

    @property
    def input_relevance(self) -> np.ndarray:
        """The factor on each input, which is 0 if it is dropped or has been constant."""
        factors = self._active * (1 if self.muting is None else self.muting)
        return factors * (1 if self.kept is None else np.isin(np.arange(len(factors)), self.kept))

    def column_relevance(self, n_columns: int) -> np.ndarray:
        """Return the largest factor among each column's inputs."""
        largest = np.zeros(n_columns)
        np.maximum.at(largest, self.groups, self.input_relevance)
        return largest

    def muted(self, relevance: np.ndarray) -> "Encoder":
        """Return the encoder with a factor on each input, where zero drops the input."""
        dropped = (relevance == 0) & (self._active > 0)  # a stream may yet wake a constant
        kept = np.flatnonzero(~dropped) if dropped.any() else None
        return replace(self, muting=np.where(relevance == 0, 1, relevance).astype(float), kept=kept)

    def following(self, X: Any, weight: np.ndarray, settling: bool) -> tuple["Encoder", np.ndarray]:
        """Return the encoder after a stream's batch, and which kept inputs have changed."""
        columns, moved = zip(*(c.following(X, weight, settling) for c in self.columns), strict=True)
        return replace(self, columns=columns), self._select(np.concatenate(moved))

    @cached_property
    def keeps_sparsity(self) -> bool:
        """Whether zeros stay zeros."""
        return self.muting is None and all(column.keeps_sparsity for column in self.columns)

    def _select(self, values: Any) -> Any:
        return values if self.kept is None else values.take(self.kept, axis=-1)

    def _every_input(self, X: Any) -> Any:
        if sparse.issparse(X) and not self.keeps_sparsity:
            X = X.toarray()
        parts = [column.transform(X) for column in self.columns]
        join = sparse.hstack if sparse.issparse(X) else np.hstack
        inputs = parts[0] if len(parts) == 1 else join(parts)
        return inputs if self.muting is None else inputs * self.muting

    def transform(self, X: Any) -> Any:
        """Return the kept inputs, in float64. A CSR matrix stays one if it can."""
        return self._select(self._every_input(X))

    def for_training(self, X: Any) -> Any:
        """Return every input, dropped or not, in float32, with no full-size copy in float64."""
        if sparse.issparse(X) and self.keeps_sparsity:
            return self._every_input(X).astype(np.float32)
        inputs = np.empty((X.shape[0], sum(column.width for column in self.columns)), np.float32)
        for part in chunks(X, inputs.shape[1]):
            inputs[part] = self._every_input(X[part])
        return inputs

    def module(self) -> nn.Module:
        """Return ``transform`` as a module that needs only PyTorch."""
        return traced(_Encoding(self))


class _Encoding(WithArrays):
    def __init__(self, encoder: Encoder) -> None:
        everything = np.arange(len(encoder.groups))
        super().__init__(
            muting=np.ones(len(everything)) if encoder.muting is None else encoder.muting,
            kept=everything if encoder.kept is None else encoder.kept,
        )
        self.columns = nn.ModuleList(column.module() for column in encoder.columns)

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(1).type_as(self.muting)
        inputs = torch.cat([column(x) for column in self.columns], dim=1)
        return (inputs * self.muting).index_select(1, self.kept)
