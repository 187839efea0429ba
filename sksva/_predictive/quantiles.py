"""Quantiles of mixtures of Gaussian or Student-t components, by a compiled loop."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special, stats

from .._engines.choice import COMPILES
from .._kernels.prediction import KNEE, N_PIECES, mixture_quantiles

LEAST_TAIL = 1e-5  # beyond which the table's error, of about 1e-13, would show


@lru_cache(maxsize=16)
def _table(dof: float) -> np.ndarray:
    """Return the coefficients of the cubics that match a cdf and its slope at their ends."""
    u = np.linspace(-1, 1, N_PIECES + 1)[1:-1]
    z = KNEE * u / (1 - np.abs(u))
    values = np.r_[0, special.stdtr(dof, z), 1]
    slopes = np.pad(stats.t.pdf(z, dof) * KNEE / (1 - np.abs(u)) ** 2 * 2 / N_PIECES, 1)
    rise, first, last = np.diff(values), slopes[:-1], slopes[1:]
    return np.column_stack(
        [values[:-1], first, 3 * rise - 2 * first - last, first + last - 2 * rise]
    )


def quick_quantiles(
    centres: np.ndarray, widths: np.ndarray, dof: Any, level: Any
) -> np.ndarray | None:
    """Return quantiles shaped (rows, targets), or None if the loop does not serve this level."""
    if not COMPILES or np.ndim(level) or min(level, 1 - level) < LEAST_TAIL:
        return None
    out = np.empty(centres.shape[:0:-1])
    for target, degrees in enumerate(np.broadcast_to(np.minimum(dof, 1e12), len(out)).tolist()):
        places, precisions = (
            np.ascontiguousarray(part[..., target].T) for part in (centres, 1 / widths)
        )
        standard = float(special.stdtrit(degrees, level))
        mixture_quantiles(places, precisions, _table(degrees), float(level), standard, out[target])
    return out.T
