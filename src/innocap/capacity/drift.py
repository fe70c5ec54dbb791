"""Changes of the bench between inputs, as the table of sums shows them.

Repeats of an input lie close in time, so what changes between inputs repeats within them and would
pass for signal. The tests here compare whole inputs with the scatter inside them. Unless one of
them stands out the table is used as it is, so a steady bench pays nothing.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from innocap.capacity.arrays import Array
from innocap.capacity.intervals import STANDS_OUT, Part, Shares, combine, directions
from innocap.capacity.moments import Moments
from innocap.capacity.table import BlockSums

WAVES = 16
"""Independent errors that a test wants, from within all windows together or from between them."""
MOST_APART = 64
"""Windows that keep waves of their own; more take turns, with signs that follow no pattern."""
SLACK = 1.5
"""Whole inputs may vary this much more than waves inside them foretell, if the circuit rings."""
SLOW_SLACK = 20
"""More slack, in proportion to the share of an input's variance that is in one slow wave."""
FEWEST_STEPS = 16
"""In a window that is to have a mean of its own. Shorter inputs share one."""
STEPS_PER_DIRECTION = 8
"""The fewest in a window that is to have a C_ip of its own."""


class Windows:
    """The table's rows in consecutive groups of `span`, each one or more whole inputs."""

    def __init__(self, steps: Array, span: int, fewest_steps: int) -> None:
        """The span is doubled until windows have `fewest_steps` on average."""
        while span < len(steps) and steps.sum() / -(-len(steps) // span) < fewest_steps:
            span *= 2
        self.span, self._steps = span, steps
        self._starts = np.flatnonzero(np.add.reduceat(steps, np.arange(0, len(steps), span))) * span
        self.count = len(self._starts)
        self.of_row = np.maximum(self._starts.searchsorted(np.arange(len(steps)), "right") - 1, 0)
        """(rows,): the window that each row is in."""

    def sums(self, rows: Array) -> Array:
        return np.add.reduceat(rows, self._starts)

    def means(self, matrices: Array, counts: Array) -> Array:
        """Each window's sum of the rows' matrices, over its sum of their counts."""
        return np.asarray(self.sums(matrices) / np.maximum(self.sums(counts), 1)[:, None, None])

    def within(self, wanted: int = WAVES) -> Array:
        """Weights (dof, rows) like `slow_waves`, from cosines that stay inside their windows."""
        each = min(-(-wanted // self.count), self.span - 1)
        steps, window = self._steps[:, None], self.of_row
        sizes = self.sums(steps)
        before = (sizes.cumsum(axis=0) - sizes)[window]
        position = (steps.cumsum(axis=0) - steps / 2 - before) / sizes[window]
        waves = np.cos(np.pi * position * np.arange(1, each + 1))
        waves -= (self.sums(waves * steps) / sizes)[window]
        # A last window may have too few rows for a wave.
        power = np.maximum(self.sums(waves**2 * steps) / sizes, 0.01)
        signs = np.sign(np.sin(np.arange(1, self.count + 1)[:, None] ** 2))
        waves *= (signs / np.sqrt(each * power))[window]
        own = window % MOST_APART == np.arange(min(self.count, MOST_APART))[:, None]
        return np.asarray(own[:, None] * waves.T).reshape(-1, len(steps))

    def between(self) -> Array:
        """Weights (waves, rows) that are level within each window, the slowest first.

        With no drift, each alone gives an error as large as that of the whole record.
        """
        speeds = np.pi * np.arange(1, min(self.count, WAVES + 1)) / self.count
        waves = np.cos(np.outer(speeds, self.of_row + 0.5))
        return np.asarray(waves / np.sqrt(waves**2 @ self._steps / self._steps.sum())[:, None])


@dataclass(frozen=True)
class SplitFit:
    """A table of sums and its shares, as recorded or with changes between inputs taken out."""

    table: BlockSums
    shares: Shares
    inputs: Windows
    """As fine as the table allows."""
    mean: Array
    """(features,): of the readout as recorded."""

    @classmethod
    def of(cls, moments: Moments) -> "SplitFit":
        table = moments.table.used()
        total, noise, level = _parts(table)
        mean = moments.origin + level.value[0]
        shares = Shares(total, noise, level, directions(total.value, mean, moments.eps))
        inputs = Windows(table.steps, max(moments.rows_per_input, 2), FEWEST_STEPS)
        return cls(table, shares, inputs, mean)

    @property
    def is_centred(self) -> bool:
        return self.shares.centring is not None

    def levels_differ(self) -> bool:
        """Whether any direction's mean moves between inputs by more than they can explain."""
        if self.inputs.count == 1:
            return False
        between, within = self.inputs.between() @ self._levels, self._within @ self._levels
        return self._stands_out(between**2, within**2, terms=1)

    def turning(self) -> Windows | None:
        """Windows between which the covariance moves by more than their inputs can explain."""
        shares = self.shares
        windows = Windows(self.table.steps, self.inputs.span, STEPS_PER_DIRECTION * shares.rank)
        if windows.count == 1:
            return None
        between, within = (
            (shares.whiten(combine(waves, shares.total.influence)) ** 2).sum(axis=2)
            for waves in (windows.between(), windows.within())
        )
        return windows if self._stands_out(between, within, terms=shares.rank) else None

    def centred(self) -> "SplitFit":
        """As if each input's own mean had been taken off its trials."""
        if self.is_centred:
            return self
        table = self.table
        level = self.inputs.means(table.means[:, -1:], table.steps)[self.inputs.of_row, 0]
        level[:, -1] = 0
        half = table.means - table.means[:, :, -1:] * level[:, None]
        table = replace(
            table,
            means=half - level[:, :, None] * half[:, -1:],
            cross=table.cross - table.cross[..., -1:] * level[:, None, None],
        )
        centring = self._within * math.sqrt(self.inputs.count)
        return replace(self, table=table, shares=self.shares.changed(*_parts(table), centring))

    def aligned(self, windows: Windows) -> "SplitFit":
        """As if a linear map had given each window of a centred fit the covariance of the whole.

        Such a map leaves a window's C_ip as it was, so the fit then gives the windows' mean C_ip.
        The map is triangular, which keeps the most reproducible directions first in every window.
        """
        table, shares = self.table, self.shares
        contrasts = table.count.sum(axis=1)
        noise = windows.means(table.noise.sum(axis=1), contrasts)
        noise[windows.sums(contrasts) == 0] = shares.noise.value
        leak = windows.means(table.leak[:, None, None], table.steps)
        total = windows.means(table.means[:, :-1, :-1], table.steps) + (1 - leak) * noise
        values, vectors = np.linalg.eigh(shares.whiten(total))
        values[values < 1e-10] = 1  # A direction that is dead in a window is left as it is.
        factor = np.linalg.cholesky(vectors * values[:, None] @ vectors.mT)
        maps = (shares.colour @ np.linalg.inv(factor) @ shares.whitener.T)[windows.of_row]
        with_one = np.pad(maps, [(0, 0), (0, 1), (0, 1)])
        with_one[:, -1, -1] = 1
        table = replace(
            table,
            means=with_one @ table.means @ with_one.mT,
            noise=maps[:, None] @ table.noise @ maps.mT[:, None],
            cross=maps[:, None] @ table.cross @ with_one.mT[:, None],
            offsets=maps @ table.offsets @ maps.mT,
        )
        inverting = windows.within() * math.sqrt(windows.count)
        shares = shares.changed(*_parts(table), shares.centring, inverting)
        return replace(self, table=table, shares=shares)

    @cached_property
    def _levels(self) -> Array:
        """(rows, rank): each row's influence on the whitened mean."""
        return self.shares.level.influence[:, 0] @ self.shares.whitener

    @cached_property
    def _within(self) -> Array:
        return self.inputs.within()

    def _stands_out(self, between: Array, within: Array, terms: int) -> bool:
        """An F test in each direction, of powers (waves, rank) that each sum so many squares.

        Smooth drift is all in the first wave, and jumps are in all, so every count is tried.
        """
        # Inputs that are short against the ring-down differ by right. Slow waves then hold much of
        # the variance inside them too.
        count, shares = self.inputs.count, self.shares
        slow = count * ((self._within @ self._levels) ** 2).sum(axis=0)
        inside = 1 - (1 - self.table.mean_leak) * shares.noisiness
        inside -= count * (self.inputs.sums(self._levels) ** 2).sum(axis=0)
        slack = SLACK + SLOW_SLACK * slow / np.maximum(inside, slow + 1e-12)
        waves = np.arange(1, len(between) + 1)[:, None]
        quantile = 1 - (1 - STANDS_OUT) / shares.rank
        limit = slack * special.fdtri(waves * terms, len(within) * terms, quantile)
        return bool((between.cumsum(axis=0) / waves > limit * within.sum(axis=0) + 1e-12).any())


def _parts(table: BlockSums) -> tuple[Part, Part, Part]:
    """Sigma, N and the mean."""
    steps, leak = table.steps, table.mean_leak
    noise = Part.mean(table.noise.sum(axis=1), table.count.sum(axis=1))
    total = Part.covariance(table.means) + noise * (1 - leak)
    # The trial mean holds S + N/K. A block with fewer trials holds more, which is not scatter.
    uneven = (table.leak - leak * steps) / steps.sum()
    if abs(uneven).max() > 1e-12:
        total -= Part(np.zeros(1), uneven[:, None, None] * noise.value)
    return total, noise, Part.mean(table.means[:, -1:, :-1], steps)
