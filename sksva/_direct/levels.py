"""Random effects: one weight for each group of rows that share a key."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from .._engines.symbols import looked_up
from .._storage import Stored
from .keys import Key, places_among


class Effects(NamedTuple):
    """Each row's effect (rows, targets), its variance, and the part that is a new group's."""

    mean: Any
    variance: Any
    unseen: Any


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
class Levels(Stored, tag="levels"):
    """The effects of the groups with some sorted ``keys``. Any other group's has the ``prior``."""

    key: Key
    keys: np.ndarray
    means: np.ndarray  # (groups, targets)
    variances: np.ndarray
    prior: float
    lift: Any = 0.0  # what a unit of variance adds to an effect, as under a log link

    def effects(self, X: Any) -> Effects:
        """Return the effects of rows of the user's columns."""
        places, known = places_among(self.keys, self.key(X))
        means = np.stack([looked_up(column, places) for column in self.means.T], 1)
        variance = np.where(known, looked_up(self.variances, places), self.prior)
        unseen = np.where(known, 0.0, self.prior)
        means = np.where(known[:, None], means, 0.0) + variance[:, None] * self.lift
        return Effects(means, variance[:, None], unseen[:, None])

    def draws(self, X: np.ndarray, count: int, salt: int) -> np.ndarray:
        """Return effects shaped (count, rows, targets), which a group's rows share."""
        mean, variance, _ = self.effects(X)
        normals = hashed_normals(self.key(X), count * mean.shape[1], salt)
        return mean + np.sqrt(variance) * normals.reshape(count, -1, len(mean)).mT

    def updated(self, X: np.ndarray, residuals: np.ndarray, precisions: np.ndarray) -> "Levels":
        """Return the effects after further rows, given their working residuals."""
        keys, groups = self.key.groups(X)
        pulls = np.zeros((len(keys), residuals.shape[1]))
        np.add.at(pulls, groups, precisions * residuals)
        return self.plus(keys, np.bincount(groups, precisions.mean(axis=1)), pulls)

    def plus(self, keys: np.ndarray, precisions: np.ndarray, pulls: np.ndarray) -> "Levels":
        """Do the same given some groups' summed precisions, and their sums times the residuals."""
        places, known = places_among(self.keys, keys)
        keys = np.where(known, self.keys[places], keys)
        every, places = np.unique(np.append(self.keys, keys), return_inverse=True)
        (old, new), size = np.split(places, [len(self.keys)]), len(every)
        means, variances = np.zeros((size, self.means.shape[1])), np.full(size, self.prior)
        means[old], variances[old] = self.means, self.variances
        variances = 1 / (1 / variances + np.bincount(new, precisions, size))
        np.add.at(means, new, variances[new, None] * pulls)
        return replace(self, keys=every, means=means, variances=variances)


def summed_effects(levels: tuple[Levels, ...], X: Any) -> Effects:
    """Return the effects of all of some rows' groups together."""
    parts = [Effects(0.0, 0.0, 0.0), *(own.effects(X) for own in levels)]
    return Effects(*map(sum, zip(*parts, strict=True)))
