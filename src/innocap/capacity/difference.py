"""The difference of two estimates, whose errors cancel as far as their data are shared.

Each estimate keeps what each block of time adds to its error. Set side by side, these show how much
of the two errors is left in the difference, and the two intervals are joined in that proportion.
This holds whatever was shared: unrelated errors simply fail to cancel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from innocap.capacity.arrays import Array
from innocap.capacity.intervals import (
    MOST_WAVES,
    Arms,
    Interval,
    corner,
    quote,
    slow_waves,
    student,
)
from innocap.capacity.pairing import Pairing

ROUNDING = 1e-10
"""Of a difference, relative to the estimates."""
BY_CHANCE = 1e-4
"""How often the errors of unrelated estimates may cancel so well that they count as paired."""
TRIALS_DIFFER = 0.9
"""The quantile from which trials count as differing. It is lax, since there are few."""
FEWEST_BLOCKS = 4
"""In a stretch of time that is to have a mean of its own."""


class ByTrial(NamedTuple):
    """What each group of whole trials adds to an estimate's error."""

    noise: Array
    """Through the size of its noise. These sum to 0."""
    signal: Array
    """Through its gain."""

    def scaled(self, factor: float) -> "ByTrial":
        return ByTrial(factor * self.noise, factor * self.signal)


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
        # Trials err apart in each direction. A part that is spread over all takes its share of
        # their error, and one that fills some takes the root of its share.
        scale = share**0.75
        return replace(
            self,
            trials=(scale * whole.trials[0], scale * whole.trials[1]),
            bias=share * whole.bias,
            by_trial=whole.by_trial and whole.by_trial.scaled(scale),
        )


class Variance(NamedTuple):
    """An estimated variance, with its degrees of freedom."""

    value: float
    dof: float


@dataclass(frozen=True, repr=False)
class Difference:
    """One estimate less another."""

    value: float
    paired: bool
    """Whether the two shared inputs or noise."""
    _arms: Arms
    _bias: float
    _in_time: Variance
    _by_trial: list[Variance]
    """What whole trials show, through noise and through gain; empty unless trial met trial."""

    @property
    def interval(self) -> Interval:
        """95 %."""
        return self._reaching(*self._arms)

    def _reaching(self, below: float, above: float) -> Interval:
        return self.value - below - max(self._bias, 0), self.value + above - min(self._bias, 0)

    def __repr__(self) -> str:
        return quote(self.value, self.interval)


def difference(a: Quantity, b: Quantity, pairing: Pairing) -> Difference:
    """b less a. `pairing` tells how the steps of b lie among those of a."""
    if a.block_steps >= b.block_steps:
        both, kinds = _side_by_side(b, a, pairing)
    else:
        both, kinds = _side_by_side(a, b, pairing.reversed())
    # It does not matter how roughly an error is known if it is a tenth of the other.
    most_dof = min(each.dof for each in (a, b) if 10 * each.half >= max(a.half, b.half))
    left, dof = _left(both, kinds, most_dof)
    # For unrelated errors of one size, half of what is left has a symmetric beta law.
    chance = special.betainc((dof - 1) / 2, (dof - 1) / 2, left / 2)
    paired = pairing.found or bool(chance < BY_CHANCE)
    scatter = left * ((a.half / student(a.dof)) ** 2 + (b.half / student(b.dof)) ** 2)
    if np.array_equal(a.edges, b.edges) and not np.ptp(kinds):
        scatter, dof = _if_quick(both[0] - both[1], Variance(scatter, dof))
    rounding = (ROUNDING * max(abs(a.value), abs(b.value), ROUNDING)) ** 2
    # Few independent errors mean a slow circuit, whose errors are skewed too: that costs one more.
    in_time = Variance(scatter + rounding, max(dof - 1, 1))

    by_trial, kept = _trial_by_trial(a, b) if pairing.in_order else ([], 1.0)
    kept *= scatter > rounding  # Or else they are the very same trials.
    seen = sum(
        student(own.dof) ** 2 * (own.value - in_time.value)
        for own in by_trial
        if own.value > in_time.value * special.fdtri(own.dof, dof, TRIALS_DIFFER)
    )
    below, above = (
        math.sqrt(student(in_time.dof) ** 2 * in_time.value + max(seen, kept**2 * (x**2 + y**2)))
        for x, y in zip(a.trials[::-1], b.trials, strict=True)
    )
    value, bias = b.value - a.value, b.bias - a.bias
    return Difference(value, paired, (below, above), bias, in_time, by_trial)


