"""Figures of a whole sweep: the paper's curves against theory, its maps and its covariance fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from innocap.analysis import sweep as sweeps
from innocap.analysis.best import Best
from innocap.analysis.result import BREAKDOWNS, PointResult
from innocap.analysis.sweep import DEGREES, LEFT_OUT, TEMPERATURE, USED, Holdout, Series
from innocap.capacity.arrays import Array
from innocap.config.units import brief
from innocap.report.axis import axis_name, dense, sweep_axis
from innocap.report.canvas import (
    BLUE,
    C_I,
    C_IP,
    GREY,
    INK,
    ORANGE,
    Panel,
    Plot,
    key,
    markers,
    plain,
    shades,
)
from innocap.report.tables import Summary
from innocap.theory import LinearModel, fit_sweep

MOST_SERIES = 8
UNLIKELY = 0.01
"""A curve misses the data if chance would leave them so far from it less often than this."""


def sweep(summary: Summary) -> Plot | None:
    points = summary.points
    repeated = any(point.split for point in points)
    if not (every := _series(points, lambda point: point.split if repeated else point.tasks)):
        return None
    shown = sweeps.spread(every, MOST_SERIES)
    caption = "Each marker is one point."
    panels: list[Panel] = [partial(_family, shown, part) for part in ("c_ip", "c_i")]
    if not repeated:
        panels = [partial(_along, shown, "task_total", f"task total, at most {C_IP}")]
    elif len(shown) == 1:
        panels = [partial(_budget, shown[0])]
    if known := [point for each in shown if _has_theory(each) for point in each.points]:
        caption += (
            " The closed form is that of proposition III.1 for the bench's nominal circuit"
            f"{' and the measured floor' if known[0].floor is not None else ''}, with nothing "
            f"fitted; it lies inside {sum(map(covers, known))} of {len(known)} intervals."
        )
        if len(shown) == 1:
            panels.append(partial(_residuals, shown[0]))
    if len(panels) == 1 and len(shown) == 1 and (each := shown[0].where(_has_degrees)).points:
        panels.append(partial(_degrees, each))
    if any(_can_fit(each) and not _linear_fit(each) for each in shown):
        caption += " Where a linear circuit's S + F + T N0 cannot follow the data, no fit is drawn."
    if (drawn := sum(len(each.points) for each in shown)) < len(points):
        caption += f" Of {len(points):,} points, {drawn:,} are drawn."
    return Plot("The sweep", caption, panels)


def _series(points: Sequence[PointResult], wanted: Callable[[PointResult], object]) -> list[Series]:
    """Those that hold the wanted points, if there is more than one such point."""
    found = [each for whole in sweeps.series(points) if (each := whole.where(wanted)).points]
    return found if sum(len(each.points) for each in found) > 1 else []


def covers(point: PointResult) -> bool:
    """Whether the closed form lies inside the point's interval."""
    interval, theory = point.c_ip_interval, point.theory_c_ip
    return interval is not None and theory is not None and interval[0] <= theory <= interval[1]


def _has_theory(each: Series) -> bool:
    return all(point.split and point.theory_c_ip is not None for point in each.points)


def _can_fit(each: Series) -> bool:
    """Whether these are temperatures enough of one readout, and no closed form is known."""
    readouts = {point.features for point in each.points}
    enough = len(set(each.x)) > 2 and len(each.splits) == len(each.x) and len(readouts) == 1
    return each.key == TEMPERATURE and enough and not _has_theory(each)


def follows(predicted: ArrayLike, values: ArrayLike, intervals: ArrayLike) -> bool:
    """Whether a curve is as near to the values as their 95 % intervals would have it."""
    deviations = np.ptp(intervals, axis=1) / (2 * 1.96)
    misfit = np.sum((np.subtract(predicted, values) / deviations.clip(1e-12)) ** 2)
    return bool(chdtrc(len(deviations), misfit) > UNLIKELY)


def _linear_fit(each: Series) -> LinearModel | None:
    """S + F + T N0, if it follows the data."""
    model = fit_sweep(each.x, each.splits)
    return model if follows(model.c_ip(each.x), *_measured(each, "c_ip")) else None


