"""Cut each trial out of a recorded upload, by the reference channel alone."""

import math
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from innocap.bench import Capture, Settings
from innocap.errors import InstrumentFault
from innocap.signals.fir import Array
from innocap.signals.interpolation import resample
from innocap.signals.readout import to_volts
from innocap.signals.reference import GAIN_TOLERANCE, ReferenceMatch, compare
from innocap.signals.staircase import Timing
from innocap.signals.sync import Alignment, Frame, align

_ADVICE = "if this repeats, look for dropouts or a loose cable, and run `innocap check`"
_FAULTS = {
    "slip": f"the reference slipped: a sample was lost or doubled; {_ADVICE}",
    "gap": f"the reference has a gap: it was silent where the waveform was not; {_ADVICE}",
    "gain": f"the reference channel's gain changed during the playback; {_ADVICE}",
}


@dataclass(frozen=True)
class Trace:
    """One trial, cut from its first sync mark to its second."""

    codes: Array
    """(channels, samples), the reference first."""
    scaling: tuple[tuple[float, ...], ...]
    skews: tuple[float, ...]
    start: float
    """The fractional index in `codes` at which the body begins."""
    first_step: float
    """The same for step 0, which follows the wash-out."""
    ratio: float
    resolution: float
    """Seconds within which sharp edges leave `start` unknown."""
    delay: float
    """Seconds from the start of the recording to the start of the trial's frame."""
    gain: float
    """The marks' height on the reference, over the height that was played."""
    rough_gain: float
    """The same by the marks' match alone, with no model of the edges."""
    gain_error: float
    """More than noise and the phase of the sampling can move `gain` by."""
    clipped: tuple[float, ...]
    """The fraction of each channel's samples at its rails, in the body after its wash-out."""
    peak: tuple[float, ...]
    """Each channel's largest value there, as a fraction of its range."""
    time: float

    def volts(self, channel: int) -> Array:
        return to_volts(self.codes[channel], self.scaling[channel])

    def resampled(self, step: float, count: int) -> "Trace":
        """As a digitiser would have seen it that takes `count` samples, `step` of these apart."""
        margin = math.ceil(2 * step)
        padded = np.pad(self.codes, [(0, 0), (0, margin)], "edge")
        values = np.rint([resample(row, 0, step, count) for row in padded])
        ends = np.iinfo(self.codes.dtype)
        codes = values.clip(ends.min, ends.max).astype(self.codes.dtype)
        return replace(
            self, codes=codes, start=self.start / step, first_step=self.first_step / step
        )


class GainChange(InstrumentFault):
    """The reference's volts changed in a playback, so the circuit's may have changed too."""


class GainFault(GainChange):
    """The reference shows other volts throughout a trial than it did in the first."""


def _same_gain(first: float, later: float, error: float) -> bool:
    return abs(later - first) <= GAIN_TOLERANCE * abs(first) + error


@dataclass
class ReferenceGain:
    """The gain that the reference showed first, to which later trials are held.

    Edges that are half rounded off fit either of two models, whose gains differ by some percent.
    A real change moves the rough gain as well.
    """

    first: float | None = None
    _first_rough: float | None = None

    def checked(self, trace: Trace) -> Trace | GainFault:
        self.first = self.first or trace.gain
        if _same_gain(self.first, trace.gain, trace.gain_error):
            self._first_rough = self._first_rough or trace.rough_gain
            return trace
        if self._first_rough and _same_gain(self._first_rough, trace.rough_gain, 0.0):
            return trace
        return GainFault(
            f"the reference channel's gain is {trace.gain / self.first:.3g} times what it was; "
            "check the generator's amplitude and load, the probe and any terminator"
        )


