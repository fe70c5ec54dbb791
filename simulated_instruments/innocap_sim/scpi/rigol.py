"""Rigol DHO800, DHO900 and DS1000Z scopes."""

import re
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from innocap_sim.scpi.instrument import Reply, command
from innocap_sim.scpi.scope import CHANNELS, Scope, Shot, Sweep, step_down
from innocap_sim.scpi.syntax import Rejected, Setting, block, choice, count, flag, number

_STATUS = {"running": "AUTO", "filling": "RUN", "armed": "WAIT", "triggered": "RUN"}
_CONFLICT = -221, "Settings conflict"
_DHO_RATES = [125e3, 250e3, 500e3, 1.25e6, 2.5e6, 6.25e6, 12.5e6, 31.25e6, 62.5e6]
_DHO_RATES += [156.25e6 * 2**k for k in range(4)]
_FIELDS = "XINCrement", "XORigin", "XREFerence", "YINCrement", "YORigin", "YREFerence"


def _depth(text: str) -> int:
    """0 for AUTO. It takes 100k, 1E5 and 100000, but not the 1.0000E+05 that it answers."""
    if text.upper() == "AUTO":
        return 0
    if not (found := re.fullmatch(r"(\d{1,9})(K|M|E\d)?", text.upper())):
        raise Rejected(-224, "Illegal parameter value")
    return int(float(found[0].replace("K", "E3").replace("M", "E6")))


_SHARED = {
    "display": flag("CHANnel#:DISPlay"),
    "offset": number("CHANnel#:OFFSet", 0.0),
    "coupling": choice("CHANnel#:COUPling", "DC AC GND"),
    "invert": flag("CHANnel#:INVert"),
    "bandwidth": choice("CHANnel#:BWLimit", "OFF 20M"),
    "vernier": flag("CHANnel#:VERNier"),
    "time_mode": choice("TIMebase:MODE", "MAIN XY ROLL"),
    "time_scale": number("TIMebase[:MAIN]:SCALe", 1e-6, 5e-9, 50),
    "time_offset": number("TIMebase[:MAIN]:OFFSet", 0.0),
    "trigger_mode": choice("TRIGger:MODE", "EDGE"),
    "sweep": choice("TRIGger:SWEep", "AUTO NORMal SINGle"),
    "trigger_source": choice("TRIGger:EDGE:SOURce", CHANNELS),
    "trigger_coupling": choice("TRIGger:COUPling", "DC AC LFReject HFReject"),
    "holdoff": number("TRIGger:HOLDoff", 16e-9, 16e-9, 10),
    "slope": choice("TRIGger:EDGE:SLOPe", "POSitive NEGative"),
    "level": number("TRIGger:EDGE:LEVel", 0.0),
    "source": choice("WAVeform:SOURce", CHANNELS),
    "mode": choice("WAVeform:MODE", "NORMal MAXimum RAW"),
    "format": choice("WAVeform:FORMat", "BYTE WORD ASCii"),
    "first": count("WAVeform:STARt", 1),
}


