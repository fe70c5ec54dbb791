"""Read a table's block of numbers, and say by line what is wrong with it."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from innocap.errors import InputError
from innocap.importers.layout import Layout, holds_numbers
from innocap.importers.parsers import Rows, parse
from innocap.importers.text import Row, begins_segment, decode, is_comment, not_a_number
from innocap.importers.timebase import Array

_OVER_RANGE = 9.9e37
"""SCPI instruments write 9.9e37 for infinity, and 9.91e37 for a sample with no value."""
_SLAB_BYTES = 2**21
_BY_LINE_BYTES = 2**11
_MOST_THREADS = 8
_SUMMARY = r"(?i:(grand )?total|sum|summe|mean|average|avg|std|stdev|min|max)\b"
"""How the rows begin that a spreadsheet puts under a table."""
_TAIL_BYTES = 2**15
_FEWEST_COMPARED = 5


@dataclass(frozen=True)
class Block:
    """The rows of a table."""

    values: Array
    """(columns, rows)."""
    words: Array
    """The cells of text that were asked for, likewise."""
    breaks: set[int]
    """Rows that follow a line such as "# trial 2"."""
    notes: list[str]


def read_rows(layout: Layout, worded: list[int]) -> Block:
    """The block's numbers, and its text in the cells `worded`."""
    unended = _check_last_line(layout)
    reader = _Reader(layout, worded)
    values, words = np.empty((len(layout.columns), 0)), []
    for end, (new, texts) in reader.slabs():
        filled = reader.rows - new.shape[1]
        if reader.rows > values.shape[1]:
            # Room for the rest, at this many rows a byte, saves joining the slabs later.
            done = (end - layout.span.start) / len(layout.span)
            values, old = np.empty((len(new), int(reader.rows * (1.25 / done - 0.25)))), values
            values[:, :filled] = old[:, :filled]
        if new.size and not -_OVER_RANGE < new.min() <= new.max() < _OVER_RANGE:
            new[np.abs(new) >= _OVER_RANGE] = np.nan
        values[:, filled : reader.rows] = new
        words.append(texts)
    notes = reader.notes() + unended
    # With one column, a blank line looks just like an empty cell.
    if layout.width == 1 and (
        layout.above[-1:] == [""] or re.search(rb"\n *\r?\n *\S", layout.text.read(layout.span))
    ):
        notes.append("skipped blank lines; write nan where one is a missing sample")
    return Block(values[:, : reader.rows], np.hstack(words), reader.breaks, notes)


def line_of(layout: Layout, row: int) -> int:
    """The line that holds a row of the block."""
    reader = _Reader(layout, [], wanted=row)
    next(slab for slab in reader.slabs() if reader.rows > row)
    return layout.text.line_at(reader.starts[row - reader.rows])


