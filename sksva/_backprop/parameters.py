"""The parameters that growing and fixed networks share, and what "auto" means for each."""

import math
from typing import ClassVar

import numpy as np
import torch

from .._engines.devices import choose_device, require_memory
from .._estimator.holdout import HoldingOut
from .._estimator.parameters import (
    ACTIVATION,
    BOOL,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    SHARE,
    Parameter,
    integer,
    resolve,
    with_parameters,
)
from .._network.architecture import Architecture
from .._problem import Problem
from .training import OptimiserSettings

STEPS = 12_000
RATE = 0.005


@with_parameters
class OptimiserParameters(HoldingOut):
    """Turns an optimiser's parameters into settings for a problem."""

    activation: str = "relu"
    alpha: float | str = "auto"
    dropout: float = 0.0
    solver: str = "adam"
    learning_rate: str = "cosine"
    learning_rate_init: float | str = "auto"
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    n_iter_no_change: int | str = "auto"
    tol: float = 1e-5
    warm_start: bool = False
    error_bars: bool = True

    _parameters: ClassVar = {
        "activation": ACTIVATION,
        "alpha": Parameter(
            "The precision of the weights' Gaussian prior: an L2 penalty that is added to "
            "the negative log-likelihood of all rows. 'auto' rises with the number of columns.",
            NON_NEGATIVE,
            "auto",
        ),
        "dropout": Parameter("The share of hidden outputs dropped in each step.", SHARE),
        "solver": Parameter(
            "Adam, or SGD with a momentum of 0.9 and its gradient's norm clipped at 5.",
            "adam",
            "sgd",
        ),
        "learning_rate": Parameter(
            "'cosine' holds the step size for half of the passes, then lowers it to zero.",
            "cosine",
            "constant",
        ),
        "learning_rate_init": Parameter(
            "The first step size. 'auto' is smaller for wider layers.", POSITIVE, "auto"
        ),
        "early_stopping": Parameter(
            "Whether to stop when the validation loss stalls, and keep the best network. "
            "'auto' does so if ``X_val`` is given.",
            BOOL,
            "auto",
        ),
        "validation_fraction": Parameter(
            "The share of rows held out for early stopping, or for the error bars of a large fit.",
            FRACTION,
        ),
        "n_iter_no_change": Parameter(
            "How many passes the validation loss may stall. 'auto' is a quarter of them, "
            "and at least 10.",
            integer(1),
            "auto",
        ),
        "tol": Parameter("The least fall in validation loss that is no stall.", NON_NEGATIVE),
        "warm_start": Parameter(
            "Whether ``fit`` goes on from the fitted network, with the same scaling.", BOOL
        ),
        "error_bars": Parameter(
            "False skips the Laplace approximation and its calibration, which is faster "
            "and trains on every row, but leaves only point predictions.",
            BOOL,
        ),
    }
    _effort: ClassVar[float] = 1.0

    def _expected(self, network: Architecture) -> Architecture:
        """Return the network that "auto" settings should suit."""
        return network

    def _auto_alpha(self, problem: Problem) -> float:
        # With more inputs, each weight needs to do less. A classifier's weights must
        # also make its logits large, where a regressor's need only reach the target.
        alpha = min(0.6 * problem.data.X.shape[1], 10.0)
        return alpha / 4 if problem.likelihood.classifies else alpha

    def _settings(self, problem: Problem, network: Architecture) -> OptimiserSettings:
        n_rows, network = len(problem.data), self._expected(network)
        batch_size = resolve(
            self.batch_size, int(np.clip(2 ** round(math.log2(n_rows) / 2), 32, 128))
        )
        steps = STEPS * self._effort * min(n_rows / 1000, 1) ** 0.5
        automatic = np.clip(steps / math.ceil(n_rows / batch_size), 40 * self._effort, 2000)
        # A wide network fits in fewer passes, and each costs more.
        automatic = min(automatic, max(2e11 / (network.work * n_rows), 20))
        n_passes = resolve(self.max_iter, int(automatic))
        fan_in = max(min(rows, 1000) for rows, _ in network.shapes)
        stops = resolve(self.early_stopping, problem.validation is not None)
        return OptimiserSettings(
            n_passes,
            batch_size,
            self.solver,
            resolve(self.learning_rate_init, RATE * min(200 / fan_in, 1)),
            self.learning_rate == "cosine",
            resolve(self.alpha, self._auto_alpha(problem)),
            self.dropout,
            getattr(self, "group_lasso", 0.0),
            resolve(self.n_iter_no_change, max(n_passes // 4, 10)) if stops else None,
            self.tol,
        )

    def _device(self, network: Architecture, settings: OptimiserSettings) -> torch.device:
        expected = self._expected(network)
        device = choose_device(self.device, 3 * expected.work * settings.batch_size)
        what = f"A network of {network.n_weights:,} weights"
        require_memory(8 * network.size, device, what, "Use narrower layers.")
        return device
