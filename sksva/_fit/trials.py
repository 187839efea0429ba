"""A small network, trained for a moment, tries the selector's candidates for any family."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import sparse, stats

from .._data.rows import Rows
from .._data.targets import TargetScaler
from .._engines.choice import choose_engine
from .._engines.clock import time_share
from .._engines.devices import CPU
from .._engines.parallel import shared_out
from .._likelihoods import Likelihood, shortlist
from .._likelihoods.support import REALS
from .._network.architecture import Architecture
from .._network.objective import Objective
from .._network.passes import forward
from .._network.start import optimised_start
from .._predictive.calibration import Calibration, calibrate
from .._predictive.posterior import Outputs
from .._predictive.units import InUnits
from .problem import Problem
from .rows import Checked

# A network that stops early has large errors, which grow with the target and favour a log link.
HIDDEN, BATCH_SIZE, PASSES, MAX_STEPS = (16, 16), 32, 150, 3000
TIME_SHARE = 0.05  # of what is left until a deadline, for one trial
MAX_INPUTS = 32  # on which likelihoods are tried
SCREENING = (1.0, 0.25, 0.0)  # factors on the inputs that seem idle
# The precision of the weights' prior is at most so much, and so much for each row. A firmer one
# would hold all layers at zero, and any screening would seem to gain.
FIRMEST, ROW_FIRMNESS = 50.0, 0.08
MARGIN = 2.0  # standard errors
WORST_ROW = 10.0  # nats that a likelihood can lose on one row, or one outlier would make the choice
RESOLUTION = 0.01  # of a target's std: the width at which a density competes with a point mass

Units = tuple[TargetScaler, Likelihood]


def _trained(
    problem: Problem, likelihood: Likelihood, rows: Rows, alpha: float
) -> tuple[Objective, Any]:
    network = Architecture(
        (rows.X.shape[1], *HIDDEN, likelihood.n_outputs), "silu", likelihood.n_noise
    )
    objective = Objective(network, likelihood, rows, choose_engine(CPU, True))
    n_steps = problem.shortened(min(PASSES * math.ceil(len(rows) / BATCH_SIZE), MAX_STEPS))
    rng = np.random.default_rng(problem.split_seed)
    with time_share(TIME_SHARE):
        return objective, optimised_start(objective, 1, n_steps, BATCH_SIZE, rng, alpha)


def best_screening(problem: Problem, idle: np.ndarray) -> float:
    """Return the factor on some inputs that held-out rows ask for: 1, less, or 0."""
    selector, likelihood = problem.selector, problem.likelihood.simplest()

    def losses(factor: float) -> np.ndarray:
        scale = np.where(idle, factor, 1).astype(np.float32)
        train, held = (
            replace(rows, X=(rows.X * scale).compress(scale > 0, axis=1))
            for rows in map(problem.data.take, (selector.train, selector.held))
        )
        # Many weak inputs want a firmer prior, and must not be screened out for the lack of it.
        alpha = min(float(scale @ scale), FIRMEST, ROW_FIRMNESS * train.total_weight)
        objective, weights = _trained(problem, likelihood, train, alpha)
        return objective.on_rows(held).errors(weights[0])

    if not (idle.any() and len(selector.held)):
        return 1.0
    found = dict(zip(SCREENING, shared_out(losses, SCREENING), strict=True))
    return selector.best(SCREENING, found.__getitem__, MARGIN)


def _strongest(data: Rows, inverse_scales: np.ndarray | None) -> np.ndarray:
    """Return the most relevant inputs or, for words, the most correlated, as an array."""
    X = data.X
    if inverse_scales is None:
        ranks = stats.rankdata(data.y, axis=0) - (len(data) + 1) / 2
        inverse_scales = np.abs(X.T @ ranks).max(axis=1) / (
            np.sqrt(np.ravel((X * X).sum(axis=0))) + 1e-9
        )
    X = X[:, np.sort(np.argsort(-inverse_scales)[:MAX_INPUTS])]
    return np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X)


def _log_probabilities(problem: Problem, units: Units, train: Checked, held: Checked) -> np.ndarray:
    """Return the log probability of each held-out row's targets, as they were recorded."""
    targets, likelihood = units
    objective, weights = _trained(problem, likelihood, train.with_inputs(train.X, targets), 1.0)
    means = forward(objective.architecture, weights, torch.from_numpy(held.X).double())[0].numpy()
    if not np.isfinite(means).all():
        return np.full(len(held.y), -np.inf)
    outputs = Outputs(means, None, objective.architecture.noise(weights).double().numpy())
    corrections = calibrate(likelihood, outputs, held.with_inputs(held.X, targets), len(held.y))
    fitted = InUnits(Calibration(corrections).distribution(likelihood, outputs), targets)
    y = np.vstack([train.typical, held.typical])
    spread = np.ptp(y, axis=0) * (y / np.ptp(y, axis=0)).std(axis=0)
    width = np.where((y == np.round(y)).all(axis=0), 1, RESOLUTION * spread)
    if shortlist.is_scale(y):  # each value stands for half of the way to its neighbours
        values = np.unique(y)
        width = np.gradient(values)[np.searchsorted(values, held.y)]
        if likelihood.support is not REALS:  # a skewed density is far from level over that stretch
            half = width / 2 * ~fitted._is_atom(held.y)
            return fitted._log_prob(held.y - half, held.y + half)
    is_density = ~fitted._is_atom(held.y) & (held.upper is None or held.upper == held.y)
    return fitted._log_prob(held.y, held.upper) + (is_density * np.log(width)).sum(axis=1)


def best_likelihood(
    problem: Problem,
    rows: Checked,
    candidates: Sequence[Units],
    inverse_scales: np.ndarray | None,
    has_default: bool,
) -> tuple[Units, dict[str, float]]:
    """Return the best candidate, and the scores of all. A default comes first, and wins ties.

    The problem has the rows' inputs. Its generator is left alone, so that a fit that keeps the
    first candidate is the same as one that names it.
    """
    selector = problem.selector
    if len(candidates) == 1 or not len(selector.held):
        return candidates[0], {}
    sample = np.union1d(selector.train, selector.held)
    rows, is_held = rows.take(sample), np.isin(sample, selector.held)
    X = _strongest(problem.data.take(sample), inverse_scales)
    rows = rows._replace(X=X, weight=rows.weight / rows.weight.mean())
    train, held = rows.take(~is_held), rows.take(is_held)
    logs = np.array(
        shared_out(lambda units: _log_probabilities(problem, units, train, held), candidates)
    )
    logs = np.maximum(logs, logs.max(axis=0) - WORST_ROW)
    scores: dict[str, float] = {}
    for (_, likelihood), row_logs in zip(candidates, logs, strict=True):
        name = likelihood.name
        scores[name] = max(float(selector.weight @ row_logs), scores.get(name, -np.inf))
    return candidates[
        selector.best(range(len(logs)), lambda n: -logs[n], MARGIN * has_default)
    ], scores
