"""Which rows each member trains on, and which members judge which held-out rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._data.splits import N_FOLDS, Fold
from .._problem import Problem

FEW_BLOCKS = 200  # below this, every row is needed for calibration


class Assignment(NamedTuple):
    """The training rows of each filter. The last ``n_members`` filters are kept."""

    training: list[np.ndarray]
    folds: list[Fold]
    judges: Sequence[tuple[int, ...]]  # for each fold, the filters that never saw it


def _in_pairs(problem: Problem, n_members: int) -> Assignment | None:
    """Leave each fold out of two neighbours in a ring of members.

    A lone member is less accurate than an ensemble, by an amount that only a second
    member can show.
    """
    few = problem.splitter.n_blocks < FEW_BLOCKS
    folds = problem.splitter.folds(max(n_members, N_FOLDS) * (1 if few else 2))[:n_members]
    if len(folds) < 4:
        return None
    training = [
        np.intersect1d(folds[n % len(folds)][0], folds[(n - 1) % len(folds)][0], assume_unique=True)
        for n in range(n_members)
    ]
    return Assignment(training, folds, [(n, (n + 1) % len(folds)) for n in range(len(folds))])


def assign(problem: Problem, n_members: int, holds_out: bool) -> Assignment:
    """Plan the filters. Without ``holds_out``, only the user's ``cv`` holds rows out."""
    everything = [np.arange(len(problem.data))] * n_members
    folds = problem.user_folds()
    if problem.validation is not None or (folds is None and not holds_out):
        return Assignment(everything, [], [])
    if folds is None:
        if (paired := _in_pairs(problem, n_members)) is not None:
            return paired
        folds = problem.splitter.folds(N_FOLDS)[:n_members]
    training, judges = [train for train, _ in folds], [(n,) for n in range(len(folds))]
    # The user's folds may keep some rows from every member, as forward splits do the
    # latest. Then they only calibrate, and the members train on all rows.
    shared = 0 < len(folds) <= n_members
    if shared and problem.cv is not None:
        shared = len(np.unique(np.concatenate(training))) == len(problem.data)
    if shared:
        return Assignment([training[n % len(folds)] for n in range(n_members)], folds, judges)
    return Assignment(training + everything, folds, judges)
