"""Keysight (Agilent) 33500B and 33600A generators: one burst for each bus trigger."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from innocap.bench import Request
from innocap_drivers.generator import FULL_SCALE, Capability, Generator, full_scale, to_codes
from innocap_drivers.instrument import same_setting

_NAME = "INNOCAP"
_REST = 2048
"""Silent samples after a waveform, beyond a share of its length: more than the scope reads."""
_REST_SHARE = 0.002


class Keysight33500(Generator):
    identity = r"(Agilent|Keysight) Technologies,33(5\d\dB|6\d\dA),"
    any_length = True
    speed = 1.5e6

    @property
    def outputs(self) -> int:
        return 2 if self.model[4] in "02" else 1

    def capability(self) -> Capability:
        options = self.link.query("*OPT?")
        if self.model[4] in "09" and "ARB" not in options:
            raise self.refusal("has no arbitrary waveforms; it needs the upgrade that adds them")
        memory = 1e6 * (4 if self.model[2] == "6" else 1) * (16 if "MEM" in options else 1)
        samples = int((memory - 2 * _REST) / (1 + _REST_SHARE))
        # Each upload ends with both extremes of the amplitude, however small the waveform is.
        return Capability(62.5e6, samples, 10.0, reach=full_scale, in_step=True)

    def configure(self, request: Request) -> float:
        self.reset_once()
        self.link.write("*CLS")
        self.due = {}
        self._held: dict[int, NDArray[np.int16]] = {}
        """What each output plays; nothing for one that rests."""
        self._shapes: dict[int, dict[str, str]] = {}
        """What the settings that go with that should read."""
        self._peaks = dict(zip(self.bench.outputs, map(full_scale, request.peaks), strict=True))
        self.put("FORM:BORD", "SWAP")
        for n, peak in self._peaks.items():
            # At the default of 50 ohms, an open circuit would get twice the volts asked for.
            self.put(f"OUTP{n}:LOAD", "INF", reads=9.9e37)
            self.put(f"OUTP{n}:POL", "NORM")
            # Unlike the built-in arbitrary waveform, a sine allows any amplitude.
            self.link.write(f"OUTP{n} 0;:SOUR{n}:BURS:STAT OFF;:SOUR{n}:FUNC SIN")
            self.put(f"SOUR{n}:VOLT:UNIT", "VPP")
            self.put(f"SOUR{n}:VOLT:OFFS", 0)
            self.propose(f"SOUR{n}:VOLT", 2 * peak)
            self._rate = self.propose(f"SOUR{n}:FUNC:ARB:SRAT", request.rate)
            self.put(f"SOUR{n}:BURS:MODE", "TRIG")
            self.put(f"SOUR{n}:BURS:NCYC", 1)
            self.put(f"SOUR{n}:BURS:PHAS", 0)
            self.put(f"TRIG{n}:SOUR", "BUS")
            self._rest(n)
        if self.outputs > 1:
            self.put("OUTP:TRIG:SOUR", f"CH{self.bench.drives[0]}")
        self.put("OUTP:TRIG:SLOP", "POS")
        self.put("OUTP:TRIG", "ON")
        self._check("its set-up")
        return self._rate

    def load(self, volts: NDArray[np.float32]) -> None:
        self.link.write("*CLS;:ABOR")
        for row, (n, peak) in enumerate(self._peaks.items()):
            # The first drive's burst sends the trigger, so only the other output may rest.
            if row and not volts[row].any():
                self._rest(n)
                continue
            tail = np.zeros(_REST + int(_REST_SHARE * volts.shape[1]), "<i2")
            # The amplitude may span the data or the whole range of codes. With both extremes
            # present, long after the record and never on two outputs at once, these agree.
            tail[-6 + 2 * row :][:2] = FULL_SCALE, -FULL_SCALE
            codes = np.concatenate([to_codes(volts[row], peak / FULL_SCALE), tail])
            if not np.array_equal(codes, self._held.get(n, ())):
                self._replace(n, codes)
        if len(self._held) > 1:
            self.link.write("SOUR1:FUNC:ARB:SYNC")

    def load_seconds(self, request: Request, samples: int) -> float:
        playing = 1 + np.count_nonzero(request.peaks[1:])
        return float(playing * 2 * (samples + _REST) / self.speed + 5 * self.latency)

    def changes(self) -> list[str]:
        due = self.due.copy()
        for shape in self._shapes.values():
            due |= shape
        replies = self.link.query(";:".join(f"{header}?" for header in due)).split(";")
        if len(replies) != len(due):
            raise self.link.fault(f"gave {len(replies)} of {len(due)} settings")
        return [
            f"{header} is {reply[:80]}, not {value}"
            for (header, value), reply in zip(due.items(), replies, strict=True)
            if not same_setting(reply, value)
        ]

    def switch(self, output: int, on: bool) -> None:
        self.put(f"OUTP{output}", int(on))

    def fire(self) -> None:
        self.link.write("*TRG")
        self._check("its trigger")

    def _rest(self, n: int) -> None:
        """Have an output hold 0 V, in which state its memory can be cleared without a conflict."""
        self._held.pop(n, None)
        self._shape(n, {"BURS:STAT": "OFF", "FUNC": "DC", "VOLT:OFFS": 0}, "its set-up")

    def _replace(self, n: int, codes: NDArray[np.int16]) -> None:
        self._rest(n)
        size = str(codes.nbytes)
        self.link.write(f"SOUR{n}:DATA:VOL:CLE")
        self.link.upload(f"SOUR{n}:DATA:ARB:DAC {_NAME},#{len(size)}{size}", codes.tobytes())
        # A waveform brings its own filter, rate and largest amplitude, so these follow it.
        selection = {"FUNC:ARB": _NAME, "FUNC": "ARB", "FUNC:ARB:FILT": "OFF"}
        levels = {"FUNC:ARB:SRAT": self._rate, "VOLT:OFFS": 0, "VOLT": 2 * self._peaks[n]}
        self._shape(
            n, selection | levels | {"BURS:STAT": "ON"}, f"an upload of {len(codes):,} samples"
        )
        if (points := self.ask(f"SOUR{n}:FUNC:ARB:POIN")) != len(codes):
            raise self.link.fault(f"holds {points:,.0f} of {len(codes):,} samples")
        self._shapes[n][f"SOUR{n}:FUNC:ARB:POIN"] = str(len(codes))
        self._held[n] = codes

    def _shape(self, n: int, settings: Mapping[str, object], what: str) -> None:
        """Make some of an output's settings in one message. `changes` reads them back."""
        made = {f"SOUR{n}:{header}": str(value) for header, value in settings.items()}
        self._shapes[n] = {}
        # With burst off it plays on and on, so the output must not have been left on by hand.
        self.link.write(";:".join([f"OUTP{n} 0", *map(" ".join, made.items())]))
        self._check(what)
        self._shapes[n] = made

    def _check(self, what: str) -> None:
        error = self.link.query("SYST:ERR?")
        if not error.lstrip("+").startswith("0,"):
            raise self.refusal(f"refused {what}: {error[:200]!r}")
