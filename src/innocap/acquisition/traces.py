"""Cut each trial out of a recorded upload, by the reference channel alone."""

from dataclasses import dataclass

import numpy as np

from innocap.bench import Capture, Settings
from innocap.errors import InstrumentFault
from innocap.signals.fir import Array
from innocap.signals.readout import to_volts
from innocap.signals.sync import Alignment, Frame, align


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
    delay: float
    """Seconds from the start of the recording to the start of the trial's frame."""
    gain: float
    """The marks' height on the reference, over the height that was played."""
    clipped: tuple[float, ...]
    """The fraction of each channel's samples at its rails, in the body after its wash-out."""
    peak: tuple[float, ...]
    """Each channel's largest value there, as a fraction of its range."""
    time: float

    def volts(self, channel: int) -> Array:
        return to_volts(self.codes[channel], self.scaling[channel])


@dataclass(frozen=True)
class Upload:
    """One playback of some framed trials as recorded, with all that is needed to cut them out."""

    capture: Capture | InstrumentFault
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

    def traces(self) -> list[Trace | InstrumentFault]:
        """Each trial, or why it is not to be trusted. Responses play no part."""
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
        return [
            self._trace(capture, by_tag[tag], slot) if tag in by_tag else InstrumentFault(fault)
            for slot, tag in enumerate(self.tags)
        ]

    def _trace(self, capture: Capture, alignment: Alignment, slot: int) -> Trace:
        frame, pace, rate = self.frame, self.settings.pace, self.settings.generator_rate
        lead = (frame.body_start - frame.silence) * pace
        first = max(0, round(alignment.start - lead * alignment.ratio))
        codes = capture.codes[:, first : first + int(frame.spacing * pace + lead)]
        start = alignment.start - first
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
            first_step=start + frame.washout * pace * alignment.ratio,
            ratio=alignment.ratio,
            delay=(alignment.start / pace / alignment.ratio - frame.body_start) / rate,
            gain=float(alignment.height * capture.scaling[0, 1] / self.mark),
            clipped=tuple(clipped),
            peak=tuple(peak),
            time=self.time + slot * frame.samples / rate,
        )
