"""Each input's relevance: its gain in a Gaussian process, set by the evidence.

The process has a Gaussian kernel over the inputs and their absolute values, which show a
symmetric effect at first order, plus an effect for each group of rows. Adam climbs the evidence of
small random batches, so the cost does not depend on the number of rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._data.rows import chunks

N_STEPS, BATCH_SIZE, RATE = 50, 192, 0.25
SPARSE = 0.02  # a gain pays ln(1 + gain / SPARSE) nats, which an idle input cannot earn
MANY_INPUTS = 10  # among fewer, an idle one is less likely, and they pay less
N_SCORED = 2000  # rows that set the first gains
FIRST_SCALES = 3.0 ** np.arange(4)  # a fast wave shows no slope from a long length scale
LEAST_NOISE = 1e-7
IDLE = 0.04  # an input with less than this share of the largest gain seems to say nothing
MAX_TESTED_CELLS, MAX_TESTED_ROWS = 5_000_000, 50_000


class Relevance(NamedTuple):
    """Each input's inverse length scale, and the share of variance left to leave-one-out errors."""

    gains: np.ndarray
    unexplained: float


class Evidence(NamedTuple):
    """Minus the log evidence of a target, its gradient, and the squared leave-one-out error."""

    loss: float
    gradient: np.ndarray
    error: float
    pull: np.ndarray  # the kernel's weight for each row


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    exponent = first @ second.T
    exponent -= (first**2).sum(axis=1)[:, None] / 2
    exponent -= (second**2).sum(axis=1) / 2
    return np.exp(exponent.clip(-50, 0, out=exponent), out=exponent)


def evidence(logs: np.ndarray, x: np.ndarray, y: np.ndarray, groups: np.ndarray) -> Evidence:
    """Judge the logarithms of the noise's variance, each grouping's variance, and the gains.

    Variances are relative to the process's own, which takes its best value.
    """
    variances, gains = np.split(np.exp(logs), [1 + groups.shape[1]])
    scaled = x * gains
    kernel = (smooth := _kernel(scaled, scaled)) + 1
    shared = [labels[:, None] == labels for labels in groups.T]
    for variance, same in zip(variances[1:], shared, strict=True):
        kernel += variance * same
    kernel[np.diag_indices(len(y))] += variances[0] + LEAST_NOISE * (
        1 + 1e-5 * (scaled**2).sum(axis=1).max()
    )
    factor = lapack.dpotrf(kernel, lower=True)[0]
    half = lapack.dpotri(factor, lower=True)[0]
    inverse = half + np.tril(half, -1).T
    pull = inverse @ y
    scale = (y * pull).mean() + 1e-12
    by_kernel = (inverse - pull @ pull.T / (scale * y.shape[1])) / 2
    by_variances = [by_kernel.trace(), *(by_kernel[same].sum() for same in shared)]
    pairs = by_kernel * smooth
    by_gains = ((pairs @ scaled) * scaled).sum(axis=0) - pairs.sum(axis=1) @ scaled**2
    return Evidence(
        np.log(factor.diagonal()).sum() + len(y) * np.log(scale) / 2,
        np.concatenate([variances * by_variances, 2 * by_gains]),
        np.mean((pull / inverse.diagonal()[:, None]) ** 2),
        pull,
    )


def _first_gains(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Share a unit out among the inputs, evenly and by their correlations beyond chance."""
    squares = (((x - x.mean(axis=0)).T @ y / len(y)) ** 2).sum(axis=1) / (x.var(axis=0) + 1e-12)
    squares = np.maximum(squares - np.log(x.shape[1]) * y.var(axis=0).sum() / len(y), 0)
    return np.sqrt(squares / (squares.sum() + 1e-12) + 1 / len(squares)) / 2


def _overlooked(x: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Tell which inputs go with the errors, or with their size, beyond chance.

    All rows show what a batch cannot: a weak input, a rare one, and one that sets only the noise.
    """
    errors = np.column_stack([errors, np.linalg.norm(errors, axis=1)])
    errors, x = errors - errors.mean(axis=0), x - x.mean(axis=0)
    squares = (x.T @ errors) ** 2 / (np.outer((x**2).sum(axis=0), errors.var(axis=0)) + 1e-300)
    # Flags, such as a treatment's, are tested among themselves. There are often only a few.
    is_flag = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0) & (np.ptp(x, axis=0) > 0)
    n_tests = np.where(is_flag, max(is_flag.sum() / 2, 1), squares.size)
    return squares.max(axis=1) > (np.sqrt(2 * np.log(n_tests)) + 1) ** 2


def learn_relevance(
    x: np.ndarray, y: np.ndarray, groups: np.ndarray, train: np.ndarray, rng: np.random.Generator
) -> Relevance:
    """Fit standardised targets on the rows at ``train``, so that the others can judge the result.

    Each column of ``groups`` labels rows that share an effect.
    """

    def batch(size: int, among: np.ndarray = train) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = rng.choice(among, min(size, len(among)), replace=False)
        return np.hstack([x[rows], np.abs(x[rows])], dtype=np.float64), y[rows], groups[rows]

    if not x.shape[1]:
        return Relevance(np.zeros(0), 1.0)
    first, trial = np.log(_first_gains(*batch(N_SCORED)[:2])), batch(BATCH_SIZE)
    variances = np.full(1 + groups.shape[1], -2.0)
    starts = (np.append(variances, first + np.log(scale)) for scale in FIRST_SCALES)
    logs = min(starts, key=lambda start: evidence(start, *trial).loss)
    momentum, squares, gains, errors = 0 * logs, 0 * logs, slice(len(variances), None), []
    penalty = min(BATCH_SIZE / len(x), 1) ** 0.5  # a batch bears only part of it
    penalty *= min(x.shape[1] / MANY_INPUTS, 1)
    n_steps = round(N_STEPS * np.clip(BATCH_SIZE / len(train), 1, 3))  # small batches are cheap
    for step in range(1, n_steps + 1):
        last = trial if len(train) <= BATCH_SIZE else batch(BATCH_SIZE)
        _, gradient, error, pull = evidence(logs, *last)
        found = np.exp(logs[gains])
        gradient[gains] += penalty / (1 + SPARSE * np.exp(-logs[gains]))
        momentum += 0.3 * (gradient - momentum)
        squares += max(0.1, 1 / step) * (gradient**2 - squares)
        logs -= RATE * min(2 - 2 * step / (n_steps + 1), 1) * momentum / (np.sqrt(squares) + 1e-3)
        errors.append(error)
    rows, targets, _ = batch(
        min(max(MAX_TESTED_CELLS // x.shape[1], N_SCORED), MAX_TESTED_ROWS), np.arange(len(x))
    )
    parts = (_kernel(rows[part] * found, last[0] * found) for part in chunks(rows, 8 * BATCH_SIZE))
    overlooked = _overlooked(rows, targets - np.vstack([kernel @ pull for kernel in parts]))
    found = np.hypot(*found.reshape(2, -1))
    found = np.maximum(found, 2 * IDLE * found.max() * overlooked.reshape(2, -1).any(axis=0))
    return Relevance(
        found * (np.ptp(x, axis=0) > 0), float(np.clip(np.mean(errors[-5:]), 1e-12, 1))
    )
