"""The default Langevin regressor on the UCI sets."""

from datasets import LARGE_UCI, SMALL_UCI
from harness import Benchmark, mean_nll, target

from sksva import LangevinMLPRegressor


def default(seed: int) -> LangevinMLPRegressor:
    """Return the default regressor."""
    return LangevinMLPRegressor(random_state=seed)


def main() -> None:
    """Measure, then compare with the targets."""
    benchmark = Benchmark("sampling", __doc__)
    benchmark.compare(
        {"Langevin": default}, dict.fromkeys(SMALL_UCI, 20) | dict.fromkeys(LARGE_UCI, 5)
    )

    ours = benchmark.frame().groupby("set")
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


if __name__ == "__main__":
    main()
