"""The defaults' error on Friedman's first function, as the rows or the idle columns grow."""

import warnings
from itertools import product

from harness import Benchmark, Scores
from matplotlib.figure import Figure
from real_tables import OURS
from sklearn.datasets import make_friedman1
from sklearn.metrics import root_mean_squared_error

import sksva

ROWS, COLUMNS = (20, 50, 120, 249, 251, 600, 2000, 10_000, 100_000), (5, 50, 500, 2000, 2001, 5000)
# Each curve's points, as rows, columns and the noise's standard deviation.
CURVES = {
    "Rows, without noise": {n: (n, 5, 0) for n in ROWS},
    "Rows, with noise": {n: (n, 5, 1) for n in ROWS},
    "Columns, on 1,000 noisy rows": {d: (1000, d, 1) for d in COLUMNS},
}


def run(label: str, n_rows: int, n_columns: int, noise: float) -> Scores:
    """Return the error against the noiseless function."""
    model = getattr(sksva, OURS[label] + "Regressor")(random_state=0)
    model.fit(*make_friedman1(n_rows, n_columns, noise=noise, random_state=0))
    X, y = make_friedman1(1000, n_columns, random_state=1)
    return {"rmse": root_mean_squared_error(y, model.predict(X))}


def main() -> None:
    """Measure, then draw."""
    benchmark = Benchmark("learning_curves", __doc__, needs_data=False)
    warnings.simplefilter("ignore")
    for name, label in product(CURVES, OURS):
        for size, point in CURVES[name].items():
            benchmark.measure(name, size, label, run, label, *point)
    figure, results = Figure(figsize=(10, 3.2), layout="constrained"), benchmark.frame()
    for ax, name in zip(figure.subplots(1, 3, sharey=True), CURVES, strict=True):
        for label, own in results[results["set"] == name].sort_values("split").groupby("model"):
            ax.loglog(own["split"], own["rmse"], ".-", label=label)
        ax.set(xlabel=name, ylabel="RMSE")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(benchmark.options.results / "learning_curves.png", dpi=100)


if __name__ == "__main__":
    main()
