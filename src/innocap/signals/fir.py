"""The compiled loops behind interpolation and demodulation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from innocap.compiled import compiled

Array = NDArray[Any]

_WINDOW = 8192
"""Samples converted at a time: with the taps, they stay in the first cache levels."""


def working_type(y: Array) -> np.dtype[Any]:
    """float32 where it holds the samples exactly, else float64."""
    return np.dtype(np.float32 if np.can_cast(y.dtype, np.float32) else np.float64)


def fir_at(
    y: Array,
    taps: Array,
    first: float,
    step: float,
    out: Array,
    *,
    scaling: Sequence[float] | Array = (),
    turn: float = 0.0,
    origin: float = 0.0,
) -> None:
    """Filter one record at the fractional indices `first + k * step`, into `out`.

    `taps` is (phases, length), oldest sample first; row p serves instants p / phases of a
    sample after the newest one. Samples pass through the polynomial `scaling`, constant term
    first, and those outside `y` count as 0. With a carrier of `turn` cycles a sample, whose phase
    is 0 at the index `origin`, they are mixed down too, and `out` is complex (eq. 23).
    """
    real = working_type(y)
    if not y.dtype.isnative or y.dtype == np.float16 or y.dtype.itemsize > 8:
        y = y.astype(real)
    y = y.view()
    y.flags.writeable = False  # one compiled version serves writable and read-only records
    taps, scaling = np.ascontiguousarray(taps, real), np.array(scaling, real)
    if turn:
        # Moving the taps up to the carrier costs far less than moving every sample down.
        angle = 2 * np.pi * (turn * origin % 1 + turn * np.arange(taps.shape[1])[::-1])
        re, im = (taps * (2 * wave(angle)).astype(real) for wave in (np.cos, np.sin))
        _complex_taps(y, scaling, re, im, float(first), float(step), float(turn), out)
    else:
        _real_taps(y, scaling, taps, float(first), float(step), out)


@compiled
def _place(position: float, phases: int) -> tuple[int, int]:
    """The newest sample at or before a position, and the nearest row of taps."""
    ticks = np.floor(position * phases + 0.5)
    newest = np.floor(ticks / phases)
    return int(newest), int(ticks - newest * phases)


@compiled
def _window_for(taps: Array, step: float) -> tuple[Array, int]:
    """Room for the samples of one block of outputs, and how many outputs that is."""
    length = taps.shape[1]
    block = max(4, int(max(_WINDOW, length) / step) // 4 * 4)
    return np.empty(length + int(block * step) + 2, taps.dtype), block


@compiled
def _load(y: Array, scaling: Array, begin: int, window: Array) -> None:
    low = min(max(-begin, 0), window.size)
    high = max(min(y.size - begin, window.size), low)
    window[:low] = 0
    window[high:] = 0
    source, target = y[begin + low : begin + high], window[low:high]
    if not scaling.size:
        for i in range(high - low):
            target[i] = source[i]
        return
    target[:] = scaling[-1]
    for term in scaling[-2::-1]:
        for i in range(high - low):
            target[i] = target[i] * source[i] + term


@compiled
def _real_taps(
    y: Array, scaling: Array, taps: Array, first: float, step: float, out: Array
) -> None:
    phases, length = taps.shape
    window, block = _window_for(taps, step)
    for begin in range(0, out.size, block):
        start = _place(first + begin * step, phases)[0]
        _load(y, scaling, start - length + 1, window)
        for k in range(begin, min(begin + block, out.size)):
            newest, phase = _place(first + k * step, phases)
            x, row = window[newest - start :], taps[phase]
            total = taps.dtype.type(0)
            for i in range(length):
                total += row[i] * x[i]
            out[k] = total


@compiled
def _complex_taps(
    y: Array,
    scaling: Array,
    re: Array,
    im: Array,
    first: float,
    step: float,
    turn: float,
    out: Array,
) -> None:
    """Each output is turned back by the carrier's phase at its newest sample."""
    phases, length = re.shape
    window, block = _window_for(re, step)
    stride = round(step)
    strides = np.exp(-2j * np.pi * (turn * stride * np.arange(min(block, out.size)) % 1))
    # From one run to the next, the newest sample moves on by the stride, give or take two.
    hops = np.exp(-2j * np.pi * (turn * np.arange(stride - 2, stride + 3) % 1))
    for begin in range(0, out.size, block):
        start = _place(first + begin * step, phases)[0]
        _load(y, scaling, start - length + 1, window)
        back = np.exp(-2j * np.pi * (turn * start % 1))
        k, end = begin, min(begin + block, out.size)
        newest, phase = _place(first + k * step, phases)
        while k < end:
            run = _sharing_taps(first + k * step, step, phases, end - k)
            x, part, done = window[newest - start :], out[k : k + run], run // 4 * 4
            if done:
                _four_at_a_time(x, re[phase], im[phase], stride, part[:done])
            for j in range(done, run):
                xj, row_re, row_im = x[j * stride :], re[phase], im[phase]
                a = b = re.dtype.type(0)
                for i in range(length):
                    a += row_re[i] * xj[i]
                    b += row_im[i] * xj[i]
                part[j] = complex(a, b)
            for j in range(run):
                part[j] *= back * strides[j]
            k += run
            last = newest + (run - 1) * stride
            newest, phase = _place(first + k * step, phases)
            back *= strides[run - 1] * hops[newest - last - stride + 2]


@compiled
def _sharing_taps(position: float, step: float, phases: int, most: int) -> int:
    """How many outputs from this position on are a whole stride apart, to the nearest row."""
    creep = (step - round(step)) * phases
    ticks = position * phases + 0.5
    room = np.floor(ticks) + (creep >= 0) - ticks
    return most if abs(creep) * most <= abs(room) else max(1, int(np.ceil(room / creep)))


@compiled
def _four_at_a_time(window: Array, re: Array, im: Array, stride: int, out: Array) -> None:
    """Evenly spaced outputs share their taps, so one load of a tap can serve four of them."""
    for k in range(0, out.size, 4):
        x0, x1 = window[k * stride :], window[(k + 1) * stride :]
        x2, x3 = window[(k + 2) * stride :], window[(k + 3) * stride :]
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = re.dtype.type(0)
        for i in range(re.size):
            a0 += re[i] * x0[i]
            b0 += im[i] * x0[i]
            a1 += re[i] * x1[i]
            b1 += im[i] * x1[i]
            a2 += re[i] * x2[i]
            b2 += im[i] * x2[i]
            a3 += re[i] * x3[i]
            b3 += im[i] * x3[i]
        out[k], out[k + 1] = complex(a0, b0), complex(a1, b1)
        out[k + 2], out[k + 3] = complex(a2, b2), complex(a3, b3)
