"""The protocol file: what to measure, whatever the bench."""

import itertools
import math
from collections.abc import Mapping
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from innocap import config
from innocap.config import Section
from innocap.config.files import keys, suggest
from innocap.config.units import (
    Count,
    Density,
    Hertz,
    Number,
    Rate,
    Seconds,
    SignedVolts,
    Volts,
    spell,
)
from innocap.errors import InputError, option
from innocap.mask import Mask, count_nodes, node_cutoff, require_whole_cycle, seeded_mask

KNOB = "circuit."
_OF_THE_WHOLE_RUN = (
    "sweep", "paired", "interleave", "controls", "notes", "drive.file", "stop.time", "stop.measure",
)  # fmt: skip
_FIXED_BY_A_FILE = ("symbols", "inputs", "stop.half_width", "drive.law")
_CHECKED_TOGETHER = {
    "drive.symbol_time", "drive.carrier", "readout.cutoff", "noise.rate", "noise.records",
    "drive.mask", "inputs", "trials", "stop.half_width",
}  # fmt: skip
"""Where one of these is swept, only each point's own values need agree."""
CAPACITIES = {"c_ip": "C_ip", "nonlinear": "the nonlinear capacity"}
"""The measures of a stop rule that are not scores, with their names in words."""
LEAST_SYMBOLS = 16
MOST_POINTS = 10_000
MOST_TRIALS = 10_000_000


class Drive(Section):
    """The input. Volts are those at the circuit's source, after the summing network."""

    symbol_time: Annotated[Seconds, Field(gt=0)]
    amplitude: Annotated[Volts, Field(gt=0)]
    """Volts for a symbol of 1: the peak of uniform and binary symbols, the rms of others."""
    offset: SignedVolts = 0.0
    """A bias under the symbols, from the start of the wash-out to the last of them."""
    law: Literal["uniform", "gaussian", "binary", "channel"] = "uniform"
    snr: Annotated[Number, Field(ge=6, le=200)] = 20.0
    """In dB, of the symbols of the law "channel": a message, distorted and with noise added."""
    file: Path | None = None
    """Symbols to play in place of random ones: one column of numbers, cut into inputs."""
    carrier: Hertz | None = None
    mask: Mask | None = None
    """Multiplies each of the equal parts of a symbol: their values, or a count of seeded signs."""

    @field_validator("law", mode="before")
    @classmethod
    def _any_case(cls, law: object) -> object:
        return law.lower() if isinstance(law, str) else law

    @property
    def cycles(self) -> int:
        """Carrier cycles in a symbol; 0 with no carrier."""
        return round((self.carrier or 0) * self.symbol_time)

    @property
    def nodes(self) -> int:
        return count_nodes(self.mask)


class Noise(Section):
    density: Density = 0.0
    """One-sided, in V/sqrt(Hz), at a temperature of 1."""
    temperature: Annotated[Number, Field(ge=0)] = 1.0
    rate: Rate | None = None
    """How often the held noise changes."""
    records: Annotated[Count, Field(ge=2)] | None = None
    """For the crossed design: every input is played with each of these, `trials` times."""


class Readout(Section):
    cutoff: Hertz | None = None
    """The -6 dB point of the I/Q low-pass filter; a quarter of the carrier by default."""


class Stop(Section):
    """When a run stops adding inputs to those that the protocol asks for: at the first limit."""

    measure: Annotated[str, AfterValidator(str.lower)] = "c_ip"
    """Whose interval counts: "c_ip", "nonlinear", or a task of `score` such as "narma10"."""
    half_width: Annotated[Number, Field(gt=0)] | None = None
    """Add inputs until the interval is no wider than plus or minus this."""
    time: Annotated[Seconds, Field(gt=0)] | None = None
    """Bench time for the whole run, which is spent where the intervals are widest."""
    max_inputs: Annotated[Count, Field(ge=1)] = 1000
    """Of each point. Where `time` is given, that alone is the limit by default."""

    @model_validator(mode="before")
    @classmethod
    def _limited_by_time(cls, keys: object) -> object:
        if isinstance(keys, dict) and keys.get("time"):
            return {"max_inputs": MOST_TRIALS} | keys
        return keys

    @property
    def adds_inputs(self) -> bool:
        return bool(self.half_width or self.time)

    @property
    def aim(self) -> str:
        """The measure in words."""
        return CAPACITIES.get(self.measure, f"the NMSE of {self.measure}")


