"""Single acquisitions on any scope: the steps that all families share."""

import enum
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from innocap.bench import Capture
from innocap.config.units import spell
from innocap.errors import InstrumentError
from innocap_drivers.instrument import Instrument, round_up, steps

HOLDOFF = 1e-6
"""Seconds of trigger hold-off: as good as none, and within every family's range."""
_LEAD, _TAIL = 0.002, 0.001
"""Recorded before and after a playback, as shares of it; the tail covers the clocks' offset."""
_SPARE = 32
"""Samples added to each of those."""
_SLACK = 0.002
"""The share of a record left unplanned, for the scope's rounding of the trigger's position."""
_GRACE = 1.0
"""Seconds for which a scope may still report its last state."""
_WORTH_SAVING = 0.1
"""Seconds that a faster rate must save on each playback, as it also makes the store larger."""
_SETUP_QUERIES = 50
_PULSE_RATE = 1e6
"""The slowest rate at which a sample is sure to fall on the generator's trigger pulse."""
_PULSE_RANGE, _PULSE_LEVEL = 4.0, 1.0
_SUREST_CODE = 126 * 256
"""Families flag clipping within the top and bottom two values of the high byte."""


class State(enum.Enum):
    STOPPED = enum.auto()
    ARMED = enum.auto()
    """A trigger would be accepted now."""
    BUSY = enum.auto()
    """Filling the record, before or after the trigger."""


@dataclass(frozen=True)
class Timebase:
    """A choice of time settings, with the least that it is sure to give."""

    rate: float
    span: float
    depth: int = 0

    @property
    def seconds(self) -> float:
        """How long the record takes, which can be longer than the screen's `span`."""
        return self.depth / self.rate or self.span


@dataclass(frozen=True)
class Preamble:
    """Sample i is taken at origin + i x interval, and a code means zero + code x step volts."""

    points: int
    interval: float
    origin: float
    zero: float
    step: float


