"""Chooses the monotone block's terms, and fits their weights beside a line and a smooth block.

It comes before the network, to which it is an offset.
"""

from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from .._data.rows import Rows, spaced
from .._likelihoods import Likelihood
from .._terms.linear import features
from .._terms.loss import Loss
from .._terms.monotone import Axes, Monotone, RampProducts, drawn_weights, non_negative
from .._terms.solver import Prior, solve
from .before_network import dense_blocks, dense_prior
from .relevance import Relevance

MAX_ROWS, MAX_COLUMNS, MAX_GATES = 20_000, 100, 40
ALL_RAMPS, MOST_RAMPS, ROWS_PER_RAMP = 240, 24, 25  # that the columns share, and that one may have
COARSE_RAMPS = 3
N_ROUNDS, PAIRS_PER_ROUND, N_STEPS = 4, 16, 3
BEYOND = 10.0  # times a column's range, over which its line goes on at either end


class Ramp(NamedTuple):
    """One factor of a term."""

    axis: int
    start: float
    length: float
    low: float = 0.0
    high: float = 1.0

    @property
    def falling(self) -> "Ramp":
        """One less this ramp."""
        return Ramp(self.axis, self.start + self.length, -self.length)


ONE = Ramp(0, 0.0, 1.0, 1.0, 1.0)
Product = tuple[Ramp, Ramp, float]


def _packed(terms: list[Product]) -> RampProducts:
    axes, *rest = np.array([term[:2] for term in terms]).transpose(2, 1, 0)
    return RampProducts(axes.astype(np.int64), *rest, np.array([term[2] for term in terms]))  # type: ignore[call-arg]


def _ramps(z: np.ndarray, axis: int, count: int) -> list[Ramp]:
    """Return so many ramps, one after the other, between an axis's quantiles."""
    knots = np.unique(np.quantile(z[:, axis], np.linspace(0.002, 0.998, count + 1)))
    knots = knots if len(knots) > 1 else np.unique(z[:, axis])[[0, -1]]
    return [Ramp(axis, *span) for span in zip(knots, np.diff(knots), strict=False) if span[1] > 0]


def _main_terms(z: np.ndarray, n_columns: int, bends: bool) -> list[list[Product]]:
    """Return a line for each column, and perhaps its coarse and its fine ramps."""
    lines: list[Product] = []
    for axis in range(n_columns):
        reach, flat = BEYOND if bends else np.inf, Ramp(axis, 0.0, 1.0, 1.0, 1.0)
        whole = [ramp._replace(low=-reach, high=1 + reach) for ramp in _ramps(z, axis, 1)]
        lines.append((whole[0] if whole else flat, ONE, 1.0))  # a constant shows no slope
    fine = int(np.clip(min(ALL_RAMPS / n_columns, len(z) / ROWS_PER_RAMP), 4, MOST_RAMPS))
    groups: list[list[Product]] = [
        [(ramp, ONE, 1.0) for axis in range(n_columns) for ramp in _ramps(z, axis, count)]
        for count in (COARSE_RAMPS, fine) * bends
    ]
    return [lines, *filter(None, groups)]


def _pair_terms(
    z: np.ndarray, n_columns: int, left: np.ndarray, weight: np.ndarray
) -> list[Product]:
    """Return the products of ramps that go with the weighted residuals beyond chance."""
    ramps = [r for axis, n in product(range(z.shape[1]), (1, 3, 12)) for r in _ramps(z, axis, n)]
    if not (constrained := [n for n, ramp in enumerate(ramps) if ramp.axis < n_columns]):
        return []
    values = _packed([(ramp, ONE, 1.0) for ramp in ramps])(z)
    values, axes = values - weight @ values / weight.sum(), np.array([ramp.axis for ramp in ramps])
    sizes = np.sqrt((values[:, constrained].T ** 2 * weight) @ values**2) + 1e-12
    scores = np.stack([(values[:, constrained].T * errors) @ values / sizes for errors in left.T])
    scores = np.take_along_axis(scores, np.abs(scores).argmax(axis=0)[None], 0)[0]
    scores[(axes[constrained, None] >= axes)] = 0
    terms: list[Product] = []
    for place in np.argsort(-np.abs(scores), axis=None)[:PAIRS_PER_ROUND]:
        row, column = np.unravel_index(place, scores.shape)
        first, second, score = ramps[constrained[row]], ramps[column], scores[row, column]
        if score**2 < 2 * np.log(scores.size * left.shape[1]) + 3:
            break
        if score > 0:
            terms.append((first, second, 1.0))
        elif second.axis < n_columns:  # either of the two is enough
            terms.append((first.falling, second.falling, -1.0))
        else:
            terms.append((first, second.falling, 1.0))
    return terms


class _Fit(NamedTuple):
    """The terms' Gaussian without the free features, and all outputs at its mode."""

    precision: np.ndarray
    pull: np.ndarray
    outputs: np.ndarray
    noise: np.ndarray


