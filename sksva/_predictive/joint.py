"""How the epistemic errors of different rows go together.

Each row gets a unit vector of loadings, from a fixed set of the posterior's functions. A drawn
function is the calibrated mean, plus the calibrated epistemic std times the loadings' product with
one normal vector. So its spread is exactly the reported one, and it is the same on any rows.

An approximate posterior is much too unsure, or too sure, of an average over many rows, and of an
input's average effect, in all rows or in a subgroup. The training rows pin those down as well as
least squares would. So the loadings lose their linear part on those rows, and further ones carry
the errors of least squares.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .._model.storage import Stored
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
    pairs: np.ndarray = field(default_factory=partial(np.zeros, (2, 0), np.int64))  # among those

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Return a constant, those inputs, and then the pairs' products."""
        centred = inputs[:, self.positions].clip(self.low, self.high) - self.mean
        products = centred[:, self.pairs[0]] * centred[:, self.pairs[1]]
        return np.column_stack([np.ones(len(inputs)), centred, products])


def _errors(
    features: np.ndarray, weight: np.ndarray, scores: np.ndarray, n_inputs: int
) -> np.ndarray:
    """Return a root of the coefficients' covariance, over the variance of a plain mean.

    ``scores`` (features, targets) has each feature's mean product with the standardised residuals.
    A slope that those still show beyond chance, as of a column that was screened out, is an error.
    The constant and so many inputs come before any products.
    """
    size, total, roots = features.shape[1], weight.sum(), list[np.ndarray]()
    for block in np.array_split(np.arange(size), -(-size // BLOCK)):
        gram = (features[:, block].T * weight) @ features[:, block] / total
        # Few rows for each input would give least squares larger errors than no fit at all.
        ridge = gram.diagonal() * (RIDGE * size / total) ** 2 + 1e-9 * gram.diagonal().max()
        is_slope = block > 0
        values, axes = np.linalg.eigh(gram + np.diag(ridge * is_slope))
        inverse = axes / values @ axes.T
        covariance = inverse @ gram @ inverse
        missed = total * ((inverse @ scores[block]) ** 2).mean(axis=1) - covariance.diagonal()
        factors = np.where(is_slope & (block <= n_inputs), SHRUNK + min(size / total, 0.3), 1)
        covariance = covariance * np.outer(factors, factors)
        values, axes = np.linalg.eigh(covariance + np.diag(missed.clip(min=0) * is_slope))
        roots.append(axes * np.sqrt(values.clip(min=0)))
    if size <= N_FUNCTIONS:
        return roots[0]
    normals = (fixed_draws(len(root), N_FUNCTIONS, seed=n) for n, root in enumerate(roots))
    return (
        np.vstack([r @ draws for r, draws in zip(roots, normals, strict=True)]) / N_FUNCTIONS**0.5
    )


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
        scores: np.ndarray,
        design: Design | None,
    ) -> "Anchor":
        """Return an anchor with no center yet. Rows have a ``noise`` std, and one of that kind."""
        shared = np.sqrt(weight @ noise**2) / (weight @ unit + 1e-300)
        errors = _errors(features, weight, scores, len(design.positions) if design else 0)
        return cls(np.zeros(0), shared, kind, errors.astype(np.float32), design)

    def share(self, features: np.ndarray, dist: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the errors' direction (loadings, rows), and their part of each epistemic std."""
        errors, epistemic = (features @ self.errors).T, dist._std("epistemic")
        size = np.linalg.norm(errors, axis=0)[:, None] * self.shared * dist._std(self.kind)
        return _unit(errors), np.minimum(size, epistemic) / (epistemic + 1e-300)


def centre_of(vectors: np.ndarray, features: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Return the linear part that leaves rows no net direction, by Weiszfeld's steps.

    Parameters
    ----------
    vectors : shape (functions, rows, targets)
        The rows' directions.
    features : shape (rows, features)
        Only the leading ones are used, if there are many.
    pull : shape (rows, targets)
        Each row's weight.
    """
    features, centers = features[:, : max(MAX_CENTRED // pull.shape[1], 1)], []
    for of_target, weight in zip(np.moveaxis(vectors, -1, 0).copy(), pull.T, strict=True):
        left, weight = of_target, (weight + 1e-300) / (weight.max() + 1e-300)
        for _ in range(5):
            lengths = np.sqrt(np.einsum("ij,ij->j", left, left))
            weighted = features.T * (weight / (lengths + 1e-6))
            gram = weighted @ features
            gram[np.diag_indices(len(gram))] *= 1 + 1e-6 + (len(gram) / len(features)) ** 2
            gram[np.diag_indices(len(gram))] += 1e-14 * gram.trace()
            center = np.linalg.solve(gram, weighted @ of_target.T).T
            left = of_target - center @ features.T
        centers.append(center)
    return np.stack(centers, -1, dtype=np.float32)


def loadings(
    vectors: np.ndarray, anchor: Anchor | None, features: np.ndarray, dist: Any
) -> np.ndarray:
    """Return unit vectors shaped (loadings, rows, targets), for a distribution's rows."""
    if anchor is None:
        rest = np.sqrt(np.maximum(1 - (vectors**2).sum(axis=0, keepdims=True), 0))
        return np.concatenate([vectors, rest])
    errors, share = anchor.share(features, dist)
    residual = _unit(vectors - features[:, : anchor.center.shape[1]] @ anchor.center)
    # Each target has errors of its own.
    errors = np.stack([np.roll(errors, n, axis=0) for n in range(share.shape[1])], axis=-1)
    return np.concatenate([residual * np.sqrt(1 - share**2), errors * share])
