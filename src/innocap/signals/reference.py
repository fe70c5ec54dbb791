"""Compare a trial's whole reference channel with what was played: its timing, and any fault.

The path between the two is not known. It may have a rise time, a narrow band or AC coupling, and
the circuit loads it. So its linear part is fitted to each trial, and every test allows for as much
misfit as the rest of the trial shows, which is how a nonlinear load passes.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import fft

from innocap.signals.fir import Array
from innocap.signals.staircase import (
    LEAST_BLOCK,
    FitSums,
    Timing,
    beside,
    count_blocks,
    count_edges,
    covariance,
    median,
    mixed,
    step_power,
    steps_alike,
    timed_by_edges,
)

GAIN_TOLERANCE = 0.03
_SIGMAS = 6.0
_SIGMA_PER_MEDIAN = 1.48
_BANDS = np.unique((1.02 ** np.arange(1100)).astype(np.int64)) - 1
"""Where bands begin, in cycles a trial. The path's response is taken as even over 2 %."""
_SHARP, _SHARP_SHARE = 0.6, 0.2
"""Edges are sharp if so much of a staircase's detail shows, in this share of a trial."""
_PLAINLY_SHARP = 0.05
"""Or if a staircase leaves so little of the power of the record's steps, which is quicker seen."""
_NO_PATH = 1e-3
"""A path that adds so small a share of the power needs no filter."""
_ALIKE, _ON_TIME = 0.05, 0.1
"""Of the rms, and of the least slip: steps that are no further out hide no fault."""
_LEAST_SWEEPS = 2
_EDGES_NEEDED = 25
"""Over the number of edges, this gives the resolution, in samples, that simulations show."""
_LEAST_BLOCKS = 6
_HEAVY_LOAD = 0.1
"""A `gain_error` from which a load's current can pass for a mistimed edge."""
_LEAST_SLIP = 0.5
"""Of a digitiser's sample. A faster generator's own are lost in the aliasing of a load."""
_SLIP = 0.7
"""Of a sample: the least spread of the delays that is taken for a slip."""
_LEAST_EDGES = 6
"""That must show a delay, counted as if of one height: a few may fall on samples."""
_ABRUPT = 0.25
"""The least power of a waveform's slope, over its own, for it to consist of edges."""
_GAP, _SILENCED = 16, 3
"""A gap silences so many samples, of which so many must have been due well away from 0 V."""
_LEAST_GAP = 0.1
"""Of the rms: smaller volts are not missed."""
_MISSING = 0.7
"""Of a sample's volts, for it to count as silenced."""
_ON_EDGE = 0.1
"""Of the spacing of the phases."""
_QUIET = (0.945, 0.985)
"""The part of a mark, near its end, that is surely silent."""
_SUBSAMPLE, _LEVELS, _TABLE = 2048, 32, 2048


@dataclass(frozen=True)
class ReferenceMatch:
    timing: Timing
    gains: tuple[float, float]
    """Of the first mark and of the last: the record over what was played."""
    gain_error: float = 0.0
    """The share by which those can vary with the phase at which a load's current is sampled."""
    resolution: float = 0.0
    """Samples within which sharp edges leave the timing unknown."""
    fault: Literal["slip", "gap", "gain"] | None = None


def compare(
    record: Array,
    played: Array,
    rough: Timing,
    mark: int,
    shared_clock: bool = False,
    drives: int = 1,
) -> ReferenceMatch:
    """Fit (outputs, samples) `played` to the reference's `record` of it.

    Both begin and end with a sync mark of `mark` generator samples, which gave the `rough` timing.
    That stands where the path rounds the edges off, since the marks then suffer no aliasing.
    The first rows are `drives`. All but the first of those arrive through the circuit, and so by
    paths of their own.
    """
    played = played[played.any(axis=1)]
    record = record[: int(rough.origin + played.shape[1] * rough.pace)]
    blocks, edge = count_blocks(played, rough.pace), math.ceil(mark * rough.pace)

    def fitted(timing: Timing) -> _ReferenceFit:
        source = mixed(record, played, timing)
        held = timing.held(source, record.size)
        if shared_clock or _is_sharp(record, held, source, timing, blocks):
            drive, views, sharp_source = timing.held(played[0], record.size), [held], source
            views += [timing.held(row, record.size) for row in played[1:drives]]
        else:
            timing, views = rough, [rough.band_limited(row, record.size) for row in played]
            drive, sharp_source = views[0], None
        spacing = 0.0 if shared_clock else timing.spacing
        return _ReferenceFit(
            record, held, drive, views, sharp_source, timing, spacing, edge, blocks
        )

    if shared_clock:
        return fitted(rough).comparison()
    fit = fitted(timed_by_edges(record, played, rough, blocks))
    found = fit.comparison()
    if fit.sharp and (found.fault or found.gain_error > _HEAVY_LOAD):
        # A load that moves within a sample misleads the timing, so it is timed again without that.
        unloaded = record - fit.model + fit.held
        return fitted(timed_by_edges(unloaded, played, fit.timing, blocks)).comparison()
    return found


