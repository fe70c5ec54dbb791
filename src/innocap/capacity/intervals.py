"""Shares Tr(P Sigma^+) of the rank (eq. 12), and their 95 % intervals.

An influence is what one block adds to the error of an estimate, to first order: the block's own
estimate less the overall one, times the block's share of the data.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from scipy import special

from innocap.capacity.arrays import Array, whitener
from innocap.errors import InputError

Interval: TypeAlias = tuple[float, float]
Arms: TypeAlias = tuple[float, float]
"""How far an interval reaches below and above its estimate."""

FEWEST_WAVES, MOST_WAVES = 4, 45
STANDS_OUT = 0.99
"""Trials count as differing when plain noise would make them differ less this often."""
HOPELESS_LOAD = 0.8
"""The load (see `Shares`) from which nothing can be said of the bias that is left."""


@dataclass(frozen=True)
class Part:
    """An estimated covariance, with the influence on it of each block of time."""

    value: Array
    """(features, features)."""
    influence: Array
    """(blocks, features, features)."""

    @classmethod
    def mean(cls, sums: Array, counts: Array) -> "Part":
        """From each block's sum of products, and the number of terms in it."""
        value = sums.sum(axis=0) / counts.sum()
        return cls(value, (sums - counts[:, None, None] * value) / counts.sum())

    @classmethod
    def covariance(cls, sums: Array) -> "Part":
        """About the overall mean, from sums of products of values that end in a 1."""
        counts = sums[:, -1, -1]
        first = sums[:, -1:, :-1]
        mean = first.sum(axis=0) / counts.sum()
        apart = first - counts[:, None, None] * mean
        about = sums[:, :-1, :-1] - first.mT * mean - mean.T * apart
        return cls.mean(about, counts)

    def mapped(self, matrix: Array) -> "Part":
        """The covariance of `matrix` times the readout."""
        return Part(matrix @ self.value @ matrix.T, matrix @ self.influence @ matrix.T)

    def __add__(self, other: "Part") -> "Part":
        return Part(self.value + other.value, self.influence + other.influence)

    def __sub__(self, other: "Part") -> "Part":
        return Part(self.value - other.value, self.influence - other.influence)

    def __mul__(self, factor: float) -> "Part":
        return Part(self.value * factor, self.influence * factor)


@dataclass(frozen=True)
class ShareEstimate:
    """A part's share of the rank, with what the blocks of time say of its error."""

    value: float
    half: float
    """Half of the 95 % interval of its scatter."""
    bias: float
    """What has been taken off it."""
    left: float
    """How much too high it may still be for want of independent steps; too low, if negative."""


def directions(total: Array, mean: Array, eps: float) -> Array:
    """The readout's whitener, (features, rank), if it has any rank to split."""
    if not np.isfinite(total).all():
        raise InputError("the readout holds NaN, infinity or values too large to square")
    white = whitener(total, mean, eps)
    if not white.size:
        raise InputError(
            "every feature is constant, so there is no rank to split; check the wiring and "
            "the choice of channels"
        )
    return white


