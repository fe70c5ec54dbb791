"""The tables as LaTeX and as Markdown. A user's text stays text in both."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from innocap.capacity.intervals import decimals
from innocap.report.tables import Estimate, ResultTable, Summary, printable

CAPACITY = re.compile(r"\bC_(ip?)\b")
"""The names that are set as symbols."""
LATEX_ROWS, LATEX_COLUMNS = 32, 6
"""What one float holds, labels included, so as to stay on a page."""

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
    for table in (part for whole in summary.tables() for part in _parts(whole)):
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
    headings = table.headings
    parts = -(-len(headings) // max(LATEX_COLUMNS - len(table.label_headings), 3))
    step = -(-len(headings) // parts)
    for left in range(0, len(headings), step):
        kept = headings[left : left + step]
        rows = [replace(r, cells={h: r.cells.get(h, "") for h in kept}) for r in table.rows]
        for top in range(0, len(rows), LATEX_ROWS):
            title = f"{table.title}, continued" if left or top else table.title
            yield ResultTable(title, rows[top : top + LATEX_ROWS])


def _latex_cell(cell: str | Estimate) -> str:
    if isinstance(cell, str):
        return f"${cell}$" if re.fullmatch(r"-[\d.]+", cell) else _in_latex(cell)
    places = decimals(cell.interval)
    value, low, high = (round(each, places) for each in (cell.value, *cell.interval))
    return f"${value:z.{places}f}^{{+{high - value:.{places}f}}}_{{-{value - low:.{places}f}}}$"


def _in_latex(text: str) -> str:
    pieces = CAPACITY.split(printable(text))
    pieces[::2] = ["".join(map(_latex_letter, piece)) for piece in pieces[::2]]
    pieces[1::2] = [rf"$C_\mathrm{{{name}}}$" for name in pieces[1::2]]
    return "".join(pieces)


def _latex_letter(letter: str) -> str:
    """A letter that the default font lacks would stop LaTeX, so it is given by its number."""
    base, *accents = list(unicodedata.normalize("NFD", letter))
    known = letter < "\u0180" and base.isascii() and all(each in _ACCENTS for each in accents)
    return _LATEX.get(letter, letter if known else f"(U+{ord(letter):04X})")


def _in_markdown(text: str) -> str:
    """An underscore within a word and a bracket that opens no link are text as they stand."""
    special = r"[\\`*<>|&$~#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|:(?=//)"
    return re.sub(special, r"\\\g<0>", printable(text))
