"""Fits of generated rows, on the ``--device``. Run it for a GPU, and for the CPU.

``--threads`` also sets ``n_jobs``. ``images.py`` takes a ``--device`` too.
"""

from typing import Any

import numpy as np
import torch
from harness import Benchmark, Scores, timed

import sksva
from sksva.metrics import neg_crps_scorer

SIZES, N_COLUMNS, N_TESTED = (10_000, 100_000, 1_000_000), 20, 20_000
FAMILIES = {
    "PBP": sksva.PBPRegressor,
    "Langevin": sksva.LangevinMLPRegressor,
    "grown": sksva.GrowingMLPRegressor,
}


def rows(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a sum of products, waves and steps, with so little noise that more rows still help."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (count, N_COLUMNS))
    a, b, c, d = np.split(X[:, :16], 4, axis=1)
    y = (np.sin(3 * a * b) + np.abs(c + d) * (a > 0)).sum(axis=1)
    return X, y + rng.normal(0, 0.3, count)


def run(family: Any, count: int, device: str, effort: float = 1) -> Scores:
    """Time one fit, after a short one that loads the code, and score it."""
    family(device=device, max_iter=8, random_state=0).fit(*rows(500, 0))
    model, (X, y) = family(device=device, effort=effort, random_state=0), rows(N_TESTED, 1)
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=torch.get_num_threads())
    seconds = timed(model.fit, *rows(count, 0))
    dist = model.predict_dist(X)
    return {
        "card": "" if device == "cpu" else torch.cuda.get_device_name(device),
        "seconds": seconds,
        "crps": -neg_crps_scorer(model, X, y),
        "rmse": float(np.sqrt(np.mean((dist.mean() - y) ** 2))),
        "coverage": float(np.mean(np.abs(dist.cdf(y) - 0.5) <= 0.45)),
    }


def main() -> None:
    """Measure, and report once both devices have been."""
    benchmark = Benchmark("gpu", __doc__, needs_data=False)
    device = benchmark.options.device
    for count in SIZES:
        for name, family in FAMILIES.items():
            benchmark.measure(str(count), int(device != "cpu"), name, run, family, count, device)
    effortful = FAMILIES["PBP"], SIZES[1], device, 10
    benchmark.measure(str(SIZES[1]), int(device != "cpu"), "PBP, effort=10", run, *effortful)
    results = benchmark.frame().astype({"set": int}).rename(columns={"set": "rows"})
    cpu, gpu = (results[results["split"] == n].set_index(["rows", "model"]) for n in (0, 1))
    table = gpu[["seconds"]].add_prefix("GPU ")
    table["speed-up"] = cpu["seconds"] / gpu["seconds"]
    table["CRPS over the CPU's"] = gpu["crps"] / cpu["crps"]
    table["90% coverage"] = gpu["coverage"]
    benchmark.publish("gpu", table.sort_index())


if __name__ == "__main__":
    main()
