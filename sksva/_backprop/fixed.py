"""The baselines: networks whose widths the user gives."""

from typing import Any, ClassVar

from .._estimator.parameters import (
    HIDDEN_LAYER_SIZES,
    NON_NEGATIVE,
    Parameter,
    widths,
    with_parameters,
)
from .._estimator.streaming import StreamingClassifier, StreamingRegressor
from .._fit.needs import Needs
from .parameters import OptimiserParameters
from .stream import StreamingBackprop


@with_parameters
class _Fixed(OptimiserParameters):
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

    def _needs(self) -> Needs:
        is_network = bool(widths(self.hidden_layer_sizes))
        return Needs(self.scaling, is_network, direct_layer=bool(self.error_bars))

    def _method(self) -> StreamingBackprop:
        return self._build(
            StreamingBackprop,
            hidden=widths(self.hidden_layer_sizes),
            image_shape=None,
            rule=None,
            suits_tables=False,
            suits_images=False,
            max_shift=0,
        )


@with_parameters
class BackpropMLPRegression(_Fixed, StreamingRegressor):
    """The parameters and behaviour of ``sksva.BackpropMLPRegressor``."""


@with_parameters
class BackpropMLPClassification(_Fixed, StreamingClassifier):
    """The parameters and behaviour of ``sksva.BackpropMLPClassifier``."""
