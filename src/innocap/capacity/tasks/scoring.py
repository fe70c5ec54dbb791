"""Scoring tasks against a record (eq. 7).

The strongest tasks are fitted by regression, which has the least scatter. All others are
correlated with what that fit leaves, so that chance gives them little, and the jackknife takes
that little off. For tasks that are not orthonormal, the regression takes them all.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TypeAlias

import numpy as np

from innocap.capacity.arrays import Array, Samples
from innocap.capacity.tasks import drift
from innocap.capacity.tasks.basis import Factors, Group, Index, joined, longest
from innocap.capacity.tasks.blocks import WORK, Blocks, block_sums
from innocap.capacity.tasks.regression import (
    OnProgress,
    inverses,
    project,
    replicates,
    unbiased,
    unreported,
)
from innocap.capacity.tasks.request import Tasks

Place: TypeAlias = tuple[int, slice]
"""A block, and some of its pieces."""

FIT_SHARE = 0.25
"""About how much of the work it is to pick the tasks to fit."""
PILOT = 4096
"""Steps from which the strongest tasks are picked."""
MOST_WITH_TAIL = 512
"""The most tasks that are fitted, with the tail of the linear memory."""


class Scores:
    """Capacities, gathered as groups of tasks are scored."""

    def __init__(self, data: Blocks, tasks: Tasks, covariance: Array, missing: Array) -> None:
        """From replicates of the covariance of the trial mean, and of what single trials add."""
        self.data, self.covariance, self.inverse = data, covariance, inverses(covariance + missing)
        copies, rank, _ = self.inverse.shape
        self.cells = {degree: np.zeros((copies, delay + 1)) for degree, delay in tasks.items()}
        """Replicates of the capacity of each degree, by longest delay."""
        self.pairs = {degree: np.zeros((copies - 1, copies - 1)) for degree in tasks}
        """For each degree, what each pair of blocks adds to its total by chance."""
        self.explained = {degree: np.zeros((rank, rank)) for degree in tasks}
        self.factors: list[Factors] = []
        self.capacities: list[Array] = []
        self.ratios: list[Array] = []
        """Each task's plain score over what chance gives it."""

    @cached_property
    def powers(self) -> Array:
        """Replicates, (1 + blocks, letters), of each letter's mean square."""
        letters, starts = self.data.windows, self.data.starts
        values = letters[:, starts, : self.data.y.shape[3]]
        sums = np.vecdot(values, values).sum(axis=2, dtype=np.float64)
        # The floor is for a letter that lives on a few rare values.
        powers: Array = np.maximum(replicates(sums.T) / values[0, 0].size, 0.5)
        return powers

    @cached_property
    def _inverse_as_scored(self) -> Samples:
        return self.inverse.astype(self.data.y.dtype)

    def add(self, degree: int, factors: Factors, c: Samples, *, fitted: bool) -> None:
        """Take in replicates, (1 + blocks, tasks, rank), of covariances with the readout."""
        copies, delays = self.cells[degree].shape
        blocks = copies - 1
        inverse = self.inverse if fitted else self._inverse_as_scored
        values = np.einsum("bmr,bmr->bm", c @ inverse, c).astype(np.float64)
        middle = c[1:].mean(axis=0)
        apart = c[1:] - middle
        # Only unfitted tasks need each block's own scatter.
        stacked = apart.reshape(1 if fitted else blocks, -1, c.shape[2])
        scatter = stacked.mT @ stacked
        by_chance = (1 - 1 / blocks) * scatter.sum(axis=0)
        products = blocks * c[0].T @ c[0] - (blocks - 1) * (middle.T @ middle)
        self.explained[degree] += products - by_chance
        squares = np.einsum("bmr,bmr->bm", apart, apart)
        chance = (1 - 1 / blocks) * squares.sum(axis=0)
        if not fitted:
            # Chance may outweigh the capacity many times, so it comes off every replicate. The
            # jackknife alone would count its scatter, and be misled by it when Sigma is uncertain.
            # The group's share of the rank is exact, and is divided by each task's own scatter.
            values[0] -= np.vdot(inverse[0], by_chance) * chance / (chance.sum() + 1e-30)
            without = np.maximum(chance - squares, 0)
            others = np.subtract(by_chance, scatter, out=scatter)
            shares = np.vecdot(inverse[1:], others).sum(axis=1, dtype=np.float64)
            shares *= blocks / (blocks - 2) / (without.sum(axis=1) + 1e-30)
            values[1:] -= shares[:, None] * without
            rows = apart.reshape(blocks, -1)
            self.pairs[degree] += rows @ rows.T * (1 - 1 / blocks)
            # Without a block, the letters would have been normalised a little differently.
            for letter in factors[..., 0].T:
                values /= self.powers[:, letter]
        cell = longest(factors) + delays * np.arange(copies)[:, None]
        sums = np.bincount(cell.ravel(), values.ravel(), copies * delays)
        self.cells[degree] += sums.reshape(copies, delays)
        self.factors.append(factors)
        self.capacities.append(unbiased(values))
        self.ratios.append(np.einsum("mr,mr->m", c[0], c[0]) / (chance + 1e-12))


