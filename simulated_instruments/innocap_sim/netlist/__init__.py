"""A SPICE netlist as a circuit: solved exactly if it is linear, and otherwise by ngspice."""

import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from innocap.bench.circuit import Motion, StateSpace, Stretch
from innocap.errors import InputError
from innocap_sim.netlist import cards, ngspice
from innocap_sim.user_file import FromFile

if TYPE_CHECKING:
    from innocap_sim.linear import Linear


def _names(nodes: object) -> object:
    """One name or many, in any letter case, as text or as the numbers that SPICE also allows."""
    many = nodes if isinstance(nodes, list | tuple) else str(nodes).split(",")
    return tuple(str(node).strip().lower() for node in many)


Nodes = Annotated[tuple[str, ...], BeforeValidator(_names), Field(min_length=1)]
_WAVEFORM = re.compile(r"[vi]\S* \S+ \S+ .*\b(sine?|pulse|pwl|exp|sffm|am)\b")


class Netlist(FromFile):
    """The circuit in a SPICE file. Its .param values are knobs."""

    inputs: Nodes
    outputs: Nodes

    @classmethod
    def read(cls, path: Path) -> str:
        return "\n".join(cards.read_cards(path))

    @property
    def input_nodes(self) -> tuple[str, ...]:
        return self.inputs

    @property
    def output_nodes(self) -> tuple[str, ...]:
        return self.outputs

    def parameter_names(self) -> list[str]:
        own = (card for _, card in cards.top_level(self.text.splitlines()))
        return [match[1] for card in own if (match := re.match(r"\.param (\w+)=", card))]

    @model_validator(mode="after")
    def _playable(self) -> Self:
        lines = self._cards()
        cards.require_harmless(lines)
        parts = [card.split() for _, card in cards.top_level(lines) if card[0] != "."]
        for node in (*self.inputs, *self.outputs):
            if node in cards.GROUND or not any(node in part[1:] for part in parts):
                ends = (end for part in parts for end in part[1:-1][:2])
                known = dict.fromkeys(end for end in ends if end not in cards.GROUND)
                raise ValueError(
                    f"{self.file} has no node {node} to use; set circuit.inputs and "
                    f"circuit.outputs to some of {', '.join(known)}"
                )
        if playing := next(filter(_WAVEFORM.match, lines), None):
            raise ValueError(
                f"{playing.split()[0]} in {self.file} plays a waveform of its own, which would "
                "start again with every playback; delete it, or name its node in circuit.inputs"
            )
        return self

    def _cards(self) -> list[str]:
        """With the knobs set, and without the voltage sources that innocap's own replace."""
        lines = self.text.splitlines()
        for place, card in list(cards.top_level(lines)):
            name, *words = re.split("[ =]", card)
            if name == ".param" and words[0] in self.knobs:
                lines[place] = f".param {words[0]}={self.knobs[words[0]]!r}"
            ends = set(words[:2])
            if name.startswith("v") and ends & set(self.inputs) and ends & set(cards.GROUND):
                lines[place] = ""
        return list(filter(None, lines))

    def is_slow(self, source_resistance: float) -> bool:
        return _exact(self, source_resistance) is None

    def simulate(self, stretch: Stretch, state: Any) -> Motion:
        if stretch.tuning != (1.0, 1.0):
            raise InputError("a netlist has no one resonance; remove simulation.resonance_drift")
        if exact := _exact(self, stretch.source_resistance):
            return exact.move(stretch, state if isinstance(state, tuple) else None)
        earlier = state if isinstance(state, dict) else None
        return ngspice.transient(self._cards(), self.inputs, self.outputs, stretch, earlier)

    def linear(self, source_resistance: float) -> StateSpace | None:
        exact = _exact(self, source_resistance)
        if not exact or not len(exact.a):
            return None
        count = len(self.inputs)
        drops = -exact.c[:count], np.eye(count) - exact.d[:count]
        currents = drops[0] / source_resistance, drops[1] / source_resistance
        return StateSpace(exact.a, exact.b, (exact.c[count:], exact.d[count:]), currents)


@lru_cache(maxsize=32)
def _exact(netlist: Netlist, source_resistance: float) -> "Linear | None":
    # This needs SciPy and the compiler, which reading a bench file should not wait for.
    from innocap_sim.netlist.nodal import analyse

    return analyse(netlist._cards(), netlist.inputs, netlist.outputs, source_resistance)
