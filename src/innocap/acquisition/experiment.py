"""A protocol and a bench, worked out point by point before any instrument is touched."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

from innocap.acquisition.stimulus import file_symbols
from innocap.bench import Bench
from innocap.errors import InputError
from innocap.protocol import KNOB, Protocol
from innocap.signals.fir import Array


@dataclass(frozen=True)
class Experiment:
    """What is to be measured at each point, whatever the instruments can do."""

    protocol: Protocol
    bench: Bench
    points: list[tuple[dict[str, Any], Protocol]]
    """Each point's swept values in SI units, and the protocol with those in place."""
    from_file: Array | None
    """The symbols of `drive.file`, by input."""

    @classmethod
    def of(cls, protocol: Protocol, bench: Bench) -> Self:
        points = [(coords, protocol.at(coords)) for coords in _coordinates(protocol, bench)]
        return cls(protocol, bench, points, file_symbols(protocol, len(bench.drives)))


def _coordinates(protocol: Protocol, bench: Bench) -> list[dict[str, Any]]:
    """Each point's swept values in SI units."""

    def parsed(key: str, value: object) -> Any:
        if not key.startswith(KNOB) and value is not None:
            return protocol.swept_value(key, value)
        if key in bench.knob_values and value is not None:
            value = bench.changed({key: value}).knob_values[key]
        elif bench.circuit and value is not None:
            value = reduce(getattr, key.split("."), bench.changed({key: value}))
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise InputError(f"sweep: {key} takes plain numbers, not {value!r}")
        return float(value)

    axes = {key: [parsed(key, value) for value in values] for key, values in protocol.sweep.items()}
    return protocol.model_copy(update={"sweep": axes}).grid()
