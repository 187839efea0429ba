"""From checked rows to a problem, for ``fit`` and for ``partial_fit``."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import sparse

from .._columns.base import Style
from .._columns.encoder import Encoder
from .._data.evidence import find_copies, tempered
from .._data.moments import WILD
from .._data.rows import Rows
from .._data.tracking import SETTLING_ROWS
from .._likelihoods.support import REALS
from .._model.fitted import Fitted, Stream
from .._predictive.base import spawning_rng
from .._terms.base import Query, Role
from . import inputs
from .before_network import MAX_ROWS, fit_before
from .constraints import constrain
from .job import FitArguments, Job
from .prepared import Prepared
from .problem import Change, Problem
from .rows import Checked, check_size
from .targets import moved_inside
from .timeline import check_named_series

# Deviations at which a stream's Gaussian target is cut off. One row further out would undo all.
WILD_TARGET = 40.0


def _first_encoder(job: Job, rows: Checked, style: Style) -> Encoder:
    style = style._replace(targets=cache(lambda: (rows.y, job.task.scores(rows))))
    return Encoder.fit(rows.X, rows.weight, style)


def _note_range(prepared: Prepared, is_new: bool, changed: np.ndarray | None = None) -> None:
    """Note the range of the inputs, beyond which they are clipped, and the targets' scale."""
    x = prepared.problem.data.X
    # Without a direct layer, nothing would tell a classifier which far inputs to distrust.
    begins = is_new and prepared.job.style.reshapes
    begins &= prepared.has_direct_layer or not prepared.problem.likelihood.classifies
    if (begins or prepared.encoder.reach is not None) and not sparse.issparse(x):
        prepared.encoder = prepared.encoder.having_seen(x, changed)
    prepared.revise(target_scale=prepared.targets.scale)


def _count_copies(prepared: Prepared, given: np.ndarray) -> None:
    """Label copies, and make the ``given`` weights add up to the observations they are worth."""
    weight = prepared.rows.weight
    labels, count = find_copies(prepared.problem.data, weight, given)
    if prepared.job.task.can_memorise:
        weight = check_size(given) if count is None else weight * (count / len(given))
    prepared.rows = prepared.rows._replace(weight=weight, copies=labels)
    prepared.revise(
        data=prepared.rows.with_inputs(prepared.problem.data.X, prepared.targets),
        frequencies=count is None,
    )


def _add_linear_terms(prepared: Prepared) -> None:
    """Fit the line, the smooth block and the levels, which become the rows' offsets."""
    if prepared.relevance and prepared.has_direct_layer:
        problem = prepared.problem
        rng = np.random.default_rng([problem.split_seed, 1])
        max_rows = problem.shortened(MAX_ROWS)
        data, prepared.dense, prepared.levels = fit_before(
            problem.data, prepared.rows.X, problem.likelihood, prepared.relevance, rng, max_rows
        )
        prepared.revise(data=data)


def _validation_rows(prepared: Prepared, held: Checked) -> Rows:
    """Scale the user's validation rows, and give them any monotone term as an offset."""
    likelihood = prepared.problem.likelihood
    held = held._replace(weight=held.weight / held.weight.mean())
    held = moved_inside(held, prepared.targets, likelihood)
    rows = replace(held.scaled(prepared.encoder, prepared.targets), columns=held.X)
    if prepared.monotone:
        return rows.plus(prepared.monotone.mean(Query(held.X, rows.X, likelihood)))
    return rows


def prepare(job: Job, rows: Checked, arguments: FitArguments, old: Fitted | None) -> Prepared:
    """Return the problem of all of a fit's rows, in the units of any model that is to go on."""
    check_named_series(rows.X, job.style)
    given, held, rng = rows.weight, arguments.validation, spawning_rng(job.random_state)
    rows = rows._replace(weight=tempered(given) if job.task.can_memorise else check_size(given))
    if old:
        encoder, targets, likelihood = old.encoder, old.targets, old.likelihood
    else:
        encoder, (targets, likelihood) = _first_encoder(job, rows, job.style), job.task.first(rows)
    seed = old.split_seed if old else int(rng.integers(2**63))
    problem = Problem(rows.scaled(encoder, targets), likelihood, rng, seed, effort=job.effort)
    prepared = Prepared(job, rows, encoder, targets, problem)
    _count_copies(prepared, given)
    prepared.revise(groups=arguments.groups, is_table=job.style.is_table)
    if old:
        inputs.measure_relevance(prepared)
    else:
        inputs.add_contrasts(prepared)
        inputs.add_calendar(prepared)
        inputs.measure_relevance(prepared)
        inputs.screen(prepared)
        inputs.mute_group_names(prepared)
        inputs.choose_likelihood(prepared, held)
    prepared.revise(cv=arguments.cv)
    constrain(prepared)
    _add_linear_terms(prepared)
    inputs.add_trees(prepared, not old)
    _note_range(prepared, not old)
    if held:
        prepared.revise(validation=_validation_rows(prepared, held))
    return prepared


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
    drifts = bool(old and old.terms_of(Role.DRIFT))
    if old and drifts and (moved.any() or targets_moved):  # it is the forecast that follows a trend
        encoder = old.encoder if moved.any() else encoder
        targets, likelihood, targets_moved = old.targets, old.likelihood, False
        moved = np.zeros(encoder.n_kept, bool)
    rng = (
        np.random.default_rng([old.split_seed, stream.rows])
        if old
        else spawning_rng(job.random_state)
    )
    seed, data = old.split_seed if old else int(rng.integers(2**63)), rows.scaled(encoder, targets)
    if style.reshapes and not sparse.issparse(data.X):
        data.X.clip(-2 * WILD, 2 * WILD, out=data.X)
        is_plain = likelihood.support is REALS and likelihood.scales_targets and data.upper is None
        if is_plain and not drifts:
            data.y.clip(-WILD_TARGET, WILD_TARGET, out=data.y)
    problem = Problem(data, likelihood, rng, seed, effort=job.effort)
    prepared = Prepared(job, rows, encoder, targets, problem)
    _note_range(prepared, not old, moved if old else None)
    is_moved = (
        job.signs is not None
        and job.signs[encoder.groups[encoder.kept_inputs]][: len(moved)][moved].any()
    )
    if (
        not stream.settled or targets_moved or is_moved
    ):  # in new units, the monotone term starts anew
        constrain(prepared, encoder.stand_ins)
    return prepared, stream, Change(moved, targets_moved, stream.weight)
