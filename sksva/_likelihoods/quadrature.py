"""The tilt of any pointwise likelihood, on PyTorch and compiled.

Each output is integrated in turn with the others at their means, which is exact if the
likelihood is a product over its outputs. A target can be far sharper than N(m, v), so the tilted
mode is found first, and the nodes are laid around that. Compiled code pays for each point: it
takes secant steps and few nodes. PyTorch pays for each call: it makes two, on many points.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._kernels.compile import formula
from .._kernels.constants import HALF_LOG_TWO_PI, HERMITE_NODES, HERMITE_WEIGHTS
from .._kernels.operations import clip, sqrt

N_STEPS = 12
PROBE = 0.01  # the secant's first step, in standard deviations of the output
LONGEST_STEP = 2.0  # beyond this an exponential's slope says nothing
# Where the output's variance can be added to the noise's, this share is. A censored target is then
# smooth across the nodes, however small the noise, and ln Z is the same function of the mean.
FOLDED = 0.9
SETTLED = 0.2  # a step, in standard deviations of the tilted output
# PyTorch's points thin out as a sinh does. The first seek the mode, in standard deviations of the
# output. The others are a trapezoid rule around it, in those of the tilted output.
_PROBES, _EVEN = np.sinh(np.linspace(-8, 8, 257)), np.linspace(-3.75, 3.75, 31)
_NODES, _WIDTHS = 2.5 * np.sinh(_EVEN), 2.5 * np.cosh(_EVEN) * (_EVEN[1] - _EVEN[0])
TABLES = {
    "probes": _PROBES.reshape(-1, 1, 1, 1),
    "around": _NODES.reshape(-1, 1, 1, 1),
    "log_widths": (np.log(_WIDTHS) - HALF_LOG_TWO_PI).reshape(-1, 1, 1, 1),
    "powers": np.stack([_NODES, _NODES**2]),
}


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


def _mode(gaps: Tensor, slopes: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Return the tilted mode's gap to the mean, and its precision, by the secant across it."""
    pulls = torch.addcdiv(slopes, gaps, variance)
    after = (pulls < 0).sum(dim=0).clamp(1, len(gaps) - 1)
    sides = torch.stack([after - 1, after])
    (low, high), (left, right) = gaps.gather(0, sides), pulls.gather(0, sides)
    precision = torch.maximum((right - left) / (high - low), variance.reciprocal())
    return torch.addcdiv(low, left, precision, value=-1), precision


def tilt(
    terms: Callable[[list[Tensor]], Any],
    means: list[Tensor],
    variances: list[Tensor],
    tables: dict[str, Tensor],
) -> tuple[Tensor, Tensor, Tensor, Any]:
    """Return each target's -ln Z, each block's g and c, and the slope of -ln Z by the noise.

    Points are laid out (points, the block that moves, rows, targets).
    """
    variance, n_blocks = torch.stack(variances), len(means)
    moves = torch.eye(n_blocks, dtype=variance.dtype, device=variance.device)[..., None, None]

    def at(gaps: Tensor) -> Any:
        return terms([torch.addcmul(m, gaps, move) for m, move in zip(means, moves, strict=True)])

    probed, slopes, _ = at(gaps := tables["probes"] * variance.sqrt())
    by_own_output = torch.stack([slope[:, block] for block, slope in enumerate(slopes)], dim=1)
    gap, precision = _mode(gaps, by_own_output, variance)
    losses, _, by_noise = at(gaps := torch.addcdiv(gap, tables["around"], precision.sqrt()))
    logs = torch.addcdiv(tables["log_widths"] - losses, gaps * gaps, variance, value=-0.5)
    shares = logs.softmax(dim=0)
    value = (0.5 * (precision * variance).log() - logs.logsumexp(dim=0)).sum(dim=0)
    if n_blocks > 1:  # each block's integral holds the others' losses at their means
        value = value.sub(probed[len(probed) // 2, 0], alpha=n_blocks - 1)
    g, c = _message(gap, variance, precision, *torch.tensordot(tables["powers"], shares, 1))
    return value, g, c, (shares * by_noise).sum(dim=0)[0]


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
            constant, belief = constants[target], noise[target]
            if has_own_tilt and not high > low:
                log_z += own_tilt(low, target, constant, share, belief, ends, scratch)
                continue
            if folded:
                for index in range(constant.size):
                    scratch[1, index] = constant[index]
                constant = scratch[1]
                constant[0] += folded * ends[1, target]
            level = noise_of(belief[0], belief[1])
            rest, by_noise = (0.0, 0.0) if high > low else normaliser(low, level, constant)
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
                        loss, slopes, noise_slope = censored(low, high, f, level, constant)
                    else:
                        loss, slopes, noise_slope = terms(low, f, level, constant)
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
