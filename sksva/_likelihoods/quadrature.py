"""The tilt of any pointwise likelihood, on PyTorch and compiled.

Each output is integrated in turn with the others at their means, which is exact if the
likelihood is a product over its outputs. A target can be far sharper than N(m, v), so the secant
method first finds the tilted mode, and Gauss-Hermite nodes are laid around that.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._kernels.compile import formula
from .._kernels.constants import HERMITE_NODES, HERMITE_WEIGHTS
from .._kernels.operations import clip, sqrt

N_STEPS = 12
PROBE = 0.01  # the secant's first step, in standard deviations of the output
LONGEST_STEP = 2.0  # beyond this an exponential's slope says nothing
# Where the output's variance can be added to the noise's, this share is. A censored target is then
# smooth across the nodes, however small the noise, and ln Z is the same function of the mean.
FOLDED = 0.9
SETTLED = 0.2  # a step, in standard deviations of the tilted output


@formula
def _secant(gap: Any, variance: Any, slope: Any, rise: Any, step: Any) -> tuple[Any, Any]:
    """Return the tilted precision and the next step, after a step that raised the loss's slope."""
    precision = clip(rise / step, 0.0, math.inf) + 1 / variance
    return precision, clip(-(slope + gap / variance) / precision, -LONGEST_STEP, LONGEST_STEP)


@formula
def _message(gap: Any, variance: Any, precision: Any, first: Any, second: Any) -> tuple[Any, Any]:
    """Return g and c, from the mode's gap to the mean and the nodes' first two moments."""
    left = (second - first * first) / precision
    return (gap + first / sqrt(precision)) / variance, (1 - left / variance) / variance


def tilt(
    terms: Callable[[list[Tensor]], Any],
    means: list[Tensor],
    variances: list[Tensor],
    tables: dict[str, Tensor],
) -> tuple[Tensor, list[Tensor], list[Tensor], Tensor]:
    """Return each target's ln Z, each block's g and c, and d ln Z by the noise."""
    nodes, log_weights = tables["nodes"][:, None, None], tables["weights"].log()[:, None, None]
    central, slopes, _ = terms(means)
    log_z, messages = (len(means) - 1) * central, []
    for block, (mean, variance) in enumerate(zip(means, variances, strict=True)):
        before, after = means[:block], means[block + 1 :]
        slope, step = slopes[block], PROBE * variance.sqrt()
        gap, precision, moving = step, 1 / variance, variance > 0
        for _ in range(N_STEPS):
            new = terms([*before, mean + gap, *after])[1][block]
            sharper, step = _secant(gap, variance, new, new - slope, step)
            precision, slope = torch.where(moving, sharper, precision), new
            gap = torch.where(moving, gap + step, gap)
            moving = moving & (step * step * precision >= SETTLED**2)
        gaps = gap + nodes * precision.rsqrt()
        losses, _, by_noise = terms([*before, mean + gaps, *after])
        logs = log_weights + 0.5 * (nodes**2 - gaps**2 / variance) - losses
        shares = logs.softmax(dim=0)
        log_z = log_z + logs.logsumexp(dim=0) - 0.5 * (precision * variance).log()
        moments = (shares * nodes).sum(dim=0), (shares * nodes**2).sum(dim=0)
        messages.append(_message(gap, variance, precision, *moments))
        if block == 0:
            score = -(shares * by_noise).sum(dim=0)
    return log_z, [g for g, _ in messages], [c for _, c in messages], score


def tilt_loop(kind: Any) -> Callable[..., float]:
    """Return the loop over a row's targets around a likelihood's formulas."""
    terms, normaliser, censored = kind.terms, kind.normaliser, kind.censored
    noise_of, absorb_score, own_tilt = kind.noise_of, kind.absorb_score, kind.compiled_tilt
    n_blocks, censors, has_noise = kind.outputs_per_target, kind.takes_censoring, kind.has_noise
    has_own_tilt, folded = own_tilt is not None, FOLDED * kind.adds_variances

    def loop(
        constants: Any, y: Any, share: float, noise: Any, ends: Any, _: Any, scratch: Any, __: Any
    ) -> float:
        n_targets, log_z, f = len(constants), 0.0, scratch[0]
        for target in range(n_targets):
            low = high = np.float64(y[target])
            if y.size > n_targets:
                high = np.float64(y[n_targets + target])
                ends[0, target] += y[2 * n_targets + target]
            own, belief = constants[target], noise[target]
            if has_own_tilt and not high > low:
                log_z += own_tilt(low, target, own, share, belief, ends, scratch)
                continue
            if folded:
                for index in range(own.size):
                    scratch[1, index] = own[index]
                own = scratch[1]
                own[0] += folded * ends[1, target]
            level = noise_of(belief[0], belief[1])
            rest, by_noise = (0.0, 0.0) if high > low else normaliser(low, level, own)
            log_z -= rest
            for block in range(n_blocks):
                f[block] = ends[0, block * n_targets + target]
            for block in range(n_blocks):
                output = block * n_targets + target
                mean, variance = ends[0, output], ends[1, output] * (1 - folded * (block == 0))
                gap = step = slope = peak = total = first = second = score = 0.0
                precision, node = 1 / variance, -1
                # One call of the formulas serves the search and then the nodes, to compile once.
                for turn in range(1 + N_STEPS + HERMITE_NODES.size):
                    x = 0.0 if node < 0 else HERMITE_NODES[node]
                    at = gap + x / math.sqrt(precision)
                    f[block] = mean + at
                    if censors and high > low:
                        loss, slopes, noise_slope = censored(low, high, f, level, own)
                    else:
                        loss, slopes, noise_slope = terms(low, f, level, own)
                    height = 0.5 * (x * x - at * at / variance) - loss
                    if turn == 0:
                        log_z += loss if block else 0.0
                        gap = step = PROBE * math.sqrt(variance)
                    elif node < 0:
                        rise = slopes[block] - slope
                        precision, step = _secant(gap, variance, slopes[block], rise, step)
                        gap, peak = gap + step, height
                        if turn == N_STEPS or not step * step * precision >= SETTLED**2:
                            node = 0
                    else:
                        if height > peak + 30:  # the search fell short of the mode
                            fall, peak = math.exp(peak - height), height
                            total, first = total * fall, first * fall
                            second, score = second * fall, score * fall
                        mass = HERMITE_WEIGHTS[node] * math.exp(height - peak)
                        total, first, second = total + mass, first + mass * x, second + mass * x * x
                        score, node = score - mass * noise_slope, node + 1
                        if node == HERMITE_NODES.size:
                            break
                    slope = slopes[block]
                f[block] = mean
                log_z += peak + math.log(total / math.sqrt(precision * variance))
                g, c = _message(gap, variance, precision, first / total, second / total)
                ends[2, output], ends[3, output] = g, c
                if has_noise and block == 0:
                    absorb_score(belief, score / total - by_noise, share)
        return log_z

    return loop
