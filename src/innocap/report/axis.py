"""The axis along which a setting is swept."""

import numpy as np

from innocap.analysis.result import PointResult
from innocap.analysis.sweep import TEMPERATURE, Series, heading, name_and_unit
from innocap.capacity.arrays import Array
from innocap.protocol import KNOB
from innocap.report.panel import MOST_TICKS, Scale, log_ticks, short


def sweep_axis(shown: list[Series]) -> Scale:
    first, x = shown[0], np.concatenate([each.x for each in shown])
    name = axis_name(first.key, first.points[0])
    if first.ticks:
        return named_axis(name, first.ticks, 48)
    if not _spans_decades(x):
        return Scale(name, counts=bool((x == x.round()).all()) and first.key != TEMPERATURE)
    least = x[x > 0].min()
    ticks = log_ticks(least, x.max())
    if x.min() > 0:
        return Scale(name, ticks=ticks, log=True)
    return Scale(name, -least / 2, x.max() * 1.5, {0: "0", **ticks}, log=True, linear_below=least)


def named_axis(label: str, names: list[str], letters: int) -> Scale:
    """With a name at each whole number, as far as there is room for so many letters."""
    places = range(0, len(names), -(-len(names) // MOST_TICKS))
    ticks = {
        float(at): short(names[at].removesuffix(".zarr"), letters // len(places)) for at in places
    }
    return Scale(label, -0.5, len(names) - 0.5, ticks)


def axis_name(key: str, point: PointResult) -> str:
    knobs = (point.origin.header.bench or {}).get("knobs", {})
    if unit := knobs.get(key.removeprefix(KNOB), {}).get("unit"):
        return short(f"{name_and_unit(key)[0]} ({unit})")
    return "temperature T (dimensionless)" if key == TEMPERATURE else short(heading(key))


def dense(x: Array) -> Array:
    """Values from the least of x to the greatest, close enough for a smooth curve."""
    if not _spans_decades(x):
        return np.linspace(x.min(), x.max(), 80)
    least = x[x > 0].min()
    return np.concatenate([np.linspace(x.min(), least, 8), np.geomspace(least, x.max(), 80)])


def _spans_decades(x: Array) -> bool:
    return bool(x.min() >= 0 and x.max() > 20 * x[x > 0].min(initial=np.inf))
