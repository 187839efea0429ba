"""Takes the figures for ``inspection.summary``, while the rows are at hand."""

from typing import Any

import numpy as np
from scipy import sparse

from .._data.batches import to_inputs
from .._data.moments import Moments, filled
from .._data.rows import spaced
from .._engines.devices import CPU
from .._model.fitted import Fitted
from .._model.report import FitReport
from .._predictive.calibration import Calibration
from .._predictive.posterior import Outputs
from .._terms.base import Role
from .prepared import Prepared
from .problem import OutOfFold
from .rows import Checked

MAX_COLUMNS, MAX_SHUFFLED, MAX_WORK = 700, 2000, 2e9  # and rows, in all and times their work
WORK_PER_SECOND = 3e7  # of ``max_time``, at most
MAX_COUNTED, MAX_SCORED, N_ROWS = 20_000, 600, 100


def _whole(X: np.ndarray) -> np.ndarray:
    cells = np.sort(X[spaced(len(X), MAX_COUNTED)].astype(np.float64), axis=0)
    is_whole = ((cells == np.round(cells)) | np.isnan(cells)).all(axis=0)
    return is_whole * (1 + (cells[1:] > cells[:-1]).sum(axis=0))


def _centres(fitted: Fitted, X: Any) -> np.ndarray:
    """Return some rows' predicting outputs, or their means if more outputs set those."""
    parts = fitted.posterior.slices(X, 0 if sparse.issparse(X) else fitted.encoder.width, CPU)
    outputs = (fitted.outputs(fitted.as_read(X[part]), CPU, False) for part in parts)
    if (likelihood := fitted.likelihood).has_one_predicting_block:
        return np.vstack(list(map(fitted.centre, outputs)))
    return np.vstack([likelihood.predictive(*part)._mean() for part in outputs])


def _by_shuffling(fitted: Fitted, X: np.ndarray, masks: np.ndarray, n_rows: int) -> np.ndarray:
    """Return the outputs' mean squared change when each mask's columns are shuffled together.

    So many rows are tried for each, among those that change, so that a rare flag counts.
    """
    others = np.random.default_rng(0).permutation(X)
    differs = (others != X) & ~(np.isnan(X) & np.isnan(others))
    changed = [np.flatnonzero(differs[:, mask].any(axis=1)) for mask in masks]
    tried = [rows[:n_rows] for rows in changed]
    numbers, rows = np.repeat(np.arange(len(masks)), list(map(len, tried))), np.concatenate(tried)
    before = _centres(fitted, X[: rows.max(initial=0) + 1])[rows]
    after = (
        _centres(fitted, np.where(masks[numbers], others[rows], X[rows])) if len(rows) else before
    )
    sums = np.bincount(numbers, ((after - before) ** 2).mean(axis=1), len(masks))
    return sums * [len(rows) / len(X) / np.clip(len(rows), 1, n_rows) for rows in changed]


def _by_correlation(X: Any, outputs: np.ndarray) -> np.ndarray:
    """Return what ``_by_shuffling`` would, if the outputs were linear in unrelated columns."""
    moments, outputs = Moments.of(X, np.ones(len(outputs))), outputs - outputs.mean(axis=0)
    slopes = (
        (X.T @ outputs) / len(outputs) / np.where(moments.constant, np.inf, moments.std)[:, None]
    )
    by_chance = np.log(X.shape[1]) * outputs.var() / len(outputs)
    return 2 * ((slopes**2).mean(axis=1) - by_chance).clip(min=0)


