"""The choice of default dynamics: each at the same number of gradients.

Scores are on validation rows, carved from the training rows of the standard splits.
"""

from itertools import product

from datasets import Split, load
from harness import Benchmark, Scores, by_set, fit_and_score
from sklearn.model_selection import train_test_split

from sksva import LangevinMLPRegressor

DYNAMICS = ("underdamped", "microcanonical", "overdamped")


def run(benchmark: Benchmark, name: str, split: int, dynamics: str) -> Scores:
    """Fit two short chains."""
    data = load(benchmark.data, name, split)
    model = LangevinMLPRegressor(dynamics=dynamics, n_chains=2, max_iter=4000, random_state=split)
    return fit_and_score(
        benchmark.place(model),
        Split(*train_test_split(data.X, data.y, test_size=0.2, random_state=split)),
    )


def main() -> None:
    """Measure and print."""
    benchmark = Benchmark("dynamics", __doc__)
    for key in product(("boston", "concrete", "energy", "yacht"), range(2), DYNAMICS):
        benchmark.measure(*key, run, benchmark, *key)
    results = benchmark.frame()
    table = by_set(results, "nll")
    table.loc["mean"] = table.mean()
    table.loc["seconds"] = results.groupby("model").seconds.mean()
    benchmark.publish("dynamics", table)


if __name__ == "__main__":
    main()
