"""The version of the pickled format, and migrations between versions."""

from collections.abc import Callable
from typing import Any

import numpy as np

State = dict[str, Any]

FORMAT_VERSION = 2
KEY = "_format_version"


def _from_1(state: State) -> State:
    """Format 1 had no dropped columns, no stiff fences and no smallest sparse values."""
    if "_model" not in state:
        return state
    scaler = state["_model"]["scaler"] | {"kept": None}
    if (warp := scaler["warp"]) is not None:
        scaler["warp"] = warp | {"stiffness": np.ones_like(warp["fence"])}
    model = state["_model"] | {"scaler": scaler}
    if "stream" in model:
        model["stream"] = stream = dict(model["stream"])
        for name in stream.keys() & {"features", "targets"}:
            moments = stream[name]["moments"] | {"smallest": float("inf")}
            stream[name] = stream[name] | {"moments": moments}
    return state | {"_model": model}


# MIGRATIONS[n] turns a state of format n into one of format n + 1.
MIGRATIONS: dict[int, Callable[[State], State]] = {1: _from_1}


def upgraded(state: State) -> State:
    """Return a pickled state in the current format."""
    state = dict(state)
    version = state.pop(KEY)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version} by a newer sksva, and this one "
            f"reads formats up to {FORMAT_VERSION}. Upgrade sksva to load it."
        )
    for number in range(version, FORMAT_VERSION):
        state = MIGRATIONS[number](state)
    return state
