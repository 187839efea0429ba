"""The default estimators on raw frames, beside CatBoost, RealMLP and a forest."""

import pickle
import time
import warnings
from itertools import product

import numpy as np
import pandas as pd
from harness import Benchmark, Scores, by_set, geometric_mean, target
from matplotlib.figure import Figure
from table_peers import LEVELS, CatBoost, Prediction, forest, real_mlp
from tables import AMOUNTS, CLASSES, load_table

import sksva

OURS = {"Langevin": "LangevinMLP", "PBP": "PBP", "grown": "GrowingMLP"}
PEERS = ("CatBoost", "CatBoost quantiles", "RealMLP", "forest")
LARGE = [f"{name}, large" for name in ("diamonds", "flights", "hotel_rates", "storms")]
QUICK = ("credit", "churn", "deliveries", "diamonds", "sacramento", "storms")
TIMED = [f"{name}, timed" for name in QUICK]
WARM_UP = ("sacramento", "medical_costs", "credit", "job_length")  # so that no time has compiling
TARGETS = {"CRPS": (0.91, 0.93, 0.96), "log loss": (0.92, 0.93, 0.93)}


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
    """Fit and score one model. A timed table's fits are timed in processor seconds."""
    table, _, kind = name.partition(", ")
    data = load_table(table, validation, *((100_000, 10_000) if kind == "large" else ()))
    if label in ("RealMLP", "forest"):
        return scores(data.y_test, (forest if label == "forest" else real_mlp)(data))
    task = "Classifier" if (classifies := data.y.dtype.kind == "U") else "Regressor"
    model = (
        getattr(sksva, OURS[label] + task)(random_state=0)
        if label in OURS
        else CatBoost(label != "CatBoost")
    )
    start = time.process_time()
    model.fit(data.X, data.y)
    seconds = {"seconds": time.process_time() - start} if kind == "timed" else {}
    if label not in OURS:
        return scores(data.y_test, model.answer(data.X_test)) | seconds
    dist = model.predict_dist(data.X_test)
    answer = (dist.classes, dist.mean()) if classifies else (dist.mean(), dist.quantile(LEVELS))
    return scores(data.y_test, answer) | seconds | {"MB": len(pickle.dumps(model)) / 1e6}


def draw(ratios: pd.DataFrame) -> Figure:
    """Draw each table's score as a dot, and their mean as a bar."""
    figure = Figure(figsize=(9, 2.9), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True), ("CRPS", "Log loss"), (AMOUNTS, CLASSES)
    for ax, score, names in zip(*panels, strict=True):
        table = ratios.filter(list(names), axis=0).clip(lower=0.8)
        for place, model in enumerate(table):
            values, colour = table[model].dropna(), "C0" if model in OURS else "0.45"
            if values.empty:
                continue
            ax.plot(values.clip(upper=1.25), [place] * len(values), "o", color=colour, alpha=0.35)
            ax.plot(geometric_mean(values), place, "|", color=colour, markersize=20, mew=3)
        ax.axvline(1, color="0.8", zorder=0)
        ax.set(xlabel=f"{score} over the best peer's, {len(table)} tables", xlim=(0.78, 1.27))
        ax.set(
            yticks=range(table.shape[1]),
            yticklabels=table.columns,
            ylim=(table.shape[1] - 0.5, -0.5),
        )
    figure.suptitle(
        "Lower is better. A dot is a table, drawn within 0.8 to 1.25. A bar is their mean.",
        size=10,
    )
    return figure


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
        summary[score] = table.clip(lower=0.8).apply(
            lambda own: geometric_mean(own.dropna()) if own.count() else np.nan
        )
        summary[f"{score}, worst table"] = table.max()
        print(table.dropna(axis=1, how="all").round(2).to_string())
        for label, high in zip(OURS, targets, strict=True):
            target(f"{label}: {score}", summary[score].get(label, np.nan), high=high)
    benchmark.publish("tables_summary", pd.DataFrame(summary).round(3))
    small = rmse.index.intersection(list(AMOUNTS))
    errors = rmse.loc[small, ours].div(rmse.loc[small].filter(PEERS).min(axis=1), axis=0)
    covers, totals = coverage.loc[small, ours], by_set(results, "total").loc[small, ours]
    others = {
        "RMSE": errors.clip(lower=0.8).apply(geometric_mean),
        "RMSE, worst table": errors.max(),
        "coverage": covers.mean(),
        "coverage, least": covers.min(),
        "total, least": totals.min(),
        "total, most": totals.max(),
    }
    benchmark.publish("tables_rmse", pd.DataFrame(others).round(2))
    draw(ratios[models]).savefig(benchmark.options.results / "real_tables.png", dpi=100)
    if len(large := loss[ours].dropna().index.intersection(LARGE)):
        benchmark.publish("tables_large", ratios.loc[large, ours].round(2))
    sizes = by_set(results, "MB").filter([*AMOUNTS, *CLASSES], axis=0)[ours]
    benchmark.publish("tables_pickles", sizes.agg(["median", "max"]).rename_axis("MB").round(2))
    if "seconds" in results:
        seconds = by_set(results, "seconds")
        times = (
            seconds[ours]
            .div(seconds["CatBoost"], axis=0)
            .rename(lambda own: own[: -len(", timed")])
        )
        times.loc["geometric mean"] = times.apply(geometric_mean)
        benchmark.publish("tables_time", times.round(2))


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("real_tables", __doc__, needs_data=False, quick="six small tables")
    warnings.simplefilter("ignore")
    names = QUICK if benchmark.options.quick else [*AMOUNTS, *CLASSES, *LARGE]
    for label, name in product(OURS, WARM_UP):
        if label in (benchmark.options.models or OURS):
            run(name, label, True)
    for name, label in product([*names, *TIMED], [*OURS, *PEERS]):
        is_idle = name in CLASSES if label == "CatBoost quantiles" else False
        if not (is_idle or (", " in name and label in PEERS[1:])):
            benchmark.measure(name, 0, label, run, name, label, benchmark.options.validation)
    report(benchmark)


if __name__ == "__main__":
    main()
