"""The filtering estimators."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from .._estimator.base import Estimator
from .._estimator.parameters import (
    HIDDEN_LAYER_SIZES,
    N_JOBS,
    POSITIVE,
    SHARE,
    SIZES,
    Parameter,
    integer,
    widths,
    with_parameters,
)
from .._estimator.streaming import StreamingClassifier, StreamingRegressor
from .._fit.needs import Needs
from .._fit.problem import resolve
from .._likelihoods import Likelihood, Probit, Softmax, SoftmaxLogBound
from .defaults import NARROW, WIDE, WIDENING_ROWS
from .method import Filtering


@with_parameters
class _Filter(Estimator):
    hidden_layer_sizes: Any = (50,)
    n_members: int | str = "auto"
    n_jobs: int | None = None

    _parameters: ClassVar = {
        "hidden_layer_sizes": HIDDEN_LAYER_SIZES,
        "n_members": Parameter(
            "The number of filters. Each leaves out a fold of the rows, on which the error "
            "bars are calibrated; but a single one that forgets nothing is the published "
            "algorithm, on all rows. 'auto' is 6, and fewer for a large model.",
            integer(1),
            "auto",
        ),
        "batch_size": Parameter(
            "The most rows in one update. 1 is exact filtering, which is compiled on the "
            "CPU. 'auto' is 1 unless the layers are wide or ``device`` names a GPU.",
            integer(1),
            "auto",
        ),
        "n_jobs": N_JOBS,
    }
    _attributes: ClassVar = {
        "n_members_ : int": "The number of filters.",
        "log_marginal_likelihood_value_ : float": "The first pass's sum of ln Z, in the "
        "user's units, averaged over members and scaled up to all rows. "
        "``partial_fit`` adds to it. The first pass of ``fit`` holds input-dependent noise "
        "constant, unless ``forgetting=0``.",
        "history_ : dict of ndarray": "For each pass of ``fit``, 'log_evidence' is the "
        "mean ln Z of a row before its update. With ``X_val``, 'validation_error' is the "
        "members' mean error rate, or their mean squared error on scaled targets.",
    }

    def _hidden(self) -> tuple[int, ...]:
        return widths(resolve(self.hidden_layer_sizes, NARROW))

    def _needs(self) -> Needs:
        is_network = bool(self._hidden())  # and the likelihood is as published
        return Needs(self.scaling, is_network, chooses_likelihood=False)

    def _filtering(self, activation: str, weights: str, **more: Any) -> Filtering:
        settings = {"forgetting": 0.0, "half_life": None} | more
        hidden = None if isinstance(self.hidden_layer_sizes, str) else self._hidden()
        return self._build(
            Filtering, hidden=hidden, activation=activation, weights=weights, **settings
        )


@with_parameters
class _PBP(_Filter):
    hidden_layer_sizes: Any = "auto"
    forgetting: float = 0.3
    half_life: float | None = None

    _fits_parts: ClassVar[bool] = True

    _parameters: ClassVar = {
        "hidden_layer_sizes": Parameter(
            f"{HIDDEN_LAYER_SIZES.doc} 'auto' is two layers of {NARROW}, which widen to {WIDE} by "
            f"{WIDENING_ROWS[1]:,} rows. A classifier of words or pixels has the wide ones.",
            SIZES,
            "auto",
        ),
        "forgetting": Parameter(
            "The share of evidence dropped between passes, so that the rows do not count "
            "many times over. 0 gives the published start, prior and passes.",
            SHARE,
        ),
        "half_life": Parameter(
            "For ``partial_fit``: the number of rows after which evidence counts half, so "
            "that the model tracks drift. None forgets nothing.",
            POSITIVE,
            None,
        ),
    }

    def _method(self) -> Filtering:
        memory = {"forgetting": float(self.forgetting), "half_life": self.half_life}
        return self._filtering("relu", "gaussian", **memory)

    def _needs(self) -> Needs:
        # In a stream that drifts, any column may come to matter, and noise that may vary would
        # explain the drift away.
        is_steady, is_network = self.half_life is None, bool(self._hidden())
        adapts = is_steady and self.forgetting > 0
        return Needs(
            self.scaling,
            is_network,
            ramp_height=1.5 * adapts,
            direct_layer=adapts,
            screens=is_steady,
            noise_varies=adapts and is_network,
            chooses_likelihood=adapts,
        )


@with_parameters
class _FilteringClassifier(StreamingClassifier):
    softmax: str = "stochastic"

    _parameters: ClassVar = {
        "softmax": Parameter(
            "How Z is estimated for more than two classes: from 100 reparameterised "
            "samples, or by a lower bound, which is less accurate. Two classes use a "
            "probit, which is exact.",
            "stochastic",
            "log_bound",
        )
    }

    def _class_likelihood(self, n_classes: int) -> Likelihood:
        if n_classes == 2:
            return Probit(np.ones(self.n_outputs_))
        kind = Softmax if self.softmax == "stochastic" else SoftmaxLogBound
        return kind(np.zeros(n_classes))


@with_parameters
class PBPRegression(_PBP, StreamingRegressor):
    """The parameters and behaviour of ``sksva.PBPRegressor``."""


@with_parameters
class PBPClassification(_PBP, _FilteringClassifier):
    """The parameters and behaviour of ``sksva.PBPClassifier``."""


@with_parameters
class EBPRegression(_Filter, StreamingRegressor):
    """The parameters and behaviour of ``sksva.EBPRegressor``."""

    def _method(self) -> Filtering:
        return self._filtering("relu", "unit")


@with_parameters
class EBPClassification(_Filter, _FilteringClassifier):
    """The parameters and behaviour of ``sksva.EBPClassifier``."""

    activation: str = "relu"
    weights: str = "real"

    _parameters: ClassVar = {
        "activation": Parameter("The hidden neurons.", "relu", "sign"),
        "weights": Parameter(
            "Whether weights are real, or each +1 or -1. Biases are always real.", "real", "binary"
        ),
    }

    def _method(self) -> Filtering:
        return self._filtering(self.activation, "unit" if self.weights == "real" else "binary")

    def _needs(self) -> Needs:
        is_usual = self.activation == "relu" and self.weights == "real"  # and not the paper's
        return replace(super()._needs(), direct_layer=is_usual)

    def _class_likelihood(self, n_classes: int) -> Likelihood:
        if n_classes == 2 and self.activation == "sign":
            return Probit(np.zeros(self.n_outputs_))  # the output is a sign neuron too
        return super()._class_likelihood(n_classes)
