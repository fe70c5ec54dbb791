"""What every figure is made of: panels of marks, as plain data.

`svg` draws a panel for a page, and `sheet` draws a plot with Matplotlib, to edit and export.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from innocap.analysis.sweep import printable
from innocap.capacity.arrays import Array

# The paper's blue and orange, from a palette that colour-blind readers can tell apart.
BLUE, ORANGE, GREY, INK = "#0072b2", "#d55e00", "#8a929b", "#24292f"
BLUES, ORANGES = ("#f7fbff", "#6baed6", "#08306b"), ("#fff5eb", "#fd8d3c", "#7f2704")
_ORDERED = "#440154", "#414487", "#2a788e", "#22a884", "#7ad151"

LINES, AREA = ("-", "--", ":"), "area"
"""Styles. Any other is a marker, spelt as in Matplotlib: one of o * x _ |."""
INTERVAL = "95 % interval"
MOST_TICKS = 6

# In points: the axes of a panel with two or three in a row, what surrounds them, and a legend's.
AXES = {2: (274, 158), 3: (180, 144)}
LEFT, RIGHT, ABOVE, BELOW = 52, 12, 20, 33
LEGEND_ROW, _LEGEND_LETTER, _LEGEND_HANDLE = 13, 4.5, 29


@dataclass(frozen=True, eq=False)
class Mark:
    """A line, a filled outline or some markers. A NaN breaks a line."""

    x: Array
    y: Array
    style: str
    colour: str
    label: str = ""
    size: float = 0
    """A line's width or a marker's, in points, if not the usual."""
    alpha: float = 1
    hollow: bool = False
    intervals: Array | None = None
    """(n, 2): the ends of each marker's error bar."""

    @property
    def layer(self) -> int:
        return 0 if self.style == AREA else 1 if self.style in LINES else 2

    @property
    def width(self) -> float:
        return self.size or (1.3 if self.style in LINES else 4)


@dataclass
class Scale:
    """One axis. Limits and ticks that are not given follow the data."""

    label: str
    low: float | None = None
    high: float | None = None
    ticks: dict[float, str] | None = None
    counts: bool = False
    """Whether only whole numbers make sense on it."""
    log: bool = False
    """Such a scale must be given its ticks."""
    linear_below: float = 0
    """Lets a logarithmic scale reach 0."""


@dataclass(frozen=True, eq=False)
class Cells:
    """A map of capacities, whose cells are centred on whole numbers."""

    values: Array
    colours: Sequence[str]
    """From 0 to `highest`."""
    highest: float


@dataclass
class Panel:
    """One pair of axes, and what is drawn on them."""

    x: Scale
    y: Scale
    title: str = ""
    square: bool = False
    """Whether both axes have one scale."""
    cells: Cells | None = None
    marks: list[Mark] = field(default_factory=list)
    levels: list[Mark] = field(default_factory=list)
    """Lines across the whole panel, each at its one y."""
    keys: list[Mark] = field(default_factory=list)
    texts: list[tuple[float, float, str]] = field(default_factory=list)

    def draw(self, x: ArrayLike, y: ArrayLike, style: str, colour: str, **look: Any) -> None:
        """With a row in x or y for each of several lines, if need be."""
        x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
        if x.ndim == 2:
            x, y = (np.c_[rows, np.full(len(rows), np.nan)] for rows in (x, y))
        self.marks.append(Mark(x.ravel(), y.ravel(), style, colour, **look))

    def markers(
        self, x: ArrayLike, y: ArrayLike, intervals: ArrayLike, colour: str, **look: Any
    ) -> None:
        self.draw(x, y, "o", colour, intervals=np.reshape(intervals, (-1, 2)), **look)
        self.key("|", INTERVAL, size=9)

    def band(self, x: ArrayLike, intervals: Array, colour: str) -> None:
        outline = np.r_[intervals[:, 0], intervals[::-1, 1]]
        self.draw(np.r_[x, np.flip(x)], outline, AREA, colour, alpha=0.2)
        self.key(AREA, INTERVAL, alpha=0.2)

    def bars(self, x: Array, heights: ArrayLike, width: float, colour: str, label: str) -> None:
        corners = np.add.outer(x, np.array([-1, -1, 1, 1]) * width / 2)
        outline = np.outer(np.broadcast_to(heights, len(x)), [0, 1, 1, 0])
        self.draw(corners.ravel(), outline.ravel(), AREA, colour, label=label)

    def level(self, y: float, colour: str, label: str = "", style: str = "-") -> None:
        self.levels.append(Mark(np.empty(0), np.array([y]), style, colour, size=0.9))
        if label:
            self.key(style, label, colour, size=0.9)

    def key(self, style: str, label: str, colour: str = INK, **look: Any) -> None:
        """An entry of the legend alone, once: what a style means, in any colour."""
        if all(key.label != label for key in self.keys):
            self.keys.append(Mark(np.empty(0), np.empty(0), style, colour, label, **look))

    def legend(self, width: float) -> list[list[Mark]]:
        """In as many columns as fit under axes of this width. What is measured comes first."""
        entries = [mark for mark in self.marks if mark.label] + self.keys
        for count in range(len(entries), 0, -1):
            places = np.array_split(range(len(entries)), count)
            columns = [[entries[place] for place in column] for column in places]
            if count == 1 or sum(map(column_width, columns)) <= width + LEFT - RIGHT:
                return columns
        return []


@dataclass(frozen=True)
class Plot:
    """A figure, and what the page says about it."""

    title: str
    caption: str
    panels: Sequence[Panel]

    @property
    def columns(self) -> int:
        return 3 if len(self.panels) % 3 == 0 else 2


def log_ticks(low: float, high: float) -> dict[float, str]:
    """Round numbers from one positive value to another."""
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    digits = (1,) if high > 300 * low else (1, 3)
    rounded = (float(f"{digit}e{power}") for power in range(first, last + 1) for digit in digits)
    values = [value for value in rounded if low / 1.001 < value < high * 1.001]
    return {value: f"{value:g}" for value in values[:: len(values) // (MOST_TICKS + 1) + 1]}


def column_width(entries: list[Mark]) -> float:
    return _LEGEND_HANDLE + _LEGEND_LETTER * max(len(entry.label) for entry in entries)


def short(text: str, most: int = 48) -> str:
    """A user's name as a label: its end, if it is long."""
    return printable(text if len(text) <= most else f"\N{HORIZONTAL ELLIPSIS}{text[1 - most :]}")


def shades(count: int) -> list[str]:
    """Colours for series that have an order."""
    return [BLUE] if count == 1 else [blend(_ORDERED, i / (count - 1)) for i in range(count)]


def blend(colours: Sequence[str], fraction: float) -> str:
    """The colour at this fraction of the way from the first to the last."""
    places = np.linspace(0, 1, len(colours))
    channels = zip(*(bytes.fromhex(colour[1:]) for colour in colours), strict=True)
    return "#" + bytes(round(np.interp(fraction, places, each)) for each in channels).hex()
