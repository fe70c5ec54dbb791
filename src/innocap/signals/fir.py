"""The compiled loops behind interpolation and demodulation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from innocap.compiled import compiled

Array = NDArray[Any]

_WINDOW = 32768
"""Samples converted at a time: with the taps, they stay in the second level of cache."""
_FINE = 256


class _Carrier(NamedTuple):
    turn: float
    origin: float
    cos: Array
    sin: Array
    """Twice the carrier, at the age of each tap."""
    coarse: Array
    fine: Array
    """`_turns` of n samples is coarse[n // _FINE] * fine[n % _FINE]."""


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
    terms = list(scaling) or [0, 1]
    scaling, first, step = np.array(terms + [0] * (4 - len(terms)), real), float(first), float(step)
    length = taps.shape[1]
    block = max(1, min(out.size, max(4, int(max(_WINDOW, length) / step) // 4 * 4)))
    window = np.empty(length + int(block * step) + 2, real)
    if not turn:
        _real_taps(y, scaling, np.ascontiguousarray(taps, real), first, step, window, block, out)
        return
    # Moving the taps up to the carrier costs far less than moving every sample down.
    fine, coarse = _turns(turn, np.arange(_FINE)), _turns(turn, np.arange(0, window.size, _FINE))
    wave = 2 * np.outer(coarse[: length // _FINE + 1], fine).ravel()[length - 1 :: -1].conj()
    carrier = _Carrier(float(turn), float(origin), wave.real.copy(), wave.imag.copy(), coarse, fine)
    _complex_taps(y, scaling, taps, carrier, first, step, window, block, out)


def _turns(turn: float, samples: Array) -> Array:
    """What turns the carrier back to where it was so many samples earlier."""
    return np.asarray(np.exp(-2j * np.pi * (turn * samples % 1)))


@compiled
def _place(position: float, phases: int) -> tuple[int, int]:
    """The newest sample at or before a position, and the nearest row of taps."""
    ticks = np.floor(position * phases + 0.5)
    newest = np.floor(ticks / phases)
    return int(newest), int(ticks - newest * phases)


@compiled
def _load(y: Array, scaling: Array, begin: int, window: Array) -> None:
    """Samples from `begin` on, through a polynomial of four terms or more."""
    low = min(max(-begin, 0), window.size)
    high = max(min(y.size - begin, window.size), low)
    window[:low] = 0
    window[high:] = 0
    source, target = y[begin + low : begin + high], window[low:high]
    c0, c1, c2, c3 = scaling[-4:]
    for i in range(high - low):
        code = window.dtype.type(source[i])
        target[i] = c0 + code * (c1 + code * (c2 + code * c3))
    for term in scaling[-5::-1]:
        for i in range(high - low):
            target[i] = target[i] * source[i] + term


@compiled
def _real_taps(
    y: Array,
    scaling: Array,
    taps: Array,
    first: float,
    step: float,
    window: Array,
    block: int,
    out: Array,
) -> None:
    phases, length = taps.shape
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
    taps: Array,
    carrier: _Carrier,
    first: float,
    step: float,
    window: Array,
    block: int,
    out: Array,
) -> None:
    """Each output is turned back by the carrier's phase at its newest sample."""
    phases, length = taps.shape
    re, im = np.empty(taps.shape, window.dtype), np.empty(taps.shape, window.dtype)
    is_moved = np.zeros(phases, np.uint32)
    offsets, rows = np.empty(block, np.uint32), np.empty(block, np.uint32)
    for begin in range(0, out.size, block):
        part, start = out[begin : begin + block], _place(first + begin * step, phases)[0]
        _load(y, scaling, start - length + 1, window)
        for k in range(part.size):
            newest, rows[k] = _place(first + (begin + k) * step, phases)
            offsets[k] = newest - start
        order, ends = _by_row(rows[: part.size], phases)
        for row in range(phases):
            which = order[ends[row] : ends[row + 1]]
            if which.size and not is_moved[row]:
                is_moved[row] = 1
                for i in range(length):
                    re[row, i] = taps[row, i] * carrier.cos[i]
                    im[row, i] = taps[row, i] * carrier.sin[i]
            if which.size:
                _four_at_a_time(window, re[row], im[row], offsets, which, part)
        back = np.exp(-2j * np.pi * (carrier.turn * (start - carrier.origin) % 1))
        for k in range(part.size):
            part[k] *= back * carrier.coarse[offsets[k] // _FINE] * carrier.fine[offsets[k] % _FINE]


@compiled
def _by_row(rows: Array, phases: int) -> tuple[Array, Array]:
    """A counting sort: the outputs in the order of their rows of taps, and each row's bounds."""
    order, ends = np.empty(rows.size, np.uint32), np.zeros(phases + 2, np.uint32)
    if phases == 1:  # Counting into one place would wait for each addition in turn.
        ends[1] = rows.size
        for k in range(rows.size):
            order[k] = k
        return order, ends
    for row in rows:
        ends[row + 2] += 1
    for row in range(phases):
        ends[row + 2] += ends[row + 1]
    for k, row in enumerate(rows):
        order[ends[row + 1]] = k
        ends[row + 1] += 1
    return order, ends


@compiled
def _four_at_a_time(
    window: Array, re: Array, im: Array, offsets: Array, which: Array, out: Array
) -> None:
    """The outputs `which` share their taps, so one load of a tap can serve four of them."""
    last = which.size - 1
    for j in range(0, which.size, 4):
        k0, k1 = which[j], which[min(j + 1, last)]
        k2, k3 = which[min(j + 2, last)], which[min(j + 3, last)]
        x0, x1 = window[offsets[k0] :], window[offsets[k1] :]
        x2, x3 = window[offsets[k2] :], window[offsets[k3] :]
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
        out[k0], out[k1] = complex(a0, b0), complex(a1, b1)
        out[k2], out[k3] = complex(a2, b2), complex(a3, b3)
