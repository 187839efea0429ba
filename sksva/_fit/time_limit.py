"""Fits within ``max_time``.

Training loops keep a deadline by themselves. The steps before and after them cannot, and their cost
depends on the table and the machine. So they are rehearsed on small samples, which tell how many
rows the time allows, and how much of it the last steps will need.
"""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from .._data.rows import spaced
from .._data.splits import Fold
from .._engines.clock import now
from .job import Timetable

FIRST_ROWS, GROWTH = 100, 10  # of the first rehearsal, and the most by which the next is larger
# Of the time that is left: the most for a further rehearsal, and for all steps but the training.
REHEARSAL_SHARE, UNPACED_SHARE = 0.25, 0.6
MARGIN = 1.2  # on the last steps' time, since a trained model has more trees than a rehearsed one
# Few fits at an effort of 1 take fewer seconds than so many, and so many for each row.
FASTEST = (0.15, 1e-4)
LEAST_EFFORT = 0.1
SPLIT_PARTS = 20  # a side of the user's splits has at least one part in so many of a sample


class Costs(NamedTuple):
    """The seconds that a fit of so many rows takes with no time to train, and after training."""

    n_rows: int
    whole: float
    last_steps: float

    def extended(self, earlier: "Costs", n_rows: float) -> "Costs":
        """Extrapolate along the line from an earlier rehearsal, or more steeply if it is flat.

        A process's first fit also loads code, which would make further rows seem free.
        """
        seconds, before = np.array(self[1:]), np.array(earlier[1:])
        slopes = (seconds - before) / (self.n_rows - earlier.n_rows)
        slopes = np.maximum(slopes, seconds / self.n_rows / 2)
        return Costs(int(n_rows), *(seconds + slopes * (n_rows - self.n_rows)).tolist())

    def rows_within(self, earlier: "Costs", seconds: float) -> int:
        """Return the rows whose fit would take so long, and at least as many as this one's."""
        per_row = self.extended(earlier, self.n_rows + 1).whole - self.whole
        return self.n_rows + int(max(seconds - self.whole, 0) / per_row)


def sample_of(
    count: int, n_rows: int, labels: np.ndarray, dates: np.ndarray, splits: list[Fold]
) -> np.ndarray:
    """Return the positions of about so many rows, which are spread evenly but for these.

    Every class of ``labels`` (rows, targets) has a row, as have both sides of the user's
    ``splits``. If there are ``dates`` (rows, columns), half are the latest, where forecasts begin.
    """
    chosen = [np.unique(column, return_index=True)[1] for column in labels.T]
    n_latest = count // 2 if dates.size and count < n_rows else 0
    for column in dates.T:
        chosen.append(np.argsort(-column, kind="stable")[: n_latest // dates.shape[1]])
    for side in chain.from_iterable(splits):
        chosen.append(side[spaced(len(side), count // (SPLIT_PARTS * len(splits)) + 1)])
    return np.unique(np.concatenate([spaced(n_rows, count - n_latest), *chosen]))


def _largest_fit(measure: Callable[[int], Costs], first: Costs, n_rows: int, end: float) -> Costs:
    """Rehearse on more and more rows, and return the costs of the most that the time allows."""
    earlier, costs = Costs(0, 0.0, 0.0), first
    while (affordable := costs.rows_within(earlier, UNPACED_SHARE * (end - now()))) < n_rows:
        # The first rehearsal's time is nearly all fixed, so it says little of the second's.
        count = costs.rows_within(earlier, REHEARSAL_SHARE * (end - now()))
        count = min(count if earlier.n_rows else GROWTH * count, GROWTH * costs.n_rows, n_rows // 2)
        if count < 2 * costs.n_rows:
            break
        earlier, costs = costs, measure(count)
    return costs.extended(earlier, min(affordable, n_rows))


def plan_fit(
    rehearse: Callable[[int, Timetable], object],
    n_rows: int,
    effort: float,
    began: float,
    max_time: float,
) -> tuple[int, Timetable]:
    """Plan a fit of so many rows and so much effort, which ``began`` at that time on the clock.

    Return the rows that it can afford, and its timetable. ``rehearse`` fits a sample of some rows.
    """

    def measure(effort: float, count: int) -> Costs:
        start, timetable = now(), Timetable(max_time, now(), effort)
        rehearse(count, timetable)
        return Costs(count, now() - start, now() - timetable.ended)

    # A smaller model beats one that is half trained.
    fastest = FASTEST[0] + FASTEST[1] * n_rows
    highest = min(effort, max(max_time / fastest, LEAST_EFFORT))
    modest, end = min(highest, 1), began + max_time
    first = measure(modest, min(FIRST_ROWS, n_rows))
    if now() + first.whole > end:
        raise ValueError(
            f"max_time={max_time:g} is too short for any model of this data, which needs at least "
            f"{now() + first.whole - began:.2g} seconds here. Raise max_time."
        )

    # Rows are worth more than effort. So a higher one must leave time for its own rehearsals, and
    # then for all rows.
    if highest > 1 and 2 * first.whole < REHEARSAL_SHARE * (end - now()):
        at_highest = partial(measure, highest)
        expected = _largest_fit(at_highest, at_highest(first.n_rows), n_rows, end)
        if expected.n_rows == n_rows and now() + expected.whole <= end:
            return n_rows, Timetable(max_time, end - MARGIN * expected.last_steps, highest)

    expected = _largest_fit(partial(measure, modest), first, n_rows, end)
    # A simple model, such as a line, may have time for more effort after all.
    room = max(UNPACED_SHARE * (end - now()) / expected.whole, 1)
    raised = min(room * modest, effort, 1)
    reserve = MARGIN * expected.last_steps * raised / modest
    return expected.n_rows, Timetable(max_time, end - reserve, raised)
