"""Classification: the classes' likelihood and their costs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.targets import TargetScaler
from .._likelihoods import Likelihood
from .._model.fitted import Fitted
from .._predictive.calibration import Calibration
from .._predictive.posterior import fixed_draws
from .anchoring import with_anchor
from .needs import Needs
from .problem import OutOfFold
from .rows import Checked
from .task import MAX_SCORES, Task


@dataclass(frozen=True)
class Classification(Task):
    """``costs`` has one for each class, or is "balanced", or None if they count as observations."""

    likelihood: Likelihood
    n_classes: int
    costs: Any
    needs: Needs

    @property
    def can_memorise(self) -> bool:
        return self.needs.is_network and self.needs.scaling != "none"

    def values(self, rows: Checked) -> np.ndarray:
        if (n_labels := rows.y.shape[1]) > MAX_SCORES:
            return rows.y @ fixed_draws(n_labels, MAX_SCORES)
        if n_labels > 1:
            return rows.y
        if self.n_classes > MAX_SCORES + 1:  # random halves of the classes tell them all apart
            return (
                1.0 * (fixed_draws(self.n_classes, MAX_SCORES) > 0)[rows.y[:, 0].astype(np.int64)]
            )
        counts = np.bincount(rows.y[:, 0].astype(np.int64), minlength=self.n_classes)
        commonest = np.argsort(-counts, kind="stable")[: len(counts) - 1]
        return 1.0 * (rows.y == commonest)

    def first(self, rows: Checked) -> tuple[TargetScaler, Likelihood]:
        return TargetScaler.identity(rows.y.shape[1]), self.likelihood

    def finished(
        self, fitted: Fitted, rows: Checked, out_of_fold: OutOfFold | None, is_new: bool
    ) -> Fitted:
        costs = balanced(rows, self.n_classes) if isinstance(self.costs, str) else self.costs
        fitted = replace(fitted, calibration=replace(fitted.calibration, costs=costs))
        return with_anchor(fitted, rows) if fitted.learned_terms else fitted

    def streamed(self, calibration: Calibration) -> Calibration:
        return replace(calibration, costs=self.costs)


def balanced(rows: Checked, n_classes: int) -> np.ndarray:
    """Return the costs that give every class the same total weight, for each of several labels."""
    totals = np.array(
        [np.bincount(labels.astype(np.int64), rows.weight, n_classes) for labels in rows.y.T]
    )
    costs = np.divide(totals.mean(axis=1)[:, None], totals, out=1 + 0 * totals, where=totals > 0)
    return costs if len(costs) > 1 else costs[0]