def _measured(each: Series, name: str) -> tuple[Array, Array]:
    """The values and the intervals of a field or a share, by its name in files."""
    found = []
    for point in each.points:
        shares = {s.name: (s.value, s.interval) for f in BREAKDOWNS.values() for s in f(point)}
        found.append(shares.get(name) or (getattr(point, name), getattr(point, f"{name}_interval")))
    return np.array([value for value, _ in found]), np.array([ends for _, ends in found])


def _trace(axes: Axes, each: Series, name: str, colour: ColorType, label: str) -> None:
    """A series' markers, with the closed form, or else a fit that follows them, or a guide."""
    values, intervals = _measured(each, name)
    markers(axes, each.x, values, intervals, colour, label=label)
    x, curve, style, meaning = each.x, values, ":", "to guide the eye"
    if name in ("c_ip", "c_i") and _has_theory(each):
        style, meaning = "-", "closed form, nothing fitted"
        models = [point.model for point in each.points if point.model]
        if each.key == TEMPERATURE:
            model = replace(models[0], floor=np.mean([m.floor for m in models], axis=0))
            x, curve = dense(x), getattr(model, name)(dense(x))
        else:
            meaning = "closed form at each point"
            curve = np.array([point.theory_c_ip for point in each.points])
            curve = curve if name == "c_ip" else [split.rank for split in each.splits] - curve
    elif name in ("c_ip", "c_i") and _can_fit(each) and (fitted := _linear_fit(each)):
        style, meaning = "--", "fit of S + F + T N0"
        x, curve = dense(x), getattr(fitted, name)(dense(x))
    if each.ticks or len(x) == 1:  # Nothing lies between them.
        if style == ":":
            return
        style = "_"
    look = {"linewidth": 0.8} if style == ":" else {"markersize": 16}
    axes.plot(x, curve, style, color=colour, **look)
    key(axes, style, meaning, **look)


def _budget(each: Series, axes: Axes) -> None:
    ranks = [split.rank for split in each.splits]
    _trace(axes, each, "c_ip", BLUE, f"input capacity {C_IP}")
    _trace(axes, each, "c_i", ORANGE, f"innovation capacity {C_I}")
    style = "_" if each.ticks else "-"
    axes.plot(each.x, ranks, style, color=GREY, linewidth=1, markersize=16, drawstyle="steps-mid")
    key(axes, style, "rank, their sum", GREY, linewidth=1, markersize=12)
    axes.set(ylabel="capacity", ylim=(-0.03 * max(ranks), 1.05 * max(ranks)))
    sweep_axis(axes, [each])


def _has_degrees(point: PointResult) -> bool:
    return 1 in point.by_degree and len(point.by_degree) > 1


def _degrees(each: Series, axes: Axes) -> None:
    dark, light = shades(2)
    _trace(axes, each, "degree_1", dark, "linear tasks")
    _trace(axes, each, "nonlinear", light, "nonlinear tasks")
    axes.set_ylabel("capacity")
    sweep_axis(axes, [each])


def _residuals(each: Series, axes: Axes) -> None:
    theory = np.array([point.theory_c_ip for point in each.points])
    values, intervals = _measured(each, "c_ip")
    markers(axes, each.x, values - theory, intervals - theory[:, None], BLUE, label="measured")
    axes.axhline(0, color=INK, linewidth=0.8)
    inside = f"inside {sum(map(covers, each.points))} of {len(theory)} intervals"
    key(axes, "-", f"closed form, {inside}", linewidth=0.8)
    axes.set(ylabel=f"{C_IP} less the closed form")
    sweep_axis(axes, [each])


def _family(shown: list[Series], part: str, axes: Axes) -> None:
    name = f"input capacity {C_IP}" if part == "c_ip" else f"innovation capacity {C_I}"
    _along(shown, part, name, axes)


def _along(shown: list[Series], name: str, meaning: str, axes: Axes) -> None:
    for each, colour in zip(shown, shades(len(shown)), strict=True):
        _trace(axes, each, name, colour, plain(each.label) or "measured")
    axes.set_ylabel(meaning)
    sweep_axis(axes, shown)


