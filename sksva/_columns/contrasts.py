"""Further inputs for small differences between related columns, such as an end less a start.

A prior that holds each weight near zero also hides such a difference, and neither column alone
gives an optimiser a reason to move.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg, special
from scipy.sparse.csgraph import connected_components

from .._data.moments import WILD
from .._data.rows import chunks
from .._data.scores import squared_scores
from .base import Column, Style, saturated
from .numbers import LIMIT

RELATED = 0.5  # the correlation that puts two columns in one family
NARROW, EXACT = 0.05, 1e-10  # a contrast's variance lies between these shares of a column's
LEAST_SHARE = 0.25  # of the variance that a linear model leaves without them
FREE_SHARE = 0.5  # of the rows, which that model must leave to judge by
LEAST_SCORE, MAX_CONTRASTS = 4.0, 16
MAX_GAPS = 0.2  # of a column's cells


class _Family(NamedTuple):
    """Related columns, the mean of their complete rows, and their narrow and other axes."""

    columns: np.ndarray
    center: np.ndarray
    narrow: np.ndarray
    wide: np.ndarray


def _standardised(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return cells with a gap for each wild one, and their centres and scales."""
    size = np.nanmax(np.abs(cells), axis=0)  # squares could overflow
    cells = cells / size
    cells[np.abs(cells - np.nanmean(cells, axis=0)) > WILD * np.nanstd(cells, axis=0)] = np.nan
    center, scale = np.nanmean(cells, axis=0), np.nanstd(cells, axis=0)
    scale[scale == 0] = 1
    return (cells - center) / scale, size * center, size * scale


def _families(cells: np.ndarray) -> list[_Family]:
    """Return the sets of columns that have narrow axes. Each is spared the others' gaps."""
    filled = np.nan_to_num(cells)
    count, labels = connected_components(np.abs(filled.T @ filled) > RELATED * len(cells))
    families = []
    for columns in (np.flatnonzero(labels == label) for label in range(count)):
        complete = cells[:, columns][~np.isnan(cells[:, columns]).any(axis=1)]
        if len(columns) < 2 or len(complete) < FREE_SHARE * len(cells):
            continue
        covariance = np.cov(complete.T, bias=True)
        inflation = np.linalg.inv(covariance + EXACT * np.eye(len(columns))).diagonal()
        involved = inflation > 0.25 / NARROW  # the rest play no part in a narrow axis
        variances, axes = np.linalg.eigh(covariance[np.ix_(involved, involved)])
        if (narrow := (variances > EXACT) & (variances < NARROW)).any():
            white, wide = axes[:, narrow] / np.sqrt(variances[narrow]), axes[:, variances >= NARROW]
            families.append(
                _Family(columns[involved], complete[:, involved].mean(axis=0), white, wide)
            )
    return families


def _along(cells: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return cells' coordinates, which are NaN where an axis needs a gap."""
    gaps = np.isnan(cells)
    values = np.einsum("ij,jk", np.where(gaps, 0, cells), axes)  # its rounding ignores the batch
    return np.where(gaps @ (1.0 * (axes != 0)) > 0, np.nan, values)


def _clipped(values: Any, low: Any, high: Any) -> Any:
    """Level off wild training values, but go on straight beyond them, so that distance shows."""
    inside = values.clip(low, high)
    return saturated(inside, 0.0, 0.0, WILD) + (values - inside)


@dataclass(frozen=True)
class Contrasts(Column, tag="contrasts"):
    """Narrow principal components of some columns, each with unit variance. A gap makes one zero.

    The target only chooses among them, so little of it leaks into held-out rows.
    """

    positions: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    axes: np.ndarray  # (columns, contrasts)
    low: np.ndarray  # the range of the training rows
    high: np.ndarray

    @classmethod
    def fit(cls, X: Any, weight: np.ndarray, style: Style) -> None:
        """Return nothing: contrasts are chosen later, given the other inputs."""

    @classmethod
    def selected(
        cls, X: np.ndarray, positions: np.ndarray, sample: np.ndarray, scores: np.ndarray
    ) -> Self | None:
        """Return the contrasts among some columns that go with a sample's scores, if any do."""
        cells = X[np.ix_(sample, positions)].astype(np.float64)
        between = (cells > np.fmin.reduce(cells)) & (cells < np.fmax.reduce(cells))
        usable = between.any(axis=0) & (np.isnan(cells).mean(axis=0) < MAX_GAPS)
        cells, center, scale = _standardised(cells[:, usable])
        if not (families := _families(cells)):
            return None
        columns = np.concatenate([family.columns for family in families])
        shift = np.concatenate([family.center for family in families])
        axes, centred = linalg.block_diag(*(f.narrow for f in families)), cells[:, columns] - shift
        wide = _along(centred, linalg.block_diag(*(f.wide for f in families)))
        wide = np.nan_to_num(np.hstack([wide, np.delete(cells, columns, axis=1)]))
        if (n_free := len(cells) - wide.shape[1] - 1) < FREE_SHARE * len(cells):
            return None
        scores = scores - scores.mean(axis=0)
        left = scores - wide @ np.linalg.lstsq(wide, scores)[0]
        values = np.nan_to_num(_along(centred, axes))
        squares = squared_scores(values, left) * n_free / len(cells)
        squares *= squares > LEAST_SCORE + 2 * np.log(squares.size)  # which chance rarely reaches
        chosen = np.argsort(-squares.sum(axis=1))[:MAX_CONTRASTS]
        chosen = chosen[squares[chosen].any(axis=1)]
        explained = values[:, chosen] @ np.linalg.lstsq(values[:, chosen], left)[0]
        if not (explained**2).sum() > LEAST_SHARE * (left**2).sum():
            return None
        axes = (axes * np.sign(left[:, 0] @ values + 1e-300))[:, chosen]  # else signs are chance
        columns, shift, axes = (part[axes.any(axis=1)] for part in (columns, shift, axes))
        center, scale, zeros = center[columns], scale[columns], np.zeros(axes.shape[1])
        found = cls(positions[usable][columns], center + shift * scale, scale, axes, zeros, zeros)
        values = np.vstack([found._values(X[part]) for part in chunks(X, X.shape[1])])
        return replace(found, low=np.nanmin(values, axis=0), high=np.nanmax(values, axis=0))

    @property
    def groups(self) -> np.ndarray:
        return self.positions[np.abs(self.axes).argmax(axis=0)]

    def _values(self, X: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            cells = ((X[:, self.positions] - self.center) / self.scale).clip(-LIMIT, LIMIT)
        return _along(cells, self.axes)

    def transform(self, X: Any) -> np.ndarray:
        return np.nan_to_num(_clipped(self._values(X), self.low, self.high).clip(-LIMIT, LIMIT))

    def consistent(self, X: np.ndarray, unknown: np.ndarray, number: int, count: int) -> np.ndarray:
        # A typical end, beside this row's start, would make a wild difference.
        places = (number * (2 * np.arange(self.width) + 1) % count + 0.5) / count
        misses = np.nan_to_num(special.ndtri(places) - self._values(X))
        free = unknown[:, self.positions][:, None] * self.axes.T
        X, steps = X.astype(np.float64), np.linalg.pinv(free) @ misses[..., None]
        X[:, self.positions] += self.scale * steps[..., 0]
        return X
