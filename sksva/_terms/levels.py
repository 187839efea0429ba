"""Random effects: an intercept or a slope for each group of rows that share a key."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from .._engines.symbols import looked_up
from .._model.storage import Stored
from .._predictive.posterior import Outputs
from .base import Batch, Moments, Query, Term
from .keys import Key, places_among

REACH = 4.0  # standard deviations of a column, beyond which a group's own slope stops


def members(labels: np.ndarray, values: np.ndarray) -> Any:
    """Return a matrix shaped (rows, groups), with each row's value in its group's column."""
    return sparse.csr_array((values, labels, np.arange(len(labels) + 1)))


def hashed_normals(keys: np.ndarray, count: int, salt: int) -> np.ndarray:
    """Return standard normals shaped (count, keys) that the keys decide, by SplitMix64."""
    bits = (keys.round(7) + 0.0).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 32)) + np.random.PCG64(salt).random_raw(count)[:, None]
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> shift)) * np.uint64(factor)
    return special.ndtri(((bits >> 12) + 0.5) / 2**52)


@dataclass(frozen=True)
class Slope(Stored, tag="slope"):
    """One of the user's columns, standardised. A gap is central."""

    position: int
    center: float
    scale: float
    reach: float = REACH

    def __call__(self, query: Query) -> Any:
        """Return what a group's slope is multiplied by, shaped (rows, 1)."""
        with np.errstate(over="ignore"):
            z = (query.X[:, self.position : self.position + 1] - self.center) / self.scale
        return np.where(np.isnan(z), 0.0, z.clip(-self.reach, self.reach))


class Sums(NamedTuple):
    """What some rows say of each of their groups' effects."""

    keys: np.ndarray  # (groups,)
    table: np.ndarray  # (groups, 2 + targets): the rows, the precision, and that times the residual

    def merged(self) -> "Sums":
        """Return them with one entry for each key, in its order."""
        keys, places = np.unique(self.keys, return_inverse=True)
        table = np.zeros((len(keys), self.table.shape[1]))
        np.add.at(table, places, self.table)
        return Sums(keys, table)


