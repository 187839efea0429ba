"""The default regressors on spoiled data: skew, wild cells, outliers, repeats and tiny samples."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from datasets import COUNTS, Split, read
from harness import Benchmark, Scores, fit_and_score, target
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import TimeSeriesSplit

from sksva import GrowingMLPRegressor, LangevinMLPRegressor, PBPRegressor

SETS = ("concrete", "energy", "kin8nm")
FAMILIES = {"grown": GrowingMLPRegressor, "Langevin": LangevinMLPRegressor, "PBP": PBPRegressor}
CALIBRATED = ("grown", "PBP")
N_SPLITS, N_DRAWS, TINY = 8, 10, (10, 30, 100)
Rng = np.random.Generator


def exponentiated(data: Split, rng: Rng) -> Split:
    """Exponentiate the standardised features."""
    mean, std = data.X.mean(axis=0), data.X.std(axis=0)
    return data._replace(X=np.exp((data.X - mean) / std), X_test=np.exp((data.X_test - mean) / std))


def wild_cells(data: Split, rng: Rng) -> Split:
    """Multiply one non-zero training cell of each column by 1,000."""
    X = data.X.copy()
    for column in X.T:
        column[rng.choice(np.flatnonzero(column))] *= 1000
    return data._replace(X=X)


def outliers(data: Split, rng: Rng) -> Split:
    """Multiply 1% of the training targets by 10."""
    y = data.y.copy()
    y[rng.choice(len(y), round(len(y) / 100), replace=False)] *= 10
    return data._replace(y=y)


def noise_columns(data: Split, rng: Rng) -> Split:
    """Add 100 columns of Gaussian noise."""
    X, X_test = (np.hstack([part, rng.normal(size=(len(part), 100))]) for part in data[:2])
    return data._replace(X=X, X_test=X_test)


def repeats(data: Split, rng: Rng) -> Split:
    """Repeat every training row five times, in a random order."""
    rows = rng.permutation(np.tile(np.arange(len(data.y)), 5))
    return data._replace(X=data.X[rows], y=data.y[rows])


DAMAGE: dict[str, Callable[[Split, Rng], Split]] = {
    "clean": lambda data, rng: data,
    "exponentiated": exponentiated,
    "wild cells": wild_cells,
    "outliers": outliers,
    "noise columns": noise_columns,
    "repeats": repeats,
}


def make(benchmark: Benchmark, family: str, seed: int, **settings: Any) -> Any:
    """Return a family's regressor, or histogram boosting."""
    kind = FAMILIES.get(family, HistGradientBoostingRegressor)
    return benchmark.place(kind(random_state=seed, **settings))


def damaged(benchmark: Benchmark, damage: str, name: str, split: int, family: str) -> Scores:
    """Fit to a damaged split."""
    data = DAMAGE[damage](benchmark.load(name, split), np.random.default_rng(split))
    settings = {"likelihood": "student_t"} if damage == "outliers" else {}
    return fit_and_score(make(benchmark, family, split, **settings), data)


def tiny(benchmark: Benchmark, n_rows: int, name: str, draw: int, family: str) -> Scores:
    """Fit to a few training rows, and compare with a Gaussian of their mean and std."""
    data = benchmark.load(name, draw)
    rows = np.random.default_rng(draw).choice(len(data.y), n_rows, replace=False)
    data = data._replace(X=data.X[rows], y=data.y[rows])
    scores = fit_and_score(make(benchmark, family, draw), data)
    constant = -stats.norm(data.y.mean(), data.y.std(ddof=1)).logpdf(data.y_test).mean()
    return scores | {"excess nll": scores["nll"] - constant}


def count_coverage(model: Any, data: Split) -> Scores:
    """Return 90% coverage by the randomised probability integral transform."""
    dist, y = model.predict_dist(data.X_test), data.y_test
    level = np.random.default_rng(0).uniform(dist.cdf(y - 1), dist.cdf(y))
    return {"coverage": np.mean(np.abs(level - 0.5) <= 0.45), "nll": -dist.log_prob(y).mean()}


def counts(benchmark: Benchmark, name: str, split: int, family: str) -> Scores:
    """Fit a negative binomial."""
    model = make(benchmark, family, split, likelihood="negative_binomial")
    return fit_and_score(model, benchmark.load(name, split), count_coverage)


def forward(benchmark: Benchmark, split: int, family: str) -> Scores:
    """Predict the next tenth of bike's hours, calibrated on the latest fifth of the past."""
    X, y = read(benchmark.data, "bike")
    if benchmark.options.validation:
        X, y = X[: len(y) * 6 // 10], y[: len(y) * 6 // 10]
    past, future = list(TimeSeriesSplit(4, test_size=len(y) // 10).split(X))[split]
    model = make(benchmark, family, split, cv=[np.split(past, [len(past) * 4 // 5])])
    return fit_and_score(model, Split(X[past], X[future], y[past], y[future]))


def report(benchmark: Benchmark) -> None:
    """Print the tables and the targets."""
    results = benchmark.frame()
    results[["case", "set"]] = results["set"].str.split(": ", expand=True)

    def table(column: str, *cases: str) -> pd.DataFrame:
        chosen = results[results.case.isin(cases)]
        return chosen.pivot_table(column, ["case", "set"], "model")

    rmse = table("rmse", *list(DAMAGE)[:-1])
    benchmark.publish("messy_rmse", rmse)
    for case, limit in (("exponentiated", 1.1), ("wild cells", 1.1), ("outliers", 1.15)):
        ratio = rmse.loc[case] / rmse.loc["clean"]
        target(f"{case}: worst RMSE over the clean one", ratio.max(axis=None), high=limit)
    noisy = rmse.loc["noise columns"]
    ratio = noisy[list(FAMILIES)].div(noisy["boosting"], axis=0)
    target("noise columns: worst RMSE over boosting's", ratio.max(axis=None), high=1)

    sizes = [f"{n_rows} rows" for n_rows in TINY]
    coverage = table("coverage", "repeats", "forward", "counts", *sizes)
    benchmark.publish("messy_coverage", coverage)
    for case in coverage.index.unique("case"):
        low = 0.86 if case in ("forward", "counts") else 0.85
        target(f"{case}: lowest coverage", coverage.loc[case].min(axis=None), low=low)
    target("counts: highest coverage", coverage.loc["counts"].max(axis=None), high=0.95)
    benchmark.publish("messy_tiny", excess := table("excess nll", *sizes))
    target("tiny data: worst NLL less a constant Gaussian's", excess.max(axis=None), high=0.2)


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("messy", __doc__)
    measure = benchmark.measure
    for split, damage, name in product(range(N_SPLITS), DAMAGE, SETS):
        if name == "kin8nm" and split >= 2:
            continue  # its 819 test rows vary little
        models = {"repeats": CALIBRATED, "noise columns": (*FAMILIES, "boosting")}
        for family in models.get(damage, FAMILIES):
            key = name, split, family
            measure(f"{damage}: {name}", *key[1:], damaged, benchmark, damage, *key)
    for key in product(COUNTS, range(1), FAMILIES):
        measure(f"counts: {key[0]}", *key[1:], counts, benchmark, *key)
    for split, family in product(range(4), CALIBRATED):
        measure("forward: bike", split, family, forward, benchmark, split, family)
    for draw, n_rows, name, family in product(range(N_DRAWS), TINY, SETS, FAMILIES):
        measure(f"{n_rows} rows: {name}", draw, family, tiny, benchmark, n_rows, name, draw, family)
    report(benchmark)


if __name__ == "__main__":
    main()