def scores(summary: Summary) -> Plot | None:
    panels = []
    for task in dict.fromkeys(task for point in summary.points for task in point.scores):
        if every := _series(summary.points, partial(_has_score, task)):
            panels.append(partial(_errors, sweeps.spread(every, MOST_SERIES), task))
    caption = (
        "The NMSE is the error on held-out steps, and lower is better. Below the baseline, the "
        "readout does better than a linear fit to the latest symbols."
    )
    return Plot("Scores", caption, panels) if panels else None


def _has_score(task: str, point: PointResult) -> bool:
    return task in point.scores


def _errors(shown: list[Series], task: str, axes: Axes) -> None:
    _along(shown, task, f"NMSE on {plain(task)}", axes)
    for each in shown:
        baselines = np.array([point.scores[task].baseline for point in each.points], float)
        axes.plot(each.x, baselines, "x", color=GREY)
    key(axes, "x", "linear baseline", GREY)
    axes.set_ylim(bottom=0)


def best(summary: Summary) -> Plot | None:
    panels = []
    for verdict in summary.verdicts:
        if every := _series(summary.points, {verdict.point, *verdict.behind}.__contains__):
            with_best = sorted(every, key=lambda each: verdict.point not in each.points)
            shown = sweeps.spread(with_best, MOST_SERIES)
            panels.append(partial(_behind, [each for each in every if each in shown], verdict))
    caption = (
        "Each interval is that of one difference. Open points cannot be told from the best, once "
        "the number of points is allowed for."
    )
    if any(verdict.paired for verdict in summary.verdicts):
        caption += " The points shared inputs or noise, so errors that they have in common cancel."
    return Plot("Each point less the best", caption, panels) if panels else None


def _behind(shown: list[Series], verdict: Best, axes: Axes) -> None:
    tied = set(verdict.tied)
    for each, colour in zip(shown, shades(len(shown)), strict=True):
        axes.plot([], [], "o", color=colour, label=plain(each.label) or "measured")
        for face, points in (colour, verdict.behind.keys() - tied), ("white", tied):
            if (part := each.where(points.__contains__)).points:
                gaps = [verdict.behind[point] for point in part.points]
                values, ends = [gap.value for gap in gaps], [gap.interval for gap in gaps]
                markers(axes, part.x, values, ends, colour, mfc=face)
        if verdict.point in each.points:
            axes.plot(
                each.x[each.points.index(verdict.point)], 0, "*", color=colour, ms=11, zorder=4
            )
    axes.axhline(0, color=GREY, linewidth=0.8, zorder=1)
    key(axes, "*", "the best", markersize=9)
    if tied:
        key(axes, "o", "cannot be told from it", mfc="white")
    axes.set_ylabel(f"{plain(verdict.heading).replace('C_ip', C_IP)} less the best")
    sweep_axis(axes, shown)


def maps(summary: Summary) -> Plot | None:
    labels = {point: label for point, label in summary.labels.items() if point.split}
    points, keys = list(labels), sweeps.varied(labels.values())
    if len(keys) != 2 or not all(label.keys() >= set(keys) for label in labels.values()):
        return None
    grid = {key: [label[key] for label in labels.values()] for key in keys}
    if min(len(set(values)) for values in grid.values()) < 3:
        return None
    source = "crossed" if any(point.crossed for point in points) else "sectors"
    names = {
        "crossed": ("Noise alone", "Mixed: input x noise"),
        "sectors": ("Remembered innovation", "Remembered x input"),
    }[source]

    def part(name: str) -> Callable[[PointResult], float | None]:
        return lambda point: getattr(getattr(point, source), name, None)

    def degree(power: int) -> Callable[[PointResult], float | None]:
        return lambda point: point.by_degree.get(power)

    quantities: list[tuple[str, str, Callable[[PointResult], float | None]]] = [
        (f"Input capacity {C_IP}", "Blues", lambda point: point.c_ip),
        ("Linear", "Blues", degree(1)),
        ("Cubic", "Blues", degree(3)),
        (f"Innovation capacity {C_I}", "Oranges", lambda point: point.c_i),
        (names[0], "Oranges", part("noise")),
        (names[1], "Oranges", part("mixed")),
    ]
    panels = [
        partial(_map, points[0], grid, title, colours, [value(point) for point in points])
        for title, colours, value in quantities
        if any(value(point) is not None for point in points)
    ]
    caption = "Each cell is one measured point, and each map has its own colour scale."
    return Plot("Maps", caption, panels)


