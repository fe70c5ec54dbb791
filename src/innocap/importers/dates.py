"""A table's columns of dates and times of day, as seconds."""

import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from innocap.importers.layout import Layout
from innocap.importers.timebase import Array

_DATE = r"\d{1,4}[-/. ](\d\d?|[A-Za-z]{3})[-/. ]\d{2,4}"
_TIME = r"\d\d?:\d\d(:\d\d)?([.,:]\d+)?"
_PARTS = (
    r"^(?P<before>.*?)T?(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?"
    r"(?:[.,:](?P<fraction>\d+))?\s*(?P<half>[AaPp][Mm])?(?P<after>.*)$"
)
_DAY = 86_400


def stamp_cells(layout: Layout) -> list[int]:
    """The cells of a row that say when it was taken: a time, with its date in it or beside it."""
    row = layout.first_rows[0]
    texts = {n: cell for n, cell in enumerate(row) if n not in layout.columns}
    rows = layout.first_rows[:10]
    for n, cell in texts.items():
        if all(n < len(other) and re.search(_TIME, other[n]) for other in rows if any(other)):
            own = re.search(_DATE, cell)
            dated = [k for k, text in texts.items() if not own and re.fullmatch(_DATE, text)]
            halves = [k for k, text in texts.items() if k == n + 1 and text in ("AM", "PM")]
            return [*dated[:1], n, *halves]
    return []


def seconds(cells: Array) -> Array | None:
    """Seconds since the first row, from (columns, rows) of text; None if not understood."""
    import pandas as pd

    stamps = pd.Series([" ".join(row).strip() for row in zip(*cells, strict=True)])
    with suppress(ValueError):  # ISO 8601, which is quick to read.
        times = pd.to_datetime(stamps, format="ISO8601", utc=True)
        return np.asarray((times - times.dropna().iloc[0]) / pd.Timedelta(seconds=1))
    parts = stamps.str.extract(_PARTS)
    parts = parts.fillna("").where(parts["hour"].notna())
    if parts["hour"].isna().all():
        return None
    hour, minute, second = (
        parts[name].replace("", "0").astype(float).to_numpy()
        for name in ("hour", "minute", "second")
    )
    fraction = ("0." + parts["fraction"]).astype(float).to_numpy()
    half = parts["half"].str.upper()
    hour = np.where(half.isin(["AM", "PM"]), hour % 12 + 12 * (half == "PM"), hour)
    whole = 3600 * hour + 60 * minute + second
    # With a fraction and no seconds, 12:34.5 is minutes and seconds, as a spreadsheet shows them.
    short = bool((parts["second"] == "").any() and fraction.any())
    whole, period = (whole / 60, 3600) if short else (whole, _DAY)
    dates = (parts["before"] + " " + parts["after"]).str.strip()
    if (dates.dropna() == "").all():
        whole += period * np.cumsum(np.diff(whole, prepend=whole[0]) < -period / 2)
    elif (days := _days(dates)) is not None:
        whole += _DAY * days
    else:
        return None
    return np.asarray(whole - np.nanmin(whole) + fraction)


def _days(dates: Any) -> Array | None:
    """Days since the first. Of day first and month first, the order that spans less is right."""
    import pandas as pd

    codes, found = pd.factorize(dates)
    distinct = pd.Index(found)
    if len(distinct) == 1:
        return np.zeros(len(dates))
    readings = []
    for day_first in (False, True):
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            parsed = pd.to_datetime(distinct, dayfirst=day_first)
            readings.append(((parsed - parsed[0]) / pd.Timedelta(days=1)).to_numpy())
    return np.asarray(min(readings, key=np.ptp)[codes]) if readings else None
