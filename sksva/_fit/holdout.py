"""Which rows each network trains on, and which networks predict which held-out rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._data.rows import Rows
from .._data.splits import Fold
from .._engines.warnings import warn
from .._predictive import calibration
from .._predictive.posterior import Posterior
from .problem import FoldModel, Problem

# Unless the user says, a member leaves out one of so many folds. On few rows the folds are fewer
# and larger, as far as calibration needs them to have so many distinct rows or groups.
LEAST_FOLDS, MOST_FOLDS, FOLD_BLOCKS = 4, 8, 50
ROWS_PER_FOLD_MODEL = 2000  # each needs its own direct layer, so few are better
N_REFIT_FOLDS, ENOUGH_HELD_OUT = 5, 300  # each fold costs a fit, until so many are held out


def _n_folds(problem: Problem) -> float:
    return min(max(problem.splitter.n_blocks / FOLD_BLOCKS, LEAST_FOLDS), MOST_FOLDS)


def _user_folds(problem: Problem) -> list[Fold] | None:
    """Return the folds that ``cv`` asks for, or None if it asks for nothing."""
    cv, splitter = problem.cv, problem.splitter
    if not isinstance(cv, list):
        if cv is not None and not splitter.feasible:
            warn("cv was ignored: too few distinct rows or groups to hold any out.")
        return None if cv is None else splitter.folds(cv)
    folds = splitter.mended(cv)
    if not folds:
        raise ValueError(
            "cv gave no split with both training and held-out rows, once repeated "
            "rows were kept together and rows of zero weight dropped. Use cv='auto'."
        )
    return folds


@dataclass(frozen=True)
class HoldOut:
    """A plan of networks. The last ones are kept, and any before them only calibrate.

    In every plan, the user's validation rows come before the user's ``cv``, and that before a
    split of the plan's own.
    """

    problem: Problem
    training: list[np.ndarray]  # for each network
    held: list[Rows]
    unseen_by: list[tuple[int, ...]]  # for each set of held-out rows, the networks that left it out

    @classmethod
    def nothing(cls, problem: Problem, n_kept: int) -> "HoldOut":
        """Train on all rows. Any validation rows are held out from all networks."""
        held = [] if problem.validation is None else [problem.validation]
        everything = [np.arange(len(problem.data))] * n_kept
        return cls(problem, everything, held, [tuple(range(n_kept))] * len(held))

    @classmethod
    def _of(cls, problem: Problem, folds: list[Fold], training: list[np.ndarray]) -> "HoldOut":
        held = [problem.data.take(rows) for _, rows in folds]
        return cls(problem, training, held, [(number,) for number in range(len(folds))])

    @classmethod
    def one_split(cls, problem: Problem, share: float) -> "HoldOut":
        """Keep about this share of the rows, or the user's last fold, from one network."""
        if problem.validation is not None:
            return cls.nothing(problem, 1)
        folds = _user_folds(problem)
        folds = problem.splitter.holdout(share) if folds is None else folds[-1:]
        return cls._of(problem, folds, [folds[0][0]]) if folds else cls.nothing(problem, 1)

    @classmethod
    def refits(cls, problem: Problem) -> "HoldOut":
        """Keep one network that trains on all rows, and fit a twin on each of some folds."""
        if problem.validation is not None:
            return cls.nothing(problem, 1)
        if (folds := _user_folds(problem)) is None:
            count = math.ceil(ENOUGH_HELD_OUT * N_REFIT_FOLDS / max(problem.splitter.n_blocks, 1))
            folds = problem.splitter.folds(N_REFIT_FOLDS)[: problem.shortened(count)]
        return cls._of(problem, folds, [*(rows for rows, _ in folds), np.arange(len(problem.data))])

    @classmethod
    def members(cls, problem: Problem, n_kept: int, wanted: bool) -> "HoldOut":
        """Let an ensemble's members leave folds out. Unless ``wanted``, only if the user asks."""
        whole, folds = cls.nothing(problem, n_kept), _user_folds(problem)
        if problem.validation is not None or (folds is None and not wanted):
            return whole
        if folds is None:
            folds = problem.splitter.folds(round(_n_folds(problem)))[:n_kept]
        training = [rows for rows, _ in folds]
        # The user's folds may keep some rows from every member, as forward splits do the
        # latest. Then they only calibrate, and the members train on all rows.
        shared = 0 < len(folds) <= n_kept
        if shared and problem.cv is not None:
            shared = len(np.unique(np.concatenate(training))) == len(problem.data)
        if shared:
            return cls._of(problem, folds, [training[n % len(folds)] for n in range(n_kept)])
        return cls._of(problem, folds, training + whole.training)

    def fold_models_of(self, posterior: Callable[[tuple[int, ...]], Posterior]) -> list[FoldModel]:
        """Return the fold models of as many held-out rows as calibration needs.

        ``posterior`` gives the joint posterior of the networks with some numbers.
        """
        limit = max(math.ceil(calibration.MAX_ROWS / max(len(self.held), 1)), ROWS_PER_FOLD_MODEL)
        fold_models: list[FoldModel] = []
        for rows, numbers in zip(self.held, self.unseen_by, strict=True):
            if sum(len(fold_model.held) for fold_model in fold_models) < calibration.MAX_ROWS:
                train = np.flatnonzero(np.bincount(np.hstack([self.training[n] for n in numbers])))
                fold_models.append(FoldModel(posterior(numbers), train, rows.at_most(limit)))
        return fold_models

    def fallback(self) -> np.ndarray | None:
        """Return the corrections to use when the rows could not be split."""
        if self.held or self.problem.splitter.tabulated:
            return None
        return calibration.without_evidence(self.problem.likelihood)
