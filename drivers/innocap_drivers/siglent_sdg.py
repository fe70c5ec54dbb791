"""Siglent SDG2000X generators: TrueArb playback, round and round."""

import math
import warnings
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from innocap.bench import Request
from innocap.config.units import spell
from innocap_drivers.generator import FULL_SCALE, Capability, Generator, full_scale, to_codes

_VOLTS = 10.0
_SILENCE = np.zeros(16, "<i2")
_SELECTING, _SELECTING_SPEED = 0.5, 311e3
"""Seconds, and bytes a second, that an SDG2122X took to select a waveform."""
_HUNG = (
    "It fell silent on an upload, as firmware 38R4 and 39R7 can after a few long ones; "
    "turn it off and on again, and resume the run"
)


class SiglentSdg(Generator):
    """It has no error queue and clamps in silence, so every setting is read back.

    Nothing confirms that its two outputs keep step, and noise out of step would fall on the sync
    marks. So noise is added to the drive, weighted as the network would, and its output holds
    0 V: the circuit's source is the same.
    """

    identity = r"Siglent( Technologies)?,SDG2\d{3}X,"
    loops = True
    outputs = 2
    any_length = True
    speed = 4.4e6
    switching = 0.17

    def capability(self) -> Capability:
        if self.link.address.upper().endswith("::SOCKET"):
            raise self.refusal(
                "cannot take a waveform over a raw socket; "
                'write generator.address as "TCPIP::<host>::INSTR"'
            )
        return Capability(75e6, 8_000_000, _VOLTS)

    def configure(self, request: Request) -> float:
        network = self.bench.network
        weights = [1.0, network.noise_gain / network.drive_gain][: len(request.peaks)]
        self._weights = np.array(weights, np.float32)
        self._peak = full_scale(float(np.dot(weights, request.peaks)))
        if self._peak > _VOLTS:
            raise self.refusal(
                f"plays drive and noise on one output, and together they reach "
                f"{spell(self._peak, 'V')} of its {spell(_VOLTS, 'V')}; lower either"
            )
        self.reset_once()
        self._made: dict[str, dict[str, str | float]] = {}
        for n in self.bench.outputs:
            self._set(f"C{n}:OUTP", LOAD="HZ", PLRT="NOR")
            self._made[f"C{n}:OUTP"]["OUTP"] = "OFF"
            self._expect(f"C{n}:BTWV", STATE="OFF")
            self._rate = self._play(n, _SILENCE, request.rate, full_scale(0))
        self._hold_samples(self.bench.drives[0])
        return self._rate

    def load(self, volts: NDArray[np.float32]) -> None:
        codes = to_codes(self._weights @ volts, self._peak / FULL_SCALE)
        rate = self._play(self.bench.drives[0], codes, self._rate, self._peak)
        if rate != self._rate:
            raise self.refusal(f"moved its rate from {self._rate:g} to {rate:g} S/s")

    def load_seconds(self, request: Request, samples: int) -> float:
        return _SELECTING + 2 * samples * (1 / self.speed + 1 / _SELECTING_SPEED) + 5 * self.latency

    def changes(self) -> list[str]:
        # It answers one query at a time.
        return [text for made in self._made.items() for text in self._differences(*made)]

    def switch(self, output: int, on: bool) -> None:
        state = "ON" if on else "OFF"
        self.link.write(f"C{output}:OUTP {state}")
        if (found := _after("OUTP", self._read(f"C{output}:OUTP"))) != state:
            raise self.refusal(f"reports {found[:80]!r} after C{output}:OUTP {state}")

    def _play(self, n: int, codes: NDArray[np.int16], rate: float, peak: float) -> float:
        """Upload and select a waveform, and give the rate as read back."""
        # Stored waveforms cannot be deleted, so each output keeps one name.
        name = f"innocap{n}"
        self.link.advice = _HUNG
        self.link.upload(f"C{n}:WVDT WVNM,{name},WAVEDATA,", codes.tobytes())
        self._set(f"C{n}:ARWV", NAME=name)
        self.link.advice = ""
        # The default mode, DDS, resamples the waveform and ignores the rate.
        self.link.write(f"C{n}:SRATE MODE,TARB,VALUE,{rate:.6f}")
        if "INTER" in self._made.get(f"C{n}:SRATE", {}):
            self.link.write(f"C{n}:SRATE INTER,HOLD")
        self._expect(f"C{n}:SRATE", MODE="TARB", VALUE=rate)
        self._set(f"C{n}:BSWV", OFST=0, AMP=2 * peak)
        # The repeat rate is the only sign of how many samples arrived.
        self._expect(f"C{n}:BSWV", WVTP="ARB", FRQ=rate / len(codes))
        return _number(_after("VALUE", self._read(f"C{n}:SRATE")))

    def _hold_samples(self, n: int) -> None:
        """Some units report an interpolation, though the guide gives this family none."""
        header = f"C{n}:SRATE"
        if not _after("INTER", self._read(header)):
            return
        self.link.write(f"{header} INTER,HOLD")
        if self._differences(header, {"INTER": "HOLD"}):
            warnings.warn(
                f"the {self.model} reports that it draws lines between samples, and cannot be told "
                "to hold them; C_ip is that of the waveform played, and theory curves assume steps",
                stacklevel=1,
            )
        else:
            self._made[header]["INTER"] = "HOLD"

    def _set(self, header: str, **values: str | float) -> None:
        for key, value in values.items():
            self.link.write(f"{header} {key},{value}")
        self._expect(header, **values)

    def _expect(self, header: str, **values: str | float) -> None:
        if differences := self._differences(header, values):
            raise self.refusal(
                f"reports that {differences[0]}; restore its default set-up and try again"
            )
        self._made[header] = self._made.get(header, {}) | values

    def _differences(self, header: str, values: Mapping[str, str | float]) -> list[str]:
        fields, differences = self._read(header), []
        for key, value in values.items():
            found = _after(key, fields).removesuffix(".bin")
            if isinstance(value, str):
                same = found == value
            else:
                same = math.isclose(_number(found), value, rel_tol=1e-5, abs_tol=1e-6)
            if not same:
                differences.append(f"{header} {key} is {found[:80]}, not {value}")
        return differences

    def _read(self, header: str) -> list[str]:
        """The fields of a reply, led by its header's last word, which is the first field's key."""
        reply = self.link.query(f"{header}?")
        if not reply.startswith(f"{header} "):
            raise self.link.fault(f"answered {header}? with {reply[:80]!r}")
        self.details[header] = reply.removeprefix(f"{header} ")
        return [header.partition(":")[2], *self.details[header].split(",")]


def _after(key: str, fields: list[str]) -> str:
    return dict(pairwise(fields)).get(key, "")


def _number(text: str) -> float:
    """A number followed by its unit; NaN, which equals nothing, for anything else."""
    with suppress(ValueError):
        return float(text.rstrip("VHZSa/s"))
    return math.nan
