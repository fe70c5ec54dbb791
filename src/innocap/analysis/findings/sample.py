"""What the checks share: the finding, a bounded sample of the trials, and tests on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from innocap.analysis.trials import Groups, Trials
from innocap.capacity.arrays import Array
from innocap.capacity.split import Split

T = TypeVar("T")

LEAST_CAPACITY = 1e-4
MOST_VALUES = 2**20
MOST_REPEATS = 64
MOST_TRIALS = 512
BLOCKS = 32
LEAST_STEPS = 4 * BLOCKS
"""For `agreement`: below it, blocks far apart may still share one ring of the circuit."""
SIGNIFICANT = 8.0
"""Standard deviations of `agreement`. Its tail is that of a chi-square, so this is about 5e-4."""


@dataclass(frozen=True)
class Finding:
    """A named problem with a measurement."""

    code: str
    message: str
    size: float
    """In capacity, unless the message gives it in other units."""
    remedy: str


def least_effect(c_i: float) -> float:
    """The smallest change of capacity that matters."""
    return max(LEAST_CAPACITY, 0.01 * c_i)


@dataclass(frozen=True)
class Sample:
    """Readouts along the split's directions, where a variance is a share of the rank."""

    rows: Groups
    x: Array
    """(groups, repeats, steps, rank)."""
    floor: Array | None
    """(steps, rank)."""

    @classmethod
    def take(cls, trials: Trials, groups: Groups, split: Split) -> "Sample":
        """Every trial of a usual run. Of a larger one, trials spread evenly through it."""
        features = len(trials.features)
        sizes = sorted(map(len, groups))
        usual = max(2, sizes[len(sizes) // 2])
        steps = min(trials.sampling.steps, max(MOST_VALUES // features // min(usual, 8), 256))
        most = min(max(MOST_VALUES // (steps * features), 3), MOST_TRIALS)
        repeats = min(usual, most, MOST_REPEATS)
        full = [group for group in groups if len(group) >= repeats]
        rows = [spread(group, repeats) for group in spread(full, most // repeats)]
        x = np.array([[whitened(trials, row, split, steps) for row in group] for group in rows])
        floors = trials.controls("floor")
        return cls(rows, x, floors[-1][:steps] @ split.whitener if floors else None)

    @cached_property
    def mean(self) -> Array:
        """(groups, steps, rank)."""
        mean: Array = self.x.mean(axis=1)
        return mean

    @property
    def swing(self) -> Array:
        """As `mean`, about each group's own level."""
        return np.asarray(self.mean - self.mean.mean(axis=1, keepdims=True))

    @cached_property
    def residuals(self) -> Array:
        """As `x`, and scaled so that their mean square is that of the noise."""
        repeats = self.x.shape[1]
        residuals: Array = (self.x - self.mean[:, None]) * (repeats / (repeats - 1)) ** 0.5
        return residuals

    @cached_property
    def noise(self) -> Array:
        """(rank,)."""
        noise: Array = np.einsum("gktr,gktr->r", self.residuals, self.residuals)
        return noise * len(noise) / self.x.size


def whitened(trials: Trials, row: int, split: Split, steps: int | None = None) -> Array:
    return np.asarray((trials.readout(row)[:steps] - split.mean) @ split.whitener)


def power(x: Array) -> float:
    """The mean square, summed over the last axis: a share of the rank, for whitened values."""
    return float(np.vdot(x, x) * x.shape[-1] / x.size)


def unexplained(y: Array, x: Array) -> Array:
    """(steps, columns) y, less its best fit by a constant and the columns of x."""
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    return np.asarray(y - x @ np.linalg.lstsq(x, y)[0])


def in_blocks(x: Array) -> Array:
    """(..., steps, columns) as (..., blocks, steps in each, columns), less any remainder."""
    *lead, steps, columns = x.shape
    blocks = min(BLOCKS, steps)
    return x[..., : steps // blocks * blocks, :].reshape(*lead, blocks, -1, columns)


def exceeds_zero(blocks: Array) -> bool:
    """Whether the mean of one value a block lies five standard errors above zero."""
    return len(blocks) > 1 and bool(blocks.mean() > 5 * blocks.std(ddof=1) / len(blocks) ** 0.5)


def agreement(regressors: Array, targets: Array) -> tuple[float, float]:
    """The summed squares of the mean products, free of their chance level, and its z-score.

    Both are (groups, steps, columns). Only products of blocks far apart in time are counted, which
    average to zero for unrelated series of any spectrum.
    """
    left, right = in_blocks(regressors), in_blocks(targets)
    scores = (left.mT @ right).reshape(len(left), BLOCKS, -1) / left.shape[-2]
    products = (scores @ scores.mT)[:, *np.triu_indices(BLOCKS, BLOCKS // 8)]
    scatter = float(np.linalg.norm(products))
    return float(products.mean()), float(products.sum()) / scatter if scatter else 0.0


def spread(items: list[T], most: int) -> list[T]:
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[place] for place in places]
