"""Any likelihood, as the direct layer needs it: each predicting output's slope and curvature."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from .._data.rows import Rows
from .._engines.devices import CPU
from .._likelihoods import Likelihood
from .._likelihoods.support import REALS
from .._predictive.posterior import Outputs

NUDGE = 1e-3  # of an output, to differentiate the mean
OUTLYING = 4.0  # times the median error


class Slopes(NamedTuple):
    """The weighted sum of the rows' losses, and its derivatives."""

    value: float
    by_outputs: np.ndarray  # (rows, targets)
    by_noise: np.ndarray


class Loss:
    """The weighted loss of some rows. Noise is constant, and only predicting outputs vary."""

    def __init__(self, likelihood: Likelihood, rows: Rows) -> None:
        self.likelihood, self.rows = likelihood.warm_up().on(CPU, torch.float64), rows
        self.weight = rows.weight.astype(np.float64)
        self._y = torch.from_numpy(rows.targets.astype(np.float64))

    def plus(self, offset: np.ndarray) -> "Loss":
        """Return the loss of outputs to which so much is added."""
        return Loss(self.likelihood, self.rows.plus(offset))

    def _padded(self, outputs: np.ndarray) -> torch.Tensor:
        missing = self.likelihood.n_outputs - outputs.shape[1]
        return torch.nn.functional.pad(torch.from_numpy(outputs), (0, missing))

    def __call__(self, outputs: np.ndarray, noise: np.ndarray) -> Slopes:
        """Return the loss of outputs shaped (rows, targets)."""
        loss = self.likelihood.loss(self._padded(outputs), self._y, torch.tensor(noise)[None])
        return Slopes(
            float(self.weight @ loss.value.numpy()),
            self.weight[:, None] * loss.by_outputs.numpy()[:, : outputs.shape[1]],
            noise if loss.by_noise is None else self.weight @ loss.by_noise.numpy(),
        )

    def curvature(self, outputs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return each output's weighted Fisher information."""
        whole = self.likelihood.with_offset(self._padded(outputs), self._y)
        information = self.likelihood.curvature(whole, torch.tensor(noise)[None]).numpy()
        return self.weight[:, None] * information + 1e-12


def is_bent(likelihood: Likelihood) -> bool:
    """Tell whether the outputs' variance moves the mean, as it does unless the law is symmetric."""
    return likelihood.classifies or likelihood.support is not REALS


def centre(likelihood: Likelihood, outputs: Outputs) -> np.ndarray:
    """Return the exact predicting outputs that stand for a mixture."""
    return likelihood.typical(outputs.mean, outputs.variance).mean(axis=0)


def noise_level(likelihood: Likelihood, outputs: Outputs) -> np.ndarray:
    """Return the constant noise parameters that stand for some outputs'."""
    levels = outputs.noise if likelihood.has_noise else outputs.mean[..., likelihood.noise_outputs]
    return levels.reshape(-1, likelihood.n_targets).mean(axis=0) if levels.size else np.zeros(0)


def _loss_around(
    likelihood: Likelihood, outputs: Outputs, rows: Rows
) -> tuple[Loss, np.ndarray, np.ndarray]:
    """Return the rows' loss, and the exact outputs and noise parameters to take it at."""
    noise = np.zeros(0) if likelihood.classifies else noise_level(likelihood, outputs)
    return Loss(likelihood, replace(rows, offset=None)), centre(likelihood, outputs), noise


def precisions(likelihood: Likelihood, outputs: Outputs, rows: Rows) -> np.ndarray:
    """Return the weighted Fisher information of outputs that include the rows' offsets."""
    loss, exact, noise = _loss_around(likelihood, outputs, rows)
    return loss.curvature(exact, noise)


def _moments(likelihood: Likelihood, outputs: Outputs) -> tuple[np.ndarray, ...]:
    """Return a regressor's means and stds, and each mean's slope along its output."""
    fitted, nudge = likelihood.predictive(*outputs), np.full((1, likelihood.n_targets), NUDGE)
    slope = (likelihood.predictive(*outputs.plus(nudge))._mean() - fitted._mean()) / NUDGE
    return fitted._mean(), fitted._std("total"), np.maximum(slope, 1e-9)


def log_slopes(likelihood: Likelihood, outputs: Outputs) -> np.ndarray:
    """Return the slope of each positive mean's logarithm along its output."""
    mean, _, slope = _moments(likelihood, outputs)
    return slope / mean


def output_variances(likelihood: Likelihood, outputs: Outputs, rows: Rows) -> np.ndarray:
    """Return the variance of each of a regressor's working residuals."""
    _, std, slope = _moments(likelihood, outputs)
    return (std / slope) ** 2 / rows.weight[:, None]


def residuals(
    likelihood: Likelihood, outputs: Outputs, rows: Rows
) -> tuple[np.ndarray, np.ndarray]:
    """Return the working residuals of iteratively reweighted least squares, and their weights.

    A regressor's are those of the predicted mean, so that what fits them adds up in any segment,
    whatever the noise's shape. An error is weighted by its square over the row's standard
    deviation, as CRPS does. Where the likelihood is to ignore outliers, they are cut off.

    Classes and censored targets get the likelihood's own slope and curvature. A censored row says
    nothing of its mean, which may be astronomical, and would take nearly all of the weight.
    """
    if likelihood.classifies or rows.upper is not None:
        loss, exact, noise = _loss_around(likelihood, outputs, rows)
        curvature = loss.curvature(exact, noise)
        return -loss(exact, noise).by_outputs / curvature, curvature
    mean, std, slope = _moments(likelihood, outputs)
    errors = (rows.y - mean) / std
    limit = OUTLYING * np.median(np.abs(errors), axis=0) if likelihood.expects_outliers else np.inf
    return errors.clip(-limit, limit) * std / slope, rows.weight[:, None] * slope**2 / std


def imbalance(likelihood: Likelihood, outputs: Outputs, rows: Rows) -> np.ndarray:
    """Return the shift of outputs that makes the means add up, less what may be chance."""
    pull = rows.weight[:, None] * _moments(likelihood, outputs)[2]
    parts = pull * residuals(likelihood, outputs, rows)[0] / pull.sum(axis=0)
    gap = parts.sum(axis=0)
    return gap * (1 - (parts**2).sum(axis=0) / (gap**2 + 1e-300)).clip(min=0)
