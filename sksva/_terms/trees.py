"""Boosted trees, whose leaves follow sharp rules. They take the place of a share of the network.

``_fit.boosting`` grows them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._engines.choice import COMPILES
from .._engines.symbols import Symbol, in_turns, looked_up
from .._kernels.trees import find_leaves
from .._model.storage import Stored
from .._predictive.posterior import Outputs, fixed_draws
from .base import Batch, Moments, Query, Term
from .loss import Loss
from .share import updated_share

LARGEST_STEP = 4.0  # of an output. Newton's method overshoots where the curvature is small.
NUMBERS_PER_TREE = 8  # that an export holds at once for a row
SEED = 50  # of the leaves' draws


@dataclass(frozen=True)
class Forest(Stored, tag="forest"):
    """Some trees' splits, in arrays shaped (splits, trees).

    Every row starts in leaf 0. Split i takes those rows of the leaf ``parents[i]`` whose input is
    above its threshold, and moves them to leaf i + 1. A small tree has parents that no row reaches.
    """

    parents: np.ndarray
    positions: np.ndarray
    thresholds: np.ndarray

    @property
    def n_trees(self) -> int:
        """The number of trees."""
        return self.parents.shape[1]

    def formula(self, x: Any, trees: slice = slice(None)) -> Any:
        """Return each row's leaf in each of some trees, shaped (rows, trees)."""
        leaves = 0.0 * x[:, :1]
        for split, parents in enumerate(self.parents[:, trees]):
            is_above = x[:, self.positions[split, trees]] > self.thresholds[split, trees]
            leaves = np.where((leaves == parents) & is_above, split + 1.0, leaves)
        return leaves

    def compiled(self, x: np.ndarray) -> np.ndarray:
        """Do as ``formula``, by a compiled loop."""
        leaves = np.zeros((self.n_trees, len(x)), np.int32)
        arrays = x.T.astype(np.float64, order="C"), self.parents, self.positions, self.thresholds
        find_leaves(*(np.require(array, None, ["C", "W"]) for array in arrays), leaves)  # type: ignore[call-arg]
        return leaves.T

    def numbered(self, leaves: Any, trees: slice = slice(None)) -> Any:
        """Return some trees' leaves, numbered through the whole forest."""
        firsts = (len(self.parents) + 1) * np.arange(self.n_trees)
        return (leaves + firsts[trees]).astype(np.int64, "C")

    def leaves(self, x: np.ndarray) -> np.ndarray:
        """Return each row's leaves, numbered through the forest and shaped (rows, trees)."""
        return self.numbered(self.compiled(x) if COMPILES else self.formula(x))


def membership(leaves: np.ndarray, n_leaves: int) -> Any:
    """Return a sparse matrix shaped (rows, leaves), with a 1 where a row lies in a leaf."""
    starts = np.arange(0, leaves.size + 1, leaves.shape[1])
    return sparse.csr_array((np.ones(leaves.size), leaves.ravel(), starts), (len(leaves), n_leaves))


@dataclass(frozen=True)
class Trees(Term, tag="trees"):
    """A row's output is ``start`` plus its leaves' values, and its variance is their mean variance.

    Later trees correct earlier ones, so the errors of a row's leaves do not add up.
    """

    forest: Forest
    start: np.ndarray  # (targets,)
    values: np.ndarray  # (leaves, targets)
    precisions: np.ndarray  # (leaves,): the Fisher information of a leaf's rows, plus the prior's
    noise: np.ndarray  # the likelihood's parameters
    share: float = 1.0

    name = "trees"

    @property
    def network_share(self) -> float:
        return self.share

    @cached_property
    def _table(self) -> np.ndarray:
        """What each leaf adds to each output, and in a last column to the variance."""
        variances = 1 / (self.forest.n_trees * self.precisions.astype(np.float64))
        return np.column_stack([self.values, variances])

    def _members(self, x: np.ndarray) -> Any:
        return membership(self.forest.leaves(x), len(self.values))

    def _recorded_sums(self, x: Symbol) -> Any:
        """Add up the table's entries for each row, a few trees at a time to spare memory."""
        sums: Any = 0.0
        for trees in in_turns(x, self.forest.n_trees, NUMBERS_PER_TREE):
            leaves = self.forest.numbered(self.forest.formula(x, trees), trees)
            sums = sums + np.stack([looked_up(c, leaves).sum(axis=1) for c in self._table.T], 1)
        return sums

    def whole(self, x: Any) -> tuple[Any, Any]:
        """Return the means (rows, targets) and the variances (rows, 1), before the share."""
        sums = self._recorded_sums(x) if isinstance(x, Symbol) else self._members(x) @ self._table
        return self.start + sums[:, :-1], sums[:, -1:]

    def moments(self, query: Query, centre: Any) -> Moments:
        mean, variance = self.whole(query.x)
        return Moments(self.share * mean, self.share**2 * variance)

    def draws(self, query: Query, functions: Outputs) -> Outputs:
        # The targets' draws differ only in their order, so that many classes need no more of them.
        members, count = self._members(query.x), len(functions.mean)
        normals = fixed_draws(len(self.values), count, seed=SEED)
        deviations = (members @ (np.sqrt(self._table[:, -1:]) * normals)).T
        by_target = [np.roll(deviations, target, axis=0) for target in range(len(self.start))]
        drawn = self.start + members @ self.values + np.stack(by_target, axis=-1)
        return functions.plus(self.share * drawn)

    def updated(self, batch: Batch) -> tuple["Trees", Batch]:
        """Let each tree make its part of a Newton step. The splits stay as they are."""
        members, loss = self._members(batch.query.x), Loss(batch.query.likelihood, batch.data)
        mean = self.start + members @ self.values
        pulls = -members.T @ loss(mean, self.noise).by_outputs
        information = members.T @ loss.curvature(mean, self.noise)
        steps = (pulls / (self.precisions[:, None] + information)).clip(-LARGEST_STEP, LARGEST_STEP)
        values = (self.values + steps / self.forest.n_trees).astype(np.float32)
        precisions = (self.precisions + information.mean(axis=1)).astype(np.float32)
        share, batch = updated_share(self.share, mean, batch)
        return replace(self, values=values, precisions=precisions, share=share), batch
