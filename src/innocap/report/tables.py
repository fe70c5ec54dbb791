"""Results in tables and sentences, as the terminal, the page, LaTeX and Markdown all show them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from innocap.analysis import sweep
from innocap.analysis.best import Best, best, measures
from innocap.analysis.findings import Finding
from innocap.analysis.result import BREAKDOWNS, FIELDS, PointResult, Share
from innocap.analysis.scores.result import ESTIMATES, Score
from innocap.analysis.trials import Origin
from innocap.capacity.intervals import Interval, decimals, quote
from innocap.config.units import brief
from innocap.store import without_paths

ANSWER = ("c_ip", "c_i", "rank", "theory_c_ip")
"""The fields of the first table. The others are in the second."""
POWER = re.compile(r"degree_(?!1$)\d+")
"""The shares that make up the nonlinear one. They have a table if any of them holds capacity."""
SCORES = {
    "Scores": ("nmse", "baseline"),
    "Error rates": ("error_rate", "baseline_error_rate"),
    "Innovation in the NMSE": ("noise_part", "noise_free"),
}
"""A score's fields, by the title of their table. It has a row there if it has the first."""
DELAYS = 12
"""Of a single trial's linear memory, so many are shown."""
SPELT_OUT = 5
"""Settings that differ, or points with one finding, that are given in full."""
LISTED = 12
"""Files, channels, points or swept values that are named before the rest are counted."""


@dataclass(frozen=True)
class Estimate:
    """A cell with a 95 % interval."""

    value: float
    interval: Interval

    def __str__(self) -> str:
        return quote(self.value, self.interval)


Cells: TypeAlias = dict[str, str | Estimate]
"""By heading."""


@dataclass(frozen=True)
class Row:
    number: int
    """Of its point."""
    label: Cells
    cells: Cells


@dataclass(frozen=True)
class ResultTable:
    title: str
    rows: list[Row]
    note: str = ""

    @property
    def label_headings(self) -> list[str]:
        return headings(row.label for row in self.rows)

    @property
    def headings(self) -> list[str]:
        return headings(row.cells for row in self.rows)


