"""The PyTorch operations that stand for NumPy's functions in an exported module.

They keep to what ONNX Runtime has in float64, and to forms that stay precise there.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

_SMALL = 1e-5  # below this, adding 1 would round away more than a series leaves out
# Chebyshev's fit to ln erfc, with a relative error of 1.2e-7: section 6.2 of Numerical Recipes.
_ERFC = (
    0.17087277,
    -0.82215223,
    1.48851587,
    -1.13520398,
    0.27886807,
    -0.18628806,
    0.09678418,
    0.37409196,
    1.00002368,
    -1.26551223,
)


def _log_tail(x: Any) -> Any:
    """Return ln erfc(|x|)."""
    t = 1 / (1 + x.abs() / 2)
    series: Any = 0.0
    for coefficient in _ERFC:
        series = series * t + coefficient
    return t.log() + series - x * x


def _erfc(x: Any) -> Any:
    tail = _log_tail(x).exp()
    return torch.where(x < 0, 2 - tail, tail)


def _log_ndtr(x: Any) -> Any:
    tail = _log_tail(x * math.sqrt(0.5)) - math.log(2)
    return torch.where(x < 0, tail, (1 - tail.exp()).log())


def _log1p(x: Any) -> Any:
    return torch.where(x.abs() < _SMALL, x - x * x / 2, (1 + x).log())


def _expm1(x: Any) -> Any:
    return torch.where(x.abs() < _SMALL, x + x * x / 2, x.exp() - 1)


_SAME_NAME = ("exp", "log", "sqrt", "tanh", "maximum", "minimum", "matmul", "sign", "floor", "sin")
UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name) for name in _SAME_NAME},
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "negative": operator.neg,
    "absolute": torch.abs,
    "remainder": lambda x, y: x - (x / y).floor() * y,
    "cos": lambda x: 1 - 2 * (x / 2).sin() ** 2,
    "log1p": _log1p,
    "expm1": _expm1,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "isnan": torch.isnan,
    "expit": lambda x: 1 / (1 + (-x).clamp(max=700).exp()),
    "log_expit": lambda x: x.clamp(max=0) - (1 + (-x.abs()).exp()).log(),
    "entr": lambda x: -x * x.clamp(min=1e-30).log(),
    "erfc": _erfc,
    "log_ndtr": _log_ndtr,
}
# These take booleans, and all others take numbers.
LOGICAL: dict[str, Callable[..., Any]] = {
    "bitwise_and": torch.logical_and,
    "bitwise_or": torch.logical_or,
    "invert": torch.logical_not,
}


def pseudo_inverse(matrices: Any, n_rows: int) -> Any:
    """Invert a stack of matrices of a few rows each, one row at a time (Greville's method)."""
    inverse = None
    for number in range(n_rows):
        row = matrices[..., number : number + 1, :]
        known = None if inverse is None else row @ inverse
        rest = row if known is None else row - known @ matrices[..., :number, :]
        size = (rest * rest).sum(-1, True)
        is_new = size > 1e-18 * (row * row).sum(-1, True)
        column = (rest / torch.where(is_new, size, size + 1)).transpose(-1, -2)
        if known is None:
            inverse = column
            continue
        spanned = inverse @ known.transpose(-1, -2) / (1 + (known * known).sum(-1, True))
        column = torch.where(is_new, column, spanned)
        inverse = torch.cat([inverse - column @ known, column], -1)
    return inverse
