"""The baselines: networks whose widths the user gives."""

from typing import Any, ClassVar

from .._estimator.parameters import (
    HIDDEN_LAYER_SIZES,
    NON_NEGATIVE,
    Parameter,
    public,
    widths,
    with_parameters,
)
from .._estimator.streaming import StreamingClassifier, StreamingRegressor
from .pruning import without_dead_units
from .stream import StreamingBackprop
from .training import Trainer


@with_parameters
class _Fixed(StreamingBackprop):
    hidden_layer_sizes: Any = (100,)
    group_lasso: float = 0.0

    _parameters: ClassVar = {
        "hidden_layer_sizes": HIDDEN_LAYER_SIZES,
        "group_lasso": Parameter(
            "A penalty on the norm of each hidden unit's weights, added to the mean loss "
            "of a row. ``fit`` removes the units that it kills. Try 0.001 to 0.03.",
            NON_NEGATIVE,
        ),
    }

    def _hidden(self) -> tuple[int, ...]:
        return widths(self.hidden_layer_sizes)

    def _optimise(self, trainer: Trainer) -> None:
        trainer.finish()
        if self.group_lasso:
            trainer.adopt(without_dead_units(trainer.snapshot()))


@public
class BackpropMLPRegressor(_Fixed, StreamingRegressor):
    """A multi-layer perceptron of given widths, for regression with error bars.

    The error bars come from a Laplace approximation, calibrated on held-out rows.

    See Also
    --------
    GrowingMLPRegressor : Finds its own widths.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sksva import BackpropMLPRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = BackpropMLPRegressor(group_lasso=0.03, random_state=0).fit(X, y)
    >>> model.hidden_layer_sizes_[0] < 100
    True
    """


@public
class BackpropMLPClassifier(_Fixed, StreamingClassifier):
    """A multi-layer perceptron of given widths, for classification with error bars.

    Probabilities are averaged over a Laplace approximation of the last layer, and
    calibrated on held-out rows.

    See Also
    --------
    GrowingMLPClassifier : Finds its own widths.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sksva import BackpropMLPClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = BackpropMLPClassifier(hidden_layer_sizes=(10,), random_state=0)
    >>> model.fit(X, y).predict(X[:2])
    array([0, 0])
    """
