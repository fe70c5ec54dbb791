"""What differs between whole repeats of an input: offset, gain, phase or the level of the noise.

It is noise, and counts in C_i. But blocks of time do not show its error, which few trials measure
poorly, and it upsets the usual subtraction of N/K from the trial mean.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from innocap.capacity.arrays import Array
from innocap.capacity.difference import ByTrial
from innocap.capacity.drift import SLACK, SplitFit
from innocap.capacity.intervals import (
    STANDS_OUT,
    Arms,
    Part,
    combine,
    dot,
    excess_error,
    long_side,
    skewed,
    student,
)
from innocap.capacity.table import FOLDS

TRIALS_DIFFER = 0.95
"""The test's quantile. It is lax, since two trials may by chance be nearly alike."""
PROBES = 8
"""Mixtures of the mean's directions that a wide readout's contrasts are regressed on."""
TAILS = (0.04, 0.01)
"""Of a chi-square's 95 % interval. Unequal tails make it shorter."""


@dataclass(frozen=True)
class Differences:
    """The noise that each trial's own offset, gain and phase explain.

    It is what a regression of each contrast on a constant and the trial mean finds.
    """

    power: Array
    """(rank,): its part of each direction's variance."""
    fits: Array
    """(contrasts, rank, regressors): what it is in each contrast, or in each fold of them."""

    @classmethod
    def find(cls, fit: SplitFit, waves: Array) -> "Differences | None":
        """None, unless they stand out from the errors that `waves` give."""
        table, shares = fit.table, fit.shares
        spread = np.sqrt(np.maximum(1 - (1 - table.mean_leak) * shares.noisiness, 1e-6))
        probes = min(shares.rank, PROBES)
        mixing = np.arange(shares.rank)[:, None] % probes == np.arange(probes)
        regressors = np.zeros((len(fit.mean) + 1, 1 + probes))
        regressors[:-1, 1:] = shares.whitener / spread @ mixing
        regressors[-1] = 1, *(-shares.level.value[0] @ regressors[:-1, 1:])
        regressors *= math.sqrt(fit.inputs.count / table.steps.sum() / table.count.sum())
        products = table.cross.reshape(-1, len(regressors)) @ regressors
        products = products.reshape(*table.cross.shape[:3], -1)
        fits, errors = (
            (shares.whitener.T @ sums).reshape(-1, shares.rank, 1 + probes)
            for sums in (fit.inputs.sums(products), combine(waves, products))
        )
        power, chance = (fits**2).sum(axis=0), (errors**2).sum(axis=0) + 1e-300
        alone = special.fdtri(len(fits), len(errors), 1 - (1 - STANDS_OUT) / power.size)
        clear = np.where(power > max(alone, 2 * SLACK) * chance, power - chance, 0)
        # Together, offsets and gains are still kept apart, since either swells the other's errors.
        joint, usual = (np.add.reduceat(each, [0, 1], axis=1) for each in (power, chance))
        # Satterthwaite's count of the terms, for some regressors may be slower than others.
        terms = 4 * shares.rank**2 / (shares.rank + ((chance[:, 1:] / usual[:, 1:]) ** 2).sum())
        limit = special.fdtri(terms * len(fits), terms * len(errors), TRIALS_DIFFER)
        if not (clear.any() or np.mean(joint / usual) > max(limit, SLACK)):
            return None
        excess = np.maximum(np.maximum(joint - usual, 0).sum(axis=1), clear.sum(axis=1))
        return cls(np.minimum(excess, np.maximum(shares.noisiness, 0)), fits)

    def arms(self, gamma: Array, contrasts: int) -> Arms:
        """Of C_i, since `power` is known only as well as a chi-square of few trials."""
        flat = (np.sqrt(gamma)[:, None] * self.fits).reshape(len(self.fits), -1)
        alike = flat @ flat.T if len(flat) < flat.shape[1] else flat.T @ flat
        if not (size := np.vdot(alike, alike)):
            return 0.0, 0.0
        # Trials that differ in several independent ways give more degrees of freedom.
        dof = contrasts * np.trace(alike) ** 2 / size
        least, most = (dof / special.chdtri(dof, p) for p in (TAILS[1], 1 - TAILS[0]))
        # If the differences are no ramp, S is also short by what `offsets_restored` holds back.
        short = self.power / ((contrasts + 1) * (contrasts + 2))
        rest = np.maximum(1 - gamma + (least - 1) * self.power, 0)
        highest = (gamma + short) / (gamma + short + rest + 1e-300)
        lowest = gamma / (1 + (most - 1) * self.power)
        return float(np.sum(highest - gamma)), float(np.sum(gamma - lowest))


