"""A fitted model on its own training rows: a regressor's total, and how its errors go together."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.rows import spaced
from .._engines.devices import CPU
from .._engines.warnings import warn
from .._likelihoods import shortlist
from .._model.fitted import Fitted
from .._predictive import copula
from .._predictive.pieces import join
from .problem import OutOfFold
from .rows import Checked

TOTAL_ROWS, CORRELATED_ROWS = 20_000, 2000
UNSURE_RANGE = 20.0  # rows: fewer show little of the range
FAR_OFF = 0.1  # of the total, if it is also three standard errors


def predicted(
    fitted: Fitted, rows: Checked, count: int, spread: bool = True
) -> tuple[Checked, Any]:
    """Return at most so many rows, weighted to stand for all, and their distribution."""
    some = rows.at_most(count)
    unbounded = replace(fitted, targets=replace(fitted.targets, bounds=None))
    return some, join(list(unbounded.distributions(some.X, "cpu", spread, some.offset)))


def check_total(fitted: Fitted, rows: Checked) -> None:
    """Warn if the likelihood that the user named plainly does not suit the targets."""
    (rows, dist), likelihood = predicted(fitted, rows, TOTAL_ROWS, False), fitted.likelihood
    mean, share, scale = dist._mean(), rows.weight / rows.weight.sum(), np.abs(fitted.targets.scale)
    if complaint := likelihood.complaint(mean, rows.y, rows.weight):
        warn(complaint)
    gap = share @ (errors := (rows.y - mean) / scale)
    is_far = np.abs(gap) > FAR_OFF * (share @ np.abs(rows.y)) / scale
    is_far &= np.abs(gap) > 3 * np.linalg.norm(share[:, None] * (errors - gap), axis=0)
    if is_far.any():
        warn(
            f"With likelihood={likelihood.name!r} the predictions do not add up: they average "
            f"{share @ mean[:, is_far.argmax()]:.4g}, and the targets "
            f"{share @ rows.y[:, is_far.argmax()]:.4g}. If totals matter, use "
            f"likelihood={shortlist.better(rows.y, likelihood)!r}, or 'auto'."
        )


def with_correlation(fitted: Fitted, training: Checked, out_of_fold: OutOfFold | None) -> Fitted:
    """Add the correlation of several targets' errors, on held-out rows if there are any."""
    if fitted.likelihood.n_targets == 1:
        return fitted
    if out_of_fold is None:
        rows = training.take(spaced(len(training.y), CORRELATED_ROWS)).scaled(
            fitted.encoder, fitted.targets
        )
        out_of_fold = OutOfFold(rows, fitted.posterior.of_rows(rows, CPU))
    rows, mixture = (
        out_of_fold.rows,
        fitted.calibration.distribution(fitted.likelihood, out_of_fold.outputs),
    )
    y = rows.y.astype(np.float64)
    below = mixture._cdf(np.where(mixture._is_atom(y), np.nextafter(y, -np.inf), y))
    above = 1 - mixture._cdf(y if rows.upper is None else rows.upper.astype(np.float64))
    within = 1 - (mixture._means.var(axis=0) / mixture._variance("total")).mean(axis=0)
    # The root keeps this cautious, since a correlation near 1 would make new rows impossible.
    found = copula.estimate(below, above, rows.weight.astype(np.float64), np.sqrt(within))
    return replace(fitted, calibration=replace(fitted.calibration, correlation=found))


def with_ceiling(fitted: Fitted, rows: Checked) -> Fitted:
    """Keep the noise to what the targets' range allows: a std of half of it (Popoviciu, 1935).

    A network extrapolates the noise's logarithm, so an odd row would get many times that.
    """
    if rows.upper is not None or not np.ptp(rows.y, axis=0).all():
        return fitted
    widest = 0.5 + UNSURE_RANGE / len(rows.y)
    return replace(fitted, calibration=replace(fitted.calibration, widest=widest))
