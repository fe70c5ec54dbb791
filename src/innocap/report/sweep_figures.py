"""Figures of a whole sweep: the paper's curves against theory, its maps and its covariance fit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter
from matplotlib.typing import ColorType

from innocap.analysis import sweep as sweeps
from innocap.analysis.result import PointResult
from innocap.analysis.sweep import DEGREES, LEFT_OUT, TEMPERATURE, USED, Holdout, Series
from innocap.capacity.arrays import Array
from innocap.config.units import brief
from innocap.report.canvas import (
    BLUE,
    C_I,
    C_IP,
    GREY,
    INK,
    ORANGE,
    Panel,
    Plot,
    legend_above,
    markers,
    plain,
    shades,
)
from innocap.theory import LinearModel, fit_sweep

MOST_SERIES = 8


def sweep(points: list[PointResult]) -> Plot | None:
    if not (every := sweeps.series(points)):
        return None
    shown = thinned(every)
    caption = "Points are estimates, with 95 % intervals."
    panels: list[Panel] = [partial(_family, shown, part) for part in ("c_ip", "c_i")]
    if len(shown) == 1:
        panels = [partial(_budget, shown[0])]
    if known := [each for each in shown if _has_theory(each)]:
        points = [point for each in known for point in each.points]
        caption += (
            " Solid lines are the closed form of proposition III.1 for the bench's nominal circuit"
            f"{' and the measured floor' if points[0].floor is not None else ''}, with nothing "
            f"fitted; it lies inside {sum(map(covers, points))} of {len(points)} intervals."
        )
        if len(shown) == 1:
            panels.append(partial(_residuals, shown[0]))
    if any(_can_fit(each) and not _has_theory(each) for each in shown):
        caption += " Dashed lines are a fit of S + F + T N0, which only a linear circuit follows."
    if len(shown) < len(every):
        caption += f" Of {len(every)} series, {len(shown)} are drawn."
    return Plot("The sweep", caption, panels)


def covers(point: PointResult) -> bool:
    """Whether the closed form lies inside the point's interval."""
    interval, theory = point.c_ip_interval, point.theory_c_ip
    return interval is not None and theory is not None and interval[0] <= theory <= interval[1]


def thinned(every: list[Series]) -> list[Series]:
    """As many as one panel can tell apart, evenly spread."""
    picks = np.linspace(0, len(every) - 1, min(len(every), MOST_SERIES)).round()
    return [every[int(pick)] for pick in picks]


def sweep_axis(axes: Axes, key: str, x: Array) -> None:
    axes.set_xlabel("temperature T" if key == TEMPERATURE else plain(sweeps.heading(key)))
    if key == sweeps.LAW:
        places = np.unique(x)
        axes.set_xticks(places, [sweeps.LAWS[int(place)] for place in places])
    if not _spans_decades(x):
        return
    if x.min() > 0:
        axes.set_xscale("log")
    else:
        axes.set_xscale("symlog", linthresh=x[x > 0].min(), linscale=0.5)
        axes.set_xlim(-x[x > 0].min() / 2, x.max() * 1.5)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.minorticks_off()


def dense(x: Array) -> Array:
    """Values from the least of x to the greatest, close enough for a smooth curve."""
    if not _spans_decades(x):
        return np.linspace(x.min(), x.max(), 80)
    least = x[x > 0].min()
    return np.concatenate([np.linspace(x.min(), least, 8), np.geomspace(least, x.max(), 80)])


def _spans_decades(x: Array) -> bool:
    return bool(x.min() >= 0 and x.max() > 20 * x[x > 0].min(initial=np.inf))


def _has_theory(each: Series) -> bool:
    return all(point.theory_c_ip is not None for point in each.points)


def _can_fit(each: Series) -> bool:
    return each.key == TEMPERATURE and len(set(each.x)) > 2


