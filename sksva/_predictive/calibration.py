"""Corrections to a predictive distribution, fitted on rows that the network never saw.

A classifier gets a temperature. A regressor gets, for each target, factors on the
epistemic variance and on the noise, some constant noise, and the weight of its tails.
None of a regressor's corrections moves the mean.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from .._likelihoods import Likelihood
from .mixtures import ContinuousMixture, CountMixture, Mixture
from .posterior import Outputs

MAX_ROWS = 4000  # more held-out rows than this change nothing but the time
FEW_ROWS = 30
UNSURE_SCALE = 1.0
MIN_DOF = 3.0
SAMPLED_DOF = 10.0


class Calibration(NamedTuple):
    """Corrections, and the penalised held-out loss that they reach."""

    values: np.ndarray
    loss: float


def distribution(likelihood: Likelihood, outputs: Outputs, values: np.ndarray | None) -> Any:
    """Return the predictive distribution with corrections, if there are any."""
    mean, variance, noise = outputs
    if values is None:
        return likelihood.predictive(mean, variance, noise)
    if likelihood.classifies:
        variance = None if variance is None else variance * values**2
        return likelihood.predictive(mean * values, variance, noise)
    return likelihood.predictive(mean, variance, noise)._recalibrated(values)


def _temperature(
    likelihood: Likelihood, outputs: Outputs, y: np.ndarray, weight: np.ndarray
) -> Calibration:
    def loss(log_factor: float) -> float:
        fitted = distribution(likelihood, outputs, np.exp([log_factor]))
        return 2 * log_factor**2 - weight @ fitted.log_prob(y)

    best = optimize.minimize_scalar(loss, bounds=(-3, 3), options={"xatol": 0.03})
    return Calibration(np.exp([best.x]), best.fun)


def _continuous(
    mixture: ContinuousMixture, y: np.ndarray, weight: np.ndarray, count: float
) -> Calibration:
    typical = np.median(mixture._aleatoric)

    def corrections(point: np.ndarray) -> np.ndarray:
        factor, ratio, share = (np.exp(point[0]), np.exp(point[1]), special.expit(point[2]))
        dof = 1 / point[3]
        factor = factor * dof / (dof - 2)
        return np.array([factor * ratio, factor * (1 - share), factor * share * typical, dof])

    def loss(point: np.ndarray) -> float:
        fitted = mixture._recalibrated(corrections(point)[:, None])
        prior = point[1] ** 2 + (point[2] + 1) ** 2 / 4 + 10 * point[3]
        return (prior - weight @ fitted._log_prob(y)) / count

    errors = (y - mixture._mean()) ** 2
    start = np.log(np.clip(np.median(errors / mixture._variance("total")) / 0.5, 1e-8, 1e12))
    bounds = [(-20, 30), (-8, 8), (-8, 8), (1e-3, 1 / MIN_DOF)]
    best = optimize.minimize(loss, [start, 0, -1, 0.1], bounds=bounds, tol=1e-6)
    # The scale is itself an estimate from few rows, which widens the tails as it does
    # for Student's t.
    best.x[0] += np.log1p(3 * UNSURE_SCALE / count)
    best.x[3] = min(best.x[3] + UNSURE_SCALE / count, 1 / MIN_DOF)
    values = corrections(best.x)
    # On a handful of rows, small errors may well be luck. So part of the variance becomes a
    # constant that leans from theirs towards the target's own.
    plain = max(1 - count / FEW_ROWS, 0)
    usual = np.average(errors.clip(max=20 * np.median(errors))[:, 0], weights=weight)
    values[:3] *= 1 - plain
    values[2] += plain * (1 + 3 / count) * min((usual + y.var()) / 2, 4 * usual)
    return Calibration(values, best.fun * count)


def _counts(mixture: CountMixture, y: np.ndarray, weight: np.ndarray, count: float) -> Calibration:
    def corrections(point: np.ndarray) -> np.ndarray:
        return np.exp([point[0] + point[1], point[0]])

    def loss(point: np.ndarray) -> float:
        fitted = mixture._recalibrated(corrections(point)[:, None])
        return (point[0] ** 2 / 8 + point[1] ** 2 - weight @ fitted._log_prob(y)) / count

    bounds = [(-10, 10), (-8, 8)]
    best = optimize.minimize(loss, [0, 0], bounds=bounds, options={"eps": 1e-4})
    return Calibration(corrections(best.x), best.fun * count)


def calibrate(
    likelihood: Likelihood, outputs: Outputs, y: np.ndarray, weight: np.ndarray, count: int
) -> Calibration:
    """Fit corrections to held-out rows, of which ``count`` are distinct."""
    # Repeats and large weights say no more about errors on new rows than one copy.
    weight = weight.astype(np.float64) * count / weight.sum()
    if likelihood.classifies:
        return _temperature(likelihood, outputs, y, weight)
    whole: Mixture = likelihood.predictive(*outputs)
    results = []
    for target in range(y.shape[1]):
        column = slice(target, target + 1)
        part, observed = whole._select(..., column), y[:, column].astype(np.float64)
        if isinstance(part, ContinuousMixture):
            part = replace(part, _dof=part._dof[column])
            results.append(_continuous(part, observed, weight, count))
        elif isinstance(part, CountMixture):
            results.append(_counts(part, observed, weight, count))
    values, losses = zip(*results, strict=True)
    return Calibration(np.stack(values, axis=1), sum(losses))


def for_ensemble(
    likelihood: Likelihood, outputs: Outputs, values: np.ndarray, n_members: int
) -> np.ndarray:
    """Adapt corrections that suit a few members' mixture to that of more members.

    Let members scatter with variance b. From j members to k, the mixture's variance rises
    by b (1 / j - 1 / k) while its squared error falls by as much, so each member's
    variance gives that up twice. It gives up as much again because the whole ensemble,
    unlike the judges, has seen every row; that factor was chosen on validation rows.
    """
    mixture, n_judges = distribution(likelihood, outputs, values), len(outputs.mean)
    if n_judges == 1 or not isinstance(mixture, ContinuousMixture):
        return values
    within = (mixture._epistemic + mixture._aleatoric).mean(axis=0)
    scatter = (mixture._means.var(axis=0, ddof=1) / within).clip(max=30).mean(axis=0)
    values = values.copy()
    values[:3] /= 1 + 4 * (1 / n_judges - 1 / n_members) * scatter
    return values


def for_draws(likelihood: Likelihood) -> np.ndarray:
    """Return corrections that give each draw's noise heavier tails, and change no variance.

    A few Gaussian draws end abruptly, and leave gaps if their noise is small beside their
    scatter. A row that fell there would seem all but impossible.
    """
    return np.tile([[1.0], [1.0], [0.0], [SAMPLED_DOF]], likelihood.n_targets)


def without_evidence(likelihood: Likelihood) -> np.ndarray | None:
    """Return corrections for too few rows to split: add the target's whole variance."""
    if not likelihood.scales_targets:
        return None
    return np.tile([[1.0], [1.0], [MIN_DOF], [MIN_DOF]], likelihood.n_targets)
