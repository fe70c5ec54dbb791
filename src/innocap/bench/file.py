"""The bench file: instruments, wiring, limits, and what a simulator makes of them."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from innocap import config
from innocap.bench.circuit import AnyCircuit, file_keys
from innocap.bench.knobs import KnobTable
from innocap.config import Section
from innocap.config.units import Amperes, Count, Number, Ohms, Rate, Seconds, Volts
from innocap.errors import InputError

Gain = Annotated[Number, Field(gt=0)]
Chance = Annotated[Number, Field(ge=0, le=1)]
_ADDRESSED = ("scpi", "ni-daqmx", "audio")
"""The drivers that need an address. A user's own may find its instruments as it likes."""
_SLOW_TIMEOUT = 3600
_DAY = 86_400
_SIMULATED_ADDRESS = re.compile(r"^$|^direct|127\.0\.0\.1|localhost")


class GeneratorTable(Section):
    address: str = ""
    """A VISA resource; for NI-DAQmx a device name, or grpc://HOST:PORT/DEVICE."""
    drive: Count | list[Count] = 1
    """The output that plays the drive, numbered as on the front panel, or one for each drive."""
    noise: Count | None = None
    """The output that plays the noise. Without one, noise is summed into the (first) drive."""
    rate: Rate = 2e6
    """The fastest rate to play at; a run picks one that fits the symbol time."""
    full_scale: Annotated[Volts, Field(gt=0)] = 20.0
    """A sound card's peak volts at full scale. The default is more than any line output gives."""

    @field_validator("drive")
    @classmethod
    def _one_or_several(cls, drive: int | list[int]) -> int | list[int]:
        if isinstance(drive, int):
            return drive
        if not drive or len(set(drive)) < len(drive):
            raise ValueError("needs an output for each drive, all different, such as [1, 2]")
        return drive if len(drive) > 1 else drive[0]


class DigitiserTable(Section):
    address: str = ""
    """A VISA resource. An NI-DAQmx card is its own digitiser and needs none."""
    reference: Count = 1
    readout: Annotated[list[Count], Field(min_length=1)] = Field(default_factory=lambda: [2])
    trigger: Count | Literal["EXT"] = "EXT"
    """The scope input wired to the generator's trigger output."""
    rate: Rate = 1e6
    """The slowest rate to record at. On a shared clock the generator's rate is used."""
    range: Annotated[Volts, Field(gt=0)] | None = None
    """Plus or minus this on the readout channels. By default pilot trials set it."""
    terminals: Literal["differential", "rse", "nrse"] = "differential"
    """How an NI-DAQmx card's inputs are wired."""
    full_scale: Annotated[Volts, Field(gt=0)] | None = None
    """A sound card's, on its inputs; by default that of its outputs."""
    skew: Annotated[Number, Field(ge=-100, le=100)] = 0.0
    """Samples by which a sound card takes each readout after the reference."""

    @field_validator("readout", mode="before")
    @classmethod
    def _one_or_many(cls, readout: object) -> object:
        return readout if isinstance(readout, list | tuple) else [readout]

    @field_validator("trigger", mode="before")
    @classmethod
    def _any_case(cls, trigger: object) -> object:
        return trigger.upper() if isinstance(trigger, str) else trigger


class Network(Section):
    """The circuit's source is drive_gain x drive + noise_gain x noise, behind a resistance."""

    source_resistance: Annotated[Ohms, Field(gt=0)] = 50.0
    load_resistance: Ohms = 0.0
    """The least impedance the circuit shows at any frequency; it bounds the current."""
    buffered: bool = False
    """An amplifier supplies the circuit's current, so the outputs' own limit does not apply."""
    drive_gain: Gain = 1.0
    noise_gain: Gain = 1.0
    measured_noise_gain: Gain | None = None
    """What `innocap tune` found for noise_gain. Results then give the measured temperature."""


class SafeLimits(Section):
    """Peaks of drive plus noise at the circuit's source that must never be passed."""

    voltage: Annotated[Volts, Field(gt=0)]
    current: Amperes


