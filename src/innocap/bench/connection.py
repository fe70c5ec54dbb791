"""From a bench file to live instruments, through entry points."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any, Protocol

from innocap.bench.claims import claimed, instrument_key
from innocap.bench.endings import Endings
from innocap.bench.file import Bench
from innocap.bench.knobs import Dial, FunctionDial, IdealDial, KnobTable, RampedKnob
from innocap.bench.rig import Knob, Rig
from innocap.errors import InputError, needing_extra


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
    instrument: Knob | None

    def set(self, value: float) -> float:
        read = self.instrument.set(value) if self.instrument else value
        self.simulator.set_knob(self.key, value)
        return read


@dataclass(frozen=True)
class Connection:
    rig: Rig
    simulator: Simulator | None
    knobs: Mapping[str, Knob] = field(default_factory=dict)
    """Those of the bench file's [knobs]."""

    def knob(self, key: str) -> Knob | None:
        """What sets a key such as "circuit.beta"; None if only the operator can."""
        own = self.knobs.get(key)
        return _SimulatedKnob(self.simulator, key, own) if self.simulator else own


def _plug_in(group: str, name: str) -> Any:
    entries = metadata.entry_points(group=f"innocap.{group}")
    if name not in entries.names:
        known = ", ".join(sorted(entries.names))
        raise InputError(f"driver = {name!r} is not among the installed {group}: {known}")
    entry = entries[name]
    with needing_extra(entry.extras[0], "this bench") if entry.extras else nullcontext():
        return entry.load()


@contextmanager
def served(bench: Bench) -> Iterator[Simulator]:
    """Serve a simulated bench's instruments on loopback, for any client, until the block ends."""
    if not bench.simulation:
        raise InputError("this bench has no [simulation] table, so there is nothing to simulate")
    with _plug_in("simulators", bench.driver)(bench) as simulator:
        yield simulator


@contextmanager
def connect(bench: Bench, *, turn_knobs: bool = True) -> Iterator[Connection]:
    """Reach a bench's instruments, with outputs and knobs made safe first and last.

    A simulated bench that names no address is started here, and stopped afterwards. Instruments
    that another innocap holds are refused. Those of a `read_only` bench are left as they are.
    The knobs go on to `Bench.knob_values`, unless the caller will turn them itself.
    """
    with ExitStack() as stack:
        _require_own_instruments(bench)
        simulator, read_only = None, bench.read_only
        addresses = [knob.address for knob in bench.knobs.values()]
        if bench.simulation and not bench.generator.address:
            simulator = stack.enter_context(served(bench))
            bench = simulator.bench
        else:
            addresses += [bench.digitiser.address, bench.generator.address]
        for key, address in {instrument_key(each): each for each in addresses if each}.items():
            stack.enter_context(claimed(address, key))
        endings = stack.enter_context(Endings())
        rig = stack.enter_context(_plug_in("drivers", bench.driver)(bench))
        knobs: dict[str, RampedKnob] = {}
        links = stack.enter_context(ExitStack())

        def knobs_safe() -> None:
            with ExitStack() as each:  # One that fails must not hold up the others.
                for knob in knobs.values():
                    each.callback(knob.make_safe, bench.timeout)

        if not bench.read_only:
            stack.enter_context(endings.outputs_off(rig.make_safe, bench.timeout, knobs_safe))
        if len(bench.drives) > 1 and not rig.limits.in_step:
            raise InputError(
                "this generator is not known to keep its outputs in step, as several drives need; "
                "use an NI card or a two-channel Keysight generator, or give generator.drive one "
                "output"
            )
        connection = Connection(rig, simulator, knobs)
        if not read_only:
            knobs |= _knobs(bench, simulator is not None, links)
            for knob in knobs.values():
                knob.start()
            for key, value in bench.knob_values.items():
                if turn_knobs and (turned := connection.knob(key)):
                    turned.set(value)
        yield connection


def _require_own_instruments(bench: Bench) -> None:
    """The drivers reset the generator and the scope, which would undo a knob on either."""
    rig = [bench.generator.address, bench.digitiser.address]
    for name, knob in bench.knobs.items():
        scpi = knob.command and knob.address
        if scpi and instrument_key(knob.address) in map(instrument_key, rig):
            raise InputError(
                f"knobs.{name}.address is the generator's or the digitiser's, which a run resets; "
                "use another instrument"
            )


def _knobs(bench: Bench, simulated: bool, links: ExitStack) -> dict[str, RampedKnob]:
    """The bench file's knobs, with one connection to each of their instruments."""
    instruments: dict[tuple[str, str], Callable[[KnobTable], Dial]] = {}
    hurried = simulated and bench.simulation and not bench.simulation.real_time
    knobs = {}
    for name, table in bench.knobs.items():
        dial: Dial
        if table.function:
            dial = FunctionDial(table.function)
        elif address := bench.knob_address(table):
            way = "command" if table.command else "output"
            if (way, address) not in instruments:
                link = _plug_in("knobs", way)(f"knobs.{name}", address, bench.timeout)
                instruments[way, address] = links.enter_context(link)
            dial = instruments[way, address](table)
        elif simulated:
            dial = IdealDial(table.safe)
        else:
            raise InputError(f"knobs.{name}.address is missing; add it")
        # A function may move a real instrument, whatever the rest of the bench is.
        wait = _no_wait if hurried and not table.function else time.sleep
        knobs[f"circuit.{name}"] = RampedKnob(f"circuit.{name}", table, dial, wait)
    return knobs


def _no_wait(seconds: float) -> None:
    pass
