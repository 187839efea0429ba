"""Spends a high ``effort`` on wide networks, which train on PyTorch along a leading axis.

Numeric inputs get periodic embeddings (Gorishniy and others, 2022). Two members leave out each fold
of the rows, so that every held-out row has a mean and a spread from members that never saw it.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from .._columns.numbers import Numbers
from .._columns.piecewise import PiecewiseLinear
from .._data.rows import Rows, chunks
from .._engines.choice import LAUNCH_WORK, Engine
from .._engines.clock import paced
from .._engines.devices import choose_device, require_memory, tensor
from .._engines.progress import progress
from .._model.fitted import FOOTPRINT
from .._network.architecture import Architecture
from .._network.muon import N_ITERATIONS
from .._network.objective import Objective
from .._network.optimiser import Descent, descend
from .._terms.blocks import Line, Smooth
from .._terms.linear import Block, features
from .._terms.wide import Wide
from .prepared import Prepared

LEAST_EFFORT = 2.0
NETWORK_POWER = 0.3  # the family's own network then gets the effort to this power
WIDE_TIME = 0.7  # the most of the time until a deadline that these networks take
MAX_INPUTS, MAX_EMBEDDED = 300, 32  # the most relevant
FREQUENCIES = np.geomspace(0.7, 7, 8)  # of each embedded input's cosines, in radians per unit
DEPTH, RATE, RISING_STEPS, STEPS_PER_CALL = 3, 0.0075, 20, 50
# At an effort of 10: the folds, the width and the batch size, at these numbers of rows.
ROWS, FOLDS, WIDTHS, BATCH_SIZES = (
    (3000, 25_000, 200_000),
    (6, 4, 4),
    (64, 128, 192),
    (128, 512, 1024),
)
# The multiply-adds that each unit of effort buys on 1,000 rows. Like a default fit's time, they
# grow as this power of the rows, plus a few.
WORK, WORK_POWER, FEW_ROWS = 1.2e10, 0.8, 400
# Noise is soon overfitted. So the passes are at most so many over the unexplained variance.
NOISY_PASSES = 30


class Plan(NamedTuple):
    """What is to be trained."""

    blocks: tuple[Block, ...]
    network: Architecture
    folds: np.ndarray  # (rows,): members 2f and 2f + 1 never see fold f
    batch_size: int
    n_steps: int

    @property
    def n_members(self) -> int:
        """Two for each fold."""
        return 2 * (int(self.folds.max()) + 1)

    @property
    def step_work(self) -> float:
        """The multiply-adds of all members' gradients and Muon's iterations, in one step."""
        per_weight = 3 * self.batch_size + 3 * N_ITERATIONS * self.network.hidden[0]
        return self.n_members * self.network.n_weights * per_weight + LAUNCH_WORK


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


def _blocks(prepared: Prepared, inverse_scales: np.ndarray) -> tuple[Block, ...]:
    """Return the inputs but for ramps, and the numeric ones' embeddings, which do as ramps do."""
    encoder, x = prepared.encoder, prepared.problem.data.X
    ranked = np.argsort(-inverse_scales, kind="stable")
    is_plain = ~encoder.of_kind(PiecewiseLinear)[encoder.kept_inputs] & (np.ptp(x, axis=0) > 0)
    is_numeric = encoder.of_kind(Numbers)[encoder.kept_inputs] & is_plain
    embedded = ranked[is_numeric[ranked]][:MAX_EMBEDDED]
    directions = np.kron(np.eye(len(embedded)), FREQUENCIES).astype(np.float32)
    phases = np.pi / 2 * np.arange(directions.shape[1])  # cosines and sines take turns
    return Line(ranked[is_plain[ranked]][:MAX_INPUTS]), Smooth(embedded, directions, phases)


def plan_wide(prepared: Prepared) -> Plan | None:
    """Size the wide networks for a fit's effort, or return None if it is to have none."""
    problem, relevance = prepared.problem, prepared.relevance
    if not (problem.effort >= LEAST_EFFORT and prepared.dense and prepared.boosted and relevance):
        return None
    n_rows, likelihood = len(problem.data), problem.likelihood.warm_up()
    n_folds, width, batch_size = (
        round(np.interp(np.log(n_rows), np.log(ROWS), at)) for at in (FOLDS, WIDTHS, BATCH_SIZES)
    )
    growth = (problem.effort / 10) ** 0.25
    n_folds, width = max(round(n_folds * growth), 2), 16 * round(width * growth / 16)
    n_inputs = problem.data.X.shape[1]
    blocks = _blocks(prepared, np.pad(relevance.inverse_scales, (0, n_inputs))[:n_inputs])
    sizes = (1 + sum(block.width for block in blocks), *[width] * DEPTH, likelihood.n_outputs)
    network = Architecture(sizes, "silu", likelihood.n_noise)
    require_memory(
        2 * n_folds * (8 * network.size + 6 * batch_size * network.footprint) + n_rows * sizes[0],
        choose_device(prepared.job.device),
        f"effort={problem.effort:g}, with {2 * n_folds:,} networks of {network.size:,} weights,",
        "Reduce effort.",
    )
    plan = Plan(blocks, network, problem.folds(n_folds), min(batch_size, n_rows), 0)
    work = (problem.effort - 1) * WORK * ((n_rows + FEW_ROWS) / 1000) ** WORK_POWER
    most_passes = NOISY_PASSES * growth / problem.unexplained
    n_steps = min(work / plan.step_work, most_passes * n_rows / plan.batch_size)
    return plan._replace(n_steps=max(int(n_steps), RISING_STEPS))


def _objective(prepared: Prepared, plan: Plan, device: Any) -> Objective:
    """Return the members' losses, each on the rows outside its fold."""
    data = prepared.problem.data
    parts = (features(plan.blocks, data.X[part]) for part in chunks(data.X, FOOTPRINT))
    design = np.vstack([part.astype(np.float32) for part in parts])
    trains_on = plan.folds[:, None] != np.arange(plan.n_members) // 2
    rows, likelihood = replace(data, X=design, folds=trains_on), prepared.problem.likelihood
    return Objective(plan.network, likelihood.warm_up(), rows, Engine(device, False))


def train_wide(prepared: Prepared, plan: Plan) -> WideFit | None:
    """Train the members on what the rows' offsets leave. Return None if any has diverged."""
    network, device = plan.network, choose_device(prepared.job.device)
    rng = np.random.default_rng([prepared.problem.split_seed, 2])
    objective = _objective(prepared, plan, device)
    shuffler = objective.rows.shuffler(plan.batch_size, rng)
    first = np.stack([network.initial(rng) for _ in range(plan.n_members)])
    state = Descent.start(tensor(first, device))
    no_prior = torch.zeros_like(state.weights)  # Muon decays the weights itself
    with progress(prepared.job.verbose, plan.n_steps, "wide networks", "step") as bar:
        for steps in paced(plan.n_steps, plan.step_work):
            rising = (state.steps + 1 + np.arange(len(steps))) / RISING_STEPS
            rates = RATE * np.minimum(rising, 2 * (1 - steps / plan.n_steps)).clip(max=1)
            for part in np.array_split(rates, -(-len(rates) // STEPS_PER_CALL)):
                descend(objective, state, no_prior, shuffler.take(len(part)), part, rng, "muon")
                bar.update(len(part))
    if not np.isfinite(weights := state.weights.cpu().numpy()).all():
        return None
    return WideFit(Wide(plan.blocks, network, weights, objective.likelihood.n_targets), plan.folds)
