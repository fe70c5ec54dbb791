"""Read many lines of a table at once, provided that they are all alike.

NumPy's parser is ready at once. That of pandas takes a moment to load, but it uses every core, and
knows decimal commas and missing values. Lines that both refuse are judged one by one.
"""

import csv
import io
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from innocap.importers.layout import Layout
from innocap.importers.text import MISSING
from innocap.importers.timebase import Array

Rows = tuple[Array, Array]
"""The numbers, and the text of the cells that were asked for. Both are (columns, rows)."""

_LONG_TEXT = 2**25
"""Bytes. From here on pandas makes up for its loading."""
_SHORT_SLAB = 2**16
_WIDEST = 1000
"""Columns. Past this, neither parser is faster than reading line by line."""


def parse(layout: Layout, worded: list[int], span: range) -> Rows | None:
    """The rows in these bytes of the text; None if any line is odd."""
    slab = layout.text.read(span)
    if layout.width > _WIDEST or slab.isspace() or b"\0" in slab or _has_remarks(layout, slab):
        return None
    for parser in _parsers(layout, len(slab)):
        with suppress(ValueError):
            cells = parser(layout, worded, slab)
            words = np.array([cells[n] for n in worded], object)
            values = np.array([cells[n] for n in layout.columns], float)
            return values, words.reshape(-1, values.shape[1])
    return None


def _parsers(layout: Layout, size: int) -> list[Callable[..., Sequence[Array]]]:
    """Those worth trying on a slab of this size, in order."""
    if layout.dialect.decimal == ",":
        return [_with_pandas]
    if size < _SHORT_SLAB:
        return [_with_numpy]
    long = layout.text.size > _LONG_TEXT
    return [_with_pandas, _with_numpy] if long else [_with_numpy, _with_pandas]


def _has_remarks(layout: Layout, slab: bytes) -> bool:
    """Whether a comment or a total may be there, to pass for a row whose first cell is text."""
    if 0 in layout.columns:
        return False
    start = rb"[#%/]" if layout.first_rows[0][0][:1].isalpha() else rb"[#%/*A-\xff]"
    return bool(re.search(rb'\n[ "]*' + start, b"\n" + slab))


def _with_numpy(layout: Layout, worded: list[int], slab: bytes) -> Sequence[Array]:
    kinds = ["f8" if n in layout.columns else "O" for n in range(layout.cells)]
    table = np.loadtxt(
        slab.decode().split("\n"),
        [(str(n), kind) for n, kind in enumerate(kinds)],
        comments=None,
        delimiter=None if layout.dialect.separator == " " else layout.dialect.separator,
        quotechar='"' if layout.quoted else None,
        ndmin=1,
    )
    return [table[str(n)] for n in range(layout.cells)]


def _with_pandas(layout: Layout, worded: list[int], slab: bytes) -> Sequence[Array]:
    import pandas as pd

    separator = layout.dialect.separator
    texts = [n for n in range(layout.cells) if n not in layout.columns]
    kinds: dict[str, Any] = {
        "dtype": {n: "O" if n in worded else "S1" for n in texts},
        "na_values": dict.fromkeys(layout.columns, MISSING),
    }
    if np.lib.NumpyVersion(pd.__version__) < "3.1.0":  # These drop digits unless told not to.
        kinds["float_precision"] = "round_trip"
    table = pd.read_csv(
        io.BytesIO(slab),
        sep=r"\s+" if separator == " " else separator,
        decimal=layout.dialect.decimal,
        quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
        header=None,
        keep_default_na=False,
        low_memory=False,
        **kinds,
    )
    cells = [column.to_numpy() for _, column in table.items()]
    if len(cells) != layout.cells or any(cells[n].dtype.kind not in "iuf" for n in layout.columns):
        raise ValueError("these are not the table's columns")
    # pandas fills up a short line with NaN.
    if np.isnan(cells[layout.columns[-1]]).any() and (
        separator == " " or slab.count(separator.encode()) != len(table) * (layout.cells - 1)
    ):
        raise ValueError("a line may be short")
    return cells
