"""From a text table to a recording: the names, units and settings around its numbers."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from innocap.errors import InputError
from innocap.importers.labels import (
    SOURCE,
    VERTICAL_UNIT,
    Heading,
    Metadata,
    any_unit,
    is_setting,
    known_unit,
    parse_heading,
)
from innocap.importers.layout import Layout, Row, find_layout
from innocap.importers.recording import Array, Channel, Recording
from innocap.importers.rows import line_of, read_rows
from innocap.importers.timebase import Column, add_channels, take_time

_MOST_UNNAMED = 64
"""Columns. A bare table that is wider, and wider than long, has its samples along the lines."""
_COMMENT = r"^\s*(#|%|//)+\s*"
_NO_UNIT = ("", "-", "sequence", "value")


def read_table(path: Path) -> Recording:
    layout = find_layout(path)
    names, units = header_rows(layout)
    metadata = read_metadata(layout, names, units)
    values, notes = read_rows(layout)
    if not names and len(values) > max(values.shape[1], _MOST_UNNAMED):
        return Recording(path, {"data": Channel(values.T)}, metadata.interval, notes=notes)
    found = headings(layout, names, units)
    kept = _filled_rows(values, timed=any(h.says_time or h.in_seconds for h in found))
    if (rows := len(kept)) < 2:
        raise InputError(f"{path} has fewer than two rows of numbers; export it again")
    if rows < metadata.length:
        raise InputError(
            f"{path} is truncated: it stops at line {line_of(layout, int(kept[-1]))}, after "
            f"{rows:,} of the {metadata.length:,} samples that its header states; export it again, "
            "or correct the header if it was shortened on purpose"
        )
    values = values[:, :rows] if isinstance(kept, range) else values[:, kept]
    recording, columns = take_time(path, list(zip(found, values, strict=True)), metadata)
    add_channels(recording, _named(columns, metadata))
    recording.line_of = lambda sample: line_of(layout, int(kept[sample]))
    read = set(layout.columns)
    unread = [name for n, name in enumerate(names) if n not in read and not _is_spare(name)]
    recording.notes += notes + [f"no column of numbers under {', '.join(unread)}"] * bool(unread)
    return recording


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
    return name.lower() in ("", "start", "x_value", "comment") or "=" in name or is_setting(name)


def _named(columns: list[Column], metadata: Metadata) -> list[Column]:
    """Fill in names and units from the metadata. Blank names continue the array to their left."""
    sources = metadata.texts(SOURCE)
    units = metadata.texts(VERTICAL_UNIT)
    groups: list[list[Column]] = []
    for n, (heading, values) in enumerate(columns):
        if not heading.unit and len(units) == len(columns):
            heading = replace(heading, unit=any_unit(units[n]))
        if not heading.label and groups and groups[-1][0][0].label:
            groups[-1].append((heading, values))
            continue
        fallback = sources[n] if len(sources) == len(columns) else f"ch{n}"
        groups.append([(replace(heading, name=heading.name or fallback), values)])
    return [
        (group[0][0], np.stack([values for _, values in group]).T) if group[1:] else group[0]
        for group in groups
    ]


def header_rows(layout: Layout) -> tuple[Row, Row]:
    """The row of names and the row of units; either may be empty."""
    unclosed = [line for line in layout.above if line.count('"') % 2]
    if len(unclosed) > 1 and unclosed[-1] in layout.header:
        raise InputError(
            f"{layout.path}: a quoted heading runs over several lines, up to "
            f"{unclosed[-1][:40]!r}; write each heading on one line"
        )
    *upper, last = [_split(line, layout) for line in layout.header] or [[]]
    if not last:
        return [], []
    cells = [last[n] for n in layout.columns]
    units = [c for c in cells if known_unit(c) or c.lower() in _NO_UNIT or c[0] + c[-1] in "()[]"]
    if upper and upper[0] and 2 * len(units) > len(cells) and "".join(cells):
        names = [upper[0][n] for n in layout.columns]
        if all(names[1:]) and not any(re.search(r"\d[.,]\d|:\s*\d", name) for name in names):
            return upper[0], last
    return last, []


def _split(line: str, layout: Layout) -> Row:
    """A header line's cells, or none if it does not cover the columns."""
    line = re.sub(_COMMENT, "", line)
    if layout.dialect.separator != " ":
        row = layout.dialect.split(line)
        return row if len(row) > layout.columns[-1] else []
    # Between columns parted by spaces, a name may hold spaces too: try the surest gaps first.
    for gap in (r"\s*[,\t]\s*", r"\s{2,}", r"\s+(?![(\[])", r"(?<=[)\]])\s+", r"\s+"):
        if len(row := re.split(gap, line.strip())) == layout.width > layout.columns[-1]:
            return [cell.strip('"') for cell in row]
    return []


def headings(layout: Layout, names: Row, units: Row) -> list[Heading]:
    """A heading for each column of numbers; its name is empty where the file gives none."""
    found = []
    for n in layout.columns:
        heading = parse_heading(names[n] if names else "")
        unit = units[n] if units and units[n].lower() not in _NO_UNIT else ""
        if re.search(r"(^|[(\[/_ ])\ufffd+[sVA][)\]]?$", text := unit or heading.label):
            raise InputError(
                f"{layout.path}: the unit in {text!r} is not UTF-8 text; "
                "save the file as UTF-8, or write u for micro"
            )
        found.append(replace(heading, unit=any_unit(unit) or heading.unit))
    return found


def read_metadata(layout: Layout, names: Row, units: Row) -> Metadata:
    pairs = _pairs(layout, names, units)
    return Metadata((name, value.replace(layout.dialect.decimal, ".")) for name, value in pairs)


def _pairs(layout: Layout, names: Row, units: Row) -> Iterator[tuple[str, str]]:
    spaced = layout.dialect.separator == " "
    lines = [line for line in layout.above if not names or _split(line, layout) != names]
    rows = [
        re.split(r"(?<=[\w)])\s+(?=[-+]?\d)", line, maxsplit=1)
        if spaced
        else layout.dialect.split(line)
        for line in lines
    ]
    rows += [[cell for n, cell in enumerate(names) if n not in layout.columns and "=" in cell]]
    for row in layout.first_rows:
        rows.append([cell for n, cell in enumerate(row) if n not in layout.columns])
    for row in rows:
        yield from _row_pairs(row)
    # Rigol's Increment, or a column fs, has its one value under its name.
    for n, name in enumerate(names):
        for below in (units, layout.first_rows[0]):
            if n not in layout.columns and n < len(below):
                yield name, below[n]


def _row_pairs(row: Row) -> Iterator[tuple[str, str]]:
    """Settings written as `name: value`, as `name = value`, or as a name and cells of values."""
    name = ""
    for cell, following in zip(row, [*row[1:], ""], strict=False):
        key, *value = re.split(r"\s*[:=]\s*(?=\S)", cell, maxsplit=1)
        if is_setting(key):
            name = key
            # A comma inside the value would have cut it in two.
            if value and not following[:1].isdigit():
                yield name, value[0]
        elif name and cell:
            unit = cell[-1].isdigit() and re.fullmatch(r"\w?(s|Hz|Sa?/s)", following)
            yield name, f"{cell} {following}" if unit else cell