class Simulation(Section):
    """Which instruments to emulate, and the flaws and faults to give them."""

    generator: str = ""
    """The model to emulate, such as 33522B or USB-6363."""
    digitiser: str = ""
    """The scope model to emulate, such as DHO804."""
    seed: Count = 0
    real_time: bool = False
    """Take as long over a playback as real instruments do."""
    floor: Volts | None = None
    """The digitiser's own noise, rms, in place of its model's."""
    pause: Annotated[Seconds, Field(le=1)] = 1e-3
    """Silence between one playback and the next, in which the circuit rings down."""
    refine: Annotated[Count, Field(ge=1, le=1000)] = 1
    """Divide the integrator's step by this, to see that a result does not depend on it."""

    noise_gain: Gain | None = None
    """The noise path's true gain, where it is not network.noise_gain."""
    terminator: Annotated[Ohms, Field(gt=0)] | None = None
    """A resistor left across the reference input. It loads the source, and so the circuit too."""
    inverted: Literal["drive", "noise", "reference", "readout"] | None = None
    """One connection whose polarity is the wrong way round."""

    trigger_jitter: Annotated[Seconds, Field(le=0.1)] = 0.0
    """Rms error of the instant at which a record starts."""
    clock_offset_ppm: Annotated[Number, Field(ge=-1e5, le=1e5)] = 0.0
    """How fast the digitiser's clock runs against the generator's."""

    gain_drift: Number = 0.0
    """Fractional change of the readout's gain per second of playback."""
    resonance_drift: Number = 0.0
    """Fractional change of the circuit's resonance per second of playback."""
    hum: Volts = 0.0
    """Peak mains hum on the readout, at a phase that no trigger knows."""
    mains: Annotated[Number, Field(gt=0)] = 50.0
    pickup: Volts = 0.0
    """Rms of interference on the readout that is the same after every trigger."""

    # Each is the chance that one playback suffers the fault.
    missed_trigger: Chance = 0.0
    stale_record: Chance = 0.0
    slow_reply: Chance = 0.0
    late_reply: Chance = 0.0
    short_block: Chance = 0.0
    dropped_connection: Chance = 0.0
    overflow: Chance = 0.0
    # These strike at one instant, and no instrument reports them.
    lost_sample: Chance = 0.0
    doubled_sample: Chance = 0.0
    gap: Chance = 0.0
    """Sixteen samples are silent."""
    gain_step: Chance = 0.0
    """The gain falls by a fifth for the rest of the playback."""
    faulty_side: Literal["generator", "digitiser"] = "digitiser"
    """Whose samples those four strike."""


class Bench(Section):
    driver: str = "scpi"
    generator: GeneratorTable = GeneratorTable()
    digitiser: DigitiserTable = DigitiserTable()
    network: Network = Network()
    limits: SafeLimits
    timeout: Annotated[Seconds, Field(ge=1e-3, le=_DAY)] = 10.0
    """How long an instrument may stay silent, beyond the length of the record."""
    circuit: AnyCircuit | None = None
    """The circuit's nominal values: what a simulator runs, and what theory curves assume."""
    knobs: dict[str, KnobTable] = Field(default_factory=dict)
    """How each `circuit.NAME` sets itself, by NAME."""
    simulation: Simulation | None = None
    notes: str = ""
    _read_only: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.generator.noise in self.drives:
            raise ValueError("generator.noise is the drive's output; remove it to sum the noise in")
        if self.circuit and len(self.drives) not in (1, len(nodes := self.circuit.input_nodes)):
            raise ValueError(
                f"generator.drive names {len(self.drives)} outputs, and the circuit has "
                f"{len(nodes)} input(s): {', '.join(nodes)}; give it one input for each drive"
            )
        if len(set(self.channels)) < len(self.channels):
            raise ValueError("digitiser.reference and digitiser.readout must all differ")
        if self.simulation and not self.circuit:
            raise ValueError("a simulated bench needs a [circuit] table")
        if not self.simulation and not self.generator.address and self.driver in _ADDRESSED:
            raise ValueError("generator.address is missing; add it, or a [simulation] table")
        if self.simulation and not _SIMULATED_ADDRESS.search(self.generator.address):
            raise ValueError("generator.address names a real instrument; remove [simulation]")
        for name, knob in self.knobs.items():
            self._check_knob(name, knob)
        return self

    def _check_knob(self, name: str, knob: KnobTable) -> None:
        table, address = f"knobs.{name}", self.knob_address(knob)
        if self.simulation and not _SIMULATED_ADDRESS.search(address):
            raise ValueError(f"{table}.address names a real instrument; remove it or [simulation]")
        if not (self.simulation or address or knob.function):
            raise ValueError(f"{table}.address is missing; add it")
        own_card = self.driver == "ni-daqmx" and address.lower() == self.generator.address.lower()
        if own_card and knob.output in self.outputs:
            raise ValueError(f"{table}.output plays the drive or the noise; choose a spare one")
        if self.circuit and self.circuit.has(name):
            given = getattr(self.circuit, name, None)
            if knob.value is not None or not isinstance(given, int | float):
                raise ValueError(f"[circuit] describes {table}; give its value as circuit.{name}")
        low, high = knob.bounds
        if not low <= (value := self._knob_value(name)) <= high:
            raise ValueError(
                f"circuit.{name} = {knob.outside(value)}; change it, or {table}.bounds"
            )

    def knob_address(self, knob: KnobTable) -> str:
        """Its instrument's. An analogue output is by default on the card that plays."""
        on_the_card = knob.output is not None and self.driver == "ni-daqmx"
        return knob.address or (self.generator.address if on_the_card else "")

    @property
    def knob_values(self) -> dict[str, float]:
        """Where each of `knobs` stands unless it is swept, by a key such as "circuit.bias"."""
        return {f"circuit.{name}": self._knob_value(name) for name in self.knobs}

    def _knob_value(self, name: str) -> float:
        if self.circuit and self.circuit.has(name):
            return float(getattr(self.circuit, name))
        knob = self.knobs[name]
        return knob.safe if knob.value is None else knob.value

    @property
    def drives(self) -> list[int]:
        """The outputs that play symbols, in the order of the circuit's inputs."""
        drive = self.generator.drive
        return [drive] if isinstance(drive, int) else list(drive)

    @property
    def outputs(self) -> list[int]:
        """Generator outputs in the order of a waveform's rows: the drives, then any noise."""
        noise = self.generator.noise
        return self.drives + ([] if noise is None else [noise])

    @property
    def output_gains(self) -> list[float]:
        """The network's nominal gain from each of `outputs` to the source that it feeds."""
        drives, network = self.drives, self.network
        return [network.drive_gain if n in drives else network.noise_gain for n in self.outputs]

    @property
    def channels(self) -> list[int]:
        """Digitiser inputs in the order of a capture's rows: the reference, then the readouts."""
        return [self.digitiser.reference, *self.digitiser.readout]

    @property
    def read_only(self) -> bool:
        """A dry run: drivers may ask the instruments, and must change nothing on them."""
        return self._read_only

    def as_read_only(self) -> "Bench":
        bench = self.model_copy()
        bench._read_only = True
        return bench

    def changed(self, settings: Mapping[str, Any]) -> "Bench":
        """This bench with some dotted keys replaced, such as {"circuit.beta": 2}."""
        flat = config.flatten(self.model_dump(exclude_unset=True, exclude_none=True))
        return _validated(flat, settings, "bench")


