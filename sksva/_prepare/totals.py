"""Checks a regressor's fit as a whole: that its mean adds up, and how its targets go together."""

import numpy as np

from .._data.rows import Rows
from .._data.targets import TargetScaler
from .._engines.devices import CPU
from .._likelihoods import Likelihood
from .._predictive import copula
from .._predictive.calibration import Calibration
from .._predictive.posterior import Outputs
from .._problem import Problem, Solution

MAX_ROWS = 20_000
CORRELATED_ROWS = 2000
FAR_OFF = 0.1  # of the total, if it is also three standard errors


class Total:
    """The gap between each target's mean and the mean prediction, on the training rows.

    A generalised linear model closes it by construction. A network need not: noise that depends
    on the input, or has heavy tails, lets it ignore the large values. Adding what held-out rows
    show of the gap made totals noisier, and no less biased.
    """

    def __init__(self, likelihood: Likelihood, rows: Rows, outputs: Outputs) -> None:
        self._likelihood, self.rows, self._outputs = likelihood, rows, outputs
        self._share = rows.weight / rows.total_weight
        self.predicted = self._means(None)
        self._parts = self._share[:, None] * (rows.y - self.predicted)
        self.gap = self._parts.sum(axis=0)

    @classmethod
    def of(cls, problem: Problem, solution: Solution) -> "Total":
        """Return a solution's gap. No correction moves the mean, so none is needed."""
        rows = problem.data.at_most(MAX_ROWS)
        return cls(problem.likelihood, rows, solution.posterior.of_rows(rows, CPU, spread=False))

    def _means(self, shift: np.ndarray | None) -> np.ndarray:
        return Calibration(shift=shift).distribution(self._likelihood, self._outputs)._mean()

    def shift(self) -> np.ndarray | None:
        """Return the shift of the outputs that closes the gap, unless one row could explain it."""
        largest = (self._parts**2).max(axis=0)
        wanted = self.gap * np.maximum(1 - largest / (self.gap**2 + 1e-300), 0)
        if not wanted.any():
            return None
        shift, rise, slope = 0 * wanted, 0 * wanted, np.ones_like(wanted)
        for _ in range(8):  # the secant method
            step = ((wanted - rise) / slope).clip(-1, 1)
            shift = shift + step
            new = self._share @ (self._means(shift) - self.predicted)
            slope = np.divide(new - rise, step, out=slope, where=np.abs(step) > 1e-9).clip(min=1e-6)
            rise = new
            if (np.abs(wanted - rise) <= 0.01 * np.abs(wanted)).all():
                break
        return shift

    def far_off(self, targets: TargetScaler) -> tuple[float, float] | None:
        """Return the predicted and the true mean of a target whose total is far off, if any."""
        y, share, gap = (
            targets.center + targets.scale * self.rows.y,
            self._share,
            targets.scale * self.gap,
        )
        error = np.linalg.norm(self._parts - share[:, None] * self.gap, axis=0)
        far = (np.abs(gap) > FAR_OFF * (share @ np.abs(y))) & (np.abs(self.gap) > 3 * error)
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
    within = 1 - (mixture._means.var(axis=0) / mixture._variance("total")).mean(axis=0)
    # The root keeps this cautious, since a correlation near 1 would make new rows impossible.
    return copula.estimate(below, above, rows.weight.astype(np.float64), np.sqrt(within))
