"""Table 2.1 of the thesis: a fixed network, a grown one, and one retrained at that size.

As there, each of five random splits is 60/20/20, settings are chosen on the validation
part, which then joins the training part, and growth starts from 5 units and adds one at
a time. Unlike there, the estimators scale the data themselves.
"""

from itertools import product

import pandas as pd
from datasets import Split, read
from harness import Benchmark, Scores, fit_and_score, target
from sklearn.model_selection import train_test_split

from sksva import BackpropMLPRegressor, GrowingMLPRegressor

THESIS = {
    "concrete": 7.660,
    "kin8nm": 0.087,
    "naval": 0.004,
    "power": 4.114,
    "protein": 4.511,
    "wine": 0.609,
}


def run(benchmark: Benchmark, name: str, seed: int) -> Scores:
    """Return one split's three columns."""
    test = Split(*train_test_split(*read(benchmark.data, name), test_size=0.2, random_state=seed))
    validation = Split(*train_test_split(test.X, test.y, test_size=0.25, random_state=seed))
    shared = {"likelihood": "gaussian", "error_bars": False, "random_state": seed}

    def tuned(models: list) -> Scores:
        best = min(models, key=lambda model: fit_and_score(model, validation)["rmse"])
        return fit_and_score(best, test)

    def fixed(units: int) -> Scores:
        return tuned(
            [BackpropMLPRegressor(hidden_layer_sizes=(units,), alpha=a, **shared) for a in (5, 20)]
        )

    growth = {
        "initial_layer_sizes": (5,),
        "growth_rule": "threshold",
        "growth_step": 1,
        "prune": False,
    }
    grown = tuned(
        [
            GrowingMLPRegressor(gamma=g, alpha=a, **growth, **shared)
            for g, a in product((1, 10), (5, 20))
        ]
    )
    return {
        "fixed": fixed(100 if name == "protein" else 50)["rmse"],
        "grown": grown["rmse"],
        "units": grown["units"],
        "retrained": fixed(grown["units"])["rmse"],
    }


def main() -> None:
    """Measure, then compare with the target."""
    benchmark = Benchmark("thesis_regression", __doc__)
    for name, seed in product(THESIS, range(5)):
        benchmark.measure(name, seed, "all", run, benchmark, name, seed)
    table = benchmark.frame().groupby("set")[["fixed", "grown", "units", "retrained"]].mean()
    table["thesis, grown"] = pd.Series(THESIS)
    benchmark.publish("thesis_regression", table)
    target("sets at or below the thesis", (table["grown"] <= table["thesis, grown"]).sum(), low=5)


if __name__ == "__main__":
    main()
