"""The frame around a trial, and finding it again on the reference channel.

    silence, mark, body, silence, mark, tag

The two marks are one noise-free, band-limited chirp: they give the record's start and the ratio
of the two clocks. The tag is a number that no other playback carries: it proves the record new.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from innocap.signals.delay import correlation
from innocap.signals.fir import Array
from innocap.signals.interpolation import peak_near, resample

# Lengths are in ticks, and frequencies in cycles per tick. A tick is a sample of the slower clock.
_MARK, _GAP = 512, 32
_BAND = (0.04, 0.2)
_BITS, _BIT, _BIT_CYCLES = 32, 16, 2
_PIVOT = 303
"""The tick at which a mark that a clock error has stretched lines up with its template."""
_LIKENESS = 0.5
"""The least share of a window's variance that the mark must explain."""
MOST_CLOCK_ERROR = 2e-3


def _mark(ticks: Array) -> Array:
    low, high = _BAND
    taper = np.sin(2 * np.pi * (np.minimum(ticks, _MARK - ticks) / _MARK).clip(0, 0.25)) ** 2
    return np.asarray(taper * np.sin(2 * np.pi * ticks * (low + (high - low) * ticks / _MARK / 2)))


def _bit(ticks: Array) -> Array:
    part = ticks / _BIT % 1
    return np.asarray(np.sin(np.pi * part) * np.sin(2 * np.pi * _BIT_CYCLES * part))


@dataclass(frozen=True)
class Frame:
    """The layout of one trial, in generator samples."""

    silence: int
    """Before each mark, for the circuit to ring down: its current shows on the reference."""
    body: int
    tick: float = 1.0
    """Generator samples per digitiser sample, or 1 if the digitiser is the faster."""
    washout: int = 0
    """The leading part of the body, whose response is discarded."""
    pause: int = 0
    """Silence after the tag."""

    @property
    def mark(self) -> int:
        """The length of a mark, with the short gap that follows it."""
        return math.ceil((_MARK + _GAP) * self.tick)

    @property
    def body_start(self) -> int:
        return self.silence + self.mark

    @property
    def spacing(self) -> int:
        """From the first mark to the second."""
        return self.mark + self.body + self.silence

    @property
    def samples(self) -> int:
        tag = math.ceil((_BITS * _BIT + _GAP) * self.tick)
        return self.body_start + self.spacing + tag + self.pause

    def stamp(self, trial: Array, tag: int, amplitude: float) -> None:
        """Write the marks and a 32-bit tag into the (samples,) waveform of one trial."""
        mark = amplitude * _mark((np.arange(self.mark) + 0.5) / self.tick)
        for at in (self.silence, self.silence + self.spacing):
            trial[at : at + mark.size] = mark
        ticks = (np.arange(int(_BITS * _BIT * self.tick)) + 0.5) / self.tick
        signs = 2 * (tag >> (ticks // _BIT).astype(np.int64) & 1) - 1
        trial[self.body_start + self.spacing :][: ticks.size] = amplitude * signs * _bit(ticks)


@dataclass(frozen=True)
class Alignment:
    """Where one trial lies in a record."""

    tag: int
    start: float
    """The fractional index at which its body begins."""
    ratio: float
    """Digitiser samples that really pass per nominal one."""
    height: float
    """Of its first mark, in the reference's units; negative if it is inverted."""


def align(
    reference: Array, frame: Frame, pace: float, shared_clock: bool = False
) -> list[Alignment]:
    """Every whole trial in a reference channel, in order.

    `pace` is the nominal number of digitiser samples per generator sample.
    """
    tick, spacing = frame.tick * pace, frame.spacing * pace
    found = []
    for (first, height), (second, _) in itertools.pairwise(_marks(reference, tick)):
        ratio = (second - first) / spacing
        if abs(ratio - 1) > MOST_CLOCK_ERROR + 1 / spacing:
            continue
        lead = frame.mark * pace * ratio - _PIVOT * tick * (ratio - 1)
        if second + lead + _BITS * _BIT * tick * ratio > reference.size:
            continue
        tag = _read_tag(reference, second + lead, tick * ratio, height)
        if shared_clock:
            # Every sample falls on the edge that ends a hold, half a sample after its middle.
            found.append(Alignment(tag, float(round(first + lead - 0.5)), 1.0, height))
        else:
            found.append(Alignment(tag, first + lead, ratio, height))
    return found


def _marks(reference: Array, tick: float) -> list[tuple[float, float]]:
    """The fractional index and the height of each mark; `tick` is in samples of the reference."""
    template = _mark(np.arange(math.ceil(_MARK * tick)) / tick)
    template = (template - template.mean()).astype(np.float32)
    size, energy = template.size, float(template @ template)
    if reference.size < 2 * size:
        return []
    match = correlation(reference, template)
    blocks = np.abs(match).reshape(-1, size)
    tops = np.pad(blocks.max(axis=1), 1)
    chosen = np.flatnonzero((tops[1:-1] > tops[:-2] / 2) & (tops[1:-1] > tops[2:] / 2))
    places = chosen * size + blocks[chosen].argmax(axis=1)
    places = places[places <= reference.size - size]
    windows = np.lib.stride_tricks.sliding_window_view(reference, size)[places]
    variation = size * windows.var(axis=1, dtype=np.float32)
    marks: list[tuple[float, float]] = []
    for place in places[(match[places] ** 2 > _LIKENESS * energy * variation) & (variation > 0)]:
        at, value = peak_near(match, int(place), math.ceil(8 * tick))
        # A mark on the edge of two blocks is seen from both.
        if not marks or at - marks[-1][0] > size:
            marks.append((at, value / energy))
    return marks


def _read_tag(reference: Array, start: float, tick: float, height: float) -> int:
    ticks = np.arange(_BITS * _BIT) + 0.5
    wave = resample(reference, start + tick / 2, tick, ticks.size) * _bit(ticks)
    ones = wave.reshape(_BITS, _BIT).sum(axis=1) * height > 0
    return sum(1 << int(place) for place in np.flatnonzero(ones))
