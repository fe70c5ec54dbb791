"""From a recorded upload to committed records. It runs while the next upload plays."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from time import time

from innocap.acquisition.stimulus import Stimulus
from innocap.acquisition.traces import ReferenceGain, Trace, Upload
from innocap.analysis.selection import derive
from innocap.analysis.tally import LiveSplit
from innocap.capacity.arrays import Samples
from innocap.errors import InstrumentFault
from innocap.store import Point, ReadoutSet, Record, Row, RunWriter, Sampling


@dataclass
class Outcome:
    """What came of one upload."""

    stored: int = 0
    """Trials that were committed."""
    spoiled: list[tuple[Record, InstrumentFault]] = field(default_factory=list)
    clipped: tuple[float, ...] = ()
    """Of a trial that clipped a range which can be widened, as `Trace.clipped`."""


class Recorder:
    """Commits the records of one take of a point, and keeps its split up to date."""

    def __init__(
        self, writer: RunWriter, point: Point, stimulus: Stimulus, gain: ReferenceGain
    ) -> None:
        self._writer, self._point, self._stimulus = writer, point, stimulus
        self._gain = gain
        gain.first = gain.first or point.settings.get("reference_gain")
        self.live = LiveSplit(stimulus.protocol.trials_per_input)
        self._commit([], (point.records[row] for row in point.rows("trial")))

    def keep(self, records: Sequence[Record], upload: Upload) -> Outcome:
        """Commit each record that was played whole, and log the others as rejected."""
        outcome, rows, resolutions = Outcome(), [], []
        for record, cut in zip(records, upload.traces(), strict=True):
            trace = self._gain.checked(cut) if isinstance(cut, Trace) else cut
            if isinstance(trace, InstrumentFault):
                outcome.spoiled.append((record, trace))
                rows.append(_rejected(record, str(trace)))
            elif record.kind == "trial" and _needs_wider_range(trace, upload):
                outcome.clipped = trace.clipped
                rows.append(_rejected(_described(record, trace), "clipped"))
            else:
                outcome.stored += record.kind == "trial"
                rows.append(self._row(record, self._at_stored_rate(trace, upload)))
                if record.kind != "floor":
                    resolutions.append(trace.resolution)
        self._keep_reference(resolutions)
        self._commit(rows, (record for record, _, _ in rows if record.kind != "rejected"))
        return outcome

    def log_pilot(self, trace: Trace | InstrumentFault) -> None:
        pilot = Record("pilot")
        if isinstance(trace, InstrumentFault):
            self._commit([_rejected(pilot, str(trace))])
        else:
            self._commit([(_described(pilot, trace), None, None)])

    def _keep_reference(self, resolutions: list[float]) -> None:
        """Store the reference's gain, to which a resumed run is held, and how well it is timed."""
        point, facts = self._point, {}
        if self._gain.first:
            facts["reference_gain"] = self._gain.first
        # Any trials that are here already were timed by release 0.1.0, less finely.
        if resolutions and "timing_resolution" not in point.settings and not point.rows("trial"):
            facts["timing_resolution"] = max(resolutions)
        if facts.keys() - point.settings.keys():
            self._writer.put_settings(point.index, point.take, facts | point.settings)

    def _at_stored_rate(self, trace: Trace, upload: Upload) -> Trace:
        """A point's codes have one rate, and a resumed run's digitiser may no longer offer it."""
        point = self._point
        step = upload.settings.digitiser_rate / (point.sampling.rate or math.nan)
        if math.isclose(step, 1):
            return trace
        stored = point.arrays.get("codes")
        return trace.resampled(
            step, stored.shape[1] if stored else int(trace.codes.shape[1] / step)
        )

    def _row(self, record: Record, trace: Trace) -> Row:
        symbols = self._stimulus.symbols(record.input)
        readout = readout_of(trace, symbols, self._point.sampling, self._point.readout_set)
        return _described(record, trace), trace.codes, readout

    def _commit(self, rows: list[Row], played: Iterable[Record] = ()) -> None:
        """Store the rows, with any symbols of the `played` records that the store lacks."""
        point, inputs = self._point, sorted({record.input for record in played})
        symbols = {i: self._stimulus.symbols(i) for i in inputs if not point.has("symbols", i)}
        if rows or symbols:
            self._writer.extend(point.index, rows, symbols)
        self.live.update(point)


def readout_of(trace: Trace, symbols: Samples, sampling: Sampling, readouts: ReadoutSet) -> Samples:
    """The (steps, features) of a trace that played these symbols."""
    record, channels = _described(Record("trial"), trace), range(1, len(trace.codes))
    return derive(
        record, trace.codes, channels, sampling, readouts.taps, readouts.cutoff, symbols=symbols
    )


def _needs_wider_range(trace: Trace, upload: Upload) -> bool:
    return any(share and free for share, free in zip(trace.clipped, upload.can_widen, strict=True))


def _described(record: Record, trace: Trace) -> Record:
    return replace(
        record,
        time=trace.time,
        start=trace.first_step,
        ratio=trace.ratio,
        scaling=trace.scaling,
        skews=trace.skews,
        clipped=trace.clipped,
        peak=trace.peak,
    )


def _rejected(record: Record, why: str) -> Row:
    return replace(record, kind="rejected", time=time(), note=f"{record.kind}: {why}"), None, None
