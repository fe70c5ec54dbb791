"""When a channel's samples were taken: the interval, segments and faults of a time axis."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Spacing = Literal["even", "jittered", "uneven"]
"""Jittered times are a program's, which takes a sample whenever its loop comes round. Uneven
ones are a simulator's, which takes short steps wherever the signal moves fast."""

_PIECE = 2**16
_FITTED = 2**13
"""Times that a line is fitted to, spread over the whole axis."""
_WANDER = 0.25
"""Intervals by which an even time axis may stray from its line, beyond its rounding."""
_STEP_SPREAD = 0.1
"""Intervals by which its steps may differ, likewise."""
_EXACT = 1e-6
"""Steps that differ by less than this share need no fit."""
_MOSTLY = 0.9


@dataclass(frozen=True, eq=False)
class FileClock:
    """The time base of one channel, as far as its file gives it. All is in seconds."""

    interval: float | None = None
    start: float | None = None
    time: Array | None = None
    segments: tuple[int, ...] = ()
    """Samples at which a further acquisition begins."""
    jumps: tuple[int, ...] = ()
    """Other samples at which a regular time axis skips, stalls or goes back."""
    spacing: Spacing = "even"
    backwards: bool = False
    """Whether the file has the newest sample first. The fields above are in order of time."""

    def part(self, samples: range) -> "FileClock":
        """The clock of these samples."""
        if samples.step < 1:
            return FileClock()

        def inside(places: tuple[int, ...]) -> tuple[int, ...]:
            kept = places[bisect_right(places, samples[0]) : bisect_right(places, samples[-1])]
            return tuple(len(range(samples.start, n, samples.step)) for n in kept)

        start, time = self.start, self.time
        if time is not None:
            time = time[samples.start : samples.stop : samples.step]
            start = float(time[0]) if time.size else None
        elif start is not None and self.interval:
            start += samples.start * self.interval
        interval = self.interval and self.interval * samples.step
        return FileClock(
            interval, start, time, inside(self.segments), inside(self.jumps), self.spacing
        )


def fit_clock(time: Array, stated: float | None = None, breaks: Sequence[int] = ()) -> FileClock:
    """The clock of a time axis. `breaks` are samples at which the file says a segment begins."""
    time = time.astype(float, copy=False)
    low, high = _extreme_steps(time)
    if not np.isfinite(low + high):
        known = np.flatnonzero(np.isfinite(time))
        if known.size < 2:
            return FileClock(stated, segments=tuple(breaks))
        # A column may end before the table does.
        filled = np.interp(np.arange(known[-1] + 1), known, time[known])
        rest = np.full(time.size - filled.size, np.nan)
        clock = fit_clock(filled, stated, breaks)
        return clock if clock.backwards else replace(clock, time=np.concatenate([filled, rest]))
    if low < 0 and _mostly_falls(time):
        mirrored = sorted(time.size - n for n in breaks)
        return replace(fit_clock(time[::-1], stated, mirrored), backwards=True)
    segments = sorted({*breaks, *(_restarts(time) if low < 0 else ())})
    if not segments:
        return _fit_segment(time, stated, low, high)
    spans = list(pairwise([0, *segments, time.size]))
    clocks = [_fit_segment(time[a:b], stated, *_extreme_steps(time[a:b])) for a, b in spans]
    jumps = [a + jump for (a, _), clock in zip(spans, clocks, strict=True) for jump in clock.jumps]
    spacings = {clock.spacing for clock in clocks}
    intervals = [clock.interval for clock in clocks if clock.interval]
    spacing: Spacing = "jittered" if "jittered" in spacings else "even"
    if "uneven" in spacings or (intervals and max(intervals) > 1.2 * min(intervals)):
        spacing = "uneven"
    elif intervals and max(intervals) > 1.01 * min(intervals):
        spacing = "jittered"
    first = clocks[0]
    return FileClock(first.interval, first.start, time, tuple(segments), tuple(jumps), spacing)


def is_rounded(time: Array) -> bool:
    """Whether the steps of a time axis differ because it is written with too few digits."""
    low, high = _extreme_steps(time)
    return bool(0.01 * high < high - low <= 2.01 * _rounding(time[_spread(time.size)]).max())


def _extreme_steps(time: Array) -> tuple[float, float]:
    pieces = (np.diff(time[n : n + _PIECE + 1]) for n in range(0, time.size - 1, _PIECE))
    extremes = np.array([(steps.min(), steps.max()) for steps in pieces] or [(0, 0)])
    return float(extremes.min()), float(extremes.max())


def _mostly_falls(time: Array) -> bool:
    steps = np.diff(time)
    return bool(np.sum(steps < 0) > _MOSTLY * np.count_nonzero(steps))


