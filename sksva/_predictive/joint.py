"""How a regressor's doubts about different rows go together.

Each row gets a unit vector of loadings, from a fixed set of the posterior's functions. A drawn
function is the calibrated mean, plus the calibrated epistemic std times the loadings' product with
one normal vector. So its spread is exactly the reported one, and it is the same on any rows.

An approximate posterior is much too unsure, or too sure, of the average over many rows. The
training rows pin that down as well as a plain mean would. So the loadings are centred on those
rows, and a last one, which all rows share, carries the mean's own variance.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._storage import Stored


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=0) + 1e-300)


def directions(functions: np.ndarray) -> np.ndarray:
    """Return unit vectors along the first axis of values shaped (functions, rows, targets)."""
    return _unit(functions - functions.mean(axis=0))


@dataclass(frozen=True)
class Anchor(Stored, tag="anchor"):
    """The training rows' central direction, and the doubt that all rows share.

    A row's part of that is ``shared`` times its std of some ``kind``.
    """

    center: np.ndarray  # (functions, 1, targets)
    shared: np.ndarray  # (targets,)
    kind: str

    @classmethod
    def of(
        cls,
        vectors: np.ndarray,
        doubt: np.ndarray,
        noise: np.ndarray,
        weight: np.ndarray,
        kind: str,
    ) -> "Anchor":
        """Return the anchor of some rows, given their two stds, each shaped (rows, targets)."""
        pull, center = weight[:, None] * doubt + 1e-300, np.zeros_like(vectors[:, :1])
        for _ in range(5):  # Weiszfeld's steps, towards the point that leaves no net direction
            nearness = pull / (np.linalg.norm(vectors - center, axis=0) + 1e-6)
            center = (nearness * vectors).sum(axis=1, keepdims=True) / nearness.sum(axis=0)
        unit = weight @ (noise if kind == "aleatoric" else doubt)
        return cls(center, np.sqrt(weight @ noise**2) / (unit + 1e-300), kind)


def loadings(vectors: np.ndarray, anchor: Anchor | None, dist: Any) -> np.ndarray:
    """Return unit vectors shaped (functions + 1, rows, targets), for a distribution's rows."""
    own = vectors
    if anchor is not None:
        doubt, common = dist._std("epistemic"), anchor.shared * dist._std(anchor.kind)
        shared = np.minimum(common, doubt) / (doubt + 1e-300)
        own = _unit(vectors - anchor.center) * np.sqrt(1 - shared**2)
    rest = np.sqrt(np.maximum(1 - (own**2).sum(axis=0, keepdims=True), 0))
    return np.concatenate([own, rest])
