"""Random effects: one weight for each group of rows that share a key."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse, special

from .._engines.symbols import looked_up
from .._predictive.posterior import Outputs
from .base import Batch, Moments, Query, Term
from .keys import Key, places_among


def members(groups: np.ndarray) -> Any:
    """Return the indicators of the groups that each column of labels from 0 stands for."""
    sizes = groups.max(axis=0, initial=-1) + 1
    columns, starts = (groups + np.cumsum(sizes) - sizes).ravel(), np.arange(len(groups) + 1)
    parts = np.ones(groups.size), columns, starts * groups.shape[1]
    return sparse.csr_array(parts, shape=(len(groups), sizes.sum()))


def hashed_normals(keys: np.ndarray, count: int, salt: int) -> np.ndarray:
    """Return standard normals shaped (count, keys) that the keys decide, by SplitMix64."""
    bits = (keys.round(7) + 0.0).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 32)) + np.random.PCG64(salt).random_raw(count)[:, None]
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> shift)) * np.uint64(factor)
    return special.ndtri(((bits >> 12) + 0.5) / 2**52)


@dataclass(frozen=True)
class Levels(Term, tag="levels"):
    """The effects of the groups with some sorted ``keys``. Any other group's has the ``prior``."""

    key: Key
    keys: np.ndarray  # (groups,)
    means: np.ndarray  # (groups, targets)
    variances: np.ndarray  # (groups,)
    prior: float
    lift: Any = 0.0  # what a unit of variance adds to an effect, as under a log link
    seed: int = 0  # of its draws

    name = "levels"

    def moments(self, query: Query, centre: Any) -> Moments:
        places, is_known = places_among(self.keys, self.key(query.X))
        means = np.stack([looked_up(column, places) for column in self.means.T], 1)
        variance = np.where(is_known, looked_up(self.variances, places), 0.0)[:, None]
        novelty = np.where(is_known, 0.0, self.prior)[:, None]
        means = np.where(is_known[:, None], means, 0.0) + (variance + novelty) * self.lift
        return Moments(means, variance, novelty)

    def draws(self, query: Query, functions: Outputs) -> Outputs:
        mean, variance, novelty, _ = self.moments(query, None)
        count, (n_rows, n_targets) = len(functions.mean), mean.shape
        normals = hashed_normals(self.key(query.X), count * n_targets, self.seed)
        normals = normals.reshape(count, n_targets, n_rows).mT  # which a group's rows share
        return functions.plus(mean + np.sqrt(variance + novelty) * normals)

    def updated(self, batch: Batch) -> tuple["Levels", Batch]:
        """Learn the groups' effects. A row's offset leaves its own target out, as in ``fit``."""
        before = self.moments(batch.query, None).mean
        if not self.key.is_level:  # keys made of cells would reveal them, so none is added
            return self, batch.plus(before, 0 * before)
        (keys, groups), errors = self.key.groups(batch.query.X), batch.residuals[0]
        pulls = np.zeros((len(keys), errors.shape[1]))
        np.add.at(pulls, groups, batch.precisions * errors)
        new = self.plus(keys, np.bincount(groups, batch.precisions.mean(axis=1)), pulls)
        after = new.moments(batch.query, None)
        leverage = after.variance * batch.precisions
        change = (after.mean - before - leverage * errors) / (1 - leverage).clip(min=1e-6)
        return new, batch.plus(before + change, change)

    def plus(self, keys: np.ndarray, precisions: np.ndarray, pulls: np.ndarray) -> "Levels":
        """Add some groups' summed precisions, and those sums times their working residuals."""
        every, places = np.unique(np.append(self.keys, keys), return_inverse=True)
        (old, new), size = np.split(places, [len(self.keys)]), len(every)
        means, variances = np.zeros((size, self.means.shape[1])), np.full(size, self.prior)
        means[old], variances[old] = self.means, self.variances
        variances = 1 / (1 / variances + np.bincount(new, precisions, size))
        np.add.at(means, new, variances[new, None] * pulls)
        return replace(self, keys=every, means=means, variances=variances)

    def without_cells(self) -> "Levels":
        """Return the effects as a model may keep them: with no key that is made of cells."""
        if self.key.is_level:
            return self
        none = np.zeros((1, self.means.shape[1]))
        return replace(self, keys=np.array([np.inf]), means=none, variances=np.array([self.prior]))

    @property
    def notes(self) -> list[tuple[int, str]]:
        return [(position, "random effect") for position in self.key.positions.tolist()]

    @property
    def grouping_columns(self) -> list[int]:
        return self.key.positions.tolist() if self.key.is_level else []
