"""A learned prior scale for each input, which mutes irrelevant columns in any family.

Scaling an input is the same as scaling its weights' prior. A small pilot network ranks the
inputs by repeated re-estimation, as in automatic relevance determination: train, measure
how strongly the outputs depend on each input, rescale, and train again. Held-out rows
then choose how many inputs keep their scale, and what is left to the others.
"""

from dataclasses import replace
from itertools import chain

import numpy as np
import torch

from ._data.rows import Rows, Shuffler
from ._data.scores import ridge_share, squared_scores
from ._engines.choice import choose_engine
from ._engines.devices import CPU, tensor
from ._holdout import HoldOut
from ._network.architecture import Architecture
from ._network.objective import Objective
from ._network.optimiser import Descent, decaying, descend
from ._network.passes import dense_deltas, forward
from ._problem import Problem

MIN_COLUMNS, MAX_COLUMNS, MIN_ROWS, MAX_ROWS = 8, 2000, 50, 10_000
HIDDEN, N_STEPS, BATCH_SIZE, RATE, PRECISION = (16, 16), 1500, 32, 0.01, 10.0
N_ROUNDS = 5  # one network among many noise columns ranks the weak inputs badly
SATURATION = 0.15  # inputs with this share of the strongest one's effect keep their scale
FLOOR = 0.02  # of a scale between rounds, from which a weak input can still recover
PATIENCE = 3  # ever larger sets of inputs that may fail to improve on the best
BACKGROUNDS = (0.1, 0.3)  # scales that the other inputs may keep, in place of none
FIRMER = (0.2, 0.05)  # scales of all inputs alike, which muting must beat too
MAX_CONFIRMED, N_SHUFFLES = 64, 4  # shuffling weeds out inputs that fit only by chance
MIN_GAIN = 0.1  # the share of the held-out loss that muting must save
MAX_LOST = 0.05  # the share of it that many weak inputs may take with them


class _Pilot:
    """A small network, trained on the inputs whose scale is not zero."""

    def __init__(self, problem: Problem, rows: Rows, scale: np.ndarray) -> None:
        self.scale, self.columns = scale.astype(np.float32), np.flatnonzero(scale)
        self.likelihood = likelihood = problem.likelihood.simplest()
        sizes = (len(self.columns), *HIDDEN, likelihood.n_outputs)
        self.network = network = Architecture(sizes, "relu", likelihood.n_noise)
        self.training, rng = self._objective(rows), problem.rng
        precision = torch.full((network.size,), PRECISION, dtype=torch.float32, device=CPU)
        network.noise(precision).zero_()
        state = Descent.start(tensor(network.initial(rng), CPU))
        schedule = Shuffler(len(rows), BATCH_SIZE, rng).take(N_STEPS)
        rates = RATE * decaying(np.arange(N_STEPS) / N_STEPS)
        descend(self.training, state, precision, schedule, rates, rng)
        self.weights = state.weights

    def _objective(self, rows: Rows) -> Objective:
        X = rows.X.take(self.columns, axis=1) * self.scale[self.columns]
        return Objective(
            self.network, self.likelihood, replace(rows, X=X), choose_engine(CPU, 0, True)
        )

    def strength(self) -> np.ndarray:
        """Return the root mean square derivative of the outputs by each unscaled input."""
        outputs, tape = forward(self.network, self.weights, self.training.blocks[0].x, slopes=True)
        layers = self.network.layers(self.weights)
        # Each row stands for one of the outputs, in turn.
        delta = torch.zeros_like(outputs)
        rows = torch.arange(len(delta), device=CPU)
        delta[rows, rows % self.likelihood.n_targets] = 1
        *_, (_, first) = dense_deltas(layers, tape, delta)
        return self.scale * (first @ layers[0][:-1].T).square().mean(dim=0).sqrt().numpy()

    def residuals(self, rows: Rows) -> np.ndarray:
        """Return the slopes of each row's weighted loss, by the predicting outputs."""
        objective = self._objective(rows)
        x, y, weight = objective.rows.blocks(len(rows))[0]
        outputs, _ = forward(self.network, self.weights, x)
        slopes = objective.likelihood.loss(outputs, y, self.network.noise(self.weights)).by_outputs
        return (slopes[:, : self.likelihood.n_targets] * weight[:, None]).double().numpy()

    def losses(self, rows: Rows) -> np.ndarray:
        """Return each row's weighted loss. The noise is left out, since it overfits."""
        objective = self._objective(rows)
        likelihood, (x, y, weight) = objective.likelihood, objective.rows.blocks(len(rows))[0]
        outputs, _ = forward(self.network, self.weights, x)
        if likelihood.classifies:
            losses = likelihood.loss(outputs, y, self.network.noise(self.weights)).value
        else:
            losses = likelihood.error(outputs, y, self.network.noise(self.weights))
            if likelihood.expects_outliers:
                losses = losses.log1p()
        return (losses * weight).double().numpy()


def _exceeds(losses: np.ndarray, others: np.ndarray, standard_errors: float) -> bool:
    """Tell whether rows' losses are higher than their others by so many standard errors."""
    gaps = losses - others
    return bool(gaps.mean() > standard_errors * gaps.std() / np.sqrt(len(gaps)))


