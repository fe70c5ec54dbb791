"""Tektronix 2, 4, 5 and 6 Series MSO scopes."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from innocap_drivers.instrument import steps
from innocap_drivers.scope import HOLDOFF, Preamble, Scope, State, Timebase

_STATES = {"SAV": State.STOPPED, "REA": State.ARMED}
"""By their short forms. ARMED is not among them: it means that the record is still filling."""
_RATES = 1, 1.25, 2.5, 5
_BANDWIDTH = 20e6
_DEPTHS = 1_000, 10_000_000


class TektronixMso(Scope):
    """`*OPC?` is never used: it waits for the acquisition, which waits for the generator."""

    identity = r"TEKTRONIX,MSO[2456][2468]B?(LP)?,"
    divisions = 5
    retiming = 0.05

    @property
    def inputs(self) -> int:
        return int(self.model[4])

    @property
    def external(self) -> bool:
        return self.model.upper() not in ("MSO54", "MSO56", "MSO58")

    def timebases(self, channels: int, span: float) -> list[Timebase]:
        least, most = _DEPTHS
        choices = []
        for rate in steps(self.bench.digitiser.rate, 1e9, _RATES)[:3]:
            depth = max(least, math.ceil(min(rate * span + 1, most)))
            choices.append(Timebase(rate, depth / rate, depth))
        return choices

    def prepare(self, channels: Sequence[int]) -> None:
        self.put("HEAD", 0)
        self.link.write("ACQ:STATE 0")
        if self.model[3] != "2":
            self.put("HOR:FAST:STATE", 0)
        self.put("ACQ:MOD", "HIR")
        self.put("ACQ:STOPA", "SEQ")
        self.put("HOR:MODE", "MAN")
        # With delay on, the trigger stays in the middle of the record.
        self.put("HOR:DEL:MOD", 0)
        for n in range(1, self.inputs + 1):
            self.put(f"DISP:WAVEV1:CH{n}:STATE", int(n in channels))
        for n in channels:
            if self.model[3] != "2":
                self.put(f"CH{n}:TER", 1e6)
            self.put(f"CH{n}:PROBEF:EXTA", 1)
            self.put(f"CH{n}:COUP", "DC")
            self.put(f"CH{n}:INV", 0)
            # It reports the bandwidth achieved, which high-resolution mode may have narrowed.
            if (found := self.propose(f"CH{n}:BAN", _BANDWIDTH)) > 1.25 * _BANDWIDTH:
                raise self.refusal(f"keeps {found:g} Hz of bandwidth on channel {n}")
            self.put(f"CH{n}:POS", 0)

    def set_scale(self, channel: int, scale: float) -> float:
        scale = self.propose(f"CH{channel}:SCA", scale)
        self.put(f"CH{channel}:OFFS", 0)
        return scale

    def set_trigger(self, channel: int | None, level: float) -> None:
        self.put("TRIG:A:TYP", "EDGE")
        self.put("TRIG:A:MOD", "NORM")
        self.put("TRIG:A:EDGE:SOU", f"CH{channel}" if channel else "AUX")
        self.put("TRIG:A:EDGE:SLO", "RISE")
        self.put("TRIG:A:EDGE:COUP", "DC")
        self.propose("TRIG:A:HOLD:TIM", HOLDOFF)
        self.propose(f"TRIG:A:LEV:CH{channel}" if channel else "TRIG:AUXL", level)

    def set_timebase(self, timebase: Timebase, lead: float) -> Timebase:
        self.link.write(f"HOR:MODE:SAMPLER {timebase.rate}")
        depth = int(self.propose("HOR:MODE:RECO", timebase.depth))
        rate = self.ask("HOR:MODE:SAMPLER")
        self.propose("HOR:POS", f"{100 * lead * rate / depth:.9g}")
        return Timebase(rate, depth / rate, depth)

    def start(self) -> None:
        self.link.write("ACQ:STATE 0")
        self.link.write("ACQ:STATE 1")

    def state(self) -> State:
        return _STATES.get(self.link.query("TRIG:STATE?")[:3], State.BUSY)

    def force(self) -> None:
        self.link.write("TRIG FORC")

    def select(self, channel: int) -> Preamble:
        self.put("DAT:SOU", f"CH{channel}")
        self.put("DAT:ENC", "SRI")
        self.put("DAT:WID", 2)
        self.put("DAT:STAR", 1)
        # By name, since the fields of the whole preamble differ between models.
        dt, t0, i0, step, centre, volts = (
            self.link.number(f"WFMO:{name}?")
            for name in ("XIN", "XZE", "PT_O", "YMU", "YOF", "YZE")
        )
        return Preamble(int(self.ask("HOR:RECO")), dt, t0 - i0 * dt, volts - centre * step, step)

    def read(self, codes: NDArray[np.int16], preamble: Preamble) -> None:
        # The window keeps its old end when the record grows.
        self.link.write(f"DAT:STOP {len(codes)}")
        self.read_block("CURV?", codes)
