"""The trials of one point, from a store or from arrays, and the facts that describe them."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from innocap import config
from innocap.capacity.arrays import (
    AXES,
    CROSSED_AXES,
    Samples,
    arranged,
    as_symbols,
    as_trials,
    real_features,
    require_finite,
    trimmed,
)
from innocap.errors import InputError, StoreError
from innocap.store import Header, Kind, Point, Record, Resumption, Run, Sampling

Groups: TypeAlias = list[list[int]]
"""The rows of one input's trials. Those of a group are repeats, and differ by fresh noise alone.

An ordinary input is one group. In a crossed design it has a group for each noise record.
"""
SymbolReader: TypeAlias = Callable[[int], Samples | None]


@dataclass(frozen=True, eq=False)
class Origin:
    """Where trials came from: one stored run, or arrays."""

    kind: Literal["measured", "imported", "arrays"]
    path: Path | None
    header: Header = field(repr=False)
    committed: int
    """Trials before any selection, to set beside `header.planned`."""
    selection: dict[str, Any] = field(repr=False)
    """The cutoff, taps, channels, inputs and trials that were asked for."""
    software: dict[str, str] = field(default_factory=dict, repr=False)
    recorded: tuple[float, ...] = field(default=(), repr=False)
    """Unix seconds of the first record and the last, if they are known."""
    resumptions: Sequence[Resumption] = field(default=(), repr=False)

    @classmethod
    def of(cls, run: Run, selection: dict[str, Any]) -> Self:
        times = [r.time for point in run.points for r in point.records if math.isfinite(r.time)]
        return cls(
            "measured" if run.header.protocol else "imported",
            run.path,
            run.header,
            run.committed,
            selection,
            run.software,
            (min(times), max(times)) if times else (),
            run.resumptions,
        )

    @property
    def name(self) -> str:
        return self.path.name if self.path else "arrays"

    def __str__(self) -> str:
        return str(self.path or self.name)


@dataclass(frozen=True)
class Feature:
    """One column of the readout."""

    name: str
    channel: str
    tap: int = 0
    part: str = ""
    """"I" or "Q" of an envelope; empty for a plain value."""


@dataclass(frozen=True, eq=False)
class Trials:
    """The trials of one point. Their values are read on demand, so they need not fit in memory."""

    origin: Origin
    sampling: Sampling
    features: tuple[Feature, ...]
    records: dict[int, Record]
    """By row, in the order taken: the trials, and any floor, lead-in and rejected records."""
    readout: Callable[[int], Samples]
    """A row's (steps, features). One that cannot be read raises a StoreError."""
    symbols: SymbolReader | None
    """An input's (steps,) or (steps, channels). None if no input is known."""
    codes: Callable[[int], Samples | None] | None = None
    """A row's raw (channels, samples), in the header's order. None if there are only readouts."""
    index: int = 0
    coords: dict[str, Any] = field(default_factory=dict)
    cutoff: float | None = None
    """Of the I/Q low-pass, in hertz."""
    washout: int | None = None
    """Symbols played and discarded before each trial, if that is known."""
    shared_clock: bool = False
    """Whether the generator and the digitiser ticked together."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The instruments' settings, as read back."""
    kept: NDArray[np.intp] | None = None
    """If steps were left out: the place of each step of the readout among the symbols."""
    notes: tuple[str, ...] = ()
    """What was resampled or left out on the way here."""

    @classmethod
    def from_store(cls, origin: Origin, point: Point, rows: Iterable[int] | None = None) -> Self:
        """From the records of its last take: these `rows` of them, or all."""
        header, stored = origin.header, point.readout_set
        rows = range(len(point.records)) if rows is None else rows
        records = {row: r for row in rows if (r := point.records[row]).take == point.take}
        channels = [name for name in header.channels if name != header.reference]
        # Release 0.1.0 did not store this, and its only rig with one clock was an NI card.
        on_one_card = (header.bench or {}).get("driver") == "ni-daqmx"
        has_symbols = any(point.has("symbols", record.input) for record in records.values())
        return cls(
            origin,
            point.sampling,
            features_of(stored.features, channels, bool(point.sampling.carrier)),
            records,
            readout=partial(stored_readout, point),
            symbols=point.symbols if has_symbols else None,
            codes=point.codes if any(point.has("codes", row) for row in records) else None,
            index=point.index,
            coords=point.coords,
            cutoff=stored.cutoff,
            washout=int((header.protocol | point.coords)["washout"]) if header.protocol else None,
            shared_clock=point.settings.get("shared_clock", on_one_card),
            settings=point.settings,
            notes=tuple(f"on import: {note}" for note in header.source.get("notes", ())),
        )

    @classmethod
    def from_arrays(
        cls,
        x: ArrayLike,
        u: ArrayLike | None = None,
        *,
        symbol_time: float | None = None,
        gaps: bool = False,
        selection: dict[str, Any] | None = None,
    ) -> Self:
        """From x as `estimate` or `crossed_split` takes it.

        A DataArray's `feature` coordinate names the channels. With `gaps`, missing values are let
        through as NaN, for `without_gaps` to leave out.
        """
        named_crossed = "noise_record" in getattr(x, "dims", ())
        given = arranged(x, CROSSED_AXES if named_crossed else AXES, ragged=gaps)
        axes: Sequence[str]
        if named_crossed or given.ndim == len(CROSSED_AXES):
            values, axes = np.array(real_features(given), ndmin=5, copy=None), CROSSED_AXES
        else:
            values, axes = as_trials(given, single=True)[:, None], AXES
        if not gaps:
            require_finite(given, axes=axes)
        *design, steps, _ = values.shape
        coords = getattr(x, "coords", {})
        labels = coords["feature"].values if "feature" in coords else range(given.shape[-1])
        channels = tuple(map(str, np.atleast_1d(labels)))
        if len(set(channels)) < len(channels):
            raise InputError("two features of x have one name; rename them, or pass x.values")
        prefix = "" if "feature" in coords else "feature "
        parts = [" I", " Q"] if np.iscomplexobj(given) else [""]
        names = [prefix + channel + part for channel in channels for part in parts]
        places = list(np.ndindex(*design))
        records = [Record("trial", i, noise_record=j, repeat=k) for i, j, k in places]
        header = Header(channels, None, len(records), None, None, {})
        return cls(
            Origin("arrays", None, header, len(records), selection or {}),
            Sampling(steps, symbol_time, None),
            features_of(names, channels, len(parts) > 1),
            dict(enumerate(records)),
            readout=lambda row: values[places[row]],
            symbols=None if u is None else as_symbols(u, len(values), steps).__getitem__,
        )

    def setting(self, key: str) -> Any:
        """The value at this point of a protocol's key, such as "drive.law"; None if it has none."""
        return (config.flatten(self.origin.header.protocol or {}) | self.coords).get(key)

    def without(self, rows: Collection[int]) -> Self:
        return replace(self, records={k: r for k, r in self.records.items() if k not in rows})

    def without_gaps(self) -> Self:
        """Less each step that any trial lacks. Finding them takes a pass over the trials."""
        gaps = np.zeros((self.sampling.steps, 1))
        for row in self.counted:
            with suppress(StoreError):  # The tally names it.
                gaps[~np.isfinite(self.readout(row)).all(axis=1)] = np.nan
        whole = trimmed(gaps)
        if not whole.left_out:
            return self
        return replace(
            self,
            sampling=replace(self.sampling, steps=len(whole.kept)),
            readout=lambda row: self.readout(row)[whole.kept],
            kept=whole.kept,
            notes=(*self.notes, whole.left_out),
        )

    def unbroken(self) -> Self:
        """The longest stretch with no gap, for whatever looks from one step to the next."""
        if self.kept is None:
            return self
        breaks = np.flatnonzero(np.diff(self.kept) > 1) + 1
        stretch = max(np.split(np.arange(len(self.kept)), breaks), key=len)
        return replace(
            self,
            sampling=replace(self.sampling, steps=len(stretch)),
            readout=lambda row: self.readout(row)[stretch],
            symbols=self.symbols_at(self.kept[stretch]),
            kept=None,
        )

    def symbols_at(self, steps: slice | NDArray[np.intp]) -> SymbolReader | None:
        """As `symbols`, for these steps alone."""
        if (whole := self.symbols) is None:
            return None
        return lambda input: None if (u := whole(input)) is None else u[steps]

    def finite_readout(self, row: int) -> Samples:
        """As `readout`, which may hold gaps until they are left out."""
        if not np.isfinite(readout := self.readout(row)).all():
            raise StoreError(f"{self.name(row)} holds NaN or infinity")
        return readout

    def rows(self, kind: Kind) -> list[int]:
        return [row for row, record in self.records.items() if record.kind == kind]

    def controls(self, kind: Kind) -> list[Samples]:
        """The readouts of the floor or lead-in records, by repeat."""
        rows = sorted(self.rows(kind), key=lambda row: self.records[row].repeat)
        return [self.readout(row) for row in rows]

    def name(self, row: int) -> str:
        """A record as a message names it."""
        return self.records[row].name(self.index)

    @cached_property
    def inputs(self) -> dict[int, Groups]:
        """The trials that count, by input.

        In a crossed design those are the inputs that have met every noise record. Until two have,
        one repeat of each noise record stands in as an ordinary trial.
        """
        inputs = group_repeats({row: self.records[row] for row in self.rows("trial")})
        noise_records = max(map(len, inputs.values()), default=1)
        if noise_records == 1:
            return inputs
        repeats = max(len(group) for groups in inputs.values() for group in groups)
        size = noise_records * repeats
        whole = {i: groups for i, groups in inputs.items() if sum(map(len, groups)) == size}
        if len(whole) > 1 and repeats > 1:
            return whole
        return {i: [[group[0] for group in groups]] for i, groups in inputs.items()}

    @cached_property
    def groups(self) -> Groups:
        """Those of all inputs."""
        return [group for groups in self.inputs.values() for group in groups]

    @cached_property
    def counted(self) -> list[int]:
        """The rows of the trials that count, in the order taken."""
        return sorted(row for group in self.groups for row in group)

    @property
    def crossed(self) -> bool:
        return len(self.groups) > len(self.inputs)

    def independent(self, input: int) -> list[int]:
        """The rows of one input that share no injected noise."""
        groups = self.inputs[input]
        return [group[0] for group in groups] if self.crossed else groups[0]

    @property
    def channels(self) -> dict[str, int]:
        """The readout's channels, each with its row of the raw codes."""
        names = self.origin.header.channels
        return {feature.channel: names.index(feature.channel) for feature in self.features}

    @property
    def taps(self) -> int:
        return self.features[-1].tap + 1


def group_repeats(records: Mapping[int, Record]) -> dict[int, Groups]:
    """Rows by input, and then by noise record. Inputs and rows stay in the order taken."""
    alike = defaultdict(list)
    for row, record in records.items():
        alike[record.input, record.noise_record].append(row)
    inputs: dict[int, Groups] = {input: [] for input, _ in alike}
    for (input, _), rows in sorted(alike.items()):
        inputs[input].append(rows)
    return inputs


def features_of(names: Sequence[str], channels: Sequence[str], iq: bool) -> tuple[Feature, ...]:
    """A readout's columns run through the channels, then the taps, then I and Q."""
    parts = ["I", "Q"] if iq else [""]
    taps = len(names) // (len(channels) * len(parts))
    places = product(channels, range(taps), parts)
    return tuple(Feature(name, *place) for name, place in zip(names, places, strict=True))


def stored_readout(point: Point, row: int) -> Samples:
    if (readout := point.readout(row)) is None:
        raise StoreError(f"{point.records[row].name(point.index)} has no readout")
    return readout
