"""The stop rule: how many inputs each point is to take, round by round."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from innocap.acquisition.clock import Clock, Job
from innocap.acquisition.plan import Plan
from innocap.acquisition.widths import Widths, useful_inputs
from innocap.errors import InputError
from innocap.progress import duration
from innocap.protocol import MOST_TRIALS
from innocap.signals.fir import Array
from innocap.store import Point, Record, Run

Counts: TypeAlias = NDArray[np.int64]
"""Inputs, by point."""
Round: TypeAlias = list[tuple[Plan, int]]
"""Points in the order to be taken, each with the inputs that it is then to hold."""

GROWTH = 2
"""A round multiplies a point's inputs by this at most, since first intervals are rough."""
_MOST_TURNING = 0.1
"""Rounds are made longer until going from point to point takes no more of them than this."""
_NOT_WORTH_ASKING = 0.15
"""The share of `stop.time` for which nobody is asked to go through the knobs once more."""


def missing(plan: Plan, point: Point, inputs: int) -> Iterator[Record]:
    """The records that a point lacks of so many inputs, in the order to be played."""
    have = {job_of(record) for record in point.records if record.take == point.take}
    return (record for record in plan.records(range(inputs)) if job_of(record) not in have)


def job_of(record: Record) -> tuple[str, int, int, int]:
    """What was to be played, without what came of it."""
    return record.kind, record.input, record.noise_record, record.repeat


def begun(point: Point) -> int:
    """How many inputs a point has begun, in any take."""
    return 1 + max((record.input for record in point.records), default=-1)


