"""Find a table's block of numbers from the first lines of its text."""

import codecs
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from innocap.errors import InputError
from innocap.importers.labels import is_setting, parse_heading
from innocap.importers.text import (
    HEAD_BYTES,
    LONGEST_LINE,
    MISSING,
    Dialect,
    Row,
    Text,
    begins_segment,
    best_dialects,
    decode,
    is_comment,
    not_a_number,
    resembles_number,
)

_SAMPLED_LINES = 40

_LONE_COMMA = Dialect(" ", ",")


@dataclass(frozen=True)
class Layout:
    """Where a table's numbers are, and how they are written."""

    text: Text
    dialect: Dialect
    above: list[str]
    """The lines before the block."""
    span: range
    """The bytes from the start of the block to the end of the text."""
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


def find_layout(text: Text) -> Layout:
    raw = _head(text)
    sample = _sample(raw)
    dialects = best_dialects(list(sample.values()))
    layout = _layout(text, raw, sample, dialects[0])
    if layout.dialect.separator == "," and _LONE_COMMA in dialects:
        layout = _one_column_or_two(layout, raw, sample)
    _check_commas(layout)
    return layout


def _head(text: Text) -> list[bytes]:
    head = text.read(range(HEAD_BYTES))
    if head.count(b"\n") < _SAMPLED_LINES:
        head = text.read(range(HEAD_BYTES + LONGEST_LINE))
    if b"\0" in head[:1024]:
        raise InputError(
            f"{text.name} is not text, and is in no format that innocap knows; give it the suffix "
            "that it was saved with, or export it as CSV"
        )
    if not (lines := head.splitlines(keepends=True)[: None if len(head) == text.size else -1]):
        raise InputError(
            f"{text.name} begins with a line of over {LONGEST_LINE // 2**20} MB; "
            "write a sample on each line, and a channel in each column"
        )
    return lines


def _sample(raw: Sequence[bytes]) -> dict[int, str]:
    """Lines by number from well inside the block: the end of the head, or a short file's half."""
    lines = ((n + 1, decode(raw[n])) for n in reversed(range(len(raw))))
    filled = (pair for pair in lines if pair[1].strip(' \t\r\n,;"') and not is_comment(pair[1]))
    last = list(itertools.islice(filled, 2 * _SAMPLED_LINES))
    half = last[: (len(last) + 1) // 2]
    # Under a long header, even that half may hold settings, which begin with a word.
    plain = [pair for pair in half if not re.match(r'[\s"]*[^\W\d]|\*', pair[1])]
    return dict(reversed(plain if len(plain) > 2 else half))


def _layout(text: Text, raw: Sequence[bytes], sample: dict[int, str], dialect: Dialect) -> Layout:
    rows = {line: dialect.split(words) for line, words in sample.items()}
    columns = _usual_columns(text.name, rows, dialect)
    start = _first_row(raw, dialect, columns)
    if start is None:
        raise InputError(
            f"{text.name} has no rows of numbers up to line {len(raw):,}; "
            "export the samples as a table, one on each line"
        )
    above = [decode(line).rstrip("\r\n") for line in raw[:start]]
    below = (decode(line) for line in raw[start : start + 100])
    first_rows = [dialect.split(line) for line in below if line.strip() and not is_comment(line)]
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    header = _header(above, dialect, columns)
    if header and not _may_name(header[-1], dialect, columns, f"{text.name}, line {start}"):
        header = []
    if header and dialect.value(first_rows[0][0]) is not None:
        columns = sorted({*columns, *_early_columns(first_rows, dialect)})
    offset = sum(map(len, raw[:start])) or 3 * raw[0].startswith(codecs.BOM_UTF8)
    quoted = any('"' in line for line in sample.values())
    span = range(offset, text.size)
    return Layout(text, dialect, above, span, first_rows, columns, width, header, quoted)


def _header(above: Sequence[str], dialect: Dialect, columns: Sequence[int]) -> list[str]:
    """The last two lines above the block, past any comments that cannot be names."""
    lines = [line for line in above if any(dialect.split(line))]
    # QCoDeS writes three comments: the names, their labels, and the shape.
    if len(lines) == 3 and re.fullmatch(r"#[\s\d]+", lines[2]) and lines[1].startswith('# "'):
        return lines[:1]
    while lines[1:] and is_comment(lines[-1]):
        plain_above = not is_comment(lines[-2]) and len(dialect.split(lines[-2])) > columns[-1] > 0
        narrow = dialect.separator != " " and len(dialect.split(lines[-1])) <= columns[-1]
        cells = dialect.split(lines[-1].strip(" ,;\t#%/"))
        remark = plain_above and len(cells) != len(dialect.split(lines[-2].strip(" ,;\t")))
        if not (begins_segment(lines[-1]) or narrow or remark):
            break
        lines.pop()
    return [] if lines and begins_segment(lines[-1]) and columns[-1] else lines[-2:]


def _usual_columns(name: str, rows: dict[int, Row], dialect: Dialect) -> list[int]:
    """The columns that mostly hold numbers. Numbers oddly written are refused, not left out."""
    cells = [(line, n, cell) for line, row in rows.items() for n, cell in enumerate(row)]
    odd = [(line, n, c) for line, n, c in cells if not dialect.is_number(c) and resembles_number(c)]
    votes = Counter(n for _, n, cell in cells if dialect.is_number(cell))
    votes.update(n for _, n, _ in odd)
    most = max(votes.values(), default=0)
    columns = {n for n, count in votes.items() if 2 * count > most}
    for line, n, cell in odd:
        if n in columns:
            raise InputError(f"{name}, line {line}: {not_a_number(cell)}")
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
        if is_comment(text) or not holds_numbers(row, dialect, columns):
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
    if stated or dated or re.match(r"\D.*[:=]\s*\d", row[0]):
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
        return _layout(two.text, raw, sample, _LONE_COMMA)
    raise InputError(
        f"{two.text.name}, line {len(two.above) + 1}: {','.join(two.first_rows[0])!r} may be two "
        "columns or one number with a decimal comma; add a first line that names the columns"
    )


def _check_commas(layout: Layout) -> None:
    """Refuse commas that may be a decimal mark, a thousands mark or a separator alike."""
    dialect, where = layout.dialect, f"{layout.text.name}, line {len(layout.above) + 1}"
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
