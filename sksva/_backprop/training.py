"""Passes of an optimiser, with a step-size schedule, early stopping and a history."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._engines.clock import Turns, paced, time_left, within
from .._engines.devices import tensor
from .._likelihoods.support import REALS
from .._network.architecture import Architecture
from .._network.objective import Objective
from .._network.optimiser import Descent, decaying, descend
from .._network.warm_up import WarmUp

# Biases and noise parameters are all but free.
BIAS_PRECISION = 0.1
ROWS_PER_CALL = 200_000
# The charge on inputs fades in between these shares of the passes. From the start, it would switch
# off those that only matter together before the network could find them.
CHARGING = (0.05, 0.15)


@dataclass(frozen=True)
class OptimiserSettings:
    """How a network is trained."""

    n_passes: int
    batch_size: int
    solver: str
    learning_rate: float
    decays: bool
    alpha: float
    dropout: float
    group_lasso: float = 0.0
    patience: int | None = None  # None never stops early
    tol: float = 0.0
    input_lasso: float = 0.0  # a charge, in nats, on the norm of each input's weights
    max_shift: int = 0  # pixels by which images are moved at random
    prior_share: float = 1.0  # what falls to these rows, if they are part of a stream


class Snapshot(NamedTuple):
    """A network, with its optimiser's state."""

    architecture: Architecture
    state: Descent


def prior_precision(architecture: Architecture, like: Tensor, alpha: float) -> Tensor:
    """Return each parameter's prior precision."""
    precision = torch.full_like(like, BIAS_PRECISION)
    for layer in architecture.layers(precision):
        layer[:-1].fill_(alpha)
    return precision


