"""What the emulated generators share: from each output's samples to a playback on the table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from innocap_sim.scpi.instrument import Instrument
from innocap_sim.table import Voltages

SINE = np.sin(2 * np.pi * (np.arange(256, dtype=np.float32) + 0.5) / 256)


@dataclass(frozen=True)
class Signal:
    """Open-circuit volts, each held for one period of `rate`."""

    volts: NDArray[np.floating]
    rate: float


@dataclass(frozen=True)
class Playing:
    playback: Voltages
    rate: float
    seconds: float


class Generator(Instrument):
    """Its settings include "output". The trigger output is wired to `listener`."""

    listener: Callable[[Playing, bool], None]
    """Told of each burst, and whether a trigger pulse came with it."""
    _loop: Playing | None = None

    @property
    def live(self) -> list[int]:
        """The outputs that are on."""
        return [n for n in range(1, self.channels + 1) if self.get("output", n)]

    def signal(self, n: int) -> Signal:
        raise NotImplementedError

    def continuous(self, n: int) -> bool:
        """Whether an output plays without waiting for a trigger."""
        return True

    def syncing(self) -> bool:
        """Whether a pulse marks the start of each pass of a continuous waveform."""
        return False

    def handle(self, message: bytes) -> bytes:
        if self.strikes("dropped_connection"):
            raise ConnectionAbortedError
        with self.world.lock:
            self._loop = None
            return super().handle(message)

    def looping(self) -> Playing | None:
        """What is on the table between bursts."""
        if not self._loop and (outputs := list(filter(self.continuous, self.live))):
            self._loop = self.play({n: self.signal(n) for n in outputs}, loop=True)
        return self._loop

    def play(self, signals: dict[int, Signal], *, loop: bool) -> Playing:
        rate = max((signal.rate for signal in signals.values()), default=1e5)
        seconds = max((len(signal.volts) / signal.rate for signal in signals.values()), default=0)
        count = round(seconds * rate)
        outputs = {}
        for n, signal in signals.items():
            volts = signal.volts
            if signal.rate != rate:
                volts = volts[np.arange(0, len(volts) - 1e-6, signal.rate / rate).astype(int)]
            outputs[n] = np.resize(volts, count) if loop else volts
        return Playing(self.world.table.play(outputs, rate, loop), rate, seconds)


def divider(load: float) -> float:
    """The share of the open-circuit volts that a load gets from a 50 ohm source."""
    return 1 / (1 + 50 / load)
