"""The live page's figures."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from innocap.analysis.sweep import heading
from innocap.analysis.trials import stored_readout
from innocap.capacity.arrays import Array
from innocap.config.units import brief
from innocap.errors import StoreError
from innocap.report.axis import named_axis
from innocap.report.panel import BLUE, GREY, Panel, Plot, Scale, short
from innocap.report.point_figures import constellation, traces
from innocap.store import Point
from innocap.watch.estimate import RunningEstimate, trials_within

TRACE_STEPS = 60
CLOUD = 2**22, 16
"""The most values, and the most trials, that are read for the cloud."""
SEARCHED_ROWS = 200
"""The latest records, among which an input with repeats is sought."""
C_IP = "input capacity C_ip"


def of_trials(estimate: RunningEstimate, unit: str) -> list[Plot]:
    """The latest trial, and the latest repeats of one input about their mean."""
    point, result = estimate.point, estimate.result
    features = point.readout_set.features
    columns = result.cloud.columns if result and result.cloud else [0, 1][: len(features)]
    names = [short(features[column], 32) + unit for column in columns]
    latest, repeats = _latest_rows(point)
    heads = {}
    for row in {*latest, *repeats}:
        with suppress(StoreError):  # A finding names it.
            heads[row] = stored_readout(point, row)[:TRACE_STEPS, columns].astype(float)
    plots = [_trace(heads[r], names, point.name("readout", r)) for r in latest if r in heads]
    if x := [heads[row] for row in repeats if row in heads]:
        plots.append(_cloud(np.array(x), names, bool(point.sampling.carrier)))
    return plots


def closing_in(estimate: RunningEstimate) -> Plot:
    trials, c_ip, intervals = (np.array(each) for each in zip(*estimate.history, strict=True))
    panel = Panel(Scale("trials", counts=True), Scale(C_IP))
    panel.band(trials, intervals, BLUE)
    panel.draw(trials, c_ip, "-", BLUE, label="estimate")
    panel.markers(trials[-1:], c_ip[-1:], intervals[-1:], BLUE)
    return Plot("C_ip closing in", "From all the trials up to each count.", [panel])


def sweep(estimates: Iterable[RunningEstimate], points: Sequence[Point]) -> Plot:
    last = {each.point.index: each.history[-1] for each in estimates if each.history}
    label, names = "point", [str(point.index) for point in points]
    if len(points[0].coords) == 1:
        (key,) = points[0].coords
        label, names = short(heading(key)), [brief(point.coords[key]) for point in points]
    panel = Panel(named_axis(label, names, 36), Scale(C_IP))
    values, intervals = [each.c_ip for each in last.values()], [s.interval for s in last.values()]
    panel.markers(list(last), values, intervals, BLUE)
    return Plot("C_ip by point", "Each point so far, in the order of the sweep.", [panel])


def _latest_rows(point: Point) -> tuple[list[int], list[int]]:
    """The row of the latest trial, if any, and the rows of the latest input that has repeats."""
    inputs: dict[int, list[int]] = {}
    for row in range(len(point.records))[: -SEARCHED_ROWS - 1 : -1]:
        if (record := point.records[row]).kind == "trial" and record.take == point.take:
            inputs.setdefault(record.input, []).append(row)
    latest = next(iter(inputs.values()), [])[:1]
    repeats = next((rows for rows in inputs.values() if len(rows) > 1), latest)
    return latest, repeats[: trials_within(point, *CLOUD)]


def _trace(x: Array, names: list[str], trial: str) -> Plot:
    panel = Panel(Scale("step", counts=True), Scale("readout"))
    for values, name, colour in zip(x.T, names, (BLUE, GREY), strict=False):
        panel.draw(range(len(x)), values, "-", colour, label=name, size=1)
    return Plot("The latest trial", f"The first steps of {trial}.", [panel])


def _cloud(x: Array, names: list[str], iq: bool) -> Plot:
    panel = constellation(x, names, iq) if names[1:] else traces(x[..., 0], names[0])
    title = "The I/Q cloud" if iq else "The trials about their mean"
    return Plot(title, f"The latest trials of one input, {len(x)} of them.", [panel])
