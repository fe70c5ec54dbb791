"""Rigol DHO800, DHO900 and DS1000Z scopes, which share a dialect."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from innocap_drivers.instrument import steps
from innocap_drivers.scope import HOLDOFF, Preamble, Scope, State, Timebase, stepped_timebases

_STATES = {"STOP": State.STOPPED, "WAIT": State.ARMED}
_FORMATS = {"BYTE": 0, "WORD": 1}
_RAW = 2
_DHO_DIVISIONS = {
    **dict.fromkeys(steps(200, 100e3), 10.0),
    **dict.fromkeys([250e3, 500e3, 2.5e6], 20.0),
    **dict.fromkeys([125e3, 1.25e6, 6.25e6, 12.5e6, 31.25e6, 62.5e6], 16.0),
    156.25e6: 12.8,
}
"""A DHO's rates, and how many divisions a record spans at each."""


class _Rigol(Scope):
    """`*OPC?` is never used: some firmware always answers 0."""

    latency = 0.024
    read_queries = 3
    retiming = 5 * latency
    acquisition: ClassVar[str]
    format: ClassVar[str]
    middle: ClassVar[int]
    """The unsigned code at mid-screen."""

    @property
    def external(self) -> bool:
        return self.inputs == 2

    @abstractmethod
    def depths(self, channels: int) -> list[int]: ...

    @abstractmethod
    def divisions_in(self, timebase: Timebase) -> float:
        """How many divisions its span is."""

    def prepare(self, channels: Sequence[int]) -> None:
        self._run()
        self.put(":TIM:MODE", "MAIN")
        self.put(":ACQ:TYPE", self.acquisition)
        for n in range(1, self.inputs + 1):
            self.put(f":CHAN{n}:DISP", int(n in channels))
        for n in channels:
            self.put(f":CHAN{n}:PROB", 1)
            self.put(f":CHAN{n}:COUP", "DC")
            self.put(f":CHAN{n}:INV", 0)
            self.put(f":CHAN{n}:BWL", "20M")
            self.put(f":CHAN{n}:VERN", 1)

    def set_trigger(self, channel: int | None, level: float) -> None:
        self.put(":TRIG:MODE", "EDGE")
        self.put(":TRIG:EDGE:SOUR", f"CHAN{channel}" if channel else "EXT")
        self.put(":TRIG:EDGE:SLOP", "POS")
        self.propose(":TRIG:EDGE:LEV", level)
        self.propose(":TRIG:HOLD", HOLDOFF)
        if channel:
            self.put(":TRIG:COUP", "DC")

    def set_timebase(self, timebase: Timebase, lead: float) -> Timebase:
        self._run()
        self.propose(":TIM:MAIN:SCAL", f"{timebase.span / self.divisions_in(timebase):.3g}")
        self.put(":ACQ:MDEP", timebase.depth)
        self._depth = timebase.depth
        rate = self.ask(":ACQ:SRAT")
        # The record can be wider than the screen, and the offset is that of its centre.
        span = timebase.depth / rate
        self.propose(":TIM:MAIN:OFFS", f"{span / 2 - lead:.9g}")
        return Timebase(rate, span, timebase.depth)

    def start(self) -> None:
        self.link.write(":SING")

    def state(self) -> State:
        return _STATES.get(self.link.query(":TRIG:STAT?"), State.BUSY)

    def force(self) -> None:
        self.link.write(":TFOR")

    def select(self, channel: int) -> Preamble:
        self.put(":WAV:SOUR", f"CHAN{channel}")
        # Passing through NORM makes it notice a new depth.
        for command in ("MODE NORM", "MODE RAW", f"FORM {self.format}", "STAR 1"):
            self.link.write(f":WAV:{command}")
        form, mode, _, _, dt, t0, i0, step, shift, centre = self.link.numbers(":WAV:PRE?", 10)
        if (form, mode) != (_FORMATS[self.format], _RAW):
            raise self.link.fault("did not switch to its raw record")
        # The preamble's count is not the record's length, and its origin of volts is in codes.
        zero = (self.middle - shift - centre) * step
        return Preamble(self._depth, dt, t0 - i0 * dt, zero, step)

    def _run(self) -> None:
        """A stopped scope ignores a new depth and clamps a new timebase."""
        self.put(":TRIG:SWE", "AUTO")
        self.link.write(":RUN")

    def _read_window(self, first: int, into: NDArray[np.generic]) -> None:
        self.link.write(f":WAV:STAR {first + 1}")
        self.link.write(f":WAV:STOP {first + len(into)}")
        self.read_block(":WAV:DATA?", into)


class RigolDho(_Rigol):
    identity = r"RIGOL TECHNOLOGIES,DHO[89]\d[24]S?,"
    speed = 7e6
    acquisition = "NORM"
    format = "WORD"
    middle = 32768

    @property
    def inputs(self) -> int:
        return int(self.model[5])

    def depths(self, channels: int) -> list[int]:
        deepest = (25, 10) if self.model[3] == "9" else (10, 5)
        millions = [m for m in (1, 5, 10, 25) if m <= deepest[channels > 2]]
        return [1_000, 10_000, 100_000, *(m * 1_000_000 for m in millions)]

    def divisions_in(self, timebase: Timebase) -> float:
        return _DHO_DIVISIONS[timebase.rate]

    def timebases(self, channels: int, span: float) -> list[Timebase]:
        depths = self.depths(channels)
        return [Timebase(rate, depth / rate, depth) for depth in depths for rate in _DHO_DIVISIONS]

    def prepare(self, channels: Sequence[int]) -> None:
        # Waveform recording disables single records. From 50 ms a division it would roll, and
        # then it names that as its mode.
        self.put(":REC:WREC:ENAB", 0)
        self.put(":TIM:ROLL", 0)
        super().prepare(channels)
        # Depths of 5 M and 25 M need scales between the knob's steps.
        self.put(":TIM:VERN", 1)

    def read(self, codes: NDArray[np.int16], preamble: Preamble) -> None:
        self._read_window(0, codes)
        codes ^= np.int16(-self.middle)


class RigolDs1000z(_Rigol):
    identity = r"RIGOL TECHNOLOGIES,(DS|MSO)1\d\d4Z(-S)?( Plus)?,"
    inputs = 4
    speed = 1.7e6
    acquisition = "HRES"
    format = "BYTE"
    middle = 127
    _ACROSS = 12
    _PIECE = 250_000

    def depths(self, channels: int) -> list[int]:
        # The 24 M setting is an option on older units.
        return [12_000 * 10**k // (2 if channels == 2 else 4) for k in range(4)]

    def divisions_in(self, timebase: Timebase) -> float:
        return self._ACROSS

    def timebases(self, channels: int, span: float) -> list[Timebase]:
        return stepped_timebases(self.depths(channels), self._ACROSS, 250e6)

    def prepare(self, channels: Sequence[int]) -> None:
        # Not read back, as waveform recording is an option and may not answer.
        self.link.write(":FUNC:WREC:ENAB 0")
        super().prepare(channels)

    def read_seconds(self, timebase: Timebase, duration: float) -> float:
        points = duration * timebase.rate
        return (self.read_queries + points // self._PIECE) * self.latency + points / self.speed

    def read(self, codes: NDArray[np.int16], preamble: Preamble) -> None:
        unsigned = np.empty(len(codes), np.uint8)
        for first in range(0, len(codes), self._PIECE):
            self._read_window(first, unsigned[first : first + self._PIECE])
        np.subtract(unsigned, self.middle, out=codes, dtype=np.int16)
