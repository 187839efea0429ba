"""Each input's relevance: its inverse length scale in a Gaussian process, set by the evidence.

The process has a Gaussian kernel over the inputs and their absolute values, which show a
symmetric effect at first order, plus an effect for each group of rows. Adam climbs the evidence of
small random batches, so the cost does not depend on the number of rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._data.rows import chunks
from .._data.scores import squared_scores
from .._terms.keys import Key
from .pairs import Candidates

N_STEPS, BATCH_SIZE, RATE = 50, 192, 0.25
SPARSE = 0.02  # an inverse scale s pays ln(1 + s / SPARSE) nats, which an idle input cannot earn
MANY_INPUTS = 10  # among fewer, an idle one is less likely, and they pay less
N_SCORED = 2000  # rows that set the first length scales
MAX_PAIRED = 500  # inputs whose products are scored
FIRST_SCALES = 3.0 ** np.arange(4)  # a fast wave shows no slope from a long length scale
LEAST_NOISE = 1e-7
IDLE = 0.04  # an input with less than this share of the largest inverse scale seems irrelevant
MAX_TESTED_CELLS, MAX_TESTED_ROWS = 5_000_000, 50_000

Sample = tuple[np.ndarray, np.ndarray, np.ndarray]  # some rows' inputs, targets and groups


class Relevance(NamedTuple):
    """How much each input matters, and what groups the rows."""

    inverse_scales: np.ndarray  # (inputs,): the inverse length scales of a Gaussian process
    is_dense: np.ndarray  # (inputs,): whether the line and the smooth block take it
    keys: tuple[Key, ...]  # one for each random effect
    subjects: Key | None = None  # the numeric columns that repeat together
    are_subjects_slight: bool = False  # whether they are the last key, but hardly differ
    candidates: Candidates = Candidates()


class Evidence(NamedTuple):
    """Minus the log evidence of a target, its gradient, and the squared leave-one-out error."""

    loss: float
    gradient: np.ndarray
    error: float
    scale: float  # the process's own variance
    duals: np.ndarray  # the kernel's weight for each row


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    exponent = first @ second.T
    exponent -= (first**2).sum(axis=1)[:, None] / 2
    exponent -= (second**2).sum(axis=1) / 2
    return np.exp(exponent.clip(-50, 0, out=exponent), out=exponent)


def evidence(logs: np.ndarray, x: np.ndarray, y: np.ndarray, groups: np.ndarray) -> Evidence:
    """Score the logs of the noise's variance, each grouping's, and the inverse length scales.

    Variances are relative to the process's own, which takes its best value.
    """
    variances, inverse_scales = np.split(np.exp(logs), [1 + groups.shape[1]])
    scaled = x * inverse_scales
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
    duals = inverse @ y
    scale = (y * duals).mean() + 1e-12
    by_kernel = (inverse - duals @ duals.T / (scale * y.shape[1])) / 2
    by_variances = [by_kernel.trace(), *(by_kernel[same].sum() for same in shared)]
    pairs = by_kernel * smooth
    by_scales = ((pairs @ scaled) * scaled).sum(axis=0) - pairs.sum(axis=1) @ scaled**2
    return Evidence(
        np.log(factor.diagonal()).sum() + len(y) * np.log(scale) / 2,
        np.concatenate([variances * by_variances, 2 * by_scales]),
        np.mean((duals / inverse.diagonal()[:, None]) ** 2),
        scale,
        duals,
    )


def _pair_shares(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the most variance that each input's product with another explains, beyond chance.

    Neither factor of a product shows alone, but each goes with the targets' size. So among too many
    inputs, those that do so most are tried.
    """
    x = (x - x.mean(axis=0)).astype(np.float32)
    sizes = squared_scores(np.abs(x), np.abs(y)).max(axis=1)
    tried, shares = np.argsort(-sizes)[:MAX_PAIRED], np.zeros(x.shape[1])
    for target in y.T.astype(np.float32):
        first, second = x[:, tried].T * target, x[:, tried]
        scores = (first @ second) ** 2 / (first**2 @ second**2 + 1e-30)
        shares[tried] += (scores.max(axis=1) - 2 * np.log(scores.size)).clip(min=0) / len(y)
    return shares


