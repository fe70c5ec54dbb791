"""Siglent SDG2000X generators. Settings come as KEY,value pairs, and nothing is ever an error."""

import math
import re
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from innocap_sim.scpi.generator import SINE, Generator, Signal, divider
from innocap_sim.scpi.instrument import Reply, World, command
from innocap_sim.scpi.syntax import Setting, to_number

_DATA = b"WAVEDATA,"
_MOST_BYTES = 16 * 2**20
_LONG_UPLOAD = 100_000
_DDS_POINTS = 16384
# Seconds and bytes a second, as owners measured them on an SDG2042X and an SDG2122X.
_SWITCHING = 0.17
_SELECTING, _SELECTING_SPEED = 0.5, 311e3
_DEFAULTS = {
    "output": False,
    "load": math.inf,
    "polarity": "NOR",
    "kind": "SINE",
    "frequency": 1000.0,
    "amplitude": 4.0,
    "offset": 0.0,
    "mode": "DDS",
    "interpolation": "LINE",
    "name": "StairUp",
    "codes": np.linspace(-32768, 32767, _DDS_POINTS).astype("<i2"),
    "burst": "OFF",
    "sync": "OFF",
}


def _pairs(text: str) -> dict[str, str]:
    fields = [field.strip() for field in text.split(",")]
    return dict(zip(map(str.upper, fields[::2]), fields[1::2], strict=False))


def _quantity(text: str) -> float:
    return to_number(re.sub(r"(?i)(V|HZ|Sa/s)$", "", text))


