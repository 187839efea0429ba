"""An estimator's pickled state, and the version of its format."""

from collections.abc import Callable

from .._formats.migrations import State, from_1, from_2, from_3, from_4
from .._model.storage import from_plain, to_plain

FORMAT_VERSION = 5
KEY = "_format_version"
TYPED = ("_fitted", "_schema")
# MIGRATIONS[n] turns a state of format n into one of format n + 1.
MIGRATIONS: dict[int, Callable[[State], State]] = {1: from_1, 2: from_2, 3: from_3, 4: from_4}


def dumped(attributes: State) -> State:
    """Return an estimator's attributes as builtins and arrays."""
    plain = {name: to_plain(attributes[name]) for name in TYPED if name in attributes}
    return attributes | plain | {KEY: FORMAT_VERSION}


def loaded(state: State) -> State:
    """Return the attributes that a pickled state of any format stands for."""
    state = dict(state)
    version = state.pop(KEY)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version} by a newer sksva, and this one "
            f"reads formats up to {FORMAT_VERSION}. Upgrade sksva to load it."
        )
    for number in range(version, FORMAT_VERSION):
        state = MIGRATIONS[number](state)
    return state | {name: from_plain(state[name]) for name in TYPED if name in state}
