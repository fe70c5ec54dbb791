"""Figures of a whole sweep: the paper's curves against theory, its maps and its covariance fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from innocap.analysis import sweep as sweeps
from innocap.analysis.best import Best
from innocap.analysis.findings.sample import spread
from innocap.analysis.result import BREAKDOWNS, FIELDS, PointResult
from innocap.analysis.sweep import DEGREES, LEFT_OUT, TEMPERATURE, USED, Holdout, Series
from innocap.capacity.arrays import Array
from innocap.config.units import brief
from innocap.report.axis import axis_name, dense, named_axis, sweep_axis
from innocap.report.panel import (
    BLUE,
    BLUES,
    GREY,
    INK,
    ORANGE,
    ORANGES,
    Cells,
    Panel,
    Plot,
    Scale,
    shades,
    short,
)
from innocap.report.tables import Summary
from innocap.theory import LinearModel, fit_sweep

MOST_SERIES = 8
PARTS = {name: FIELDS[name].heading for name in ("c_ip", "c_i")}
UNLIKELY = 0.01
"""A curve misses the data if chance would leave them so far from it less often than this."""


def sweep(summary: Summary) -> Plot | None:
    points = summary.points
    repeated = any(point.split for point in points)
    if not (every := _series(points, lambda point: point.split if repeated else point.tasks)):
        return None
    shown = spread(every, MOST_SERIES)
    caption = "Each marker is one point."
    if not repeated:
        panels = [_along(shown, "task_total", "task total, at most C_ip")]
    elif len(shown) == 1:
        panels = [_budget(shown[0])]
    else:
        panels = [_along(shown, name, meaning) for name, meaning in PARTS.items()]
    if known := [point for each in shown if _has_theory(each) for point in each.points]:
        caption += (
            " The closed form is that of proposition III.1 for the bench's nominal circuit"
            f"{' and the measured floor' if known[0].floor is not None else ''}, with nothing "
            f"fitted; it lies inside {sum(map(covers, known))} of {len(known)} intervals."
        )
        if len(shown) == 1:
            panels.append(_residuals(shown[0]))
    if len(panels) == 1 and len(shown) == 1 and (each := shown[0].where(_has_degrees)).points:
        panels.append(_degrees(each))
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
    """The values and the intervals of a part or a share, by its name in files."""
    if name in PARTS:
        found = [(getattr(p, name), getattr(p, f"{name}_interval")) for p in each.points]
    else:
        shares = (s for point in each.points for f in BREAKDOWNS.values() for s in f(point))
        found = [(share.value, share.interval) for share in shares if share.name == name]
    return np.array([value for value, _ in found]), np.array([ends for _, ends in found])


def _trace(panel: Panel, each: Series, name: str, colour: str, label: str) -> None:
    """A series' markers, with the closed form, or else a fit that follows them, or a guide."""
    values, intervals = _measured(each, name)
    panel.markers(each.x, values, intervals, colour, label=label)
    x, curve, style, meaning = each.x, values, ":", "to guide the eye"
    if name in PARTS and _has_theory(each):
        style, meaning = "-", "closed form, nothing fitted"
        models = [point.model for point in each.points if point.model]
        if each.key == TEMPERATURE:
            model = replace(models[0], floor=np.mean([m.floor for m in models], axis=0))
            x, curve = dense(x), getattr(model, name)(dense(x))
        else:
            meaning = "closed form at each point"
            curve = np.array([point.theory_c_ip for point in each.points])
            curve = curve if name == "c_ip" else [split.rank for split in each.splits] - curve
    elif name in PARTS and _can_fit(each) and (fitted := _linear_fit(each)):
        style, meaning = "--", "fit of S + F + T N0"
        x, curve = dense(x), getattr(fitted, name)(dense(x))
    if each.ticks or len(x) == 1:  # Nothing lies between them.
        if style == ":":
            return
        style = "_"
    size = {":": 0.8, "_": 16}.get(style, 0)
    panel.draw(x, curve, style, colour, size=size)
    panel.key(style, meaning, size=min(size, 12))