@dataclass(frozen=True)
class Upload:
    """One playback of some framed trials as recorded, with all that is needed to cut them out."""

    recording: Future[Capture]
    played: Array
    """(outputs, trials, frame.samples) volts at the circuit's source."""
    tags: list[int]
    """Of each trial, in the order played."""
    time: float
    """Unix seconds at which it began."""
    frame: Frame
    mark: float
    """The sync marks' volts at the circuit's source."""
    settings: Settings
    shared_clock: bool
    can_widen: tuple[bool, ...]
    """For each channel, whether a trial that clips it should be taken again on a wider range."""
    drives: int
    """How many of the outputs play symbols."""

    @cached_property
    def capture(self) -> Capture | InstrumentFault:
        """It waits for the digitiser to be read."""
        fault = self.recording.exception()
        return fault if isinstance(fault, InstrumentFault) else self.recording.result()

    def traces(self, marks_only: bool = False) -> list[Trace | InstrumentFault]:
        """Each trial, or why it is not to be trusted. Responses play no part.

        With `marks_only`, the reference between the marks is not compared with what was played.
        """
        capture = self.capture
        if isinstance(capture, InstrumentFault):
            return [capture] * len(self.tags)
        found = align(capture.codes[0], self.frame, self.settings.pace, self.shared_clock)
        by_tag = {alignment.tag: alignment for alignment in found}
        if not found:
            fault = (
                "no sync marks on the reference; check that digitiser.reference is wired to the "
                "drive and that drive.amplitude stands above its noise, and run `innocap check`"
            )
        elif by_tag.keys().isdisjoint(self.tags):
            fault = "a stale record: its tag is that of another playback"
        else:
            fault = "the record does not hold the whole trial"
        traces: list[Trace | InstrumentFault] = []
        for slot, tag in enumerate(self.tags):
            if traces and isinstance(traces[-1], GainChange):
                traces.append(traces[-1])
            elif tag in by_tag:
                traces.append(self._trace(capture, by_tag[tag], slot, marks_only))
            else:
                traces.append(InstrumentFault(fault))
        return traces

    def _trace(
        self, capture: Capture, alignment: Alignment, slot: int, marks_only: bool
    ) -> Trace | InstrumentFault:
        frame, pace, rate = self.frame, self.settings.pace, self.settings.generator_rate
        lead = frame.mark * pace
        origin = alignment.start - lead * alignment.ratio
        first = max(0, round(origin))
        codes = capture.codes[:, first : first + int(frame.spacing * pace + lead)]
        found = ReferenceMatch(Timing(origin - first, pace * alignment.ratio), (1.0, 1.0))
        if not marks_only:
            played = self.played[:, slot, frame.silence : frame.body_start + frame.spacing]
            record = np.multiply(codes[0], self.mark / alignment.height, dtype=np.float32)
            found = compare(
                record, played, found.timing, frame.mark, self.shared_clock, self.drives
            )
        per_code = float(capture.scaling[0, 1]) / self.mark
        rough_gain = alignment.height * per_code
        gain, last_gain = (each * rough_gain for each in found.gains)
        # A mark averages the noise down about twelvefold, so the rms is a wide margin.
        noise = float(codes[0, int(0.95 * lead) : int(0.995 * lead)].std())
        gain_error = abs(noise * per_code) + abs(gain) * found.gain_error
        if found.fault in ("slip", "gap"):
            return InstrumentFault(_FAULTS[found.fault])
        if found.fault or not _same_gain(gain, last_gain, gain_error):
            return GainChange(_FAULTS["gain"])
        ratio = found.timing.pace / pace
        start = found.timing.origin + lead * ratio
        kept = codes[:, int(start + frame.washout * pace) : int(start + frame.body * pace)]
        extremes = np.stack([kept.min(axis=1), kept.max(axis=1)], axis=1)
        low, high = capture.rails
        clipped, peak = [], []
        for row, ends, scaling, span in zip(
            kept, extremes, capture.scaling, self.settings.ranges, strict=True
        ):
            hit = ends[0] <= low or ends[1] >= high
            clipped.append(float(np.mean((row <= low) | (row >= high))) if hit else 0.0)
            peak.append(float(np.abs(to_volts(ends, scaling)).max() / span))
        return Trace(
            codes=codes,
            scaling=tuple(map(tuple, capture.scaling.tolist())),
            skews=capture.skews or (0.0,) * len(codes),
            start=start,
            first_step=start + frame.washout * pace * ratio,
            ratio=ratio,
            resolution=found.resolution / self.settings.digitiser_rate,
            delay=((first + start) / pace / ratio - frame.body_start) / rate,
            gain=gain,
            rough_gain=rough_gain,
            gain_error=gain_error,
            clipped=tuple(clipped),
            peak=tuple(peak),
            time=self.time + slot * frame.samples / rate,
        )
