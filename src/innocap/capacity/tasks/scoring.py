"""Scoring tasks against a record (eq. 7).

The strongest tasks are fitted by regression, which has the least scatter. All others are
correlated with what that fit leaves, so that chance gives them little, and the jackknife takes
that little off. For tasks that are not orthonormal, the regression takes them all.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from innocap.capacity.arrays import Array, Samples
from innocap.capacity.tasks.basis import Factors, Group, Index, joined, longest
from innocap.capacity.tasks.blocks import WORK, Blocks, block_sums
from innocap.capacity.tasks.regression import (
    Progress,
    covariances,
    inverses,
    project,
    replicates,
    unbiased,
)
from innocap.capacity.tasks.request import Tasks

PILOT = 4096
"""Steps from which the strongest tasks are picked."""
MOST_WITH_TAIL = 512
"""The most tasks that are fitted, with the tail of the linear memory."""
DRIFTING = 0.6
"""The correlation between neighbouring stretches above which a direction drifts."""
STRETCHES = 32
"""About how many stretches of time a drift is followed over."""


class Scores:
    """Capacities, gathered as groups of tasks are scored."""

    def __init__(self, data: Blocks, tasks: Tasks, noise: Array) -> None:
        """`noise`: replicates of the covariance that single trials have and their mean lacks."""
        self.covariance = covariances(data.y)
        self.inverse = inverses(self.covariance + noise)
        self.data = data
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
        self.freedom = effective_rank(self.covariance[0])
        """The number of directions in which chance gives a task its score."""

    @cached_property
    def powers(self) -> Array:
        """Replicates, (1 + blocks, letters), of each letter's mean square."""
        letters, starts = self.data.windows, self.data.starts
        values = letters[:, starts, : self.data.y.shape[3]]
        sums = np.vecdot(values, values).sum(axis=2, dtype=np.float64)
        # The floor is for a letter that lives on a few rare values.
        powers: Array = np.maximum(replicates(sums.T) / values[0, 0].size, 0.5)
        return powers

    def add(self, degree: int, factors: Factors, c: Samples, level: Array | None = None) -> None:
        """Take in replicates, (1 + blocks, tasks, rank), of covariances with the readout.

        Tasks that were not fitted come with replicates of the `level`: the share of the rank
        that a unit of the residual's variance takes.
        """
        copies, delays = self.cells[degree].shape
        blocks = copies - 1
        values = np.einsum("bmr,bmr->bm", c @ self.inverse.astype(c.dtype), c).astype(np.float64)
        middle = c[1:].mean(axis=0)
        apart = c[1:] - middle
        flat = apart.reshape(-1, c.shape[2])
        products = blocks * c[0].T @ c[0] - (blocks - 1) * (middle.T @ middle)
        self.explained[degree] += products - (1 - 1 / blocks) * (flat.T @ flat)
        squares = np.einsum("bmr,bmr->bm", apart, apart)
        chance = (1 - 1 / blocks) * squares.sum(axis=0)
        if level is not None:
            # Chance may outweigh the capacity many times, so it comes off every replicate. The
            # jackknife alone would count its scatter, and be misled by it when Sigma is uncertain.
            values[0] -= level[0] * chance
            values[1:] -= level[1:, None] * (chance - squares) * (blocks / (blocks - 2))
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