class Protocol(Section):
    drive: Drive
    symbols: Annotated[Count, Field(ge=LEAST_SYMBOLS, le=10_000_000)] = 2000
    washout: Annotated[Count, Field(ge=1, le=1_000_000)] = 50
    """Symbols played and discarded before each trial; also the silence around the sync marks."""
    inputs: Annotated[Count, Field(ge=1)] = 1
    trials: Annotated[Count, Field(ge=1)] = 4
    taps: Annotated[Count, Field(ge=1, le=1000)] = 1
    """Readouts in a symbol; by default, one for each node of the mask."""
    seed: Count = 0
    noise: Noise = Noise()
    readout: Readout = Readout()
    stop: Stop = Stop()
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    paired: bool = False
    """Play the same symbols and injected noise at every point, so that differences are sharp."""
    interleave: bool = False
    """Take one input of every point in turn, so that drift does not follow the sweep."""
    controls: bool = True
    """Take a floor record and two lead-in records at each point."""
    notes: str = ""

    @field_validator("sweep", mode="before")
    @classmethod
    def _dotted(cls, sweep: object) -> object:
        if not isinstance(sweep, Mapping):
            return sweep
        axes = config.flatten(sweep)
        for key in axes:
            if key in _OF_THE_WHOLE_RUN:
                raise ValueError(
                    f"{key} holds for a whole run, so it cannot be swept; take a run for each "
                    f"value, with {option('overrides', {key: 'VALUE'})}"
                )
            if key not in _VALUE_KEYS and not key.startswith(KNOB):
                raise ValueError(suggest(key, [*_VALUE_KEYS, f"{KNOB}{key.split('.')[-1]}"]))
        return axes

    @model_validator(mode="after")
    def _tap_for_each_node(self) -> Self:
        if "taps" not in self.model_fields_set:
            vars(self)["taps"] = self.drive.nodes
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        points = math.prod(map(len, self.sweep.values()))
        if points > MOST_POINTS:
            raise ValueError(f"the sweep has {points:,} points; the limit is {MOST_POINTS:,}")
        for key in _FIXED_BY_A_FILE:
            if self.drive.file and key in self.sweep:
                raise ValueError(f"drive.file gives the symbols, so {key} cannot be swept")
        if self.sweep.keys() & _CHECKED_TOGETHER:
            return self
        time = self.drive.symbol_time
        _whole("drive.carrier", self.drive.carrier, "Hz", time, "carrier cycles")
        _whole("noise.rate", self.noise.rate, "S/s", time, "noise values")
        if self.readout.cutoff and not self.drive.carrier:
            raise ValueError("readout.cutoff needs drive.carrier; a plain readout has no filter")
        if self.drive.carrier and not self.readout.cutoff:
            require_whole_cycle(self.drive.carrier, time, self.drive.nodes, "readout.cutoff")
        require_trials(points * self.inputs * self.trials_per_input)
        if self.noise.records and min(self.inputs, self.trials) < 2:
            raise ValueError("the crossed design (noise.records) needs 2 or more inputs and trials")
        if self.stop.adds_inputs and self.stop.measure == "c_ip" and self.trials < 2:
            raise ValueError("[stop] needs an interval of C_ip, so trials must be 2 or more")
        return self

    @property
    def trials_per_input(self) -> int:
        return self.trials * (self.noise.records or 1)

    @property
    def noise_per_symbol(self) -> int:
        """Held noise values in a symbol; by default 20, or 8 a carrier cycle if that is more.

        The default is rounded up to a whole number in each node.
        """
        if self.noise.rate:
            return round(self.noise.rate * self.drive.symbol_time)
        return self.drive.nodes * math.ceil(max(20, 8 * self.drive.cycles) / self.drive.nodes)

    def noise_values(self, samples_per_symbol: int | None) -> int:
        """The same, raised until each lasts whole samples, as a fixed rate may need."""
        least, samples = self.noise_per_symbol, samples_per_symbol or self.noise_per_symbol
        return next((count for count in range(least, samples) if samples % count == 0), samples)

    @property
    def cutoff(self) -> float | None:
        """The I/Q filter's cutoff in Hz; None for a plain readout."""
        drive = self.drive
        if not drive.carrier:
            return None
        return self.readout.cutoff or node_cutoff(drive.carrier, drive.symbol_time, drive.nodes)

    @property
    def mask(self) -> tuple[float, ...]:
        """The value of each node, as played; (1.0,) with no mask."""
        mask = self.drive.mask
        return mask if isinstance(mask, tuple) else seeded_mask(self.drive.nodes, self.seed)

    def changed(self, settings: Mapping[str, Any]) -> "Protocol":
        """This protocol with some dotted keys replaced. Replacing a swept key ends its sweep."""
        flat = config.flatten(self.model_dump(exclude_unset=True, exclude_none=True))
        return _overridden(flat, settings, "protocol")

    def grid(self) -> list[dict[str, Any]]:
        """The swept values of each point, as written; the last key runs fastest."""
        product = itertools.product(*self.sweep.values())
        return [dict(zip(self.sweep, values, strict=True)) for values in product]

    def at(self, coords: Mapping[str, Any]) -> "Protocol":
        """The protocol of one point, with its swept values in place. Knobs are the bench's.

        A swept carrier moves the symbol time to the nearest whole number of its cycles, and the
        noise rate along with it.
        """
        own = {key: value for key, value in coords.items() if not key.startswith(KNOB)}
        if "drive.carrier" in own:
            asked = self._with(own, alone=False)
            time = max(1, asked.drive.cycles) / (asked.drive.carrier or math.nan)
            own["drive.symbol_time"] = time
            if asked.noise.rate:
                own["noise.rate"] = max(1, asked.noise_per_symbol) / time
        return self._with(own, alone=True)

    def swept_value(self, key: str, written: object) -> Any:
        """A value of one of the protocol's own swept keys, checked and in SI units."""
        value = reduce(getattr, key.split("."), self._with({key: written}, alone=False))
        if isinstance(value, tuple):
            raise InputError(f"sweep: {key} takes counts; take a run for each list of values")
        return value

    def _with(self, values: dict[str, Any], alone: bool) -> "Protocol":
        """With some values replaced: as a point `alone`, or as still part of a sweep."""
        flat = config.flatten(self.model_dump(exclude={"sweep"}, exclude_none=True))
        if "taps" not in self.model_fields_set:
            del flat["taps"]
        sweep = {} if alone else {key: [None] for key in self.sweep | values}
        return config.validate(Protocol, flat | values | {"sweep": sweep}, "sweep")


