"""The trial loop: taking rounds of records, with their retakes, ranges and knobs."""

import itertools
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future
from dataclasses import asdict, astuple, replace

from innocap.acquisition.operator import Operator
from innocap.acquisition.plan import Plan, sweep_peaks
from innocap.acquisition.playback import MOST_ATTEMPTS, Player, given_up
from innocap.acquisition.recorder import Outcome, Recorder
from innocap.acquisition.schedule import Round, Schedule, begun, job_of, missing
from innocap.acquisition.traces import GainChange, GainFault, ReferenceGain, Trace
from innocap.bench import Knob, Rig
from innocap.config.units import spell
from innocap.errors import InstrumentError
from innocap.store import Point, Record, RunWriter, Sampling

_UPLOADS_PER_VISIT = 1000
_SAVING_SECONDS = 1.0
"""How often the time spent is stored, and so the most of it that a crash can leave uncounted."""
_GAIN_ATTEMPTS = 2
"""A wrong gain may be passing the limits, so it ends the run if a fresh set-up does not cure it."""


class Loop:
    """Takes the records that a schedule asks for and the store does not hold yet."""

    def __init__(
        self,
        schedule: Schedule,
        rig: Rig,
        knobs: Mapping[str, Knob],
        tags: Iterator[int],
        writer: RunWriter,
        worker: Executor,
        operator: Operator,
    ) -> None:
        self._schedule, self._plans, self._clock = schedule, schedule.plans, schedule.clock
        self._rig, self._knobs, self._tags = rig, knobs, tags
        self._writer, self._worker, self._operator = writer, worker, operator
        self._run = writer.run
        self._peaks = sweep_peaks(self._plans)
        self._recorders: dict[int, Recorder] = {}
        self._players: dict[object, Player] = {}
        """The one that the rig is configured for, by its plan's layout."""
        self._gains: dict[object, ReferenceGain] = defaultdict(ReferenceGain)
        """By the knobs and the marks' timing, which decide how the circuit loads the reference."""
        self._asked: dict[str, float] = {}
        self._read_back: dict[str, float] = {}
        self._done = self._run.committed
        self._saved = -math.inf

    def review(self) -> None:
        """Show what each point holds, and store again any symbols that it has lost."""
        for plan in self._plans:
            self._show(plan)

    def run(self, rounds: Iterable[Round]) -> None:
        for targets in rounds:
            self._saved = -math.inf
            waiting = deque(
                (plan, _visits(plan, self._run.points[plan.index], inputs))
                for plan, inputs in targets
            )
            while waiting:
                plan, visits = waiting[0]
                if not self._visit(plan, next(visits, [])):
                    waiting.popleft()
                elif plan.protocol.interleave:
                    waiting.rotate(-1)
        self._operator.progress(self._run.committed, self._schedule.planned)

    def _recorder(self, plan: Plan) -> Recorder:
        """Its sums can be large, so it is kept only until another point is turned to for long."""
        if plan.index not in self._recorders:
            if not plan.protocol.interleave:
                self._recorders.clear()
            point = self._run.points[plan.index]
            gain = self._gains[tuple(plan.knobs.values()), plan.frame, plan.rate]
            self._recorders[plan.index] = Recorder(self._writer, point, plan.stimulus, gain)
        return self._recorders[plan.index]

    def _visit(self, plan: Plan, records: list[Record]) -> bool:
        """Take some records of a point, or give it a new take. False if it can go no further."""
        point = self._run.points[plan.index]
        if not self._in_time(plan, records, 0):
            return False
        self._report()
        self._turn_knobs(plan)
        ranges = point.settings.get("asked_ranges") or self._sweep_ranges(plan)
        player = self._set_ranges(plan, point, ranges, point.take)
        queue = deque(replace(record, take=point.take) for record in records)
        if not (clipped := self._take(plan, queue)):
            return not queue
        again = sum(1 for _ in plan.records(range(begun(point))))
        if point.committed >= plan.trials() and not self._clock.allows(plan, 0, again):
            self._schedule.close(plan)
            self._operator.note(
                f"point {point.index} clipped, and stop.time is too short to take it again, so it "
                "keeps the trials before that"
            )
            return False
        wider = player.widened(clipped)
        self._operator.note(
            f"point {point.index} clipped, and is taken again on a range of "
            f"{spell(max(wider[1:]), 'V')}"
        )
        self._set_ranges(plan, point, wider, point.take + 1)
        self._done = self._run.committed
        del self._recorders[plan.index]
        self._show(plan)
        return True

    def _in_time(self, plan: Plan, queue: Collection[Record], played: int) -> int:
        """How many records the next upload may hold: an input is begun only if it can be ended."""
        if not plan.protocol.stop.time:
            return min(len(queue), plan.batch)
        ahead = itertools.islice(queue, plan.batch + plan.trials(1))
        count = 0
        for _, same in itertools.groupby(ahead, lambda record: record.input):
            size = len(list(same))
            if count >= plan.batch or not self._clock.allows(plan, played, count + size):
                break
            count += size
        return min(count, plan.batch)

    def _turn_knobs(self, plan: Plan) -> None:
        for key, value in (plan.bench.knob_values | plan.knobs).items():
            if self._asked.get(key) != value:
                self._rig.make_safe()
                self._players.clear()
                with self._clock.timing_knob(key, value):
                    self._read_back[key] = self._knobs[key].set(value)
                self._asked[key] = value
        self._clock.turn_to(plan)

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
        player, recorder = self._player(strongest), self._recorder(strongest)
        played = itertools.count()

        def pilot() -> Trace:
            if next(played):
                self._clock.count_pilot()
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

    def _take(self, plan: Plan, queue: deque[Record]) -> tuple[float, ...]:
        """Play each upload while the worker stores the one before. Gives `Outcome.clipped`.

        What there is no time for stays in the queue.
        """
        player, recorder = self._player(plan), self._recorder(plan)
        attempts: Counter[object] = Counter()
        pending: Future[Outcome] | None = None
        played = 0
        while (count := self._in_time(plan, queue, played)) or pending:
            batch = [queue.popleft() for _ in range(count)]
            with self._clock.timing_upload(plan, played, count):
                upload = player.play([plan.body(record) for record in batch]) if batch else None
                outcome = pending.result() if pending else Outcome()
            played += count
            if outcome.clipped:
                return outcome.clipped
            self._done += outcome.stored
            self._show(plan)
            self._report()
            pending = self._worker.submit(recorder.keep, batch, upload) if upload else None
            for record, fault in reversed(outcome.spoiled):
                attempts[job_of(record), type(fault)] += 1
                most = _GAIN_ATTEMPTS if isinstance(fault, GainFault) else MOST_ATTEMPTS
                if attempts[job_of(record), type(fault)] == most:
                    raise given_up(fault, most)
                queue.appendleft(record)
            if outcome.spoiled:
                record, fault = outcome.spoiled[0]
                self._operator.note(f"taking {record.name(plan.index)} again: {fault}")
            if any(isinstance(fault, GainChange) for _, fault in outcome.spoiled):
                player.configure_again()
        return ()

    def _show(self, plan: Plan) -> None:
        live = self._recorder(plan).live
        self._operator.split(plan.coords, live.trials, live.split)

    def _report(self) -> None:
        if time.monotonic() >= self._saved + _SAVING_SECONDS:
            self._writer.set_planned(self._schedule.planned, self._clock.spent)
            self._saved = time.monotonic()
        self._operator.progress(self._done, self._schedule.planned)


def _visits(plan: Plan, point: Point, inputs: int) -> Iterator[list[Record]]:
    """The records to take in a row, until the point holds so many inputs in one take."""
    take = None
    while take != point.take:
        take, records = point.take, missing(plan, point, inputs)
        if plan.protocol.interleave:
            visits = (list(same) for _, same in itertools.groupby(records, lambda r: r.input))
        else:
            size = _UPLOADS_PER_VISIT * plan.batch
            visits = (list(itertools.islice(records, size)) for _ in itertools.count())
        while take == point.take and (visit := next(visits, None)):
            yield visit


def _same_playback(now: Sampling, then: Sampling) -> bool:
    """But for rounding: a resumed run works its rate out from the stored symbol time."""
    pairs = zip(astuple(replace(now, rate=then.rate)), astuple(then), strict=True)
    return all(math.isclose(a or 0, b or 0, rel_tol=1e-12) for a, b in pairs)
