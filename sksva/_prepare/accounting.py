"""Takes the figures for ``inspection.summary``, while the rows are at hand."""

import numpy as np

from .._account import Account
from .._data.batches import to_inputs
from .._data.rows import spaced
from .._engines.devices import CPU
from .._fitted import Fitted
from .._predictive.calibration import Calibration
from .._predictive.posterior import Outputs
from .._problem import Judged
from .job import Prepared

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
    outputs = np.vstack([fitted.centre(fitted.outputs(own, CPU, False)) for own in moved])
    usual, *changed = outputs.reshape(len(chosen), len(X), -1)
    squares = ((changed - usual) ** 2).mean(axis=(1, 2))
    return np.sqrt(squares / (2 * usual.var(axis=0).mean() + 1e-300))


def _blocks(fitted: Fitted, X: np.ndarray) -> dict[str, float]:
    x, layer = fitted.encoder.tamed(fitted.encoder.transform(X))[0], fitted.layer
    network = fitted.centre(fitted.posterior.outputs(to_inputs(x, CPU), False))
    parts = {"network": network} if layer is None else layer.parts(network, X, x)
    if fitted.monotone:
        parts["monotone"] = fitted.monotone.draws(X, x).mean(axis=0)
    variances = {name: float(own.var(axis=0).sum()) for name, own in parts.items()}
    return {name: own / (sum(variances.values()) + 1e-300) for name, own in variances.items()}


def _held_out(fitted: Fitted, judged: Judged) -> dict[str, float]:
    chosen, (mean, variance, noise) = spaced(len(judged.rows), MAX_SCORED), judged.outputs
    rows, likelihood = judged.rows.take(chosen), fitted.likelihood
    outputs = Outputs(
        mean[:, chosen], variance if variance is None else variance[:, chosen], noise[:, chosen]
    )
    dist = Calibration(fitted.calibration.corrections).distribution(likelihood, outputs)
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
    means = {name: float(np.average(own, weights=rows.weight)) for name, own in scores.items()}
    return {"rows": len(rows)} | means


def account_of(fitted: Fitted, prepared: Prepared, judged: Judged | None, n_rows: int) -> Account:
    """Return the figures of a finished fit."""
    X, whole, use, blocks = prepared.rows.X, np.zeros(0, int), np.zeros(0), {}
    if isinstance(X, np.ndarray) and X.shape[1] <= MAX_COLUMNS:
        whole, use = _whole(X), _use(fitted, X)
    if isinstance(X, np.ndarray) and (fitted.layer or fitted.monotone):
        blocks = _blocks(fitted, X[spaced(len(X), 3 * N_ROWS)])
    held_out = _held_out(fitted, judged) if judged and fitted.posterior.has_spread else {}
    return Account(n_rows, whole, use, prepared.rivals or {}, blocks, held_out)
