"""A Kalman filter for many series, with the states of ``_time.states``."""

import numpy as np

from .compile import helper, kernel

# A level, its slope, a damped trend and an AR(1) term. Later states are the cycles' coefficients.
LEVEL, SLOPE, DAMPED, AUTOREGRESSIVE = range(4)


@helper
def _advance(mean: np.ndarray, cov: np.ndarray, rates: np.ndarray, life: float, dt: float) -> None:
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
        cov[state, state] += rates[state] * (
            1 - kept**2 if DAMPED <= state <= AUTOREGRESSIVE else dt
        )
    cov[LEVEL, LEVEL] += rates[DAMPED] * (2 * life * (dt - carried) - carried**2)
    cov[LEVEL, DAMPED] += rates[DAMPED] * carried * (1 - kept)
    cov[DAMPED, LEVEL] += rates[DAMPED] * carried * (1 - kept)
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
        for state in range(len(cov)):
            total = 0.0
            for other in range(len(cov)):
                total += cov[state, other] * loading[other]
            gain[state] = total
            variance += total * loading[state]
        variance, squares = max(variance, 0.0) + noises[row], 0.0
        for target in range(values.shape[1]):
            error = values[row, target]
            for state in range(len(cov)):
                error -= loading[state] * mean[state, target]
            errors[row, target] = error
            squares += error**2 / values.shape[1]
        variances[row] = variance = max(variance, np.sqrt(squares * variance) / limit)
        for target in range(values.shape[1]):
            for state in range(len(cov)):
                mean[state, target] += gain[state] * errors[row, target] / variance
        for state in range(len(cov)):
            share = gain[state] / variance
            for other in range(len(cov)):
                cov[state, other] -= share * gain[other]