class Scope(Instrument, ABC):
    """An oscilloscope with inputs numbered from 1. Only its screen is trusted not to clip."""

    divisions: ClassVar[int] = 4
    """From the centre of the screen to its top."""
    scales: ClassVar[tuple[float, float]] = (1e-3, 10.0)
    """The least and most volts per division."""
    retiming: ClassVar[float] = math.inf
    """Seconds for `set_timebase` between records; infinite if that is not to be done."""
    read_queries: ClassVar[int] = 10
    """About how many it takes to read one channel, for forecasts."""
    _made: tuple[tuple[float, ...], float] | None = None
    """The ranges and duration that it is known to be set up for."""
    _ranges: tuple[float, ...]

    @property
    @abstractmethod
    def inputs(self) -> int:
        """How many this model has."""

    @property
    @abstractmethod
    def external(self) -> bool:
        """Whether this model has an external trigger input."""

    @abstractmethod
    def timebases(self, channels: int, span: float) -> list[Timebase]:
        """The choices with so many channels on. Where spans are free, the one nearest `span`."""

    @abstractmethod
    def prepare(self, channels: Sequence[int]) -> None:
        """Turn on these channels alone: DC, 1x, with the least noise that it offers."""

    def set_scale(self, channel: int, scale: float) -> float:
        """Set volts per division, with 0 V at mid-screen, and give them as read back."""
        scale = self.propose(f":CHAN{channel}:SCAL", scale)
        self.put(f":CHAN{channel}:OFFS", 0)
        return scale

    @abstractmethod
    def set_trigger(self, channel: int | None, level: float) -> None:
        """Trigger on a rising edge of a channel, or with None of the external input."""

    @abstractmethod
    def set_timebase(self, timebase: Timebase, lead: float) -> Timebase:
        """Start records `lead` seconds before the trigger, and give the timebase as read back."""

    @abstractmethod
    def start(self) -> None:
        """Begin a single acquisition."""

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def force(self) -> None:
        """Trigger now."""

    @abstractmethod
    def select(self, channel: int) -> Preamble:
        """Choose a channel's whole record for reading. Codes are as `read` gives them."""

    @abstractmethod
    def read(self, codes: NDArray[np.int16], preamble: Preamble) -> None:
        """Fill `codes` from the start of the chosen record, signed, with 0 near mid-screen."""

    def setup_seconds(self, timebase: Timebase) -> float:
        """How long a whole `configure` is expected to take."""
        return _SETUP_QUERIES * self.latency

    def read_seconds(self, timebase: Timebase, duration: float) -> float:
        """How long one channel of a playback is expected to take to read."""
        return self.read_queries * self.latency + 2 * duration * timebase.rate / self.speed

    def longest(self, trigger: int | None) -> float:
        """The longest playback, in seconds, that fits a record at the bench's rate."""
        rate = self.bench.digitiser.rate
        spans = [choice.span for choice in self._fast_enough(trigger, math.inf)]
        if not spans:
            raise self.refusal(f"cannot record at {spell(rate, 'S/s')}; lower digitiser.rate")
        return (max(spans) - 2 * _SPARE / rate) / (1 + _LEAD + _TAIL + 2 * _SLACK)

    def expected(self, longest: float, duration: float, trigger: int | None) -> Timebase:
        """What a playback would be recorded with, once set up for `longest`. Sends nothing."""
        choices = self._choices(longest, trigger)
        if not choices:
            raise self._cannot_record(longest)
        return self._shortened(choices[0], duration, trigger)

    def configure(
        self, ranges: Sequence[float], duration: float, trigger: int | None
    ) -> tuple[float, tuple[float, ...]]:
        """Prepare to record `duration` seconds, and give the rate and ranges as read back.

        If only the readout's ranges differ from the last time, only they are sent.
        """
        made, self._made = self._made, None
        # With no pulse to wait for, the level is put above the signal and the trigger forced.
        forced = trigger == self.bench.digitiser.reference
        if made and made[1] == duration and made[0][0] == ranges[0]:
            each = zip(self.bench.channels, ranges, made[0], self._ranges, strict=True)
            self._ranges = tuple(
                reach if volts == before else self._set_range(channel, volts)
                for channel, volts, before, reach in each
            )
        else:
            self.prepare(self._active(trigger))
            self._ranges = tuple(map(self._set_range, self.bench.channels, ranges))
            if trigger is not None and not forced:
                self._set_range(trigger, _PULSE_RANGE)
            level = round_up(0.95 * self._ranges[0], 3) if forced else _PULSE_LEVEL
            self.set_trigger(trigger, level)
            self._set_time(duration, trigger)
        self._made = tuple(ranges), duration
        return self._timebase.rate, self._ranges

    def forget(self) -> None:
        """Have the next `configure` make every setting afresh."""
        self._made = None

    def expect(self, duration: float, trigger: int | None) -> None:
        """Get ready for a playback no longer than configured, on a shorter record if that pays."""
        self._duration = duration
        choice, rate = self._shortened(self._longest, duration, trigger), self._timebase.rate
        if choice == self._choice:
            return
        if choice != self._longest and self._try(choice, duration) and self._timebase.rate == rate:
            return
        if not self._try(self._longest, self._longest_duration) or self._timebase.rate != rate:
            raise self.link.fault("no longer gives the record that it was set to")

    def arm(self) -> None:
        """Return once a trigger would start a new record. The last one also reads as stopped."""
        self.start()
        if not self._reach(State.ARMED, unless=State.STOPPED, due=self._lead):
            raise self.link.fault(
                "did not arm, or triggered before the playback, so its record is stale; "
                "if this repeats, look for noise on the trigger input"
            )

    def wait(self, span: float | None = None) -> None:
        """Return once a record of `span` seconds, just triggered, is complete."""
        if not self._reach(State.STOPPED, unless=State.ARMED, due=span or self._timebase.span):
            digitiser = self.bench.digitiser
            remedy = f"wired to digitiser.trigger ({digitiser.trigger})"
            if digitiser.rate < _PULSE_RATE and digitiser.trigger != "EXT":
                remedy += ", and raise digitiser.rate to 1 MS/s, as the pulse may last only 1 us"
            raise self.link.fault(
                "missed the trigger; if this repeats, check that the generator's trigger output "
                f"is {remedy}"
            )

    def fetch(self) -> Capture:
        """Read the playback from every channel of the stopped scope."""
        scaling = []
        low, high = -_SUREST_CODE, _SUREST_CODE
        for row, channel in enumerate(self.bench.channels):
            preamble = self.select(channel)
            count = self._count(preamble)
            if row == 0:
                codes = np.empty((len(self._ranges), count), "<i2")
            self.read(codes[row], preamble)
            scaling.append((preamble.zero, preamble.step))
            low = max(low, round((-self._ranges[row] - preamble.zero) / preamble.step))
            high = min(high, round((self._ranges[row] - preamble.zero) / preamble.step))
        return Capture(codes, np.array(scaling), (low, high))

    def read_block(self, command: str, into: NDArray[np.generic]) -> None:
        """Read a block that must fill `into`."""
        if (size := self.link.block(command, into.data)) < into.nbytes:
            raise self.link.fault(f"sent a short block, {size:,} of {into.nbytes:,} bytes")

    def _active(self, trigger: int | None) -> list[int]:
        return sorted({*self.bench.channels, trigger or self.bench.digitiser.reference})

    def _fast_enough(self, trigger: int | None, span: float) -> list[Timebase]:
        choices = self.timebases(len(self._active(trigger)), span)
        return [c for c in choices if c.rate >= self.bench.digitiser.rate * (1 - 1e-9)]

    def _margins(self, duration: float) -> tuple[float, float, float]:
        """Seconds read before the trigger and after it, and the least record that holds them."""
        spare = _SPARE / self.bench.digitiser.rate
        lead, end = _LEAD * duration + spare, (1 + _TAIL) * duration + spare
        return lead, end, lead + end + _SLACK * duration

    def _choices(self, duration: float, trigger: int | None) -> list[Timebase]:
        """The timebases that hold a playback, quickest first; of near equals, the slowest rate."""

        def seconds(choice: Timebase) -> float:
            # Each sample is also stored and demodulated, which counts as reading it again.
            reads = 2 * len(self.bench.channels)
            return choice.seconds + reads * self.read_seconds(choice, duration)

        span = self._margins(duration)[2]
        choices = [choice for choice in self._fast_enough(trigger, span) if choice.span >= span]
        good = min(map(seconds, choices), default=0) + _WORTH_SAVING
        return sorted(choices, key=lambda c: (max(seconds(c), good), c.rate, c.span))

    def _shortened(self, longest: Timebase, duration: float, trigger: int | None) -> Timebase:
        """The shortest record at the same rate, if it saves the time to set it and set it back."""
        alike = [
            choice for choice in self._choices(duration, trigger) if choice.rate == longest.rate
        ]
        shortest = min(alike, key=lambda choice: choice.seconds, default=longest)
        return shortest if longest.seconds - shortest.seconds > 2 * self.retiming else longest

    def _set_time(self, duration: float, trigger: int | None) -> None:
        self._duration = self._longest_duration = duration
        for choice in self._choices(duration, trigger):
            if self._try(choice, duration):
                self._longest = choice
                return
        raise self._cannot_record(duration)

    def _try(self, choice: Timebase, duration: float) -> bool:
        """Set a timebase, and give whether it is fast and long enough as read back."""
        self._lead, _, span = self._margins(duration)
        self._choice, self._timebase = choice, self.set_timebase(choice, self._lead)
        rate = self.bench.digitiser.rate
        return min(self._timebase.rate / rate, self._timebase.span / span) > 1 - 1e-6

    def _cannot_record(self, duration: float) -> InstrumentError:
        return self.refusal(
            f"cannot record {spell(duration, 's')} at {spell(self.bench.digitiser.rate, 'S/s')}; "
            "lower digitiser.rate, or use fewer symbols and more inputs"
        )

    def _set_range(self, channel: int, volts: float) -> float:
        least, most = self.scales
        wanted = round_up(max(volts / self.divisions, least), 2)
        # A scope that rounds a fine scale down gets the next coarse one.
        for scale in [wanted, *steps(wanted, most)[:1]] if wanted <= most else []:
            if (reach := self.set_scale(channel, scale) * self.divisions) >= volts * (1 - 1e-9):
                return reach
        raise self.refusal(
            f"cannot show {spell(volts, 'V')} on channel {channel}; its widest range is "
            f"{spell(most * self.divisions, 'V')}. Lower the drive or digitiser.range"
        )

    def _reach(self, goal: State, *, unless: State, due: float) -> bool:
        """Poll for a state that is due in so many seconds. False if it sticks at `unless`."""
        began = time.monotonic()
        while True:
            # Timed before asking, so that a slow reply is never taken for a stuck scope.
            waited = time.monotonic() - began
            if (state := self.state()) is goal:
                return True
            if state is unless and waited > due + min(_GRACE, self.link.timeout):
                return False
            if waited > due + self.link.timeout:
                raise self.link.fault(f"was still busy {self.link.timeout:g} s after it was due")
            time.sleep(min(waited / 4, max(0.002, (due - waited) / 50)))

    def _count(self, preamble: Preamble) -> int:
        """How many samples hold the playback, once the record is seen to be the one set up."""
        if not math.isclose(preamble.interval * self._timebase.rate, 1, rel_tol=1e-5):
            raise self.link.fault(
                f"reports a sample interval of {preamble.interval:g} s, "
                f"where {1 / self._timebase.rate:g} s was set"
            )
        if not preamble.step > 0:
            raise self.link.fault(f"reports {preamble.step:g} volts per code")
        end = preamble.origin + preamble.points * preamble.interval
        if preamble.origin > preamble.interval or end < self._duration:
            raise self.link.fault(
                f"recorded from {preamble.origin:g} to {end:g} s after the trigger, "
                f"and the playback lasts {self._duration:g} s"
            )
        needed = self._margins(self._duration)[1] - preamble.origin
        return min(preamble.points, round(needed / preamble.interval))


def stepped_timebases(depths: Sequence[int], divisions: int, fastest: float) -> list[Timebase]:
    """The choices of a scope whose memory depth and time per division both go in steps.

    Its own ladder of rates may be finer than 1-2-5, but is taken to hold those values.
    """
    spans = [divisions * scale for scale in steps(1e-6, 50)]
    return [
        Timebase(rates[-1], span, depth)
        for depth in depths
        for span in spans
        if depth / span <= fastest and (rates := steps(1, depth / span))
    ]
