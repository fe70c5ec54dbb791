"""A held waveform as a digitiser samples it, and timing a record by the waveform's edges."""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache

import numpy as np

from innocap.compiled import compiled
from innocap.signals.filters import windowed_sinc
from innocap.signals.fir import Array, fir_at

_REACH, _PHASES = 12, 256
"""Of the band-limited view: digitiser samples on each side, and instants in a generator sample."""
_EDGES_IN_A_BLOCK = 32
_HELD_AT_ONCE = 1024
LEAST_BLOCK = 256
"""Samples of the slower clock."""
_SIMPLE = 32
"""The most phases in a sample of the faster clock for a ratio of rates to count as simple."""
_MOST_ROUNDS = 10
_NARROWEST = 0.03
"""The reach at which timing ends, as a share of the first."""
_SEARCHED_EDGES, _FARTHEST = 2000, 64
_MISTIMED = 0.3
"""Of an edge's height. A smaller residual is put down to the load, so that it biases nothing."""


@dataclass(frozen=True)
class Timing:
    """Where the generator's samples lie in a record."""

    origin: float
    """The fractional index at which the first begins."""
    pace: float
    """Digitiser samples that really pass in each."""

    def held(self, played: Array, count: int) -> Array:
        """The first `count` samples of a record of `played`, if its edges are sharp."""
        out = np.empty(count, np.float32)
        _hold(played, -self.origin / self.pace, 1 / self.pace, out)
        return out

    def neighbours(self, played: Array, count: int, reach: float) -> tuple[Array, Array]:
        """What would be held `reach` samples before each instant, and as long after."""
        before, after = (Timing(self.origin + shift, self.pace) for shift in (reach, -reach))
        return before.held(played, count), after.held(played, count)

    def band_limited(self, played: Array, count: int) -> Array:
        """The same, if it is low-passed to half the digitiser's rate first."""
        reach, taps = _band_limiting_taps(float(f"{self.pace:.3g}"))
        out = np.empty(count, np.float32)
        fir_at(played, taps, reach - self.origin / self.pace, 1 / self.pace, out)
        return out

    @property
    def spacing(self) -> float:
        """Samples between the phases at which edges are met, by the nearest simple ratio."""
        return 1 / self._simple_pace.denominator

    def phase(self, index: Array) -> Array:
        """How far the edges have drifted, in spacings. At whole numbers, some fall on samples."""
        drift = (index - self.origin) * (1 - self._simple_pace / self.pace)
        return np.asarray((self.origin + drift) / self.spacing)

    @cached_property
    def _simple_pace(self) -> Fraction:
        return Fraction(self.pace).limit_denominator(math.ceil(_SIMPLE / min(1, self.pace)))


@lru_cache(maxsize=4)
def _band_limiting_taps(pace: float) -> tuple[int, Array]:
    """The low-passed shape of one held sample, as `fir_at` takes it, and its delay."""
    reach = math.ceil(_REACH / pace)
    ages = (np.arange(-reach * _PHASES, (reach + 2) * _PHASES) + 0.5) / _PHASES
    step = windowed_sinc(ages * pace, 0.5, 2 * _REACH).cumsum()
    step = np.concatenate([np.zeros(_PHASES + 1), step[:-1] / step[-1]])
    pulse = step[_PHASES:] - step[:-_PHASES]
    return reach, np.ascontiguousarray(pulse.reshape(-1, _PHASES).T[:, ::-1], np.float32)


def beside(samples: Array) -> tuple[Array, Array]:
    """The sample before each, and the one after it."""
    padded = np.concatenate([samples[:1], samples, samples[-1:]])
    return padded[:-2], padded[2:]


