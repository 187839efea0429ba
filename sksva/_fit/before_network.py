"""What is fitted before the network: the line, the smooth block and the levels, all together.

The levels become each row's offset, so the network learns only what groups have in common. A row's
offset comes from the other rows of its groups, as a later row's will.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._data.rows import Rows, chunks, spaced
from .._likelihoods import Likelihood
from .._terms.blocks import SCALES, Line, Smooth
from .._terms.extrapolation import Extrapolation
from .._terms.keys import group_labels
from .._terms.levels import Levels, members
from .._terms.linear import Block, Linear, features
from .._terms.loss import Loss
from .._terms.solver import Prior, Solved, mode, solve, strong_part, whitening
from .relevance import Relevance

MAX_ROWS = 20_000  # for the dense blocks, which more rows would hardly change
MAX_INPUTS = 300  # the most relevant
CONSTANT_VARIANCE = 4.0
SLOPE_ROWS = 100
CAUTION = 2.0  # standard errors by which a new group's variance exceeds its estimate


def _strongest(inverse_scales: np.ndarray) -> np.ndarray:
    return np.sort(
        np.argsort(-inverse_scales, kind="stable")[
            : min(np.count_nonzero(inverse_scales), MAX_INPUTS)
        ]
    )


def dense_blocks(relevance: Relevance, rng: np.random.Generator) -> tuple[Block, ...]:
    """Return the line, and the smooth block at each scale."""
    bent = _strongest(relevance.inverse_scales * relevance.is_dense)
    units = (
        Smooth.draw(bent, scale * relevance.inverse_scales[bent], share, rng)
        for scale, share in SCALES.items()
    )
    return Line(bent), *units


def dense_prior(
    blocks: tuple[Block, ...], inverse_scales: np.ndarray, n_groups: list[int]
) -> Prior:
    """Give each block a variance. The line has two: one for all inputs, and one by relevance."""
    line, *units = blocks
    squares, sizes = inverse_scales[line.positions] ** 2, [1, *(b.width for b in blocks), *n_groups]
    shapes = [(1, 1 / max(line.width, 1)), (1, squares / (squares.sum() + 1e-300))]
    shapes += [(number, 2 / block.width) for number, block in enumerate(units, start=2)]
    shapes += [(len(blocks) + 1 + number, 1.0) for number in range(len(n_groups))]
    owners, profiles = np.repeat(np.arange(len(sizes)), sizes), np.zeros((len(shapes), sum(sizes)))
    for profile, (owner, shape) in zip(profiles, shapes, strict=True):
        profile[owners == owner] = shape
    return Prior(np.where(owners == 0, CONSTANT_VARIANCE, 1e-14), profiles)


@dataclass(frozen=True)
class DenseFit:
    """The dense blocks on a sample of the rows. They can be fitted again without some."""

    likelihood: Likelihood
    blocks: tuple[Block, ...]
    sample: np.ndarray  # positions among the problem's rows
    rows: Rows
    design: np.ndarray
    solved: Solved

    def on(self, train: np.ndarray) -> Linear:
        """Return the posterior given those of its rows that have one of these positions."""
        solved, kept, width = self.solved, np.isin(self.sample, train), self.design.shape[1]
        left_out = self.design[~kept] * np.sqrt(solved.curvature[~kept].mean(axis=1))[:, None]
        prior, weights = solved.prior[:width], solved.weights[:width]
        root = whitening(solved.gram - left_out.T @ left_out, prior)
        loss = Loss(self.likelihood, replace(self.rows, weight=self.rows.weight * kept))
        weights = mode(self.design, loss, solved.noise, prior, root, weights)
        # A target that is measured better is known better. Classes all share one softmax.
        information = solved.curvature.sum(axis=0) ** (not self.likelihood.is_softmax)
        spreads = information.mean() / information
        return Linear(self.blocks, weights, root.astype(np.float32), spreads, solved.noise)

    def whole(self) -> Linear:
        """Return the posterior given all of its rows, as a model may keep it."""
        prior = self.solved.prior[: self.design.shape[1]]
        root = whitening(strong_part(self.solved.gram, prior), prior)
        return replace(self.on(self.sample), root=root.astype(np.float32))

    def extrapolation(self, linear: Linear, inverse_scales: np.ndarray) -> Extrapolation:
        """Return how a posterior goes on beyond the rows."""
        x, information = self.rows.X.astype(np.float64), self.solved.curvature.sum(axis=0)
        slopes = linear.slopes(x[spaced(len(x), SLOPE_ROWS)])
        return Extrapolation.of(slopes, np.outer(x.var(axis=0), information), inverse_scales)


def _level_effects(
    loss: Loss, groups: np.ndarray, priors: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each group's effect and variance, and the same for each row without its own target.

    ``groups`` (rows, keys) has labels from 0, and ``priors`` has a variance for each key. The
    results are shaped (groups, targets), (groups,), (rows, targets) and (rows, 1).
    """
    design, n_targets = members(groups), loss.likelihood.n_targets
    prior, means = np.repeat(priors, groups.max(axis=0) + 1), np.zeros((design.shape[1], n_targets))
    for _ in range(2):
        curvature = loss.curvature(design @ means, noise).mean(axis=1)
        variances = 1 / (design.T @ curvature + 1 / prior)
        means = mode(design, loss, noise, prior, sparse.diags_array(variances**0.5), means)
    # One Newton step takes a row out of its groups' effects.
    precisions = 1 / variances[design.indices].reshape(groups.shape) - curvature[:, None]
    row_variances = np.minimum(np.abs(1 / precisions), priors).sum(axis=1, keepdims=True)
    fitted = design @ means
    return means, variances, fitted + row_variances * loss(fitted, noise).by_outputs, row_variances


