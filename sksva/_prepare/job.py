"""What an estimator hands to a fit, and what preparation makes of it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._columns.base import Style
from .._columns.encoder import Encoder
from .._data.splits import Fold
from .._data.targets import TargetScaler
from .._direct.before import Advice
from .._direct.monotone import Monotone
from .._problem import Problem, resolve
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
    verbose: int
    signs: np.ndarray | None = None  # of the monotone constraint on each column, if any has one


class Dependence(NamedTuple):
    """What the user has said of how rows are to be held out."""

    groups: np.ndarray | None = None
    cv: int | list[Fold] | None = None
    validation: Checked | None = None
    rest: Callable[..., Any] | None = None  # learns from further rows: see ``_parted``
    n_rows: int = 0  # with those


class Prepared(NamedTuple):
    """A problem, the maps that gave it, and its rows with the weights that it uses."""

    problem: Problem
    encoder: Encoder
    targets: TargetScaler
    rows: Checked
    advice: Advice | None = None
    monotone: Monotone | None = None
    rivals: dict[str, float] | None = None  # the score of each likelihood that was tried


def has_direct_layer(job: Job, prepared: Prepared) -> bool:
    """Tell whether a fit is to have one."""
    automatic = job.needs.direct_layer and prepared.problem.is_table
    return prepared.advice is not None and bool(resolve(job.direct_layer, automatic))
