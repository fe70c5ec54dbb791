"""How repeats differ from each other: by drift, timing or dropouts, too much or too little."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from innocap.analysis.findings.sample import (
    LEAST_CAPACITY,
    LEAST_STEPS,
    SIGNIFICANT,
    Finding,
    Sample,
    agreement,
    exceeds_zero,
    in_blocks,
    least_effect,
    power,
    unexplained,
)
from innocap.analysis.trials import Groups, Trials
from innocap.capacity.arrays import Array
from innocap.capacity.intervals import Interval, student
from innocap.capacity.split import Split
from innocap.errors import option

STEPS_PER_REGRESSOR = 100
MOST_REGRESSORS = 24
MOST_DIRECTIONS = 6
MOST_LAGS = 8
NAMED = 3
STRETCH = 12
"""Steps in which a dropout is looked for."""
_STEADY_BENCH = (
    "let the bench warm up until repeats agree, steady its temperature and cabling, and measure "
    "again; in a sweep set interleave = true"
)
_FRESH_NOISE = "give every trial fresh noise, and see that no record is read or imported twice"


@dataclass(frozen=True)
class Drift:
    """Figures of the trials that were examined, each (trials,), in the order taken."""

    rows: NDArray[np.intp]
    time: Array
    """Unix seconds; NaN where unknown."""
    gain: Array
    """Against the mean of the trial's repeats."""
    noise: Array
    """The trial's own C_i: its distance from that mean."""

    @classmethod
    def of(cls, trials: Trials, sample: Sample) -> "Drift":
        rows, mean = np.ravel(sample.rows), sample.swing
        along = np.einsum("gktr,gtr->gk", sample.x, mean)
        gain = along / np.maximum(along.mean(axis=1, keepdims=True), np.finfo(float).tiny)
        noise = np.square(sample.residuals).sum(axis=(2, 3)) / mean.shape[1]
        time = np.array([trials.records[row].time for row in rows])
        order = rows.argsort()
        return cls(rows[order], time[order], gain.ravel()[order], noise.ravel()[order])


class DriftFit:
    """Drift is what a trend over the repeats explains, or a small filter of their mean.

    The filter takes in each trial's gain, offset, phase and delay, and works on two trials. The
    trend needs three, and takes in any steady change, however the circuit responds to it.
    """

    def __init__(self, sample: Sample) -> None:
        groups, self.repeats, steps, _ = sample.x.shape
        residuals = sample.residuals
        self.noise = sample.noise
        self.filtered = self.trending = False
        """Whether each of the two explains more than chance would."""
        kept = 1.0
        if steps >= LEAST_STEPS:
            basis = _filter_basis(sample.mean)
            columns = np.moveaxis(residuals, 1, 2).reshape(groups, steps, -1)
            self.filtered = agreement(basis, columns)[1] > SIGNIFICANT
            residuals = residuals - basis[:, None] @ (basis[:, None].mT @ residuals)
            kept *= 1 - float(np.vdot(basis, basis)) / (groups * steps)
        if self.repeats > 2:
            line = np.arange(self.repeats) - (self.repeats - 1) / 2
            line /= np.linalg.norm(line)
            trend = np.einsum("k,gktr->gtr", line, residuals)
            residuals = residuals - line[:, None, None] * trend[:, None]
            kept *= (self.repeats - 2) / (self.repeats - 1)
            rest = np.square(residuals).sum(axis=1) / (self.repeats - 2)
            excess = in_blocks(trend**2 - rest).sum(axis=(0, 2, 3))
            self.trending = exceeds_zero(excess)
        self._blocks = in_blocks(np.square(residuals).mean(axis=(0, 1))).mean(axis=1) / kept
        self._signal = in_blocks(np.square(sample.swing).mean(axis=0)).mean(axis=1)
        self.steady: Array = np.square(residuals).mean(axis=(0, 1, 2)) / kept
        """(rank,): as `noise`, without the drift."""

    def c_i(self, split: Split, crossed: bool) -> tuple[float, Interval]:
        """The split's C_i, had there been no drift, and its interval."""
        noise, part = 1 - split.gamma, self.noise - self.steady
        if not crossed:
            # The sample then estimates the split's noise. Drift may be nearly all of that, so it
            # is carried over as a fraction.
            part *= np.divide(noise, self.noise, out=np.zeros_like(noise), where=self.noise > 0)
        # The split took drift for noise, and so took a share 1/K of it off the signal as well.
        signal = np.maximum(split.gamma, 0) * (1 + part / self.repeats)
        steady = np.maximum(noise - part, np.finfo(float).tiny)
        total = signal + steady
        shares = steady / total
        # Chance takes some noise past 1, and cutting that back is not taking out drift.
        value = split.c_i - max(float(np.sum(np.minimum(noise, 1) - shares)), 0.0)
        # Each share is a ratio of noise to variance, and both scatter between blocks of time.
        variance = self._signal + self._blocks * (1 - 1 / self.repeats)
        blocks = ((self._blocks - shares * variance) / variance.mean(axis=0)).sum(axis=1)
        half = student(len(blocks) - 1) * float(blocks.std(ddof=1)) / len(blocks) ** 0.5
        if crossed:  # The injected noise is not among what its repeats show.
            half = math.hypot(half, split.half_width)
        # What a first-order fit leaves of the drift can only raise the value.
        left = (split.c_i - value) ** 2 / split.rank
        return value, (max(value - half - left, 0.0), value + half)


