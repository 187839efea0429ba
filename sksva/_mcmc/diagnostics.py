"""Convergence of predictions. Weights never mix, because a network has symmetries.

Draws are shaped (chains, draws, quantities). The definitions are those of Vehtari and others,
"Rank-normalization, folding, and localization" (2021).
"""

import numpy as np
from scipy import fft, special, stats

MIN_DRAWS = 4


def _halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _normal_scores(halves: np.ndarray) -> np.ndarray:
    ranks = stats.rankdata(halves.reshape(-1, halves.shape[2]), axis=0)
    return special.ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(halves.shape)


def _variances(halves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the variance within chains, and the estimate of the whole variance."""
    length = halves.shape[1]
    within = halves.var(axis=1, ddof=1).mean(axis=0) + 1e-100
    return within, within * (length - 1) / length + halves.mean(axis=1).var(axis=0, ddof=1)


def _spread_ratio(halves: np.ndarray) -> np.ndarray:
    within, whole = _variances(halves)
    return np.sqrt(whole / within)


def r_hat(draws: np.ndarray) -> np.ndarray:
    """Return each quantity's rank-normalised, folded split R-hat, or NaN for too few draws."""
    if draws.shape[1] < MIN_DRAWS:
        return np.full(draws.shape[2], np.nan)
    halves = _halves(draws)
    folded = np.abs(halves - np.median(halves, axis=(0, 1)))
    return np.maximum(*(_spread_ratio(_normal_scores(values)) for values in (halves, folded)))


def effective_sample_size(draws: np.ndarray) -> np.ndarray:
    """Return each quantity's bulk effective sample size, by Geyer's initial monotone sequence."""
    if draws.shape[1] < MIN_DRAWS:
        return np.full(draws.shape[2], np.nan)
    halves = _normal_scores(_halves(draws))
    n_chains, length, n_quantities = halves.shape
    within, whole = _variances(halves)
    power = np.abs(fft.rfft(halves - halves.mean(axis=1, keepdims=True), 2 * length, axis=1)) ** 2
    covariance = fft.irfft(power.mean(axis=0), axis=0)[: 2 * max((length - 1) // 2, 1)] / length
    correlation = 1 - (within - covariance) / whole
    correlation[0] = 1
    pairs = correlation[::2] + correlation[1::2]
    # The sum ends before the first pair that is not positive, or the last, and takes half of it.
    ends = np.vstack([pairs[:-1] <= 0, np.ones(n_quantities, bool)]).argmax(axis=0)
    kept = np.minimum.accumulate(pairs, axis=0) * (np.arange(len(pairs))[:, None] < ends)
    last, every = correlation[2 * ends, np.arange(n_quantities)], np.arange(n_quantities)
    last = np.where((last > 0) | (pairs[ends, every] >= 0), last, 0)
    total = n_chains * length
    return total / np.maximum(2 * kept.sum(axis=0) - 1 + last, 1 / np.log10(total))


def complaints(
    diagnostics: dict[str, np.ndarray],
    draws: np.ndarray,
    loss: np.ndarray,
    linear: bool,
    n_transitions: int,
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
    # Ranks would hide how far apart they are.
    typical = np.median(_spread_ratio(_halves(draws))) if draws.shape[1] >= MIN_DRAWS else np.nan
    if typical > (1.3 if linear else 4.0):
        found.append(
            f"the chains do not mix ({typical:.1f} of their spreads apart): raise max_iter"
        )
    third = loss.shape[1] // 3
    if third >= 2:
        change = loss[:, :third].mean(axis=1) - loss[:, -third:].mean(axis=1)
        if change.mean() > 0.3 + 2 * change.std():
            found.append(
                f"the loss was still falling, by {change.mean():.2f} nats a row: raise max_iter"
            )
    return found
