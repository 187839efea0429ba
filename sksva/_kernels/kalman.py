"""A Kalman filter for many series, with the states of ``_time.states``."""

from typing import Any

import numpy as np

from .compile import helper, kernel

# A level, its slope, a damped trend and an AR(1) term. Later states are the cycles' coefficients.
LEVEL, SLOPE, DAMPED, AUTOREGRESSIVE = range(4)
# The chance at each reading of a lasting change, of an outlier, and of one just after another.
HAZARD, OUTLIER, IN_A_RUN = 1e-4, 0.01, 0.3
WIDE = 4.0  # standard deviations: the scale of outliers
DECIDED = 15.0  # the log odds at which a change is adopted, or dropped


@helper
def _advance(mean: Any, cov: Any, rates: Any, scale: Any, life: float, dt: float) -> None:
    kept = np.exp(-dt / life)
    carried = life * (1 - kept)
    for target in range(mean.shape[1]):
        mean[LEVEL, target] += dt * mean[SLOPE, target] + carried * mean[DAMPED, target]
        mean[DAMPED, target] *= kept
        mean[AUTOREGRESSIVE, target] *= kept
    for other in range(len(cov)):
        cov[LEVEL, other] += dt * cov[SLOPE, other] + carried * cov[DAMPED, other]
        cov[DAMPED, other] *= kept
        cov[AUTOREGRESSIVE, other] *= kept
    for other in range(len(cov)):
        cov[other, LEVEL] += dt * cov[other, SLOPE] + carried * cov[other, DAMPED]
        cov[other, DAMPED] *= kept
        cov[other, AUTOREGRESSIVE] *= kept
    for state in range(len(cov)):
        gained = 1 - kept**2 if DAMPED <= state <= AUTOREGRESSIVE else dt
        cov[state, state] += scale[0 if state <= DAMPED else 1] * rates[state] * gained
    damped, slope = scale[0] * rates[DAMPED], scale[0] * rates[SLOPE]
    cov[LEVEL, LEVEL] += damped * (2 * life * (dt - carried) - carried**2) + slope * dt**3 / 3
    cov[LEVEL, DAMPED] += damped * carried * (1 - kept)
    cov[DAMPED, LEVEL] += damped * carried * (1 - kept)
    cov[LEVEL, SLOPE] += slope * dt**2 / 2
    cov[SLOPE, LEVEL] += slope * dt**2 / 2


@helper
def _forecast(mean: Any, cov: Any, loading: Any, value: Any, gain: Any, error: Any) -> float:
    """Write a value's error and the states' covariance with it. Return the states' variance."""
    variance = 0.0
    for state in range(len(cov)):
        total = 0.0
        for other in range(len(cov)):
            total += cov[state, other] * loading[other]
        gain[state] = total
        variance += total * loading[state]
    for target in range(len(value)):
        error[target] = value[target]
        for state in range(len(cov)):
            error[target] -= loading[state] * mean[state, target]
    return max(variance, 0.0)


@helper
def _mean_square(error: Any) -> float:
    total = 0.0
    for value in error:
        total += value**2
    return total / len(error)


@helper
def _huber(square: float, variance: float, limit: float) -> float:
    """Return the variance at which an error pulls no harder than one of ``limit`` deviations."""
    return max(variance, np.sqrt(square * variance) / limit)


@helper
def _absorb(mean: Any, cov: Any, gain: Any, error: Any, variance: float) -> None:
    for state in range(len(cov)):
        share = gain[state] / variance
        for target in range(len(error)):
            mean[state, target] += share * error[target]
        for other in range(len(cov)):
            cov[state, other] -= share * gain[other]


@helper
def _log_density(square: float, variance: float, outlying: float) -> float:
    """Return that of a Gaussian, or with the chance ``outlying`` of a wider Cauchy."""
    z2 = square / variance
    usual, wide = np.exp(-z2 / 2) / np.sqrt(2 * np.pi), WIDE / (np.pi * (WIDE**2 + z2))
    return np.log(((1 - outlying) * usual + outlying * wide) / np.sqrt(variance))


@helper
def _copy(mean: Any, cov: Any, source: int) -> None:
    for state in range(cov.shape[1]):
        for target in range(mean.shape[2]):
            mean[1 - source, state, target] = mean[source, state, target]
        for other in range(cov.shape[1]):
            cov[1 - source, state, other] = cov[source, state, other]


@kernel
def kalman(readings: Any, model: Any, beliefs: Any, scratch: Any, found: Any) -> None:
    """Take in values, each a gap after its series' last. Write their errors and those variances.

    A series has two beliefs: that it goes on as before, and that it changed at a recent outlier.
    Later values move the log odds of the second, until it is adopted or dropped. ``States.filter``
    has the arguments' shapes.
    """
    series, gaps, loadings, values, noises = readings
    rates, jumps, life, limit = model
    means, covariances, scales, log_odds, was_outlying = beliefs
    (gains, errors), (mixed_errors, mixed_variances) = scratch, found
    for row in range(len(series)):
        at, loading, value, noise = series[row], loadings[row], values[row], noises[row]
        mean, cov, odds = means[at], covariances[at], log_odds[at]
        _advance(mean[0], cov[0], rates, scales[at], life, gaps[row])
        variance = noise + _forecast(mean[0], cov[0], loading, value, gains[0], errors[0])
        square = _mean_square(errors[0])
        as_before = _log_density(square, variance, IN_A_RUN if was_outlying[at] else OUTLIER)
        chance, changed = 0.0, variance
        if odds > -DECIDED:
            _advance(mean[1], cov[1], rates, scales[at], life, gaps[row])
            changed = noise + _forecast(mean[1], cov[1], loading, value, gains[1], errors[1])
            chance = 1 / (1 + np.exp(-odds))
            odds += _log_density(_mean_square(errors[1]), changed, OUTLIER) - as_before

        mixed = variance + chance * (changed - variance)
        for target in range(len(value)):
            apart = errors[1, target] - errors[0, target] if chance else 0.0
            mixed_errors[row, target] = errors[0, target] + chance * apart
            mixed += chance * (1 - chance) * apart**2 / len(value)
        mixed_variances[row] = _huber(_mean_square(mixed_errors[row]), mixed, limit)

        was_outlying[at] = square > limit**2 * variance
        if was_outlying[at]:
            fresh = np.log(HAZARD) + _log_density(square, square + variance, 0.0) - as_before
            if fresh > odds:
                _copy(mean, cov, 0)
                for state in range(len(jumps)):
                    cov[1, state, state] += square * jumps[state]
                odds = fresh
                changed = noise + _forecast(mean[1], cov[1], loading, value, gains[1], errors[1])
        _absorb(mean[0], cov[0], gains[0], errors[0], _huber(square, variance, limit))
        if odds > -DECIDED:
            changed = _huber(_mean_square(errors[1]), changed, limit)
            _absorb(mean[1], cov[1], gains[1], errors[1], changed)
        if odds > DECIDED:
            _copy(mean, cov, 1)
            odds = -DECIDED
        log_odds[at] = max(odds, -DECIDED)
