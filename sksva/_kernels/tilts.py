"""What one row tells a filter about the outputs: twins of ``Likelihood.tilt``.

Each function returns ln Z, and gives g = d ln Z / dm and c = g**2 - 2 d ln Z / dv.
"""

import math
from typing import Any

import numpy as np

from . import codes
from .compile import helper, inline
from .constants import (
    HALF_LOG_TWO_PI,
    HERMITE_NODES,
    HERMITE_WEIGHTS,
    MAX_LOG,
    MIN_VARIANCE_SHARE,
    NEWTON_STEPS,
    T_PRECISIONS,
    T_WEIGHTS,
)
from .losses import count_constant, count_terms, dispersion_slope
from .special import ZERO, clip, exp32, f32, log_normal_cdf

Triple = tuple[float, float, float]


@inline
def _gaussian(
    error: float, variance: float, share: float, noise: np.ndarray, target: int
) -> Triple:
    """Tilt by a Gaussian, and match the moments of its Gamma-distributed precision."""
    a, b = noise[target, 0], noise[target, 1]
    p0 = 1.0 / (variance + b / (a - 1.0))
    p1 = 1.0 / (variance + b / a)
    p2 = 1.0 / (variance + b / (a + 1.0))
    half_square = 0.5 * error * error
    first = math.sqrt(p1 / p0) * math.exp(half_square * (p0 - p1))  # Z1 / Z0
    second = math.sqrt(p2 / p1) * math.exp(half_square * (p1 - p2))  # Z2 / Z1
    gap = second * (a + 1.0) - first * a
    new_a, new_b = first * a / gap, b / gap
    if 1.0 < new_a < math.inf and 0.0 < new_b < math.inf:
        noise[target, 0] = a + share * (new_a - a)
        noise[target, 1] = b + share * (new_b - b)
    return 0.5 * math.log(p0) - half_square * p0 - HALF_LOG_TWO_PI, error * p0, p0


@helper
def _mixture(
    error: float, weights: np.ndarray, variances: np.ndarray, shares: np.ndarray
) -> Triple:
    """Tilt by Gaussians with these total variances, and write their posterior shares."""
    widest = 0.0
    for node in range(weights.size):
        widest = max(widest, variances[node])
    half_square = 0.5 * error * error
    total = first = second = 0.0
    for node in range(weights.size):
        precision = 1.0 / variances[node]
        exponent = f32(half_square * (1.0 / widest - precision))
        shares[node] = weights[node] * math.sqrt(precision) * exp32(exponent)
        total += shares[node]
        first += shares[node] * precision
        second += shares[node] * precision * precision
    for node in range(weights.size):
        shares[node] /= total
    first, second = first / total, second / total
    log_z = math.log(total) - half_square / widest - HALF_LOG_TWO_PI
    return log_z, error * first, first - error * error * (second - first * first)


@helper
def _count(
    poisson: bool, y: float, mean: float, variance: float, size: float
) -> tuple[float, float, float, float]:
    """Tilt by a count, with quadrature centred on the tilted mode, which is last."""
    information = y + 0.5 if poisson else 1.0 / (1.0 / (y + 0.5) + 1.0 / size)
    pull = information * variance
    mode = (mean + pull * math.log(y + 0.5)) / (1.0 + pull)
    precision = 1.0
    for _ in range(NEWTON_STEPS):
        _, slope, curvature = count_terms(poisson, y, mode, size)
        precision = curvature + 1.0 / variance
        mode += clip((slope - (mode - mean) / variance) / precision, -2.0, 2.0)
    width = 1.0 / math.sqrt(precision)
    peak = count_terms(poisson, y, mode, size)[0] - 0.5 * (mode - mean) ** 2 / variance
    total = first = second = 0.0
    for node in range(HERMITE_NODES.size):
        x = HERMITE_NODES[node]
        point = mode + width * x
        height = count_terms(poisson, y, point, size)[0]
        height += 0.5 * (x * x - (point - mean) ** 2 / variance) - peak
        mass = HERMITE_WEIGHTS[node] * math.exp(height)
        total, first, second = total + mass, first + mass * x, second + mass * x * x
    first, second = first / total, second / total
    log_z = peak + count_constant(poisson, y, size)
    log_z += math.log(total * width / math.sqrt(variance))
    tilted_variance = (second - first * first) / precision
    g = (mode + width * first - mean) / variance
    return log_z, g, (1.0 - tilted_variance / variance) / variance, mode


@inline
def _score_step(noise: np.ndarray, target: int, score: float, share: float) -> None:
    """Move a (value, information) pair by one step of online Fisher scoring."""
    noise[target, 1] += share * score * score
    noise[target, 0] += share * score / noise[target, 1]


@helper
def _softmax(label: int, ends: np.ndarray, draws: np.ndarray, samples: np.ndarray) -> float:
    """Tilt by a softmax, through reparameterised draws shaped (classes, samples)."""
    n_classes, n_samples = draws.shape
    largest, partition = samples[n_classes], samples[n_classes + 1]
    importance = samples[n_classes + 2]
    largest[:] = f32(-np.inf)
    partition[:] = ZERO
    for k in range(n_classes):
        mean, std = f32(ends[0, k]), f32(math.sqrt(ends[1, k]))
        for s in range(n_samples):
            logit = mean + std * draws[k, s]
            samples[k, s] = logit
            largest[s] = logit if logit > largest[s] else largest[s]
    best = f32(-np.inf)
    for s in range(n_samples):
        importance[s] = samples[label, s] - largest[s]
        best = max(best, importance[s])
    for k in range(n_classes):
        for s in range(n_samples):
            samples[k, s] = exp32(samples[k, s] - largest[s])
            partition[s] += samples[k, s]
    total = ZERO
    for s in range(n_samples):
        partition[s] = f32(1) / partition[s]
        importance[s] = exp32(importance[s] - best) * partition[s]
        total += importance[s]
    for k in range(n_classes):
        observed = f32(k == label)
        first = second = ZERO
        for s in range(n_samples):
            pull = importance[s] * (observed - samples[k, s] * partition[s])
            first += pull
            second += pull * draws[k, s]
        ends[2, k] = first / total
        ends[3, k] = ends[2, k] ** 2 - second / (total * math.sqrt(ends[1, k]))
    return math.log(total / n_samples) + float(best)


