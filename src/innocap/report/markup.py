"""The tables as LaTeX and as Markdown. A user's text stays text in both."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from innocap.analysis.sweep import printable
from innocap.capacity.intervals import decimals
from innocap.report.tables import Estimate, ResultTable, Summary, numbered

CAPACITY = re.compile(r"\bC_(ip?)\b")
"""The names that are set as symbols."""
LATEX_ROWS, LATEX_WIDTH = 32, 345
"""What one float holds, so as to stay on a page of the article class. The width is in points."""
LATEX_LETTERS = 32
"""Text that is longer is broken into lines."""
LATEX_FLOATS = 16
"""LaTeX can keep only so many waiting for a page."""

_LATEX = {
    **{c: rf"\{c}" for c in "&%$#_{}"},
    **{c: f"{{{c}}}" for c in "[]*"},  # At the start of a row, \\ would read them.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "\N{GREEK SMALL LETTER BETA}": r"$\beta$",
    "\N{GREEK CAPITAL LETTER OMEGA}": r"$\Omega$",
    "\N{GREEK SMALL LETTER MU}": r"$\mu$",
    "\N{MICRO SIGN}": r"$\mu$",
    "\N{DEGREE SIGN}": r"$^\circ$",
    "\N{SUPERSCRIPT MINUS}": "$^-$",
    "\N{SUPERSCRIPT TWO}": "$^2$",
    "\N{SQUARE ROOT}": r"$\surd$",
}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c"
"""Those that LaTeX sets in its default font."""


def markdown(summary: Summary) -> str:
    blocks = []
    for table in summary.tables():
        head, *rows = ([_in_markdown(str(cell)) for cell in line] for line in _lines(table))
        grid = "\n".join(f"| {' | '.join(line)} |" for line in [head, ["--:"] * len(head), *rows])
        blocks += [f"**{_in_markdown(table.title)}**", grid, _in_markdown(table.note)]
    blocks.append("Brackets hold 95 % intervals.")
    blocks.append("\n".join(f"- {_in_markdown(line.strip())}" for line in summary.remarks()))
    return "\n\n".join(filter(None, blocks)) + "\n"


def latex(summary: Summary) -> str:
    """Floats that need no package. Findings and notes come first, as comments."""
    lines = [f"% {printable(remark)}" for remark in summary.remarks()]
    tables = summary.tables()
    if tables and sum(_widths(tables[0])[: len(tables[0].label_headings)]) > LATEX_WIDTH / 2:
        tables = numbered(tables)
    for count, table in enumerate(part for whole in tables for part in _parts(whole)):
        if count and not count % LATEX_FLOATS:
            lines.append(r"\clearpage")
        head, *rows = _lines(table)
        caption = f"{_in_latex(table.title)}."
        if any(isinstance(cell, Estimate) for row in rows for cell in row):
            caption += r" Superscripts and subscripts reach the ends of 95\,\% intervals."
        lines += [
            r"\begin{table}[htbp]",
            r"\centering\footnotesize\renewcommand{\arraystretch}{1.3}\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{caption}}}\smallskip",
            rf"\begin{{tabular}}{{{'r' * len(head)}}}",
            r"\hline",
            " & ".join(map(_latex_cell, head)) + r" \\",
            r"\hline",
            *(" & ".join(map(_latex_cell, row)) + r" \\" for row in rows),
            r"\hline",
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    return "\n".join(lines)


def _lines(table: ResultTable) -> list[list[str | Estimate]]:
    """The headings, and then each row."""
    labels, headings = table.label_headings, table.headings
    rows = [
        [*(row.label.get(h, "") for h in labels), *(row.cells.get(h, "") for h in headings)]
        for row in table.rows
    ]
    return [[*labels, *headings], *rows]


def _parts(table: ResultTable) -> Iterator[ResultTable]:
    """Each with the labels, and as many of the other columns and of the rows as fit."""
    widths, labels = _widths(table), len(table.label_headings)
    room = LATEX_WIDTH - sum(widths[:labels])
    groups: list[dict[str, float]] = [{}]
    for heading, width in zip(table.headings, widths[labels:], strict=True):
        if groups[-1] and sum(groups[-1].values()) + width > room:
            groups.append({})
        groups[-1][heading] = width
    title = table.title
    for kept in groups:
        rows = [replace(r, cells={h: r.cells.get(h, "") for h in kept}) for r in table.rows]
        for top in range(0, len(rows), LATEX_ROWS):
            yield ResultTable(title, rows[top : top + LATEX_ROWS])
            title = f"{table.title}, continued"


def _widths(table: ResultTable) -> list[float]:
    """Of each column with its padding, in points: a little more than the default font takes."""

    def width(cell: str | Estimate) -> float:
        if isinstance(cell, Estimate):  # Its value, and a signed script of the same decimals.
            return 4.3 * len(str(cell).split()[0]) + 3.7 * decimals(cell.interval) + 16
        lines = ["".join(map(_drawable, line)) for line in _broken(cell)]
        return max(sum(6.6 if c.isupper() or c in "mw%&#@" else 4.3 for c in t) for t in lines)

    return [8 + max(map(width, column)) for column in zip(*_lines(table), strict=True)]


def _broken(text: str) -> list[str]:
    return textwrap.wrap(printable(text), LATEX_LETTERS, break_on_hyphens=False) or [""]


def _latex_cell(cell: str | Estimate) -> str:
    if isinstance(cell, str):
        if re.fullmatch(r"-[\d.]+", cell):
            return f"${cell}$"
        text = r"\\".join(lines := [*map(_in_latex, _broken(cell))])
        return rf"\shortstack[r]{{{text}}}" if lines[1:] else text
    places = decimals(cell.interval)
    value, low, high = (round(each, places) for each in (cell.value, *cell.interval))
    return f"${value:z.{places}f}^{{+{high - value:.{places}f}}}_{{-{value - low:.{places}f}}}$"


def _in_latex(text: str) -> str:
    pieces = CAPACITY.split(printable(text))
    pieces[::2] = ["".join(_LATEX.get(c) or _drawable(c) for c in piece) for piece in pieces[::2]]
    pieces[1::2] = [rf"$C_\mathrm{{{name}}}$" for name in pieces[1::2]]
    return "".join(pieces)


def _drawable(letter: str) -> str:
    """A letter that the default font lacks would stop LaTeX, so it is given by its number."""
    base, *accents = list(unicodedata.normalize("NFD", letter))
    known = letter < "\u0180" and base.isascii() and all(each in _ACCENTS for each in accents)
    return letter if known or letter in _LATEX else f"(U+{ord(letter):04X})"


def _in_markdown(text: str) -> str:
    """An underscore within a word and a bracket that opens no link are text as they stand."""
    special = r"[\\`*<>|&$~#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|:(?=//)"
    return re.sub(special, r"\\\g<0>", printable(text))
