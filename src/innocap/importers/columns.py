"""The one step from any format's arrays to channels: which are time axes, and whose they are."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from innocap.errors import InputError
from innocap.importers.labels import Unit
from innocap.importers.recording import FileArray
from innocap.importers.timebase import Array, FileClock, fit_clock, is_rounded

_PROBED = 2000
"""Steps that are looked at, to tell whether a column runs one way."""
_TRIAL = r"(trial|run|rep|repeat|repetition|segment|sweep|shot)([ _]?(id|no|number|index))?"
_MOST_INTERLEAVED = 64
_DAY = 86_400
_UNIX_DATES = (0.95e9, 2.5e9)
_SERIAL_DATES = (36_526, 54_789)
"""The years 2000 to 2050, in Unix seconds and as a spreadsheet counts days."""
_FEWEST_TIMES = 8
"""Different values in a column that is taken for time although no heading says so."""


@dataclass(frozen=True)
class _Axis:
    place: int
    column: FileArray
    clock: FileClock
    note: str = ""


def timed(columns: Sequence[FileArray], notes: list[str]) -> list[FileArray]:
    """The columns that are channels, each with the clock of its own time axis, in order of time."""
    columns = _by_trial([_in_seconds(column) for column in columns])
    axes: list[_Axis] = []
    for place, column in enumerate(columns):
        twin = not column.heading.name and any(_same(column, axis.column) for axis in axes)
        if twin or (len(columns) > 1 and _is_axis(column, place == 0)):
            axes.append(_axis(place, column))
    channels = dict(enumerate(columns))
    for axis in axes:
        del channels[axis.place]
    if not channels:
        return list(columns)
    if not any(axis.clock.time is not None for axis in axes):
        # A column such as time_set may be the time axis. As that is a guess, it stays a channel.
        axes += [_axis(n, column) for n, column in channels.items() if _hints_at_time(column)][:1]
    used: dict[str, None] = {}
    for place, column in channels.items():
        fitting = [axis for axis in axes if axis.column.values.size in column.values.shape]
        if fitting:
            axis = max(fitting, key=lambda axis: _claim(axis, column, place))
            channels[place] = _on_axis(column, axis)
            used[axis.note] = None
            if axis.clock.backwards:
                used["time runs backwards in the file, so its last row is sample 0"] = None
    notes += filter(None, used)
    return list(channels.values())


def _in_seconds(column: FileArray) -> FileArray:
    """Dates become the seconds since the first."""
    if column.values.dtype.kind not in "Mm":
        return column
    seconds = (column.values - column.values.flat[0]) / np.timedelta64(1, "s")
    return replace(
        column, heading=replace(column.heading, unit=Unit("s"), dated=True), values=seconds
    )


def _by_trial(columns: list[FileArray]) -> list[FileArray]:
    """A column that numbers the trials begins a segment of the others wherever it moves on."""
    for numbers in (c.values for c in columns if re.fullmatch(_TRIAL, c.heading.name, re.I)):
        if numbers.ndim > 1 or numbers.dtype.kind not in "iuf" or (numbers % 1).any():
            continue
        starts = np.flatnonzero(numbers[1:] != numbers[:-1]) + 1
        if 0 < starts.size < numbers.size / 2 and (numbers[starts] > numbers[starts - 1]).all():
            segments = tuple(starts.tolist())
            return [
                replace(c, clock=replace(c.clock, segments=segments))
                if len(c.values) == numbers.size
                else c
                for c in columns
            ]
    return columns


def names_channels(heading: str, worded: bool) -> bool:
    """Whether a column with this heading may say, for each row, which channel it is from."""
    words = "|ch|name|variable|signal|sensor|field|quantity|parameter|measurement|tag"
    return bool(
        re.fullmatch(rf"(chan|channel{words if worded else ''})([ _]?(id|name))?", heading, re.I)
    )


def require_one_channel(where: object, heading: str, cells: Array) -> None:
    """Refuse a long table, whose one column of values holds several channels in turn."""
    labels = [
        cell for cell in dict.fromkeys(cells.tolist()) if cell == cell and cell not in ("", None)
    ]
    if 1 < len(labels) <= _MOST_INTERLEAVED:
        raise InputError(
            f"{where} has a row for each reading of each channel ({heading} is {labels[0]}, "
            f"{labels[1]}, ...); save a column for each channel, as pandas.pivot makes"
        )


def _same(one: FileArray, other: FileArray) -> bool:
    return np.array_equal(one.values, other.values)


def _is_axis(column: FileArray, first: bool) -> bool:
    """Whether a column is times or row numbers. The vaguer its name, the more it must show."""
    heading, values, stated = column.heading, column.values, column.clock.interval
    if values.ndim > 1 or values.dtype.kind in "bc":
        return False
    if heading.says_time:
        return True
    if heading.unit:
        repeated = heading.spells_seconds and _runs_one_way(values) and _is_even(values)
        return heading.in_seconds and (repeated or (first and _runs_one_way(values)))
    placed = first or (heading.may_count and heading.name)
    if not placed or heading.has_unknown_unit or not _runs_one_way(values):
        return False
    if heading.leaf == "t":
        return True
    head = values[:_PROBED].astype(float)
    steps, whole = np.diff(head), not (head % 1).any()
    if (whole and not steps.all()) or np.sum(steps < 0) > np.sum(steps > 0):
        return False
    if stated and np.allclose(steps[:_FEWEST_TIMES], stated, rtol=0.01, atol=0):
        return True
    varied = np.unique(values[:: 1 + values.size // _PROBED]).size >= _FEWEST_TIMES
    if not heading.may_count:
        return varied and not whole and is_rounded(values) and _is_even(values)
    if not heading.name and varied and not stated and steps.all():
        # A simulator doubles its step, or cuts it, at a stroke. A signal that rises does neither.
        if np.sum(np.abs(np.diff(np.log2(np.abs(steps)))) > 0.9) > 2:
            return True
        return fit_clock(values).spacing != "uneven"
    return (varied or bool(steps.all())) and _is_even(values)


def _hints_at_time(column: FileArray) -> bool:
    heading = column.heading
    named = re.search(r"(^|[\W_])(time|elapsed)($|[\W_])", heading.leaf, re.I)
    timelike = heading.in_seconds or (named and not heading.unit and not heading.has_unknown_unit)
    plain = column.values.ndim == 1 and column.values.dtype.kind in "iuf"
    return bool(timelike) and plain and _runs_one_way(column.values)


def _runs_one_way(values: Array) -> bool:
    """Whether values only rise or only fall, but for going back to the start now and then."""
    if values.size < 3:
        return True
    stride = 1 + values.size // _PROBED
    samples = (values[:_PROBED], values[::stride])
    for steps in (np.diff(sample.astype(float)) for sample in samples):
        rises, falls = np.sum(steps > 0), np.sum(steps < 0)
        if rises + falls:
            break
    if min(rises, falls) >= 0.2 * max(rises, falls):
        return False
    clock = fit_clock(values)
    starts = {*clock.jumps} if clock.time is None else _falls(clock.time) - {*clock.segments}
    return len(starts) <= values.size // _PROBED


def _falls(time: Array) -> set[int]:
    return set((np.flatnonzero(time[1:] < time[:-1]) + 1).tolist())


def _is_even(values: Array) -> bool:
    return values.size > 2 and fit_clock(values).spacing == "even"


def _axis(place: int, column: FileArray) -> _Axis:
    heading, stated = column.heading, column.clock
    head = column.values[:_PROBED].astype(float)
    counts = head.size > 1 and head[0] % 1 == 0 and abs(np.median(np.diff(head))) == 1
    if counts and not heading.in_seconds:
        rows = fit_clock(column.values, None, stated.segments)
        clock = replace(stated, segments=rows.segments, jumps=rows.jumps, backwards=rows.backwards)
        return _Axis(place, column, clock)
    clock = fit_clock(column.scaled, stated.interval, stated.segments)
    if heading.dated and clock.spacing == "uneven":  # No simulator writes dates.
        clock = replace(clock, spacing="jittered")
    if heading.in_seconds or stated.interval:
        return _Axis(place, column, clock)
    which = repr(heading.name) if heading.name else "the rising first column"
    if not (calendar := _calendar(clock)):
        return _Axis(place, column, clock, f"{which} has no unit, and is taken as time in seconds")
    unit, seconds = calendar
    clock = fit_clock((column.values - column.values[0]) * seconds, None, stated.segments)
    return _Axis(place, column, clock, f"{which} has no unit, and is taken as dates in {unit}")


def _calendar(clock: FileClock) -> tuple[str, float] | None:
    """The unit, and its seconds, of times so large that they must be dates of this century."""
    if not (clock.interval and clock.start):
        return None
    for unit, seconds in {"ms": 1e-3, "us": 1e-6, "ns": 1e-9}.items():
        if _UNIX_DATES[0] < clock.start * seconds < _UNIX_DATES[1]:
            return unit, seconds
    # A spreadsheet's dates look like seconds since midnight, but their step is round only in days.
    plain, daily = (abs(float(f"{x:.2g}") / x - 1) for x in (clock.interval, clock.interval * _DAY))
    dated = _SERIAL_DATES[0] < clock.start < _SERIAL_DATES[1] and daily < min(1e-3, plain / 10)
    return ("days", _DAY) if dated else None


def _claim(axis: _Axis, column: FileArray, place: int) -> tuple[bool, int, bool, int]:
    """Times go before row numbers, then those of the channel's own group, then the last before."""
    heading = axis.column.heading
    groups = [name.split("/")[:-1] for name in (heading.name, column.heading.name)]
    nearness = axis.place if axis.place < place else -axis.place
    shared = len(os.path.commonprefix(groups))  # noqa: RUF071
    return axis.clock.time is not None, shared, heading.in_seconds, nearness


def _on_axis(column: FileArray, axis: _Axis) -> FileArray:
    clock, values = axis.clock, column.values
    if clock.backwards:
        values = np.flip(values, values.shape.index(axis.column.values.size))
    if clock.time is not None and values.ndim == 1 and np.isnan(clock.time[-1]):
        untimed = np.flatnonzero(np.isnan(clock.time) & ~np.isnan(values))
        clock = replace(clock, jumps=(*clock.jumps, *untimed[:1].tolist()))
    if clock.time is None and column.clock.interval:
        clock = replace(clock, interval=column.clock.interval, start=column.clock.start)
    return replace(column, values=values, clock=clock)
