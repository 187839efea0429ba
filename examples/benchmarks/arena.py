"""Eight tables of TabArena on its first split, beside the errors that it publishes.

The data folder has NAME.csv.gz for each, with the columns "target" and "test".
"""

import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Benchmark, Scores, by_set, geometric_mean, target
from real_tables import OURS
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sources import NoSourceError

import sksva

CLASSES, TARGETS = ("churn", "diabetes"), (0.9, 0.92, 0.95)
# RMSE, or 1 - AUC for classes. Erickson and others (2025), from the repository autogluon/tabarena.
PUBLISHED = pd.DataFrame.from_dict(
    {
        "airfoil": (1.4743, 1.0119, 0.86796),
        "churn": (0.065703, 0.062091, 0.062233),
        "concrete": (4.48, 4.1414, 3.8079),
        "diabetes": (0.16647, 0.15408, 0.15736),
        "diamonds": (530.73, 511.28, 495.29),
        "insurance": (4089.3, 4071.2, 4084.9),
        "protein": (3.5593, 3.1409, 2.9594),
        "wine": (0.6114, 0.58408, 0.5814),
    },
    orient="index",
    columns=["CatBoost", "RealMLP tuned", "TabPFN-3"],
)


def run(folder: Path | None, name: str, label: str) -> Scores:
    """Fit one default model, and return its error on the test rows."""
    if folder is None:
        raise NoSourceError(f"{name} needs TabArena's split: give the data folder.")
    X = pd.read_csv(folder / f"{name}.csv.gz")
    y, is_test = X.pop("target"), X.pop("test")
    kind = getattr(sksva, OURS[label] + ("Classifier" if name in CLASSES else "Regressor"))
    dist = kind(random_state=0).fit(X[~is_test], y[~is_test]).predict_dist(X[is_test])
    if name in CLASSES:
        return {"error": 1 - roc_auc_score(y[is_test] == dist.classes[1], dist.mean()[:, 1])}
    covered = sksva.metrics.interval_coverage(y[is_test], dist.interval(0.95))
    return {"error": root_mean_squared_error(y[is_test], dist.mean()), "coverage": covered}


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("arena", __doc__)
    warnings.simplefilter("ignore")
    for name, label in product(PUBLISHED.index, OURS):
        benchmark.measure(name, 0, label, run, benchmark.data, name, label)
    errors = by_set(results := benchmark.frame(), "error").join(PUBLISHED)
    ratios = errors.div(errors.pop("CatBoost"), axis=0)
    ratios.loc["geometric mean"] = ratios.apply(geometric_mean)
    covers = by_set(results, "coverage").add_suffix(": covers")
    benchmark.publish("arena", ratios.join(covers).round(2))
    for label, high in zip(OURS, TARGETS, strict=True):
        target(label, ratios.iloc[-1].get(label, np.nan), high=high)


if __name__ == "__main__":
    main()
