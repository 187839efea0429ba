"""The version of the pickled format, and migrations between versions."""

from collections.abc import Callable
from typing import Any

State = dict[str, Any]

FORMAT_VERSION = 1
KEY = "_format_version"

# MIGRATIONS[n] turns a state of format n into one of format n + 1.
MIGRATIONS: dict[int, Callable[[State], State]] = {}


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
