"""The difference of two estimates, whose errors cancel as far as their data are shared.

Each estimate keeps what each block of time adds to its error. Set side by side, these show how much
of the two errors is left in the difference, and the two intervals are joined in that proportion.
This holds whatever was shared: unrelated errors simply fail to cancel.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from innocap.capacity.arrays import Array
from innocap.capacity.intervals import Arms, Interval, corner, quote, slow_waves, student
from innocap.capacity.pairing import Pairing

ROUNDING = 1e-10
"""Of a difference, relative to the estimates."""
BY_CHANCE = 1e-4
"""How often the errors of unrelated estimates may cancel so well that they count as paired."""
FEWEST_BLOCKS = 4
"""In a stretch of time that is to have a mean of its own."""


class ByTrial(NamedTuple):
    """What each group of whole trials adds to an estimate's error."""

    noise: Array
    """Through the size of its noise. These sum to 0."""
    signal: Array
    """Through its gain."""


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
    by_trial: ByTrial | None = None

    @property
    def block_steps(self) -> float:
        return float(self.edges[-1] - self.edges[0]) / len(self.influence)

    def part_of(self, whole: "Quantity") -> Self:
        """With its share of what whole trials and slow features do to a capacity that holds it."""
        share = self.value / max(whole.value, self.value) if self.value > 0 else 0.0
        return replace(
            self,
            trials=(share * whole.trials[0], share * whole.trials[1]),
            bias=share * whole.bias,
            by_trial=whole.by_trial and ByTrial(*(share * each for each in whole.by_trial)),
        )


@dataclass(frozen=True, repr=False)
class Difference:
    """One estimate less another."""

    value: float
    paired: bool
    """Whether the two shared inputs or noise."""
    _arms: Arms
    _bias: float
    _dof: float

    @property
    def interval(self) -> Interval:
        """95 %."""
        return self.interval_at(0.95)

    def interval_at(self, confidence: float) -> Interval:
        scale = float(special.stdtrit(self._dof, (1 + confidence) / 2)) / student(self._dof)
        below, above = (scale * arm for arm in self._arms)
        return self.value - below - max(self._bias, 0), self.value + above - min(self._bias, 0)

    def __repr__(self) -> str:
        return quote(self.value, self.interval)


def difference(a: Quantity, b: Quantity, pairing: Pairing) -> Difference:
    """b less a. `pairing` tells how the steps of b lie among those of a."""
    if a.block_steps >= b.block_steps:
        left, dof = _left(*_side_by_side(b, a, pairing), min(a.dof, b.dof))
    else:
        left, dof = _left(*_side_by_side(a, b, pairing.reversed()), min(a.dof, b.dof))
    error = math.sqrt(left) * math.hypot(a.half / student(a.dof), b.half / student(b.dof))
    # Few independent errors mean a slow circuit, whose errors are skewed too: that costs one more.
    half = student(max(dof - 1, 1)) * error
    rounding = ROUNDING * max(abs(a.value), abs(b.value))
    same_trials = error <= rounding
    trials = (0.0, 0.0) if same_trials else _whole_trials(a, b, pairing, error, dof)
    below, above = (math.hypot(half, arm, rounding) for arm in trials)
    paired = pairing.found or special.betainc((dof - 1) / 2, (dof - 1) / 2, left / 2) < BY_CHANCE
    return Difference(b.value - a.value, bool(paired), (below, above), b.bias - a.bias, dof)


def _side_by_side(
    fine: Quantity, coarse: Quantity, pairing: Pairing
) -> tuple[Array, NDArray[np.intp]]:
    """Both influences, (2, blocks), in the blocks of `coarse` and then in those that it lacks.

    With them comes each block's kind: of one estimate alone, of the other, of both where the data
    show them alike, or of both elsewhere.
    """
    blocks = len(coarse.influence)
    middles, alike = pairing.among_other((fine.edges[:-1] + fine.edges[1:]) / 2)
    places = coarse.edges.searchsorted(middles, "right") - 1
    outside = (places < 0) | (places >= blocks)
    together = max(round(coarse.block_steps / fine.block_steps), 1)
    places[outside] = blocks + np.arange(outside.sum()) // together
    moved = np.bincount(places, fine.influence, blocks)
    kinds = np.zeros(len(moved), np.intp)
    kinds[places] = np.where(outside, 1, 2 + alike)
    return np.array([moved, np.pad(coarse.influence, (0, len(moved) - blocks))]), kinds


def _left(both: Array, kinds: NDArray[np.intp], most_dof: int) -> tuple[float, float]:
    """The part of two variances that is left in the difference, and its degrees of freedom."""
    apart, parts = both[0] - both[1], []
    # How the means of the kinds differ is the very error that is to be judged, so it is taken off.
    for kind in np.unique(kinds):
        own = kinds == kind
        if (blocks := int(own.sum())) >= FEWEST_BLOCKS:
            more = math.sqrt((1 - 1 / len(apart)) / (1 - 1 / blocks))
            apart[own] = (apart[own] - apart[own].mean()) * more
        parts.append((apart[own] @ apart[own], blocks / len(apart)))
    if not (power := apart @ apart):
        return 0.0, most_dof
    waves = most_dof
    if apart[1:] @ apart[:-1] > 2 * power / math.sqrt(len(apart)):
        waves = min(waves, len(slow_waves(len(apart), corner(apart))))
    errors = fft.dct(np.vstack([apart, both]))[:, 1 : 1 + waves]
    left, first, second = np.vecdot(errors, errors)
    # Satterthwaite's count, for a few blocks may hold most of the variance.
    spread = 1 / sum((part / power) ** 2 / share for part, share in parts)
    dof = max(waves * spread, min(waves, FEWEST_BLOCKS))
    return float(left / (first + second)), dof


def _whole_trials(a: Quantity, b: Quantity, pairing: Pairing, error: float, dof: float) -> Arms:
    """What whole trials add to the arms of a difference whose standard error in time is `error`.

    Where trial met trial, their differences tell more than each estimate's own arms do. Shared
    noise that stood out by chance cancels, and a scatter of gain that was too faint to see shows.
    """
    below, above = math.hypot(a.trials[1], b.trials[0]), math.hypot(a.trials[0], b.trials[1])
    if not (a.by_trial and b.by_trial and pairing.in_order):
        return below, above
    if [each.shape for each in a.by_trial] != [each.shape for each in b.by_trial]:
        return below, above
    groups, least, most = len(a.by_trial.noise), 0.0, 0.0
    counts = groups - 1, len(a.by_trial.signal)
    for ours, theirs, free in zip(a.by_trial, b.by_trial, counts, strict=True):
        if free:
            variance = float((theirs - ours) @ (theirs - ours)) * len(ours) / free
            if variance > error**2 * special.fdtri(free, dof, 0.975):
                least = math.hypot(least, student(free) * math.sqrt(variance - error**2))
            most = math.hypot(most, student(free) * math.sqrt(variance))
    if groups < 3:  # So few cannot show that offsets are shared.
        most = math.inf
    return max(min(below, most), least), max(min(above, most), least)
