"""A learned prior scale for each input, which mutes irrelevant columns in any family.

Scaling an input is the same as scaling its weights' prior. The scales come from a small
pilot network by repeated re-estimation, as in automatic relevance determination: train,
measure how strongly the outputs depend on each input, rescale, and train again. The
round that predicts held-out rows best wins, and the first round has no scaling at all.
"""

from dataclasses import replace

import numpy as np
import torch

from ._data.rows import Rows, Shuffler, spaced
from ._devices import CPU, tensor
from ._kernels.threads import serial_blas
from ._network.architecture import Architecture
from ._network.objective import Objective
from ._network.optimiser import Descent, decaying, descend
from ._network.passes import dense_deltas, forward
from ._problem import Problem

MIN_COLUMNS, MAX_COLUMNS, MIN_ROWS, MAX_ROWS = 20, 2000, 50, 10_000
N_ROUNDS, N_STEPS, N_UNITS, BATCH_SIZE = 8, 1000, 32, 32
MIN_GAIN = 0.1  # the share of the held-out loss that scaling must save
MIN_SCALE = 1e-3
SATURATION = 0.5  # inputs with this share of the strongest one's effect keep their scale


def _sensitivity(objective: Objective, weights: torch.Tensor) -> np.ndarray:
    """Return the root mean square derivative of the outputs by each input."""
    network, x = objective.architecture, objective.blocks[0].x
    outputs, tape = forward(network, weights, x, slopes=True)
    layers, n_targets = network.layers(weights), objective.likelihood.n_targets
    # Each row stands for one of the outputs, in turn.
    delta = torch.zeros_like(outputs)
    rows = torch.arange(len(delta), device=CPU)
    delta[rows, rows % n_targets] = 1
    *_, (_, first) = dense_deltas(layers, tape, delta)
    return (first @ layers[0][:-1].T).square().mean(dim=0).sqrt().numpy()


def learn_relevance(problem: Problem) -> np.ndarray | None:
    """Return a scale per column, or None where scaling brings no clear gain."""
    n_rows, n_columns = problem.data.X.shape
    if n_rows < MIN_ROWS or not MIN_COLUMNS <= n_columns <= MAX_COLUMNS:
        return None
    groups = None if problem.groups is None else problem.groups[spaced(n_rows, MAX_ROWS)]
    problem = replace(problem, data=problem.data.at_most(MAX_ROWS), groups=groups)
    folds = problem.splitter.holdout(0.2)
    if not folds:
        return None
    train, held = (problem.data.take(index) for index in folds[0])
    likelihood, rng = problem.likelihood.simplest(), problem.rng
    network = Architecture((n_columns, N_UNITS, likelihood.n_outputs), "silu", likelihood.n_noise)
    shuffler = Shuffler(len(train), BATCH_SIZE, rng)
    rates = 0.01 * decaying(np.arange(N_STEPS) / N_STEPS)
    precision = torch.full((network.size,), 10.0, dtype=torch.float32, device=CPU)
    network.noise(precision).zero_()

    def objective(rows: Rows, scale: np.ndarray) -> Objective:
        return Objective(network, likelihood, replace(rows, X=rows.X * scale), CPU)

    scales, losses = [np.ones(n_columns, np.float32)], []
    for _ in range(N_ROUNDS):
        training = objective(train, scales[-1])
        state = Descent.start(tensor(network.initial(rng), CPU))
        with serial_blas():
            descend(training, state, precision, shuffler.take(N_STEPS), rates, rng)
        loss, error = objective(held, scales[-1]).evaluate(state.weights)
        losses.append(loss if likelihood.classifies else error)
        strength = scales[-1] * _sensitivity(training, state.weights)
        if not strength.max() > 0:
            break
        scales.append(np.clip(strength / (SATURATION * strength.max()), MIN_SCALE, 1))
    best = int(np.argmin(losses))
    return scales[best] if losses[best] < (1 - MIN_GAIN) * losses[0] else None
