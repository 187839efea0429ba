"""Corrections to a predictive distribution, fitted on rows that the network never saw.

A classifier gets rows of a factor on its logits' variance, and one on the logits. A regressor's
distribution fits its own corrections, for each target: see ``Mixture._calibrate``.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize

from .._data.rows import Rows
from .._likelihoods import Likelihood
from .._model.storage import Stored
from .mixtures import Evidence, Mixture
from .posterior import Outputs

MAX_ROWS = 4000  # more held-out rows than this change nothing but the time
LOG_PRECISION, ROUGHLY = 2.0, {"xatol": 0.03}  # of the prior on a classifier's factors' logarithms
MEMORY, WILD_SQUARE = 300.0, 16.0  # the rows over which a stream's errors are averaged, and a cap


@dataclass(frozen=True)
class Calibration(Stored, tag="calibration"):
    """All that stands between a posterior's outputs and the predictive distribution."""

    corrections: np.ndarray | None = None
    shift: np.ndarray | None = None  # of the outputs, for censored targets
    correlation: np.ndarray | None = None  # of the targets' errors
    costs: np.ndarray | None = None  # of the classes, unless they were learned as weights
    least: float | None = None  # the share of the noise's variance that the epistemic one reaches
    widest: float | None = None  # the noise's std, over the range of the training targets

    @property
    def epistemic_factor(self) -> Any:
        """What each epistemic variance is multiplied by."""
        return 1.0 if self.corrections is None else self.corrections[0]

    def distribution(
        self, likelihood: Likelihood, outputs: Outputs, extent: Any = None, spread: bool = True
    ) -> Any:
        """Return the predictive distribution of scaled targets, whose range was so long.

        Without ``spread``, only its mean must be right.
        """
        (mean, variance, noise), corrections = outputs, self.corrections
        if likelihood.classifies:
            if corrections is not None:
                factor, sharpness = corrections
                if (factor != 1).any():
                    mean = mean + (factor**0.5 - 1) * (mean - mean.mean(axis=0))
                mean = mean * sharpness
                variance = None if variance is None else variance * (factor * sharpness**2)
            classes = (likelihood.predictive if spread else likelihood.for_mean)(
                mean, variance, noise
            )
            if self.costs is not None and np.ptp(self.costs):
                classes = classes._costed(self.costs)
            return classes._no_surer_than(self.least) if spread and self.least else classes
        mean = mean if self.shift is None else likelihood.shifted(mean, self.shift)
        fitted = likelihood.predictive(mean, variance, noise)
        if corrections is not None:
            fitted = fitted._recalibrated(corrections)
        if self.widest is not None and extent is not None:
            fitted = fitted._no_wider_than((self.widest * extent) ** 2)
        if spread and self.least:
            fitted = fitted._no_surer_than(self.least)
        return (
            fitted if self.correlation is None else replace(fitted, _correlation=self.correlation)
        )


