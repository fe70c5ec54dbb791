"""From a table to a recording: plain or compressed text, or the sheets of a workbook."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import re
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from innocap.errors import InputError
from innocap.importers import dates
from innocap.importers.columns import (
    names_channels,
    require_one_channel,
    timed,
)
from innocap.importers.headings import header_rows, headings, read_metadata
from innocap.importers.labels import (
    SOURCE,
    VERTICAL_SCALE,
    VERTICAL_UNIT,
    Heading,
    Metadata,
    Unit,
    any_unit,
    is_setting,
    parse_heading,
)
from innocap.importers.layout import Layout, find_layout
from innocap.importers.recording import FileArray, Recording
from innocap.importers.rows import line_of, read_rows
from innocap.importers.text import Row, Text
from innocap.importers.timebase import Array, FileClock

_MOST_UNNAMED = 64
"""Columns. A bare table that is wider, and wider than long, has its samples along the lines."""
_MOST_SETTINGS = 16
"""Rows with numbers in a sheet that may be left out as no table."""
_LARGEST_UNPACKED = 4 * 2**30
_CODES_PER_DIVISION = 25
"""Of a GW Instek oscilloscope."""
_MOST_DIVISIONS = 20
"""No screen shows this many, so whole numbers that span more are codes and not volts."""


def read_text(path: Path) -> Recording:
    return _read(path, Text.of(path))


def read_compressed(path: Path) -> Recording:
    data = bytearray()
    with _unpacking(path) as file:
        while piece := file.read(2**24):
            data += piece
            if len(data) > _LARGEST_UNPACKED:
                raise InputError(
                    f"{path} holds over {_LARGEST_UNPACKED // 2**30} GiB; unpack it first"
                )
    if b"\0" in data[:1024] and not data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{path} holds no text table; unpack it, and import what it holds")
    return _read(path, Text.of(path, bytes(data)))


def _unpacking(path: Path) -> Any:
    if unpacker := {".gz": gzip, ".bz2": bz2, ".xz": lzma}.get(path.suffix.lower()):
        return unpacker.open(path)
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files; unzip it, and import those")
        return archive.open(names[0])


def read_workbook(path: Path) -> Recording:
    """Each sheet is read as the CSV file that it would be saved as, with every digit."""
    from python_calamine import CalamineWorkbook

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        book = CalamineWorkbook.from_filelike(file)
        found = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    sheets, errors = {}, []
    for name, cells in found.items():
        rows = cells.to_python(skip_empty_area=False)
        saved = io.StringIO()
        csv.writer(saved, delimiter="\t").writerows(map(_cell_text, row) for row in rows)
        try:
            if rows:
                text = Text.of(path, saved.getvalue().encode(), f"{path}, sheet {name}")
                sheets[name] = _read(path, text)
        except InputError as error:
            errors.append(error)
            # A sheet of remarks or settings is no table. One that is mostly numbers is spoilt.
            if sum(any(isinstance(cell, float) for cell in row) for row in rows) > _MOST_SETTINGS:
                raise
    if errors and not sheets:
        raise errors[0]
    recording = next(iter(sheets.values())) if len(sheets) == 1 else Recording(path)
    if len(sheets) > 1:
        for name, sheet in sheets.items():
            recording.channels |= {f"{name}/{key}": each for key, each in sheet.channels.items()}
            recording.notes += [f"sheet {name}: {note}" for note in sheet.notes]
    recording.notes += [f"left out a sheet: {error}" for error in errors]
    return recording


def _cell_text(cell: object) -> str:
    if type(cell) is datetime.date:  # The library's form for any time that falls on midnight.
        return f"{cell} 00:00:00"
    return " ".join(str(cell).split()).removesuffix(".0" if isinstance(cell, float) else "")


def _read(path: Path, text: Text) -> Recording:
    layout = find_layout(text)
    names, units = header_rows(layout)
    metadata = read_metadata(layout, names, units)
    if (label := _label_cell(layout, names)) is not None:
        return _read_across(path, layout, label, metadata)
    found = headings(layout, names, units)
    has_time = any(heading.says_time or heading.in_seconds for heading in found)
    stamped = [] if has_time or metadata.interval else dates.stamp_cells(layout)
    labels = [
        n
        for n, name in enumerate(names[: layout.cells])
        if names_channels(name, n not in layout.columns)
    ]
    worded = stamped + [n for n in labels if n not in layout.columns]
    block = read_rows(layout, worded)
    cells = dict(zip(layout.columns + worded, [*block.values, *block.words], strict=True))
    for n in labels:
        require_one_channel(text.name, names[n], cells[n])
    values, notes = block.values, block.notes
    if not names and len(values) > max(values.shape[1], _MOST_UNNAMED):
        return Recording.of(
            path, [FileArray(Heading("data"), values.T, FileClock(metadata.interval))], notes
        )
    kept = _filled_rows(values, timed=has_time or bool(stamped))
    if (rows := len(kept)) < 2:
        raise InputError(f"{text.name} has fewer than two rows of numbers; export it again")
    if rows < metadata.length:
        raise InputError(
            f"{text.name} is truncated: it stops at line {line_of(layout, int(kept[-1]))}, after "
            f"{rows:,} of the {metadata.length:,} samples that its header states; export it again, "
            "or correct the header if it was shortened on purpose"
        )
    breaks = {int(np.searchsorted(kept, row)) if kept[-1] >= rows else row for row in block.breaks}
    clock = FileClock(metadata.interval, segments=tuple(sorted(breaks - {0, rows})))
    values = values[:, :rows] if isinstance(kept, range) else values[:, kept]
    columns = [FileArray(*pair, clock) for pair in zip(found, values, strict=True)]
    if stamped:
        columns = _with_dates(columns, block.words[: len(stamped), kept], notes)
    channels = _named(_in_volts(timed(columns, notes), metadata, notes), metadata)
    read = {*layout.columns, *stamped}
    if unread := [name for n, name in enumerate(names) if n not in read and not _is_spare(name)]:
        notes.append(f"no column of numbers under {', '.join(unread)}")
    recording = Recording.of(path, channels, notes)
    recording.line_of = lambda row: line_of(layout, int(kept[row]))
    return recording


def _with_dates(columns: list[FileArray], stamps: Array, notes: list[str]) -> list[FileArray]:
    """The columns, after a time axis made of the dates and of any column of their fractions."""
    seconds = dates.seconds(stamps)
    if seconds is None:
        notes.append("the dates and times are not understood; write them as 2024-12-31 23:59:59.5")
        return columns
    fractions = [c for c in columns if c.heading.name.lower() == "fractional seconds"]
    seconds = seconds + sum(column.values for column in fractions[:1])
    time = FileArray(Heading("time", Unit("s"), dated=True), seconds, columns[0].clock)
    others = [column for column in columns if all(column is not part for part in fractions)]
    return [*others, time]


def _label_cell(layout: Layout, names: Row) -> int | None:
    """In a table with a channel on each line, the cell that names it."""
    if "fieldname" in names:
        return names.index("fieldname")
    label = layout.columns[0] - 1
    unnamed = all(name.isdigit() or not name for name in names[label + 1 :])
    wide = len(layout.columns) > max(_MOST_UNNAMED, len(layout.first_rows))
    labels = [row[label] for row in layout.first_rows]
    return (
        label if wide and unnamed and label >= 0 and all(x[:1].isalpha() for x in labels) else None
    )


def _read_across(path: Path, layout: Layout, label: int, metadata: Metadata) -> Recording:
    """A channel on each line, as lock-in amplifiers save. A name that comes again is a segment."""
    block = read_rows(layout, [label])
    samples = block.values[np.array(layout.columns) > label].T
    lines: dict[str, list[Array]] = {}
    for name, values in zip(block.words[0], samples, strict=True):
        # The line of a short segment ends in empty cells.
        lines.setdefault(name, []).append(
            values[: np.flatnonzero(values == values).max(initial=0) + 1]
        )
    joined = False
    if layout.header and "fieldname" in layout.header[-1] and (ticks := lines.pop("timestamp", [])):
        block.notes.append("left out timestamp, which counts the ticks of a clock of unknown rate")
        steps = np.diff(np.concatenate(ticks))
        joined = bool(steps.min() > 0 and steps.max() < 1.5 * steps.min())
    columns = []
    for name, parts in lines.items():
        starts = [] if joined else np.cumsum([len(part) for part in parts[:-1]]).tolist()
        clock = FileClock(metadata.interval, segments=tuple(starts))
        columns.append(FileArray(parse_heading(name), np.concatenate(parts), clock))
    return Recording.of(path, timed(columns, block.notes), block.notes)


def _filled_rows(values: Array, timed: bool) -> range | Array:
    """The rows that are more than a spreadsheet's bare separators.

    Inside a table with no time axis such a row may be a lost sample, so it stays, as a gap.
    """
    if len(values) == 1 or not np.isnan(values[0]).any():
        return range(values.shape[1])
    filled = np.flatnonzero(~np.isnan(values).all(axis=0))
    return filled if timed else range(filled.max(initial=-1) + 1)


def _is_spare(name: str) -> bool:
    """Whether a header cell is one that exports put over no samples."""
    return (
        name.lower() in ("", "start", "x_value", "comment", "unit")
        or "=" in name
        or is_setting(name)
    )


def _in_volts(columns: list[FileArray], metadata: Metadata, notes: list[str]) -> list[FileArray]:
    """Give columns the units that the settings state, unless they hold a converter's codes."""
    units, scales = metadata.texts(VERTICAL_UNIT), metadata.numbers(VERTICAL_SCALE)
    found = []
    for n, column in enumerate(columns):
        heading, values = column.heading, column.values
        if not heading.unit and len(units) == len(columns):
            heading = replace(heading, unit=any_unit(units[n]))
            whole = len(scales) == len(columns) and not np.nansum(values % 1)
            if heading.name == "Waveform Data":
                heading = replace(heading, name="")
                if whole and column.clock.time is None:
                    values = values * (scales[n] / _CODES_PER_DIVISION)
            elif whole and np.nanmax(values) - np.nanmin(values) > _MOST_DIVISIONS * scales[n]:
                heading = replace(heading, unit=None)
                notes.append(f"column {n} holds the converter's codes, and not {units[n]}")
        found.append(FileArray(heading, values, column.clock))
    return found


def _named(columns: list[FileArray], metadata: Metadata) -> list[FileArray]:
    """Fill in names from the settings. Blank names continue the array to their left."""
    sources = metadata.texts(SOURCE)
    groups: list[list[FileArray]] = []
    for n, column in enumerate(columns):
        heading = column.heading
        if not heading.label and groups and groups[-1][0].heading.label:
            groups[-1].append(column)
            continue
        fallback = sources[n] if len(sources) == len(columns) else f"ch{n}"
        groups.append([replace(column, heading=replace(heading, name=heading.name or fallback))])
    return [
        replace(first, values=np.stack([c.values for c in (first, *rest)]).T) if rest else first
        for first, *rest in groups
    ]
