"""Takes the constrained columns from the network and the other blocks, for the monotone one."""

from dataclasses import replace

import numpy as np

from .._direct.constraining import fit_monotone, updated, with_offsets
from .._direct.loss import Loss, centre, noise_level, residuals
from .._engines.devices import CPU
from .._fitted import Fitted
from .job import Job, Prepared
from .rows import Checked


def constrained(prepared: Prepared, job: Job, held: Checked | None) -> Prepared:
    """Return the problem with a monotone block, which gives its rows an offset."""
    if (signs := job.signs) is None:
        return prepared
    problem, encoder, targets, rows, advice = prepared[:5]
    encoder = encoder.without(positions := np.flatnonzero(signs))
    if advice:
        keys = tuple(key for key in advice.keys if not np.isin(key.positions, positions).any())
        is_seen = encoder.input_relevance[encoder.kept_inputs] > 0
        advice = advice._replace(gains=advice.gains * is_seen, keys=keys)
    likelihood, bends = problem.likelihood, job.needs.is_network
    turn = np.sign(targets.scale) * np.ones(likelihood.n_targets)
    data = rows.scaled(encoder, targets)
    block, data = fit_monotone(data, rows.X, signs, turn, likelihood, advice, bends)
    validation = held and with_offsets(block, held.scaled(encoder, targets), held.X)
    problem = replace(problem, data=data, validation=validation)
    return prepared._replace(problem=problem, encoder=encoder, advice=advice, monotone=block)


def following(prepared: Prepared, job: Job, old: Fitted | None, has_units: bool) -> Prepared:
    """Do the same for a stream's batch. In new units, the block starts anew."""
    if not (old and old.monotone and has_units):
        return constrained(prepared, job, None)
    problem, X, likelihood = prepared.problem, old.as_read(prepared.rows.X), old.likelihood
    outputs = old.outputs(X, CPU, old.posterior.has_spread).plus(problem.data.offset)
    errors = residuals(likelihood, outputs, problem.data)[0].clip(-5, 5)
    noise = np.zeros(0) if likelihood.classifies else noise_level(likelihood, outputs)
    precisions = Loss(likelihood, problem.data).curvature(centre(likelihood, outputs), noise)
    block = updated(old.monotone, X, problem.data.X, errors, precisions)
    problem = replace(problem, data=with_offsets(block, problem.data, X))
    return prepared._replace(problem=problem, monotone=block)
