"""From the scatter between blocks of time, and between trials, to a 95 % interval.

An influence is what one block adds to the error of an estimate, to first order: the block's own
estimate less the overall one, times the block's share of the data.
"""

import math
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from scipy import special

from innocap.capacity.arrays import Array

Interval: TypeAlias = tuple[float, float]
Arms: TypeAlias = tuple[float, float]
"""How far an interval reaches below and above its estimate."""

FEWEST_WAVES, MOST_WAVES = 4, 45
STANDS_OUT = 0.99
"""Trials count as differing when plain noise would make them differ less this often."""


def corner(*evidence: Array) -> float:
    """Radians per block above which influences fall off, because neighbouring blocks agree.

    It is the lowest that any of the `evidence`, each (blocks,) or (blocks, series), shows.
    """
    blocks = len(evidence[0])
    # A weak, slow part hides under the noise of single blocks, and shows in groups of them.
    least = max(blocks // 128, 1)
    widths = [least * width for width in (1, 2, 4) if width == 1 or blocks >= 16 * width]
    return min(_corner(series, width) for series in evidence for width in widths)


def slow_waves(blocks: int, corner: float) -> Array:
    """Weights (dof, blocks) that turn influences of neighbouring blocks into independent errors.

    The squares of `waves @ influence` add up to the variance of the estimate. Blocks that are
    shorter than the circuit rings are correlated, but cosines across them that are slower than the
    `corner` are not.
    """
    wanted = round(blocks * min(corner / 2 / math.pi, 0.35))
    dof = min(max(wanted, FEWEST_WAVES), MOST_WAVES, blocks - 1)
    speeds = np.arange(1, dof + 1) * np.pi / blocks
    power = float(np.mean(1 / (1 + (speeds / corner) ** 2)))
    return _cosines(blocks)[:dof] * math.sqrt(2 / dof / max(power, 0.5))


@lru_cache(maxsize=8)
def _cosines(blocks: int) -> Array:
    speeds = np.arange(1, MOST_WAVES + 1) * np.pi / blocks
    return np.cos(np.outer(speeds, np.arange(blocks) + 0.5))


def _corner(series: Array, width: int) -> float:
    """Radians per block at which the spectrum halves, by an autoregression of groups of blocks."""
    count = len(series) // width
    groups = series[: count * width].reshape(count, width, -1).sum(axis=1)
    # Groups that were each centred sum to nothing but rounding.
    if (power := np.vdot(groups, groups)) <= 1e-12 * np.vdot(series, series):
        return math.inf
    agreement = float(np.vdot(groups[1:], groups[:-1]) / power)
    # Centring lowers it, and groups are few enough to raise it by chance.
    agreement += (1 + 3 * agreement) / count - (width > 1) / math.sqrt(groups.size)
    agreement = min(agreement, 0.99)
    return (1 - agreement) / math.sqrt(agreement) / width if agreement > 0 else math.inf


def student(dof: float) -> float:
    """Standard errors in half of a 95 % interval."""
    return float(special.stdtrit(dof, 0.975))


def half_width(influence: Array, waves: Array | None = None) -> float:
    """Half of the 95 % interval, from the influences of consecutive blocks of time."""
    errors = (slow_waves(len(influence), corner(influence)) if waves is None else waves) @ influence
    # A few slow waves can be small by luck, and a stopping rule would stop just then. Independent
    # blocks are the least that can be assumed.
    least = student(len(influence) - 1) * math.sqrt(influence @ influence)
    return max(student(len(errors)) * math.sqrt(errors @ errors), least)


def excess_error(between: Array, within: Array, dof: int) -> float:
    """The standard error that whole trials add to that of time blocks; 0 unless it stands out.

    `between` holds the influence of each group of trials, of which `dof` are free. Groups also
    differ by plain noise, which the blocks have counted already: `within` holds its errors.
    """
    total, plain = float(np.vdot(between, between)), float(np.vdot(within, within))
    if not dof or total <= plain * special.fdtri(dof, within.size, STANDS_OUT):
        return 0.0
    return math.sqrt((total - plain) * between.size / dof)


def long_side(contrasts: int) -> float:
    """Standard errors in the long arm of a mean square's interval.

    A few trials may by chance be far more alike than most. At worst they differ in one way only,
    and the mean square is a chi-square.
    """
    return math.sqrt(contrasts / 2) * float(contrasts / special.chdtri(contrasts, 0.975) - 1)


def skewed(value: float, rank: int, half: float, near: float = 0.0, far: float = 0.0) -> Arms:
    """The arms of a share's interval, joined on the scale of its log odds.

    `half` is a symmetric error. `near` and `far` are the arms of a mean square's error.
    """
    below = math.hypot(half, near)
    # Noise can carry an estimate past the rank, so that bound is a soft one.
    room = max(rank - value, 0) + 2 * below
    if value <= 0 or room == 0:
        return half, half
    slope = 1 / value + 1 / room
    up = math.hypot(slope * half, math.log1p(slope * max(near, far)))
    odds = math.log(value / room)
    low, high = ((value + room) * special.expit(odds + step) for step in (-slope * below, up))
    return max(value - float(low), 0.0), max(float(high) - value, 0.0)


def within_rank(value: float, low: float, high: float, rank: int) -> Interval:
    """The interval cut to 0 ... rank, where a share must lie, but never short of its estimate."""
    return min(max(low, 0.0), value, float(rank)), max(min(high, float(rank)), value, 0.0)


def decimals(interval: Interval) -> int:
    """The decimal places that show two digits of an interval's half-width."""
    low, high = interval
    return min(max(1 - math.floor(math.log10(max((high - low) / 2, 1e-300))), 2), 9)


def spell(value: float, interval: Interval) -> str:
    """Such as "1.229 [1.196, 1.263]"."""
    (low, high), places = interval, decimals(interval)
    return f"{value:z.{places}f} [{low:z.{places}f}, {high:z.{places}f}]"