def score_tasks(groups: list[Group], scores: Scores, orthonormal: bool, progress: Progress) -> None:
    """Add every task of `groups` to `scores`. The readout in its data is used up."""
    data = scores.data
    listed = [group.factors for group in groups]
    edges = np.cumsum([len(factors) for factors in listed])
    degrees = np.repeat([group.degree for group in groups], np.diff(edges, prepend=0))
    delays = np.concatenate([longest(factors) for factors in listed])
    fitted, begun = np.ones(edges[-1], bool), 0.0
    few = min(max(32, (2**24 / data.steps) ** 0.5), data.steps // 8)
    # So few tasks are fitted in less time than it takes to pick among them.
    if orthonormal and len(fitted) > few:
        pilot = data.sample(PILOT)
        begun = max(pilot.steps / (pilot.steps + 2 * data.steps), 0.1)
        sizes = []
        for group in groups:
            sizes.append(np.square(block_sums(pilot, group)[0]).sum(axis=1))
            progress(begun * len(sizes) / (len(groups) + 1))
        fitted = _strongest(np.concatenate(sizes), pilot, degrees == 1, delays, scores)
    chosen = np.split(fitted, edges[:-1])
    work = np.array([len(b.shapes) * (not c.all()) for b, c in zip(groups, chosen, strict=True)])
    share = fitted.sum() / (fitted.sum() + work.sum())

    def report(done: float) -> None:
        progress(float(begun + (1 - begun) * done))

    order = np.lexsort((delays[fitted], degrees[fitted]))
    factors = joined([f[c] for f, c in zip(listed, chosen, strict=True)])[order]
    c, weights = _regress(data, factors, lambda done: report(share * done))
    for degree in np.unique(degrees[fitted]):
        own = degrees[fitted][order] == degree
        scores.add(int(degree), factors[own], c[:, own])
    scores.freedom = min(scores.freedom, effective_rank(scores.covariance[0] - c[0].T @ c[0]))

    if work.any():
        left = scores.covariance - c.mT @ c
        level = np.einsum("bij,bij->b", scores.inverse, left) / (left.trace(0, 1, 2) + 1e-300)
        _take_off(data, factors, weights)
        _take_off_drift(data)
        for i in np.flatnonzero(work):
            sums = block_sums(data, groups[i])
            if chosen[i].any():
                sums = sums[:, ~chosen[i]]
            scores.add(groups[i].degree, listed[i][~chosen[i]], replicates(sums), level)
            report(1 - (1 - share) * work[i + 1 :].sum() / work.sum())
    progress(1.0)


def _strongest(
    size: Samples, pilot: Blocks, linear: Samples, delays: Index, scores: Scores
) -> Samples:
    """Which tasks to fit by regression, from the squared `size` of their sums over a pilot."""
    data, freedom = scores.data, scores.freedom
    rank, rarity = len(data.y), np.log(len(size))
    chance = np.vdot(pilot.y, pilot.y) / freedom
    # The Laurent-Massart bound on a chi-square, which chance passes about once in all these tasks.
    clear = size > chance * (freedom + 2 * np.sqrt(freedom * rarity) + 2 * rarity)
    most = min(int(np.clip(np.sqrt(len(size) * rank) / 5, 128, 256)), data.steps // 8)

    # Where luck decides which tasks are fitted, the total comes out low. So the line is drawn
    # where few tasks lie within a standard error of it.
    order = np.argsort(-size)
    c, error = np.sqrt(size[order]) / pilot.steps, pilot.steps**-0.5
    line = (c + np.r_[c[1:], 0])[: min(most, clear.sum())] / 2
    near = np.searchsorted(-c, error - line) - np.searchsorted(-c, -error - line)
    bias = near * line * error * pilot.steps / data.steps
    fitted = np.zeros(len(size), bool)
    last = np.flatnonzero(bias < np.sqrt(rank / data.steps) / 4).max(initial=-1)
    fitted[order[: last + 1]] = True

    # Linear memory tails off below any line, and a fit without its tail leaves a large residual.
    end = 2 * delays[linear & clear].max(initial=0) + 2
    tail = np.flatnonzero(linear & ~fitted & (delays <= end))
    spare = min(MOST_WITH_TAIL, data.steps // 8) - fitted.sum()
    fitted[tail[np.argsort(delays[tail], kind="stable")[:spare]]] = True
    return fitted


def _regress(data: Blocks, factors: Factors, progress: Progress) -> tuple[Array, Array]:
    rank, blocks, _, _ = data.y.shape
    columns = _columns(factors, rank)

    def block_gram(block: int) -> Array:
        gram = np.zeros((len(columns), len(columns)))
        for y, design in _designs(data, columns, block):
            design[-rank:] = y.reshape(rank, -1)
            gram += design @ design.T
        return gram

    return project(block_gram, blocks, len(factors), data.y.dtype, progress)


def _take_off(data: Blocks, factors: Factors, weights: Array) -> None:
    """Leave only the residual in the data, scaled so that a block's sum gives a covariance."""
    columns, weights = _columns(factors, 0), weights.T.astype(data.y.dtype)
    # The fit takes with it, by chance, this share of every other task's covariance.
    lost = len(columns) / data.steps
    scale = 1 / (data.y[0, 0].size * (1 - lost))
    for block in range(data.y.shape[1]):
        for y, design in _designs(data, columns, block):
            y -= (weights @ design).reshape(y.shape)
            y *= scale


def _take_off_drift(data: Blocks) -> None:
    """Take from each stretch of the residual what the stretches beside it foretell of its mean.

    Drift and offsets would give all shifts of a task the same chance score, which adds up. A
    stretch's own mean holds part of the tasks, and its neighbours' next to nothing.
    """
    residual = data.y.reshape(len(data.y), -1)
    pieces = np.unique(data.inputs, return_counts=True)[1]
    ends = np.r_[0, np.cumsum(pieces)] * data.y.shape[3]
    cuts = max(STRETCHES // len(pieces), 2)
    if np.diff(ends).min() < cuts:
        return
    edges = np.linspace(ends[:-1], ends[1:], cuts, endpoint=False, axis=1).astype(int).ravel()
    sizes = np.diff(edges, append=ends[-1])
    means = np.add.reduceat(residual, edges, axis=1) / sizes
    # These directions do not depend on the order of the stretches, so that order can test them.
    directions = np.linalg.svd(means, full_matrices=False)[0]
    own = (directions.T @ means).reshape(-1, len(pieces), cuts)
    mirrored = np.pad(own, [(0, 0), (0, 0), (1, 1)], "reflect")
    beside = ((mirrored[..., :-2] + mirrored[..., 2:]) / 2).reshape(len(own), -1)
    own = own.reshape(beside.shape)
    agreement = np.vecdot(own, beside) / (np.vecdot(own, own) + 1e-300)
    drifts = agreement > DRIFTING
    if drifts.any():
        residual -= np.repeat(directions[:, drifts] @ beside[drifts], sizes, axis=1)


def _columns(factors: Factors, spare: int) -> Factors:
    """The constant, the tasks, and `spare` more constants to be written over."""
    blank = np.zeros((1 + spare, *factors.shape[1:]), factors.dtype)
    return np.vstack([blank[:1], factors, blank[1:]])


def _designs(data: Blocks, columns: Factors, block: int) -> Iterator[tuple[Samples, Samples]]:
    """Parts of a block's readout, each with the values, (columns, steps), of these tasks."""
    _, _, pieces, length = data.y.shape
    some = max(max(WORK // len(columns), 2048) // length, 1)
    for first in range(0, pieces, some):
        where = block, slice(first, first + some)
        design = data.series(columns, data.starts[where], length)
        yield data.y[:, *where], design.reshape(len(columns), -1)
