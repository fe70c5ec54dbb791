"""Knobs that set themselves: a [knobs.NAME] table, and the ramps and checks common to all."""

import math
import pkgutil
import runpy
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, Protocol, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from innocap.bench.endings import turn_off
from innocap.config import Section
from innocap.config.units import Count, Number, Seconds, unit
from innocap.errors import InputError, InstrumentError

_STEP_SECONDS = 0.05
_USUAL_TOLERANCE = 0.01
"""Of the distance between the bounds."""
_DAY = 86_400


class KnobTable(Section):
    """How a bench sets one `circuit.NAME`. Every value is in `unit`."""

    unit: str = ""
    bounds: tuple[Number, Number]
    safe: Number
    """Where it is put first, and where it returns on every ending."""
    value: Number | None = None
    """Where it stands unless it is swept, if [circuit] has no such key; `safe` by default."""
    rate: Annotated[Number, Field(gt=0)] | None = None
    """The fastest that it may change, in a second. Without one, it jumps."""
    settle: Annotated[Seconds, Field(le=_DAY)] = 0.0
    tolerance: Annotated[Number, Field(gt=0)] | None = None
    """How far the value read back may lie from the one asked for."""

    address: str = ""
    command: str = ""
    """SCPI, with {} for the value."""
    query: str = ""
    setup: tuple[str, ...] = ()
    """SCPI commands that are sent once, after the safe value."""
    output: Count | None = None
    """An analogue output of an NI-DAQmx card."""
    function: str = ""
    """FILE.py:NAME or MODULE:NAME. NAME(value) sets, and NAME() reads."""

    @field_validator("bounds", "safe", "value", "rate", "tolerance", mode="before")
    @classmethod
    def _in_its_unit(cls, given: object, info: ValidationInfo) -> object:
        name = info.data.get("unit", "") + ("/s" if info.field_name == "rate" else "")
        if isinstance(given, list | tuple):
            return [_parsed(each, name) for each in given]
        return _parsed(given, name)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if [bool(self.command), self.output is not None, bool(self.function)].count(True) != 1:
            raise ValueError("needs exactly one of command, output and function")
        if self.command and (self.command.count("{}") != 1 or not self.query):
            raise ValueError('needs a command such as "VOLT {}", with one {}, and a query')
        if not self.command and (self.query or self.setup):
            raise ValueError("query and setup go with a SCPI command; remove them")
        for text in (self.command, self.query, *self.setup):
            if not (text.isascii() and text.isprintable()):
                raise ValueError(f"{text!r} is not SCPI; write one line of ASCII")
        if self.output is not None and self.unit != "V":
            raise ValueError('an analogue output is set in volts; write unit = "V"')
        if self.function and (self.address or ":" not in self.function):
            raise ValueError('a function is written "FILE.py:NAME", and takes no address')
        low, high = self.bounds
        if low >= high:
            raise ValueError("bounds are the least value and then the greatest")
        if self.rate and (high - low) / self.rate > _DAY:
            raise ValueError("at this rate a ramp between the bounds takes over a day; raise it")
        if not low <= self.safe <= high:
            raise ValueError(f"safe = {self.outside(self.safe)}")
        return self

    def number(self, given: object) -> object:
        """A value as users write it, such as "2 mV", as a number."""
        return _parsed(given, self.unit)

    def spelt(self, value: float) -> str:
        return f"{value:.10g} {self.unit}".rstrip()

    def outside(self, value: float) -> str:
        low, high = map(self.spelt, self.bounds)
        return f"{self.spelt(value)} is outside the knob's bounds, {low} to {high}"


def _parsed(given: object, name: str) -> object:
    parse: Any = (unit(name) if name else unit()).func
    return parse(given)


class Dial(Protocol):
    """The bare means to move one setting. A `RampedKnob` adds every safeguard."""

    def write(self, value: float) -> None: ...

    def read(self) -> float: ...

    def set_up(self) -> None:
        """Called once, after the safe value is first written. Most dials have nothing to do."""
        return


