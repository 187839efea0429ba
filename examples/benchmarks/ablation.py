"""Switches off one part of the default fit at a time, and scores it on validation rows."""

import contextlib
import warnings
from itertools import product
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from harness import Benchmark, Scores, by_set, geometric_mean
from real_tables import run
from tables import AMOUNTS, CLASSES

from sksva._terms.weighing import WeightPrior

TABLES = (*AMOUNTS, *CLASSES)


def nothing_overlooked(x: np.ndarray, _: np.ndarray) -> np.ndarray:
    """Stand in for the test of the inputs against a Gaussian process's residuals."""
    return np.zeros(x.shape[1], bool)


# For each family, the private names to replace.
SWITCHES: dict[str, dict[str, dict[str, Any]]] = {
    "PBP": {
        "the direct layer": {"_fit.prepared.Prepared.has_direct_layer": False},
        "the trees' share": {"_fit.after_network.RIVAL_SHARE": WeightPrior(0, 1, 1e-9)},
        "the levels": {"_fit.inputs.find_keys": lambda *_: ()},
        "pairs": {"_fit.before_network.find_pairs": lambda *_: []},
        "the smooth block": {"_fit.before_network.SCALES": {}},
        "debiasing": {"_fit.debiasing.CROWDED": 1e-9},
        "levels' mean targets": {"_columns.level_means.LevelMeans.fit": lambda *_: None},
        "contrasts": {"_fit.inputs.add_contrasts": lambda *_: None},
        "warping": {"_columns.numbers.fit_warp": lambda *_: None},
        "its choice of likelihood": {"_likelihoods.shortlist.candidates": lambda own, *_: [own]},
        "the piecewise-linear encoding": {"_columns.encoder.Encoder.ramps": lambda *_: None},
        "screening": {"_fit.trials.SCREENING": (1.0,)},
        "the residuals' say in relevance": {"_fit.relevance._overlooked": nothing_overlooked},
        "products in relevance": {"_fit.relevance._pair_shares": lambda *_: 0},
        "fewer passes on noisy targets": {"_adf.defaults.NOISY_SHARE": 1},
        "priors learned for each input": {"_adf.members.FREE_PASSES": np.inf},
    },
    "grown": {"a larger penalty on noisy targets": {"_backprop.defaults.NOISE_LASSO": 0}},
    "Langevin": {
        "cooling": {"_mcmc.defaults.cooling": lambda *_: 1.0},
        "short first steps": {"_mcmc.chains.FIRST_STEP_SHARE": 1.0},
    },
}


def without(name: str, label: str, patches: dict[str, Any]) -> Scores:
    """Fit with some names replaced."""
    with contextlib.ExitStack() as stack:
        for target, value in patches.items():
            stack.enter_context(mock.patch(f"sksva.{target}", value))
        return {"loss": run(name, label, True)["loss"]}


def main() -> None:
    """Measure, then report."""
    benchmark, lines = Benchmark("ablation", __doc__, needs_data=False), {}
    warnings.simplefilter("ignore")
    for label, switches in SWITCHES.items():
        for (part, patches), name in product(({"nothing": {}} | switches).items(), TABLES):
            benchmark.measure(name, 0, f"{label} without {part}", without, name, label, patches)
        losses = by_set(benchmark.frame(), "loss")
        for part in switches:
            if f"{label} without {part}" not in losses:
                continue
            ratios = losses[f"{label} without {part}"] / losses[f"{label} without nothing"]
            lines[f"{label} without {part}"] = (
                geometric_mean(ratios),
                ratios.max(),
                (ratios > 1.05).sum(),
            )
    table = pd.DataFrame.from_dict(
        lines, orient="index", columns=["mean", "most", "tables over 1.05"]
    )
    benchmark.publish("ablation", table.rename_axis("model").round(3))


if __name__ == "__main__":
    main()
