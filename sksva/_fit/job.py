"""What an estimator hands to a fit: its parameters, and the arguments that hold rows out."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._columns.base import Style
from .._data.splits import Fold
from .needs import Needs
from .rows import Checked
from .task import Task


class Job(NamedTuple):
    """An estimator's parameters, as the steps of a fit take them."""

    task: Task
    needs: Needs
    style: Style
    method: Any
    random_state: Any
    structure: dict[str, Any]  # the parameters that further training cannot change
    direct_layer: bool | str
    streams: bool  # whether the estimator has ``partial_fit``
    effort: float
    device: Any
    verbose: int
    signs: np.ndarray | None = None  # of the monotone constraint on each column, if any has one


@dataclass
class Timetable:
    """When training is to end, on the clock of ``_engines.clock``. A fit notes how it went."""

    max_time: float = math.inf  # of the whole fit
    deadline: float = math.inf
    effort: float = math.inf  # the most that there is time for
    ended: float = math.nan
    is_cut: bool = False


class FitArguments(NamedTuple):
    """What the user has said of how rows are to be held out."""

    groups: np.ndarray | None = None
    cv: int | list[Fold] | None = None
    validation: Checked | None = None
    rest: Any = None  # learns from further rows: see ``_parted``
    n_rows: int = 0  # with those