def _curve(each: Series) -> tuple[Array, dict[str, Array], str] | None:
    """x, both capacities by name, and the line's style."""
    models = [point.model for point in each.points if point.model]
    model: LinearModel
    if _has_theory(each) and each.key != TEMPERATURE:
        c_ip = np.array([point.theory_c_ip for point in each.points])
        return each.x, {"c_ip": c_ip, "c_i": [split.rank for split in each.splits] - c_ip}, "-"
    if _has_theory(each):
        model, style = replace(models[0], floor=np.mean([m.floor for m in models], axis=0)), "-"
    elif _can_fit(each):
        model, style = fit_sweep(each.x, each.splits), "--"
    else:
        return None
    t = dense(each.x)
    return t, {"c_ip": model.c_ip(t), "c_i": model.c_i(t)}, style


def _trace(axes: Axes, each: Series, part: str, colour: ColorType, label: str) -> None:
    values = [getattr(split, part) for split in each.splits]
    intervals = [getattr(split, f"{part}_interval") for split in each.splits]
    markers(axes, each.x, values, intervals, colour, label=label)
    if curve := _curve(each):
        axes.plot(curve[0], curve[1][part], curve[2], color=colour)
    else:
        axes.plot(each.x, values, ":", color=colour, linewidth=0.8)


def _budget(each: Series, axes: Axes) -> None:
    ranks = [split.rank for split in each.splits]
    _trace(axes, each, "c_ip", BLUE, f"{C_IP}, input")
    _trace(axes, each, "c_i", ORANGE, f"{C_I}, innovation")
    axes.plot(
        each.x, ranks, color=GREY, linewidth=1, drawstyle="steps-mid", label="rank, their sum"
    )
    axes.set(ylabel="capacity", ylim=(-0.03 * max(ranks), 1.05 * max(ranks)))
    sweep_axis(axes, each.key, each.x)
    legend_above(axes)


def _residuals(each: Series, axes: Axes) -> None:
    theory = np.array([point.theory_c_ip for point in each.points])
    intervals = [split.c_ip_interval for split in each.splits] - theory[:, None]
    markers(axes, each.x, [split.c_ip for split in each.splits] - theory, intervals, BLUE)
    axes.axhline(0, color=INK, linewidth=0.8)
    axes.set(ylabel=f"{C_IP} less theory", title="Against the closed form")
    sweep_axis(axes, each.key, each.x)


def _family(shown: list[Series], part: str, axes: Axes) -> None:
    for each, colour in zip(shown, shades(len(shown)), strict=True):
        _trace(axes, each, part, colour, plain(each.label))
    axes.set_ylabel(C_IP if part == "c_ip" else C_I)
    sweep_axis(axes, shown[0].key, np.concatenate([each.x for each in shown]))
    legend_above(axes, 3 if max(len(each.label) for each in shown) < 18 else 2)


def maps(points: list[PointResult]) -> Plot | None:
    points = [point for point in points if point.split]
    keys = sweeps.swept(points)
    if len({point.origin for point in points}) > 1:
        return None
    if len(keys) != 2 or min(len({point.coords[key] for point in points}) for key in keys) < 3:
        return None
    crossed = any(point.crossed for point in points)
    source, kind = ("crossed", "crossed design") if crossed else ("sectors", "past residuals")

    def part(name: str) -> Callable[[PointResult], float | None]:
        return lambda point: getattr(getattr(point, source), name, None)

    def degree(power: int) -> Callable[[PointResult], float | None]:
        return lambda point: point.by_degree.get(power)

    quantities: list[tuple[str, str, Callable[[PointResult], float | None]]] = [
        (f"Input capacity {C_IP}", "Blues", lambda point: point.c_ip),
        ("Linear", "Blues", degree(1)),
        ("Cubic", "Blues", degree(3)),
        (f"Innovation capacity {C_I}", "Oranges", lambda point: point.c_i),
        (f"Noise ({kind})", "Oranges", part("noise")),
        (f"Mixed ({kind})", "Oranges", part("mixed")),
    ]
    panels = [
        partial(_map, points, keys, title, colours, [value(point) for point in points])
        for title, colours, value in quantities
        if any(value(point) is not None for point in points)
    ]
    caption = "Each cell is one measured point, and each map has its own colour scale."
    return Plot("Maps", caption, panels)


