"""Centring, projecting and whitening tasks in turn (section III.1), with a jackknife.

Arrays of replicates have the whole record first, and then the record without each block.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from innocap.capacity.arrays import Array, Samples
from innocap.capacity.intervals import half_width, student

OnProgress: TypeAlias = Callable[[float], object]
"""Called now and then with the fraction of the work that is done."""

HELD = 2**24
"""Values of Gram matrices that are kept; larger ones are computed twice."""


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
    squares = replicates((rows @ rows.mT).astype(np.float64)) / rows.shape[2]
    covariance: Array = squares - mean[:, :, None] * mean[:, None]
    return covariance


def inverses(total: Array) -> Array:
    """The inverses of replicates of a whitened covariance."""
    identity = np.eye(total.shape[1])
    inverse: Samples = np.linalg.inv(total + 1e-12 * identity)
    # A direction that lives in one block, such as a lone spike, vanishes along with that block.
    inverse[np.abs(inverse).max(axis=(1, 2)) > 1000] = identity
    return inverse


def project(
    block_gram: Callable[[int], Array],
    blocks: int,
    tasks: int,
    dtype: DTypeLike,
    progress: OnProgress = unreported,
) -> tuple[Array, Array]:
    """What each task adds to those before it, and the regression weights.

    `block_gram` gives one block's sums of products of the columns (1, tasks, readout), which had
    this `dtype`. Returned are replicates, (1 + blocks, tasks, rank), of the readout's covariance
    with the orthonormalised tasks, and the weights, (1 + tasks, rank).
    """
    if blocks * tasks**2 <= HELD:
        block_gram = cache(block_gram)
    total = block_gram(0).copy()
    for block in range(1, blocks):
        total += block_gram(block)
        progress(block / (2 * blocks))
    # A slightly heavier diagonal drops tasks that only rounding tells from earlier ones, and the
    # jackknife undoes its shrinking of the rest. A much heavier one for the readout lets one
    # Cholesky factor, of tasks and readout together, do the projecting.
    ridge = max(100 * float(np.finfo(np.dtype(dtype).name).eps), 1e-11)
    extra = (np.diag(total) + 1e-30) * ridge
    extra[1 + tasks :] = 2 * np.diag(total)[1 + tasks :].sum() + 1
    total[np.diag_indices_from(total)] += extra
    fitted, readout = slice(1 + tasks), slice(1 + tasks, None)
    out = np.empty((1 + blocks, tasks, len(total) - 1 - tasks))
    for i in range(1 + blocks):
        gram = total - block_gram(i - 1) if i else total
        factor = np.linalg.cholesky(gram)
        out[i] = factor[readout, 1 : 1 + tasks].T / np.sqrt(gram[0, 0])
        progress((blocks + i) / (2 * blocks))
    weights: Samples = np.linalg.solve(total[fitted, fitted], total[fitted, readout])
    return out, weights
