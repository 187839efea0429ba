"""The time of predictions, how a fit's cost grows, and use of the cores and the arithmetic."""

import timeit
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd
import torch
from harness import Benchmark, Scores, by_set, peak_megabytes, target, timed, warm_up
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from table_peers import CatBoost, with_text
from tables import as_numbers, load_table

from sksva import BackpropMLPRegressor, GrowingMLPRegressor, LangevinMLPRegressor, PBPRegressor

TABLES = ("deliveries", "diamonds", "storms")
FAMILIES = {"PBP": PBPRegressor, "grown": GrowingMLPRegressor, "Langevin": LangevinMLPRegressor}
warnings.filterwarnings("ignore", category=ConvergenceWarning)  # these chains are short
# A loop's family, widths, batch size and rows.
LOOPS = {
    "Adam, compiled, 8-50-1": ("Adam", (8, 50, 1), 32, 100_000),
    "Adam, compiled, 90-128-128-1": ("Adam", (90, 128, 128, 1), 128, 30_000),
    "Langevin, compiled, 8-24-24-24-1": ("Langevin", (8, 24, 24, 24, 1), 128, 100_000),
    "Langevin, compiled, 100-24-24-24-1": ("Langevin", (100, 24, 24, 24, 1), 128, 30_000),
    "PBP, compiled, 8-31-31-1": ("PBP", (8, 31, 31, 1), 1, 50_000),
    "PBP, compiled, 100-31-31-1": ("PBP", (100, 31, 31, 1), 1, 20_000),
    "Adam, PyTorch, 784-1024-1024-1024-1": ("Adam", (784, 1024, 1024, 1024, 1), 128, 2_560),
}


