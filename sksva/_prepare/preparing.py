"""From checked rows to a problem, for ``fit`` and for ``partial_fit``."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._columns.base import Style
from .._columns.encoder import Encoder
from .._data.evidence import find_copies, tempered
from .._data.moments import WILD
from .._data.targets import TargetScaler
from .._data.tracking import SETTLING_ROWS
from .._fitted import Fitted, Stream
from .._likelihoods import Likelihood
from .._likelihoods.support import REALS
from .._predictive.base import spawning_rng
from .._problem import Change, Problem
from . import constraints, inputs
from .job import Dependence, Job, Prepared, has_direct_layer
from .rows import Checked, check_size
from .targets import moved_inside

# Deviations at which a stream's Gaussian target is cut off. One row further out would undo all.
WILD_TARGET = 40.0


class Units(NamedTuple):
    """The maps from the user's rows to a network's."""

    encoder: Encoder
    targets: TargetScaler
    likelihood: Likelihood


def _first_encoder(job: Job, rows: Checked, style: Style) -> Encoder:
    style = style._replace(targets=cache(lambda: (rows.y, job.task.scores(rows))))
    return Encoder.fit(rows.X, rows.weight, style)


def _prepared(job: Job, rows: Checked, units: Units, old: Fitted | None, seen: int = 0) -> Prepared:
    """Return the problem of some rows. A stream that has ``seen`` rows seeds each batch by them."""
    rng = np.random.default_rng([old.split_seed, seen]) if old and seen else None
    rng = rng or spawning_rng(job.random_state)
    seed, data = old.split_seed if old else int(rng.integers(2**63)), rows.scaled(*units[:2])
    return Prepared(Problem(data, units.likelihood, rng, seed), *units[:2], rows)


def _with_reach(
    prepared: Prepared, job: Job, is_new: bool, changed: np.ndarray | None = None
) -> Prepared:
    """Note the range of the inputs, beyond which they are tamed."""
    problem, encoder, targets, *_ = prepared
    # Without a direct layer, nothing would tell a classifier which far inputs to doubt.
    begins = is_new and job.style.reshapes
    begins &= has_direct_layer(job, prepared) or not problem.likelihood.classifies
    if (begins or encoder.reach is not None) and not sparse.issparse(problem.data.X):
        encoder = encoder.having_seen(problem.data.X, changed)
    return prepared._replace(problem=replace(problem, target_scale=targets.scale), encoder=encoder)


def _counted(prepared: Prepared, job: Job, given: np.ndarray) -> Prepared:
    """Label copies, and make the weights add up to the observations that the rows are worth."""
    problem, _, targets, rows, *_ = prepared
    labels, count = find_copies(problem.data, rows.weight, given)
    if job.task.can_memorise:
        weight = check_size(given) if count is None else rows.weight * (count / len(given))
        rows = rows._replace(weight=weight)
    rows = rows._replace(copies=labels)
    data = rows.with_inputs(problem.data.X, targets)
    return prepared._replace(
        problem=replace(problem, data=data, frequencies=count is None), rows=rows
    )


def prepare(job: Job, rows: Checked, told: Dependence, old: Fitted | None) -> Prepared:
    """Return the problem of all of a fit's rows, in the units of any model that is to go on."""
    given, held = rows.weight, told.validation
    rows = rows._replace(weight=tempered(given) if job.task.can_memorise else check_size(given))
    if old:
        units = Units(old.encoder, old.targets, old.likelihood)
    else:
        units = Units(_first_encoder(job, rows, job.style), *job.task.first(rows))
    prepared = _counted(_prepared(job, rows, units, old), job, given)
    problem = replace(prepared.problem, groups=told.groups, is_table=job.style.is_table)
    prepared = prepared._replace(problem=problem)
    del problem  # each step replaces its inputs, which may be large
    if old:
        prepared = inputs.with_relevance(prepared, job)
    else:
        prepared = inputs.with_contrasts(prepared, job)
        prepared = inputs.with_relevance(prepared, job)
        prepared = inputs.screened(prepared, job)
        prepared = inputs.without_group_names(prepared, job)
        prepared = inputs.with_likelihood(prepared, job, held)
        prepared = inputs.with_ramps(prepared, job)
    problem, encoder, targets, *_ = prepared = _with_reach(prepared, job, not old)
    if held:
        held = held._replace(weight=held.weight / held.weight.mean())
        held = moved_inside(held, targets, problem.likelihood)
    validation = held and held.scaled(encoder, targets)
    prepared = prepared._replace(problem=replace(problem, validation=validation, cv=told.cv))
    return constraints.constrained(prepared, job, held)


def prepare_batch(job: Job, rows: Checked, old: Fitted | None) -> tuple[Prepared, Stream, Change]:
    """Return the problem of a stream's next rows, in units that follow the stream.

    The first rows may say little about the data's scale. So running moments are kept, and the
    scalers adopt them at every call during the first ``SETTLING_ROWS`` rows. New units change the
    function that the weights describe, so later they are adopted only once the old ones are far
    off. The family is told, so that it can learn the affected weights anew.
    """
    stream, style = old.stream if old and old.stream else Stream(0, 0.0, False), job.style
    rows = rows._replace(weight=check_size(rows.weight / stream.unit, stream.weight))
    stream = replace(
        stream,
        rows=stream.rows + len(rows.y),
        weight=stream.weight + float(rows.weight.sum()),
        settled=stream.settled or stream.rows >= SETTLING_ROWS,
    )
    if old:
        encoder, moved = old.encoder.following(rows.X, rows.weight, style, not stream.settled)
    else:
        plain = style._replace(reshapes=False, is_table=False, streams=True)
        encoder, moved = _first_encoder(job, rows, plain), np.zeros(0, bool)
    stream, targets, likelihood, targets_moved = job.task.followed(rows, stream, old)
    drifts = bool(old and old.forecasts)
    if old and drifts and (moved.any() or targets_moved):  # it is the forecast that follows a trend
        encoder = old.encoder if moved.any() else encoder
        targets, likelihood, targets_moved = old.targets, old.likelihood, False
        moved = np.zeros(encoder.n_kept, bool)
    prepared = _prepared(job, rows, Units(encoder, targets, likelihood), old, stream.rows)
    if style.reshapes and not sparse.issparse((data := prepared.problem.data).X):
        data.X.clip(-2 * WILD, 2 * WILD, out=data.X)
        is_plain = likelihood.support is REALS and likelihood.scales_targets and data.upper is None
        if is_plain and not drifts:
            data.y.clip(-WILD_TARGET, WILD_TARGET, out=data.y)
    prepared = _with_reach(prepared, job, not old, moved if old else None)
    prepared = constraints.following(prepared, job, old, not targets_moved)
    return prepared, stream, Change(moved, targets_moved, stream.weight)
