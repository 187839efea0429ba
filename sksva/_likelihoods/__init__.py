"""Likelihoods: how a network's outputs explain a target. Each is a file, and a line here."""

from . import gamma, gaussian, heteroscedastic, negative_binomial, poisson, student_t
from .base import Likelihood
from .logistic import Logistic
from .probit import Probit
from .softmax import Softmax, SoftmaxLogBound

REGRESSION: dict[str, type[Likelihood]] = {
    kind.name: kind
    for kind in (
        gaussian.Gaussian,
        heteroscedastic.Heteroscedastic,
        student_t.StudentT,
        poisson.Poisson,
        negative_binomial.NegativeBinomial,
        gamma.Gamma,
    )
}


def regression_likelihood(name: str, noise_varies: bool) -> type[Likelihood]:
    """Return the likelihood that a parameter names."""
    if name == "auto":
        return heteroscedastic.Heteroscedastic if noise_varies else gaussian.Gaussian
    return REGRESSION[name]


__all__ = [
    "REGRESSION",
    "Likelihood",
    "Logistic",
    "Probit",
    "Softmax",
    "SoftmaxLogBound",
    "regression_likelihood",
]
