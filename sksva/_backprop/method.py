"""The method of growing and fixed networks: an optimiser, then error bars."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data.rows import Rows, spaced
from .._engines.choice import Engine, batch_growth, choose_engine, kernels_suit
from .._engines.devices import require_memory, tensor
from .._engines.parallel import side_by_side
from .._holdout import HoldOut
from .._network.architecture import Architecture
from .._network.objective import Objective
from .._network.optimiser import Descent
from .._network.trial import Errors
from .._predictive.calibration import MAX_ROWS
from .._problem import Problem, Solution, resolve
from .._progress import progress
from .._warnings import warn
from .error_bars import with_error_bars
from .growth import Decision, Growth, Rule, as_arrays
from .laplace import fits_in_full
from .posterior import LaplacePosterior
from .pruning import without_dead_units
from .training import OptimiserSettings, Snapshot, Trainer

STEPS = 12_000
RATE = 0.005
# On a table, each input pays so many nats for the norm of its weights. With that, many passes gain
# little on many inputs, so the multiply-adds of the first network's forward passes have a budget.
INPUT_LASSO, TABLE_WORK, TABLE_PASSES = 10.0, 5e8, 80
LASSO_CELLS = 100  # with fewer, the charge fades, or no input could pay it
# With fewer rows, a start can stall on calling them all noise, so the best of four is kept.
TINY_ROWS = 20
STALLED = 0.5  # nats a row above the network's own loss, at which a twin needs growth after all
MIN_TRIAL_ROWS, TRIAL_ROWS = 50, 3000  # on which a table's settings are tried
# If held-out errors exceed training ones by so much, in nats or the scaled target's units, the
# network does not grow, and these multiples of the charge are tried.
OVERFIT, FIRMER = 0.1, (2.0, 4.0, 9.0)
TABLE_ROWS = 250  # from which a table's noise may vary
# With fewer rows than this, none can be spared, so the error bars are cross-validated, unless
# the network has so many weights that refits cost too much.
FEW_ROWS, MAX_REFITTED_WEIGHTS = 5000, 100_000


class Run(NamedTuple):
    """A network to train: its start, its rows, and any rows to watch."""

    start: Snapshot
    rows: Rows
    watched: Rows | None = None


def _continued(old: dict[str, np.ndarray], new: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Join two histories. A pass without validation rows has no validation scores."""
    return {
        key: np.concatenate(
            [part.get(key, np.full(len(part["loss"]), np.nan)) for part in (old, new)]
        )
        for key in old | new
    }


