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
_SLAB_BYTES = 2**23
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

    unended = _check_last_line(layout)
    reader = _Reader(layout, worded)
    values, filled = np.empty((len(layout.columns), 0)), 0
    for done, parts in reader.slabs():
        if (rows := reader.rows) > values.shape[1]:
            # Room for the rest, at this many rows a byte, saves joining the slabs later.
            values, old = np.empty((len(values), int(rows * (1.25 / done - 0.25)))), values
            values[:, :filled] = old[:, :filled]
        if rows > filled:
            new = np.concatenate(parts, axis=1, out=values[:, filled:rows])
            if not -_OVER_RANGE < new.min() <= new.max() < _OVER_RANGE:
                new[np.abs(new) >= _OVER_RANGE] = np.nan
        filled = rows
    notes = reader.notes() + unended
    if layout.width == 1:  # Then a blank line looks just like an empty cell.
        with layout.open() as file:
            if layout.above[-1:] == [""] or re.search(rb"\n *\r?\n *\S", file.read()):
                notes.append("skipped blank lines; write nan where one is a missing sample")
    words = [pa.chunked_array(chunks, pa.string()) for chunks in reader.words]
    return Block(values[:, :filled], words, sorted(reader.breaks - {0, filled}), notes)


def line_of(layout: Layout, row: int) -> int:
    """The line that holds a row of the block."""
    reader = _Reader(layout, ())
    for _ in reader.slabs(wanted=row):
        if reader.rows > row:
            break
    return int(reader.lines[row - reader.rows])


class _Reader:
    """Reads the block a slab at a time, so that Arrow's copy of it stays small.

    Arrow reads a slab whose lines are all alike. In any other it reads the regular lines, and the
    rest are judged here. Comments may stand anywhere. Other text may end the block, or interrupt
    it if the header then repeats.
    """

    def __init__(self, layout: Layout, worded: Sequence[int]) -> None:
        self.layout, self.worded = layout, worded
        self.rows = 0
        self.words: list[list[Any]] = [[] for _ in worded]
        self.breaks: set[int] = set()
        self.lines = np.zeros(0, int)
        """That hold the rows of the last slab that was read line by line."""
        self._text: tuple[int, str] | None = None
        """The line and the words at which the present stretch of text began."""
        self._repeats: list[int] = []
        self._header = [layout.dialect.split(line) for line in layout.header[-1:]]
        self._keys = {layout.dialect.split(line)[0] for line in layout.above}
        self._counted = layout.offset, len(layout.above)
        """A byte, and the lines before it."""

    def slabs(self, wanted: int = -1) -> Iterator[tuple[float, list[Array]]]:
        """The share read so far, and each slab's numbers as parts of shape (columns, rows).

        The slab with the row `wanted` is read line by line.
        """
        import pyarrow as pa

        layout = self.layout
        with layout.open() as file:
            for slab in _slabs(file):
                table = None
                # Arrow would take a comment or a total for a row whose first cell is text.
                suspect = 0 not in layout.columns and _may_hold_remarks(slab)
                if not (self._text or suspect or layout.width > _WIDEST):
                    with suppress(pa.ArrowInvalid):
                        table = self._parse(slab)
                if table is None or self.rows <= wanted < self.rows + table.num_rows:
                    parts = [self._by_line(slab, file.tell() - slab.size)]
                else:
                    parts = _numbers(table, len(layout.columns))
                    for chunks, n in zip(self.words, self.worded, strict=True):
                        chunks += table[str(n)].chunks
                self.rows += sum(part.shape[1] for part in parts)
                yield (file.tell() - layout.offset) / (file.size() - layout.offset), parts

    def _parse(self, slab: Any) -> Any:
        """A table of the numbers and then the words. An odd line is an ArrowInvalid."""
        import pyarrow as pa
        from pyarrow import csv

        layout = self.layout
        types = {str(n): pa.float64() for n in layout.columns}
        types |= {str(n): pa.string() for n in self.worded}
        return csv.read_csv(
            pa.BufferReader(slab),
            csv.ReadOptions(column_names=list(map(str, range(layout.cells)))),
            csv.ParseOptions(delimiter=layout.dialect.separator, quote_char=layout.quoted and '"'),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=MISSING,
                decimal_point=layout.dialect.decimal,
            ),
        )

    def _by_line(self, slab: Any, offset: int) -> Array:
        import pyarrow as pa

        layout = self.layout
        self._counted = offset, self._counted[1] + _count_lines(layout, self._counted[0], offset)
        first = self._counted[1] + 1
        lines, regular = _regular_lines(layout, slab)
        odd, markers = {}, []
        if regular[0]:
            self._require_no_text()
        for n in np.flatnonzero(~regular).tolist():
            text = decode(lines[n].as_buffer().to_pybytes())
            row = layout.dialect.split(text)
            if begins_segment(text):
                markers.append(n)
            elif re.match(_SUMMARY, row[0]) and not layout.first_rows[0][0][:1].isalpha():
                self._text = self._text or (first + n, row[0])
            elif text.strip() and self._is_samples(row, first + n, is_comment(text)):
                odd[n] = row, self._values(row, first + n)
            if regular[n + 1 : n + 2].any():
                self._require_no_text()
        held = np.union1d(np.flatnonzero(regular), list(odd)).astype(int)
        self.lines, plain = first + held, regular[held]
        self.breaks.update((self.rows + np.searchsorted(held, markers)).tolist())
        values = np.empty((len(layout.columns), held.size))
        values[:, ~plain] = np.reshape([found for _, found in odd.values()], (-1, len(values))).T
        table = self._parse(_joined(lines.filter(regular))) if plain.any() else None
        if table is not None:
            values[:, plain] = np.concatenate(_numbers(table, len(values)), axis=1)
        for chunks, n in zip(self.words, self.worded, strict=True):
            words = np.empty(held.size, object)
            words[~plain] = ["".join(row[n : n + 1]) for row, _ in odd.values()]
            words[plain] = [] if table is None else table[str(n)].to_numpy()
            chunks.append(pa.array(words, pa.string()))
        return values

    def notes(self) -> list[str]:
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


