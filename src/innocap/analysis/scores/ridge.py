"""Ridge regression from sums by block of time, with its ridge chosen on held-out blocks."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from scipy import special

from innocap.analysis.scores.blocks import BLOCKS, Piece
from innocap.capacity.arrays import Array, Samples, whitener
from innocap.capacity.intervals import STANDS_OUT, Part, student
from innocap.capacity.moments import CACHE, centred, gram, spread
from innocap.capacity.split import FORETOLD_LOAD
from innocap.errors import InputError

RIDGES = np.logspace(-12, 3, 31)
"""What may be added to the variance of each feature, once that is scaled to 1."""
FOLD = 2
"""The blocks that are held out together. One more on each side is kept out of their training."""
FOLDS = BLOCKS // FOLD
ROUNDING = 1e-15
"""Of a sum of products, relative to its terms."""
BATCH = 2**20
"""Values of trials that are worked on together."""
STRETCHES = 8
"""The parts of a trial. What differs between whole trials is alike in all of them."""
MOST_TRAITS, TRAIT_VALUES = 256, 2**22
"""The trials whose traits are kept, and the values of those."""


class RidgeSums:
    """Sums of products of features x and targets z, by block. Every step counts once.

    Both are taken less an origin, and x is followed by a 1. Products are means over trials.
    """

    def __init__(self, x: Samples, z: Array) -> None:
        """From a few steps, which give the sizes and the origins."""
        self.x_origin, self.z_origin = x.mean(axis=0, dtype=np.float64), z.mean(axis=0)
        features, targets = x.shape[1], z.shape[1]
        self.xx = np.zeros((BLOCKS, features + 1, features + 1))
        self.xz = np.zeros((BLOCKS, features + 1, targets))
        self.zz = np.zeros((BLOCKS, targets))
        self.noise = np.zeros((BLOCKS, features, features))
        """The part of `xx` that differs from trial to trial."""
        self.counts: list[int] = []
        """The trials of each input."""
        self.traits: list[Array] = []
        """(stretches, features, 1 + targets) of the first trials, less their input's mean.

        They are means of x times 1 and times each target, and so show a trial's offset and gain.
        """
        self.contrasts = 0
        """The degrees of freedom of `traits`."""
        self._fits: dict[float, Regression] = {}
        self._resolved: dict[float, bool] = {}

    def add(self, first: Samples, others: Iterator[Samples], z: Array, pieces: list[Piece]) -> None:
        """Take in the trials of one input, each (steps, features)."""
        count, shift, scatter = self._repeats(first, others, z, pieces)

        def add_piece(place: int) -> None:
            block, steps = pieces[place]
            x, target = centred(first[steps], self.x_origin), z[steps] - self.z_origin
            if count > 1:
                x[:, :-1] += shift[steps]
                about_mean = scatter[place] - count * gram(shift[steps])
                self.xx[block, :-1, :-1] += about_mean / count
                self.noise[block] += about_mean / (count - 1)
            self.xx[block] += gram(x)
            self.xz[block] += x.T @ target
            self.zz[block] += np.einsum("st,st->t", target, target)

        _each(add_piece, len(pieces), first.size)
        self.counts.append(count)

    def _repeats(
        self, first: Samples, others: Iterator[Samples], z: Array, pieces: list[Piece]
    ) -> tuple[int, Array, Array]:
        """The count of trials, their mean less the first, and each piece's squares about it."""
        features = first.shape[1]
        count, total = 1, np.zeros(first.shape)
        scatter = np.zeros((len(pieces), features, features))
        traits = [np.zeros((STRETCHES, features, 1 + z.shape[1]))]
        room = min(MOST_TRAITS, TRAIT_VALUES // traits[0].size + 2) - len(self.traits)
        while batch := list(islice(others, max(BATCH // first.size, 1))):
            count += len(batch)
            apart = np.array(batch, np.float64)
            apart -= first
            total += apart.sum(axis=0)
            for place, (_, span) in enumerate(pieces):
                scatter[place] += gram(apart[:, span].reshape(-1, features))
            if len(traits) < room and len(z) >= STRETCHES:
                traits += list(_traits(apart[: room - len(traits)], z))
        if (kept := len(traits)) > 1:
            self.traits += list((traits - np.mean(traits, axis=0)) * math.sqrt(kept / (kept - 1)))
            self.contrasts += kept - 1
        if count > 1:
            total /= count
        return count, total, scatter

    @property
    def steps(self) -> Array:
        """(blocks,)."""
        return self.xx[:, -1, -1]

    @cached_property
    def variation(self) -> Array:
        """(blocks, targets): the squares of the targets about their mean, once all are in."""
        sums = self.xz[:, -1]
        mean = sums.sum(axis=0) / self.steps.sum()
        return np.asarray(self.zz - 2 * mean * sums + self.steps[:, None] * mean**2)

    def averaged(self, m: float) -> Array:
        """`xx` of the mean of m trials."""
        if m == 1:
            return self.xx
        xx = self.xx.copy()
        xx[:, :-1, :-1] -= (1 - 1 / m) * self.noise
        return xx

    def resolves(self, m: float) -> bool:
        """Whether the trials taken show every direction that a mean of m would bring out."""
        taken = min(self.counts)
        if m <= taken or taken == 1:
            return m <= taken
        if m not in self._resolved:
            self._resolved[m] = self._foretells(taken, m)
        return self._resolved[m]

    def _foretells(self, taken: int, m: float) -> bool:
        """Whether no direction's error, over its variance, grows much from `taken` to m."""
        measured, foretold = (Part.covariance(self.averaged(each)) for each in (taken, m))
        white = whitener(measured.value, self.x_origin, 0.0)
        left, turn = np.linalg.eigh(white.T @ foretold.value @ white)
        if not len(left) or left[0] <= 0:
            return False
        white = white @ turn
        before, after = (
            ((each.T @ part.influence @ each) ** 2).sum(axis=(0, 1))
            for part, each in [(measured, white), (foretold, white / np.sqrt(left))]
        )
        return bool((after <= before + FORETOLD_LOAD).all())

    def regression(self, m: float = 1) -> "Regression":
        """Of every target on the mean of m trials."""
        if m not in self._fits:
            with np.errstate(over="ignore", invalid="ignore"):
                finite = np.isfinite([self.xx.sum(), self.xz.sum(), self.zz.sum()]).all()
            if not finite:
                raise InputError("the readout or a target is too large to square; scale it down")
            self._fits[m] = _cross_validated(self, m)
        return self._fits[m]


@dataclass(frozen=True)
class Regression:
    """Weights for each target, and their held-out errors. The last weight is that of the 1."""

    ridge: Array
    """(targets,)."""
    weights: Array
    """(features + 1, targets): fitted to all blocks."""
    held_out: Array
    """(blocks, features + 1, targets): for each block, weights that have not seen it."""
    errors: Array
    """(blocks, targets): the sum of their squared errors there."""
    noise: Array
    """(blocks, targets): the part of `errors` that differs from trial to trial."""
    excess: Array
    """(targets,): how much of the errors' sum comes of the weights' own errors."""
    freedom: Array
    """(targets,): how many of the weights the ridge leaves free."""
    unseen: Array
    """(2, targets): how much less, and more, traits of whole trials may add to that sum."""


class _Ridges:
    """The regressions on one set of blocks, for any ridge."""

    def __init__(self, xx: Array, xz: Array, rounding: Array) -> None:
        """A feature whose sum of squares about its mean is within `rounding` is constant."""
        steps = xx[-1, -1]
        self.mean, self.level = xx[-1, :-1] / steps, xz[-1] / steps
        covariance = xx[:-1, :-1] / steps - np.outer(self.mean, self.mean)
        variance = np.diag(covariance)
        scale = 1 / np.sqrt(np.where(variance * steps > rounding, variance, np.inf))
        values, vectors = np.linalg.eigh(scale[:, None] * covariance * scale)
        self.values, self.basis = np.maximum(values, 0), scale[:, None] * vectors
        self.pull = self.basis.T @ (xz[:-1] / steps - np.outer(self.mean, self.level))

    def weights(self, ridge: Array) -> Array:
        """(features + 1, targets), with each target's own ridge."""
        slopes = self.basis @ (self.pull / (self.values[:, None] + ridge))
        return np.vstack([slopes, self.level - self.mean @ slopes])

    def errors(self, xx: Array, xz: Array) -> Array:
        """(ridges, targets): squared errors on other blocks, less what no ridge changes."""
        lifted = np.vstack([self.basis, -self.mean @ self.basis])
        squares = lifted.T @ xx @ lifted
        # Weights so large that rounding could hide their error are charged for it.
        squares += np.eye(len(squares)) * ROUNDING * xx[-1, -1]
        wanted = 2 * lifted.T @ (xz - np.outer(xx[-1], self.level))
        some = np.array_split(RIDGES, min(len(RIDGES) * wanted.size // CACHE + 1, len(RIDGES)))
        each = (self.pull / (self.values[:, None] + ridges[:, None, None]) for ridges in some)
        return np.vstack([np.einsum("rft,rft->rt", w, squares @ w - wanted) for w in each])


def _cross_validated(sums: RidgeSums, m: float) -> Regression:
    xx, xz = sums.averaged(m), sums.xz
    all_xx, all_xz = xx.sum(axis=0), xz.sum(axis=0)
    rounding = 100 * ROUNDING * np.diag(all_xx)[:-1]
    folds: dict[int, _Ridges] = {}
    by_ridge = np.zeros((FOLDS, len(RIDGES), xz.shape[2]))

    def fit_fold(fold: int) -> None:
        # The last block neighbours the first, since an input is led in by its own last symbols.
        out = np.arange(fold * FOLD - 1, (fold + 1) * FOLD + 1) % BLOCKS
        own = _Ridges(all_xx - xx[out].sum(axis=0), all_xz - xz[out].sum(axis=0), rounding)
        by_ridge[fold] = own.errors(xx[out[1:-1]].sum(axis=0), xz[out[1:-1]].sum(axis=0))
        folds[fold] = own

    _each(fit_fold, FOLDS, 32 * xx.size)
    ridge = RIDGES[by_ridge.sum(axis=0).argmin(axis=0)]
    held_out = np.array([folds[fold].weights(ridge) for fold in range(FOLDS)]).repeat(FOLD, axis=0)
    whole = _Ridges(all_xx, all_xz, rounding)
    weights = whole.weights(ridge)
    errors = sums.zz + (held_out * (xx @ held_out - 2 * xz)).sum(axis=1)
    fitted = sums.zz.sum(axis=0) + (weights * (all_xx @ weights - 2 * all_xz)).sum(axis=0)
    # The best weights' error lies about midway between those on seen and on unseen steps.
    excess = np.maximum(errors.sum(axis=0) - fitted, 0) / 2 + 100 * ROUNDING * sums.zz.sum(axis=0)
    freedom = 1 + (whole.values[:, None] / (whole.values[:, None] + ridge)).sum(axis=0)
    noise = (held_out[:, :-1] * (sums.noise @ held_out[:, :-1])).sum(axis=1) / m
    unseen = _unseen(sums, m, whole, ridge, noise.sum(axis=0))
    return Regression(ridge, weights, held_out, errors, noise, excess, freedom, unseen)


def _traits(x: Array, z: Array) -> Array:
    """(trials, stretches, features, 1 + targets), from x of (trials, steps, features)."""
    steps = len(z) // STRETCHES * STRETCHES
    probes = np.column_stack([np.ones(len(z)), (z - z.mean(axis=0)) / (z.std(axis=0) + 1e-300)])
    parts = x[:, :steps].reshape(len(x), STRETCHES, -1, x.shape[2])
    return np.asarray(parts.mT @ probes[:steps].reshape(*parts.shape[1:3], -1) / parts.shape[2])


def _unseen(sums: RidgeSums, m: float, whole: _Ridges, ridge: Array, noise: Array) -> Array:
    """(2, targets): how much less and more the offsets and gains of new trials may add.

    Held-out blocks belong to the very trials that were fitted, whose traits the weights have
    learnt to cancel. So each trait is tried on the weights that a fit without it would have.
    """
    if not (dof := sums.contrasts):
        return np.zeros((2, len(ridge)))
    trials, taken, steps = sum(sums.counts), max(sums.counts), sums.steps.sum()
    inverse = 1 / (whole.values[:, None] + ridge)
    slopes, traits = whole.pull * inverse, whole.basis.T @ np.array(sums.traits)
    weight = max(1 / m - 1 / taken, 0) / (taken - 1) / len(sums.counts)
    chance = special.fdtri(dof, dof * (STRETCHES - 1), (1 + STANDS_OUT) / 2) / (STRETCHES - 1)

    def powers(trait: Array) -> Array:
        """(2, targets): its mean square on these trials and on new ones; 0 unless it stands out."""
        sizes = (trait.mean(axis=1) ** 2 * inverse).sum(axis=1)
        parts = (trait * slopes).sum(axis=2)
        seen = parts.mean(axis=1) ** 2
        new = seen / np.maximum(1 - weight * sizes, 1e-6) ** 2
        # Clear traits of the features may cancel in the estimate, by chance alone.
        clear = sizes.sum(axis=0) > chance * (trait.var(axis=1) * inverse).sum(axis=(0, 1))
        clear |= new.sum(axis=0) > chance * parts.var(axis=1).sum(axis=0)
        return np.asarray(np.mean([seen, new], axis=1) * clear)

    # A gain shows only as far as the estimate follows the target, but acts on all of it.
    variance = whole.values @ slopes**2 + 1e-300
    follows = (whole.pull * slopes).sum(axis=0) ** 2 / variance * steps / sums.variation.sum(axis=0)
    gains = powers(traits[..., 1:]) / np.maximum(follows, 0.1)
    seen, new = np.stack([powers(traits[..., :1]), gains], axis=1) * steps
    counted, expected = seen * (1 / m - 1 / trials), new * (1 / m + 1 / trials)
    least, most = (expected * dof / special.chdtri(dof, p) for p in (0.025, 0.9))
    arms = np.linalg.norm(np.maximum([counted - least, most - counted], 0), axis=1)
    # The mean gain of these trials also sets the signal against the noise.
    level = 2 * student(dof) * noise * np.sqrt(gains[1] / variance / trials)
    return np.asarray(np.hypot(arms, level))


def _each(work: Callable[[int], None], count: int, values: int) -> None:
    """Do numbered jobs, on several threads if they hold enough values to pay for that."""
    if values > BATCH:
        spread(work, range(count))
    else:
        for job in range(count):
            work(job)
