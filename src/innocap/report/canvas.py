"""What every figure is made of: panels, and one look."""

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from innocap import disk

Panel = Callable[[Axes], None]

# The paper's blue and orange, from a palette that colour-blind readers can tell apart.
BLUE, ORANGE, GREY, INK = "#0072b2", "#d55e00", "#8a929b", "#24292f"
C_IP, C_I = r"$C_\mathrm{ip}$", r"$C_\mathrm{i}$"

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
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
    "text.usetex": False,
}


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

    def figure(self) -> Sheet:
        return self._draw(self.panels)

    def pieces(self) -> list[Sheet]:
        """A figure for each panel, so that a narrow page can stack them."""
        return [self._draw([panel]) for panel in self.panels]

    def _draw(self, panels: Sequence[Panel]) -> Sheet:
        columns = min(self.columns, len(panels))
        rows = math.ceil(len(panels) / columns)
        width, height = (3.4, 2.8) if self.columns == 3 else (5.0, 3.2)
        with matplotlib.rc_context(_STYLE):
            sheet = Sheet(figsize=(width * columns, height * rows), layout="constrained")
            for place, panel in enumerate(panels, 1):
                panel(sheet.add_subplot(rows, columns, place))
        return sheet


def plain(text: str) -> str:
    """A user's name as a label: never read as mathematics, short, and within the font."""
    drawable = "".join(c if c.isprintable() and c < "\u2c00" else "?" for c in text)
    short = drawable if len(drawable) <= 36 else f"\N{HORIZONTAL ELLIPSIS}{drawable[-35:]}"
    return short.replace("$", r"\$")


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


def legend_above(axes: Axes, columns: int = 4) -> None:
    """Outside the axes, where it can hide no data."""
    handles, _ = axes.get_legend_handles_labels()
    handles.sort(key=lambda handle: isinstance(handle, Line2D))  # Guide lines come after the data.
    axes.legend(
        handles=handles, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0.1
    )