def _map(
    points: list[PointResult],
    keys: list[str],
    title: str,
    colours: str,
    values: list[float | None],
    axes: Axes,
) -> None:
    (ys, rows), (xs, columns) = (
        np.unique([point.coords[key] for point in points], return_inverse=True) for key in keys
    )
    grid = np.full((len(ys), len(xs)), np.nan)
    grid[rows, columns] = np.array(values, float)
    edges = np.arange(len(xs) + 1) - 0.5, np.arange(len(ys) + 1) - 0.5
    mesh = axes.pcolormesh(*edges, grid, cmap=colours, vmin=0, vmax=max(np.nanmax(grid), 0.05))
    axes.figure.colorbar(mesh, ax=axes)
    for axis, ticks, key in (axes.yaxis, ys, keys[0]), (axes.xaxis, xs, keys[1]):
        every = -(-len(ticks) // 6)
        axis.set_ticks(range(0, len(ticks), every), _tick_labels(ticks[::every].tolist()))
        axis.set_label_text(plain(sweeps.heading(key)))
    axes.set_title(title)


def _tick_labels(ticks: list[float | str]) -> list[str]:
    """In three digits, unless it takes more to tell them apart."""
    short = [f"{tick:.3g}" if isinstance(tick, float) else str(tick) for tick in ticks]
    return short if len(set(short)) == len(short) else list(map(brief, ticks))


def fit(points: list[PointResult]) -> Plot | None:
    if not (fits := sweeps.holdouts(thinned(sweeps.series(points)))):
        return None

    def worst(models: list[Holdout]) -> str:
        return " and ".join(f"{max(m.worst_error(g) for m in models):.3f}" for g in DEGREES)

    baselines = [each.baseline for each in fits]
    caption = (
        "Solid lines are the model of eq. 27, fitted to the total input capacity at the filled "
        "points; dotted lines are eq. 26, without the inflation. At the open points, which the fit "
        f"has not seen, the linear and cubic capacities are off by at most {worst(fits)}, against "
        f"{worst(baselines)} for eq. 26. The last panel is 1 if the variance is right too."
    )
    panels = [partial(_capacity, fits, degree) for degree in DEGREES]
    return Plot("The covariance fit", caption, [*panels, partial(_variance, fits)])


def _capacity(fits: list[Holdout], degree: int, axes: Axes) -> None:
    for each, colour in zip(fits, shades(len(fits)), strict=True):
        x, (values, intervals) = each.series.x, each.measured(degree)
        markers(axes, x[USED], values[USED], intervals[USED], colour)
        markers(axes, x[LEFT_OUT], values[LEFT_OUT], intervals[LEFT_OUT], colour, mfc="white")
        t = dense(x)
        axes.plot(t, each.predicted(degree, t), color=colour)
        axes.plot(t, each.baseline.predicted(degree, t), ":", color=colour, linewidth=1)
    if degree == 1:
        axes.plot([], [], "-o", color=INK, label="eq. 27, fitted")
        axes.plot([], [], "o", color=INK, mfc="white", label="left out")
        axes.plot([], [], ":", color=INK, label="eq. 26")
        axes.legend(loc="lower left")
    axes.set_ylabel(f"{DEGREES[degree]} capacity")
    axes.set_ylim(bottom=0)
    sweep_axis(axes, TEMPERATURE, fits[0].series.x)


def _variance(fits: list[Holdout], axes: Axes) -> None:
    for each, colour in zip(fits, shades(len(fits)), strict=True):
        label = plain(each.series.label) or "this circuit"
        axes.plot(each.series.x, each.variance_ratio, "-o", color=colour, label=label)
    axes.axhline(1, color=INK, linewidth=0.8)
    axes.set_ylabel("variance, measured / eq. 27")
    axes.set_ylim(bottom=0)
    axes.legend(loc="lower left")
    sweep_axis(axes, TEMPERATURE, fits[0].series.x)


FIGURES = {"sweep": sweep, "maps": maps, "fit": fit}
"""Each gives its plot, or None when the points hold no data for it."""
