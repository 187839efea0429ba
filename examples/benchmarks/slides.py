"""The experiments of Ghosh, Delle Fave and Yedidia (2016): PBP beside EBP."""

from functools import partial
from itertools import product
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from datasets import TEXT, UCI, mnist, n_uci_splits
from harness import Benchmark, Scores, by_set, side_by_side, target

from sksva import EBPClassifier, EBPRegressor, HamiltonianMLPRegressor, PBPClassifier, PBPRegressor

MNIST_PASSES = 100
GRID = np.linspace(-6, 6, 121)[:, None]


def single(name: str, task: str, seed: int, **settings: Any) -> Any:
    """Return one filter that forgets nothing, as in the slides."""
    if name == "PBP":
        kind, settings = (
            PBPRegressor if task == "regress" else PBPClassifier,
            {"forgetting": 0} | settings,
        )
    else:
        kind = EBPRegressor if task == "regress" else EBPClassifier
    return kind(n_members=1, random_state=seed, **settings)


def digits(benchmark: Benchmark, name: str, settings: dict[str, Any]) -> Scores:
    """Train 400-400 on MNIST. The test rows are scored after each pass, and change no weight."""
    data = mnist(benchmark.data)
    model = single(
        name,
        "classify",
        0,
        hidden_layer_sizes=(400, 400),
        max_iter=MNIST_PASSES,
        scaling="none",
        **settings,
    )
    benchmark.place(model).fit(data.X, data.y, X_val=data.X_test, y_val=data.y_test)
    errors = np.round(100 * model.history_["validation_error"], 2).tolist()
    return {"final accuracy": 100 - errors[-1], "errors": errors}


def posterior(name: str) -> Scores:
    """Fit a sine with a gap, and return the mean and the epistemic std on a grid."""
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 4, 60) * rng.choice([-1, 1], 60)
    settings = {"hidden_layer_sizes": (20,), "likelihood": "gaussian", "scaling": "standard"}
    if name == "HMC":
        model = HamiltonianMLPRegressor(activation="relu", max_iter=400, random_state=0, **settings)
    else:
        model = single(name, "regress", 0, max_iter=40, **settings)
    dist = model.fit(x[:, None], np.sin(x) + rng.normal(0, 0.2, 60)).predict_dist(GRID)
    return {"mean": dist.mean().round(3).tolist(), "std": dist.std("epistemic").round(4).tolist()}


def report(benchmark: Benchmark) -> None:
    """Print the tables and draw the figure."""
    results = benchmark.frame()
    benchmark.publish(
        "slides_regression", side_by_side(results[results["set"].isin(UCI)], "rmse", "nll")
    )
    benchmark.publish("slides_text", by_set(results[results["set"].isin(TEXT)], "accuracy"))
    runs = results[results["set"] == "mnist"].set_index("model")
    accuracy = 100 - pd.DataFrame(runs["errors"].tolist(), runs.index)
    table = accuracy.iloc[:, [0, 9, -1]].rename(columns=lambda n: f"after pass {n + 1}")
    table = table.assign(best=accuracy.max(axis=1), **{"at pass": accuracy.idxmax(axis=1) + 1})
    benchmark.publish("slides_mnist", table)
    for name in ("PBP, stochastic", "PBP, forgetting, stochastic"):
        target(f"MNIST: {name}", runs.loc[name, "final accuracy"], low=98)

    figure, axes = plt.subplots(1, 4, figsize=(13, 3.2), layout="constrained")
    for label, errors in runs["errors"].items():
        axes[0].plot(range(1, len(errors) + 1), errors, label=label)
    axes[0].set(xlabel="Pass", ylabel="Test error (%)", title="MNIST", yscale="log")
    axes[0].legend(fontsize="small")
    fits = results[results["set"] == "sine"].set_index("model")
    exact_mean, exact_std = np.array(fits.loc["HMC", ["mean", "std"]].tolist())
    for ax, name in zip(axes[1:], ("HMC", "PBP", "EBP"), strict=True):
        mean, std = np.array(fits.loc[name, ["mean", "std"]].tolist())
        ax.plot(GRID, mean)
        ax.plot(GRID, np.sin(GRID), ":", color="black")
        ax.fill_between(GRID[:, 0], mean - 2 * std, mean + 2 * std, alpha=0.3)
        ax.set(title=f"{name}: mean and 2 epistemic std", ylim=(-4, 4))
        distance = np.hypot(mean - exact_mean, std - exact_std)
        fits.loc[name, "mean Wasserstein distance from HMC"] = distance.mean()
    benchmark.publish("slides_posterior", fits.drop("HMC").iloc[:, -1:])
    figure.savefig(benchmark.options.results / "slides.png", dpi=90)


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("slides", __doc__)
    for name in ("HMC", "PBP", "EBP"):
        benchmark.measure("sine", 0, name, posterior, name)
    for name, softmax in product(("PBP", "EBP", "PBP, forgetting"), ("stochastic", "log_bound")):
        settings = {"softmax": softmax} | ({"forgetting": 0.3} if "forgetting" in name else {})
        benchmark.measure("mnist", 0, f"{name}, {softmax}", digits, benchmark, name[:3], settings)
    for data in UCI:
        settings = {
            "hidden_layer_sizes": (100 if data == "protein" else 50,),
            "max_iter": 40,
            "scaling": "standard",
        }
        models = {name: partial(single, name, "regress", **settings) for name in ("PBP", "EBP")}
        benchmark.compare(models, {data: min(n_uci_splits(data), 10)})
    settings = {"hidden_layer_sizes": (120,), "max_iter": 10}
    models = {name: partial(single, name, "classify", **settings) for name in ("PBP", "EBP")}
    benchmark.compare(models, dict.fromkeys(TEXT, 10))
    report(benchmark)


if __name__ == "__main__":
    main()
