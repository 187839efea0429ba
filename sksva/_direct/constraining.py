"""Chooses the monotone block's terms, and fits their weights beside a line and a smooth block.

It comes before the network, to which it is an offset.
"""

from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse

from .._data.rows import Rows, chunks, spaced
from .._likelihoods import Likelihood
from .before import Advice, dense_blocks, dense_prior
from .linear import features
from .loss import Loss
from .monotone import Axes, Monotone, Terms
from .solver import Prior, solve

MAX_ROWS, MAX_COLUMNS, MAX_GATES, N_DRAWS = 20_000, 100, 40, 32
ALL_RAMPS, MOST_RAMPS, ROWS_PER_RAMP = 240, 24, 25  # that the columns share, and that one may have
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
Term = tuple[Ramp, Ramp, float]


def _packed(terms: list[Term]) -> Terms:
    axes, *rest = np.array([term[:2] for term in terms]).transpose(2, 1, 0)
    return Terms(axes.astype(np.int64), *rest, np.array([term[2] for term in terms]))  # type: ignore[call-arg]


def _ramps(z: np.ndarray, axis: int, count: int) -> list[Ramp]:
    """Return so many ramps, one after the other, between an axis's quantiles."""
    knots = np.unique(np.quantile(z[:, axis], np.linspace(0.002, 0.998, count + 1)))
    knots = knots if len(knots) > 1 else np.unique(z[:, axis])[[0, -1]]
    return [Ramp(axis, *own) for own in zip(knots, np.diff(knots), strict=False) if own[1] > 0]


def _main_terms(z: np.ndarray, n_columns: int, bends: bool) -> list[list[Term]]:
    """Return a line for each column, and perhaps its coarse and its fine ramps."""
    lines: list[Term] = []
    for axis in range(n_columns):
        whole = (_ramps(z, axis, 1) or [Ramp(axis, 0.0, 1.0)])[0]
        reach = BEYOND if bends else np.inf
        lines.append((whole._replace(low=-reach, high=1 + reach), ONE, 1.0))
    fine = int(np.clip(min(ALL_RAMPS / n_columns, len(z) / ROWS_PER_RAMP), 4, MOST_RAMPS))
    groups: list[list[Term]] = [
        [(ramp, ONE, 1.0) for axis in range(n_columns) for ramp in _ramps(z, axis, count)]
        for count in (3, fine) * bends
    ]
    return [lines, *filter(None, groups)]


def _pair_terms(z: np.ndarray, n_columns: int, left: np.ndarray, weight: np.ndarray) -> list[Term]:
    """Return the products of ramps that go with the weighted residuals beyond chance."""
    ramps = [r for axis, n in product(range(z.shape[1]), (1, 3, 12)) for r in _ramps(z, axis, n)]
    if not (own := [n for n, ramp in enumerate(ramps) if ramp.axis < n_columns]):
        return []
    values = _packed([(ramp, ONE, 1.0) for ramp in ramps])(z)
    values, axes = values - weight @ values / weight.sum(), np.array([ramp.axis for ramp in ramps])
    sizes = np.sqrt((values[:, own].T ** 2 * weight) @ values**2) + 1e-12
    scores = np.stack([(values[:, own].T * errors) @ values / sizes for errors in left.T])
    scores = np.take_along_axis(scores, np.abs(scores).argmax(axis=0)[None], 0)[0]
    scores[(axes[own, None] >= axes)] = 0
    terms: list[Term] = []
    for place in np.argsort(-np.abs(scores), axis=None)[:PAIRS_PER_ROUND]:
        row, column = np.unravel_index(place, scores.shape)
        first, second, score = ramps[own[row]], ramps[column], scores[row, column]
        if score**2 < 2 * np.log(scores.size * left.shape[1]) + 3:
            break
        if score > 0:
            terms.append((first, second, 1.0))
        elif second.axis < n_columns:  # either of the two is enough
            terms.append((first.falling, second.falling, -1.0))
        else:
            terms.append((first, second.falling, 1.0))
    return terms


