"""The parameters that the sampling estimators share, and what "auto" means for each."""

from typing import Any, ClassVar

import numpy as np

from .._engines.devices import choose_device, require_memory
from .._estimator.base import Estimator
from .._estimator.parameters import (
    ACTIVATION,
    BOOL,
    HIDDEN_LAYER_SIZES,
    N_JOBS,
    NON_NEGATIVE,
    POSITIVE,
    Parameter,
    instance,
    integer,
    resolve,
    widths,
    with_parameters,
)
from .._network.architecture import Architecture
from .._problem import Problem
from . import diagnostics
from .chains import ChainSettings
from .prior import ENOUGH_ROWS, Prior

MAX_STORED = 5e7  # numbers in all draws together, at "auto"
START_SHARE, WARMUP_SHARE = 0.3, 0.7  # of the steps after warm-up
# An optimiser leaves a network fitted to its rows' noise, and a chain is slow to undo that.
# So warm-up starts hot. This fades in as the prior's own guard for few rows ends.
MELTING_HEAT, MELTED_ROWS = 1.75, (ENOUGH_ROWS, 2 * ENOUGH_ROWS)


@with_parameters
class SamplerParameters(Estimator):
    """Turns a sampler's parameters into settings for a problem."""

    hidden_layer_sizes: Any  # each estimator has its own default
    activation: str = "silu"
    alpha: float | str = "auto"
    temperature: float = 1.0
    step_size: float | str = "auto"
    precondition: bool = True
    n_chains: int = 4
    n_warmup: int | str = "auto"
    max_draws: int | str = "auto"
    initial_weights: Any = None
    n_jobs: int | None = None

    _parameters: ClassVar = {
        "hidden_layer_sizes": HIDDEN_LAYER_SIZES,
        "activation": ACTIVATION,
        "alpha": Parameter(
            "The precision of the Gaussian prior on every weight and bias. 'auto' infers "
            "one for each input, each layer and each output.",
            POSITIVE,
            "auto",
        ),
        "temperature": Parameter(
            "The chains target the prior times the likelihood to the power 1 / T. 1 is "
            "Bayes. 0 is descent on the likelihood, with the noise and the prior's scales "
            "frozen, which only uncorrected Langevin can do.",
            NON_NEGATIVE,
        ),
        "step_size": Parameter(
            "The step of the dynamics. 'auto' is tuned in warm-up, then frozen.", POSITIVE, "auto"
        ),
        "precondition": Parameter(
            "Whether each parameter's step is divided by the root of its curvature, as "
            "measured in warm-up.",
            BOOL,
        ),
        "n_chains": Parameter("The number of chains, each from its own optimiser run.", integer(1)),
        "n_warmup": Parameter(
            "Transitions per chain that tune the sampler and are thrown away.", integer(0), "auto"
        ),
        "max_iter": Parameter(
            "Transitions per chain after warm-up. 'auto' depends on the data and the network.",
            integer(1),
            "auto",
        ),
        "max_draws": Parameter(
            "The most draws that a chain keeps, evenly spaced. 'auto' is 32, more for a "
            "linear model and fewer for a large one.",
            integer(1),
            "auto",
        ),
        "initial_weights": Parameter(
            "Where every chain starts, in place of an optimiser run: for each layer, an "
            "array (inputs + 1, units) whose last row is the biases, in scaled units.",
            instance("list of arrays", list, tuple),
            None,
        ),
        "n_jobs": N_JOBS,
    }

    def _hidden(self, n_rows: float = np.inf) -> tuple[int, ...]:
        """Return the widths for so many rows."""
        return widths(self.hidden_layer_sizes)

    def _mutes_columns(self, X: Any) -> bool:
        # The user's weights are for every column.
        return self.initial_weights is None and super()._mutes_columns(X)

    def _moves(self, problem: Problem, network: Architecture) -> dict[str, Any]:
        """Return the dynamics, batch size and automatic number of transitions."""
        raise NotImplementedError

    def _fixed_noise(self, problem: Problem) -> np.ndarray | None:
        std = resolve(getattr(self, "noise_std", "auto"), None)
        return None if std is None else problem.likelihood.known_noise(std / problem.target_scale)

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
        likelihood, data = problem.likelihood, problem.data
        sizes = (data.X.shape[1], *self._hidden(data.total_weight), likelihood.n_outputs)
        network = Architecture(sizes, self.activation, likelihood.n_noise)
        moves = self._moves(problem, network)
        if self.temperature == 0 and moves["dynamics"] in ("hamiltonian", "microcanonical"):
            raise ValueError(
                "temperature=0 needs uncorrected overdamped or underdamped Langevin: a "
                "Metropolis step or microcanonical motion divides by it. Use temperature > 0."
            )
        n_transitions = resolve(self.max_iter, moves.pop("n_transitions"))
        affordable = max(int(MAX_STORED / (self.n_chains * network.size)), diagnostics.MIN_DRAWS)
        n_draws = min(
            resolve(self.max_draws, min(32 if network.hidden else 128, affordable)), n_transitions
        )
        work = 3 * network.work * moves["batch_size"] * self.n_chains
        device = choose_device(self.device, work)
        require_memory(
            self.n_chains * network.size * (3 * n_draws + 80),
            device,
            f"Sampling {self.n_chains} chains with {n_draws:,} draws of {network.size:,} weights",
            "Reduce hidden_layer_sizes, n_chains or max_draws.",
        )
        melts = network.hidden and self.initial_weights is None
        heat = MELTING_HEAT if melts and moves["dynamics"] != "hamiltonian" else 1
        return ChainSettings(
            network=network,
            likelihood=likelihood,
            temperature=float(self.temperature),
            first_heat=float(np.interp(data.total_weight, MELTED_ROWS, [1, heat])),
            step_size=resolve(self.step_size, None),
            precondition=bool(self.precondition),
            n_start=int(np.clip(START_SHARE * n_transitions * moves["n_leapfrog"], 200, 20_000)),
            n_warmup=resolve(self.n_warmup, int(WARMUP_SHARE * n_transitions)),
            n_transitions=n_transitions,
            n_draws=n_draws,
            prior=Prior(network, resolve(self.alpha, None), data, likelihood, device),
            fixed_noise=self._fixed_noise(problem),
            initial_weights=self._initial_weights(network),
            device=device,
            verbose=self.verbose,
            **moves,
        )