def _confirmed(pilot: _Pilot, held: Rows, rng: np.random.Generator) -> np.ndarray:
    """Return the pilot's scale, less the inputs whose shuffling costs held-out rows nothing.

    An input that only fits the training rows by chance is as good shuffled.
    """
    scale, losses, X = pilot.scale.copy(), pilot.losses(held), held.X.copy()
    for column in pilot.columns:
        shuffled = np.zeros_like(losses)
        for _ in range(N_SHUFFLES):
            rng.shuffle(X[:, column])
            shuffled += pilot.losses(replace(held, X=X)) / N_SHUFFLES
        X[:, column] = held.X[:, column]
        scale[column] *= _exceeds(shuffled, losses, 1.5)
    return scale


def _troubling(pilot: _Pilot, rows: Rows) -> np.ndarray:
    """Tell which inputs go with the size of the pilot's errors, on all rows.

    This finds what sets only the noise, and rare indicators that no held-out row shows.
    """
    sizes = np.sqrt(pilot.losses(rows) / rows.weight)
    sizes -= sizes.mean()
    threshold = np.sqrt(2 * np.log(rows.X.shape[1])) + 1  # which chance rarely reaches
    found = np.zeros(rows.X.shape[1], bool)
    for values in (rows.X, np.abs(rows.X)):
        found |= np.abs(sizes @ values) > threshold * np.linalg.norm(sizes) * values.std(axis=0)
    return found & (np.ptp(rows.X, axis=0) > 0)


def _lost_share(pilot: _Pilot, rows: Rows, dropped: np.ndarray) -> float:
    """Estimate the share of the residuals' variance that dropped inputs would explain together.

    The scores have all rows, where a few held-out ones can favour a cut by luck. Each is capped,
    so that a few strong inputs do not speak for many idle ones.
    """
    squares = squared_scores(rows.X[:, dropped], pilot.residuals(rows))
    return ridge_share(squares.clip(max=9).mean(axis=1), len(rows))


def _ranks(problem: Problem, train: Rows, pilot: _Pilot) -> np.ndarray:
    """Return each input's place, from 0 for the strongest, given a pilot that has them all."""
    varies = np.ptp(train.X, axis=0) > 0
    for _ in range(N_ROUNDS - 1):
        strength = pilot.strength() * varies + 1e-30
        scale = np.clip((strength / (SATURATION * strength.max())) ** 2, FLOOR, 1)
        pilot = _Pilot(problem, train, scale)
    return np.argsort(np.argsort(-pilot.strength() * varies))


def _best_cut(problem: Problem, train: Rows, held: Rows, ranks: np.ndarray) -> _Pilot:
    """Return the best pilot on the first few inputs."""
    pilots, losses = [], []
    for count in np.unique(np.round(2 ** np.arange(1, np.log2(0.8 * len(ranks)), 0.5))):
        pilots.append(_Pilot(problem, train, ranks < count))
        losses.append(pilots[-1].losses(held).mean())
        if len(losses) - 1 - np.argmin(losses) == PATIENCE:
            break
    best = pilots[np.argmin(losses)]
    if len(best.columns) <= MAX_CONFIRMED:
        scale = _confirmed(best, held, problem.rng)
        if 0 < scale.sum() < len(best.columns):
            smaller = _Pilot(problem, train, scale)
            if not _exceeds(smaller.losses(held), best.losses(held), 2):
                return smaller
    return best


def learn_relevance(problem: Problem) -> np.ndarray | None:
    """Return a scale per column, zero to drop it, or None where that brings no clear gain."""
    n_rows, n_columns = problem.data.X.shape
    # From more rows, a network can learn what would escape so small a pilot.
    if not (MIN_ROWS <= n_rows <= MAX_ROWS and MIN_COLUMNS <= n_columns <= MAX_COLUMNS):
        return None
    problem = replace(problem, validation=None, cv=None)
    plan = HoldOut.one_split(problem, 0.2)
    if not plan.held:
        return None
    train, held = problem.data.take(plan.training[0]), plan.held[0]
    plain = _Pilot(problem, train, np.ones(n_columns))
    best = _best_cut(problem, train, held, _ranks(problem, train, plain))
    restored = _troubling(best, problem.data)
    for background in BACKGROUNDS:
        softer = _Pilot(problem, train, np.maximum(best.scale, background))
        if _exceeds(best.losses(held), softer.losses(held), 1):
            best = softer
    # Many weak inputs also overfit the plain pilot. They want a firmer prior for all, not a cut.
    firmer = (_Pilot(problem, train, np.full(n_columns, scale)) for scale in FIRMER)
    after = best.losses(held)
    for before in (pilot.losses(held) for pilot in chain([plain], firmer)):
        if not (after.mean() < (1 - MIN_GAIN) * before.mean() and _exceeds(before, after, 2)):
            return None
    scale = np.maximum(best.scale, restored)
    return None if _lost_share(best, problem.data, scale == 0) > MAX_LOST else scale
