"""Likelihoods: how a network's outputs explain a target."""

from typing import Any

from .base import Likelihood
from .classes import Logistic, Probit, Softmax, SoftmaxLogBound
from .continuous import Gaussian, Heteroscedastic, StudentT
from .counts import NegativeBinomial, Poisson

REGRESSION: dict[str, type[Likelihood]] = {
    kind.name: kind for kind in (Gaussian, Heteroscedastic, StudentT, Poisson, NegativeBinomial)
}
_ALL = REGRESSION | {k.name: k for k in (Logistic, Probit, Softmax, SoftmaxLogBound)}


def regression_likelihood(name: str, noise_varies: bool) -> type[Likelihood]:
    """Return the likelihood that a parameter names."""
    if name == "auto":
        return Heteroscedastic if noise_varies else Gaussian
    return REGRESSION[name]


def restore(state: dict[str, Any]) -> Likelihood:
    """Rebuild a likelihood from ``Likelihood.state``."""
    return _ALL[state["name"]](state["constants"])


__all__ = [
    "REGRESSION",
    "Likelihood",
    "Logistic",
    "Probit",
    "Softmax",
    "SoftmaxLogBound",
    "regression_likelihood",
    "restore",
]
