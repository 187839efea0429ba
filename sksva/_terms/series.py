"""The series of a table with dates: their keys, their states and their last dates."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._engines.symbols import looked_up
from .._model.storage import Stored
from .._time.drift import Drift, readings_of
from .._time.states import MEMORY, States
from .keys import Key, places_among

MAX_SERIES = 100_000


def check_series(keys: np.ndarray) -> np.ndarray:
    """Return some series' keys, unless they are too many."""
    if len(keys) > MAX_SERIES:
        raise ValueError(
            f"The rows have {len(keys):,} series, and the limit is {MAX_SERIES:,}. Name fewer "
            "columns in series, pass series=None, or fit a model for each part of them."
        )
    return keys


def _places(known: np.ndarray, keys: Any) -> Any:
    """Return each key's place among some sorted ones, or for a new one the place after them."""
    places, is_known = places_among(np.append(known, np.inf), keys)
    return np.where(is_known, places, len(known)).astype(np.int64)


@dataclass(frozen=True)
class Series(Stored, tag="series"):
    """The states of the series with some sorted ``keys``, and last those of any other."""

    key: Key
    keys: np.ndarray
    states: States
    correlation: float = 0.0  # of different series' drifts

    def places(self, X: Any) -> Any:
        """Return the place of each row's series among the states."""
        return _places(self.keys, self.key(X))

    def after(self, X: np.ndarray, times: np.ndarray, drift: Drift) -> tuple["Series", np.ndarray]:
        """Return the series after later rows, and the drift that they expected just before each."""
        keys = check_series(np.union1d(self.keys, self.key(X)))
        readings, places = readings_of(np.searchsorted(keys, self.key(X)), times, *drift)
        states, found = self.states.take(np.append(_places(self.keys, keys), -1)).after(readings)
        new = replace(self, keys=keys, states=states.rescaled(readings, found, MEMORY))
        return new, (readings.values - found.errors)[places]


@dataclass(frozen=True)
class Ends(Stored, tag="series ends"):
    """The last training date of each series with one of some sorted ``keys``, then any other's."""

    key: Key
    keys: np.ndarray
    dates: np.ndarray

    def __call__(self, X: Any) -> Any:
        """Return the date of each row's series."""
        return looked_up(self.dates, _places(self.keys, self.key(X)))
