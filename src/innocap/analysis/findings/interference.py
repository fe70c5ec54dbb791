"""What reaches the readout from outside the circuit: hum, pickup and the instruments' floor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from innocap.analysis.findings.sample import (
    LEAST_CAPACITY,
    LEAST_STEPS,
    Finding,
    Sample,
    exceeds_zero,
    in_blocks,
    power,
)
from innocap.capacity.arrays import Array

MAINS = (50, 60)
HARMONICS = range(1, 6)
COHERENT_SECONDS = 1.0
"""Mains frequency wanders, so a longer record is fitted in pieces."""
MOST_BINS = 512
LEAST_LINE = 5
"""How many times its neighbours a tone's bin must be."""


@dataclass(frozen=True)
class Spectrum:
    """One-sided densities that sum over frequency to shares of the rank."""

    frequency: Array
    """In hertz, or in cycles per step if the symbol time is unknown."""
    noise: Array
    floor: Array | None


class Periodograms:
    """Of the noise, the trial mean and the floor, (bins,), with each bin's share of the rank."""

    def __init__(self, sample: Sample) -> None:
        groups, repeats, self.steps, _ = sample.x.shape
        self.noise = _periodogram(sample.residuals)
        self.mean = _periodogram(sample.mean)
        self.floor = None if sample.floor is None else _periodogram(sample.floor)
        self._dof = 2 * groups * (repeats - 1)

    def spectrum(self, symbol_time: float | None) -> Spectrum:
        duration = self.steps * (symbol_time or 1)
        width = -(-len(self.noise) // MOST_BINS)

        def binned(values: Array) -> Array:
            pooled = values[1:][: (len(values) - 1) // width * width].reshape(-1, width)
            return np.asarray(pooled.mean(axis=1))

        floor = None if self.floor is None else binned(self.floor) * duration
        frequency = binned(np.arange(len(self.noise)) / duration)
        return Spectrum(frequency, binned(self.noise) * duration, floor)

    def has_line(self, cycles_per_step: float) -> bool:
        """Whether the bin that a tone aliases to stands far above those on both sides."""
        centre = round(abs(cycles_per_step - round(cycles_per_step)) * self.steps)
        if not 0 < centre < len(self.noise):
            return False
        if self.floor is not None:
            return _stands_out(self.floor, centre, dof=2)
        # A sharp resonance shows in the noise too, but it lifts the signal just as much.
        near = slice(max(centre - 1, 0), centre + 2)
        noisier = (
            self.noise[near].sum() * self.mean.sum() > 3 * self.mean[near].sum() * self.noise.sum()
        )
        return bool(noisier) and _stands_out(self.noise, centre, self._dof)

    @property
    def width(self) -> float:
        """The bins that the readout fills: about the number of ring-down times in a trial."""
        return max(
            float(p.sum() ** 2 / (p @ p)) if p.any() else 0.0 for p in (self.noise, self.mean)
        )


def hum(
    sample: Sample, lines: Periodograms, symbol_time: float | None, least: float
) -> tuple[list[Finding], Sample]:
    """Also gives the sample without the hum, which would pass for other flaws."""
    if not symbol_time:
        return [], sample
    best, size, mains = sample, 0.0, 0
    for base in MAINS:
        tones = [
            k * base * symbol_time for k in HARMONICS if lines.has_line(k * base * symbol_time)
        ]
        if tones:
            span = max(16, round(COHERENT_SECONDS / symbol_time))
            floor = None if sample.floor is None else _without(sample.floor, tones, span)
            clean = replace(sample, x=_without(sample.x, tones, span), floor=floor)
            if (removed := float(sample.noise.sum() - clean.noise.sum())) > size:
                best, size, mains = clean, removed, base
    found = Finding(
        "hum",
        f"mains hum at {mains} Hz or its harmonics adds {size:.2g} to C_i",
        size,
        "break ground loops, shorten and shield the readout's cable, or drive on a carrier",
    )
    return [found] if size > least else [], best


def pickup(sample: Sample, least: float) -> Iterator[Finding]:
    """A silent record shares nothing with the trials, unless it comes with every trigger."""
    if sample.floor is None or len(sample.floor) < LEAST_STEPS:
        return
    silent = sample.floor - sample.floor.mean(axis=0)
    shared = in_blocks(silent * sample.mean.mean(axis=0)).mean(axis=1).sum(axis=1)
    size = float(shared.mean())
    if size > least and exceeds_zero(shared):
        yield Finding(
            "pickup",
            "the silent floor record repeats in the trials: interference locked to the trigger "
            f"takes up to {power(silent):.2g} of the rank, and about {size:.2g} counts as C_ip",
            size,
            "route the trigger and sync cables away from the readout, and shield it",
        )


def floor(floor_c_i: float, c_i: float) -> Iterator[Finding]:
    if floor_c_i > max(c_i / 4, LEAST_CAPACITY):
        yield Finding(
            "floor",
            f"the instruments' floor explains {floor_c_i:.2g} of a C_i of {c_i:.2g}, so C_i "
            "does not measure the injected noise alone",
            floor_c_i,
            "raise noise.temperature, shield and amplify the readout, or use fewer taps",
        )


def _without(x: Array, tones: list[float], span: int) -> Array:
    """(..., steps, rank) less its best fit by these cycles per step, in pieces of about `span`."""
    pieces = []
    for piece in np.array_split(x, -(-x.shape[-2] // span), axis=-2):
        phases = 2 * np.pi * np.outer(np.arange(piece.shape[-2]), tones)
        waves = np.hstack([np.cos(phases), np.sin(phases)])
        pieces.append(piece - waves @ (np.linalg.pinv(waves, 1e-6) @ piece))
    return np.concatenate(pieces, axis=-2)


def _stands_out(values: Array, centre: int, dof: int) -> bool:
    count = min(16, 2 + 64 // dof)
    sides = values[1 : max(centre - 2, 0)][-count:], values[centre + 3 :][:count]
    background = max((np.median(side) for side in sides if side.size), default=np.inf)
    # Laurent and Massart's chi-square bound at exp(-12), and half again for the background.
    chance = 1.5 * (1 + 2 * (12 / dof) ** 0.5 + 24 / dof)
    return bool(values[centre] > max(chance, LEAST_LINE) * background)


def _periodogram(x: Array) -> Array:
    steps = x.shape[-2]
    window = np.hanning(steps + 2)[1:-1]
    series = np.moveaxis(x - x.mean(axis=-2, keepdims=True), -2, -1).reshape(-1, steps)
    squares = np.abs(np.fft.rfft(series * window)) ** 2
    shares: Array = 2 * x.shape[-1] * squares.mean(axis=0) / (steps * window @ window)
    return shares
