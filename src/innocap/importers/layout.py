"""How a text table is written, and where its block of numbers lies, from its first lines."""

import codecs
import csv
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from innocap.errors import InputError
from innocap.importers.labels import is_setting, parse_heading

MISSING = [
    *["", "NA", "N/A", "n/a", "null", "NULL", "None", "∞", "-∞", "+∞"],
    *["#N/A", "#NUM!", "#VALUE!", "#DIV/0!", "#REF!", "#NAME?"],
]
"""Cells that stand for a sample with no value. PicoScope writes ∞ for one that is over range."""

_LIKE_A_NUMBER = re.compile(
    r"[-+(\u2212\u2013]? ?\.?\d+([ ,.'\u2019]\d+)*\.?(e\W?\d+)?[-)]? ?([kmu\u03bcnp]?[VAs]|%)?",
    re.I,
)
_HEAD_BYTES = 2**20
_SAMPLED_LINES = 40
_LONGEST_LINE = 2**23

Row = list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    """One character; a space stands for any run of white space."""
    decimal: str

    def split(self, line: str) -> list[str]:
        if self.separator == " ":
            line = re.sub(r"[ \t]+", " ", line.strip())
        if '"' not in line:
            return [cell.strip() for cell in line.split(self.separator)]
        try:
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        except csv.Error:  # A cell of over 128 kB, which no number is.
            cells = [line]
        return [cell.strip() for cell in cells]

    def is_number(self, cell: str) -> bool:
        return bool(self._number.fullmatch(cell))

    def value(self, cell: str) -> float | None:
        """A cell's number; NaN for a missing one, and None for text."""
        if self._number.fullmatch(cell):
            return float(cell.replace(",", "."))
        return math.nan if cell in MISSING else None

    @property
    def number(self) -> str:
        """The pattern of a finite number."""
        digits = r"\d+(?:\.\d*)?|\.\d+" if self.decimal == "." else r"\d+(?:,\d+)?"
        return rf"[-+]?(?:{digits})(?:[eE][-+]?\d+)?"

    @cached_property
    def _number(self) -> re.Pattern[str]:
        return re.compile(rf"{self.number}|[-+]?(nan|inf|infinity)", re.I | re.ASCII)


_LONE_COMMA = Dialect(" ", ",")


def best_dialects(lines: Sequence[str]) -> list[Dialect]:
    """The dialects that part these lines best into numbers, the likeliest first.

    Oddly written numbers count too, so that they are refused and not read in pieces.
    """
    text = "".join(lines)
    # Beside another separator, the space in 1 234 marks thousands.
    grouped = re.search(r"\d \d{3}\b", text) and re.search(r"[\t;]|\.\d+,", text)
    scores = {}
    for separator in [",", *(mark for mark in "\t;|" if mark in text), *([] if grouped else " ")]:
        cells = [cell for line in lines for cell in Dialect(separator, ".").split(line)]
        likely = list(filter(resembles_number, cells))
        for decimal in ".,":
            dialect = Dialect(separator, decimal)
            scores[dialect] = _digits(likely), _digits(filter(dialect.is_number, likely))
    return [dialect for dialect, score in scores.items() if score == max(scores.values())]


def _digits(cells: Iterable[str]) -> int:
    return sum(map(str.isdigit, "".join(cells)))


def decode(raw: bytes) -> str:
    """Numbers are ASCII, so a stray byte can spoil only a name or a comment."""
    return raw.decode(errors="replace").removeprefix("\ufeff")


def resembles_number(cell: str) -> bool:
    """Whether a person would read a number here, as in (1.5), 1 234,5 or 2 mV. A date is none."""
    cell = unicodedata.normalize("NFKC", cell)
    return bool(_LIKE_A_NUMBER.fullmatch(cell)) and not re.match(r"\d\d?\.\d\d?\.\d", cell)


def not_a_number(text: str) -> str:
    return (
        f"{text[:40]!r} is not a number; write digits, a leading minus sign and one kind of "
        "decimal mark, with no unit or thousands marks"
    )


@dataclass(frozen=True)
class Layout:
    path: Path
    dialect: Dialect
    above: list[str]
    """The lines before the block."""
    offset: int
    """The byte at which the block begins."""
    first_rows: list[Row]
    columns: list[int]
    """The cells of a row that hold samples."""
    width: int
    """The cells in a usual row."""
    header: list[str]
    """The one or two lines that may name the columns."""
    quoted: bool

    @property
    def cells(self) -> int:
        """In a row that has all its samples."""
        return max(self.width, self.columns[-1] + 1)

    def open(self) -> Any:
        """The file as an Arrow stream, at the start of the block."""
        import pyarrow as pa

        file = pa.OSFile(str(self.path))
        file.seek(self.offset)
        return file


