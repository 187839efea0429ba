"""Scaling of features and of targets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._columns.warping import WILD, Warp, fit_warp
from .moments import Moments, as_float64, quantiles
from .rows import chunks

# Scaled values are clipped here, far beyond any data, so that no square overflows.
LIMIT = 1e30
FAR = 5.0  # how far a stream's units may drift before they are replaced


def _moved(center: np.ndarray, scale: np.ndarray, old: Any) -> np.ndarray:
    """Tell which columns' units are now far from those in use."""
    shifted = np.abs(center - old.center) > FAR * old.scale
    return shifted | (scale > FAR * old.scale) | (scale < old.scale / FAR)


@dataclass(frozen=True)
class FeatureScaler:
    """Maps x to (x - center) / scale * relevance, with some columns warped instead.

    A column that never varied has a relevance of zero. With ``kept``, the positions of
    some columns, the others are dropped.
    """

    center: np.ndarray
    scale: np.ndarray
    relevance: np.ndarray
    warp: dict[str, np.ndarray] | None = None
    kept: np.ndarray | None = None

    @classmethod
    def from_moments(cls, moments: Moments, scaling: str, centre: bool) -> "FeatureScaler":
        """Return the linear scaler. Sparse input is not centred."""
        zeros, ones = np.zeros_like(moments.mean), np.ones_like(moments.mean)
        if scaling == "none":
            return cls(zeros, ones, ones)
        scale = moments.std
        if scaling == "auto" and centre:
            # A rare indicator's deviation is tiny, and would make its rows outliers.
            reach = np.maximum(moments.high - moments.mean, moments.mean - moments.low)
            scale = np.maximum(scale, reach / WILD)
        elif scaling == "auto":
            # An indicator, or a rare word's count, stays as it is.
            unit = np.clip(moments.smallest, moments.size / WILD, moments.size)
            scale = np.maximum(unit, np.hypot(moments.mean, moments.std))
        ignored = moments.constant | (scale == 0)
        center = moments.mean if centre else zeros
        return cls(center, np.where(ignored, 1, scale), 1.0 - ignored)

    def warped(self, X: np.ndarray, weight: np.ndarray, moments: Moments) -> "FeatureScaler":
        """Return the scaler with warps for skewed columns and those with wild cells."""
        warp = fit_warp(X, weight, moments)
        return self if warp is None else replace(self, warp=vars(warp))

    def muted(self, relevance: np.ndarray) -> "FeatureScaler":
        """Return the scaler with a further factor per column, where zero drops the column."""
        dropped = (relevance == 0) & (self.relevance > 0)  # a stream may yet wake a constant
        return replace(
            self,
            relevance=self.relevance * np.where(relevance == 0, 1, relevance),
            kept=np.flatnonzero(~dropped) if dropped.any() else None,
        )

    def _select(self, values: np.ndarray) -> np.ndarray:
        return values if self.kept is None else values.take(self.kept, axis=-1)

    def following(self, fresh: "FeatureScaler", always: bool) -> tuple["FeatureScaler", np.ndarray]:
        """Adopt a stream's fresh units where they have moved far, and say where."""
        moved = _moved(fresh.center, fresh.scale, self)
        # Only a constant column has no relevance at all.
        woken = (self.relevance == 0) & (fresh.relevance > 0)
        moved = woken | (moved & (fresh.relevance > 0))
        if self.warp is not None:
            moved[self.warp["columns"]] = False
        adopt = moved | always
        scaler = replace(
            self,
            center=np.where(adopt, fresh.center, self.center),
            scale=np.where(adopt, fresh.scale, self.scale),
            relevance=np.where(woken, 1, self.relevance),
        )
        return scaler, self._select(moved)

    @property
    def keeps_sparsity(self) -> bool:
        """Whether zeros stay zeros."""
        return self.warp is None and self.kept is None and not self.center.any()

    def transform(self, X: Any) -> Any:
        """Scale rows, in float64. A CSR matrix stays one if it can."""
        if sparse.issparse(X):
            if self.keeps_sparsity:
                values = X.data / self.scale[X.indices] * self.relevance[X.indices]
                parts = (values.clip(-LIMIT, LIMIT), X.indices, X.indptr)
                return sparse.csr_array(parts, shape=X.shape)
            X = X.toarray()
        X = as_float64(X)
        with np.errstate(over="ignore"):
            scaled = (X - self.center) / self.scale
            if self.warp is not None:
                columns = self.warp["columns"]
                scaled[:, columns] = Warp(**self.warp)(X[:, columns])
        return self._select(scaled.clip(-LIMIT, LIMIT) * self.relevance)

    def for_training(self, X: Any) -> Any:
        """Scale every column, dropped or not, to float32, with no full-size copy in float64."""
        if sparse.issparse(X) and self.keeps_sparsity:
            return self.transform(X).astype(np.float32)
        whole, scaled = replace(self, kept=None), np.empty(X.shape, np.float32)
        for part in chunks(X, X.shape[1]):
            scaled[part] = whole.transform(X[part].toarray() if sparse.issparse(X) else X[part])
        return scaled


@dataclass(frozen=True)
class TargetScaler:
    """Maps y to (y - center) / scale."""

    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def identity(cls, n_targets: int) -> "TargetScaler":
        """Return the scaler that changes nothing."""
        return cls(np.zeros(n_targets), np.ones(n_targets))

    @classmethod
    def from_moments(cls, moments: Moments, doubt: float) -> "TargetScaler":
        """Standardise. A constant target's scale is ``doubt`` times its size."""
        fallback = doubt * np.where(moments.size > 0, moments.size, 1)
        return cls(moments.mean, np.where(moments.constant, fallback, moments.std))

    def robust(self, y: np.ndarray, weight: np.ndarray) -> "TargetScaler":
        """Return the scaler of the targets clipped to their central 90%."""
        bulk = Moments.of(y.clip(*quantiles(y, weight, np.array([0.05, 0.95]))), weight)
        return TargetScaler(bulk.mean, np.where(bulk.constant, self.scale, bulk.std))

    def far_from(self, fresh: "TargetScaler") -> bool:
        """Tell whether a stream's fresh units have moved far from these."""
        return bool(_moved(fresh.center, fresh.scale, self).any())

    def transform(self, y: np.ndarray) -> np.ndarray:
        """Scale targets."""
        return (y - self.center) / self.scale
