"""Points arranged by what was swept, and the fit along a sweep of the paper's figure 3."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from pydantic import ValidationError

from innocap import config
from innocap.analysis.result import PointResult
from innocap.analysis.trials import Origin
from innocap.bench import Bench
from innocap.capacity.arrays import Array
from innocap.capacity.split import Split
from innocap.capacity.tasks import TaskCapacities
from innocap.config.units import brief
from innocap.protocol import KNOB, Protocol
from innocap.store import without_paths
from innocap.theory import InflatedModel, fit_inflation

Label: TypeAlias = dict[str, Any]
"""Settings by their dotted keys."""

TEMPERATURE, BETA = "noise.temperature", "circuit.beta"
RUN = "run"
OHM = "\N{GREEK CAPITAL LETTER OMEGA}"
MOST_SETTINGS = 3
"""Runs that differ in more settings than this go by their names."""
DEGREES = {1: "linear", 3: "cubic"}
USED, LEFT_OUT = slice(0, None, 2), slice(1, None, 2)
_TEXT = "circuit.text"
_LAST_RESORT = {"seed", "simulation.seed", _TEXT}
"""Keys that label runs only if no others tell them apart."""
_NO_SETTING = re.compile(r"notes|timeout|(sweep|limits|knobs)\..*|.*\.address")
"""Keys that say nothing of what was measured."""
_NAMES = {
    TEMPERATURE: ("T", ""),
    BETA: ("\N{GREEK SMALL LETTER BETA}", "V\N{SUPERSCRIPT MINUS}\N{SUPERSCRIPT TWO}"),
    "drive.amplitude": ("amplitude", "V"),
    "drive.offset": ("offset", "V"),
    "drive.symbol_time": ("symbol time", "s"),
    "drive.carrier": ("carrier", "Hz"),
    "drive.law": ("law", ""),
    "drive.mask": ("mask", ""),
    "drive.snr": ("SNR", "dB"),
    "readout.cutoff": ("cutoff", "Hz"),
    "noise.rate": ("noise rate", "S/s"),
    "noise.density": ("noise density", "V/\N{SQUARE ROOT}Hz"),
    "circuit.resistance": ("R", OHM),
    "circuit.inductance": ("L", "H"),
    "circuit.capacitance": ("C", "F"),
    "circuit.quality": ("Q", ""),
}
_UNITS = {"resistance": OHM, "resonance": "Hz", "rate": "S/s", "range": "V", "time": "s"}
"""Of other keys, by their last word."""


def name_and_unit(key: str) -> tuple[str, str]:
    unit = _UNITS.get(re.split("[._]", key)[-1], "")
    return _NAMES.get(key, (key.removeprefix(KNOB), unit))


def heading(key: str) -> str:
    """A swept key as it heads a column or an axis, such as "amplitude (V)"."""
    name, unit = name_and_unit(key)
    return f"{name} ({unit})" if unit else name


def place(coords: Mapping[str, Any]) -> str:
    """Such as "amplitude = 0.1 V, T = 2"."""
    words = []
    for key, value in coords.items():
        name, unit = name_and_unit(key)
        words.append(value if key == RUN else f"{name} = {brief(value)} {unit}".rstrip())
    return ", ".join(words)


def printable(text: str) -> str:
    """Names come from users' files, and no control character in one may reach a reader."""
    return "".join(c if c.isprintable() else "?" for c in text)


def settings_apart(points: Sequence[PointResult]) -> dict[PointResult, Label]:
    """Each point's swept values, and its value of every setting in which the runs differ."""
    stored: dict[Origin, Label] = {point.origin: {} for point in points}
    if len(stored) > 1:
        stored = {run: _settings(run) for run in stored}
    values = {point: stored[point.origin] | point.coords for point in points}
    keys = dict.fromkeys(key for point in points for key in point.coords)
    for key in dict.fromkeys(key for each in stored.values() for key in each):
        # Runs that are not this toolkit's own measurements have no settings to differ in.
        if len({str(values[p].get(key)) for p in points if stored[p.origin]}) > 1:
            keys[key] = None
    return {
        point: {key: _single(own[key]) for key in keys if key in own}
        for point, own in values.items()
    }


def _settings(run: Origin) -> Label:
    """By dotted key. A store of an earlier version is given the defaults of the keys it lacks."""
    if not (run.header.protocol and run.header.bench):
        return {}
    flat = config.flatten(run.header.protocol | run.header.bench)
    with suppress(ValidationError):
        protocol = Protocol.model_validate(run.header.protocol)
        bench = Bench.model_validate(run.header.bench)
        flat = config.flatten(protocol.model_dump(mode="json") | bench.model_dump(mode="json"))
        flat |= bench.knob_values
    if text := flat.get(_TEXT):
        flat[_TEXT] = f"crc {zlib.crc32(text.encode(errors='replace')):08x}"
    kept = {key: v for key, v in flat.items() if v != {} and not _NO_SETTING.fullmatch(key)}
    return dict(without_paths(kept))


