"""How many observations some weighted rows are worth, and which rows are copies of each other.

A network that learns its noise, or its classes, can fit a row exactly. Counting that row thirty
times, as a weight or as copies, would teach it that there is no noise. So for such a network the
weights keep their proportions, but add up to the number of rows that are really there.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from .rows import Rows, spaced
from .splits import count_distinct, row_hashes

LEAST_ROWS = 20  # that weights must leave some say, by Kish's count
TABLE_WEIGHT = 100.0  # what fewer distinct rows than that may count as: they are a table's cells
REPLICATED = 1.2  # different targets for each set of inputs, from which rows are replicates
N_NEIGHBOURS, N_AXES, N_PROBED = 32, 8, 300
GAP, CLUSTERED = 0.15, 0.3  # near-copies lie so much closer than the next row, in so many rows


class Copies(NamedTuple):
    """A label that copies share, and the number of observations that all rows are worth.

    A ``worth`` of None marks a table of frequencies, whose weights mean what they say.
    """

    labels: np.ndarray
    worth: float | None


def tempered(weight: np.ndarray) -> np.ndarray:
    """Return weights of mean 1, cut off where a few rows would silence all the others."""
    weight, least = weight / weight.mean(), min(len(weight) / 4, LEAST_ROWS)

    def surplus(log_cap: float) -> float:
        cut = np.minimum(weight, np.exp(log_cap))
        return cut.sum() ** 2 / (cut @ cut) - least

    if surplus(highest := np.log(weight.max())) >= 0:
        return weight
    weight = np.minimum(weight, np.exp(optimize.brentq(surplus, np.log(weight.min()), highest)))
    return weight / weight.mean()


def _on_grid(y: np.ndarray) -> bool:
    """Tell whether each target is recorded in coarse steps, so that equal values come by chance."""
    gaps = [np.diff(np.unique(column[np.isfinite(column)])) for column in y.T.astype(np.float64)]
    steps = np.concatenate([gap / gap.min(initial=np.inf) for gap in gaps])
    return bool((np.abs(steps - np.round(steps)) < 0.01).all())


def _near_copies(data: Rows) -> np.ndarray:
    """Label rows that lie in tight clusters, inputs and targets alike, if many of them do."""
    alone, count = np.arange(len(data)), min(N_NEIGHBOURS, len(data) // 4)
    if count < 4:
        return alone
    axes = np.random.default_rng(0).standard_normal((data.X.shape[1], N_AXES), np.float32)
    points = np.nan_to_num(np.hstack([data.X @ axes / N_AXES**0.5, data.y]), posinf=0, neginf=0)
    tree = KDTree(points, leafsize=32, compact_nodes=False, balanced_tree=False)

    def links(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances, others = tree.query(points[rows], count)
        gaps = distances[:, 1:-1] < GAP * distances[:, 2:]
        return np.logical_or.accumulate(gaps[:, ::-1], axis=1)[:, ::-1], others[:, 1:-1]

    if links(spaced(len(data), N_PROBED))[0][:, 0].mean() < CLUSTERED:
        return alone
    near, others = links(alone)
    graph = sparse.coo_array((near[near], (near.nonzero()[0], others[near])), (len(data),) * 2)
    return connected_components(graph, directed=False)[1]


def _perplexity(weight: np.ndarray) -> float:
    if np.ptp(weight) == 0:
        return float(len(weight))
    return float(np.exp(special.entr(weight / weight.sum()).sum()))


def find_copies(data: Rows, weight: np.ndarray, given: np.ndarray) -> Copies:
    """Tell copies from replicates. ``given`` is the user's weights, and ``weight`` the tempered.

    If equal inputs often have different targets, and those are coarse, then equal rows are
    replicates that agree by chance, and each is an observation of its own.
    """
    first, labels = replace(data, hashes=row_hashes(data)).distinct
    untargeted = Rows(data.X, data.y[:, :0], data.weight)
    if len(first) > REPLICATED * count_distinct(untargeted) and _on_grid(data.y):
        whole = np.allclose(given, np.round(given), rtol=1e-6)  # as a total times shares may be
        counted = len(first) == len(data) and whole and given.max() > 1.5
        return Copies(np.arange(len(data)), None if counted else _perplexity(weight))
    near = _near_copies(replace(data, hashes=None).take(first))
    merged = np.bincount(near[labels], weight)
    floor = min(given.sum(), TABLE_WEIGHT) if len(merged) < LEAST_ROWS else 0
    return Copies(near[labels], max(_perplexity(merged), floor))