class Schedule:
    """Shares inputs out among the points, until the intervals are narrow or the time is spent.

    It knows only what the store holds, so resuming a run, or tightening one, is just starting it.
    """

    def __init__(self, plans: list[Plan], clock: Clock, run: Run | None) -> None:
        self.plans, self.clock = plans, clock
        self._protocol, self._stop = plans[0].protocol, plans[0].protocol.stop
        self._by_hand = _turned_by_hand(plans)
        self._per_input = np.array([plan.protocol.trials_per_input for plan in plans])
        self._least = np.array([plan.protocol.inputs for plan in plans])
        self._most = np.array([useful_inputs(plan) for plan in plans])
        self._begun = self._least.copy()
        """The inputs that a point is to finish, come what may."""
        self._whole = np.zeros_like(self._least)
        """Those that it has finished."""
        self._open = np.full(len(plans), True)
        """Whether it may be played again."""
        self._undecided = self._stop.adds_inputs
        self._widths = Widths(plans)
        self._count(run.points if run else [])
        self._require_time()
        self.goal = self._spread(self._needs(), clock.left)
        """The inputs with which each point is expected to end."""

    @property
    def planned(self) -> int:
        """The trials with which the run is expected to end.

        One input more is planned until the rule is met, so that the run never seems finished early.
        """
        return int(self.goal @ self._per_input + self._undecided * self._per_input[0])

    @property
    def trials_to_come(self) -> int:
        return int((self.goal - self._whole) @ self._per_input)

    def bytes_to_come(self, plans: list[Plan]) -> int:
        """Before compression, at the digitiser's rates in these plans."""
        return sum(
            plan.stored_bytes(int(goal)) - (plan.stored_bytes(int(whole)) if whole else 0)
            for plan, goal, whole in zip(plans, self.goal, self._whole, strict=True)
        )

    @property
    def utmost(self) -> Counts:
        """The inputs of each point, if no interval ever becomes narrow enough."""
        if not self._stop.half_width:
            return self.goal
        return self._spread(self._most.astype(float), self.clock.left)

    def jobs(self, inputs: Counts) -> list[Job]:
        """What must be played for each point to hold so many inputs."""
        held, jobs = self._whole, []
        lacking = np.flatnonzero(self._open & (inputs > held))
        for plan in self._in_order(self.plans[index] for index in lacking):
            start, end = int(held[plan.index]), int(inputs[plan.index])
            visits: Counter[int] = Counter()
            if not start:
                visits, start = plan.visits(), plan.protocol.inputs
            if end > start and self._protocol.interleave:
                visits[plan.trials(1)] += end - start
            elif end > start:
                visits[plan.trials(end - start)] += 1
            jobs.append((plan, visits))
        return jobs

    def close(self, plan: Plan) -> None:
        """Play a point no more."""
        self._open[plan.index] = False

    def look(self, run: Run, plans: Sequence[Plan], note: Callable[[str], None]) -> None:
        """Bring `goal` up to date with the intervals that some points now have."""
        for plan, why in self._widths.renew(run, plans, self._whole, self.clock):
            self.close(plan)
            note(f"point {plan.index} gets no more inputs: {why}")
        self.goal = self._spread(self._needs(), self.clock.left)

    def rounds(self, run: Run, note: Callable[[str], None]) -> Iterator[Round]:
        """Each round in turn. The next is worked out from what the last has stored."""
        told = False
        for group in self._groups():
            points = [run.points[plan.index] for plan in group]
            owed = [(plan, int(self._begun[plan.index])) for plan in group]
            if first := [(p, n) for p, n in owed if any(missing(p, run.points[p.index], n))]:
                yield first
                self._count(points)
            if any(self._whole[plan.index] < plan.protocol.inputs for plan in group):
                break
            while self._stop.adds_inputs:
                self.look(run, group, note)
                if not (step := self._step(group)):
                    break
                if not told:
                    note(self._outlook())
                told, before = True, self._whole.sum()
                yield step
                self._count(points)
                if self._whole.sum() <= before:
                    break
        self.goal, self._undecided = self._begun, False
        for line in self._shortfalls():
            note(line)

    def _count(self, points: Sequence[Point]) -> None:
        for point in points:
            trials = Counter(point.records[row].input for row in point.rows("trial"))
            whole = sum(count == self._per_input[point.index] for count in trials.values())
            self._whole[point.index] = whole
            self._begun[point.index] = max(begun(point), self._least[point.index])

    def _require_time(self) -> None:
        jobs, clock = self.jobs(self._least), self.clock
        least = clock.budget_for(clock.seconds(jobs))
        if jobs and self._stop.time and least > self._stop.time:
            before = f", with the {duration(clock.before)} already spent" if clock.before else ""
            enough = math.ceil(least + 2 * clock.pilot)  # A first pilot may clip.
            raise InputError(
                f"stop.time is {duration(self._stop.time)}, and the inputs that the protocol asks "
                f"for take {duration(least)}{before}; set stop.time to {enough} s or "
                "more, or take fewer points, inputs, trials or symbols"
            )

    def _groups(self) -> list[list[Plan]]:
        """Points that are finished together.

        If they share neither time nor inputs, each setting of a knob is finished before the next.
        """
        protocol = self._protocol
        slow = self._by_hand or self.plans[0].bench.knobs
        if self._stop.time or protocol.paired or protocol.interleave or not slow:
            return [self.plans]
        return [list(same) for _, same in itertools.groupby(self.plans, lambda plan: plan.knobs)]

    def _in_order(self, plans: Iterator[Plan]) -> list[Plan]:
        """Rounds go to and fro, so that the knobs need not be wound back."""
        at = self.clock.at
        backwards = at and 2 * at.index >= len(self.plans) and not self._protocol.interleave
        return sorted(plans, key=lambda plan: plan.index, reverse=bool(backwards))

    def _needs(self) -> Array:
        """The inputs that would make every interval as narrow as is asked, or else alike."""
        needs = self._widths.needs.copy()
        unseen = np.isnan(needs)
        if not unseen.all():
            needs[unseen] = np.nanmean(needs)
        elif self._stop.time and not self._stop.half_width:
            needs = np.linspace(1, 0.999, len(needs))  # Alike, but for who gets the last inputs.
        else:
            needs[:] = 0
        if self._protocol.paired:
            needs[:] = needs.max()
        return needs

    def _spread(self, needs: Array, seconds: float) -> Counts:
        """As much of `needs` as some seconds allow. Every point gets the same share of its own."""
        most = np.where(self._open, self._most, self._begun)
        if self._protocol.paired:
            most[:] = most.min()

        def counts(share: float) -> Counts:
            wanted = np.minimum(np.ceil(share * needs), most)
            return np.asarray(np.maximum(wanted, self._begun), np.int64)

        def fits(share: float) -> bool:
            return not self._stop.time or self.clock.seconds(self.jobs(counts(share))) <= seconds

        low, high = 1e-40, 1.0 if self._stop.half_width else 1e40
        if fits(high):
            return counts(high)
        while high > low * (1 + 1e-9):
            middle = math.sqrt(low * high)
            low, high = (middle, high) if fits(middle) else (low, middle)
        return counts(low)

    def _step(self, group: list[Plan]) -> Round:
        """The next round of some points; empty if they are done."""
        clock, goal = self.clock, self._whole.copy()
        members = [plan.index for plan in group]
        goal[members] = self._spread(self._needs(), clock.left / clock.margin)[members]
        asks = self._by_hand and any(plan.knobs != group[0].knobs for plan in group)
        if asks and clock.left < _NOT_WORTH_ASKING * (self._stop.time or 0):
            return []
        inputs = goal if asks else np.minimum(goal, GROWTH * self._whole)
        while (inputs < goal).any():
            jobs = self.jobs(inputs)
            if clock.turning(jobs) - clock.turning([]) <= _MOST_TURNING * clock.seconds(jobs):
                break
            inputs = np.minimum(goal, GROWTH * inputs)
        return [(plan, int(inputs[plan.index])) for plan, _ in self.jobs(inputs)]

    def _outlook(self) -> str:
        """What the first intervals say of the rest of the run."""
        clock, stop, widths = self.clock, self._stop, self._widths
        widest = " at the widest point" if len(self.plans) > 1 else ""
        parts = [f"{stop.aim} is known to +-{widths.widest(self._whole):.2g}{widest}"]
        needs = np.maximum(np.ceil(self._needs()), self._begun)
        if stop.half_width:
            enough = np.minimum(needs, MOST_TRIALS).astype(np.int64)
            about = "about" if (needs <= MOST_TRIALS).all() else "over"
            seconds = duration(clock.seconds(self.jobs(enough)))
            parts.append(f"stop.half_width will take {about} {seconds} more of bench time")
        if not stop.half_width or (self.goal < needs).any():
            seconds = duration(clock.seconds(self.jobs(self.goal)))
            parts.append(f"the {seconds} allowed should give +-{widths.widest(self.goal):.2g}")
        return "; ".join(parts)

    def _shortfalls(self) -> Iterator[str]:
        """Why the run ends short of what its rule asks."""
        if self._stop.time and (cut := self._whole < self._begun).any():
            yield f"{_points(cut)}: stop.time is spent with inputs unfinished; resume with more"
        capped = self._whole >= self._most
        if not self._stop.half_width:
            if self._stop.time and capped.any():
                yield f"{_points(capped)}: all the inputs allowed were used within stop.time"
            return
        wide = self._widths.needs > self._whole
        for index in np.flatnonzero(wide & capped):
            yield (
                f"point {index} ends wider than stop.half_width: all {self._whole[index]} inputs "
                "are used"
            )
        if self._stop.time and (cut := wide & ~capped & self._open).any():
            yield f"{_points(cut)}: stop.time is spent short of stop.half_width; resume with more"


def _turned_by_hand(plans: list[Plan]) -> bool:
    """Whether a swept knob has neither a table nor a simulator of the run's own to set it."""
    bench = plans[0].bench
    simulated = bench.simulation and not bench.generator.address
    return not simulated and any(key not in bench.knob_values for key in plans[0].knobs)


def _points(chosen: NDArray[np.bool_]) -> str:
    indices = np.flatnonzero(chosen)
    return f"point {indices[0]}" if len(indices) == 1 else f"{len(indices):,} points"
