"""The default estimators on raw frames, beside CatBoost, RealMLP and a forest."""

import time
import warnings
from itertools import product

import numpy as np
import pandas as pd
from harness import Benchmark, Scores, by_set, geometric_mean, target
from table_peers import LEVELS, CatBoost, Prediction, forest, real_mlp
from tables import AMOUNTS, CLASSES, load_table

import sksva

OURS = {"Langevin": "LangevinMLP", "PBP": "PBP", "grown": "GrowingMLP"}
PEERS = ("CatBoost", "RealMLP", "forest")
LARGE = [f"{name}, large" for name in ("diamonds", "flights", "hotel_rates", "storms")]
QUICK = ("credit", "churn", "deliveries", "diamonds", "sacramento", "storms")
TARGETS = {"CRPS": (0.93, 0.96, 1.02), "log loss": (0.98, 1.0, 1.05)}


def scores(y: np.ndarray, prediction: Prediction) -> Scores:
    """Return CRPS as twice the mean pinball loss, or the log loss of rows of known classes."""
    if y.dtype.kind == "U":
        places = pd.Index(prediction[0]).get_indexer(y)
        chances = prediction[1][places >= 0, places[places >= 0]]
        return {"loss": float(-np.log(chances.clip(min=1e-15)).mean())}
    mean, errors = prediction[0], y[:, None] - np.sort(prediction[1], axis=1)
    return {
        "loss": float(2 * np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()),
        "rmse": float(np.sqrt(np.mean((mean - y) ** 2))),
        "coverage": float(np.mean((errors[:, 0] >= 0) & (errors[:, -1] <= 0))),
        "total": float(mean.sum() / y.sum()),
    }


def run(name: str, label: str, validation: bool) -> Scores:
    """Fit and score one model. Only CatBoost's fits and ours are timed, in processor seconds."""
    table, _, large = name.partition(", ")
    data = load_table(table, validation, *((100_000, 10_000) if large else ()))
    if label in ("RealMLP", "forest"):
        return scores(data.y_test, (forest if label == "forest" else real_mlp)(data))
    task = "Classifier" if table in CLASSES else "Regressor"
    model = getattr(sksva, OURS[label] + task)(random_state=0) if label in OURS else CatBoost()
    start = time.process_time()
    model.fit(data.X, data.y)
    seconds = {"seconds": time.process_time() - start}
    if label not in OURS:
        return scores(data.y_test, model.answer(data.X_test)) | seconds
    dist = model.predict_dist(data.X_test)
    answer = (
        (dist.classes, dist.mean()) if table in CLASSES else (dist.mean(), dist.quantile(LEVELS))
    )
    return scores(data.y_test, answer) | seconds


def report(benchmark: Benchmark) -> None:
    """Write the tables into the manual, and print the targets."""
    results = benchmark.frame()
    loss, rmse, coverage = (
        results.pivot(index="set", columns="model", values=c) for c in ("loss", "rmse", "coverage")
    )
    models, summary = [m for m in (*OURS, *PEERS) if m in loss], {}
    ours, ratios = [m for m in OURS if m in loss], loss.div(loss.filter(PEERS).min(axis=1), axis=0)
    for (score, targets), names in zip(TARGETS.items(), (AMOUNTS, CLASSES), strict=True):
        table = ratios.loc[ratios.index.intersection(list(names)), models]
        summary[score] = table.clip(0.8, 1.25).apply(geometric_mean)
        summary[f"{score}, worst table"] = table.max()
        benchmark.publish(f"tables_{score.replace(' ', '_').lower()}", table.round(2))
        for label, high in zip(OURS, targets, strict=True):
            target(f"{label}: {score}", summary[score].get(label, np.nan), high=high)
    benchmark.publish("tables_summary", pd.DataFrame(summary).round(2))
    small = rmse.index.intersection(list(AMOUNTS))
    errors = rmse.loc[small, ours].div(rmse.loc[small].filter(PEERS).min(axis=1), axis=0)
    parts = errors.add_suffix(": RMSE"), coverage.loc[small, ours].add_suffix(": covers")
    benchmark.publish("tables_rmse", pd.concat(parts, axis=1).round(2))
    benchmark.publish("tables_totals", by_set(results, "total").loc[small, ours].round(2))
    if len(large := loss.index.intersection(LARGE)):
        benchmark.publish("tables_large", ratios.loc[large, ours].round(2))
    if "seconds" in results:
        seconds = results.pivot(index="set", columns="model", values="seconds").dropna(
            subset=["CatBoost", *ours]
        )
        times = seconds[ours].div(seconds["CatBoost"], axis=0)
        sizes = np.where(times.index.isin(LARGE), "large tables", "up to 3,000 rows")
        benchmark.publish("tables_time", times.groupby(sizes).agg(geometric_mean).round(2))


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("real_tables", __doc__, needs_data=False, quick="six small tables")
    warnings.simplefilter("ignore")
    names = QUICK if benchmark.options.quick else [*AMOUNTS, *CLASSES, *LARGE]
    for label, name in product(
        OURS, ("sacramento", "credit")
    ):  # so that no time includes compiling
        if label in (benchmark.options.models or OURS):
            run(name, label, True)
    for name, label in product(names, [*OURS, *PEERS]):
        slow = label in PEERS[1:] if name in LARGE else (name, label) == ("leaves", "CatBoost")
        if not slow:
            benchmark.measure(name, 0, label, run, name, label, benchmark.options.validation)
    report(benchmark)


if __name__ == "__main__":
    main()
