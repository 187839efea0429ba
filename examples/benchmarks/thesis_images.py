"""Tables 2.2 to 2.4 and figures 2.4 to 2.6 of the thesis: MNIST and CIFAR-10.

Every row of a table gets the same budget of arithmetic, so a smaller network makes more
passes. The test rows are scored after each pass, for the figures, and decide nothing.
"""

import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from datasets import Split, cifar10, mnist
from harness import Benchmark, Scores, target

from sksva import BackpropMLPClassifier, GrowingCNNClassifier, GrowingMLPClassifier


@dataclass
class Table:
    """One table's data, settings and published figures."""

    name: str
    shared: dict[str, Any]
    growth: dict[str, Any]
    fixed: tuple[int, ...]
    fixed_passes: int  # these two cost about the same
    grown_passes: int
    group_lasso: float | None
    thesis: dict[str, float]
    thesis_parameters: int


ROWS = ("fixed", "grown", "retrained", "group lasso")
DENSE = {"activation": "relu", "batch_size": 256}
TABLES = [
    Table(
        "mnist",
        DENSE | {"dropout": 0.3, "learning_rate_init": 1.5e-3, "alpha": 1.0},
        {"initial_layer_sizes": (64, 64, 64), "growth_step": 360, "max_units": 784},
        (1024, 1024, 1024),
        90,
        150,
        1e-4,
        dict(zip(ROWS, (98.75, 98.72, 98.42, 98.39), strict=True)),
        1_992_960,
    ),
    Table(
        "cifar10",
        DENSE | {"dropout": 0.25, "learning_rate_init": 5e-4, "alpha": 10.0},
        {"initial_layer_sizes": (64, 64, 64), "growth_step": 120, "growth_decay": 6.0},
        (1024, 1024, 1024),
        13,
        40,
        1e-4,
        dict(zip(ROWS, (57.62, 57.47, 55.55, 53.07), strict=True)),
        3_279_822,
    ),
    Table(
        "mnist_cnn",
        {
            "image_shape": (1, 28, 28),
            "solver": "adam",
            "max_shift": 0,
            "batch_size": 64,
            "dropout": 0.1,
            "learning_rate_init": 4e-3,
            "alpha": 1.0,
        },
        {"initial_layer_sizes": (8, 8, 8), "growth_step": 4, "max_units": 16},
        (48, 48, 24),
        8,
        30,
        None,
        dict(zip(ROWS, (99.55, 99.23, 99.11), strict=False)),
        9_337,  # its 16-27-13 filters, with input channels and biases counted
    ),
]


@cache
def images(folder: Path, name: str) -> Split:
    """Load a table's data once."""
    return cifar10(folder) if name == "cifar10" else mnist(folder)


def make(benchmark: Benchmark, table: Table, row: str) -> Any:
    """Return the estimator of a table's row."""
    shared = table.shared | {"scaling": "none", "random_state": 0}
    shared |= {"error_bars": False, "early_stopping": False}
    convolves = "image_shape" in shared
    if row == "grown":
        growth = {"growth_rule": "threshold", "prune": False, "max_units": 1024}
        kind = GrowingCNNClassifier if convolves else GrowingMLPClassifier
        return kind(**shared, **growth | table.growth, max_iter=table.grown_passes)
    sizes, passes = table.fixed, table.fixed_passes
    if row == "retrained":
        grown = benchmark.frame().set_index(["set", "model"]).loc[table.name, "grown"]
        sizes, passes = tuple(grown["sizes"]), table.grown_passes
    if convolves:
        return GrowingCNNClassifier(
            **shared, initial_layer_sizes=sizes, growth_rule="none", max_iter=passes
        )
    lasso = table.group_lasso if row == "group lasso" else 0.0
    return BackpropMLPClassifier(
        **shared, hidden_layer_sizes=sizes, group_lasso=lasso, max_iter=passes
    )


def run(benchmark: Benchmark, table: Table, row: str) -> Scores:
    """Fit and score a table's row."""
    data = images(benchmark.data, table.name)
    model = benchmark.place(make(benchmark, table, row))
    start = time.process_time()
    model.fit(data.X, data.y, X_val=data.X_test, y_val=data.y_test)
    cost = {"cpu_minutes": (time.process_time() - start) / 60} if model.device == "cpu" else {}
    return cost | {
        "accuracy": 100 * model.score(data.X_test, data.y_test),
        "sizes": model.hidden_layer_sizes_,
        "parameters": model.n_parameters_,
        "passes": model.n_iter_,
        "accuracy_by_pass": np.round(100 - 100 * model.history_["validation_error"], 2).tolist(),
        "sizes_by_pass": model.history_["hidden_layer_sizes"].tolist(),
    }


def draw(benchmark: Benchmark) -> None:
    """Draw figures 2.4 to 2.6."""
    results = benchmark.frame().set_index(["set", "model"])
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
    for row in ROWS[:3]:
        curve = results.loc[("mnist", row), "accuracy_by_pass"]
        axes[0].plot(range(1, len(curve) + 1), curve, label=row)
    axes[0].axhline(98.6, color="grey", linestyle=":")
    axes[0].set(ylim=(96, 99), ylabel="Test accuracy (%)", title="MNIST: convergence")
    for ax, name in zip(axes[1:], ("mnist", "cifar10"), strict=True):
        sizes = results.loc[(name, "grown"), "sizes_by_pass"]
        labels = [f"layer {number}" for number in (1, 2, 3)]
        ax.step(range(1, len(sizes) + 1), sizes, label=labels)
        ax.set(ylabel="Hidden units", title=f"{name.upper()}: growth")
    for ax in axes:
        ax.set_xlabel("Pass")
        ax.legend()
    figure.savefig(benchmark.options.results / "thesis_images.png", dpi=90)


def main() -> None:
    """Run every row, then print the tables."""
    benchmark = Benchmark("thesis_images", __doc__)
    for row in ("grown", "retrained", "fixed", "group lasso"):
        for table in TABLES:
            if row in table.thesis:
                benchmark.measure(table.name, 0, row, run, benchmark, table, row)
    results = benchmark.frame()
    for table in TABLES:
        rows = results[results["set"] == table.name].set_index("model")
        rows = rows.reindex(list(table.thesis)).dropna(subset="accuracy")
        rows["thesis"] = [table.thesis[row] for row in rows.index]
        rows["sizes"] = ["-".join(map(str, sizes)) for sizes in rows["sizes"]]
        columns = ["accuracy", "thesis", "sizes", "parameters", "passes", "cpu_minutes"]
        benchmark.publish(f"thesis_{table.name}", rows.reindex(columns=columns).dropna(axis=1))
        grown = rows.loc["grown"]
        target("grown accuracy", grown["accuracy"], low=grown["thesis"])
        target("grown parameters", grown["parameters"], high=table.thesis_parameters)
    draw(benchmark)


if __name__ == "__main__":
    main()