@dataclass(frozen=True)
class Backprop:
    """A network fitted by an optimiser, which grows if it has a ``rule``."""

    hidden: tuple[int, ...]
    image_shape: tuple[int, ...] | None
    rule: Rule | None
    group_lasso: float
    activation: str | None  # None suits the layers
    alpha: float | str
    dropout: float
    solver: str
    learning_rate: str
    learning_rate_init: float | str
    early_stopping: bool | str
    validation_fraction: float
    n_iter_no_change: int | str
    tol: float
    error_bars: bool
    max_iter: int | str
    batch_size: int | str
    device: Any
    verbose: int
    input_lasso: float = 0.0  # with it, a table gets layers, passes and a prior of its own

    def _on_table(self, problem: Problem) -> bool:
        return bool(self.input_lasso) and problem.is_table

    def _architecture(self, problem: Problem) -> Architecture:
        likelihood = problem.likelihood
        n_inputs, *sides = self.image_shape or (problem.data.X.shape[1],)
        hidden, activation = self.hidden, self.activation or "relu"
        if self._on_table(problem) and self.rule:
            width = min(
                8 * round(np.clip(len(problem.data) ** 0.4 / 8, 3, 12)), self.rule.max_units
            )
            hidden, activation = (int(width),) * 2, self.activation or "silu"
        sizes, image = (n_inputs, *hidden, likelihood.n_outputs), tuple(sides) or None
        return Architecture(sizes, activation, likelihood.n_noise, image)  # type: ignore[arg-type]

    def _grown(self, network: Architecture, width: int) -> Architecture:
        """Return the network once each layer has had the chance to reach a width."""
        if self.rule is None or self.rule.name == "none":
            return network
        hidden = (max(size, min(int(self.rule.max_units), width)) for size in network.hidden)
        return replace(network, sizes=(network.sizes[0], *hidden, network.sizes[-1]))

    def _settings(self, problem: Problem, first: Architecture) -> tuple[OptimiserSettings, Engine]:
        """Settle every "auto", to suit the network that a fit is likely to end with."""
        data, effort = problem.data, 1.0 if self.rule is None else 2.0
        n_rows, network = len(data), self._grown(first, 32 if first.image else 64)
        usual = int(np.clip(2 ** round(math.log2(n_rows) / 2), 32, 128))
        batch_size = resolve(self.batch_size, usual * batch_growth(n_rows))
        steps = STEPS * effort * min(n_rows / 1000, 1) ** 0.5
        automatic = np.clip(steps / math.ceil(n_rows / batch_size), 40 * effort, 2000)
        # A wide network fits in fewer passes, and each costs more.
        automatic = min(automatic, max(2e11 / (network.work * n_rows), 20))
        if self._on_table(problem):
            automatic = min(automatic, max(TABLE_WORK / (first.work * n_rows), TABLE_PASSES))
        n_passes = resolve(self.max_iter, int(automatic))
        fan_in = max(min(rows, 1000) for rows, _ in network.shapes)
        stops = resolve(self.early_stopping, problem.validation is not None)
        # With more inputs, each weight needs to do less. A classifier's weights must
        # also make its logits large, where a regressor's need only reach the target.
        alpha = min(0.6 * data.X.shape[1], 10.0) / (4 if problem.likelihood.classifies else 1)
        settings = OptimiserSettings(
            n_passes,
            batch_size,
            self.solver,
            resolve(self.learning_rate_init, RATE * min(200 / fan_in, 1)),
            self.learning_rate == "cosine",
            resolve(self.alpha, alpha),
            self.dropout,
            self.group_lasso,
            resolve(self.n_iter_no_change, max(n_passes // 4, 10)) if stops else None,
            self.tol,
            self.input_lasso
            * min(n_rows * data.X.shape[1] / LASSO_CELLS, 1) ** 2
            * self._on_table(problem),
        )
        # Units must pay their charge, so a layer rarely outgrows the root of the rows.
        has_kernel = kernels_suit(self._grown(first, math.isqrt(n_rows)), data.X)
        engine = choose_engine(self.device, 3 * network.work * batch_size, has_kernel)
        what = f"A network of {first.n_weights:,} weights"
        require_memory(8 * first.size, engine.device, what, "Use narrower layers.")
        return settings, engine

    def _plan(self, problem: Problem, network: Architecture, stops: bool) -> HoldOut:
        if stops:
            plan = HoldOut.one_split(problem, self.validation_fraction)
            if not plan.held:
                warn("early_stopping was ignored: too few distinct rows or groups to hold any out.")
            return plan
        if not self.error_bars:
            return HoldOut.nothing(problem, 1)
        cheap = not network.image and network.n_weights <= MAX_REFITTED_WEIGHTS
        if problem.cv is not None or (cheap and len(problem.data) < FEW_ROWS):
            return HoldOut.refits(problem)
        return HoldOut.one_split(
            problem, min(self.validation_fraction, MAX_ROWS / 2 / len(problem.data))
        )

    def _train(
        self,
        problem: Problem,
        settings: OptimiserSettings,
        engine: Engine,
        run: Run,
        rng: np.random.Generator,
        label: str,
    ) -> tuple[Trainer, list[Decision]]:
        objective = Objective(run.start.architecture, problem.likelihood, run.rows, engine)
        watched = None if run.watched is None else objective.on_rows(run.watched)
        with progress(self.verbose, settings.n_passes, label, "pass") as bar:
            trainer = Trainer(objective, watched, run.start.state, settings, rng, bar)
            if not run.start.state.steps:
                trainer.begin_simply()
            decisions = [] if self.rule is None else Growth(trainer, self.rule).run()
            trainer.finish()
            if self.group_lasso:
                trainer.adopt(without_dead_units(trainer.snapshot()))
        trainer.check_result()
        return trainer, decisions

    def _report(
        self, trainer: Trainer, decisions: list[Decision], start: Solution | None
    ) -> dict[str, Any]:
        network, before = trainer.architecture, {} if start is None else start.report
        history = {key: np.array(values) for key, values in trainer.history.items()}
        history = _continued(before["history_"], history) if before else history
        report = {
            "hidden_layer_sizes_": network.hidden,
            "n_parameters_": network.n_weights,
            "history_": history,
            "n_iter_": len(history["loss"]),
        }
        if self.rule is None:
            return report
        growth = as_arrays(decisions, len(network.hidden))
        if before:
            growth["iteration"] += before["n_iter_"]
            growth = {
                k: np.concatenate([before["growth_history_"][k], v]) for k, v in growth.items()
            }
        return report | {"growth_history_": growth}

    def _start(self, problem: Problem, engine: Engine, start: Solution | None) -> Snapshot:
        if start is not None:
            assert isinstance(start.posterior, LaplacePosterior)
            return start.posterior.snapshot(engine.device, problem.data.X.shape[1], self.solver)
        network = self._architecture(problem)
        return Snapshot(network, Descent.start(tensor(network.initial(problem.rng), engine.device)))

    def _twins(
        self,
        problem: Problem,
        settings: OptimiserSettings,
        engine: Engine,
        final: Trainer,
        folds: list[np.ndarray],
    ) -> list[Trainer]:
        """Repeat a fit on some folds.

        A twin must fit as closely as the network does, and have its kind of error bars. If it does
        at the first widths, it saves the time of growing and pruning.
        """
        first, last = self._architecture(problem), final.architecture
        kinds = {fits_in_full(network, problem.likelihood) for network in (first, last)}
        method = replace(self, activation=last.activation)

        def train(run: Run, rng: np.random.Generator, label: str) -> Trainer:
            if self.rule and last.work <= first.work and len(kinds) == 1:
                twin, _ = replace(method, rule=None)._train(
                    problem, settings, engine, run, rng, label
                )
                if twin.history["loss"][-1] < final.history["loss"][-1] + STALLED:
                    return twin
                run = run._replace(start=twin.snapshot())
            return method._train(problem, settings, engine, run, rng, label)[0]

        runs = [Run(method._start(problem, engine, None), problem.data.take(r)) for r in folds]
        return side_by_side(train, runs, problem.rng, "error bars", 1, True)

    def _tried(self, problem: Problem, is_new: bool) -> "Backprop":
        """Return the method with the charge on inputs, and the units, that held-out rows prefer."""
        width, sample = self._architecture(problem).hidden[0], spaced(len(problem.data), TRIAL_ROWS)
        groups = None if problem.groups is None else problem.groups[sample]
        problem = replace(
            problem, data=problem.data.take(sample), groups=groups, validation=None, cv=None
        )
        if not (plan := HoldOut.one_split(problem, 0.25)).held:
            return self
        rows, held = problem.data.take(plan.training[0]), plan.held[0]

        def trial(method: Backprop) -> Errors:
            method = replace(method, verbose=0, early_stopping=False)
            settings, engine = method._settings(problem, method._architecture(problem))
            run = Run(method._start(problem, engine, None), rows)
            trainer, _ = replace(method, rule=None)._train(
                problem, settings, engine, run, problem.rng, "trial"
            )
            return Errors.of(trainer.objective, trainer.state.weights, held)

        best, errors = self, trial(self)
        if (overfits := errors.gap > OVERFIT) and self.rule:  # new units would pay with noise
            best = replace(self, rule=replace(self.rule, max_units=width))
        for factor in FIRMER if overfits else ():
            other = trial(method := replace(best, input_lasso=factor * self.input_lasso))
            if other.held.mean() < errors.held.mean():
                best, errors = method, other
            if other.gap <= OVERFIT:
                break
        if is_new and self.activation is None:  # clean data and rules may want corners
            gains = errors.held - trial(cornered := replace(best, activation="relu")).held
            if gains.mean() > 2 * gains.std() / math.sqrt(len(gains)):
                return cornered
        return best

    def fit(self, problem: Problem, start: Solution | None) -> Solution:
        tries = self._on_table(problem) and len(problem.data) >= MIN_TRIAL_ROWS
        return (self._tried(problem, start is None) if tries else self)._fit(problem, start)

    def _fit(self, problem: Problem, start: Solution | None) -> Solution:
        first, data = self._architecture(problem), problem.data
        settings, engine = self._settings(problem, first)
        if start is not None:
            seed = [problem.split_seed, start.report["n_iter_"]]
            problem = replace(problem, rng=np.random.default_rng(seed))
        plan = self._plan(problem, first, settings.patience is not None)
        watches = plan.held and (settings.patience is not None or problem.validation is not None)
        *folds, own = plan.training
        run = Run(
            self._start(problem, engine, start), data.take(own), plan.held[0] if watches else None
        )
        runs = [run]
        if self._on_table(problem) and len(data) < TINY_ROWS and start is None:
            runs += [run._replace(start=self._start(problem, engine, None)) for _ in range(3)]
        train = partial(self._train, problem, settings, engine)
        trainer, decisions = min(
            side_by_side(train, runs, problem.rng, "training", 1, True),
            key=lambda trained: trained[0].history["loss"][-1],
        )
        report = self._report(trainer, decisions, start)
        if not self.error_bars:
            return Solution(
                LaplacePosterior.exact(trainer.snapshot(), problem.likelihood, self.solver),
                None,
                report,
            )
        settings = replace(settings, n_passes=report["n_iter_"], patience=None)
        twins = self._twins(problem, settings, engine, trainer, folds)
        posterior, corrections, judged = with_error_bars(plan, [*twins, trainer])
        return Solution(posterior, corrections, report, judged)