def drift(c_i: float, steady: float) -> Iterator[Finding]:
    # Half the usual effect: over the whole run, drift has gone further than between repeats.
    if c_i - steady > least_effect(c_i / 2):
        yield Finding(
            "drift",
            "the response drifts between trials (gain, offset, tuning or timing), which "
            f"adds {c_i - steady:.2g} to C_i: it is {c_i:.3g}, and {steady:.3g} without drift",
            c_i - steady,
            _STEADY_BENCH,
        )


def drift_between_inputs(split: Split) -> Iterator[Finding]:
    if split.drift > max(split.half_width, LEAST_CAPACITY):
        yield Finding(
            "drift",
            "the bench changes between inputs; that is kept out of C_ip, to which it would have "
            f"added {split.drift:.2g}",
            split.drift,
            _STEADY_BENCH,
        )


def jitter(sample: Sample, ring_downs: float) -> Iterator[Finding]:
    """What a delay of each trial explains. The delay may wander along the trial, as a parabola."""
    slope = np.asarray(np.gradient(sample.mean, axis=1))
    shapes = np.polynomial.legendre.legvander(np.linspace(-1, 1, slope.shape[1]), 2)
    along = np.einsum("gktr,gtr->gkt", sample.residuals, slope) @ shapes
    gram = shapes.T @ (np.square(slope).sum(axis=2)[..., None] * shapes)
    delays = along @ np.linalg.pinv(gram)
    size = float(np.vdot(along, delays)) / sample.x[..., 0].size
    # A fit of three values explains about 1.5 / ring_downs of any noise.
    if size > max(LEAST_CAPACITY, sample.noise.sum() * (0.05 + 12 / ring_downs)):
        fixed, _, _ = np.square(delays).mean(axis=(0, 1))
        moving = np.square(delays[..., 1:] @ shapes[:, 1:].T).mean()
        cause = (
            "their clocks run at different rates" if 8 * moving > fixed else "the trigger jitters"
        )
        yield Finding(
            "timing",
            f"repeats are shifted against each other by about {math.sqrt(fixed + moving):.2g} "
            f"steps, as when {cause}, which adds {size:.2g} or more to C_i",
            size,
            "lock the digitiser's clock to the generator's, or record the drive on a second "
            f"channel and import with {option('reference')}; sample sharp edges faster, or "
            "low-pass them",
        )


