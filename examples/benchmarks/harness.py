"""What the benchmark scripts share: options, scores, and resumable results."""

import argparse
import json
import multiprocessing
import re
import textwrap
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from datasets import Split, load
from scipy import stats
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sources import NoSourceError
from threadpoolctl import threadpool_limits

Scores = dict[str, Any]
RESULTS, MANUAL = Path(__file__).parent / "results", Path(__file__).parents[2] / "doc"


def write_table(name: str, text: str) -> None:
    """Replace the rows of the manual's ``csv-table`` that has this ``:name:``."""
    pattern = re.compile(rf"(   :name: {name}\n   :header-rows: 1\n\n)(?:   .*\n)*")
    for page in MANUAL.glob("*.rst"):
        if found := pattern.search(old := page.read_text()):
            page.write_text(old[: found.end(1)] + textwrap.indent(text, "   ") + old[found.end() :])


class Benchmark:
    """One script's options and saved measurements.

    Each measurement is appended to a JSON Lines file as it ends, and is skipped
    when the script runs again. Delete the file, or pass ``--results``, to start anew.
    """

    def __init__(
        self, name: str, description: str | None, needs_data: bool = True, **flags: str
    ) -> None:
        parser = argparse.ArgumentParser(description=description)
        if needs_data:
            parser.add_argument(
                "data", type=Path, nargs="?", help="a local data folder, in place of downloads"
            )
        parser.add_argument("--results", type=Path, default=RESULTS)
        parser.add_argument("--sets", nargs="*", help="measure only these data sets")
        parser.add_argument("--models", nargs="*", help="measure only these models")
        parser.add_argument("--device", default="cpu")
        parser.add_argument("--threads", type=int, default=1)
        parser.add_argument("--splits", type=int, nargs="*", help="measure only these splits")
        parser.add_argument(
            "--untimed", action="store_true", help="save no times: the machine is busy"
        )
        parser.add_argument(
            "--validation",
            action="store_true",
            help="score on a fifth of the training rows, as when choosing settings",
        )
        for flag, text in flags.items():
            parser.add_argument(f"--{flag}", action="store_true", help=text)
        self.options = parser.parse_args()
        self.data: Path | None = getattr(self.options, "data", None)
        self.options.results.mkdir(parents=True, exist_ok=True)
        self.path: Path = self.options.results / f"{name}.jsonl"
        self.path.touch()
        _use_threads(self.options.threads)

    def records(self) -> list[Scores]:
        """Return the saved measurements."""
        return [json.loads(line) for line in self.path.read_text().splitlines()]

    def frame(self) -> pd.DataFrame:
        """Return the saved measurements as a table."""
        return pd.DataFrame(self.records())

    def measure(
        self, name: str, split: int, model: str, run: Callable[..., Scores], *args: Any
    ) -> None:
        """Save ``run(*args)`` under a key, unless it is there or not asked for."""
        key = {"set": name, "split": split, "model": model}
        for label, value in key.items():
            chosen = getattr(self.options, f"{label}s")
            if chosen is not None and value not in chosen:
                return
        if any(key.items() <= record.items() for record in self.records()):
            return
        try:
            measured = run(*args)
        except NoSourceError as error:
            print("skipped:", error)
            return
        scores = {
            label: float(f"{value:.5g}") if isinstance(value, float) else value
            for label, value in measured.items()
            if not (self.options.untimed and label.endswith("seconds"))
        }
        line = json.dumps(key | scores)
        with self.path.open("a") as file:
            print(line, file=file)
        print(line[:200], flush=True)

    def isolated(self, run: Callable[..., Scores], *args: Any) -> Scores:
        """Return ``run(*args)`` from a process of its own, so that its peak memory is too."""
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["sksva", "pandas"])
        with ProcessPoolExecutor(1, context, _use_threads, (self.options.threads,)) as pool:
            return pool.submit(run, *args).result()

    def load(self, name: str, split: int) -> Split:
        """Return a split, or with ``--validation`` a split of its training rows."""
        data = load(self.data, name, split)
        if not self.options.validation:
            return data
        return Split(*train_test_split(data.X, data.y, test_size=0.2, random_state=split))

    def compare(
        self,
        models: Mapping[str, Callable[[int], Any]],
        splits: Mapping[str, int],
        score: Callable[[Any, Split], Scores] | None = None,
    ) -> None:
        """Fit and score ``models[name](seed)`` on the first splits of each set."""

        def run(make: Callable[[int], Any], name: str, split: int) -> Scores:
            model = self.place(make(split))
            return fit_and_score(model, self.load(name, split), score)

        for name, count in splits.items():
            for split in range(count):
                for label, make in models.items():
                    self.measure(name, split, label, run, make, name, split)

    def place(self, model: Any) -> Any:
        """Put a model that has a ``device`` parameter on the chosen device."""
        if hasattr(model, "device"):
            model.set_params(device=self.options.device)
        return model

    def publish(self, name: str, table: pd.DataFrame) -> None:
        """Print a summary, and write it into the manual if it is of the manual's own results."""
        shown = table.map(lambda v: readable(v) if isinstance(v, float) else v)
        if self.options.results == RESULTS:
            write_table(name, shown.to_csv())
        print(f"\n{name}\n{shown.to_string()}")


