"""Held-out rows choose among likelihoods, each tried on a small network for a moment."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse, stats

from .._data.rows import Rows, spaced
from .._data.targets import TargetScaler
from .._engines.choice import choose_engine
from .._engines.devices import CPU
from .._holdout import HoldOut
from .._likelihoods import Likelihood
from .._network.architecture import Architecture
from .._network.objective import Objective
from .._network.passes import forward
from .._network.start import optimised_start
from .._predictive.calibration import Calibration, calibrate
from .._predictive.posterior import Outputs
from .._predictive.units import InUnits
from .._problem import Problem
from .rows import Checked
from .totals import Total

MAX_ROWS, MAX_INPUTS, HELD_SHARE = 3000, 32, 0.25
# A pilot that stops early has large errors, which grow with the target, and so favours a log link.
HIDDEN, BATCH_SIZE, PASSES, MAX_STEPS = (16, 16), 32, 150, 3000
RESOLUTION = 0.01  # of a target's std: the width at which a density competes with a point mass

Units = tuple[TargetScaler, Likelihood]


def _strongest(data: Rows, train: np.ndarray) -> np.ndarray:
    """Return the inputs that go most with the targets' ranks, as a dense array."""
    X = data.X
    if X.shape[1] > MAX_INPUTS:
        ranks, known = stats.rankdata(data.y[train], axis=0) - (len(train) + 1) / 2, X[train]
        norms = np.sqrt(np.ravel((known * known).sum(axis=0))) + 1e-9
        X = X[:, np.argsort(-np.abs(known.T @ ranks).max(axis=1) / norms)[:MAX_INPUTS]]
    return np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X)


def _log_probabilities(
    units: Units, rows: Checked, train: np.ndarray, held: np.ndarray, seed: int
) -> np.ndarray:
    """Return the log probability of each held-out row's targets, as they were recorded."""
    targets, likelihood = units
    data, engine = rows.with_inputs(rows.X, targets), choose_engine(CPU, 0, True)
    network = Architecture(
        (rows.X.shape[1], *HIDDEN, likelihood.n_outputs), "silu", likelihood.n_noise
    )
    n_steps = min(PASSES * math.ceil(len(train) / BATCH_SIZE), MAX_STEPS)
    objective, rng = (
        Objective(network, likelihood, data.take(train), engine),
        np.random.default_rng(seed),
    )
    weights = optimised_start(objective, 1, n_steps, BATCH_SIZE, rng)
    means = forward(network, weights, torch.from_numpy(rows.X).double())[0].numpy()
    if not np.isfinite(means).all():
        return np.full(len(held), -np.inf)
    noise = network.noise(weights).double().numpy()
    if data.upper is None:
        # It is judged as it would be used, so a likelihood whose total is off pays for the shift.
        shift = Total(likelihood, data.take(train), Outputs(means[:, train], None, noise)).shift()
        means = means if shift is None else likelihood.shifted(means, shift)
    outputs = Outputs(means[:, held], None, noise)
    calibration = Calibration(
        calibrate(likelihood, outputs, data.take(held), len(held)).corrections
    )
    fitted, seen = InUnits(calibration.distribution(likelihood, outputs), targets), rows.take(held)
    spread = np.ptp(y := rows.typical, axis=0) * (y / np.ptp(y, axis=0)).std(axis=0)
    width = np.where((y == np.round(y)).all(axis=0), 1, RESOLUTION * spread)
    is_density = ~fitted._is_atom(seen.y) & (seen.upper is None or seen.upper == seen.y)
    return fitted._log_prob(seen.y, seen.upper) + is_density @ np.log(width)


def choose(problem: Problem, rows: Checked, candidates: Sequence[Units]) -> Units:
    """Return the first candidate, unless another beats it by two standard errors.

    The problem has the rows' inputs. Its generator is left alone, so that a fit that keeps the
    first candidate is the same as one that names it.
    """
    sample = spaced(len(rows.y), MAX_ROWS)
    groups = None if problem.groups is None else problem.groups[sample]
    data, rows = problem.data.take(sample), rows.take(sample)
    plan = HoldOut.one_split(
        replace(problem, data=data, groups=groups, validation=None, cv=None), HELD_SHARE
    )
    if not plan.held:
        return candidates[0]
    train = plan.training[0]
    held = np.setdiff1d(np.arange(len(data)), train)
    rows = rows._replace(X=_strongest(data, train), weight=rows.weight / rows.weight.mean())
    first, *others = (
        _log_probabilities(c, rows, train, held, problem.split_seed) for c in candidates
    )
    share = rows.weight[held] / rows.weight[held].sum()
    with np.errstate(invalid="ignore"):
        gains = np.stack(others) - first
        means = gains @ share
        errors = np.sqrt((gains - means[:, None]) ** 2 @ share**2)
        means = np.where(means > 2 * errors, means, 0)
    return candidates[1 + int(means.argmax())] if means.any() else candidates[0]
