"""How closely fits keep ``max_time``, and what they achieve: on 200,000 rows, and on images."""

import warnings
from itertools import product
from typing import Any

import numpy as np
from datasets import Split, cifar10
from gpu import rows
from harness import Benchmark, Scores, fit_and_score, target, warm_up

import sksva

LIMITS = (5, 20)
KINDS = {
    "PBP": sksva.PBPRegressor,
    "Langevin": sksva.LangevinMLPRegressor,
    "grown": sksva.GrowingMLPRegressor,
    "Hamiltonian": sksva.HamiltonianMLPRegressor,
    "EBP": sksva.EBPRegressor,
    "fixed": sksva.BackpropMLPRegressor,
}


def run(kind: Any, data: Split, seconds: int) -> Scores:
    """Fit within a limit."""
    scores = fit_and_score(kind(max_time=seconds, random_state=0), data)
    return scores | {"time over the limit": scores["seconds"] / seconds}


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("deadlines", __doc__)
    warnings.simplefilter("ignore")
    warm_up(*(kind() for kind in KINDS.values()))
    (X, y), (X_test, y_test) = rows(200_000, 0), rows(5000, 1)
    table = Split(X, X_test, y, y_test)
    for seconds, (label, kind) in product(LIMITS, KINDS.items()):
        benchmark.measure("200,000 rows", seconds, label, run, kind, table, seconds)

    def on_images(seconds: int) -> Scores:
        X, X_test, y, y_test = cifar10(benchmark.data, normalises=False)
        images = (np.reshape(part, (-1, 3, 32, 32)) for part in (X[:10_000], X_test[:2000]))
        return run(sksva.GrowingCNNClassifier, Split(*images, y[:10_000], y_test[:2000]), seconds)

    for seconds in LIMITS:
        benchmark.measure("10,000 images", seconds, "grown CNN", on_images, seconds)
    results = benchmark.frame().rename(columns={"split": "max_time", "rmse": "RMSE"})
    columns = ["time over the limit", "RMSE", "coverage", "accuracy"]
    summary = results.set_index(["set", "max_time", "model"]).reindex(columns=columns)
    benchmark.publish("deadlines", summary.round(2))
    target("the latest end", summary[columns[0]].max(), high=1.2)
    target("the earliest end", summary[columns[0]].min(), low=0.8)


if __name__ == "__main__":
    main()
