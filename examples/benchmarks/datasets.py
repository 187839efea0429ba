"""Loads benchmark data from a folder (see doc/benchmarks.rst), or without one from its source."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.model_selection import train_test_split
from sources import fetch

UCI = ("boston", "concrete", "energy", "kin8nm", "naval", "power", "protein", "wine", "yacht")
TEXT = (
    "20news_elec_vs_med",
    "20news_ibm_vs_mac",
    "ebp_20news_comp",
    "ebp_apparel_books",
    "ebp_reuters_i6",
    "ebp_reuters_i8",
)


class Split(NamedTuple):
    """Training and test rows."""

    X: Any
    X_test: Any
    y: np.ndarray
    y_test: np.ndarray


def n_uci_splits(name: str) -> int:
    """Return the number of standard splits of a UCI set."""
    return 5 if name == "protein" else 20


def read(folder: Path | None, name: str) -> tuple[Any, np.ndarray]:
    """Return all rows of a UCI or text set."""
    if folder is None:
        return fetch(name)
    if name in TEXT:
        file = np.load(folder / "text" / f"{name}.npz")
        parts = (file["data"], file["indices"], file["indptr"])
        return sparse.csr_matrix(parts, shape=tuple(file["shape"])), file["y"]
    file = np.load(folder / "uci" / f"{name}.npz")
    return file["X"], file["y"]


def load(folder: Path | None, name: str, split: int) -> Split:
    """Return a folder's standard UCI split, or else a seeded random split."""
    X, y = read(folder, name)
    if name in UCI and folder is not None:
        test = np.load(folder / "uci" / f"{name}.npz")["test_index"][split]
        return Split(np.delete(X, test, 0), X[test], np.delete(y, test), y[test])
    parts = train_test_split(
        X,
        y,
        test_size=0.1,
        stratify=None if name in UCI else y,
        random_state=split,
    )
    return Split(*parts)


def _images(name: str, n_train: int) -> Split:
    X, y = fetch(name)
    return Split(*np.split(X.astype(np.float32), [n_train]), *np.split(y, [n_train]))


def mnist(folder: Path | None) -> Split:
    """Return MNIST as flat rows in [0, 1]."""
    if folder is None:
        X, X_test, y, y_test = _images("mnist", 60_000)
        return Split(X / 255, X_test / 255, y, y_test)
    file = np.load(folder / "mnist.npz")
    X, X_test = (file[key].reshape(-1, 784) / np.float32(255) for key in ("X_train", "X_test"))
    return Split(X, X_test, file["y_train"], file["y_test"])


def cifar10(folder: Path | None, normalises: bool = True) -> Split:
    """Return CIFAR-10 as flat rows, perhaps after global contrast normalisation."""

    def part(*stems: str) -> tuple[np.ndarray, np.ndarray]:
        files = [np.load(folder / "cifar10" / f"{stem}.npz") for stem in stems]
        X = np.concatenate([file["X"] for file in files]).reshape(-1, 3072)
        return X.astype(np.float32), np.concatenate([file["y"] for file in files])

    if folder is None:
        data = _images("cifar10", 50_000)
    else:
        (X, y), (X_test, y_test) = part(*(f"train_{index}" for index in range(5))), part("test")
        data = Split(X, X_test, y, y_test)
    for X in data[:2] if normalises else ():
        X -= X.mean(axis=1, keepdims=True)
        X /= X.std(axis=1, keepdims=True)
    return data
