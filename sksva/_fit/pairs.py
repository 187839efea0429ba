"""Finds the pairs of columns in which one's effect differs by the other's level.

A candidate gives each level a slope along a column, or each combination of two columns' levels an
intercept. The evidence for such Gaussian effects follows from three sums for each group. The best
candidate is taken while its evidence beats the logarithm of the number of candidates.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from .._data.moments import Moments, filled, winsorised
from .._terms.base import Query
from .._terms.keys import Key, Side
from .._terms.levels import Slope, members

MAX_FACTORS, MAX_SLOPES = 24, 48  # the most relevant columns of each kind are tried
MAX_TARGETS = 40  # or classes, the commonest
MAX_PAIRS, FEW_GROUPS = 8, 8
CONFIRMED = 2.0  # a log Bayes factor
VARIANCES = 10.0 ** np.arange(-5, 1.1, 0.5)  # of the effects, among which the evidence chooses
DISPERSION_ERROR = 4.0  # over the root of a group's rows: what chance may add to its dispersion


class Effect(NamedTuple):
    """An intercept for each group of a key or, ``along`` a column, a slope."""

    key: Key
    along: Any = None

    def design(self, query: Query) -> tuple[np.ndarray, Any]:
        """Return the groups' sorted keys, and their features, sparse and shaped (rows, groups)."""
        keys, labels = self.key.groups(query.X)
        feature = np.ones(len(labels)) if self.along is None else self.along(query)[:, 0]
        return keys, members(labels, feature)

    def is_fixed(self, query: Query) -> bool:
        """Tell whether it is a few groups' slopes along a number, which are left to the network.

        As an offset, a straight slope would only hinder a network where the truth has a bend.
        """
        if not isinstance(self.along, Slope) or len(self.key.groups(query.X)[0]) > FEW_GROUPS:
            return False
        return len(np.unique(self.along(query))) > 3  # more than a flag and its gaps have


class Candidates(NamedTuple):
    """What may be paired."""

    factors: tuple[Key, ...] = ()  # each column of levels or of two values
    slopes: tuple[Any, ...] = ()  # each column of numbers or of two levels

    @classmethod
    def of(cls, X: np.ndarray, kinds: Sequence[str], relevance: np.ndarray) -> "Candidates":
        """Return those among some rows' columns, given each one's kind and relevance."""
        factors, slopes = list[Key](), list[Slope]()
        for position in np.argsort(-relevance, kind="stable").tolist():
            if len(factors) >= MAX_FACTORS and len(slopes) >= MAX_SLOPES:
                break
            cells = X[:, [position]].astype(np.float64)
            kind = kinds[position] if kinds else "number"
            values = np.unique(cells[~np.isnan(cells)])
            if len(values) < 2 or kind not in ("level", "number", "duration"):
                continue
            if kind == "level":
                factors.append(Key.of_level(position))
            elif len(values) == 2:
                ones, middle = np.ones(1), values[:1] / 2 + values[1:] / 2
                factors.append(Side(np.array([position]), middle, ones, ones, True))
            if kind != "level":
                moments = Moments.of(winsorised(filled(cells)), np.ones(len(cells)))
                slopes.append(Slope(position, float(moments.mean[0]), float(moments.std[0])))
            elif values.tolist() == [0, 1]:  # a stream's third level must not lie further out
                slopes.append(Slope(position, 0.5, 0.5, reach=1.0))
        return cls(tuple(factors[:MAX_FACTORS]), tuple(slopes[:MAX_SLOPES]))

    def without(self, positions: np.ndarray) -> "Candidates":
        """Return those that tell nothing of some columns."""
        return Candidates(
            tuple(key for key in self.factors if not np.isin(key.positions, positions).any()),
            tuple(slope for slope in self.slopes if slope.position not in positions),
        )


class _Trial(NamedTuple):
    """A key's effects on some features, each tried alone."""

    log_factors: np.ndarray  # (features,): the log Bayes factors
    features: np.ndarray  # (rows, features)
    effects: np.ndarray  # (groups, features, targets): the posterior means