def _map(
    first: PointResult,
    swept: dict[str, list[Any]],
    title: str,
    colours: str,
    values: list[float | None],
    axes: Axes,
) -> None:
    (ys, rows), (xs, columns) = (np.unique(v, return_inverse=True) for v in swept.values())
    grid = np.full((len(ys), len(xs)), np.nan)
    grid[rows, columns] = np.array(values, float)
    edges = np.arange(len(xs) + 1) - 0.5, np.arange(len(ys) + 1) - 0.5
    mesh = axes.pcolormesh(*edges, grid, cmap=colours, vmin=0, vmax=max(np.nanmax(grid), 0.05))
    axes.figure.colorbar(mesh, ax=axes, label="capacity")
    for axis, ticks, name in zip([axes.yaxis, axes.xaxis], [ys, xs], swept, strict=True):
        every = -(-len(ticks) // 6)
        axis.set_ticks(range(0, len(ticks), every), _tick_labels(ticks[::every].tolist()))
        axis.set_label_text(axis_name(name, first))
    axes.tick_params(labelsize=7.5)
    axes.set_title(title)


def _tick_labels(ticks: list[float | str]) -> list[str]:
    """In three digits, unless it takes more to tell them apart."""
    short = [f"{tick:.3g}" if isinstance(tick, float) else plain(str(tick), 8) for tick in ticks]
    return short if len(set(short)) == len(short) else [plain(brief(tick)) for tick in ticks]


def fit(summary: Summary) -> Plot | None:
    if not (fits := sweeps.holdouts(sweeps.spread(sweeps.series(summary.points), MOST_SERIES))):
        return None

    def worst(models: list[Holdout]) -> str:
        return " and ".join(f"{max(m.worst_error(g) for m in models):.3f}" for g in DEGREES)

    baselines = [each.baseline for each in fits]
    caption = (
        "The model of eq. 27 is fitted to the total input capacity at the filled points, and "
        "is dotted where it misses by more than the intervals allow. At the open points, which it "
        f"has not seen, the linear and cubic capacities are off by at most {worst(fits)}, against "
        f"{worst(baselines)} for eq. 26, which has no inflation. The last panel is 1 if the "
        "variance is right too."
    )
    panels = [partial(_capacity, fits, degree) for degree in DEGREES]
    return Plot("The covariance fit", caption, [*panels, partial(_variance, fits)])


def _capacity(fits: list[Holdout], degree: int, axes: Axes) -> None:
    for each, colour in zip(fits, shades(len(fits)), strict=True):
        x, (values, intervals) = each.series.x, each.measured(degree)
        label = plain(each.series.label) or "measured"
        markers(axes, x[USED], values[USED], intervals[USED], colour, label=label)
        markers(axes, x[LEFT_OUT], values[LEFT_OUT], intervals[LEFT_OUT], colour, mfc="white")
        key(axes, "o", "left out of the fit", mfc="white")
        style, meaning = "--", "eq. 27, fitted"
        if not follows(each.predicted(degree, x), values, intervals):
            style, meaning = ":", "eq. 27 fit, misses data"
        t = dense(x)
        axes.plot(t, each.predicted(degree, t), style, color=colour)
        key(axes, style, meaning)
    axes.set_ylabel(f"{DEGREES[degree]} capacity")
    axes.set_ylim(bottom=0)
    sweep_axis(axes, [each.series for each in fits])


def _variance(fits: list[Holdout], axes: Axes) -> None:
    for each, colour in zip(fits, shades(len(fits)), strict=True):
        label = plain(each.series.label) or "measured"
        axes.plot(each.series.x, each.variance_ratio, "o", color=colour, label=label)
    axes.axhline(1, color=INK, linewidth=0.8)
    key(axes, "-", "if eq. 27 held", linewidth=0.8)
    axes.set_ylabel("variance, measured / eq. 27")
    axes.set_ylim(bottom=0)
    sweep_axis(axes, [each.series for each in fits])


FIGURES = {make.__name__: make for make in (sweep, maps, fit, scores, best)}
"""Each gives its plot, or None when the points hold no data for it."""
