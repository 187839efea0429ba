"""Our defaults beside their peers, on the same splits: scores, times and memory."""

from importlib import import_module
from itertools import product
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import peers
from datasets import TABULAR, UCI, Split, read
from harness import (
    Benchmark,
    Scores,
    by_set,
    fit_and_score,
    geometric_mean,
    peak_megabytes,
    target,
    timed,
)

import sksva

OURS = {"PBP": "PBP", "grown": "GrowingMLP", "Langevin": "LangevinMLP"}
PROBABILISTIC = ("GP", "NGBoost", "bde")
MODELS = (*OURS, *PROBABILISTIC, "MLP", "boosting", "skorch")
QUICK = ("energy", "yacht", "ionosphere")
SMALL, N_SPLITS, N_SAMPLES = 2000, 3, 1000
BRIEF = 10  # seconds: on a small set, a shorter fit is timed as the best of three
COSTS = {"seconds": "fit", "predict seconds": "predict", "added MB": "memory"}


def feasible(model: str, name: str, n_rows: int) -> bool:
    """Tell whether a model fits a set in a quarter of an hour."""
    slow = model == "GP" or (model in PROBABILISTIC and name in TABULAR)
    return n_rows <= SMALL or not slow


def make(model: str, classifies: bool, seed: int, device: str) -> Any:
    """Return one of our defaults, or a peer."""
    if model in OURS:
        kind = getattr(sksva, OURS[model] + ("Classifier" if classifies else "Regressor"))
        return kind(random_state=seed, device=device)
    return (peers.classifier if classifies else peers.regressor)(model, seed, device)


def crps(draws: np.ndarray, y: np.ndarray) -> float:
    """Return the mean of E|Y - y| - E|Y - Y'| / 2, from draws shaped (rows, samples)."""
    halves = np.abs(draws - np.roll(draws, 1, axis=1)) / 2
    return float(np.mean(np.abs(draws - y[:, None]) - halves))


def run(name: str, classifies: bool, data: Split, seed: int, device: str) -> Scores:
    """Fit and score one model, in a process that has done nothing else."""
    if classifies:  # NGBoost needs class numbers
        labels = np.unique(data.y)
        data = data._replace(y=labels.searchsorted(data.y), y_test=labels.searchsorted(data.y_test))
    if name == "bde":  # it compiles anew at every fit, so only its libraries can be loaded
        import_module("bde")
        import_module("jax.numpy").zeros(1)
    else:
        few = slice(None, None, len(data.y) // 50)
        make(name, classifies, seed, device).fit(data.X[few], data.y[few])
    model, before = make(name, classifies, seed, device), peak_megabytes()
    scores, X = fit_and_score(model, data), data.X_test
    if classifies:
        scores["predict seconds"] = timed(model.predict_proba, X)
    else:
        scores["predict seconds"] = timed(model.predict, X, *[True] * ("nll" in scores))
    scores["added MB"] = peak_megabytes() - before
    if "nll" in scores:
        scores["crps"] = crps(model.predict_dist(X).sample(N_SAMPLES, 0), data.y_test)
    if seed == 0 and len(data.y) <= SMALL and scores["seconds"] < BRIEF:
        again = (timed(make(name, classifies, seed, device).fit, data.X, data.y) for _ in range(2))
        scores["seconds"] = min(scores["seconds"], *again)
    return scores


def draw(nll: pd.DataFrame, seconds: pd.DataFrame) -> Any:
    """Draw NLL against fit time, for each set."""
    nll = nll.mask(nll.sub(nll.min(axis=1), axis=0) > 10)  # a failure would flatten its panel
    figure, axes = plt.subplots(3, 3, figsize=(10, 8), layout="constrained")
    for ax, name in zip(axes.flat, nll.index, strict=False):
        for model in nll:
            point = seconds.loc[name, model], nll.loc[name, model]
            ax.plot(*point, "o" if model in OURS else "^", label=model, markersize=8)
        ax.set(xscale="log", xlim=(0.2, 1000), title=name)
    figure.supxlabel("Fit time (s)")
    figure.supylabel("Test NLL")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right")
    return figure


def report(benchmark: Benchmark) -> None:
    """Print the tables and the targets, and draw the figure."""
    results = benchmark.frame()

    def table(column: str) -> pd.DataFrame:
        chosen = results[results.split == 0] if column in COSTS else results
        means = by_set(chosen, column) if column in results else pd.DataFrame()
        rows = [name for name in (*UCI, *TABULAR) if name in means.index]
        return means.loc[rows, [model for model in MODELS if model in means]]

    for column in ("rmse", "nll", "crps", "coverage", "accuracy", *COSTS):
        benchmark.publish(f"compare_{COSTS.get(column, column)}", table(column))
    nll, loss = table("nll"), table("log_loss")
    seconds = table("seconds").reindex_like(nll)
    loss.loc["geometric mean"] = loss.apply(geometric_mean)
    benchmark.publish("compare_log_loss", loss)
    draw(nll, seconds).savefig(benchmark.options.results / "compare.png", dpi=90)
    if len(results.model.unique()) < len(MODELS):
        return

    ours = list(OURS)
    won = pd.DataFrame(index=nll.index)
    for peer in PROBABILISTIC:
        beats = nll[ours].le(nll[peer], axis=0) & seconds[ours].le(seconds[peer], axis=0)
        won[peer] = [", ".join(row.index[row]) or "none" for _, row in beats.iterrows()]
        won.loc[nll[peer].isna(), peer] = "not run"
    benchmark.publish("compare_won", won)
    if len(won) < len(UCI):
        return  # the targets are for all nine sets
    lost = (won == "none").any(axis=1) | (won["bde"] == "not run")
    target("sets on which every peer is matched in NLL and time", (~lost).sum(), low=7)
    target("PBP's total time over NGBoost's", seconds.PBP.sum() / seconds.NGBoost.sum(), high=0.2)
    target("PBP's largest time over NGBoost's", (seconds.PBP / seconds.NGBoost).max(), high=0.2)
    beside = nll.index.intersection(["boston", "concrete", "energy", "yacht"])
    target("Langevin's NLL less bde's", (nll.Langevin - nll.bde)[beside].mean(), high=0)
    times = seconds.loc[beside].sum()
    target("Langevin's time over bde's", times.Langevin / times.bde, high=0.2)
    means = loss.iloc[-1]
    for model in ("PBP", "grown"):
        target(f"{model}: log loss over the MLP's", means[model] / means.MLP, high=1)
    better = min(means.MLP, means.boosting)
    target("Langevin: log loss over the MLP's or boosting's", means.Langevin / better, high=1)


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("compare", __doc__, quick="one split of three small sets")
    quick, device = benchmark.options.quick, benchmark.options.device
    for split, name in product(range(1 if quick else N_SPLITS), QUICK if quick else UCI + TABULAR):
        n_rows, data = len(read(benchmark.data, name)[1]), benchmark.load(name, split)
        if n_rows > SMALL and split > (name in TABULAR):
            continue  # a large set's test rows vary little
        for model in MODELS:
            if feasible(model, name, n_rows):
                task = run, model, name in TABULAR, data, split, device
                benchmark.measure(name, split, model, benchmark.isolated, *task)
    report(benchmark)


if __name__ == "__main__":
    main()
