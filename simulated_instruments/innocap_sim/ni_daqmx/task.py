"""A task's settings, and what NI-DAQmx refuses of them."""

import re
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from nidaqmx.constants import TerminalConfiguration
from nidaqmx.error_codes import DAQmxErrors as Code
from nidaqmx.utils import unflatten_channel_string
from numpy.typing import NDArray

from innocap_sim.ni_daqmx.cards import CardModel

DEVICE = "Dev1"


class Refusal(Exception):
    """An NI-DAQmx error code, with what caused it."""

    def __init__(self, code: Code, detail: object = "") -> None:
        super().__init__(f"{code.name.replace('_', ' ').capitalize()}. {detail}".strip())
        self.code = code


class TaskState(IntEnum):
    IDLE = 0
    RESERVED = 1
    COMMITTED = 2


@dataclass(frozen=True)
class TaskChannel:
    name: str
    number: int
    full_scale: float
    limit: float
    """As asked for, which is what a write is held to."""
    terminals: TerminalConfiguration | None
    internal: bool
    """An input wired inside the card to the output of that number."""


@dataclass(frozen=True)
class TaskTiming:
    rate: float
    source: str
    samples: int
    finite: bool


@dataclass
class Task:
    name: str
    card: CardModel
    kind: str = ""
    """Either ai or ao, once it has a channel."""
    channels: list[TaskChannel] = field(default_factory=list)
    timing: TaskTiming | None = None
    """None: on demand."""
    trigger: str = ""
    state: TaskState = TaskState.IDLE
    """What was asked for explicitly, and so what a stop returns to."""
    running: bool = False
    buffer_size: int = 0
    buffer: NDArray[np.float32] | None = None
    position: int = 0
    """The next sample to be read or written."""
    writes_from_first: bool = False
    regenerates: bool = True

    def edit(self) -> None:
        """Any change of a setting undoes a commit."""
        if self.running:
            raise Refusal(Code.CANNOT_SET_PROPERTY_WHEN_TASK_RUNNING)
        self.state = TaskState.IDLE

    def add(self, kind: str, names: str, low: float, high: float, terminals: int = -1) -> None:
        self.edit()
        if self.kind not in ("", kind):
            raise Refusal(Code.MULTI_CHAN_TYPES_IN_TASK)
        ranges = self.card.input_ranges if kind == "ai" else self.card.output_ranges
        limit = max(abs(low), abs(high))
        if low >= high or limit > ranges[-1]:
            raise Refusal(Code.INVALID_ATTRIBUTE_VALUE, f"Maximum Value: {ranges[-1]}")
        full_scale = min(size for size in ranges if size >= limit)
        for name in unflatten_channel_string(names):
            if any(channel.name == name for channel in self.channels):
                raise Refusal(Code.CHAN_ALREADY_IN_TASK, name)
            number, internal = locate(self.card, kind, name)
            wiring = self._wiring(number, terminals) if kind == "ai" and not internal else None
            self.channels.append(TaskChannel(name, number, full_scale, limit, wiring, internal))
        self.kind = kind

    def _wiring(self, number: int, terminals: int) -> TerminalConfiguration:
        possible, asked = self.card.terminals(number), TerminalConfiguration(terminals)
        if asked is TerminalConfiguration.DEFAULT:
            return possible[0]
        if asked not in possible:
            raise Refusal(Code.INVALID_ATTRIBUTE_VALUE, "Property: DAQmx_AI_TermCfg")
        return asked

    def channel(self, names: str) -> TaskChannel:
        """The first of the channels named."""
        for channel in self.channels:
            if not names or channel.name == unflatten_channel_string(names)[0]:
                return channel
        raise Refusal(Code.CHAN_NOT_IN_TASK, names)

    @property
    def clock(self) -> TaskTiming:
        if not self.timing:
            raise Refusal(Code.ATTRIBUTE_NOT_SUPPORTED_IN_TASK_CONTEXT)
        return self.timing

    @property
    def rate(self) -> float:
        """As coerced. On another task's clock it is only the rate that the user expects."""
        if self.clock.source:
            return self.clock.rate
        return self.card.coerce(self.clock.rate, is_input=self.kind == "ai")

    @property
    def convert_rate(self) -> float:
        if self.kind != "ai" or not self.card.scan_rate:
            raise Refusal(Code.ATTRIBUTE_NOT_SUPPORTED_IN_TASK_CONTEXT)
        return self.card.convert_rate(self.rate, len(self.channels))

    @property
    def input_buffer(self) -> int:
        if self.buffer_size or self.clock.finite:
            return self.buffer_size or self.clock.samples
        tiers = [(100, 10**3), (10e3, 10**4), (1e6, 10**5), (np.inf, 10**6)]
        return max(self.clock.samples, next(size for top, size in tiers if self.rate <= top))

    def terminal(self, signal: str) -> str:
        """The name by which other tasks reach this one's SampleClock or StartTrigger."""
        if not (self.card.shares_clock and self.card.names_terminals):
            raise Refusal(Code.ATTRIBUTE_NOT_SUPPORTED_IN_TASK_CONTEXT)
        if self.card.picks_engine_late and not (self.state or self.running):
            raise Refusal(Code.CANNOT_GET_PROPERTY_WHEN_TASK_NOT_RESERVED_COMMITTED_OR_RUNNING)
        return f"/{DEVICE}/{self.kind}/{signal}"

    def verify(self) -> None:
        if not self.channels:
            raise Refusal(Code.CAN_NOT_PERFORM_OP_WHEN_NO_CHANS_IN_TASK)
        if not self.timing:
            return
        top = self.card.input_rate if self.kind == "ai" else self.card.output_rate
        if not 0 < self.timing.rate <= top * (1 + 1e-9) or self.timing.samples < 2:
            raise Refusal(Code.INVALID_ATTRIBUTE_VALUE, f"Maximum rate: {top:g}; 2 samples or more")
        # Between the scan rate and the converter's own, a multiplexed card only warns.
        if self.kind == "ai" and self.card.scan_rate and self.rate * len(self.channels) > top:
            raise Refusal(Code.SAMPLE_RATE_NUM_CHANS_CONVERT_PERIOD_COMBO)
        for source in filter(None, (self.timing.source, self.trigger)):
            if not re.fullmatch(r"a[io]/(sampleclock|starttrigger)|pfi\d", source):
                raise Refusal(Code.INVALID_ROUTING_SOURCE_TERMINAL_NAME_ROUTING, source)
            if source.startswith(self.kind) or (source[0] == "a" and not self.card.shares_clock):
                raise Refusal(Code.ROUTE_NOT_SUPPORTED_BY_HW_ROUTING, source)

    def write(self, volts: NDArray[np.floating]) -> None:
        """Put (channels, samples) volts in the buffer, which the first write sizes."""
        count = volts.shape[1]
        if self.card.even_writes and volts.size % 2:
            raise Refusal(Code(-200692))
        if self.buffer is None:
            self.buffer = np.zeros((len(volts), self.buffer_size or count), np.float32)
        first = 0 if self.writes_from_first else self.position
        if first + count > self.buffer.shape[1]:
            if self.buffer_size:
                raise Refusal(Code.SAMPLES_CAN_NOT_YET_BE_WRITTEN)
            raise Refusal(Code.WRITE_FAILS_BUFFER_SIZE_AUTO_CONFIGURED)
        self.buffer[:, first : first + count] = volts
        self.position = first + count


def check_device(name: str) -> None:
    if name.lower() != DEVICE.lower():
        raise Refusal(Code.INVALID_DEVICE_ID, name)


def locate(card: CardModel, kind: str, name: str) -> tuple[int, bool]:
    """A physical channel's number, and whether it is an input wired inside to an output."""
    device, _, local = name.lower().strip("/").partition("/")
    check_device(device)
    inside = re.fullmatch(r"_ao(\d+)_vs_aognd", local) if kind == "ai" else None
    match = inside or re.fullmatch(rf"{kind}(\d+)", local)
    if not match or int(match[1]) >= (card.outputs if inside or kind == "ao" else card.inputs):
        raise Refusal(Code.PHYSICAL_CHAN_DOES_NOT_EXIST, name)
    return int(match[1]), bool(inside)


def local_terminal(name: str) -> str:
    """A terminal without its device, in lower case; empty for the task's own clock."""
    return name.lower().removeprefix(f"/{DEVICE.lower()}/").replace("onboardclock", "")
