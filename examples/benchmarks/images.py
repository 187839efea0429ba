"""The default grown CNN, beside three plain convolutions with batch normalisation."""

from pathlib import Path

import numpy as np
import torch
from datasets import Split, cifar10, mnist
from harness import Benchmark, Scores, fit_and_score, target, timed
from sklearn.metrics import log_loss
from torch import nn

from sksva import GrowingCNNClassifier

N_PASSES, BATCH_SIZE, RATE = 12, 32, 5e-3


def load(folder: Path | None, name: str) -> Split:
    """Return all of MNIST, or 2,000 of CIFAR-10's test images and the 1,500 after them."""
    if name == "MNIST":
        X, X_test, y, y_test = mnist(folder)
        return Split(X.reshape(-1, 1, 28, 28), X_test.reshape(-1, 1, 28, 28), y, y_test)
    _, X, _, y = cifar10(folder, normalises=False)
    X = X.reshape(-1, 3, 32, 32)
    return Split(X[:2000], X[2000:3500], y[:2000], y[2000:3500])


def train(network: nn.Module, X: torch.Tensor, y: torch.Tensor) -> None:
    """Run AdamW on a one-cycle schedule."""
    optimiser = torch.optim.AdamW(network.parameters())
    n_steps = N_PASSES * len(y.split(BATCH_SIZE))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=n_steps)
    for _ in range(N_PASSES):
        for rows in torch.randperm(len(y)).split(BATCH_SIZE):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(X[rows]), y[rows]).backward()
            optimiser.step()
            schedule.step()


def plain(data: Split, seed: int) -> Scores:
    """Fit 16, 32 and 64 filters, each with batch normalisation and pooling, and dropout of 0.3."""
    torch.manual_seed(seed)
    layers: list[nn.Module] = []
    for inputs, filters in ((data.X.shape[1], 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(inputs, filters, 3, padding=1), nn.BatchNorm2d(filters)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
    network = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.3), nn.Linear(1024, 10))
    X, X_test = (torch.tensor((part - data.X.mean()) / data.X.std()) for part in data[:2])
    torch.optim.AdamW(network.parameters())  # which loads code, before the timing
    seconds = timed(train, network, X, torch.tensor(data.y).long())
    with torch.no_grad():
        chances = network.eval()(X_test).double().softmax(dim=1).numpy()
    accuracy = float(np.mean(chances.argmax(axis=1) == data.y_test))
    return {"accuracy": accuracy, "log_loss": log_loss(data.y_test, chances), "seconds": seconds}


def main() -> None:
    """Measure, then report."""
    benchmark = Benchmark("images", __doc__)

    def run(name: str, label: str, seed: int) -> Scores:
        data = load(benchmark.data, name)
        if label == "plain":
            return plain(data, seed)
        return fit_and_score(benchmark.place(GrowingCNNClassifier(random_state=seed)), data)

    for seed in range(2):
        for label in ("grown", "plain"):
            benchmark.measure("CIFAR-10", seed, label, run, "CIFAR-10", label, seed)
    benchmark.measure("MNIST", 0, "grown", run, "MNIST", "grown", 0)
    means = benchmark.frame().groupby(["set", "model"])[["accuracy", "log_loss", "seconds"]].mean()
    benchmark.publish("images", means.round({"accuracy": 3, "log_loss": 3, "seconds": 0}))
    ratios = means.loc["CIFAR-10", "grown"] / means.loc["CIFAR-10", "plain"]
    target("accuracy over the plain network's", ratios["accuracy"], low=1)
    target("time over the plain network's", ratios["seconds"], high=3)


if __name__ == "__main__":
    main()
