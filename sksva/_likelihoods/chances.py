"""Outputs that are log odds: the chance of a point mass, or the mean of a share."""

from typing import Any

import numpy as np
from scipy import special

from .._kernels.compile import formula
from .._kernels.constants import HERMITE_NODES, HERMITE_WEIGHTS, MAX_LOG
from .._kernels.operations import sigmoid, softplus, where
from .._predictive.inflated import Chance

RAREST = 1e-6  # the first chance of a point mass that no target has shown


def first_odds(share: np.ndarray, complete: bool) -> np.ndarray:
    """Return the log odds to start from. One batch of a stream says little of them."""
    least = RAREST if complete else 0.2
    return special.logit(share.clip(least, 1 - least))


@formula
def event_terms(happened: Any, odds: Any) -> tuple[Any, Any]:
    """Return the loss of an event or its absence, and its slope by the log odds."""
    against = where(happened, -odds, odds)
    chance = sigmoid(against)
    return softplus(against), where(happened, -chance, chance)


def flattening(variance: np.ndarray) -> np.ndarray:
    """Return what divides Gaussian log odds to give their mean chance (MacKay, 1992)."""
    return np.sqrt(1 + np.pi / 8 * variance)


def chance(odds: np.ndarray, variance: np.ndarray | None) -> Chance:
    """Return the moments of the chance whose log odds are Gaussian."""
    if variance is None:
        return Chance(special.expit(odds.clip(-MAX_LOG, MAX_LOG)), np.zeros_like(odds))
    mean = special.expit((odds / flattening(variance)).clip(-MAX_LOG, MAX_LOG))
    values = special.expit(odds[..., None] + np.sqrt(variance)[..., None] * HERMITE_NODES)
    spread = (values - (values @ HERMITE_WEIGHTS)[..., None]) ** 2 @ HERMITE_WEIGHTS
    return Chance(mean, np.minimum(spread, 0.9 * mean * (1 - mean)))
