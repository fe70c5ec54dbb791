"""Frame trials and play them, on ranges that hold the response."""

import itertools
import math
import secrets
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import TypeVar

import numpy as np

from innocap.acquisition.safety import Peaks, check_peaks
from innocap.acquisition.traces import Trace, Upload
from innocap.bench import Bench, Capture, Cost, Limits, Request, Rig, Settings
from innocap.config.units import spell
from innocap.errors import InputError, InstrumentError, InstrumentFault
from innocap.signals.fir import Array
from innocap.signals.sync import MOST_CLOCK_ERROR, Frame

MOST_ATTEMPTS = 8
_HEADROOM = 1.6
"""A pilot's peak is near 4 standard deviations, and a night's run reaches 6."""
_MOST_PILOTS = 6
_NARROWEST_RANGE = 0.01

Result = TypeVar("Result")
Body = tuple[Array, Array | None]
"""One trial's drive and noise, (frame.body,) volts each, at the circuit's source.

Several drives are (drives, frame.body). The noise joins the first.
"""


def fresh_tags(serial: int | None = None) -> Iterator[int]:
    """A 32-bit tag for each playback. They follow from `serial`, which is random by default."""
    first = secrets.randbits(32) if serial is None else serial
    return (zlib.crc32(number.to_bytes(8)) for number in itertools.count(first + 1))


class Player:
    """Plays uploads of `count` framed trials at about `rate`, never beyond `peaks`."""

    settings: Settings
    ranges: tuple[float, ...] = ()
    """As last asked for; `settings.ranges` are the instrument's nearest."""

    def __init__(
        self,
        bench: Bench,
        rig: Rig,
        frame: Frame,
        rate: float,
        peaks: Peaks,
        count: int = 1,
        tags: Iterator[int] | None = None,
    ) -> None:
        check_peaks(bench, rig.limits, peaks)
        self.bench, self.rig, self.frame, self.peaks = bench, rig, frame, peaks
        self.limits = rig.limits
        self._rate, self._count, self._tags = rate, count, tags or fresh_tags()

    def configure(self, ranges: Sequence[float]) -> Settings:
        """Set the instruments up, with a range in volts for each of `Bench.channels`."""
        wanted = tuple(min(volts, self.limits.range) for volts in ranges)
        if wanted == self.ranges:
            return self.settings
        request = Request(
            rate=self._rate,
            samples=self._count * self.frame.samples,
            trial_samples=self.frame.samples,
            peaks=self.peaks.at_outputs(self.bench),
            ranges=wanted,
        )
        self.settings, self.ranges = persist(lambda: self.rig.configure(request)), wanted
        played = self.settings.generator_rate
        if not math.isclose(played, self._rate, rel_tol=0.05):
            raise InstrumentError(
                f"the generator was asked for {spell(self._rate, 'S/s')} and reports "
                f"{spell(played, 'S/s')}; set generator.rate to a rate that it can play"
            )
        if self.pace * self.frame.tick < 0.9:
            raise InstrumentError(
                f"the digitiser reports {spell(self.settings.digitiser_rate, 'S/s')}, too slow "
                "for the sync marks; lower digitiser.rate to that, or shorten the trials"
            )
        return self.settings

    def configure_again(self) -> None:
        """Make every setting afresh, in case something else has changed one."""
        ranges, self.ranges = self.ranges, ()
        self.rig.make_safe()
        self.configure(ranges)

    @property
    def pace(self) -> float:
        return self.settings.pace

    def play(self, bodies: Sequence[Body]) -> Upload:
        """Play up to `count` trials in one upload."""
        bench, frame = self.bench, self.frame
        noise_row = 0 if bench.generator.noise is None else -1
        start = start_method(self.rig)
        count = len(bodies) if start else self._count
        volts = np.zeros((len(bench.outputs), count, frame.samples), np.float32)
        body = volts[:, :, frame.body_start :][:, :, : frame.body]
        tags = list(itertools.islice(self._tags, len(bodies)))
        for slot, (drive, noise) in enumerate(bodies):
            _within(drive, self.peaks.drive)
            body[: len(bench.drives), slot] = drive
            if noise is not None:
                _within(noise, self.peaks.noise)
                body[noise_row, slot] += noise
            frame.stamp(volts[0, slot], tags[slot], self.peaks.mark)
        gains = np.array(bench.output_gains, np.float32)
        outputs = volts.reshape(len(volts), -1) / gains[:, None]
        began = time.time()
        recording: Future[Capture] = Future()
        try:
            if start:
                recording = start(outputs)
            else:
                recording.set_result(self.rig.play(outputs))
        except InstrumentFault as fault:
            # Its traceback would keep the volts alive.
            recording.set_exception(InstrumentFault(str(fault)))
        return Upload(
            recording=recording,
            played=volts,
            tags=tags,
            time=began,
            frame=frame,
            mark=self.peaks.mark,
            settings=self.settings,
            shared_clock=self.limits.shared_clock,
            can_widen=(False, *(volts < self.limits.range for volts in self.ranges[1:])),
            drives=len(bench.drives),
        )

    def once(
        self, body: Body, log: Callable[[InstrumentFault], object] = lambda fault: None
    ) -> Trace:
        """Play one trial, again if an instrument spoils it."""

        def attempt() -> Trace:
            (outcome,) = self.play([body]).traces()
            if isinstance(outcome, InstrumentFault):
                log(outcome)
                raise outcome
            return outcome

        return persist(attempt)

    def first_ranges(self) -> list[float]:
        """The bench file's range, or a guess for the first pilot to correct."""
        digitiser, source = self.bench.digitiser, self.peaks.total
        # Between equal source resistances, a passive circuit passes half a drive's volts at most.
        reference = source + (len(self.bench.drives) - 1) * self.peaks.drive / 2
        return [1.25 * reference] + [digitiser.range or 4 * source] * len(digitiser.readout)

    def widened(self, clipped: Sequence[float], factor: float = 2.0) -> list[float]:
        """The ranges, with those of the readout channels that clipped widened if they can be."""
        ranges = list(self.ranges)
        for channel in range(1, len(ranges)):
            if clipped[channel]:
                ranges[channel] = min(factor * self.settings.ranges[channel], self.limits.range)
        return ranges

    def pilot_ranges(self, pilot: Callable[[], Trace]) -> list[float]:
        """Ranges that hold the readout, from playing `pilot` until it is whole and resolved."""
        ranges = self.first_ranges()
        for _ in range(_MOST_PILOTS):
            spans = self.configure(ranges).ranges
            trace = pilot()
            if (wider := self.widened(trace.clipped, 4.0)) != list(self.ranges):
                ranges = wider
                continue
            fitted = np.maximum(_HEADROOM * np.multiply(trace.peak, spans), _NARROWEST_RANGE)[1:]
            # On a range far too wide, the peak that was seen may be the digitiser's own noise.
            coarse = any(fitted < np.divide(ranges[1:], 20))
            ranges[1:] = fitted.tolist()
            if not coarse:
                break
        return ranges