def find_layout(path: Path) -> Layout:
    raw = _head(path)
    sample = _sample(raw)
    dialects = best_dialects(list(sample.values()))
    layout = _layout(path, raw, sample, dialects[0])
    if layout.dialect.separator == "," and _LONE_COMMA in dialects:
        layout = _one_column_or_two(layout, raw, sample)
    _check_commas(layout)
    return layout


def _head(path: Path) -> list[bytes]:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES) + file.readline(_LONGEST_LINE)
        whole = head.endswith(b"\n") or not file.read(1)
    if b"\0" in head[:1024]:
        raise InputError(
            f"{path} holds NUL bytes, and is no TDMS, MATLAB, HDF5, NumPy or WAV file; if it is "
            "UTF-16 text, a spreadsheet or a scope's own format, export it as CSV in UTF-8"
        )
    if not (lines := head.splitlines(keepends=True)[: None if whole else -1]):
        raise InputError(
            f"{path} begins with a line of over {_LONGEST_LINE // 2**20} MB; "
            "write a sample on each line, and a channel in each column"
        )
    return lines


def _sample(raw: Sequence[bytes]) -> dict[int, str]:
    """Lines by number from well inside the block: the end of the head, or a short file's half."""
    filled = (n for n in reversed(range(len(raw))) if raw[n].strip(b' \t\r\n,;"'))
    last = list(itertools.islice(filled, 2 * _SAMPLED_LINES))
    return {n + 1: decode(raw[n]) for n in reversed(last[: (len(last) + 1) // 2])}


def _layout(path: Path, raw: Sequence[bytes], sample: dict[int, str], dialect: Dialect) -> Layout:
    rows = {line: dialect.split(text) for line, text in sample.items()}
    columns = _usual_columns(path, rows, dialect)
    start = _first_row(raw, dialect, columns)
    if start is None:
        raise InputError(
            f"{path} has no rows of numbers up to line {len(raw):,}; "
            "export the samples as a table, one on each line"
        )
    above = [decode(line).rstrip("\r\n") for line in raw[:start]]
    first_rows = [dialect.split(decode(line)) for line in raw[start : start + 100] if line.strip()]
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    header = [line for line in above if any(dialect.split(line))][-2:]
    if header and not _may_name(header[-1], dialect, columns, f"{path}, line {start}"):
        header = []
    if header and dialect.value(first_rows[0][0]) is not None:
        columns = sorted({*columns, *_early_columns(first_rows, dialect)})
    offset = sum(map(len, raw[:start])) or 3 * raw[0].startswith(codecs.BOM_UTF8)
    quoted = any('"' in text for text in sample.values())
    return Layout(path, dialect, above, offset, first_rows, columns, width, header, quoted)


def _usual_columns(path: Path, rows: dict[int, Row], dialect: Dialect) -> list[int]:
    """The columns that mostly hold numbers. Numbers oddly written are refused, not left out."""
    cells = [(line, n, cell) for line, row in rows.items() for n, cell in enumerate(row)]
    odd = [(line, n, c) for line, n, c in cells if not dialect.is_number(c) and resembles_number(c)]
    votes = Counter(n for _, n, cell in cells if dialect.is_number(cell))
    votes.update(n for _, n, _ in odd)
    most = max(votes.values(), default=0)
    columns = {n for n, count in votes.items() if 2 * count > most}
    for line, n, cell in odd:
        if n in columns:
            raise InputError(f"{path}, line {line}: {not_a_number(cell)}")
    return sorted(columns)


def holds_numbers(row: Row, dialect: Dialect, columns: Sequence[int]) -> bool:
    return any(dialect.is_number(row[n]) for n in columns if n < len(row))


def _first_row(raw: Sequence[bytes], dialect: Dialect, columns: Sequence[int]) -> int | None:
    """The first line of samples. Settings with numbers begin with a word, and text follows them."""
    worded = None
    for line, text in enumerate(map(decode, raw)):
        row = dialect.split(text)
        if not any(row):
            continue
        if not holds_numbers(row, dialect, columns):
            if columns and all(cell in MISSING for cell in row):
                return line
            worded = None
        elif all(dialect.value(row[n]) is not None for n in columns if n < len(row)):
            if dialect.value(row[0]) is None:
                worded = line if worded is None else worded
                if line - worded > _SAMPLED_LINES:
                    break
            elif worded is not None:
                break
            elif not _numbers_columns(row, raw[line + 1 : line + 9], dialect):
                return line
    return worded


def _numbers_columns(row: Row, below: Sequence[bytes], dialect: Dialect) -> bool:
    """Whether a row is a header such as pandas writes for unnamed columns: 0,1,2."""
    if not _counts_from_zero(row):
        return False
    rows = [dialect.split(decode(line)) for line in below]
    leading = [dialect.value(cells[0]) or 0.0 for cells in rows]
    starts_a_time_axis = len(row) == 2 and row[0] == "0" and leading == sorted(map(abs, leading))
    return not starts_a_time_axis and any(dialect.decimal in cells[-1] for cells in rows)


def _counts_from_zero(row: Row) -> bool:
    names = row[1:] if row[0] == "" else row
    return len(row) > 1 and names == [str(n) for n in range(len(names))]


def _may_name(line: str, dialect: Dialect, columns: Sequence[int], where: str) -> bool:
    """Whether the line above the block could be names. A spoilt row of samples is an error."""
    row = dialect.split(line)
    stated = is_setting(row[0]) and holds_numbers(row, dialect, [1])
    cells = [row[n] for n in columns if n < len(row)]
    dated = cells and 0 not in columns and all(re.match(r"\d+[:/]\d+[:/]\d", c) for c in cells)
    if stated or dated or re.search(r"[:=]\s*\d", row[0]):
        return False
    # Channels may be called 1, 2, 3, but then the first cell is a word or empty.
    numbered = not resembles_number(row[0]) or _counts_from_zero(row)
    spoilt = any(
        re.search(r"\d[.,]\d{3}", cell)
        or (resembles_number(cell) and not (numbered and cell.isalnum()))
        for cell in cells
    )
    if parse_heading(row[0]).says_time or not spoilt:
        return True
    if line.lstrip().startswith(("#", "%")) or len(cells) < len(columns):
        return False
    text = next((cell for cell in cells if dialect.value(cell) is None), line)
    raise InputError(f"{where}: {not_a_number(text)}")


def _early_columns(rows: Sequence[Row], dialect: Dialect) -> list[int]:
    """Columns that begin with numbers, even if they end before the others."""
    numeric = [{n for n, cell in enumerate(row) if dialect.is_number(cell)} for row in rows[:3]]
    return sorted(set.intersection(*numeric)) if len(numeric) == 3 else []


def _one_column_or_two(two: Layout, raw: Sequence[bytes], sample: dict[int, str]) -> Layout:
    """Rows such as 1,5 hold one number or two. Only a header can say which."""
    if len(two.columns) != 2 or (two.header and len(two.dialect.split(two.header[-1])) > 1):
        return two
    if two.header:
        return _layout(two.path, raw, sample, _LONE_COMMA)
    raise InputError(
        f"{two.path}, line {len(two.above) + 1}: {','.join(two.first_rows[0])!r} may be two "
        "columns or one number with a decimal comma; add a first line that names the columns"
    )


def _check_commas(layout: Layout) -> None:
    """Refuse commas that may be a decimal mark, a thousands mark or a separator alike."""
    dialect, where = layout.dialect, f"{layout.path}, line {len(layout.above) + 1}"
    cells = [row[n] for row in layout.first_rows for n in layout.columns if n < len(row)]
    if dialect.decimal == "," and dialect.separator != ";":
        marked = [cell for cell in cells if "," in cell]
        declared = any(line.startswith("Decimal_Separator") for line in layout.above)
        grouped = [cell for cell in marked if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell)]
        if marked and marked == grouped and not declared:
            raise InputError(
                f"{where}: the comma in {marked[0]!r} may mark decimals or thousands; "
                "export with a decimal point and no thousands marks"
            )
    elif dialect.separator == "," and len(layout.columns) > 1:
        names = len(dialect.split(layout.header[-1])) if layout.header else layout.width
        whole = any(re.fullmatch(r"[-+]?\d+", cell) for cell in cells[: len(layout.columns)])
        unnamed = names <= layout.columns[-1] and (names > 1 or "." not in "".join(cells))
        fractions = "." not in "".join(cells) and any(re.match(r"0\d|-0$", c) for c in cells)
        if (whole and unnamed) or (fractions and not layout.header):
            raise InputError(
                f"{where}: {','.join(layout.first_rows[0])[:60]!r} has more fields than there are "
                "column names, so its commas may be decimal commas or thousands marks; export with "
                "a decimal point or with semicolons between columns, or name every column"
            )