class Shares:
    """Shares of one total covariance, in the directions that make its noise diagonal (eq. 14).

    `level` is the readout's mean, and `white` whitens the total. Fitting a mean and inverting a
    covariance bias a share. If either was done for each of several windows, not once, then
    `centring` or `inverting` are the waves that give the errors of one window.
    """

    def __init__(
        self,
        total: Part,
        noise: Part,
        level: Part,
        white: Array,
        *,
        centring: Array | None = None,
        inverting: Array | None = None,
    ) -> None:
        self.total, self.noise, self.level = total, noise, level
        self.centring, self.inverting = centring, inverting
        self.rank = white.shape[1]
        self.noisiness, turn = np.linalg.eigh(white.T @ noise.value @ white)
        """(rank,): 1 - gamma, before any correction."""
        self.whitener: Array = white @ turn
        self.inverse = self.whitener @ self.whitener.T
        self.colour = total.value @ self.whitener
        """(features, rank): from whitened directions back to features."""
        # Each direction's mean and variance are further witnesses of how long the circuit rings.
        means = level.influence[:, 0] @ self.whitener
        variances = self.diagonal(total.influence)
        self.noise_influence = self.influence(noise)
        self._corner = corner(means, variances, self.noise_influence)
        self.waves = slow_waves(len(means), self._corner)
        self._inverting = self.waves if inverting is None else inverting
        # A nearly noise-free direction's own bias cannot move C_ip, and on a record that is not
        # stationary, such as a swept sine, taking it off would distort a small C_i. It fades out.
        own = np.sqrt(abs(self.noisiness) / (abs(self.noisiness) + 0.01))
        self._counted = 1 - np.diag(1 - own)
        self._total_errors = self._errors(total)
        self.mean_errors = (self.waves if centring is None else centring) @ means * own
        """(dof, rank): independent samples of the error in the mean."""
        self._uncentred = 1 / (1 + (self.mean_errors**2).sum(axis=0))
        self.loads = np.einsum("kij,kij->i", self._total_errors, self._total_errors)
        """(rank,): the whitened total's mean square error, or directions per independent step."""
        if len(self.waves) == FEWEST_WAVES:
            self.loads *= 2  # The readout may be slower than the slowest waves can show.

    def changed(
        self,
        total: Part,
        noise: Part,
        level: Part,
        centring: Array | None,
        inverting: Array | None = None,
    ) -> "Shares":
        """The shares of other parts, within these directions, so that rounding adds none."""
        white = self.whitener @ directions(self.whiten(total.value), np.ones(self.rank), 1e-6)
        return Shares(total, noise, level, white, centring=centring, inverting=inverting)

    def averaged(self, m: float) -> "Shares | None":
        """The shares of a mean of m trials. None if chance leaves it a variance of 0 or less."""
        variances = 1 - self.noisiness * (1 - 1 / m)
        if variances.min() < 1e-9:
            return None
        total, white = self.total - self.noise * (1 - 1 / m), self.whitener / np.sqrt(variances)
        waves = {"centring": self.centring, "inverting": self.inverting}
        return Shares(total, self.noise * (1 / m), self.level, white, **waves)

    def influence(self, part: Part) -> Array:
        """(blocks,): the influence of each block on the part's share."""
        return dot(part.influence, self.inverse) - dot(self.total.influence, self.pull(part))

    def pull(self, part: Part) -> Array:
        """Sigma^+ P Sigma^+: minus the gradient of the part's share with respect to Sigma."""
        return self.whitener @ self.whiten(part.value) @ self.whitener.T

    def of(self, part: Part) -> ShareEstimate:
        """The part's share, less the bias of order 1/steps from centring and inverting Sigma."""
        white, errors = self.whiten(part.value), self._total_errors
        inverting = np.vdot(white @ errors - self._errors(part), errors)
        bias = float(inverting + np.diag(white) @ (1 - self._uncentred))
        # The higher orders grow with the load. This bounds them on systems with a known answer.
        load = float(self.loads.max())
        spare = 1 - load / HOPELESS_LOAD
        left = math.copysign(self.rank, bias)
        if spare > 0:
            left = bias * (4 * load / spare + 2 / len(self.waves))
        if part is self.noise:
            half = half_width(self.noise_influence, self.waves)
        else:
            influence = self.influence(part)
            slowest = min(self._corner, corner(influence))
            half = half_width(influence, slow_waves(len(influence), slowest))
        return ShareEstimate(float(np.trace(white)) - bias, half, bias, left)

    def corrected(self, *, evenly: bool = True) -> tuple[ShareEstimate, Array]:
        """C_i, and each direction's part of it.

        The correction for bias scales all parts alike. If not `evenly`, each direction takes its
        own correction for centring, which is large where it drifts.
        """
        share, parts = self.of(self.noise), self.noisiness * (1 if evenly else self._uncentred)
        # It assumes small errors. A lone spike could make it as large as C_i itself.
        plain = max(float(parts.sum()), 0.0)
        c_i = min(max(share.value, plain / 2), 2 * plain)
        return replace(share, value=c_i), parts * (c_i / plain if plain else 0.0)

    def diagonal(self, matrices: Array) -> Array:
        """(..., rank): the variance that each covariance gives each direction."""
        return np.asarray((matrices @ self.whitener * self.whitener).sum(axis=-2))

    def whiten(self, matrices: Array) -> Array:
        return self.whitener.T @ matrices @ self.whitener

    def _errors(self, part: Part) -> Array:
        """(dof, rank, rank): independent samples of the error in the whitened part."""
        errors = self.whiten(combine(self._inverting, part.influence))
        errors *= self._counted
        return errors


def dot(matrices: Array, weights: Array) -> Array:
    """The sum of each matrix's entries, with these weights."""
    return matrices.reshape(*matrices.shape[:-2], -1) @ weights.ravel()


def combine(weights: Array, blocks: Array) -> Array:
    """Weighted sums over the first axis of `blocks`, one for each row of `weights`."""
    return (weights @ blocks.reshape(len(blocks), -1)).reshape(len(weights), *blocks.shape[1:])


