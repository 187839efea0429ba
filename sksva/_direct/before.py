"""What is fitted before the network: the line, the smooth block and the levels, all together.

The levels become each row's offset, so the network learns only what groups have in common. A row's
offset comes from the other rows of its groups, as a later row's will.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._data.rows import Rows, chunks, spaced
from .._likelihoods import Likelihood
from . import smooth
from .keys import Key
from .levels import Levels, members
from .line import Extrapolation, Line
from .linear import Block, Linear, features
from .loss import Loss
from .smooth import Smooth
from .solver import Prior, Solved, mode, solve, whitening

MAX_ROWS = 20_000  # for the dense blocks, which more rows would hardly change
MAX_INPUTS = 300  # those with the largest gains
CONSTANT_VARIANCE = 4.0
SLOPE_ROWS = 100
CAUTION = 2.0  # standard errors by which a new group's variance exceeds its estimate


class Advice(NamedTuple):
    """Each input's gain, whether the dense blocks take it, and the keys that group the rows."""

    gains: np.ndarray
    is_dense: np.ndarray
    keys: tuple[Key, ...]


def _strongest(gains: np.ndarray) -> np.ndarray:
    return np.sort(np.argsort(-gains, kind="stable")[: min(np.count_nonzero(gains), MAX_INPUTS)])


def dense_blocks(advice: Advice, rng: np.random.Generator) -> tuple[Block, ...]:
    """Return the line, and the smooth block at each scale."""
    bent = _strongest(advice.gains * advice.is_dense)
    units = (
        Smooth.draw(bent, scale * advice.gains[bent], share, rng)
        for scale, share in smooth.SCALES.items()
    )
    return Line(bent), *units


def dense_prior(blocks: tuple[Block, ...], gains: np.ndarray, n_groups: list[int]) -> Prior:
    """Give each block a variance. The line has two: one for all inputs alike, and one by gain."""
    line, *units = blocks
    squares, sizes = gains[line.positions] ** 2, [1, *(b.width for b in blocks), *n_groups]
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

    def extrapolation(self, linear: Linear, gains: np.ndarray) -> Extrapolation:
        """Return how a posterior goes on beyond the rows."""
        x, information = self.rows.X.astype(np.float64), self.solved.curvature.sum(axis=0)
        slopes = linear.slopes(x[spaced(len(x), SLOPE_ROWS)])
        return Extrapolation.of(slopes, np.outer(x.var(axis=0), information), gains)


def _level_effects(
    loss: Loss, groups: np.ndarray, priors: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each group's effect and variance, and the same for each row without its own target."""
    design, n_targets = members(groups), loss.likelihood.n_targets
    prior, means = np.repeat(priors, groups.max(axis=0) + 1), np.zeros((design.shape[1], n_targets))
    for _ in range(2):
        curvature = loss.curvature(design @ means, noise).mean(axis=1)
        variances = 1 / (design.T @ curvature + 1 / prior)
        means = mode(design, loss, noise, prior, sparse.diags_array(variances**0.5), means)
    without = 1 / (1 / variances[design.indices].reshape(groups.shape) - curvature[:, None])
    without = np.minimum(np.abs(without), priors).sum(axis=1, keepdims=True)
    fitted = design @ means
    return means, variances, fitted + without * loss(fitted, noise).by_outputs, without


def _with_levels(
    dense: DenseFit, data: Rows, X: np.ndarray, keys: tuple[Key, ...], priors: np.ndarray
) -> tuple[Rows, tuple[Levels, ...]]:
    """Fit the levels to all rows, given the dense blocks. The rows get their offsets."""
    (first, copies), weights = data.distinct, dense.solved.weights[: dense.design.shape[1]]
    rows, found = data.merged(), [key.groups(X[first]) for key in keys]
    parts = chunks(rows.X, len(weights))
    known = np.vstack([features(dense.blocks, rows.X[part]) @ weights for part in parts])
    groups, loss = np.column_stack([own for _, own in found]), Loss(dense.likelihood, rows)
    means, variances, offset, spread = _level_effects(
        loss.plus(known), groups, priors, dense.solved.noise
    )
    likelihood, levels, start = dense.likelihood, [], 0
    zeros = np.zeros((1, 1, likelihood.n_outputs))
    lift = -likelihood.keep_mean(zeros, zeros + 1e-3)[0, 0, : likelihood.n_targets] / 1e-3
    for key, prior, (values, own) in zip(keys, priors.tolist(), found, strict=True):
        kept = np.flatnonzero(np.bincount(own) > 1)  # a lone row's effect would tell its target
        prior *= 1 + CAUTION * (2 / len(values)) ** 0.5
        levels.append(
            Levels(key, values[kept], means[start + kept], variances[start + kept], prior, lift)
        )
        start += len(values)
    return data.plus((offset + spread * lift)[copies], spread[copies]), tuple(levels)


def fit_before(
    data: Rows, X: np.ndarray, likelihood: Likelihood, advice: Advice, rng: np.random.Generator
) -> tuple[Rows, DenseFit, tuple[Levels, ...]]:
    """Return the rows with their offsets, the dense blocks, and the levels."""
    chosen = spaced(len(first := data.distinct[0]), MAX_ROWS)
    sample, rows, blocks = first[chosen], data.merged().take(chosen), dense_blocks(advice, rng)
    labels = [key.groups(X[sample])[1] for key in advice.keys]
    groups = np.array(labels, np.int64).reshape(-1, len(sample)).T
    sizes, design = (groups.max(axis=0) + 1).tolist(), features(blocks, rows.X.astype(np.float64))
    solved = solve(
        design, members(groups), dense_prior(blocks, advice.gains, sizes), Loss(likelihood, rows)
    )
    dense = DenseFit(likelihood, blocks, sample, rows, design, solved)
    if not advice.keys:
        return data, dense, ()
    priors = solved.prior[design.shape[1] - 1 + np.cumsum(sizes)]
    data, levels = _with_levels(dense, data, X, advice.keys, priors)
    return data, replace(dense, rows=data.merged().take(chosen)), levels
