"""A panel as SVG, for the report and the live page. Matplotlib takes ten times as long and more."""

import html
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from innocap.capacity.arrays import Array
from innocap.report.markup import CAPACITY
from innocap.report.panel import (
    ABOVE,
    AREA,
    AXES,
    BELOW,
    GREY,
    INK,
    LEFT,
    LEGEND_ROW,
    LINES,
    MOST_TICKS,
    RIGHT,
    Cells,
    Mark,
    Panel,
    Scale,
    blend,
    column_width,
)

MARGIN = 0.05
"""Of the data's range, left free on either side."""
_DIGIT, _COLOUR_BAR = 5.7, 46
"""Widths in points."""
_DASHES = {"-": "none", "--": "5 2", ":": "1 2"}
_STROKES = {"_": "m-{r},0h{d}", "|": "m0,-{r}v{d}", "x": "m-{r},-{r}l{d},{d}m0,-{d}l-{d},{d}"}
_STAR = "m0,-5l2.9,9l-7.7,-5.5h9.6l-7.7,5.5z"


@dataclass
class _Ruler:
    """A scale with its limits settled. They and `stretch` are in decades, if it is logarithmic."""

    scale: Scale
    low: float = 0
    high: float = 1
    start: float = 0
    end: float = 1
    """Where the limits are in the picture."""

    def stretch(self, values: ArrayLike) -> Array:
        given: Array = np.asarray(values, float)
        with np.errstate(all="ignore"):
            if knee := self.scale.linear_below:
                return np.where(given > knee, 0.5 + np.log10(given / knee), given / knee / 2)
            return np.log10(given) if self.scale.log else given

    def fit(self, values: list[Array]) -> None:
        found = self.stretch(np.concatenate([[], *values]))
        found = found[np.isfinite(found)]
        low, high = (found.min(), found.max()) if found.size else (0, 0)
        low = low if self.scale.low is None else float(self.stretch(self.scale.low))
        high = high if self.scale.high is None else float(self.stretch(self.scale.high))
        if math.isclose(low, high, rel_tol=1e-12):
            low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
        self.low = low - MARGIN * (high - low) * (self.scale.low is None)
        self.high = high + MARGIN * (high - low) * (self.scale.high is None)

    @property
    def per_point(self) -> float:
        return (self.high - self.low) / (self.end - self.start)

    def widen(self, per_point: float) -> None:
        middle, half = (self.low + self.high) / 2, per_point * abs(self.end - self.start) / 2
        self.low, self.high = middle - half, middle + half

    def place(self, values: ArrayLike) -> Array:
        return np.asarray(self.start + (self.stretch(values) - self.low) / self.per_point)

    def ticks(self, most: int = MOST_TICKS) -> dict[float, str]:
        if self.scale.ticks is not None:
            return self.scale.ticks
        span = self.high - self.low
        decade = 10.0 ** math.floor(math.log10(span / most))
        step = next(m * decade for m in (1, 2, 5, 10, 20) if span <= most * m * decade)
        step = max(step, 1) if self.scale.counts else step
        counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return {n * step: f"{n * step:.12g}".replace("-", "\N{MINUS SIGN}") for n in counts}


def svg(panel: Panel, columns: int) -> str:
    """With no names, styles or scripts of its own, so that it may stand inside a page."""
    width, height = AXES[columns]
    wide, bottom = LEFT + width + RIGHT, ABOVE + height
    x, y = _rulers(panel, wide - (_COLOUR_BAR if panel.cells else RIGHT), bottom)
    inner = x.end - x.start
    legend = panel.legend(width)
    tall = bottom + BELOW + LEGEND_ROW * max(map(len, legend), default=0) + 4
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{wide}pt" height="{tall}pt" '
        f'viewBox="0 0 {wide} {tall}" '
        f'font-family="DejaVu Sans, Verdana, sans-serif" font-size="9" fill="{INK}">',
        # This inner one cuts off what passes the limits.
        f'<svg x="{x.start}" y="{ABOVE}" width="{inner}" height="{height}" '
        f'viewBox="{x.start} {ABOVE} {inner} {height}" stroke-linejoin="round">',
        *(_cells(panel.cells, x, y) if panel.cells else ()),
        *_marks(panel, x, y),
        "</svg>",
        *(_text(x.place(left), y.place(top), text, "start") for left, top, text in panel.texts),
        *_axes(x, y),
        _text(x.start, ABOVE - 7, panel.title, "start", size=9.5),
        *(_colour_bar(panel.cells, x.end + 6, bottom) if panel.cells else ()),
        *_legend(legend, wide, bottom + BELOW + 8),
    ]
    return "".join(parts) + "</svg>"


def _rulers(panel: Panel, right: float, bottom: float) -> tuple[_Ruler, _Ruler]:
    x, y = _Ruler(panel.x, start=LEFT, end=right), _Ruler(panel.y, start=bottom, end=ABOVE)
    ends = [mark.intervals.ravel() for mark in panel.marks if mark.intervals is not None]
    x.fit([mark.x for mark in panel.marks])
    y.fit([mark.y for mark in panel.marks + panel.levels] + ends)
    x.start = max(LEFT, round(24 + _DIGIT * max(map(len, y.ticks().values()), default=0)))
    if panel.square:
        per_point = max(x.per_point, -y.per_point)
        x.widen(per_point)
        y.widen(per_point)
    return x, y


def _marks(panel: Panel, x: _Ruler, y: _Ruler) -> Iterator[str]:
    placed = [(level, [x.start, x.end], y.place(level.y.repeat(2))) for level in panel.levels]
    placed += [(mark, x.place(mark.x).tolist(), y.place(mark.y)) for mark in panel.marks]
    for mark, across, down in sorted(placed, key=lambda each: each[0].layer):
        if mark.intervals is not None:
            ends = np.c_[y.place(mark.intervals), np.full(len(across), np.nan)]
            yield _stroke(_lines(np.repeat(across, 3), ends), mark.colour, 1)
        yield _mark(mark, across, down)


