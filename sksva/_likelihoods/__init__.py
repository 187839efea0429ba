"""Likelihoods: how a network's outputs explain a target. Each is a file, and a line here."""

from . import (
    beta,
    gamma,
    gaussian,
    heteroscedastic,
    hurdle,
    lognormal,
    mixture,
    negative_binomial,
    ordinal,
    poisson,
    student_t,
)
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
        lognormal.Lognormal,
        hurdle.Hurdle,
        beta.Beta,
        ordinal.Ordinal,
        mixture.GaussianMixture,
    )
}


__all__ = [
    "REGRESSION",
    "Likelihood",
    "Logistic",
    "Probit",
    "Softmax",
    "SoftmaxLogBound",
]
