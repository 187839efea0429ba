"""Spends a high ``effort`` on wide networks, which train on PyTorch along a leading axis.

Two members leave out each fold of the rows, so that every held-out row has a mean and a spread from
members that never saw it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from .._columns.numbers import Numbers
from .._columns.piecewise import PiecewiseLinear
from .._data.rows import Rows, chunks
from .._engines.choice import LAUNCH_WORK, Engine, Load, choose_engine
from .._engines.clock import paced
from .._engines.devices import tensor
from .._engines.progress import progress
from .._model.fitted import FOOTPRINT
from .._network.architecture import Architecture
from .._network.muon import N_ITERATIONS
from .._network.objective import Objective
from .._network.optimiser import Descent, descend
from .._terms.blocks import Line
from .._terms.linear import features
from .._terms.wide import Embedding, Wide
from .prepared import Prepared
from .problem import Problem

LEAST_EFFORT = 2.0
NETWORK_POWER = 0.2  # the family's own network then gets the effort to this power
WIDE_TIME = 0.7  # the most of the time until a deadline that these networks take
MAX_INPUTS, MAX_EMBEDDED = 300, 32  # the most relevant
DEPTH, RATE, RISING_STEPS, STEPS_PER_CALL = 3, 0.0075, 20, 250
# At an effort of 10: the folds, the width and the batch size, at these numbers of rows.
ROWS, FOLDS, WIDTHS, BATCH_SIZES = (
    (3000, 25_000, 200_000),
    (9, 6, 4),
    (64, 112, 192),
    (64, 256, 1024),
)
# The multiply-adds that each unit of effort buys on 1,000 rows. Like a default fit's time, they
# grow as this power of the rows, plus a few.
WORK, WORK_POWER, FEW_ROWS = 1.2e10, 0.9, 400
# Noise is soon overfitted. So the passes are at most so many over the unexplained variance.
NOISY_PASSES = 30


class Plan(NamedTuple):
    """What is to be trained."""

    blocks: tuple[Line | Embedding, ...]
    network: Architecture
    folds: np.ndarray  # (rows,): members 2f and 2f + 1 never see fold f
    batch_size: int
    n_members: int
    n_steps: int
    step_work: float  # the multiply-adds of all members' gradients and Muon's iterations
    engine: Engine


class WideFit(NamedTuple):
    """The trained members, and the folds that they left out."""

    term: Wide
    folds: np.ndarray

    def held_out(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Do as ``Wide.whole``, by the members that never saw each row."""
        parts = [self.term.members(rows.X[part]) for part in chunks(rows.X, FOOTPRINT)]
        outputs = np.concatenate(parts, axis=1, dtype=np.float64)
        if rows.position is not None:  # none saw the user's validation rows
            pairs = 2 * self.folds[rows.position] + np.arange(2)[:, None]
            outputs = outputs[pairs, np.arange(len(rows))]
        return outputs.mean(axis=0), outputs.var(axis=0, ddof=1)


def _blocks(prepared: Prepared, inverse_scales: np.ndarray) -> tuple[Line | Embedding, ...]:
    """Return the inputs but for ramps, and the numeric ones' embeddings, which do as ramps do."""
    encoder, x = prepared.encoder, prepared.problem.data.X
    ranked = np.argsort(-inverse_scales, kind="stable")
    is_plain = ~encoder.of_kind(PiecewiseLinear)[encoder.kept_inputs] & (np.ptp(x, axis=0) > 0)
    is_numeric = encoder.of_kind(Numbers)[encoder.kept_inputs] & is_plain
    line = Line(ranked[is_plain[ranked]][:MAX_INPUTS])
    embedded = ranked[is_numeric[ranked]][:MAX_EMBEDDED]
    return (line, Embedding.of(x, embedded)) if len(embedded) else (line,)


def _growth(effort: float) -> float:
    """Return the factor on the folds, the width and the passes of an effort of 10."""
    return (effort / 10) ** 0.25