class _Reader:
    """Reads the block a slab at a time, and narrows a slab with odd lines down to those.

    Comments may stand anywhere. Other text may end the block, or interrupt it if the header then
    repeats. Lines are known by their first byte, since only a message needs their numbers.
    """

    def __init__(self, layout: Layout, worded: list[int], wanted: int = -1) -> None:
        self.layout, self.worded, self.wanted = layout, worded, wanted
        self.rows = 0
        self.breaks: set[int] = set()
        self.starts: list[int] = []
        """Of the rows that were last read line by line, as the row `wanted` always is."""
        self._text: tuple[int, str] | None = None
        """The line and the words at which the present stretch of text began."""
        self._repeats: list[int] = []
        self._header = [layout.dialect.split(line) for line in layout.header[-1:]]
        self._keys = {layout.dialect.split(line)[0] for line in layout.above}
        self._parse = partial(parse, layout, worded)

    def slabs(self) -> Iterator[tuple[int, Rows]]:
        """The byte at which each slab ends, and its rows."""
        spans = self.layout.text.slabs(self.layout.span, _SLAB_BYTES)
        # Once it has freed a large block, glibc keeps the parsers' memory between slabs.
        # Taking fresh pages each time would cost half as much again as the parsing.
        np.empty(15 * _SLAB_BYTES, np.uint8)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            for span, parsed in zip(spans, pool.map(self._parse, spans), strict=True):
                yield from self._narrowed(span, parsed)

    def _narrowed(self, span: range, parsed: Rows | None) -> Iterator[tuple[int, Rows]]:
        if not parsed or self._text or 0 <= self.wanted - self.rows < parsed[0].shape[1]:
            parts = self.layout.text.slabs(span, max(_BY_LINE_BYTES, len(span) // 16))
            if len(parts) > 1:
                for part in parts:
                    yield from self._narrowed(part, self._parse(part))
                return
            parsed = self._by_line(span)
        self.rows += parsed[0].shape[1]
        yield span.stop, parsed

    def _by_line(self, span: range) -> Rows:
        layout, start = self.layout, span.start
        values: list[list[float]] = []
        words, self.starts = [], []
        for raw in layout.text.read(span).splitlines(keepends=True):
            line = decode(raw)
            row, comment = layout.dialect.split(line), is_comment(line)
            if comment and begins_segment(line):
                self.breaks.add(self.rows + len(values))
            elif re.match(_SUMMARY, row[0]) and not layout.first_rows[0][0][:1].isalpha():
                self._text = self._text or (start, row[0])
            elif (line.strip() or row[1:]) and self._is_samples(row, start, comment):
                values.append(self._values(row, start))
                words.append(["".join(row[n : n + 1]) for n in self.worded])
                self.starts.append(start)
            start += len(raw)
        return (
            np.reshape(values, (len(values), len(layout.columns))).T,
            np.array(words, object).reshape(len(values), len(self.worded)).T,
        )

    def notes(self) -> list[str]:
        notes, line_at = [], self.layout.text.line_at
        if self._repeats:
            count, line = len(self._repeats) + 1, line_at(self._repeats[0])
            notes.append(f"joined {count} segments; the header repeats at line {line}")
        if self._text:
            start, text = self._text
            notes.append(f"left out the text from line {line_at(start)} on: {text[:40]!r}")
        return notes

    def _refusal(self, start: int, problem: str) -> InputError:
        text = self.layout.text
        return InputError(f"{text.name}, line {text.line_at(start)}: {problem}")

    def _is_samples(self, row: Row, start: int, comment: bool) -> bool:
        dialect, columns = self.layout.dialect, self.layout.columns
        if row in self._header:
            self._repeats.append(start)
            self._text = None
            return False
        if comment:
            return False
        numbers = holds_numbers(row, dialect, columns)
        worded = dialect.value(row[0]) is None
        if numbers and not (worded and (row[0] in self._keys or (self._text and 0 in columns))):
            if self._text:
                raise self._refusal(self._text[0], not_a_number(self._text[1]))
            return True
        if words := [cell for cell in row if dialect.value(cell) is None]:
            self._text = self._text or (start, words[0])
        return not self._text and len(row) > columns[-1]

    def _values(self, row: Row, start: int) -> list[float]:
        layout = self.layout
        dialect, columns = layout.dialect, layout.columns
        cells = [row[n] for n in columns if n < len(row)]
        values = [value for value in map(dialect.value, cells) if value is not None]
        # In the first row, named cells after the samples may be settings.
        named = len(self._header[0]) if self._header and start == layout.span.start else 0
        beyond = row[max(named, columns[-1] + 1) :]
        if len(values) < len(cells):
            problem = not_a_number(next(cell for cell in cells if dialect.value(cell) is None))
        elif len(cells) < len(columns):
            problem = (
                f"it has {len(cells)} of the {len(columns)} values in other rows, so it is "
                "truncated or ragged; export the file again, or mend the line"
            )
        elif len(row) != layout.width and any(map(dialect.is_number, beyond)):
            problem = (
                f"it has more values than the {len(columns)} in other rows; if a comma there "
                "marks decimals or thousands, write the number without it"
            )
        else:
            return values
        raise self._refusal(start, problem)


def _check_last_line(layout: Layout) -> list[str]:
    """Refuse a file that stops inside a row: what is left of a number reads as another number.

    Where that cannot be told either way, there is a note.
    """
    tail = layout.text.read(layout.span[-_TAIL_BYTES:])
    if tail.endswith((b"\n", b"\r")):
        return []
    rows = [layout.dialect.split(decode(line)) for line in tail.splitlines()[1:]]
    cut = _is_cut(rows, layout) if rows else False
    if cut:
        line = layout.text.line_at(layout.text.size)
        raise InputError(
            f"{layout.text.name} is truncated: line {line} stops short, at "
            f"{decode(tail.splitlines()[-1])[-30:]!r}; export the file again, or delete that line "
            "(or, if it is whole, end it with a line break)"
        )
    doubt = "the last line has no line break, so its last number may be cut short"
    return [doubt] if cut is None else []


def _is_cut(rows: list[Row], layout: Layout) -> bool | None:
    """Whether the final row stops early, or ends as no row before does; None if nothing shows."""
    (*before, final), last, dialect = rows, layout.columns[-1], layout.dialect
    if len(final) > last + 1 or not re.match(r"[-+.]?(\d|$)", final[-1]) or not any(final):
        return False
    if len(final) <= last:
        return bool(re.match(r"[-+\d]|$", final[0]))
    if not final[-1]:
        return all(len(row) > last and row[last] for row in before)
    if (value := dialect.value(final[-1])) is None:
        return True
    cells = [row[last] for row in before if len(row) > last and dialect.is_number(row[last])]
    if len(cells) < _FEWEST_COMPARED:
        return None
    endings = set(map(_ending, cells))
    if len(endings) == 1 and endings != {""}:
        return _ending(final[-1]) not in endings
    # A number that has lost its exponent, or digits before its point, is out of all proportion.
    values = np.array(list(map(dialect.value, cells)))
    low, high = np.nanmin(values), np.nanmax(values)
    if not low - (high - low) <= value <= high + (high - low):
        return True
    shortest = min(len(cell.lstrip("+-")) for cell in cells)
    return (
        len(cells) > 10 * _FEWEST_COMPARED and len(final[-1].lstrip("+-")) < shortest - 1
    ) or None


def _ending(number: str) -> str:
    """How a number's text ends: the form of its exponent, or else of its decimals."""
    match = re.search(r"[eE][-+]?\d*$", number) or re.search(r"[.,]\d*$", number)
    return re.sub(r"[-+\d]", "0", match[0]) if match else ""
