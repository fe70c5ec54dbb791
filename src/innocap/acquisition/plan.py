"""Fit each point of a protocol to a bench's instruments: rates, lengths, uploads and peaks."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

from innocap.acquisition.playback import Body, Player, longest_upload
from innocap.acquisition.safety import Peaks
from innocap.acquisition.stimulus import Stimulus, file_symbols
from innocap.bench import Bench, Limits, Rig, Settings
from innocap.config.units import spell
from innocap.errors import InputError
from innocap.protocol import KNOB, LEAST_SYMBOLS, Protocol
from innocap.signals.filters import lowpass_span
from innocap.signals.readout import check_filter, feature_names
from innocap.signals.sync import Frame
from innocap.store import ReadoutSet, Record, Sampling

_UPLOAD = 1 << 20
"""Trials are packed up to this many samples: beyond it, an upload's fixed cost is already small."""
_CARD_SECONDS = 0.5
"""A card restarts in milliseconds, and a pilot or a retake plays a whole upload, mostly empty."""
_LEAST_PER_CYCLE = 8
_TIMEBASE = 20e6
"""Divides the timebases of DAQ cards, so that they play its fractions exactly."""
_CONTROLS = (Record("floor"), Record("lead_in", repeat=0), Record("lead_in", repeat=1))


@dataclass(frozen=True)
class Plan:
    """How one point is played."""

    index: int
    coords: dict[str, float]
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

    @property
    def uploads(self) -> int:
        """With no pilot and no retakes."""
        visit, controls = _trials_per_visit(self.protocol), len(_controls(self.protocol))
        later_visits = self.trials() // visit - 1
        first = math.ceil((visit + controls) / self.batch)
        return first + later_visits * math.ceil(visit / self.batch)

    @property
    def upload_seconds(self) -> float:
        return self.batch * self.frame.samples / self.rate

    @property
    def disk(self) -> int:
        """Bytes in the store before compression, with 16-bit codes."""
        protocol = self.protocol
        codes = len(self.bench.channels) * self.frame.samples * self.digitiser_rate / self.rate
        features = len(readout_set(protocol, self.bench).features)
        record = 2 * codes + 4 * protocol.symbols * features
        records = self.trials() + len(_controls(protocol))
        return int(records * record + 8 * protocol.inputs * protocol.symbols)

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


def coordinates(protocol: Protocol, bench: Bench) -> list[dict[str, float]]:
    """Each point's swept values in SI units."""

    def number(key: str, value: object) -> float:
        if not key.startswith(KNOB):
            value = reduce(getattr, key.split("."), protocol.at({key: value}))
        elif bench.circuit:
            value = reduce(getattr, key.split("."), bench.changed({key: value}))
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise InputError(f"sweep: {key} takes plain numbers, not {value!r}")
        return float(value)

    axes = {key: [number(key, value) for value in values] for key, values in protocol.sweep.items()}
    return protocol.model_copy(update={"sweep": axes}).grid()


