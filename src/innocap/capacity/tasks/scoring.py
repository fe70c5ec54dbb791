"""Scoring tasks against a record (eq. 7).

The strongest tasks are fitted by regression, which has the least scatter. All others are
correlated with what that fit leaves, so that chance gives them little, and the jackknife takes
that little off. For tasks that are not orthonormal, the regression takes them all.
"""

from functools import cached_property

import numpy as np

from innocap.capacity.arrays import Array, Samples
from innocap.capacity.tasks import drift
from innocap.capacity.tasks.basis import Factors, Group, Index, joined, longest
from innocap.capacity.tasks.blocks import Blocks, block_sums
from innocap.capacity.tasks.design import Design
from innocap.capacity.tasks.regression import (
    OnProgress,
    inverses,
    projections,
    replicates,
    unbiased,
    unreported,
)
from innocap.capacity.tasks.request import Tasks

FIT_SHARE = 0.25
"""About how much of the work it is to pick the tasks to fit."""
PILOT = 4096
"""Steps from which the strongest tasks are picked."""
CLEAR = 40
"""How far a chi-square must pass twice its degrees of freedom for chance to be ruled out."""
MOST_WITH_TAIL = 512
"""The most tasks that are fitted, with the tail of the linear memory."""


class Scores:
    """Capacities, gathered as groups of tasks are scored."""

    def __init__(self, data: Blocks, tasks: Tasks, total: Array) -> None:
        """`total` holds replicates of the covariance of single trials, and is used up."""
        self.data, self.inverse = data, inverses(total)
        self.cells: dict[int, Array] = {}
        """Replicates of the capacity of each degree, by longest delay."""
        self.pairs: dict[int, Array] = {}
        """For each degree, what each pair of blocks adds to its total by chance."""
        self.explained: dict[int, Array] = {}
        self.factors: list[Factors] = []
        self.capacities: list[Array] = []
        self.ratios: list[Array] = []
        """Each task's plain score over what chance gives it."""
        self.widen(tasks)

    @property
    def tasks(self) -> Tasks:
        return {degree: own.shape[1] - 1 for degree, own in self.cells.items()}

    def widen(self, tasks: Tasks) -> None:
        """Make room for a list that holds the present one."""
        copies, rank, _ = self.inverse.shape
        for degree, delay in tasks.items():
            had = self.cells.get(degree, np.zeros((copies, 0)))
            self.cells[degree] = np.hstack([had, np.zeros((copies, delay + 1 - had.shape[1]))])
            self.pairs.setdefault(degree, np.zeros((copies - 1, copies - 1)))
            self.explained.setdefault(degree, np.zeros((rank, rank)))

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
        listed = [group.factors for group in groups]
        counts = [len(factors) for factors in listed]
        degrees = np.repeat([group.degree for group in groups], counts)
        delays = np.concatenate([longest(factors) for factors in listed])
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
        self.factors = joined([f[c] for f, c in zip(listed, self.chosen, strict=True)])[order]
        self._regress(progress if fitted.all() else unreported)

    def steady(self, levels: bool) -> None:
        """Take what changes between inputs out of the readout, and if anything does, fit again."""
        fitted, y = self._series(self.data), self.data.flat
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
        pairs = zip(self.groups, self.chosen, strict=True)
        others = [group.only(~chosen) for group, chosen in pairs if not chosen.all()]
        self.score_weak(scores, others, weak_steps, progress)

    def score_weak(
        self, scores: Scores, groups: list[Group], weak_steps: int | None, progress: OnProgress
    ) -> bool:
        """Add tasks that were not fitted. False if one is so strong that it should have been."""
        # The fit takes with it, by chance, this share of every other task's covariance.
        lost, strongest = (1 + len(self.factors)) / self.data.steps, 0.0
        done = np.cumsum([len(group.shapes) for group in groups])
        for group, shapes in zip(groups, done, strict=True):
            data = self._residual
            if weak_steps and group.degree > 1:
                data = data.thinned(weak_steps)
            sums = block_sums(data, group)
            sums /= data.y[0, 0].size * (1 - lost)
            scores.add(group.degree, group.factors, replicates(sums), fitted=False)
            strongest = max(strongest, scores.capacities[-1].max())
            progress(FIT_SHARE + (1 - FIT_SHARE) * float(shapes / done[-1]))
        return bool(strongest * min(PILOT, self.data.steps) < 2 * len(self.data.y) + CLEAR)

    def left(self, data: Blocks) -> Blocks:
        """The data, whose readout is written over with what the fit leaves of it."""
        residual = data.flat
        residual -= self._series(data)
        drift.take_off_slow(residual, data.ends)
        return data

    @cached_property
    def _residual(self) -> Blocks:
        return self.left(self.data)

    def _regress(self, progress: OnProgress) -> None:
        grams = Design(self.data, self.factors).grams(progress)
        self.c, self.weights = projections(grams, self.data.y.dtype)

    def _series(self, data: Blocks) -> Samples:
        """(rank, steps): the fitted readout."""
        return Design(data, self.factors).weighted(self.weights)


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
