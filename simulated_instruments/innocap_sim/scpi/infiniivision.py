"""Keysight InfiniiVision scopes."""

import math
from typing import Any, ClassVar

import numpy as np

from innocap_sim.scpi.instrument import Reply, command
from innocap_sim.scpi.scope import CHANNELS, Scope, Shot, Sweep, step_down
from innocap_sim.scpi.syntax import Rejected, Setting, block, choice, flag, number, to_number

_FORM = "{:+.8E}"
_SCREEN_POINTS = 62_500
_RATES = (1, 1.25, 2, 2.5, 3.125, 4, 5, 6.25)


def _points(text: str) -> int:
    return 10**9 if text.upper() in ("MAX", "MAXIMUM") else max(100, round(to_number(text)))


class InfiniiVision(Scope):
    SETTINGS: ClassVar = {
        "display": flag("CHANnel#:DISPlay"),
        "scale": number("CHANnel#:SCALe", 5.0, form=_FORM),
        "offset": number("CHANnel#:OFFSet", 0.0, form=_FORM),
        "probe": number("CHANnel#:PROBe", 10.0, 0.1, 1e4, _FORM),
        "impedance": choice("CHANnel#:IMPedance", "ONEMeg"),
        "coupling": choice("CHANnel#:COUPling", "DC AC"),
        "invert": flag("CHANnel#:INVert"),
        "bandwidth": flag("CHANnel#:BWLimit"),
        "time_mode": choice("TIMebase:MODE", "MAIN WINDow XY ROLL"),
        "time_range": number("TIMebase:RANGe", 1e-3, 50e-9, 500, _FORM),
        "time_reference": choice("TIMebase:REFerence", "CENTer LEFT RIGHt"),
        "time_position": number("TIMebase:POSition", 0.0, form=_FORM),
        "acquisition": choice("ACQuire:TYPE", "NORMal PEAK AVERage HRESolution"),
        "trigger_mode": choice("TRIGger:MODE", "EDGE"),
        "sweep": choice("TRIGger:SWEep", "AUTO NORMal"),
        "trigger_source": choice("TRIGger[:EDGE]:SOURce", f"{CHANNELS} EXTernal"),
        "trigger_coupling": choice("TRIGger[:EDGE]:COUPling", "DC AC LFReject"),
        "holdoff": number("TRIGger:HOLDoff", 60e-9, 60e-9, 10, _FORM),
        "segments": choice("ACQuire:MODE", "RTIMe SEGMented"),
        "slope": choice("TRIGger[:EDGE]:SLOPe", "POSitive NEGative"),
        "level": number("TRIGger[:EDGE]:LEVel", 0.0, form=_FORM),
        "source": choice("WAVeform:SOURce", CHANNELS),
        "format": choice("WAVeform:FORMat", "BYTE WORD"),
        "unsigned": flag("WAVeform:UNSigned", True),
        "order": choice("WAVeform:BYTeorder", "MSBFirst LSBFirst"),
        "mode": choice("WAVeform:POINts:MODE", "NORMal MAXimum RAW"),
        "points": Setting("WAVeform:POINts", 1000, _points),
    }
    ACTIONS: ClassVar = {"RUN": "run", "STOP": "stop", "SINGle": "single", "TRIGger:FORCe": "force"}
    SCALES = (1e-3, 5.0)
    NOISE = (150e-6, 0.015)

    def reset(self) -> None:
        super().reset()
        self._armed = self._was_armed = False
        self._seen = 0

    def bits(self) -> int:
        return 12 if self.get("acquisition") == "HRES" else 8

    def diverted(self) -> bool:
        return bool(self.get("time_mode") in ("XY", "ROLL") or self.get("segments") == "SEGM")

    def sweep(self) -> Sweep:
        paired = {1, 2} <= set(self.active) or {3, 4} <= set(self.active)
        depth = (2e6 if "X1" in self.model else 4e6) / (2 if paired else 1)
        span = self.get("time_range")
        rate = min(1e9, step_down(depth / span, _RATES))
        before = {"LEFT": 0.1, "CENT": 0.5, "RIGH": 0.9}[self.get("time_reference")]
        return Sweep(round(span * rate), rate, self.get("time_position") - before * span)

    def put(self, name: str, value: Any, n: int = 1) -> None:
        if name == "points" and not self.stopped and _SCREEN_POINTS < value < 10**9:
            raise Rejected(-222, "Data out of range")
        if name == "source":
            super().put("display", True, int(value[4:]))
        super().put(name, value, n)

    def single(self) -> None:
        self._was_armed = False
        super().single()

    def _stride(self, record: Shot) -> int:
        """Fewer points thin the record; they never shorten it."""
        raw = self.stopped and self.get("mode") != "NORM"
        most = self.get("points") if raw else min(self.get("points"), _SCREEN_POINTS)
        return math.ceil(record.sweep.points / most)

    def _width(self) -> int:
        return 16 if self.get("format") == "WORD" else 8

    def _watch_arming(self) -> bool:
        """Whether it is running. The arm register latches when it first becomes ready."""
        phase = self.poll()
        self._armed |= phase == "armed" and not self._was_armed
        self._was_armed |= phase == "armed"
        return phase != "stopped"

    @command("DIGitize")
    def _digitise(self, n: int, text: str) -> None:
        self.run()
        self.stop()
        self.pause(self.get("time_range"))

    @command("AER?")
    def _arm_register(self, n: int, text: str) -> Reply:
        self._watch_arming()
        latched, self._armed = self._armed, False
        return f"{latched:+d}"

    @command("TER?")
    def _trigger_register(self, n: int, text: str) -> Reply:
        latched, self._seen = self.acquisitions > self._seen, self.acquisitions
        return f"{latched:+d}"

    @command("OPERegister:CONDition?")
    def _condition(self, n: int, text: str) -> Reply:
        # Bit 12 says that it is under remote control.
        return f"{4096 + 8 * self._watch_arming():+d}"

    @command("CHANnel#:RANGe")
    def _set_range(self, n: int, text: str) -> None:
        self.put("scale", to_number(text) / 8, n)

    @command("CHANnel#:RANGe?")
    def _range(self, n: int, text: str) -> Reply:
        return _FORM.format(8 * self.get("scale", n))

    @command("TIMebase:SCALe")
    def _set_time_scale(self, n: int, text: str) -> None:
        self.put("time_range", self.SETTINGS["time_range"].parse(str(10 * to_number(text))))

    @command("TIMebase:SCALe?")
    def _time_scale(self, n: int, text: str) -> Reply:
        return _FORM.format(self.get("time_range") / 10)

    @command("ACQuire:SRATe?")
    def _rate(self, n: int, text: str) -> Reply:
        return _FORM.format(self.sweep().rate)

    @command("ACQuire:POINts?")
    def _depth(self, n: int, text: str) -> Reply:
        return f"{self.sweep().points:+d}"

    @command("WAVeform:POINts?")
    def _points_sent(self, n: int, text: str) -> Reply:
        record = self.record()
        return f"{math.ceil(record.sweep.points / self._stride(record)):+d}"

    @command("WAVeform:PREamble?")
    def _preamble(self, n: int, text: str) -> Reply:
        record = self.record()
        if not (seen := record.inputs.get(self.source)) or self.strikes("empty_preamble"):
            return "+0"
        kind = ["NORM", "PEAK", "AVER", "HRES"].index(self.get("acquisition"))
        step = seen.volts_per_code * 2.0 ** (seen.bits - self._width())
        middle = 2 ** (self._width() - 1) * self.get("unsigned")
        return (
            f"{self._width() // 16:+d},{kind:+d},{self._points_sent(n, text)!s},+1,"
            f"{self._stride(record) / record.sweep.rate:+.8E},{record.sweep.start:+.8E},+0,"
            f"{step:+.8E},{seen.centre:+.8E},{middle:+d}"
        )

    @command("WAVeform:DATA?")
    def _data(self, n: int, text: str) -> Reply:
        record = self.record()
        if not (seen := record.inputs.get(self.source)):
            raise Rejected(109, "No Data For Operation")
        codes = record.codes(self.source, 0, record.sweep.points)[:: self._stride(record)]
        # 0 marks a hole, so clipping at the bottom has the next code up.
        words = np.maximum(codes.astype(np.int32) << 16 - seen.bits, -32768 + 256)
        words = (words + 32768 * self.get("unsigned")) >> 16 - self._width()
        order = "<" if self.get("order") == "LSBF" else ">"
        return block(self.spoil(words.astype(f"{order}u{self._width() // 8}")), 8)
