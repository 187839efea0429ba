"""The method of growing and fixed networks: an optimiser, then error bars."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._data.rows import Rows
from .._engines.choice import Engine, Load, choose_engine, kernels_suit
from .._engines.clock import time_share
from .._engines.devices import tensor
from .._engines.parallel import side_by_side
from .._engines.progress import progress
from .._engines.warnings import warn
from .._fit.holdout import HoldOut
from .._fit.problem import Problem, Solution, resolve
from .._network.architecture import Architecture
from .._network.objective import Objective
from .._network.optimiser import Descent
from .._predictive.calibration import MAX_ROWS
from . import defaults
from .error_bars import with_error_bars
from .growth import Decision, Growth, Rule, as_arrays
from .laplace import fits_in_full
from .posterior import LaplacePosterior
from .pruning import without_dead_units
from .training import OptimiserSettings, Snapshot, Trainer

TRAINING_TIME = 0.9  # of that until a deadline. The rest is for the curvature.
STALLED = 0.5  # nats a row above the network's own loss, at which a refit needs growth after all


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
    suits_tables: bool  # whether a table gets its own layers, passes and penalty on inputs
    suits_images: bool  # whether images get their own layers
    max_shift: int | str

    def _on_table(self, problem: Problem) -> bool:
        return self.suits_tables and problem.is_table

    def _first_filters(self, problem: Problem) -> np.ndarray:
        assert self.image_shape
        factor = problem.scaled_width(1)
        return np.round(factor * defaults.first_filters(self.image_shape[1:])).astype(int)

    def _rule(self, problem: Problem, rule: Rule) -> Rule:
        """Return the rule of growth, with a limit for each automatic convolution."""
        if not self.suits_images:
            return rule
        return replace(rule, max_units=np.minimum(2 * self._first_filters(problem), rule.max_units))

    def _architecture(self, problem: Problem) -> Architecture:
        likelihood = problem.likelihood
        n_inputs, *sides = self.image_shape or (problem.data.X.shape[1],)
        hidden, activation = self.hidden, self.activation or "relu"
        if self._on_table(problem) and self.rule:
            width = round(problem.scaled_width(defaults.first_width(len(problem.data))))
            hidden = (min(width, int(self.rule.max_units)),) * 2
            activation = self.activation or ("relu" if problem.has_corners else "silu")
        if self.suits_images and self.rule:
            hidden = tuple(np.minimum(self._first_filters(problem), self.rule.max_units).tolist())
        sizes, image = (n_inputs, *hidden, likelihood.n_outputs), tuple(sides) or None
        return Architecture(sizes, activation, likelihood.n_noise, image)  # type: ignore[arg-type]

    def _grown(self, network: Architecture, width: int) -> Architecture:
        """Return the network once each layer has had the chance to reach a width."""
        if self.rule is None or self.rule.name == "none":
            return network
        hidden = (max(size, min(int(self.rule.max_units), width)) for size in network.hidden)
        return replace(network, sizes=(network.sizes[0], *hidden, network.sizes[-1]))

    def _max_shift(self, image: tuple[int, int] | None) -> int:
        side = min(image or (1,))
        return min(resolve(self.max_shift, int(defaults.SHIFT_SHARE * side)), side - 1)

    def _settings(self, problem: Problem, first: Architecture) -> tuple[OptimiserSettings, Engine]:
        """Settle every "auto", to suit the network that a fit is likely to end with."""
        data, is_table = problem.data, self._on_table(problem)
        n_rows, network = len(data), self._grown(first, 32 if first.image else 64)
        batch_size = resolve(self.batch_size, defaults.batch_size(n_rows))
        grows, table_work = self.rule is not None, first.work if is_table else None
        automatic = defaults.n_passes(n_rows, batch_size, network.work, grows, table_work)
        automatic = defaults.image_passes(n_rows, batch_size) if first.image else automatic
        # There are no members here, so the passes take their part of the effort too.
        n_passes = resolve(self.max_iter, problem.scaled_steps(automatic * problem.effort**0.5))
        stops = resolve(self.early_stopping, problem.validation is not None)
        alpha = defaults.alpha(data.X.shape[1], problem.likelihood.classifies, self.solver)
        settings = OptimiserSettings(
            n_passes,
            batch_size,
            self.solver,
            resolve(self.learning_rate_init, defaults.learning_rate(network, self.solver)),
            self.learning_rate == "cosine",
            resolve(self.alpha, alpha),
            self.dropout,
            self.group_lasso,
            resolve(self.n_iter_no_change, max(n_passes // 4, 10)) if stops else None,
            self.tol,
            defaults.input_lasso(n_rows * data.X.shape[1], problem.unexplained) * is_table,
            self._max_shift(first.image),
        )
        # Units must pay their charge, so a layer rarely outgrows the root of the rows.
        has_kernel = kernels_suit(self._grown(first, math.isqrt(n_rows)), data.X)
        load = Load(
            data.X,
            n_passes * n_rows * first.gradient_work,
            network.training_floats(min(batch_size, n_rows)),
            f"A network of {network.n_weights:,} weights",
            "Use narrower layers, a smaller batch_size, or less effort.",
        )
        return settings, choose_engine(self.device, has_kernel and self.solver != "muon", load)

    def _plan(self, problem: Problem, network: Architecture, stops: bool) -> HoldOut:
        if stops:
            plan = HoldOut.one_split(problem, self.validation_fraction)
            if not plan.held:
                warn("early_stopping was ignored: too few distinct rows or groups to hold any out.")
            return plan
        if not self.error_bars:
            return HoldOut.nothing(problem, 1)
        cheap = not network.image and network.n_weights <= defaults.REFITTED_WEIGHTS
        if problem.cv is not None or (cheap and len(problem.data) < defaults.REFITTED_ROWS):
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
            decisions = (
                [] if self.rule is None else Growth(trainer, self._rule(problem, self.rule)).run()
            )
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

    def _refits(
        self,
        problem: Problem,
        settings: OptimiserSettings,
        engine: Engine,
        final: Trainer,
        folds: list[np.ndarray],
    ) -> list[Trainer]:
        """Repeat a fit on some folds.

        A refit must fit as closely as the network does, and have its kind of error bars. If it does
        at the first widths, it saves the time of growing and pruning.
        """
        first, last = self._architecture(problem), final.architecture
        kinds = {fits_in_full(network, problem.likelihood) for network in (first, last)}
        method = replace(self, activation=last.activation)

        def train(run: Run, rng: np.random.Generator, label: str) -> Trainer:
            if self.rule and last.work <= first.work and len(kinds) == 1:
                refit, _ = replace(method, rule=None)._train(
                    problem, settings, engine, run, rng, label
                )
                if refit.history["loss"][-1] < final.history["loss"][-1] + STALLED:
                    return refit
                run = run._replace(start=refit.snapshot())
            return method._train(problem, settings, engine, run, rng, label)[0]

        runs = [Run(method._start(problem, engine, None), problem.data.take(r)) for r in folds]
        return side_by_side(train, runs, problem.rng, "error bars", 1, True)

    def fit(self, problem: Problem, start: Solution | None) -> Solution:
        first, data = self._architecture(problem), problem.data
        settings, engine = self._settings(problem, first)
        if start is not None:
            seed = [problem.split_seed, start.report["n_iter_"]]
            problem = replace(problem, rng=np.random.default_rng(seed))
        plan = self._plan(problem, first, settings.patience is not None)
        watches = plan.held and (settings.patience is not None or problem.validation is not None)
        *folds, last = plan.training
        run = Run(
            self._start(problem, engine, start), data.take(last), plan.held[0] if watches else None
        )
        with time_share(TRAINING_TIME * len(last) / sum(map(len, plan.training))):
            trainer, decisions = self._train(
                problem, settings, engine, run, problem.rng.spawn(1)[0], "training"
            )
        report = self._report(trainer, decisions, start)
        if not self.error_bars:
            return Solution(
                LaplacePosterior.exact(trainer.snapshot(), problem.likelihood, self.solver),
                None,
                report,
            )
        settings = replace(settings, n_passes=report["n_iter_"], patience=None)
        with time_share(TRAINING_TIME):
            refits = self._refits(problem, settings, engine, trainer, folds)
        posteriors = with_error_bars(problem.likelihood, [*refits, trainer])
        fold_models = plan.fold_models_of(lambda numbers: posteriors[numbers[0]])
        return Solution(posteriors[-1].compact(), plan.fallback(), report, fold_models)
