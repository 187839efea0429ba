"""Convergence of predictions. Weights never mix, because a network has symmetries.

Draws are shaped (chains, draws, quantities). See Gelman and others, Bayesian Data
Analysis, third edition, sections 11.4 and 11.5.
"""

import numpy as np
from scipy import fft

MIN_DRAWS = 4


def _halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _variances(halves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the variance within chains, and the estimate of the whole variance."""
    length = halves.shape[1]
    within = halves.var(axis=1, ddof=1).mean(axis=0) + 1e-100
    return within, within * (length - 1) / length + halves.mean(axis=1).var(axis=0, ddof=1)


def r_hat(draws: np.ndarray) -> np.ndarray:
    """Return the split R-hat of each quantity, or NaN if there are too few draws."""
    if draws.shape[1] < MIN_DRAWS:
        return np.full(draws.shape[2], np.nan)
    within, whole = _variances(_halves(draws))
    return np.sqrt(whole / within)


def effective_sample_size(draws: np.ndarray) -> np.ndarray:
    """Return each quantity's effective sample size, by Geyer's initial monotone sequence."""
    if draws.shape[1] < MIN_DRAWS:
        return np.full(draws.shape[2], np.nan)
    halves = _halves(draws)
    n_chains, length, _ = halves.shape
    within, whole = _variances(halves)
    power = np.abs(fft.rfft(halves - halves.mean(axis=1, keepdims=True), 2 * length, axis=1)) ** 2
    covariance = fft.irfft(power.mean(axis=0), axis=0)[: length // 2 * 2] / (length - 1)
    correlation = 1 - (within - covariance) / whole
    pairs = np.minimum.accumulate(np.maximum(correlation[::2] + correlation[1::2], 0), axis=0)
    total = n_chains * length
    return total / np.maximum(2 * pairs.sum(axis=0) - 1, 1 / np.log10(max(total, 10)))


def complaints(
    diagnostics: dict[str, np.ndarray], loss: np.ndarray, linear: bool, n_transitions: int
) -> list[str]:
    """Return what is wrong with some chains, and what to change."""
    found = []
    if diagnostics["acceptance"].min() < 0.1:
        found.append(
            f"a chain accepted only {diagnostics['acceptance'].min():.0%} of its proposals: "
            "lower step_size, or raise n_warmup"
        )
    if diagnostics["divergences"].max() > max(0.1 * n_transitions, 2):
        found.append(
            f"{diagnostics['divergences'].sum()} transitions diverged: lower step_size, or "
            "raise n_warmup"
        )
    # A network's chains settle in different modes, and their spread is wanted. Only
    # chains that barely move, beside their distance from each other, are a fault.
    typical = np.median(diagnostics["r_hat"])
    if typical > (1.3 if linear else 4.0):
        found.append(f"the chains do not mix (median R-hat {typical:.1f}): raise max_iter")
    third = loss.shape[1] // 3
    if third >= 2:
        change = loss[:, :third].mean(axis=1) - loss[:, -third:].mean(axis=1)
        if change.mean() > 0.3 + 2 * change.std():
            found.append(
                f"the loss was still falling, by {change.mean():.2f} nats a row: raise max_iter"
            )
    return found
