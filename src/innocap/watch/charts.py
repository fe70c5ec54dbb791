"""The live page's charts, as SVG paths. The report's figures take a hundred times as long."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from innocap.analysis.sweep import heading
from innocap.analysis.trials import stored_readout
from innocap.capacity.arrays import Array
from innocap.config.units import brief
from innocap.errors import StoreError
from innocap.store import Point
from innocap.watch.estimate import RunningEstimate, trials_within

LEFT, RIGHT, TOP, BOTTOM = 56, 326, 8, 214
"""The axes, within a picture of 340 by 250."""
TRACE_STEPS, PLANE_STEPS = 60, 12
CLOUD = 2**22, 16
"""The most values, and the most trials, that are read for the cloud."""
SEARCHED_ROWS = 200
"""The latest records, among which an input with repeats is sought."""
MOST_TICKS = 5

Mark = tuple[str, ArrayLike]
"""CSS classes, and the (lines, points, 2) of that style. A line of one point is a dot."""


@dataclass(frozen=True)
class Chart:
    """One panel, in the picture's coordinates."""

    title: str
    x_label: str
    y_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    paths: list[tuple[str, str]]
    """CSS classes and SVG path data."""
    caption: str


def of_trials(estimate: RunningEstimate, unit: str) -> list[Chart]:
    """The latest trial, and the latest repeats of one input about their mean."""
    point, result = estimate.point, estimate.result
    features = point.readout_set.features
    columns = result.cloud.columns if result and result.cloud else [0, 1][: len(features)]
    names = [features[column] + unit for column in columns]
    latest, repeats = _latest_rows(point)
    heads = {}
    for row in {*latest, *repeats}:
        with suppress(StoreError):  # A finding names it.
            heads[row] = stored_readout(point, row)[:TRACE_STEPS, columns].astype(float)
    charts = [_trace(heads[r], names, point.name("readout", r)) for r in latest if r in heads]
    if x := [heads[row] for row in repeats if row in heads]:
        charts.append(_cloud(np.array(x), names, bool(point.sampling.carrier)))
    return charts


def closing_in(estimate: RunningEstimate) -> Chart:
    values = [(stage.trials, stage.c_ip, *stage.interval) for stage in estimate.history]
    trials, c_ip, low, high = np.transpose(values)
    band = np.concatenate([np.c_[trials, low], np.c_[trials, high][::-1]])
    marks: list[Mark] = [("band", [band]), ("blue", [np.c_[trials, c_ip]])]
    marks += _with_bars(values[-1:])
    caption = "The band is its 95 % interval."
    return _chart("C_ip closing in", "trials", "input capacity", marks, caption, counts=True)


def sweep(estimates: Iterable[RunningEstimate], points: Sequence[Point]) -> Chart:
    last = {each.point.index: each.history[-1] for each in estimates if each.history}
    marks = _with_bars([(index, stage.c_ip, *stage.interval) for index, stage in last.items()])
    marks.append(("unseen", [[(index, 0)] for index in (0, len(points) - 1)]))
    key, *others = points[0].coords or [""]
    label = heading(key) if key and not others else "point"
    caption = "C_ip and its 95 % interval at each point so far, in the order of the sweep."
    chart = _chart("C_ip by point", label, "input capacity", marks, caption, counts=True)
    if label != "point":
        chart.x_ticks[:] = [(at, brief(points[int(n)].coords[key])) for at, n in chart.x_ticks]
    return chart


def _latest_rows(point: Point) -> tuple[list[int], list[int]]:
    """The row of the latest trial, if any, and the rows of the latest input that has repeats."""
    inputs: dict[int, list[int]] = {}
    for row in range(len(point.records))[: -SEARCHED_ROWS - 1 : -1]:
        if (record := point.records[row]).kind == "trial" and record.take == point.take:
            inputs.setdefault(record.input, []).append(row)
    latest = next(iter(inputs.values()), [])[:1]
    repeats = next((rows for rows in inputs.values() if len(rows) > 1), latest)
    return latest, repeats[: trials_within(point, *CLOUD)]


