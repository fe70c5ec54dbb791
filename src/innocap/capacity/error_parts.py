"""The parts of a split's error, for the figures that are derived from it."""

import math
from dataclasses import dataclass

from innocap.capacity.arrays import Array
from innocap.capacity.difference import ByTrial
from innocap.capacity.intervals import Arms, Shares, combine


@dataclass(frozen=True)
class Errors:
    """What figures that are derived from a split need to know of its errors."""

    shares: Shares
    """Sigma and N before any correction, with the influence of each block of time."""
    trials: Arms
    """What whole trials add to C_i's interval, below and above; 0 unless they stand out."""
    steps: int
    """Of all inputs together."""
    left: float
    """How much too high C_i may still be for want of independent steps; too low, if negative."""
    offsets: Array
    """(features, features): the part of N that is offsets of whole trials, if they stand out."""
    edges: Array
    """(blocks + 1,): the steps between which the blocks lie, with the inputs end to end."""
    by_trial: ByTrial | None = None
    slack: Array | None = None
    """If trials may differ, how far below 0 that can take each direction's gamma."""
    centred: bool = False
    """Whether inputs were each centred on their own mean."""
    aligned: bool = False
    """Whether C_ip is the mean of each input's own."""

    @property
    def total(self) -> Array:
        """(dof, features, features): independent errors of Sigma, whose squares sum to its own."""
        return combine(self.shares.waves, self.shares.total.influence)

    @property
    def noise(self) -> Array:
        """The errors of N that go with them."""
        return combine(self.shares.waves, self.shares.noise.influence)

    def arms(self, half: float, scale: float) -> Arms:
        """Below and above a capacity that scatters by `half` and takes `scale` of the rest."""
        below, above = (math.hypot(half, scale * arm) for arm in self.trials)
        return above - scale * min(self.left, 0), below + scale * max(self.left, 0)
