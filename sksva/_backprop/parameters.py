"""The parameters that growing and fixed networks share."""

from typing import ClassVar

from .._estimator.base import Estimator
from .._estimator.parameters import (
    ACTIVATION,
    BOOL,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    SHARE,
    Parameter,
    integer,
    with_parameters,
)

SOLVER = Parameter(
    "Adam; Muon, which suits wide and convolutional layers; or SGD with a momentum of 0.9 "
    "and its gradient's norm clipped at 5.",
    "adam",
    "muon",
    "sgd",
)


@with_parameters
class OptimiserParameters(Estimator):
    """An estimator whose network is fitted by an optimiser."""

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
            "the negative log-likelihood of all rows. 'auto' rises with the number of columns, "
            "and is lower for Muon, which also decays the weights itself.",
            NON_NEGATIVE,
            "auto",
        ),
        "dropout": Parameter("The share of hidden outputs dropped in each step.", SHARE),
        "solver": SOLVER,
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
    _attributes: ClassVar = {
        "hidden_layer_sizes_ : tuple of int": "The widths of the fitted network.",
        "n_parameters_ : int": "Its number of weights and biases.",
        "history_ : dict of ndarray": "For each pass: 'loss', the mean negative "
        "log-likelihood of the scaled rows, and 'hidden_layer_sizes'. With early stopping "
        "or ``X_val``, also 'validation_loss', at a fixed noise level, and "
        "'validation_error', the error rate or scaled mean squared error.",
    }
