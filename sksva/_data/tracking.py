"""Running moments of a stream, which a few wild cells cannot upset."""

from typing import Any

import numpy as np

from .._columns.warping import WILD
from .moments import Moments

MEMORY = 20  # rows over which the share of wild cells is averaged
PERSISTENT = 0.25  # a share beyond which they are no longer wild, but the new normal


def start(moments: Moments) -> dict[str, Any]:
    """Return the state of a tracker."""
    return {"moments": vars(moments), "wild": np.zeros_like(moments.mean)}


def track(state: dict[str, Any], values: Any, weight: np.ndarray, guarded: bool) -> dict[str, Any]:
    """Add rows. If ``guarded``, rare cells far from the rest count as only fairly far."""
    moments, wild = Moments(**state["moments"]), state["wild"]
    if guarded:
        reach = np.where(moments.constant, np.inf, WILD * moments.std)
        clipped = np.clip(values, moments.mean - reach, moments.mean + reach)
        keep = (1 - 1 / MEMORY) ** len(values)
        wild = keep * wild + (1 - keep) * (clipped != values).mean(axis=0)
        values = np.where(wild > PERSISTENT, values, clipped)
    return {"moments": vars(moments.merged(Moments.of(values, weight))), "wild": wild}
