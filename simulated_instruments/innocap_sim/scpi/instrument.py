"""What every emulator shares: settings, an error queue, and the table that they all stand on."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, ClassVar, TypeVar

from innocap.bench import Bench
from innocap_sim.scpi.syntax import Rejected, Setting, block_span, commands, pattern
from innocap_sim.table import Table

Reply = str | bytes | None
Handler = TypeVar("Handler", bound=Callable[..., Reply])
_QUEUE = 20


class World:
    """The table, and the one lock under which its instruments take turns."""

    def __init__(self, bench: Bench) -> None:
        self.table = Table(bench)
        self.lock = threading.RLock()
        self.failure: Exception | None = None
        """The last thing that went wrong in the simulation itself."""
        self.now = time.monotonic()
        """When the message being handled arrived; computing its effect takes no bench time."""

    def spend(self, seconds: float) -> float:
        """How much of the time that an instrument needs really passes."""
        return seconds if self.table.simulation.real_time else 0.0


def command(*headers: str) -> Callable[[Handler], Handler]:
    """Mark a method as the handler of headers. It takes the number in one, and its arguments."""

    def mark(method: Handler) -> Handler:
        method.headers = headers  # type: ignore[attr-defined]
        return method

    return mark


class Instrument:
    """Turns messages into replies. A handler takes precedence over a setting of the same header."""

    SETTINGS: ClassVar[Mapping[str, Setting]] = {}
    ACTIONS: ClassVar[Mapping[str, str]] = {}
    """Headers that only call a method, with its name."""
    NO_ERROR: ClassVar[str] = '+0,"No error"'
    UNDEFINED: ClassVar[str] = "Undefined header"
    VXI11: ClassVar[bool] = False
    """It is served over VXI-11, and not on a raw socket."""
    PARTIAL_WORDS: ClassVar[bool] = False
    """A header may be cut anywhere between its short and long forms."""
    KEEPS_REPLIES: ClassVar[bool] = False
    """A reply that was never read goes to the next connection."""
    SPEED: ClassVar[float] = 5e6
    """Bytes a second, either way. Assumed, unless a family gives a source."""
    QUERY: ClassVar[float] = 0.005
    """Seconds for each reply. Assumed in the same way."""

    def __init__(self, world: World, identity: str) -> None:
        self.world = world
        self.identity = identity
        self.model = identity.split(",")[1]
        self.channels = 2
        self.errors: deque[str] = deque()
        self.faults: set[str] = set()
        """Those waiting to strike, named as in the [simulation] table."""
        self.unread = b""
        self.received = 0
        """Bytes of binary data, since power-on."""
        self._free_at = 0.0
        self.header, self.data = "", memoryview(b"")
        """Of the command being handled."""
        self._values: dict[tuple[str, int], Any] = {}
        self._route = lru_cache(1024)(self._find)
        self.reset()

    def reset(self) -> None:
        """Return to the power-on state."""
        self._values.clear()

    def get(self, name: str, n: int = 1) -> Any:
        return self._values.get((name, n), self.SETTINGS[name].default)

    def put(self, name: str, value: Any, n: int = 1) -> None:
        """Store a setting. Families override this to tie one setting to another."""
        self._values[name, n] = value

    def show(self, name: str, n: int) -> str:
        return self.SETTINGS[name].show(self.get(name, n))

    def strikes(self, fault: str) -> bool:
        """Whether a fault was waiting; it strikes once."""
        waiting = fault in self.faults
        self.faults.discard(fault)
        return waiting

    def handle(self, message: bytes) -> bytes:
        """Carry out one message, and give its reply without the last line feed; empty for none."""
        with self.world.lock:
            self.world.now = time.monotonic()
            text, self.data = self.split(message)
            replies = [self._carry_out(*part) for part in commands(text)]
            reply = b";".join(r.encode() if isinstance(r, str) else r for r in replies if r)
            self.received += len(self.data)
            self.pause((len(message) + len(reply)) / self.SPEED + (self.QUERY if reply else 0))
        return reply

    def split(self, message: bytes) -> tuple[str, memoryview]:
        """A message's text, and its binary data."""
        text, start, end = block_span(message) or (len(message), 0, 0)
        return message[:text].decode("latin-1"), memoryview(message)[start:end]

    def pause(self, seconds: float) -> None:
        """Be busy for so much longer, when the bench runs in real time."""
        self._free_at = max(self._free_at, self.world.now) + self.world.spend(seconds)

    def finish(self, patience: float = math.inf) -> bool:
        """Wait until it is no longer busy, and give whether that came within `patience` seconds."""
        if (left := self._free_at - time.monotonic()) > 0:
            time.sleep(min(left, patience))
        return left <= patience

    def report(self, code: int, text: str) -> None:
        entry = f'{code:+d},"{text}"' if len(self.errors) < _QUEUE else '-350,"Queue overflow"'
        if len(self.errors) <= _QUEUE:
            self.errors.append(entry)

    def label(self, reply: Reply) -> Reply:
        """A reply as it is sent, which on some families repeats the header."""
        return reply

    def routes(self) -> list[tuple[str, str]]:
        """Every header that it knows, with the name of its handler, action or setting."""
        handlers = [
            (spec, name)
            for owner in type(self).__mro__
            for name, member in vars(owner).items()
            for spec in getattr(member, "headers", ())
        ]
        settings = [(f"{s.header}[?]", name) for name, s in self.SETTINGS.items() if s.header]
        return [*handlers, ("*RST", "reset"), *self.ACTIONS.items(), *settings]

    def _find(self, header: str) -> tuple[str, int] | None:
        """The name that a header leads to, and the channel that it numbers."""
        for spec, name in self.routes():
            if found := pattern(spec, self.PARTIAL_WORDS).fullmatch(header):
                return name, int(next(filter(None, reversed(found.groups())), 1))
        return None

    def _carry_out(self, header: str, arguments: str) -> Reply:
        self.header = header
        try:
            route = self._route(header.upper())
            if not route:
                raise Rejected(-113, self.UNDEFINED)
            name, n = route
            if not 1 <= n <= self.channels:
                raise Rejected(-114, "Header suffix out of range")
            if name in ("reset", *self.ACTIONS.values()):
                getattr(self, name)()
            elif name not in self.SETTINGS:
                return self.label(getattr(self, name)(n, arguments))
            elif header.endswith("?"):
                return self.label(self.show(name, n))
            else:
                self.put(name, self.SETTINGS[name].parse(arguments), n)
        except Rejected as error:
            self.report(error.code, str(error))
        return None

    @command("*IDN?")
    def _identify(self, n: int, text: str) -> Reply:
        return self.identity

    @command("*CLS")
    def _clear(self, n: int, text: str) -> None:
        self.errors.clear()

    @command("*WAI", "*OPC")
    def _nothing(self, n: int, text: str) -> None:
        pass

    @command("*OPC?")
    def _complete(self, n: int, text: str) -> Reply:
        return "1"

    @command("SYSTem:ERRor[:NEXT]?")
    def _next_error(self, n: int, text: str) -> Reply:
        return self.errors.popleft() if self.errors else self.NO_ERROR
