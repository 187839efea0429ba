"""How the epistemic errors of different rows go together.

Each row gets a unit vector of loadings, from a fixed set of the posterior's functions. A drawn
function is the calibrated mean, plus the calibrated epistemic std times the loadings' product with
one normal vector. So its spread is exactly the reported one, and it is the same on any rows.

An approximate posterior is much too unsure, or too sure, of an average over many rows, and of an
input's average effect. The training rows pin those down as well as least squares would. So the
loadings lose their linear part on those rows, and further ones carry the errors of least squares.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._storage import Stored
from .posterior import N_FUNCTIONS, fixed_draws

MAX_CENTRED = 600  # features times targets
BLOCK = 256  # features, beyond which their correlations are ignored
# Debiasing and the temperature leave a slope shrunk by up to a standard error, and more among many
# inputs. A 90% interval then needs 1 + 1.28 standard errors on that side, in place of 1.64.
SHRUNK = 1.39
RIDGE = 2.0  # rows for each feature, at which a ridge halves their errors


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=0) + 1e-300)


def directions(functions: np.ndarray) -> np.ndarray:
    """Return unit vectors along the first axis of values shaped (functions, rows, targets)."""
    return _unit(functions - functions.mean(axis=0))


@dataclass(frozen=True)
class Design(Stored, tag="design"):
    """Some inputs, screened out or not, held within the training rows' range and centred."""

    positions: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Return a constant, and then those inputs."""
        centred = inputs[:, self.positions].clip(self.low, self.high) - self.mean
        return np.column_stack([np.ones(len(inputs)), centred])


def _errors(features: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return a root of the coefficients' covariance, over the variance of a plain mean."""
    size, total, roots = features.shape[1], weight.sum(), list[np.ndarray]()
    for part in np.array_split(features, -(-size // BLOCK), axis=1):
        gram = (part.T * weight) @ part / total
        # Few rows for each input would give least squares larger errors than no fit at all.
        ridge = np.diag(
            gram.diagonal() * (RIDGE * size / total) ** 2 + 1e-9 * gram.diagonal().max()
        )
        ridge[0, 0] *= bool(roots)
        values, axes = np.linalg.eigh(gram + ridge)
        scaled = axes / values @ axes.T
        values, axes = np.linalg.eigh(scaled @ gram @ scaled)
        roots.append(axes * np.sqrt(values.clip(min=0)))
        roots[-1][len(roots) == 1 :] *= SHRUNK + min(size / total, 0.3)
    if size <= N_FUNCTIONS:
        return roots[0]
    normals = (fixed_draws(len(root), N_FUNCTIONS, seed=n) for n, root in enumerate(roots))
    return np.vstack([r @ own for r, own in zip(roots, normals, strict=True)]) / N_FUNCTIONS**0.5


@dataclass(frozen=True)
class Anchor(Stored, tag="anchor"):
    """The loadings' linear part on the training rows, and the errors that take its place.

    A row's error is its features times ``errors``, times ``shared`` and its std of some ``kind``.
    Without a ``design``, the only feature is a constant.
    """

    center: np.ndarray  # (functions, leading features, targets)
    shared: np.ndarray  # (targets,)
    kind: str
    errors: np.ndarray
    design: Design | None = None

    @classmethod
    def of(
        cls,
        features: np.ndarray,
        noise: np.ndarray,
        unit: np.ndarray,
        weight: np.ndarray,
        kind: str,
    ) -> "Anchor":
        """Return an anchor with no center yet. Rows have a ``noise`` std, and one of that kind."""
        shared = np.sqrt(weight @ noise**2) / (weight @ unit + 1e-300)
        return cls(np.zeros(0), shared, kind, _errors(features, weight).astype(np.float32))

    def share(self, features: np.ndarray, dist: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the errors' direction (loadings, rows), and their part of each epistemic std."""
        errors, doubt = (features @ self.errors).T, dist._std("epistemic")
        size = np.linalg.norm(errors, axis=0)[:, None] * self.shared * dist._std(self.kind)
        return _unit(errors), np.minimum(size, doubt) / (doubt + 1e-300)


def centre_of(vectors: np.ndarray, features: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Return the linear part that leaves rows no net direction, by Weiszfeld's steps."""
    features = features[:, : max(MAX_CENTRED // pull.shape[1], 1)]
    center = np.zeros((len(vectors), features.shape[1], pull.shape[1]))
    for _, target in np.ndindex(5, pull.shape[1]):
        own = vectors[..., target]
        lengths = np.linalg.norm(own - center[..., target] @ features.T, axis=0)
        weighted = features.T * (pull[:, target] + 1e-300) / (lengths + 1e-6)
        gram = weighted @ features
        gram[np.diag_indices(len(gram))] *= 1 + 1e-6 + (len(gram) / len(features)) ** 2
        center[..., target] = np.linalg.lstsq(gram, weighted @ own.T)[0].T
    return center.astype(np.float32)


def loadings(
    vectors: np.ndarray, anchor: Anchor | None, features: np.ndarray, dist: Any
) -> np.ndarray:
    """Return unit vectors shaped (loadings, rows, targets), for a distribution's rows."""
    if anchor is None:
        rest = np.sqrt(np.maximum(1 - (vectors**2).sum(axis=0, keepdims=True), 0))
        return np.concatenate([vectors, rest])
    errors, share = anchor.share(features, dist)
    own = _unit(vectors - features[:, : anchor.center.shape[1]] @ anchor.center)
    # Each target has errors of its own.
    errors = np.stack([np.roll(errors, n, axis=0) for n in range(share.shape[1])], axis=-1)
    return np.concatenate([own * np.sqrt(1 - share**2), errors * share])
