"""A rough, honest estimate of the noise in a few rows, to keep a sampler from fitting it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from .._data.rows import Rows

RIDGES = np.geomspace(1e-6, 1, 7)  # as shares of the kernel's mean diagonal
SHRINKAGE = 0.05  # of a discriminant's covariance
WIDTHS = (0.25, 1.0, 4.0)  # of the Gaussian kernel, as shares of the mean squared distance


def plain_rows(data: Rows, trimmed: bool) -> Rows:
    """Return rows with finite targets, and if ``trimmed`` without the most extreme tenth."""
    if data.upper is not None:
        data = replace(data, y=np.where(np.isfinite(data.y), data.y, data.upper))
    if trimmed:
        order = np.argsort(np.abs(data.y).max(axis=1))
        data = data.take(np.sort(order[: len(data) - len(data) // 10]))
    return data


def _ridged(data: Rows) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    """Yield a ridge, and the eigenvalues and eigenvectors of a kernel matrix that has it."""
    X = data.X.astype(np.float64)
    gram = (X @ X.T).toarray() if sparse.issparse(X) else X @ X.T
    distances = np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram
    kernels = [np.exp(-distances / (width * distances.mean() + 1e-300)) for width in WIDTHS]
    for kernel in (gram + 1, *kernels):
        values, vectors = np.linalg.eigh(kernel)
        for ridge in np.multiply(RIDGES, values.mean()):
            yield ridge, values + ridge, vectors


def leave_one_out_error(data: Rows) -> float:
    """Return the least root mean square error of some kernel ridge regressions."""
    errors = []
    for _, values, vectors in _ridged(data):
        scaled = vectors / values
        residuals = scaled @ (vectors.T @ data.y) / (scaled * vectors).sum(axis=1)[:, None]
        errors.append(np.mean(residuals**2))
    return float(np.sqrt(min(errors)))


def likeliest_noise(data: Rows) -> float:
    """Return the noise of the same models as Gaussian processes, averaged by their evidence."""
    evidence, logs = [], []
    for ridge, values, vectors in _ridged(data):
        variance = np.mean((vectors.T @ data.y) ** 2 / values[:, None]) + 1e-300
        evidence.append(-np.log(variance * values).sum() / 2)
        logs.append(np.log(ridge * variance) / 2)
    return float(np.exp(special.softmax(evidence) @ logs))


def confusion(train: Rows, held: Rows) -> float:
    """Return a linear discriminant's error rate on held-out rows, over that of guessing."""
    X, (classes, y) = train.X.astype(np.float64), np.unique(train.y[:, 0], return_inverse=True)
    if X.shape[1] > len(X) or len(classes) < 2:
        return 1.0
    members = sparse.csr_array((np.ones(len(y)), (y, np.arange(len(y)))))
    shares = members.sum(axis=1) / len(y)
    means = members @ X / (len(y) * shares[:, None])
    scatter = (X - means[y]).T @ (X - means[y]) / len(y)
    scatter += (SHRINKAGE * scatter.diagonal().mean() + 1e-9) * np.eye(len(scatter))
    slopes = np.linalg.solve(scatter, means.T)
    scores = held.X @ slopes - (means.T * slopes).sum(axis=0) / 2 + np.log(shares)
    mistakes = np.sum(classes[scores.argmax(axis=1)] != held.y[:, 0]) + 1  # few rows prove little
    return float(mistakes / len(held) / (1 - shares @ shares))
