"""What the emulated scopes share: arming, triggering, and a record of the table."""

import math
import time
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from innocap_sim.scpi.generator import Generator, Playing
from innocap_sim.scpi.instrument import Instrument, World
from innocap_sim.table import Table, Voltages

Phase = Literal["stopped", "running", "lingering", "filling", "armed", "triggered"]
CHANNELS = "CHANnel1 CHANnel2 CHANnel3 CHANnel4"
_ARMING = 0.004
"""Seconds from the command to the start of the pre-trigger fill."""
_UNPOLLED = 0.2
"""Seconds after which a scope is armed even if no client has watched it arm."""
_PULSE = 3.3
"""Volts of the generator's trigger output."""
_PULSE_SECONDS = 1e-6
"""All that is promised of its length."""
_LONG_HOLDOFF = 0.01
"""Seconds of hold-off that are taken to be still running when the trigger comes."""
_FAULTS = (
    "missed_trigger",
    "stale_record",
    "slow_reply",
    "late_reply",
    "short_block",
    "dropped_connection",
)


@dataclass(frozen=True)
class Sweep:
    """`points` samples at `rate`, the first at `start` seconds from the trigger."""

    points: int
    rate: float
    start: float

    @property
    def end(self) -> float:
        return self.start + self.points / self.rate


@dataclass(frozen=True)
class Input:
    """A channel as it was set for a record. Volts are those on the screen, after the probe."""

    gain: float
    scale: float
    centre: float
    volts_per_code: float
    noise: float
    bits: int
    coupling: str


class Shot:
    """One acquisition. Samples are computed when first read, and then stay as they are."""

    def __init__(
        self,
        table: Table,
        playback: Voltages,
        instant: float,
        sweep: Sweep,
        inputs: dict[int, Input],
    ) -> None:
        self.sweep = sweep
        self.inputs = inputs
        self._table, self._playback, self._start = table, playback, instant + sweep.start
        self._codes = {n: np.empty(sweep.points, np.int16) for n in inputs}
        self._known = dict.fromkeys(inputs, 0)

    def codes(self, n: int, first: int, stop: int) -> NDArray[np.int16]:
        """The converter's signed codes, 0 at mid-screen. Empty for a channel that was off."""
        if n not in self.inputs:
            return np.empty(0, np.int16)
        known, stop, seen = self._known[n], min(stop, self.sweep.points), self.inputs[n]
        if stop > known:
            interval = 1 / self.sweep.rate
            start = self._start + known * interval
            (volts,) = self._playback.record([n], start, interval, stop - known)
            if seen.coupling == "AC":
                volts -= volts.mean()
            if seen.gain != 1:
                volts *= seen.gain
            top = 2 ** (seen.bits - 1)
            self._codes[n][known:stop] = self._table.digitise(
                volts, seen.volts_per_code, seen.centre, seen.noise, -top, top - 1
            )
            self._known[n] = stop
        return self._codes[n][first:stop]