def _budget(each: Series) -> Panel:
    ranks = [split.rank for split in each.splits]
    panel = Panel(sweep_axis([each]), Scale("capacity", -0.03 * max(ranks), 1.05 * max(ranks)))
    _trace(panel, each, "c_ip", BLUE, PARTS["c_ip"])
    _trace(panel, each, "c_i", ORANGE, PARTS["c_i"])
    style, size = ("_", 12) if each.ticks or len(set(ranks)) > 1 else ("-", 1)
    panel.draw(each.x, ranks, style, GREY, label="rank, their sum", size=size)
    return panel


def _has_degrees(point: PointResult) -> bool:
    return 1 in point.by_degree and len(point.by_degree) > 1


def _degrees(each: Series) -> Panel:
    panel, (dark, light) = Panel(sweep_axis([each]), Scale("capacity")), shades(2)
    _trace(panel, each, "degree_1", dark, "linear tasks")
    _trace(panel, each, "nonlinear", light, "nonlinear tasks")
    return panel


def _residuals(each: Series) -> Panel:
    theory = np.array([point.theory_c_ip for point in each.points])
    values, intervals = _measured(each, "c_ip")
    panel = Panel(sweep_axis([each]), Scale("C_ip less the closed form"))
    panel.markers(each.x, values - theory, intervals - theory[:, None], BLUE, label="measured")
    inside = f"inside {sum(map(covers, each.points))} of {len(theory)} intervals"
    panel.level(0, INK, f"closed form, {inside}")
    return panel


def _coloured(shown: list[Series]) -> Iterator[tuple[Series, str, str]]:
    """Each series, with its colour and its name in the legend."""
    for each, colour in zip(shown, shades(len(shown)), strict=True):
        yield each, colour, short(each.label) or ("other points" if shown[1:] else "measured")


def _along(shown: list[Series], name: str, meaning: str) -> Panel:
    panel = Panel(sweep_axis(shown), Scale(meaning))
    for each, colour, label in _coloured(shown):
        _trace(panel, each, name, colour, label)
    return panel


def scores(summary: Summary) -> Plot | None:
    panels = []
    for task in dict.fromkeys(task for point in summary.points for task in point.scores):
        if every := _series(summary.points, partial(_has_score, task)):
            panels.append(_errors(spread(every, MOST_SERIES), task))
    caption = (
        "The NMSE is the error on held-out steps, and lower is better. Below the baseline, the "
        "readout does better than a linear fit to the latest symbols."
    )
    return Plot("Scores", caption, panels) if panels else None


def _has_score(task: str, point: PointResult) -> bool:
    return task in point.scores


def _errors(shown: list[Series], task: str) -> Panel:
    panel = _along(shown, task, f"NMSE on {short(task)}")
    for each in shown:
        baselines = np.array([point.scores[task].baseline for point in each.points], float)
        panel.draw(each.x, baselines, "x", GREY)
    panel.key("x", "linear baseline", GREY)
    panel.y.low = 0
    return panel


def best(summary: Summary) -> Plot | None:
    panels = []
    for verdict in summary.verdicts:
        if every := _series(summary.points, {verdict.point, *verdict.behind}.__contains__):
            with_best = sorted(every, key=lambda each: verdict.point not in each.points)
            shown = spread(with_best, MOST_SERIES)
            panels.append(_behind([each for each in every if each in shown], verdict))
    caption = (
        "Each interval is that of one difference. Open points cannot be told from the best, once "
        "the number of points is allowed for."
    )
    if any(verdict.paired for verdict in summary.verdicts):
        caption += " The points shared inputs or noise, so errors that they have in common cancel."
    return Plot("Each point less the best", caption, panels) if panels else None


def _behind(shown: list[Series], verdict: Best) -> Panel:
    panel = Panel(sweep_axis(shown), Scale(f"{short(verdict.heading)} less the best"))
    tied = set(verdict.tied)
    for each, colour, label in _coloured(shown):
        panel.draw([], [], "o", colour, label=label)
        for points in verdict.behind.keys() - tied, tied:
            if (part := each.where(points.__contains__)).points:
                gaps = [verdict.behind[point] for point in part.points]
                values, ends = [gap.value for gap in gaps], [gap.interval for gap in gaps]
                panel.markers(part.x, values, ends, colour, hollow=points is tied)
        if verdict.point in each.points:
            panel.draw(each.x[each.points.index(verdict.point)], 0, "*", colour, size=10)
    panel.level(0, GREY)
    panel.key("*", "the best", size=10)
    if tied:
        panel.key("o", "cannot be told from it", hollow=True)
    return panel


