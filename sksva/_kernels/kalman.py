"""A Kalman filter for many series, with the states of ``_time.states``."""

import numpy as np

from .compile import helper, kernel

# The surge is a slope that dies away. The later states are cycles' coefficients, which walk.
LEVEL, SLOPE, SURGE, WAVE = range(4)


@helper
def _advance(mean: np.ndarray, cov: np.ndarray, rates: np.ndarray, life: float, dt: float) -> None:
    kept = np.exp(-dt / life)
    carried = life * (1 - kept)
    for target in range(mean.shape[1]):
        mean[LEVEL, target] += dt * mean[SLOPE, target] + carried * mean[SURGE, target]
        mean[SURGE, target] *= kept
        mean[WAVE, target] *= kept
    for other in range(len(cov)):
        cov[LEVEL, other] += dt * cov[SLOPE, other] + carried * cov[SURGE, other]
        cov[SURGE, other] *= kept
        cov[WAVE, other] *= kept
    for other in range(len(cov)):
        cov[other, LEVEL] += dt * cov[other, SLOPE] + carried * cov[other, SURGE]
        cov[other, SURGE] *= kept
        cov[other, WAVE] *= kept
    for own in range(len(cov)):
        cov[own, own] += rates[own] * (1 - kept**2 if SURGE <= own <= WAVE else dt)
    cov[LEVEL, LEVEL] += rates[SURGE] * (2 * life * (dt - carried) - carried**2)
    cov[LEVEL, SURGE] += rates[SURGE] * carried * (1 - kept)
    cov[SURGE, LEVEL] += rates[SURGE] * carried * (1 - kept)
    cov[LEVEL, LEVEL] += rates[SLOPE] * dt**3 / 3
    cov[LEVEL, SLOPE] += rates[SLOPE] * dt**2 / 2
    cov[SLOPE, LEVEL] += rates[SLOPE] * dt**2 / 2


@kernel
def kalman(
    series: np.ndarray,
    gaps: np.ndarray,
    loadings: np.ndarray,
    values: np.ndarray,
    noises: np.ndarray,
    rates: np.ndarray,
    life: float,
    limit: float,
    means: np.ndarray,
    covariances: np.ndarray,
    gain: np.ndarray,
    errors: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Take in values, each a gap after its series' last. Write their errors and those variances.

    An error pulls no harder than one of ``limit`` standard deviations, as in Huber's loss.
    """
    for row in range(len(series)):
        mean, cov, loading = means[series[row]], covariances[series[row]], loadings[row]
        _advance(mean, cov, rates, life, gaps[row])
        variance = 0.0
        for own in range(len(cov)):
            total = 0.0
            for other in range(len(cov)):
                total += cov[own, other] * loading[other]
            gain[own] = total
            variance += total * loading[own]
        variance, squares = max(variance, 0.0) + noises[row], 0.0
        for target in range(values.shape[1]):
            error = values[row, target]
            for own in range(len(cov)):
                error -= loading[own] * mean[own, target]
            errors[row, target] = error
            squares += error**2 / values.shape[1]
        variances[row] = variance = max(variance, np.sqrt(squares * variance) / limit)
        for target in range(values.shape[1]):
            for own in range(len(cov)):
                mean[own, target] += gain[own] * errors[row, target] / variance
        for own in range(len(cov)):
            share = gain[own] / variance
            for other in range(len(cov)):
                cov[own, other] -= share * gain[other]
