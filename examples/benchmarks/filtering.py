"""The default PBP estimators on the UCI sets, and beside their peers on text and counts."""

from pathlib import Path
from typing import Any

import numpy as np
import peers
from datasets import COUNTS, LARGE_UCI, SMALL_UCI, TEXT, UCI, Split, read
from harness import Benchmark, Scores, by_set, mean_nll, peak_megabytes, target
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mean_poisson_deviance

from sksva import PBPClassifier, PBPRegressor

REGRESSOR = {"PBP": lambda seed: PBPRegressor(random_state=seed)}
CLASSIFIER = {"PBP": lambda seed: PBPClassifier(random_state=seed)}
LOGISTIC = {"logistic": lambda seed: LogisticRegression(max_iter=1000)}
POISSON = {
    "PBP": lambda seed: PBPRegressor(likelihood="poisson", random_state=seed),
    "MLPRegressor": peers.poisson_mlp,
}


def deviance(model: Any, data: Split) -> Scores:
    """Return the mean Poisson deviance."""
    return {
        "deviance": mean_poisson_deviance(
            data.y_test, np.maximum(model.predict(data.X_test), 1e-12)
        )
    }


def fit_widest(folder: Path | None) -> Scores:
    """Fit all of the widest text set, and return this process's peak memory."""
    model = PBPClassifier(random_state=0).fit(*read(folder, "ebp_apparel_books"))
    return {"peak GB": peak_megabytes() / 1000, "members": model.n_members_}


def main() -> None:
    """Measure, then compare with the targets."""
    benchmark = Benchmark("filtering", __doc__)
    benchmark.measure("memory", 0, "PBP", benchmark.isolated, fit_widest, benchmark.data)
    benchmark.compare(REGRESSOR, dict.fromkeys(SMALL_UCI, 20) | dict.fromkeys(LARGE_UCI, 5))
    benchmark.compare(CLASSIFIER | LOGISTIC, dict.fromkeys(TEXT, 10))
    benchmark.compare(POISSON, dict.fromkeys(COUNTS, 2), deviance)

    results = benchmark.frame()
    uci = results[results["set"].isin(UCI)]
    table = uci[uci.model == "PBP"].groupby("set")[["rmse", "nll", "coverage"]].mean()
    target("lowest coverage", table.coverage.min(), low=0.86)
    target("highest coverage", table.coverage.max(), high=0.96)
    target("mean NLL", mean := mean_nll(table.nll), high=0.6)
    table.loc["mean", "nll"] = mean
    benchmark.publish("filtering_uci", table)

    benchmark.publish(
        "filtering_text", table := by_set(results[results["set"].isin(TEXT)], "accuracy")
    )
    target("worst accuracy less logistic's", (table["PBP"] - table["logistic"]).min(), low=-0.01)
    benchmark.publish("filtering_counts", table := by_set(results, "deviance"))
    target("worst deviance over the MLP's", (table["PBP"] / table["MLPRegressor"]).max(), high=1)
    table = results[results["set"] == "memory"].set_index("model").filter(["peak GB", "members"])
    benchmark.publish("filtering_memory", table)
    target("peak GB on the widest text set", max(table.get("peak GB", [np.nan])), high=2)


if __name__ == "__main__":
    main()
