"""Bench time: what playing and turning knobs will take of it, and how much is spent."""

import itertools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import TypeAlias

from innocap.acquisition.plan import Plan, sweep_peaks
from innocap.acquisition.playback import playing_time, start_method
from innocap.bench import Cost, Request, Rig
from innocap.protocol import KNOB
from innocap.store import Run

Job: TypeAlias = tuple[Plan, Counter[int]]
"""A point, and how many times it is to play how many records in a row."""

_MARGIN = 1.1
"""Real instruments may be this much slower than they have been so far."""
_CLOSING = 0.2
"""Seconds that are kept for storing the last upload and letting the instruments go."""


class Clock:
    """The bench time of a run, over all its sittings.

    It is the time on the wall since `began`, a reading of `time.monotonic`. A simulation that
    does not keep real time, and a rehearsal, which has no `began`, count what the instruments
    would take instead, by their driver's figures.
    """

    def __init__(self, plans: list[Plan], rig: Rig, run: Run | None, began: float | None) -> None:
        def playback_alone(request: Request, samples: int) -> Cost:
            return Cost(samples / request.rate, plans[0].digitiser_rate)

        self.cost = cache(rig.limits.cost or playback_alone)
        self.with_transfers = bool(rig.limits.cost)
        self._starts = self.with_transfers and bool(start_method(rig))
        self._first = self.cost(plans[0].request, plans[0].request.samples)
        self._bench, self._protocol = plans[0].bench, plans[0].protocol
        self._expected: dict[tuple[int, int], float] = {}
        self._timed: dict[object, tuple[float, float]] = {}
        """By layout: the seconds that its uploads took, and those that they should have."""
        self._knob_lag: dict[str, float] = defaultdict(float)
        """By key: the most that a knob has taken beyond what its table says."""
        self.at: Plan | None = None
        """The point that the knobs are set for. At first they stand at their safe values."""

        simulation = self._bench.simulation
        real = not simulation or simulation.real_time
        self.margin = _MARGIN if real else 1.0
        self._reserve = _CLOSING + self._first.read if real else 0.0
        self._began = began if real else None
        self.before = self._earlier(plans, run, real) if run else 0.0
        """Seconds of the earlier sittings."""
        needs_pilot = not self._bench.digitiser.range and not (run and run.committed)
        self.pilot = self._pilot(plans) if needs_pilot else 0.0
        """Seconds of one pilot trial, if the ranges are still to be found."""
        self._counted = self._first.setup + self.pilot

    @property
    def spent(self) -> float:
        if self._began is None:
            return self.before + self._counted
        return self.before + time.monotonic() - self._began

    @property
    def left(self) -> float:
        """Seconds of `stop.time` that can still be played in; infinite without it."""
        return (self._protocol.stop.time or math.inf) - self.spent - self._reserve

    def budget_for(self, seconds: float) -> float:
        """The least `stop.time` that leaves room for so many seconds more."""
        return self.spent + self._reserve + self.margin * seconds

    def playing(self, plan: Plan, records: int) -> float:
        """Seconds for some records in a row, at the pace that has been seen."""
        took, expected = self._timed.get(plan.layout, (1.0, 1.0))
        return self._playing(plan, records) * took / expected

    def turning(self, jobs: Sequence[Job]) -> float:
        """Seconds for going from point to point of some jobs, and then to the safe values."""
        plans = [plan for plan, _ in jobs]
        seconds = sum(itertools.starmap(self._turn, itertools.pairwise([self.at, *plans, None])))
        if plans and self._protocol.interleave:
            lap = sum(itertools.starmap(self._turn, itertools.pairwise([*plans, plans[0]])))
            seconds += lap * (max(visits.total() for _, visits in jobs) - 1)
        return seconds

    def seconds(self, jobs: Sequence[Job]) -> float:
        """All that some jobs would take from now on, if the run ended with them."""
        each = (n * self.playing(plan, size) for plan, sizes in jobs for size, n in sizes.items())
        return self.turning(jobs) + sum(each)

    def allows(self, plan: Plan, played: int, more: int) -> bool:
        """Whether there is time for `more` records of a point, after those `played` in a row."""
        playing = self.playing(plan, played + more) - self.playing(plan, played)
        seconds = playing + self._turn(self.at, plan) + self._turn(plan, None)
        return self.margin * seconds <= self.left + 1e-9 * self.spent  # But for rounding.

    def count_pilot(self) -> None:
        """Count another pilot trial than the first, which is counted from the start."""
        self._counted += self.pilot

    def turn_to(self, plan: Plan | None) -> None:
        self._counted += self._turn(self.at, plan)
        self.at = plan

    @contextmanager
    def timing_knob(self, key: str, value: float) -> Iterator[None]:
        """Learn what a knob takes. The time that a person takes over one is not bench time."""
        began = time.monotonic()
        yield
        if self._began is None:
            return
        took = time.monotonic() - began
        if key in self._bench.knob_values:
            lag = took - self._ramp(key, self._settings(self.at).get(key), value)
            self._knob_lag[key] = max(self._knob_lag[key], lag)
        else:
            self._began += took

    @contextmanager
    def timing_upload(self, plan: Plan, played: int, more: int) -> Iterator[None]:
        """Count `more` records after those `played` in a row, and learn the pace from them."""
        began, extra = time.monotonic(), self._playing(plan, played + more)
        extra -= self._playing(plan, played)
        yield
        self._counted += extra
        if self._began is not None:
            took, expected = self._timed.get(plan.layout, (0.0, 0.0))
            self._timed[plan.layout] = took + time.monotonic() - began, expected + extra

    def stop(self) -> None:
        """Hold `spent` at what it will be once the knobs are back."""
        self._counted, self._began = self.spent - self.before, None
        self.turn_to(None)

    def _playing(self, plan: Plan, records: int) -> float:
        if records and (plan.index, records) not in self._expected:
            seconds = playing_time(self.cost, plan.request, records, self._starts)
            self._expected[plan.index, records] = seconds
        return self._expected.get((plan.index, records), 0.0)

    def _pilot(self, plans: list[Plan]) -> float:
        strongest = replace(plans[0].request, peaks=sweep_peaks(plans).at_outputs(self._bench))
        return self._first.ranging + playing_time(self.cost, strongest, 1, self._starts)

    def _earlier(self, plans: list[Plan], run: Run, real: bool) -> float:
        """Release 0.1.0 kept no count, and that of a killed simulation may lag far behind."""
        if real and run.spent is not None:
            return run.spent
        held = sum(self._playing(plans[each.index], each.committed) for each in run.points)
        return max(run.spent or 0.0, held)

    def _turn(self, before: Plan | None, after: Plan | None) -> float:
        if before is after:
            return 0.0
        old, new = self._settings(before), self._settings(after)
        moved = [key for key in old | new if old.get(key) != new.get(key)]
        seconds = sum(self._ramp(k, old.get(k), new.get(k)) + self._knob_lag[k] for k in moved)
        if before and after and (before.knobs != after.knobs or before.layout != after.layout):
            seconds += self._first.ranging
        return seconds

    def _settings(self, plan: Plan | None) -> dict[str, float]:
        """Of the knobs that set themselves."""
        values = self._bench.knob_values if plan else {}
        return {key: plan.knobs.get(key, value) for key, value in values.items() if plan}

    def _ramp(self, key: str, old: float | None, new: float | None) -> float:
        table = self._bench.knobs[key.removeprefix(KNOB)]
        start, end = (table.safe if value is None else value for value in (old, new))
        return abs(end - start) / (table.rate or math.inf) + table.settle
