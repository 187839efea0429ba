"""Minimises summed loss + gamma * hidden units, objective 2.2 of the thesis.

See Sankarapandian (2018), section 2.2. Losses are negative log-likelihoods in nats, so
gamma does not depend on the target's units.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._engines.clock import is_cut, time_share
from .candidates import new_units
from .pruning import prune
from .surgery import with_units
from .training import Snapshot, Trainer

GROWING_SHARE = 0.5  # of the passes; the rest settle the weights
LAST_PRUNING = 0.8
N_ROUNDS = 7
PATIENCE = 2  # rejections in a row after which a layer gets no more proposals
PRUNING_ROWS = 10_000
PRUNING_TIME = 0.1  # of what is left until a deadline, for one layer
NOISE_UNITS = 4


@dataclass(frozen=True)
class Rule:
    """How a network grows. A ``step`` of None doubles a layer."""

    name: str
    gamma: float
    step: int | None
    decay: float
    max_units: Any  # an int, or an array with one for each layer
    prunes: bool


class Decision(NamedTuple):
    """One entry of ``growth_history_``."""

    iteration: int
    action: str
    layer: int
    units: int
    gain: float
    charge: float
    hidden_layer_sizes: tuple[int, ...]


def as_arrays(decisions: list[Decision], n_layers: int) -> dict[str, np.ndarray]:
    """Return decisions as a dict of arrays."""
    kinds = (np.int64, np.str_, np.int64, np.int64, np.float64, np.float64, np.int64)
    table: dict[str, Any] = {
        name: np.array([getattr(decision, name) for decision in decisions], kind)
        for name, kind in zip(Decision._fields, kinds, strict=True)
    }
    table["hidden_layer_sizes"] = table["hidden_layer_sizes"].reshape(len(decisions), n_layers)
    return table


class Growth:
    """Grows a trainer's network, and keeps a record of every decision."""

    def __init__(self, trainer: Trainer, rule: Rule) -> None:
        self.trainer, self.rule = trainer, rule
        self.decisions: list[Decision] = []
        self._rounds = 0
        self._rejections = np.zeros(len(trainer.architecture.hidden), np.int64)

    def _record(self, action: str, layer: int, units: int, gain: float, charge: float) -> None:
        sizes = self.trainer.architecture.hidden
        n_made = len(self.trainer.history["loss"])
        self.decisions.append(Decision(n_made, action, layer, units, gain, charge, sizes))

    def _train(self, n_passes: int) -> float:
        return self.trainer.run(n_passes) * self.trainer.objective.total_weight

    def _choose(self) -> tuple[int, int] | None:
        """Return a random layer that can grow, and by how many units (dM)."""
        rule, widths = self.rule, np.array(self.trainer.architecture.hidden)
        steps = np.maximum(widths, 4) if rule.step is None else rule.step
        steps = np.minimum(np.round(steps - rule.decay * self._rounds), rule.max_units - widths)
        self._rounds += 1
        open_layers = np.flatnonzero((steps > 0) & (self._rejections < PATIENCE))
        if not len(open_layers):
            return None
        layer = int(self.trainer.rng.choice(open_layers))
        return layer, int(steps[layer])

    def _add(self, layer: int, count: int) -> None:
        trainer = self.trainer
        incoming = new_units(trainer.objective, trainer.state.weights, layer, count, trainer.rng)
        trainer.adopt(with_units(Snapshot(trainer.architecture, trainer.state), layer, incoming))

    def _propose(self, end: int) -> None:
        """Add units and train. Keep them if they pay, or else roll back exactly."""
        trainer = self.trainer
        length = max(end // (N_ROUNDS * len(self._rejections)), 1)
        previous = self._train(length)
        while trainer.passes < end and not trainer.stopped and (choice := self._choose()):
            layer, count = choice
            before = trainer.snapshot()
            self._add(layer, count)
            current = self._train(length)
            gain, charge = previous - current, self.rule.gamma * count
            if gain > charge:
                previous, self._rejections[layer] = current, 0
            else:
                trainer.adopt(before)
                self._rejections[layer] += 1
            self._record("accept" if gain > charge else "reject", layer, count, gain, charge)

    def _threshold(self, end: int) -> None:
        """Run Algorithms 1 and 2: add units after any pass that gained more than gamma."""
        previous = self._train(1)
        while self.trainer.passes < end and not self.trainer.stopped:
            current = self._train(1)
            gain, previous = previous - current, current
            if (choice := self._choose()) is None:
                return
            if gain > self.rule.gamma:
                self._add(*choice)
            self._record(
                "accept" if gain > self.rule.gamma else "skip", *choice, gain, self.rule.gamma
            )

    def _prune(self) -> None:
        trainer, whole = self.trainer, self.trainer.objective
        # In a network that is short of time, a unit may be idle for lack of training.
        if not self.rule.prunes or trainer.stopped or is_cut():
            return
        objective = whole.on_rows(whole.data.at_most(PRUNING_ROWS))
        for layer, width in enumerate(trainer.architecture.hidden):
            with time_share(PRUNING_TIME):
                smaller, rise = prune(objective, trainer.snapshot(), layer, self.rule.gamma)
            removed = width - smaller.architecture.hidden[layer]
            if removed:
                trainer.adopt(smaller)
                self._record("remove", layer, removed, rise, self.rule.gamma * removed)

    def _make_room(self) -> None:
        """Add units for the noise once it may vary. Pruning removes those that are not needed."""
        self.trainer.run(self.trainer.n_warm - self.trainer.passes)
        for layer, width in enumerate(self.trainer.architecture.hidden):
            if count := min(NOISE_UNITS, self.rule.max_units - width):
                self._add(layer, count)
                self._record("accept", layer, count, 0.0, 0.0)

    def run(self) -> list[Decision]:
        """Make all of the trainer's passes, and return the decisions."""
        trainer, n_passes = self.trainer, self.trainer.settings.n_passes
        if self.rule.name != "none" and trainer.architecture.hidden:
            grow = self._propose if self.rule.name == "propose" else self._threshold
            # No proposal may roll back past the end of warm-up, where the outputs change.
            grow(min(math.ceil(GROWING_SHARE * n_passes), (trainer.n_warm or n_passes + 1) - 1))
            for share in (GROWING_SHARE + 0.1, LAST_PRUNING):
                if (
                    trainer.settings.input_lasso
                    and trainer.passes < trainer.n_warm <= share * n_passes
                ):
                    self._make_room()
                trainer.run(int(share * n_passes) - trainer.passes)
                self._prune()
        trainer.run(n_passes - trainer.passes)
        last = trainer.architecture
        trainer.finish()
        if trainer.architecture != last:
            self._record("restore", -1, 0, 0.0, 0.0)
        return self.decisions
