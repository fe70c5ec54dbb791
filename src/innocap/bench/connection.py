"""From a bench file to live instruments, through entry points."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Protocol

from innocap.bench.file import Bench
from innocap.bench.rig import Knob, Rig
from innocap.errors import InputError

_ENDINGS = ["SIGTERM", "SIGHUP", "SIGBREAK"]
"""Signals that would end the process without running its `finally` blocks."""


class Simulator(Protocol):
    """A simulator's entry point takes a `Bench` and gives a context manager that yields this."""

    @property
    def bench(self) -> Bench:
        """The bench, with the addresses at which its instruments now listen."""

    def set_knob(self, key: str, value: float) -> None:
        """Change one setting of the circuit, such as "circuit.beta"."""


@dataclass(frozen=True)
class _SimulatedKnob:
    simulator: Simulator
    key: str

    def set(self, value: float) -> float:
        self.simulator.set_knob(self.key, value)
        return value


@dataclass(frozen=True)
class Connection:
    rig: Rig
    simulator: Simulator | None

    def knob(self, key: str) -> Knob | None:
        """What sets a key such as "circuit.beta"; None if only the operator can."""
        return _SimulatedKnob(self.simulator, key) if self.simulator else None


def _plug_in(group: str, name: str) -> Any:
    entries = metadata.entry_points(group=f"innocap.{group}")
    if name not in entries.names:
        known = ", ".join(sorted(entries.names))
        raise InputError(f"driver = {name!r} is not among the installed {group}: {known}")
    return entries[name].load()


@contextmanager
def served(bench: Bench) -> Iterator[Simulator]:
    """Serve a simulated bench's instruments on loopback, for any client, until the block ends."""
    if not bench.simulation:
        raise InputError("this bench has no [simulation] table, so there is nothing to simulate")
    with _plug_in("simulators", bench.driver)(bench) as simulator:
        yield simulator


@contextmanager
def _handling(names: Iterable[str], handler: Any) -> Iterator[None]:
    """Swap the handlers of those signals that this system has. Only the main thread may."""
    main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in names if main and hasattr(signal, name)]
    # A signal that is being ignored, as under nohup, stays ignored. One that a program which
    # embeds Python handles (None) could not be given back.
    kept = (signal.SIG_IGN, None)
    before = {n: signal.signal(n, handler) for n in numbers if signal.getsignal(n) not in kept}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


def _exit(number: int, _frame: object) -> None:
    raise SystemExit(128 + number)


@contextmanager
def _opened(bench: Bench) -> Iterator[Rig]:
    with _handling(_ENDINGS, _exit), _plug_in("drivers", bench.driver)(bench) as rig:
        try:
            rig.make_safe()
            yield rig
        finally:
            # A second Ctrl-C must not leave an output live.
            with _handling(["SIGINT", *_ENDINGS], signal.SIG_IGN):
                rig.make_safe()


@contextmanager
def connect(bench: Bench) -> Iterator[Connection]:
    """Reach a bench's instruments, with outputs made safe first and last.

    A simulated bench that names no address is started here, and stopped afterwards.
    """
    if bench.simulation and not bench.generator.address:
        with served(bench) as simulator, _opened(simulator.bench) as rig:
            yield Connection(rig, simulator)
    else:
        with _opened(bench) as rig:
            yield Connection(rig, None)
