"""What every figure is made of: panels, and one look."""

import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from innocap import disk

Panel: TypeAlias = partial[None]
"""Draws on the axes that it is called with."""

# The paper's blue and orange, from a palette that colour-blind readers can tell apart.
BLUE, ORANGE, GREY, INK = "#0072b2", "#d55e00", "#8a929b", "#24292f"
C_IP, C_I = r"$C_\mathrm{ip}$", r"$C_\mathrm{i}$"

_KEY = "key"
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-3, 5),
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handlelength": 1.5,
    "legend.columnspacing": 1.2,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "text.usetex": False,
}
# In inches: the axes of a panel with two or three in a row, what surrounds them, and a legend's.
_AXES = {2: (3.8, 2.2), 3: (2.5, 2.0)}
_LEFT, _RIGHT, _ABOVE, _BELOW = 0.72, 0.16, 0.28, 0.46
_LEGEND_ROW, _LETTER, _HANDLE = 0.185, 0.062, 0.4


class Sheet(Figure):
    """A figure that a notebook can show without pyplot."""

    def savefig(self, fname: Any, **options: Any) -> None:
        """As Matplotlib's, but a file is replaced only once the new figure is whole."""
        if not isinstance(fname, str | PathLike):
            # Journals refuse the Type 3 fonts that are the default. The salt makes SVG repeatable.
            with matplotlib.rc_context({"pdf.fonttype": 42, "svg.hashsalt": "innocap"}):
                super().savefig(fname, **options)
            return
        path, drawn = Path(fname), io.BytesIO()
        if not options.get("format"):
            options["format"] = path.suffix[1:] or self.canvas.get_default_filetype()
            path = path.with_suffix(f".{options['format']}")
        self.savefig(drawn, **options)
        with disk.draft(path, overwrite=True) as draft:
            draft.write_bytes(drawn.getvalue())

    def svg(self) -> str:
        text = io.StringIO()
        self.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
        return text.getvalue()

    _repr_svg_ = svg


@dataclass(frozen=True)
class Plot:
    """A figure that is yet to be drawn, and what the page says about it."""

    title: str
    caption: str
    panels: Sequence[Panel]

    @property
    def columns(self) -> int:
        return 3 if len(self.panels) % 3 == 0 else 2

    def figure(self, title: str = "") -> Sheet:
        """All the panels, laid out so that they may be edited."""
        columns = min(self.columns, len(self.panels))
        rows = math.ceil(len(self.panels) / columns)
        width, height = _AXES[self.columns]
        with matplotlib.rc_context(_STYLE):
            sheet, legend = Sheet(layout="constrained"), 0.0
            for place, panel in enumerate(self.panels, 1):
                axes = sheet.add_subplot(rows, columns, place)
                panel(axes)
                legend = max(legend, _legend(axes, width))
            if title:
                sheet.suptitle(plain(title, 24 * columns + 24))
            tall = rows * (_BELOW + height + _ABOVE + legend) + (_ABOVE if title else 0)
            sheet.set_size_inches(columns * (_LEFT + width + _RIGHT), tall)
        return sheet

    def pieces(self, spare: dict[object, Axes]) -> list[str]:
        """A small SVG of each panel, so that a narrow page can stack them.

        Making axes takes as long as drawing on them, so those of each kind of panel are kept in
        `spare` for the next point's.
        """
        pieces = []
        with matplotlib.rc_context(_STYLE | {"svg.fonttype": "none"}):
            for place, panel in enumerate(self.panels):
                kind = self.title, self.columns, place, panel.func
                if kind not in spare:
                    spare[kind] = Sheet().add_subplot()
                pieces.append(_shrunk(self._piece(panel, _wiped(spare[kind]))))
        return pieces

    def _piece(self, panel: Panel, axes: Axes) -> str:
        """With fixed margins, since fitting them takes longer than all the drawing."""
        (width, height), sheet = _AXES[self.columns], cast(Sheet, axes.figure)
        panel(axes)
        axes.xaxis.set_label_coords(0.5, -0.27 / height)
        axes.yaxis.set_label_coords(-0.54 / width, 0.5)
        below = _BELOW + _legend(axes, width)
        right = _RIGHT + (0.3 if sheet.axes[1:] else 0)  # For the label of a colour bar.
        wide, tall = _LEFT + width + _RIGHT, below + height + _ABOVE
        sheet.set_size_inches(wide, tall)
        sheet.subplots_adjust(_LEFT / wide, below / tall, 1 - right / wide, 1 - _ABOVE / tall)
        return sheet.svg()


