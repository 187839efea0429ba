"""What is fitted before the network: the line, the smooth block and the levels, all together.

The levels become each row's offset, so the network learns only what groups have in common. A row's
offset comes from the other rows of its groups, as a later row's will.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._data.rows import Rows, chunks, spaced
from .._likelihoods import Likelihood
from .._terms.base import Query
from .._terms.blocks import SCALES, Line, Smooth
from .._terms.extrapolation import Extrapolation
from .._terms.levels import Levels
from .._terms.linear import Block, Linear, features
from .._terms.loss import Loss
from .._terms.solver import Prior, Solved, mode, solve, strong_part, whitening
from .effects import fit_effects
from .pairs import Effect, find_pairs, is_confirmed
from .relevance import Relevance

MAX_ROWS = 20_000  # for the dense blocks, which more rows would hardly change
MAX_INPUTS = 300  # the most relevant
CONSTANT_VARIANCE = 4.0
SLOPE_ROWS = 100
CLEARLY = 2.0  # standard errors
# Of the rows, whose gains are clipped. One wild gain would make the standard error as large as the
# sum, however much the others gain.
WILD_SHARE = 0.005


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
    inverse_scales: np.ndarray  # (inputs,)
    fixed_pairs: list[Effect]  # which the debiasing line is to fit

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

    def would_gain(self, mean: np.ndarray) -> bool:
        """Tell whether a target's leave-one-out loss clearly falls on the way to other outputs.

        Those are of held-out rows, shaped (rows, targets). One Newton step takes each row's own
        pull out of its fit.
        """
        solved, width = self.solved, self.design.shape[1]
        loss, fitted = Loss(self.likelihood, self.rows), self.design @ solved.weights[:width]
        white = self.design @ whitening(solved.gram, solved.prior[:width])
        variance = np.vecdot(white, white)[:, None]
        leverage = variance * solved.curvature.mean(axis=1, keepdims=True)
        unseen = fitted + variance * loss(fitted, solved.noise).by_outputs / (1 - leverage + 1e-9)
        gains = loss(unseen, solved.noise).by_outputs * (unseen - mean)
        gains = gains.sum(axis=1, keepdims=True) if self.likelihood.is_softmax else gains
        limit = np.quantile(np.abs(gains), 1 - WILD_SHARE, axis=0)
        gains = gains.clip(-limit, limit)
        return bool((gains.sum(axis=0) > CLEARLY * np.linalg.norm(gains, axis=0)).any())

    def extrapolation(self, linear: Linear) -> Extrapolation:
        """Return how a posterior goes on beyond the rows."""
        x, information = self.rows.X.astype(np.float64), self.solved.curvature.sum(axis=0)
        slopes = linear.slopes(x[spaced(len(x), SLOPE_ROWS)])
        return Extrapolation.of(slopes, np.outer(x.var(axis=0), information), self.inverse_scales)


def _solve(
    blocks: tuple[Block, ...],
    design: np.ndarray,
    effects: list[Effect],
    query: Query,
    loss: Loss,
    inverse_scales: np.ndarray,
) -> tuple[Solved, np.ndarray, list[np.ndarray], np.ndarray]:
    """Return the solution, its rows' pulls, each effect's part of their outputs, and its prior."""
    parts = [effect.design(query)[1] for effect in effects]
    sizes = [part.shape[1] for part in parts]
    grouped = sparse.hstack([sparse.csr_array((len(design), 0)), *parts], "csr")
    solved = solve(design, grouped, dense_prior(blocks, inverse_scales, sizes), loss)
    ends = design.shape[1] + np.cumsum([0, *sizes])
    of_dense, *of_groups, _ = np.split(solved.weights, ends)
    added = [part @ weights for part, weights in zip(parts, of_groups, strict=True)]
    pulls = -loss(design @ of_dense + sum(added), solved.noise).by_outputs
    return solved, pulls, added, solved.prior[ends[1:] - 1]


def _with_pairs(
    blocks: tuple[Block, ...], design: np.ndarray, query: Query, loss: Loss, relevance: Relevance
) -> tuple[Solved, list[Effect], np.ndarray, list[Effect]]:
    """Return the solution, the random effects, their prior variances, and the fixed pairs."""
    effects, scales = list(map(Effect, relevance.keys)), relevance.inverse_scales
    fixed: list[Effect] = []
    if relevance.candidates.factors:  # the smooth block would hide much of a pair's signal
        line = design[:, : 1 + blocks[0].width]
        solved, pulls, *_ = _solve(blocks[:1], line, effects, query, loss, scales)
        for pair in find_pairs(relevance.candidates, query, pulls, solved.curvature):
            (fixed if pair.is_fixed(query) else effects).append(pair)
    solved, pulls, added, priors = _solve(blocks, design, effects, query, loss, scales)
    kept = [
        number
        for number, (effect, part) in enumerate(zip(effects, added, strict=True))
        if number < len(relevance.keys)
        or is_confirmed(effect, query, part, pulls, solved.curvature)
    ]
    return solved, [effects[number] for number in kept], priors[kept], fixed


def fit_before(
    data: Rows,
    X: np.ndarray,
    likelihood: Likelihood,
    relevance: Relevance,
    rng: np.random.Generator,
    max_rows: int = MAX_ROWS,
) -> tuple[Rows, DenseFit, tuple[Levels, ...]]:
    """Return the rows with their offsets, the dense blocks, and the random effects.

    Parameters
    ----------
    data
        The scaled rows, whose inputs are shaped (rows, inputs).
    X : shape (rows, columns)
        The user's columns of the same rows, from which the keys are read.
    relevance
        The inputs' length scales, the keys, and the columns that may be paired.
    max_rows
        For the dense blocks. The random effects learn from all.
    """
    (first, copies), merged, blocks = data.distinct, data.merged(), dense_blocks(relevance, rng)
    rows = merged.take(chosen := spaced(len(first), max_rows))
    design, loss = features(blocks, rows.X.astype(np.float64)), Loss(likelihood, rows)
    query = Query(X[first[chosen]], rows.X, likelihood)
    solved, effects, priors, fixed = _with_pairs(blocks, design, query, loss, relevance)
    dense = DenseFit(
        likelihood, blocks, first[chosen], rows, design, solved, relevance.inverse_scales, fixed
    )
    data = replace(data, columns=X) if fixed else data
    if not effects:
        return data, dense, ()

    weights = solved.weights[: design.shape[1]]
    known = [features(blocks, merged.X[part]) @ weights for part in chunks(merged.X, len(weights))]
    has_offset = [effect.key.is_level or not relevance.are_subjects_slight for effect in effects]
    levels, offset, variance = fit_effects(
        effects,
        priors,
        np.array(has_offset),
        Query(X[first], merged.X, likelihood),
        Loss(likelihood, merged.plus(np.vstack(known))),
        solved.noise,
    )
    data = data.plus(offset[copies], variance[copies])
    return data, replace(dense, rows=data.merged().take(chosen)), levels
