"""The filtering estimators."""

from typing import Any, ClassVar

import numpy as np

from .._estimator.parameters import POSITIVE, SHARE, Parameter, public, with_parameters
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


@public
class PBPRegressor(_PBP, StreamingRegressor):
    """Regression by probabilistic backpropagation.

    Every weight has a mean and a variance, which each row updates in closed form. There
    is no learning rate. See Hernández-Lobato and Adams (2015).

    See Also
    --------
    LangevinMLPRegressor : Slower, with a better predictive distribution.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sksva import PBPRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = PBPRegressor(random_state=0).fit(X[:400], y[:400])
    >>> model.predict_interval(X[400:], coverage=0.9).shape
    (42, 2)
    """

    # With its bias, a layer of 23 fills three of the kernel's vectors exactly.
    hidden_layer_sizes: Any = (23, 23)

    def _noise_varies(self) -> bool:
        return bool(self._hidden()) and self.forgetting > 0


@public
class PBPClassifier(_PBP, _FilteringClassifier):
    """Classification by probabilistic backpropagation.

    Every weight has a mean and a variance, which each row updates. There is no learning
    rate, and a sparse row costs in proportion to its non-zeros.

    See Also
    --------
    EBPClassifier : The same filter with variances held at 1.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sksva import PBPClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = PBPClassifier(random_state=0).partial_fit(X, y, classes=[0, 1, 2])
    >>> model.predict_std(X[:5]).shape
    (5, 3)
    """

    hidden_layer_sizes: Any = (63, 63)


@public
class EBPRegressor(Filtering, StreamingRegressor):
    """Regression by expectation backpropagation.

    This is PBP with every weight's variance held at 1, so its epistemic uncertainty does
    not fall as data comes in. See Soudry, Hubara and Meir (2014).

    See Also
    --------
    PBPRegressor : Learns the variances too, and is usually more accurate.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sksva import EBPRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> EBPRegressor(random_state=0).fit(X, y).predict(X[:3]).shape
    (3,)
    """

    def _neurons(self) -> tuple[str, str]:
        return "relu", "unit"


@public
class EBPClassifier(Filtering, _FilteringClassifier):
    """Classification by expectation backpropagation.

    This is PBP with every weight's variance held at 1. ``activation="sign"`` gives the
    networks of Soudry, Hubara and Meir (2014).

    See Also
    --------
    PBPClassifier : Learns the variances too.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sksva import EBPClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = EBPClassifier(activation="sign", max_iter=3, random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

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
