"""The sampling estimators."""

from typing import Any, ClassVar

import numpy as np

from .._estimator.classifier import Classifier
from .._estimator.parameters import (
    BOOL,
    HIDDEN_LAYER_SIZES,
    POSITIVE,
    SIZES,
    Parameter,
    integer,
    resolve,
    widths,
    with_parameters,
)
from .._estimator.regressor import Regressor
from .._likelihoods import Likelihood
from .._network.architecture import Architecture
from .._predictive.calibration import for_draws
from .._problem import Problem
from .family import Sampling
from .prior import ENOUGH_ROWS

STEPS = 16_000  # per chain on 1,000 rows; they grow as the root of the rows
MAX_WORK = 1.5e8  # steps times weights
# A network's batch is a fifth of the rows, within these bounds. Batch noise heats a chain,
# which blurs the fit to many rows, but guards a few against overconfidence.
BATCH_SHARE, SMALL_BATCH, LARGE_BATCH = 0.2, 64, 128
# About as many weights. Depth fits better, but on few rows it only widens the intervals.
SHALLOW, DEEP = (32, 32), (24, 24, 24)


def _full_batch(
    model: Sampling, problem: Problem, network: Architecture, n_leapfrog: int
) -> dict[str, Any]:
    """Return the moves of a sampler with a Metropolis step."""
    n_rows = len(problem.data)
    if resolve(model.batch_size, n_rows) < n_rows:
        raise ValueError(
            f"A Metropolis step needs all {n_rows} rows, but batch_size={model.batch_size}. "
            "Use batch_size='auto', or uncorrected Langevin."
        )
    n_gradients = np.clip(2e9 / (n_rows * network.work), 1000, 4000)
    return {
        "dynamics": "hamiltonian",
        "n_leapfrog": n_leapfrog,
        "noise_through_activation": False,
        "batch_size": n_rows,
        "n_transitions": max(int(n_gradients / n_leapfrog), 50),
    }


@with_parameters
class _Langevin(Sampling):
    dynamics: str = "underdamped"
    metropolis: bool = False
    noise_through_activation: bool = False

    _parameters: ClassVar = {
        "dynamics": Parameter(
            "'overdamped' is the thesis's Langevin sampler. The others have momentum, and "
            "explore much faster.",
            "underdamped",
            "overdamped",
            "microcanonical",
        ),
        "metropolis": Parameter(
            "Whether to correct overdamped steps by a Metropolis test, on all rows.", BOOL
        ),
        "noise_through_activation": Parameter(
            "Whether uncorrected overdamped steps pass their noise through the activation, "
            "as in section 2.3.1 of the thesis. This does not sample the posterior.",
            BOOL,
        ),
    }

    def _moves(self, problem: Problem, network: Architecture) -> dict[str, Any]:
        variants = [
            name for name in ("metropolis", "noise_through_activation") if getattr(self, name)
        ]
        if variants and self.dynamics != "overdamped":
            raise ValueError(
                f"{variants[0]}=True needs dynamics='overdamped'; got {self.dynamics!r}."
            )
        if len(variants) == 2:
            raise ValueError("metropolis and noise_through_activation cannot both be True.")
        if self.metropolis:
            return _full_batch(self, problem, network, n_leapfrog=1)
        n_rows = len(problem.data)
        largest = LARGE_BATCH if network.hidden else SMALL_BATCH
        automatic = int(np.clip(np.ceil(BATCH_SHARE * n_rows), SMALL_BATCH, largest))
        batch_size = min(resolve(self.batch_size, automatic), n_rows)
        steps = STEPS * np.clip(n_rows / 1000, 0.01, 16) ** 0.5
        if not network.hidden:
            # Steps are cheap, and so short that a fresh draw takes several passes.
            steps = np.clip(400 * n_rows / batch_size, 4000, 200_000)
        return {
            "dynamics": self.dynamics,
            "n_leapfrog": 1,
            "noise_through_activation": bool(self.noise_through_activation),
            "batch_size": batch_size,
            "n_transitions": int(min(steps, max(MAX_WORK / network.work, 1000))),
        }


@with_parameters
class _Hamiltonian(Sampling):
    hidden_layer_sizes: Any = (16, 16)
    n_leapfrog: int = 32

    _parameters: ClassVar = {
        "n_leapfrog": Parameter("The leapfrog steps in one transition.", integer(1)),
        "batch_size": Parameter(
            "Every step uses all rows, so a smaller number is an error.", integer(1), "auto"
        ),
    }

    def _moves(self, problem: Problem, network: Architecture) -> dict[str, Any]:
        return _full_batch(self, problem, network, int(self.n_leapfrog))


@with_parameters
class _SamplingRegressor(Sampling, Regressor):
    noise_std: float | str = "auto"

    _parameters: ClassVar = {
        "noise_std": Parameter(
            "The known std of Gaussian noise, in the target's units. 'auto' infers it.",
            POSITIVE,
            "auto",
        )
    }

    def _noise_varies(self) -> bool:
        return bool(self._hidden()) and self.noise_std == "auto"

    def _corrections(self, likelihood: Likelihood) -> np.ndarray | None:
        # A likelihood that the user names is reported as it is.
        automatic = self.likelihood == "auto" and self._noise_varies()
        return for_draws(likelihood) if automatic else None


@with_parameters
class LangevinMLPRegression(_Langevin, _SamplingRegressor):
    """The parameters and behaviour of ``sksva.LangevinMLPRegressor``."""

    hidden_layer_sizes: Any = "auto"

    _parameters: ClassVar = {
        "hidden_layer_sizes": Parameter(
            f"{HIDDEN_LAYER_SIZES.doc} 'auto' is {DEEP}, or {SHALLOW} below {ENOUGH_ROWS} rows "
            "(counted by their weights), or the widths of ``initial_weights``.",
            SIZES,
            "auto",
        )
    }

    def _hidden(self, n_rows: float = np.inf) -> tuple[int, ...]:
        automatic: Any = DEEP if n_rows >= ENOUGH_ROWS else SHALLOW
        if self.initial_weights is not None:  # their shapes are checked later
            automatic = [max(np.atleast_1d(w).shape[-1], 1) for w in self.initial_weights[:-1]]
        return widths(resolve(self.hidden_layer_sizes, automatic))


@with_parameters
class LangevinMLPClassification(_Langevin, Classifier):
    """The parameters and behaviour of ``sksva.LangevinMLPClassifier``."""

    hidden_layer_sizes: Any = (100,)


@with_parameters
class HamiltonianMLPRegression(_Hamiltonian, _SamplingRegressor):
    """The parameters and behaviour of ``sksva.HamiltonianMLPRegressor``."""


@with_parameters
class HamiltonianMLPClassification(_Hamiltonian, Classifier):
    """The parameters and behaviour of ``sksva.HamiltonianMLPClassifier``."""
