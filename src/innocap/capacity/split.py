"""The split of the readout's rank into input capacity and innovation capacity (eq. 1, 12)."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from innocap.capacity.arrays import (
    Array,
    Samples,
    as_readout,
    as_trials,
    require_finite,
    require_size,
    trimmed,
)
from innocap.capacity.difference import Quantity
from innocap.capacity.drift import SplitFit
from innocap.capacity.error_parts import Errors
from innocap.capacity.intervals import (
    Arms,
    Interval,
    ShareEstimate,
    Shares,
    half_width,
    quote,
    skewed,
    student,
    within_rank,
)
from innocap.capacity.moments import Moments, one_blas_thread
from innocap.capacity.repeats import Differences, inner_waves, offsets_restored, trial_arms
from innocap.errors import InputError

LARGE_OFFSETS = 0.25
"""The share of a direction's noise from which trials' offsets count, though no test shows them."""
EASY_LOAD, AIMED_LOAD = 0.2, 0.15
"""Directions per independent step up to which the bias correction holds, and to aim at."""
HIDDEN_LOAD = 0.75
"""The part of a very heavy load that whitening hides, as measured on known systems."""
FORETOLD_LOAD = 0.03
"""The most load that a direction may gain in a mean of more trials than were taken."""


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """The rank of a readout, split into C_ip and C_i. Chance may take C_ip a little below 0."""

    c_i: float
    c_i_interval: Interval
    """95 %."""
    gamma: Array
    """(rank,): the predictable fraction of each direction (eq. 14), largest first."""
    signal: Array
    """S, (features, features): the covariance that the input explains, in the readout's units."""
    noise: Array
    """N: the covariance of what differs from trial to trial."""
    mean: Array
    """(features,): the readout's mean."""
    whitener: Array
    """W, (features, rank), with W.T @ (S + N) @ W = I and W.T @ S @ W = diag(gamma)."""
    inputs: int
    trials: int
    """Of all inputs together."""
    _errors: Errors
    steps_needed: int | None = None
    """If there are too few independent steps for the rank: how many steps, over all inputs."""
    drift: float = 0.0
    """What changes between inputs would have added to C_ip, had they been taken for signal."""
    left_out: str = ""
    """Which steps `trim` left out."""
    mean_of: float = 1
    """The number of trials whose mean this is the split of; see `averaged`."""

    @property
    def rank(self) -> int:
        return len(self.gamma)

    @property
    def c_ip(self) -> float:
        return self.rank - self.c_i

    @property
    def c_ip_interval(self) -> Interval:
        low, high = self.c_i_interval
        return self.rank - high, self.rank - low

    @property
    def half_width(self) -> float:
        low, high = self.c_i_interval
        return (high - low) / 2

    @property
    def S(self) -> Array:
        return self.signal

    @property
    def N(self) -> Array:
        return self.noise

    def _quantity(self) -> Quantity:
        """C_ip, as a comparison takes it."""
        errors = self._errors
        influence, waves = -errors.shares.noise_influence, errors.shares.waves
        in_time = half_width(influence, waves), len(waves), influence, errors.edges
        return Quantity(self.c_ip, *in_time, errors.trials[::-1], -errors.left, errors.by_trial)

    def share(self, covariance: Array) -> float:
        """Tr(covariance Sigma^+): how much of the rank a part of the covariance takes."""
        return float(np.vdot(self.whitener, covariance @ self.whitener))

    def eigentasks(self, x: ArrayLike, keep: int | None = None) -> Array:
        """Any readout, (..., features), in the `keep` most reproducible directions: (..., keep).

        This is (x - mean) @ whitener. The new features are uncorrelated and of variance 1, and
        the input explains `gamma` of each. By default all are kept, the most reproducible first.
        """
        whole = isinstance(keep, Integral) and not isinstance(keep, bool)
        if keep is not None and not (whole and 1 <= keep <= self.rank):
            raise InputError(
                f"keep is {keep!r}; give a whole number from 1 to the rank, {self.rank}"
            )
        return np.asarray((as_readout(x, len(self.mean)) - self.mean) @ self.whitener[:, :keep])

    def averaged(self, m: float) -> "Split":
        """The split of the mean of m trials, which has the same S and the noise N/m.

        m may exceed the trials taken of each input, or be infinite, only if these resolve every
        direction that so much averaging would bring out. Otherwise it is refused.
        """
        m = averaged_count(m)
        if m == 1 or self.mean_of == math.inf:
            return self
        errors, taken = self._errors, self.trials // self.inputs
        shares = errors.shares.averaged(m)
        strain = self._strain(shares) if shares and m * self.mean_of > taken else 0.0
        if not shares or strain > 1:
            raise InputError(
                f"{taken:,} trials of each input cannot foretell the mean of {m * self.mean_of:g}: "
                "it would bring out directions too faint for them to resolve. Average fewer, or "
                "record more trials or steps"
            )
        slack = errors.slack
        if slack is not None:
            slack = slack / (1 + (m - 1) * np.maximum(1 - errors.shares.noisiness, 1e-300))
        share, noisiness = _corrected(shares, slack)
        # What whole trials add to the interval grows as the error of its blocks does.
        scale = share.half / (errors.shares.corrected()[0].half + 1e-300)
        in_time = skewed(float(noisiness.sum()), self.rank, share.half)
        below, above = np.hypot(in_time, scale * np.array(errors.trials))
        # S may be short by the part of the offsets that `offsets_restored` holds back.
        short = errors.offsets * self.mean_of / (taken * (taken + 1))
        below += np.vdot(shares.pull(shares.noise), short) * (1 - 1 / m)
        counts = self.inputs, self.trials, errors.steps
        split = assembled(shares, share, noisiness, (below, above), self.mean, *counts)
        own = replace(split._errors, slack=slack, offsets=errors.offsets / m, edges=errors.edges)
        split = replace(split, _errors=own, left_out=self.left_out, mean_of=m * self.mean_of)
        # A record that only just resolves its faintest direction has probably flattered it.
        low, high = split.c_i_interval
        high += strain * (high - split.c_i)
        return replace(split, c_i_interval=within_rank(split.c_i, low, high, self.rank))

    def _strain(self, averaged: Shares) -> float:
        """Of a mean of more trials than were taken: over 1 unless they resolve every direction."""
        measured = self._errors.shares.averaged(self.trials // self.inputs / self.mean_of)
        # Loads do not show what a few trials that differ have in common by chance.
        if not measured or (any(self._errors.trials) and self.gamma_interval.min() <= 0):
            return math.inf
        return max(float((averaged.loads - measured.loads).max()) / FORETOLD_LOAD, 0.0)

    @cached_property
    def gamma_interval(self) -> Array:
        """(rank, 2): the 95 % interval of each gamma.

        Sorting spreads estimates apart, since each direction is fitted to its own errors. So an
        interval also reaches back to the gamma that the direction would show on new data.
        """
        white, noisiness = self.whitener, 1 - self.gamma
        total, noise = (white.T @ each @ white for each in (self._errors.total, self._errors.noise))
        variance = ((noise - noisiness[:, None] * total) ** 2).sum(axis=0)
        # By perturbation theory each pair of directions is pushed apart by variance / gap.
        gaps = self.gamma[:, None] - self.gamma
        # Within a crowd of directions that cannot be told apart, small gaps are only chance.
        crowd = (gaps**2 < 16 * self.rank * variance).sum(axis=1, keepdims=True)
        blur = variance * (1 + crowd / 16)
        pushed = (variance * gaps / (gaps**2 + blur + 1e-300)).sum(axis=1)
        halves = student(len(total)) * np.sqrt(np.diag(variance))
        # What whole trials and slow features add is shared out as a change of the noise would be.
        moved = np.clip(self.gamma * noisiness, 0, None)
        scales = moved / max(float(np.linalg.norm(moved)), 1e-300)
        ends = []
        for gamma, push, half, scale in zip(self.gamma, pushed, halves, scales, strict=True):
            below, above = self._errors.arms(half, scale)
            # One push back is the best guess and two is new data. Three allows for the blur.
            centres = gamma - push, gamma - 3 * push
            ends.append(within_rank(gamma, min(centres) - below, max(centres) + above, 1))
        return np.array(ends)

    def __repr__(self) -> str:
        notes = [f"rank {self.rank}"]
        if self.mean_of > 1:
            taken = self.trials // self.inputs
            beyond = f", foretold from {taken:,}" if self.mean_of > taken else ""
            notes.append(f"the mean of {self.mean_of:g} trials{beyond}")
        if self.drift > self.half_width:
            notes.append(f"drift that would add {self.drift:.2g} to C_ip left out")
        if self.steps_needed:
            notes.append(f"too few independent steps: record {self.steps_needed:,} or more")
        if self.left_out:
            notes.append(self.left_out)
        return (
            f"Split(C_ip = {quote(self.c_ip, self.c_ip_interval)}, "
            f"C_i = {quote(self.c_i, self.c_i_interval)}, {', '.join(notes)})"
        )


def estimate(x: ArrayLike, *, trim: bool = False) -> Split:
    """Split the rank of a readout into C_ip and C_i, with 95 % intervals (eq. 8, 9, 12).

    x is (trials, steps, features), where every trial played the same input, or (inputs, trials,
    steps, features) with the inputs in the order taken. A DataArray may have the dimensions input,
    trial, step and feature in any order. Units and offsets do not matter. A complex feature counts
    as I and Q. With `trim`, steps that any trial lacks are left out of every trial.
    """
    if not trim:
        return means_and_split(as_trials(x), keep_means=False)[1]
    whole = trimmed(as_trials(x, ragged=True))
    return replace(estimate(whole.x), left_out=whole.left_out)


def means_and_split(x: Samples, keep_means: bool = True) -> tuple[list[Array], Split]:
    """Each input's trial mean, and the split, from one pass over what `as_trials` gives."""
    inputs, trials, steps, features = x.shape
    _require_repeats(trials - 1)
    require_size(inputs * steps, features)
    with np.errstate(invalid="ignore", over="ignore"):
        moments = Moments(x[0, 0])
        with one_blas_thread():
            means = [mean for mean in moments.add_all(x) if keep_means]
        if not np.isfinite(moments.table.means).all():
            require_finite(x)
        return means, split_of(moments)


def split_of(moments: Moments) -> Split:
    """The split of all that `moments` holds so far. Its cost does not grow with the data."""
    _require_repeats(moments.contrasts)
    require_size(int(moments.table.steps.sum()), len(moments.origin))
    fit = pooled = SplitFit.of(moments)
    if fit.levels_differ():
        fit = fit.centred()
    split = _split(fit, moments)
    if windows := fit.turning():
        aligned = fit.centred().aligned(windows)
        local, own = _split(aligned, moments), aligned.shares.corrected()[0]
        # Short windows lower C_ip by themselves, so the drop must be more than they can explain.
        if split.c_ip - local.c_ip > min(abs(own.left), abs(own.bias)) + own.half / 3:
            split = local
    if not split._errors.centred:
        return split
    as_recorded = pooled.shares.rank - pooled.shares.corrected()[0].value
    return replace(split, drift=max(as_recorded - split.c_ip, 0.0))


def _split(fit: SplitFit, moments: Moments) -> Split:
    """The split of a fit, with the differences between whole trials taken into account."""
    waves, offsets = inner_waves(fit), fit.table.offsets.sum(axis=0) / fit.table.count.sum()
    steps = int(fit.table.steps.sum())
    differences = Differences.find(fit, waves)
    large = fit.shares.diagonal(offsets) > LARGE_OFFSETS * fit.shares.noisiness + 1e-12
    if differences or fit.is_centred or large.any():
        fit = offsets_restored(fit, moments.inputs)
        differences = Differences.find(fit, waves)
        slack = np.maximum(fit.shares.diagonal(offsets), differences.power if differences else 0)
        slack[slack < 2 * math.sqrt(fit.shares.rank / steps)] = 0  # Chance makes such gammas too.
    else:
        offsets, slack = np.zeros_like(offsets), None
    share, noisiness = _corrected(fit.shares, slack)
    arms, by_trial = trial_arms(fit, waves, differences, noisiness, moments.contrasts)
    counts = moments.inputs, moments.trials, steps
    split = assembled(fit.shares, share, noisiness, arms, fit.mean, *counts)
    errors = replace(
        split._errors,
        offsets=offsets,
        edges=np.r_[0, fit.table.steps.cumsum()],
        by_trial=by_trial,
        slack=slack,
        centred=fit.is_centred,
        aligned=fit.shares.inverting is not None,
    )
    return replace(split, _errors=errors)


def _corrected(shares: Shares, slack: Array | None) -> tuple[ShareEstimate, Array]:
    """C_i, and each direction's part of it. `slack` is as in `Errors`."""
    share, noisiness = shares.corrected(evenly=slack is None)
    if slack is not None:
        # Where trials differ and nothing repeats, taking off N/K leaves less than nothing.
        noisiness -= np.clip(noisiness - 1, 0, slack)
    return share, noisiness


def assembled(
    shares: Shares,
    share: ShareEstimate,
    noisiness: Array,
    trial_arms: Arms,
    mean: Array,
    inputs: int,
    trials: int,
    steps: int,
) -> Split:
    """A Split whose S, N, gamma and C_i agree exactly, from each direction's part of C_i."""
    c_i, rank = float(noisiness.sum()), shares.rank
    noise = shares.noise.value + shares.colour * (noisiness - shares.noisiness) @ shares.colour.T
    in_time = skewed(c_i, rank, share.half)
    below, above = map(max, in_time, trial_arms)
    errors = Errors(
        shares=shares,
        steps=steps,
        trials=(math.sqrt(below**2 - in_time[0] ** 2), math.sqrt(above**2 - in_time[1] ** 2)),
        left=share.left,
        offsets=np.zeros_like(noise),
        edges=np.linspace(0, steps / inputs, len(shares.noise_influence) + 1),
    )
    low, high = c_i - below - max(share.left, 0), c_i + above - min(share.left, 0)
    order = np.argsort(noisiness, kind="stable")
    # Each direction takes the sign of the feature that it is most correlated with.
    likeness = shares.colour / np.sqrt(abs(np.diag(shares.total.value)) + 1e-300)[:, None]
    signs = np.sign(likeness[abs(likeness).argmax(axis=0), range(rank)])
    return Split(
        c_i=c_i,
        c_i_interval=within_rank(c_i, low, high, rank),
        gamma=1 - noisiness[order],
        signal=shares.total.value - noise,
        noise=noise,
        mean=mean,
        whitener=(shares.whitener * signs)[:, order],
        inputs=inputs,
        trials=trials,
        _errors=errors,
        steps_needed=_steps_needed(shares, share, steps),
    )


def _steps_needed(shares: Shares, share: ShareEstimate, steps: int) -> int | None:
    # A direction or two that drift, or hold a spike, are not mended by more steps.
    if (shares.loads > EASY_LOAD).sum() <= 2 or abs(share.left) <= share.half:
        return None
    seen = shares.loads.max()
    load = seen / (1 - HIDDEN_LOAD * min(seen, 1))
    return int(float(f"{steps * load / AIMED_LOAD:.2g}"))


def averaged_count(m: float) -> float:
    """The number of trials to average, as a user gave it: whole, or infinite."""
    if isinstance(m, bool) or not isinstance(m, Real) or not m >= 1 or m % 1 > 0:
        raise InputError(f"m is {m!r}; give the whole number of trials to average, 1 or more")
    return float(m) if m < 1e300 else math.inf


def _require_repeats(contrasts: int) -> None:
    if contrasts < 1:
        raise InputError(
            "one trial cannot be split into C_ip and C_i: that takes 2 or more trials of the same "
            "input. Record more, or use task_capacities, which works on one"
        )
