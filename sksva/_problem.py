"""What an estimator hands to a family: scaled rows, and how they may be split."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ._data.rows import Rows, spaced
from ._data.splits import Fold, Splitter, count_distinct
from ._likelihoods import Likelihood
from ._predictive import calibration
from ._predictive.posterior import Outputs


@dataclass(frozen=True)
class Problem:
    """A validated and scaled learning problem."""

    data: Rows
    likelihood: Likelihood
    rng: np.random.Generator
    split_seed: int = 0
    target_scale: np.ndarray | float = 1.0
    validation: Rows | None = None
    groups: np.ndarray | None = None
    cv: int | list[Fold] | None = None  # the user's, if any

    @cached_property
    def splitter(self) -> Splitter:
        """The splitter of the training rows."""
        return Splitter(self.data, self.groups, self.likelihood.classifies, self.split_seed)

    def user_folds(self) -> list[Fold] | None:
        """Return the folds that ``cv`` asks for, or None if it asks for nothing."""
        if not isinstance(self.cv, list):
            if self.cv is not None and not self.splitter.feasible:
                message = "cv was ignored: too few distinct rows or groups to hold any out."
                warnings.warn(message, UserWarning, stacklevel=7)
            return None if self.cv is None else self.splitter.folds(self.cv)
        folds = self.splitter.mended(self.cv)
        if not folds:
            raise ValueError(
                "cv gave no split with both training and held-out rows, once repeated "
                "rows were kept together and rows of zero weight dropped. Use cv='auto'."
            )
        return folds

    def held_out(self, folds: Sequence[Fold]) -> list[Rows]:
        """Return each fold's held-out rows, thinned to as many as calibration needs."""
        limit = -(-calibration.MAX_ROWS // len(folds))
        return [self.data.take(held[spaced(len(held), limit)]) for _, held in folds]

    def calibrate(
        self, outputs: Sequence[Outputs], held: Sequence[Rows]
    ) -> calibration.Calibration:
        """Fit corrections to networks' outputs on the rows that each never saw."""
        return calibration.calibrate(
            self.likelihood,
            Outputs.stack(outputs),
            np.concatenate([rows.y for rows in held]),
            np.concatenate([rows.weight for rows in held]),
            min(sum(map(count_distinct, held)), len(self.data) + len(self.validation or ())),
        )

    def fallback_calibration(self) -> np.ndarray | None:
        """Return the corrections to use when the rows could not be split."""
        if self.splitter.tabulated:
            return None
        return calibration.without_evidence(self.likelihood)
