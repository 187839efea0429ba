"""The default Langevin regressor on the UCI sets, and beside NGBoost on 2,000 rows."""

import peers
from datasets import LARGE_UCI, SMALL_UCI, UCI, Split, load
from harness import (
    Benchmark,
    Scores,
    fit_and_score,
    mean_nll,
    target,
    warm_up,
)

from sksva import LangevinMLPRegressor


def default(seed: int) -> LangevinMLPRegressor:
    """Return the default regressor."""
    return LangevinMLPRegressor(random_state=seed)


def on_2000_rows(benchmark: Benchmark, model: object) -> Scores:
    """Fit on the first 2,000 training rows of kin8nm."""
    X, X_test, y, y_test = load(benchmark.data, "kin8nm", 0)
    return fit_and_score(model, Split(X[:2000], X_test, y[:2000], y_test))


def main() -> None:
    """Measure, then compare with the targets."""
    benchmark = Benchmark("sampling", __doc__)
    warm_up(default(0))
    for name, make in (("Langevin", default), ("NGBoost", peers.NGBoost)):
        benchmark.measure("2000 rows", 0, name, on_2000_rows, benchmark, benchmark.place(make(0)))
    benchmark.compare(
        {"Langevin": default}, dict.fromkeys(SMALL_UCI, 20) | dict.fromkeys(LARGE_UCI, 5)
    )

    results = benchmark.frame()
    ours = results[(results.model == "Langevin") & results["set"].isin(UCI)].groupby("set")
    table = (
        ours[["rmse", "nll", "coverage"]]
        .mean()
        .assign(**{"worst nll": ours.nll.max(), "warnings": ours.warned.sum()})
    )
    table.loc["mean", "nll"] = mean_nll(table.nll)
    benchmark.publish("sampling_uci", table)
    target("mean NLL", table.nll["mean"], high=0.44)
    target("sets that cover 86% to 96%", table.coverage.between(0.86, 0.96).sum(), low=8)
    target("worst split's NLL less its set's", (table["worst nll"] - table.nll).max(), high=1)

    table = results[results["set"] == "2000 rows"].set_index("model")[["nll", "seconds"]]
    benchmark.publish("sampling_ngboost", table)
    target("time over NGBoost's", table.seconds["Langevin"] / table.seconds["NGBoost"], high=1)


if __name__ == "__main__":
    main()
