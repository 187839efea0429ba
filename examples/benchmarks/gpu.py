"""Whole fits on a GPU, beside the same machine's CPU. ``--threads`` also sets ``n_jobs``."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import images
import numpy as np
import torch
from datasets import Split
from harness import Benchmark, Scores, fit_and_score
from sklearn.base import clone

import sksva
from sksva._engines import replay

N_COLUMNS, N_TESTED = 20, 20_000
ALONE = {"direct_layer": False, "likelihood": "gaussian", "hidden_layer_sizes": (400, 400)}


class Case(NamedTuple):
    """A model, its number of rows, and the ``device`` that uses the GPU."""

    model: Any
    n_rows: int
    device: str = "auto"


CASES = {
    "grown CNN, 2,000 CIFAR-10 images": Case(sksva.GrowingCNNClassifier(), 2000),
    "PBP, effort=10, 1,000 rows": Case(sksva.PBPRegressor(effort=10), 1000),
    "PBP, effort=10, 30,000 rows": Case(sksva.PBPRegressor(effort=10), 30_000),
    "Langevin, effort=10, 30,000 rows": Case(sksva.LangevinMLPRegressor(effort=10), 30_000),
    "PBP, effort=100, 2,000 rows": Case(sksva.PBPRegressor(effort=100), 2000),
    "fixed, 2 x 400 units, 5,000 rows": Case(sksva.BackpropMLPRegressor(**ALONE), 5000),
    "PBP, 2 x 400 units, 5,000 rows": Case(sksva.PBPRegressor(max_iter=3, **ALONE), 5000),
    "Langevin, 2 x 400 units, 5,000 rows": Case(
        sksva.LangevinMLPRegressor(max_iter=500, **ALONE), 5000
    ),
    "default PBP on 'cuda', 1,000 rows": Case(sksva.PBPRegressor(), 1000, "cuda"),
    "default Langevin on 'cuda', 1,000 rows": Case(sksva.LangevinMLPRegressor(), 1000, "cuda"),
}


def rows(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a sum of products, waves and steps, with so little noise that more rows still help."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (count, N_COLUMNS))
    a, b, c, d = np.split(X[:, :16], 4, axis=1)
    y = (np.sin(3 * a * b) + np.abs(c + d) * (a > 0)).sum(axis=1)
    return X, y + rng.normal(0, 0.3, count)


def run(folder: Path | None, case: Case, label: str) -> Scores:
    """Time one fit, after a short one that loads the code, and score it."""
    if isinstance(case.model, sksva.GrowingCNNClassifier):
        data = images.load(folder, "CIFAR-10")
    else:
        (X, y), (X_test, y_test) = rows(case.n_rows, 0), rows(N_TESTED, 1)
        data = Split(X, X_test, y, y_test)
    model = clone(case.model).set_params(random_state=0)
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=torch.get_num_threads())
    for device in ("cpu", "cuda"):
        clone(model).set_params(device=device, effort=1, max_iter=2).fit(data.X[:300], data.y[:300])
    model.set_params(device="cpu" if label == "CPU" else case.device)
    plain_calls = np.inf if label == "no graphs" else replay.PLAIN_CALLS
    with mock.patch.object(replay, "PLAIN_CALLS", plain_calls):
        scores = fit_and_score(model, data)
    return scores | {"error": scores.get("rmse") or scores["log_loss"]}


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("gpu", __doc__)
    warnings.simplefilter("ignore")
    for name, case in CASES.items():
        for label in ("CPU", "GPU", "no graphs"):  # the threads are a "split"
            benchmark.measure(
                name, torch.get_num_threads(), label, run, benchmark.data, case, label
            )
    results = benchmark.frame().rename(columns={"split": "threads"})
    seconds, errors = (
        results.pivot_table(score, ["set", "threads"], "model", sort=False)
        for score in ("seconds", "error")
    )
    table = seconds[["GPU"]].add_suffix(" seconds").round(1)
    table["speed-up"] = (seconds["CPU"] / seconds["GPU"]).round(1)
    table["without graphs"] = (seconds["CPU"] / seconds["no graphs"]).round(1)
    table["error over the CPU's"] = (errors["GPU"] / errors["CPU"]).round(2)
    benchmark.publish("gpu", table.loc[list(CASES)])


if __name__ == "__main__":
    main()