def _gain(record: Array, model: Array) -> tuple[float, float]:
    """The record over the model, and the rms of what that leaves, as a share."""
    power = covariance(model, model)
    gain = covariance(record, model) / power
    return gain, math.sqrt(max(0, covariance(record, record) / gain**2 / power - 1))


def _is_sharp(record: Array, held: Array, source: Array, timing: Timing, blocks: int) -> bool:
    """Whether a record shows what band-limiting takes off the model. Part of it may be mistimed."""
    plain = FitSums.of(record, held, (held, held), blocks, lag=1)
    if timing.pace >= 2 and plain.ee.sum() < _PLAINLY_SHARP * plain.xx.sum():
        return True
    smooth = timing.band_limited(source, record.size)
    detail = held - smooth
    sums = FitSums.of(record - smooth, detail, (detail, detail), blocks, lag=1)
    shown = sums.xx + sums.ex > _SHARP * sums.xx
    return bool(sums.xx[shown].sum() > _SHARP_SHARE * sums.xx.sum())


def _through_the_path(views: list[Array], record: Array) -> Array:
    """The sum of the views, each through the linear filter that brings it closest to the record."""
    added = record - views[0]
    if covariance(added, added) < _NO_PATH * covariance(record, record):
        return np.asarray(views[0] + added.mean())
    size = fft.next_fast_len(record.size, real=True)
    spectra = [fft.rfft(view - view.mean(), size) for view in views]
    rest = fft.rfft(record - record.mean(), size)
    starts = _BANDS[: _BANDS.searchsorted(rest.size)]
    for x in spectra * len(spectra):  # Each in turn takes what it can of what the others left.
        power = np.add.reduceat(x.real**2 + x.imag**2, starts)
        response = np.add.reduceat(rest * x.conj(), starts) / power.clip(1e-30)
        rest -= x * response.repeat(np.diff(starts, append=x.size))
    return np.asarray(record - fft.irfft(rest, size)[: record.size])


