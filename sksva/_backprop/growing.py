"""The estimators that size themselves."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from .._estimator.classifier import Classifier
from .._estimator.parameters import (
    ACTIVATION,
    BOOL,
    NON_NEGATIVE,
    SIZES,
    Parameter,
    integer,
    sequence,
    widths,
    with_parameters,
)
from .._estimator.regressor import Regressor
from .._estimator.validation import check_finite
from .._fit.needs import Needs
from .._fit.problem import resolve
from .defaults import GAMMA
from .growth import Rule
from .method import Backprop
from .parameters import SOLVER, OptimiserParameters


@with_parameters
class _Growing(OptimiserParameters):
    initial_layer_sizes: Any = "auto"
    activation: str = "auto"
    gamma: float | str = "auto"
    growth_rule: str = "propose"
    growth_step: int | str = "auto"
    growth_decay: float = 0.0
    max_units: int = 256
    prune: bool = True

    _parameters: ClassVar = {
        "initial_layer_sizes": Parameter(
            "The width of each hidden layer at the start. The depth does not change. 'auto' is two "
            "layers for a table, which are wider for many rows, and otherwise one of 16.",
            SIZES,
            "auto",
        ),
        "activation": Parameter(
            f"{ACTIVATION.doc} 'auto' is 'relu'. With a table's automatic layers it is 'silu', "
            "unless trees find steps or corners that a smooth function misses.",
            *ACTIVATION.allowed,
            "auto",
        ),
        "gamma": Parameter(
            "The charge for a hidden unit, in nats of the negative log-likelihood of all "
            "rows. A larger one gives a smaller network.",
            NON_NEGATIVE,
            "auto",
        ),
        "growth_rule": Parameter(
            "'propose' adds units, trains, and rolls back unless they gained their charge. "
            "'threshold' adds units after any pass that gained more than ``gamma``, as "
            "Algorithms 1 and 2 of the thesis do. 'none' keeps the initial sizes.",
            "propose",
            "threshold",
            "none",
        ),
        "growth_step": Parameter(
            "The number of units added at once (dM). 'auto' is the layer's width, and at least 4.",
            integer(1),
            "auto",
        ),
        "growth_decay": Parameter(
            "How much ``growth_step`` falls after each decision (tau).", NON_NEGATIVE
        ),
        "max_units": Parameter(
            "The most units that a growing layer starts with or reaches.", integer(1)
        ),
        "prune": Parameter("Whether to remove the units that do not pay their charge.", BOOL),
    }
    _attributes: ClassVar = {
        "growth_history_ : dict of ndarray": "One entry per decision: 'iteration', the "
        "passes made; 'action', one of 'accept', 'reject', 'skip', 'remove' and 'restore' "
        "(early stopping went back to another size); 'layer' and 'units', what it was "
        "about; 'gain', the nats that those units were worth; 'charge', what they had to "
        "be worth; and 'hidden_layer_sizes' afterwards."
    }

    def _hidden(self) -> tuple[int, ...]:
        sizes = widths(resolve(self.initial_layer_sizes, (16,)))
        return (
            sizes
            if self.growth_rule == "none"
            else tuple(min(s, int(self.max_units)) for s in sizes)
        )

    @property
    def _sizes_itself(self) -> bool:
        """Whether a table gets the automatic layers, and what goes with them."""
        return isinstance(self.initial_layer_sizes, str) and self.growth_rule == "propose"

    def _needs(self) -> Needs:
        return Needs(
            self.scaling,
            bool(self._hidden()),
            pixels=math.prod((self._image() or (1,))[1:]),
            takes_constraints=not hasattr(self, "image_shape"),
            ramp_height=1.0 * self._sizes_itself,
            direct_layer=bool(self.error_bars),  # whose held-out rows it needs
            noise_varies=self._sizes_itself and self.scaling == "auto",
        )

    def _image(self) -> tuple[int, ...] | None:
        """Return the (channels, height, width) that the first layer convolves, if it does."""
        return None

    def _method(self) -> Backprop:
        rule = Rule(
            self.growth_rule,
            resolve(self.gamma, GAMMA),
            resolve(self.growth_step, None),
            self.growth_decay,
            self.max_units,
            bool(self.prune),
        )
        shape: dict[str, Any] = {"hidden": self._hidden(), "image_shape": self._image()}
        shape["activation"] = resolve(self.activation, None)
        shape["suits_tables"] = self._sizes_itself
        return self._build(Backprop, rule=rule, group_lasso=0.0, **shape, **self._for_images())

    def _for_images(self) -> dict[str, Any]:
        """Return the method's settings that only a convolutional network has."""
        return {"suits_images": False, "max_shift": 0}


