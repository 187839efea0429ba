"""The recipes of ``fit`` and ``partial_fit``, from checked rows to a fitted model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._data.rows import Rows, spaced
from .._data.splits import count_distinct
from .._engines.clock import now, time_share, within
from .._engines.devices import CPU
from .._engines.progress import announce
from .._likelihoods.support import REALS
from .._model.fitted import Fitted, Stream
from .._model.novelty import Novelty
from .._predictive.calibration import Calibration, calibrate, censored_shift, followed
from .._predictive.posterior import Outputs
from .._terms.base import Query, Role, Term, with_offsets
from .._terms.extrapolation import UnknownSlopes
from .after_network import CrossFitted, fit_after
from .constraints import with_factors, with_noise_curve
from .forecasting import with_forecasts
from .job import FitArguments, Job, Timetable
from .prepared import Prepared
from .preparing import prepare, prepare_batch
from .problem import FoldModel, OutOfFold, Solution, resolve
from .reporting import fit_report_of
from .rows import Checked
from .streaming import updated_terms
from .wide import NETWORK_POWER, WIDE_TIME, plan_wide, train_wide

Report = dict[str, Any]  # an estimator's public attributes
MAX_FOLLOWED = 300  # rows of a batch that set the noise


def _start(old: Fitted | None, report: Report) -> Solution | None:
    """Return a fitted model as a method takes it, to go on from."""
    return Solution(old.posterior, old.calibration.corrections, report) if old else None


def _assembled(
    prepared: Prepared,
    solution: Solution,
    calibration: Calibration,
    terms: tuple[Term, ...],
    stream: Stream | None,
    old: Fitted | None,
) -> Fitted:
    """Put a model's parts together."""
    novelty = None  # a summary that lacks the first rows would call them strange
    if not old or old.novelty:
        novelty = Novelty.of(prepared.rows.X, prepared.job.style, old.novelty if old else None)
    if prepared.monotone:
        terms = (*terms, prepared.monotone)
    if not any(term.role == Role.BEYOND for term in terms):
        terms = (*terms, UnknownSlopes())
    grouping = [column for term in terms for column in term.grouping_columns]
    return Fitted(
        prepared.encoder.with_effects(grouping),
        solution.posterior,
        prepared.problem.likelihood,
        calibration,
        prepared.targets,
        prepared.job.structure,
        prepared.problem.split_seed,
        stream,
        novelty=novelty,
        fit_report=old.fit_report if old else None,
    ).plus(*terms)


def _train_network(prepared: Prepared, arguments: FitArguments, start: Solution | None) -> Solution:
    """Fit the family's network. It and the levels then learn from any rows beyond memory."""
    problem, method = prepared.problem, prepared.job.method

    def validation() -> Rows | None:
        if not (rows := problem.validation):
            return None
        return with_offsets(prepared.levels, rows, Query(rows.columns, rows.X, problem.likelihood))

    with_levels = replace(problem, validation=validation())
    if arguments.rest is None:
        return method.fit(with_levels, start)
    solution = method.as_a_start().fit(with_levels, start)
    announce(prepared.job.verbose, "training on the workers")
    prepared.levels, posterior = arguments.rest(prepared, solution)
    unseen = validation()
    fold_models = [FoldModel(posterior, np.arange(len(problem.data)), unseen)] if unseen else []
    return replace(solution, posterior=posterior, fold_models=fold_models)


def _train(
    prepared: Prepared, arguments: FitArguments, start: Solution | None
) -> tuple[Solution, list[CrossFitted]]:
    """Return the family's network, and its rivals: the trees, and any wide networks."""
    rivals: list[CrossFitted] = [prepared.boosted] if prepared.boosted else []
    if plan := plan_wide(prepared):
        with time_share(WIDE_TIME):
            rivals += filter(None, [train_wide(prepared, plan)])
        prepared.revise(effort=prepared.problem.effort**NETWORK_POWER)
    return _train_network(prepared, arguments, start), rivals


def _terms(
    prepared: Prepared, solution: Solution, rivals: list[CrossFitted]
) -> tuple[tuple[Term, ...], OutOfFold | None]:
    """Return the direct layer's terms, if any, and the model's out-of-fold predictions, if any."""
    if prepared.dense:
        announce(prepared.job.verbose, "weighing the direct layer's blocks")
        terms, out_of_fold = fit_after(prepared.problem, prepared.dense, rivals, solution)
        levels = (term.without_cells() for term in with_factors(prepared))
        return (*levels, *terms), out_of_fold
    if not solution.fold_models:
        return (), None
    outputs = [model.posterior.of_rows(model.held, CPU) for model in solution.fold_models]
    held = Rows.join([model.held for model in solution.fold_models])
    return (), OutOfFold(held, Outputs.stack(outputs))


def _calibration(prepared: Prepared, out_of_fold: OutOfFold) -> Calibration:
    """Fit the predictive distribution to held-out rows, as far as their number allows."""
    problem, (rows, outputs) = prepared.problem, out_of_fold
    likelihood, shift = problem.likelihood, None
    count = min(count_distinct(rows), len(problem.data) + len(problem.validation or ()))
    if prepared.relevance:  # the best of d inputs flatters those rows in proportion to ln d
        count = round(count / max(np.log10(prepared.encoder.width), 1))
    if rows.upper is not None:
        shift = censored_shift(likelihood, outputs, rows, count)
        outputs = outputs._replace(mean=likelihood.shifted(outputs.mean, shift))
    return Calibration(calibrate(likelihood, outputs, rows, count), shift)