def _use(fitted: Fitted, rows: Checked, owners: np.ndarray, work: float) -> np.ndarray:
    """Return the outputs' change when each column is shuffled, over their change between rows.

    ``owners`` has, for each column of the rows, the position of the one that it comes from.
    """
    n_rows = int(np.clip(work / fitted.posterior.work, N_ROWS, MAX_SHUFFLED))
    n_rows, chances = min(n_rows, max(3 * len(rows.y), 3 * N_ROWS)), rows.weight / rows.weight.sum()
    X = rows.X[np.random.default_rng(0).choice(len(chances), n_rows, p=chances)]
    used = np.unique(owners[fitted.column_relevance(X.shape[1]) > 0])
    is_wide, squares = sparse.issparse(X) or len(used) > MAX_COLUMNS, np.zeros(X.shape[1])
    outputs = _centres(fitted, X if is_wide else X[: 3 * N_ROWS])
    if is_wide:
        squares[used] = _by_correlation(filled(X), outputs)[used]
    elif len(used):
        each = int(np.clip(n_rows / len(used), 8, 3 * N_ROWS))
        squares[used] = _by_shuffling(fitted, X, used[:, None] == owners, each)
    return np.sqrt(squares / (2 * outputs.var(axis=0).mean() + 1e-300))


def _blocks(fitted: Fitted, X: np.ndarray) -> dict[str, float]:
    query = fitted.query(X, spread=False)
    network = fitted.centre(fitted.posterior.outputs(to_inputs(query.x, CPU), False))
    parts = {"network": (1 - fitted.replaced_share) * network}
    for term in fitted.learned_terms:
        parts |= {name: parts.get(name, 0) + added for name, added in term.parts(query).items()}
    variances = {name: float(part.var(axis=0).sum()) for name, part in parts.items()}
    return {
        name: variance / (sum(variances.values()) + 1e-300) for name, variance in variances.items()
    }


def _held_out(fitted: Fitted, out_of_fold: OutOfFold) -> dict[str, float]:
    chosen, (mean, variance, noise) = spaced(len(out_of_fold.rows), MAX_SCORED), out_of_fold.outputs
    rows, likelihood = out_of_fold.rows.take(chosen), fitted.likelihood
    outputs = Outputs(
        mean[:, chosen], variance if variance is None else variance[:, chosen], noise[:, chosen]
    )
    dist = Calibration(fitted.calibration.corrections, fitted.calibration.shift).distribution(
        likelihood, outputs
    )
    if likelihood.classifies:
        scores = {"log loss": -dist.log_prob(rows.y), "accuracy": 1 - dist._errors(rows.y)}
    elif rows.upper is None:
        y, scale = rows.y.astype(np.float64), np.abs(fitted.targets.scale)
        covered = (dist._cdf(y + 1e-6) >= 0.05) & (dist._cdf(y - 1e-6) <= 0.95)
        scores = {
            "mean absolute error": (scale * np.abs(y - dist._mean())).mean(axis=1),
            "coverage of 90% intervals": covered.mean(axis=1),
        }
    else:
        scores = {"log loss, of scaled targets": -dist._log_prob(rows.y, rows.upper)}
    means = {
        name: float(np.average(values, weights=rows.weight)) for name, values in scores.items()
    }
    return {"rows": len(rows)} | means


def fit_report_of(
    fitted: Fitted, prepared: Prepared, out_of_fold: OutOfFold | None, n_rows: int, max_time: float
) -> FitReport:
    """Return the figures of a finished fit."""
    X, whole, blocks = prepared.rows.X, np.zeros(0, int), {}
    if isinstance(X, np.ndarray) and X.shape[1] <= MAX_COLUMNS:
        whole = _whole(X)
    if isinstance(X, np.ndarray) and fitted.learned_terms:
        blocks = _blocks(fitted, X[spaced(len(X), 3 * N_ROWS)])
    owners = np.array(prepared.job.style.owners or range(X.shape[1]))
    work = min(MAX_WORK * min(prepared.job.effort, 1), WORK_PER_SECOND * max_time)
    use = _use(fitted, prepared.rows, owners, work)
    # Rows from among the training dates say nothing of a forecast.
    is_scored = fitted.posterior.has_spread and not fitted.terms_of(Role.DRIFT)
    held_out = _held_out(fitted, out_of_fold) if out_of_fold and is_scored else {}
    return FitReport(n_rows, whole, use, prepared.rivals, blocks, held_out)