def _fit(
    free: np.ndarray, prior: Prior, groups: list[np.ndarray], loss: Loss, target_signs: np.ndarray
) -> _Fit:
    """Let the evidence set each group's variance, and then take constrained Newton steps."""
    sizes, split = [part.shape[1] for part in groups], free.shape[1]
    profiles = linalg.block_diag(prior.profiles, *(np.full(size, 4 / size) for size in sizes))
    design, fixed = np.hstack([free, *groups]), np.pad(prior.fixed, (0, sum(sizes)), "edge")
    solved = solve(design, sparse.csr_array((len(design), 0)), Prior(fixed, profiles), loss)
    outputs = design @ solved.weights
    for _ in range(N_STEPS):
        curvature, found = loss.curvature(outputs, solved.noise), []
        working = curvature * outputs - loss(outputs, solved.noise).by_outputs
        for target, sign in enumerate(target_signs):
            gram = (design.T * curvature[:, target]) @ design + np.diag(1 / solved.prior)
            gram[np.diag_indices(len(gram))] *= 1 + 1e-10
            pull = design.T @ working[:, target]
            given = np.linalg.solve(gram[:split, :split], np.c_[gram[:split, split:], pull[:split]])
            rest = np.c_[gram[split:, split:], pull[split:]] - gram[split:, :split] @ given
            found.append((rest[:, :-1], sign * rest[:, -1]))
            weights = sign * non_negative(found[-1][0], found[-1][1][None])[0]
            outputs[:, target] = design @ np.append(given @ np.append(-weights, 1), weights)
    precision, pull = map(np.array, zip(*found, strict=True))
    return _Fit(precision, pull, outputs, solved.noise)


def _axes(X: Any, signs: np.ndarray, relevance: Relevance | None) -> Axes:
    if len(positions := np.flatnonzero(signs)) > MAX_COLUMNS:
        raise ValueError(
            f"monotonic_cst binds {len(positions)} columns; the limit is {MAX_COLUMNS}."
        )
    cells = np.ma.masked_invalid(
        X[:, positions].toarray() if sparse.issparse(X) else X[:, positions]
    )
    center, scale = np.ma.median(cells, axis=0).filled(0), np.ma.ptp(1.0 * cells, axis=0).filled(0)
    inverse_scales = (
        np.zeros(0) if relevance is None else relevance.inverse_scales * relevance.is_dense
    )
    gates = np.sort(
        np.argsort(-inverse_scales, kind="stable")[
            : min(np.count_nonzero(inverse_scales), MAX_GATES)
        ]
    )
    return Axes(positions, center, signs[positions] * np.where(scale > 0, scale, 1), gates)


def fit_monotone(
    data: Rows,
    X: Any,
    signs: np.ndarray,
    target_signs: np.ndarray,
    likelihood: Likelihood,
    relevance: Relevance | None,
    bends: bool,
    typical: np.ndarray | None = None,
) -> Monotone:
    """Return the monotone term.

    Parameters
    ----------
    data
        The scaled rows, whose inputs tell nothing of the constrained columns.
    X : shape (rows, columns)
        The user's columns of the same rows.
    signs : shape (columns,)
        1 where the target rises with a column, -1 where it falls, and 0 for the others.
    target_signs : shape (targets,)
        -1 for a target that falls as its output rises, and otherwise 1.
    bends
        Whether it may be any monotone function, or must be a line.
    typical : shape (rows, columns)
        Further cells that place the ramps, since a stream's batch may be a single row.
    """
    chosen = spaced(len(first := data.distinct[0]), MAX_ROWS)
    rows, some = data.merged().take(chosen), X[first[chosen]]
    spread = some if typical is None else np.vstack([some, typical])
    axes, loss, x = _axes(spread, signs, relevance), Loss(likelihood, rows), rows.X
    z, n_columns = axes(some, x), len(axes.positions)
    if relevance is None:  # a line through the inputs that are most often set
        relevance = Relevance(
            np.ravel((x != 0).sum(axis=0)) / len(rows), np.ones(x.shape[1], bool), ()
        )
        blocks = dense_blocks(relevance, np.random.default_rng(0))[:1]
    else:
        blocks = dense_blocks(relevance, np.random.default_rng(0))
    line = x[:, blocks[0].positions].toarray() if sparse.issparse(x) else None
    free = features(blocks, x.astype(np.float64)) if line is None else np.c_[np.ones(len(z)), line]
    prior, groups, pairs = (
        dense_prior(blocks, relevance.inverse_scales, []),
        _main_terms(replace(axes, inputs=axes.inputs[:0])(spread, None), n_columns, bends),
        list[Product](),
    )
    for rounds_left in reversed(range(N_ROUNDS)):
        values = [_packed(group)(z) for group in (*groups, pairs) if group]
        means = [group.mean(axis=0) for group in values]
        found = _fit(
            free, prior, [v - m for v, m in zip(values, means, strict=True)], loss, target_signs
        )
        if not (bends and rounds_left):
            break
        left = -loss(found.outputs, found.noise).by_outputs * target_signs
        weight = loss.curvature(found.outputs, found.noise).mean(axis=1)
        if not (more := [t for t in _pair_terms(z, n_columns, left, weight) if t not in pairs]):
            break
        pairs += more
    terms = _packed([term for group in (*groups, pairs) for term in group])
    weights = drawn_weights(found.precision, found.pull)
    return Monotone(
        axes, terms, np.concatenate(means), weights, found.precision, found.pull, target_signs
    )