def fit(
    job: Job,
    rows: Checked,
    arguments: FitArguments,
    old: Fitted | None,
    report: Report,
    timetable: Timetable,
) -> tuple[Fitted, Solution]:
    """Learn from all rows. ``doc/extending.rst`` lists the steps.

    Parameters
    ----------
    job
        The estimator's parameters.
    rows
        The user's columns as numbers, shaped (rows, columns), and targets, shaped (rows, targets).
    arguments
        The other arguments of ``fit``, which say how to hold rows out.
    old, report
        For a warm start, the model to go on from and its public attributes.
    timetable
        When training is to end. The steps after it are never cut short.
    """
    given, start = rows.weight, _start(old, report)
    old, say = old and old.without_drift(), partial(announce, job.verbose)
    say(f"encoding {len(given):,} rows, and choosing the inputs and the likelihood")
    with within(timetable.deadline - now()) as deadline:
        lowered = job._replace(effort=min(job.effort, timetable.effort))
        prepared = prepare(lowered, rows, arguments, old)
        prepared.revise(is_hurried=lowered.effort < job.effort)
        problem, targets, rows = prepared.problem, prepared.targets, prepared.rows
        n_inputs = problem.data.X.shape[1]
        say(f"training on {n_inputs:,} inputs, {problem.likelihood.name} likelihood")
        solution, rivals = _train(prepared, arguments, start)
    timetable.ended, timetable.is_cut = now(), deadline.is_cut
    terms, out_of_fold = _terms(prepared, solution, rivals)
    if prepared.monotone and out_of_fold:
        prepared.monotone, out_of_fold = with_noise_curve(
            prepared.monotone, problem.likelihood, out_of_fold
        )
    calibration = Calibration(solution.corrections)
    if out_of_fold and not job.needs.noise_is_known:
        say(f"calibrating on {len(out_of_fold.rows):,} held-out rows")
        calibration = _calibration(prepared, out_of_fold)
    stream = old.stream if old else None
    if job.streams and not old:
        stream = job.task.first_stream(rows, targets, problem.likelihood)
        if job.task.can_memorise and not problem.frequencies:
            stream = replace(stream, unit=float(given.sum() / len(given)))
    fitted = _assembled(prepared, solution, calibration, terms, stream, old)
    if fitted.has_direct_layer:
        dated = arguments.rest.with_latest(prepared) if arguments.rest else rows
        fitted = with_forecasts(fitted, dated.X, dated.with_inputs(dated.X, targets), job.style)
    fitted = job.task.finished(fitted, rows, out_of_fold, not old)
    n_rows = arguments.n_rows or len(given)
    fit_report = fit_report_of(fitted, prepared, out_of_fold, n_rows, timetable.max_time)
    return replace(fitted, fit_report=fit_report), solution


def _with_stream_noise(old: Fitted, new: Fitted, X: np.ndarray, data: Rows) -> Fitted:
    """Keep the noise of a Gaussian or Student's t to the errors of the network and the terms."""
    corrections, likelihood = new.calibration.corrections, new.likelihood
    is_plain = not likelihood.classifies and likelihood.support is REALS and data.upper is None
    if not (is_plain and old.stream and corrections is not None and len(corrections) == 4):
        return new
    X, data = old.as_read(X[spaced(len(data), MAX_FOLLOWED)]), data.at_most(MAX_FOLLOWED)
    models = old, replace(new, terms=old.terms)
    before, after = (
        model.scaled_distribution(X, model.outputs(X, CPU, True), None) for model in models
    )
    corrections = followed(corrections, before, after, data, old.stream.weight)
    return replace(new, calibration=replace(new.calibration, corrections=corrections))


def _start_forecasts(job: Job, fitted: Fitted, X: Any, data: Rows) -> Fitted:
    """Give a stream forecasts from its first batch of enough dates. Its units then stay."""
    if not (job.style.is_table and resolve(job.direct_layer, job.needs.direct_layer)):
        return fitted
    if not (fitted := with_forecasts(fitted, X, data, job.style)).terms_of(Role.DRIFT):
        return fitted
    return replace(fitted, stream=fitted.stream and replace(fitted.stream, settled=True))


def partial_fit(
    job: Job, rows: Checked, old: Fitted | None, report: Report
) -> tuple[Fitted, Solution]:
    """Learn from a stream's next rows, in one pass."""
    prepared, stream, change = prepare_batch(job, rows, old)
    problem, plain = prepared.problem, rows.with_inputs(prepared.problem.data.X, prepared.targets)
    terms: tuple[Term, ...] = ()
    if old and not (change.targets or prepared.monotone):
        if change.inputs.any():  # in new units the other terms' features mean nothing
            old = replace(old, terms=old.terms_of(Role.CONSTRAINED))
        terms = old.terms
        if old.terms_of(Role.DIRECT, Role.CONSTRAINED, Role.DRIFT):
            terms, data = updated_terms(old, rows.X, plain, stream.weight - plain.total_weight)
            problem = replace(problem, data=data)
    solution = job.method.update(problem, _start(old, report), change)
    calibration = old.calibration if old and not change.targets else Calibration()
    calibration = job.task.streamed(
        replace(calibration, corrections=solution.corrections, least=None)
    )
    fitted = _assembled(prepared, solution, calibration, terms, stream, old)
    if old and fitted.terms_of(Role.DIRECT, Role.DRIFT):
        return _with_stream_noise(old, fitted, rows.X, replace(plain, offset=None)), solution
    return _start_forecasts(job, fitted.without_drift(), rows.X, plain), solution
