"""The names, units and settings that stand above, or beside, a table's block of numbers."""

import re
from collections.abc import Iterator
from dataclasses import replace

from innocap.errors import InputError
from innocap.importers.labels import (
    Heading,
    Metadata,
    any_unit,
    is_setting,
    known_unit,
    parse_heading,
)
from innocap.importers.layout import Layout
from innocap.importers.text import Row

_COMMENT = r"^\s*(#|%|//)+\s*"
_NO_UNIT = ("", "-", "sequence", "value")


def header_rows(layout: Layout) -> tuple[Row, Row]:
    """The row of names and the row of units; either may be empty."""
    unclosed = [line for line in layout.above if line.count('"') % 2]
    if len(unclosed) > 1 and unclosed[-1] in layout.header:
        raise InputError(
            f"{layout.text.name}: a quoted heading runs over several lines, up to "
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
        if n + 1 < len(names) and names[n + 1].lower() in ("unit", "units"):
            # A meter's buffer has a column of units, such as "Volt DC", beside each of readings.
            unit = "".join(layout.first_rows[0][n + 1 : n + 2]).partition(" ")[0]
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
    # LabVIEW states a setting for each channel, even for those that hold nothing.
    for row in rows:
        numbers = all(map(layout.dialect.is_number, row[1 : layout.cells]))
        if len(row) >= layout.cells > 2 and numbers:
            row[1:] = [row[n] for n in layout.columns if n]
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
