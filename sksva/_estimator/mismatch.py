"""Notices validation rows that have skipped a step of the user's pipeline."""

from typing import Any

import numpy as np
from scipy import sparse

from .._columns.levels import pooled
from .._data.moments import Moments, filled
from .._data.rows import spaced
from .._data.tracking import FAR
from .._engines.warnings import warn
from .._fit.rows import Checked

DISTANT = 4.0  # standard deviations, which a trend does not reach by lasting as long again
MAX_CELLS, MIN_ROWS = 2_000_000, 10


def _strange_columns(known: Any, new: Any) -> np.ndarray:
    """Return the columns in which most new cells are distant, or most columns if those shrank."""
    count = max(MAX_CELLS // known.shape[1], MIN_ROWS)
    known, new = (X[spaced(X.shape[0], count)] for X in (known, new))
    known = filled(known.toarray() if sparse.issparse(known) else known)
    old = Moments.of(known, np.ones(len(known)))
    new = filled(new.toarray() if sparse.issparse(new) else new, old.mean)
    fresh = Moments.of(new, np.ones(len(new)))
    beyond = ((new < old.low) | (new > old.high)) & (np.abs(new - old.mean) > DISTANT * old.std)
    distant = (beyond.mean(axis=0) > 0.5) & ~old.constant
    varies = ~old.constant & ~fresh.constant
    shrunk = varies & (fresh.std < old.std / FAR) & (len(new) >= MIN_ROWS)
    return np.flatnonzero(distant | (shrunk & (shrunk.sum() > varies.sum() / 2)))


def check_alike(rows: Checked, held: Checked, levels: np.ndarray, real_targets: bool) -> None:
    """Warn if the validation rows are not in the training rows' units."""
    if len(rows.y) < MIN_ROWS:
        return
    if len(columns := _strange_columns(pooled(rows.X, levels), pooled(held.X, levels))):
        warn(
            f"X_val lies far from X in the columns at {columns[:10].tolist()}, which will spoil "
            "the error bars. If it skipped the earlier steps of a Pipeline, give that "
            "transform_input=['X_val']."
        )
    if real_targets and len(_strange_columns(rows.typical, held.typical)):
        warn(
            "y_val lies far from y, which will spoil the error bars. TransformedTargetRegressor "
            "does not transform y_val: apply the target's transform to it yourself."
        )
