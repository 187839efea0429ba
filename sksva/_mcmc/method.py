"""The samplers' method: running chains, and checking them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._data.rows import Rows
from .._engines.choice import Load, choose_engine, kernels_suit
from .._engines.devices import CPU
from .._engines.parallel import side_by_side
from .._fit.holdout import HoldOut
from .._fit.problem import Problem, Solution, resolve
from .._network.architecture import Architecture
from . import defaults, diagnostics
from .chains import ChainSettings, Trace, run_chains
from .moves import Moves, Transitions
from .posterior import SampledPosterior
from .prior import Prior
from .rotation import principal_axes, rotated_rows, rotated_weights

DIAGNOSED_ROWS = 50


def _chain(
    settings: ChainSettings, data: Rows, rows: np.ndarray, rng: np.random.Generator, label: str
) -> Trace:
    return run_chains(settings, data.take(rows), 1, rng, label)


def _run(
    settings: ChainSettings,
    data: Rows,
    training: list[np.ndarray],
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Trace:
    """Run a chain on each set of rows: as a task for a kernel, or all in one tensor on PyTorch."""
    if settings.engine.compiled:
        traces = side_by_side(
            partial(_chain, settings, data), training, rng, "chains", n_jobs, True
        )
        return Trace(*(np.concatenate(parts) for parts in zip(*traces, strict=True)))
    folds = np.column_stack([np.bincount(rows, minlength=len(data)) > 0 for rows in training])
    data = data if folds.all() else replace(data, folds=folds)
    return run_chains(settings, data, len(training), rng.spawn(1)[0], "chains")


def _load(
    network: Architecture, data: Rows, moves: Transitions, n_chains: int, n_steps: int, n_draws: int
) -> Load:
    """Return what the chains ask of a device."""
    at_once = network.block_size if moves.dynamics == "hamiltonian" else moves.batch_size
    n_floats = network.size * (3 * n_draws + 80) + network.training_floats(min(at_once, len(data)))
    return Load(
        data.X,
        n_chains * n_steps * moves.batch_size * network.gradient_work,
        n_chains * n_floats,
        f"Sampling {n_chains:,} chains with {n_draws:,} draws of {network.size:,} weights",
        "Reduce effort, hidden_layer_sizes, n_chains or max_draws.",
    )


def _report(outputs: np.ndarray, trace: Trace) -> dict[str, Any]:
    return {
        "history_": {"loss": trace.loss, "prediction": outputs[..., 0].copy()},
        "diagnostics_": {
            "r_hat": diagnostics.r_hat(outputs),
            "ess": diagnostics.effective_sample_size(outputs),
            "acceptance": trace.acceptance,
            "divergences": trace.divergences,
            "step_size": trace.step_size,
        },
    }


@dataclass(frozen=True)
class Sampling:
    """Chains of Markov transitions, whose draws are the posterior."""

    hidden: tuple[int, ...] | None  # None suits the problem
    moves: Moves
    noise_std: float | str
    activation: str
    alpha: float | str
    temperature: float
    step_size: float | str
    precondition: bool
    n_chains: int | str
    n_warmup: int | str
    max_iter: int | str
    max_draws: int | str
    initial_weights: Any
    device: Any
    n_jobs: int | None
    verbose: int

    def _initial_weights(self, network: Architecture) -> np.ndarray | None:
        if self.initial_weights is None:
            return None
        layers = [np.asarray(layer, np.float32) for layer in self.initial_weights]
        shapes = [layer.shape for layer in layers]
        if shapes != network.shapes or not all(np.isfinite(layer).all() for layer in layers):
            raise ValueError(
                f"initial_weights must be finite arrays of shapes {network.shapes}, with the "
                f"biases as each last row; got shapes {shapes}. One draw of a fitted model is "
                "[layer[chain, draw] for layer in model.weights_]."
            )
        return np.concatenate([*map(np.ravel, layers), np.zeros(network.n_noise, np.float32)])

    def _n_chains(self, problem: Problem) -> int:
        return resolve(self.n_chains, problem.scaled_members(defaults.N_CHAINS))

    def _settings(self, problem: Problem) -> ChainSettings:
        """Settle every "auto"."""
        likelihood, data = problem.likelihood, problem.data
        hidden = defaults.hidden_layers(problem) if self.hidden is None else self.hidden
        sizes = (data.X.shape[1], *hidden, likelihood.n_outputs)
        network = Architecture(sizes, self.activation, likelihood.n_noise)
        moves = self.moves.transitions(len(data), network)
        if self.temperature == 0 and moves.dynamics in ("hamiltonian", "microcanonical"):
            raise ValueError(
                "temperature=0 needs uncorrected overdamped or underdamped Langevin: a "
                "Metropolis step or microcanonical motion divides by it. Use temperature > 0."
            )
        is_narrow = hidden and self.noise_std != "auto" and moves.dynamics == "underdamped"
        factor = defaults.known_noise_steps(data.total_weight) if is_narrow else 1
        n_transitions = resolve(self.max_iter, problem.scaled_steps(factor * moves.automatic_count))
        n_chains = self._n_chains(problem)
        automatic = defaults.n_draws(n_chains * network.size, bool(hidden), problem.is_table)
        n_draws = min(resolve(self.max_draws, automatic), n_transitions)
        n_steps = n_transitions * moves.n_leapfrog
        load = _load(network, data, moves, n_chains, n_steps, n_draws)
        engine = choose_engine(self.device, kernels_suit(network, data.X), load)
        std, alpha = resolve(self.noise_std, None), resolve(self.alpha, None)
        known = 1.0 if std is None else float(np.mean(std / problem.target_scale)) ** 2
        unexplained = min(problem.unexplained, known)
        is_free = hidden and self.initial_weights is None and moves.dynamics != "hamiltonian"
        # Under a log link steps are shorter, and would not undo a long optimiser's overfit.
        is_tuned = is_free and problem.is_table and not likelihood.exponential
        start_precision, n_start = 1.0, defaults.START_SHARE * n_steps
        if problem.is_table and alpha is None:
            start_precision, n_passes = defaults.table_start(
                data.total_weight, sizes[0], unexplained
            )
            if is_tuned:
                n_start = np.clip(n_passes * len(data) / moves.batch_size, n_start, n_steps)
        cools = is_tuned and moves.batch_size < len(data)
        return ChainSettings(
            network=network,
            likelihood=likelihood,
            dynamics=moves.dynamics,
            n_leapfrog=moves.n_leapfrog,
            noise_through_activation=moves.noise_through_activation,
            temperature=float(self.temperature),
            cooling=defaults.cooling(problem) if cools else 1.0,
            step_size=resolve(self.step_size, None),
            precondition=bool(self.precondition),
            batch_size=moves.batch_size,
            n_start=int(np.clip(n_start, defaults.LEAST_START, defaults.MOST_START)),
            n_warmup=resolve(self.n_warmup, int(defaults.WARMUP_SHARE * n_transitions)),
            n_transitions=n_transitions,
            n_draws=n_draws,
            prior=Prior(network, likelihood, alpha, data.total_weight, unexplained, engine.device),
            start_precision=start_precision,
            fixed_noise=None if std is None else likelihood.known_noise(std / problem.target_scale),
            initial_weights=self._initial_weights(network),
            engine=engine,
            verbose=self.verbose,
        )

    def fit(self, problem: Problem, start: Solution | None) -> Solution:
        settings, data = self._settings(problem), problem.data
        network, n_chains = settings.network, self._n_chains(problem)
        axes = principal_axes(network, data) if settings.precondition else None
        if axes is not None:
            data = rotated_rows(data, axes)
            if settings.initial_weights is not None:
                first = rotated_weights(network, settings.initial_weights, axes.T)
                settings = replace(settings, initial_weights=first)
        plan = HoldOut.members(problem, n_chains, problem.is_table and self.noise_std == "auto")
        trace = _run(settings, data, plan.training, problem.rng, self.n_jobs)
        draws = trace.draws if axes is None else rotated_weights(network, trace.draws, axes)

        def together(numbers: Any) -> SampledPosterior:
            posterior = SampledPosterior.of(network, problem.likelihood, draws[list(numbers)])
            return replace(posterior, single=problem.is_table)

        posterior = together(range(-n_chains, 0))
        trace = Trace(*(part[-n_chains:] for part in trace))
        outputs = posterior.of_rows(problem.data.at_most(DIAGNOSED_ROWS), CPU).mean
        outputs = outputs[..., : problem.likelihood.n_targets].reshape(*trace.loss.shape, -1)
        report = _report(outputs, trace)
        report["n_iter_"] = int(trace.n_transitions.min())
        found = []
        if settings.temperature > 0:  # an optimiser has nothing to mix
            linear, count = not network.hidden, report["n_iter_"]
            found = diagnostics.complaints(
                report["diagnostics_"], outputs, trace.loss, linear, count
            )
        return Solution(posterior, None, report, plan.fold_models_of(together), "; ".join(found))
