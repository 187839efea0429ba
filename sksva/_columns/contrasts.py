"""Further inputs for small differences between related columns, such as an end less a start.

A prior that holds each weight near zero also hides such a difference, and neither column alone
gives an optimiser a reason to move.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from torch import Tensor, nn

from .._data.moments import WILD
from .._data.scores import squared_scores
from .._engines.modules import WithArrays
from .base import Column, Style, saturated
from .numbers import LIMIT

NARROW, EXACT = 0.05, 1e-10  # variances of standardised columns' combinations, between which is one
LEAST_SHARE = 0.1  # of the variance that a linear model leaves without them
LEAST_SCORE, MAX_CONTRASTS = 4.0, 16
MAX_GAPS = 0.2  # of a column's cells
FREE_SHARE = 0.5  # of the rows, which that linear model must leave to judge by


def _ordinary(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows without a gap or a wild cell, among columns of many values and few gaps."""
    columns = np.flatnonzero(np.isnan(cells).mean(axis=0) < MAX_GAPS)
    rows = np.flatnonzero(~np.isnan(cells[:, columns]).any(axis=1))
    if len(rows):
        known = cells[np.ix_(rows, columns)]
        known = known / np.abs(known).max(axis=0).clip(min=1e-300)
        rows = rows[(np.abs(known - known.mean(axis=0)) <= WILD * known.std(axis=0)).all(axis=1)]
    known = cells[np.ix_(rows, columns)]
    low, high = known.min(axis=0, initial=np.inf), known.max(axis=0, initial=-np.inf)
    return rows, columns[((known > low) & (known < high)).any(axis=0)]


@dataclass(frozen=True)
class Contrasts(Column, tag="contrasts"):
    """Narrow principal components of some columns, each with unit variance. A gap makes them zero.

    The target only chooses among them, so little of it leaks into held-out rows.
    """

    positions: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    axes: np.ndarray  # (columns, contrasts)

    @classmethod
    def fit(cls, X: Any, weight: np.ndarray, style: Style) -> None:
        """Return nothing: contrasts need advice, which comes after the other inputs."""

    @classmethod
    def advised(cls, X: np.ndarray, positions: np.ndarray, scores: np.ndarray) -> Self | None:
        """Return the contrasts among some columns that go with the targets' scores, if any do."""
        rows, columns = _ordinary(cells := X[:, positions].astype(np.float64))
        if len(columns) < 2:
            return None
        cells, scores = cells[np.ix_(rows, columns)], scores[rows] - scores[rows].mean(axis=0)
        size = np.abs(cells).max(axis=0)  # squares could overflow
        center, scale = size * (cells / size).mean(axis=0), size * (cells / size).std(axis=0)
        cells = (cells - center) / scale
        correlation = cells.T @ cells / len(cells)
        inflation = np.linalg.inv(correlation + EXACT * np.eye(len(columns))).diagonal()
        related = inflation > 0.25 / NARROW
        variances, axes = np.linalg.eigh(correlation[np.ix_(related, related)])
        if not (narrow := (variances > EXACT) & (variances < NARROW)).any():
            return None
        wide = np.hstack([cells[:, ~related], cells[:, related] @ axes[:, variances >= NARROW]])
        if (n_free := len(rows) - wide.shape[1] - 1) < FREE_SHARE * len(rows):
            return None
        left = scores - wide @ np.linalg.lstsq(wide, scores)[0]
        axes = axes[:, narrow] / np.sqrt(variances[narrow])
        squares = squared_scores(cells[:, related] @ axes, left) * n_free / len(rows)
        squares *= squares > LEAST_SCORE + 2 * np.log(squares.size)  # which chance rarely reaches
        if squares.sum(axis=0).max() < LEAST_SHARE * n_free:
            return None
        chosen = np.argsort(-squares.max(axis=1))[:MAX_CONTRASTS]
        axes = axes[:, chosen[squares[chosen].any(axis=1)]]
        axes *= np.sign(left[:, 0] @ cells[:, related] @ axes + 1e-300)  # a solver's sign is chance
        return cls(positions[columns[related]], center[related], scale[related], axes)

    @property
    def groups(self) -> np.ndarray:
        return self.positions[np.abs(self.axes).argmax(axis=0)]

    def transform(self, X: Any) -> np.ndarray:
        with np.errstate(over="ignore"):
            cells = ((X[:, self.positions] - self.center) / self.scale).clip(-LIMIT, LIMIT)
        return np.nan_to_num(saturated(np.einsum("ij,jk", cells, self.axes), 0, 0, WILD))

    def module(self) -> nn.Module:
        return _Module(**{k: getattr(self, k) for k in self.__dataclass_fields__})


class _Module(WithArrays):
    def forward(self, x: Tensor) -> Tensor:
        cells = (x.index_select(1, self.positions) - self.center) / self.scale
        values = saturated(cells.clip(-LIMIT, LIMIT) @ self.axes, 0.0, 0.0, WILD)
        return values.masked_fill(values.isnan(), 0)
