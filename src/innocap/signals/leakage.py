"""Take the neighbouring symbols' leak out of a plain readout.

A held drive puts a corner in the response at each symbol's edge, and interpolation spreads it
over the samples on both sides. A tap near the edge then shows up to a percent of the symbol
beyond it. That repeats with the input, so on a quiet bench it would count as a direction of C_ip.

The true value at a tap follows from its own symbol's samples. So whatever the neighbouring symbols
explain of it, and those samples do not, is the leak. Reading from those samples alone would also
avoid it, but that is extrapolation, which multiplies the noise by ten.
"""

import math
from collections.abc import Sequence

import numpy as np

from innocap.signals.fir import Array
from innocap.signals.interpolation import REACH

_NEAR = 8
"""A tap is predicted from its own symbol's samples that are no further away than this."""
_LEAST_SAMPLES = 4
"""In a symbol. Fewer say too little of what lies between them."""
_STEPS_PER_TERM = 4
_SIGMAS = 5
_LEAST_NEW = 0.2
"""The share of a jump that those samples must leave unexplained, for it to be taken out whole."""
_ON_EDGE = 1e-6
"""Of a sample: rounding must not decide which side of an edge one is on."""


def remove_leak(
    x: Array, volts: Sequence[Array], starts: Sequence[float], samples: float, symbols: Array
) -> float:
    """Mend the (steps, channels, taps) readout `x` in place, if a leak stands out from its noise.

    It was interpolated from each channel's `volts`, in which step 0 begins at that channel's
    fractional index in `starts` and a symbol takes so many `samples`. The `symbols` are (steps,)
    or (steps, drives). It gives the largest variance taken out, over that of the noise beside it.
    """
    steps, _, taps = x.shape
    to_end = samples * np.arange(taps)[::-1] / taps
    near_edge = np.flatnonzero(np.minimum(to_end, samples - to_end) < REACH)
    if samples < _LEAST_SAMPLES:
        return 0.0
    ends = samples * np.arange(1, steps + 1) + _ON_EDGE
    back = np.arange(int(samples))
    back = back[np.abs(back - to_end[near_edge, None]).min(axis=0) < _NEAR]
    own = [
        row.take((start + ends).astype(int) - back[:, None], mode="clip")
        for row, start in zip(volts, starts, strict=True)
    ]
    symbols = symbols.reshape(steps, -1).T.astype(float)
    known = np.vstack([symbols, *_by_phase(np.vstack(own), starts[0] + ends, 1)])

    ahead, behind = math.ceil(REACH / samples), max(0, math.ceil(REACH / samples - 1 / taps))
    jumps = []
    for shift in (*range(-behind, 0), *range(1, ahead + 1)):
        edges = starts[0] + ends + samples * (shift - (shift > 0))
        jumps += _by_phase(np.roll(symbols, -shift, axis=1) - symbols, edges, 2)
    values = x[:, :, near_edge].reshape(steps, -1).T.astype(float)
    if size := _mend(values, known, np.vstack(jumps), slice(behind, steps - ahead)):
        x[:, :, near_edge] = values.T.reshape(steps, -1, len(near_edge))
    return size


def _by_phase(rows: Array, edges: Array, degree: int) -> list[Array]:
    """The rows, and their products with powers of the edges' phase, if a free clock moves it."""
    phases = edges % 1
    if np.ptp(phases) < _ON_EDGE:
        return [rows]
    phases -= phases.mean()
    return [rows * phases**power for power in range(degree + 1)]


def _mend(values: Array, known: Array, jumps: Array, inner: slice) -> float:
    """Take from `values` what `jumps` explain and `known` does not. All are (rows, steps).

    Every row is treated alike, so that features whose noise cancels still do. The jumps to the
    neighbouring symbols hold only in the `inner` steps, and the others are predicted instead.
    """
    jumps = jumps[:, inner]
    steps = jumps.shape[1]
    if steps < _STEPS_PER_TERM * (len(jumps) + _NEAR):
        return 0.0
    basis = _orthonormal(known, inner, steps // _STEPS_PER_TERM)
    fitted = basis[:, inner]
    rest, new = (rows - rows @ fitted.T @ fitted for rows in (values[:, inner], jumps))
    gains = np.linalg.lstsq(new @ new.T, new @ rest.T, rcond=1e-12)[0].T
    leak = gains @ new
    size = float(np.max(leak.var(axis=1) / (rest - leak).var(axis=1).clip(1e-300)))
    if size < _SIGMAS**2 * len(jumps) / (steps - len(basis) - len(jumps)):
        return 0.0
    is_new = new.var(axis=1) > _LEAST_NEW * jumps.var(axis=1)
    mended = values[:, inner] - gains @ np.where(is_new[:, None], jumps, new)
    values[:] = mended @ fitted.T @ basis
    values[:, inner] = mended
    return size


def _orthonormal(rows: Array, inner: slice, most: int) -> Array:
    """A constant and the rows' main components, orthonormal over the `inner` steps."""
    rows = rows - rows[:, inner].mean(axis=1, keepdims=True)
    rows /= rows[:, inner].std(axis=1, keepdims=True).clip(1e-30)
    powers, axes = np.linalg.eigh(rows[:, inner] @ rows[:, inner].T)
    kept = np.flatnonzero(powers > 1e-12 * powers[-1])[-most:]
    constant = np.full(rows.shape[1], rows[:, inner].shape[1] ** -0.5)
    return np.vstack([constant, (axes[:, kept] / np.sqrt(powers[kept])).T @ rows])