def longest_upload(limits: Limits, pace: float) -> int:
    """In generator samples, when the digitiser takes `pace` samples for each."""
    return min(limits.samples, int(limits.record / pace / (1 + MOST_CLOCK_ERROR)))


def start_method(rig: Rig) -> Callable[[Array], Future[Capture]] | None:
    """The rig's optional `start`, if it stands for its `play`.

    That of a rig which states no cost may be older, and mean another thing. And a `play` that a
    subclass or a wrapper has put in the place of the rig's own must still see every playback.
    """
    start = getattr(rig, "start", None)
    owners = {getattr(each, "__qualname__", "").rpartition(".")[0] for each in (start, rig.play)}
    return start if rig.limits.cost and len(owners) == 1 else None


def playing_time(
    cost: Callable[[Request, int], Cost], request: Request, records: int, starts: bool = True
) -> float:
    """Seconds for some records in a row. A rig that `starts` overlaps transfers and pads none."""
    whole, rest = divmod(records * request.trial_samples, request.samples)
    uploads = [(whole, cost(request, request.samples))] if whole else []
    if rest:
        uploads.append((1, cost(request, rest if starts else request.samples)))
    seconds = sum(count * (each.load + each.record + each.read) for count, each in uploads)
    if starts:
        first = uploads[0][1]
        seconds -= sum(count * min(each.load, first.read) for count, each in uploads)
        seconds += min(first.load, first.read)
    return seconds


def persist(attempt: Callable[[], Result]) -> Result:
    for _ in range(MOST_ATTEMPTS):
        try:
            return attempt()
        except InstrumentFault as fault:
            last = fault
    raise given_up(last)


def given_up(fault: InstrumentFault, times: int = MOST_ATTEMPTS) -> InstrumentError:
    return InstrumentError(f"the instruments failed {times} times in a row, last with: {fault}")


def _within(volts: Array, peak: float) -> None:
    largest = max(volts.max(), -volts.min())
    if not largest <= peak * (1 + 1e-6):
        raise InputError(f"a waveform reaches {largest:g} V, past the {peak:g} V that was checked")