def _single(value: object) -> Any:
    if isinstance(value, list | tuple):
        return " ".join(map(brief, value))
    return "none" if value is None else value


def labels(points: Sequence[PointResult]) -> dict[PointResult, Label]:
    """What tells each point from the others: its swept values, and the settings that differ.

    The name of its run is added where those are too many to read, or do not tell runs apart.
    """
    apart = settings_apart(points)
    runs = run_names([point.origin for point in points])
    if len(runs) < 2:
        return apart
    swept = {key for point in points for key in point.coords}
    differing = {key for label in apart.values() for key in label} - swept
    few = len(differing - _LAST_RESORT) <= MOST_SETTINGS
    readable = few and all(run.kind == "measured" for run in runs)
    if not readable:
        differing = set()
    for keys in differing - _LAST_RESORT, differing:
        found = {p: {k: v for k, v in apart[p].items() if k in swept | keys} for p in points}
        owners = {(point.origin, str(label)) for point, label in found.items()}
        if readable and all(found.values()) and len(owners) == len(set(map(str, found.values()))):
            return found
    return {point: {RUN: runs[point.origin]} | label for point, label in found.items()}


def run_names(runs: Iterable[Origin]) -> dict[Origin, str]:
    """As little of each run's path as tells them apart, and never its root."""
    parts = {r: r.path.absolute().parts[1:] if r.path else (r.name,) for r in runs}
    distinct, depth = len(set(parts.values())), 1
    while len({each[-depth:] for each in parts.values()}) < distinct:
        depth += 1
    return {run: "/".join(each[-depth:]) for run, each in parts.items()}


def run_paths(runs: Iterable[Origin]) -> dict[Origin, str]:
    """Each run's path from the working folder. One that lies elsewhere goes by its name."""
    here = Path.cwd()
    return {
        run: str(run.path.relative_to(here)) if run.path and here in run.path.parents else name
        for run, name in run_names(runs).items()
    }


def varied(every: Iterable[Label]) -> list[str]:
    """The keys that take several values; the temperature first, or the number with most."""
    values = defaultdict(set)
    for label in every:
        for key, value in label.items():
            values[key].add(value)
    return sorted(
        (key for key in values if len(values[key]) > 1),
        key=lambda key: (key != TEMPERATURE, not _are_numbers(values[key]), -len(values[key])),
    )


def _are_numbers(values: Iterable[object]) -> bool:
    return not any(isinstance(value, str | bool) for value in values)


@dataclass(frozen=True, eq=False)
class Series:
    """Points that differ in one setting only, in rising order of it."""

    key: str
    points: list[PointResult]
    x: Array
    """Each point's value of the key; its place among `ticks`, if there are any."""
    ticks: list[str]
    """The values of a key that is not a number."""
    label: str
    """What sets it apart from the other series; empty when there are none."""

    @property
    def splits(self) -> list[Split]:
        return [point.split for point in self.points if point.split]

    def where(self, wanted: Callable[[PointResult], object]) -> "Series":
        kept = [place for place, point in enumerate(self.points) if wanted(point)]
        return replace(self, points=[self.points[place] for place in kept], x=self.x[kept])


def series(points: Sequence[PointResult]) -> list[Series]:
    """The points along the first of the keys that vary. Those that lack it are left out."""
    labelled = labels(points)
    if not (keys := varied(labelled.values())):
        return []
    key, *others = keys
    x = {point: label[key] for point, label in labelled.items() if key in label}
    ticks = [] if _are_numbers(x.values()) else list(dict.fromkeys(map(brief, x.values())))
    if ticks:
        x = {point: ticks.index(brief(value)) for point, value in x.items()}
    groups = defaultdict(list)
    for point in x:
        groups[place({k: v for k, v in labelled[point].items() if k in others})].append(point)
    for members in groups.values():
        members.sort(key=x.__getitem__)
    return [
        Series(key, members, np.array([x[point] for point in members], float), ticks, label)
        for label, members in groups.items()
    ]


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
        if each.key != TEMPERATURE:
            continue
        first = each.points[0]
        circuit = (first.origin.header.bench or {}).get("circuit") or {}
        beta = first.coords.get(BETA, circuit.get("beta"))
        each = each.where(lambda p: p.split and p.temperature and set(DEGREES) <= set(p.by_degree))
        if beta and len(set(each.x)) >= 5:
            warm = each.points
            model = fit_inflation(each.x[USED], each.splits[USED], beta=beta, floor=warm[0].floor)
            found.append(Holdout(each, [point.tasks for point in warm if point.tasks], model))
    return found
