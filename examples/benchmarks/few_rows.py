"""Optimisation beside a Gaussian process, 150 rows beside ridge regression, and totals."""

import warnings
from itertools import product
from typing import Any

import numpy as np
from harness import Benchmark, Scores, by_set, target
from scipy import stats
from sklearn.datasets import make_friedman1
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import AMOUNTS, as_numbers, load_table

from sksva import GrowingMLPRegressor, LangevinMLPRegressor, PBPRegressor
from sksva.metrics import interval_coverage

OURS = {"PBP": PBPRegressor, "Langevin": LangevinMLPRegressor, "grown": GrowingMLPRegressor}
N_TOTALS = 20


def branin(X: np.ndarray) -> np.ndarray:
    """Return Branin's function, on the unit square."""
    a, b = 15 * X[:, 0] - 5, 15 * X[:, 1]
    valley = b - 5.1 * (a / 2 / np.pi) ** 2 + 5 * a / np.pi - 6
    return valley**2 + (10 - 1.25 / np.pi) * np.cos(a) + 10


def hartmann(X: np.ndarray) -> np.ndarray:
    """Return Hartmann's function of three variables."""
    centres = np.array(
        [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    )
    steepness = np.array([[3, 10, 30], [0.1, 10, 35]] * 2)
    return -np.exp(-(steepness * (X[:, None] - centres / 1e4) ** 2).sum(axis=-1)) @ [1, 1.2, 3, 3.2]


FUNCTIONS = {"Branin": (branin, 2, 0.397887), "Hartmann-3": (hartmann, 3, -3.86278)}


def surrogate(label: str, n_columns: int) -> Any:
    """Return the default PBP, or a Gaussian process with a length scale for each column."""
    kernel = 1.0 * Matern(np.full(n_columns, 0.3), nu=2.5) + WhiteKernel(1e-3, (1e-9, 1))
    return (
        PBPRegressor(random_state=0)
        if label == "PBP"
        else GaussianProcessRegressor(kernel, normalize_y=True)
    )


def regret(name: str, seed: int, label: str) -> Scores:
    """Minimise by expected improvement, among random candidates and some near the best point."""
    (function, size, least), rng = FUNCTIONS[name], np.random.default_rng(seed)
    X = rng.random((10, size))
    for _ in range(30):
        y = function(X)
        near = (X[y.argmin()] + 0.03 * rng.normal(size=(300, size))).clip(0, 1)
        candidates = np.vstack([rng.random((1500, size)), near])
        mean, std = surrogate(label, size).fit(X, y).predict(candidates, return_std=True)
        z = (y.min() - mean) / std
        X = np.vstack([X, candidates[(std * (z * stats.norm.cdf(z) + stats.norm.pdf(z))).argmax()]])
    return {"regret": float(function(X).min() - least)}


def beside_ridge(name: str, label: str, validation: bool) -> Scores:
    """Fit 150 rows of a raw table."""
    data = load_table(name, validation, 150)
    numbers, ridge = (
        as_numbers(data),
        make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4, 20))),
    )
    ours = OURS[label](random_state=0).fit(data.X, data.y).predict(data.X_test)
    line = ridge.fit(numbers.X, numbers.y).predict(numbers.X_test)
    return {"ratio": float(np.linalg.norm(ours - data.y_test) / np.linalg.norm(line - data.y_test))}


def on_thirty_rows(name: str, label: str, validation: bool) -> Scores:
    """Return the coverage of 90% intervals after 30 rows of a raw table."""
    data = load_table(name, validation, 30, 500)
    ends = OURS[label](random_state=0).fit(data.X, data.y).predict_interval(data.X_test)
    return {"coverage": interval_coverage(data.y_test, ends)}


def totals(label: str) -> Scores:
    """Return how often the interval for a total covers it."""
    covered = []
    for seed in range(N_TOTALS):
        X, y = make_friedman1(1300, 6, noise=1, random_state=seed)
        draws = (
            OURS[label](random_state=seed).fit(X[:300], y[:300]).sample_y(X[300:], 300, seed, True)
        )
        covered.append(abs(np.mean(draws.sum(axis=0) < y[300:].sum()) - 0.5) < 0.45)
    return {"fits": N_TOTALS, "covered": float(np.mean(covered))}


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("few_rows", __doc__, needs_data=False)
    warnings.simplefilter("ignore")
    for name, label in product(AMOUNTS, OURS):
        benchmark.measure(name, 0, label, beside_ridge, name, label, benchmark.options.validation)
        benchmark.measure(name, 1, label, on_thirty_rows, name, label, benchmark.options.validation)
    for name, seed, label in product(FUNCTIONS, range(5), ("PBP", "GP")):
        benchmark.measure(name, seed, label, regret, name, seed, label)
    for label in OURS:
        benchmark.measure("totals", 0, label, totals, label)
    results = benchmark.frame()
    ratios = by_set(results, "ratio")
    benchmark.publish(
        "few_ridge", ratios.agg(["min", "median", "max"]).rename_axis("tables").round(2)
    )
    benchmark.publish(
        "few_regret", regrets := results.pivot_table("regret", "set", "model", "median").round(4)
    )
    benchmark.publish(
        "few_totals", results.dropna(subset="covered").set_index("model")[["fits", "covered"]]
    )
    benchmark.publish(
        "few_coverage",
        by_set(results, "coverage").agg(["mean", "min"]).rename_axis("tables").round(2),
    )
    target("worst RMSE over ridge's", ratios.max(axis=None), high=1.05)
    target("worst regret", regrets.PBP.max(), high=0.02)


if __name__ == "__main__":
    main()
