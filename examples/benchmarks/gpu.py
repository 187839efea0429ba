"""A GPU beside the CPU of the same machine, for each family at several widths."""

from functools import partial
from typing import Any

import numpy as np
import torch
from harness import Benchmark, Scores, timed

from sksva import BackpropMLPRegressor, LangevinMLPRegressor, PBPRegressor

N_ROWS, N_COLUMNS, BATCH_SIZE = 12_800, 90, 128
WIDTHS = (32, 128, 256, 512, 1024)
FAMILIES = {
    "backprop": partial(BackpropMLPRegressor, max_iter=5, error_bars=False, batch_size=BATCH_SIZE),
    "Langevin": partial(
        LangevinMLPRegressor, max_iter=200, n_warmup=4, max_draws=4, batch_size=BATCH_SIZE
    ),
    # Each device takes its own form of the filter: row by row, or in batches.
    "PBP": partial(PBPRegressor, max_iter=3, n_members=1, likelihood="gaussian"),
}


def race(family: Any, width: int, device: str) -> Scores:
    """Time the same fit on the CPU and on the device."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N_ROWS, N_COLUMNS), np.float32)
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.3, N_ROWS)
    scores: Scores = {"card": torch.cuda.get_device_name(device)}
    for label, place in (("CPU seconds", "cpu"), ("GPU seconds", device)):
        model = family(
            hidden_layer_sizes=(width, width), scaling="standard", device=place, random_state=0
        )
        if width == WIDTHS[0]:  # compile, and load the device's code
            model.fit(X, y)
        scores[label] = timed(model.fit, X, y)
    return scores


def main() -> None:
    """Measure and print."""
    benchmark = Benchmark("gpu", __doc__, needs_data=False)
    device = benchmark.options.device
    if device == "cpu":
        raise SystemExit("Name a GPU, as with --device cuda.")
    for name, family in FAMILIES.items():
        for width in WIDTHS:
            benchmark.measure(f"{width}-{width}", 0, name, race, family, width, device)
    results = benchmark.frame().rename(columns={"set": "hidden layers"})
    results["speed-up"] = results["CPU seconds"] / results["GPU seconds"]
    benchmark.publish("gpu", results.pivot_table("speed-up", "hidden layers", "model", sort=False))


if __name__ == "__main__":
    main()
