"""The compiled loss of a pointwise likelihood: the twin of ``Pointwise.loss``."""

from collections.abc import Callable
from typing import Any

import numpy as np


def loss_loop(kind: Any) -> Callable[..., float]:
    """Return the loop over a batch around a likelihood's formulas."""
    terms, normaliser, censored = kind.terms, kind.normaliser, kind.censored
    n_blocks, censors = kind.outputs_per_target, kind.takes_censoring

    def loop(
        constants: Any, outputs: Any, y: Any, weight: Any, noise: Any, slopes: Any, by_noise: Any
    ) -> float:
        n_targets, total = len(constants), 0.0
        for target in range(n_targets):
            level, by_level = np.float64(noise[target]) if noise.size else 0.0, 0.0
            constant, f = constants[target], outputs[target::n_targets]
            for row in range(weight.size):
                if weight[row] == 0:  # it only fills the panel
                    for block in range(n_blocks):
                        slopes[block * n_targets + target, row] = 0
                    continue
                low = high = np.float64(y[target, row])
                if len(y) > n_targets:
                    high = np.float64(y[n_targets + target, row])
                    f[0, row] += y[2 * n_targets + target, row]
                if censors and high > low:
                    value, by_f, slope = censored(low, high, f[:, row], level, constant)
                else:
                    value, by_f, slope = terms(low, f[:, row], level, constant)
                    rest, other_slope = normaliser(low, level, constant)
                    value, slope = value + rest, slope + other_slope
                total += weight[row] * value
                by_level += weight[row] * slope
                for block in range(n_blocks):
                    slopes[block * n_targets + target, row] = weight[row] * by_f[block]
            if noise.size:
                by_noise[target] = by_level
        return total

    return loop