def _restarts(time: Array) -> list[int]:
    """The samples at which time goes back to about where it began."""
    back = np.flatnonzero(time[1:] < time[:-1]) + 1
    restarts = back[np.abs(time[back] - time[0]) < 0.1 * (time[back - 1] - time[0])]
    return list(restarts.tolist())


def _fit_segment(time: Array, stated: float | None, low: float, high: float) -> FileClock:
    """`low` and `high` are the least and the greatest step."""
    clock = FileClock(stated, float(time[0]), time)
    mean = (time[-1] - time[0]) / max(1, time.size - 1)
    if low == high == 0:
        return clock
    if high - low < _EXACT * mean:
        return replace(clock, interval=_roundest(mean, (high - low) / time.size))
    index = _spread(time.size)
    rounding = _rounding(time[index])
    # Digits that hide several steps may have been cut off rather than rounded.
    slack = np.where(rounding > 1.5 * mean, rounding, rounding / 2)
    slack += _WANDER * max(abs(mean), high / time.size)
    elapsed = time[index] - time[0]
    slope, offset = np.polyfit(index, elapsed, 1, w=1 / slack)
    miss = elapsed - (offset + slope * index)
    on_line = np.abs(miss) <= slack
    if low >= 0 and on_line.all() and high - low <= _STEP_SPREAD * slope + 2 * rounding.max():
        # A stated interval that fits the times has more digits than they have.
        if stated and abs(stated - mean) * time.size < _MOSTLY * (high - low):
            return clock
        if not _may_lack_rows(time, low, high, rounding.min()):
            error = 2 * np.sqrt(12 / index.size) * miss.std() / time.size
            return replace(clock, interval=_roundest(slope, error))
    steps = np.diff(time)
    coarse = rounding.max() > mean and np.mean(steps == 0) > 1 - _MOSTLY
    usual = float(mean if coarse else np.median(steps))
    clock = replace(clock, interval=_roundest(usual, 0) if usual > 0 else stated)
    # Rounding finer than the step shows as a spread of one digit, and is no fault.
    blur = rounding.max() if coarse or rounding.max() < _MOSTLY * usual else 0.0
    off = np.abs(steps - usual) > max(usual / 2, 1.01 * blur)
    clocked = np.mean(np.abs(steps - usual) <= max(0.05 * usual, 1.01 * blur)) > _MOSTLY
    short = off & (steps > 0) & (steps < usual)
    late_stamps = on_line.mean() > _MOSTLY and on_line[0] and on_line[-1] and short.any()
    if low < 0 or (clocked and off.any() and not short.any()):
        faults = off if clocked else steps < 0
        return replace(clock, jumps=tuple((np.flatnonzero(faults) + 1).tolist()))
    if late_stamps or (not short.any() and off.mean() < 1 - _MOSTLY):
        return replace(clock, spacing="jittered")
    return replace(clock, spacing="uneven")


def _spread(size: int) -> Array:
    """Places along a whole axis. They are irregular, so that rounding errors average out."""
    if size <= _FITTED:
        return np.arange(size)
    return np.unique([0, size - 1, *np.random.default_rng(0).integers(size, size=_FITTED)])


def _rounding(time: Array) -> Array:
    """The unit of each time's last digit, with fixed decimals, significant digits or float32."""
    size = np.abs(time)
    decade = 10 ** np.floor(np.log10(np.where(size > 0, size, size.max() * 1e-12 or 1)))
    rounding = np.zeros(time.size)
    for scale in (decade, decade.max()):
        for digits in range(12):
            unit = scale / 10**digits
            if (np.abs(time / unit - np.round(time / unit)) < 1e-4).all():
                rounding = np.maximum(rounding, unit)
                break
    if size.max() < 10 * np.ptp(time) or (time == time.astype(np.float32)).all():
        rounding += np.spacing(size.astype(np.float32))
    return rounding


def _may_lack_rows(time: Array, low: float, high: float, rounding: float) -> bool:
    """Times written to the step itself skip one where a row is lost, and where rounding adds up.

    Only rounding does so again and again at even distances.
    """
    if not (0 < _MOSTLY * low < rounding and high > 1.5 * low):
        return False
    distances = np.diff(np.flatnonzero(np.diff(time) > 1.5 * low))
    return bool(distances.size < 2 or np.ptp(distances) > 1)


def _roundest(interval: float, error: float) -> float:
    """The interval within this error that has the fewest digits, or whose rate has."""
    for digits in range(1, 12):
        for near in (float(f"{interval:.{digits}g}"), 1 / float(f"{1 / interval:.{digits}g}")):
            if abs(near - interval) <= max(error, 1e-11 * interval):
                return near
    return float(interval)