def maps(summary: Summary) -> Plot | None:
    labels = {point: label for point, label in summary.labels.items() if point.split}
    points, keys = list(labels), sweeps.varied(labels.values())
    if len(keys) != 2 or not all(label.keys() >= set(keys) for label in labels.values()):
        return None
    grid = {key: [label[key] for label in labels.values()] for key in keys}
    if min(len(set(values)) for values in grid.values()) < 3:
        return None
    source = "crossed" if any(point.crossed for point in points) else "sectors"
    alone, mixed = {
        "crossed": ("Noise alone", "Mixed: input x noise"),
        "sectors": ("Remembered innovation", "Remembered x input"),
    }[source]
    parts = [getattr(point, source) for point in points]
    quantities = [
        ("Input capacity C_ip", BLUES, [point.c_ip for point in points]),
        ("Linear", BLUES, [point.by_degree.get(1) for point in points]),
        ("Cubic", BLUES, [point.by_degree.get(3) for point in points]),
        ("Innovation capacity C_i", ORANGES, [point.c_i for point in points]),
        (alone, ORANGES, [part and part.noise for part in parts]),
        (mixed, ORANGES, [part and part.mixed for part in parts]),
    ]
    (ys, rows), (xs, columns) = (np.unique(v, return_inverse=True) for v in grid.values())
    y, x = (
        named_axis(axis_name(key, points[0]), _tick_labels(ticks.tolist()), 54)
        for key, ticks in zip(keys, (ys, xs), strict=True)
    )
    panels = []
    for title, colours, values in quantities:
        cells = np.full((len(ys), len(xs)), np.nan)
        cells[rows, columns] = np.array(values, float)
        if np.isfinite(cells).any():
            panels.append(
                Panel(x, y, title, cells=Cells(cells, colours, max(np.nanmax(cells), 0.05)))
            )
    caption = "Each cell is one measured point, and each map has its own colour scale."
    return Plot("Maps", caption, panels)


def _tick_labels(ticks: list[float | str]) -> list[str]:
    """In three digits, unless it takes more to tell them apart."""
    rounded = [f"{tick:.3g}" if isinstance(tick, float) else str(tick) for tick in ticks]
    return rounded if len(set(rounded)) == len(rounded) else list(map(brief, ticks))


def fit(summary: Summary) -> Plot | None:
    if not (fits := sweeps.holdouts(spread(sweeps.series(summary.points), MOST_SERIES))):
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
    panels = [_capacity(fits, degree) for degree in DEGREES]
    return Plot("The covariance fit", caption, [*panels, _variance(fits)])


def _capacity(fits: list[Holdout], degree: int) -> Panel:
    shown = [fit.series for fit in fits]
    panel = Panel(sweep_axis(shown), Scale(f"{DEGREES[degree]} capacity", 0))
    for fit, (each, colour, label) in zip(fits, _coloured(shown), strict=True):
        x, (values, intervals) = each.x, fit.measured(degree)
        panel.markers(x[USED], values[USED], intervals[USED], colour, label=label)
        panel.markers(x[LEFT_OUT], values[LEFT_OUT], intervals[LEFT_OUT], colour, hollow=True)
        panel.key("o", "left out of the fit", hollow=True)
        style, meaning = "--", "eq. 27, fitted"
        if not follows(fit.predicted(degree, x), values, intervals):
            style, meaning = ":", "eq. 27 fit, misses data"
        panel.draw(dense(x), fit.predicted(degree, dense(x)), style, colour)
        panel.key(style, meaning)
    return panel


def _variance(fits: list[Holdout]) -> Panel:
    shown = [fit.series for fit in fits]
    panel = Panel(sweep_axis(shown), Scale("variance, measured / eq. 27", 0))
    for fit, (each, colour, label) in zip(fits, _coloured(shown), strict=True):
        panel.draw(each.x, fit.variance_ratio, "o", colour, label=label)
    panel.level(1, INK, "if eq. 27 held")
    return panel


FIGURES = {make.__name__: make for make in (sweep, maps, fit, scores, best)}
"""Each gives its plot, or None when the points hold no data for it."""
