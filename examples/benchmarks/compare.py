"""Our defaults beside their peers, on the same splits of the UCI sets."""

from itertools import product

import numpy as np
import peers
from datasets import SMALL_UCI, TABULAR, UCI
from harness import Benchmark, Scores, by_set, fit_and_score, geometric_mean, target

import sksva

OURS = {"PBP": "PBP", "grown": "GrowingMLP", "Langevin": "LangevinMLP"}
PROBABILISTIC = ("GP", "NGBoost", "bde")
MODELS = (*OURS, *PROBABILISTIC, "MLP", "boosting", "skorch")
SMALL = (*SMALL_UCI, "ionosphere", "pima")
N_SPLITS, N_SAMPLES = 3, 1000


def feasible(model: str, name: str) -> bool:
    """Tell whether a model fits a set in a quarter of an hour."""
    return name in SMALL or not (model == "GP" or (model in PROBABILISTIC and name in TABULAR))


def crps(draws: np.ndarray, y: np.ndarray) -> float:
    """Return the mean of E|Y - y| - E|Y - Y'| / 2, from draws shaped (rows, samples)."""
    halves = np.abs(draws - np.roll(draws, 1, axis=1)) / 2
    return float(np.mean(np.abs(draws - y[:, None]) - halves))


def run(benchmark: Benchmark, name: str, split: int, label: str) -> Scores:
    """Fit and score one of our defaults, or a peer."""
    data, classifies, device = (
        benchmark.load(name, split),
        name in TABULAR,
        benchmark.options.device,
    )
    if classifies:  # NGBoost needs class numbers
        labels = np.unique(data.y)
        data = data._replace(y=labels.searchsorted(data.y), y_test=labels.searchsorted(data.y_test))
    if label in OURS:
        kind = getattr(sksva, OURS[label] + ("Classifier" if classifies else "Regressor"))
        model = kind(random_state=split, device=device)
    else:
        model = (peers.classifier if classifies else peers.regressor)(label, split, device)
    scores = fit_and_score(model, data)
    del scores["seconds"]
    if "nll" in scores:
        scores["crps"] = crps(model.predict_dist(data.X_test).sample(N_SAMPLES, 0), data.y_test)
    return scores


def report(benchmark: Benchmark) -> None:
    """Write the tables into the manual, and print the targets."""
    results, tables = benchmark.frame(), {}
    for column in results.columns.intersection(
        ["rmse", "nll", "crps", "coverage", "accuracy", "log_loss"]
    ):
        tables[column] = table = by_set(results, column).filter(MODELS)
        if column == "log_loss":
            table.loc["geometric mean"] = table.apply(geometric_mean)
        benchmark.publish(f"compare_{column}", table)
    if results.model.nunique() == len(MODELS) and "log_loss" in tables:
        means = tables["log_loss"].iloc[-1]
        for model in OURS:
            target(f"{model}: log loss over the MLP's", means[model] / means.MLP, high=1)


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("compare", __doc__)
    for split, name, model in product(range(N_SPLITS), UCI + TABULAR, MODELS):
        # A large set's test rows vary little.
        if (name in SMALL or split <= (name in TABULAR)) and feasible(model, name):
            benchmark.measure(name, split, model, run, benchmark, name, split, model)
    report(benchmark)


if __name__ == "__main__":
    main()
