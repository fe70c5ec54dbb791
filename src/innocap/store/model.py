"""What a run holds besides its arrays. The field names are keys of the commit record."""

from dataclasses import dataclass, field
from math import nan
from typing import Any, Literal

FORMAT_VERSION = 1

Kind = Literal["trial", "floor", "lead_in", "pilot", "rejected"]


@dataclass(frozen=True)
class Header:
    channels: tuple[str, ...]
    """Names of the rows of raw codes; the reference first, when there is one."""
    reference: str | None
    planned: int
    """Trials in the whole run."""
    protocol: dict[str, Any] | None
    bench: dict[str, Any] | None
    instruments: dict[str, Any]
    notes: str = ""
    source: dict[str, Any] = field(default_factory=dict)
    """Where imported data came from."""


@dataclass(frozen=True)
class Resumption:
    """A later sitting of a run, and how it differed from the first."""

    time: float
    """Unix seconds. Records with a later time were taken in this sitting, or after it."""
    committed: int
    """Trials that the run held when it was resumed."""
    instruments: dict[str, Any]
    """As `Header.instruments`."""
    changes: dict[str, Any]
    """The new value of each setting that differs from the header's."""
    software: dict[str, str]


@dataclass(frozen=True)
class Sampling:
    """A point's timing in seconds and hertz, as the instruments read it back."""

    steps: int
    symbol_time: float | None
    rate: float | None
    """The digitiser's."""
    carrier: float | None = None
    samples_per_symbol: int | None = None
    """The generator's."""


@dataclass(frozen=True)
class ReadoutSet:
    """How a point's readouts were derived from its raw codes."""

    name: str
    features: tuple[str, ...]
    taps: int = 1
    cutoff: float | None = None


@dataclass(frozen=True)
class Record:
    """One row of a point's table. Tuples are empty, or hold one entry for every channel."""

    kind: Kind
    input: int = 0
    noise_record: int = 0
    repeat: int = 0
    take: int = 0
    """Rises when the whole point is taken again; only the highest take counts."""
    time: float = nan
    """Unix seconds."""
    start: float = 0.0
    """Fractional index into the raw codes at which step 0 begins."""
    ratio: float = 1.0
    """Digitiser samples that really pass per nominal sample."""
    scaling: tuple[tuple[float, ...], ...] = ()
    """Polynomials from codes to volts, constant first."""
    skews: tuple[float, ...] = ()
    """Seconds by which each channel is sampled late."""
    clipped: tuple[float, ...] = ()
    """Fraction of the samples at either end of the range."""
    peak: tuple[float, ...] = ()
    """Largest fraction of the range used."""
    note: str = ""

    def name(self, point: int) -> str:
        """The record as a message names it."""
        kind = "trial" if self.kind == "trial" else f"{self.kind} record"
        noise = f", noise record {self.noise_record}," if self.noise_record else ""
        return f"{kind} {self.repeat} of input {self.input}{noise} at point {point}"
