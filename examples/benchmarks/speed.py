"""How cost grows with rows and cores, the time of one prediction, and use of the arithmetic."""

import timeit
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from harness import Benchmark, Scores, peak_megabytes, target, timed, warm_up
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from sksva import BackpropMLPRegressor, GrowingMLPRegressor, LangevinMLPRegressor, PBPRegressor

SIZES = (50_000, 500_000)
FAMILIES = {"PBP": PBPRegressor, "grown": GrowingMLPRegressor, "Langevin": LangevinMLPRegressor}
warnings.filterwarnings("ignore", category=ConvergenceWarning)  # these chains are short
# A loop's family, widths, batch size and rows.
LOOPS = {
    "Adam, compiled, 8-50-1": ("Adam", (8, 50, 1), 32, 100_000),
    "Adam, compiled, 90-128-128-1": ("Adam", (90, 128, 128, 1), 128, 30_000),
    "Langevin, compiled, 8-24-24-24-1": ("Langevin", (8, 24, 24, 24, 1), 128, 100_000),
    "PBP, compiled, 8-23-23-1": ("PBP", (8, 23, 23, 1), 1, 50_000),
    "PBP, compiled, 90-127-127-1": ("PBP", (90, 127, 127, 1), 1, 5_000),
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
    if family == "grown":  # held at one width, so that both sizes do the same work
        return GrowingMLPRegressor(initial_layer_sizes=64, max_units=64, prune=False, **settings)
    return BackpropMLPRegressor(error_bars=False, **settings)


def pass_seconds(make: Callable[..., Any], X: np.ndarray, y: np.ndarray, *jobs: Any) -> np.ndarray:
    """Return the time of one further pass, without a fit's fixed costs, for each job.

    A job is a number of rows and of further passes. They take turns, and the best of four counts.
    """
    fits = [(make(n, size).fit, X[:size], y[:size]) for size, more in jobs for n in (1, 1 + more)]
    times = np.min([[timed(*fit) for fit in fits] for _ in range(4)], axis=0)
    return (times[1::2] - times[::2]) / [more for _, more in jobs]


def time_by_rows(family: str) -> Scores:
    """Return the time of a pass at both sizes."""
    X, y = generated(SIZES[-1], 90)
    make = partial(making, family, scaling="none", likelihood="gaussian")
    if family == "Langevin":  # else the optimiser's start would lengthen with the passes
        start = [layer[0, -1] for layer in make(1, 1000).fit(X[:1000], y[:1000]).weights_]
        make = partial(make, initial_weights=start)
    small, large = pass_seconds(make, X, y, *((size, 3_000_000 // size) for size in SIZES))
    return {"50,000 rows, seconds": small, "500,000 rows, seconds": large, "ratio": large / small}


def memory_by_rows(family: str, n_rows: int) -> Scores:
    """Return the memory that a one-pass fit with default scaling adds."""
    X, y = generated(n_rows, 90)
    warm_up(making(family, 1, 1000))
    before = peak_megabytes()
    making(family, 1, n_rows).fit(X, y)
    return {"data MB": X.nbytes / 1e6, "added MB": peak_megabytes() - before}


def one_row(benchmark: Benchmark, name: str, family: str) -> Scores:
    """Time a default model's mean and std of one row, in turns with the MLP's prediction."""
    data = benchmark.load(name, 0)
    X, y, row = data.X[:8000], data.y[:8000], data.X_test[:1]
    ours, peer = FAMILIES[family](random_state=0).fit(X, y), MLPRegressor(max_iter=1).fit(X, y)
    calls = partial(ours.predict, row, return_std=True), partial(peer.predict, row)
    times = np.median([[timeit.timeit(call, number=20) for call in calls] for _ in range(51)], 0)
    return {"microseconds": 1e6 * times[0] / 20, "times the MLP's": times[0] / times[1]}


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

    benchmark.publish("speed_rows", passes := having("ratio", "model").drop(columns="set"))
    target("largest rise in time per pass", passes["ratio"].max(), high=12)
    benchmark.publish("speed_memory", rows := having("added MB", "model", "set"))
    small, large = (rows.xs(f"{size:,} rows", level="set") for size in SIZES)
    target("largest rise in added memory", (large / small)["added MB"].max(), high=10)
    benchmark.publish("speed_predict", latency := having("microseconds", "model", "set"))
    target("one row's time over the MLP's", latency["times the MLP's"].max(), high=5)
    benchmark.publish("speed_cores", cores := having("speed-up", "model").drop(columns="set"))
    target("speed-up on two cores", cores["speed-up"].min(), low=1.6)
    benchmark.publish("speed_arithmetic", having("share", "model").drop(columns="set"))


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("speed", __doc__)
    warm_up(*(kind(max_iter=10) for kind in FAMILIES.values()))
    for family in FAMILIES:
        benchmark.measure("passes", 0, family, time_by_rows, family)
    for family, n_rows in product(FAMILIES, SIZES):
        benchmark.measure(
            f"{n_rows:,} rows", 0, family, benchmark.isolated, memory_by_rows, family, n_rows
        )
    for family, name in product(("PBP", "grown"), ("boston", "concrete", "kin8nm", "naval")):
        benchmark.measure(name, 0, family, one_row, benchmark, name, family)
    for family in ("PBP", "Langevin"):
        benchmark.measure("two cores", 0, family, two_cores, family)
    for label, loop in LOOPS.items():
        benchmark.measure("arithmetic", 0, label, arithmetic, *loop)
    report(benchmark)


if __name__ == "__main__":
    main()
