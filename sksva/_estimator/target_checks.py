"""Checks of a regressor's targets, exposures and upper ends, which name the first bad row."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._columns.cells import Cells, as_number
from .._columns.text import MOSTLY, is_figure
from .._engines.warnings import warn
from .._fit.rows import Checked, Given
from .._likelihoods import REGRESSION, Likelihood
from .._likelihoods.lognormal import Lognormal
from .._model.fitted import Fitted
from .._predictive.regression import unrounded
from .validation import check_finite, check_length, refuse_times

# From so many rows on, up to so many targets are wild if each has so many times the rest's squares.
MAX_ZEROS = 0.02  # the share of lifetimes that may end on day 0, if all others are cut off at once
ENOUGH_ROWS, MAX_WILD, SWAY = 30, 5, 2.0


def _refuse_text(values: np.ndarray, name: str) -> None:
    """Raise ValueError at the first cell of text that is no number."""
    if values.dtype.kind not in "OUT" or values.ndim not in (1, 2):
        return
    for cells in (Cells(name, column) for column in np.atleast_2d(values.T)):
        distinct = cells.distinct[0]
        if any(odd := [as_number(cell) is None for cell in distinct]):
            remedy = "For class labels, use a classifier. Give ratings as numbers."
            if cells.share(list(map(is_figure, distinct))) >= MOSTLY:
                remedy = "Convert it to numbers, without units or separators, or drop such rows."
            raise ValueError(f"{name} holds text: {cells.example(odd)}. {remedy}")


def as_targets(y: Any, name: str) -> np.ndarray:
    """Return numbers as a float64 array of shape (rows, targets)."""
    remedy = (
        "Give numbers: divide a duration by a unit, such as numpy.timedelta64(1, 'D'), and "
        "subtract a start from a date first."
    )
    refuse_times(values := np.asarray(y), name, remedy)
    if values.dtype.names:
        raise ValueError(
            f"{name} is a structured array, with the fields {values.dtype.names}. For lifetimes, "
            "give the times as y, and y_upper=numpy.where(event, time, numpy.inf)."
        )
    if np.isscalar(y):
        raise ValueError(f"{name} needs a value for each row; got only {y!r}.")
    _refuse_text(values, name)
    y = check_array(y, dtype=np.float64, ensure_2d=False, ensure_all_finite=False, input_name=name)
    return y.reshape(len(y), -1)


def _refuse(bad: np.ndarray, values: np.ndarray, problem: str, remedy: str) -> None:
    if bad.any():
        first = tuple(np.argwhere(bad)[0])
        raise ValueError(f"{problem} is {values[first]:g} at row {first[0]}. {remedy}")


def _offering(ability: str) -> str:
    return ", ".join(repr(name) for name, kind in REGRESSION.items() if getattr(kind, ability))


def check_exposure(
    exposure: Any, n_rows: int, kind: type[Likelihood], name: str = "exposure"
) -> np.ndarray:
    """Return one exposure per row."""
    if not kind.takes_exposure:
        raise ValueError(
            f"{name} is for counts, and this model's likelihood is {kind.name!r}. Fit with one "
            f"of {_offering('takes_exposure')}. For amounts, fit y / exposure with "
            "sample_weight=exposure."
        )
    values = np.asarray(exposure)
    if values.dtype.kind in "mM":
        raise ValueError(f"{name} holds times. Divide it by a unit, such as 365 days.")
    values = as_targets(np.full(n_rows, values) if values.ndim == 0 else exposure, name)
    if values.shape[1] != 1:
        raise ValueError(f"{name} must be one-dimensional; got shape {values.shape}.")
    check_length(values, n_rows, name)
    remedy = "Give each row its time or size, which is finite and not negative."
    _refuse(~(np.isfinite(values) & (values >= 0)), values, name, remedy)
    return values[:, 0]


def check_upper(upper: Any, y: np.ndarray, name: str = "y_upper") -> np.ndarray | None:
    """Return the targets' upper ends, or None if all are exact."""
    upper = as_targets(upper, name)
    check_length(upper, len(y), name)
    if upper.shape != y.shape:
        raise ValueError(f"{name} has {upper.shape[1]} targets, but y has {y.shape[1]}.")
    upper = unrounded(upper, y)
    remedy = "Use y itself where it is exact, and inf where it is right-censored."
    _refuse(~(upper >= y) | (upper == -np.inf), upper, f"{name} must be at least y, but", remedy)
    widths, known = (upper - y)[np.isfinite(upper - y)], y[np.isfinite(y)]
    if len(widths) >= 20 and widths.min() > 0 and np.median(widths) > 3 * np.ptp(known) > 0:
        warn(
            f"No target is exact, and {name} lies far beyond the whole range of y. Are they in the "
            f"same units? TransformedTargetRegressor does not transform {name}."
        )
    return upper if (upper > y).any() else None


