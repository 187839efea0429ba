"""Assumed density filtering, one row at a time: the twin of ``_adf.batched``.

The first layer is laid out (inputs, units), so that a zero input costs nothing. Later
layers are (units, inputs), so that even a single output gives a long inner loop. The
inner dimension is padded with weights of zero mean and variance, which never change.
Offsets are unsigned, because a possibly negative index costs a check.
"""

from typing import Any

import numpy as np

from .callbacks import call_tilt
from .compile import inline, kernel
from .lanes import WIDTH, load, store, total, where_between, zeros
from .memory import fetch_ahead
from .special import HALF, ONE, TWO, ZERO, clip, f32, normal_tail32

u64 = np.uint64
TINY = f32(1e-20)
STEP = u64(WIDTH)


def padded(n_units: int) -> int:
    """Return the room that a layer's units and the next layer's bias take."""
    return (n_units // WIDTH + 1) * WIDTH


_padded = inline(padded)


def workspace(sizes: np.ndarray, n_samples: int) -> tuple[np.ndarray, ...]:
    """Allocate the scratch space of ``filter_rows``."""
    return (
        np.zeros((8, sum(padded(size) for size in sizes[1:])), np.float32),
        np.zeros((4, sizes[-1])),
        np.zeros((2, 32)),
        np.zeros((sizes[-1] + 3, n_samples), np.float32),
        np.empty(sizes[0] + 1, np.uint64),  # where non-zero inputs' weights start
        np.empty(sizes[0] + 1, np.float32),
    )


@inline
def activate_moments(
    means: np.ndarray, variances: np.ndarray, jacobian: Any, at: Any, count: Any, sign: bool
) -> None:
    """Turn units' input moments into their output moments, and keep the Jacobian."""
    for unit in range(at, at + count):
        mean, variance = means[unit], variances[unit] + TINY
        inverse = ONE / np.sqrt(variance)
        ratio = mean * inverse
        density, tail = normal_tail32(ratio)
        above = ONE - tail if ratio > ZERO else tail
        below = tail if ratio > ZERO else ONE - tail
        if sign:
            means[unit] = above - below
            variances[unit] = f32(4) * above * below
            jacobian[0][unit] = TWO * density * inverse
        else:
            moment = mean * above + variance * inverse * density
            share = above - density * density
            share += ratio * (ratio * above * below + density * (below - above))
            means[unit] = moment
            variances[unit] = variance * share if share > ZERO else ZERO
            jacobian[0][unit] = above
            jacobian[1][unit] = TWO * moment * below
            jacobian[2][unit] = HALF * density * inverse
            jacobian[3][unit] = above - moment * density * inverse


@inline
def _update(
    means: np.ndarray, variances: np.ndarray, at: Any, by_m: Any, by_v: Any, learn: Any
) -> None:
    """Apply the filter's rule to the weights whose new variance is valid."""
    m, v = load(means, at), load(variances, at)
    move = v * by_m
    new = v - learn * (move * move - TWO * v * v * by_v)
    # Choosing between m + move and m would compile to a masked store, which is slow.
    store(means, at, m + where_between(TINY, new, np.inf, move, ZERO))
    store(variances, at, where_between(TINY, new, np.inf, new, v))


@kernel
def filter_rows(
    inputs: Any,
    y: np.ndarray,
    row_weight: np.ndarray,
    rows: np.ndarray,
    sizes: np.ndarray,
    gains: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    noise: np.ndarray,
    likelihood: int,
    constants: np.ndarray,
    draws: np.ndarray,
    noise_share: float,
    sign: bool,
    learn_variances: bool,
    scratch: Any,
) -> float:
    """Update the weights and the noise in place, and return the weighted sum of ln Z.

    ``inputs`` is (values, columns, row starts) as in a CSR matrix. A dense matrix
    leaves the last two empty. ``likelihood`` is the address of its tilt, and ``scratch``
    comes from ``workspace``.
    """
    values, columns, starts = inputs
    dense = starts.size == 0
    n_layers, n_inputs = sizes.size - 1, u64(sizes[0])
    first_width, n_outputs = u64(_padded(sizes[1])), u64(sizes[n_layers])
    learn = f32(learn_variances)
    space, ends, nodes, samples, present, scaled = scratch
    unit_mean, unit_variance, by_mean, by_variance = (space[0], space[1], space[2], space[3])
    jacobian = space[4], space[5], space[6], space[7]
    evidence = 0.0

    for position in range(rows.size):
        fetch_ahead(rows, position, values, sizes[0] if dense else 0, y, row_weight)
        row = u64(rows[position])
        start = row * n_inputs if dense else u64(starts[row])
        count = n_inputs if dense else u64(starts[row + u64(1)]) - start
        present[0], scaled[0] = n_inputs * first_width, gains[0]
        n_present = u64(1)
        for entry in range(count):
            column = entry if dense else u64(columns[start + entry])
            present[n_present] = column * first_width
            scaled[n_present] = values[start + entry] * gains[0]
            n_present += u64(values[start + entry] != ZERO)

        for i in range(u64(0), first_width, STEP):
            mean, variance = zeros(), zeros()
            for entry in range(n_present):
                x = scaled[entry]
                mean += x * load(means, present[entry] + i)
                variance += x * x * load(variances, present[entry] + i)
            store(unit_mean, i, mean)
            store(unit_variance, i, variance)

        at, offset = u64(0), (n_inputs + u64(1)) * first_width
        for layer in range(1, n_layers):
            height, gain = u64(_padded(sizes[layer])), gains[layer]
            activate_moments(unit_mean, unit_variance, jacobian, at, height, sign)
            unit_mean[at + u64(sizes[layer])] = ONE
            unit_variance[at + u64(sizes[layer])] = ZERO
            for unit in range(at + height, at + height + u64(sizes[layer + 1])):
                mean, variance = zeros(), zeros()
                for i in range(u64(0), height, STEP):
                    m, v = load(means, offset + i), load(variances, offset + i)
                    a, spread = load(unit_mean, at + i), load(unit_variance, at + i)
                    mean += m * a
                    variance += v * (a * a + spread) + m * m * spread
                unit_mean[unit] = gain * total(mean)
                unit_variance[unit] = gain * gain * total(variance)
                offset += height
            at += height

        for output in range(n_outputs):
            ends[0, output] = unit_mean[at + output]
            ends[1, output] = unit_variance[at + output] + TINY
        weight = np.float64(row_weight[row])
        share, normals = weight * noise_share, draws[position % draws.shape[0]]
        evidence += weight * call_tilt(
            likelihood, (constants, y[row], share, noise, ends, normals, nodes, samples)
        )
        for output in range(n_outputs):
            g, c = ends[2, output], ends[3, output]
            if weight != 1.0:
                used = clip(c * ends[1, output], 0.0, 1.0 if weight > 1.0 else 0.99)
                power = weight / (1.0 + (weight - 1.0) * used)
                g, c = power * g, power * c
            by_mean[at + output] = g
            by_variance[at + output] = 0.0 if sign else 0.5 * (g * g - c)

        for layer in range(n_layers - 1, 0, -1):
            height, gain = u64(_padded(sizes[layer])), gains[layer]
            n_units = u64(sizes[layer + 1])
            before, offset = at - height, offset - height * n_units
            for i in range(u64(0), height, STEP):
                here = before + i
                a, spread = load(unit_mean, here), load(unit_variance, here)
                by_a, by_spread = zeros(), zeros()
                for unit in range(n_units):
                    p = gain * by_mean[at + unit]
                    q = gain * gain * by_variance[at + unit]
                    index = offset + unit * height + i
                    m, v = load(means, index), load(variances, index)
                    by_a += p * m + TWO * q * v * a
                    by_spread += q * (v + m * m)
                    by_m, by_v = p * a + TWO * q * m * spread, q * (a * a + spread)
                    _update(means, variances, index, by_m, by_v, learn)
                first = by_a * load(jacobian[0], here)
                store(by_mean, here, first + by_spread * load(jacobian[1], here))
                second = by_a * load(jacobian[2], here)
                store(by_variance, here, second + by_spread * load(jacobian[3], here))
            at = before

        for entry in range(n_present):
            x = scaled[entry]
            for i in range(u64(0), first_width, STEP):
                by_m, by_v = x * load(by_mean, i), x * x * load(by_variance, i)
                _update(means, variances, present[entry] + i, by_m, by_v, learn)
    return evidence
