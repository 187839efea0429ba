"""The recipes of ``fit`` and ``partial_fit``, from checked rows to a fitted model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._data.rows import Rows, spaced
from .._data.splits import count_distinct
from .._direct import stream as direct_stream
from .._direct.after import fit_after
from .._direct.before import fit_before
from .._direct.constraining import with_offsets
from .._direct.layer import DirectLayer
from .._direct.levels import Levels
from .._engines.devices import CPU
from .._fitted import Fitted, Stream
from .._likelihoods.support import REALS
from .._novelty import Novelty
from .._predictive.calibration import Calibration, calibrate, followed
from .._predictive.posterior import Outputs
from .._prepare.accounting import account_of
from .._prepare.job import Dependence, Job, Prepared, has_direct_layer
from .._prepare.preparing import prepare, prepare_batch
from .._prepare.rows import Checked
from .._problem import Judge, Judged, Solution, resolve
from .._progress import announce
from .._time.learning import following, with_forecasts

Report = dict[str, Any]  # an estimator's public attributes
MAX_FOLLOWED = 300  # rows of a batch that set the noise


def _start(old: Fitted | None, report: Report) -> Solution | None:
    """Return a fitted model as a method takes it, to go on from."""
    return Solution(old.posterior, old.calibration.corrections, report) if old else None


def _fitted(
    job: Job,
    prepared: Prepared,
    solution: Solution,
    calibration: Calibration,
    layer: DirectLayer | None,
    stream: Stream | None,
    old: Fitted | None,
) -> Fitted:
    problem, encoder, targets, rows, *_ = prepared
    novelty = None  # a summary that lacks the first rows would call them strange
    if not old or old.novelty:
        novelty = Novelty.of(rows.X, job.style.positions("level"), old.novelty if old else None)
    if layer:
        encoder = encoder.with_effects([own.key.positions for own in layer.levels])
    steps = encoder, solution.posterior, problem.likelihood, calibration, targets
    fitted = Fitted(*steps, job.structure, problem.split_seed, stream, None, novelty, layer)
    return replace(fitted, monotone=prepared.monotone, account=old.account if old else None)


def _without_forecasts(fitted: Fitted) -> Fitted:
    return replace(fitted, encoder=replace(fitted.encoder, presents=()), forecasts=())


def _learned(
    job: Job,
    prepared: Prepared,
    levels: tuple[Levels, ...],
    told: Dependence,
    start: Solution | None,
) -> tuple[Solution, tuple[Levels, ...]]:
    """Fit the family's network. It and the levels then learn from any rows beyond memory."""
    problem, held = prepared.problem, told.validation

    def validation() -> Rows | None:
        rows = problem.validation
        return direct_stream.with_offsets(levels, rows, held.X) if held and rows else rows

    method = job.method if told.rest is None else job.method.as_a_start()
    solution = method.fit(replace(problem, validation=validation()), start)
    if told.rest is None:
        return solution, levels
    announce(job.verbose, "training on the workers")
    levels, posterior = told.rest(job.method, prepared, levels, solution)
    judges = [Judge(posterior, np.arange(len(problem.data)), own) for own in [validation()] if own]
    return replace(solution, posterior=posterior, judges=judges), levels


def _alone(
    job: Job, prepared: Prepared, told: Dependence, start: Solution | None
) -> tuple[Solution, None, Judged | None]:
    """Fit the family's network, and return what its judges make of their rows."""
    solution, _ = _learned(job, prepared, (), told, start)
    if not solution.judges:
        return solution, None, None
    outputs = [judge.posterior.of_rows(judge.held, CPU) for judge in solution.judges]
    held = Rows.join([judge.held for judge in solution.judges])
    return solution, None, Judged(held, Outputs.stack(outputs))


def _with_layer(
    job: Job, prepared: Prepared, told: Dependence, start: Solution | None
) -> tuple[Solution, DirectLayer, Judged | None]:
    """Do as ``_alone``, with a direct layer around the network."""
    problem, _, _, rows, advice, *_ = prepared
    assert advice is not None
    rng = np.random.default_rng([problem.split_seed, 1])
    data, dense, levels = fit_before(problem.data, rows.X, problem.likelihood, advice, rng)
    prepared = prepared._replace(problem=replace(problem, data=data))
    solution, levels = _learned(job, prepared, levels, told, start)
    announce(job.verbose, "weighing the direct layer's blocks")
    X = None if prepared.monotone else rows.X
    return solution, *fit_after(data, X, dense, levels, solution, advice.gains, rng)


