"""What the outputs put on the table, and the codes that the inputs read from it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from innocap_sim.ni_daqmx.task import Channel, Task
from innocap_sim.table import Table, Voltages

# An input converts this long before the output that the same clock edge updates has moved.
_OUTPUT_DELAY = 50e-9
_AMPLIFIER_NOISE = 17e-6


@dataclass(frozen=True)
class Wave:
    """Every output of the card from time `start` on. Without a loop the last sample stays."""

    start: float
    rate: float
    volts: NDArray[np.float64]
    """(outputs, samples)."""
    before: NDArray[np.float64]
    """(outputs,) volts held until `start`."""
    loop: bool = False

    @classmethod
    def steady(cls, start: float, levels: NDArray[np.float64]) -> "Wave":
        return cls(start, 100e3, levels[:, None], levels)

    def at(self, seconds: NDArray[np.float64]) -> NDArray[np.float64]:
        """(outputs, instants) volts, at instants counted from `start`."""
        index, length = np.floor(seconds * self.rate).astype(int), self.volts.shape[1]
        volts = self.volts[:, index % length if self.loop else np.clip(index, 0, length - 1)]
        return np.where(index < 0, self.before[:, None], volts)


@dataclass
class Acquisition:
    """One run of an input task. The circuit is simulated when samples are first asked for."""

    task: Task
    table: Table
    wave: Wave
    start: float
    rate: float
    samples: float
    """How many its clock will give; infinite when continuous."""

    @property
    def _offset(self) -> float:
        return self.start - self.wave.start - _OUTPUT_DELAY

    @cached_property
    def _playback(self) -> Voltages:
        volts = self.wave.volts
        if not self.wave.loop:
            seconds = self._offset + (self.samples / self.rate if self.samples < math.inf else 1)
            held = max(0, math.ceil(seconds * self.wave.rate) - volts.shape[1])
            volts = np.hstack([self.wave.before[:, None], volts, volts[:, -1:].repeat(held, 1)])
        return self.table.play(dict(enumerate(volts)), self.wave.rate, loop=self.wave.loop)

    def codes(self, first: int, count: int) -> NDArray[np.integer[Any]]:
        """(channels, count) raw codes from sample `first` on."""
        task, channels = self.task, self.task.channels
        spacing = 1 / task.convert_rate if task.card.scan_rate and task.timing else 0.0
        skews = [spacing * place for place in range(len(channels))]
        start = self._offset + first / self.rate
        lead = 0 if self.wave.loop else 1 / self.wave.rate
        wired = [-1 if channel.internal else channel.number for channel in channels]
        volts = self._playback.record(wired, start + lead, 1 / self.rate, count, skews)
        for row, channel, skew in zip(volts, channels, skews, strict=True):
            if channel.internal:
                row[:] = self.wave.at(start + skew + np.arange(count) / self.rate)[channel.number]
        return np.stack([self._convert(*pair) for pair in zip(volts, channels, strict=True)])

    def _convert(self, volts: NDArray[np.float32], channel: Channel) -> NDArray[np.integer[Any]]:
        card = self.task.card
        offset, step, square, cube = card.scaling(channel.number, channel.full_scale).tolist()
        top = 2 ** (card.bits - 1)
        # The cubic is so nearly straight that one correction inverts it to a thousandth of a code.
        rough = np.clip((volts - offset) / step, -top, top)
        straightened = volts - (square + cube * rough) * rough**2
        noise = math.hypot(0.95 * step, _AMPLIFIER_NOISE)
        return self.table.digitise(straightened, step, offset, noise, -top, top - 1)
