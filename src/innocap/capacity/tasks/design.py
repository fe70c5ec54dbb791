"""The columns of a regression on tasks: their sums of products, and their weighted sum."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from innocap.capacity.arrays import Array, Samples
from innocap.capacity.moments import spread
from innocap.capacity.tasks.basis import Factors, Index, longest
from innocap.capacity.tasks.blocks import WORK, Blocks
from innocap.capacity.tasks.regression import OnProgress, unreported

Place: TypeAlias = tuple[int, slice]
"""A block, and some of its pieces."""

MOST_MULTIPLIED = 600
"""Up to so many tasks, it is quickest to multiply every pair."""
HELD = 2**24
"""Sums that are kept; more are computed twice."""


class Design:
    """A constant and some tasks, in order of degree and then of longest delay.

    A task's parent is the task that it becomes when every delay is one less. Two tasks have the
    same sum of products as their parents, but for one step at each end of a piece. So only the
    columns that have no parent, the roots, need be multiplied out.
    """

    def __init__(self, data: Blocks, factors: Factors) -> None:
        self.data = data
        self.columns = np.pad(factors, [(1, 0), (0, 0), (0, 0)])
        self._parents = np.full(len(self.columns), -1)
        if len(factors) > MOST_MULTIPLIED:
            self._parents = _parents(self.columns)
        self._roots = np.flatnonzero(self._parents < 0)

    def grams(self, progress: OnProgress = unreported) -> Iterator[tuple[Array, Array]]:
        """Sums of the columns' products with each other (upper triangle), and with the readout.

        They are of the whole record, and then without each block. Each is written over the last.
        """
        (rank, blocks, _, _), count, roots = self.data.y.shape, len(self.columns), len(self._roots)
        held: dict[int, Array] = {}
        total = np.zeros((roots + rank, count))
        for block in range(blocks):
            total += (sums := self._sums(block))
            if blocks * sums.size <= HELD:
                held[block] = sums
            progress(block / (2 * blocks))
        gram = np.zeros((count, count))
        yield self._filled(gram, total[:roots], self.data.starts), total[roots:].T
        for block in range(blocks):
            rest = total - (held.pop(block) if held else self._sums(block))
            starts = np.delete(self.data.starts, block, axis=0)
            yield self._filled(gram, rest[:roots], starts), rest[roots:].T
            progress(0.5 + block / (2 * blocks))

    def weighted(self, weights: Array) -> Samples:
        """(rank, steps): the sum of the columns with these weights, (columns, rank)."""
        out = np.empty_like(self.data.y)
        rows = weights.T.astype(out.dtype)

        def fill(block: int) -> None:
            for where, values in self._values(block):
                np.matmul(rows, values, out=out[:, *where].reshape(len(out), -1))

        spread(fill, range(out.shape[1]))
        return out.reshape(len(out), -1)

    def _sums(self, block: int) -> Array:
        """(roots + rank, columns): of the roots, and then the readout, with every column."""
        rank, count, roots = len(self.data.y), len(self.columns), self._roots
        sums = np.zeros((len(roots) + rank, count))
        for where, values in self._values(block):
            sums[:-rank] += (values[roots] if len(roots) < count else values) @ values.T
            sums[-rank:] += self.data.y[:, *where].reshape(rank, -1) @ values.T
        return sums

    def _filled(self, gram: Array, of_roots: Array, starts: Index) -> Array:
        """`gram`, with the sums of all pairs over the pieces with these `starts`."""
        roots, parents = self._roots, self._parents
        gram[roots] = of_roots
        if len(roots) == len(gram):
            return gram
        # Where one piece begins as another ends, nothing is gained or lost.
        stops = starts + self.data.y.shape[3]
        gained = self.data.series(self.columns, np.setdiff1d(starts, stops), 1)
        lost = self.data.series(self.columns, np.setdiff1d(stops, starts) - 1, 1)[parents]
        ends, signed = (np.hstack([gained, each], dtype=float)[..., 0] for each in (lost, -lost))
        # Columns of one degree and longest delay have their parents among those just before them.
        cuts = np.flatnonzero(np.diff(longest(self.columns), prepend=-1, append=-1))
        for first, last in pairwise(cuts):
            rows = first + np.flatnonzero(parents[first:last] >= 0)
            sums = signed[rows] @ ends[first:].T
            sums += gram[parents[rows]].take(parents[first:], axis=1)
            later = roots.searchsorted(first)
            sums[:, roots[later:] - first] = of_roots[later:, rows].T
            gram[rows, first:] = sums
        return gram

    def _values(self, block: int) -> Iterator[tuple[Place, Samples]]:
        """Parts of a block, each with the values, (columns, steps), of the columns."""
        _, _, pieces, length = self.data.y.shape
        some = max(max(WORK // len(self.columns), 2048) // length, 1)
        for first in range(0, pieces, some):
            where = block, slice(first, first + some)
            values = self.data.series(self.columns, self.data.starts[where], length)
            yield where, values.reshape(len(self.columns), -1)


def _parents(columns: Factors) -> Index:
    """The place of each column's parent among the columns, or -1."""
    tasks = [frozenset((i, lag) for i, lag in task if i) for task in columns.tolist()]
    places = {task: place for place, task in enumerate(tasks) if task}
    return np.array([places.get(frozenset((i, lag - 1) for i, lag in t), -1) for t in tasks])
