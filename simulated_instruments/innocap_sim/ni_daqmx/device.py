"""One card at work: reservations, clocks, triggers, faults, and the volts in and out."""

import math
import threading
import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from nidaqmx.constants import WAIT_INFINITELY, TaskMode
from nidaqmx.error_codes import DAQmxErrors as Code
from numpy.typing import NDArray

from innocap.bench import Bench
from innocap_sim.ni_daqmx.cards import CardModel
from innocap_sim.ni_daqmx.task import Refusal, Task, TaskChannel, TaskState
from innocap_sim.table import Table, Voltages

_FAULTS = ("overflow", "dropped_connection", "missed_trigger")
# An input converts this long before the output that the same clock edge updates has moved.
_OUTPUT_DELAY = 50e-9
_AMPLIFIER_NOISE = 17e-6  # volts rms
_CONVERTER_NOISE = 0.95  # codes rms
_STEADY_RATE = 100e3  # at which outputs that do not move are simulated


class Dropped(Exception):
    """The connection broke. Tasks live on in the server, as they do in NI's."""


@dataclass(frozen=True)
class _Ticks:
    """The edges of a sample clock that has started."""

    start: float
    rate: float
    count: float

    def time_of(self, count: float) -> float:
        return self.start + count / self.rate if count <= self.count else math.inf

    def until(self, instant: float) -> int:
        return math.floor(min(self.count, (instant - self.start) * self.rate + 1e-3))


@dataclass(frozen=True)
class Wave:
    """Every output of the card from time `start` on. Without a loop the last sample stays."""

    start: float
    rate: float
    volts: NDArray[np.floating]
    """(outputs, samples)."""
    before: NDArray[np.float64]
    """(outputs,) volts held until `start`."""
    loop: bool = False

    @classmethod
    def steady(cls, start: float, levels: NDArray[np.float64]) -> "Wave":
        return cls(start, _STEADY_RATE, levels[:, None], levels)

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
    def _voltages(self) -> Voltages:
        volts = self.wave.volts
        if not self.wave.loop:
            seconds = self._offset + (self.samples / self.rate if self.samples < math.inf else 1)
            held = max(0, math.ceil(seconds * self.wave.rate) - volts.shape[1])
            parts = self.wave.before[:, None], volts, volts[:, -1:].repeat(held, 1)
            volts = np.hstack(parts, dtype=np.float32)
        return self.table.play(dict(enumerate(volts)), self.wave.rate, loop=self.wave.loop)

    def codes(self, first: int, count: int) -> NDArray[np.integer[Any]]:
        """(channels, count) raw codes from sample `first` on."""
        task, channels = self.task, self.task.channels
        spacing = 1 / task.convert_rate if task.card.scan_rate and task.timing else 0.0
        skews = [spacing * place for place in range(len(channels))]
        start = self._offset + first / self.rate
        lead = 0 if self.wave.loop else 1 / self.wave.rate
        wired = [-1 if channel.internal else channel.number for channel in channels]
        volts = self._voltages.record(wired, start + lead, 1 / self.rate, count, skews)
        for row, channel, skew in zip(volts, channels, skews, strict=True):
            if channel.internal:
                row[:] = self.wave.at(start + skew + np.arange(count) / self.rate)[channel.number]
        return np.stack([self._convert(*pair) for pair in zip(volts, channels, strict=True)])

    def _convert(
        self, volts: NDArray[np.float32], channel: TaskChannel
    ) -> NDArray[np.integer[Any]]:
        card = self.task.card
        offset, step, square, cube = card.scaling(channel.number, channel.full_scale).tolist()
        top = 2 ** (card.bits - 1)
        # The cubic is so nearly straight that one correction inverts it to a thousandth of a code.
        rough = np.clip((volts - offset) / step, -top, top)
        straightened = volts - (square + cube * rough) * rough**2
        noise = math.hypot(_CONVERTER_NOISE * step, _AMPLIFIER_NOISE)
        return self.table.digitise(straightened, step, offset, noise, -top, top - 1)


