"""From a trial's samples to its rows: the steps that every trial holds, readouts and symbols.

The signal code brings numba with it, so it is imported only when samples must be interpolated.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from innocap.errors import InputError, option
from innocap.importers.cutting import MOST_INPUT_CHANGE, RawTrial, input_change
from innocap.importers.options import ImportOptions
from innocap.importers.timebase import Array
from innocap.mask import count_nodes
from innocap.signals.filters import lowpass_span

LEAST_MATCH = 0.5
"""The correlation of two aligned references. A reference may carry the injected noise too."""


@dataclass(frozen=True)
class ClockFit:
    """Sample i of an input's first trial lies at `shift + ratio * i` in this one."""

    shift: float = 0.0
    ratio: float = 1.0


@dataclass(frozen=True)
class Steps:
    """The steps that every trial holds. With no symbol time, every sample is a step."""

    options: ImportOptions
    rate: float | None
    samples: float
    """In one step."""
    skipped: int
    """Steps left out at the start of each trial."""
    count: int
    reach: tuple[float, float]
    """Samples before and after an instant that its reading depends on."""

    @classmethod
    def fit(
        cls,
        options: ImportOptions,
        rate: float | None,
        length: int,
        timings: Sequence[ClockFit],
        symbols: int,
    ) -> "Steps":
        """The steps, of at most `symbols`, that trials of this length hold at these timings."""
        if not options.symbol_time:
            samples = 1.0
        elif not rate:
            raise InputError(
                f"{option('symbol_time')} needs the sample rate, and no file gives it; add "
                f"{option('rate')}"
            )
        elif (samples := round(options.symbol_time * rate, 9)) < 1:
            raise InputError(
                f"a symbol would be {samples:.3g} samples; check {option('symbol_time')}"
            )
        elif samples < count_nodes(options.mask):
            raise InputError(
                f"a symbol is {samples:.3g} samples, too few for {count_nodes(options.mask)} "
                f"nodes; check {option('symbol_time')} and {option('mask')}"
            )
        before = after = 0.0
        if options.reference or options.symbol_time:
            from innocap.signals.interpolation import REACH

            before = after = REACH
        if options.filter_cutoff and rate:
            before = max(before, lowpass_span(options.filter_cutoff) * rate)
        first = max((before - timing.shift) / timing.ratio for timing in timings)
        last = min((length - after - timing.shift) / timing.ratio for timing in timings)
        skipped = math.ceil(first / samples)
        count = min(math.floor(last / samples), symbols) - skipped
        if count < 1:
            shifts = [timing.shift for timing in timings]
            raise InputError(
                f"trials of {length:,} samples, shifted by {min(shifts):.0f} to "
                f"{max(shifts):.0f}, share no whole step of {samples:g} after the {before:.0f} "
                f"that filters need; check {option('symbol_time')}, {option('cutoff')} and "
                f"{option('reference')}, or record longer trials"
            )
        return cls(options, rate, samples, skipped, count, (before, after))

    @property
    def interpolates(self) -> bool:
        return bool(self.options.reference or self.options.symbol_time)

    def start(self, timing: ClockFit) -> float:
        """Where step 0 begins. A step is read at its end, so a lone sample's begins before it."""
        first = self.skipped * self.samples - (0 if self.options.symbol_time else 1)
        return timing.shift + timing.ratio * first

    def touched(self, gaps: Array, timing: ClockFit) -> Array:
        """Which steps depend on any of the samples marked in `gaps`."""
        if not self.interpolates:
            return gaps[: self.count]
        before, after = self.reach
        edges = self.start(timing) + timing.ratio * self.samples * np.arange(self.count + 1)
        places = np.flatnonzero(gaps)
        return places.searchsorted(edges[:-1] - before) < places.searchsorted(edges[1:] + after)

    def features(self, channels: list[str]) -> list[str]:
        if not self.options.symbol_time:
            return channels
        from innocap.signals.readout import feature_names

        return feature_names(channels, self.options.taps, self.options.carrier)

    def readout(self, samples: Array, timing: ClockFit, symbols: Array | None = None) -> Array:
        """(steps, features) from (channels, samples)."""
        if not self.interpolates:
            return samples.T
        from innocap.signals.readout import readouts

        rate = self.rate or 1.0
        return readouts(
            samples,
            start=self.start(timing),
            ratio=timing.ratio,
            rate=rate,
            symbol_time=self.options.symbol_time or 1 / rate,
            steps=self.count,
            taps=self.options.taps,
            carrier=self.options.carrier,
            cutoff=self.options.filter_cutoff,
            whole_band=True,
            symbols=symbols,
        )


def _not_repeated(how: str, late: str = "") -> InputError:
    return InputError(
        f"the input does not repeat: {how}. Check {option('period')} and {option('axes')}; if the "
        f"files hold several inputs, give the trials of each with {option('repeats')}{late}"
    )


