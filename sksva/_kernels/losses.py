"""Negative log-likelihoods and their derivatives: twins of ``Likelihood.loss``."""

import math

import numpy as np

from . import codes
from .compile import helper, inline
from .constants import HALF_LOG_TWO_PI, MAX_LOG, T_DOF, T_LOG_CONSTANT
from .special import ZERO, clip, digamma, exp32


@inline
def count_terms(
    poisson: bool, y: float, log_rate: float, size: float
) -> tuple[float, float, float]:
    """Return the part of ln p(y) that varies with the log rate, and two derivatives.

    The second derivative is negated. ``size`` is the negative binomial's inverse
    dispersion.
    """
    log_rate = clip(log_rate, -MAX_LOG, MAX_LOG)
    rate = math.exp(log_rate)
    if poisson:
        return y * log_rate - rate, y - rate, rate
    share = rate / (rate + size)
    value = y * log_rate - (y + size) * math.log1p(rate / size)
    return value, y - (y + size) * share, (y + size) * share * (1.0 - share)


@helper
def count_constant(poisson: bool, y: float, size: float) -> float:
    """Return the rest of ln p(y)."""
    value = -math.lgamma(y + 1.0)
    if poisson:
        return value
    return value + math.lgamma(y + size) - math.lgamma(size) - y * math.log(size)


@helper
def dispersion_slope(y: float, log_rate: float, size: float) -> float:
    """Return the negative binomial's d ln p / d ln(dispersion)."""
    rate = math.exp(clip(log_rate, -MAX_LOG, MAX_LOG))
    gammas = digamma(y + size) - digamma(size)
    return -size * (gammas - math.log1p(rate / size) + (rate - y) / (rate + size))


@helper
def _scalar_loss(
    code: int, y: float, output: float, noise: float, constant: float
) -> tuple[float, float, float]:
    """Return one target's loss and its derivatives by the output and the noise."""
    if code == codes.LOGISTIC:
        margin = (2.0 * y - 1.0) * output
        loss = max(-margin, 0.0) + math.log1p(math.exp(-abs(margin)))
        return loss, (1.0 - 2.0 * y) / (1.0 + math.exp(margin)), 0.0
    if code == codes.POISSON or code == codes.NEGATIVE_BINOMIAL:
        poisson = code == codes.POISSON
        size = math.exp(-clip(noise, -MAX_LOG / 2, MAX_LOG / 2))
        value, slope, _ = count_terms(poisson, y, output + constant, size)
        by_noise = 0.0 if poisson else dispersion_slope(y, output + constant, size)
        return -value - count_constant(poisson, y, size), -slope, -by_noise
    free = math.exp(clip(2.0 * noise, -MAX_LOG, MAX_LOG))
    variance = free + constant
    error = output - y
    square = error * error / variance
    if code == codes.STUDENT_T:
        trust = (T_DOF + 1.0) / (T_DOF + square)
        loss = 0.5 * (T_DOF + 1.0) * math.log1p(square / T_DOF) - T_LOG_CONSTANT
    else:
        trust = 1.0
        loss = 0.5 * square + HALF_LOG_TWO_PI
    return (
        loss + 0.5 * math.log(variance),
        trust * error / variance,
        (1.0 - trust * square) * free / variance,
    )


@helper
def _softmax_loss(
    outputs: np.ndarray, y: np.ndarray, weight: np.ndarray, slopes: np.ndarray
) -> float:
    n_classes, n_rows = outputs.shape
    total = 0.0
    for row in range(n_rows):
        largest = outputs[0, row]
        for label in range(1, n_classes):
            largest = max(largest, outputs[label, row])
        for label in range(n_classes):
            outputs[label, row] -= largest
    for label in range(n_classes):
        for row in range(n_rows):
            slopes[label, row] = exp32(outputs[label, row])
    for row in range(n_rows):
        partition = ZERO
        for label in range(n_classes):
            partition += slopes[label, row]
        factor = weight[row] / partition
        for label in range(n_classes):
            slopes[label, row] *= factor
        observed = int(y[0, row])
        slopes[observed, row] -= weight[row]
        total += weight[row] * (math.log(partition) - outputs[observed, row])
    return total


@helper
def batch_loss(
    code: int,
    constants: np.ndarray,
    outputs: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    noise: np.ndarray,
    slopes: np.ndarray,
    noise_slopes: np.ndarray,
) -> float:
    """Return a batch's weighted loss, and write its derivatives into the last two.

    ``outputs``, ``y`` and ``slopes`` have one column per row of data.
    """
    if code == codes.SOFTMAX:
        return _softmax_loss(outputs, y, weight, slopes)
    n_targets, n_rows = y.shape
    total = 0.0
    for target in range(n_targets):
        level = float(noise[target]) if noise.size else 0.0
        by_level = 0.0
        for row in range(n_rows):
            if code == codes.HETEROSCEDASTIC:
                level = float(outputs[n_targets + target, row])
            loss = by_output = by_noise = 0.0
            if weight[row] != 0:  # else the row only fills the panel
                loss, by_output, by_noise = _scalar_loss(
                    code,
                    np.float64(y[target, row]),
                    np.float64(outputs[target, row]),
                    np.float64(level),
                    constants[target],
                )
            total += weight[row] * loss
            by_level += weight[row] * by_noise
            slopes[target, row] = weight[row] * by_output
            if code == codes.HETEROSCEDASTIC:
                slopes[n_targets + target, row] = weight[row] * by_noise
        if noise.size:
            noise_slopes[target] = by_level
    return total
