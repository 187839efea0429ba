"""Trains the members side by side, and calibrates them on the rows that they left out."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.rows import Rows
from .._engines.devices import CPU
from .._engines.parallel import side_by_side
from .._predictive.calibration import MAX_ROWS, for_ensemble
from .._predictive.posterior import Outputs, held_out_outputs
from .._problem import Problem
from .belief import Belief
from .folds import Assignment
from .members import Member, MemberSettings, train_member
from .posterior import FilterPosterior


class Ensemble(NamedTuple):
    """Trained members. If any rows were held out, their corrections and loss too."""

    members: list[Member]
    corrections: np.ndarray | None = None
    loss: float = 0.0


def _outputs(settings: MemberSettings, judges: list[Member], rows: Rows) -> Outputs:
    beliefs = Belief.stack([judge.belief for judge in judges])
    posterior = FilterPosterior(settings.layout, settings.likelihood, beliefs, settings.device)
    return held_out_outputs(posterior, rows.X, settings.device)


def train_ensemble(
    problem: Problem,
    settings: MemberSettings,
    assignment: Assignment,
    n_members: int,
    n_jobs: int | None,
) -> Ensemble:
    """Train every filter of an assignment, and keep the last ``n_members``."""
    training, folds, judges = assignment
    train = partial(train_member, settings, problem.data, problem.validation)
    threads = settings.batch_size == 1 or settings.device != CPU
    trained = side_by_side(train, training, problem.rng, "member", n_jobs, threads)
    members = trained[-n_members:]
    if problem.validation is not None:
        panels, held = [members], [problem.validation.at_most(MAX_ROWS)]
    elif folds:
        panels, held = [[trained[n] for n in panel] for panel in judges], problem.held_out(folds)
    else:
        return Ensemble(members)
    outputs = [_outputs(settings, *pair) for pair in zip(panels, held, strict=True)]
    values, loss = problem.calibrate(outputs, held)
    values = for_ensemble(settings.likelihood, Outputs.stack(outputs), values, n_members)
    return Ensemble(members, values, loss)