def load_bench(source: str | PathLike[str], overrides: Mapping[str, Any] | None = None) -> Bench:
    """Read a bench from a path or a shipped name."""
    path = config.locate(source, "bench", "innocap.benches")
    flat, changes = config.read(path), config.flatten(overrides or {})
    if isinstance(flat.get("circuit.file"), str) and "circuit.file" not in changes:
        flat |= file_keys(flat.get("circuit.kind"), flat["circuit.file"], path.parent)
    for key, function in flat.items():
        if re.fullmatch(r"knobs\..+\.function", key) and ".py:" in str(function):
            file, _, name = str(function).rpartition(":")
            flat[key] = f"{(path.parent / file).resolve()}:{name}"
    bench = _validated(flat, changes, f"bench {source}")
    # An emulated instrument is silent while its circuit is being simulated.
    circuit = bench.circuit if bench.simulation else None
    slow = circuit and circuit.is_slow(bench.network.source_resistance)
    if slow and "timeout" not in bench.model_fields_set:
        return bench.changed({"timeout": _SLOW_TIMEOUT})
    return bench


def _validated(flat: dict[str, Any], overrides: Mapping[str, Any], where: str) -> Bench:
    """A bench with some keys replaced. `circuit.NAME` sets a knob, with or without a [circuit]."""
    changes = config.flatten(overrides)
    names = {key.split(".")[1] for key in flat | changes if key.startswith("knobs.")}
    turned = {name: changes.pop(key) for name in names if (key := f"circuit.{name}") in changes}
    flat = _overridden(flat, changes)
    bench = config.validate(Bench, flat, where)
    for name, given in turned.items():
        key = f"circuit.{name}"
        home = key if bench.circuit and bench.circuit.has(name) else f"knobs.{name}.value"
        try:
            flat[home] = bench.knobs[name].number(given)
        except ValueError as error:
            raise InputError(f"{where}: {key}: {error}") from None
    return config.validate(Bench, flat, where) if turned else bench


def _overridden(flat: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A bench's keys with some replaced. A new circuit.file is read, from the working folder."""
    changes = config.flatten(overrides)
    if not isinstance(changes.get("circuit.file"), str | PathLike):
        return flat | changes
    kind = changes.get("circuit.kind", flat.get("circuit.kind"))
    if kind != flat.get("circuit.kind"):
        flat = {key: value for key, value in flat.items() if not key.startswith("circuit.")}
    return flat | changes | file_keys(kind, changes["circuit.file"], Path())