def readable(value: float) -> str:
    """Format a figure with four significant digits, and a missing one as blank."""
    if np.isnan(value):
        return ""
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def target(claim: str, value: float, low: float = -np.inf, high: float = np.inf) -> None:
    """Print whether a measured figure is within its target."""
    verdict = "met   " if low <= value <= high else "MISSED"
    print(f"{verdict} {claim}: {value:.4g} (target {low:g} to {high:g})")


def timed(action: Callable[..., Any], *args: Any) -> float:
    """Return the seconds that a call takes."""
    start = time.perf_counter()
    action(*args)
    return time.perf_counter() - start


def peak_megabytes() -> float:
    """Return the most memory that this process has held. ``getrusage`` would count its parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def _use_threads(threads: int) -> None:
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn")
    torch.set_num_threads(threads)
    threadpool_limits(threads)


def warm_up(*models: Any) -> None:
    """Fit models on a few rows, so that no later time includes loading their code."""
    X = np.random.default_rng(0).normal(size=(100, 3))
    for model in models:
        model.fit(X, X[:, 0])


def fit_and_score(
    model: Any, data: Split, score: Callable[[Any, Split], Scores] | None = None
) -> Scores:
    """Fit a model and return its test scores and fit time."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        seconds = timed(model.fit, data.X, data.y)
    score = score or (class_scores if is_classifier(model) else regression_scores)
    scores = score(model, data) | {"seconds": seconds}
    fitted = getattr(model, "best_estimator_", model)
    if hasattr(fitted, "hidden_layer_sizes_"):
        scores["units"] = int(sum(fitted.hidden_layer_sizes_))
    if hasattr(fitted, "diagnostics_"):
        scores["warned"] = any(item.category is ConvergenceWarning for item in caught)
    return scores


def class_scores(model: Any, data: Split) -> Scores:
    """Return accuracy and log loss."""
    probabilities = model.predict_proba(data.X_test)
    guesses = model.classes_[probabilities.argmax(axis=1)]
    return {
        "accuracy": float(np.mean(guesses == data.y_test)),
        "log_loss": float(log_loss(data.y_test, probabilities, labels=model.classes_)),
    }


def regression_scores(model: Any, data: Split) -> Scores:
    """Return RMSE, and NLL and 90% coverage where the model has a distribution."""
    X, y = data.X_test, data.y_test
    scores = {"rmse": float(np.sqrt(np.mean((model.predict(X) - y) ** 2)))}
    if not (hasattr(model, "predict_dist") and getattr(model, "error_bars", True)):
        return scores
    dist = model.predict_dist(X)
    covered = np.abs(dist.cdf(y) - 0.5) <= 0.45
    return scores | {"nll": float(-dist.log_prob(y).mean()), "coverage": float(covered.mean())}


def by_set(frame: pd.DataFrame, column: str) -> pd.DataFrame:
    """Average a score over splits: one row per set, one column per model."""
    return frame.pivot_table(column, "set", "model")


def as_range(values: pd.Series) -> str:
    """Format the least and the most of some figures, or one if they round alike."""
    ends = (f"{end:.2f}" for end in (values.min(), values.max()) if not np.isnan(end))
    return " to ".join(dict.fromkeys(ends))


def side_by_side(frame: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Average several scores over splits, with a column for each model and score."""
    tables = [by_set(frame, column).add_suffix(f": {column}") for column in columns]
    return pd.concat(tables, axis=1)


def geometric_mean(values: Iterable[float]) -> float:
    """Return the geometric mean."""
    return float(stats.gmean(list(values)))
