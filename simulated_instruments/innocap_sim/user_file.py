"""What the circuits that come from a user's file share: its text, and its parameters as knobs."""

from collections.abc import Collection
from pathlib import Path
from typing import Self

from charset_normalizer import from_bytes
from pydantic import ConfigDict, Field, model_validator

from innocap.bench.circuit import Circuit
from innocap.config.files import suggest
from innocap.config.units import Number
from innocap.errors import InputError

MOST_CHARACTERS = 1_000_000


class FromFile(Circuit):
    """A circuit that a file describes. Any other key of its table sets one of its parameters."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Number] = Field(init=False)

    file: str
    text: str = Field(max_length=MOST_CHARACTERS, repr=False)
    """What the file held when the bench was loaded. A store keeps it, and never needs the file."""

    @property
    def knobs(self) -> dict[str, float]:
        """The parameters that the table sets."""
        return self.__pydantic_extra__

    def parameter_names(self) -> Collection[str]:
        raise NotImplementedError

    def has(self, name: str) -> bool:
        return super().has(name) or name in self.parameter_names()

    @model_validator(mode="after")
    def _known_knobs(self) -> Self:
        names = self.parameter_names()
        if unknown := self.knobs.keys() - names:
            known = [f"circuit.{name}" for name in [*names, *type(self).model_fields]]
            raise ValueError(
                f"{self.file} has no such parameter: " + suggest(f"circuit.{min(unknown)}", known)
            )
        return self


def read_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"the circuit's file {path} does not exist; correct its name")
    if path.stat().st_size > MOST_CHARACTERS:
        raise InputError(f"{path} is over 1 MB; keep only what the circuit uses")
    decoded = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None:
        raise InputError(f"{path} is not text; save it as UTF-8")
    return "\n".join(str(decoded).splitlines())
