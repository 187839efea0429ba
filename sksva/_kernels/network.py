"""One forward and backward pass of a dense network: the twin of ``_network.passes``.

Activations are laid out (units, rows) above a row of ones, so that a layer with its
bias is one matrix product. ``problem`` is ``Objective.kernel_arguments``.
"""

from typing import Any

import numpy as np

from . import codes
from .callbacks import call_loss
from .compile import helper, kernel, with_views
from .memory import LINE, fetch_ahead
from .products import combine, compiled_panel_width, correlate, panel_width
from .special import ONE, TWO, ZERO, exp32, f32, uniform32

BLOCK = 128


@helper
def activate(code: int, values: np.ndarray, slopes: np.ndarray) -> None:
    """Apply an activation in place, and write its slopes."""
    if code == codes.RELU:
        for index in range(values.size):
            slope = ONE if values[index] > ZERO else ZERO
            slopes[index] = slope
            values[index] *= slope
    elif code == codes.SILU:
        for index in range(values.size):
            gate = ONE / (ONE + exp32(-values[index]))
            value = values[index] * gate
            slopes[index] = gate + value * (ONE - gate)
            values[index] = value
    elif code == codes.TANH:
        for index in range(values.size):
            value = TWO / (ONE + exp32(-TWO * values[index])) - ONE
            slopes[index] = ONE - value * value
            values[index] = value
    else:
        raise ValueError("The kernels have no activation with this code.")


@helper
def _drop(rate: float, key: Any, values: np.ndarray, slopes: np.ndarray) -> None:
    threshold, gain = f32(2 * rate - 1), f32(1 / (1 - rate))
    for index in range(values.size):
        factor = gain if uniform32(key, index) >= threshold else ZERO
        values[index] *= factor
        slopes[index] *= factor


def workspace(sizes: tuple[int, ...], n_target_columns: int, n_rows: int) -> np.ndarray:
    """Allocate activations, slopes, derivatives and targets for a batch."""
    length = max(sum(sizes) + len(sizes), n_target_columns + 1) * panel_width(n_rows)
    spare = np.empty(4 * length + LINE, np.float32)
    skip = -(spare.ctypes.data // 4) % LINE  # so that no vector straddles two cache lines
    return spare[skip : skip + 4 * length].reshape(4, length)


@with_views
def batch_gradient(
    problem: Any,
    weights: np.ndarray,
    rows: np.ndarray,
    factor: float,
    dropout: float,
    key: Any,
    work: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """Return ``factor`` times the rows' summed loss, and write its gradient."""
    X, y, row_weight, sizes, activation, likelihood, constants = problem
    n, n_layers, n_targets = compiled_panel_width(rows.size), sizes.size - 1, y.shape[1]
    values, slopes, deltas = work[0], work[1], work[2]
    inputs = values[: sizes[0] * n].reshape(sizes[0], n)
    targets = work[3][: n_targets * n].reshape(n_targets, n)
    weight = work[3][n_targets * n : (n_targets + 1) * n]
    for position in range(n):
        fetch_ahead(rows, position, X, X.shape[1], y, row_weight)
        # The last row fills the panel, with no weight.
        row = np.uint64(rows[min(position, rows.size - 1)])
        for column in range(X.shape[1]):
            inputs[column, position] = X[row, column]
        for column in range(n_targets):
            targets[column, position] = y[row, column]
        weight[position] = row_weight[row] * factor if position < rows.size else 0.0

    at = offset = 0  # where this layer's inputs and weights start
    for layer in range(n_layers):
        height, width = sizes[layer] + 1, sizes[layer + 1]
        after = at + height * n
        values[after - n : after] = ONE
        below, result = values[at:after].reshape(height, n), values[after : after + width * n]
        combine(weights[offset:], 1, width, below, result.reshape(width, n))
        if layer < n_layers - 1:
            slope = slopes[after : after + width * n]
            activate(activation, result, slope)
            if dropout > 0:
                _drop(dropout, np.uint32(key + layer * 0x632BE5AB), result, slope)
        at, offset = after, offset + height * width

    width = sizes[n_layers]
    outputs = values[at : at + width * n].reshape(width, n)
    by_outputs = deltas[at : at + width * n].reshape(width, n)
    noise, by_noise = weights[offset:], gradient[offset:]
    loss = call_loss(likelihood, (constants, outputs, targets, weight, noise, by_outputs, by_noise))

    for layer in range(n_layers - 1, -1, -1):
        height, width = sizes[layer] + 1, sizes[layer + 1]
        before, start = at - height * n, offset - height * width
        delta = deltas[at : at + width * n].reshape(width, n)
        by_matrix = gradient[start:offset].reshape(height, width)
        correlate(values[before:at].reshape(height, n), delta, by_matrix)
        if layer > 0:
            earlier, slope = deltas[before : at - n], slopes[before : at - n]
            combine(weights[start:], width, 1, delta, earlier.reshape(height - 1, n))
            for index in range(earlier.size):
                earlier[index] *= slope[index]
        at, offset = before, start
    return loss


@kernel
def summed_gradient(
    problem: Any,
    weights: np.ndarray,
    rows: np.ndarray,
    factor: float,
    work: np.ndarray,
    part: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """Do as ``batch_gradient`` for any number of rows, a cache-sized block at a time."""
    gradient[:] = ZERO
    loss = 0.0
    for start in range(0, rows.size, BLOCK):
        block = rows[start : start + BLOCK]
        loss += batch_gradient(problem, weights, block, factor, 0.0, np.uint32(0), work, part)
        for index in range(weights.size):
            gradient[index] += part[index]
    return loss