class Scope(Instrument):
    """Families name these settings alike: display, scale, offset, probe, coupling, invert,
    bandwidth, acquisition, trigger_source, trigger_coupling, holdoff, slope, level and source."""

    BITS: ClassVar[int] = 8
    CODES_PER_DIVISION: ClassVar[float] = 25
    NOISE: ClassVar[tuple[float, float]] = (150e-6, 0.02)
    """Rms, with the bandwidth limited: volts at the input, and divisions."""
    OFFSET_SIGN: ClassVar[int] = 1
    """Whether the offset is the voltage at mid-screen, or is added to the signal."""
    SCALES: ClassVar[tuple[float, float]] = (1e-3, 10.0)
    triggers_on_samples = False
    """Whether a channel's trigger sees only the record's samples, and so can miss a pulse."""

    def __init__(self, world: World, identity: str, generator: Generator) -> None:
        super().__init__(world, identity)
        self.channels = 4
        self.generator = generator
        generator.listener = self._burst

    def reset(self) -> None:
        super().reset()
        self.put("display", True)
        self._phase: Phase = "running"
        self._due = 0.0
        self._record: Shot | None = None
        self._watched: Playing | None = None
        self.acquisitions = 0

    def sweep(self) -> Sweep:
        """What the present settings would record."""
        raise NotImplementedError

    def bits(self) -> int:
        return self.BITS

    def diverted(self) -> bool:
        """Whether it is in a mode, such as rolling, that takes no single records."""
        return False

    def holdoff(self) -> float:
        return float(self.get("holdoff"))

    def put(self, name: str, value: Any, n: int = 1) -> None:
        if name == "probe":
            for setting in ("scale", "offset"):
                super().put(setting, self.get(setting, n) * value / self.get("probe", n), n)
        elif name == "scale":
            least, most = (limit * self.get("probe", n) for limit in self.SCALES)
            value = min(max(value, least), most)
        super().put(name, value, n)

    @property
    def active(self) -> list[int]:
        return [n for n in range(1, self.channels + 1) if self.get("display", n)]

    @property
    def source(self) -> int:
        """The channel chosen for reading."""
        return _channel(self.get("source")) or 1

    @property
    def stopped(self) -> bool:
        return self._phase == "stopped"

    def run(self) -> None:
        self._phase = "running"

    def stop(self) -> None:
        if self._phase == "running":
            self._free_run()
        self._phase = "stopped"

    def single(self) -> None:
        """Arm for one record. This is where each playback's faults are drawn."""
        if self.diverted():
            self.run()
            return
        table = self.world.table
        self.faults |= {fault for fault in _FAULTS if table.strikes(fault)}
        if "dropped_connection" in self.faults and table.rng.random() < 0.5:
            self.faults.remove("dropped_connection")
            self.generator.faults.add("dropped_connection")
        if self.strikes("stale_record"):
            self._phase = "stopped"
            return
        self._phase, self._watched = "lingering", None
        self._due = self.world.now + self.world.spend(_ARMING + max(0, -self.sweep().start))

    def force(self) -> None:
        if self._phase in ("armed", "running") and not self.strikes("missed_trigger"):
            self._free_run()

    def poll(self) -> Phase:
        """Let time pass. However fast the bench runs, a client sees each step of arming."""
        phase, ready = self._phase, time.monotonic() >= self._due
        if phase == "lingering":
            self._phase = "filling"
        elif phase == "filling" and ready:
            self._phase = "armed"
        elif phase == "triggered" and ready:
            self._phase = phase = "stopped"
        elif phase == "armed" and (playing := self.generator.looping()) is not self._watched:
            self._watched = playing
            if playing:
                # The loop has been going round since before the record starts.
                passes = math.ceil(max(0, -self.sweep().start) / playing.seconds)
                self._watch(playing, self.generator.syncing(), passes * playing.seconds)
        return phase

    def record(self) -> Shot:
        """The last record. A running scope has a new one each time."""
        if self._phase == "running" or not self._record:
            return self._free_run()
        return self._record

    def spoil(self, data: NDArray[Any]) -> memoryview:
        """The bytes of a block, of which a fault may leave half or none."""
        if self.strikes("short_block"):
            data = data[: len(data) // 2 * int(self.world.table.rng.integers(2))]
        return np.ascontiguousarray(data).view(np.uint8).data

    def _burst(self, playing: Playing, pulse: bool) -> None:
        waited = self._phase in ("lingering", "filling") and self.world.now > self._due + _UNPOLLED
        if self._phase == "armed" or waited:
            self._watch(playing, pulse)

    def _watch(self, playing: Playing, pulse: bool, start: float = 0.0) -> None:
        """Trigger, if the chosen input crosses the level in the pass that begins at `start`."""
        bench, n = self.world.table.bench, _channel(self.get("trigger_source"))
        level = self.level() / (self.get("probe", n) if n else 1)
        instant = None
        if n in bench.channels:
            count = round(playing.seconds * playing.rate) + 1
            step = 1 / playing.rate
            (volts,) = playing.playback.record([n], start + step / 2, step, count)
            edge = 1 if self.get("slope") in ("POS", "RIS") else -1
            crossings = np.flatnonzero(np.diff((volts > level).astype(np.int8)) == edge)
            instant = (crossings[0] + 1) * step if len(crossings) else None
        elif pulse and (n or "EXT") == bench.digitiser.trigger and 0 < level < _PULSE:
            instant = 0.0 if self._catches_pulse(n) else None
        if instant is not None and not self.strikes("missed_trigger"):
            self._acquire(playing.playback, start + float(instant))

    def _catches_pulse(self, channel: int | None) -> bool:
        if channel and self.triggers_on_samples and self.sweep().rate * _PULSE_SECONDS < 1:
            return False
        return self.get("trigger_coupling") == "DC" and self.holdoff() < _LONG_HOLDOFF

    def level(self) -> float:
        return float(self.get("level"))

    def _free_run(self) -> Shot:
        """Trigger at an instant that has nothing to do with the signal."""
        playing = self.generator.looping() or self.generator.play({}, loop=False)
        delay = self.world.table.rng.uniform(0, min(playing.seconds, 0.1))
        return self._acquire(playing.playback, delay + max(0, -self.sweep().start))

    def _acquire(self, playback: Voltages, instant: float) -> Shot:
        sweep = self.sweep()
        inputs = {n: self._input(n) for n in self.active}
        self._record = Shot(self.world.table, playback, instant, sweep, inputs)
        self.acquisitions += 1
        if self._phase in ("lingering", "filling", "armed"):
            self._phase = "triggered"
            self._due = self.world.now + self.world.spend(max(0, sweep.end))
        return self._record

    def _input(self, n: int) -> Input:
        probe, scale, coupling = (self.get(name, n) for name in ("probe", "scale", "coupling"))
        noise = math.hypot(self.NOISE[0] * probe, self.NOISE[1] * scale)
        noise *= 1 if self.get("bandwidth", n) in (True, "20M", 20e6) else 2
        noise *= 0.75 if self.get("acquisition") in ("HRES", "HIR") else 1
        gain = probe * (-1 if self.get("invert", n) else 1) * (coupling != "GND")
        step = scale / self.CODES_PER_DIVISION / 2 ** (self.bits() - self.BITS)
        centre = self.OFFSET_SIGN * self.get("offset", n)
        return Input(gain, scale, centre, step, noise, self.bits(), coupling)


def _channel(name: str) -> int | None:
    """The number in a source such as CHAN2 or C2; None for an external input."""
    return int(name[-1]) if name[-1].isdigit() else None


def step_down(value: float, digits: tuple[float, ...] = (1, 2, 5)) -> float:
    """The largest of a ladder's values that is not above `value`."""
    power = math.floor(math.log10(value) + 1e-9)
    ladder = (float(f"{digit}e{power}") for digit in digits)
    return max(step for step in ladder if step <= value * (1 + 1e-8))
