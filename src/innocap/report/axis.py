"""The axis along which a setting is swept."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from innocap.analysis.result import PointResult
from innocap.analysis.sweep import TEMPERATURE, Series, heading, name_and_unit
from innocap.capacity.arrays import Array
from innocap.protocol import KNOB
from innocap.report.canvas import plain


def sweep_axis(axes: Axes, shown: list[Series]) -> None:
    first, x = shown[0], np.concatenate([each.x for each in shown])
    axes.set_xlabel(axis_name(first.key, first.points[0]))
    if first.ticks:
        places = range(0, len(first.ticks), -(-len(first.ticks) // 6))
        names = [plain(first.ticks[place], 48 // len(places)) for place in places]
        axes.set_xticks(places, names)
        axes.set_xlim(-0.5, len(first.ticks) - 0.5)
    if first.ticks or not _spans_decades(x):
        return
    if x.min() > 0:
        axes.set_xscale("log")
    else:
        axes.set_xscale("symlog", linthresh=x[x > 0].min(), linscale=0.5)
        axes.set_xlim(-x[x > 0].min() / 2, x.max() * 1.5)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.minorticks_off()


def axis_name(key: str, point: PointResult) -> str:
    knobs = (point.origin.header.bench or {}).get("knobs", {})
    if unit := knobs.get(key.removeprefix(KNOB), {}).get("unit"):
        return plain(f"{name_and_unit(key)[0]} ({unit})")
    return "temperature T (dimensionless)" if key == TEMPERATURE else plain(heading(key))


def dense(x: Array) -> Array:
    """Values from the least of x to the greatest, close enough for a smooth curve."""
    if not _spans_decades(x):
        return np.linspace(x.min(), x.max(), 80)
    least = x[x > 0].min()
    return np.concatenate([np.linspace(x.min(), least, 8), np.geomspace(least, x.max(), 80)])


def _spans_decades(x: Array) -> bool:
    return bool(x.min() >= 0 and x.max() > 20 * x[x > 0].min(initial=np.inf))
