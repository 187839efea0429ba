"""Checks of the user's data, with errors that name the cause and the remedy."""

import numbers
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.model_selection import check_cv
from sklearn.utils import check_array

from .._columns.cells import kind_of
from .._data.rows import chunks
from .._data.splits import Fold
from .._engines.warnings import warn
from .._fit.rows import Given

NEGLIGIBLE = 1e-20  # of the largest weight: less counts as zero


def check_finite(values: Any, name: str, remedy: str, allow_nan: bool = False) -> None:
    """Raise ValueError at the first infinite or NaN cell of a 2-D array or CSR matrix."""
    if values.dtype.kind != "f":
        return
    for part in chunks(values, 1 if sparse.issparse(values) else values.shape[1]):
        block = values[part]
        if np.isfinite(block.data if sparse.issparse(block) else block).all():
            continue
        if allow_nan and not np.isinf(block := np.where(np.isnan(block), 0, block)).any():
            continue
        cells = sparse.coo_array(block.astype(np.float64))
        first = np.flatnonzero(~np.isfinite(cells.data))[0]
        what = "NaN" if np.isnan(cells.data[first]) else "infinity"
        raise ValueError(
            f"Input {name} contains {what}, first at row {part.start + cells.row[first]}, "
            f"column {cells.col[first]}. {remedy}"
        )


def check_length(values: Any, n_rows: int, name: str) -> None:
    """Raise ValueError unless there is one value per row."""
    if len(values) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {len(values)} values for "
            f"{n_rows} rows. Give one per row."
        )


def check_order(X: Any, values: Any, name: str) -> None:
    """Warn if pandas values have the labels of the rows of X, but in another order."""
    is_frame, is_series = nw.dependencies.is_pandas_dataframe, nw.dependencies.is_pandas_series
    if not (is_frame(X) and (is_frame(values) or is_series(values))):
        return
    rows, labels = X.index, values.index
    if len(rows) != len(labels) or rows.nlevels != labels.nlevels or rows.equals(labels):
        return
    if rows.isin(labels).all() and labels.isin(rows).all():
        warn(
            f"The index of {name} has the labels of X in another order, but rows are paired by "
            f"position. To pair them by label, pass {name}.loc[X.index]. If the order is right, "
            f"pass {name}.to_numpy()."
        )


def refuse_times(values: np.ndarray, name: str, remedy: str) -> None:
    """Raise ValueError if an array holds dates or durations."""
    by_type = {type(cell): cell for cell in values.flat} if values.dtype == object else {}
    kinds = {
        kind_of(cell) for cell_type, cell in by_type.items() if cell_type.__name__ != "NaTType"
    }
    if values.dtype.kind == "m" or "duration" in kinds:
        raise ValueError(f"{name} holds durations (timedelta). {remedy}")
    if values.dtype.kind == "M" or "time" in kinds:
        raise ValueError(f"{name} holds dates or times (datetime). {remedy}")


def check_weights(weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    """Return one non-negative float64 weight per row."""
    if weight is None or isinstance(weight, numbers.Real):
        weight = np.full(n_rows, 1.0 if weight is None else weight)
    refuse_times(np.asarray(weight), name, "Give numbers, such as a duration over one day.")
    weight = check_array(
        weight, dtype=np.float64, ensure_2d=False, ensure_all_finite=False, input_name=name
    )
    if weight.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional; got shape {weight.shape}.")
    check_length(weight, n_rows, name)
    check_finite(weight[:, None], name, "Use 0 to leave a row out.")
    if (weight < 0).any():
        raise ValueError(
            f"Negative values in {name}, down to {weight.min():g} at row {weight.argmin()}. A "
            "weight counts observations: use 0 to leave a row out."
        )
    return np.where(weight < NEGLIGIBLE * weight.max(), 0, weight)


def check_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Return a number for each row's group."""
    if groups is None:
        return None
    labels = np.asarray(groups).ravel()
    check_length(labels, n_rows, "groups")
    labels = labels.astype(str) if labels.dtype == object else labels
    return np.unique(labels, return_inverse=True)[1]


def check_splits(
    cv: Any, X: Any, y: np.ndarray, groups: np.ndarray | None
) -> int | list[Fold] | None:
    """Return ``cv`` as None, a number of folds, or the rows' positions in each split."""
    if isinstance(cv, str):
        return None
    if isinstance(cv, numbers.Integral):
        return int(cv)
    position = np.arange(len(y))  # a split may be masks, or count from the end
    splits = check_cv(cv).split(X, y[:, 0] if y.shape[1] == 1 else y, groups)
    return [(position[train], position[test]) for train, test in splits]


def validation_rows(held: Given) -> Given | None:
    """Return the arguments about validation rows, if there are any."""
    if held.X is None and any(
        part is not None for part in (held.y, held.weight, held.exposure, held.upper)
    ):
        raise ValueError(
            "y_val, or another argument about validation rows, was given without X_val."
        )
    return None if held.X is None else held
