"""Adds means and variances to a network's predicting outputs, also on a ``Symbol``."""

from typing import Any

import numpy as np

from .._likelihoods import Likelihood
from .._predictive.posterior import Outputs
from .loss import is_bent


def _padded(values: Any, n_outputs: int) -> Any:
    """Add zeros for the outputs that do not predict. Rows stay innermost, as in a network's."""
    if values.shape[-1] == n_outputs:
        return values
    return (np.eye(n_outputs, values.shape[-1]) @ values.swapaxes(-1, -2)).swapaxes(-1, -2)


def combined(network: Outputs, share: float, mean: Any) -> Outputs:
    """Take a share off a network's predicting outputs, and add a mean to them."""
    n_targets, n_outputs = mean.shape[-1], network.mean.shape[-1]
    kept = 1 - share * (np.arange(n_outputs) < n_targets)
    spread = None if network.variance is None else kept**2 * network.variance
    return Outputs(kept * network.mean + _padded(mean, n_outputs), spread, network.noise)


def widened(likelihood: Likelihood, outputs: Outputs, added: Any) -> Outputs:
    """Add variance to the predicting outputs, and leave the predicted mean as it is."""
    mean, variance, noise = outputs
    before = 0 * mean if variance is None else variance
    after = before + _padded(added + np.zeros((1, likelihood.n_targets)), likelihood.n_outputs)
    if not is_bent(likelihood):
        return Outputs(mean, after, noise)
    # ``keep_mean`` is affine in the outputs: undo it for the old variance, and do it anew.
    zero, one = (likelihood.keep_mean(0 * mean + value, before) for value in (0, 1))
    return Outputs(likelihood.keep_mean((mean - zero) / (one - zero), after), after, noise)


def narrowed(outputs: Outputs, kept: Any, n_targets: int) -> Outputs:
    """Keep a share, shaped (rows, 1), of the predicting outputs' variance within and between."""
    mean, variance, noise = outputs
    factor = np.where(np.arange(mean.shape[-1]) < n_targets, kept**0.5, 1.0)
    mean = mean + (factor - 1) * (mean - mean.mean(axis=0))
    return Outputs(mean, None if variance is None else variance * factor**2, noise)


def noisier(likelihood: Likelihood, outputs: Outputs, log_noise: Any) -> Outputs:
    """Add something, shaped (rows, targets), to the outputs that are log noise levels."""
    positions = likelihood.noise_outputs.reshape(-1, likelihood.n_targets)
    places = np.eye(likelihood.n_outputs)[positions].sum(axis=0)
    return outputs._replace(mean=outputs.mean + log_noise @ places)
