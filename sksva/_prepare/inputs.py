"""The steps that suit a new fit's inputs and likelihood to its targets."""

from dataclasses import replace
from functools import reduce

import numpy as np

from .._columns.encoder import Encoder
from .._data.rows import spaced
from .._relevance import learn_relevance
from .advice import bends, tree_splits, useful
from .job import Job, Prepared
from .rows import Checked

MIN_RAMP_ROWS, MAX_ADVISING_ROWS = 250, 20_000
MAX_CONTRAST_ROWS = 3000


def _with_contrasts(prepared: Prepared, job: Job, held: Checked | None) -> Prepared:
    problem, encoder, _, rows = prepared
    if not (problem.is_table and job.needs.ramp_height):
        return prepared
    distinct = _distinct(rows)
    sample = distinct[spaced(len(distinct), MAX_CONTRAST_ROWS)]
    more = encoder.contrasts(rows.X, sample, job.task.scores(rows.take(sample)))
    return prepared if more is None else _encoded(prepared, encoder.plus(more))


def _muted(prepared: Prepared, job: Job, held: Checked | None) -> Prepared:
    if not (job.needs.screens and job.style.reshapes):
        return prepared
    relevance = learn_relevance(prepared.problem)
    if relevance is None:
        return prepared
    # So small a pilot misses a weak input that acts through a threshold.
    problem, some = prepared.problem, _distinct(prepared.rows)
    scores = job.task.scores(prepared.rows.take(some))
    relevance = np.maximum(relevance, useful(problem.data.X[some], scores, problem.split_seed))
    return _encoded(prepared, prepared.encoder.muted(relevance))


def _with_likelihood(prepared: Prepared, job: Job, held: Checked | None) -> Prepared:
    problem, encoder, targets, rows = prepared
    targets, chosen = job.task.chosen(problem, rows, targets, held)
    data = rows.with_inputs(problem.data.X, targets)
    return Prepared(replace(problem, data=data, likelihood=chosen), encoder, targets, rows)


def _with_ramps(prepared: Prepared, job: Job, held: Checked | None) -> Prepared:
    problem, encoder, _, rows = prepared
    if not (problem.is_table and job.needs.ramp_height):
        return prepared
    distinct = _distinct(rows)
    more = [encoder.unbent(rows.X) if job.needs.straight_copies else None]
    if len(distinct) >= MIN_RAMP_ROWS:
        some = spaced(len(distinct), MAX_ADVISING_ROWS)
        scores = job.task.scores(rows.take(distinct[some]))
        data, real = problem.data.take(distinct[some]), not problem.likelihood.classifies
        if bends(
            data.X,
            [scores, data.y] if real and data.upper is None else [scores],
            problem.split_seed,
        ):
            splits = tree_splits(data.X, scores, problem.split_seed)
            splits = splits._replace(rows=some[splits.rows])
            more.append(encoder.ramps(rows.X[distinct], splits, job.needs.ramp_height))
    if not any(more):
        return prepared
    return _encoded(prepared, reduce(Encoder.plus, filter(None, more), encoder))


def _distinct(rows: Checked) -> np.ndarray:
    """Return the first of each row's copies, from which trees would learn its noise."""
    assert rows.copies is not None
    return np.sort(np.unique(rows.copies, return_index=True)[1])


def _encoded(prepared: Prepared, encoder: Encoder) -> Prepared:
    data = prepared.rows.scaled(encoder, prepared.targets)
    return prepared._replace(problem=replace(prepared.problem, data=data), encoder=encoder)


STEPS = (_with_contrasts, _muted, _with_likelihood, _with_ramps)
