"""A fitted model as a PyTorch module that needs only PyTorch."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from ._columns.base import saturated
from ._engines.modules import traced
from ._engines.symbols import ROWS, Symbol
from ._fitted import Fitted


class _Serving(nn.Module):
    def __init__(self, fitted: Fitted, return_std: bool, n_inputs: int | None) -> None:
        super().__init__()
        self.fitted, self.return_std = fitted, return_std
        self.encoding = nn.Identity() if n_inputs else fitted.encoder.untamed_module()
        self.n_inputs = n_inputs or fitted.encoder.n_kept

    def forward(self, x: Tensor) -> Any:
        fitted, likelihood, targets = self.fitted, self.fitted.likelihood, self.fitted.targets
        inputs: Any = Symbol(self.encoding.forward(x), np.zeros((ROWS, self.n_inputs)), self)
        if (reach := fitted.encoder.reach) is None:
            outputs = fitted.posterior.formula(inputs)
        else:
            tame = saturated(inputs, reach[0], reach[1], fitted.encoder.slack)
            outputs = fitted.posterior.formula(tame)
            outputs = fitted.doubted(outputs, ((inputs - tame) ** 2).sum(axis=1))
        dist = fitted.scaled_distribution(outputs, None)
        if likelihood.classifies:
            mean, std = dist.mean(), dist.std("epistemic")
        else:
            mean = targets.center + targets.scale * dist._mean()
            mean = mean if targets.bounds is None else mean.clip(*targets.bounds)
            std = np.abs(targets.scale) * dist._std("total")
            mean, std = (mean[:, 0], std[:, 0]) if likelihood.n_targets == 1 else (mean, std)
        return (mean.proxy, std.proxy) if self.return_std else mean.proxy


def serving_module(fitted: Fitted, return_std: bool, n_inputs: int | None = None) -> nn.Module:
    """Return the module of raw rows, or of so many inputs that have already been encoded."""
    return traced(_Serving(fitted, return_std, n_inputs)).eval()
