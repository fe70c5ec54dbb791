"""The trials that were asked for: from which source, and with which readout and rows."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Annotated, Any

from numpy.typing import ArrayLike
from pydantic import Field, field_validator

from innocap.analysis.trials import Origin, Trials, features_of
from innocap.capacity.arrays import Samples
from innocap.config import Section
from innocap.config.units import LISTED, Count, Hertz, Seconds
from innocap.errors import InputError, StoreError, option
from innocap.signals.filters import lowpass_span
from innocap.store import Point, Record, Run, Sampling, open_run

STORED = Run, Point, str, PathLike
"""What stands for trials on disk."""


class Selection(Section):
    """What to analyse. Whatever is None stays as it was stored."""

    cutoff: Hertz | None = None
    taps: Annotated[Count, Field(ge=1, le=1000)] | None = None
    channels: Annotated[tuple[str, ...], LISTED, Field(min_length=1)] | None = None
    inputs: tuple[tuple[int, float], ...] | None = None
    """Spans of numbers, counted from 0, with both ends included."""
    trials: tuple[tuple[int, float], ...] | None = None
    """The same, within each input."""
    symbol_time: Annotated[Seconds, Field(gt=0)] | None = None
    """Of arrays, which cannot say it themselves."""
    trim: bool = False
    """Leave out the steps that any trial lacks."""

    @field_validator("channels", mode="before")
    @classmethod
    def _names(cls, names: object) -> object:
        """The channels of a plain array are named by their numbers."""
        if isinstance(names, Iterable) and not isinstance(names, str):
            return [str(name) for name in names]
        return None if names is None else str(names)

    @field_validator("inputs", "trials", mode="before")
    @classmethod
    def _spans(cls, numbers: object) -> object:
        if not isinstance(numbers, str):
            each = numbers if isinstance(numbers, Iterable) else [numbers]
            return [(number, number) for number in each]
        spans = [re.fullmatch(r"\s*(\d+)\s*(-\s*(\d*))?\s*", text) for text in numbers.split(",")]
        if not all(spans):
            raise ValueError(f"{numbers!r} is not a list of numbers such as 0,2,5-7 or 1-")
        return [(s[1], (s[3] or math.inf) if s[2] else s[1]) for s in spans if s]

    def keeps(self, record: Record) -> bool:
        return record.kind != "trial" or all(
            spans is None or any(low <= number <= high for low, high in spans)
            for spans, number in [(self.inputs, record.input), (self.trials, record.repeat)]
        )


def open_trials(
    source: Any, u: ArrayLike | None, selection: Selection
) -> dict[Origin, list[Trials]]:
    """The points that hold a trial, by run: from runs, points of runs, or arrays."""
    asked = selection.model_dump(exclude_defaults=True)
    items = source if isinstance(source, list | tuple) else [source]
    if not any(isinstance(item, STORED) for item in items):
        trials = Trials.from_arrays(
            source, u, symbol_time=selection.symbol_time, gaps=selection.trim, selection=asked
        )
        return {trials.origin: select([trials], selection)}
    if u is not None or selection.symbol_time:
        raise InputError("u and symbol_time go with arrays; a run holds its own, so leave them out")
    opened = {}
    for item in items:
        if not isinstance(item, STORED):
            raise InputError(f"the list of runs holds a {type(item).__name__}; give only runs")
        if isinstance(item, Point):
            run, stored = open_run(item.path.parent), [item]
        else:
            run = item if isinstance(item, Run) else open_run(item)
            stored = run.points
        origin = Origin.of(run, asked)
        points = [Trials.from_store(origin, point) for point in stored if point.rows("trial")]
        opened[origin] = select(points, selection)
    return opened


def reopened(origin: Origin, index: int, changes: Selection | None = None) -> Trials:
    """The trials of a point that was analysed, as they were selected but for any changes."""
    if not (origin.path and origin.path.exists()):
        raise InputError("the trials of these results are not at hand; give the arrays or the run")
    asked = origin.selection | (changes.model_dump(exclude_defaults=True) if changes else {})
    stored = Trials.from_store(origin, open_run(origin.path).points[index])
    return select([stored], Selection.model_construct(**asked))[0]


def select(points: list[Trials], selection: Selection) -> list[Trials]:
    """What the selection leaves of each point of one run."""
    selected = [each for trials in points if (each := _select(trials, selection)).inputs]
    if points and not selected:
        records = [trials.records[row] for trials in points for row in trials.rows("trial")]
        raise InputError(
            f"no trial of {points[0].origin} is among those asked for; it holds inputs 0 to "
            f"{max(r.input for r in records)} and trials 0 to {max(r.repeat for r in records)}"
        )
    return selected


def derive(
    record: Record,
    codes: Samples,
    channels: Sequence[int],
    sampling: Sampling,
    taps: int,
    cutoff: float | None,
    whole_band: bool = False,
    symbols: Samples | None = None,
) -> Samples:
    """(steps, features) from these rows of a record's (channels, samples) codes.

    A run stores what this gives, so reading it again with the same settings changes nothing.
    """
    from innocap.signals.readout import readouts

    assert sampling.rate and sampling.symbol_time
    return readouts(
        [codes[channel] for channel in channels],
        scaling=record.scaling and [record.scaling[i] for i in channels],
        start=record.start,
        ratio=record.ratio,
        skews=record.skews and [record.skews[i] for i in channels],
        rate=sampling.rate,
        symbol_time=sampling.symbol_time,
        steps=sampling.steps,
        taps=taps,
        carrier=sampling.carrier,
        cutoff=cutoff,
        whole_band=whole_band,
        symbols=symbols,
    )


def _select(trials: Trials, selection: Selection) -> Trials:
    trials = trials.without({row for row, r in trials.records.items() if not selection.keeps(r)})
    if selection.channels:
        trials = _with_channels(trials, selection.channels)
    taps, cutoff = selection.taps or trials.taps, selection.cutoff or trials.cutoff
    if (taps, cutoff) != (trials.taps, trials.cutoff):
        trials = _read_again(trials, taps, cutoff)
    if selection.trim or "left_out" in trials.origin.header.source:
        trials = trials.without_gaps()
    return trials


def _with_channels(trials: Trials, asked: Sequence[str]) -> Trials:
    names = dict.fromkeys(_channel(name, list(trials.channels)) for name in asked)
    columns = [i for name in names for i, f in enumerate(trials.features) if f.channel == name]
    features = tuple(trials.features[column] for column in columns)
    return replace(trials, features=features, readout=lambda row: trials.readout(row)[:, columns])


def _channel(name: str, offered: list[str]) -> str:
    alike = [other for other in offered if other.casefold() == name.casefold()]
    if name not in offered and len(alike) != 1:
        raise InputError(f"there is no readout channel {name!r}; choose from {', '.join(offered)}")
    return name if name in offered else alike[0]


def _read_again(trials: Trials, taps: int, cutoff: float | None) -> Trials:
    """The same trials, with their readouts derived anew from the raw codes."""
    from innocap.signals.readout import check_filter, feature_names

    sampling, channels, stored_codes = trials.sampling, trials.channels, trials.codes
    if not (sampling.rate and stored_codes):
        raise InputError(
            f"another cutoff or taps needs raw samples, and {trials.origin} holds only readouts; "
            f"if it was packed with {option('raw', False)}, use the original run, or else import "
            f"the samples with {option('symbol_time')}"
        )
    if cutoff:
        if not sampling.carrier:
            raise InputError("a cutoff needs a carrier, and this readout is plain; leave it out")
        check_filter(sampling.rate, sampling.carrier, cutoff)
    skipped = _unsettled(trials, cutoff)

    def readout(row: int) -> Samples:
        if (codes := stored_codes(row)) is None:
            raise StoreError(f"{trials.name(row)} has no raw samples")
        rows, whole_band = list(channels.values()), trials.origin.kind == "imported"
        record = trials.records[row]
        symbols = trials.symbols(record.input) if trials.symbols else None
        x = derive(record, codes, rows, sampling, taps, cutoff, whole_band, symbols)
        return x[skipped:]

    names = feature_names(list(channels), taps, sampling.carrier)
    return replace(
        trials,
        sampling=replace(sampling, steps=sampling.steps - skipped),
        features=features_of(names, list(channels), bool(sampling.carrier)),
        readout=readout,
        symbols=trials.symbols_at(slice(skipped, None)),
        cutoff=cutoff,
    )


def _unsettled(trials: Trials, cutoff: float | None) -> int:
    """Steps for which a slower filter would reach back past the wash-out or the record's start."""
    sampling = trials.sampling
    if not (cutoff and trials.cutoff and sampling.symbol_time):
        return 0
    settled = max((trials.washout or 0) * sampling.symbol_time, lowpass_span(trials.cutoff))
    steps = max(0, math.ceil((lowpass_span(cutoff) - settled) / sampling.symbol_time))
    if steps > sampling.steps // 2:
        raise InputError(
            f"a cutoff of {cutoff:g} Hz takes {steps:,} steps to settle, and a trial has only "
            f"{sampling.steps:,}; use a higher cutoff"
        )
    return steps
