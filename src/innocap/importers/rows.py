"""Read a table's block of numbers with Arrow, and say by line what is wrong with it."""

import re
from typing import Any

import numpy as np

from innocap.errors import InputError
from innocap.importers.layout import MISSING, Layout, Row, decode, holds_numbers, not_a_number
from innocap.importers.recording import Array

_OVER_RANGE = 9.9e37
"""SCPI instruments write 9.9e37 for infinity, and 9.91e37 for a sample with no value."""
_WIDEST = 1000
"""Columns. Past this, Arrow is no faster than reading line by line."""
_TAIL_BYTES = 2**16


def read_rows(layout: Layout) -> tuple[Array, list[str]]:
    """The numbers as (columns, rows), and notes on the lines that were left out."""
    import pyarrow as pa

    _check_last_line(layout)
    try:
        with layout.open() as file:
            values, notes = _parse(layout, file), []
    except pa.ArrowInvalid:
        lines = _Lines(layout)
        values, notes = lines.values, lines.notes()
    if values.size and not -_OVER_RANGE < values.min() <= values.max() < _OVER_RANGE:
        values[np.abs(values) >= _OVER_RANGE] = np.nan
    if layout.width == 1:  # Then a blank line looks just like an empty cell.
        with layout.open() as file:
            if layout.above[-1:] == [""] or re.search(rb"\n *\r?\n *\S", file.read()):
                notes.insert(0, "skipped blank lines; write nan where one is a missing sample")
    return values, notes


def line_of(layout: Layout, row: int) -> int:
    """The line that holds a row of the block."""
    return int(_Lines(layout).numbers[row])


def _parse(layout: Layout, source: Any) -> Array:
    """(columns, rows) from lines that are all alike. Any other line is an ArrowInvalid."""
    import pyarrow as pa
    from pyarrow import csv

    if layout.width > _WIDEST:
        raise pa.ArrowInvalid
    wanted = list(map(str, layout.columns))
    table = csv.read_csv(
        source,
        csv.ReadOptions(column_names=list(map(str, range(layout.cells)))),
        csv.ParseOptions(delimiter=layout.dialect.separator, quote_char=layout.quoted and '"'),
        csv.ConvertOptions(
            column_types=dict.fromkeys(wanted, pa.float64()),
            include_columns=wanted,
            null_values=MISSING,
            decimal_point=layout.dialect.decimal,
        ),
    )
    # Going by way of a tensor keeps Arrow from importing pandas.
    values, filled = np.empty((len(wanted), table.num_rows)), 0
    for batch in filter(len, table.to_batches()):
        values[:, filled:][:, : len(batch)] = (
            batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T
        )
        filled += len(batch)
    return values


class _Lines:
    """A block with odd lines in it. Arrow reads the regular ones, and the rest are judged here.

    Text may end the block, or interrupt it if the header then repeats.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._text: tuple[int, str] | None = None
        """The line and the words at which the present stretch of text began."""
        self._repeats: list[int] = []
        self._header = [layout.dialect.split(line) for line in layout.header[-1:]]
        self._keys = {layout.dialect.split(line)[0] for line in layout.above}
        lines, regular = _regular_lines(layout)
        first, odd = len(layout.above) + 1, {}
        for n in np.flatnonzero(~regular).tolist():
            text = decode(lines[n].as_buffer().to_pybytes())
            if text.strip() and self._is_samples(row := layout.dialect.split(text), first + n):
                odd[n] = self._values(row, first + n)
            if regular[n + 1 : n + 2].any():
                self._require_no_text()
        held = regular.copy()
        held[list(odd)] = True
        self.numbers = first + np.flatnonzero(held)
        """Of the lines that hold samples, counting from 1."""
        self.values = np.empty((len(layout.columns), len(self.numbers)))
        self.values[:, ~regular[held]] = np.reshape([*odd.values()], (-1, len(self.values))).T
        if regular.any():
            self.values[:, regular[held]] = _parse(layout, _joined(lines.filter(regular)))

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
            raise InputError(f"{self.layout.path}, line {line}: {not_a_number(text)}")

    def _is_samples(self, row: Row, line: int) -> bool:
        dialect, columns = self.layout.dialect, self.layout.columns
        if row in self._header:
            self._repeats.append(line)
            self._text = None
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
        raise InputError(f"{layout.path}, line {line}: {problem}")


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
    return lines, np.array(matches)


def _joined(lines: Any) -> Any:
    """A stream of these lines. Arrow must own what it reads, as its threads may outlive Python."""
    import pyarrow as pa

    _, offsets, text = lines.buffers()
    return pa.BufferReader(text[: np.frombuffer(offsets, np.int64)[len(lines)]])


def _check_last_line(layout: Layout) -> None:
    """Refuse a file that stops inside a row: what is left of a number reads as another number."""
    with layout.open() as file:
        file.seek(max(layout.offset, file.size() - _TAIL_BYTES))
        if (tail := file.read()).endswith((b"\n", b"\r")):
            return
    rows = [layout.dialect.split(decode(line)) for line in tail.splitlines()[1:][-50:]]
    if rows and _is_cut(rows, layout.columns[-1]):
        line = len(layout.above) + len(_regular_lines(layout)[0])
        raise InputError(
            f"{layout.path} is truncated: line {line} stops short, at "
            f"{decode(tail.splitlines()[-1])[-30:]!r}; export the file again, or delete that line"
        )


def _is_cut(rows: list[Row], last: int) -> bool:
    """Whether the final row stops before its cell `last`, or ends it as no row before does."""
    *before, final = rows
    if len(final) > last + 1 or not re.match(r"[-+]?(\d|$)", final[-1]) or not any(final):
        return False
    if len(final) <= last:
        return bool(re.match(r"[-+\d]|$", final[0]))
    if not final[-1]:
        return all(len(row) > last and row[last] for row in before)
    endings = [_ending(row[last]) for row in before if len(row) > last]
    return len(endings) > 4 and len(set(endings)) == 1 and _ending(final[-1]) != endings[0]


def _ending(number: str) -> str:
    """How a number's text ends: the form of its exponent, or else of its decimals."""
    match = re.search(r"[eE][-+]?\d*$", number) or re.search(r"[.,]\d*$", number)
    return re.sub(r"[-+\d]", "0", match[0]) if match else ""
