"""The share Tr(P Sigma^+) that a part P of the covariance takes of the rank (eq. 12)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from innocap.capacity.arrays import Array, whitener
from innocap.capacity.intervals import FEWEST_WAVES, corner, half_width, slow_waves
from innocap.errors import InputError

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
class Share:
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

    def influence(self, part: Part) -> Array:
        """(blocks,): the influence of each block on the part's share."""
        return dot(part.influence, self.inverse) - dot(self.total.influence, self.pull(part))

    def pull(self, part: Part) -> Array:
        """Sigma^+ P Sigma^+: minus the gradient of the part's share with respect to Sigma."""
        return self.whitener @ self.whiten(part.value) @ self.whitener.T

    def of(self, part: Part) -> Share:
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
        return Share(float(np.trace(white)) - bias, half, bias, left)

    def corrected(self, *, evenly: bool = True) -> tuple[Share, Array]:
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
