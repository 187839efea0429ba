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

TABLES = (
    "college",
    "deliveries",
    "flights",
    "quakes",
    "sacramento",
    "storms",
    "card",
    "churn",
    "email",
    "olive",
)
# For each family, the private names to replace.
SWITCHES: dict[str, dict[str, dict[str, Any]]] = {
    "PBP": {
        "the direct layer": {"_fit.prepared.Prepared.has_direct_layer": False},
        "the cells": {"_fit.after_network.Grids.draw": lambda *_: None},
        "the levels": {"_fit.inputs.find_keys": lambda *_: ()},
        "pairs": {"_fit.before_network.find_pairs": lambda *_: []},
        "the smooth block": {"_terms.blocks.SCALES": {}},
        "debiasing": {"_fit.debiasing.CROWDED": 1e-9},
        "levels' mean targets": {"_columns.level_means.LevelMeans.fit": lambda *_: None},
        "contrasts": {"_fit.inputs.add_contrasts": lambda *_: None},
        "warping": {"_columns.numbers.fit_warp": lambda *_: None},
        "its choice of likelihood": {"_likelihoods.shortlist.candidates": lambda own, *_: [own]},
        "the ring of folds": {"_fit.holdout.HoldOut._ring": lambda *_: None},
        "the piecewise-linear encoding": {"_fit.inputs.MIN_RAMP_ROWS": np.inf},
        "the trees' say in screening": {"_fit.inputs.RULE_SHARE": np.inf},
        "screening": {"_fit.trials.SCREENING": (1.0,)},
        "its choice of passes": {"_adf.defaults.PASS_SHARES": (1.0,)},
    },
    "Langevin": {"cooling": {"_mcmc.defaults.cooling": lambda *_: 1.0}},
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
            lines[f"{label} without {part}"] = geometric_mean(ratios), ratios.min(), ratios.max()
    table = pd.DataFrame.from_dict(lines, orient="index", columns=["mean", "least", "most"])
    benchmark.publish("ablation", table.rename_axis("model").round(3))


if __name__ == "__main__":
    main()
