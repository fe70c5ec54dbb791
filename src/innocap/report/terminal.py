"""Results as text for a terminal, with no line wider than it."""

import shutil
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from rich.cells import cell_len

from innocap.analysis.scores import Score
from innocap.analysis.sweep import RUN, place, printable
from innocap.capacity.intervals import decimals
from innocap.report.tables import (
    Cells,
    Estimate,
    ResultTable,
    Row,
    headings,
    label_cells,
    merged_notes,
    numbered,
    score_tables,
)
from innocap.store import without_paths

WIDTH = 80
"""Of a file or a pipe."""
FINEST = 5
"""The most decimal places of a rounded estimate."""
_SPELT = str.maketrans(
    {
        "\N{GREEK SMALL LETTER BETA}": "beta",
        "\N{GREEK CAPITAL LETTER OMEGA}": "ohm",
        "\N{SUPERSCRIPT MINUS}": "^-",
        "\N{SUPERSCRIPT TWO}": "2",
        "\N{SQUARE ROOT}": "rt",
    }
)
"""The toolkit's own symbols, which a pipe on Windows cannot carry."""


def text(tables: list[ResultTable], remarks: Iterable[str]) -> str:
    """The tables, of which the first is the answer, and then the remarks."""
    width = max(shutil.get_terminal_size().columns, 40) if sys.stdout.isatty() else WIDTH
    if tables and tables[0].rows[1:]:
        tables = min(tables, numbered(tables), key=lambda each: _cramping(each[0].rows, width))
    blocks = [_block(table, table is tables[0], width) for table in tables]
    blocks.append([line for remark in remarks for line in _wrapped(remark, width)])
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def scores_text(scores: Sequence[Score]) -> str:
    """What `innocap score` prints."""
    points = defaultdict(list)
    for score in scores:
        points[score.run, score.point].append(score)
    several_runs = len({run for run, _ in points}) > 1
    rows, notes = [], []
    for number, ((run, index), own) in enumerate(points.items()):
        label = {RUN: without_paths(run), **own[0].coords} if several_runs else own[0].coords
        row = Row(number if several_runs else index, label_cells(label), {})
        rows += [(row, score) for score in own]
        notes.append((place(label), [note for score in own for note in score.notes]))
    return text(score_tables(rows), [f"note: {note}" for note in merged_notes(notes)])


def _block(table: ResultTable, first: bool, width: int) -> list[str]:
    """A table in the first of its layouts that fits."""
    title, rows = f"{table.title}, with 95 % intervals" if first else table.title, table.rows
    if len(rows) > 1 and all(row.cells == rows[0].cells for row in rows) and not first:
        title, rows = f"{title}, at each point", [replace(rows[0], label={})]
    grids = (lines for lines in _grids(rows) if rows[1:] and _fits(lines, width))
    lines = next(grids, None) or [line for row in rows for line in _list(row, width)]
    return [*_wrapped(title, width), *lines, *_wrapped(table.note, width)]


def _grids(rows: list[Row], heading_lines: Sequence[int] = (1, 2)) -> Iterator[list[str]]:
    """From the fullest to the narrowest."""
    for shorten in dict, _each_rounded, _all_rounded:
        for lines in heading_lines:
            yield _grid([replace(row, cells=shorten(row.cells)) for row in rows], lines)


def _cramping(rows: list[Row], width: int) -> int:
    """In how many ways of writing their intervals these rows do not fit."""
    return sum(not _fits(lines, width) for lines in _grids(rows, [2]))


def _each_rounded(cells: Cells) -> Cells:
    """Each interval as the furthest that it reaches."""
    return {
        heading: " ".join(map(str, _all_rounded({"": c}).values())) for heading, c in cells.items()
    }


def _all_rounded(cells: Cells) -> Cells:
    """Bare values, and once for them all the furthest that any interval reaches."""
    estimates = [cell for cell in cells.values() if isinstance(cell, Estimate)]
    if not estimates:
        return cells
    reach = max(abs(end - each.value) for each in estimates for end in each.interval)
    reach = max(reach, 10**-FINEST)
    places = min(decimals((-reach, reach)), FINEST)
    bare = {
        heading: f"{cell.value:z.{places}f}" if isinstance(cell, Estimate) else cell
        for heading, cell in cells.items()
    }
    return {**bare, "each within": f"+-{reach:.{places}f}"}


def _grid(rows: list[Row], heading_lines: int) -> list[str]:
    """A line for each row."""
    columns = []
    for part in [row.label for row in rows], [row.cells for row in rows]:
        for heading in headings(part):
            cells, words = [_shown(row.get(heading, "-")) for row in part], _shown(heading)
            width = max(map(cell_len, [*cells, *words.split(), " "]))
            while len(textwrap.wrap(words, width)) > heading_lines:
                width += 1
            lines = textwrap.wrap(words, width) + cells
            columns.append((max(map(cell_len, lines)), lines))
    height = max(len(lines) for _, lines in columns)
    padded = [
        [" " * (width - cell_len(line)) + line for line in [""] * (height - len(lines)) + lines]
        for width, lines in columns
    ]
    return [("  " + "  ".join(line)).rstrip() for line in zip(*padded, strict=True)]


def _list(row: Row, width: int) -> list[str]:
    """A line for each cell."""
    label = ", ".join(f"{heading} = {cell}" for heading, cell in row.label.items())
    longest = min(max((len(_shown(heading)) for heading in row.cells), default=0), width // 2)
    pairs = (f"  {_shown(heading):{longest}}  {cell}" for heading, cell in row.cells.items())
    return [line for each in (label, *pairs) for line in _wrapped(each, width)]


def _wrapped(line: str, width: int) -> list[str]:
    indent = "    " if line.startswith(" ") else "  " if line.startswith(("[", "note:")) else ""
    return textwrap.wrap(_shown(line), width, subsequent_indent=indent, break_on_hyphens=False)


def _fits(lines: Iterable[str], width: int) -> bool:
    return all(cell_len(line) <= width for line in lines)


def _shown(cell: object) -> str:
    return printable(str(cell)).translate(_SPELT)