def check_extras(rows: Checked, given: Given, kind: type[Likelihood]) -> Checked:
    """Return the rows with any exposure and upper ends. Rows that say nothing lose their weight."""
    y, name, weight, exposure, upper = rows.y, "y" + given.suffix, rows.weight, None, None
    opens = given.upper is not None and y == -np.inf
    check_finite(np.where(opens, 0, y), name, "Drop the rows that have no valid target.")
    if (
        given.upper is not None
        and (upper := check_upper(given.upper, y, "y_upper" + given.suffix)) is not None
    ):
        if not kind.takes_censoring:
            raise ValueError(
                f"likelihood={kind.name!r} cannot take censored targets. Use one of "
                f"{_offering('takes_censoring')}."
            )
        unbounded = opens & (upper == np.inf)
        remedy = "A row needs a finite end for each target, or for none. Drop it."
        _refuse(
            unbounded & ~unbounded.all(axis=1, keepdims=True),
            y,
            f"With no upper end, {name}",
            remedy,
        )
        weight = weight * ~unbounded.any(axis=1)
    if given.exposure is not None:
        exposure = check_exposure(given.exposure, len(y), kind, "exposure" + given.suffix)
        impossible = ((exposure == 0) & (weight > 0))[:, None] & (y > 0)
        _refuse(impossible, y, f"With an exposure of zero, {name}", "Correct it, or drop the row.")
        weight = weight * (exposure > 0)
    return Checked(rows.X, y, weight, exposure, upper)


def check_some_ends(rows: Checked) -> None:
    """Refuse a target that is censored on one side in every row. No value would be too far out."""
    if rows.upper is None:
        return
    rows = rows.weighted()
    # An amount's lower end is 0.
    is_under_limit = (rows.y == -np.inf) | ((rows.y == 0) & (rows.upper != 0))
    for side, is_open in (("right", rows.upper == np.inf), ("left", is_under_limit)):
        if np.all(is_open, axis=0).any():
            raise ValueError(
                f"Every row's target is {side}-censored, so nothing tells how far out it lies. "
                "Where a target is exact, as after an event, y_upper must equal y."
            )


def warn_if_censored(model: Any) -> None:
    """Warn of a score without ``y_upper``, if the model was fitted with it."""
    if (fitted := getattr(model, "_fitted", None)) and fitted.is_censored:
        warn(
            "The model was fitted to censored targets, but this score takes all of y as exact, and "
            "can favour a worse model. Use sksva.metrics.log_likelihood_scorer, and give it "
            "y_upper. A search does that after sklearn.set_config(enable_metadata_routing=True)."
        )


def with_short_lives(rows: Checked) -> Checked:
    """Read a zero among censored lifetimes as one that is shorter than any other.

    One that ended on day 0 lasted under a day, and one that was last seen then lasts longer. But
    many zeros under a single cap are those of a top-coded amount or count.
    """
    y, upper = rows.y, rows.upper
    if upper is None or (y < 0).any() or not (y > 0).any(axis=0).all():
        return rows
    is_capped = ((y == upper) | (y == y.max(axis=0))).all()
    if is_capped and (upper == 0).mean() > MAX_ZEROS:
        return rows
    shortest = np.where(y > 0, y, np.inf).min(axis=0)
    is_open = (y == 0) & (upper == np.inf)
    return rows._replace(
        y=np.where(is_open, shortest / 2, y), upper=np.where(upper == 0, shortest, upper)
    )


def wild_targets(rows: Checked, fitted: Fitted) -> str:
    """Describe the few targets that alone sway a fit, if any do.

    Each has a square that outweighs those of all the ordinary targets together. A
    log-normal fit sees their logarithms.
    """
    y, kept = rows.typical, np.flatnonzero(rows.weight)
    if len(kept) < ENOUGH_ROWS:
        return ""
    exposure = np.ones((len(kept), 1)) if rows.exposure is None else rows.exposure[kept, None]
    rates, weight = y[kept] / exposure, rows.weight[kept, None] * exposure**2
    if isinstance(fitted.likelihood, Lognormal):
        rates = np.log(fitted.targets.transform(rates).clip(min=1e-300))
    deviations = rates - np.median(rates, axis=0)
    squares = weight * (deviations / (np.abs(deviations).max(axis=0) + 1e-300)) ** 2
    for column, errors in enumerate(squares.T):
        order = np.argsort(-errors)
        rest = np.cumsum(errors[order][::-1])[::-1][1 : MAX_WILD + 1]  # after each of the largest
        # Where the others are nearly all one value, no size is ordinary.
        is_wild = (errors[order[:MAX_WILD]] > SWAY * rest) & (
            np.count_nonzero(errors) > 2 * MAX_WILD
        )
        if is_wild.any():
            wild = np.sort(kept[order[: np.flatnonzero(is_wild)[-1] + 1]])
            found = ", and ".join(f"{y[row, column]:g} at row {row}" for row in wild)
            return (
                f"y is {found}: so far from the other targets that this alone sways the fit. It "
                "is kept. If it is an error, correct or drop it. To let the mean ignore such "
                "targets, use likelihood='student_t'."
            )
    return ""


def check_support(rows: Checked, kind: Likelihood | type[Likelihood], name: str) -> None:
    """Raise ValueError at the first target that a likelihood cannot explain."""
    support = kind.support
    bad = ~support.reaches(rows.y, rows.upper) & (rows.weight > 0)[:, None]
    _refuse(
        bad, rows.y, f"likelihood={kind.name!r} needs {support.text}, but {name}", support.remedy
    )


def check_whole(rows: Checked, name: str) -> None:
    """Raise ValueError unless the targets are counts, as an exposure alone implies."""
    remedy = (
        "For amounts, fit y / exposure with sample_weight=exposure. For fractional counts, name "
        "likelihood='poisson'."
    )
    bad = (rows.y != np.round(rows.y)) & (rows.weight > 0)[:, None]
    _refuse(bad, rows.y, f"exposure is for counts, but {name}", remedy)