def _tried(
    labels: np.ndarray, values: np.ndarray | None, pulls: np.ndarray, curvature: np.ndarray
) -> _Trial:
    """Try a slope for each group along some ``values`` (rows, features), or else an intercept.

    ``labels`` has each row's group, from 0. ``pulls`` and ``curvature`` are as in ``find_pairs``.
    """
    groups, features = members(labels, np.ones(len(labels))).T, np.ones((len(labels), 1))
    if values is not None:  # a slope is measured about its group's own mean
        weighted = members(labels, curvature.mean(axis=1)).T
        features = values - ((weighted @ values) / (weighted @ features))[labels]

    def summed(terms: np.ndarray, by_target: np.ndarray) -> np.ndarray:
        return np.stack([members(labels, column).T @ terms for column in by_target.T], axis=-1)

    scores, precisions = summed(features, pulls), summed(features**2, curvature) + 1e-12
    # A group that is noisier than the rest must not pass for one with an effect of its own.
    by_chance = DISPERSION_ERROR / np.sqrt(groups.sum(axis=1))[:, None, None]
    dispersion = (summed(features**2, pulls**2) / precisions - by_chance).clip(min=1)
    scores, precisions = scores / dispersion, precisions / dispersion

    def log_factor(variance: float) -> np.ndarray:
        gained = scores**2 / (precisions + 1 / variance) - np.log1p(variance * precisions)
        return gained.sum(axis=(0, 2)) / 2

    logs = np.array(list(map(log_factor, VARIANCES)))
    best = VARIANCES[logs.argmax(axis=0), None]
    return _Trial(logs.max(axis=0), features, scores / (precisions + 1 / best))


def _nestings(factors: tuple[Key, ...], X: np.ndarray) -> list[Effect]:
    """Return an intercept for each two columns of over two levels, the finer of them first."""
    counts = {
        int(key.positions[0]): len(key.groups(X)[0]) for key in factors if not isinstance(key, Side)
    }
    many = sorted((column for column in counts if counts[column] > 2), key=lambda n: -counts[n])
    return [Effect(Key.of_levels(both)) for both in combinations(many, 2)]


def find_pairs(
    candidates: Candidates, query: Query, pulls: np.ndarray, curvature: np.ndarray
) -> list[Effect]:
    """Return the effects that a model lacks.

    Parameters
    ----------
    query
        The rows that it was fitted to.
    pulls, curvature : shape (rows, targets)
        The derivative of each row's log likelihood by its outputs, and the Fisher information.
    """
    if pulls.shape[1] > MAX_TARGETS:
        commonest = np.argsort(-curvature.sum(axis=0))[:MAX_TARGETS]
        pulls, curvature = pulls[:, commonest], curvature[:, commonest]
    X, effects = query.X, _nestings(candidates.factors, query.X)
    logs = [_tried(key.groups(X)[1], None, pulls, curvature).log_factors[0] for key, _ in effects]
    if candidates.factors and candidates.slopes:
        values = np.hstack([slope(query) for slope in candidates.slopes])
        for key in candidates.factors:
            effects += [Effect(key, slope) for slope in candidates.slopes]
            logs += list(_tried(key.groups(X)[1], values, pulls, curvature).log_factors)

    # Related candidates share their evidence, so each is tried again on what the better ones leave.
    chosen, needed = list[Effect](), np.log(len(effects) + 1)
    for number in np.argsort(logs)[::-1][: 4 * MAX_PAIRS]:
        if logs[number] < needed or len(chosen) == MAX_PAIRS:
            break
        key, along = effects[number]
        labels = key.groups(X)[1]
        trial = _tried(labels, along and along(query), pulls, curvature)
        if trial.log_factors[0] > needed:
            chosen.append(effects[number])
            pulls = pulls - curvature * trial.features * trial.effects[labels, 0]
    return chosen


def is_confirmed(
    effect: Effect, query: Query, part: np.ndarray, pulls: np.ndarray, curvature: np.ndarray
) -> bool:
    """Tell whether a pair has any evidence in a fuller model, to whose outputs it adds ``part``."""
    labels, values = effect.key.groups(query.X)[1], effect.along and effect.along(query)
    return _tried(labels, values, pulls + curvature * part, curvature).log_factors[0] > CONFIRMED
