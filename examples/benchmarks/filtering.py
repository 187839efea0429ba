"""The default PBP estimators on regression, tables, text and counts, beside their peers."""

import multiprocessing
import resource
from pathlib import Path
from typing import Any

import numpy as np
import peers
from datasets import COUNTS, LARGE_UCI, SMALL_UCI, TABULAR, TEXT, UCI, Split, read
from harness import Benchmark, Scores, by_set, geometric_mean, mean_nll, target, warm_up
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


def fit_widest(folder: Path) -> Scores:
    """Fit all of the widest text set, and return this process's peak memory."""
    model = PBPClassifier(random_state=0).fit(*read(folder, "ebp_apparel_books"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # on Linux
    return {"peak GB": peak / 1e9, "members": model.n_members_}


def main() -> None:
    """Measure, then compare with the targets."""
    benchmark = Benchmark("filtering", __doc__)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        benchmark.measure("memory", 0, "PBP", pool.apply, fit_widest, [benchmark.data])
    warm_up(PBPRegressor())
    benchmark.compare(REGRESSOR | {"NGBoost": peers.ngboost}, dict.fromkeys(UCI, 1))
    benchmark.compare(REGRESSOR, dict.fromkeys(SMALL_UCI, 20) | dict.fromkeys(LARGE_UCI, 5))
    benchmark.compare(
        CLASSIFIER | {"MLPClassifier": peers.mlp_classifier}, dict.fromkeys(TABULAR, 3)
    )
    benchmark.compare(CLASSIFIER | LOGISTIC, dict.fromkeys(TEXT, 3))
    benchmark.compare(POISSON, dict.fromkeys(COUNTS, 2), deviance)

    results = benchmark.frame()
    uci = results[results["set"].isin(UCI)]
    table = uci[uci.model == "PBP"].groupby("set")[["rmse", "nll", "coverage"]].mean()
    target("lowest coverage", table.coverage.min(), low=0.86)
    target("highest coverage", table.coverage.max(), high=0.96)
    target("mean NLL", mean := mean_nll(table.nll), high=0.6)
    seconds = by_set(uci[uci.split == 0], "seconds")
    target("largest time over NGBoost's", (seconds["PBP"] / seconds["NGBoost"]).max(), high=0.2)
    table = table.join(seconds.add_suffix(": seconds"))
    table.loc["mean", "nll"] = mean
    benchmark.publish("filtering_uci", table)

    table = by_set(results[results["set"].isin(TABULAR)], "log_loss")
    table.loc["geometric mean"] = loss = table.apply(geometric_mean)
    benchmark.publish("filtering_classes", table)
    target("log loss over MLPClassifier's", loss["PBP"] / loss["MLPClassifier"], high=1)

    benchmark.publish(
        "filtering_text", table := by_set(results[results["set"].isin(TEXT)], "accuracy")
    )
    target("worst accuracy less logistic's", (table["PBP"] - table["logistic"]).min(), low=-0.01)
    benchmark.publish("filtering_counts", table := by_set(results, "deviance"))
    target("worst deviance over the MLP's", (table["PBP"] / table["MLPRegressor"]).max(), high=1)
    table = results[results["set"] == "memory"].set_index("model")[["peak GB", "members"]]
    benchmark.publish("filtering_memory", table)
    target("peak GB on the widest text set", table["peak GB"].max(), high=2)


if __name__ == "__main__":
    main()
