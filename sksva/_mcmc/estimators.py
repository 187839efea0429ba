"""The sampling estimators."""

from dataclasses import replace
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
    widths,
    with_parameters,
)
from .._estimator.regressor import Regressor
from .._fit.needs import Needs
from .._fit.problem import resolve
from .moves import Hamiltonian, Langevin, Moves
from .parameters import SamplerParameters


@with_parameters
class _Langevin(SamplerParameters):
    hidden_layer_sizes: Any = "auto"
    dynamics: str = "underdamped"
    metropolis: bool = False
    noise_through_activation: bool = False

    _parameters: ClassVar = {
        "hidden_layer_sizes": Parameter(
            f"{HIDDEN_LAYER_SIZES.doc} 'auto' is two or three layers that widen with the rows, or "
            "the widths of ``initial_weights``.",
            SIZES,
            "auto",
        ),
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

    def _hidden(self) -> tuple[int, ...]:
        automatic = [32, 32]
        if self.initial_weights is not None:  # their shapes are checked later
            automatic = [max(np.atleast_1d(w).shape[-1], 1) for w in self.initial_weights[:-1]]
        return widths(resolve(self.hidden_layer_sizes, automatic))

    def _needs(self) -> Needs:
        is_open = self.initial_weights is None and self.alpha == "auto"
        return replace(super()._needs(), ramp_height=1.0 * is_open)

    def _sampling(self) -> dict[str, Any]:
        is_open = isinstance(self.hidden_layer_sizes, str) and self.initial_weights is None
        return super()._sampling() | ({"hidden": None} if is_open else {})

    def _moves(self) -> Moves:
        return self._build(Langevin)


@with_parameters
class _Hamiltonian(SamplerParameters):
    hidden_layer_sizes: Any = (16, 16)
    n_leapfrog: int = 32

    _parameters: ClassVar = {
        "n_leapfrog": Parameter("The leapfrog steps in one transition.", integer(1)),
        "batch_size": Parameter(
            "Every step uses all rows, so a smaller number is an error.", integer(1), "auto"
        ),
    }

    def _moves(self) -> Moves:
        return self._build(Hamiltonian)


@with_parameters
class _SamplingRegressor(SamplerParameters, Regressor):
    noise_std: float | str = "auto"

    _parameters: ClassVar = {
        "noise_std": Parameter(
            "The known std of Gaussian noise, in the target's units. 'auto' infers it.",
            POSITIVE,
            "auto",
        )
    }

    def _needs(self) -> Needs:
        needs, is_known = super()._needs(), self.noise_std != "auto"
        width = np.shape(self.initial_weights[-1])[-1:] if self.initial_weights else None
        varies = width != (self.n_outputs_,)
        return replace(
            needs,
            noise_varies=varies and needs.is_network and not is_known,
            noise_is_known=is_known,
            direct_layer=not is_known,  # whose noise is inferred
            chooses_likelihood=not is_known,
            can_use=lambda likelihood: width in (None, (likelihood.n_outputs,)),
        )

    def _sampling(self) -> dict[str, Any]:
        return super()._sampling() | {"noise_std": self.noise_std}


@with_parameters
class LangevinMLPRegression(_Langevin, _SamplingRegressor):
    """The parameters and behaviour of ``sksva.LangevinMLPRegressor``."""


@with_parameters
class LangevinMLPClassification(_Langevin, Classifier):
    """The parameters and behaviour of ``sksva.LangevinMLPClassifier``."""


@with_parameters
class HamiltonianMLPRegression(_Hamiltonian, _SamplingRegressor):
    """The parameters and behaviour of ``sksva.HamiltonianMLPRegressor``."""


@with_parameters
class HamiltonianMLPClassification(_Hamiltonian, Classifier):
    """The parameters and behaviour of ``sksva.HamiltonianMLPClassifier``."""
