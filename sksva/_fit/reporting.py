"""Takes the figures for ``inspection.summary``, while the rows are at hand."""

import numpy as np

from .._data.batches import to_inputs
from .._data.rows import spaced
from .._engines.devices import CPU
from .._model.fitted import Fitted
from .._model.report import FitReport
from .._predictive.calibration import Calibration
from .._predictive.posterior import Outputs
from .._terms.base import Role
from .prepared import Prepared
from .problem import OutOfFold

MAX_COLUMNS, MAX_SHUFFLED, MAX_WORK = 700, 2000, 2e9  # and rows, in all and times their work
MAX_COUNTED, MAX_SCORED, N_ROWS = 20_000, 600, 100


def _whole(X: np.ndarray) -> np.ndarray:
    cells = np.sort(X[spaced(len(X), MAX_COUNTED)].astype(np.float64), axis=0)
    is_whole = ((cells == np.round(cells)) | np.isnan(cells)).all(axis=0)
    return is_whole * (1 + (cells[1:] > cells[:-1]).sum(axis=0))


def _use(fitted: Fitted, X: np.ndarray) -> np.ndarray:
    most = min(MAX_SHUFFLED, MAX_WORK / fitted.posterior.work) / X.shape[1]
    X = X[spaced(len(X), int(np.clip(most, 8, N_ROWS)))]
    others = np.roll(X, max(len(X) // 3, 1), axis=0)
    chosen = np.vstack([np.zeros(X.shape[1], bool), np.eye(X.shape[1], dtype=bool)])
    parts = np.array_split(chosen, -(-len(chosen) * len(X) // MAX_SHUFFLED))
    moved = (np.where(part[:, None], others, X).reshape(-1, X.shape[1]) for part in parts)
    outputs = np.vstack([fitted.centre(fitted.outputs(shuffled, CPU, False)) for shuffled in moved])
    usual, *changed = outputs.reshape(len(chosen), len(X), -1)
    squares = ((changed - usual) ** 2).mean(axis=(1, 2))
    return np.sqrt(squares / (2 * usual.var(axis=0).mean() + 1e-300))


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
    fitted: Fitted, prepared: Prepared, out_of_fold: OutOfFold | None, n_rows: int
) -> FitReport:
    """Return the figures of a finished fit."""
    X, whole, use, blocks = prepared.rows.X, np.zeros(0, int), np.zeros(0), {}
    if isinstance(X, np.ndarray) and X.shape[1] <= MAX_COLUMNS:
        whole, use = _whole(X), _use(fitted, X)
    if isinstance(X, np.ndarray) and fitted.learned_terms:
        blocks = _blocks(fitted, X[spaced(len(X), 3 * N_ROWS)])
    # Rows from among the training dates say nothing of a forecast.
    is_scored = fitted.posterior.has_spread and not fitted.terms_of(Role.DRIFT)
    held_out = _held_out(fitted, out_of_fold) if out_of_fold and is_scored else {}
    return FitReport(n_rows, whole, use, prepared.rivals, blocks, held_out)