def _first_inverse_scales(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Share a unit out among the inputs: evenly, and by what each explains alone or in a pair.

    The inputs are followed by their absolute values.
    """
    squares = (((x - x.mean(axis=0)).T @ y / len(y)) ** 2).sum(axis=1) / (x.var(axis=0) + 1e-12)
    squares = np.maximum(squares - np.log(x.shape[1]) * y.var(axis=0).sum() / len(y), 0)
    squares[: x.shape[1] // 2] += _pair_shares(x[:, : x.shape[1] // 2], y)
    return np.sqrt(squares / (squares.sum() + 1e-12) + 1 / len(squares)) / 2


def _predicted(logs: np.ndarray, left_out: np.ndarray, rows: Sample, x: np.ndarray) -> np.ndarray:
    """Return the process's mean at ``x``, given some rows, without the inputs that are left out.

    A long length scale still fits a straight line. So a weak input that stayed in would leave no
    trace in the errors, and would seem to have no effect.
    """
    log_variances, log_scales = np.split(logs, [len(logs) - len(left_out)])
    log_scales = np.where(left_out, -np.inf, log_scales)
    duals, scales = evidence(np.append(log_variances, log_scales), *rows).duals, np.exp(log_scales)
    parts = chunks(x, 8 * BATCH_SIZE)
    return np.vstack([_kernel(x[part] * scales, rows[0] * scales) @ duals for part in parts])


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


def learn_scales(
    x: np.ndarray,
    y: np.ndarray,
    groups: np.ndarray,
    train: np.ndarray,
    n_steps: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float, np.ndarray]:
    """Return the inverse length scales, the leave-one-out errors' variance, and each key's.

    Parameters
    ----------
    x : shape (rows, inputs)
    y : shape (rows, targets)
        Standardised targets.
    groups : shape (rows, keys)
        In each column, a label that the rows with one random effect share.
    train
        The positions of the rows to fit, so that the others can test the result.
    n_steps
        Of the optimiser. On few rows it makes more.
    """

    def batch(size: int, among: np.ndarray = train) -> Sample:
        rows = rng.choice(among, min(size, len(among)), replace=False)
        return np.hstack([x[rows], np.abs(x[rows])], dtype=np.float64), y[rows], groups[rows]

    if not x.shape[1]:
        return np.zeros(0), 1.0, np.ones(groups.shape[1])
    log_variances = np.full(1 + groups.shape[1], -2.0)
    log_scales, rows = np.log(_first_inverse_scales(*batch(N_SCORED)[:2])), batch(BATCH_SIZE)
    starts = (np.append(log_variances, log_scales + np.log(factor)) for factor in FIRST_SCALES)
    logs = min(starts, key=lambda start: evidence(start, *rows).loss)

    penalty = min(BATCH_SIZE / len(x), 1) ** 0.5  # a batch bears only part of it
    penalty *= min(x.shape[1] / MANY_INPUTS, 1)
    n_steps = round(n_steps * np.clip(BATCH_SIZE / len(train), 1, 3))  # small batches are cheap
    momentum, squares, errors = 0 * logs, 0 * logs, []
    for step in range(1, n_steps + 1):  # of Adam, at a rate that falls in the second half
        rows = rows if len(train) <= BATCH_SIZE else batch(BATCH_SIZE)
        _, gradient, error, scale, _ = evidence(logs, *rows)
        inverse_scales = np.exp(logs[len(log_variances) :])
        gradient[len(log_variances) :] += penalty / (1 + SPARSE / inverse_scales)
        momentum += 0.3 * (gradient - momentum)
        squares += max(0.1, 1 / step) * (gradient**2 - squares)
        logs -= RATE * min(2 - 2 * step / (n_steps + 1), 1) * momentum / (np.sqrt(squares) + 1e-3)
        errors.append(error)

    inverse_scales = np.hypot(*inverse_scales.reshape(2, -1))  # of an input and its absolute value
    is_idle = inverse_scales < IDLE * inverse_scales.max()
    n_tested = min(max(MAX_TESTED_CELLS // x.shape[1], N_SCORED), MAX_TESTED_ROWS)
    tested, targets, _ = batch(n_tested, np.arange(len(x)))
    errors_without = targets - _predicted(logs, np.tile(is_idle, 2), rows, tested)
    is_overlooked = _overlooked(tested, errors_without).reshape(2, -1).any(axis=0)
    inverse_scales = np.maximum(inverse_scales, 2 * IDLE * inverse_scales.max() * is_overlooked)
    of_keys = scale * np.exp(logs[1 : len(log_variances)])
    unexplained = np.clip(np.mean(errors[-5:]), 1e-12, 1)
    return inverse_scales * (np.ptp(x, axis=0) > 0), float(unexplained), of_keys
