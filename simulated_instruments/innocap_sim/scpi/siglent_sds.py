"""Siglent SDS800X HD scopes."""

import struct
from typing import Any, ClassVar

import numpy as np

from innocap_sim.scpi.instrument import Reply, command
from innocap_sim.scpi.scope import Scope, Sweep, step_down
from innocap_sim.scpi.syntax import Setting, block, choice, count, flag, number, to_number

_FORM = "{:.2E}"
_ON_OFF = "OFF ON"
_STATUS = {"running": "Auto", "filling": "Arm", "armed": "Ready", "triggered": "Trig'd"}
_DEPTHS = {"10K": 10**4, "100K": 10**5, "1M": 10**6, "10M": 10**7}
_PROMISED, _SENT = 5_000_000, 2_500_000
"""Points in a piece: what `MAXPoint?` says, and the most that ever come."""
_SETTLING = 0.5
"""Seconds that a new time scale takes, on an SDS824X HD."""


def _probe(text: str) -> float:
    return max(1e-6, to_number(text.partition(",")[2])) if "," in text else 1.0


class SiglentSds(Scope):
    SETTINGS: ClassVar = {
        "display": flag("CHANnel#:SWITch", words=_ON_OFF),
        "scale": number("CHANnel#:SCALe", 1.0, form=_FORM),
        "offset": number("CHANnel#:OFFSet", 0.0, form=_FORM),
        "probe": Setting("CHANnel#:PROBe", 1.0, _probe, _FORM.format),
        "coupling": choice("CHANnel#:COUPling", "DC AC GND"),
        "invert": flag("CHANnel#:INVert", words=_ON_OFF),
        "bandwidth": choice("CHANnel#:BWLimit", "FULL 20M"),
        "time_scale": number("TIMebase:SCALe", 1e-6, 1e-9, 1000, _FORM),
        "delay": number("TIMebase:DELay", 0.0, form=_FORM),
        "acquisition": choice("ACQuire:TYPE", "NORMal PEAK"),
        "management": choice("ACQuire:MMANagement", "AUTO FMDepth"),
        "time_mode": choice("ACQuire:MODE", "YT XY ROLL"),
        "sequence": flag("ACQuire:SEQuence", words=_ON_OFF),
        "depth": choice("ACQuire:MDEPth", "10M 10K 100K 1M"),
        "sweep": choice("TRIGger:MODE", "AUTO NORMal SINGle FTRIG"),
        "trigger_type": choice("TRIGger:TYPE", "EDGE"),
        "trigger_source": choice("TRIGger:EDGE:SOURce", "C1 C2 C3 C4"),
        "trigger_coupling": choice("TRIGger:EDGE:COUPling", "DC AC LFREJect HFREJect"),
        "holdoff": choice("TRIGger:EDGE:HOLDoff", "OFF EVENts TIME"),
        "slope": choice("TRIGger:EDGE:SLOPe", "RISing FALLing"),
        "level": number("TRIGger:EDGE:LEVel", 0.0, form=_FORM),
        "source": choice("WAVeform:SOURce", "C1 C2 C3 C4"),
        "width": choice("WAVeform:WIDTh", "BYTE WORD"),
        "order": choice("WAVeform:BYTeorder", "LSB MSB"),
        "stride": count("WAVeform:INTerval", 1),
        "first": count("WAVeform:STARt", 0, low=0),
        "points": count("WAVeform:POINt", 0, low=0),
    }
    ACTIONS: ClassVar = {"TRIGger:STOP": "stop"}
    BITS = 12
    CODES_PER_DIVISION = 7680 / 16
    NOISE = (50e-6, 0.003)
    OFFSET_SIGN = -1
    SCALES = (500e-6, 10.0)
    rolls_by_itself = True
    """Whether a time scale of 50 ms or slower starts it rolling."""
    preamble_shrinks = False
    """Whether the preamble cuts the next read to 2,000 points, as one client reports."""

    def reset(self) -> None:
        super().reset()
        self._seen = 0
        self.piece = _SENT
        self._old_rate, self._settled_at, self._unsettled_messages = 0.0, 0.0, 0

    def diverted(self) -> bool:
        return bool(self.get("time_mode") != "YT" or self.get("sequence"))

    def holdoff(self) -> float:
        return 0.0 if self.get("holdoff") == "OFF" else 1.0

    def _settling(self) -> bool:
        """However fast the bench runs, a new time scale outlasts the next few messages."""
        self._unsettled_messages -= 1
        return self._unsettled_messages >= 0 or self.world.now < self._settled_at

    def show(self, name: str, n: int) -> str:
        return self.SETTINGS[name].verbose(self.get(name, n)).replace("0K", "0k")

    def sweep(self) -> Sweep:
        screen = 10 * self.get("time_scale")
        fastest = 2e9 / (1, 1, 2, 4, 4)[len(self.active)]
        rate = min(fastest, step_down(_DEPTHS[self.get("depth")] / screen))
        return Sweep(round(rate * screen), rate, self.get("delay") - screen / 2)

    def put(self, name: str, value: Any, n: int = 1) -> None:
        if name in ("depth", "delay", "time_mode") and self._settling():
            return
        takes_depth = self.get("management") == "FMD" and self.get("sweep") == "AUTO"
        if name == "depth" and (self.stopped or not takes_depth):
            return
        if name == "width" and self.strikes("lost_command"):
            return
        if name == "time_scale" and (value := step_down(value)) != self.get(name):
            self._old_rate, self._unsettled_messages = self.sweep().rate, 4
            self._settled_at = self.world.now + self.world.spend(_SETTLING)
            if self.rolls_by_itself and value >= 0.05:
                super().put("time_mode", "ROLL")
        super().put(name, value, n)
        if name == "sweep":
            {"SING": self.single, "FTRIG": self.force}.get(value, self.run)()

    @command("TRIGger:RUN")
    def _run(self, n: int, text: str) -> None:
        self.put("sweep", self.get("sweep"))

    @command("TRIGger:STATus?")
    def _status(self, n: int, text: str) -> Reply:
        return _STATUS.get(self.poll(), "FStop" if self.get("sweep") == "FTRIG" else "Stop")

    @command("INR?")
    def _new_record(self, n: int, text: str) -> Reply:
        self.poll()
        new = self.stopped and self.acquisitions > self._seen
        self._seen = self.acquisitions if new else self._seen
        return f"INR {8193 * new}"

    @command("SYSTem:ERRor?")
    def _next_error(self, n: int, text: str) -> None:
        """Undocumented, and never answered."""

    @command("ACQuire:SRATe?")
    def _rate(self, n: int, text: str) -> Reply:
        return _FORM.format(self._old_rate if self._settling() else self.sweep().rate)

    @command("ACQuire:POINts?")
    def _depth(self, n: int, text: str) -> Reply:
        return _FORM.format(self.sweep().points)

    @command("WAVeform:MAXPoint?")
    def _most_points(self, n: int, text: str) -> Reply:
        return str(_PROMISED)

    @command("WAVeform:PREamble?")
    def _preamble(self, n: int, text: str) -> Reply:
        """The same for both widths and any stride: 7680 codes a division, and every point."""
        record, word = self.record(), self.get("width") == "WORD"
        if self.preamble_shrinks:
            self.put("points", 2000)
        sweep, seen = record.sweep, record.inputs.get(self.source)
        probe = self.get("probe", self.source)
        scale, centre = (seen.scale, seen.centre) if seen else (0.0, 0.0)
        fields = bytearray(b"WAVEDESC".ljust(16, b"\0") + b"WAVEACE".ljust(330, b"\0"))
        for place, form, values in (
            (32, "hhi", (word, self.get("order") == "MSB", len(fields))),
            (60, "i", (sweep.points * (1 + word),)),
            (116, "i", (sweep.points,)),
            (132, "ii", (self.get("first"), self.get("stride"))),
            (156, "fff", (scale / probe, -centre / probe, 7680)),
            (172, "h", (16,)),
            (176, "fd", (1 / sweep.rate, (sweep.start + sweep.end) / 2)),
            (328, "f", (probe,)),
            (344, "h", (self.source - 1,)),
        ):
            struct.pack_into(f"<{form}", fields, place, *values)
        return block(bytes(fields), 9)

    @command("WAVeform:DATA?")
    def _data(self, n: int, text: str) -> Reply:
        first, stride = self.get("first"), self.get("stride")
        points = min(self.get("points") or self.piece, self.piece)
        words = self.record().codes(self.source, first, first + points * stride)[::stride] << 4
        if self.get("width") == "BYTE":
            data = (words >> 8).astype(np.int8)
        else:
            data = words.astype("<i2" if self.get("order") == "LSB" else ">i2", copy=False)
        # Half a piece is no fault here, so a short block is always an empty one.
        return block(self.spoil(data[:0] if "short_block" in self.faults else data), trailer=b"\n")
