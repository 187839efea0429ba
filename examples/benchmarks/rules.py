"""Six tables of classes that follow sharp rules, over ten seeds, beside CatBoost and a forest.

The data folder has NAME.csv.gz for each, with the columns "target" and "test".
"""

import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Benchmark, Scores, geometric_mean, target
from real_tables import OURS, scores
from sources import NoSourceError

import sksva

N_SEEDS = 10
# The better log loss of CatBoost and a random forest, set up as in real_tables.py.
BEST_PEER = pd.Series(
    {
        "cars": 0.06151,
        "chess": 0.02511,
        "glass": 0.75074,
        "noughts": 0.02814,
        "segments": 0.06459,
        "thyroid": 0.01109,
    }
)


def run(folder: Path | None, name: str, label: str, seed: int) -> Scores:
    """Fit one default model, and score it on the test rows."""
    if folder is None:
        raise NoSourceError(f"{name} has a fixed split: give the data folder.")
    X = pd.read_csv(folder / f"{name}.csv.gz")
    y, is_test = X.pop("target").to_numpy(str), X.pop("test")
    kind = getattr(sksva, OURS[label] + "Classifier")
    model, X, y = kind(random_state=seed).fit(X[~is_test], y[~is_test]), X[is_test], y[is_test]
    found = scores(y, (model.classes_, model.predict_proba(X)))
    return found | {"accuracy": model.score(X, y), "rows": len(y)}


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("rules", __doc__)
    warnings.simplefilter("ignore")
    for seed, name, label in product(range(N_SEEDS), BEST_PEER.index, OURS):
        benchmark.measure(name, seed, label, run, benchmark.data, name, label, seed)
    results = benchmark.frame()
    results["ratio"] = results["loss"] / results["set"].map(BEST_PEER)
    by_table = results.groupby(["set", "model"])
    ratios, worst = (by_table["ratio"].agg(how).unstack() for how in (geometric_mean, "max"))
    capped = results["ratio"].clip(lower=0.8).groupby(results["model"]).agg(geometric_mean)
    ratios.loc["geometric mean"] = capped
    median = by_table["accuracy"].median()
    drop = median - by_table["accuracy"].min()
    benchmark.publish("rules", ratios.join(worst.add_suffix(": worst seed")).round(2))
    allowed = np.sqrt(median * (1 - median) / by_table["rows"].first()).clip(lower=0.02)
    for label in capped.index:
        target(f"{label}: log loss", capped[label], high=1)
        target(f"{label}: worst seed", worst[label].max(), high=1.3)
    target("accuracy lost, over two points or a standard error", (drop / allowed).max(), high=1)


if __name__ == "__main__":
    main()
