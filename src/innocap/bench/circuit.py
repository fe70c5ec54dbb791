"""What a circuit must offer. Each kind of [circuit] table is a plug-in, found by entry point."""

from dataclasses import dataclass
from functools import cache
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, SerializeAsAny

from innocap.config import Section
from innocap.config.files import suggest
from innocap.errors import InputError

Matrix = NDArray[np.float64]
Samples = NDArray[np.float32]

_GROUP = "innocap.circuits"
_RADIANS_PER_STEP = 0.05
_MISSED_BETWEEN_STEPS = 1.001
_DOUBLINGS = 13


@dataclass(frozen=True)
class StateSpace:
    """A linear circuit, x' = a x + b s (eq. 10), where s is each source's open-circuit volts."""

    a: Matrix
    b: Matrix
    """(states, inputs)."""
    outputs: tuple[Matrix, Matrix]
    """c and d, a row for each output: its volts are c x + d s."""
    currents: tuple[Matrix, Matrix]
    """The same for the amperes into each input."""
    exact: bool = True
    """False for the small-signal part of a nonlinear circuit."""

    def peak_gain(self, rows: tuple[Matrix, Matrix]) -> Matrix:
        """The most that each of `outputs` or `currents` can reach while no source passes 1 V.

        That is the total variation of its step response: followed for some tens of cycles of
        the fastest mode, and bounded mode by mode from there on.
        """
        from scipy.linalg import expm

        c, d = rows
        rates, modes = np.linalg.eig(self.a)
        if rates.real.max() >= 0:
            return np.full(len(c), np.inf)
        advance = expm(self.a * _RADIANS_PER_STEP / np.abs(rates).max())
        unsettled = np.linalg.solve(self.a, self.b)[None]
        for _ in range(_DOUBLINGS):
            unsettled = np.concatenate([unsettled, advance @ unsettled])
            advance = advance @ advance
        followed = np.abs(np.diff(c @ unsettled, axis=0)).sum(axis=(0, 2))

        # |cos| averages 2 / pi, and its integral never strays from that by half a radian.
        decay, speed = -rates.real, np.abs(rates)
        variation = speed / decay * np.minimum(1, 2 / np.pi + 0.5 * decay / speed)
        sizes = np.abs(np.linalg.pinv(modes) @ unsettled[-1]).sum(axis=1)
        rest = np.abs(c @ modes) @ (variation * sizes)
        return np.asarray(np.abs(d).sum(axis=1) + followed * _MISSED_BETWEEN_STEPS + rest)


@dataclass(frozen=True)
class Stretch:
    """A stretch of time to simulate, and what acts on the circuit during it."""

    sources: Samples
    """(inputs, samples) open-circuit volts, each held for one period of `rate`."""
    rate: float
    source_resistance: float
    tuning: tuple[float, float] = (1.0, 1.0)
    """The resonance, over its nominal value, drifts evenly from the first to the second."""
    refine: int = 1
    """Divide the solver's step by this."""


class Motion(Protocol):
    """What a circuit did during a stretch."""

    @property
    def state(self) -> Any:
        """Whatever the circuit needs to go on from the stretch's end."""

    def sample(self, node: str, start: float, interval: float, out: Samples) -> None:
        """Fill `out` with an input's or output's volts at start + i * interval seconds."""


class Circuit(Section):
    """A [circuit] table. A kind of circuit is a subclass whose fields are the table's keys."""

    kind: str

    def __hash__(self) -> int:
        """By value, even where a key holds a list, so that what follows from one can be cached."""
        return hash(self.model_dump_json())

    @property
    def input_nodes(self) -> tuple[str, ...]:
        """The nodes that sources feed. The reference channel and the noise are on the first."""
        return ("in",)

    @property
    def output_nodes(self) -> tuple[str, ...]:
        """The nodes that the readout channels read, in their order."""
        return ("out",)

    def has(self, name: str) -> bool:
        """Whether `circuit.NAME` is one of its keys."""
        return name in type(self).model_fields

    def simulate(self, stretch: Stretch, state: Any) -> Motion:
        """Go on from the last motion's `state`, or from rest if that is None."""
        raise NotImplementedError

    def linear(self, source_resistance: float) -> StateSpace | None:
        """The matrices that the closed form and the limits use, if the circuit has them."""
        return None

    def is_slow(self, source_resistance: float) -> bool:
        """Whether another program simulates it: slowly, and with a step that may matter."""
        return False

    @classmethod
    def read(cls, path: Path) -> str:
        """For a kind with a `file` key: what goes into its `text` key as a bench is loaded."""
        raise InputError("circuit.file belongs to another kind of circuit; change circuit.kind")

    def output_read_by(self, readout: int) -> int:
        """From a place in digitiser.readout to one in `output_nodes`. Spares read the last."""
        return min(readout, len(self.output_nodes) - 1)


@cache
def _kind(name: str) -> type[Circuit]:
    entries = metadata.entry_points(group=_GROUP)
    if name not in entries.names:
        raise ValueError("needs kind = " + " or ".join(f'"{entry.name}"' for entry in entries))
    kind: type[Circuit] = entries[name].load()
    return kind


def file_keys(kind: object, file: str | PathLike[str], folder: Path) -> dict[str, str]:
    """The dotted keys that put a circuit's file into a bench. Validation never opens a file."""
    try:
        plug_in = _kind(str(kind).lower())
    except ValueError:
        return {}  # Validation says what is wrong with the kind.
    return {"circuit.file": str(file), "circuit.text": plug_in.read(folder / file)}


def _of_its_kind(table: object) -> object:
    """A [circuit] table as the plug-in that its kind names, in any letter case."""
    if not isinstance(table, dict):
        return table
    name = str(table.get("kind")).lower()
    kind = _kind(name)
    unknown = table.keys() - kind.model_fields.keys()
    if unknown and kind.model_config["extra"] == "forbid":
        kinds = [_kind(entry.name) for entry in metadata.entry_points(group=_GROUP)]
        known = dict.fromkeys(f"circuit.{key}" for each in kinds for key in each.model_fields)
        raise ValueError(suggest(f"circuit.{min(unknown)}", list(known)))
    return kind.model_validate(table | {"kind": name})


AnyCircuit = Annotated[SerializeAsAny[Circuit], BeforeValidator(_of_its_kind)]
