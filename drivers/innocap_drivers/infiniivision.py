"""Keysight (Agilent) InfiniiVision scopes, 1000 X to 4000 X."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from innocap_drivers.instrument import round_up, steps
from innocap_drivers.scope import HOLDOFF, Preamble, Scope, State, Timebase

_RUNNING = 8
_WORD = 1
_MIDDLE = 32768
_DEPTHS = {r"EDU|X ?2": 50e3, r"X ?11": 500e3, r"X ?12|X ?3\d+A": 1e6, "": 2e6}
"""The points planned on for each series: half its least memory, since channels share it."""


class InfiniiVision(Scope):
    """Its depth follows the timebase, and it thins a record to send fewer points."""

    identity = r"(KEYSIGHT|AGILENT) TECHNOLOGIES,(DSO|MSO|EDU)-?X ?[1-4]\d\d[24]"
    external = True
    scales = (2e-3, 5.0)
    _measured: tuple[Timebase, Timebase] | None = None

    @property
    def inputs(self) -> int:
        return int(re.sub(r"\D", "", self.model)[3])

    def timebases(self, channels: int, span: float) -> list[Timebase]:
        points = next(n for model, n in _DEPTHS.items() if re.search(model, self.model, re.I))
        rate = self.bench.digitiser.rate
        return [
            Timebase(rate, round_up(min(span, points / offered), 3))
            for offered in steps(rate, 500e6)[:1]
        ]

    def read_seconds(self, timebase: Timebase, duration: float) -> float:
        # The whole record is read, however little of it is needed.
        return super().read_seconds(timebase, timebase.span)

    def setup_seconds(self, timebase: Timebase) -> float:
        return super().setup_seconds(timebase) + timebase.span

    def prepare(self, channels: Sequence[int]) -> None:
        self.link.write(":RUN")
        self.put(":TIM:MODE", "MAIN")
        self.put(":TIM:REF", "CENT")
        # Not read back, as segmented memory is an option and may not answer.
        self.link.write(":ACQ:MODE RTIM")
        self.put(":ACQ:TYPE", "HRES")
        for n in range(1, self.inputs + 1):
            self.put(f":CHAN{n}:DISP", int(n in channels))
        for n in channels:
            self.put(f":CHAN{n}:PROB", 1)
            self.put(f":CHAN{n}:IMP", "ONEM")
            self.put(f":CHAN{n}:COUP", "DC")
            self.put(f":CHAN{n}:INV", 0)
            self.put(f":CHAN{n}:BWL", 1)

    def set_trigger(self, channel: int | None, level: float) -> None:
        self.put(":TRIG:MODE", "EDGE")
        self.put(":TRIG:SWE", "NORM")
        self.put(":TRIG:EDGE:SOUR", f"CHAN{channel}" if channel else "EXT")
        self.put(":TRIG:EDGE:SLOP", "POS")
        self.put(":TRIG:EDGE:COUP", "DC")
        self.propose(":TRIG:EDGE:LEV", level)
        self.propose(":TRIG:HOLD", HOLDOFF)

    def set_timebase(self, timebase: Timebase, lead: float) -> Timebase:
        span = self.propose(":TIM:RANG", timebase.span)
        self.propose(":TIM:POS", f"{span / 2 - lead:.9g}")
        if not self._measured or self._measured[0] != timebase:
            self._measured = timebase, self._measure(timebase.rate, span)
        return self._measured[1]

    def _measure(self, rate: float, span: float) -> Timebase:
        """Take one idle record, since only a record tells what rate its points will have."""
        self.arm()
        self.force()
        self.wait(span)
        for points in steps(max(100, rate * span), 10e6):
            self._points = int(points)
            preamble = self.select(self.bench.digitiser.reference)
            if preamble.interval * rate < 1 + 1e-6:
                break
        if not preamble.interval > 0:
            raise self.link.fault("reports a sample interval of 0")
        return Timebase(1 / preamble.interval, preamble.points * preamble.interval)

    def start(self) -> None:
        self.link.write(":STOP")
        self.link.query("*OPC?")
        # Both registers latch until they are read.
        self.link.number(":AER?")
        self.link.number(":TER?")
        self._armed = self._triggered = False
        self.link.write(":SING")

    def state(self) -> State:
        if not int(self.link.number(":OPER:COND?")) & _RUNNING:
            return State.STOPPED
        self._armed = self._armed or bool(self.link.number(":AER?"))
        self._triggered = self._triggered or bool(self.link.number(":TER?"))
        return State.ARMED if self._armed and not self._triggered else State.BUSY

    def force(self) -> None:
        self.link.write(":TRIG:FORC")

    def select(self, channel: int) -> Preamble:
        self.put(":WAV:SOUR", f"CHAN{channel}")
        self.put(":WAV:UNS", 1)
        self.put(":WAV:BYT", "LSBF")
        for command in ("FORM WORD", "POIN:MODE RAW", f"POIN {self._points}"):
            self.link.write(f":WAV:{command}")
        # Some units answer +0 the first time.
        fields = self.link.numbers(":WAV:PRE?", 10, tries=2)
        form, _, points, _, dt, t0, i0, step, volts, centre = fields
        if form != _WORD:
            raise self.link.fault("did not switch to 16-bit data")
        return Preamble(int(points), dt, t0 - i0 * dt, volts + (_MIDDLE - centre) * step, step)

    def read(self, codes: NDArray[np.int16], preamble: Preamble) -> None:
        record = np.empty(preamble.points, "<i2")
        self.read_block(":WAV:DATA?", record)
        if not record[: len(codes)].all():
            raise self.link.fault("sent a record with holes in it")
        np.bitwise_xor(record[: len(codes)], np.int16(-_MIDDLE), out=codes)
