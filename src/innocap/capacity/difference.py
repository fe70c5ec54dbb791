"""The difference of two estimates, whose errors cancel as far as their data are shared."""

from dataclasses import dataclass

from innocap.capacity.arrays import Array
from innocap.capacity.intervals import Arms


@dataclass(frozen=True, eq=False)
class Quantity:
    """An estimate, with the parts of its error."""

    value: float
    half: float
    """Half of the 95 % interval of its scatter in time."""
    dof: int
    """The degrees of freedom of `half`."""
    influence: Array
    """(blocks,): what each block of time adds to its error. They sum to about 0."""
    edges: Array
    """(blocks + 1,): the steps between which the blocks lie, with the inputs end to end."""
    trials: Arms = (0.0, 0.0)
    """What differences between whole trials add to the interval, below and above."""
    bias: float = 0.0
    """How much too high it may be for want of independent steps; too low, if negative."""
