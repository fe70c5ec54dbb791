"""How often a target of few levels is mistaken for another of them."""

import math

import numpy as np

from innocap.capacity.arrays import Array
from innocap.capacity.intervals import Interval, half_width, student

MOST_LEVELS = 16
"""Of a target that has an error rate."""


def with_levels(levels: Array, values: Array) -> Array:
    """The levels, with those of the values; more than `MOST_LEVELS` stand for very many."""
    early = np.union1d(levels, values[: 4 * MOST_LEVELS])
    return early if len(early) > MOST_LEVELS else np.union1d(early, values)


def right_between(levels: list[Array], z: Array) -> tuple[Array, Array]:
    """The midpoints on either side of each value of z, which has a column for each of `levels`."""
    floor, ceiling = np.empty((2, *z.shape))
    for column, own in enumerate(levels):
        bounds = np.hstack([-np.inf, own[1:] / 2 + own[:-1] / 2, np.inf])
        level = np.searchsorted(own, z[:, column])
        floor[:, column], ceiling[:, column] = bounds[level], bounds[level + 1]
    return floor, ceiling


def rate_with_interval(
    wrong: Array, steps: Array, trials: int, chance: float
) -> tuple[float, Interval]:
    """An error rate, from each block's wrong steps as a mean over `trials`.

    The interval is Wilson's, for as many independent steps as would scatter like these blocks.
    It reaches down to `chance`, if that is lower.
    """
    total = float(steps.sum())
    rate, z = float(wrong.sum() / total), student(math.inf)
    half = half_width((wrong - rate * steps) / total)
    independent = min(rate * (1 - rate) * (z / half) ** 2, total * trials) if half else total
    pull = z**2 / independent
    centre, reach = rate + pull / 2, math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
    return rate, (max(min(low, chance), 0.0), min(high, 1.0))
