"""Results as tables of text: for the terminal, and for the page."""

import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from innocap.analysis.result import BREAKDOWNS, FIELDS, PointResult, Share
from innocap.analysis.trials import Origin
from innocap.capacity.intervals import decimals, quote
from innocap.config.units import brief

Cells: TypeAlias = dict[str, str]

DELAYS = 12
"""Of a single trial's linear memory, so many are shown."""
WIDTH = 160
"""Of a file or a pipe."""


def text(runs: Sequence[Origin], points: Sequence[PointResult]) -> str:
    """All the points in one set of tables, and then what was found wrong."""
    names = run_names(runs)
    rows = [(_label(point, names[point.origin]), point) for point in points]
    lines = _table("Capacity split, with 95 % intervals", [(at, split_cells(p)) for at, p in rows])
    for title, shares in BREAKDOWNS.items():
        lines += _table(title, [(at, cells) for at, p in rows if (cells := _cells(shares(p)))])
    if len(points) == 1:
        lines += _table("Linear memory", _memory(points[0]))
    lines += [*unfinished(runs), *_remarks(rows)]
    # Names come from users' files, and no control character in one may steer the terminal.
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in "\n".join(lines))


def run_names(runs: Sequence[Origin]) -> dict[Origin, str]:
    """As little of each run's path as tells them apart; nothing for a single run."""
    if len(runs) == 1:
        return {runs[0]: ""}
    distinct = len({run.name for run in runs}) == len(runs)
    return {run: run.name if distinct else str(run) for run in runs}


def unfinished(runs: Sequence[Origin]) -> list[str]:
    return [
        f"{name or 'The run'} is unfinished: {run.committed:,} of {run.header.planned:,} planned "
        "trials are stored."
        for run, name in run_names(runs).items()
        if run.committed < run.header.planned
    ]


def split_cells(point: PointResult) -> Cells:
    """A point's row of the main table, by heading."""
    lacking = point.inputs * point.trials - point.total_trials
    size = f"{point.inputs} x {point.trials}" + (f" less {lacking}" if lacking else "")
    cells = {}
    for key, read in point.knobs.items():
        knob = key.partition(".")[2]
        unit = (point.origin.header.bench or {})["knobs"][knob]["unit"]
        cells[f"{knob} read"] = f"{read:g} {unit}".rstrip()
    cells["inputs x trials"] = size
    for name, column in FIELDS.items():
        value, interval = getattr(point, name), getattr(point, f"{name}_interval", None)
        if not column.heading or value is None or not column.when(point):
            continue
        if interval:
            cells[column.heading] = quote(value, interval)
        elif column.form:
            cells[column.heading] = format(value, column.form)
        elif point.c_ip_interval:
            cells[column.heading] = f"{value:.{decimals(point.c_ip_interval)}f}"
    return cells


def _cells(shares: list[Share]) -> Cells:
    return {share.heading: quote(share.value, share.interval) for share in shares if share.shown}


def _label(point: PointResult, run: str) -> Cells:
    swept = {key: brief(value) for key, value in point.coords.items()}
    return {"run": run} | swept if run else swept


def _memory(point: PointResult) -> list[tuple[Cells, Cells]]:
    """Shown for single trials, where it takes the place of the split."""
    if point.split or not point.tasks or 1 not in point.tasks.tasks:
        return []
    delays = zip(range(DELAYS), point.tasks.memory(), point.tasks.memory_interval(), strict=False)
    return [({"delay": str(lag)}, {"capacity": quote(value, ends)}) for lag, value, ends in delays]


def _remarks(points: list[tuple[Cells, PointResult]]) -> Iterable[str]:
    """Findings and notes. One that several points share is given once."""
    places = defaultdict(list)
    for label, point in points:
        found = [f"[{f.code}] {f.message}\n  remedy: {f.remedy}" for f in point.findings]
        for remark in found + [f"note: {note}" for note in point.notes]:
            places[remark].append(", ".join(f"{key} = {value}" for key, value in label.items()))
    for remark, where in places.items():
        yield remark if len(where) == len(points) else f"{remark}\n  at {'; '.join(where)}"
    if points and all(point.diagnosis and not point.findings for _, point in points):
        yield "No findings."


def _table(title: str, rows: list[tuple[Cells, Cells]]) -> list[str]:
    """Rows of (label, cells). Columns that do not fit go on below, so no digit is ever cut."""
    if not rows:
        return []
    labels, columns = _columns([label for label, _ in rows]), _columns([row for _, row in rows])
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else WIDTH
    parts = [[*labels, columns[0]]]
    for column in columns[1:]:
        if sum(len(each[0]) + 2 for each in parts[-1]) + len(column[0]) > width:
            parts.append(labels.copy())
        parts[-1].append(column)
    blocks = ["\n".join(map("  ".join, zip(*part, strict=True))) + "\n" for part in parts]
    return [title, *blocks]


def _columns(rows: list[Cells]) -> list[list[str]]:
    """Each column as its heading and its cells, padded to one width."""
    columns = [[key, *(row.get(key, "-") for row in rows)] for key in headings(rows)]
    widths = [max(map(len, column)) for column in columns]
    return [[c.rjust(w) for c in column] for column, w in zip(columns, widths, strict=True)]


def headings(rows: list[Cells]) -> list[str]:
    """Those of all rows, each just after the one that it follows in its own row."""
    keys: list[str] = []
    for row in rows:
        place = 0
        for key in row:
            if key not in keys:
                keys.insert(place, key)
            place = keys.index(key) + 1
    return keys
