"""Keysight 33500B and 33600A generators."""

import math
import re
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from innocap_sim.scpi.generator import SINE, Generator, Signal, divider
from innocap_sim.scpi.instrument import Reply, World, command
from innocap_sim.scpi.syntax import Rejected, Setting, choice, flag, number, to_number

_FORM = "{:+.15E}"
_OPEN = 9.9e37
_BUILT_IN = "EXP_RISE"
_PAGE = 128
_CONFLICT = -221, "Settings conflict"


def _load(text: str) -> float:
    return _OPEN if text.upper() in ("INF", "INFINITY") else min(max(to_number(text), 1), 1e4)


class Keysight33500(Generator):
    SETTINGS: ClassVar = {
        "output": flag("OUTPut#[:STATe]"),
        "load": Setting("OUTPut#:LOAD", 50.0, _load, _FORM.format),
        "polarity": choice("OUTPut#:POLarity", "NORMal INVerted"),
        "function": choice("[SOURce#:]FUNCtion", "SINusoid ARBitrary DC"),
        "frequency": number("[SOURce#:]FREQuency", 1e3, 1e-6, 30e6, _FORM),
        "amplitude": number("[SOURce#:]VOLTage", 0.1, form=_FORM),
        "offset": number("[SOURce#:]VOLTage:OFFSet", 0.0, form=_FORM),
        "unit": choice("[SOURce#:]VOLTage:UNIT", "VPP"),
        "rate": number("[SOURce#:]FUNCtion:ARBitrary:SRATe", 40e3, 1e-6, form=_FORM),
        "filter": choice("[SOURce#:]FUNCtion:ARBitrary:FILTer", "STEP NORMal OFF"),
        "advance": choice("[SOURce#:]FUNCtion:ARBitrary:ADVance", "SRATe"),
        "order": choice("FORMat:BORDer", "NORMal SWAPped"),
        "burst": flag("[SOURce#:]BURSt:STATe"),
        "burst_mode": choice("[SOURce#:]BURSt:MODE", "TRIGgered GATed"),
        "cycles": number("[SOURce#:]BURSt:NCYCles", 1, 1, 1e8, _FORM),
        "phase": number("[SOURce#:]BURSt:PHASe", 0, -360, 360, _FORM),
        "trigger": choice("TRIGger#:SOURce", "IMMediate EXTernal TIMer BUS"),
        "pulse": flag("OUTPut:TRIGger"),
        "pulse_source": choice("OUTPut:TRIGger:SOURce", "CH1 CH2"),
        "pulse_slope": choice("OUTPut:TRIGger:SLOPe", "POSitive NEGative"),
        "sync": flag("OUTPut:SYNC", True),
        "sync_source": choice("OUTPut:SYNC:SOURce", "CH1 CH2"),
    }
    SPEED = 1.5e6  # Assumed.

    def __init__(self, world: World, identity: str) -> None:
        super().__init__(world, identity)
        series_600 = self.model.startswith("336")
        self.channels = 1 if self.model in ("33511B", "33611A") else 2
        self.memory = 2**22 if series_600 else 2**20
        self.shortest = 32 if series_600 else 8
        self.fastest = {False: 1e9 if series_600 else 250e6, True: 250e6 if series_600 else 62.5e6}
        """By whether the filter is off."""
        self.amplitude_spans_data = False
        """Whether the amplitude spans a waveform's own extremes, and not the range of codes."""
        self.clears_in_burst = True
        """Whether its memory can be cleared while a burst is set to play from it."""

    def reset(self) -> None:
        super().reset()
        self.stored: dict[int, dict[str, NDArray[np.integer[Any]]]] = {}
        self.selected: dict[int, str] = {}
        for n in (1, 2):
            self._clear_memory(n, "")

    def put(self, name: str, value: Any, n: int = 1) -> None:
        if name == "load":
            # The output stays as it is; only the numbers that describe it change.
            for level in ("amplitude", "offset"):
                super().put(level, self.get(level, n) * divider(value) / self._share(n), n)
        elif name == "amplitude":
            value = float(f"{self._limited(value, 0.002 * self._share(n), self._widest(n)):.4g}")
        elif name == "burst" and value and self.get("function", n) == "DC":
            raise Rejected(*_CONFLICT)
        elif name == "offset":
            most = 10 * self._share(n) - self.get("amplitude", n) / 2
            value = self._limited(value, -most, most)
        super().put(name, value, n)
        if name == "function":
            self._fit_to_waveform(n)
        if name in ("rate", "filter"):
            fastest = self.fastest[self.get("filter", n) == "OFF"]
            super().put("rate", round(self._limited(self.get("rate", n), 0, fastest), 6), n)

    def signal(self, n: int) -> Signal:
        shape, rate = SINE * (self.get("function", n) != "DC"), self.get("frequency", n) * len(SINE)
        if self.get("function", n) == "ARB":
            codes, rate = self.stored[n][self.selected[n]], self.get("rate", n)
            shape = codes * np.float32(1 / 32767)
            if self.amplitude_spans_data and (span := np.ptp(shape)):
                shape = (shape - shape.min()) * (2 / span) - 1
            if self.get("filter", n) != "OFF":
                # A stand-in for its interpolating filters: enough to show that one was left on.
                shape = np.convolve(shape, [0.25, 0.5, 0.25], "same")
        sign = -1 if self.get("polarity", n) == "INV" else 1
        volts = shape * np.float32(sign * self.get("amplitude", n) / 2 / self._share(n))
        volts += self.get("offset", n) / self._share(n)
        return Signal(volts, rate)

    def continuous(self, n: int) -> bool:
        if self.get("function", n) == "DC":
            return bool(self.get("offset", n))
        return not self.get("burst", n) or self.get("trigger", n) == "IMM"

    def syncing(self) -> bool:
        return bool(self.get("sync"))

    def _share(self, n: int) -> float:
        return divider(self.get("load", n))

    def _widest(self, n: int) -> float:
        """The largest amplitude, which is less for a waveform that does not span every code."""
        span = 1.0
        if self.get("function", n) == "ARB":
            codes = self.stored[n][self.selected[n]]
            span = (int(codes.max()) - int(codes.min())) / 65534 or 1.0
        return float(20 * span * self._share(n) - 2 * abs(self.get("offset", n)))

    def _fit_to_waveform(self, n: int) -> None:
        if self.get("amplitude", n) > self._widest(n) + 1e-9:
            self.report(*_CONFLICT)
            super().put("amplitude", self._widest(n), n)
        if self.get("function", n) == "DC" and self.get("burst", n):
            self.report(*_CONFLICT)
            super().put("burst", False, n)

    def _limited(self, value: float, low: float, high: float) -> float:
        if not low - 1e-12 <= value <= high + 1e-12:
            self.report(-222, "Data out of range; value set to limit")
        return min(max(value, low), high)

    def _free(self, n: int) -> int:
        pages = sum(math.ceil(len(codes) / _PAGE) for codes in self.stored[n].values())
        return self.memory - _PAGE * pages

    def _store(self, n: int, text: str, kind: str, full_scale: int) -> None:
        name, _, values = (part.strip() for part in text.upper().partition(","))
        if not re.fullmatch(r"[A-Z]\w{0,11}", name):
            raise Rejected(-224, "Illegal parameter value")
        if name in self.stored[n]:
            raise Rejected(786, "Specified arb waveform already exists")
        dtype = np.dtype(("<" if self.get("order") == "SWAP" else ">") + kind)
        if len(self.data) % dtype.itemsize:
            raise Rejected(-161, "Invalid block data")
        if values.count(",") >= 65536:
            raise Rejected(-223, "Too much data")
        samples = np.frombuffer(self.data, dtype)
        if values:
            samples = np.array([to_number(value) for value in values.split(",")])
        if (
            len(samples) < self.shortest
            or not -full_scale <= samples.min() <= samples.max() <= full_scale
        ):
            raise Rejected(-222, "Data out of range")
        if len(samples) > self._free(n):
            raise Rejected(781, "Not enough memory to store new arb waveform")
        codes = samples if samples.dtype.kind == "i" else np.rint(samples * (32767 / full_scale))
        self.stored[n][name] = codes.astype(np.int16)

    @command("[SOURce#:]DATA:ARBitrary:DAC")
    def _store_codes(self, n: int, text: str) -> None:
        self._store(n, text, "i2", 32767)

    @command("[SOURce#:]DATA:ARBitrary")
    def _store_floats(self, n: int, text: str) -> None:
        self._store(n, text, "f4", 1)

    @command("[SOURce#:]DATA:VOLatile:CLEar")
    def _clear_memory(self, n: int, text: str) -> None:
        if self.get("burst", n) and self.get("function", n) == "ARB" and not self.clears_in_burst:
            raise Rejected(*_CONFLICT)
        self.stored[n] = {_BUILT_IN: np.rint(32767 * np.exp(np.linspace(-5, 0, 250))).astype(int)}
        self._select(n, _BUILT_IN)

    @command("[SOURce#:]DATA:VOLatile:CATalog?")
    def _catalogue(self, n: int, text: str) -> Reply:
        return ",".join(f'"{name}"' for name in self.stored[n])

    @command("[SOURce#:]DATA:VOLatile:FREE?")
    def _free_points(self, n: int, text: str) -> Reply:
        return f"{self._free(n):+d}"

    @command("[SOURce#:]FUNCtion:ARBitrary")
    def _select(self, n: int, text: str) -> None:
        if (name := text.upper().strip("\"'")) not in self.stored[n]:
            raise Rejected(785, "Specified arb waveform does not exist")
        self.selected[n] = name
        self._fit_to_waveform(n)

    @command("[SOURce#:]FUNCtion:ARBitrary?")
    def _selection(self, n: int, text: str) -> Reply:
        return f'"{self.selected[n]}"'

    @command("[SOURce#:]FUNCtion:ARBitrary:POINts?")
    def _points(self, n: int, text: str) -> Reply:
        return f"{len(self.stored[n][self.selected[n]]):+d}"

    @command("[SOURce#:]FUNCtion:ARBitrary:SYNChronize", "[SOURce#:]PHASe:SYNChronize", "ABORt")
    def _restart(self, n: int, text: str) -> None:
        pass

    @command("*OPT?")
    def _options(self, n: int, text: str) -> Reply:
        return '"0"'

    @command("*TRG")
    def _trigger(self, n: int, text: str) -> None:
        channels = range(1, self.channels + 1)
        waiting = [n for n in channels if self.get("burst", n) and self.get("trigger", n) == "BUS"]
        if not waiting:
            raise Rejected(-211, "Trigger ignored")
        signals = {}
        for n in set(waiting) & set(self.live):
            one = self.signal(n)
            cycles = min(int(self.get("cycles", n)), max(1, self.memory // len(one.volts)))
            signals[n] = Signal(np.tile(one.volts, cycles), one.rate)
        pulse = self.get("pulse") and int(self.get("pulse_source")[2]) in waiting
        self.listener(self.play(signals, loop=False), pulse)
