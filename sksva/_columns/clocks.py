"""A time zone as a table of numbers, so that a fitted model needs no database of zones."""

import datetime
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from .._engines.symbols import looked_up
from .._model.storage import Stored

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
# Seconds from 1970, a week apart, from 1840 to 2100. Beyond these a zone keeps its offset.
_WEEKS = range(-4_102_444_800, 4_102_444_800, 7 * 86_400)


@dataclass(frozen=True)
class Clock(Stored, tag="clock"):
    """The instants at which a zone's clocks change, and its offsets before, between and after."""

    name: str
    changes: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, zone: datetime.tzinfo) -> "Clock":
        """Return a zone's table."""

        def offset(instant: int) -> float:
            time = (EPOCH + datetime.timedelta(seconds=instant)).astimezone(zone)
            return (time.replace(tzinfo=datetime.UTC) - EPOCH).total_seconds() - instant

        changes, offsets = [], [offset(_WEEKS[0])]
        for before, after in pairwise(_WEEKS):
            if (new := offset(after)) == offsets[-1]:
                continue
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (before, middle) if offset(middle) == new else (middle, after)
            changes.append(after)
            offsets.append(new)
        return cls(str(zone), np.array(changes, np.float64), np.array(offsets))


def clock_seconds(instants: Any, clock: Clock | None) -> Any:
    """Return what a clock shows at some instants, both in seconds from 1970. None is no zone."""
    if clock is None:
        return instants
    if not len(clock.changes):
        return instants + clock.offsets[0]
    return instants + looked_up(clock.offsets, np.searchsorted(clock.changes, instants, "right"))
