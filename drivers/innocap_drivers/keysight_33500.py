"""Keysight (Agilent) 33500B and 33600A generators: one burst for each bus trigger."""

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
        return Capability(62.5e6, samples, 10.0, reach=full_scale)

    def configure(self, request: Request) -> float:
        self.reset_once()
        self.link.write("*CLS")
        self._uploaded: dict[str, str] = {}
        self._peaks = dict(zip(self.bench.outputs, map(full_scale, request.peaks), strict=True))
        self.put("FORM:BORD", "SWAP")
        for n in self._peaks:
            # At the default of 50 ohms, an open circuit would get twice the volts asked for.
            self.put(f"OUTP{n}:LOAD", "INF", reads=9.9e37)
            self.put(f"OUTP{n}:POL", "NORM")
            self.put(f"SOUR{n}:FUNC", "ARB")
            self.put(f"SOUR{n}:VOLT:UNIT", "VPP")
            self._rate = self.propose(f"SOUR{n}:FUNC:ARB:SRAT", request.rate)
            self._shape(n)
            self.put(f"SOUR{n}:BURS:MODE", "TRIG")
            self.put(f"SOUR{n}:BURS:NCYC", 1)
            self.put(f"SOUR{n}:BURS:PHAS", 0)
            self.put(f"TRIG{n}:SOUR", "BUS")
            self.put(f"SOUR{n}:BURS:STAT", "ON")
        if self.outputs > 1:
            self.put("OUTP:TRIG:SOUR", f"CH{self.bench.generator.drive}")
        self.put("OUTP:TRIG:SLOP", "POS")
        self.put("OUTP:TRIG", "ON")
        self._check("its set-up")
        return self._rate

    def load(self, volts: NDArray[np.float32]) -> None:
        self.link.write("*CLS;:ABOR")
        self._uploaded = {}
        for row, (n, peak) in enumerate(self._peaks.items()):
            tail = np.zeros(_REST + int(_REST_SHARE * volts.shape[1]), "<i2")
            # The amplitude may span the data or the whole range of codes. With both extremes
            # present, long after the record and never on two outputs at once, these agree.
            tail[-6 + 2 * row :][:2] = FULL_SCALE, -FULL_SCALE
            codes = np.concatenate([to_codes(volts[row], peak / FULL_SCALE), tail])
            size = str(codes.nbytes)
            self.link.write(f"SOUR{n}:DATA:VOL:CLE")
            self.link.upload(f"SOUR{n}:DATA:ARB:DAC {_NAME},#{len(size)}{size}", codes.tobytes())
            self.link.write(f"SOUR{n}:FUNC:ARB {_NAME}")
            self._check(f"an upload of {len(codes):,} samples")
            if (points := self.ask(f"SOUR{n}:FUNC:ARB:POIN")) != len(codes):
                raise self.link.fault(f"holds {points:,.0f} of {len(codes):,} samples")
            self._uploaded[f"SOUR{n}:FUNC:ARB"] = _NAME
            self._uploaded[f"SOUR{n}:FUNC:ARB:POIN"] = str(len(codes))
            self._shape(n)
        if len(self._peaks) > 1:
            self.link.write("SOUR1:FUNC:ARB:SYNC")

    def changes(self) -> list[str]:
        due = self.due | self._uploaded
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

    def _shape(self, n: int) -> None:
        """The settings that each waveform carries with it, and selecting one may change."""
        self.put(f"SOUR{n}:FUNC:ARB:SRAT", self._rate)
        self.put(f"SOUR{n}:FUNC:ARB:FILT", "OFF")
        self.put(f"SOUR{n}:VOLT:OFFS", 0)
        self.put(f"SOUR{n}:VOLT", 2 * self._peaks[n])

    def _check(self, what: str) -> None:
        error = self.link.query("SYST:ERR?")
        if not error.lstrip("+").startswith("0,"):
            raise self.refusal(f"refused {what}: {error[:200]!r}")
