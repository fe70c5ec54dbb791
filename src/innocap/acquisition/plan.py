"""Fit each point of a protocol to a bench's instruments: rates, lengths, uploads and peaks."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from innocap.acquisition.experiment import Experiment
from innocap.acquisition.playback import Body, Player, playing_time
from innocap.acquisition.rates import choose_rate, frame_of
from innocap.acquisition.safety import Peaks
from innocap.acquisition.stimulus import Stimulus
from innocap.bench import Bench, Limits, Request, Rig, Settings
from innocap.errors import InputError
from innocap.protocol import KNOB, Protocol
from innocap.signals.filters import lowpass_span
from innocap.signals.readout import check_filter, feature_names
from innocap.signals.sync import Frame
from innocap.store import ReadoutSet, Record, Sampling

_UPLOAD = 1 << 20
"""Trials are packed up to this many samples of either instrument: beyond it, an upload's fixed
cost is already small."""
_CARD_SECONDS = 0.5
"""A card restarts in milliseconds, and a pilot or a retake plays a whole upload, mostly empty."""
_LENGTHS_TRIED = 12
_MAINS, _OFF_MAINS = (50, 60), 0.2
"""In hertz, and the cycles by which a frame should differ from a whole number of them."""
_LONGEST_PAUSE = 0.05
_CONTROLS = (Record("floor"), Record("lead_in", repeat=0), Record("lead_in", repeat=1))


@dataclass(frozen=True)
class Plan:
    """How one point is played."""

    index: int
    coords: dict[str, Any]
    """The swept values, in SI units."""
    protocol: Protocol
    bench: Bench
    """Both have the swept values in place."""
    stimulus: Stimulus
    digitiser_rate: float
    frame: Frame
    batch: int
    """Records in one upload."""

    @property
    def rate(self) -> float:
        """Of the generator."""
        return self.stimulus.rate

    @property
    def peaks(self) -> Peaks:
        return self.stimulus.peaks

    @property
    def knobs(self) -> dict[str, float]:
        return _knobs(self.coords)

    @property
    def layout(self) -> tuple[Frame, float, int]:
        """What the instruments are configured for. Points that share it share a player."""
        return self.frame, self.rate, self.batch

    def player(self, rig: Rig, peaks: Peaks, tags: Iterator[int] | None = None) -> Player:
        return Player(self.bench, rig, self.frame, self.rate, peaks, self.batch, tags)

    def read_back(self, settings: Settings) -> "Plan":
        """This plan at the rates that the instruments report."""
        stimulus = replace(self.stimulus, rate=settings.generator_rate)
        return replace(self, stimulus=stimulus, digitiser_rate=settings.digitiser_rate)

    def records(self, inputs: Iterable[int]) -> Iterator[Record]:
        """What is to be played of these inputs, in order, after the controls."""
        protocol = self.protocol
        yield from _controls(protocol)
        for input, repeat in itertools.product(inputs, range(protocol.trials)):
            for noise_record in range(protocol.noise.records or 1):
                yield Record("trial", input, noise_record, repeat)

    def body(self, record: Record) -> Body:
        return self.stimulus.body(record)

    def trials(self, inputs: int | None = None) -> int:
        """Of so many inputs; by default, of those that the protocol asks for."""
        return (inputs or self.protocol.inputs) * self.protocol.trials_per_input

    @property
    def most_inputs(self) -> int:
        """If the stopping rule never stops the point."""
        from_file = self.stimulus.from_file
        most = max(self.protocol.inputs, self.protocol.stop.max_inputs)
        return most if from_file is None else min(most, len(from_file))

    def visits(self) -> Counter[int]:
        """How many times the loop takes how many records in a row."""
        protocol = self.protocol
        at_first = 1 if protocol.interleave else protocol.inputs
        visits = Counter({protocol.trials_per_input: protocol.inputs - at_first})
        return visits + Counter([self.trials(at_first) + len(_controls(protocol))])

    @property
    def request(self) -> Request:
        """What the rig will be asked for, but for the ranges."""
        samples, peaks = self.frame.samples, self.peaks.at_outputs(self.bench)
        return Request(self.rate, self.batch * samples, samples, peaks, ranges=())

    def stored_bytes(self, inputs: int) -> int:
        """Of so many inputs, before compression, with 16-bit codes."""
        protocol = self.protocol
        codes = len(self.bench.channels) * self.frame.samples * self.digitiser_rate / self.rate
        features = len(readout_set(protocol, self.bench).features)
        record = 2 * codes + 4 * protocol.symbols * features
        records = self.trials(inputs) + len(_controls(protocol))
        return int(records * record + 8 * inputs * protocol.symbols * self.stimulus.drives)

    @property
    def sampling(self) -> Sampling:
        """The timing of the records, if the readout can be taken from them."""
        protocol, rate = self.protocol, self.digitiser_rate
        per_symbol = self.stimulus.samples_per_symbol
        symbol_time = per_symbol / self.rate
        carrier = protocol.drive.cycles / symbol_time or None
        if carrier and protocol.cutoff:
            check_filter(rate, carrier, protocol.cutoff)
        elif protocol.taps > rate * symbol_time:
            raise InputError(
                f"taps = {protocol.taps}, but the digitiser takes only {rate * symbol_time:.3g} "
                "samples in a symbol; raise digitiser.rate or lower taps"
            )
        return Sampling(protocol.symbols, symbol_time, rate, carrier, per_symbol)


def channel_names(bench: Bench) -> tuple[str, ...]:
    return tuple(f"CH{channel}" for channel in bench.channels)


def readout_set(protocol: Protocol, bench: Bench) -> ReadoutSet:
    features = feature_names(channel_names(bench)[1:], protocol.taps, protocol.cutoff)
    return ReadoutSet("default", tuple(features), protocol.taps, protocol.cutoff)


def sweep_peaks(plans: list[Plan]) -> Peaks:
    """The peaks for which the instruments are set, so that no gain changes along a sweep."""
    each = [plan.peaks for plan in plans]
    return Peaks(max(peaks.drive for peaks in each), max(peaks.noise for peaks in each))


def plan_points(
    experiment: Experiment, limits: Limits, begun: Sequence[Sampling] = ()
) -> list[Plan]:
    """A plan for each point, or an error that says what to change.

    The first points keep the rates with which they were `begun`, in a run that is resumed.
    """
    bench, from_file = experiment.bench, experiment.from_file
    plans: list[Plan] = []
    batches: dict[object, int] = {}
    for index, (coords, own) in enumerate(experiment.points):
        turned = _turned(bench, _knobs(coords))
        _check_washout(own)
        if own.drive.offset and limits.lowest:
            raise InputError(
                "these outputs are AC-coupled, so they cannot hold drive.offset; remove it, and "
                "add the bias after them, as a knob"
            )
        then = begun[index] if index < len(begun) else None
        if then and then.samples_per_symbol and then.symbol_time:
            per_symbol, rate = then.samples_per_symbol, then.samples_per_symbol / then.symbol_time
        else:
            per_symbol, rate = choose_rate(own, bench, limits)
        digitiser_rate = rate if limits.shared_clock else bench.digitiser.rate
        frame, room = frame_of(own, bench, limits, per_symbol)
        if 2 * frame.samples <= room:
            frame = _off_the_mains(frame, rate)
        point, drawer = (0, plans[0].protocol) if own.paired and plans else (index, own)
        stimulus = Stimulus(
            own, point, drawer.washout, from_file, per_symbol, rate, len(bench.drives)
        )
        plan = Plan(index, coords, own, turned, stimulus, digitiser_rate, frame, batch=1)
        if plan.layout not in batches:
            batches[plan.layout] = _best_batch(plan, limits, room, then.rate if then else None)
        plans.append(replace(plan, batch=batches[plan.layout]))
    return plans


def _knobs(coords: dict[str, float]) -> dict[str, float]:
    return {key: value for key, value in coords.items() if key.startswith(KNOB)}


def _turned(bench: Bench, knobs: dict[str, float]) -> Bench:
    """The bench at these values of its knobs, as far as it describes them."""
    if bench.circuit:
        return bench.changed(knobs) if knobs else bench
    resistance = (bench.knob_values | knobs).get(f"{KNOB}resistance", math.inf)
    if resistance < bench.network.load_resistance:
        return bench.changed({"network.load_resistance": resistance})
    return bench


def _controls(protocol: Protocol) -> tuple[Record, ...]:
    return _CONTROLS if protocol.controls else ()


def _off_the_mains(frame: Frame, rate: float) -> Frame:
    """The frame, with a pause if the trials of an upload would all meet hum at one phase.

    Such hum would repeat with the input, and pass for C_ip.
    """
    pauses = np.linspace(0, _LONGEST_PAUSE * frame.samples, 64).astype(int)
    cycles = np.outer((frame.samples + pauses) / rate, _MAINS)
    distances = np.abs(cycles - cycles.round()).min(axis=1)
    return replace(frame, pause=int(pauses[distances.clip(max=_OFF_MAINS).argmax()]))


def _best_batch(plan: Plan, limits: Limits, room: int, digitiser_rate: float | None) -> int:
    """Records in an upload: the quickest number that gives a resumed run its `digitiser_rate`."""
    if limits.shared_clock:
        room = min(room, int(_CARD_SECONDS * plan.rate))
    most = max(1, min(room, _UPLOAD) // plan.frame.samples)
    pace = plan.digitiser_rate / plan.rate
    usual = min(most, max(1, int(_UPLOAD / pace / plan.frame.samples)))
    if not (cost := limits.cost):
        return _evened(plan.protocol, usual)

    def merit(batch: int) -> tuple[bool, bool, float]:
        request = replace(plan, batch=batch).request
        rate = cost(request, request.samples).digitiser_rate
        seconds = sum(n * playing_time(cost, request, size) for size, n in plan.visits().items())
        return not math.isclose(rate, digitiser_rate or rate, rel_tol=1e-6), batch > usual, seconds

    sizes = {usual, *np.geomspace(1, most, _LENGTHS_TRIED).round().astype(int).tolist()}
    return min(sorted({_evened(plan.protocol, size) for size in sizes}), key=merit)


def _evened(protocol: Protocol, most: int) -> int:
    """Records in an upload: `most` or fewer, so that a visit's uploads are evenly full."""
    records = protocol.trials_per_input
    if not protocol.interleave:
        records = protocol.inputs * records + len(_controls(protocol))
    return math.ceil(records / math.ceil(records / most))


def _check_washout(protocol: Protocol) -> None:
    if protocol.cutoff:
        needed = math.ceil(lowpass_span(protocol.cutoff) / protocol.drive.symbol_time)
        if protocol.washout < needed:
            raise InputError(
                f"the I/Q filter remembers {needed} symbols, and washout is {protocol.washout}; "
                "raise washout or readout.cutoff"
            )