@helper
def _log_bound(label: int, ends: np.ndarray) -> float:
    n_classes = ends.shape[1]
    largest, partition = -math.inf, 0.0
    for k in range(n_classes):
        largest = max(largest, ends[0, k] + 0.5 * ends[1, k])
    for k in range(n_classes):
        ends[3, k] = math.exp(ends[0, k] + 0.5 * ends[1, k] - largest)
        partition += ends[3, k]
    for k in range(n_classes):
        probability = ends[3, k] / partition
        ends[2, k] = (k == label) - probability
        ends[3, k] = ends[2, k] ** 2 + probability
    return ends[0, label] - largest - math.log(partition)


@helper
def _rare_tilt(
    code: int,
    y: float,
    target: int,
    constant: float,
    share: float,
    noise: np.ndarray,
    ends: np.ndarray,
    nodes: np.ndarray,
) -> Triple:
    """Tilt one target by any likelihood but the Gaussian and the softmax."""
    mean, variance = ends[0, target], ends[1, target]
    variances, shares = nodes[0], nodes[1]
    if code == codes.PROBIT:
        total = variance + constant
        sign = 2.0 * y - 1.0
        margin = sign * mean / math.sqrt(total)
        log_z = log_normal_cdf(margin)
        hazard = math.exp(-0.5 * margin * margin - HALF_LOG_TWO_PI - log_z)
        return (log_z, sign * hazard / math.sqrt(total), hazard * (hazard + margin) / total)
    if code == codes.HETEROSCEDASTIC:
        twin = target + ends.shape[1] // 2
        std = math.sqrt(ends[1, twin])
        for node in range(HERMITE_NODES.size):
            level = 2.0 * (ends[0, twin] + std * HERMITE_NODES[node])
            free = exp32(f32(clip(level, -MAX_LOG, MAX_LOG)))
            variances[node] = variance + constant + free
        result = _mixture(y - mean, HERMITE_WEIGHTS, variances, shares)
        first = second = 0.0
        for node in range(HERMITE_NODES.size):
            first += shares[node] * HERMITE_NODES[node]
            second += shares[node] * HERMITE_NODES[node] ** 2
        left = max(second - first * first, MIN_VARIANCE_SHARE)
        ends[2, twin], ends[3, twin] = first / std, (1.0 - left) / ends[1, twin]
        return result
    if code == codes.STUDENT_T:
        scale = math.exp(clip(2.0 * noise[target, 0], -MAX_LOG, MAX_LOG))
        for node in range(T_PRECISIONS.size):
            variances[node] = variance + (scale + constant) / T_PRECISIONS[node]
        result = _mixture(y - mean, T_WEIGHTS, variances, shares)
        score = 0.0
        for node in range(T_PRECISIONS.size):
            surprise = (y - mean) ** 2 / variances[node] - 1.0
            score += shares[node] * surprise / (T_PRECISIONS[node] * variances[node])
        _score_step(noise, target, score * scale, share)
        return result
    poisson = code == codes.POISSON
    size = math.exp(-clip(noise[target, 0], -MAX_LOG / 2, MAX_LOG / 2))
    log_z, g, c, mode = _count(poisson, y, mean + constant, variance, size)
    if not poisson:
        # The expected score under the tilted distribution, by a two-point rule.
        spread = math.sqrt(max(variance * (1.0 - c * variance), 0.0))
        score = dispersion_slope(y, mode - spread, size)
        score += dispersion_slope(y, mode + spread, size)
        _score_step(noise, target, 0.5 * score, share)
    return log_z, g, c


@inline
def tilt(
    code: int,
    constants: np.ndarray,
    y: np.ndarray,
    row: Any,
    share: float,
    noise: np.ndarray,
    ends: np.ndarray,
    draws: np.ndarray,
    nodes: np.ndarray,
    samples: np.ndarray,
) -> float:
    """Return ln Z for one row, and move the noise by ``share`` of its update.

    ``ends`` has a column per output. Rows 0 and 1 hold m and v, and rows 2 and 3
    receive g and c. ``nodes`` and ``samples`` are scratch space.
    """
    if code == codes.SOFTMAX:
        return _softmax(int(y[row, 0]), ends, draws, samples)
    if code == codes.SOFTMAX_LOG_BOUND:
        return _log_bound(int(y[row, 0]), ends)
    total = 0.0
    for target in range(y.shape[1]):
        observed = np.float64(y[row, target])
        if code == codes.GAUSSIAN:
            error, variance = observed - ends[0, target], ends[1, target]
            log_z, g, c = _gaussian(error, variance, share, noise, target)
        else:
            log_z, g, c = _rare_tilt(
                code, observed, target, constants[target], share, noise, ends, nodes
            )
        ends[2, target], ends[3, target] = g, c
        total += log_z
    return total
