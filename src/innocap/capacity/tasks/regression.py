"""Centring, projecting and whitening tasks in turn (section III.1), with a jackknife.

Arrays of replicates have the whole record first, and then the record without each block.
"""

import math
from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy import linalg

from innocap.capacity.arrays import Array, Samples
from innocap.capacity.intervals import half_width, student
from innocap.capacity.moments import CACHE, spread

OnProgress: TypeAlias = Callable[[float], object]
"""Called now and then with the fraction of the work that is done."""

SMALL = 48
"""The size of matrix up to which LAPACK inverts faster than products of its halves do."""


def unreported(done: float) -> None:
    """The `OnProgress` of work that nobody watches."""


def replicates(sums: Samples) -> Samples:
    """From (blocks, ...) sums over equal blocks to (1 + blocks, ...) means per block."""
    blocks = len(sums)
    out = np.empty((1 + blocks, *sums.shape[1:]), sums.dtype)
    sums.sum(axis=0, out=out[0])
    np.subtract(out[0], sums, out=out[1:])
    out[0] /= blocks
    out[1:] /= blocks - 1
    return out


def unbiased(values: Samples) -> Samples:
    """The jackknife estimate, which has no bias of order 1/n."""
    estimate: Samples = values[0] + (len(values) - 2) * (values[0] - values[1:].mean(axis=0))
    return estimate


def margin(values: Array, pairs: Array | None = None) -> float:
    """Half of the 95 % interval of `unbiased(values)`.

    `pairs`, (blocks, blocks), is what each pair of blocks adds to a sum of squares by chance. The
    jackknife counts that scatter twice, once for each block of the pair.
    """
    blocks = len(values) - 1
    influence = (values[1:].mean() - values[1:]) * (1 - 1 / blocks)
    power = float(influence @ influence)
    half = student(blocks - 1) * math.sqrt(power * blocks / (blocks - 1))
    # These blocks are long, so they count as independent unless neighbours clearly agree.
    ringing = influence[1:] @ influence[:-1] > 1.5 * power / math.sqrt(blocks)
    widening = half_width(influence) / half if ringing else 1.0
    if pairs is None:
        return half * widening
    chance = student(blocks - 1) ** 2 * _pair_variance(pairs)
    rest = max(half**2 - 2 * chance, 0)
    # The second count is dropped only as far as chance rules, since it also steadies the rest.
    second = chance * rest / (half**2 + 1e-300)
    return math.sqrt(rest * widening**2 + chance + second)


def leaning(value: float, values: Array, pairs: Array | None = None) -> tuple[float, float]:
    """The arms, below and above, of a capacity of `value` whose error these replicates show.

    A sum of squares scatters more when it is larger, so its interval leans upward: most when it
    is about as wide as the capacity, and not for what chance alone gives.
    """
    half = margin(values, pairs)
    if value <= 0 or not half:
        return half, half
    ratio, chance = half / value, margin(0 * values, pairs)
    beyond_chance = math.sqrt(max(1 - (chance / half) ** 2, 0))
    clear = min(value / (2 * chance + 1e-300), 1) ** 2
    below = 1 - beyond_chance * ratio * max(1 - ratio, 0)
    # The curve is set by the coverage of slow square and cubic laws, whose errors are most skewed.
    above = 1 + max(beyond_chance, clear) * (2 * ratio + 6 * ratio**2) / (1 + 4 * ratio**3)
    return below * half, above * half


def _pair_variance(pairs: Array) -> float:
    """The variance of the sum over pairs of different blocks, apart from what single ones add."""
    blocks = len(pairs)
    different = 1 - np.eye(blocks)
    single = (pairs * different).sum(axis=0) / (blocks - 2)
    rest = (pairs - single - single[:, None] + single.sum() / (blocks - 1)) * different
    return 2 * float(np.vdot(rest, rest)) * (blocks - 1) / (blocks - 3)


def covariances(y: Samples) -> Array:
    """Replicates of the covariance of y, (rank, blocks, ...)."""
    rows = y.reshape(*y.shape[:2], -1).swapaxes(0, 1)
    mean = replicates(rows.mean(axis=2).astype(np.float64))
    covariance = np.empty((len(mean), len(y), len(y)))

    def fill(block: int) -> None:
        covariance[1 + block] = rows[block] @ rows[block].T

    spread(fill, range(len(rows)))
    total = covariance[1:].sum(axis=0)
    covariance[0] = 0
    for i, own in enumerate(covariance):
        steps = rows.shape[2] * (len(rows) - (i > 0))
        own[:] = (total - own) / steps - np.outer(mean[i], mean[i])
    return covariance


def inverses(total: Array) -> Array:
    """The inverses of replicates of a whitened covariance, written over them."""
    identity, at_once = np.eye(total.shape[1]), CACHE // total[0].size + 1

    def invert(first: int) -> None:
        some = total[first : first + at_once]
        some += 1e-12 * identity
        # A direction that lives in one block, such as a lone spike, vanishes along with that block.
        some[np.abs(_inverted(some)).max(axis=(1, 2)) > 1000] = identity

    spread(invert, range(0, len(total), at_once))
    return total


def _inverted(matrices: Array) -> Array:
    """Symmetric matrices, (copies, size, size), inverted in place by Schur's complement."""
    half = matrices.shape[1] // 2
    if matrices.shape[1] <= SMALL:
        matrices[:] = np.linalg.inv(matrices)
        return matrices
    first, across = _inverted(matrices[:, :half, :half]), matrices[:, :half, half:]
    slope, second = first @ across, matrices[:, half:, half:]
    second -= across.mT @ slope
    np.matmul(slope, -_inverted(second), out=across)
    first -= across @ slope.mT
    matrices[:, half:, :half] = across.mT
    return matrices


def projections(grams: Iterable[tuple[Array, Array]], dtype: DTypeLike) -> tuple[Array, Array]:
    """What each task adds to those before it, and the regression weights.

    `grams` are replicates of the sums of products of the columns (1, tasks), which had this
    `dtype`: with each other, which are written over, and with the readout. Returned are replicates,
    (1 + blocks, tasks, rank), of the readout's covariance with the orthonormalised tasks, and the
    weights, (1 + tasks, rank).
    """
    ridge = max(100 * float(np.finfo(np.dtype(dtype).name).eps), 1e-11)
    found: list[Array] = []
    for gram, sums in grams:
        # A slightly heavier diagonal drops tasks that only rounding tells from earlier ones, and
        # the jackknife undoes its shrinking of the rest.
        if not found:
            extra = (np.diag(gram) + 1e-30) * ridge
        np.fill_diagonal(gram, np.diag(gram) + extra)
        factor, _ = linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
        c = linalg.solve_triangular(factor, sums, lower=True, check_finite=False)
        if not found:
            weights = linalg.solve_triangular(factor, c, "T", lower=True, check_finite=False)
        found.append(c[1:] / factor[0, 0])
    return np.array(found), weights