def _sizes(n_rows: int, effort: float) -> tuple[int, int, int]:
    """Return the number of folds, the layers' width and the batch size."""
    n_folds, width, batch_size = (
        round(np.interp(np.log(n_rows), np.log(ROWS), at)) for at in (FOLDS, WIDTHS, BATCH_SIZES)
    )
    growth = _growth(effort)
    return max(round(n_folds * growth), 2), 16 * round(width * growth / 16), min(batch_size, n_rows)


def _n_steps(problem: Problem, step_work: float, batch_size: int) -> int:
    """Return the steps that the effort buys, or fewer if they would overfit the noise."""
    n_rows = len(problem.data)
    work = (problem.effort - 1) * WORK * ((n_rows + FEW_ROWS) / 1000) ** WORK_POWER
    most_passes = NOISY_PASSES * _growth(problem.effort) / problem.unexplained
    return max(int(min(work / step_work, most_passes * n_rows / batch_size)), RISING_STEPS)


def plan_wide(prepared: Prepared) -> Plan | None:
    """Size the wide networks for a fit's effort, or return None if it is to have none."""
    problem, relevance = prepared.problem, prepared.relevance
    if not (problem.effort >= LEAST_EFFORT and prepared.dense and prepared.boosted and relevance):
        return None
    n_rows, n_inputs = problem.data.X.shape
    n_folds, width, batch_size = _sizes(n_rows, problem.effort)

    likelihood = problem.likelihood.warm_up()
    blocks = _blocks(prepared, np.pad(relevance.inverse_scales, (0, n_inputs))[:n_inputs])
    sizes = (1 + sum(block.width for block in blocks), *[width] * DEPTH, likelihood.n_outputs)
    network = Architecture(sizes, "relu", likelihood.n_noise)

    folds = problem.folds(n_folds)
    n_members = 2 * (int(folds.max()) + 1)
    per_weight = 3 * batch_size + 3 * N_ITERATIONS * width
    step_work = n_members * network.n_weights * per_weight + LAUNCH_WORK
    n_steps = _n_steps(problem, step_work, batch_size)
    load = Load(
        problem.data.X,
        n_steps * step_work,
        n_members * network.training_floats(batch_size) + n_rows * sizes[0],
        f"effort={problem.effort:g}, with {n_members:,} networks of {network.size:,} weights,",
        "Reduce effort.",
    )
    engine = choose_engine(prepared.job.device, False, load)
    return Plan(blocks, network, folds, batch_size, n_members, n_steps, step_work, engine)


def _objective(prepared: Prepared, plan: Plan) -> Objective:
    """Return the members' losses, each on the rows outside its fold."""
    data = prepared.problem.data
    parts = (features(plan.blocks, data.X[part]) for part in chunks(data.X, FOOTPRINT))
    design = np.vstack([part.astype(np.float32) for part in parts])
    trains_on = plan.folds[:, None] != np.arange(plan.n_members) // 2
    rows, likelihood = replace(data, X=design, folds=trains_on), prepared.problem.likelihood
    return Objective(plan.network, likelihood.warm_up(), rows, plan.engine)


def train_wide(prepared: Prepared, plan: Plan) -> WideFit | None:
    """Train the members on what the rows' offsets leave. Return None if any has diverged."""
    network, device = plan.network, plan.engine.device
    rng = np.random.default_rng([prepared.problem.split_seed, 2])
    objective = _objective(prepared, plan)
    shuffler = objective.rows.shuffler(plan.batch_size, rng)
    first = np.stack([network.initial(rng) for _ in range(plan.n_members)])
    state = Descent.start(tensor(first, device))
    no_prior = torch.zeros_like(state.weights)  # Muon decays the weights itself
    steps = np.arange(plan.n_steps)
    rates = RATE * np.minimum((steps + 1) / RISING_STEPS, 2 * (1 - steps / len(steps))).clip(max=1)
    with progress(prepared.job.verbose, plan.n_steps, "wide networks", "step") as bar:
        for part in paced(plan.n_steps, plan.step_work, STEPS_PER_CALL):
            descend(objective, state, no_prior, shuffler.take(len(part)), rates[part], rng, "muon")
            bar.update(len(part))
    if not np.isfinite(weights := state.weights.cpu().numpy()).all():
        return None
    return WideFit(Wide(plan.blocks, network, weights, objective.likelihood.n_targets), plan.folds)