def inner_waves(fit: SplitFit) -> Array:
    """Waves whose errors hold nothing of what differs between whole trials or inputs."""
    waves = fit.shares.waves
    return waves if fit.inputs.count == 1 else fit.inputs.within(len(waves))


def offsets_restored(fit: SplitFit, inputs: int) -> SplitFit:
    """The fit, with the part of the trials' offsets O that was taken from S twice put back.

    Centring takes O/K out of the trial mean, and so does subtracting N/K. Only O/(K + 1) goes
    back: if the offsets are a steady ramp, the rest is the piece of it that every trial repeats.
    """
    table, shares = fit.table, fit.shares
    centred = (fit.inputs.count if fit.is_centred else 1) / inputs
    back = Part.mean(table.offsets, table.count.sum(axis=1))
    back *= centred * table.mean_leak / (1 + table.mean_leak)
    # The correction for centring already puts back what slow noise shows inside the trials.
    wanted = np.maximum(shares.diagonal(back.value), 1e-300)
    scale = np.sqrt(np.maximum(1 - (shares.mean_errors**2).sum(axis=0) / wanted, 0))
    shrink = shares.colour * scale @ shares.whitener.T
    total = shares.total + back.mapped(shrink)
    rest = shares.noise, shares.level, shares.centring, shares.inverting
    return replace(fit, shares=shares.changed(total, *rest))


def trial_arms(
    fit: SplitFit, waves: Array, differences: Differences | None, noisiness: Array, contrasts: int
) -> tuple[Arms, ByTrial]:
    """The arms of C_i's interval, which are 0 unless whole trials differ, and what they rest on."""
    table, shares = fit.table, fit.shares
    steps, count = table.steps.sum(), table.count.sum()
    gamma = np.maximum(1 - noisiness, 0)
    # Differences of any kind enter N squared,
    squares = dot(table.noise, shares.whitener * gamma @ shares.whitener.T)
    cells = (squares - table.count * squares.sum() / count) / count
    groups = fit.inputs.sums(cells)
    if fit.inputs.count == 1:
        cells -= cells.mean(axis=1, keepdims=True)
    error = excess_error(groups, waves @ cells, groups.size - 1)
    # and the mean of the trials' gains enters S, multiplied by the signal.
    signal = np.minimum(gamma / np.maximum(1 - (1 - table.mean_leak) * noisiness, 1e-12), 1)
    pull = shares.whitener * (noisiness * signal) @ shares.whitener.T
    linear = dot(table.cross, np.column_stack([pull, -pull @ shares.level.value[0]]))
    linear *= 2 * math.sqrt(table.leak.sum() / count) / steps
    folds = fit.inputs.sums(linear)
    in_signal = excess_error(folds, waves @ linear, folds.size) * student(folds.size)
    by_trial = ByTrial(groups.ravel(), folds.ravel())
    if not (error or in_signal or differences):
        return (0.0, 0.0), by_trial

    in_time = waves @ shares.noise_influence
    half = math.hypot(student(len(in_time)) * math.sqrt(in_time @ in_time), in_signal)
    near = error * student(max(groups.size - 1, 1))
    far = error * long_side(contrasts) if fit.inputs.count == 1 else near
    below, above = skewed(float(noisiness.sum()), shares.rank, half, near, far)
    # The scatter of a few groups says little. Their size, as the regression finds it, says more.
    if differences and (table.count.shape[1] <= FOLDS or fit.inputs.count > 1):
        least, most = differences.arms(gamma, contrasts)
        below, above = max(below, math.hypot(half, least)), max(above, math.hypot(half, most))
    return (below, above), by_trial