@dataclass
class IdealDial(Dial):
    """A simulated dial, which stands wherever it is put."""

    value: float

    def write(self, value: float) -> None:
        self.value = value

    def read(self) -> float:
        return self.value


class FunctionDial(Dial):
    """The user's function, called as a QCoDeS parameter is. Constructing it runs their file."""

    def __init__(self, name: str) -> None:
        self._name = name
        source, _, path = name.rpartition(":")
        try:
            if source.endswith(".py"):
                file = Path(source).resolve()
                self._function = attrgetter(path)(_module(file, file.read_bytes()))
            else:
                self._function = pkgutil.resolve_name(name)
        except Exception as error:
            raise InputError(f"cannot load the function {name} ({error!r}); correct it") from error

    def write(self, value: float) -> None:
        try:
            self._function(value)
        except Exception as error:
            raise InstrumentError(f"{self._name}({value:g}) failed ({error!r})") from error

    def read(self) -> float:
        try:
            return float(self._function())
        except Exception as error:
            raise InstrumentError(
                f"{self._name}() failed ({error!r}); with no argument it must return the value"
            ) from error


@cache
def _module(file: Path, contents: bytes) -> SimpleNamespace:
    """Run once in a process unless it is edited, since it may open an instrument."""
    return SimpleNamespace(**runpy.run_path(str(file)))


class RampedKnob:
    """A `Knob` that keeps to its table's bounds and rate, settles, and checks its read-back."""

    def __init__(
        self, key: str, table: KnobTable, dial: Dial, wait: Callable[[float], None] = time.sleep
    ) -> None:
        self._key, self._table, self._dial, self._wait = key, table, dial, wait
        low, high = table.bounds
        self._tolerance = table.tolerance or _USUAL_TOLERANCE * (high - low)
        self._written: float | None = None
        """The last value sent, or where it was found. None while it is untouched."""
        self._turning = threading.Lock()
        """As Windows ends a session, another thread makes the knob safe."""

    def start(self) -> None:
        """Bring it from wherever it stands to its safe value."""
        table, found = self._table, self._dial.read()
        low, high = table.bounds
        if table.rate and not low - self._tolerance <= found <= high + self._tolerance:
            raise InstrumentError(
                f"{self._key} cannot be ramped from where it stands: {table.outside(found)}. "
                "Bring it inside them by hand, or widen them"
            )
        with self._turning:
            self._written = min(max(found, low), high)
            self._ramp(table.safe, self._dial.write)
            self._dial.set_up()
        self.set(table.safe)

    def set(self, value: float) -> float:
        low, high = self._table.bounds
        if not low <= value <= high:
            raise InputError(f"{self._key} = {self._table.outside(value)}")
        with self._turning:
            self._ramp(value, self._dial.write)
            self._wait(self._table.settle)
            return self._confirmed(value)

    def make_safe(self, timeout: float) -> None:
        """Return to the safe value, trying each step for `timeout` seconds."""
        if self._written is None:
            return
        safe = self._table.safe
        failure = f"{self._key} may not be safe; set it to {self._table.spelt(safe)} by hand"

        def insist(value: float) -> None:
            turn_off(partial(self._dial.write, value), timeout, failure)

        with self._turning:
            self._ramp(safe, insist)
            turn_off(partial(self._confirmed, safe), timeout + self._table.settle, failure)

    def _ramp(self, target: float, write: Callable[[float], None]) -> None:
        start, rate = self._written, self._table.rate
        assert start is not None
        seconds = abs(target - start) / rate if rate else 0.0
        steps = max(1, math.ceil(seconds / _STEP_SECONDS))
        for left in reversed(range(steps)):
            self._wait(seconds / steps)
            self._written = target + (start - target) * left / steps
            write(self._written)

    def _confirmed(self, value: float) -> float:
        read, spelt = self._dial.read(), self._table.spelt
        if not abs(read - value) <= self._tolerance:
            raise InstrumentError(
                f"{self._key} was set to {spelt(value)} and reads {spelt(read)}; check that its "
                "instrument's output is on and not at a limit, or raise the knob's settle or "
                f"tolerance ({spelt(self._tolerance)})"
            )
        return read