def make_plans(protocol: Protocol, bench: Bench, limits: Limits) -> list[Plan]:
    """A plan for each point, or an error that says what to change."""
    from_file, plans = file_symbols(protocol), []
    for index, coords in enumerate(coordinates(protocol, bench)):
        own, turned = protocol.at(coords), _turned(bench, _knobs(coords))
        _check_washout(own)
        per_symbol = _samples_per_symbol(own, bench, limits)
        rate = per_symbol / own.drive.symbol_time
        digitiser_rate = rate if limits.shared_clock else bench.digitiser.rate
        frame, room = _frame(own, bench, limits, per_symbol)
        if limits.shared_clock:
            room = min(room, int(_CARD_SECONDS * rate))
        batch = _batch(own, max(1, min(room, _UPLOAD) // frame.samples))
        stimulus = Stimulus(own, index, from_file, per_symbol, rate)
        plans.append(Plan(index, coords, own, turned, stimulus, digitiser_rate, frame, batch))
    return plans


def _knobs(coords: dict[str, float]) -> dict[str, float]:
    return {key: value for key, value in coords.items() if key.startswith(KNOB)}


def _turned(bench: Bench, knobs: dict[str, float]) -> Bench:
    """The bench at these values of its knobs, as far as it describes them."""
    if knobs and bench.circuit:
        return bench.changed(knobs)
    resistance = knobs.get(f"{KNOB}resistance", math.inf)
    if resistance < bench.network.load_resistance:
        return bench.changed({"network.load_resistance": resistance})
    return bench


def _controls(protocol: Protocol) -> tuple[Record, ...]:
    return _CONTROLS if protocol.controls else ()


def _trials_per_visit(protocol: Protocol) -> int:
    """Trials taken at a point before turning to the next."""
    return protocol.trials_per_input * (1 if protocol.interleave else protocol.inputs)


def _batch(protocol: Protocol, most: int) -> int:
    """Records in an upload: `most` or fewer, so that a visit's uploads are evenly full."""
    if protocol.interleave or protocol.stop.half_width:
        records = protocol.trials_per_input
    else:
        records = _trials_per_visit(protocol) + len(_controls(protocol))
    return math.ceil(records / math.ceil(records / most))


def _frame(protocol: Protocol, bench: Bench, limits: Limits, per_symbol: int) -> tuple[Frame, int]:
    """The frame and the longest upload, at so many generator samples to a symbol."""
    time = protocol.drive.symbol_time
    pace = 1.0 if limits.shared_clock else bench.digitiser.rate * time / per_symbol
    silence = protocol.washout * per_symbol
    body = silence + protocol.symbols * per_symbol
    frame = Frame(silence, body, tick=max(1, 1 / pace), washout=silence)
    return frame, longest_upload(limits, pace)


def _samples_per_symbol(protocol: Protocol, bench: Bench, limits: Limits) -> int:
    """Of the fastest playback that fits the instruments and suits their clocks."""
    time, values = protocol.drive.symbol_time, protocol.noise_per_symbol

    def too_long(hold: int) -> bool:
        frame, room = _frame(protocol, bench, limits, hold * values)
        return frame.samples > room

    holds = _holds(protocol, min(bench.generator.rate, limits.rate))
    fitting = holds[: bisect.bisect(holds, False, key=too_long)]
    if not fitting:
        raise _does_not_fit(protocol, bench, limits, holds[0] * values)
    faster_half = fitting[(len(fitting) - 1) // 2 :]
    suited = (hold for hold in reversed(faster_half) if _suits_clock(hold, values / time, limits))
    return next(suited, fitting[-1]) * values


def _does_not_fit(protocol: Protocol, bench: Bench, limits: Limits, per_symbol: int) -> InputError:
    frame, room = _frame(protocol, bench, limits, per_symbol)
    rate = per_symbol / protocol.drive.symbol_time
    fit = protocol.symbols - math.ceil((frame.samples - room) / per_symbol)
    where = "generator" if room == limits.samples else "digitiser"
    remedy = f"lower symbols to {fit} and raise inputs" if fit >= LEAST_SYMBOLS else "lower washout"
    if where == "digitiser":
        remedy += ", or lower digitiser.rate"
    return InputError(
        f"one trial lasts {spell(frame.samples / rate, 's')}, and the {where}'s memory holds "
        f"{spell(room / rate, 's')}; {remedy}"
    )


def _check_washout(protocol: Protocol) -> None:
    if protocol.cutoff:
        needed = math.ceil(lowpass_span(protocol.cutoff) / protocol.drive.symbol_time)
        if protocol.washout < needed:
            raise InputError(
                f"the I/Q filter remembers {needed} symbols, and washout is {protocol.washout}; "
                "raise washout or readout.cutoff"
            )


def _holds(protocol: Protocol, fastest: float) -> range:
    """The numbers of generator samples for which a noise value could be held."""
    values = protocol.noise_per_symbol
    noise_rate = values / protocol.drive.symbol_time
    least = math.ceil(max(1, _LEAST_PER_CYCLE * protocol.drive.cycles / values))
    most = int(fastest / noise_rate * (1 + 1e-9))
    if most < least:
        raise InputError(
            f"the carrier and noise.rate need {spell(least * noise_rate, 'S/s')}, and the "
            f"generator plays {spell(fastest, 'S/s')} at most; raise generator.rate if the "
            "instrument allows, or lower noise.rate or drive.carrier"
        )
    return range(least, most + 1)


def _suits_clock(hold: int, noise_rate: float, limits: Limits) -> bool:
    if limits.shared_clock:
        ticks = _TIMEBASE / (hold * noise_rate)
        return math.isclose(ticks, round(ticks))
    # A free-running digitiser times a staircase only to the spacing of the phases at which it
    # samples a step. Its rates are made of twos and fives, so other factors spread those phases.
    return hold > 1 and math.gcd(hold, 10) == 1