@dataclass(frozen=True)
class _ReferenceFit:
    """A record and its model, each (samples,), and the tests for faults."""

    record: Array
    held: Array
    """What was played, at the record's instants."""
    drive: Array
    """The same of the first output alone, at a gain of 1."""
    views: list[Array]
    """The parts of it that have paths of their own."""
    source: Array | None
    """What was played, in the generator's samples; None if the path rounds their edges off."""
    timing: Timing
    spacing: float
    """As `Timing.spacing`; 0 on a shared clock."""
    mark: int
    """The samples that a mark takes at each end."""
    blocks: int

    @property
    def sharp(self) -> bool:
        return self.source is not None

    @cached_property
    def model(self) -> Array:
        """What was played, through the path."""
        return _through_the_path(self.views, self.record)

    def comparison(self) -> ReferenceMatch:
        first, misfit = _gain(self.record[: self.mark], self.drive[: self.mark])
        last, last_misfit = _gain(self.record[-self.mark :], self.drive[-self.mark :])
        gain_error = max(misfit, last_misfit) * self.spacing / self.timing.pace
        found = ReferenceMatch(self.timing, (first, last), gain_error, self._resolution)
        if self.is_plainly_whole():
            return found
        if self.slipped(2 * max(0, gain_error - _HEAVY_LOAD) + found.resolution):
            return replace(found, fault="slip")
        if self.has_gap():
            return replace(found, fault="gap")
        return replace(found, fault="gain") if self.gain_changed() else found

    def is_plainly_whole(self) -> bool:
        """Whether it steps just as was played. Any fault would show, so no path need be fitted."""
        if self.source is None:
            return False
        body, reach = self.record[self.mark : -self.mark], _ON_TIME * self._sample
        earlier, later = self.timing.neighbours(self.source, self.record.size, reach)
        return steps_alike(self.record, earlier, later, _ALIKE * math.sqrt(covariance(body, body)))

    @property
    def _resolution(self) -> float:
        if self.source is None:
            return 0.0
        if self.sweeps < _LEAST_SWEEPS:
            return self.spacing
        seen = count_edges(self.source) * min(1, self.timing.pace)
        return min(self.spacing, _EDGES_NEEDED / seen)

    @property
    def _sample(self) -> float:
        """The least slip that is looked for, in samples of the record."""
        return min(1, max(self.timing.pace, _LEAST_SLIP))

    def _neighbours(self, reach: float) -> tuple[Array, Array]:
        """The model `reach` samples earlier and later, or a whole sample if edges are rounded."""
        if self.source is None or reach >= 1:
            return beside(self.model)
        return self.timing.neighbours(self.source, self.record.size, reach)

    @cached_property
    def sweeps(self) -> float:
        """How many times the edges pass through every phase."""
        return float(np.ptp(self.timing.phase(np.array([0, self.record.size]))))

    @property
    def _silence(self) -> Array:
        return self.record[int(self.mark * _QUIET[0]) : int(self.mark * _QUIET[1])]

    @cached_property
    def _noise(self) -> float:
        """The variance of the record's first differences where nothing plays."""
        return float(np.square(np.diff(self._silence)).mean())

    def _sums(self, blocks: int) -> tuple[FitSums, FitSums, Array]:
        """Of the samples and of their first differences; and how much of the latter was played."""
        neighbours = self._neighbours(self._sample)
        levels, steps = (
            FitSums.of(self.record, self.model, neighbours, blocks, lag) for lag in (0, 1)
        )
        return levels, steps, step_power(self.held, blocks)

    @cached_property
    def _usual_sums(self) -> tuple[FitSums, FitSums, Array]:
        return self._sums(self.blocks)

    def slipped(self, allowance: float) -> bool:
        """Whether the delay jumps, by an `allowance` in samples more than is usually needed."""
        ways = [self._usual_sums]
        if self.spacing and _LEAST_BLOCKS < self.sweeps < 4 * self.blocks:
            # Sharp edges show a delay in steps of the spacing, which whole sweeps average out.
            ways.append(self._sums(round(self.sweeps / math.ceil(self.sweeps / self.blocks))))
        for levels, steps, power in ways:
            # Where little is played, the model is only the ringing of the fitted path.
            used = (steps.xx < 4 * power) & (20 * power > median(power[power > 0]))
            used &= (levels.ss > 0) & (steps.ss > 0)
            if 3 * self.spacing > self._sample:
                used &= ~self._on_edges(used.size)
            if used.sum() >= _LEAST_BLOCKS and any(
                self._delay_jumps(sums, used, allowance) for sums in (levels, steps)
            ):
                return True
        return False

    def _on_edges(self, blocks: int) -> Array:
        """The blocks in which edges stay on samples, so that all may show their wrong side."""
        phases = self.timing.phase((np.arange(blocks) + 0.5) * self.record.size / blocks)
        return np.asarray(np.abs(phases - phases.round()) < _ON_EDGE - self.sweeps / blocks / 4)

    def _delay_jumps(self, sums: FitSums, used: Array, allowance: float) -> bool:
        """Whether the `used` blocks' delays leave their straight line by most of a sample."""
        unit = self._sample if self.sharp else 1
        sample, drift = self._sample / unit, self.sweeps * self.spacing / used.size
        # The symbols' own edges may all lie at one phase, however many the holds' edges have.
        widest = 1 if self.sharp and self.spacing else self.spacing
        # A load can delay a smooth waveform, but not an edge.
        abrupt = self.sharp and median(sums.ss[used] / sums.xx[used]) > _ABRUPT
        if abrupt:  # Within a weak symbol on a carrier, a block may hold no edge at all.
            used = used & (sums.ss > _ABRUPT * sums.xx)
        if np.ptp(sums.delays[used]) < _SLIP * sample / 2:
            return False
        first, rise = replace(sums, ss=sums.ss * used).line()
        delays = (sums.delays - first - rise * (np.arange(used.size) + 0.5) / used.size)[used]
        weights = sums.ss[used]
        variances = 2 * self._noise / weights
        if not abrupt or self.timing.pace < 1:
            variances = np.maximum(variances, _errors(delays, weights) ** 2)
        terms = weights, weights * delays, weights**2 * variances, sums.es_squared[used]
        for length in {1, 1 + delays.size // 16, 1 + delays.size // 6}:
            weight, late, scatter, squares = (np.convolve(x, [1] * length, "valid") for x in terms)
            sure = late**2 > np.maximum(_SIGMAS**2 * scatter, _LEAST_EDGES * squares)
            found = np.append((late / weight)[sure], 0)
            # A sample on a slow edge seems up to half a spacing out, until the phase moves on.
            wobble = widest / unit / 2 * max(0, 1 - (length * drift / widest) ** 2) if widest else 0
            least = sample / 4 + wobble + allowance / unit
            if np.ptp(found) > _SLIP * sample and np.abs(found).max() > least:
                return True
        return False

    def has_gap(self) -> bool:
        """Whether several samples close together lack nearly all of the volts that are due.

        The marks are left out, since a nonlinear load treats them otherwise than the rest.
        """
        record, model, held = (
            x[self.mark : -self.mark] for x in (self.record, self.model, self.held)
        )
        some = np.arange(0, record.size, 1 + record.size // _SUBSAMPLE)
        some = some[held[some] != 0]
        if some.size < _LEVELS:
            return False
        expected, seen, zero = model[some], record[some], self._silence.mean()
        # What the record usually shows at each level of the model: a diode may clamp it.
        low, span = expected.min(), np.ptp(expected) or 1
        level = ((expected - low) * (_LEVELS / span)).astype(int)
        counts = np.bincount(level)
        curve = [np.bincount(level, x)[counts > 0] / counts[counts > 0] for x in (expected, seen)]
        usual = np.interp(low + span * (np.arange(_TABLE) + 0.5) / _TABLE, curve[0], curve[1])
        # A sharp edge may show a sample early or late.
        allowed = [self.model]
        if self.sharp or self.timing.pace >= 2:
            allowed += self._neighbours(self.timing.pace)

        def lacking(at: Array) -> tuple[Array, Array]:
            """The volts that are due at some samples, and those of them that are not there."""
            models = np.array([each[self.mark :].take(at) for each in allowed])
            near = usual.take(((models - low) * (_TABLE / span)).astype(int), mode="clip")
            nearest, due = record[at].clip(near.min(axis=0), near.max(axis=0)), near[0] - zero
            return due, (nearest - record[at]) * np.sign(due)

        rare_misfit = np.sort(np.abs(lacking(some)[1]))[-1 - some.size // 100]
        least = float(max(_LEAST_GAP * expected.std(), 3 * rare_misfit))
        at = np.flatnonzero(np.abs(record - model) > least)
        if at.size < _SILENCED:
            return False
        due, lack = lacking(at)
        silenced = (lack > least) & ((record[at] - zero) * due < (1 - _MISSING) * due**2)
        at = at[silenced & (np.abs(held[at]) > least / 2)]
        return bool((at[_SILENCED - 1 :] - at[: 1 - _SILENCED] < _GAP).any())

    def gain_changed(self) -> bool:
        """Whether the gain of some block between the marks stands out."""
        levels, steps, power = self._usual_sums
        in_mark = math.ceil(self.blocks * self.mark / self.record.size)
        power = power[in_mark:-in_mark]
        busy = in_mark + np.flatnonzero(power > power.sum() / self.blocks / 5)
        noise = self._noise * self.record.size / self.blocks
        if _gain_jumps(levels, busy, noise / 2):
            return True
        # A sample on a slow edge halves its step, though the gain is the same.
        return not self.sharp and _gain_jumps(steps, busy, noise)


def _errors(values: Array, weights: Array) -> Array:
    """Each value's standard error, from how neighbours differ, so that a jump does not count."""
    differences = np.diff(values)
    scores = (differences - median(differences)) / np.sqrt(1 / weights[1:] + 1 / weights[:-1])
    scale = _SIGMA_PER_MEDIAN * median(np.abs(scores))
    return np.asarray(scale / np.sqrt(np.minimum(weights, median(weights))))


def _gain_jumps(sums: FitSums, used: Array, noise: float) -> bool:
    """Whether a `used` block has a gain of its own. `noise` is its sum of squares in a block."""
    power = sums.xx[used]
    gains = sums.ex[used] / power
    if used.size < _LEAST_BLOCKS or np.ptp(gains) < GAIN_TOLERANCE:
        return False
    # A load that bends the gain also distorts the block.
    distortion = np.sqrt(((sums.ee[used] - noise) / power - gains**2).clip(0))
    errors = np.maximum(_errors(gains, power), np.sqrt(noise / power / LEAST_BLOCK))
    allowed = GAIN_TOLERANCE + 2 * distortion + _SIGMAS * errors
    return bool((np.abs(gains - median(gains)) > allowed).any())