def _trace(x: Array, names: list[str], trial: str) -> Chart:
    styles = ["blue", "grey"][: len(names)]
    marks: list[Mark] = [(style, [_by_step(own)]) for style, own in zip(styles, x.T, strict=True)]
    shown = " and ".join(f"{name} in {style}" for name, style in zip(names, styles, strict=True))
    caption = f"The first steps of {trial}: {shown}."
    return _chart("The latest trial", "step", "readout", marks[::-1], caption, counts=True)


def _cloud(x: Array, names: list[str], iq: bool) -> Chart:
    title = "The I/Q cloud" if iq else "The trials about their mean"
    caption = f"The latest trials of one input (orange, {len(x)} of them) about their mean (blue)"
    marks: list[Mark]
    if len(names) == 1:
        x = x[..., 0]
        marks = [("orange faint", list(map(_by_step, x))), ("blue", [_by_step(x.mean(axis=0))])]
        return _chart(title, "step", names[0], marks, f"{caption}.", counts=True)
    x = x[:, :PLANE_STEPS]
    spokes = np.stack(np.broadcast_arrays(x, x.mean(axis=0)), axis=2).reshape(-1, 2, 2)
    marks = [
        ("orange faint", spokes),
        ("orange specks", spokes[:, :1]),
        ("blue dots", x.mean(axis=0)[:, None]),
    ]
    return _chart(title, names[0], names[1], marks, f"{caption}, at {x.shape[1]} steps.", square=iq)


def _by_step(values: Array) -> Array:
    return np.column_stack([np.arange(len(values)), values])


def _with_bars(values: Sequence[tuple[float, float, float, float]]) -> list[Mark]:
    """From x, y and the ends of y's interval."""
    bars = [[(x, low), (x, high)] for x, _, low, high in values]
    return [("blue", bars), ("blue dots", [[(x, y)] for x, y, _, _ in values])]


def _chart(
    title: str,
    x_label: str,
    y_label: str,
    marks: list[Mark],
    caption: str,
    *,
    counts: bool = False,
    square: bool = False,
) -> Chart:
    """With `counts`, x is in whole numbers. With `square`, both axes have one scale."""
    drawn = [(style, np.asarray(lines, float)) for style, lines in marks if np.size(lines)]
    values = np.concatenate([lines.reshape(-1, 2) for _, lines in drawn])
    values = values[np.isfinite(values).all(axis=1)]
    low, high = (values.min(axis=0), values.max(axis=0)) if len(values) else np.zeros((2, 2))
    size, middle = np.array([RIGHT - LEFT, BOTTOM - TOP]), (low + high) / 2
    span = 1.08 * np.where(high > low, high - low, 1)
    if square:
        span = size * (span / size).max()
    centre, scale = np.array([LEFT + RIGHT, TOP + BOTTOM]) / 2, size / span * [1, -1]

    def ticks(axis: int) -> list[tuple[float, str]]:
        found = _round_numbers(middle[axis], span[axis], 1 if counts and axis == 0 else 0)
        if counts and axis == 0:
            found = [value for value in found if low[0] <= value <= high[0]]
        return [
            (round(centre[axis] + (v - middle[axis]) * scale[axis], 1), f"{v:zg}") for v in found
        ]

    paths = [(style, _path(centre + (lines - middle) * scale)) for style, lines in drawn]
    return Chart(title, x_label, y_label, ticks(0), ticks(1), paths, caption)


def _path(lines: Array) -> str:
    """Each line ends in a stroke of no length, which makes a dot of a single point."""
    places = (
        " ".join(f"{x:.1f},{y:.1f}" for x, y in line if math.isfinite(x + y))
        for line in lines.tolist()
    )
    return "".join(f"M{line}h0" for line in places if line)


def _round_numbers(middle: float, span: float, least_step: float) -> list[float]:
    decade = 10.0 ** math.floor(math.log10(span / MOST_TICKS))
    step = max(
        least_step, next(m * decade for m in (1, 2, 5, 10) if span <= MOST_TICKS * m * decade)
    )
    first, last = math.ceil((middle - span / 2) / step), math.floor((middle + span / 2) / step)
    return [number * step for number in range(first, last + 1)]