def _non_negative(precision: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """Return the mode of a Gaussian among non-negative weights, for each row of ``pulls``."""
    root = linalg.cholesky(precision)
    wanted = linalg.solve_triangular(root, pulls.T, trans="T").T
    return np.array([optimize.nnls(root, own, maxiter=30 * len(own))[0] for own in wanted])


def _drawn(precision: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Return draws shaped (draws, terms, targets): the modes of randomly perturbed problems."""
    normals = np.random.RandomState(0).standard_normal((N_DRAWS // 2, pull.shape[1]))
    normals = np.vstack([normals, -normals])
    pairs = zip(precision, pull, strict=True)
    return np.stack([_non_negative(p, own + normals @ linalg.cholesky(p)) for p, own in pairs], -1)


class _Fit(NamedTuple):
    """The terms' Gaussian without the free features, and all outputs at its mode."""

    precision: np.ndarray
    pull: np.ndarray
    outputs: np.ndarray
    noise: np.ndarray


def _fit(
    free: np.ndarray, prior: Prior, own: list[np.ndarray], loss: Loss, turn: np.ndarray
) -> _Fit:
    """Let the evidence set each group's variance, and then take constrained Newton steps."""
    sizes, split = [part.shape[1] for part in own], free.shape[1]
    profiles = linalg.block_diag(prior.profiles, *(np.full(size, 4 / size) for size in sizes))
    design, fixed = np.hstack([free, *own]), np.pad(prior.fixed, (0, sum(sizes)), "edge")
    solved = solve(design, sparse.csr_array((len(design), 0)), Prior(fixed, profiles), loss)
    outputs = design @ solved.weights
    for _ in range(N_STEPS):
        curvature, found = loss.curvature(outputs, solved.noise), []
        working = curvature * outputs - loss(outputs, solved.noise).by_outputs
        for target, sign in enumerate(turn):
            gram = (design.T * curvature[:, target]) @ design + np.diag(1 / solved.prior)
            gram[np.diag_indices(len(gram))] *= 1 + 1e-10
            pull = design.T @ working[:, target]
            given = np.linalg.solve(gram[:split, :split], np.c_[gram[:split, split:], pull[:split]])
            rest = np.c_[gram[split:, split:], pull[split:]] - gram[split:, :split] @ given
            found.append((rest[:, :-1], sign * rest[:, -1]))
            weights = sign * _non_negative(found[-1][0], found[-1][1][None])[0]
            outputs[:, target] = design @ np.append(given @ np.append(-weights, 1), weights)
    precision, pull = map(np.array, zip(*found, strict=True))
    return _Fit(precision, pull, outputs, solved.noise)


def _axes(X: Any, signs: np.ndarray, advice: Advice | None) -> Axes:
    if len(positions := np.flatnonzero(signs)) > MAX_COLUMNS:
        raise ValueError(
            f"monotonic_cst binds {len(positions)} columns; the limit is {MAX_COLUMNS}."
        )
    cells = np.ma.masked_invalid(
        X[:, positions].toarray() if sparse.issparse(X) else X[:, positions]
    )
    center, scale = np.ma.median(cells, axis=0).filled(0), np.ma.ptp(1.0 * cells, axis=0).filled(0)
    gains = np.zeros(0) if advice is None else advice.gains * advice.is_dense
    gates = np.sort(np.argsort(-gains, kind="stable")[: min(np.count_nonzero(gains), MAX_GATES)])
    return Axes(positions, center, signs[positions] * np.where(scale > 0, scale, 1), gates)


def fit_monotone(
    data: Rows,
    X: Any,
    signs: np.ndarray,
    turn: np.ndarray,
    likelihood: Likelihood,
    advice: Advice | None,
    bends: bool,
) -> tuple[Monotone, Rows]:
    """Return the block, and the rows with its offsets. Their inputs lack its columns."""
    chosen = spaced(len(first := data.distinct[0]), MAX_ROWS)
    rows, some = data.merged().take(chosen), X[first[chosen]]
    axes, loss, x = _axes(some, signs, advice), Loss(likelihood, rows), rows.X
    z, n_columns = axes(some, x), len(axes.positions)
    if advice is None:  # a line through the inputs that are most often set
        advice = Advice(np.ravel((x != 0).sum(axis=0)) / len(rows), np.ones(x.shape[1], bool), ())
        blocks = dense_blocks(advice, np.random.default_rng(0))[:1]
    else:
        blocks = dense_blocks(advice, np.random.default_rng(0))
    line = x[:, blocks[0].positions].toarray() if sparse.issparse(x) else None
    free = features(blocks, x.astype(np.float64)) if line is None else np.c_[np.ones(len(z)), line]
    prior, groups, pairs = (
        dense_prior(blocks, advice.gains, []),
        _main_terms(z, n_columns, bends),
        list[Term](),
    )
    for rounds_left in reversed(range(N_ROUNDS)):
        values = [_packed(group)(z) for group in (*groups, pairs) if group]
        means = [own.mean(axis=0) for own in values]
        found = _fit(free, prior, [v - m for v, m in zip(values, means, strict=True)], loss, turn)
        if not (bends and rounds_left):
            break
        left = -loss(found.outputs, found.noise).by_outputs * turn
        weight = loss.curvature(found.outputs, found.noise).mean(axis=1)
        if not (more := [t for t in _pair_terms(z, n_columns, left, weight) if t not in pairs]):
            break
        pairs += more
    terms = _packed([term for group in (*groups, pairs) for term in group])
    weights = _drawn(found.precision, found.pull)
    block = Monotone(axes, terms, np.concatenate(means), weights, *found[:2], turn)
    return block, with_offsets(block, data, X)


def with_offsets(block: Monotone, data: Rows, X: Any) -> Rows:
    """Return rows with what the block adds to their outputs."""
    parts = chunks(X, 8 * len(block.means) + block.weights[:, 0].size)
    offsets = np.vstack([block.draws(X[part], data.X[part]).mean(axis=0) for part in parts])
    return data.plus(offsets, data.offset_variance)


def updated(
    block: Monotone, X: Any, x: Any, errors: np.ndarray, precisions: np.ndarray
) -> Monotone:
    """Return the block after a stream's batch, given the whole model's working residuals."""
    values, pull = block.terms(block.axes(X, x)), block.pull.copy()
    values, precision = values - values.mean(axis=0), block.precision.copy()
    wanted = values @ block.weights.mean(axis=0) + errors * block.turn
    for target, weight in enumerate(precisions.T):
        precision[target] += (values.T * weight) @ values
        pull[target] += values.T @ (weight * wanted[:, target])
    return replace(block, weights=_drawn(precision, pull), precision=precision, pull=pull)
