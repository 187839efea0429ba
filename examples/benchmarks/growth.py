"""One growing fit against a search over widths, and the quality of its error bars."""

import peers
from datasets import UCI
from harness import Benchmark, by_set, geometric_mean, side_by_side, target, warm_up

from sksva import BackpropMLPRegressor, GrowingMLPRegressor

# Times are compared without error bars, which the search would pay for sixteen times.
REGRESSORS = {
    "grown": lambda seed: GrowingMLPRegressor(random_state=seed),
    "grown, no bars": lambda seed: GrowingMLPRegressor(error_bars=False, random_state=seed),
    "search": lambda seed: peers.width_search(
        BackpropMLPRegressor(error_bars=False, random_state=seed), seed
    ),
    "MLPRegressor search": peers.mlp_search,
}


def main() -> None:
    """Measure, then compare with the targets."""
    benchmark = Benchmark("growth", __doc__)
    warm_up(GrowingMLPRegressor(), BackpropMLPRegressor())
    benchmark.compare(REGRESSORS, dict.fromkeys(UCI, 5))
    uci = benchmark.frame()
    tables = {
        "accuracy": side_by_side(uci[uci.model != "grown, no bars"], "rmse", "units"),
        "time": by_set(uci, "seconds"),
    }
    for name, table in tables.items():
        table.loc["geometric mean"] = table.apply(geometric_mean)
        benchmark.publish(f"growth_{name}", table)
    bars = uci[uci.model == "grown"].groupby("set")[["nll", "coverage"]].mean()
    benchmark.publish("growth_bars", bars)

    rmse, units, seconds = (
        by_set(uci, c).apply(geometric_mean) for c in ("rmse", "units", "seconds")
    )
    target("RMSE over the search's", rmse["grown"] / rmse["search"], high=1.03)
    target("RMSE over scikit-learn's", rmse["grown"] / rmse["MLPRegressor search"], high=1)
    target("time over the search's", seconds["grown, no bars"] / seconds["search"], high=0.25)
    target("units over the search's", units["grown"] / units["search"], high=1)
    target("lowest coverage", bars.coverage.min(), low=0.86)
    target("highest coverage", bars.coverage.max(), high=0.95)


if __name__ == "__main__":
    main()