def corner(*evidence: Array) -> float:
    """Radians per block above which influences fall off, because neighbouring blocks agree.

    It is the lowest that any of the `evidence`, each (blocks,) or (blocks, series), shows.
    """
    blocks = len(evidence[0])
    # A weak, slow part hides under the noise of single blocks, and shows in groups of them.
    least = max(blocks // 128, 1)
    widths = [least * width for width in (1, 2, 4) if width == 1 or blocks >= 16 * width]
    return min(_corner(series, width) for series in evidence for width in widths)


def slow_waves(blocks: int, corner: float) -> Array:
    """Weights (dof, blocks) that turn influences of neighbouring blocks into independent errors.

    The squares of `waves @ influence` add up to the variance of the estimate. Blocks that are
    shorter than the circuit rings are correlated, but cosines across them that are slower than the
    `corner` are not.
    """
    wanted = round(blocks * min(corner / 2 / math.pi, 0.35))
    dof = min(max(wanted, FEWEST_WAVES), MOST_WAVES, blocks - 1)
    speeds = np.arange(1, dof + 1) * np.pi / blocks
    power = float(np.mean(1 / (1 + (speeds / corner) ** 2)))
    return _cosines(blocks)[:dof] * math.sqrt(2 / dof / max(power, 0.5))


@lru_cache(maxsize=8)
def _cosines(blocks: int) -> Array:
    speeds = np.arange(1, MOST_WAVES + 1) * np.pi / blocks
    return np.cos(np.outer(speeds, np.arange(blocks) + 0.5))


def _corner(series: Array, width: int) -> float:
    """Radians per block at which the spectrum halves, by an autoregression of groups of blocks."""
    count = len(series) // width
    groups = series[: count * width].reshape(count, width, -1).sum(axis=1)
    # Groups that were each centred sum to nothing but rounding.
    if (power := np.vdot(groups, groups)) <= 1e-12 * np.vdot(series, series):
        return math.inf
    agreement = float(np.vdot(groups[1:], groups[:-1]) / power)
    # Centring lowers it, and groups are few enough to raise it by chance.
    agreement += (1 + 3 * agreement) / count - (width > 1) / math.sqrt(groups.size)
    agreement = min(agreement, 0.99)
    return (1 - agreement) / math.sqrt(agreement) / width if agreement > 0 else math.inf


def student(dof: float) -> float:
    """Standard errors in half of a 95 % interval."""
    return float(special.stdtrit(dof, 0.975))


def half_width(influence: Array, waves: Array | None = None) -> float:
    """Half of the 95 % interval, from the influences of consecutive blocks of time."""
    errors = (slow_waves(len(influence), corner(influence)) if waves is None else waves) @ influence
    # A few slow waves can be small by luck, and a stopping rule would stop just then. Independent
    # blocks are the least that can be assumed.
    least = student(len(influence) - 1) * math.sqrt(influence @ influence)
    return max(student(len(errors)) * math.sqrt(errors @ errors), least)


def excess_error(between: Array, within: Array, dof: int) -> float:
    """The standard error that whole trials add to that of time blocks; 0 unless it stands out.

    `between` holds the influence of each group of trials, of which `dof` are free. Groups also
    differ by plain noise, which the blocks have counted already: `within` holds its errors.
    """
    total, plain = float(np.vdot(between, between)), float(np.vdot(within, within))
    if not dof or total <= plain * special.fdtri(dof, within.size, STANDS_OUT):
        return 0.0
    return math.sqrt((total - plain) * between.size / dof)


def long_side(contrasts: int) -> float:
    """Standard errors in the long arm of a mean square's interval.

    A few trials may by chance be far more alike than most. At worst they differ in one way only,
    and the mean square is a chi-square.
    """
    return math.sqrt(contrasts / 2) * float(contrasts / special.chdtri(contrasts, 0.975) - 1)


def skewed(value: float, rank: int, half: float, near: float = 0.0, far: float = 0.0) -> Arms:
    """The arms of a share's interval, joined on the scale of its log odds.

    `half` is a symmetric error. `near` and `far` are the arms of a mean square's error.
    """
    below = math.hypot(half, near)
    # Noise can carry an estimate past the rank, so that bound is a soft one.
    room = max(rank - value, 0) + 2 * below
    if value <= 0 or room == 0:
        return half, half
    slope = 1 / value + 1 / room
    up = math.hypot(slope * half, math.log1p(slope * max(near, far)))
    odds = math.log(value / room)
    low, high = ((value + room) * special.expit(odds + step) for step in (-slope * below, up))
    return max(value - float(low), 0.0), max(float(high) - value, 0.0)


def within_rank(value: float, low: float, high: float, rank: int) -> Interval:
    """The interval cut to 0 ... rank, where a share must lie, but never short of its estimate."""
    return min(max(low, 0.0), value, float(rank)), max(min(high, float(rank)), value, 0.0)


def decimals(interval: Interval) -> int:
    """The decimal places that show two digits of an interval's half-width."""
    low, high = interval
    return min(max(1 - math.floor(math.log10(max((high - low) / 2, 1e-300))), 2), 9)


def quote(value: float, interval: Interval) -> str:
    """Such as "1.229 [1.196, 1.263]"."""
    (low, high), places = interval, decimals(interval)
    return f"{value:z.{places}f} [{low:z.{places}f}, {high:z.{places}f}]"
