"""Trial means and their symbols, laid out in blocks of time, and their sums of task x readout."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, DTypeLike
from scipy import fft

from innocap.capacity.arrays import (
    Array,
    Samples,
    as_symbols,
    precision,
    require_finite,
    require_size,
    trimmed,
    whitener,
)
from innocap.capacity.intervals import Part
from innocap.capacity.moments import CACHE, MOST_THREADS, centred, gram, spread
from innocap.capacity.tasks.basis import Factors, Group, Index
from innocap.errors import InputError

BLOCKS = 16
"""Blocks of time: few, since each has its cost and must outlast the circuit's ringing."""
PIECE = 8192
"""The most steps in a piece."""
HELD = 2**24
"""Values at which `Responses` is full."""
FEWEST_STEPS = 32
FORWARD, INVERSE = 25, 40
"""The cost of a sample in each transform, as timed, in products of one pair of spectra."""
SAFE_GAIN = 1000
"""Up to this gain, whitening in single precision adds a variance of less than 1e-8."""
SAFE_SIZE = 1e30
WORK = 2**18
"""Values of series worked on at a time."""


@dataclass(frozen=True)
class Whitening:
    """Of single trials: (x - mean) @ weights has unit covariance."""

    mean: Array
    covariance: Array
    weights: Array

    @property
    def suits_single_precision(self) -> bool:
        """Whether it holds the features' sizes, and the weights magnify its rounding little."""
        variances = np.diag(self.covariance)
        gain = math.sqrt((variances @ self.weights**2).max())
        return gain < SAFE_GAIN and max(variances.max(), np.abs(self.weights).max()) < SAFE_SIZE