def _slabs(file: Any) -> Iterator[Any]:
    """The rest of a stream, in buffers of whole lines."""
    while (slab := file.read_buffer(_SLAB_BYTES)).size:
        if file.tell() < file.size():
            text = slab[-_TAIL_BYTES:].to_pybytes()
            text = text if b"\n" in text else slab.to_pybytes()
            spare = len(text) - 1 - text.rfind(b"\n" if b"\n" in text else b"\r")
            if spare == slab.size:
                raise ValueError(f"it has a line of over {_SLAB_BYTES // 2**20} MB")
            file.seek(-spare, 1)
            slab = slab[: slab.size - spare]
        yield slab


def _numbers(table: Any, columns: int) -> list[Array]:
    # Going by way of a tensor keeps Arrow from importing pandas.
    batches = filter(len, table.select(range(columns)).to_batches())
    return [batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T for batch in batches]


def _may_hold_remarks(slab: Any) -> bool:
    """Whether any line begins with a letter, or as a comment does."""
    octets = np.frombuffer(slab, np.uint8)
    starts = np.append(0, _line_ends(slab))[:-1]
    firsts = octets[np.minimum(starts + (octets[starts] == ord('"')), slab.size - 1)]
    return bool(((firsts >= ord("A")) | np.isin(firsts, list(b"#%/"))).any())


def _line_ends(slab: Any) -> Array:
    """The byte after each line. The last may have no line break."""
    octets = np.frombuffer(slab, np.uint8)[:-1]
    ends = np.flatnonzero(octets == ord("\n"))
    if not ends.size and slab[-1] != ord("\n"):
        ends = np.flatnonzero(octets == ord("\r"))
    return np.append(ends + 1, slab.size)


def _count_lines(layout: Layout, begin: int, end: int | None = None) -> int:
    """The lines from one slab's first byte to another's, or else to the end."""
    count = 0
    with layout.open() as file:
        file.seek(begin)
        for slab in _slabs(file):
            if end is not None and file.tell() > end:
                break
            count += _line_ends(slab).size
    return count


def _regular_lines(layout: Layout, slab: Any) -> tuple[Any, Array]:
    """A slab's lines as an Arrow array, and which of them have a number in every column."""
    import pyarrow as pa
    from pyarrow import compute

    offsets = np.concatenate([[0], _line_ends(slab)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), slab]
    lines = pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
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
    """The buffer of these lines."""
    _, offsets, text = lines.buffers()
    return text[: np.frombuffer(offsets, np.int64)[len(lines)]]


def _check_last_line(layout: Layout) -> list[str]:
    """Refuse a file that stops inside a row: what is left of a number reads as another number.

    Where that cannot be told either way, there is a note.
    """
    with layout.open() as file:
        file.seek(max(layout.offset, file.size() - _TAIL_BYTES))
        if (tail := file.read()).endswith((b"\n", b"\r")):
            return []
    rows = [layout.dialect.split(decode(line)) for line in tail.splitlines()[1:]]
    cut = _is_cut(rows, layout) if rows else False
    if cut:
        line = len(layout.above) + _count_lines(layout, layout.offset)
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