def _temperature(
    likelihood: Likelihood, outputs: Outputs, y: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Fit the factors. With one logit they do nearly the same, so only the second is free."""

    def loss(logs: Any) -> float:
        fitted = Calibration(np.exp(logs)[:, None]).distribution(likelihood, outputs, spread=False)
        return LOG_PRECISION * np.square(logs).sum() - weight @ fitted.log_prob(y)

    found = optimize.minimize_scalar(lambda log: loss([0, log]), bounds=(-3, 3), options=ROUGHLY)
    logs = np.array([0, found.x])
    if likelihood.n_outputs > 1:
        options = {"initial_simplex": logs + np.array([[0, 0], [-1, 0], [-1, -0.2]]), "maxfev": 12}
        logs = optimize.minimize(loss, logs, method="Nelder-Mead", options=options).x
    return np.exp(logs)[:, None]


def calibrate(likelihood: Likelihood, outputs: Outputs, held: Rows, count: int) -> np.ndarray:
    """Fit corrections to held-out rows, of which ``count`` are distinct."""
    # Repeats and large weights say no more about errors on new rows than one copy.
    weight = held.weight.astype(np.float64) * count / held.total_weight
    if likelihood.is_softmax:
        return _temperature(likelihood, outputs, held.y, weight)
    if likelihood.classifies:
        return np.hstack(
            [
                _temperature(type(likelihood)(constants), outputs.only(n), held.y[:, n], weight)
                for n, constants in enumerate(likelihood.constants[:, None])
            ]
        )
    # The search would magnify the last digits, in which sparse and dense products differ.
    rounded: Any = (None if array is None else array.astype("f").astype(float) for array in outputs)
    whole: Mixture = likelihood.predictive(*rounded)
    results, y, support = [], held.y.astype(np.float64), likelihood.support
    # float32 may have rounded a target onto an end that the support lacks.
    y = np.where(
        support.reaches(y, held.upper) | (support.values is not None),
        y,
        y.clip(support.low + 1e-40, support.high - 3e-8),
    )
    for target in range(likelihood.n_targets):
        column, every = slice(target, target + 1), slice(None)
        upper = None if held.upper is None else held.upper[:, column].astype(np.float64)
        evidence = Evidence(y[:, column], upper, weight)
        results.append(whole._select(every, every, column)._calibrate(evidence))
    return np.stack(results, axis=1)


def censored_shift(likelihood: Likelihood, outputs: Outputs, held: Rows, count: int) -> np.ndarray:
    """Return the shift of each target's outputs under which calibration suits censored rows best.

    Such rows show little of the mean, which a wrong noise level moves, so both are fitted at once.
    """

    def loss(size: float, direction: np.ndarray) -> float:
        moved = outputs._replace(mean=likelihood.shifted(outputs.mean, shift + size * direction))
        calibration = Calibration(calibrate(likelihood, moved, held, count))
        logs = calibration.distribution(likelihood, moved)._log_prob(y, upper)
        return size**2 / 2 - count * np.average(logs, weights=held.weight)

    assert held.upper is not None
    y, upper = held.y.astype(np.float64), held.upper.astype(np.float64)
    shift = np.zeros(likelihood.n_targets)
    for direction in np.eye(len(shift)):
        best = optimize.minimize_scalar(loss, bounds=(-3, 12), args=(direction,), options=ROUGHLY)
        squared_errors = 2 * (loss(0, direction) - best.fun)  # that the shift lies from zero
        shift += best.x * direction * (1 - 1 / max(squared_errors, 1))  # less what may be chance
    return shift


def without_evidence(likelihood: Likelihood) -> np.ndarray | None:
    """Return cautious corrections, for too few rows to split."""
    if likelihood.classifies:
        return None
    outputs, noise = np.zeros((1, 1, likelihood.n_outputs)), np.zeros((1, 1, likelihood.n_noise))
    values = likelihood.predictive(outputs, None, noise)._without_evidence
    return None if values is None else np.outer(values, np.ones(likelihood.n_targets))


def followed(
    corrections: np.ndarray, before: Any, after: Any, rows: Rows, seen: float
) -> np.ndarray:
    """Return a Gaussian's corrections, with the noise that its errors on a stream bear out.

    A network learns its noise from its own errors, which are not the whole model's. ``before`` and
    ``after`` are the model's distributions of a batch that it has just learned from.
    """
    noise, epistemic = before._variance("aleatoric"), before._variance("epistemic")
    squares = np.minimum((rows.y - before._mean()) ** 2 / (noise + epistemic), WILD_SQUARE)
    surplus = rows.weight @ (squares - 1) / (rows.total_weight + min(seen, MEMORY))
    # A posterior that changes its form loses more epistemic variance than a batch explains.
    lost = (epistemic - 2 * after._variance("epistemic")).clip(min=0)
    wanted = np.maximum(noise * (1 + surplus) + lost, noise / 2)
    factor = np.median(wanted / after._variance("aleatoric"), axis=0)
    return corrections * factor ** np.array([0, 1, 1, 0])[:, None]
