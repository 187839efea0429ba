"""The likelihoods that a target's support and shape suggest, for ``likelihood="auto"``."""

from typing import NamedTuple

import numpy as np

from .base import Likelihood
from .beta import Beta
from .gamma import Gamma
from .gaussian import Gaussian
from .heteroscedastic import Heteroscedastic
from .hurdle import Hurdle
from .lognormal import Lognormal
from .negative_binomial import NegativeBinomial
from .ordinal import Ordinal

MIN_ROWS = 20  # fewer can lie on one side of zero by chance
NEAR = 2.0  # standard deviations from the nearest target, within which an end of the range matters
LOPSIDED = 2.0  # the long tail over the short one, from the median to the 5% and 95% points
TIED_SHARE, TIED_ROWS = 0.05, 8  # at both of a target's ends, which then are its limits


MAX_RATINGS, ROWS_PER_RATING = 12, 8  # a scale has at most so many values, and so many rows each
TOP_SHARE, TOP_ROWS = 0.02, 3  # at a scale's highest value, which a count's thin tail lacks


class Candidate(NamedTuple):
    """A likelihood. One for amounts measures them from ``origin``, towards the targets.

    One for shares measures them in units of ``width``.
    """

    kind: type[Likelihood]
    origin: np.ndarray | float = 0.0
    width: np.ndarray | float = 1.0


def usual(noise_varies: bool, has_exposure: bool) -> type[Likelihood]:
    """Return the likelihood for a target that suggests no other."""
    if has_exposure:
        return NegativeBinomial
    return Heteroscedastic if noise_varies else Gaussian


def _is_capped(y: np.ndarray) -> np.ndarray:
    """Tell which targets of many values pile up at both of their ends."""
    tied = np.minimum((y == y.min(axis=0)).sum(axis=0), (y == y.max(axis=0)).sum(axis=0))
    is_capped = tied >= max(TIED_SHARE * len(y), TIED_ROWS)
    is_capped[is_capped] = [len(np.unique(column)) > MAX_RATINGS for column in y.T[is_capped]]
    return is_capped


def bounds(y: np.ndarray, ended: np.ndarray | float = 1.0) -> np.ndarray | None:
    """Return each target's lowest and highest possible value, if any is an amount or has limits.

    ``ended`` is each one's share of rows with two finite ends. The others hide their distance, so
    the spread is taken over that share, as a mean lifetime is the total time over the events.
    """
    low, high = y.min(axis=0), y.max(axis=0)
    reach = NEAR * (high - low) * (y / np.where(high > low, high - low, 1)).std(axis=0) / ended
    share = (low >= 0) & (high <= 1) & (np.minimum(low, 1 - high) < reach)
    # Exactly one 0 and one 1 are the mark of min-max scaling, and no limits.
    scaled = ((y == 0).sum(axis=0) == 1) & (np.isclose(y, 1, 1e-9, 0).sum(axis=0) == 1)
    scaled &= (low == 0) & np.isclose(high, 1, 1e-9, 0)
    ends = np.stack(
        [
            np.where(share | ((low >= 0) & (low < reach)), 0, -np.inf),
            np.where(share, 1, np.where((high <= 0) & (-high < reach), 0, np.inf)),
        ]
    )
    ends[:, scaled] = [[-np.inf], [np.inf]]
    ends = np.where(_is_capped(y), [low, high], ends)
    return ends if len(y) >= MIN_ROWS and np.isfinite(ends).any() else None


def _amounts(y: np.ndarray) -> list[Candidate]:
    """Return the candidates for targets that lie on one side of zero."""
    kinds: list[type[Likelihood]] = [Hurdle] if (y == 0).any() else [Gamma, Lognormal]
    if (y == np.round(y)).all() and 0 <= y.min() <= 1 and y.max() <= NegativeBinomial.support.high:
        kinds.append(NegativeBinomial)
    return list(map(Candidate, kinds))


def _lopsided(y: np.ndarray) -> list[Candidate]:
    """Return candidates that start at a tied end or just beyond a short tail, if all have one."""
    low, next_low, lower, middle, upper, next_high, high = np.quantile(
        y, [0, 0.01, 0.05, 0.5, 0.95, 0.99, 1], axis=0
    )
    for end, tied in ((low, lower), (high, upper)):
        if (end == tied).all() and (end != 0).all():  # a point mass, as after a shift of the zeros
            return [Candidate(Hurdle, end)]
    margin = 1e-3 * (upper - lower)
    if (upper - middle > LOPSIDED * (middle - lower)).all():
        origin = 2 * low - next_low - margin
    elif (middle - lower > LOPSIDED * (upper - middle)).all():
        origin = 2 * high - next_high + margin
    else:
        return []
    return [Candidate(Gamma, origin), Candidate(Lognormal, origin)]


def challengers(y: np.ndarray, censored: bool) -> list[Candidate]:
    """Return the likelihoods that may suit targets better than the usual one."""
    low, high = y.min(axis=0), y.max(axis=0)
    if len(y) < MIN_ROWS or not ((y > low) & (y < high)).any(axis=0).all():
        return []  # two values have no shape
    if censored:
        return [Candidate(Lognormal), Candidate(Gamma)] if (low > 0).all() else []
    ends, lopsided = bounds(y), _lopsided(y)
    floor, ceiling = np.full((2, 1), np.nan) if ends is None else ends
    if np.isfinite([floor, ceiling]).all():
        return [Candidate(Beta, floor, ceiling - floor)]
    if (floor == 0).all() or (ceiling == 0).all():
        # The long tail may be the one that points at zero.
        inward = [
            c for c in lopsided if c.kind is Hurdle or ((c.origin > high) == (floor == 0)).all()
        ]
        return _amounts(y) + inward
    return lopsided


def is_scale(y: np.ndarray) -> bool:
    """Tell whether targets take few values, which are the same for all."""
    values = np.unique(y)
    is_few = 3 <= len(values) <= min(MAX_RATINGS, len(y) / ROWS_PER_RATING)
    is_few = is_few and len(np.unique(values.astype(np.float32))) == len(values)
    return is_few and all(2 * len(np.unique(column)) > len(values) for column in y.T)


def candidates(
    first: Candidate, y: np.ndarray, censored: bool, are_lifetimes: bool
) -> list[Candidate]:
    """Return all that are to be tried, in order. Each must clearly beat the best before it."""
    others = [first, *challengers(y, censored)]
    if are_lifetimes:  # of which symmetric noise would put some below zero
        return others[1:] or others
    if censored or not is_scale(y):
        return others
    is_closed = (y == y.max()).sum() >= max(TOP_SHARE * y.size, TOP_ROWS)
    return [Candidate(Ordinal), *others] if is_closed else [*others, Candidate(Ordinal)]


def better(y: np.ndarray, likelihood: Likelihood) -> str:
    """Return the name of another likelihood that fits these targets' mean directly."""
    kinds = [c.kind for c in challengers(y, False) if c.kind.support.contains(y).all()]
    kinds = [kind for kind in (*kinds, Gaussian, Heteroscedastic) if kind is not Lognormal]
    return next(kind.name for kind in kinds if kind.name != likelihood.name)
