"""The mask: a fixed pattern by which every symbol is multiplied. Its parts are called nodes."""

import math
import random
from typing import Annotated

from pydantic import BeforeValidator, TypeAdapter, ValidationError

from innocap.config.units import LISTED, Count, Number
from innocap.defaults import default_cutoff

MOST_NODES = 1000
LEAST_HELD = 0.9
"""The share of a recorded drive's variance that its symbols, under their mask, should explain."""
_FILTER_DELAY = 2.7878
"""Of the I/Q filter, in periods of its cutoff."""
_MOST_NODES_LATE = 4
"""A filter that lags by more is too narrow to keep nodes apart."""
_WIDEST_CUTOFF = 0.62
"""Of the carrier: what nodes of one cycle need. The filter allows two thirds."""

_COUNT: TypeAdapter[int] = TypeAdapter(Count)
_VALUES: TypeAdapter[tuple[float, ...]] = TypeAdapter(Annotated[tuple[Number, ...], LISTED])


def _checked(mask: object) -> int | tuple[float, ...]:
    if hasattr(mask, "tolist"):
        mask = mask.tolist()
    is_list = isinstance(mask, list | tuple) or (isinstance(mask, str) and "," in mask)
    try:
        checked = _VALUES.validate_python(mask) if is_list else _COUNT.validate_python(mask)
    except ValidationError:
        raise ValueError(
            "must be a list of finite numbers, such as [1, -1, 0.5], or a whole number of nodes"
        ) from None
    if not 1 <= count_nodes(checked) <= MOST_NODES:
        raise ValueError(f"has {count_nodes(checked):,} nodes, and may have 1 to {MOST_NODES:,}")
    if isinstance(checked, tuple) and not any(checked):
        raise ValueError("is 0 throughout, so no symbol would be played")
    return checked


Mask = Annotated[int | tuple[float, ...], BeforeValidator(_checked)]
"""The value of each node, or only how many there are."""


def count_nodes(mask: Mask | None) -> int:
    """A symbol with no mask is one node."""
    if mask is None:
        return 1
    return mask if isinstance(mask, int) else len(mask)


def seeded_mask(nodes: int, seed: int) -> tuple[float, ...]:
    """Random values of +1 and -1. The first is +1, and two or more hold both signs.

    Python, unlike NumPy, promises that a seed gives the same numbers in every version.
    """
    rng = random.Random(seed)
    while True:
        values = (1.0, *(1.0 if rng.random() < 0.5 else -1.0 for _ in range(nodes - 1)))
        if nodes == 1 or min(values) < 0:
            return values


def node_cutoff(carrier: float, symbol_time: float, nodes: int) -> float:
    """The I/Q filter's default cutoff in Hz: the usual one, raised until it keeps nodes apart.

    It delays the envelope by a whole number of nodes and a half. A tap at the end of a node then
    reads the middle of an earlier one, and under 1 % of its power comes from any other.
    """
    usual, node_time = default_cutoff(carrier), symbol_time / nodes
    late = math.floor(_FILTER_DELAY / usual / node_time - 0.5)
    if nodes == 1 or late < 0:
        return usual
    delay = (min(late, _MOST_NODES_LATE) + 0.5) * node_time
    return min(_FILTER_DELAY / delay, _WIDEST_CUTOFF * carrier)


def require_whole_cycle(carrier: float, symbol_time: float, nodes: int, cutoff_key: str) -> None:
    """Refuse nodes that are too short for any I/Q filter to keep apart."""
    if nodes > 1 and carrier * symbol_time / nodes < 0.999:
        raise ValueError(
            f"the mask's {nodes} nodes share {carrier * symbol_time:.5g} carrier cycles, and the "
            "I/Q filter would smear nodes of less than one; use fewer nodes, a longer symbol or a "
            f"higher carrier, or give {cutoff_key} to accept that"
        )
