"""Whether a target stops at 0 or 1, for ``likelihood="auto"``, or only has not yet gone past."""

from collections.abc import Sequence

import numpy as np

from .._likelihoods import shortlist
from .._likelihoods.support import REALS
from .._model.fitted import Fitted
from .review import predicted
from .rows import Checked

MAX_ROWS = 2000
# Where so many targets were expected past a bound, finding none has a chance of one in twenty.
EXPECTED = 3.0
OPEN = np.array([[-np.inf], [np.inf]])


def _unless_open(ends: np.ndarray) -> np.ndarray | None:
    return ends if np.isfinite(ends).any() else None


def possible(known: Sequence[Checked]) -> np.ndarray | None:
    """Return the bounds that the targets suggest, and that no censored one may lie beyond."""
    low = np.vstack([rows.y for rows in known])
    high = np.vstack([rows.y if rows.upper is None else rows.upper for rows in known])
    ended = (np.isfinite(low) & np.isfinite(high)).sum(axis=0).clip(min=1) / len(low)
    if (ends := shortlist.bounds(np.vstack([rows.typical for rows in known]), ended)) is None:
        return None
    is_passed = [low.min(axis=0) < ends[0], high.max(axis=0) > ends[1]]
    return _unless_open(np.where(is_passed, OPEN, ends))


def borne_out(fitted: Fitted, rows: Checked) -> np.ndarray | None:
    """Return the bounds, with those of a share only if the training rows press against them.

    Without a bound, a fit expects some of its own targets to lie beyond it. If those are few,
    their absence shows nothing, and the bound would act only on rows unlike the training rows.
    An amount's sign needs no such evidence, since unlike lying below 1 it holds in any unit. Nor
    does a likelihood with a range of its own, which has already won on held-out rows.
    """
    if (targets := fitted.targets).bounds is None or fitted.likelihood.support is not REALS:
        return targets.bounds
    if not (is_share := targets.bounds[1] == 1).any():
        return targets.bounds
    some, dist = predicted(fitted, rows, MAX_ROWS)
    low, high = (dist._cdf(np.full(some.y.shape, end)).mean(axis=0) for end in (0.0, 1.0))
    at_zero, at_one = len(rows.y) * np.stack([low, 1 - high]) >= EXPECTED
    return _unless_open(
        np.where(is_share & ~np.stack([at_zero | at_one, at_one]), OPEN, targets.bounds)
    )
