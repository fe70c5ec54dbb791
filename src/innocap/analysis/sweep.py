"""Points arranged by what was swept, and the fit along a sweep of the paper's figure 3."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from innocap.analysis.result import PointResult
from innocap.capacity.arrays import Array
from innocap.capacity.split import Split
from innocap.capacity.tasks import TaskCapacities
from innocap.config.units import brief
from innocap.protocol import KNOB
from innocap.theory import InflatedModel, fit_inflation

TEMPERATURE, BETA = "noise.temperature", "circuit.beta"
LAW, LAWS = "drive.law", ("binary", "gaussian", "uniform")
"""The one swept key that is text, and its values in their order along an axis."""
DEGREES = {1: "linear", 3: "cubic"}
USED, LEFT_OUT = slice(0, None, 2), slice(1, None, 2)
_NAMES = {
    TEMPERATURE: ("T", ""),
    BETA: ("\N{GREEK SMALL LETTER BETA}", "V\N{SUPERSCRIPT MINUS}\N{SUPERSCRIPT TWO}"),
    "drive.amplitude": ("amplitude", "V"),
    "drive.offset": ("offset", "V"),
    "drive.symbol_time": ("symbol time", "s"),
    "drive.carrier": ("carrier", "Hz"),
    LAW: ("law", ""),
    "readout.cutoff": ("cutoff", "Hz"),
    "noise.rate": ("noise rate", "S/s"),
    "noise.density": ("noise density", "V/\N{SQUARE ROOT}Hz"),
    "circuit.resistance": ("R", "\N{GREEK CAPITAL LETTER OMEGA}"),
    "circuit.inductance": ("L", "H"),
    "circuit.capacitance": ("C", "F"),
    "circuit.resonance": ("resonance", "Hz"),
}


def heading(key: str) -> str:
    """A swept key as it heads a column or an axis, such as "amplitude (V)"."""
    name, unit = _NAMES.get(key, (key.removeprefix(KNOB), ""))
    return f"{name} ({unit})" if unit else name


def place(coords: Mapping[str, float]) -> str:
    """Such as "amplitude = 0.1 V, T = 2"."""
    named = ((*_NAMES.get(key, (key.removeprefix(KNOB), "")), v) for key, v in coords.items())
    return ", ".join(f"{name} = {brief(value)} {unit}".rstrip() for name, unit, value in named)


def swept(points: Sequence[PointResult]) -> list[str]:
    """The keys that take several values; the temperature first, or the number with most."""
    keys = dict.fromkeys(key for point in points for key in point.coords)
    counts = {key: len({point.coords.get(key) for point in points}) for key in keys}
    varied = [key for key in keys if counts[key] > 1]
    return sorted(varied, key=lambda key: (key != TEMPERATURE, key == LAW, -counts[key]))


@dataclass(frozen=True)
class Series:
    """Points with a split that differ in one swept value only, in rising order of it."""

    key: str
    points: list[PointResult]
    label: str
    """What sets it apart from the other series; empty when there are none."""

    @property
    def x(self) -> Array:
        values = [point.coords[self.key] for point in self.points]
        return np.array([LAWS.index(v) for v in values] if self.key == LAW else values, float)

    @property
    def splits(self) -> list[Split]:
        return [point.split for point in self.points if point.split]


def series(points: Sequence[PointResult]) -> list[Series]:
    """A series lies within one run."""
    points = [point for point in points if point.split]
    if not (keys := swept(points)):
        return []
    key, *others = keys
    points = [point for point in points if point.coords.keys() >= set(keys)]
    several_runs = len({point.origin for point in points}) > 1
    groups = defaultdict(list)
    for point in sorted(points, key=lambda point: [point.coords[k] for k in [*others, key]]):
        label = place({other: point.coords[other] for other in others})
        if several_runs:
            label = f"{point.origin.name} {label}".rstrip()
        groups[point.origin, label].append(point)
    return [Series(key, members, label) for (_, label), members in groups.items()]


@dataclass(frozen=True)
class Holdout:
    """Eq. 27 fitted to every second temperature of a series, from the coldest."""

    series: Series
    tasks: list[TaskCapacities]
    model: InflatedModel

    def measured(self, degree: int) -> tuple[Array, Array]:
        """Capacities and their intervals."""
        return (
            np.array([each.by_degree[degree] for each in self.tasks]),
            np.array([each.by_degree_interval[degree] for each in self.tasks]),
        )

    @property
    def baseline(self) -> "Holdout":
        """Eq. 26: the same model without its inflation."""
        return replace(self, model=replace(self.model, coefficients=0 * self.model.coefficients))

    def predicted(self, degree: int, t: Array) -> Array:
        """What the coldest point's covariance of this degree is worth at each temperature."""
        return self.model.share(self.tasks[0].explained[degree], t)

    def worst_error(self, degree: int) -> float:
        """The largest gap between prediction and measurement at the temperatures left out."""
        errors = self.predicted(degree, self.series.x) - self.measured(degree)[0]
        return float(np.abs(errors[LEFT_OUT]).max())

    @property
    def variance_ratio(self) -> Array:
        """The total variance as measured over the model's, at each temperature."""
        modelled = [np.trace(self.model.covariance(t)) for t in self.series.x]
        measured = [np.trace(split.S + split.N) for split in self.series.splits]
        return np.asarray(np.divide(measured, modelled))


def holdouts(every: list[Series]) -> list[Holdout]:
    """One for each series of a nonlinear circuit over five or more temperatures above 0."""
    found = []
    for each in every:
        first = each.points[0]
        circuit = (first.origin.header.bench or {}).get("circuit") or {}
        beta = first.coords.get(BETA, circuit.get("beta"))
        warm = [
            p for p in each.points if p.coords[each.key] > 0 and set(DEGREES) <= set(p.by_degree)
        ]
        each = replace(each, points=warm)
        if each.key == TEMPERATURE and beta and len(set(each.x)) >= 5:
            model = fit_inflation(each.x[USED], each.splits[USED], beta=beta, floor=warm[0].floor)
            found.append(Holdout(each, [point.tasks for point in warm if point.tasks], model))
    return found
