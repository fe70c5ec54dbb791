"""A plot as a Matplotlib figure, to edit and export."""

import io
import math
import re
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from innocap import disk
from innocap.report.markup import CAPACITY
from innocap.report.panel import (
    ABOVE,
    AREA,
    AXES,
    BELOW,
    GREY,
    LEFT,
    LEGEND_ROW,
    LINES,
    MOST_TICKS,
    RIGHT,
    Mark,
    Panel,
    Plot,
    Scale,
    short,
)

_INCH = 72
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
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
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


def figure(plot: Plot, title: str = "") -> Sheet:
    columns = min(plot.columns, len(plot.panels))
    rows, (width, height) = math.ceil(len(plot.panels) / columns), AXES[plot.columns]
    legends = [panel.legend(width) for panel in plot.panels]
    legend_rows = max((len(column) for legend in legends for column in legend), default=0)
    tall = rows * (BELOW + height + ABOVE + LEGEND_ROW * legend_rows) + (ABOVE if title else 0)
    with matplotlib.rc_context(_STYLE):
        sheet = Sheet(
            ((LEFT + width + RIGHT) * columns / _INCH, tall / _INCH), layout="constrained"
        )
        for place, (panel, legend) in enumerate(zip(plot.panels, legends, strict=True), 1):
            _draw(sheet.add_subplot(rows, columns, place), panel, legend)
        if title:
            sheet.suptitle(_typeset(short(title, 24 * columns + 24)))
    return sheet


def _draw(axes: Axes, panel: Panel, legend: list[list[Mark]]) -> None:
    artists = {mark: _artist(axes, mark) for mark in panel.marks + panel.keys}
    for level in panel.levels:
        axes.axhline(level.y[0], color=level.colour, ls=level.style, lw=level.width, zorder=1.5)
    for x, y, text in panel.texts:
        axes.text(x, y, _typeset(text))
    if cells := panel.cells:
        edges = [np.arange(count + 1) - 0.5 for count in cells.values.shape[::-1]]
        colours = LinearSegmentedColormap.from_list("", cells.colours)
        mesh = axes.pcolormesh(*edges, cells.values, cmap=colours, vmin=0, vmax=cells.highest)
        axes.figure.colorbar(mesh, ax=axes, label="capacity")
        axes.tick_params(labelsize=7.5)
    _set_scale(axes, "x", panel.x)
    _set_scale(axes, "y", panel.y)
    axes.spines["left"].set_visible(panel.y.ticks != {})
    axes.set_title(_typeset(panel.title))
    if panel.square:
        axes.set_aspect("equal", adjustable="datalim")
    if legend:  # Below the axes, where it hides no data.
        under = ScaledTranslation(0, -BELOW / _INCH, axes.figure.dpi_scale_trans)
        axes.legend(
            handles=[artists[mark] for column in legend for mark in column],
            loc="upper center",
            bbox_to_anchor=(0.43, 0),
            bbox_transform=axes.transAxes + under,
            ncols=len(legend),
            borderaxespad=0,
        )


def _artist(axes: Axes, mark: Mark) -> Any:
    label = re.sub("^_", " _", _typeset(mark.label))  # A legend skips what starts so.
    look: dict[str, Any] = {"color": mark.colour, "alpha": mark.alpha, "zorder": mark.layer + 1}
    look |= {"label": label} if label else {}
    if mark.style == AREA:
        return axes.fill(mark.x, mark.y, linewidth=0, **look)[0]
    if mark.style in LINES:
        return axes.plot(mark.x, mark.y, mark.style, linewidth=mark.width, **look)[0]
    look |= {"markersize": mark.width, "markerfacecolor": "white" if mark.hollow else mark.colour}
    if mark.intervals is None:
        return axes.plot(mark.x, mark.y, mark.style, **look)[0]
    bars = np.abs(mark.intervals.T - mark.y)
    return axes.errorbar(mark.x, mark.y, bars, fmt=mark.style, elinewidth=1, **look)


def _set_scale(axes: Axes, name: str, scale: Scale) -> None:
    axis, set_scale = getattr(axes, f"{name}axis"), getattr(axes, f"set_{name}scale")
    axis.set_label_text(_typeset(scale.label))
    if scale.linear_below:
        set_scale("symlog", linthresh=scale.linear_below, linscale=0.5)
    elif scale.log:
        set_scale("log")
    else:
        axis.set_major_locator(
            MaxNLocator(MOST_TICKS, steps=[1, 2, 5, 10], integer=scale.counts, min_n_ticks=1)
        )
    axis.minorticks_off()
    if scale.ticks is not None:
        axis.set_ticks(list(scale.ticks), list(map(_typeset, scale.ticks.values())))
    if (scale.low, scale.high) != (None, None):
        getattr(axes, f"set_{name}lim")(scale.low, scale.high)


def _typeset(text: str) -> str:
    """Within the font, and with only the capacities' names read as mathematics."""
    drawable = "".join(c if c < "\u2c00" else "?" for c in text).replace("$", r"\$")
    return CAPACITY.sub(r"$C_\\mathrm{\1}$", drawable)
