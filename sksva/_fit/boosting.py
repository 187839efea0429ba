"""Gradient boosting with Newton steps (Friedman, 2001), for any likelihood.

Each of a few boosters leaves a fold of the rows out, and their average predicts. The folds decide
when to stop, and tell what each split gains on unseen rows, which places the knots of the
piecewise-linear encoding.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from .._columns.piecewise import Splits
from .._data.rows import Rows, spaced
from .._engines.clock import is_late, time_share
from .._engines.parallel import shared_out
from .._terms.loss import Loss
from .._terms.solver import FIRST_NOISE, mode
from .._terms.trees import LARGEST_STEP, Forest, Trees, membership
from .problem import Problem

N_FOLDS, N_LEAVES, RATE = 4, 16, 0.4
MAX_ROUNDS, PATIENCE = 50, 6  # boosting ends after so many rounds without a better held-out loss
TIME_SHARE = 0.25  # of what is left until a deadline
RIDGE, CONSTANT_VARIANCE = 0.3, 100.0  # the prior precision of a leaf, and variance of the start
LEAST_SUBJECTS = 5  # in a leaf that has a value. Fewer would tell their targets.
MIN_ROWS, MAX_ROWS, MAX_NUMBERS = 50, 20_000, 2_000_000  # the last for inputs and outputs together
# One tree is grown on this share of the rows, or on a number within these bounds.
SAMPLED, SAMPLE_BOUNDS = 0.3, (300, 2000)
ERROR_WEIGHT = 0.3  # of a row's gradient beside its curvature, in its chance of being sampled
N_DIRECTIONS = 3  # the gradients of more outputs are projected on so many random ones
# Inputs are binned, so that no threshold tells a cell, and rounding decides no row's side.
BINS_PER_UNIT, BIN_OFFSET = 512, 0.382


class Boosted(NamedTuple):
    """The boosters' average, in which they take turns tree by tree, and what the folds showed."""

    term: Trees
    n_folds: int
    folds: np.ndarray  # (rows,): the booster that never saw each of the problem's rows, or -1
    splits: Splits  # whose rows are positions among the distinct ones
    unexplained: float  # the held-out rows' squared gradients, over those of a constant

    def held_out(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Do as ``Trees.whole``, by the boosters that never saw each row."""
        mean, variance = self.term.whole(rows.X)
        if rows.position is not None:  # none saw the user's validation rows
            leaves = self.term.forest.leaves(rows.X).reshape(len(rows), -1, self.n_folds)
            unseen = leaves[np.arange(len(rows)), :, self.folds[rows.position]]
            sums = membership(unseen, len(self.term.values)) @ self.term.values
            mean = self.term.start + self.n_folds * sums
        return mean, variance


class _Tree(NamedTuple):
    """One tree's splits, as ``Forest`` lists them, and each row's leaf."""

    parents: np.ndarray
    positions: np.ndarray
    thresholds: np.ndarray
    leaves: np.ndarray


def _listed(tree: Any, bins: np.ndarray) -> _Tree:
    """Convert one of scikit-learn's trees, in which a node's number is below its children's."""
    nodes = np.flatnonzero(tree.children_left >= 0)
    leaf_of = np.zeros(tree.node_count, np.int32)
    for split, node in enumerate(nodes):
        leaf_of[tree.children_left[node]] = leaf_of[node]
        leaf_of[tree.children_right[node]] = split + 1
    parents, positions = np.full(N_LEAVES - 1, -1, np.int32), np.zeros(N_LEAVES - 1, np.int32)
    thresholds, used = np.zeros(N_LEAVES - 1), slice(len(nodes))
    parents[used], positions[used] = leaf_of[nodes], tree.feature[nodes]
    thresholds[used] = (np.floor(tree.threshold[nodes]) + 1 - BIN_OFFSET) / BINS_PER_UNIT
    return _Tree(parents, positions, thresholds, leaf_of[tree.apply(bins)])


def _grown(
    bins: np.ndarray, pulls: np.ndarray, curvature: np.ndarray, state: np.random.RandomState
) -> _Tree:
    """Grow a tree on a sample, which favours the rows that are still unsure or wrong.

    ``pulls`` (minus the gradients) and ``curvature`` are shaped (rows, targets). Both are zero for
    the rows that the tree must not see.
    """
    sizes = (curvature + ERROR_WEIGHT * np.abs(pulls)).sum(axis=1)
    count = np.clip(SAMPLED * np.count_nonzero(sizes), *SAMPLE_BOUNDS)
    chances = np.minimum(count * sizes / sizes.sum(), 1)
    sample = np.flatnonzero(state.random_sample(len(sizes)) < chances)
    targets = pulls[sample] / sizes[sample, None]
    if targets.shape[1] > N_DIRECTIONS:
        targets = targets @ state.standard_normal((targets.shape[1], N_DIRECTIONS))
    n_inputs = bins.shape[1]
    model = DecisionTreeRegressor(
        max_leaf_nodes=N_LEAVES,
        min_samples_leaf=LEAST_SUBJECTS,
        max_features=int(min(n_inputs / 2 + 1, 4 * n_inputs**0.5)),
        random_state=state,
    )
    with config_context(skip_parameter_validation=True):
        model.fit(bins[sample], targets, sizes[sample] / chances[sample], check_input=False)
    return _listed(model.tree_, bins)


def _newton_steps(sums: np.ndarray) -> np.ndarray:
    """Return the best values of some nodes, given their summed pulls and curvatures."""
    pulls, curvature = np.split(sums, 2, axis=-1)
    return (pulls / (curvature + RIDGE)).clip(-LARGEST_STEP, LARGEST_STEP)


def _gains(parents: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Return the fall in the held-out rows' loss that each split brings, shaped (splits, trees).

    ``sums`` (trees, leaves, 2, 2 * targets) has the pulls and curvatures of the rows that each tree
    saw, and of the others. The splits are undone in turn, from the last.
    """

    def saved(nodes: np.ndarray) -> np.ndarray:
        steps, (pulls, curvature) = _newton_steps(nodes[:, 0]), np.split(nodes[:, 1], 2, axis=-1)
        return (steps * (pulls - steps * curvature / 2)).sum(axis=-1)

    sums, trees, gains = sums.copy(), np.arange(len(sums)), np.zeros(parents.shape)
    for split in reversed(range(len(parents))):
        below, above = sums[trees, parents[split]], sums[:, split + 1]
        gains[split] = saved(below) + saved(above) - saved(below + above)
        sums[trees, parents[split]] = below + above
    return gains


def _splits(forest: Forest, gains: np.ndarray, x: np.ndarray, sample: np.ndarray) -> Splits:
    """List the splits, each with the last of some rows that lies below its threshold."""
    is_used = forest.parents >= 0
    positions, thresholds = forest.positions[is_used], forest.thresholds[is_used]
    rows = np.zeros(len(positions), np.int64)
    for position in np.unique(positions):
        order, is_here = np.argsort(x[:, position]), positions == position
        rows[is_here] = order[np.searchsorted(x[order, position], thresholds[is_here]) - 1]
    return Splits(positions, sample[rows], gains[is_used])


def _count_subjects(leaves: np.ndarray, subjects: np.ndarray, n_leaves: int) -> np.ndarray:
    """Return the number of different subjects in each leaf, given each row's leaf and subject."""
    is_in = np.zeros((n_leaves, subjects.max() + 1), bool)
    is_in[leaves, subjects] = True
    return is_in.sum(axis=1)


def _best_constant(loss: Loss, noise: np.ndarray) -> np.ndarray:
    """Return the outputs that suit all rows best, shaped (targets,)."""
    ones, zeros = np.ones((len(loss.rows), 1)), np.zeros((1, loss.likelihood.n_targets))
    std = loss.curvature(ones @ zeros, noise).sum(axis=0).mean() ** -0.5
    return mode(ones, loss, noise, np.array([CONSTANT_VARIANCE]), np.array([[std]]), zeros)[0]


class _Round(NamedTuple):
    """One more tree for each booster."""

    trees: list[_Tree]
    sums: np.ndarray  # as ``_gains`` takes them
    values: np.ndarray  # (trees * leaves, targets)
    held_loss: float
    unexplained: float


def _rounds(
    loss: Loss,
    start: np.ndarray,
    noise: np.ndarray,
    is_held: np.ndarray,
    subjects: np.ndarray,
    seed: int,
) -> Iterator[_Round]:
    """Yield rounds without end, from the outputs ``start``.

    ``is_held`` (boosters, rows) tells which of the loss's rows each booster leaves out, and
    ``subjects`` numbers them from 0. The boosters' outputs are stacked, so that one call gives all
    of their gradients.
    """
    (n_folds, n_rows), likelihood = is_held.shape, loss.likelihood
    bins = np.floor(loss.rows.X * np.float32(BINS_PER_UNIT) + np.float32(BIN_OFFSET))
    stacked = Rows.join([replace(loss.rows, X=None, columns=None)] * n_folds)
    held, seen = np.flatnonzero(is_held), np.flatnonzero(~is_held)
    loss, held_loss = Loss(likelihood, stacked), Loss(likelihood, stacked.take(held))
    outputs, n_leaves = np.tile(start, (len(stacked), 1)), n_folds * N_LEAVES
    first_squares = (held_loss(outputs[held], noise).by_outputs ** 2).sum() + 1e-300
    states = [np.random.RandomState([seed % 2**32, fold]) for fold in range(n_folds)]
    while True:
        derivatives = np.hstack([-loss(outputs, noise).by_outputs, loss.curvature(outputs, noise)])
        known = derivatives.reshape(n_folds, n_rows, -1) * ~is_held[..., None]
        trees = shared_out(partial(_grown, bins), *np.split(known, 2, axis=-1), states)
        leaves = np.concatenate([tree.leaves + N_LEAVES * n for n, tree in enumerate(trees)])
        sides = membership((2 * leaves + is_held.ravel())[:, None], 2 * n_leaves)
        sums = (sides.T @ derivatives).reshape(n_leaves, 2, -1)
        counts = _count_subjects(leaves[seen], subjects[seen % n_rows], n_leaves)
        values = RATE * _newton_steps(sums[:, 0]) * (counts >= LEAST_SUBJECTS)[:, None]
        outputs = outputs + values[leaves]
        left = held_loss(outputs[held], noise)
        unexplained = (left.by_outputs**2).sum() / first_squares
        yield _Round(trees, sums.reshape(n_folds, N_LEAVES, 2, -1), values, left.value, unexplained)


def _until_best(rounds: Iterator[_Round], most: int) -> list[_Round]:
    """Return the rounds up to that with the least held-out loss."""
    made, n_kept = [next(rounds)], 1
    while len(made) < most and not is_late():
        made.append(latest := next(rounds))
        if latest.held_loss < made[n_kept - 1].held_loss:
            n_kept = len(made)
        elif len(made) - n_kept >= PATIENCE:
            break
    return made[:n_kept]


def boost(
    problem: Problem, subjects: np.ndarray | None = None, noise: np.ndarray | None = None
) -> Boosted | None:
    """Return boosted trees, or None if the rows are too few or cannot be split.

    Parameters
    ----------
    problem
        The trees learn what the offsets of its rows leave.
    subjects : shape (rows,)
        A label that the rows of one subject share, if there are any.
    noise
        The likelihood's parameters, if they have been estimated.
    """
    likelihood, first, folds = problem.likelihood, problem.data.distinct[0], problem.folds(N_FOLDS)
    width = problem.data.X.shape[1] + N_FOLDS * likelihood.n_targets
    n_rows = int(np.clip(MAX_NUMBERS / width, SAMPLE_BOUNDS[1], MAX_ROWS))
    sample = spaced(len(first), problem.shortened(n_rows))
    n_folds = int(folds.max()) + 1
    is_held = folds[first[sample]] == np.arange(n_folds)[:, None]
    if len(sample) < MIN_ROWS or not is_held.any() or is_held.all(axis=1).any():
        return None
    labels = sample if subjects is None else subjects[first[sample]]
    numbers = np.unique(labels, return_inverse=True)[1]
    loss = Loss(likelihood, problem.data.merged().take(sample))
    # Targets share one noise level here, or the most precise would decide every split.
    level = FIRST_NOISE if noise is None else noise.max(initial=-np.inf)
    noise = np.full(loss.likelihood.n_noise, level)
    start = _best_constant(loss, noise)
    endless = _rounds(loss, start, noise, is_held, numbers, problem.split_seed)
    with time_share(TIME_SHARE):
        rounds = _until_best(endless, problem.shortened(MAX_ROUNDS))

    grown = [tree for made in rounds for tree in made.trees]
    parents, positions, thresholds, _ = zip(*grown, strict=True)
    forest = Forest(*(np.stack(arrays, axis=1) for arrays in (parents, positions, thresholds)))
    sums = np.concatenate([made.sums for made in rounds])
    values = np.concatenate([made.values for made in rounds]) / n_folds
    precisions = RIDGE + sums[:, :, 0, likelihood.n_targets :].mean(axis=-1).ravel()
    trees = Trees(forest, start, values.astype(np.float32), precisions.astype(np.float32), noise)
    splits = _splits(forest, _gains(forest.parents, sums), loss.rows.X, sample)
    return Boosted(trees, n_folds, folds, splits, max(rounds[-1].unexplained, 1e-12))