def beyond_chance(differences: Sequence[Difference], risk: float) -> list[bool]:
    """Which are not 0, if each may be wrong at this risk. They are those of one bench.

    A scatter of whole trials that is too faint for one difference to show would still spoil so
    small a risk, so it is pooled over them all.
    """
    met = [each for each in differences if each._by_trial]
    pooled = Variance(0.0, math.inf)
    if met:
        in_time = np.array([each._in_time.value for each in met])
        excess = [sum(own.value for own in each._by_trial) for each in met] - in_time
        weights = (in_time.min() / in_time) ** 2
        # The differences have one estimate in common, so they count half.
        count = max(weights.sum() ** 2 / (weights @ weights) / 2, 1)
        if (value := float(np.average(excess, weights=weights))) > 0:
            pooled = Variance(value, count * min(each._by_trial[-1].dof for each in met))
    found = []
    for each in differences:
        variance, dof = each._in_time
        own, shared = (-float(special.stdtrit(n, risk / 2)) for n in (dof, min(dof, pooled.dof)))
        # Each variance takes its own quantile (Banerjee), so a slight one cannot swamp the other.
        scale, least = own / student(dof), math.sqrt(own**2 * variance + shared**2 * pooled.value)
        low, high = each._reaching(*(max(scale * arm, least) for arm in each._arms))
        found.append(not low <= 0 <= high)
    return found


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
    independent = min(most_dof / len(slow_waves(len(apart), math.inf)), 1)
    # How the means of the kinds differ is the very error that is to be judged, so it is taken off.
    for kind in np.unique(kinds):
        own = kinds == kind
        if (blocks := int(own.sum())) >= FEWEST_BLOCKS:
            free = [max(count * independent, 2) for count in (len(apart), blocks)]
            more = math.sqrt((1 - 1 / free[0]) / (1 - 1 / free[1]))
            apart[own] = (apart[own] - apart[own].mean()) * more
        parts.append((apart[own] @ apart[own], blocks / len(apart)))
    if not (power := apart @ apart):
        return 0.0, most_dof
    waves = most_dof
    if apart[1:] @ apart[:-1] > 2 * power / math.sqrt(len(apart)):
        waves = min(waves, len(slow_waves(len(apart), corner(apart))))
    errors = fft.dct(np.vstack([apart, both]))[:, 1 : 1 + waves]
    variance, first, second = np.vecdot(errors, errors)
    left = float(variance / (first + second))
    # Satterthwaite's count, for a few blocks may hold most of the variance.
    spread = 1 / sum((part / power) ** 2 / share for part, share in parts)
    # But as far as nothing cancels, the estimates' own count holds.
    return left, min(max(waves * spread, waves * left, FEWEST_BLOCKS), waves)


def _if_quick(apart: Array, slow: Variance) -> Variance:
    """What is slow in two estimates may all cancel, and leave blocks that are independent."""
    blocks = len(apart)
    dof = min(blocks - 1, MOST_WAVES)
    quick = len(slow_waves(blocks, corner(apart))) == len(slow_waves(blocks, math.inf))
    if quick and 2 * slow.dof < dof:
        return Variance(float(apart.var(ddof=1)) * blocks, dof)
    return slow


def _trial_by_trial(a: Quantity, b: Quantity) -> tuple[list[Variance], float]:
    """What whole trials show of the difference, and how much of the estimates' own arms to keep.

    Where trial met trial, shared noise that stood out by chance cancels, and a scatter of gain
    shows that was too faint for either estimate to see.
    """
    if not (a.by_trial and b.by_trial) or [*map(len, a.by_trial)] != [*map(len, b.by_trial)]:
        return [], 1.0
    noise, signal = (y - x for x, y in zip(a.by_trial, b.by_trial, strict=True))
    groups, power = len(noise), float(noise @ noise)
    variances = [Variance(power * groups / (groups - 1), groups - 1)] if groups > 1 else []
    variances.append(Variance(float(signal @ signal), len(signal)))
    whole = sum(float(own @ own) for own in (*a.by_trial, *b.by_trial))
    # Fewer groups, or a closer call, cannot show that what stood out was shared.
    kept = min(4 * (power + variances[-1].value) / whole, 1) if groups > 2 and whole else 1.0
    return variances, kept
