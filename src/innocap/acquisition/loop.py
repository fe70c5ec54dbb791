"""The trial loop: what to take next, retakes, ranges and knobs."""

import itertools
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, Future
from dataclasses import asdict, astuple, replace

from innocap.acquisition.operator import Operator
from innocap.acquisition.plan import Plan, sweep_peaks
from innocap.acquisition.playback import MOST_ATTEMPTS, Player, given_up
from innocap.acquisition.recorder import Outcome, Recorder
from innocap.acquisition.traces import GainChange, GainFault, ReferenceGain, Trace
from innocap.bench import Knob, Rig
from innocap.config.units import spell
from innocap.errors import InstrumentError
from innocap.store import Point, Record, RunWriter, Sampling

_UPLOADS_PER_VISIT = 1000
_GAIN_ATTEMPTS = 2
"""A wrong gain may be passing the limits, so it ends the run if a fresh set-up does not cure it."""


class Loop:
    """Takes every record that the plans ask for and the store does not hold yet.

    All that it knows of the run's state comes from the store, so resuming is just starting.
    """

    def __init__(
        self,
        plans: list[Plan],
        rig: Rig,
        knobs: Mapping[str, Knob],
        tags: Iterator[int],
        writer: RunWriter,
        worker: Executor,
        operator: Operator,
    ) -> None:
        self._plans, self._rig, self._knobs, self._tags = plans, rig, knobs, tags
        self._writer, self._worker, self._operator = writer, worker, operator
        self._run = writer.run
        self._peaks = sweep_peaks(plans)
        self._recorders: dict[int, Recorder] = {}
        self._players: dict[object, Player] = {}
        """The one that the rig is configured for, by its plan's layout."""
        self._gains: dict[object, ReferenceGain] = defaultdict(ReferenceGain)
        """By the knobs and the marks' timing, which decide how the circuit loads the reference."""
        self._asked: dict[str, float] = {}
        self._read_back: dict[str, float] = {}
        self._done = 0

    def run(self) -> None:
        waiting = deque(zip(self._plans, self._run.points, strict=True))
        self._writer.set_planned(sum(plan.trials(_inputs(plan, point)) for plan, point in waiting))
        self._done = self._run.committed
        for plan, point in waiting:
            self._begin_take(plan, point)
        while waiting:
            plan, point = waiting[0]
            if records := self._next_records(plan, point):
                self._visit(plan, point, records)
                if plan.protocol.interleave:
                    waiting.rotate(-1)
            else:
                del self._recorders[point.index]
                waiting.popleft()

    def _begin_take(self, plan: Plan, point: Point) -> None:
        gain = self._gains[tuple(plan.knobs.values()), plan.frame, plan.rate]
        self._recorders[point.index] = Recorder(self._writer, point, plan.stimulus, gain)
        self._report(point)

    def _next_records(self, plan: Plan, point: Point) -> list[Record]:
        have = {_job(record) for record in point.records if record.take == point.take}
        inputs = _inputs(plan, point)
        missing = (record for record in plan.records(range(inputs)) if _job(record) not in have)
        records = list(itertools.islice(missing, _UPLOADS_PER_VISIT * plan.batch))
        if not records and self._too_wide(plan, point, inputs):
            records = [record for record in plan.records([inputs]) if record.kind == "trial"]
            self._writer.set_planned(self._run.header.planned + len(records))
        if plan.protocol.interleave:
            return [record for record in records if record.input == records[0].input]
        return records

    def _too_wide(self, plan: Plan, point: Point, inputs: int) -> bool:
        target, split = plan.protocol.stop.half_width, self._recorders[point.index].live.split
        if not target or (split and split.half_width <= target):
            return False
        if inputs >= plan.most_inputs:
            self._operator.note(
                f"point {point.index} ends wider than stop.half_width: all {inputs} inputs are used"
            )
        return inputs < plan.most_inputs

    def _visit(self, plan: Plan, point: Point, records: list[Record]) -> None:
        """Take some records of a point; or, if one clips, give the point a new take instead."""
        self._turn_knobs(plan)
        ranges = point.settings.get("asked_ranges") or self._sweep_ranges(plan)
        player = self._set_ranges(plan, point, ranges, point.take)
        records = [replace(record, take=point.take) for record in records]
        if clipped := self._take(plan, point, records):
            wider = player.widened(clipped)
            self._operator.note(
                f"point {point.index} clipped, and is taken again on a range of "
                f"{spell(max(wider[1:]), 'V')}"
            )
            self._set_ranges(plan, point, wider, point.take + 1)
            self._done = self._run.committed
            self._begin_take(plan, point)

    def _turn_knobs(self, plan: Plan) -> None:
        for key, value in (plan.bench.knob_values | plan.knobs).items():
            if self._asked.get(key) != value:
                self._rig.make_safe()
                self._players.clear()
                self._read_back[key] = self._knobs[key].set(value)
                self._asked[key] = value

    def _player(self, plan: Plan) -> Player:
        if plan.layout not in self._players:
            self._players = {plan.layout: plan.player(self._rig, self._peaks, self._tags)}
        return self._players[plan.layout]

    def _sweep_ranges(self, plan: Plan) -> list[float]:
        """The widest ranges in use so far, else the bench file's, else a pilot's."""
        if used := [point.settings["asked_ranges"] for point in self._run.points if point.settings]:
            return [max(channel) for channel in zip(*used, strict=True)]
        if plan.bench.digitiser.range:
            return self._player(plan).first_ranges()
        # The strongest point that needs no other turn of a knob.
        alike = [other for other in self._plans if other.knobs == plan.knobs]
        strongest = max(alike, key=lambda other: other.peaks.total)
        player, recorder = self._player(strongest), self._recorders[strongest.index]

        def pilot() -> Trace:
            trace = player.once(strongest.body(Record("pilot")), recorder.log_pilot)
            recorder.log_pilot(trace)
            return trace

        return player.pilot_ranges(pilot)

    def _set_ranges(self, plan: Plan, point: Point, ranges: list[float], take: int) -> Player:
        player = self._player(plan)
        settings = player.configure(ranges)
        sampling = plan.read_back(settings).sampling
        if not _same_playback(sampling, point.sampling):
            raise InstrumentError(
                f"the instruments now give {sampling}, and the run began with {point.sampling}; "
                "use the same instruments, or begin a new run"
            )
        if take not in point.takes:
            facts = {
                "asked_ranges": player.ranges,
                "shared_clock": player.limits.shared_clock,
                "knobs": self._read_back,
            }
            self._writer.put_settings(point.index, take, asdict(settings) | facts)
        return player

    def _take(self, plan: Plan, point: Point, records: list[Record]) -> tuple[float, ...]:
        """Play each upload while the worker stores the one before. Gives `Outcome.clipped`."""
        player, recorder = self._player(plan), self._recorders[point.index]
        queue = deque(records)
        attempts: Counter[object] = Counter()
        pending: Future[Outcome] | None = None
        while queue or pending:
            batch = [queue.popleft() for _ in range(min(plan.batch, len(queue)))]
            upload = player.play([plan.body(record) for record in batch]) if batch else None
            outcome = pending.result() if pending else Outcome()
            if outcome.clipped:
                return outcome.clipped
            self._done += outcome.stored
            self._report(point)
            pending = self._worker.submit(recorder.keep, batch, upload) if upload else None
            for record, fault in reversed(outcome.spoiled):
                attempts[_job(record), type(fault)] += 1
                most = _GAIN_ATTEMPTS if isinstance(fault, GainFault) else MOST_ATTEMPTS
                if attempts[_job(record), type(fault)] == most:
                    raise given_up(fault, most)
                queue.appendleft(record)
            if outcome.spoiled:
                record, fault = outcome.spoiled[0]
                self._operator.note(f"taking {record.name(point.index)} again: {fault}")
            if any(isinstance(fault, GainChange) for _, fault in outcome.spoiled):
                player.configure_again()
        return ()

    def _report(self, point: Point) -> None:
        live = self._recorders[point.index].live
        self._operator.split(point.coords, live.trials, live.split)
        self._operator.progress(self._done, self._run.header.planned)


def _same_playback(now: Sampling, then: Sampling) -> bool:
    """But for rounding: a resumed run works its rate out from the stored symbol time."""
    pairs = zip(astuple(replace(now, rate=then.rate)), astuple(then), strict=True)
    return all(math.isclose(a or 0, b or 0, rel_tol=1e-12) for a, b in pairs)


def _job(record: Record) -> tuple[str, int, int, int]:
    """What was to be played, without what came of it."""
    return record.kind, record.input, record.noise_record, record.repeat


def _inputs(plan: Plan, point: Point) -> int:
    """How many inputs a point has come to need, in any take."""
    begun = 1 + max((record.input for record in point.records), default=0)
    return max(plan.protocol.inputs, begun)
