"""The default Langevin estimators, beside bde, NGBoost and scikit-learn."""

import peers
from datasets import LARGE_UCI, SMALL_UCI, TABULAR, UCI, Split, load
from harness import (
    Benchmark,
    Scores,
    by_set,
    fit_and_score,
    geometric_mean,
    mean_nll,
    side_by_side,
    target,
    warm_up,
)
from sklearn.ensemble import HistGradientBoostingClassifier

from sksva import LangevinMLPClassifier, LangevinMLPRegressor

BESIDE_BDE = ["boston", "concrete", "energy", "yacht"]
CLASSIFIERS = {
    "Langevin": lambda seed: LangevinMLPClassifier(random_state=seed),
    "MLPClassifier": peers.mlp_classifier,
    "boosting": lambda seed: HistGradientBoostingClassifier(random_state=seed),
}


def default(seed: int) -> LangevinMLPRegressor:
    """Return the default regressor."""
    return LangevinMLPRegressor(random_state=seed)


def longer(seed: int) -> LangevinMLPRegressor:
    """Return a regressor with four times the chains, which still takes less than bde."""
    return LangevinMLPRegressor(n_chains=16, random_state=seed)


def on_2000_rows(benchmark: Benchmark, model: object) -> Scores:
    """Fit on the first 2,000 training rows of kin8nm."""
    X, X_test, y, y_test = load(benchmark.data, "kin8nm", 0)
    return fit_and_score(model, Split(X[:2000], X_test, y[:2000], y_test))


def main() -> None:
    """Measure, then compare with the targets."""
    benchmark = Benchmark("sampling", __doc__)
    warm_up(default(0))
    rivals = {"Langevin": default, "Langevin, 16 chains": longer, "bde": peers.BDE}
    benchmark.compare(rivals, dict.fromkeys(BESIDE_BDE, 5))
    for name, make in (("Langevin", default), ("NGBoost", peers.ngboost)):
        benchmark.measure("2000 rows", 0, name, on_2000_rows, benchmark, benchmark.place(make(0)))
    benchmark.compare(
        {"Langevin": default}, dict.fromkeys(SMALL_UCI, 20) | dict.fromkeys(LARGE_UCI, 5)
    )
    benchmark.compare(CLASSIFIERS, dict.fromkeys(TABULAR, 2))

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

    beside = results[results["set"].isin(BESIDE_BDE) & (results.split < 5)]
    table = side_by_side(beside, "nll", "seconds")
    table.loc["mean"] = table.mean()
    benchmark.publish("sampling_bde", table)
    nll, seconds = by_set(beside, "nll").mean(), by_set(beside, "seconds").mean()
    for name, gap, share in (("Langevin", 0.1, 0.2), ("Langevin, 16 chains", 0, 1)):
        target(f"{name}: NLL less bde's", nll[name] - nll["bde"], high=gap)
        target(f"{name}: time over bde's", seconds[name] / seconds["bde"], high=share)

    table = results[results["set"] == "2000 rows"].set_index("model")[["nll", "seconds"]]
    benchmark.publish("sampling_ngboost", table)
    target("time over NGBoost's", table.seconds["Langevin"] / table.seconds["NGBoost"], high=1)

    table = by_set(results[results["set"].isin(TABULAR)], "log_loss")
    table.loc["geometric mean"] = loss = table.apply(geometric_mean)
    benchmark.publish("sampling_classes", table)
    target(
        "log loss over the better peer's", loss["Langevin"] / loss.drop("Langevin").min(), high=1
    )


if __name__ == "__main__":
    main()
