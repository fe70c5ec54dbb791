"""What a generator's driver must offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from innocap.bench import Request
from innocap_drivers.instrument import Instrument, round_up

FULL_SCALE = 32767
_LEAST_PEAK = 0.001


@dataclass(frozen=True)
class Capability:
    rate: float
    """The fastest playback with each sample held."""
    samples: int
    volts: float
    """Open-circuit, plus or minus."""
    reach: Callable[[float], float] = float
    """As `Limits.reach`."""
    in_step: bool = False
    """As `Limits.in_step`."""


class Generator(Instrument, ABC):
    """An arbitrary waveform generator, with outputs numbered from 1."""

    loops: ClassVar[bool] = False
    """It plays round and round while its outputs are on, and sends the scope no trigger."""
    any_length: ClassVar[bool] = False
    """It can `load` fewer samples than it was configured for. Otherwise silence is added."""
    switching: ClassVar[float] = 0.0
    """Seconds that an output takes to come on, for forecasts."""
    _is_reset = False

    @property
    @abstractmethod
    def outputs(self) -> int:
        """How many this model has."""

    @abstractmethod
    def capability(self) -> Capability:
        """What it can play. Refuses a unit or a connection that cannot do the job."""

    @abstractmethod
    def configure(self, request: Request) -> float:
        """Prepare `bench.outputs`, leaving them off, and give the rate as read back."""

    @abstractmethod
    def load(self, volts: NDArray[np.float32]) -> None:
        """Upload (outputs, samples) open-circuit volts, while the outputs are off."""

    def load_seconds(self, request: Request, samples: int) -> float:
        """How long `load` is expected to take. A silent output has a peak of 0."""
        return 2 * samples * len(request.peaks) / self.speed

    def changes(self) -> list[str]:
        """In words, each setting that decides the volts and is no longer as it was made.

        It is asked after every upload, just before the outputs go on.
        """
        return []

    @abstractmethod
    def switch(self, output: int, on: bool) -> None:
        """Turn one output on or off, and see that it is."""

    def fire(self) -> None:
        """Play the upload once, with a pulse on the trigger output. Not called if it `loops`."""
        raise NotImplementedError

    def restore(self, request: Request) -> float:
        """Configure it afresh, from its power-on state, after someone else has changed it."""
        self._is_reset = False
        return self.configure(request)

    def reset_once(self) -> None:
        """End any modulation, sweep, inversion or coupling of outputs that was left by hand."""
        if not self._is_reset:
            self.link.write("*RST")
            self.link.query("*OPC?")
            self._is_reset = True


def full_scale(peak: float) -> float:
    """The volts to give the largest code: `peak` or just above, as an amplitude can be set."""
    return round_up(2 * max(peak, _LEAST_PEAK), 4) / 2


def to_codes(volts: NDArray[np.float32], volts_per_code: float) -> NDArray[np.int16]:
    """Little-endian 16-bit codes of volts that are known to fit."""
    codes: NDArray[np.float32] = volts * np.float32(1 / volts_per_code)
    np.rint(codes, out=codes)
    return codes.astype("<i2")