def unit_norms(architecture: Architecture, weights: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return the norms of each hidden unit's incoming and outgoing weights."""
    layers = architecture.layers(weights)
    return [
        (into.norm(dim=0), out[:-1].reshape(into.shape[1], -1).norm(dim=1))
        for into, out in pairwise(layers)
    ]


class Trainer:
    """Trains a network whose size may change between passes."""

    def __init__(
        self,
        objective: Objective,
        validation: Objective | None,
        state: Descent,
        settings: OptimiserSettings,
        rng: np.random.Generator,
        bar: Any,
    ) -> None:
        self.objective, self.validation, self.state = objective, validation, state
        self.settings, self.rng, self.bar = settings, rng, bar
        self.shuffler = objective.rows.shuffler(settings.batch_size, rng)
        self.passes = 0  # of the schedule. Under a deadline, some are skipped.
        self._turns = Turns(settings.n_passes)
        self.history: dict[str, list[Any]] = {"loss": [], "hidden_layer_sizes": []}
        if validation is not None:
            self.history |= {"validation_loss": [], "validation_error": []}
        self.best: Snapshot | None = None
        self._best_loss, self._stalled = np.inf, 0
        self._warm_up: tuple[WarmUp, Objective] | None = None
        self.n_warm = 0

    def begin_simply(self) -> None:
        """Make the first passes of a new network with a simpler likelihood, if there is one."""
        whole, network = self.objective, self.architecture
        warm_up = WarmUp(whole.likelihood)
        if (simple := warm_up.simple) is not whole.likelihood and self.validation is None:
            self.n_warm = warm_up.length(self.settings.n_passes)
        if self.n_warm:
            first = replace(network, sizes=warm_up.sizes(network.sizes), n_noise=simple.n_noise)
            self._warm_up, self.objective = (warm_up, whole), whole.resized(first, simple)
            self.state = Descent.start(tensor(first.initial(self.rng), whole.device))

    def _widen(self, warm_up: WarmUp, whole: Objective) -> None:
        """Go on with the outputs that warm-up lacked, and a fresh optimiser."""
        first, trained = self.architecture, self.state.weights
        sizes = (*first.sizes[:-1], whole.architecture.sizes[-1])
        network = replace(whole.architecture, sizes=sizes)
        weights = trained.new_zeros(network.size)
        warm_up.widen(first.layers(trained), network.layers(weights), first.noise(trained))
        self.objective, self.state, self._warm_up = (
            whole.resized(network),
            Descent.start(weights),
            None,
        )

    @property
    def architecture(self) -> Architecture:
        """The network's present shape."""
        return self.objective.architecture

    @property
    def stopped(self) -> bool:
        """Whether the validation loss has stalled for too long."""
        return self.settings.patience is not None and self._stalled >= self.settings.patience

    def snapshot(self) -> Snapshot:
        """Return a copy of the network and its optimiser's state."""
        return Snapshot(self.architecture, self.state.copy())

    def adopt(self, snapshot: Snapshot) -> None:
        """Go on from another network."""
        self.objective = self.objective.resized(snapshot.architecture)
        if self.validation is not None:
            self.validation = self.validation.resized(snapshot.architecture)
        self.state = snapshot.state

    def input_precision(self) -> Tensor:
        """Return the ridge that stands for the charge on each input, at the present weights."""
        norms = self.architecture.layers(self.state.weights)[0][:-1].norm(dim=1, keepdim=True)
        widened = self.n_warm and not self._warm_up  # an idle input may yet set the noise
        share = float(np.interp(self.passes / self.settings.n_passes, CHARGING, (0, 1)))
        return share * self.settings.input_lasso / norms.clamp(min=0.3 if widened else 0.01)

    def _precision(self) -> Tensor:
        network, weights = self.architecture, self.state.weights
        precision = prior_precision(network, weights, self.settings.alpha)
        precision *= self.settings.prior_share
        if self.settings.input_lasso:
            network.layers(precision)[0][:-1].add_(self.input_precision())
        if self.settings.group_lasso:
            # A norm is bounded above by a quadratic that touches it at the present
            # weights, so the group lasso is a ridge penalty that is refreshed each pass.
            strength = self.settings.group_lasso * self.objective.total_weight
            layers = network.layers(precision)
            for number, norms in enumerate(unit_norms(network, weights)):
                extra = strength / torch.hypot(*norms).clamp(min=1e-4)
                layers[number].add_(extra)
                layers[number + 1][:-1].add_(extra[:, None])
        return precision

    def run(self, n_passes: int) -> float:
        """Make so many passes, or fewer if stopped, and return the last one's mean loss."""
        settings, per_pass = self.settings, self.shuffler.steps_per_pass
        end = min(self.passes + n_passes, settings.n_passes)
        one_by_one = self.validation is not None or settings.group_lasso
        most = 1 if one_by_one else max(ROWS_PER_CALL // len(self.objective.data), 1)
        if settings.input_lasso:  # its ridge is refreshed between calls
            most = min(most, max(settings.n_passes // 30, 1))
        while self.passes < end and not self.stopped:
            count = min(most, (min(end, self.n_warm) if self._warm_up else end) - self.passes)
            fair_share = time_left() * count / (settings.n_passes - self.passes)
            with within(max(fair_share, self._turns.longest)):
                losses = self._descend(count)
            self._record(np.array_split(losses, math.ceil(len(losses) / per_pass)))
            self.passes = self._next_pass(self.passes + count, end)
            if self._warm_up and self.passes == self.n_warm:
                self._widen(*self._warm_up)
        return self.history["loss"][-1]

    def _descend(self, n_passes: int) -> np.ndarray:
        """Make the steps of so many passes, as far as time allows, and return their losses."""
        settings, per_pass, precision = (
            self.settings,
            self.shuffler.steps_per_pass,
            self._precision(),
        )
        progress = (self.passes + np.arange(n_passes * per_pass) / per_pass) / settings.n_passes
        factors = decaying(progress) if settings.decays else np.ones_like(progress)
        losses = [
            descend(
                self.objective,
                self.state,
                precision,
                self.shuffler.take(len(steps)),
                settings.learning_rate * factors[steps],
                self.rng,
                settings.solver,
                settings.dropout,
                settings.max_shift,
            )
            for steps in paced(len(progress), self.objective.step_work(settings.batch_size))
        ]
        return np.concatenate(losses)

    def _next_pass(self, number: int, end: int) -> int:
        """Skip the passes that are overdue, but end warm-up only in a run that was to end it."""
        due = self._turns.caught_up(number)
        return min(due, max(self.n_warm - (end < self.n_warm), number)) if self._warm_up else due

    def _diverged(self) -> ValueError:
        return ValueError(
            f"Training diverged by pass {self.passes + 1}. Lower learning_rate_init (now "
            f"{self.settings.learning_rate:g}), or use scaling='auto'."
        )

    def check_result(self) -> None:
        """Raise ValueError if the network fits far worse than one with no weights at all."""
        whole, weights = self.objective, self.state.weights
        sample = whole.on_rows(whole.data.at_most(128))
        # A fitted noise can hide any error from the loss. But a log link's squared error is wild.
        score = int(not whole.likelihood.classifies and whole.likelihood.support is REALS)
        fitted, blank = (sample.evaluate(vector)[score] for vector in (weights, 0 * weights))
        if not fitted < blank + 4 * abs(blank) + 1:
            raise self._diverged()

    def _record(self, losses: list[np.ndarray]) -> None:
        means = np.array([of_pass.mean() for of_pass in losses])
        # Scaled data needs no weight of more than a few tens.
        if not (np.isfinite(means).all() and self.state.weights.abs().max() < 1e3):
            raise self._diverged()
        self.history["loss"] += means.tolist()
        self.history["hidden_layer_sizes"] += [self.architecture.hidden] * len(means)
        self.bar.set_postfix(loss=means[-1], units=self.architecture.hidden, refresh=False)
        self.bar.update(len(means))
        if self.validation is not None:
            self._validate(self.validation)

    def _validate(self, validation: Objective) -> None:
        # The noise is held at its first value. As fitted, it follows the training
        # residuals down, and would make a network that still improves look worse.
        noise = torch.zeros_like(self.architecture.noise(self.state.weights))
        loss, error = validation.evaluate(self.state.weights, noise)
        self.history["validation_loss"].append(loss)
        self.history["validation_error"].append(error)
        if self.settings.patience is None:
            return
        self._stalled = 0 if loss < self._best_loss - self.settings.tol else self._stalled + 1
        if loss < self._best_loss:
            self.best, self._best_loss = self.snapshot(), loss

    def finish(self) -> None:
        """Make the remaining passes. With early stopping, go back to the best network."""
        self.run(self.settings.n_passes - self.passes)
        if self.best is not None:
            self.adopt(self.best)
