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
from .lanes import WIDTH, load, repeat, store, store_totals, where_between, zeros
from .memory import aligned_zeros, fetch_ahead, fetch_row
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
        aligned_zeros(8, sum(padded(size) for size in sizes[1:])),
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
    """Turn units' input moments into their output moments, and keep any Jacobian."""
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
            if jacobian is not None:
                jacobian[0][unit] = TWO * density * inverse
        else:
            moment = mean * above + variance * inverse * density
            share = above - density * density
            share += ratio * (ratio * above * below + density * (below - above))
            means[unit] = moment
            variances[unit] = variance * share if share > ZERO else ZERO
            if jacobian is not None:
                jacobian[0][unit] = above
                jacobian[1][unit] = TWO * moment * below
                jacobian[2][unit] = HALF * density * inverse
                jacobian[3][unit] = above - moment * density * inverse


@inline
def _update(
    means: np.ndarray, variances: np.ndarray, at: Any, m: Any, v: Any, move: Any, new: Any
) -> None:
    """Move the weights whose new variance is valid."""
    # Choosing between m + move and m would compile to a masked store, which is slow.
    store(means, at, m + where_between(TINY, new, np.inf, move, ZERO))
    store(variances, at, where_between(TINY, new, np.inf, new, v))


@inline
def _first_moments(
    means: Any, variances: Any, present: Any, scaled: Any, count: Any, width: Any, out: Any
) -> None:
    """Set the first layer's moments, four vectors at once so that no sum waits for itself."""
    last = width - STEP
    for a in range(u64(0), width, u64(4) * STEP):
        b, c, d = min(a + STEP, last), min(a + u64(2) * STEP, last), min(a + u64(3) * STEP, last)
        ma = mb = mc = md = va = vb = vc = vd = zeros()
        for entry in range(count):
            x, at = repeat(scaled, entry), present[entry]
            square = x * x
            ma, va = ma + x * load(means, at + a), va + square * load(variances, at + a)
            mb, vb = mb + x * load(means, at + b), vb + square * load(variances, at + b)
            mc, vc = mc + x * load(means, at + c), vc + square * load(variances, at + c)
            md, vd = md + x * load(means, at + d), vd + square * load(variances, at + d)
        store(out[0], a, ma)
        store(out[0], b, mb)
        store(out[0], c, mc)
        store(out[0], d, md)
        store(out[1], a, va)
        store(out[1], b, vb)
        store(out[1], c, vc)
        store(out[1], d, vd)


@inline
def _plus(sums: Any, means: Any, variances: Any, at: Any, a: Any, spread: Any, second: Any) -> Any:
    """Add some inputs' part to a unit's mean and variance, given the inputs' moments."""
    m = load(means, at)
    return sums[0] + m * a, sums[1] + (load(variances, at) * second + m * m * spread)


@inline
def _later_moments(
    means: Any, variances: Any, offset: Any, at: Any, height: Any, count: Any, gain: Any, out: Any
) -> None:
    """Set the moments of units from those before them, four at a time. Padding takes the spare."""
    last, square = offset + (count - u64(1)) * height, gain * gain
    for unit in range(u64(0), count, u64(4)):
        a = offset + unit * height
        b = min(a + height, last)
        c = min(b + height, last)
        d = min(c + height, last)
        p = q = r = s = (zeros(), zeros())
        for i in range(u64(0), height, STEP):
            mean, spread = gain * load(out[0], at + i), square * load(out[1], at + i)
            second = mean * mean + spread
            p = _plus(p, means, variances, a + i, mean, spread, second)
            q = _plus(q, means, variances, b + i, mean, spread, second)
            r = _plus(r, means, variances, c + i, mean, spread, second)
            s = _plus(s, means, variances, d + i, mean, spread, second)
        store_totals(out[0], at + height + unit, p[0], q[0], r[0], s[0])
        store_totals(out[1], at + height + unit, p[1], q[1], r[1], s[1])
    for spare in range(at + height + count, at + height + (count + u64(3)) // u64(4) * u64(4)):
        out[0][spare] = out[1][spare] = ZERO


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
    moments, jacobian = (unit_mean, unit_variance), (space[4], space[5], space[6], space[7])
    evidence = 0.0

    for position in range(rows.size):
        fetch_row(values, fetch_ahead(rows, position, y, row_weight), sizes[0] if dense else 0)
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

        _first_moments(means, variances, present, scaled, n_present, first_width, moments)

        at, offset = u64(0), (n_inputs + u64(1)) * first_width
        for layer in range(1, n_layers):
            height, gain = u64(_padded(sizes[layer])), gains[layer]
            activate_moments(unit_mean, unit_variance, jacobian, at, height, sign)
            unit_mean[at + u64(sizes[layer])] = ONE
            unit_variance[at + u64(sizes[layer])] = ZERO
            n_units = u64(sizes[layer + 1])
            _later_moments(means, variances, offset, at, height, n_units, gain, moments)
            at, offset = at + height, offset + height * n_units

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
            for unit in range(at, at + n_units):
                by_mean[unit] *= gain
                by_variance[unit] *= gain * gain
            for i in range(u64(0), height, STEP):
                here = before + i
                a, spread = load(unit_mean, here), load(unit_variance, here)
                twice, second = TWO * spread, TWO * learn * (a * a + spread)
                by_a, through, by_spread = zeros(), zeros(), zeros()
                for unit in range(n_units):
                    p, q = repeat(by_mean, at + unit), repeat(by_variance, at + unit)
                    index = offset + unit * height + i
                    m, v = load(means, index), load(variances, index)
                    qm, qv = q * m, q * v
                    by_a, through, by_spread = by_a + p * m, through + qv, by_spread + qm * m
                    move = v * (p * a + qm * twice)
                    new = v + v * qv * second - learn * move * move
                    _update(means, variances, index, m, v, move, new)
                by_a, by_spread = by_a + TWO * a * through, by_spread + through
                first = by_a * load(jacobian[0], here)
                store(by_mean, here, first + by_spread * load(jacobian[1], here))
                second = by_a * load(jacobian[2], here)
                store(by_variance, here, second + by_spread * load(jacobian[3], here))
            at = before

        for unit in range(first_width):
            by_variance[unit] = learn * (by_mean[unit] ** 2 - TWO * by_variance[unit])
        for entry in range(n_present):
            x, start = repeat(scaled, entry), present[entry]
            for i in range(u64(0), first_width, STEP):
                m, v = load(means, start + i), load(variances, start + i)
                reach = x * v
                move, new = reach * load(by_mean, i), v - reach * reach * load(by_variance, i)
                _update(means, variances, start + i, m, v, move, new)
    return evidence
