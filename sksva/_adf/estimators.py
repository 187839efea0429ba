"""The filtering estimators."""

from typing import Any, ClassVar

import numpy as np

from .._estimator.parameters import POSITIVE, SHARE, Parameter, with_parameters
from .._estimator.streaming import StreamingClassifier, StreamingRegressor
from .._likelihoods import Likelihood, Probit, Softmax, SoftmaxLogBound
from .family import Filtering


@with_parameters
class _PBP(Filtering):
    forgetting: float = 0.3
    half_life: float | None = None

    _parameters: ClassVar = {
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

    def _neurons(self) -> tuple[str, str]:
        return "relu", "gaussian"

    def _forgetting(self) -> float:
        return float(self.forgetting)

    def _half_life(self) -> float | None:
        return self.half_life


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
            return Probit(np.ones(1))
        kind = Softmax if self.softmax == "stochastic" else SoftmaxLogBound
        return kind(np.zeros(n_classes))


@with_parameters
class PBPRegression(_PBP, StreamingRegressor):
    """The parameters and behaviour of ``sksva.PBPRegressor``."""

    # With its bias, a layer of 23 fills three of the kernel's vectors exactly.
    hidden_layer_sizes: Any = (23, 23)

    def _noise_varies(self) -> bool:
        return bool(self._hidden()) and self.forgetting > 0


@with_parameters
class PBPClassification(_PBP, _FilteringClassifier):
    """The parameters and behaviour of ``sksva.PBPClassifier``."""

    hidden_layer_sizes: Any = (63, 63)


@with_parameters
class EBPRegression(Filtering, StreamingRegressor):
    """The parameters and behaviour of ``sksva.EBPRegressor``."""

    def _neurons(self) -> tuple[str, str]:
        return "relu", "unit"


@with_parameters
class EBPClassification(Filtering, _FilteringClassifier):
    """The parameters and behaviour of ``sksva.EBPClassifier``."""

    activation: str = "relu"
    weights: str = "real"

    _parameters: ClassVar = {
        "activation": Parameter("The hidden neurons.", "relu", "sign"),
        "weights": Parameter(
            "Whether weights are real, or each +1 or -1. Biases are always real.", "real", "binary"
        ),
    }

    def _neurons(self) -> tuple[str, str]:
        return self.activation, "unit" if self.weights == "real" else "binary"

    def _class_likelihood(self, n_classes: int) -> Likelihood:
        if n_classes == 2 and self.activation == "sign":
            return Probit(np.zeros(1))  # the output is a sign neuron too
        return super()._class_likelihood(n_classes)
