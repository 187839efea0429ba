"""PBP on Parquet files through Dask: its time, its workers' memory, and its scores."""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client
from harness import Benchmark, Scores, peak_megabytes, timed

import sksva

FILE_ROWS = 250_000
RUNS = {  # rows, and workers
    "1 million, in memory": (1_000_000, 0),
    "1 million, sorted by target": (1_000_000, 2),
    "2 million, one worker": (2_000_000, 1),
    "2 million": (2_000_000, 2),
    "20 million": (20_000_000, 2),
}


def generated(seed: int, n_rows: int) -> pd.DataFrame:
    """Return twenty columns, and a target that extends Friedman's with noise that varies."""
    x = (rng := np.random.default_rng(seed)).random((20, n_rows))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    y += 2 * np.sin(9 * x[5] * x[6]) + x[7:].sum(axis=0) / 2
    return pd.DataFrame(x.T).add_prefix("x").assign(y=rng.normal(y, 0.3 + x[8] / 2))


def run(name: str) -> Scores:
    """Fit, with 2 GB and one thread for each worker."""
    (n_rows, n_workers), model = RUNS[name], sksva.PBPRegressor(random_state=0)
    parts = (generated(seed, FILE_ROWS) for seed in range(n_rows // FILE_ROWS))
    if "sorted" in name:
        rows = pd.concat(parts).sort_values("y", ignore_index=True)
        parts = (rows[start : start + FILE_ROWS] for start in range(0, n_rows, FILE_ROWS))
    if n_workers:
        settings = {"threads_per_worker": 1, "memory_limit": "2GB", "dashboard_address": None}
        with (
            tempfile.TemporaryDirectory() as folder,
            Client(n_workers=n_workers, **settings) as client,
        ):
            for number, part in enumerate(parts):
                part.to_parquet(Path(folder, f"{number:03}.parquet"), compression=None)
            frame = dd.read_parquet(folder)
            scores = {"seconds": timed(model.fit, frame.drop(columns="y"), frame["y"])}
            scores["worker's peak MB"] = max(client.run(peak_megabytes).values())
    else:
        rows = pd.concat(parts, ignore_index=True)
        scores = {"seconds": timed(model.fit, rows.drop(columns="y"), rows["y"])}
    y = (X := generated(10**6, 5000)).pop("y")
    scores["CRPS"] = -sksva.metrics.neg_crps_scorer(model, X, y)
    return scores | {"covers": sksva.metrics.interval_coverage(y, model.predict_interval(X))}


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("partitions", __doc__, needs_data=False)
    for name in RUNS:
        benchmark.measure(name, 0, "PBP", run, name)
    benchmark.publish(
        "partitions", benchmark.frame().drop(columns=["split", "model"]).set_index("set")
    )


if __name__ == "__main__":
    main()
