"""Knobs on any SCPI instrument, by the commands that the bench file gives."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial

from innocap.bench.knobs import Dial, KnobTable
from innocap_drivers.transport import Link


@contextmanager
def connect(name: str, address: str, timeout: float) -> Iterator[Callable[[KnobTable], Dial]]:
    """One connection, for all of an instrument's knobs."""
    with closing(Link(name, address, timeout)) as link:
        yield partial(_ScpiDial, link)


@dataclass(frozen=True)
class _ScpiDial:
    link: Link
    table: KnobTable

    def write(self, value: float) -> None:
        self.link.write(self.table.command.replace("{}", f"{value:.12g}"))
        # Without a reply, a ramp's steps could queue up in the instrument, or be lost unnoticed.
        self.read()

    def read(self) -> float:
        return self.link.number(self.table.query)

    def set_up(self) -> None:
        for command in self.table.setup:
            self.link.write(command)