@dataclass(frozen=True)
class Summary:
    """What is said of some points, in whatever form."""

    runs: Sequence[Origin]
    points: Sequence[PointResult]
    ranked_by: Sequence[str] = ()

    @cached_property
    def numbers(self) -> dict[PointResult, int]:
        """A point is numbered as in its run; among several runs, by its place in `points`."""
        return {p: place if self.runs[1:] else p.index for place, p in enumerate(self.points)}

    @cached_property
    def labels(self) -> dict[PointResult, sweep.Label]:
        return sweep.labels(self.points)

    @cached_property
    def names(self) -> dict[Origin, str]:
        return sweep.run_names(self.runs)

    @cached_property
    def verdicts(self) -> list[Best]:
        """The best point by input capacity, by each score, and by the measures asked for."""
        offered = measures(self.points)
        scores = [task for point in self.points for task in point.scores]
        usual = ["c_ip" if "c_ip" in offered else "task_total", *scores]
        wanted = [*(name for name in usual if name in offered), *self.ranked_by]
        return [best(self.points, name) for name in dict.fromkeys(wanted)]

    def place(self, point: PointResult) -> str:
        """Such as "amplitude = 0.1 V, T = 2"."""
        return sweep.place(self.labels[point]) or f"point {self.numbers[point]}"

    def tables(self, points: Sequence[PointResult] | None = None) -> list[ResultTable]:
        """The answer first, for all the points or for some."""
        points = self.points if points is None else points
        rows = {p: Row(self.numbers[p], label_cells(self.labels[p]), {}) for p in points}

        def table(title: str, cells: Iterable[Cells], note: str = "") -> ResultTable:
            pairs = zip(points, cells, strict=True)
            return ResultTable(
                title, [replace(rows[p], cells=each) for p, each in pairs if each], note
            )

        title = "Capacity split" if any(point.split for point in points) else "Input capacity"
        tables = [
            table(title, map(_answer, points), _what_to_quote(points)),
            table("Trials and bench", map(_conditions, points)),
        ]
        for title, shares in BREAKDOWNS.items():
            shown = [[share for share in shares(point) if share.shown] for point in points]
            powers = [[share for share in each if POWER.fullmatch(share.name)] for each in shown]
            rest = [[s for s in each if not POWER.fullmatch(s.name)] for each in shown]
            tables.append(table(title, map(_cells, rest)))
            if any(share.interval[0] > 0 for each in powers for share in each):
                tables.append(table("The nonlinear part by degree", map(_cells, powers)))
        tables += score_tables([(rows[p], score) for p in points for score in p.scores.values()])
        if len(points) == 1:
            tables.append(table("Linear memory", map(_memory, points)))
        elif self.runs[1:] or self.ranked_by or any(each.paired for each in self.verdicts):
            tables.append(table("Each point less the best", map(self._behind, points)))
        return [table for table in tables if table.rows]

    def _behind(self, point: PointResult) -> Cells:
        cells: Cells = {}
        for verdict in self.verdicts:
            if gap := verdict.behind.get(point):
                cells[verdict.heading] = Estimate(gap.value, gap.interval)
            elif point is verdict.point:
                cells[verdict.heading] = "best"
        return cells

    def differences(self) -> list[str]:
        """Sentences on the settings, other than those swept, in which the runs differ."""
        own = {
            self.names[point.origin]: {k: v for k, v in label.items() if k not in point.coords}
            for point, label in sweep.settings_apart(self.points).items()
        }
        keys = dict.fromkeys(key for settings in own.values() for key in settings)
        if len(keys) > SPELT_OUT:
            return [f"The runs differ in {listed(keys)}. A CSV export has the values."]
        return [
            f"{name} has {', '.join(f'{key} = {brief(v)}' for key, v in settings.items())}."
            for name, settings in own.items()
            if settings
        ]

    def unfinished(self) -> list[str]:
        return [
            f"{name if self.runs[1:] else 'The run'} is unfinished: {run.committed:,} of "
            f"{run.header.planned:,} planned trials are stored."
            for run, name in self.names.items()
            if run.committed < run.header.planned
        ]

    def findings(self) -> dict[str, list[tuple[PointResult, Finding]]]:
        """By code, the largest first."""
        found = defaultdict(list)
        for point in self.points:
            for finding in point.findings:
                message = without_paths(finding.message)
                found[finding.code].append((point, replace(finding, message=message)))
        return {code: sorted(each, key=lambda pair: -pair[1].size) for code, each in found.items()}

    @property
    def clean(self) -> bool:
        """Whether every point was examined, and nothing was found."""
        return bool(self.points) and all(p.diagnosis and not p.findings for p in self.points)

    def notes(self) -> list[str]:
        return merged_notes([(self.place(point), point.notes) for point in self.points])

    def remarks(self) -> list[str]:
        """All that goes with the tables, as lines of text. An indented one continues the last."""
        lines = [*map(str, self.verdicts), *self.differences(), *self.unfinished()]
        for code, found in self.findings().items():
            for point, finding in found[:SPELT_OUT]:
                where = f"at {self.place(point)}: " if self.points[1:] else ""
                lines.append(f"[{code}] {where}{finding.message}")
            if more := found[SPELT_OUT:]:
                lines.append(f"  and at {len(more):,} more of the points")
            lines.append(f"  remedy: {found[0][1].remedy}")
        lines += [f"note: {note}" for note in self.notes()]
        return [*lines, "No findings."] if self.clean else lines


def merged_notes(points: Sequence[tuple[str, Iterable[str]]]) -> list[str]:
    """From the place and the notes of each point. One that several share is given once."""
    places = defaultdict(list)
    for place, notes in points:
        for note in dict.fromkeys(notes):
            places[note].append(place)
    return [
        without_paths(note) + ("" if len(at) == len(points) else f" (at {listed(at, '; ')})")
        for note, at in places.items()
    ]


def numbered(tables: list[ResultTable]) -> list[ResultTable]:
    """Labels that crowd out the answer stand once, in a table of their own."""
    rows = {row.number: Row(row.number, {}, row.label) for table in tables for row in table.rows}
    if not any(row.cells for row in rows.values()):
        return tables
    return [
        replace(table, rows=[replace(row, label={"point": str(row.number)}) for row in table.rows])
        for table in [tables[0], ResultTable("Points", list(rows.values())), *tables[1:]]
    ]