def _wiped(axes: Axes) -> Axes:
    """Without what was drawn on them, but with their ticks."""
    for artist in [*axes.lines, *axes.collections, *axes.patches, *axes.texts]:
        artist.remove()
    axes.containers.clear()
    axes.relim()
    axes.set_xlim(auto=True)
    axes.set_ylim(auto=True)
    return axes


def _legend(axes: Axes, width: float) -> float:
    """Name all that has a label below the axes, where no data are hidden. Gives its height."""
    handles, labels = axes.get_legend_handles_labels()
    if not handles:
        return 0.0
    # What is measured comes first, and then the entries that `key` made.
    keys = {line.get_label() for line in axes.lines if line.get_gid() == _KEY}
    order = sorted(range(len(labels)), key=lambda i: labels[i] in keys)
    letters = np.array([len(re.sub(r"\\mathrm|[${}_]", "", labels[i])) for i in order])
    columns = 1
    for count in range(2, len(labels) + 1):
        needed = sum(_HANDLE + _LETTER * each.max() for each in np.array_split(letters, count))
        columns = count if needed <= width + 0.5 else columns
    under = ScaledTranslation(0, -_BELOW, axes.figure.dpi_scale_trans)
    axes.legend(
        [handles[i] for i in order],
        [labels[i] for i in order],
        loc="upper center",
        bbox_to_anchor=(0.5 - 0.25 / width, 0),
        bbox_transform=axes.transAxes + under,
        ncols=columns,
        borderaxespad=0,
    )
    return _LEGEND_ROW * math.ceil(len(labels) / columns) + 0.05


def _shrunk(svg: str) -> str:
    """With each style given once, and no names, spaces or digits that a screen cannot show."""
    svg = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
    svg = re.sub(r' [dxy]="[^"]*"', lambda found: re.sub(r"(\.\d\d)\d+", r"\1", found[0]), svg)
    svg = re.sub(r"'DejaVu Sans',[^;\"]*", "'DejaVu Sans', Verdana, sans-serif", svg)
    styles = dict.fromkeys(re.findall(r' style="([^"]*)"(?=[^<>]*>)', svg))
    for number, style in enumerate(styles):
        svg = svg.replace(f' style="{style}"', f' class="s{number}"')
    sheet = "".join(f".s{number}{{{style}}}" for number, style in enumerate(styles))
    return re.sub(r"\s*\n\s*", " ", svg.replace("</style>", f"{sheet}</style>", 1))


def plain(text: str, most: int = 48) -> str:
    """A user's name as a label: never read as mathematics, short, and within the font."""
    drawable = "".join(c if c.isprintable() and c < "\u2c00" else "?" for c in text)
    short = drawable if len(drawable) <= most else f"\N{HORIZONTAL ELLIPSIS}{drawable[1 - most :]}"
    return re.sub("^_", " _", short.replace("$", r"\$"))  # A legend skips what starts so.


def shades(count: int) -> list[ColorType]:
    """Colours for series that have an order."""
    colours = matplotlib.colormaps["viridis"]
    return [BLUE] if count == 1 else [colours(0.78 * i / (count - 1)) for i in range(count)]


def error_bars(intervals: ArrayLike, values: ArrayLike) -> Any:
    """(2, n) distances from n values to the ends of their intervals."""
    return np.abs(np.reshape(intervals, (-1, 2)).T - np.asarray(values))


def markers(
    axes: Axes, x: ArrayLike, y: ArrayLike, intervals: ArrayLike, colour: ColorType, **style: Any
) -> None:
    bars = error_bars(intervals, y)
    axes.errorbar(x, y, bars, fmt="o", color=colour, elinewidth=1, zorder=3, **style)
    key_interval(axes)


def key(axes: Axes, style: str, label: str, colour: ColorType = INK, **more: Any) -> None:
    """An entry of the legend alone, once: what a style of line or marker means, in any colour."""
    if all(line.get_label() != label for line in axes.lines):
        axes.plot([], [], style, color=colour, label=label, gid=_KEY, **more)


def key_interval(axes: Axes, style: str = "|") -> None:
    key(axes, style, "95 % interval", markersize=9, linewidth=1)
