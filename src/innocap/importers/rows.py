"""Read a table's block of numbers with Arrow, and say by line what is wrong with it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from innocap.errors import InputError
from innocap.importers.layout import Layout, holds_numbers
from innocap.importers.text import MISSING, Row, begins_segment, decode, is_comment, not_a_number
from innocap.importers.timebase import Array

_OVER_RANGE = 9.9e37
"""SCPI instruments write 9.9e37 for infinity, and 9.91e37 for a sample with no value."""
_WIDEST = 1000
"""Columns. Past this, Arrow is no faster than reading line by line."""
_SLAB_BYTES = 2**24
_LONGEST_ROW = 2**18
_SUMMARY = r"(?i:(grand )?total|sum|summe|mean|average|avg|std|stdev|min|max)\b"
"""How the rows begin that a spreadsheet puts under a table."""
_TAIL_BYTES = 2**15
_FEWEST_COMPARED = 5


@dataclass
class Block:
    """The rows of a table."""

    values: Array
    """(columns, rows)."""
    words: list[Any]
    """The columns of text that were asked for, as Arrow arrays."""
    breaks: list[int] = field(default_factory=list)
    """Rows that follow a line such as "# trial 2"."""
    notes: list[str] = field(default_factory=list)


def read_rows(layout: Layout, worded: Sequence[int] = ()) -> Block:
    """The block's numbers, and its text in the cells `worded`."""
    import pyarrow as pa

    block = None
    with layout.open() as file:
        file.seek(max(layout.offset, file.size() - _TAIL_BYTES))
        tail: bytes = file.read()
    # Arrow would take a comment or a total for a row whose first cell is text.
    last = map(decode, tail.splitlines()[-_FEWEST_COMPARED:])
    odd = any(map(begins_segment, layout.above[-1:])) or any(_sums_up(layout, x) for x in last)
    if layout.width <= _WIDEST and not odd:
        with suppress(pa.ArrowInvalid), layout.open() as file:
            block = _parse(layout, file, worded)
    unended = _check_last_line(layout, tail)
    block = block or _Lines(layout).block(worded)
    block.notes += unended
    values = block.values
    if values.size and not -_OVER_RANGE < values.min() <= values.max() < _OVER_RANGE:
        values[np.abs(values) >= _OVER_RANGE] = np.nan
    if layout.width == 1:  # Then a blank line looks just like an empty cell.
        with layout.open() as file:
            if layout.above[-1:] == [""] or re.search(rb"\n *\r?\n *\S", file.read()):
                block.notes.append("skipped blank lines; write nan where one is a missing sample")
    return block


def line_of(layout: Layout, row: int) -> int:
    """The line that holds a row of the block."""
    return len(layout.above) + 1 + int(np.flatnonzero(_Lines(layout).held)[row])


def _sums_up(layout: Layout, line: str) -> bool:
    labelled = layout.first_rows[0][0][:1].isalpha()
    return not labelled and bool(re.match(_SUMMARY, line.lstrip('" ')))


def _parse(layout: Layout, source: Any, worded: Sequence[int]) -> Block:
    """Lines that are all alike. Any other line is an ArrowInvalid."""
    import pyarrow as pa
    from pyarrow import csv

    numbers, words = list(map(str, layout.columns)), list(map(str, worded))
    options = (
        csv.ReadOptions(column_names=list(map(str, range(layout.cells)))),
        csv.ParseOptions(delimiter=layout.dialect.separator, quote_char=layout.quoted and '"'),
        csv.ConvertOptions(
            column_types=dict.fromkeys(numbers, pa.float64()) | dict.fromkeys(words, pa.string()),
            include_columns=numbers + words,
            null_values=MISSING,
            decimal_point=layout.dialect.decimal,
        ),
    )
    values, filled, texts, begin = np.empty((len(numbers), 0)), 0, [], source.tell()
    for slab in _slabs(source):
        table = csv.read_csv(pa.BufferReader(slab), *options)
        texts.append(table.select(words))
        if (rows := filled + table.num_rows) > values.shape[1]:
            # Room for the rest, at this many rows a byte, saves joining the slabs later.
            left = (source.size() - source.tell()) / (source.tell() - begin)
            values, old = np.empty((len(numbers), int(rows * (1 + 1.25 * left)))), values
            values[:, :filled] = old[:, :filled]
        # Going by way of a tensor keeps Arrow from importing pandas.
        for batch in filter(len, table.select(numbers).to_batches()):
            tensor = batch.to_tensor(null_to_nan=True, row_major=False)
            values[:, filled : filled + len(batch)] = tensor.to_numpy().T
            filled += len(batch)
    return Block(values[:, :filled], pa.concat_tables(texts).columns)