class _Rigol(Scope):
    ACTIONS: ClassVar = {"RUN": "run", "STOP": "stop", "SINGle": "single", "TFORce": "force"}
    OFFSET_SIGN = -1
    NO_ERROR = '0,"No error"'
    UNDEFINED = "Undefined header; command cannot be found"
    ACROSS: ClassVar[int]
    FASTEST: ClassVar[float]
    QUERY = 0.024  # Measured on a DHO814, and assumed of the DS1000Z.

    def depths(self) -> list[int]:
        raise NotImplementedError

    def encode(self, codes: NDArray[np.int16]) -> NDArray[Any]:
        raise NotImplementedError

    def code_scale(self) -> tuple[float, int]:
        """Codes in a division, and the code at mid-screen, in the chosen format."""
        raise NotImplementedError

    def reported_points(self, record: Shot) -> int:
        raise NotImplementedError

    def offered(self, rate: float) -> float:
        """The fastest of its rates that is not above this one."""
        return step_down(rate)

    def time_step(self, scale: float) -> float:
        return step_down(scale)

    def diverted(self) -> bool:
        return bool(self.get("time_mode") != "MAIN" or self.get("recording"))

    @property
    def sharing(self) -> int:
        """How many ways the memory and the converter are split."""
        return (1, 1, 2, 4, 4)[len(self.active)]

    def sweep(self) -> Sweep:
        screen = self.ACROSS * self.get("time_scale")
        depth = min(self.get("depth") or self.depths()[2], self.depths()[-1])
        rate = min(self.FASTEST / self.sharing, self.offered(depth / screen))
        return Sweep(depth, rate, self.get("time_offset") - depth / rate / 2)

    def put(self, name: str, value: Any, n: int = 1) -> None:
        if name == "depth" and (self.stopped or value not in [0, *self.depths()]):
            raise Rejected(*_CONFLICT)
        if name == "source" and int(value[4:]) not in self.active:
            raise Rejected(*_CONFLICT)
        if name == "time_scale":
            value = self.time_step(min(value, self.get(name)) if self.stopped else value)
        if name == "scale" and not self.get("vernier", n):
            value = step_down(value)
        super().put(name, value, n)

    def single(self) -> None:
        self.put("sweep", "SING")
        super().single()

    def _stride(self, record: Shot) -> int:
        """1 for the raw record, which only a stopped scope gives; else the screen's thinning."""
        if self.stopped and self.get("mode") != "NORM":
            return 1
        return max(1, record.sweep.points // (100 * self.ACROSS))

    def _scaling(self) -> dict[str, str]:
        record = self.record()
        seen = record.inputs.get(self.source)
        per_division, middle = self.code_scale()
        step = (seen.scale if seen else 1) / per_division
        return {
            "XINC": f"{self._stride(record) / record.sweep.rate if seen else 0:.6E}",
            "XOR": f"{record.sweep.start:.6E}",
            "XREF": "0",
            "YINC": f"{step:.6E}",
            "YOR": str(round(-seen.centre / step) if seen else 0),
            "YREF": str(middle),
        }

    def _window(self, record: Shot) -> tuple[int, int]:
        points = record.sweep.points // self._stride(record)
        return min(self.get("first") - 1, points), min(self.get("last"), points)

    @command("TRIGger:STATus?")
    def _status(self, n: int, text: str) -> Reply:
        return _STATUS.get(self.poll(), "STOP")

    @command("ACQuire:SRATe?")
    def _rate(self, n: int, text: str) -> Reply:
        return f"{self.sweep().rate:.6E}"

    @command("WAVeform:PREamble?")
    def _preamble(self, n: int, text: str) -> Reply:
        form = ["BYTE", "WORD", "ASC"].index(self.get("format"))
        mode = ["NORM", "MAX", "RAW"].index(self.get("mode"))
        points = self.reported_points(self.record())
        return ",".join([f"{form},{mode},{points},1", *self._scaling().values()])

    @command(*(f"WAVeform:{field}?" for field in _FIELDS))
    def _field(self, n: int, text: str) -> Reply:
        asked = self.header.upper().split(":")[1]
        return next(value for name, value in self._scaling().items() if asked.startswith(name))

    @command("WAVeform:DATA?")
    def _data(self, n: int, text: str) -> Reply:
        record = self.record()
        (first, stop), stride = self._window(record), self._stride(record)
        codes = record.codes(self.source, first * stride, stop * stride)[::stride]
        if self.get("format") != "ASC" or not len(codes):
            return block(self.spoil(self.encode(codes)), 9)
        seen = record.inputs[self.source]
        return ",".join(f"{volts:.6e}" for volts in seen.centre + seen.volts_per_code * codes)


class RigolDho(_Rigol):
    SETTINGS: ClassVar = _SHARED | {
        "scale": number("CHANnel#:SCALe", 0.05, 1e-9),
        "probe": number("CHANnel#:PROBe", 1.0, 1e-3, 5e4, "{:g}"),
        "acquisition": choice("ACQuire:TYPE", "NORMal PEAK AVERages"),
        "depth": Setting("ACQuire:MDEPth", 10_000, _depth, lambda d: f"{d:.4E}" if d else "AUTO"),
        "roll": flag("TIMebase:ROLL", True),
        "time_vernier": flag("TIMebase:VERNier"),
        "recording": flag("RECord:WRECord:ENABle"),
        "last": count("WAVeform:STOP", 1000),
    }
    ACROSS = 10
    FASTEST = 1.25e9
    SPEED = 7e6  # A DHO814 sent 20 MB in about 3 s.
    BITS = 12
    CODES_PER_DIVISION = 7500 / 16
    NOISE = (70e-6, 0.003)
    SCALES = (500e-6, 10.0)

    def depths(self) -> list[int]:
        deepest = {"8": (25, 10, 5), "9": (50, 25, 10)}[self.model[3]][self.sharing // 2]
        millions = [m * 10**6 for m in (1, 5, 10, 25, 50) if m <= deepest]
        return [10**3, 10**4, 10**5, *millions]

    def offered(self, rate: float) -> float:
        ladder = [step for step in _DHO_RATES if step <= rate * (1 + 1e-8)]
        return ladder[-1] if ladder else step_down(rate)

    def time_step(self, scale: float) -> float:
        return float(f"{scale:.3g}") if self.get("time_vernier") else step_down(scale)

    def get(self, name: str, n: int = 1) -> Any:
        if name == "time_mode" and self.get("roll") and self.get("time_scale") >= 0.05:
            return "ROLL"
        return super().get(name, n)

    def encode(self, codes: NDArray[np.int16]) -> NDArray[Any]:
        words: NDArray[np.uint16] = (codes + 2048).view("<u2") << 4
        if self.get("format") == "BYTE":
            return (words >> 8).astype(np.uint8)
        words[words == 65520] = 65535
        return words

    def code_scale(self) -> tuple[float, int]:
        return (7500 / 256, 128) if self.get("format") == "BYTE" else (7500, 32768)

    def reported_points(self, record: Shot) -> int:
        first, stop = self._window(record)
        return max(0, stop - first)

    @command("WAVeform:POINts")
    def _set_points(self, n: int, text: str) -> None:
        self.put("last", self.get("first") - 1 + self.SETTINGS["last"].parse(text))

    @command("WAVeform:POINts?")
    def _points(self, n: int, text: str) -> Reply:
        return str(self.reported_points(self.record()))

    @command("*OPC?")
    def _complete(self, n: int, text: str) -> Reply:
        return "0"


class RigolDs1000z(_Rigol):
    SETTINGS: ClassVar = _SHARED | {
        "scale": number("CHANnel#:SCALe", 1.0, 1e-9),
        "probe": number("CHANnel#:PROBe", 10.0, 0.01, 1000),
        "acquisition": choice("ACQuire:TYPE", "NORMal PEAK AVERages HRESolution"),
        "depth": Setting("ACQuire:MDEPth", 0, _depth, lambda depth: str(depth or "AUTO")),
        "recording": flag("FUNCtion:WRECord:ENABle"),
        "last": count("WAVeform:STOP", 1200),
    }
    ACROSS = 12
    FASTEST = 1e9
    SPEED = 1.7e6  # As owners report it.
    preamble_sticks = True
    """Whether the preamble gives 1200 points for the raw record too, as on one firmware."""

    def depths(self) -> list[int]:
        return [d // self.sharing for d in (12_000, 120_000, 1_200_000, 12_000_000, 24_000_000)]

    def encode(self, codes: NDArray[np.int16]) -> NDArray[Any]:
        data = np.maximum(codes + 127, 0).astype("u1" if self.get("format") == "BYTE" else "<u2")
        if data.nbytes > 250_000:
            self.report(-222, "Data out of range")
            return data[:0]
        return data

    def code_scale(self) -> tuple[float, int]:
        return 25, 127

    def reported_points(self, record: Shot) -> int:
        return 1200 if self.preamble_sticks else record.sweep.points // self._stride(record)
