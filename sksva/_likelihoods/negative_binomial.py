"""Counts with a learned dispersion."""

from typing import Any

from torch import Tensor

from .._kernels.compile import formula
from .._kernels.constants import MAX_LOG
from .._kernels.operations import clip, digamma, exp, lgamma, log, log1p
from .counts import Counts, log_rate
from .pointwise import Terms


@formula
def _size(log_dispersion: Any) -> Any:
    return exp(-clip(log_dispersion, -MAX_LOG / 2, MAX_LOG / 2))


class NegativeBinomial(Counts):
    """The noise parameter is the logarithm of the dispersion, which is 1 / size."""

    name = "negative_binomial"
    has_noise = True

    @staticmethod
    @formula
    def terms(y: Any, f: Any, noise: Any, constants: Any) -> Terms:
        logarithm, size = log_rate(f[0], constants), _size(noise)
        rate = exp(logarithm)
        growth, slope = log1p(rate / size), size * (rate - y) / (rate + size)
        return (y + size) * growth - y * logarithm, (slope,), slope - size * growth

    @staticmethod
    @formula
    def normaliser(y: Any, noise: Any, constants: Any) -> tuple[Any, Any]:
        size = _size(noise)
        choose = lgamma(y + size) - lgamma(size) - lgamma(y + 1.0)
        return y * log(size) - choose, size * (digamma(y + size) - digamma(size))

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return 1 / (1 / self.link(outputs, noise) + 1 / _size(noise))