def fit(
    job: Job, rows: Checked, told: Dependence, old: Fitted | None, report: Report
) -> tuple[Fitted, Solution]:
    """Learn from all rows, anew or from an ``old`` model with its report."""
    given, start = rows.weight, _start(old, report)
    old, say = old and _without_forecasts(old), partial(announce, job.verbose)
    say(f"encoding {len(given):,} rows, and choosing the inputs and the likelihood")
    problem, _, targets, rows, *_ = prepared = prepare(job, rows, told, old)
    say(f"training on {problem.data.X.shape[1]:,} inputs, {problem.likelihood.name} likelihood")
    learn = _with_layer if has_direct_layer(job, prepared) else _alone
    solution, layer, judged = learn(job, prepared, told, start)
    corrections = solution.corrections
    if judged and not job.needs.noise_is_known:
        say(f"calibrating on {len(judged.rows):,} held-out rows")
        count = min(count_distinct(judged.rows), len(problem.data) + len(problem.validation or ()))
        corrections = calibrate(problem.likelihood, judged.outputs, judged.rows, count)
    stream = old.stream if old else None
    if job.streams and not old:
        stream = job.task.first_stream(rows, targets, problem.likelihood)
        if job.task.can_memorise and not problem.frequencies:
            stream = replace(stream, unit=float(given.sum() / len(given)))
    fitted = _fitted(job, prepared, solution, Calibration(corrections), layer, stream, old)
    if layer:
        fitted = with_forecasts(
            fitted, rows.X, rows.with_inputs(problem.data.X, targets), job.style
        )
    fitted = job.task.finished(fitted, rows, judged, not old)
    account = account_of(fitted, prepared, judged, told.n_rows or len(given))
    return replace(fitted, account=account), solution


def _with_stream_noise(old: Fitted, new: Fitted, X: np.ndarray, data: Rows) -> Fitted:
    """Keep the noise of a Gaussian or Student's t to the errors of the network and the layer."""
    corrections, likelihood = new.calibration.corrections, new.likelihood
    is_plain = not likelihood.classifies and likelihood.support is REALS and data.upper is None
    if not (is_plain and old.stream and corrections is not None and len(corrections) == 4):
        return new
    X, data = old.as_read(X[spaced(len(data), MAX_FOLLOWED)]), data.at_most(MAX_FOLLOWED)
    models = old, replace(new, layer=old.layer, forecasts=old.forecasts)
    before, after = (own.scaled_distribution(own.outputs(X, CPU, True), None) for own in models)
    corrections = followed(corrections, before, after, data, old.stream.weight)
    return replace(new, calibration=replace(new.calibration, corrections=corrections))


def _begun(job: Job, fitted: Fitted, X: Any, data: Rows) -> Fitted:
    """Give a stream forecasts from its first batch of enough dates. Its units then stay."""
    if not (job.style.is_table and resolve(job.direct_layer, job.needs.direct_layer)):
        return fitted
    if not (fitted := with_forecasts(fitted, X, data, job.style)).forecasts:
        return fitted
    return replace(fitted, stream=fitted.stream and replace(fitted.stream, settled=True))


def partial_fit(
    job: Job, rows: Checked, old: Fitted | None, report: Report
) -> tuple[Fitted, Solution]:
    """Learn from a stream's next rows, in one pass."""
    prepared, stream, change = prepare_batch(job, rows, old)
    problem, layer = prepared.problem, None
    # In new units the layer's features mean nothing, and the network goes on alone.
    has_parts = old and (old.layer or old.forecasts)
    kept = old if has_parts and not (change.targets or change.inputs.any()) else None
    plain = rows.with_inputs(problem.data.X, prepared.targets)
    if kept:
        X, seen = kept.as_read(rows.X), stream.weight - problem.data.total_weight
        forecasts, data = following(kept, X, replace(problem.data, offset=plain.offset))
        data = with_offsets(prepared.monotone, data, X) if prepared.monotone else data
        if kept.layer:
            layer, data = direct_stream.updated(
                kept.layer, kept.posterior, problem.likelihood, data, X, kept.encoder, seen
            )
        problem = replace(problem, data=data)
    solution = job.method.update(problem, _start(old, report), change)
    calibration = old.calibration if old and not change.targets else Calibration()
    calibration = job.task.streamed(
        replace(calibration, corrections=solution.corrections, least=None)
    )
    fitted = _fitted(job, prepared, solution, calibration, layer, stream, old)
    if not kept:
        return _begun(job, _without_forecasts(fitted), rows.X, plain), solution
    fitted = replace(fitted, forecasts=forecasts)
    data = replace(prepared.problem.data, offset=None)
    return _with_stream_noise(kept, fitted, rows.X, data), solution
