"""The samplers' method: running chains, and checking them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._engines.choice import choose_engine, kernels_suit
from .._engines.devices import CPU, require_memory
from .._engines.parallel import side_by_side
from .._holdout import HoldOut
from .._network.architecture import Architecture
from .._network.objective import Objective
from .._network.start import optimised_start
from .._network.trial import Errors
from .._predictive.calibration import for_draws
from .._problem import Problem, Solution, resolve
from . import diagnostics
from .chains import ChainSettings, Trace, run_chains
from .moves import Moves
from .noise import confusion
from .posterior import SampledPosterior
from .prior import ENOUGH_ROWS, Prior
from .rotation import principal_axes, rotated_rows, rotated_weights

MAX_STORED = 5e7  # numbers in all draws together, at "auto"
START_SHARE, WARMUP_SHARE = 0.3, 0.7  # of the steps after warm-up
# A table's optimiser may go on for so many, and for more if a simple model finds the target clean.
# Otherwise more would overfit past a chain's repair.
START_PASSES, CLEAN_FIRMNESS = 300, 0.2
# A chain recovers from a start that is too firm, but not from one that has memorised its rows,
# whose held-out errors exceed its own so many times over. So these factors on its prior are tried.
# Only on clean data do they make those errors so many times worse.
MEMORISED, FIRMER_STARTS, WORSE = 8.0, (5.0, 25.0), 1.5
# An optimiser leaves a network fitted to its rows' noise, and a chain is slow to undo that.
# So warm-up starts hot. This fades in as the prior's own guard for few rows ends.
MELTING_HEAT, MELTED_ROWS = 1.75, (ENOUGH_ROWS, 2 * ENOUGH_ROWS)
# The noise of small batches heats a chain, and more so the more rows they stand for. So on a table
# the noise that is added on purpose falls to these shares, at these numbers of rows.
COOLED_ROWS, COOLED = (500, 3000, 100_000), (1.0, 0.75, 0.4)
PLENTY = 20  # times the square of the rows for each input, if less: a wide table needs the heat
# Heat costs about half a nat for each weight that the rows determine, and where a line parts the
# classes that is all of the loss. So below this confusion the chains cool with it, to a limit.
SEPARABLE, COLDEST = 0.1, 0.1
KNOWN_NOISE_STEPS = 4  # times as many, on few rows: a small known noise makes a narrow valley
DIAGNOSED_ROWS = 50
GROWTH = 0.3  # the power of the rows at which automatic layers widen


def automatic_widths(problem: Problem) -> tuple[int, ...]:
    """Return the hidden layers for ``hidden_layer_sizes="auto"``."""
    n_rows, classifies = len(problem.data), problem.likelihood.classifies
    if classifies and not problem.is_table:
        return (100,)
    width = 4 * round(6 * np.clip(n_rows / 5000, 1, 20) ** GROWTH)
    # Depth fits a real target better, but on few rows it only widens the intervals.
    if classifies or problem.data.total_weight < ENOUGH_ROWS:
        return (width + 8,) * 2
    return (width,) * 3


def _separable_heat(problem: Problem) -> float:
    plan = HoldOut.one_split(replace(problem, validation=None, cv=None), 0.25)
    if not plan.held:
        return 1.0
    train = problem.data.take(plan.training[0]).at_most(3000)
    return float(np.clip(confusion(train, plan.held[0].at_most(3000)) / SEPARABLE, COLDEST, 1))


def _with_firm_start(problem: Problem, settings: ChainSettings) -> ChainSettings:
    """Hold the optimiser more firmly if it would memorise the rows, and then cool no chain."""
    plan = HoldOut.one_split(replace(problem, validation=None, cv=None), 0.25)
    if not plan.held:
        return settings
    rows, rng = problem.data.take(plan.training[0]), np.random.default_rng(problem.split_seed)
    objective = Objective(settings.network, settings.likelihood, rows, settings.engine)

    def trial(factor: float) -> Errors:
        alpha = factor * settings.start_precision
        weights = optimised_start(objective, 1, settings.n_start, settings.batch_size, rng, alpha)
        return Errors.of(objective, weights[0], plan.held[0])

    firm, errors = settings, trial(1.0)
    worst = WORSE * errors.held.mean()
    for factor in FIRMER_STARTS:
        if errors.gap < MEMORISED * errors.own or (errors := trial(factor)).held.mean() > worst:
            break
        firm = replace(settings, start_precision=factor * settings.start_precision, last_heat=1.0)
    return firm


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
    heavy_tails: bool
    noise_std: float | str
    activation: str
    alpha: float | str
    temperature: float
    step_size: float | str
    precondition: bool
    n_chains: int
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

    def _settings(self, problem: Problem) -> ChainSettings:
        """Settle every "auto"."""
        likelihood, data = problem.likelihood, problem.data
        hidden = automatic_widths(problem) if self.hidden is None else self.hidden
        sizes = (data.X.shape[1], *hidden, likelihood.n_outputs)
        network = Architecture(sizes, self.activation, likelihood.n_noise)
        moves = self.moves.transitions(len(data), network)
        if self.temperature == 0 and moves.dynamics in ("hamiltonian", "microcanonical"):
            raise ValueError(
                "temperature=0 needs uncorrected overdamped or underdamped Langevin: a "
                "Metropolis step or microcanonical motion divides by it. Use temperature > 0."
            )
        narrow = hidden and self.noise_std != "auto" and data.total_weight < ENOUGH_ROWS
        narrow = narrow and moves.dynamics == "underdamped"
        n_transitions = resolve(
            self.max_iter, moves.automatic_count * (KNOWN_NOISE_STEPS if narrow else 1)
        )
        affordable = max(int(MAX_STORED / (self.n_chains * network.size)), diagnostics.MIN_DRAWS)
        n_draws = min(
            resolve(self.max_draws, min(32 if hidden else 128, affordable)), n_transitions
        )
        work = 3 * network.work * moves.batch_size * self.n_chains
        engine = choose_engine(self.device, work, kernels_suit(network, data.X))
        require_memory(
            self.n_chains * network.size * (3 * n_draws + 80),
            engine.device,
            f"Sampling {self.n_chains} chains with {n_draws:,} draws of {network.size:,} weights",
            "Reduce hidden_layer_sizes, n_chains or max_draws.",
        )
        melts = hidden and self.initial_weights is None and moves.dynamics != "hamiltonian"
        std, rows = resolve(self.noise_std, None), min(data.total_weight, len(data))
        # Under a log link steps are shorter, and would not undo a long optimiser's overfit.
        on_table = melts and problem.is_table and rows >= ENOUGH_ROWS and not likelihood.exponential
        plenty = min(rows, PLENTY * (rows / sizes[0]) ** 2)
        cooled = np.interp(np.log(plenty), np.log(COOLED_ROWS), COOLED)
        if on_table and likelihood.classifies:
            cooled *= _separable_heat(problem)
        noise = None if std is None else float(np.mean(std / problem.target_scale))
        alpha = resolve(self.alpha, None)
        prior = Prior(network, alpha, data, likelihood, engine.device, problem.is_table, noise)
        n_passes = START_PASSES * max(CLEAN_FIRMNESS / (prior.firmness + 1e-9), 1) ** 2
        n_steps = n_transitions * moves.n_leapfrog
        longer = min(n_passes * len(data) / moves.batch_size, n_steps) * bool(
            on_table and alpha is None
        )
        settings = ChainSettings(
            network=network,
            likelihood=likelihood,
            dynamics=moves.dynamics,
            n_leapfrog=moves.n_leapfrog,
            noise_through_activation=moves.noise_through_activation,
            temperature=float(self.temperature),
            first_heat=float(
                np.interp(data.total_weight, MELTED_ROWS, [1, MELTING_HEAT if melts else 1])
            ),
            last_heat=float(cooled) if on_table and moves.batch_size < len(data) else 1.0,
            step_size=resolve(self.step_size, None),
            precondition=bool(self.precondition),
            batch_size=moves.batch_size,
            n_start=int(np.clip(max(START_SHARE * n_steps, longer), 200, 40_000)),
            n_warmup=resolve(self.n_warmup, int(WARMUP_SHARE * n_transitions)),
            n_transitions=n_transitions,
            n_draws=n_draws,
            prior=prior,
            start_precision=prior.start_precision,
            fixed_noise=None if std is None else likelihood.known_noise(std / problem.target_scale),
            initial_weights=self._initial_weights(network),
            engine=engine,
            verbose=self.verbose,
        )
        return _with_firm_start(problem, settings) if longer else settings

    def fit(self, problem: Problem, start: Solution | None) -> Solution:
        settings, data = self._settings(problem), problem.data
        network = settings.network
        axes = principal_axes(network, data) if settings.precondition else None
        if axes is not None:
            data = rotated_rows(data, axes)
            if settings.initial_weights is not None:
                first = rotated_weights(network, settings.initial_weights, axes.T)
                settings = replace(settings, initial_weights=first)
        # A kernel runs one chain, so each is a task. PyTorch runs all in one tensor.
        separate = settings.engine.compiled
        counts, n_jobs = ([1] * self.n_chains, self.n_jobs) if separate else ([self.n_chains], 1)
        run = partial(run_chains, settings, data)
        traces = side_by_side(run, counts, problem.rng, "chains", n_jobs, threads=True)
        trace = Trace(*(np.concatenate(parts) for parts in zip(*traces, strict=True)))
        draws = trace.draws if axes is None else rotated_weights(network, trace.draws, axes)
        posterior = SampledPosterior.of(network, problem.likelihood, draws)
        posterior = replace(posterior, single=problem.is_table)
        outputs = posterior.of_rows(problem.data.at_most(DIAGNOSED_ROWS), CPU).mean
        outputs = outputs[..., : problem.likelihood.n_targets].reshape(*trace.loss.shape, -1)
        report = _report(outputs, trace)
        report["n_iter_"] = settings.n_transitions
        found = []
        if settings.temperature > 0:  # an optimiser has nothing to mix
            linear, count = not network.hidden, settings.n_transitions
            found = diagnostics.complaints(
                report["diagnostics_"], outputs, trace.loss, linear, count
            )
        corrections = for_draws(problem.likelihood) if self.heavy_tails else None
        return Solution(posterior, corrections, report, complaint="; ".join(found))