def _with_levels(
    dense: DenseFit, data: Rows, X: np.ndarray, relevance: Relevance, priors: np.ndarray
) -> tuple[Rows, tuple[Levels, ...]]:
    """Fit the levels to all rows, given the dense blocks. The rows get their offsets."""
    (first, copies), weights = data.distinct, dense.solved.weights[: dense.design.shape[1]]
    rows, found = data.merged(), [key.groups(X[first]) for key in relevance.keys]
    parts = chunks(rows.X, len(weights))
    known = np.vstack([features(dense.blocks, rows.X[part]) @ weights for part in parts])
    groups, loss = np.column_stack([labels for _, labels in found]), Loss(dense.likelihood, rows)
    has_offset = [key.is_level or not relevance.are_subjects_slight for key in relevance.keys]
    means, variances, offset, spread = _level_effects(
        loss.plus(known), groups, np.where(has_offset, priors, 1e-14), dense.solved.noise
    )
    levels: list[Levels] = []
    likelihood, start = dense.likelihood, 0
    zeros = np.zeros((1, 1, likelihood.n_outputs))
    lift = -likelihood.keep_mean(zeros, zeros + 1e-3)[0, 0, : likelihood.n_targets] / 1e-3
    for number, (values, labels) in enumerate(found):
        kept = np.flatnonzero(np.bincount(labels) > 1)  # a lone row's effect would tell its target
        prior = float(priors[number] * (1 + CAUTION * (2 / len(values)) ** 0.5))
        effects = values[kept], means[start + kept], variances[start + kept]
        key = relevance.keys[number]
        levels.append(Levels(key, *effects, prior, lift * has_offset[number], seed=number))
        start += len(values)
    return data.plus((offset + spread * lift)[copies], spread[copies]), tuple(levels)


def fit_before(
    data: Rows,
    X: np.ndarray,
    likelihood: Likelihood,
    relevance: Relevance,
    rng: np.random.Generator,
) -> tuple[Rows, DenseFit, tuple[Levels, ...]]:
    """Return the rows with their offsets, the dense blocks, and the random effects.

    Parameters
    ----------
    data
        The scaled rows, whose inputs are shaped (rows, inputs).
    X : shape (rows, columns)
        The user's columns of the same rows, from which the keys are read.
    relevance
        The inputs' length scales, and the keys.
    """
    chosen = spaced(len(first := data.distinct[0]), MAX_ROWS)
    sample, rows, blocks = first[chosen], data.merged().take(chosen), dense_blocks(relevance, rng)
    groups = group_labels(relevance.keys, X[sample])
    sizes, design = (groups.max(axis=0) + 1).tolist(), features(blocks, rows.X.astype(np.float64))
    solved = solve(
        design,
        members(groups),
        dense_prior(blocks, relevance.inverse_scales, sizes),
        Loss(likelihood, rows),
    )
    dense = DenseFit(likelihood, blocks, sample, rows, design, solved)
    if not relevance.keys:
        return data, dense, ()
    priors = solved.prior[design.shape[1] - 1 + np.cumsum(sizes, dtype=int)]
    data, levels = _with_levels(dense, data, X, relevance, priors)
    return data, replace(dense, rows=data.merged().take(chosen)), levels
