"""One point less another: in C_ip, by degree and in scores."""

import json
from dataclasses import dataclass
from typing import Any

from innocap.analysis.measures import DEGREE, addresses, heading, quantities
from innocap.analysis.result import ALWAYS_SHOWN, PointResult
from innocap.analysis.sweep import labels, printable
from innocap.capacity.difference import ROUNDING, Difference, difference
from innocap.capacity.intervals import Interval, decimals
from innocap.capacity.pairing import Pairing
from innocap.capacity.tasks.request import Tasks, spell_tasks
from innocap.config.units import brief
from innocap.errors import InputError, option


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """b less a, with 95 % intervals. What either point lacks is None, or is left out."""

    a: PointResult
    b: PointResult
    tasks: Tasks
    """The one list on which both are counted: degree -> largest delay."""
    differences: dict[str, Difference]
    """By the name of the measure, such as "c_ip" or "degree_2"."""

    @property
    def paired(self) -> bool:
        """Whether the two shared inputs or noise, so that some of their errors cancelled."""
        return next(iter(self.differences.values())).paired

    @property
    def c_ip(self) -> float | None:
        return self._value("c_ip")

    @property
    def c_ip_interval(self) -> Interval | None:
        return self._interval("c_ip")

    @property
    def task_total(self) -> float | None:
        return self._value("task_total")

    @property
    def task_total_interval(self) -> Interval | None:
        return self._interval("task_total")

    @property
    def nonlinear(self) -> float | None:
        return self._value("nonlinear")

    @property
    def nonlinear_interval(self) -> Interval | None:
        return self._interval("nonlinear")

    @property
    def by_degree(self) -> dict[int, float]:
        return {g: self.differences[f"{DEGREE}{g}"].value for g in self.tasks}

    @property
    def by_degree_interval(self) -> dict[int, Interval]:
        return {g: self.differences[f"{DEGREE}{g}"].interval for g in self.tasks}

    @property
    def scores(self) -> dict[str, float]:
        """In NMSE, by task: b is better where it is negative."""
        return {task: own.value for task, own in self.differences.items() if task in self.a.scores}

    @property
    def scores_interval(self) -> dict[str, Interval]:
        return {task: self.differences[task].interval for task in self.scores}

    @property
    def notes(self) -> list[str]:
        """What to know before the differences are believed."""
        notes = []
        if self.a.rank != self.b.rank:
            notes.append(f"the rank is {self.a.rank} at a and {self.b.rank} at b")
        if bool(self.a.tasks) != bool(self.b.tasks):
            notes.append(f"no degrees are compared: {'b' if self.a.tasks else 'a'} has no tasks")
        for name, point in ("a", self.a), ("b", self.b):
            notes += [f"{name} has [{found.code}] {found.message}" for found in point.findings]
            if self.tasks and point.tasks:
                beyond = point.tasks.total - quantities(point, self.tasks)["task_total"].value
                low, high = self.differences["task_total"].interval
                if beyond > max((high - low) / 2, ROUNDING):
                    notes.append(
                        f"{name} was analysed with further tasks, whose capacity of {beyond:.2g} "
                        f"is left out; to count it, give {option('tasks')} that reach as far"
                    )
        scored = (point.scores[task] for task in self.scores for point in (self.a, self.b))
        return [*notes, *dict.fromkeys(note for score in scored for note in score.notes)]

    def to_dict(self) -> dict[str, Any]:
        """What `innocap compare --json` prints: plain values, with None for any that is missing."""
        address = addresses([self.a, self.b])
        whole = {"a": address[self.a], "b": address[self.b], "paired": self.paired}
        names = "c_ip", "task_total", "nonlinear", "by_degree", "scores"
        for name in (name + end for name in names for end in ("", "_interval")):
            whole[name] = getattr(self, name)
        whole |= {"tasks": spell_tasks(self.tasks) or None, "notes": self.notes}
        return dict(json.loads(json.dumps(whole)))

    def __repr__(self) -> str:
        named = labels([self.a, self.b])
        lines = [f"{name}: {_spelt(named[p], p)}" for name, p in [("a", self.a), ("b", self.b)]]
        rows: list[tuple[str, ...]] = [("", "a", "b", "b less a, with its 95 % interval")]
        first, second = (quantities(point, self.tasks) for point in (self.a, self.b))
        for measure, own in self.differences.items():
            low, high = own.interval
            degree = measure.removeprefix(DEGREE)
            if low > 0 or high < 0 or not degree.isdigit() or int(degree) <= ALWAYS_SHOWN:
                places = min(decimals(own.interval), 4)
                values = (f"{each[measure].value:z.{places}f}" for each in (first, second))
                verdict = "higher" if low > 0 else "lower" if high < 0 else ""
                rows.append((heading(measure), *values, f"{own}  {verdict}".rstrip()))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += [
            f"  {name:{widths[0]}}  {a:>{widths[1]}}  {b:>{widths[2]}}  {rest}"
            for name, a, b, rest in rows
        ]
        lines.append(
            "Paired: they share inputs or noise, which cancel in the difference."
            if self.paired
            else "Not paired: no shared inputs or noise were found."
        )
        lines += [f"Tasks (degree:largest delay): {spell_tasks(self.tasks)}"] if self.tasks else []
        lines += [f"note: {note}" for note in self.notes]
        return "\n".join(map(printable, lines))

    def _value(self, measure: str) -> float | None:
        return self.differences[measure].value if measure in self.differences else None

    def _interval(self, measure: str) -> Interval | None:
        return self.differences[measure].interval if measure in self.differences else None


def compared(a: PointResult, b: PointResult, tasks: Tasks | None = None) -> Comparison:
    """From results alone. They count these `tasks`, which both must have, or all that both have."""
    if tasks is None:
        ours, theirs = (point.tasks.tasks if point.tasks else {} for point in (a, b))
        tasks = {g: min(delay, theirs[g]) for g, delay in ours.items() if g in theirs}
    first, second = quantities(a, tasks), quantities(b, tasks)
    if not (measures := [measure for measure in first if measure in second]):
        raise InputError(
            "a and b have no measure in common: C_ip needs repeated trials of both, and tasks "
            "need the input of both"
        )
    pairing = Pairing.of(b.fingerprint, a.fingerprint)
    return Comparison(a, b, tasks, {k: difference(first[k], second[k], pairing) for k in measures})


def _spelt(label: dict[str, Any], point: PointResult) -> str:
    return ", ".join(f"{key} = {brief(value)}" for key, value in label.items()) or point.origin.name
