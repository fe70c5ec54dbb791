"""The crossed design: every input is played with every noise record, and each pair is repeated.

A two-way random-effects analysis of the covariance then splits the rank four ways (figure 2).
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from innocap.capacity.arrays import (
    CROSSED_AXES,
    Array,
    Samples,
    arranged,
    real_features,
    require_finite,
    require_size,
    trimmed,
)
from innocap.capacity.drift import SplitFit
from innocap.capacity.intervals import (
    Interval,
    Part,
    Shares,
    directions,
    dot,
    excess_error,
    long_side,
    quote,
    skewed,
    student,
    within_rank,
)
from innocap.capacity.moments import (
    CACHE,
    Moments,
    Piece,
    centred,
    each_piece,
    gram,
    most_blocks,
    most_columns,
    one_blas_thread,
    pieces,
)
from innocap.capacity.split import Split, assembled, split_of
from innocap.errors import InputError

FEWEST_STEPS = 6
MADE_BY_DRIFT = 0.1
"""The drop in a gamma from which a direction counts as made by a drifting phase."""
HEAD_STEPS, HEAD_STEPS_PER_FEATURE = 2048, 64
"""The steps of each trial, or more for a wide readout, in which drift is looked for."""


@dataclass(frozen=True, repr=False)
class CrossedSplit:
    """Four shares that add up to the rank. `input` is C_ip, and the other three make up C_i."""

    input: float
    noise: float
    """What the injected noise explains alone."""
    mixed: float
    """What takes both the input and the injected noise to explain; 0 for a linear circuit."""
    unrecorded: float
    """What differs between repeats of the same input and noise record."""
    rank: int
    intervals: dict[str, Interval]
    """95 %, by the name of the share."""
    left_out: str = ""
    """Which steps `trim` left out."""

    def __repr__(self) -> str:
        shares = [f"{k} = {quote(getattr(self, k), ends)}" for k, ends in self.intervals.items()]
        notes = [f"rank {self.rank}", self.left_out] if self.left_out else [f"rank {self.rank}"]
        return f"CrossedSplit({', '.join(shares + notes)})"


class CrossedMoments:
    """Sums of squares of a crossed design, input by input, from any one trial as an example.

    All inputs share the noise records, so a block of time holds that block of every input.

    Trials are taken in a fixed order, so drift would pass for an effect of the input or the noise
    record. Each pair's offset and slope are therefore replaced by two of its other slow terms,
    which are as large on a steady bench. What repeats differ by stays in the unrecorded share.
    """

    def __init__(self, example: Samples) -> None:
        steps, d = example.shape
        self._head = max(HEAD_STEPS, HEAD_STEPS_PER_FEATURE * d)
        self._heads = Moments(example[: self._head])
        """Of the start of each pair's first repeat, as ordinary trials. They show phase drift."""
        self.eps = self._heads.eps
        self.inputs = 0
        self._length = -(-steps // most_blocks(d))
        blocks = -(-steps // self._length)
        self._means = np.zeros((blocks, d + 1, d + 1))
        self._between_repeats = np.zeros((blocks, most_columns(d), d, d))
        """Contrasts of repeats are dealt out over columns, to show what varies between trials."""
        self._offsets = np.zeros((d, d))
        """What their offsets and slopes add to them, over those of a steady bench."""
        self._contrasts = 0
        self._between_records = np.zeros((blocks, d, d))
        self._record_sums = np.zeros((1, steps, d))
        """(records, steps, d): each record's departure from its input's mean, over all inputs."""
        self._repeats = 0
        self._level = np.zeros(d)
        """The sum of the inputs' means."""

    def add(self, trials: Iterable[Iterable[Samples]]) -> Array:
        """Take in one input as trials[record][repeat], each (steps, features); give their mean.

        Every input must bring the same noise records, and the same number of repeats.
        """
        heads, pairs = zip(*map(self._take_repeats, trials), strict=True)
        self._heads.add(heads)
        recorded: Array = pairs[0].copy()
        for pair in pairs[1:]:
            recorded += pair
        recorded /= len(pairs)
        self._level += np.ones(len(recorded)) @ recorded / len(recorded)

        if not self.inputs:
            self._record_sums = np.zeros((len(pairs), *recorded.shape))
        for pair, total in zip(pairs, self._record_sums, strict=True):
            pair -= recorded
            total += _steadied(pair)
            self._sum_blocks(self._between_records, pair)
        mean = _steadied(np.subtract(recorded, self._heads.origin, out=pairs[0]))
        self._sum_blocks(self._means, centred(mean, np.zeros_like(self._level)))
        self.inputs += 1
        return recorded

    def results(self) -> tuple[Split, CrossedSplit]:
        """The rank split in two and in four. Repeats share noise, which would bias `estimate`."""
        inputs, records, repeats = self.inputs, len(self._record_sums), self._repeats
        _require_design(inputs, records, repeats)
        if (steps := self._record_sums.shape[1]) < FEWEST_STEPS:
            raise InputError(
                f"the crossed split needs trials of {FEWEST_STEPS} or more steps, and these have "
                f"{steps}; record longer ones, or check that the last axes are (steps, features)"
            )
        heads = split_of(self._heads)
        shares, parts = self._shares(heads)
        share, noisiness = shares.corrected()
        gamma = np.maximum(1 - noisiness, 0)
        scatter = self._scatter(shares, shares.whitener * gamma @ shares.whitener.T)
        arms = skewed(share.value, shares.rank, share.half, *scatter)
        counts = inputs, inputs * records * repeats, inputs * steps
        split = assembled(shares, share, noisiness, arms, self._level / inputs, *counts)

        # What differs between trials also scatters the mean squares that the other two come from.
        near, far = self._scatter(shares, shares.inverse)
        spill = near / repeats * math.sqrt(1 + self._contrasts / ((inputs - 1) * (records - 1)))
        values, intervals = {}, {"input": split.c_ip_interval}
        for name, part in parts.items():
            own = shares.of(part)
            if name == "unrecorded":
                below, above = skewed(own.value, shares.rank, own.half, near, far)
            else:
                below = above = math.hypot(
                    own.half, spill / (inputs if name == "noise" else 1) ** 0.5
                )
            low, high = own.value - below - abs(own.left), own.value + above + abs(own.left)
            values[name], intervals[name] = (
                own.value,
                within_rank(own.value, low, high, shares.rank),
            )
        values["input"] = shares.rank - sum(values.values())
        four = CrossedSplit(**values, rank=shares.rank, intervals=intervals, left_out="")
        return replace(split, drift=heads.drift), four

    def _scatter(self, shares: Shares, weights: Array) -> tuple[float, float]:
        """The near and far arms of Tr(weights E), with E the unrecorded covariance."""
        dealt = np.bincount(np.arange(self._contrasts) % self._between_repeats.shape[1])
        sums = dot(self._between_repeats[:, : len(dealt)], weights)
        counts = np.outer(self._means[:, -1, -1] / self.inputs, dealt)
        cells = (sums - counts * sums.sum() / counts.sum()) / counts.sum()
        cells -= cells.mean(axis=1, keepdims=True)
        error = excess_error(cells.sum(axis=0), shares.waves @ cells, len(dealt) - 1)
        return error * student(len(dealt) - 1), error * long_side(self._contrasts)

    def _shares(self, heads: Split) -> tuple[Shares, dict[str, Part]]:
        inputs, records, repeats = self.inputs, len(self._record_sums), self._repeats
        steps = self._means[:, -1, -1] / inputs
        common = np.zeros_like(self._between_records)
        for summed in self._record_sums:
            self._sum_blocks(common, summed, 1 / inputs)

        # Mean squares. With E unrecorded, X mixed and N noise they hold, in turn: E; X + E/repeats;
        # and that plus N times the inputs.
        unrecorded = Part.mean(self._between_repeats.sum(axis=1), steps * self._contrasts)
        interaction = Part.mean(
            self._between_records - common, steps * (inputs - 1) * (records - 1)
        )
        noise = (Part.mean(common, steps * (records - 1)) - interaction) * (1 / inputs)
        offsets = Part(self._offsets / (steps.sum() * self._contrasts), np.zeros(1))
        mixed = interaction - (unrecorded - offsets) * (1 / repeats)
        signal = Part.covariance(self._means) - (noise + interaction) * (1 / records)
        total = signal + noise + mixed + unrecorded
        parts = {"noise": noise, "mixed": mixed, "unrecorded": unrecorded}
        if heads._errors.aligned:
            pooled = SplitFit.of(self._heads).shares
            parts = _without_turning(parts, pooled.total.value - pooled.noise.value, heads)
        level = Part.mean(self._means[:, -1:, :-1], steps * inputs)
        white = directions(total.value, self._level / inputs, self.eps)
        innovation = parts["noise"] + parts["mixed"] + parts["unrecorded"]
        # The stand-ins have put back what centring takes, so that needs no correction.
        return Shares(total, innovation, level, white, centring=np.zeros((1, len(steps)))), parts

    def _take_repeats(self, repeats: Iterable[Samples]) -> tuple[Array, Array]:
        """Take in the repeats of one pair; give the steadied start of the first, and their mean."""
        remaining = iter(repeats)
        mean = next(remaining)
        head = _steadied(mean[: self._head] - self._heads.origin) + self._heads.origin
        self._repeats = 1
        for trial in remaining:
            apart = np.subtract(trial, mean, dtype=np.float64)
            self._repeats += 1
            weight = 1 - 1 / self._repeats
            column = self._between_repeats[:, self._contrasts % self._between_repeats.shape[1]]
            self._sum_blocks(column, apart, weight)
            terms = _slow_terms(len(apart)) @ apart
            self._offsets += weight * (gram(terms[:2]) - gram(terms[2:]))
            self._contrasts += 1
            apart /= self._repeats
            mean = np.add(mean, apart, out=apart)
        return head, mean if self._repeats > 1 else mean.astype(np.float64)

    def _sum_blocks(self, sums: Array, series: Array, weight: float = 1) -> None:
        """Add the products of (steps, d) values to their blocks of time."""

        def add(piece: Piece) -> None:
            sums[piece.rows] += weight * gram(piece.blocked(series[piece.steps]))

        each_piece(add, pieces(len(series), self._length, CACHE // series.shape[1]))


def _without_turning(parts: dict[str, Part], pooled: Array, local: Split) -> dict[str, Part]:
    """The parts, with all that a drifting phase added to the others moved to the unrecorded one.

    `pooled` is S as recorded, and `local` the split of each input by itself. Where the turning has
    made most of a direction's signal, it has made as much of its response to the injected noise.
    """
    before = np.diag(local.whitener.T @ pooled @ local.whitener)
    made = before - local.gamma > MADE_BY_DRIFT
    kept = np.where(made, local.gamma.clip(0) / before.clip(MADE_BY_DRIFT), 1)
    shrink = (local.signal + local.noise) @ local.whitener * np.sqrt(kept) @ local.whitener.T
    noise, mixed = (parts[name].mapped(shrink) for name in ("noise", "mixed"))
    moved = (
        Part(pooled - local.signal, np.zeros(1)) + parts["noise"] + parts["mixed"] - noise - mixed
    )
    return {"noise": noise, "mixed": mixed, "unrecorded": parts["unrecorded"] + moved}


@lru_cache(maxsize=2)
def _slow_terms(steps: int) -> Array:
    """(4, steps), orthonormal: an offset, a slope, and the two terms that stand in for them."""
    if steps < FEWEST_STEPS:
        return np.zeros((4, steps))
    # The recurrence of the polynomials that are orthonormal on equally spaced steps.
    time, last = np.arange(steps) - (steps - 1) / 2, 0.0
    terms = [np.zeros(steps), np.full(steps, steps**-0.5)]
    for k in range(1, 6):
        size = k / 2 * math.sqrt((steps**2 - k**2) / (4 * k**2 - 1))
        terms.append((time * terms[-1] - last * terms[-2]) / size)
        last = size
    return np.array([terms[1 + degree] for degree in (0, 1, 4, 5)])


def _steadied(series: Array) -> Array:
    """The series, (steps, d), with its offset and slope replaced in place by their stand-ins."""
    slow = _slow_terms(len(series))
    terms = slow @ series
    change, most = terms[2:] - terms[:2], max(CACHE // 4 // series.shape[1], 1)
    for start in range(0, len(series), most):
        series[start : start + most] += slow[:2, start : start + most].T @ change
    return series


def crossed_split(x: ArrayLike, *, trim: bool = False) -> CrossedSplit:
    """Split the rank into input, noise, mixed and unrecorded shares, with 95 % intervals.

    x is (inputs, noise records, repeats, steps, features), with 2 or more of each of the first
    three. Noise record j must be the same waveform for every input. A DataArray may have the
    dimensions input, noise_record, repeat, step and feature in any order. With `trim`, steps that
    any trial lacks are left out of every trial.
    """
    array = real_features(arranged(x, CROSSED_AXES, ragged=trim))
    if array.ndim != 5:
        raise InputError(
            f"x has shape {array.shape}, and it must be (inputs, noise records, repeats, steps, "
            "features); for a single feature pass x[..., None]"
        )
    if trim:
        whole = trimmed(array)
        return replace(crossed_split(whole.x), left_out=whole.left_out)
    inputs, records, repeats, steps, features = array.shape
    _require_design(inputs, records, repeats)
    require_size(inputs * steps, features)
    with np.errstate(invalid="ignore", over="ignore"), one_blas_thread():
        moments = CrossedMoments(array[0, 0, 0])
        if not all(np.isfinite(moments.add(trials)).all() for trials in array):
            require_finite(array, axes=CROSSED_AXES)
        return moments.results()[1]


def _require_design(inputs: int, records: int, repeats: int) -> None:
    if min(inputs, records, repeats) < 2:
        raise InputError(
            "the crossed split needs 2 or more inputs, noise records and repeats of each pair, "
            f"and there are {inputs}, {records} and {repeats}; record more"
        )
