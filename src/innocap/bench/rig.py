"""What a driver must offer: a generator and a digitiser that work as one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Limits:
    """What the instruments can do with the channels that the bench file names."""

    rate: float
    """The fastest playback, in samples per second."""
    samples: int
    """The longest upload, per output."""
    volts: float
    """The largest open-circuit output, plus or minus."""
    record: int
    """The most digitiser samples per channel that can be spent on one upload."""
    current: float = math.inf
    """The most amperes that an output can supply."""
    range: float = math.inf
    """The widest input range, in plus or minus volts."""
    shared_clock: bool = False
    """Input and output tick together, and input sample n + 1 is the first to show output n."""
    reach: Callable[[float], float] = float
    """The most volts that an output plays when set up for a peak, if it can play more than that."""
    lowest: float = 0.0
    """The hertz below which AC coupling bends the response."""
    rates: tuple[float, ...] = ()
    """The only rates at which it plays, if it cannot be set to any rate up to `rate`."""
    cost: "Callable[[Request, int], Cost] | None" = None
    """Of playing so many samples once configured for a request. It touches no instrument.

    The request's ranges play no part, and an output that stays silent has a peak of 0.
    """
    in_step: bool = False
    """Its outputs start together and tick together, so that each can play a drive of its own."""


@dataclass(frozen=True)
class Cost:
    """The seconds that a playback will take, by the driver's figures for its instruments."""

    record: float
    """Arming, switching the outputs on, the digitiser's whole record, and switching them off."""
    digitiser_rate: float
    """The samples per second that it expects to record."""
    load: float = 0.0
    """The upload."""
    read: float = 0.0
    """The transfer from the digitiser."""
    setup: float = 0.0
    """Once in a run: connecting, the first `configure`, and closing."""
    ranging: float = 0.0
    """Each later `configure` for other ranges or another length."""


@dataclass(frozen=True)
class Request:
    """What the coming playbacks need."""

    rate: float
    """Of the generator. The digitiser's comes from the bench file."""
    samples: int
    """The length of an upload."""
    trial_samples: int
    """The length of one trial in it: a generator that can only loop records that much more."""
    peaks: tuple[float, ...]
    """The largest open-circuit volts that each of `Bench.outputs` will play."""
    ranges: tuple[float, ...]
    """The least full scale, in plus or minus volts, for each of `Bench.channels`."""


@dataclass(frozen=True)
class Settings:
    """What the instruments report back once configured. Waveforms are built from these rates."""

    generator_rate: float
    digitiser_rate: float
    ranges: tuple[float, ...]
    """The plus or minus volts at which each channel clips."""
    details: dict[str, Any] = field(default_factory=dict)
    """Every other setting as read back, as JSON values, for the run's provenance."""

    @property
    def pace(self) -> float:
        """Nominal digitiser samples per generator sample."""
        return self.digitiser_rate / self.generator_rate


@dataclass(frozen=True)
class Capture:
    """One recording of a whole upload. The start need not be exact: sync marks find it."""

    codes: NDArray[np.integer[Any]]
    """(channels, samples) signed raw codes, in the order of `Bench.channels`."""
    scaling: NDArray[np.float64]
    """(channels, terms): the polynomial from codes to volts, constant first, 4 terms at most."""
    rails: tuple[int, int]
    """A code at or beyond either of these has clipped."""
    skews: tuple[float, ...] | None = None
    """Seconds by which each channel is sampled after the reference, on a multiplexed card."""


class Knob(Protocol):
    """One setting of the circuit, whoever turns it: a simulator, the operator or an instrument."""

    def set(self, value: float) -> float:
        """Return once the setting is in place, with its value as read back."""


class Rig(Protocol):
    """A driver's entry point takes a `Bench` and gives a context manager that yields a `Rig`.

    Methods raise `InstrumentFault` when one playback was spoiled and the rig is ready for
    another, and `InstrumentError` when trying again is useless.

    A rig with a `Limits.cost` may also have `start(volts)`, which runs then use in place of `play`.
    It takes up to `Request.samples` samples, and returns a `Future` of the `Capture` once the
    outputs are off again, so that the next upload can pass while the digitiser is read.
    """

    limits: Limits

    def configure(self, request: Request) -> Settings:
        """Set rates and ranges and read them back. Turns no output on."""

    def play(self, volts: NDArray[np.float32]) -> Capture:
        """Play (outputs, request.samples) open-circuit volts, each sample held, and record it.

        The waveform starts and ends at 0 V.
        """

    def make_safe(self) -> None:
        """Turn every output off or to 0 V, in any state, reconnecting if need be."""

    def describe(self) -> dict[str, Any]:
        """The instruments' identities, as JSON values."""
