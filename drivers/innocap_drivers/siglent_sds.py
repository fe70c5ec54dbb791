"""Siglent SDS800X HD scopes."""

import math
import struct
import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from innocap_drivers.scope import Preamble, Scope, State, Timebase, stepped_timebases

_STATES = {"STOP": State.STOPPED, "FSTOP": State.STOPPED, "READY": State.ARMED}
_DEPTHS = {10_000: "10k", 100_000: "100k", 1_000_000: "1M", 10_000_000: "10M"}
_ACROSS = 10
_SETTLING = 0.5
"""Seconds after a new time scale in which commands can be lost and readings stale."""
_SETTLING_TRIES = 30
_PREAMBLE = struct.Struct("<156x fff 8x f d 140x f 14x")
"""Volts per division, offset, codes per division, interval, delay and probe."""


class SiglentSds(Scope):
    """It has no error queue to rely on; reading each setting back also paces the commands."""

    identity = r"Siglent Technologies,SDS8\d[24]X HD,"
    external = False
    retiming = _SETTLING + 0.1

    @property
    def inputs(self) -> int:
        return int(self.model[5])

    def timebases(self, channels: int, span: float) -> list[Timebase]:
        return stepped_timebases(list(_DEPTHS), _ACROSS, 500e6)

    def setup_seconds(self, timebase: Timebase) -> float:
        return super().setup_seconds(timebase) + self.retiming

    def prepare(self, channels: Sequence[int]) -> None:
        self._run()
        self.put(":ACQ:SEQ", "OFF")
        self.put(":ACQ:TYPE", "NORM")
        self.put(":ACQ:MMAN", "FMD")
        for n in range(1, self.inputs + 1):
            self.put(f":CHAN{n}:SWIT", "ON" if n in channels else "OFF")
        for n in channels:
            self.put(f":CHAN{n}:PROB", "VAL,1", reads=1)
            self.put(f":CHAN{n}:COUP", "DC")
            self.put(f":CHAN{n}:INV", "OFF")
            self.put(f":CHAN{n}:BWL", "20M")

    def set_trigger(self, channel: int | None, level: float) -> None:
        self.put(":TRIG:TYPE", "EDGE")
        self.put(":TRIG:EDGE:SOUR", f"C{channel}")
        self.put(":TRIG:EDGE:SLOP", "RIS")
        self.put(":TRIG:EDGE:COUP", "DC")
        self.put(":TRIG:EDGE:HOLD", "OFF")
        self.propose(":TRIG:EDGE:LEV", level)

    def set_timebase(self, timebase: Timebase, lead: float) -> Timebase:
        """What follows a new scale is sent until it reads back, and the rate is then steady."""
        self._run()
        scale, depth = float(f"{timebase.span / _ACROSS:.3g}"), _DEPTHS[timebase.depth]
        delay, rates = timebase.span / 2 - lead, []
        for _ in range(_SETTLING_TRIES):
            if not math.isclose(self.ask(":TIM:SCAL"), scale, rel_tol=1e-3):
                self.link.write(f":TIM:SCAL {scale}")
            # A slow scale may have started it rolling.
            elif (
                self.takes(":ACQ:MODE", "YT")
                and self.takes(":ACQ:MDEP", depth)
                and math.isclose(self.propose(":TIM:DEL", f"{delay:.9g}"), delay, rel_tol=0.01)
            ):
                rates.append(self.ask(":ACQ:SRAT"))
                # A stale rate is steady too, so an unexpected one must last for longer.
                agreeing = 2 if rates[-1] == timebase.rate else 12
                if rates[-agreeing:] == rates[-1:] * agreeing:
                    self._span = _ACROSS * scale
                    return Timebase(rates[-1], self._span, timebase.depth)
            time.sleep(_SETTLING / 10)
        raise self.refusal(
            f"does not take {scale:g} s a division with a depth of {depth} and a delay of "
            f"{delay:.3g} s; restore its default set-up and try again"
        )

    def _run(self) -> None:
        """It takes a depth only while running in AUTO, and with fixed-depth memory management."""
        self.put(":TRIG:MODE", "AUTO")
        self.link.write(":TRIG:RUN")

    def start(self) -> None:
        self.link.write(":TRIG:MODE SING")

    def state(self) -> State:
        return _STATES.get(self.link.query(":TRIG:STAT?").upper(), State.BUSY)

    def force(self) -> None:
        self.link.write(":TRIG:MODE FTRIG")

    def select(self, channel: int) -> Preamble:
        self.put(":WAV:SOUR", f"C{channel}")
        self.put(":WAV:WIDT", "WORD")
        self.put(":WAV:BYT", "LSB")
        self.put(":WAV:INT", 1)
        self.put(":WAV:STAR", 0)
        fields = np.empty(_PREAMBLE.size, np.uint8)
        self.read_block(":WAV:PRE?", fields)
        scale, offset, codes, interval, delay, probe = _PREAMBLE.unpack(fields.data)
        step = probe * scale / codes if codes else 0.0
        points = int(self.ask(":ACQ:POIN"))
        return Preamble(points, interval, delay - self._span / 2, -probe * offset, step)

    def read(self, codes: NDArray[np.int16], preamble: Preamble) -> None:
        most = int(self.link.number(":WAV:MAXP?"))
        done = 0
        # A piece can be shorter than promised, so the next starts where it really ended.
        while done < len(codes):
            self.put(":WAV:STAR", done)
            self.link.write(f":WAV:POIN {min(most, len(codes) - done)}")
            size = self.link.block(":WAV:DATA?", codes[done:].data, trailer=2)
            if size % 2:
                raise self.link.fault("sent half of a sample")
            done += size // 2
        self.link.write(":WAV:STAR 0")