def _mark(mark: Mark, x: ArrayLike, y: ArrayLike) -> str:
    colour, width, faint = mark.colour, mark.width, f' opacity="{mark.alpha}"' * (mark.alpha < 1)
    if mark.style == AREA:
        return f'<path d="{_lines(x, y)}" fill="{colour}"{faint}/>'
    if mark.style in LINES:
        dashes = f' stroke-dasharray="{_DASHES[mark.style]}"'
        return _stroke(_lines(x, y), colour, width, dashes + faint)
    places = [f"M{place}" for place in _places(x, y) if place]
    if mark.style == "*":
        return f'<path d="{"".join(place + _STAR for place in places)}" fill="{colour}"/>'
    if mark.style in _STROKES:
        shape = _STROKES[mark.style].format(r=width / 2, d=width)
        return _stroke("".join(place + shape for place in places), colour, 1)
    # A stroke of no length with round ends is a dot.
    dots, ends = "".join(f"{place}h0" for place in places), f' stroke-linecap="round"{faint}'
    hole = _stroke(dots, "#fff", width - 1, ends) if mark.hollow else ""
    return _stroke(dots, colour, width + 1, ends) + hole


def _axes(x: _Ruler, y: _Ruler) -> Iterator[str]:
    ticks = x.ticks()
    if _DIGIT * sum(len(text) + 2 for text in ticks.values()) > x.end - x.start:
        ticks = x.ticks(3)
    across = [(float(x.place(value)), text) for value, text in ticks.items()]
    down = [(float(y.place(value)), text) for value, text in y.ticks().items()]
    lines = f"M{x.end},{y.start}H{x.start}" + f"V{y.end}" * bool(down)
    lines += "".join(f"M{at:.1f},{y.start}v3" for at, _ in across)
    yield _stroke(lines + "".join(f"M{x.start},{at:.1f}h-3" for at, _ in down), GREY, 0.8)
    yield from (_text(at, y.start + 14, text) for at, text in across)
    yield from (_text(x.start - 6, at + 3, text, "end") for at, text in down)
    yield _text((x.start + x.end) / 2, y.start + 27, x.scale.label)
    yield _upright(10, (y.start + y.end) / 2, y.scale.label)


def _cells(cells: Cells, x: _Ruler, y: _Ruler) -> Iterator[str]:
    for (row, column), value in np.ndenumerate(cells.values):
        if np.isfinite(value):
            left, right = x.place([column - 0.5, column + 0.5])
            bottom, top = y.place([row - 0.5, row + 0.5])
            yield _box(left, right, bottom, top, blend(cells.colours, value / cells.highest))


def _colour_bar(cells: Cells, left: float, bottom: float) -> Iterator[str]:
    ruler = _Ruler(Scale(""), 0, cells.highest, bottom, ABOVE)
    for fraction in np.linspace(0, 1, 32, endpoint=False):
        top = float(ruler.place(fraction * cells.highest))
        yield _box(left, left + 6, top, ABOVE, blend(cells.colours, fraction + 1 / 64))
    for value, text in ruler.ticks().items():
        yield _text(left + 8, ruler.place(value) + 3, text, "start", size=8)
    yield _upright(left + _COLOUR_BAR - 9, (bottom + ABOVE) / 2, "capacity")


def _legend(columns: list[list[Mark]], wide: float, top: float) -> Iterator[str]:
    left = max((wide + LEFT - sum(map(column_width, columns))) / 2 - RIGHT, 4)
    for column in columns:
        for row, mark in enumerate(column):
            y = top + LEGEND_ROW * row
            if mark.style == AREA:
                yield _mark(mark, left + np.array([0, 0, 12, 12]), y + np.array([-3, 3, 3, -3]))
            elif mark.style in LINES:
                yield _mark(mark, [left, left + 12], [y, y])
            else:
                yield _mark(mark, [left + 6], [y])
            yield _text(left + 18, y + 3, mark.label, "start", size=8)
        left += column_width(column)


def _places(x: ArrayLike, y: ArrayLike) -> list[str]:
    """Each as "x,y", or empty if it is nowhere."""
    pairs = zip(np.ravel(x).tolist(), np.ravel(y).tolist(), strict=True)
    return [f"{a:.1f},{b:.1f}" if math.isfinite(a + b) else "" for a, b in pairs]


def _lines(x: ArrayLike, y: ArrayLike) -> str:
    lines = " ".join(place or "M" for place in _places(x, y)).split("M")
    return "".join(f"M{line.strip()}" for line in lines if line.strip())


def _stroke(path: str, colour: str, width: float, more: str = "") -> str:
    return f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width:g}"{more}/>'


def _box(left: float, right: float, bottom: float, top: float, colour: str) -> str:
    outline = f"M{left:.1f},{bottom:.1f}H{right:.1f}V{top:.1f}H{left:.1f}"
    return f'<path d="{outline}" fill="{colour}" shape-rendering="crispEdges"/>'


def _text(
    x: float | Array, y: float | Array, text: str, anchor: str = "middle", size: float = 9
) -> str:
    symbol = r'<tspan font-style="italic">C</tspan><tspan dy="2" font-size="75%">\1</tspan>'
    # The empty space takes the rest of the text back up from the subscript.
    words = CAPACITY.sub(symbol + '<tspan dy="-2">&#8203;</tspan>', html.escape(text))
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}">{words}</text>'


def _upright(x: float, y: float, text: str) -> str:
    return f'<g transform="rotate(-90)">{_text(-y, x, text)}</g>'
