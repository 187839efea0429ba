"""Checks a regressor's fit as a whole: that its mean adds up, and how its targets go together."""

from dataclasses import replace

import numpy as np

from .._data.rows import Rows
from .._data.targets import TargetScaler
from .._engines.devices import CPU
from .._predictive import copula
from .._predictive.calibration import Calibration
from .._predictive.posterior import Outputs
from .._problem import Problem, Solution

MAX_ROWS = 20_000
CORRELATED_ROWS = 2000
FAR_OFF = 0.1  # of the total, if it is also three standard errors


class Total:
    """The mean error that new rows can be expected to have, for each target.

    The training rows give the error of the fitted model. Held-out rows add how much that is
    flattered: the gap between its predictions for them and those of networks that never saw them.
    """

    def __init__(self, problem: Problem, solution: Solution) -> None:
        self._likelihood, self._calibration = problem.likelihood, Calibration(solution.corrections)
        self.rows = rows = problem.data.at_most(MAX_ROWS)
        self._outputs = solution.posterior.of_rows(rows, CPU, spread=False)
        self.predicted = self._means(self._outputs)
        self.gap, variance = self._average(rows.y - self.predicted, rows)
        if solution.judged and problem.validation is None:
            held = Rows.join([part.rows for part in solution.judged])
            own = self._means(solution.posterior.of_rows(held, CPU, spread=False))
            unseen = np.concatenate([self._means(part.outputs) for part in solution.judged])
            flattery, more = self._average(own - unseen, held)
            self.gap, variance = self.gap + flattery, variance + more
        self.error = np.sqrt(variance)

    def _means(self, outputs: Outputs, shift: np.ndarray | None = None) -> np.ndarray:
        return (
            replace(self._calibration, shift=shift).distribution(self._likelihood, outputs)._mean()
        )

    @staticmethod
    def _average(values: np.ndarray, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted mean, and its sampling variance."""
        share = rows.weight / rows.total_weight
        mean = share @ values
        return mean, share**2 @ (values - mean) ** 2

    def shift(self) -> np.ndarray | None:
        """Return the shift of the outputs that closes as much of the gap as is not chance."""
        wanted = self.gap * np.maximum(1 - self.error**2 / (self.gap**2 + 1e-300), 0)
        if not wanted.any():
            return None
        shift, rise, slope = 0 * wanted, 0 * wanted, np.ones_like(wanted)
        for _ in range(6):  # the secant method
            step = ((wanted - rise) / slope).clip(-1, 1)
            shift = shift + step
            new = self._average(self._means(self._outputs, shift) - self.predicted, self.rows)[0]
            slope = np.divide(new - rise, step, out=slope, where=np.abs(step) > 1e-9).clip(min=1e-6)
            rise = new
            if (np.abs(wanted - rise) <= 0.01 * np.abs(wanted)).all():
                break
        return shift

    def far_off(self, targets: TargetScaler) -> tuple[float, float] | None:
        """Return the predicted and the true mean of a target whose total is far off, if any."""
        y = targets.center + targets.scale * self.rows.y
        share, gap = self.rows.weight / self.rows.total_weight, targets.scale * self.gap
        far = (np.abs(gap) > FAR_OFF * (share @ np.abs(y))) & (np.abs(self.gap) > 3 * self.error)
        true = (share @ y)[first := int(far.argmax())]
        return (true - gap[first], true) if far.any() else None


def correlation(
    problem: Problem, solution: Solution, calibration: Calibration
) -> np.ndarray | None:
    """Return the correlation of several targets' errors, on held-out rows if there are any."""
    if problem.likelihood.n_targets == 1 or not solution.posterior.has_spread:
        return None
    if solution.judged:
        rows = Rows.join([part.rows for part in solution.judged])
        outputs = Outputs.stack([part.outputs for part in solution.judged])
    else:
        rows = problem.data.at_most(CORRELATED_ROWS)
        outputs = solution.posterior.of_rows(rows, CPU)
    mixture, y = calibration.distribution(problem.likelihood, outputs), rows.y.astype(np.float64)
    below = mixture._cdf(np.where(mixture._is_atom(y), np.nextafter(y, -np.inf), y))
    above = 1 - mixture._cdf(y if rows.upper is None else rows.upper.astype(np.float64))
    return copula.estimate(below, above, rows.weight.astype(np.float64))