@with_parameters
class GrowingMLPRegression(_Growing, Regressor):
    """The parameters and behaviour of ``sksva.GrowingMLPRegressor``."""


@with_parameters
class GrowingMLPClassification(_Growing, Classifier):
    """The parameters and behaviour of ``sksva.GrowingMLPClassifier``."""


@with_parameters
class GrowingCNNClassification(_Growing, Classifier):
    """The parameters and behaviour of ``sksva.GrowingCNNClassifier``."""

    initial_layer_sizes: Any = "auto"
    activation: str = "relu"
    solver: str = "auto"
    max_shift: int | str = "auto"
    image_shape: Any = None

    _parameters: ClassVar = {
        "initial_layer_sizes": Parameter(
            "The number of filters in each layer at the start. 'auto' is 8, 16, 32 and so on, "
            "until the maps are about 4 pixels wide, and lets each layer grow to twice that.",
            SIZES,
            "auto",
        ),
        "solver": Parameter(
            f"{SOLVER.doc} 'auto' is Muon, unless the images are single pixels.",
            *SOLVER.allowed,
            "auto",
        ),
        "max_shift": Parameter(
            "Training moves each batch of images by up to so many pixels, at random. Give 0 if "
            "their exact position matters. 'auto' is a fourteenth of the shorter side.",
            integer(0),
            "auto",
        ),
        "activation": ACTIVATION,
        "image_shape": Parameter(
            "The (channels, height, width), or (height, width), of a flat row. Without "
            "it, a flat row is a 1x1 image with a channel for each column.",
            sequence("tuple of 2 or 3 int", range(2, 4)),
            None,
        ),
    }
    _attributes: ClassVar = {
        "image_shape_ : tuple of int": "The (channels, height, width) of an image."
    }

    def _check_features(self, X: Any, reset: bool, name: str = "X", learns: bool = False) -> Any:
        if not hasattr(X, "shape") and np.asarray(X[:1] if isinstance(X, list) else X).ndim == 4:
            X = np.asarray(X)
        shape = None if reset else self.image_shape_
        if reset and self.image_shape is not None:
            shape = (1, *widths(self.image_shape))[-3:]
        if len(getattr(X, "shape", ())) == 4:
            X = np.asarray(X)
            if shape not in (None, X.shape[1:]):
                raise ValueError(
                    f"{name} holds images of shape {X.shape[1:]}, but the model's are {shape}."
                )
            shape, X = X.shape[1:], X.reshape(len(X), math.prod(X.shape[1:]))
        elif len(getattr(X, "shape", ())) == 3:
            raise ValueError(
                f"{name} has 3 dimensions. Images must be shaped (n_samples, channels, "
                f"height, width): for one channel, pass {name}[:, None]."
            )
        X = super()._check_features(X, reset, name, learns)
        if reset:
            self.image_shape_: tuple[int, ...] = shape or (X.shape[1], 1, 1)
            if math.prod(self.image_shape_) != X.shape[1]:
                raise ValueError(
                    f"image_shape={self.image_shape} has {math.prod(self.image_shape_)} "
                    f"values, but {name} has {X.shape[1]} features. Make them agree."
                )
        if self._n_pixels > 1:
            if self._schema:
                raise ValueError(f"{name} has levels or times, but an image's pixels are numbers.")
            check_finite(X, name, "Fill in such pixels first.")
        return X.toarray() if sparse.issparse(X) and self._n_pixels > 1 else X

    @property
    def _n_pixels(self) -> int:
        return math.prod(self.image_shape_[1:])

    def _image(self) -> tuple[int, ...] | None:
        # On a 1x1 image only a filter's centre ever acts, which is a dense layer.
        return None if self._n_pixels == 1 else self.image_shape_

    def _for_images(self) -> dict[str, Any]:
        convolves = self._image() is not None
        return {
            "suits_images": convolves and isinstance(self.initial_layer_sizes, str),
            "solver": resolve(self.solver, "muon" if convolves else "adam"),
        }
