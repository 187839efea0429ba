"""What "auto" means for a filter."""

import numpy as np

from .._engines.choice import batch_growth
from .._fit.problem import Problem

# With its bias, a layer of so many units, or 16 more, fills the kernel's vectors exactly.
NARROW, WIDE, WIDENING_ROWS = 31, 63, (10_000, 40_000)
PUBLISHED_WIDTH, MAX_MEMBERS = 23, 6
ALL_MEMBERS_WEIGHTS = 2e7  # the members' weights together, at most
# Weight updates in one pass of all members: beyond the first there are only four, and
# beyond the second as few as one.
LIGHT_WORK, HEAVY_WORK = 4e8, 3e10
MAX_ROW_BY_ROW = 100_000  # weights per row beyond which batches are faster
# Over 1,000 rows. They fall as the root of the rows to ten, and from so many visits on to three.
PASSES, LEAST_PASSES, MOST_PASSES, ENOUGH_VISITS = 85, (3, 10), 200, 3e6
WORD_PASSES = 18  # labels of words or pixels say little, and further passes only overfit them
# A fit in parts makes so many over its sample. Its evidence then counts half after so many rows,
# and in the end after this share of all that it has seen.
STARTING_PASSES, FIRST_HALF_LIFE, LAST_SHARE = 4, 60_000, 0.3
# Noisy targets are soon overfitted. So a table gets this share of those passes, over the root of
# its unexplained variance, and any other input a fixed share. Few of many rows are overfitted.
NOISY_SHARE, OTHER_SHARE, OVERFITTED_ROWS = 0.17, 1 / 3, 3000


def hidden_layers(problem: Problem, published: bool) -> tuple[int, ...]:
    """Return the widths."""
    if problem.likelihood.classifies and (published or not problem.is_table):
        width: float = WIDE
    elif published:
        return (round(problem.scaled_width(PUBLISHED_WIDTH)),) * 2
    else:
        width = float(np.interp(np.log(len(problem.data)), np.log(WIDENING_ROWS), [NARROW, WIDE]))
    return (16 * round((problem.scaled_width(width) + 1) / 16) - 1,) * 2


def batch_size(n_rows: int) -> int:
    """Return the rows in one update, where they are not filtered singly."""
    return int(np.clip(n_rows // 128, 8, 256) * batch_growth(n_rows))


def _least_passes(n_rows: int) -> float:
    return float(np.clip(ENOUGH_VISITS / n_rows, *LEAST_PASSES))


def n_members(n_rows: int, work: float, n_weights: int) -> int:
    """Return the size of the ensemble, given the weights that one row touches."""
    work *= _least_passes(n_rows) / LEAST_PASSES[1]
    by_work = min(max(LIGHT_WORK / (work * n_rows), 4), HEAVY_WORK / (work * n_rows))
    return int(np.clip(min(ALL_MEMBERS_WEIGHTS / n_weights, by_work), 1, MAX_MEMBERS))


def n_passes(problem: Problem, published: bool, drifts: bool) -> int:
    """Return the passes over the rows. The papers' filter forgets nothing, and gets them all.

    A model that ``drifts`` gets the fixed share too, since a close fit is slow to follow a change.
    """
    n_rows, is_table = len(problem.data), problem.is_table
    most = WORD_PASSES if problem.likelihood.classifies and not is_table else MOST_PASSES
    count = int(np.clip(PASSES * (1000 / n_rows) ** 0.5, _least_passes(n_rows), most))
    share = OTHER_SHARE
    if is_table and not drifts:
        share = min(NOISY_SHARE / problem.unexplained**0.5, 1)
    if not published:
        count = round(count * share ** min(OVERFITTED_ROWS / n_rows, 1))
    return max(problem.scaled_steps(count), 2)


def half_life(progress: float, rows_seen: int) -> float:
    """Return the rows after which evidence counts half, so far through a fit in parts."""
    return FIRST_HALF_LIFE + progress**2 * rows_seen * LAST_SHARE