def mended(trial: RawTrial) -> tuple[RawTrial, Array | None]:
    """The trial with straight lines across its gaps, and which samples those are, if any."""
    filled: dict[str, Any] = {}
    gaps = np.zeros(trial.readout.shape[1], bool)
    for role in ("readout", "input", "reference"):
        if (values := getattr(trial, role)) is None or (known := np.isfinite(values)).all():
            continue
        if not known.any(axis=1).all():
            raise InputError(f"a {role} channel has no values in {trial.origin}; leave it out")
        places = np.arange(values.shape[1])
        rows = [np.interp(places, places[k], row[k]) for row, k in zip(values, known, strict=True)]
        filled[role] = np.array(rows, values.dtype)
        gaps |= ~known.all(axis=0)
    return replace(trial, **filled), gaps if filled else None


@dataclass
class Aligner:
    """Finds each trial's timing against the first trial of its input."""

    worst_match: float = 1.0
    _templates: dict[int, tuple[str, Array]] = field(default_factory=dict)

    def timing(self, trial: RawTrial) -> ClockFit:
        if trial.reference is None:
            return ClockFit()
        from innocap.signals.delay import SHORTEST, find_delay_and_ratio

        if len(trial.reference) > 1 or trial.reference.size < SHORTEST:
            raise InputError(
                f"{option('reference')} must be one channel of {SHORTEST} samples or more, and in "
                f"{trial.origin} it is {len(trial.reference)} of {trial.reference.shape[1]}"
            )
        if not np.ptp(record := trial.reference[0]):
            raise InputError(
                f"the reference is constant in {trial.origin}; name the drive's channel"
            )
        if trial.repeat == 0:
            self._templates[trial.index] = trial.origin, record.copy()
            return ClockFit()
        origin, template = self._templates[trial.index]
        delay = find_delay_and_ratio(template, record)
        if (match := delay.match) < LEAST_MATCH:
            raise _not_repeated(
                f"at its best alignment the reference in {trial.origin} has a correlation of only "
                f"{match:.2f} with that in {origin}"
            )
        self.worst_match = min(self.worst_match, match)
        return ClockFit(delay.shift, delay.ratio)


@dataclass
class Symbols:
    """Each input's symbols, as the mean over its trials."""

    steps: Steps
    largest_change: float = 0.0
    least_held: float = 1.0
    """The share of a recorded drive's variance that its symbols explain."""
    mask: Array | None = None
    """(channels, nodes), as stated or as the first recorded drive shows it."""
    _firsts: dict[int, tuple[str, Array, Array]] = field(default_factory=dict)
    _means: dict[int, Array] = field(default_factory=dict)
    _counts: dict[int, Array | int] = field(default_factory=dict)

    def add(self, trial: RawTrial, timing: ClockFit, gaps: Array | None) -> None:
        """The steps marked in `gaps` were filled in, and count only if no trial has them."""
        weight = 1 if gaps is None else 1 - gaps[:, None]
        if trial.input is None:
            return
        if trial.repeat == 0:
            first = self._read(trial.input, trial.readout.shape[1], ClockFit())
            if (first == first[0]).all():
                raise InputError(
                    f"the input is constant in {trial.origin}; name the drive's channel"
                )
            self._firsts[trial.index] = trial.origin, trial.input, first
            self._means[trial.index], self._counts[trial.index] = first, weight
            return
        origin, drive, first = self._firsts[trial.index]
        # The very same values are the input as programmed, which no trigger has shifted.
        if np.array_equal(drive, trial.input):
            return
        symbols = self._read(trial.input, trial.readout.shape[1], timing)
        if (change := input_change(first, symbols)) > MOST_INPUT_CHANGE:
            late = f"; if trials start at different times, align them with {option('reference')}"
            raise _not_repeated(
                f"{trial.origin} differs from {origin} by {change:.0%} of the input's variance, "
                f"and the limit is {MOST_INPUT_CHANGE:.0%}",
                late if trial.reference is None else "",
            )
        self.largest_change = max(self.largest_change, change)
        mean, count = self._means[trial.index], self._counts[trial.index] + weight
        self._means[trial.index] = mean + (symbols - mean) * (weight / np.maximum(count, 1))
        self._counts[trial.index] = count

    def _read(self, drive: Array, length: int, timing: ClockFit) -> Array:
        """(steps, channels). A drive shorter than the trial's `length` is itself the symbols."""
        steps, options = self.steps, self.steps.options
        if drive.shape[1] < length:
            return drive.T[steps.skipped : steps.skipped + steps.count]
        if not options.symbol_time:
            return steps.readout(drive, timing)
        from innocap.signals.symbols import RecordedDrive

        samples, cycles = timing.ratio * steps.samples, (options.carrier or 0) * options.symbol_time
        recorded = RecordedDrive(drive, steps.start(timing), samples, steps.count, cycles)
        if self.mask is None:
            self.mask = recorded.mask(options.mask, options.taps)
        symbols, held = recorded.symbols(self.mask)
        self.least_held = min(self.least_held, held)
        return symbols

    def first(self, input: int) -> Array | None:
        """An input's symbols, as its first trial gave them."""
        return self._firsts[input][2] if input in self._firsts else None

    def real(self) -> dict[int, Array]:
        """(steps,) or (steps, channels) for each input; complex ones along their main axis."""
        means = self._means
        if any(np.iscomplexobj(u) for u in means.values()):
            phase = np.angle(sum((u**2).sum(axis=0) for u in means.values())) / 2
            means = {input: (u * np.exp(-1j * phase)).real for input, u in means.items()}
        return {input: u[:, 0] if u.shape[1] == 1 else u for input, u in means.items()}