class Device:
    """An emulated card. Hold `lock` around every call.

    Unless it is paced in real time, a wait only moves its clock on.
    """

    def __init__(self, card: CardModel, bench: Bench) -> None:
        self.card = card
        # Input and output divide one timebase, so these two flaws cannot arise.
        flawless = {"simulation.trigger_jitter": 0, "simulation.clock_offset_ppm": 0}
        self.table = Table(bench.changed(flawless))
        self.tasks: dict[str, Task] = {}
        self.lock = threading.Condition()
        self._origin = time.monotonic()
        self._closed = False
        self._wave = Wave.steady(0.0, np.zeros(card.outputs))
        self._running: dict[str, Task] = {}
        self._ticks: dict[str, _Ticks] = {}
        self._acquisition: Acquisition | None = None
        self._fault = ""

    @property
    def now(self) -> float:
        return time.monotonic() - self._origin

    @property
    def levels(self) -> NDArray[np.float64]:
        """The volts on each output at this moment."""
        return self._wave.at(np.array([self.now - self._wave.start]))[:, 0]

    def close(self) -> None:
        """End every wait."""
        with self.lock:
            self._closed = True
            self.lock.notify_all()

    def control(self, task: Task, action: TaskMode) -> None:
        if action is TaskMode.TASK_START:
            self._start(task)
        elif action in (TaskMode.TASK_STOP, TaskMode.TASK_ABORT):
            self._stop(task)
        elif task.running:
            raise Refusal(Code.CAN_NOT_PERFORM_OP_WHILE_TASK_RUNNING)
        elif action is TaskMode.TASK_VERIFY:
            task.verify()
        elif action is TaskMode.TASK_UNRESERVE:
            task.state = TaskState.IDLE
        else:
            state = TaskState.COMMITTED if action is TaskMode.TASK_COMMIT else TaskState.RESERVED
            self._reserve(task)
            if state is TaskState.COMMITTED and not task.buffer_size:
                _check_written(task)
            task.state = max(task.state, state)

    def _reserve(self, task: Task) -> None:
        task.verify()
        for other in self.tasks.values():
            if other is task or other.kind != task.kind or not (other.state or other.running):
                continue
            # There is one converter and one clock each way; outputs on demand need neither.
            shared = {c.number for c in task.channels} & {c.number for c in other.channels}
            if task.kind == "ai" or shared or (task.timing and other.timing):
                raise Refusal(Code.PAL_RESOURCE_RESERVED, f"Task Name: {other.name}")

    def _start(self, task: Task) -> None:
        if task.running:
            raise Refusal(Code.CAN_NOT_PERFORM_OP_WHILE_TASK_RUNNING)
        self._reserve(task)
        _check_written(task)
        task.running, task.position = True, 0
        if task.timing:
            self._running[task.kind] = task
            if not task.timing.source and not task.trigger:
                self._begin(task, self.now, task.rate, math.inf)

    def _begin(self, task: Task, start: float, rate: float, edges: float) -> None:
        """Start a task's sample clock, and that of the other task if it is waiting for this."""
        count = min(edges, task.clock.samples if task.clock.finite else math.inf)
        self._ticks[task.kind] = _Ticks(start, rate, count)
        if task.kind == "ao":
            self._generate(task, start, rate, count)
        else:
            self._acquisition = Acquisition(task, self.table, self._wave, start, rate, count)
            self._fault = next((name for name in _FAULTS if self.table.strikes(name)), "")
        other = self._running.get("ai" if task.kind == "ao" else "ao")
        if other and other.kind not in self._ticks:
            clock, trigger = f"{task.kind}/sampleclock", f"{task.kind}/starttrigger"
            if other.clock.source == clock and other.trigger in ("", trigger):
                self._begin(other, start, rate, count)
            elif not other.clock.source and other.trigger in (clock, trigger):
                self._begin(other, start, other.rate, math.inf)

    def _generate(self, task: Task, start: float, rate: float, count: float) -> None:
        assert task.buffer is not None
        loop = count == math.inf
        length = task.buffer.shape[1] if loop else int(count)
        before = self.levels
        volts = before[:, None].astype(np.float32).repeat(length, 1)
        for channel, row in zip(task.channels, task.buffer, strict=True):
            volts[channel.number] = np.resize(row, length)  # A short buffer goes round again.
        self._wave = Wave(start, rate, volts, before, loop)
        if self._acquisition and not self._acquisition.task.position:
            self._acquisition = replace(self._acquisition, wave=self._wave)

    def _stop(self, task: Task) -> None:
        if task.running and task.timing:
            del self._running[task.kind]
            self._ticks.pop(task.kind, None)
            if task.kind == "ao":
                self._wave = Wave.steady(self.now, self.levels)
            else:
                self._acquisition, self._fault = None, ""
        task.running, task.position = False, 0

    def write(self, task: Task, volts: NDArray[np.float64], auto_start: bool) -> None:
        """Take (channels, samples) volts."""
        peaks = np.maximum(volts.max(axis=1, initial=0), -volts.min(axis=1, initial=0))
        if not np.all(peaks <= [channel.limit for channel in task.channels]):
            raise Refusal(Code.INVALID_AO_DATA_WRITE)
        top = 2 ** (self.card.bits - 1)
        step = np.array([[channel.full_scale / top] for channel in task.channels])
        volts = np.multiply(volts, 1 / step, dtype=np.float32)
        np.rint(volts, out=volts)
        volts *= step.astype(np.float32)
        if not task.timing:
            self._reserve(task)
            levels = self.levels
            levels[[channel.number for channel in task.channels]] = volts[:, -1]
            self._wave = Wave.steady(self.now, levels)
        elif task.running:
            raise NotImplementedError("the emulator cannot stream to a running output")
        else:
            task.verify()
            task.write(volts)
            if auto_start:
                self._start(task)

    def read(self, task: Task, count: int, timeout: float) -> NDArray[np.integer[Any]]:
        """(channels, count) codes, or as many as had come when the timeout ran out."""
        if not task.timing:
            self._reserve(task)
            return Acquisition(task, self.table, self._wave, self.now, 1e3, count).codes(0, count)
        if not task.running:
            self._start(task)
            try:
                return self.read(task, count, timeout)
            finally:
                if task.timing.finite:
                    self._stop(task)
        first, deadline = task.position, self._deadline(timeout)
        if task.timing.finite and first + count > task.timing.samples:
            raise Refusal(Code.SAMPLES_WILL_NEVER_BE_AVAILABLE)
        ticks, acquisition = self._ticks.get("ai"), self._acquisition
        if not ticks or not acquisition or self._fault == "missed_trigger":
            self._wait(deadline)
            return np.zeros((len(task.channels), 0), np.int16)
        if ticks.until(self.now) - first > task.input_buffer:
            raise Refusal(Code.SAMPLES_NO_LONGER_AVAILABLE)
        if self._fault and first + count > task.timing.samples // 2:
            self._wait(ticks.time_of(task.timing.samples // 2))
            if self._fault == "overflow":
                raise Refusal(Code.INPUT_FIFO_OVERFLOW_2, "Onboard device memory overflow.")
            raise Dropped
        end = min(ticks.time_of(first + count), deadline)
        count = min(count, ticks.until(end) - first) if end < math.inf else 0
        codes = acquisition.codes(first, count)
        task.position += count
        self._wait(end)
        return codes

    def available(self, task: Task) -> int:
        """What a read of everything gives: the rest of a finite record, or what has arrived."""
        if not task.timing:
            return 1
        if task.timing.finite:
            return task.timing.samples - task.position
        ticks = self._ticks.get("ai")
        return (ticks.until(self.now) if ticks else 0) - task.position

    def wait_until_done(self, task: Task, timeout: float) -> bool:
        if not task.running or not task.timing:
            return True
        ticks, deadline = self._ticks.get(task.kind), self._deadline(timeout)
        if ticks and task.buffer is not None and not task.regenerates:
            written = task.buffer.shape[1]
            if written < ticks.count and ticks.time_of(written) <= deadline:
                raise Refusal(Code.GEN_STOPPED_TO_PREVENT_REGEN_OF_OLD_SAMPLES)
        end = ticks.time_of(task.timing.samples) if ticks and task.timing.finite else math.inf
        self._wait(min(end, deadline))
        return end <= deadline

    def _deadline(self, timeout: float) -> float:
        return math.inf if timeout == WAIT_INFINITELY else self.now + timeout

    def _wait(self, instant: float) -> None:
        if instant == math.inf:
            self.lock.wait_for(lambda: self._closed)
        elif self.table.simulation.real_time:
            self.lock.wait_for(lambda: self._closed, instant - self.now)
        else:
            self._origin -= max(0.0, instant - self.now)


def _check_written(task: Task) -> None:
    if task.kind == "ao" and task.timing and task.buffer is None:
        raise Refusal(Code.OUTPUT_BUFFER_EMPTY)
