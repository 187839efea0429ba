"""Numbers, durations and the trends of times: one input each. A gap is put at the centre."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._data.moments import WILD, Moments, filled
from .._data.tracking import Tracker, far_from
from .._engines.warnings import warn
from .base import Column, Style
from .indicators import HEIGHT, RARE
from .warping import Warp, fit_warp

# Scaled values are clipped here, far beyond any data, so that no square overflows.
LIMIT = 1e30
SPARSE_REACH = 1.0  # times a sparse column's largest value: one row may be all that set it


def _pooled(moments: Moments, pixels: int) -> Moments:
    """Give each pixel the moments of its channel, since they share a filter."""
    mean, std, low, high = (
        getattr(moments, name).reshape(-1, pixels) for name in ("mean", "std", "low", "high")
    )
    spread = np.hypot(np.sqrt((std**2).mean(axis=1)), mean.std(axis=1))
    channels = (mean.mean(axis=1), spread, low.min(axis=1), high.max(axis=1))
    return Moments(moments.count, *(np.repeat(values, pixels) for values in channels))


def _check_offsets(moments: Moments) -> None:
    """Warn of sparse columns that vary little beside their mean, since none is centred."""
    offset = (np.abs(moments.mean) > 5 * moments.std) & ((moments.low > 0) | (moments.high < 0))
    columns = np.flatnonzero(offset & ~moments.constant)
    if len(columns):
        warn(
            f"Sparse X is never centred, and columns {columns[:10].tolist()} vary so little beside "
            "their mean that their effect may be missed. Centre them first, or pass X.toarray()."
        )


@dataclass(frozen=True)
class Numbers(Column, tag="numbers"):
    """Maps x to (x - center) / scale, with some columns warped instead."""

    center: np.ndarray
    scale: np.ndarray
    varies: np.ndarray  # 0 silences a column that has been constant
    scaling: str
    centred: bool
    warp: Warp | None = None
    tracker: Tracker | None = None
    positions: np.ndarray | None = None  # if some columns are not numbers
    reach: float | None = None  # cells are cut off at so many times a column's largest

    @classmethod
    def linear(cls, moments: Moments, scaling: str, centred: bool) -> Self:
        """Return the map without warps."""
        zeros, ones = np.zeros_like(moments.mean), np.ones_like(moments.mean)
        if scaling == "none":
            return cls(zeros, ones, ones, scaling, centred)
        scale = moments.std
        if scaling == "auto" and centred:
            # A rare indicator's deviation is tiny, and would make its rows outliers.
            reach = np.maximum(moments.high - moments.mean, moments.mean - moments.low)
            scale = np.maximum(scale, reach / WILD)
        elif scaling == "auto":
            # An indicator, or a rare word's count, stays as it is.
            unit = np.clip(moments.smallest, moments.size / WILD, moments.size)
            scale = np.maximum(unit, np.hypot(moments.mean, moments.std))
        ignored = moments.constant | (scale == 0)
        center = moments.mean if centred else zeros
        return cls(center, np.where(ignored, 1, scale), 1.0 - ignored, scaling, centred)

    @classmethod
    def fit(cls, X: Any, weight: np.ndarray, style: Style) -> Self | None:
        positions = None
        if len(levels := style.positions("level")):
            positions = np.setdiff1d(np.arange(X.shape[1]), levels)
            if not len(positions):
                return None
        X = filled(X if positions is None else X[:, positions])
        moments, dense = Moments.of(X, weight), not sparse.issparse(X)
        tracker = Tracker.start(moments)
        if dense and style.streams and style.scaling == "auto":
            moments = (tracker := Tracker.settling(X, weight)).moments
        if not dense and style.scaling != "none" and len(weight) >= 20:
            _check_offsets(moments)
        shared = moments if style.pixels == 1 else _pooled(moments, style.pixels)
        numbers = cls.linear(shared, style.scaling, dense)
        return replace(
            numbers._with_indicators(X, moments) if style.is_table else numbers,
            warp=fit_warp(X, weight, moments) if style.reshapes else None,
            tracker=tracker,
            positions=positions,
            reach=SPARSE_REACH if style.cuts_off else None,
        )

    def _with_indicators(self, X: np.ndarray, moments: Moments) -> Self:
        """Treat a column of two values, such as a one-hot encoder makes, as an indicator."""
        low, high = moments.low, moments.high
        two = ((low == X) | (high == X)).all(axis=0) & (self.varies > 0)
        scale = np.where(two, high / HEIGHT - low / HEIGHT, self.scale)
        rare = two & (moments.mean / HEIGHT - low / HEIGHT <= RARE * scale)
        return replace(self, center=np.where(rare, low, self.center), scale=scale)

    @property
    def groups(self) -> np.ndarray:
        return np.arange(len(self.scale)) if self.positions is None else self.positions

    @property
    def active(self) -> np.ndarray:
        return self.varies

    @property
    def keeps_sparsity(self) -> bool:
        return self.warp is None and self.positions is None and not self.center.any()

    @cached_property
    def _limits(self) -> np.ndarray:
        if self.reach is None or self.tracker is None:
            return np.broadcast_to(LIMIT, self.scale.shape)
        return self.reach * (self.tracker.moments.size / self.scale)

    def transform(self, X: Any) -> Any:
        if sparse.issparse(X):
            values = X.data / self.scale[X.indices] * self.varies[X.indices]
            limits = self._limits[X.indices]
            return sparse.csr_array(
                (values.clip(-limits, limits), X.indices, X.indptr), shape=X.shape
            )
        X = (X if self.positions is None else X[:, self.positions]).astype(
            np.float64, "C", copy=False
        )
        with np.errstate(over="ignore"):
            scaled = (X - self.center) / self.scale
            if self.warp is not None:
                scaled[:, self.warp.columns] = self.warp(X[:, self.warp.columns])
        limits = LIMIT if self.reach is None else self._limits
        return np.where(np.isnan(X), 0, scaled.clip(-limits, limits) * self.varies)

    def following(self, X: Any, weight: np.ndarray, settling: bool) -> tuple[Self, np.ndarray]:
        """Adopt the stream's units while it settles, and later where they have moved far."""
        assert self.tracker is not None
        X = filled(X if self.positions is None else X[:, self.positions], self.tracker.moments.mean)
        tracker = self.tracker.plus(X, weight, not (settling or sparse.issparse(X)))
        fresh = self.linear(tracker.moments, self.scaling, self.centred)
        woken = (self.varies == 0) & (fresh.varies > 0)
        moved = woken | (far_from(self, fresh) & (fresh.varies > 0))
        if self.warp is not None:
            moved[self.warp.columns] = False
        center = np.where(moved | settling, fresh.center, self.center)
        scale = np.where(moved | settling, fresh.scale, self.scale)
        varies = np.where(woken, 1, self.varies)
        return replace(self, center=center, scale=scale, varies=varies, tracker=tracker), moved
