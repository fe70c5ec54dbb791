"""Tell a file's time axis from its channels, and find the sample interval."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from innocap.importers.labels import Heading, Metadata, Unit
from innocap.importers.recording import Array, Channel, Recording, unused

Column = tuple[Heading, Array]
_PIECE = 2**16


def take_time(
    path: Path, columns: Sequence[Column], metadata: Metadata
) -> tuple[Recording, list[Column]]:
    """A recording with its time base but no channels yet, and the columns that are channels."""
    recording = Recording(path, interval=metadata.interval)
    clocks: list[Column] = []
    others: list[Column] = []
    for index, column in enumerate(columns):
        copy = not column[0].name and any(np.array_equal(column[1], c) for _, c in clocks)
        clock = copy or (len(columns) > 1 and _is_clock(*column, index == 0, metadata.interval))
        (clocks if clock else others).append(column)
    if not clocks or not others:
        return recording, list(columns)
    heading, values = max(clocks, key=lambda clock: clock[0].in_seconds or clock[0].says_time)
    if not heading.in_seconds and _counts_rows(values):
        recording.jumps = _spacing(values, None)[1]
        return recording, others
    if not heading.in_seconds and not recording.interval:
        which = repr(heading.name) if heading.name else "the evenly rising first column"
        recording.notes.append(f"{which} has no unit, and is taken as time in seconds")
    recording.time = _scaled(values, heading.unit)
    interval, recording.jumps = _spacing(recording.time, recording.interval)
    recording.interval = float(f"{interval:.12g}") or recording.interval
    return recording, others


def add_channels(recording: Recording, columns: Sequence[Column]) -> None:
    for heading, values in columns:
        symbol = heading.unit.symbol if heading.unit else ""
        name = unused(heading.name, recording.channels)
        recording.channels[name] = Channel(_scaled(values, heading.unit), symbol, heading.label)


def _scaled(values: Array, unit: Unit | None) -> Array:
    return values * unit.scale if unit and unit.scale != 1 else values


def _is_clock(heading: Heading, values: Array, first: bool, interval: float | None) -> bool:
    if values.ndim > 1 or values.dtype.kind == "c":
        return False
    if heading.says_time or (heading.in_seconds and first):
        return True
    ticks = first and interval and np.allclose(np.diff(values[:9] * 1.0), interval, 0.01, 0)
    if not (ticks or heading.in_seconds or (heading.may_count and (first or heading.name))):
        return False
    return _rises_evenly(values[:1000]) and not (values[1:] < values[:-1]).any()


def _rises_evenly(values: Array) -> bool:
    steps = np.diff(values[np.isfinite(values)].astype(float))
    if steps.size < 2:
        return False
    usual = np.median(steps)
    return bool(usual > 0 and np.mean(np.abs(steps - usual) < usual / 2) > 0.9)


def _counts_rows(values: Array) -> bool:
    head = values[:1000]
    return bool(head.size > 1 and head[0] % 1 == 0 and np.median(np.diff(head)) == 1)


def _spacing(time: Array, stated: float | None) -> tuple[float, tuple[int, ...]]:
    """The interval of a time axis (0 if it has none), and the samples at which it jumps."""
    if time.size < 2:
        return 0, ()
    time = time.astype(float, copy=False)
    pieces = (np.diff(time[n : n + _PIECE + 1]) for n in range(0, time.size - 1, _PIECE))
    extremes = np.array([(steps.min(), steps.max()) for steps in pieces])
    low, high, mean = extremes.min(), extremes.max(), (time[-1] - time[0]) / (time.size - 1)
    # Times are often written with few digits. A stated interval that fits them has more.
    if stated and (high == 0 or abs(stated - mean) * time.size < 0.9 * (high - low)):
        return stated, ()
    if high - low < 0.1 * mean or low == 0:
        return mean, ()
    steps = np.diff(time)
    median = np.median(steps[np.isfinite(steps)]) if np.isfinite(steps).any() else 0.0
    off = np.abs(steps - median)
    clocked = np.mean(off <= 0.05 * median) > 0.9
    jumps = np.flatnonzero(off > 0.5 * median if clocked else steps < 0) + 1
    rounded = not jumps.size and low > 0 and np.unique(np.round(steps / mean, 4)).size < 8
    return mean if rounded else max(median, 0), tuple(jumps.tolist())