class Responses:
    """Trial means with their symbols, gathered input by input until `full`."""

    def __init__(self) -> None:
        self.means: list[Samples] = []
        self.symbols: list[Array] = []
        self.leaks: list[float] = []
        self.eps = 0.0
        self.kept: Index | None = None
        """For each step of a mean, its place among the symbols; None if no step is missing."""

    @property
    def full(self) -> bool:
        # Each step also brings its letters, however few features there are.
        return sum(len(mean) * (mean.shape[1] + 16) for mean in self.means) >= HELD

    def add(
        self,
        mean: Samples,
        u: ArrayLike,
        trials: int = 1,
        eps: float = 0.0,
        kept: Index | None = None,
    ) -> None:
        """Take the mean, (steps, features), of an input's trials, which had precision `eps`.

        If steps are missing, u is whole, and `kept` is the same for every input.
        """
        steps = len(mean) if kept is None else len(np.atleast_1d(u))
        self.symbols.append(as_symbols(u, 1, steps)[0])
        self.kept = kept if len(mean) < steps else None
        self.means.append(mean)
        self.leaks.append(1 / trials)
        self.eps = max(self.eps, eps, precision(mean.dtype))

    @property
    def u(self) -> Array:
        """(steps, channels), with the inputs end to end."""
        return np.concatenate(self.symbols)

    def whitening(self) -> Whitening:
        """For responses that are single trials, and so have no split to give it."""
        steps, features = self.means[0].shape
        require_size(steps * len(self.means), features)
        origin = self.means[0][:1024].mean(axis=0, dtype=np.float64)
        most = max(CACHE // features, 1024)
        parts = list(product(self.means, range(0, steps, most)))
        shared = np.zeros((min(len(parts), MOST_THREADS), features + 1, features + 1))

        def add(share: int) -> None:
            for mean, start in parts[share :: len(shared)]:
                shared[share] += gram(centred(mean[start : start + most], origin))

        with np.errstate(invalid="ignore", over="ignore"):
            spread(add, range(len(shared)))
            sums = shared.sum(axis=0)
        if not np.isfinite(sums).all():
            require_finite(np.array(self.means)[:, None])
            raise InputError("x holds values too large to square; scale it down")
        centre = origin + sums[-1, :-1] / sums[-1, -1]
        covariance = Part.covariance(sums[None]).value
        weights = whitener(covariance, centre, self.eps)
        if not weights.size:
            raise InputError("every feature is constant; check the wiring and the channels chosen")
        return Whitening(centre, covariance, weights)


@dataclass(frozen=True)
class Blocks:
    """Letters and readout, cut into equal blocks of equal pieces.

    A piece lies within one input, after its longest delay.
    """

    windows: Samples
    """(letters, time, ahead): a view of each letter from any time on, with inputs end to end."""
    starts: Index
    """(blocks, pieces): the time at which each piece begins."""
    y: Samples
    """(rank, blocks, pieces, steps): the trial mean, centred and whitened."""
    ends: Index
    """0, then the count of scored steps up to the end of each input."""

    @classmethod
    def of(
        cls,
        responses: Responses,
        letters: Array,
        whitening: Whitening,
        delay: int,
        dtype: DTypeLike,
    ) -> "Blocks":
        inputs, steps, kept = len(responses.means), len(responses.symbols[0]), responses.kept
        usable = steps - delay if kept is None else int(np.sum(kept >= delay))
        if usable * inputs < FEWEST_STEPS:
            raise InputError(
                f"a delay of {delay:,} leaves {max(usable, 0):,} of each input's {steps:,} steps "
                f"to score, and {FEWEST_STEPS} are needed in all; ask for a shorter delay or "
                "record more"
            )
        if kept is None:
            starts, length = _cut(inputs, steps, usable)
            rows = starts % steps
        else:
            starts, length = _cut_around_gaps(inputs, steps, kept[kept >= delay])
            rows = np.searchsorted(kept, starts % steps)
        y = np.empty((whitening.weights.shape[1], len(starts), starts.shape[1] * length), dtype)
        exact = dtype if whitening.suits_single_precision else np.float64
        weights = whitening.weights.T.astype(exact)

        def whiten(block: int) -> None:
            values = np.empty((starts.shape[1], length, len(whitening.mean)), exact)
            for input, row, out in zip(starts[block] // steps, rows[block], values, strict=True):
                np.subtract(responses.means[input][row : row + length], whitening.mean, out=out)
            y[:, block] = weights @ values.reshape(y.shape[2], -1).T

        spread(whiten, range(len(starts)))
        # Overlap-save reads past both ends of a piece, and then makes no use of what it read.
        ahead = 2 * (delay + length) + 64
        padded = np.zeros((len(letters), delay + letters.shape[1] + ahead), dtype)
        padded[:, delay:-ahead] = letters
        windows = sliding_window_view(padded, ahead, axis=1)
        ends = np.r_[0, np.unique(starts // steps, return_counts=True)[1].cumsum() * length]
        return cls(windows, starts + delay, y.reshape(-1, *starts.shape, length), ends)

    @property
    def steps(self) -> int:
        return int(self.y[0].size)

    @property
    def flat(self) -> Samples:
        """A view of y as (rank, steps)."""
        return self.y.reshape(len(self.y), -1)

    def sample(self, steps: int) -> "Blocks":
        """Evenly spaced pieces, with one to two times so many steps, as one block."""
        every = max(self.steps // steps, 1)
        y = self.y.reshape(len(self.y), 1, self.starts.size, -1)[..., :steps]
        return replace(self, starts=self.starts.reshape(1, -1)[:, ::every], y=y[:, :, ::every])

    def halves(self) -> Iterator["Blocks"]:
        """The earlier blocks, and the later ones."""
        middle = len(self.starts) // 2
        for blocks in (slice(middle), slice(middle, None)):
            yield replace(self, starts=self.starts[blocks], y=self.y[:, blocks])

    def thinned(self, steps: int) -> "Blocks":
        """The first pieces of every block, with about so many steps in all."""
        _, blocks, _, length = self.y.shape
        pieces = slice(math.ceil(steps / (blocks * length)))
        return replace(self, starts=self.starts[:, pieces], y=self.y[:, :, pieces])

    def series(self, factors: Factors, starts: Index, length: int) -> Samples:
        """(tasks, *starts.shape, length): the values of tasks from each start on."""
        windows = self.windows[..., :length]
        letter, delay = factors.T.reshape(factors.T.shape + (1,) * starts.ndim)
        out: Samples = windows[letter[0], starts - delay[0]]
        for i in range(1, len(letter)):
            if len(rows := letter[i].nonzero()[0]):
                some = slice(rows[0], rows[-1] + 1)
                out[some] *= windows[letter[i, some], starts - delay[i, some]]
        return out


def _cut(inputs: int, steps: int, usable: int) -> tuple[Index, int]:
    """The starts, (BLOCKS or a few more, pieces), and the length that lose the fewest steps."""
    blocks = min(BLOCKS, usable * inputs // 4)
    least = math.ceil(max(blocks / inputs, usable / PIECE))

    counts = np.arange(blocks, blocks + blocks // 4 + 1)[:, None]
    cuts = np.arange(least, least + blocks)
    kept = inputs * cuts // counts * counts * (usable // cuts)
    percent_lost = 100 * (inputs * usable - kept) // (inputs * usable)
    # Among plans that lose as little, long pieces come first, and then few blocks.
    row, column = divmod(int(np.argmin(2 * percent_lost + (cuts >= 2 * least))), blocks)
    blocks, cut = blocks + row, least + column
    length = usable // cut
    starts = (np.arange(1, inputs + 1)[:, None] * steps - np.arange(cut, 0, -1) * length).ravel()
    return starts[starts.size % blocks :].reshape(blocks, -1), length


def longest_stretch(x: Samples) -> slice:
    """The most steps in a row that every trial of x, (..., steps, features), has."""
    steps = max(_stretches(trimmed(x).kept), key=len)
    return slice(steps[0], steps[-1] + 1)


def _stretches(steps: Index) -> list[Index]:
    return np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1)


def _cut_around_gaps(inputs: int, steps: int, usable: Index) -> tuple[Index, int]:
    """As `_cut`, when each input has only these steps: pieces are short enough to fit between."""
    stretches = _stretches(usable)
    sizes = np.array([len(stretch) for stretch in stretches])
    blocks = min(BLOCKS, len(usable) * inputs // 4)
    length = min(len(usable) * inputs // blocks, PIECE)
    while length > 1:
        pieces = inputs * int((sizes // length).sum()) // blocks * blocks
        if pieces * length >= 0.9 * len(usable) * inputs:
            break
        length = length * 9 // 10
    own = np.concatenate([each[: len(each) // length * length : length] for each in stretches])
    starts = (np.arange(inputs)[:, None] * steps + own).ravel()
    return starts[starts.size % blocks :].reshape(blocks, -1), length


def block_sums(data: Blocks, group: Group) -> Samples:
    """(blocks, tasks, rank) for the tasks of a group."""
    rank, blocks, pieces, length = data.y.shape
    shift, shape, head = group.members
    columns = len(group.heads) * rank
    # For each step, as timed: a column for every shift, or one transform of each series.
    shapes = len(group.shapes)
    direct_cost = group.shifts * columns * (shapes + 16)
    fft_cost = 80 * (shapes + columns) + 3 * shapes * columns
    correlate = _directly if direct_cost < fft_cost else _by_spectra
    sums = np.zeros((blocks, len(shift), rank), data.y.dtype)
    at_once = max(WORK // ((shapes + columns) * length + shapes * columns), 1)
    whole = max(at_once // pieces, 1)

    def add(block: int) -> None:
        """Several whole blocks at once, or one block part by part."""
        for piece in range(0, pieces, at_once):
            where = slice(block, block + whole), slice(piece, piece + at_once)
            starts, y = data.starts[where], data.y[:, *where]
            if group.heads.size:
                y = data.series(group.heads, starts, length)[:, None] * y
                y = y.reshape(columns, *y.shape[2:])
            found = correlate(data, group, starts, y)
            found = found.reshape(*found.shape[:3], -1, rank)
            sums[where[0]] += found[group.shifts - 1 - shift, :, shape, head].swapaxes(0, 1)

    spread(add, range(0, blocks, whole))
    return sums


def _directly(data: Blocks, group: Group, starts: Samples, y: Samples) -> Samples:
    """(shifts, blocks, shapes, columns), with the longest shift first."""
    length, lead = y.shape[-1], group.shifts - 1
    series = data.series(group.shapes, starts - lead, length + lead)
    # With every shift of the readout as further columns, one product gives all the sums.
    shifted = np.zeros((group.shifts, *y.shape[:-1], length + lead), y.dtype)
    for i, own in enumerate(shifted):
        own[..., i : i + length] = y
    rows, columns = (each.reshape(-1, len(starts), series[0, 0].size) for each in (series, shifted))
    sums: Samples = rows.swapaxes(0, 1) @ columns.transpose(1, 2, 0)
    return sums.reshape(*sums.shape[:2], group.shifts, -1).transpose(2, 0, 1, 3)


def _by_spectra(data: Blocks, group: Group, starts: Samples, y: Samples) -> Samples:
    """The same by overlap-save: at each frequency, the sum over segments is a matrix product."""
    columns, blocks, pieces, length = y.shape
    lead = group.shifts - 1
    size = _segment_size(length, pieces, lead, len(group.shapes), columns)
    hop = size - lead
    segments, over = divmod(length, hop)
    padded = np.zeros((columns, blocks, pieces, segments + (over > 0), size), y.dtype)
    padded[..., :segments, :hop] = y[..., : length - over].reshape(*y.shape[:3], segments, hop)
    padded[..., segments:, :over] = y[..., None, length - over :]
    series = data.series(group.shapes, starts - lead, padded.shape[3] * hop + lead)
    windows = sliding_window_view(series, size, axis=-1)[..., ::hop, :]
    ours, theirs = _spectra(windows), _spectra(padded)
    found: Samples = fft.irfft(ours @ np.conj(theirs, out=theirs).mT, size, axis=0)
    return found[: group.shifts]


@cache
def _segment_size(length: int, pieces: int, lead: int, shapes: int, columns: int) -> int:
    """The quickest: long segments overlap less, and make each pair's inverse transform dearer."""

    def cost(size: int) -> float:
        samples = pieces * math.ceil(length / (size - lead)) * size
        forward, pairs = FORWARD * (shapes + columns), shapes * columns
        return samples * (forward + pairs) + INVERSE * pairs * size

    whole = fft.next_fast_len(length + lead, real=True)
    sizes = [odd << power for odd in (2, 3) for power in range(4, whole.bit_length())]
    return min([whole, *(size for size in sizes if lead < size < whole)], key=cost)


def _spectra(segments: Samples) -> Samples:
    """From (series, blocks, pieces, segments, time) to (frequencies, blocks, series, segments)."""
    spectra: Samples = fft.rfft(segments.transpose(4, 1, 0, 2, 3), axis=0)
    return spectra.reshape(*spectra.shape[:3], -1)