@dataclass(frozen=True)
class FitSums:
    """Sums over each block of a record y, a model x, its slope s, and the residual e = y - x."""

    xx: Array
    ex: Array
    ee: Array
    ss: Array
    es: Array
    es_squared: Array

    @classmethod
    def of(
        cls,
        record: Array,
        model: Array,
        neighbours: tuple[Array, Array],
        blocks: int,
        lag: int = 0,
        least: float = 0.0,
    ) -> "FitSums":
        """With a `lag` of 1, the sums are of first differences, where slow errors hardly show.

        A residual below the share `least` of the model's nearest values counts as none.
        """
        sums = np.empty((6, blocks))
        _block_sums(record, model, *neighbours, np.float32(lag), np.float32(least), sums)
        return cls(*sums)

    @property
    def delays(self) -> Array:
        """How much later each block is than the model, up to about 1: its neighbours' distance."""
        return np.asarray(-self.es / np.where(self.ss > 0, self.ss, np.inf))

    def line(self) -> tuple[float, float]:
        """The straight line through `delays`: its value at the record's start, and its rise."""
        places = (np.arange(self.ss.size) + 0.5) / self.ss.size
        if np.count_nonzero(self.ss) < 2:
            return 0.0, 0.0
        # Tall marks would outweigh the rest, though each meets its edges at one phase only.
        weights = np.minimum(self.ss, 4 * median(self.ss[self.ss > 0]))
        weights /= weights.sum()
        delays, middle = self.delays, weights @ places
        lever = weights * (places - middle)
        rise = float(lever @ delays / (lever @ places))
        return float(weights @ delays - rise * middle), rise


