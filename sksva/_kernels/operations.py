"""The operations of a ``formula``: on tensors in Python, and on numbers in compiled code."""

import math

import torch

from . import special
from .compile import operation


def _log_ndtr(x: torch.Tensor) -> torch.Tensor:
    """Do as ``torch.special.log_ndtr``, which ``vmap`` would run once for each member."""
    scaled = x * math.sqrt(0.5)
    below = (torch.special.erfcx(scaled.abs()) / 2).log() - scaled * scaled
    return torch.where(x < 0, below, torch.log1p(-below.exp()))


exp = operation(torch.exp, lambda x: math.exp(x))
log = operation(torch.log, lambda x: math.log(x))
log1p = operation(torch.log1p, lambda x: math.log1p(x))
sqrt = operation(torch.sqrt, lambda x: math.sqrt(x))
lgamma = operation(torch.lgamma, lambda x: math.lgamma(x))
digamma = operation(torch.digamma, lambda x: special.digamma(x))
log_ndtr = operation(_log_ndtr, lambda x: special.log_normal_cdf(x))
sigmoid = operation(torch.sigmoid, lambda x: 1.0 / (1.0 + math.exp(-x)))
softplus = operation(
    torch.nn.functional.softplus, lambda x: max(x, 0.0) + math.log1p(math.exp(-abs(x)))
)
maximum = operation(torch.maximum, lambda x, y: max(x, y))
clip = operation(torch.clamp, lambda x, low, high: special.clip(x, low, high))
where = operation(torch.where, lambda condition, yes, no: yes if condition else no)