_VALUE_KEYS = [
    key for key in keys(Protocol) if not any(k.startswith(f"{key}.") for k in keys(Protocol))
]


def require_trials(trials: int) -> None:
    if trials > MOST_TRIALS:
        raise InputError(f"this asks for {trials:,} trials; the limit is {MOST_TRIALS:,}")


def _whole(key: str, rate: float | None, name: str, symbol_time: float, what: str) -> None:
    if rate is None:
        return
    count = rate * symbol_time
    if not math.isclose(count, round(count), rel_tol=1e-5):
        nearest = max(1, round(count))
        raise ValueError(
            f"{key} = {spell(rate, name)} puts {count:.5g} {what} in a symbol, and it must be a "
            f'whole number; set {key} = "{spell(nearest / symbol_time, name)}" or '
            f'drive.symbol_time = "{spell(nearest / rate, "s")}"'
        )


def _is_masked(flat: Mapping[str, Any]) -> bool:
    return any(flat.get(key) is not None for key in ("drive.mask", "sweep.drive.mask"))


def load_protocol(
    source: str | PathLike[str], overrides: Mapping[str, Any] | None = None
) -> Protocol:
    """Read a protocol from a path or a shipped name. Overriding a swept key ends its sweep."""
    path = config.locate(source, "protocol", "innocap.protocols")
    flat = config.read(path)
    if isinstance(flat.get("drive.file"), str):
        flat["drive.file"] = path.parent / flat["drive.file"]
    return _overridden(flat, overrides or {}, f"protocol {source}")


def _overridden(flat: dict[str, Any], overrides: Mapping[str, Any], where: str) -> Protocol:
    changes = config.flatten(overrides)
    if _is_masked(changes) and not _is_masked(flat):
        flat.pop("taps", None)  # They were chosen for a symbol with no nodes.
    flat = {key: value for key, value in flat.items() if key.removeprefix("sweep.") not in changes}
    protocol = config.validate(Protocol, flat | changes, where)
    if protocol.drive.file and not protocol.drive.file.is_file():
        raise InputError(f"{where}: drive.file {protocol.drive.file} does not exist")
    return protocol
