"""From a trial's samples to its rows: the steps that every trial holds, readouts and symbols.

The signal code brings numba with it, so it is imported only when samples must be interpolated.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from innocap.errors import InputError
from innocap.importers.plan import Plan
from innocap.importers.recording import Array
from innocap.signals.filters import lowpass_span


@dataclass(frozen=True)
class Steps:
    """With no symbol time, every sample is a step."""

    plan: Plan
    rate: float | None
    samples: float
    """In one step."""
    skipped: int
    """Steps left out at the start of each trial."""
    count: int

    @classmethod
    def fit(
        cls, plan: Plan, rate: float | None, length: int, shifts: Sequence[float], symbols: int
    ) -> "Steps":
        """The steps, of at most `symbols`, that trials of this length hold at all these shifts."""
        if not plan.symbol_time:
            samples = 1.0
        elif not rate:
            raise InputError(
                "--symbol-time needs the sample rate, and no file gives it; add --rate"
            )
        elif (samples := round(plan.symbol_time * rate, 9)) < 1:
            raise InputError(f"a symbol would be {samples:.3g} samples; check --symbol-time")
        before = after = 0.0
        if plan.reference or plan.symbol_time:
            from innocap.signals.interpolation import REACH

            before = after = REACH
        if plan.filter_cutoff and rate:
            before = max(before, lowpass_span(plan.filter_cutoff) * rate)
        skipped = math.ceil((before - min(shifts)) / samples)
        count = min(math.floor((length - after - max(shifts)) / samples), symbols) - skipped
        if count < 1:
            raise InputError(
                f"trials of {length:,} samples, shifted by {min(shifts):.0f} to {max(shifts):.0f}, "
                f"share no whole step of {samples:g} after the {before:.0f} that filters need; "
                "check --symbol-time, --cutoff and --reference, or record longer trials"
            )
        return cls(plan, rate, samples, skipped, count)

    @property
    def interpolates(self) -> bool:
        return bool(self.plan.reference or self.plan.symbol_time)

    def start(self, shift: float) -> float:
        """Where step 0 begins. A step is read at its end, so a lone sample's begins before it."""
        return shift + self.skipped * self.samples - (not self.plan.symbol_time)

    def features(self, channels: list[str]) -> list[str]:
        if not self.plan.symbol_time:
            return channels
        from innocap.signals.readout import feature_names

        return feature_names(channels, self.plan.taps, self.plan.carrier)

    def readout(self, samples: Array, shift: float) -> Array:
        """(steps, features) from (channels, samples)."""
        if not self.interpolates:
            return samples.T
        from innocap.signals.readout import readouts

        rate = self.rate or 1.0
        return readouts(
            samples,
            start=self.start(shift),
            rate=rate,
            symbol_time=self.plan.symbol_time or 1 / rate,
            steps=self.count,
            taps=self.plan.taps,
            carrier=self.plan.carrier,
            cutoff=self.plan.filter_cutoff,
            whole_band=True,
        )

    def symbols(self, drive: Array, length: int, shift: float) -> tuple[Array, float]:
        """(steps, channels) from a recorded drive, and the share of its variance that they hold.

        A drive shorter than the trial's `length` is the symbols themselves. With a carrier, each
        recorded symbol is a complex amplitude, since the drive's phase is not known.
        """
        if drive.shape[1] < length:
            return drive.T[self.skipped : self.skipped + self.count], 1.0
        if not self.plan.symbol_time:
            return self.readout(drive, shift), 1.0
        from innocap.signals.interpolation import resample

        n = round(self.samples)
        start, step = self.start(shift), self.samples / n
        wave = np.stack([resample(row, start, step, self.count * n) for row in drive])
        variance = wave.var() or 1.0
        wave = wave.reshape(len(drive), self.count, n)
        if not self.plan.carrier:
            # The middle half of a symbol is clear of the edges on both sides.
            held = wave[..., n // 4 : n - n // 4].mean(axis=2)
            return held.T, float(wave.mean(axis=2).var() / variance)
        cycles = self.plan.carrier * self.plan.symbol_time
        amplitudes = wave @ np.exp(-2j * np.pi * cycles * np.arange(n) / n) * 2 / n
        amplitudes *= np.exp(-2j * np.pi * cycles * np.arange(self.count))
        return amplitudes.T, float(np.mean(np.abs(amplitudes) ** 2) / 2 / variance)