class SiglentSdg(Generator):
    # None has a header of its own.
    SETTINGS: ClassVar = {name: Setting("", value, str) for name, value in _DEFAULTS.items()}
    VXI11 = True
    SPEED = 4.4e6  # An SDG2042X took 3.6 s for 16 MB.
    long_uploads_left = math.inf
    """Some firmware falls silent for good at the third or fourth long upload."""
    interpolation = "absent"
    """What the INTER field is on this unit: "absent", "settable", or "fixed" at LINE."""

    def __init__(self, world: World, identity: str) -> None:
        super().__init__(world, identity)
        self.stored: dict[str, NDArray[np.int16]] = {}
        """One store for both outputs, which survives a reset."""
        self._levels: dict[str, dict[str, str]] = {}

    def handle(self, message: bytes) -> bytes:
        self.long_uploads_left -= len(message) > _LONG_UPLOAD
        return super().handle(message) if self.long_uploads_left >= 0 else b""

    def split(self, message: bytes) -> tuple[str, memoryview]:
        """Samples have no block header: they run to the end, less any odd byte."""
        text, _, data = message.partition(_DATA)
        return text.decode("latin-1"), memoryview(data)[: len(data) // 2 * 2]

    def signal(self, n: int) -> Signal:
        shape = SINE * (self.get("kind", n) != "DC")
        if self.get("kind", n) == "ARB":
            shape = self.get("codes", n) * np.float32(1 / 32768)
            if self.get("mode", n) == "DDS":
                shape = shape[np.arange(_DDS_POINTS) * len(shape) // _DDS_POINTS]
            elif self.interpolation != "absent" and self.get("interpolation", n) == "LINE":
                shape = (shape + np.roll(shape, 1)) / 2  # The mean of each line.
        sign = -1 if self.get("polarity", n) == "INVT" else 1
        volts = sign * self.get("amplitude", n) / 2 * shape + self.get("offset", n)
        rate = round(self.get("frequency", n) * len(shape), 6)
        return Signal(volts / self._share(n), rate)

    def continuous(self, n: int) -> bool:
        return bool(self.get("burst", n) == "OFF")

    def syncing(self) -> bool:
        return "ON" in (self.get("sync", 1), self.get("sync", 2))

    def _share(self, n: int) -> float:
        return divider(self.get("load", n))

    def _rate(self, n: int) -> float:
        return float(self.get("frequency", n) * len(self.get("codes", n)))

    def _set_rate(self, n: int, rate: float) -> None:
        self.put("frequency", min(max(rate, 1e-6), 75e6) / len(self.get("codes", n)), n)

    def _set_levels(self, n: int, pairs: dict[str, str], amplitude: str, frequency: str) -> None:
        most = 10 * self._share(n)
        if amplitude in pairs:
            room = 2 * (most - abs(self.get("offset", n)))
            self.put("amplitude", min(max(_quantity(pairs[amplitude]), 0.002), room), n)
        if "OFST" in pairs:
            room = most - self.get("amplitude", n) / 2
            self.put("offset", min(max(_quantity(pairs["OFST"]), -room), room), n)
        if frequency in pairs:
            self.put("frequency", min(max(_quantity(pairs[frequency]), 1e-6), 40e6), n)

    @command("C#:OUTPut")
    def _output(self, n: int, text: str) -> None:
        state, _, rest = text.upper().partition(",")
        if state in ("ON", "OFF"):
            if state == "ON" and not self.get("output", n):
                self.pause(_SWITCHING)
            self.put("output", state == "ON", n)
            text = rest
        pairs = _pairs(text.upper())
        if "LOAD" in pairs:
            before = self._share(n)
            ohms = (
                math.inf if pairs["LOAD"] == "HZ" else min(max(to_number(pairs["LOAD"]), 50), 1e5)
            )
            self.put("load", ohms, n)
            for level in ("amplitude", "offset"):
                self.put(level, self.get(level, n) * self._share(n) / before, n)
        if pairs.get("PLRT") in ("NOR", "INVT"):
            self.put("polarity", pairs["PLRT"], n)

    @command("C#:OUTPut?")
    def _output_state(self, n: int, text: str) -> Reply:
        load = f"{self.get('load', n):g}".replace("inf", "HZ")
        state = "ON" if self.get("output", n) else "OFF"
        return f"C{n}:OUTP {state},LOAD,{load},PLRT,{self.get('polarity', n)}"

    @command("C#:BSWV", "C#:BASIC_WAVE")
    def _wave(self, n: int, text: str) -> None:
        pairs = _pairs(text.upper())
        if pairs.get("WVTP") in ("SINE", "ARB", "DC"):
            self.put("kind", pairs["WVTP"], n)
        self._set_levels(n, pairs, "AMP", "FRQ")

    @command("C#:BSWV?", "C#:BASIC_WAVE?")
    def _wave_state(self, n: int, text: str) -> Reply:
        kind, hertz, span, offset = (
            self.get(name, n) for name in ("kind", "frequency", "amplitude", "offset")
        )
        rms = f"AMPVRMS,{span / 8**0.5:.4g}Vrms," if kind == "SINE" else ""
        return (
            f"C{n}:BSWV WVTP,{kind},FRQ,{hertz:.10g}HZ,PERI,{1 / hertz:g}S,AMP,{span:g}V,{rms}"
            f"OFST,{offset:g}V,HLEV,{offset + span / 2:g}V,LLEV,{offset - span / 2:g}V,PHSE,0"
        )

    @command("C#:WVDT")
    def _store(self, n: int, text: str) -> None:
        pairs = _pairs(text)
        if "WVNM" in pairs and 4 <= len(self.data) <= _MOST_BYTES:
            self.stored[pairs["WVNM"]] = np.frombuffer(self.data, "<i2")
            self._levels[pairs["WVNM"]] = pairs

    @command("WVDT?")
    def _read_back(self, n: int, text: str) -> Reply:
        if (name := _pairs(text).get("USER", "")) not in self.stored:
            return None
        data = self.stored[name].tobytes()
        head = f"WVDT POS, /Local, WVNM, {name}, LENGTH, {len(data)}B, TYPE, 6, "
        return head.encode() + _DATA + data

    @command("STL?")
    def _list(self, n: int, text: str) -> Reply:
        return ",".join(["STL WVNM", *self.stored])

    @command("C#:ARWV", "C#:ARBWAVE")
    def _select(self, n: int, text: str) -> None:
        """The output plays a copy, which a later upload under the same name does not change."""
        if (name := _pairs(text).get("NAME", "")) in self.stored:
            self.pause(_SELECTING + self.stored[name].nbytes / _SELECTING_SPEED)
            rate = self._rate(n)
            for setting, value in (("name", name), ("codes", self.stored[name]), ("kind", "ARB")):
                self.put(setting, value, n)
            if self.get("mode", n) == "TARB":
                self._set_rate(n, rate)
            self._set_levels(n, self._levels[name], "AMPL", "FREQ")

    @command("C#:ARWV?", "C#:ARBWAVE?")
    def _selection(self, n: int, text: str) -> Reply:
        return f"C{n}:ARWV NAME,{self.get('name', n)}.bin"

    @command("C#:SRATE")
    def _sample_rate(self, n: int, text: str) -> None:
        pairs = _pairs(text.upper())
        if pairs.get("MODE") in ("DDS", "TARB"):
            self.put("mode", pairs["MODE"], n)
        if "VALUE" in pairs and self.get("mode", n) == "TARB":
            self._set_rate(n, _quantity(pairs["VALUE"]))
        if pairs.get("INTER") in ("LINE", "HOLD") and self.interpolation == "settable":
            self.put("interpolation", pairs["INTER"], n)

    @command("C#:SRATE?")
    def _sample_rate_state(self, n: int, text: str) -> Reply:
        value = f",VALUE,{round(self._rate(n), 6):.15g}Sa/s" * (self.get("mode", n) == "TARB")
        if value and self.interpolation != "absent":
            value += f",INTER,{self.get('interpolation', n)}"
        return f"C{n}:SRATE MODE,{self.get('mode', n)}{value}"

    @command("C#:BTWV")
    def _burst(self, n: int, text: str) -> None:
        """The worse of two accounts: a burst cannot be had in TrueArb, and drops back to DDS."""
        if (state := _pairs(text.upper()).get("STATE")) in ("ON", "OFF"):
            self.put("burst", state, n)
        if state == "ON":
            self.put("mode", "DDS", n)

    @command("C#:BTWV?")
    def _burst_state(self, n: int, text: str) -> Reply:
        return f"C{n}:BTWV STATE,{self.get('burst', n)}"

    @command("C#:SYNC")
    def _sync(self, n: int, text: str) -> None:
        self.put("sync", "ON" if text.upper().startswith("ON") else "OFF", n)

    @command("C#:SYNC?")
    def _sync_state(self, n: int, text: str) -> Reply:
        return f"C{n}:SYNC {self.get('sync', n)},TYPE,CH{n}"

    @command("SYSTem:ERRor?")
    def _next_error(self, n: int, text: str) -> Reply:
        return "+0, No error"