def label_cells(label: sweep.Label) -> Cells:
    return {sweep.heading(key): brief(value) for key, value in label.items()}


def score_tables(scores: Sequence[tuple[Row, Score]]) -> list[ResultTable]:
    """Each score comes with the empty row of its point."""
    if not scores:
        return []
    first = scores[0][1]
    averaged = f", for the mean of {first.mean_of:g} trials" if first.mean_of > 1 else ""
    notes = {
        "Scores": "The NMSE is the mean squared error on held-out steps, over the target's "
        f"variance. The baseline is that of a linear fit to the last {first.history} symbols.",
        "Innovation in the NMSE": "The averaging limit is the NMSE of the mean of endless trials, "
        "where the data resolve it.",
    }
    tables = []
    for title, fields in SCORES.items():
        rows = []
        for row, score in scores:
            cells: Cells = {
                ESTIMATES[name]: Estimate(value, getattr(score, f"{name}_interval"))
                for name in fields
                if (value := getattr(score, name)) is not None
            }
            if ESTIMATES[fields[0]] in cells:
                rows.append(replace(row, cells={"task": score.task, **cells}))
        tables.append(ResultTable(title + averaged, rows, notes.get(title, "")))
    return [table for table in tables if table.rows]


def _what_to_quote(points: Sequence[PointResult]) -> str:
    sentences = []
    if any(point.split for point in points):
        sentences.append("Quote C_ip, the part of the readout's rank that the input explains.")
    if any(point.split and point.tasks for point in points):
        sentences.append(
            "The task total counts only the tasks tried, to show what C_ip is made of."
        )
    if any(point.tasks and not point.split for point in points):
        sentences.append(
            "With one trial of each input there is no C_ip: quote the task total, as a lower "
            "bound on it."
        )
    return " ".join(sentences)


def _answer(point: PointResult) -> Cells:
    cells = _fields(point, ANSWER)
    if point.tasks and not point.split:
        return {"task total": Estimate(point.tasks.total, point.tasks.total_interval), **cells}
    return cells


def _conditions(point: PointResult) -> Cells:
    lacking = point.inputs * point.trials - point.total_trials
    size = f"{point.inputs} x {point.trials}" + (f" less {lacking}" if lacking else "")
    cells: Cells = {"inputs x trials": size}
    for key, read in point.knobs.items():
        knob = key.partition(".")[2]
        unit = (point.origin.header.bench or {})["knobs"][knob]["unit"]
        cells[f"{knob} read"] = f"{read:g} {unit}".rstrip()
    return cells | _fields(point, [name for name in FIELDS if name not in ANSWER])


def _fields(point: PointResult, names: Iterable[str]) -> Cells:
    cells: Cells = {}
    for name in names:
        column = FIELDS[name]
        value, interval = getattr(point, name), getattr(point, f"{name}_interval", None)
        if not column.heading or value is None or not column.when(point):
            continue
        if interval:
            cells[column.heading] = Estimate(value, interval)
        elif column.form:
            cells[column.heading] = format(value, column.form)
        elif point.c_ip_interval:
            cells[column.heading] = f"{value:.{decimals(point.c_ip_interval)}f}"
    return cells


def _cells(shares: list[Share]) -> Cells:
    return {share.heading: Estimate(share.value, share.interval) for share in shares}


def _memory(point: PointResult) -> Cells:
    """Shown for single trials, where it takes the place of the split."""
    if point.split or not point.tasks or 1 not in point.tasks.tasks:
        return {}
    delays = zip(range(DELAYS), point.tasks.memory(), point.tasks.memory_interval(), strict=False)
    return {f"delay {lag}": Estimate(value, tuple(ends)) for lag, value, ends in delays}


def headings(rows: Iterable[Cells]) -> list[str]:
    """Those of all rows, each just after the one that it follows in its own row."""
    keys: list[str] = []
    for row in rows:
        place = 0
        for key in row:
            if key not in keys:
                keys.insert(place, key)
            place = keys.index(key) + 1
    return keys


def listed(names: Iterable[str], between: str = ", ") -> str:
    """The first few, and then a count of the rest."""
    names = list(names)
    if len(names) <= LISTED + 2:
        return between.join(names)
    return f"{between.join(names[:LISTED])} and {len(names) - LISTED:,} more, up to {names[-1]}"
