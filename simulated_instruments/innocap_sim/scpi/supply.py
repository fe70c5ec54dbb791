"""A DC supply with one output, whose volts are one knob of the circuit."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

from innocap.errors import InputError
from innocap_sim.scpi.instrument import Instrument, Reply, World, command
from innocap_sim.scpi.syntax import Setting, flag, number

_MOST_VOLTS = 30.0
_METER_OFFSET = 2e-4
"""Volts by which its meter reads high."""


class Supply(Instrument):
    """It knows the commands that the SCPI standard gives a supply, and starts switched off."""

    SETTINGS: ClassVar[Mapping[str, Setting]] = {
        "volts": number(
            "[SOURce:]VOLTage[:LEVel][:IMMediate][:AMPLitude]", 0.0, -_MOST_VOLTS, _MOST_VOLTS
        ),
        "amperes": number("[SOURce:]CURRent[:LEVel][:IMMediate][:AMPLitude]", 1.0, 0.0, 3.0),
        "on": flag("OUTPut[:STATe]"),
    }

    def __init__(self, world: World, key: str) -> None:
        super().__init__(world, "innocap,DC supply,SIMULATED,1")
        self._key = key
        self.history: list[tuple[float, float]] = []
        """The time of each setting, and the volts on the terminals after it."""

    @property
    def volts(self) -> float:
        """On the terminals."""
        return float(self.get("volts")) if self.get("on") else 0.0

    def put(self, name: str, value: Any, n: int = 1) -> None:
        super().put(name, value, n)
        self.history.append((self.world.now, self.volts))
        with suppress(InputError):  # The circuit is not described at such a value.
            self.world.table.set_knob(self._key, self.volts)

    @command("MEASure[:SCALar]:VOLTage[:DC]?")
    def _measure(self, n: int, text: str) -> Reply:
        return f"{self.volts + _METER_OFFSET:+.6E}"