def dropouts(trials: Trials, sample: Sample) -> Iterator[Finding]:
    """Stretches in which a trial lies flat while its repeats respond."""
    groups, repeats, steps, rank = sample.x.shape
    if steps < LEAST_STEPS:
        return
    x = sample.x[:, :, : steps // STRETCH * STRETCH].reshape(groups, repeats, -1, STRETCH, rank)
    x = (x - x.mean(axis=3, keepdims=True)).swapaxes(1, 2)
    x = x.reshape(groups, -1, repeats, STRETCH * rank)
    # Each is (groups, stretches, ...): a trial's variance, and then a pair's covariance.
    own, (a, b) = np.square(x).sum(axis=3) / STRETCH, np.triu_indices(repeats, 1)
    shared = (x @ x.mT)[..., a, b] / STRETCH
    apart = (own[..., a] + own[..., b]) / 2 - shared
    least_noise = np.median(np.quantile(apart, 0.15, axis=2, method="lower"))
    response = np.minimum(own.max(axis=2), np.median(shared.max(axis=2)))[..., None]
    flat = (own < response / 8) & (response > 20 * least_noise)
    if not flat.any():
        return
    near = flat | np.roll(flat, 1, axis=1) | np.roll(flat, -1, axis=1)
    touched = near[..., a] | near[..., b]
    noise = own[flat].mean() if touched.all() else apart[~touched].mean()
    size = float(apart.mean() - noise)
    if apart[touched].mean() > 5 * noise and size > max(LEAST_CAPACITY, apart.mean() / 4):
        group, stretch, repeat = np.argwhere(flat)[0]
        yield Finding(
            "dropout",
            f"the response drops out in {flat.any(axis=1).sum():,} trial(s), first near step "
            f"{stretch * STRETCH:,} of {trials.name(sample.rows[group][repeat])}, which adds "
            f"about {size:.2g} to C_i",
            size,
            "look for a generator that runs out of samples or turns its output off, or for a "
            "loose contact, and measure again",
        )


def _filter_basis(mean: Array) -> Array:
    """(groups, steps, regressors), orthonormal or zero: a constant, and the delayed mean."""
    steps = mean.shape[1]
    most = min(max(steps // STEPS_PER_REGRESSOR, 2), MOST_REGRESSORS)
    strongest = mean[..., : min(MOST_DIRECTIONS, most)]
    lags = min(MOST_LAGS, most // strongest.shape[-1])
    delayed = [np.roll(strongest, lag, axis=1) for lag in range(lags)]
    regressors = np.concatenate([np.ones_like(mean[..., :1]), *delayed], axis=-1)
    values, vectors = np.linalg.eigh(regressors.mT @ regressors)
    # Where the delays nearly cancel, what is left is noise, and it would explain the noise.
    strong = np.where(values > 1e-3 * values[:, -1:], values, np.inf)
    basis: Array = regressors @ (vectors / np.sqrt(strong)[:, None])
    return basis


class Neighbours:
    """Each trial's distance from the next repeat, which slow drift hardly changes.

    A distance is half the mean square difference: the C_i that the pair alone would give.
    """

    def __init__(self, rows: Groups, groups: Iterable[Iterable[Array]]) -> None:
        self.rows = [row for group in rows for row in group]
        nearest, errors, onward = [], [], []
        for group in groups:
            pairs = [in_blocks((a - b) ** 2).mean(axis=1).sum(axis=1) / 2 for a, b in _ring(group)]
            distances = np.mean(pairs, axis=1)
            errors.append(np.std(pairs, axis=1) / len(pairs[0]) ** 0.5)
            nearest.append(np.minimum(distances, np.roll(distances, 1)))
            onward.append(distances)
        self.nearest = np.concatenate(nearest)
        self.usual = _middle(np.concatenate(onward))
        self.error = float(np.median(np.concatenate(errors)))

    def outliers(self, trials: Trials, least: float) -> Iterator[Finding]:
        usual = _middle(self.nearest)
        # Cube roots of chi-squares are near normal, even for short records of a ringing circuit.
        roots = np.cbrt(self.nearest / usual) - 1 if usual else np.zeros(1)
        scatter = max(self.error / (3 * usual or 1), 1.5 * np.median(np.abs(roots)))
        far = np.flatnonzero(roots > max(np.cbrt(1.5) - 1, 6 * scatter))
        size = float(2 * (self.nearest[far] - usual).sum() / len(self.rows))
        if size > least:
            far = far[np.argsort(-self.nearest[far])]
            names = "; ".join(trials.name(self.rows[i]) for i in far[:NAMED])
            yield Finding(
                "outlier",
                f"{len(far):,} trial(s) with up to {2 * self.nearest.max() / usual - 1:.3g} times "
                f"the usual noise add about {size:.2g} to C_i: {names}",
                size,
                "look for a knock, a loose contact or a switching load, and measure again; leave "
                f"a trial out ({option('trials')}, {option('inputs')}) only for a cause known "
                "apart from its response",
            )


def twins(trials: Trials, sample: Sample, near: float, least: float) -> Iterator[Finding]:
    """Pairs of repeats that are the same, or closer than `near`."""
    groups, repeats, steps, _ = sample.x.shape
    flat = (sample.x - sample.x[:, :1]).reshape(groups, repeats, -1)
    gram = flat @ flat.mT / steps
    own = np.diagonal(gram, axis1=1, axis2=2)
    a, b = np.triu_indices(repeats, 1)
    distances = (own[:, a] + own[:, b]) / 2 - gram[:, a, b]
    same = distances <= 1e-9 * distances.max()
    close = distances < near
    if close.any() and not close.all():
        # Fresh noise sets trials apart at every step. Other flaws leave steps where all agree.
        order = np.argsort(distances, axis=None)
        ordinary = order[(close.sum() + close.size) // 2]
        close &= _least_apart(sample, order[0]) < _least_apart(sample, ordinary) / 4
    close |= same
    if not close.any():
        return
    size = float(distances[~close].mean() - distances.mean()) if not close.all() else 0.0
    if same.any() or size > least:
        group, pair = np.unravel_index(distances.argmin(), distances.shape)
        first, second = (sample.rows[group][i[pair]] for i in (a, b))
        effect = f"about {size:.2g} of C_i" if size else "all of C_i"
        yield Finding(
            "repeated_noise",
            f"{close.sum():,} pair(s) of trials hold the same noise, such as trial "
            f"{trials.records[first].repeat} and {trials.name(second)}, which moves {effect} "
            "into C_ip",
            size,
            _FRESH_NOISE,
        )


def _least_apart(sample: Sample, pair: int | np.intp) -> float:
    """The lower quartile, over the steps, of the distance of a pair numbered as in `twins`."""
    a, b = np.triu_indices(sample.x.shape[1], 1)
    group, pair = divmod(pair, len(a))
    difference = sample.x[group, a[pair]] - sample.x[group, b[pair]]
    return float(np.quantile(np.square(difference).sum(axis=1), 0.25))


def frozen_noise(trials: Trials, sample: Sample, split: Split, least: float) -> Iterator[Finding]:
    """Noise common to all repeats shows only against the noise-free lead-in record of input 0."""
    lead_ins = trials.controls("lead_in")
    if not lead_ins or trials.records[sample.rows[0][0]].input != 0:
        return
    late = slice(sample.x.shape[2] // 2, sample.x.shape[2])
    quiet = [(x[late] - split.mean) @ split.whitener for x in lead_ins]
    if any(power(x - x.mean(axis=0)) < 4 * power(quiet[0] - quiet[-1]) for x in quiet):
        return  # They do not hold one clear response.
    # A change of gain or phase since then is no noise.
    size = min(power(unexplained(sample.x[0, 0, late], x)) for x in quiet)
    if size > max(10 * power(sample.residuals[0]), least):
        yield Finding(
            "repeated_noise",
            "the trials differ from the noise-free response far more than from each other: they "
            f"hold the same noise, which moves about {size:.2g} of C_i into C_ip",
            size,
            _FRESH_NOISE,
        )


def _middle(distances: Array) -> float:
    """The upper median, which is an ordinary distance even if half are those of twins."""
    return float(np.quantile(distances, 0.5, method="higher"))


def _ring(trials: Iterable[Array]) -> Iterator[tuple[Array, Array]]:
    """Each trial with the next, and the last with the first, holding no more than three."""
    each = iter(trials)
    first = next(each)
    return pairwise(chain([first], each, [first]))
