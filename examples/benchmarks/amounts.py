"""Totals and accuracy on costs, claims and claim rates, beside a GLM and histogram boosting."""

from itertools import product
from typing import Any

import numpy as np
from datasets import Split
from harness import Benchmark, Scores, target
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import PoissonRegressor, TweedieRegressor
from sklearn.metrics import mean_poisson_deviance, mean_tweedie_deviance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import AMOUNTS, as_numbers, load_table

from sksva import GrowingMLPRegressor, LangevinMLPRegressor, PBPRegressor
from sksva.metrics import neg_crps_scorer

OURS = {"PBP": PBPRegressor, "Langevin": LangevinMLPRegressor, "grown": GrowingMLPRegressor}
POWER, N_ROWS, N_DRAWS = 1.5, 3000, 3


def policies(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.random.Generator]:
    """Return policies with their log-linear claim rates and sizes, and the generator."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2 * N_ROWS, 5))
    return X, 0.2 * np.exp(0.5 * X[:, 0] - 0.3 * X[:, 1]), 1000 * np.exp(0.4 * X[:, 2]), rng


def costs(name: str, seed: int) -> Split:
    """Return a real table, or compound Poisson-gamma costs."""
    if name in AMOUNTS:
        return as_numbers(load_table(name))
    X, rate, size, rng = policies(seed)
    return Split(*np.split(X, 2), *np.split(rng.gamma(2 * rng.poisson(rate), size / 2), 2))


def tweedie_crps(model: Any, data: Split, rng: np.random.Generator) -> float:
    """Score a peer's means as Tweedie laws, with the dispersion of its training residuals."""
    fitted, mean = model.predict(data.X), model.predict(data.X_test)[:, None]
    dispersion = np.mean((data.y - fitted) ** 2 / fitted**POWER)
    counts = rng.poisson(mean ** (2 - POWER) / (dispersion * (2 - POWER)), (len(mean), 1000))
    draws = rng.gamma(
        counts * (2 - POWER) / (POWER - 1), dispersion * (POWER - 1) * mean ** (POWER - 1)
    )
    return np.mean(np.abs(draws - data.y_test[:, None]) - np.abs(draws - np.roll(draws, 1, 1)) / 2)


def cost_scores(name: str, seed: int, label: str) -> Scores:
    """Fit a model to costs."""
    data = costs(name, seed)
    peers = {
        "Tweedie GLM": make_pipeline(
            StandardScaler(), TweedieRegressor(power=POWER, alpha=0.01, max_iter=1000)
        ),
        "boosting": HistGradientBoostingRegressor(
            loss="poisson", early_stopping=True, random_state=seed
        ),
    }
    model = (OURS[label](random_state=seed) if label in OURS else peers[label]).fit(data.X, data.y)
    mean, y = model.predict(data.X_test), data.y_test
    scores = {"total": mean.sum() / y.sum()}
    if label in OURS:
        scores |= {"CRPS": -neg_crps_scorer(model, data.X_test, y), "likelihood": model.likelihood_}
    else:
        scores["CRPS"] = tweedie_crps(model, data, np.random.default_rng(0))
    return scores | {"deviance": mean_tweedie_deviance(y, mean, power=POWER)}


def rate_scores(seed: int, label: str) -> Scores:
    """Fit claim counts with an exposure, and divide the errors by those of the true model's GLM."""
    X, rate, _, rng = policies(seed)
    years = rng.uniform(0.05, 1, len(X))
    y, old, new = rng.poisson(rate * years), slice(N_ROWS), slice(N_ROWS, None)
    ours = OURS[label](random_state=seed).fit(X[old], y[old], exposure=years[old])
    glm = PoissonRegressor(alpha=0).fit(X[old], (y / years)[old], years[old])
    rates = [model.predict(X[new]) for model in (ours, glm)]
    return {
        "deviance": np.divide(*(mean_poisson_deviance(y[new], r * years[new]) for r in rates)),
        "RMSE of the rate": np.divide(*(np.linalg.norm(r - rate[new]) for r in rates)),
    }


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("amounts", __doc__, needs_data=False)
    cases = [("medical_costs", 0), *product(["claims"], range(N_DRAWS))]
    for (name, seed), label in product(cases, [*OURS, "Tweedie GLM", "boosting"]):
        benchmark.measure(name, seed, label, cost_scores, name, seed, label)
    for seed, label in product(range(N_DRAWS), OURS):
        benchmark.measure("rates", seed, label, rate_scores, seed, label)

    results = benchmark.frame()
    means = results.groupby(["set", "model"]).mean(numeric_only=True)
    benchmark.publish(
        "amounts", means.loc[["claims", "medical_costs"], ["deviance", "CRPS", "total"]]
    )
    benchmark.publish("amounts_rates", means.loc["rates", ["deviance", "RMSE of the rate"]])
    for column in ("deviance", "RMSE of the rate"):
        target(f"{column} over the GLM's", means.loc["rates", column].max(), high=1.2)


if __name__ == "__main__":
    main()
