"""From a bench file to live instruments, through entry points."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Protocol

from innocap.bench.claims import claimed, instrument_key
from innocap.bench.endings import Endings
from innocap.bench.file import Bench
from innocap.bench.rig import Knob, Rig
from innocap.errors import InputError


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
def connect(bench: Bench) -> Iterator[Connection]:
    """Reach a bench's instruments, with outputs made safe first and last.

    A simulated bench that names no address is started here, and stopped afterwards. Instruments
    that another innocap holds are refused. Those of a `read_only` bench are left as they are.
    """
    with ExitStack() as stack:
        simulator = None
        if bench.simulation and not bench.generator.address:
            simulator = stack.enter_context(served(bench))
            bench = simulator.bench
        else:
            addresses = filter(None, [bench.digitiser.address, bench.generator.address])
            for key, address in {instrument_key(address): address for address in addresses}.items():
                stack.enter_context(claimed(address, key))
        endings = stack.enter_context(Endings())
        rig = stack.enter_context(_plug_in("drivers", bench.driver)(bench))
        if not bench.read_only:
            stack.enter_context(endings.outputs_off(rig.make_safe, bench.timeout))
        yield Connection(rig, simulator)
