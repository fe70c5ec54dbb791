"""What every reader gives: a file's channels, their clocks, and what was left out."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from innocap.importers.labels import Heading, Unit
from innocap.importers.timebase import Array, FileClock

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class FileArray:
    """One column or array of a file: a channel, or perhaps a time axis."""

    heading: Heading
    values: Array
    clock: FileClock = field(default_factory=FileClock)

    @property
    def scaled(self) -> Array:
        """The values in their unit without its prefix."""
        unit = self.heading.unit
        return self.values * unit.scale if unit and unit.scale != 1 else self.values


@dataclass
class Recording:
    """The contents of one file."""

    path: Path
    channels: dict[str, FileArray] = field(default_factory=dict)
    """Their units have no prefix."""
    notes: list[str] = field(default_factory=list)
    line_of: Callable[[int], int] | None = None
    """For a text file, the line that holds a row."""

    @classmethod
    def of(
        cls, path: Path, channels: Iterable[FileArray], notes: Iterable[str] = ()
    ) -> "Recording":
        recording = cls(path, notes=list(notes))
        for channel in channels:
            heading, unit = channel.heading, channel.heading.unit
            unit = Unit(unit.symbol) if unit and not heading.spells_seconds else None
            plain = FileArray(replace(heading, unit=unit), channel.scaled, channel.clock)
            recording.channels[unused(heading.name, recording.channels)] = plain
        return recording

    def to_xarray(self) -> "xr.Dataset":
        import xarray as xr

        columns = [
            part for name, channel in self.channels.items() for part in _split(name, channel)
        ]
        _, longest, lead = max(columns, key=lambda c: (c[2].clock.time is not None, len(c[1])))
        starts = {channel.clock.start for channel in self.channels.values()} - {None}
        variables = {}
        for name, values, channel in columns:
            first = "sample" if len(values) == len(longest) else f"sample_{len(values)}"
            others = [f"axis{axis}_{size}" for axis, size in enumerate(values.shape)][1:]
            unit = channel.heading.unit
            attrs = {"units": unit and unit.symbol, "sample_interval": channel.clock.interval}
            attrs = {key: value for key, value in attrs.items() if value}
            if len(starts) > 1 and channel.clock.start is not None:
                attrs["start_time"] = channel.clock.start
            variables[name] = ([first, *others], values, attrs)
        dataset = xr.Dataset(variables, attrs={"source": str(self.path), "notes": self.notes})
        if lead.clock.time is not None and "time" not in variables:
            dataset.coords["time"] = ("sample", lead.clock.time, {"units": "s"})
        if lead.clock.segments and "segment" not in variables:
            segment = np.searchsorted(lead.clock.segments, np.arange(len(longest)), "right")
            dataset.coords["segment"] = ("sample", segment)
        intervals = {channel.clock.interval for channel in self.channels.values()} - {None}
        if len(intervals) == 1:
            dataset.attrs["sample_interval"] = intervals.pop()
        return dataset


def sample_axis(values: Array, clock: FileClock) -> int:
    """The axis as long as the time axis, or else the longest."""
    if clock.time is not None and clock.time.size in values.shape:
        return values.shape.index(clock.time.size)
    return int(np.argmax(values.shape))


def _split(name: str, channel: FileArray) -> list[tuple[str, Array, FileArray]]:
    """An array's channels, samples first. They lie along the axis beside the samples."""
    values = channel.values
    if values.ndim == 1:
        return [(name, values, channel)]
    along = sample_axis(values, channel.clock)
    across = along + 1 if along + 1 < values.ndim else along - 1
    return [
        (f"{name}[{':,' * across}{index}]", part, channel)
        for index, part in enumerate(np.moveaxis(values, (across, along), (0, 1)))
    ]


def unused(name: str, taken: Container[str]) -> str:
    """`name`, numbered if another channel already has it."""
    free, count = name, 1
    while free in taken:
        count += 1
        free = f"{name}#{count}"
    return free
