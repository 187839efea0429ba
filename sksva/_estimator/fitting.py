"""The recipes of ``fit`` and ``partial_fit``, from checked rows to a fitted model."""

from dataclasses import replace
from typing import Any

from .._fitted import Fitted, Stream
from .._functions import anchored
from .._novelty import Novelty
from .._predictive.calibration import Calibration
from .._prepare import bounds
from .._prepare.job import Dependence, Job, Prepared
from .._prepare.preparing import prepare, prepare_batch
from .._prepare.rows import Checked
from .._problem import Solution

Report = dict[str, Any]  # an estimator's public attributes


def _start(old: Fitted | None, report: Report) -> Solution | None:
    """Return a fitted model as a method takes it, to go on from."""
    return Solution(old.posterior, old.calibration.corrections, report) if old else None


def _fitted(
    job: Job,
    prepared: Prepared,
    solution: Solution,
    calibration: Calibration,
    stream: Stream | None,
    old: Fitted | None,
) -> Fitted:
    problem, encoder, targets, rows = prepared
    novelty = None  # a summary that lacks the first rows would call them strange
    if not old or old.novelty:
        novelty = Novelty.of(rows.X, job.style.positions("level"), old.novelty if old else None)
    steps = encoder, solution.posterior, problem.likelihood, calibration, targets
    return Fitted(*steps, job.structure, problem.split_seed, stream, None, novelty)


def fit(
    job: Job, rows: Checked, told: Dependence, old: Fitted | None, report: Report
) -> tuple[Fitted, Solution]:
    """Learn from all rows, anew or from an ``old`` model with its report."""
    given = rows.weight
    problem, _, targets, rows = prepared = prepare(job, rows, told, old)
    solution = job.method.fit(problem, _start(old, report))
    calibration = job.task.calibration(problem, solution, rows, targets)
    stream = old.stream if old else None
    if not old:
        targets = replace(targets, bounds=bounds.borne_out(targets, problem, solution, calibration))
    if job.streams and not old:
        stream = job.task.first_stream(rows, targets, problem.likelihood)
        if job.task.can_memorise and not problem.frequencies:
            stream = replace(stream, unit=float(given.sum() / len(given)))
    fitted = _fitted(job, prepared._replace(targets=targets), solution, calibration, stream, old)
    return anchored(fitted, problem.data), solution


def partial_fit(
    job: Job, rows: Checked, old: Fitted | None, report: Report
) -> tuple[Fitted, Solution]:
    """Learn from a stream's next rows, in one pass."""
    prepared, stream, change = prepare_batch(job, rows, old)
    (problem, encoder, targets, _), start = prepared, _start(old, report)
    if old and start:
        units = (
            old.targets.scale / targets.scale,
            (old.targets.center - targets.center) / targets.scale,
        )
        posterior = old.posterior.rescaled(encoder.units_after(old.encoder), units)
        start = replace(start, posterior=posterior)
    solution = job.method.update(problem, start, change)
    calibration = old.calibration if old and not change.targets else Calibration()
    calibration = job.task.streamed(replace(calibration, corrections=solution.corrections))
    return _fitted(job, prepared, solution, calibration, stream, old), solution
