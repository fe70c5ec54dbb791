"""Band-limited values of a record between its samples."""

import functools

import numpy as np
from scipy import fft

from innocap.signals.filters import windowed_sinc
from innocap.signals.fir import Array, fir_at, working_type

REACH = 16
"""Samples used on each side of an instant."""
_PHASES = 2048


@functools.cache
def _kernel(dtype: np.dtype[np.floating]) -> Array:
    distance = np.arange(REACH - 1, -REACH - 1, -1) + np.arange(_PHASES)[:, None] / _PHASES
    kernel = windowed_sinc(distance, 0.5, 2 * REACH)
    return np.asarray(kernel / kernel.sum(axis=1, keepdims=True), dtype)


def resample(y: Array, start: float, step: float, count: int, whole_band: bool = False) -> Array:
    """`y` (samples,) at the fractional indices `start + k * step`, good to 0.4 of the rate.

    Whole indices give the samples themselves. Near its ends the record is continued smoothly.
    Noise that is white up to half the rate loses 3 % of its variance on average. With
    `whole_band`, which takes longer, no frequency is weakened.
    """
    if start < REACH or start + (count - 1) * step > y.size - 1 - REACH or whole_band:
        y = np.pad(y.astype(working_type(y)), REACH, "reflect", reflect_type="odd")
        start += REACH
    if whole_band and (start % 1 or step % 1):
        y, start, step = _at_twice_the_rate(y), 2 * start, 2 * step
    out = np.empty(count, working_type(y))
    fir_at(y, _kernel(out.dtype), start + REACH, step, out)
    return out


def _at_twice_the_rate(y: Array) -> Array:
    """Exact, but for the ends. They are faded out, since a jump there would ring far inside."""
    window = np.kaiser(REACH, 9)
    fade, mean = window.cumsum() / window.sum(), y.mean(dtype=float)
    faded = y - mean
    faded[:REACH] *= fade
    faded[-REACH:] *= fade[::-1]
    size = 2 * fft.next_fast_len(-(-y.size // 2), real=True)
    spectrum = fft.rfft(faded, size)
    spectrum[-1] /= 2  # At half the rate, one term stood for two.
    return np.asarray(2 * fft.irfft(spectrum, 2 * size)[: 2 * y.size] + mean, y.dtype)


def peak_near(y: Array, index: int, within: int = 1) -> tuple[float, float]:
    """The fractional index and the value of the largest |y| within some samples of `index`."""
    step = 1 / 32
    fine = resample(y, index - within, step, 64 * within + 1).astype(float)
    top = int(np.abs(fine[1:-1]).argmax()) + 1
    left, middle, right = fine[top - 1 : top + 2]
    curvature = left - 2 * middle + right
    shift = np.clip((left - right) / (2 * curvature), -1, 1) if curvature else 0.0
    return index - within + float(top + shift) * step, float(middle)
