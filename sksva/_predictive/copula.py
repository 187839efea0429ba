"""A Gaussian copula, which makes several targets' errors go together."""

from typing import Any

import numpy as np
from scipy import special

EDGE = 1e-12  # of a probability, which bounds a normal score at 7


def _scores(below: np.ndarray, above: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the normal scores of the ends of cells with these probabilities on either side."""
    return special.ndtri(below.clip(EDGE, 1 - EDGE)), -special.ndtri(above.clip(EDGE, 1 - EDGE))


def _within(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a standard normal's log mean density over an interval, and its moments there."""
    middle, narrow = (low + high) / 2, high - low < 1e-3
    low, high = np.where(narrow, -1, low), np.where(narrow, 1, high)
    near, far = (special.log_ndtr(-np.abs(low + high) / 2 + s * (high - low) / 2) for s in (1, -1))
    log_mass = near + np.log1p(-np.exp(far - near))
    at_low, at_high = (np.exp(-(z**2 + np.log(2 * np.pi)) / 2 - log_mass) for z in (low, high))
    mean = at_low - at_high
    variance = (1 + low * at_low - high * at_high - mean**2).clip(0, 1)
    density = np.where(narrow, -(middle**2 + np.log(2 * np.pi)) / 2, log_mass - np.log(high - low))
    return density, np.where(narrow, middle, mean), np.where(narrow, 0, variance)


def log_ratio(correlation: np.ndarray, below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Return the log of the joint probability over the product of the targets' own.

    Each target is conditioned on those before it. That is exact for continuous targets. After
    an atom or a censored value, the scores go on as the Gaussian with the same moments.
    """
    lows, highs = _scores(below, above)
    mean, total = np.zeros(lows.shape), np.zeros(lows.shape[:-1])
    covariance = correlation
    for target in range(len(correlation)):
        low, high, centre = lows[..., target], highs[..., target], mean[..., target]
        std = np.sqrt(covariance[..., target, target])
        density, shift, left = _within((low - centre) / std, (high - centre) / std)
        total += density - np.log(std) - _within(low, high)[0]
        gain = covariance[..., target] / std[..., None]
        mean = mean + gain * shift[..., None]
        learned = (1 - left)[..., None, None] if left.any() else 1.0
        covariance = covariance - learned * gain[..., :, None] * gain[..., None, :]
    return total


def levels(correlation: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw uniform numbers shaped (count, targets)."""
    scores = rng.standard_normal((count, len(correlation))) @ np.linalg.cholesky(correlation).T
    return special.ndtr(scores).clip(EDGE, 1 - EDGE)


def estimate(
    below: np.ndarray, above: np.ndarray, weight: np.ndarray, within: Any = 1.0
) -> np.ndarray:
    """Return the correlation of the normal scores of rows, shrunk as far as it may be chance.

    Only the share ``within`` of each target's variance lies within components, where it applies.
    """
    _, scores, hidden = _within(*_scores(below, above))
    share, n_targets = weight / weight.sum(), below.shape[1]
    scores = scores - share @ scores
    covariance = (scores.T * share) @ scores
    # A score that is known only to lie in an interval shows less of its correlation.
    shown = covariance.diagonal() + 1e-12
    units = shown * np.sqrt(within / (shown + share @ hidden))
    between = (covariance / np.outer(units, units)).clip(-1, 1) * (1 - np.eye(n_targets))
    chance = ((1 - between**2) ** 2).sum() - n_targets
    between *= max(1 - chance * (share @ share) / ((between**2).sum() + 1e-300), 0)
    values, vectors = np.linalg.eigh(between + np.eye(n_targets))
    matrix = (vectors * np.maximum(values, 1e-3)) @ vectors.T
    return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
