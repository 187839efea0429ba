"""Trains the members side by side, and calibrates them on the rows that they left out."""

from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from .._data.rows import Rows
from .._devices import CPU
from .._predictive.calibration import MAX_ROWS, for_ensemble
from .._predictive.posterior import Outputs, held_out_outputs
from .._problem import Problem
from .belief import Belief
from .folds import Assignment
from .members import Member, Recipe, train_member
from .posterior import FilterPosterior


class Ensemble(NamedTuple):
    """Trained members. If any rows were held out, their corrections and loss too."""

    members: list[Member]
    corrections: np.ndarray | None = None
    loss: float = 0.0


def _outputs(recipe: Recipe, judges: list[Member], rows: Rows) -> Outputs:
    beliefs = Belief.stack([judge.belief for judge in judges])
    posterior = FilterPosterior(recipe.layout, recipe.likelihood, beliefs, recipe.device)
    return held_out_outputs(posterior, rows.X, recipe.device)


def train_ensemble(
    problem: Problem, recipe: Recipe, assignment: Assignment, n_members: int, n_jobs: int | None
) -> Ensemble:
    """Train every filter of an assignment, and keep the last ``n_members``."""
    data, (training, folds, judges) = problem.data, assignment
    # The kernel releases the GIL, so threads serve it without any start-up cost.
    prefer = "threads" if recipe.batch_size == 1 or recipe.device != CPU else None
    rngs = problem.rng.spawn(len(training))
    trained = Parallel(n_jobs, prefer=prefer, max_nbytes=None)(
        delayed(train_member)(
            recipe, data, rows, problem.validation, rng, f"member {number + 1}/{len(rngs)}"
        )
        for number, (rows, rng) in enumerate(zip(training, rngs, strict=True))
    )
    members = trained[-n_members:]
    if problem.validation is not None:
        panels, held = [members], [problem.validation.at_most(MAX_ROWS)]
    elif folds:
        panels, held = [[trained[n] for n in panel] for panel in judges], problem.held_out(folds)
    else:
        return Ensemble(members)
    outputs = [_outputs(recipe, *pair) for pair in zip(panels, held, strict=True)]
    values, loss = problem.calibrate(outputs, held)
    values = for_ensemble(recipe.likelihood, Outputs.stack(outputs), values, n_members)
    return Ensemble(members, values, loss)