def median(values: Array) -> float:
    """The upper of the middle values. NumPy's takes far longer over a short array."""
    return float(np.sort(values)[values.size // 2])


def count_edges(samples: Array) -> int:
    return int(np.count_nonzero(samples[1:] != samples[:-1]))


def count_blocks(played: Array, pace: float) -> int:
    """Into how many blocks to cut a record of (outputs, samples), so that each can be timed."""
    edges = max(map(count_edges, played))
    ticks = played.shape[1] * min(1, pace)
    return max(2, min(edges // _EDGES_IN_A_BLOCK, int(ticks / LEAST_BLOCK)))


def step_power(samples: Array, blocks: int) -> Array:
    """The sum of the squared first differences in each block."""
    return FitSums.of(samples, samples, (samples, samples), blocks, lag=1).xx


def mixed(record: Array, played: Array, timing: Timing) -> Array:
    """The sum of (outputs, samples) `played`, with the gains that a record's steps show."""
    gram = np.zeros((len(played) + 1,) * 2)
    series = [*(timing.held(row, record.size) for row in played), record]
    for i, j in itertools.combinations_with_replacement(range(len(series)), 2):
        gram[i, j] = gram[j, i] = _product_of_steps(series[i], series[j])
    gains = np.linalg.lstsq(gram[:-1, :-1], gram[-1, :-1])[0]
    # A poor timing shrinks the gains, so the sum is given the record's own power, within reason.
    explained = max(gains @ gram[-1, :-1], gram[-1, -1] / 4, 1e-30)
    gains *= math.sqrt(gram[-1, -1] / explained)
    return np.asarray(np.einsum("o,os", gains.astype(np.float32), played))


def timed_by_edges(record: Array, played: Array, rough: Timing, blocks: int) -> Timing:
    """The timing at which a record steps where (outputs, samples) `played` does.

    Each round looks at the samples that fall within some reach of an edge, and moves the timing by
    the share of them that show its wrong side. It ends where none does, however unevenly the
    phases are sampled.
    """
    timing, count = _to_the_sample(record, played, rough), record.size
    source, widest = mixed(record, played, timing), min(1, rough.pace) / 2
    reach = widest
    for _ in range(_MOST_ROUNDS):
        views = timing.held(source, count), timing.neighbours(source, count, reach)
        sums = FitSums.of(record, *views, blocks, lag=1, least=_MISTIMED)
        first, rise = (reach * np.clip(sums.line(), -3, 3)).tolist()
        timing = Timing(timing.origin + first, timing.pace * (1 + rise / count))
        reach = min(max(2 * abs(first), 2 * abs(first + rise), reach / 4), widest)
        if reach < _NARROWEST * widest:
            break
    return timing


def _to_the_sample(record: Array, played: Array, rough: Timing) -> Timing:
    """The best shift by whole samples of the faster clock, within about half of the slower's.

    A load on the reference can move the marks that far.
    """
    reach = min(int(max(rough.pace, 1 / rough.pace) / 2), _FARTHEST)
    if reach < 1:
        return rough
    shifts = np.arange(-reach, reach + 1)
    if rough.pace < 1:
        match = np.zeros(shifts.size)
        for (place, shift), row in itertools.product(enumerate(shifts), played):
            moved = Timing(rough.origin + shift * rough.pace, rough.pace)
            match[place] += abs(_product_of_steps(record, moved.held(row, record.size)))
    else:
        steps = np.diff(rough.held(played[0], record.size))
        edges = reach + np.flatnonzero(steps[reach:-reach] != 0)
        edges = edges[:: 1 + edges.size // _SEARCHED_EDGES]
        around = edges[:, None] + shifts
        match = np.einsum("e,es", steps[edges], record[around + 1] - record[around])
    return Timing(rough.origin + int(shifts[match.argmax()]) * min(1, rough.pace), rough.pace)


@compiled
def covariance(a: Array, b: Array) -> float:
    """In one pass, since NumPy's takes several."""
    sum_a = sum_b = products = 0.0
    for i in range(a.size):
        sum_a += a[i]
        sum_b += b[i]
        products += np.float64(a[i]) * b[i]
    return (products - sum_a * sum_b / a.size) / a.size


@compiled
def steps_alike(record: Array, earlier: Array, later: Array, within: float) -> bool:
    """Whether every step of a record is that of its model. A sample may show either neighbour."""
    offset = record[0] - earlier[0]
    for i in range(1, record.size):
        one, other = record[i] - earlier[i], record[i] - later[i]
        if one != other and abs(other - offset) < abs(one - offset):
            one = other
        if not abs(one - offset) < within:
            return False
        offset = one
    return True


@compiled
def _product_of_steps(a: Array, b: Array) -> float:
    total, next_a, next_b = np.float32(0), a[1:], b[1:]
    for i in range(a.size - 1):
        total += (next_a[i] - a[i]) * (next_b[i] - b[i])
    return float(total)


@compiled
def _hold(played: Array, first: float, step: float, out: Array) -> None:
    """An instant on an edge shows the sample before it."""
    # Apart from the look-up, finding the places is vectorised. Negative ones wrap past the end.
    places = np.empty(_HELD_AT_ONCE, np.uint32)
    for begin in range(0, out.size, places.size):
        part = out[begin : begin + places.size]
        for i in range(part.size):
            places[i] = np.int32(np.ceil(first + (begin + i) * step)) - np.int32(1)
        for i in range(part.size):
            part[i] = played[places[i]] if places[i] < played.size else 0


@compiled
def _block_sums(
    record: Array,
    model: Array,
    earlier: Array,
    later: Array,
    lag: np.float32,
    least: np.float32,
    sums: Array,
) -> None:
    count, blocks = record.size - 1, sums.shape[1]
    for block in range(blocks):
        begin, end = block * count // blocks, (block + 1) * count // blocks
        ys, xs, befores, afters = record[begin:], model[begin:], earlier[begin:], later[begin:]
        xx = ex = ee = ss = es = es_squared = np.float32(0)
        for i in range(end - begin):
            x = xs[i + 1] - lag * xs[i]
            before, after = befores[i + 1] - lag * befores[i], afters[i + 1] - lag * afters[i]
            e, s = ys[i + 1] - lag * ys[i] - x, np.float32(0.5) * (after - before)
            if abs(e) < least * max(abs(before), abs(x), abs(after)):
                e = np.float32(0)
            xx += x * x
            ex += e * x
            ee += e * e
            ss += s * s
            es += e * s
            es_squared += (e * s) * (e * s)
        sums[:, block] = xx, ex, ee, ss, es, es_squared
