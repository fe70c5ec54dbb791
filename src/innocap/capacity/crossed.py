"""The crossed design: every input is played with every noise record, and each pair is repeated.

A two-way random-effects analysis of the covariance then splits the rank four ways (figure 2).
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from innocap.capacity.arrays import (
    CROSSED_AXES,
    Array,
    Samples,
    arranged,
    precision,
    real_features,
    require_finite,
    require_size,
)
from innocap.capacity.intervals import Interval, Scatter, noise_scatter, skewed, spell
from innocap.capacity.moments import (
    CACHE,
    centred,
    each_piece,
    gram,
    most_blocks,
    most_columns,
    pieces,
)
from innocap.capacity.shares import Part, Shares
from innocap.capacity.split import Split
from innocap.errors import InputError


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

    def __repr__(self) -> str:
        shares = (f"{k} = {spell(getattr(self, k), ends)}" for k, ends in self.intervals.items())
        return f"CrossedSplit({', '.join(shares)}, rank {self.rank})"


class CrossedMoments:
    """Sums of squares of a crossed design, input by input, from any one trial as an example.

    All inputs share the noise records, so a block of time holds that block of every input.
    """

    def __init__(self, example: Samples) -> None:
        steps, d = example.shape
        self.origin: Array = example[:1024].mean(axis=0, dtype=np.float64)
        self.eps = precision(example.dtype)
        self.inputs = 0
        self._length = -(-steps // most_blocks(d))
        blocks = -(-steps // self._length)
        self._means = np.zeros((blocks, d + 1, d + 1))
        self._between_repeats = np.zeros((blocks, most_columns(d), d, d))
        """Contrasts of repeats are dealt out over columns, to show what varies between trials."""
        self._contrasts = 0
        self._between_records = np.zeros((blocks, d, d))
        self._record_sums = np.zeros((1, steps, d))
        """(records, steps, d): each record's departure from its input's mean, over all inputs."""
        self._repeats = 0

    def add(self, trials: Iterable[Iterable[Samples]]) -> Array:
        """Take in one input as trials[record][repeat], each (steps, features); give their mean.

        Every input must bring the same noise records, and the same number of repeats.
        """
        pairs = np.stack([self._mean_of_repeats(repeats) for repeats in trials])
        mean: Array = pairs.mean(axis=0)
        pairs -= mean
        self._sum_blocks(self._between_records, pairs)
        self._sum_blocks(self._means, centred(mean, self.origin)[None])
        self._record_sums = self._record_sums + pairs
        self.inputs += 1
        return mean

    def split(self) -> Split:
        """C_ip and C_i. Repeats share their injected noise, so `estimate` would be biased here."""
        return self._split(self._shares()[0])

    def parts(self) -> CrossedSplit:
        shares, parts = self._shares()
        scatter = self._scatter(shares, shares.inverse)
        values, halves = {}, {}
        for name, part in parts.items():
            values[name], halves[name] = shares.of(part)
        intervals = {"input": self._split(shares).c_ip_interval}
        # What differs between trials also scatters the mean squares that the other two come from.
        interactions = (self.inputs - 1) * (len(self._record_sums) - 1)
        spill = scatter.in_noise / self._repeats * math.sqrt(1 + self._contrasts / interactions)
        for name, spilt in [("noise", spill / math.sqrt(self.inputs)), ("mixed", spill)]:
            half = math.hypot(halves[name], spilt)
            intervals[name] = values[name] - half, values[name] + half
        intervals["unrecorded"] = skewed(
            values["unrecorded"], shares.rank, halves["unrecorded"], scatter
        )
        return CrossedSplit(
            input=shares.rank - sum(values.values()),
            **values,
            rank=shares.rank,
            intervals=intervals,
        )

    def _split(self, shares: Shares) -> Split:
        scatter = self._scatter(shares, shares.inverse - shares.pull(shares.noise))
        trials = self.inputs * len(self._record_sums) * self._repeats
        return Split.of(shares, self.inputs, trials, scatter)

    def _scatter(self, shares: Shares, weights: Array) -> Scatter:
        """Of Tr(weights E), with E the unrecorded covariance."""
        dealt = np.bincount(np.arange(self._contrasts) % self._between_repeats.shape[1])
        sums = np.tensordot(self._between_repeats[:, : len(dealt)], weights)
        counts = np.outer(self._means[:, -1, -1] / self.inputs, dealt)
        return noise_scatter(sums, counts, shares.waves, self._contrasts)

    def _shares(self) -> tuple[Shares, dict[str, Part]]:
        inputs, records, repeats = self.inputs, len(self._record_sums), self._repeats
        _require_design(inputs, records, repeats)
        steps = self._means[:, -1, -1] / inputs
        require_size(round(steps.sum()) * inputs, len(self.origin))
        common = np.zeros_like(self._between_records)
        self._sum_blocks(common, self._record_sums / np.sqrt(inputs))

        # Mean squares. With E unrecorded, X mixed and N noise they hold, in turn: E; X + E/repeats;
        # and that plus N times the inputs.
        unrecorded = Part.mean(self._between_repeats.sum(axis=1), steps * self._contrasts)
        interaction = Part.mean(
            self._between_records - common, steps * (inputs - 1) * (records - 1)
        )
        noise = (Part.mean(common, steps * (records - 1)) - interaction) * (1 / inputs)
        mixed = interaction - unrecorded * (1 / repeats)
        signal = Part.covariance(self._means) - (noise + interaction) * (1 / records)
        innovation = noise + mixed + unrecorded
        shares = Shares(signal + innovation, innovation, self._means[:, -1], self.origin, self.eps)
        return shares, {"noise": noise, "mixed": mixed, "unrecorded": unrecorded}

    def _mean_of_repeats(self, repeats: Iterable[Samples]) -> Array:
        remaining = iter(repeats)
        mean = np.array(next(remaining), dtype=np.float64)
        self._repeats = 1
        for trial in remaining:
            apart = trial - mean
            self._repeats += 1
            mean += apart / self._repeats
            column = self._between_repeats[:, self._contrasts % self._between_repeats.shape[1]]
            self._sum_blocks(column, apart[None], 1 - 1 / self._repeats)
            self._contrasts += 1
        return mean

    def _sum_blocks(self, sums: Array, series: Array, weight: float = 1) -> None:
        """Add the products of (series, steps, d) to their blocks of time."""
        _, steps, d = series.shape

        def add(rows: slice, span: slice) -> None:
            for values in series[:, span]:
                sums[rows] += weight * gram(values.reshape(rows.stop - rows.start, -1, d))

        each_piece(add, pieces(steps, self._length, CACHE // d))


def crossed_split(x: ArrayLike) -> CrossedSplit:
    """Split the rank into input, noise, mixed and unrecorded shares, with 95 % intervals.

    x is (inputs, noise records, repeats, steps, features), with 2 or more of each of the first
    three. Noise record j must be the same waveform for every input.
    """
    array = real_features(arranged(x, CROSSED_AXES))
    if array.ndim != 5:
        raise InputError(
            f"x has shape {array.shape}, and it must be (inputs, noise records, repeats, steps, "
            "features); for a single feature pass x[..., None]"
        )
    inputs, records, repeats, steps, features = array.shape
    _require_design(inputs, records, repeats)
    require_size(inputs * steps, features)
    require_finite(array, axes=CROSSED_AXES)
    moments = CrossedMoments(array[0, 0, 0])
    for trials in array:
        moments.add(trials)
    return moments.parts()


def _require_design(inputs: int, records: int, repeats: int) -> None:
    if min(inputs, records, repeats) < 2:
        raise InputError(
            "the crossed split needs 2 or more inputs, noise records and repeats of each pair, "
            f"and there are {inputs}, {records} and {repeats}; record more"
        )
