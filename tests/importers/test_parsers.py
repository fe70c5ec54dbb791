"""The libraries that read many lines at once must agree with reading them one by one."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from innocap.errors import InputError
from innocap.importers import parsers, rows
from innocap.importers.layout import find_layout
from innocap.importers.text import Text

FORMS = [
    "{a}|{b}",
    "{a}|{b}|",
    "12:00:{n:02}|{a}|{b}",
    "|{a}|{b}",
    '"{a}"|"{b}"',
    "{a}",
    "{a}|x|{b}",
]
ODD = [
    *["", " ", "|", "||", "# note", "# trial 2", "#x|1.5|2.5", "Total|1.5|2.5", "end", "1.5"],
    *["1.5|", "|2.5", "1.5|2.5|3.5|4.5", "1.5|2.5|3.5", "NA|2.5", "nan|inf", "True|2.5", "1_0|2.5"],
    *["1.5|2;5", "1.5|2.5\0\0", "1.5|2.5e", "1.5|0x1p3", "1.5|2.5 V", "1.5|1e999", "1.5|#N/A"],
    "0.00000000000000000000123|123456789012345678901234",
]


def outcome(layout, **settings):
    worded = [n for n in range(layout.cells) if n not in layout.columns][:1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows, "_SLAB_BYTES", 1500)
        patch.setattr(rows, "_BY_LINE_BYTES", 200)
        for name, value in settings.items():
            patch.setattr(parsers, name, value)
        try:
            block = rows.read_rows(layout, worded)
        except InputError as error:
            return str(error)
        last = rows.line_of(layout, block.values.shape[1] - 1)
    words = [[cell.strip() for cell in column] for column in block.words]
    return block.values, words, block.breaks, block.notes, last


@settings(max_examples=40)
@given(
    form=st.sampled_from(FORMS),
    marks=st.sampled_from([",.", ";,", "\t.", " ."]),
    end=st.sampled_from(["\n", "\r\n", "\r\r\n"]),
    odd=st.dictionaries(st.integers(5, 60), st.sampled_from(ODD), max_size=2),
)
def test_each_parser_gives_what_the_lines_give_one_by_one(tmp_path_factory, form, marks, end, odd):
    x = np.random.default_rng(0).normal(size=(60, 2)).tolist()
    lines = [form.format(n=n, a=a, b=b) for n, (a, b) in enumerate(x)]
    path = tmp_path_factory.getbasetemp() / "lines.csv"

    def text(lines):
        header = "|".join("uvwxyz"[: form.count("|") + 1])
        marked = str.maketrans("|.;", marks + ".,".replace(marks[1], ""))
        return Text.of(path, end.join([header, *lines, ""]).translate(marked).encode())

    clean = text(lines)
    for place in sorted(odd, reverse=True):
        lines.insert(place, odd[place])
    layout, spoilt = find_layout(clean), text(lines)
    layout = replace(layout, text=spoilt, span=range(layout.span.start, spoilt.size))
    by_line = outcome(layout, _WIDEST=0)
    np.testing.assert_equal(outcome(layout), by_line)
    np.testing.assert_equal(outcome(layout, _LONG_TEXT=0, _SHORT_SLAB=0), by_line)