def effective_rank(covariance: Array) -> float:
    """The degrees of freedom of the chi-square law nearest to a squared normal vector."""
    return max(float(np.trace(covariance) ** 2 / (np.vdot(covariance, covariance) + 1e-300)), 1.0)


class Fit:
    """The regression of the readout on the strongest tasks, or on all that are not orthonormal."""

    def __init__(
        self, data: Blocks, groups: list[Group], orthonormal: bool, progress: OnProgress
    ) -> None:
        self.data, self.groups = data, groups
        self.listed = [group.factors for group in groups]
        counts = [len(factors) for factors in self.listed]
        degrees = np.repeat([group.degree for group in groups], counts)
        delays = np.concatenate([longest(factors) for factors in self.listed])
        fitted = np.ones(len(delays), bool)
        # So few tasks are fitted in less time than it takes to pick among them.
        few = min(max(32, (2**24 / data.steps) ** 0.5), data.steps // 8)
        if orthonormal and len(fitted) > few:
            pilot, sizes = data.sample(PILOT), []
            for group in groups:
                sizes.append(np.square(block_sums(pilot, group)[0]).sum(axis=1))
                progress(FIT_SHARE * len(sizes) / len(groups))
            fitted = _strongest(np.concatenate(sizes), pilot, degrees == 1, delays, data.steps)
        self.chosen = np.split(fitted, np.cumsum(counts)[:-1])
        order = np.lexsort((delays[fitted], degrees[fitted]))
        self.degrees = degrees[fitted][order]
        self.factors = joined([f[c] for f, c in zip(self.listed, self.chosen, strict=True)])[order]
        self._regress(progress if fitted.all() else unreported)

    def steady(self, levels: bool) -> None:
        """Take what changes between inputs out of the readout, and if anything does, fit again."""
        fitted, y = self._series(), self.data.flat
        if (change := drift.between_inputs(y - fitted, fitted, self.data.ends, levels)) is not None:
            y -= change
            self._regress(unreported)

    def score(self, scores: Scores, weak_steps: int | None, progress: OnProgress) -> None:
        """Add every task to `scores`. The readout in the data is used up.

        Nonlinear tasks that were not fitted are scored on about `weak_steps` at most.
        """
        for degree in np.unique(self.degrees):
            own = self.degrees == degree
            scores.add(int(degree), self.factors[own], self.c[:, own], fitted=True)
        others = [i for i, chosen in enumerate(self.chosen) if not chosen.all()]
        if not others:
            return
        residual = self.data.flat
        residual -= self._series()
        drift.take_off_slow(residual, self.data.ends)
        # The fit takes with it, by chance, this share of every other task's covariance.
        lost = (1 + len(self.factors)) / self.data.steps
        thinned = self.data.thinned(weak_steps or self.data.steps)
        done = np.cumsum([len(self.groups[i].shapes) for i in others])
        for i, share in zip(others, done / done[-1], strict=True):
            data = self.data if self.groups[i].degree == 1 else thinned
            sums, factors = block_sums(data, self.groups[i]), self.listed[i]
            sums /= data.y[0, 0].size * (1 - lost)
            if self.chosen[i].any():
                sums, factors = sums[:, ~self.chosen[i]], factors[~self.chosen[i]]
            scores.add(self.groups[i].degree, factors, replicates(sums), fitted=False)
            progress(FIT_SHARE + (1 - FIT_SHARE) * float(share))

    def _regress(self, progress: OnProgress) -> None:
        rank, blocks, _, _ = self.data.y.shape
        columns = _columns(self.factors, rank)

        def block_gram(block: int) -> Array:
            gram = np.zeros((len(columns), len(columns)))
            for where, design in _designs(self.data, columns, block):
                design[-rank:] = self.data.y[:, *where].reshape(rank, -1)
                gram += design @ design.T
            return gram

        dtype = self.data.y.dtype
        self.c, self.weights = project(block_gram, blocks, len(self.factors), dtype, progress)

    def _series(self) -> Samples:
        """(rank, steps): the fitted readout."""
        fitted, columns = np.empty_like(self.data.y), _columns(self.factors, 0)
        weights = self.weights.T.astype(fitted.dtype)
        for block in range(fitted.shape[1]):
            for where, design in _designs(self.data, columns, block):
                fitted[:, *where] = (weights @ design).reshape(len(fitted), -1, fitted.shape[3])
        return fitted.reshape(len(fitted), -1)


def _strongest(size: Samples, pilot: Blocks, linear: Samples, delays: Index, steps: int) -> Samples:
    """Which tasks to fit by regression, from the squared `size` of their sums over a pilot."""
    y = pilot.flat
    freedom = effective_rank(y @ y.T)
    rank, rarity = len(y), np.log(len(size))
    chance = np.vdot(y, y) / freedom
    # The Laurent-Massart bound on a chi-square, which chance passes about once in all these tasks.
    clear = size > chance * (freedom + 2 * np.sqrt(freedom * rarity) + 2 * rarity)
    most = min(int(np.clip(np.sqrt(len(size) * rank) / 5, 128, 256)), steps // 8)

    # Where luck decides which tasks are fitted, the total comes out low. So the line is drawn
    # where few tasks lie within a standard error of it.
    order = np.argsort(-size)
    c, error = np.sqrt(size[order]) / pilot.steps, pilot.steps**-0.5
    line = (c + np.r_[c[1:], 0])[: min(most, clear.sum())] / 2
    near = np.searchsorted(-c, error - line) - np.searchsorted(-c, -error - line)
    bias = near * line * error * pilot.steps / steps
    fitted = np.zeros(len(size), bool)
    last = np.flatnonzero(bias < np.sqrt(rank / steps) / 4).max(initial=-1)
    fitted[order[: last + 1]] = True

    # Linear memory tails off below any line, and a fit without its tail leaves a large residual.
    end = 2 * delays[linear & clear].max(initial=0) + 2
    tail = np.flatnonzero(linear & ~fitted & (delays <= end))
    spare = min(MOST_WITH_TAIL, steps // 8) - fitted.sum()
    fitted[tail[np.argsort(delays[tail], kind="stable")[:spare]]] = True
    return fitted


def _columns(factors: Factors, spare: int) -> Factors:
    """The constant, the tasks, and `spare` more constants to be written over."""
    blank = np.zeros((1 + spare, *factors.shape[1:]), factors.dtype)
    return np.vstack([blank[:1], factors, blank[1:]])


def _designs(data: Blocks, columns: Factors, block: int) -> Iterator[tuple[Place, Samples]]:
    """Parts of a block, each with the values, (columns, steps), of these tasks."""
    _, _, pieces, length = data.y.shape
    some = max(max(WORK // len(columns), 2048) // length, 1)
    for first in range(0, pieces, some):
        where = block, slice(first, first + some)
        design = data.series(columns, data.starts[where], length)
        yield where, design.reshape(len(columns), -1)