@dataclass(frozen=True)
class Levels(Term, tag="levels"):
    """The effects of the groups with some sorted ``keys``. Any other group's has the ``prior``.

    They are intercepts, or slopes ``along`` a column.
    """

    key: Key
    keys: np.ndarray  # (groups,)
    means: np.ndarray  # (groups, targets)
    variances: np.ndarray  # (groups,)
    prior: float
    lift: Any = 0.0  # what a unit of variance adds to an effect, as under a log link
    seed: int = 0  # of its draws
    along: Any = None  # a ``Slope``, or during a fit a constrained column's ``Curve``

    name = "levels"

    def feature(self, query: Query) -> Any:
        """Return what each row's effect is multiplied by."""
        return 1.0 if self.along is None else self.along(query)

    def effects(self, X: Any) -> Moments:
        """Return the effect of each row's group."""
        places, is_known = places_among(self.keys, self.key(X))
        means = np.stack([looked_up(column, places) for column in self.means.T], 1)
        variance = np.where(is_known, looked_up(self.variances, places), 0.0)[:, None]
        novelty = np.where(is_known, 0.0, self.prior)[:, None]
        return Moments(np.where(is_known[:, None], means, 0.0), variance, novelty)

    def moments(self, query: Query, centre: Any) -> Moments:
        effects, feature = self.effects(query.X), self.feature(query)
        variance, novelty = feature**2 * effects.variance, feature**2 * effects.novelty
        return Moments(feature * effects.mean + (variance + novelty) * self.lift, variance, novelty)

    def deviations(self, X: np.ndarray, count: int) -> np.ndarray:
        """Return draws of the effects about their means, shaped (count, rows, targets)."""
        effects, n_targets = self.effects(X), self.means.shape[1]
        normals = hashed_normals(self.key(X), count * n_targets, self.seed)
        normals = normals.reshape(count, n_targets, len(X)).mT  # which a group's rows share
        return np.sqrt(effects.variance + effects.novelty) * normals

    def draws(self, query: Query, functions: Outputs) -> Outputs:
        deviations = self.feature(query) * self.deviations(query.X, len(functions.mean))
        return functions.plus(self.moments(query, None).mean + deviations)

    def sums(self, X: np.ndarray, feature: Any, precisions: np.ndarray, errors: np.ndarray) -> Sums:
        """Summarise working residuals and their precisions, each shaped (rows, targets)."""
        precision = (feature**2 * precisions).mean(axis=1)
        table = np.column_stack([np.ones(len(X)), precision, feature * precisions * errors])
        return Sums(self.key(X), table).merged()

    def plus(self, sums: Sums, fewest_rows: int) -> "Levels":
        """Return the effects given further rows too. A new group needs so many of them."""
        is_kept = (sums.table[:, 0] >= fewest_rows) | places_among(self.keys, sums.keys)[1]
        sums = Sums(sums.keys[is_kept], sums.table[is_kept])
        every, places = np.unique(np.append(self.keys, sums.keys), return_inverse=True)
        (old, new), size = np.split(places, [len(self.keys)]), len(every)
        means, variances = np.zeros((size, self.means.shape[1])), np.full(size, self.prior)
        means[old], variances[old] = self.means, self.variances
        variances = variances / (1 + variances * np.bincount(new, sums.table[:, 1], size))
        means[new] += variances[new, None] * sums.table[:, 2:]
        return replace(self, keys=every, means=means, variances=variances)

    def updated(self, batch: Batch) -> tuple["Levels", Batch]:
        """Learn the groups' effects. A row's offset leaves its own target out, as in ``fit``."""
        query, errors = batch.query, batch.residuals[0]
        before = self.moments(query, None).mean
        if not self.key.is_level:  # keys made of cells would reveal them, so none is added
            return self, batch.plus(before, 0 * before)
        sums = self.sums(query.X, self.feature(query), batch.precisions, errors)
        new = self.plus(sums, self.fewest_rows if self.is_pair else 1)
        after = new.moments(query, None)
        leverage = after.variance * batch.precisions
        change = (after.mean - before - leverage * errors) / (1 - leverage).clip(min=1e-6)
        return new, batch.plus(before + change, change)

    @property
    def fewest_rows(self) -> int:
        """The rows that a group needs for its effect to be kept. Fewer would tell their targets."""
        return 1 + len(self.columns)

    def only(self, is_kept: np.ndarray) -> "Levels":
        """Return the effects of some groups. A last key, which no row has, keeps the list full."""
        keys, variances = np.append(self.keys[is_kept], np.inf), self.variances[is_kept]
        means = np.pad(self.means[is_kept], [(0, 1), (0, 0)])
        return replace(self, keys=keys, means=means, variances=np.append(variances, self.prior))

    def without_cells(self) -> "Levels":
        """Return the effects as a model may keep them: with no key that is made of cells."""
        return self if self.key.is_level else self.only(np.zeros(len(self.keys), bool))

    @property
    def columns(self) -> list[int]:
        """The columns of levels that name a group, and then any along which the effects act."""
        named = self.key.positions.tolist() if self.key.is_level else [int(self.key.positions[0])]
        return named if self.along is None else [*named, self.along.position]

    @property
    def is_pair(self) -> bool:
        """Whether it is of two columns, and not just an intercept for one column's groups."""
        return len(self.columns) > 1

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return [(self.columns[0], self.columns[1])] if self.is_pair else []

    @property
    def notes(self) -> list[tuple[int, str]]:
        return [] if self.is_pair else [(n, "random effect") for n in self.key.positions.tolist()]

    @property
    def grouping_columns(self) -> list[int]:
        return self.columns if self.key.is_level and not self.is_pair else []