def _slabs(source: Any) -> Iterator[Any]:
    """A stream in buffers of whole lines, so that Arrow's copy of the numbers stays small."""
    while (slab := source.read_buffer(_SLAB_BYTES)).size:
        if source.tell() < source.size():
            tail = slab[-_LONGEST_ROW:].to_pybytes()
            spare = len(tail) - 1 - max(tail.rfind(b"\n"), tail.rfind(b"\r"))
            source.seek(-spare, 1)
            slab = slab[: slab.size - spare]
        yield slab


class _Lines:
    """A block with odd lines in it. Arrow reads the regular ones, and the rest are judged here.

    Comments may stand anywhere. Other text may end the block, or interrupt it if the header then
    repeats.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._text: tuple[int, str] | None = None
        """The line and the words at which the present stretch of text began."""
        self._repeats: list[int] = []
        self._markers: list[int] = []
        self._header = [layout.dialect.split(line) for line in layout.header[-1:]]
        self._keys = {layout.dialect.split(line)[0] for line in layout.above}
        self._lines, self._regular = _regular_lines(layout)
        self._odd: dict[int, tuple[Row, list[float]]] = {}
        for n in np.flatnonzero(~self._regular).tolist():
            text, line = decode(self._lines[n].as_buffer().to_pybytes()), len(layout.above) + 1 + n
            row = layout.dialect.split(text)
            if begins_segment(text):
                self._markers.append(n)
            elif _sums_up(layout, text):
                self._text = self._text or (line, row[0])
            elif text.strip() and self._is_samples(row, line, is_comment(text)):
                self._odd[n] = row, self._values(row, line)
            if self._regular[n + 1 : n + 2].any():
                self._require_no_text()
        self.held = self._regular.copy()
        """Which lines hold samples."""
        self.held[list(self._odd)] = True

    def block(self, worded: Sequence[int]) -> Block:
        import pyarrow as pa

        regular, odd = self._regular[self.held], list(self._odd.values())
        values = np.empty((len(self.layout.columns), len(regular)))
        values[:, ~regular] = np.reshape([numbers for _, numbers in odd], (-1, len(values))).T
        words = np.empty((len(worded), len(regular)), object)
        for column, n in zip(words, worded, strict=True):
            column[~regular] = [row[n] if n < len(row) else "" for row, _ in odd]
        if regular.any():
            parsed = _parse(self.layout, _joined(self._lines.filter(self._regular)), worded)
            values[:, regular] = parsed.values
            for column, texts in zip(words, parsed.words, strict=True):
                column[regular] = texts.to_numpy()
        breaks = np.unique(np.searchsorted(np.flatnonzero(self.held), self._markers))
        breaks = breaks[(breaks > 0) & (breaks < len(regular))]
        return Block(values, list(map(pa.array, words)), breaks.tolist(), self._notes())

    def _notes(self) -> list[str]:
        notes = []
        if self._repeats:
            count = len(self._repeats) + 1
            notes.append(f"joined {count} segments; the header repeats at line {self._repeats[0]}")
        if self._text:
            notes.append(f"left out the text from line {self._text[0]} on: {self._text[1][:40]!r}")
        return notes

    def _require_no_text(self) -> None:
        if self._text:
            line, text = self._text
            raise InputError(f"{self.layout.text.name}, line {line}: {not_a_number(text)}")

    def _is_samples(self, row: Row, line: int, comment: bool) -> bool:
        dialect, columns = self.layout.dialect, self.layout.columns
        if row in self._header:
            self._repeats.append(line)
            self._text = None
            return False
        if comment:
            return False
        numbers = holds_numbers(row, dialect, columns)
        worded = dialect.value(row[0]) is None
        if numbers and not (worded and (row[0] in self._keys or (self._text and 0 in columns))):
            self._require_no_text()
            return True
        if words := [cell for cell in row if dialect.value(cell) is None]:
            self._text = self._text or (line, words[0])
        return not self._text and len(row) > columns[-1]

    def _values(self, row: Row, line: int) -> list[float]:
        layout = self.layout
        dialect, columns = layout.dialect, layout.columns
        cells = [row[n] for n in columns if n < len(row)]
        values = [value for value in map(dialect.value, cells) if value is not None]
        # In the first row, named cells after the samples may be settings.
        named = len(self._header[0]) if self._header and line == len(layout.above) + 1 else 0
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
        raise InputError(f"{layout.text.name}, line {line}: {problem}")


def _regular_lines(layout: Layout) -> tuple[Any, Array]:
    """The block's lines as an Arrow array, and which of them have a number in every column."""
    import pyarrow as pa
    from pyarrow import compute

    with layout.open() as file:
        block = file.read_buffer()
    octets = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(octets == ord("\n"))
    ends = (ends if ends.size else np.flatnonzero(octets == ord("\r"))) + 1
    offsets = pa.py_buffer(np.concatenate([[0], ends, [len(octets)]], dtype=np.int64))
    lines = pa.Array.from_buffers(pa.large_string(), len(ends) + 1, [None, offsets, block])
    if layout.width > _WIDEST:
        return lines, np.zeros(len(lines), bool)
    dialect, columns = layout.dialect, set(layout.columns)
    separator, pad = re.escape(dialect.separator), " *"
    if dialect.separator == " ":
        parted = compute.ascii_split_whitespace(compute.ascii_trim_whitespace(lines))
        space, end, nothing = (pa.scalar(text, lines.type) for text in (" ", "\n", ""))
        lines = compute.binary_join_element_wise(compute.binary_join(parted, space), end, nothing)
        pad = ""
    number = f"{pad}{dialect.number}{pad}"
    number = f'(?:{number}|"{number}")' if layout.quoted else number
    blank = {n for n, cell in enumerate(layout.first_rows[-1]) if not cell}
    words = f'(?:[^{separator}"]*|"[^"]*")'
    cells = (number if n in columns else pad if n in blank else words for n in range(layout.cells))
    matches = compute.match_substring_regex(lines, f"^{separator.join(cells)}\\s*$")
    comments = compute.match_substring_regex(lines, rf'^[\s"]*(#\D|%|//|Step I|{_SUMMARY})')
    return lines, np.array(compute.and_not(matches, comments))


def _joined(lines: Any) -> Any:
    """A stream of these lines."""
    import pyarrow as pa

    _, offsets, text = lines.buffers()
    return pa.BufferReader(text[: np.frombuffer(offsets, np.int64)[len(lines)]])


def _check_last_line(layout: Layout, tail: bytes) -> list[str]:
    """Refuse a file that stops inside a row: what is left of a number reads as another number.

    Where that cannot be told either way, there is a note.
    """
    if tail.endswith((b"\n", b"\r")):
        return []
    rows = [layout.dialect.split(decode(line)) for line in tail.splitlines()[1:]]
    cut = _is_cut(rows, layout) if rows else False
    if cut:
        line = len(layout.above) + len(_regular_lines(layout)[0])
        raise InputError(
            f"{layout.text.name} is truncated: line {line} stops short, at "
            f"{decode(tail.splitlines()[-1])[-30:]!r}; export the file again, or delete that line "
            "(or, if it is whole, end it with a line break)"
        )
    return ["the last line has no line break, so its last number may be cut short"] * (cut is None)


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
