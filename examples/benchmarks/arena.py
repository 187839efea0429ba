"""Eight tables of TabArena on its first split, at three efforts, beside its published errors.

The data folder has NAME.csv.gz for each, with the columns "target" and "test".
"""

import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import Split
from harness import Benchmark, Scores, as_range, by_set, geometric_mean, target, timed
from matplotlib.figure import Figure
from real_tables import OURS, WARM_UP
from real_tables import run as run_table
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sources import NoSourceError
from table_peers import CatBoost

import sksva

CLASSES, EFFORTS = ("churn", "diabetes"), (0.2, 1, 10)
# RMSE, or 1 - AUC for classes. Erickson and others (2025), from the repository autogluon/tabarena.
PUBLISHED = pd.DataFrame.from_dict(
    {
        "airfoil": (1.4743, 1.1262, 1.0119, 0.86796),
        "churn": (0.065703, 0.070642, 0.062091, 0.062233),
        "concrete": (4.48, 5.0135, 4.1414, 3.8079),
        "diabetes": (0.16647, 0.14993, 0.15408, 0.15736),
        "diamonds": (530.73, 530.29, 511.28, 495.29),
        "insurance": (4089.3, 4169.8, 4071.2, 4084.9),
        "protein": (3.5593, 3.4791, 3.1409, 2.9594),
        "wine": (0.6114, 0.61023, 0.58408, 0.5814),
    },
    orient="index",
    columns=["CatBoost", "RealMLP", "RealMLP tuned", "TabPFN-3"],
)


def load(folder: Path | None, name: str) -> Split:
    """Return a table's training and test rows."""
    if folder is None:
        raise NoSourceError(f"{name} needs TabArena's split: give the data folder.")
    X = pd.read_csv(folder / f"{name}.csv.gz")
    y, is_test = X.pop("target").to_numpy(str if name in CLASSES else float), X.pop("test")
    return Split(X[~is_test], X[is_test], y[~is_test], y[is_test])


def error(y: np.ndarray, prediction: np.ndarray) -> float:
    """Return the RMSE of means, or 1 - AUC of the probabilities of two sorted classes."""
    if y.dtype.kind == "U":
        return 1 - roc_auc_score(y, prediction[:, 1])
    return root_mean_squared_error(y, prediction)


def run(folder: Path | None, name: str, label: str, effort: float) -> Scores:
    """Fit one model, and return its time and its error on the test rows."""
    data = load(folder, name)
    if label == "CatBoost":
        seconds = timed((peer := CatBoost()).fit, data.X, data.y)
        prediction = peer.answer(data.X_test)[name in CLASSES]
        return {"error": error(data.y_test, prediction), "seconds": seconds}
    kind = getattr(sksva, OURS[label] + ("Classifier" if name in CLASSES else "Regressor"))
    seconds = timed((model := kind(effort=effort, random_state=0)).fit, data.X, data.y)
    dist = model.predict_dist(data.X_test)
    scores = {"error": error(data.y_test, dist.mean()), "seconds": seconds}
    if name in CLASSES:
        return scores
    return scores | {"coverage": sksva.metrics.interval_coverage(data.y_test, dist.interval(0.95))}


def draw(curves: pd.DataFrame, published: pd.Series) -> Figure:
    """Draw the mean error against the mean time. ``curves`` has a row for each model and effort."""
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    ax = figure.subplots()
    for label, curve in curves.groupby("model"):
        colour = None if label in OURS else "0.3"
        ax.plot(curve["seconds"], curve["error"], "o-", label=label, color=colour)
    for (_, effort), point in curves.loc[["PBP"]].iterrows():
        place = point["seconds"], point["error"]
        ax.annotate(f"effort={effort:g}", place, (-8, -14), textcoords="offset points", size=8)
    for label, level in published.items():
        ax.axhline(level, color="0.6", linestyle=":")
        ax.text(
            0.01,
            level,
            f"{label}, published",
            size=8,
            transform=ax.get_yaxis_transform(),
            va="bottom",
        )
    ax.set(
        xscale="log", xlabel="Seconds to fit, on one core", ylabel="Error over bagged CatBoost's"
    )
    ax.legend()
    return figure


def report(benchmark: Benchmark) -> None:
    """Write the tables into the manual, and print the targets."""
    results = benchmark.frame().rename(columns={"split": "effort"})
    results["error"] /= PUBLISHED["CatBoost"][results["set"]].to_numpy()
    published = PUBLISHED.drop(columns="CatBoost").div(PUBLISHED["CatBoost"], axis=0)
    for title, effort in (("arena", 1), ("arena_effort", 10)):
        chosen = results[(results["effort"] == effort) & results["model"].isin(list(OURS))]
        ratios = by_set(chosen, "error").join(published if effort == 1 else published[[]])
        ratios.loc["geometric mean"] = ratios.apply(geometric_mean)
        covers = by_set(chosen, "coverage").apply(as_range, axis=1).rename("coverage")
        benchmark.publish(title, ratios.join(covers).round(2))
    ours = results[results["model"].isin(list(OURS))].set_index(["effort", "model", "set"])
    relative = (ours[["error", "seconds"]] / ours.loc[1, ["error", "seconds"]]).drop(
        1, level="effort"
    )
    summary = relative.groupby(["effort", "model"]).agg([geometric_mean, "max"])
    summary.columns = ["error", "error, most", "time", "time, most"]
    benchmark.publish("effort", summary.round(2))
    curves = results.groupby(["model", "effort"])[["error", "seconds"]].agg(geometric_mean)
    draw(curves, published.apply(geometric_mean)).savefig(
        benchmark.options.results / "effort.png", dpi=100
    )
    for label in ("Langevin", "PBP"):
        target(f"{label} at an effort of 10", curves.loc[(label, 10), "error"], high=0.9)


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("arena", __doc__)
    warnings.simplefilter("ignore")
    for name, label in product(WARM_UP, OURS):
        run_table(name, label, True)
    for name in PUBLISHED.index:
        for effort, label in [*product(EFFORTS, OURS), (1, "CatBoost")]:  # an effort is a "split"
            benchmark.measure(name, effort, label, run, benchmark.data, name, label, effort)
    report(benchmark)


if __name__ == "__main__":
    main()
