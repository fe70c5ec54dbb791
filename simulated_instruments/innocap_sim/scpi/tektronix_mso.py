"""Tektronix 2, 4, 5 and 6 Series MSO scopes."""

import time
from typing import Any, ClassVar

import numpy as np

from innocap_sim.scpi.instrument import Reply, command
from innocap_sim.scpi.scope import Scope, Sweep, step_down
from innocap_sim.scpi.syntax import Rejected, block, choice, count, flag, number, to_choice

_FORM = "{:.4E}"
_STATES = {"running": "AUTO", "armed": "REAdy", "triggered": "TRIGger", "stopped": "SAVe"}
_RATES = (1, 1.25, 2.5, 3.125, 5, 6.25)
_ENCODINGS = {"RIB": ">i", "SRI": "<i", "RPB": ">u", "SRP": "<u"}
_FIELDS = "NR_Pt", "XINcr", "XZEro", "PT_Off", "YMUlt", "YOFf", "YZEro"


class TektronixMso(Scope):
    SETTINGS: ClassVar = {
        "headers": flag("HEADer", True),
        "verbose": flag("VERBose", True),
        "display": flag("DISplay:WAVEView#:CH#:STATE"),
        "scale": number("CH#:SCAle", 0.1, form=_FORM),
        "offset": number("CH#:OFFSet", 0.0, form=_FORM),
        "position": number("CH#:POSition", 0.0, 0, 0, _FORM),
        "probe": number("CH#:PROBEFunc:EXTAtten", 1.0, 1e-9, form=_FORM),
        "termination": number("CH#:TERmination", 1e6, 1e6, 1e6, _FORM),
        "coupling": choice("CH#:COUPling", "DC AC"),
        "invert": flag("CH#:INVert"),
        "bandwidth": number("CH#:BANdwidth", 500e6, 20e6, 500e6, _FORM),
        "time_mode": choice("HORizontal:MODe", "AUTO MANual"),
        "rate": number("HORizontal[:MODe]:SAMPLERate", 1.25e9, 1, 1.25e9, _FORM),
        "depth": count("HORizontal[:MODe]:RECOrdlength", 1250, 1000, 10_000_000),
        "time_position": number("HORizontal:POSition", 50.0, 0, 100, "{:.4f}"),
        "delay": flag("HORizontal:DELay:MODe"),
        "acquisition": choice("ACQuire:MODe", "SAMple PEAKdetect HIRes AVErage"),
        "sweep": choice("ACQuire:STOPAfter", "RUNSTop SEQuence"),
        "trigger_type": choice("TRIGger:A:TYPe", "EDGE"),
        "trigger_mode": choice("TRIGger:A:MODe", "AUTO NORMal"),
        "trigger_source": choice("TRIGger:A:EDGE:SOUrce", "CH1 CH2 CH3 CH4 AUXiliary"),
        "trigger_coupling": choice("TRIGger:A:EDGE:COUPling", "DC HFRej LFRej NOISErej"),
        "holdoff": number("TRIGger:A:HOLDoff:TIMe", 0.0, 0, 10, _FORM),
        "frames": flag("HORizontal:FASTframe:STATE"),
        "slope": choice("TRIGger:A:EDGE:SLOpe", "RISe FALL"),
        "level": number("TRIGger:A:LEVel:CH#", 0.0, form=_FORM),
        "external_level": number("TRIGger:AUXLevel", 0.0, form=_FORM),
        "source": choice("DATa:SOUrce", "CH1 CH2 CH3 CH4"),
        "encoding": choice("DATa:ENCdg", "RIBinary SRIbinary RPBinary SRPbinary ASCIi"),
        "width": count("DATa:WIDth", 1, 1, 2),
        "first": count("DATa:STARt", 1),
        "last": count("DATa:STOP", 1250),
    }
    PARTIAL_WORDS = True
    KEEPS_REPLIES = True
    NOISE = (100e-6, 0.012)
    realised_bandwidth = True
    """Whether the bandwidth that it reports counts the filter of high-resolution mode."""

    def reset(self) -> None:
        super().reset()
        self._counted_from = 0

    def bits(self) -> int:
        return 16 if self.get("acquisition") == "HIR" else 8 if self.model[3] == "2" else 12

    def diverted(self) -> bool:
        return bool(self.get("frames"))

    def level(self) -> float:
        source = self.get("trigger_source")
        return float(
            self.get("external_level") if source == "AUX" else self.get("level", int(source[2]))
        )

    def sweep(self) -> Sweep:
        before = 0.5 if self.get("delay") else self.get("time_position") / 100
        points, rate = self.get("depth"), self.get("rate")
        return Sweep(points, rate, -round(before * points) / rate)

    def put(self, name: str, value: Any, n: int = 1) -> None:
        if name in ("depth", "rate") and self.get("time_mode") == "AUTO":
            raise Rejected(221, "Settings conflict")
        if name == "frames" and self.model[3] == "2":
            raise Rejected(113, self.UNDEFINED)
        if name == "rate":
            value = step_down(value, _RATES)
        super().put(name, round(value, 1) if name == "time_position" else value, n)

    def show(self, name: str, n: int) -> str:
        if name == "bandwidth" and self.realised_bandwidth and self.get("acquisition") == "HIR":
            return _FORM.format(min(self.get(name, n), 0.4 * self.get("rate")))
        if self.get("verbose"):
            return self.SETTINGS[name].verbose(self.get(name, n)).upper()
        return super().show(name, n)

    def label(self, reply: Reply) -> Reply:
        if not (reply and self.get("headers")) or self.header.startswith("*"):
            return reply
        header = f":{self.header.upper().rstrip('?')} "
        return header + reply if isinstance(reply, str) else header.encode() + reply

    def _window(self, points: int) -> tuple[int, int]:
        first, last = sorted((self.get("first"), self.get("last")))
        return min(first, points) - 1, min(last, points)

    def _scaling(self) -> dict[str, str]:
        record = self.record()
        if not (seen := record.inputs.get(self.source)):
            raise Rejected(2244, "Source waveform is not active")
        first, stop = self._window(record.sweep.points)
        unsigned = self.get("encoding") in ("RPB", "SRP")
        step = seen.volts_per_code * 2.0 ** (seen.bits - 8 * self.get("width"))
        zero = seen.centre - unsigned * step * 2 ** (8 * self.get("width") - 1)
        trigger = round(-record.sweep.start * record.sweep.rate) - first
        values = (stop - first, 1 / record.sweep.rate, 0.0, trigger, step, 0.0, zero)
        return {
            name: str(value) if isinstance(value, int) else f"{value:.8E}"
            for name, value in zip(_FIELDS, values, strict=True)
        }

    @command("ACQuire:STATE")
    def _acquire_state(self, n: int, text: str) -> None:
        if to_choice(text, "0 OFF STOP 1 ON RUN") in ("0", "OFF", "STOP"):
            self.stop()
            return
        self._counted_from = self.acquisitions
        (self.single if self.get("sweep") == "SEQ" else self.run)()

    @command("ACQuire:STATE?")
    def _acquiring(self, n: int, text: str) -> Reply:
        return str(int(self.poll() != "stopped"))

    @command("ACQuire:NUMACq?")
    def _count(self, n: int, text: str) -> Reply:
        return str(self.acquisitions - self._counted_from)

    @command("HORizontal:SCAle?")
    def _time_scale(self, n: int, text: str) -> Reply:
        return _FORM.format(self.get("depth") / self.get("rate") / 10)

    @command("TRIGger")
    def _force(self, n: int, text: str) -> None:
        to_choice(text, "FORCe")
        self.force()

    @command("TRIGger:STATE?")
    def _state(self, n: int, text: str) -> Reply:
        word = _STATES.get(self.poll(), "ARMed")
        return word.upper() if self.get("verbose") else to_choice(word, word)

    @command("*OPC?")
    def _complete(self, n: int, text: str) -> Reply:
        """It waits for the acquisition, so it never answers while the trigger is still to come."""
        while (phase := self.poll()) in ("lingering", "filling", "triggered"):
            time.sleep(0.001)
        return None if phase == "armed" and self.poll() == "armed" else "1"

    @command("*ESR?")
    def _event_register(self, n: int, text: str) -> Reply:
        return "32" if self.errors else "0"

    @command("ALLEv?")
    def _events(self, n: int, text: str) -> Reply:
        events = ",".join(event.lstrip("+-") for event in self.errors)
        self.errors.clear()
        return events or '0,"No events to report - queue empty"'

    @command("WFMOutpre:BYT_Nr")
    def _set_width(self, n: int, text: str) -> None:
        self.put("width", self.SETTINGS["width"].parse(text))

    @command(*(f"WFMOutpre:{field}?" for field in _FIELDS))
    def _field(self, n: int, text: str) -> Reply:
        asked = self.header.upper().split(":")[1].rstrip("?")
        return next(
            value for name, value in self._scaling().items() if name.upper().startswith(asked)
        )

    @command("WFMOutpre?")
    def _preamble(self, n: int, text: str) -> Reply:
        """Its fields differ in number between the series."""
        points, dt, t0, trigger, *volts = self._scaling().values()
        extra = [] if self.model[3] == "2" else ["LINEAR"]
        width = str(self.get("width"))
        return ";".join(
            [width, "BINARY", points, "Y", *extra, '"s"', dt, t0, trigger, '"V"', *volts]
        )

    @command("CURVe?")
    def _curve(self, n: int, text: str) -> Reply:
        record = self.record()
        if not (seen := record.inputs.get(self.source)):
            raise Rejected(2244, "Source waveform is not active")
        width = self.get("width")
        codes = record.codes(self.source, *self._window(record.sweep.points))
        codes = (codes << 16 - seen.bits) >> 16 - 8 * width
        if self.get("encoding") == "ASCI":
            return ",".join(map(str, codes))
        dtype = np.dtype(f"{_ENCODINGS[self.get('encoding')]}{width}")
        if dtype.kind == "u":
            codes = codes.astype(np.int32) + 2 ** (8 * width - 1)
        return block(self.spoil(codes.astype(dtype, copy=False)))
