"""Emulated SCPI generators and scopes, served on loopback to any client."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from innocap.bench import Bench
from innocap.errors import InputError, InstrumentError
from innocap_sim.scpi.generator import Generator
from innocap_sim.scpi.infiniivision import InfiniiVision
from innocap_sim.scpi.instrument import World
from innocap_sim.scpi.keysight_33500 import Keysight33500
from innocap_sim.scpi.rigol import RigolDho, RigolDs1000z
from innocap_sim.scpi.scope import Scope
from innocap_sim.scpi.server import listening
from innocap_sim.scpi.siglent_sdg import SiglentSdg
from innocap_sim.scpi.siglent_sds import SiglentSds
from innocap_sim.scpi.supply import Supply
from innocap_sim.scpi.tektronix_mso import TektronixMso
from innocap_sim.table import Table

__all__ = ["GENERATORS", "SCOPES", "Emulation", "serve"]

# Each model's emulator, maker and firmware. The first is the default.
GENERATORS: Mapping[str, tuple[type[Generator], str, str]] = {
    "33522B": (Keysight33500, "Agilent Technologies", "4.00-1.19-2.00-58-00"),
    "33622A": (Keysight33500, "Keysight Technologies", "A.02.03-3.15-03-64-02"),
    "SDG2042X": (SiglentSdg, "Siglent Technologies", "2.01.01.23R7"),
}
SCOPES: Mapping[str, tuple[type[Scope], str, str]] = {
    "DHO804": (RigolDho, "RIGOL TECHNOLOGIES", "00.01.05"),
    "DHO924": (RigolDho, "RIGOL TECHNOLOGIES", "00.01.05"),
    "DS1054Z": (RigolDs1000z, "RIGOL TECHNOLOGIES", "00.04.02.SP4"),
    "DSOX1204G": (InfiniiVision, "KEYSIGHT TECHNOLOGIES", "02.11.2020062221"),
    "DSOX3024T": (InfiniiVision, "KEYSIGHT TECHNOLOGIES", "07.50.2021102830"),
    "SDS824X HD": (SiglentSds, "Siglent Technologies", "3.8.12.1.1.3.6"),
    "MSO24": (TektronixMso, "TEKTRONIX", "CF:91.1CT FV:2.2.6"),
    "MSO64": (TektronixMso, "TEKTRONIX", "CF:91.1CT FV:2.8.1"),
}
Family = TypeVar("Family")


@dataclass(frozen=True)
class Emulation:
    """Instruments being served. Tests may look into them, and add to their `faults`."""

    bench: Bench
    """With the addresses at which they listen."""
    generator: Generator
    scope: Scope
    world: World
    supplies: Mapping[str, Supply]
    """One for each SCPI knob that has no address, by its name."""

    def set_knob(self, key: str, value: float | str) -> None:
        with self.world.lock:
            self.world.table.set_knob(key, value)


@contextmanager
def serve(bench: Bench) -> Iterator[Emulation]:
    """Serve the generator and the scope that a bench's [simulation] table names, and supplies."""
    world = World(bench)
    source, identity = _model(GENERATORS, "generator", world.table.simulation.generator)
    generator = source(world, identity)
    sink, identity = _model(SCOPES, "digitiser", world.table.simulation.digitiser)
    scope = sink(world, identity, generator)
    _compile(bench)
    supplies = {
        name: Supply(world, f"circuit.{name}")
        for name, knob in bench.knobs.items()
        if knob.command and not knob.address
    }
    with ExitStack() as servers:
        addresses = {
            "generator.address": servers.enter_context(listening(generator, vxi11=generator.VXI11)),
            "digitiser.address": servers.enter_context(listening(scope)),
        }
        for name, supply in supplies.items():
            addresses[f"knobs.{name}.address"] = servers.enter_context(listening(supply))
        try:
            yield Emulation(bench.changed(addresses), generator, scope, world, supplies)
        except InstrumentError:
            # The driver saw only a dropped connection; this is why it dropped.
            if world.failure:
                raise world.failure from None
            raise


def _compile(bench: Bench) -> None:
    """Have the circuit's code ready, so that compiling it never counts against a timeout."""
    table = Table(bench)
    table.digitise(table.play({}, 1e5).record(bench.channels, 0, 1e-5, 2)[0], 1.0, 0.0, 1.0, -1, 1)


def _model(
    models: Mapping[str, tuple[Family, str, str]], key: str, asked: str
) -> tuple[Family, str]:
    """A model's emulator and its answer to `*IDN?`."""
    for name, (family, maker, firmware) in models.items():
        if asked.upper().replace(" ", "") in ("", name.replace(" ", "")):
            return family, f"{maker},{name},SIMULATED,{firmware}"
    raise InputError(f"simulation.{key} = {asked!r} has no emulator; choose {', '.join(models)}")
