"""The table of sums that `Moments` fills."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from innocap.capacity.arrays import Array

FOLDS = 4
"""Products with the mean are the dearest, and are linear: contrasts are summed into this many."""


@dataclass
class BlockSums:
    """Sums by block of time. With m the trial mean less an origin, followed by a 1:"""

    means: Array
    """(rows, d + 1, d + 1): m m'. The last entry counts the steps."""
    leak: Array
    """(rows,): 1/K for each step, the share of the noise that stays in the trial mean."""
    noise: Array
    """(rows, columns, d, d): c c' of the contrasts c."""
    cross: Array
    """(rows, up to FOLDS, d, d + 1): c m', with the columns folded."""
    count: Array
    """(rows, columns): steps of contrast."""
    offsets: Array
    """(rows, d, d): the part of `noise` that is each contrast's own mean over time."""

    @classmethod
    def zeros(cls, rows: int, columns: int, d: int) -> Self:
        cells, folded = (rows, columns), (rows, min(columns, FOLDS))
        shapes = [(rows, d + 1, d + 1), (rows,), (*cells, d, d), (*folded, d, d + 1), cells]
        return cls(*map(np.zeros, [*shapes, (rows, d, d)]))

    @property
    def steps(self) -> Array:
        """(rows,)."""
        return self.means[:, -1, -1]

    @property
    def mean_leak(self) -> float:
        """1/K, averaged over the steps."""
        return float(self.leak.sum() / self.steps.sum())

    def arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]

    def used(self) -> "BlockSums":
        """Without the empty rows at the end."""
        rows = np.flatnonzero(self.leak)[-1] + 1
        return BlockSums(*(sums[:rows] for sums in self.arrays()))

    def by_input(self, row: int, inputs: int, rows: int) -> "BlockSums":
        """Views of the sums from `row` on, with so many `rows` for each of the `inputs` in turn."""
        own = (sums[row : row + inputs * rows] for sums in self.arrays())
        return BlockSums(*(sums.reshape(inputs, rows, *sums.shape[1:]) for sums in own))
