"""Cut each trial out of a recorded upload, by the reference channel alone."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from innocap.bench import Capture, Settings
from innocap.errors import InstrumentFault
from innocap.signals.fir import Array
from innocap.signals.readout import to_volts
from innocap.signals.sync import Alignment, Frame, align

_GAIN_TOLERANCE = 0.03
_LOADED_MARK_SPREAD = 0.25
"""How much a mark's height varies with the phase of the sampling, at worst: when the circuit
loads the source fully and the two rates are equal. Simulated RLC circuits reach 0.22."""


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
    gain_error: float
    """More than noise and the phase of the sampling can move `gain` by."""
    clipped: tuple[float, ...]
    """The fraction of each channel's samples at its rails, in the body after its wash-out."""
    peak: tuple[float, ...]
    """Each channel's largest value there, as a fraction of its range."""
    time: float

    def volts(self, channel: int) -> Array:
        return to_volts(self.codes[channel], self.scaling[channel])


class GainFault(InstrumentFault):
    """The reference shows other volts than before, so the circuit may be getting them too."""


@dataclass
class ReferenceGain:
    """The gain that the reference showed first, to which later trials are held."""

    first: float | None = None

    def checked(self, trace: Trace) -> Trace | GainFault:
        self.first = self.first or trace.gain
        if abs(trace.gain - self.first) <= _GAIN_TOLERANCE * abs(self.first) + trace.gain_error:
            return trace
        return GainFault(
            f"the reference channel's gain is {trace.gain / self.first:.3g} times what it was; "
            "check the generator's amplitude and load, the probe and any terminator"
        )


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
    loading: float
    """The largest share of the source's volts that the circuit can take off the reference."""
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

    def _phase_error(self) -> float:
        """The simpler the ratio of the rates, the fewer the phases at which a hold is sampled."""
        if self.shared_clock:
            return 0.0
        ratio = Fraction(self.settings.pace).limit_denominator(100)
        return _LOADED_MARK_SPREAD * self.loading / max(ratio.as_integer_ratio())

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
        gap = codes[0, int(start - 0.05 * lead) : int(start - 0.005 * lead)]
        per_code = float(capture.scaling[0, 1]) / self.mark
        return Trace(
            codes=codes,
            scaling=tuple(map(tuple, capture.scaling.tolist())),
            skews=capture.skews or (0.0,) * len(codes),
            start=start,
            first_step=start + frame.washout * pace * alignment.ratio,
            ratio=alignment.ratio,
            delay=(alignment.start / pace / alignment.ratio - frame.body_start) / rate,
            gain=float(alignment.height * per_code),
            # A mark averages the noise down about twelvefold, so the rms is a wide margin.
            gain_error=abs(float(gap.std()) * per_code) + self._phase_error(),
            clipped=tuple(clipped),
            peak=tuple(peak),
            time=self.time + slot * frame.samples / rate,
        )
