"""The text of a table, and how it writes its cells and comments."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise, starmap
from pathlib import Path
from typing import BinaryIO

MISSING = [
    *["", "NA", "N/A", "n/a", "null", "NULL", "None", "∞", "-∞", "+∞"],
    *["#N/A", "#NUM!", "#VALUE!", "#DIV/0!", "#REF!", "#NAME?"],
]
"""Cells that stand for a sample with no value. PicoScope writes ∞ for one that is over range."""

_LIKE_A_NUMBER = re.compile(
    r"[-+(\u2212\u2013]? ?\.?\d+([ ,.'\u2019]\d+)*\.?(e\W?\d+)?[-)]? ?([kmu\u03bcnp]?[VAs]|%)?",
    re.I,
)
_MARKER = re.compile(
    r"(trial|run|repeat|repetition|segment|sweep|shot|capture|acquisition)\W*\d+", re.I
)
_MINUS = "\N{MINUS SIGN}"
"""Which some languages' settings write for the hyphen."""
HEAD_BYTES = 2**20
LONGEST_LINE = 2**23

Row = list[str]


@dataclass(frozen=True)
class Text:
    """The UTF-8 text of a table: the file itself, or what was unpacked or decoded from it."""

    name: str
    """As messages give it."""
    open: Callable[[], BinaryIO]
    size: int

    @classmethod
    def of(cls, path: Path, data: bytes | None = None, name: str = "") -> "Text":
        with path.open("rb") if data is None else io.BytesIO(data) as file:
            head = file.read(HEAD_BYTES) + file.readline(LONGEST_LINE)
            head += file.read(len(head) % 2)  # UTF-16 comes in pairs of bytes.
            encoding = "utf_8" if head.isascii() else _encoding(head)
            if encoding != "utf_8" or _MINUS.encode() in head or b"\n" not in head:
                words = (head + file.read()).decode(encoding, "replace").replace(_MINUS, "-")
                data = (words if "\n" in words else words.replace("\r", "\n")).encode()
        if data is None:
            return cls(str(path), lambda: path.open("rb"), path.stat().st_size)
        return cls(name or str(path), partial(io.BytesIO, data), len(data))

    def read(self, span: range) -> bytes:
        with self.open() as file:
            file.seek(span.start)
            return file.read(len(span))

    def slabs(self, span: range, size: int) -> list[range]:
        """A span of bytes, cut into whole lines at about every `size` bytes."""
        edges = [span.start]
        with self.open() as file:
            while edges[-1] < span.stop:
                edges.append(min(file.seek(edges[-1] + size) + len(file.readline()), span.stop))
        return list(starmap(range, pairwise(edges)))

    def line_at(self, byte: int) -> int:
        """The number, from 1, of the line that holds a byte."""
        return 1 + sum(self.read(slab).count(b"\n") for slab in self.slabs(range(byte), HEAD_BYTES))


def _encoding(head: bytes) -> str:
    from charset_normalizer import from_bytes

    found = from_bytes(head, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    return found.encoding if found else "utf_8"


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

    @cached_property
    def _number(self) -> re.Pattern[str]:
        digits = r"\d+(\.\d*)?|\.\d+" if self.decimal == "." else r"\d+(,\d+)?"
        return re.compile(rf"[-+]?(({digits})(e[-+]?\d+)?|nan|inf|infinity)", re.I | re.ASCII)


def best_dialects(lines: Sequence[str]) -> list[Dialect]:
    """The dialects that part these lines best into numbers, the likeliest first.

    Oddly written numbers count too, so that they are refused and not read in pieces.
    """
    text = "".join(lines)
    # Beside another separator, a space marks thousands, or stands in a date or before a unit.
    grouped = re.search(r"\d \d{3}\b", text) and re.search(r"[\t;]|\.\d+,", text)
    inner = r"[a-z] \d+,? \d+ \d\d?:\d\d[\d:.]*( [AP]M)?[,;\t]|\d \w?[VAs][;\t]"
    grouped = grouped or re.search(inner, text[:500])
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
    """A line of a `Text`. A stray byte can spoil only a name or a comment."""
    return raw.decode(errors="replace").removeprefix("\ufeff")


def resembles_number(cell: str) -> bool:
    """Whether a person would read a number here, as in (1.5), 1 234,5 or 2 mV. A date is none."""
    cell = unicodedata.normalize("NFKC", cell)
    return bool(_LIKE_A_NUMBER.fullmatch(cell)) and not re.match(r"\d\d?\.\d\d?\.\d", cell)


def is_comment(line: str) -> bool:
    """A spreadsheet's #N/A is none, and neither is a first cell such as #1."""
    if line[:1] in "0123456789+-" and line[1:2] != "-":  # Most lines, and quick to tell.
        return False
    return bool(re.match(r"[\s\"]*(%|//|#(?!\d|[A-Z/0]+[!?]|N/A))", line)) or begins_segment(line)


def begins_segment(line: str) -> bool:
    """Whether a line is one such as "# trial 2", or LTspice's "Step Information"."""
    words = line.strip(' \t\r\n,;"')
    if words.startswith("Step Information"):
        return True
    alone = words.startswith(("#", "%", "//")) or not re.search(r"[,;\t|]|\d\s+[-+.\d]", words)
    markers = _MARKER.findall(words)
    return alone and len(markers) == 1 and bool(_MARKER.match(words.lstrip("#%/-=*[ ")))


def not_a_number(text: str) -> str:
    return (
        f"{text[:40]!r} is not a number; write digits, a leading minus sign and one kind of "
        "decimal mark, with no unit or thousands marks"
    )
