"""A rough, honest estimate of the noise in a few rows, to keep a sampler from fitting it."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._data.rows import Rows

RIDGES = np.geomspace(1e-6, 1, 7)  # as shares of the kernel's mean diagonal
WIDTHS = (0.25, 1.0, 4.0)  # of the Gaussian kernel, as shares of the mean squared distance


def leave_one_out_error(data: Rows, trimmed: bool = False) -> float:
    """Return the least root mean square error of some kernel ridge regressions.

    If ``trimmed``, the tenth of the rows with the most extreme targets is left out.
    """
    if data.upper is not None:
        data = replace(data, y=np.where(np.isfinite(data.y), data.y, data.upper))
    if trimmed:
        order = np.argsort(np.abs(data.y).max(axis=1))
        data = data.take(np.sort(order[: len(data) - len(data) // 10]))
    X = data.X.astype(np.float64)
    gram = (X @ X.T).toarray() if sparse.issparse(X) else X @ X.T
    distances = np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram
    kernels = [np.exp(-distances / (width * distances.mean() + 1e-300)) for width in WIDTHS]
    errors = []
    for kernel in (gram + 1, *kernels):
        values, vectors = np.linalg.eigh(kernel)
        for ridge in RIDGES:
            scaled = vectors / (values + ridge * values.mean())
            residuals = scaled @ (vectors.T @ data.y) / (scaled * vectors).sum(axis=1)[:, None]
            errors.append(np.mean(residuals**2))
    return float(np.sqrt(min(errors)))