def generated(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return rows whose every column matters."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    a, b = (X @ rng.standard_normal((n_columns, 2), np.float32)).T / n_columns**0.5
    return X, np.sin(2 * a) + b + rng.normal(0, 0.3, n_rows)


def making(family: str, n_passes: int, n_rows: int, **settings: Any) -> Any:
    """Return one network, or one chain, that makes so many passes."""
    batch_size = settings.setdefault("batch_size", 1 if family == "PBP" else 128)
    settings |= {"max_iter": n_passes, "random_state": 0}
    if family == "PBP":
        return PBPRegressor(n_members=1, **settings)
    if family == "Langevin":
        settings["max_iter"] *= n_rows // batch_size
        return LangevinMLPRegressor(n_chains=1, n_warmup=24, **settings)
    return BackpropMLPRegressor(error_bars=False, **settings)


def pass_seconds(make: Callable[..., Any], X: np.ndarray, y: np.ndarray, *jobs: Any) -> np.ndarray:
    """Return the time of one further pass, without a fit's fixed costs, for each job.

    A job is a number of rows and of further passes. They take turns, and the best of four counts.
    """
    fits = [(make(n, size).fit, X[:size], y[:size]) for size, more in jobs for n in (1, 1 + more)]
    times = np.min([[timed(*fit) for fit in fits] for _ in range(4)], axis=0)
    return (times[1::2] - times[::2]) / [more for _, more in jobs]


def in_turns(calls: dict[str, Callable[[], Any]], number: int) -> Scores:
    """Return the calls' median times over the first one's."""
    times = [[timeit.timeit(call, number=number) for call in calls.values()] for _ in range(15)]
    first, *others = np.median(times, axis=0)
    return {name: time / first for name, time in zip(list(calls)[1:], others, strict=True)}


def bulk(name: str, family: str) -> Scores:
    """Time predictions of 20,000 rows of numbers, beside histogram boosting's means."""
    X, rows, y, _ = as_numbers(load_table(name, n_test=20_000))
    rows = np.resize(rows, (20_000, rows.shape[1]))
    ours, peer = FAMILIES[family](random_state=0).fit(X, y), HistGradientBoostingRegressor()
    calls = {
        "peer": partial(peer.fit(X, y).predict, rows),
        "return_std": partial(ours.predict, rows, return_std=True),
        "predict_interval": partial(ours.predict_interval, rows),
    }
    return in_turns(calls, 1)


def one_row(name: str, family: str) -> Scores:
    """Time the prediction of one row of a frame, beside CatBoost's."""
    data, peer = load_table(name), CatBoost()
    ours, row = FAMILIES[family](random_state=0).fit(data.X, data.y), data.X_test[:1]
    peer.fit(data.X, data.y)
    calls = {
        "peer": partial(peer.model.predict, with_text(row)),
        "one row": partial(ours.predict, row),
    }
    return in_turns(calls, 20)


def error_bars(name: str, family: str) -> Scores:
    """Return the share of a default fit's time that goes to its error bars."""
    data = load_table(name)
    kind = GrowingMLPRegressor if family == "grown" else BackpropMLPRegressor
    fits = [kind(error_bars=bars, random_state=0).fit for bars in (False, True)]
    bare, whole = np.min([[timed(fit, data.X, data.y) for fit in fits] for _ in range(2)], axis=0)
    return {"error bars": 1 - bare / whole}


def scaling(what: str, family: str) -> Scores:
    """Return how a default fit's time rises with ten times the rows, columns or levels."""
    times = []
    for factor in (1, 10):
        sizes = {"rows": 3000, "columns": 20, "levels": 200}
        sizes[what] *= factor
        X, y = generated(sizes["rows"], sizes["columns"])
        levels = np.random.default_rng(0).integers(sizes["levels"], size=len(y))
        frame = pd.DataFrame(X).add_prefix("x").assign(level=levels.astype(str))
        times.append(timed(FAMILIES[family](random_state=0).fit, frame, y + np.sin(levels)))
    return {"rise": times[1] / times[0]}


def default_memory(family: str) -> Scores:
    """Return the memory that a default fit to 100,000 rows of 100 columns adds."""
    X, y = generated(100_000, 100)
    warm_up(FAMILIES[family]())
    before = peak_megabytes()
    FAMILIES[family](random_state=0).fit(X, y)
    return {"data MB": X.nbytes / 1e6, "added MB": peak_megabytes() - before}


def two_cores(family: str) -> Scores:
    """Time a default fit to 10,000 rows with one worker and with two, in turns."""
    X, y = generated(10_000, 10)
    models = [FAMILIES[family](n_jobs=n_jobs, random_state=0) for n_jobs in (1, 2)]
    one, two = np.min([[timed(model.fit, X, y) for model in models] for _ in range(3)], axis=0)
    return {"one core, seconds": one, "two cores, seconds": two, "speed-up": one / two}


def arithmetic(family: str, sizes: tuple[int, ...], batch_size: int, n_rows: int) -> Scores:
    """Return a loop's operations a second, and their share of a large matrix product's."""
    first, *later = ((fan_in + 1) * width for fan_in, width in pairwise(sizes))
    # Operations per weight and row. The first layer passes no derivative back.
    counts = (13, 29) if family == "PBP" else (4, 6)
    settings = {"hidden_layer_sizes": sizes[1:-1], "scaling": "none", "likelihood": "gaussian"}
    if family == "Langevin":
        rng = np.random.default_rng(0)
        settings["initial_weights"] = [rng.normal(0, 0.2, (a + 1, b)) for a, b in pairwise(sizes)]
    make = partial(making, family, batch_size=batch_size, **settings)
    (seconds,) = pass_seconds(make, *generated(n_rows, sizes[0]), (n_rows, 5))
    rate = n_rows * (counts[0] * first + counts[1] * sum(later)) / seconds / 1e9
    if family == "PBP":
        rate *= 7 / 8  # a lone member holds out an eighth of the rows
    square = torch.rand(2048, 2048)
    products = (timed(side.__matmul__, side) for side in (square, square.numpy()) * 3)
    limit = 2 * 2048**3 / min(products) / 1e9
    return {"GFLOP/s": rate, "matrix product's GFLOP/s": limit, "share": rate / limit}


def report(benchmark: Benchmark) -> None:
    """Print the tables and the targets."""
    results = benchmark.frame().drop(columns="split")

    def having(column: str, *index: str) -> Any:
        return results.dropna(subset=column).dropna(axis=1).set_index(list(index))

    benchmark.publish("speed_scaling", rises := by_set(results, "rise").round(1))
    target("largest rise in time", rises.max(axis=None), high=10)
    benchmark.publish("speed_memory", rows := having("added MB", "model").drop(columns="set"))
    target("most added MB", rows["added MB"].max(), high=1000)
    benchmark.publish("speed_bulk", having("return_std", "set", "model").round(1))
    benchmark.publish("speed_predict", latency := by_set(results, "one row").round(2))
    target("one row's time over CatBoost's", latency.max(axis=None), high=1)
    benchmark.publish("speed_bars", shares := by_set(results, "error bars").round(2))
    target("largest share of error bars", shares.max(axis=None), high=0.5)
    benchmark.publish("speed_cores", cores := having("speed-up", "model").drop(columns="set"))
    target("speed-up on two cores", cores["speed-up"].min(), low=1.7)
    benchmark.publish("speed_arithmetic", having("share", "model").drop(columns="set"))


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("speed", __doc__, needs_data=False)
    for kind in FAMILIES.values():
        kind(max_iter=10).fit(*generated(300, 10))
    for name, family in product(TABLES, FAMILIES):
        benchmark.measure(name, 0, family, bulk, name, family)
        benchmark.measure(name, 1, family, one_row, name, family)
    for name, family in product((*TABLES, "sacramento"), ("grown", "fixed")):
        benchmark.measure(name, 2, family, error_bars, name, family)
    for what, family in product(("rows", "columns", "levels"), FAMILIES):
        benchmark.measure(what, 0, family, scaling, what, family)
    for family in FAMILIES:
        benchmark.measure("memory", 0, family, benchmark.isolated, default_memory, family)
    for family in ("PBP", "Langevin"):
        benchmark.measure("two cores", 0, family, two_cores, family)
    for label, loop in LOOPS.items():
        benchmark.measure("arithmetic", 0, label, arithmetic, *loop)
    report(benchmark)


if __name__ == "__main__":
    main()
