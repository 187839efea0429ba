"""The time of an epoch: a small network beside scikit-learn, a wide one beside PyTorch."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from datasets import load, mnist
from harness import Benchmark, Scores, target, timed
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import scale

from sksva import BackpropMLPClassifier, BackpropMLPRegressor

PLAIN = {"error_bars": False, "scaling": "none", "random_state": 0}


def race(ours: Callable[[], object], peer: Callable[[], object], n_epochs: int) -> Scores:
    """Run both in turn, and return the median milliseconds of an epoch."""
    times = np.median([[timed(ours), timed(peer)] for _ in range(5)], axis=0)
    return dict(zip(("ours ms", "peer ms"), 1000 * times / n_epochs, strict=True))


def small(benchmark: Benchmark, batch_size: int) -> Scores:
    """Race at 8-50-1, on kin8nm, through ``fit``."""
    data = load(benchmark.data, "kin8nm", 0)
    X, y = scale(data.X), scale(data.y)
    shared = {"hidden_layer_sizes": (50,), "max_iter": 20, "batch_size": batch_size}
    ours = BackpropMLPRegressor(**shared, **PLAIN)
    peer = MLPRegressor(**shared, n_iter_no_change=20, random_state=0)
    return race(lambda: ours.fit(X, y), lambda: peer.fit(X, y), 20)


def bare_loop(X: np.ndarray, y: np.ndarray, sizes: tuple[int, ...], device: str) -> None:
    """Train for an epoch as a PyTorch tutorial would."""
    pairs = ((torch.nn.Linear(*pair), torch.nn.ReLU()) for pair in pairwise(sizes))
    network = torch.nn.Sequential(*[layer for pair in pairs for layer in pair][:-1]).to(device)
    optimiser = torch.optim.Adam(network.parameters())
    inputs, labels = (torch.tensor(X, device=device), torch.tensor(y, device=device).long())
    for rows in torch.randperm(len(X), device=device).split(128):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(network(inputs[rows]), labels[rows])
        loss.backward()
        optimiser.step()
    loss.item()


def wide(benchmark: Benchmark) -> Scores:
    """Race at 784-1024-1024-1024-10, on 10,000 rows of MNIST."""
    data, hidden = mnist(benchmark.data), (1024, 1024, 1024)
    X, y, device = data.X[:10_000], data.y[:10_000], benchmark.options.device
    ours = BackpropMLPClassifier(
        hidden_layer_sizes=hidden, max_iter=1, batch_size=128, device=device, **PLAIN
    )
    return race(lambda: ours.fit(X, y), lambda: bare_loop(X, y, (784, *hidden, 10), device), 1)


def main() -> None:
    """Measure, then compare with the targets."""
    benchmark = Benchmark("epoch_speed", __doc__)
    for size in (32, 200):
        benchmark.measure(f"8-50-1, batch {size}", 0, "MLPRegressor", small, benchmark, size)
    benchmark.measure("784-1024-1024-1024-10, batch 128", 0, "PyTorch loop", wide, benchmark)
    table = (
        benchmark.frame().drop(columns="split").rename(columns={"set": "network", "model": "peer"})
    )
    table["speed-up"] = table["peer ms"] / table["ours ms"]
    benchmark.publish("epoch_speed", table.set_index("network"))
    for _, row in table.iterrows():
        target(row["network"], row["speed-up"], low=3 if row["peer"] == "MLPRegressor" else 1 / 1.1)


if __name__ == "__main__":
    main()
