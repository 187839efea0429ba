"""The time of predictions and of a first fit, served models, and the gain from a second core."""

import json
import os
import subprocess
import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from harness import Benchmark, Scores, target
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from table_peers import CatBoost, with_text
from tables import as_numbers, load_table

from sksva import GrowingMLPRegressor, LangevinMLPRegressor, PBPRegressor

TABLES = ("deliveries", "diamonds")
FAMILIES = {"PBP": PBPRegressor, "grown": GrowingMLPRegressor, "Langevin": LangevinMLPRegressor}
LOADING = {
    "onnx": "import onnxruntime; model = onnxruntime.InferenceSession({!r})",
    "cbm": "import catboost; model = catboost.CatBoostRegressor().load_model({!r})",
}
FIRST_FIT = (
    "import sksva; from sklearn.datasets import load_diabetes;"
    "sksva.PBPRegressor(random_state=0).fit(*load_diabetes(return_X_y=True))"
)


def in_turns(calls: dict[str, Callable[[], Any]], number: int) -> Scores:
    """Return the calls' median times over the first one's."""
    times = [[timeit.timeit(call, number=number) for call in calls.values()] for _ in range(5)]
    first, *others = np.median(times, axis=0)
    return {name: time / first for name, time in zip(list(calls)[1:], others, strict=True)}


def in_a_process(code: str, **environment: str) -> list[float]:
    """Return the seconds that some code takes in a new process, and the process's megabytes."""
    script = (
        f"import time; start = time.perf_counter(); {code}; seconds = time.perf_counter() - start;"
        "import psutil; print([seconds, psutil.Process().memory_info().rss / 1e6])"
    )
    command = [sys.executable, "-c", script]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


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


def served(name: str, family: str) -> Scores:
    """Time one row of a frame and of ``to_onnx``'s file, and loading that, all over CatBoost's."""
    data, peer, options = load_table(name), CatBoost(), onnxruntime.SessionOptions()
    ours, row = FAMILIES[family](random_state=0).fit(data.X, data.y), data.X_test[:1]
    peer.fit(data.X, data.y)
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        paths = {kind: str(Path(folder, f"model.{kind}")) for kind in LOADING}
        ours.to_onnx(paths["onnx"])
        peer.model.save_model(paths["cbm"])
        own, other = (np.array(in_a_process(LOADING[k].format(paths[k]))) for k in LOADING)
        session = onnxruntime.InferenceSession(paths["onnx"], options)
    text = {own.name: own.type == "tensor(string)" for own in session.get_inputs()}
    feed = {k: with_text(row)[k].to_numpy(object if v else float) for k, v in text.items()}
    calls = {
        "peer": partial(peer.model.predict, with_text(row)),
        "CatBoost on a list": partial(
            peer.model.predict, with_text(row).iloc[0].tolist(), thread_count=1
        ),
        "one row in Python": partial(ours.predict, row),
        "one row in ONNX": partial(session.run, None, feed),
    }
    return in_turns(calls, 50) | dict(zip(("import and load", "memory"), own / other, strict=True))


def two_cores(family: str) -> Scores:
    """Time a default fit to 10,000 rows with one worker and with two."""
    X, y = make_friedman1(10_000, noise=1, random_state=0)
    fits = {
        name: partial(FAMILIES[family](n_jobs=n, random_state=0).fit, X, y)
        for name, n in (("two", 2), ("figure", 1))
    }
    return in_turns(fits, 1)


def first_fit() -> Scores:
    """Return the seconds of a new process's import and first fit, with nothing yet compiled."""
    with tempfile.TemporaryDirectory() as folder:
        return {"figure": in_a_process(FIRST_FIT, NUMBA_CACHE_DIR=folder)[0]}


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("speed", __doc__, needs_data=False)
    warnings.simplefilter("ignore")
    for name, family in product(TABLES, FAMILIES):
        benchmark.measure(name, 0, family, bulk, name, family)
        benchmark.measure(name, 1, family, served, name, family)
    for family in ("PBP", "Langevin"):
        benchmark.measure("gain from a second core", 2, family, two_cores, family)
    benchmark.measure("seconds to import, compile and fit", 2, "PBP", first_fit)
    tables = dict(tuple(benchmark.frame().set_index(["set", "model"]).groupby("split")))
    for split, title in enumerate(("speed_bulk", "speed_served", "speed_fits")):
        benchmark.publish(title, tables[split].drop(columns="split").dropna(axis=1).round(2))
    target("one row in ONNX over CatBoost's", tables[1]["one row in ONNX"].max(), high=1)


if __name__ == "__main__":
    main()
