"""The published PBP algorithm: its UCI figures, and the time of a pass."""

import numpy as np
import pandas as pd
from datasets import UCI, load, n_uci_splits
from harness import Benchmark, Scores, target, timed, warm_up
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import scale

from sksva import PBPRegressor

# Hernández-Lobato and Adams (2015), as quoted by Gal and Ghahramani (2016).
PAPER = pd.DataFrame(
    {
        "paper rmse": [3.01, 5.67, 1.80, 0.098, 0.006, 4.12, 4.73, 0.635, 1.02],
        "paper nll": [2.57, 3.16, 2.04, -0.90, -3.73, 2.84, 2.97, 0.97, 1.63],
    },
    index=list(UCI),
)


def published(seed: int, units: int = 50) -> PBPRegressor:
    """Return the paper's set-up."""
    return PBPRegressor(
        hidden_layer_sizes=(units,),
        max_iter=40,
        n_members=1,
        forgetting=0,
        likelihood="gaussian",
        scaling="standard",
        random_state=seed,
    )


def pass_times(benchmark: Benchmark) -> Scores:
    """Time both fits in turn, and return the median milliseconds of a pass."""
    data = load(benchmark.data, "kin8nm", 0)
    X, y = scale(data.X), scale(data.y)
    peer = MLPRegressor(hidden_layer_sizes=(50,), max_iter=40, n_iter_no_change=40, random_state=0)
    warm_up(ours := published(0))
    times = [[timed(m.fit, X, y) / m.n_iter_ for m in (ours, peer)] for _ in range(9)]
    return dict(zip(("PBP ms", "MLPRegressor ms"), 1000 * np.median(times, axis=0), strict=True))


def main() -> None:
    """Measure, then compare with the targets."""
    benchmark = Benchmark("pbp_published", __doc__)
    for name in UCI:
        units = 100 if name == "protein" else 50
        benchmark.compare(
            {"PBP": lambda seed, u=units: published(seed, u)}, {name: n_uci_splits(name)}
        )
    benchmark.measure("kin8nm", 0, "speed", pass_times, benchmark)
    results = benchmark.frame()
    table = results[results.model == "PBP"].groupby("set")[["rmse", "nll"]].mean().join(PAPER)
    benchmark.publish("pbp_published", table[["rmse", "paper rmse", "nll", "paper nll"]])
    target("worst RMSE over the paper's", (table.rmse / table["paper rmse"]).max(), high=1.05)
    target("worst NLL less the paper's", (table.nll - table["paper nll"]).max(), high=0.08)
    speed = results[results.model == "speed"].set_index("set")[["PBP ms", "MLPRegressor ms"]]
    speed["speed-up"] = speed["MLPRegressor ms"] / speed["PBP ms"]
    benchmark.publish("pbp_speed", speed)
    target("speed-up of a pass", speed["speed-up"].min(), low=3)


if __name__ == "__main__":
    main()
