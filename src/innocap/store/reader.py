"""A run as its commit record tells it. The dataclasses' field names are keys of that record."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, product
from math import isnan, nan
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from innocap.errors import InputError, StoreError, option
from innocap.store import journal
from innocap.store.files import COPIES, Files, files_at
from innocap.store.journal import Entry
from innocap.store.shards import ChunkError, ShardedArray, Span

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1

Kind = Literal["trial", "floor", "lead_in", "pilot", "rejected"]
ROW_ARRAYS = ("codes", "readout")
"""The arrays that have a row for each record. Symbols have one for each input."""


@dataclass(frozen=True)
class Header:
    """What was known of a run when it began, but with the `inputs` and `stop` now in force."""

    channels: tuple[str, ...]
    """Names of the rows of raw codes; the reference first, when there is one."""
    reference: str | None
    planned: int
    """Trials in the whole run."""
    protocol: dict[str, Any] | None
    bench: dict[str, Any] | None
    instruments: dict[str, Any]
    notes: str = ""
    source: dict[str, Any] = field(default_factory=dict)
    """Where imported data came from."""


@dataclass(frozen=True)
class Resumption:
    """A later sitting of a run, and how it differed from the first."""

    time: float
    """Unix seconds. Records with a later time were taken in this sitting, or after it."""
    committed: int
    """Trials that the run held when it was resumed."""
    instruments: dict[str, Any]
    """As `Header.instruments`."""
    changes: dict[str, Any]
    """The new value of each setting that differs from the header's."""
    software: dict[str, str]


@dataclass(frozen=True)
class Sampling:
    """A point's timing in seconds and hertz, as the instruments read it back."""

    steps: int
    symbol_time: float | None
    rate: float | None
    """The digitiser's."""
    carrier: float | None = None
    samples_per_symbol: int | None = None
    """The generator's."""


@dataclass(frozen=True)
class ReadoutSet:
    """How a point's readouts were derived from its raw codes."""

    name: str
    features: tuple[str, ...]
    taps: int = 1
    cutoff: float | None = None


@dataclass(frozen=True)
class Record:
    """One row of a point's table. Tuples are empty, or hold one entry for every channel."""

    kind: Kind
    input: int = 0
    noise_record: int = 0
    repeat: int = 0
    take: int = 0
    """Rises when the whole point is taken again; only the highest take counts."""
    time: float = nan
    """Unix seconds."""
    start: float = 0.0
    """Fractional index into the raw codes at which step 0 begins."""
    ratio: float = 1.0
    """Digitiser samples that really pass per nominal sample."""
    scaling: tuple[tuple[float, ...], ...] = ()
    """Polynomials from codes to volts, constant first."""
    skews: tuple[float, ...] = ()
    """Seconds by which each channel is sampled late."""
    clipped: tuple[float, ...] = ()
    """Fraction of the samples at either end of the range."""
    peak: tuple[float, ...] = ()
    """Largest fraction of the range used."""
    note: str = ""

    def fields(self) -> dict[str, Any]:
        """As the commit record holds them. JSON has no NaN."""
        return {k: value for k, value in vars(self).items() if k != "time" or not isnan(value)}

    def name(self, point: int) -> str:
        """The record as a message names it."""
        kind = "trial" if self.kind == "trial" else f"{self.kind} record"
        noise = f", noise record {self.noise_record}," if self.noise_record else ""
        return f"{kind} {self.repeat} of input {self.input}{noise} at point {point}"


@dataclass
class Point:
    """One setting of the swept values: a table of records, and their arrays."""

    files: Files = field(repr=False)
    index: int
    coords: dict[str, float]
    sampling: Sampling
    readout_set: ReadoutSet
    take: int = 0
    takes: dict[int, dict[str, Any]] = field(default_factory=dict, repr=False)
    """The instruments' settings in each take, as read back."""
    records: list[Record] = field(default_factory=list, repr=False)
    arrays: dict[str, ShardedArray] = field(default_factory=dict, repr=False)
    _trials: Counter[int] = field(default_factory=Counter, repr=False)
    """By take."""

    @property
    def path(self) -> Path:
        return self.files.root / f"point_{self.index:04d}"

    @property
    def committed(self) -> int:
        """Trials that count."""
        return self._trials[self.take]

    @property
    def settings(self) -> dict[str, Any]:
        return self.takes.get(self.take, {})

    def rows(self, kind: Kind) -> list[int]:
        """Indices into `records` of this kind, in the highest take, in the order stored."""
        return [i for i, r in enumerate(self.records) if r.kind == kind and r.take == self.take]

    def readout(self, row: int) -> NDArray[Any] | None:
        """A record's (steps, features), or None if it has none."""
        return self._read("readout", row)

    def codes(self, row: int) -> NDArray[Any] | None:
        """A record's raw (channels, samples), or None; `Record.scaling` turns them into volts."""
        return self._read("codes", row)

    def symbols(self, input: int) -> NDArray[Any] | None:
        """An input's (steps,) or (steps, channels), or None if they are not known."""
        return self._read("symbols", input)

    def to_xarray(self) -> "xr.DataArray":
        """The readouts of all trials, with dimensions input, trial, step and feature.

        A crossed design has a dimension `noise_record` after `input`. Where one channel of symbols
        is known, they are the coordinate `symbols`, by input and step.
        """
        import xarray as xr

        records = {row: self.records[row] for row in self.rows("trial") if self.has("readout", row)}
        rows = {(r.input, r.noise_record, r.repeat): row for row, r in records.items()}
        if not rows:
            raise StoreError(f"point {self.index} of {self.path.parent} holds no trials yet")
        inputs, noise_records, repeats = (sorted(set(axis)) for axis in zip(*rows, strict=True))
        readouts = self.arrays["readout"]
        shape = len(inputs), len(noise_records), len(repeats)
        values = np.empty((*shape, *readouts.shape), readouts.dtype)
        places = product(inputs, noise_records, repeats)
        for place, key in zip(np.ndindex(shape), places, strict=True):
            if key not in rows:
                raise StoreError(
                    f"{Record('trial', *key).name(self.index)} is missing, so the trials make no "
                    "even array; finish the run, or read them one by one with `readout`"
                )
            values[place] = self.readout(rows[key])
        labels = {
            "input": inputs,
            "noise_record": noise_records,
            "trial": repeats,
            "step": np.arange(self.sampling.steps),
            "feature": list(self.readout_set.features),
        }
        trials = xr.DataArray(values, labels, list(labels), name="readout")
        known = [u for u in map(self.symbols, inputs) if u is not None and u.size == len(u)]
        if len(known) == len(inputs):
            trials.coords["symbols"] = ("input", "step"), np.reshape(known, (len(inputs), -1))
        return trials if len(noise_records) > 1 else trials.squeeze("noise_record", drop=True)

    def has(self, array: str, row: int) -> bool:
        return array in self.arrays and row in self.arrays[array].spans

    def folder(self, array: str) -> Path:
        within = ("readouts", self.readout_set.name) if array == "readout" else ()
        return self.path.joinpath(*within, array)

    def name(self, array: str, row: int) -> str:
        """What a row of an array belongs to, as a message names it."""
        if array == "symbols":
            return f"input {row} at point {self.index}"
        return self.records[row].name(self.index)

    def _read(self, array: str, row: int) -> NDArray[Any] | None:
        if not self.has(array, row):
            return None
        try:
            return self.arrays[array].read(row)
        except ChunkError as error:
            raise StoreError(
                f"{self.name(array, row)} is damaged: {error}; "
                f"`innocap verify` lists all damage, and a run with {option('resume', True)} "
                "takes damaged trials again"
            ) from None

    def apply(self, entry: Entry) -> None:
        match entry:
            case {"record": fields}:
                for array in ROW_ARRAYS:
                    if array in entry:
                        self.arrays[array].spans[len(self.records)] = Span(*entry[array])
                self.records.append(record := Record(**_tuples(fields)))
                self.take = max(self.take, record.take)
                self._trials[record.take] += record.kind == "trial"
            case {"array": array, "layout": layout}:
                self.arrays[array] = ShardedArray(self.files, self.folder(array), **_tuples(layout))
            case {"input": input, "symbols": span}:
                self.arrays["symbols"].spans[input] = Span(*span)
            case {"take": take, "settings": settings}:
                self.takes[take] = settings
                self.take = max(self.take, take)
            case {"moved": array, "row": row, "span": span}:
                self.arrays[array].spans[row] = Span(*span)
            case {"lost": array, "row": row, "note": note}:
                del self.arrays[array].spans[row]
                if array in ROW_ARRAYS:
                    record = self.records[row]
                    self._trials[record.take] -= record.kind == "trial"
                    self.records[row] = replace(record, kind="rejected", note=note)


@dataclass
class Run:
    """A snapshot of a run: what had been committed when it was opened."""

    files: Files
    header: Header = field(repr=False)
    software: dict[str, str] = field(repr=False)
    """Versions of the programs that began the run."""
    points: list[Point] = field(default_factory=list)
    resumptions: list[Resumption] = field(default_factory=list, repr=False)
    spent: float | None = field(default=None, repr=False)
    """Seconds of bench time, over all sittings. None for imports, and for runs of release 0.1.0."""
    seal: dict[str, int] | None = field(default=None, repr=False)
    """Checksums of the files that only other zarr readers use; None until the writer closes."""

    @property
    def path(self) -> Path:
        return self.files.root

    @property
    def committed(self) -> int:
        """Trials that count, to set beside `header.planned`."""
        return sum(point.committed for point in self.points)

    def apply(self, entry: Entry) -> None:
        self.seal = entry.get("seal")
        match entry:
            case {"point": index, "coords": coords, "sampling": sampling, "readout_set": readouts}:
                described = Sampling(**sampling), ReadoutSet(**_tuples(readouts))
                self.points.append(Point(self.files, index, coords, *described))
            case {"point": index}:
                self.points[index].apply(entry)
            case {"planned": planned}:
                self.header = replace(self.header, planned=planned)
                self.spent = entry.get("spent", self.spent)
            case {"amended": fields}:
                self.header = replace(self.header, **fields)
            case {"resumption": fields}:
                self.resumptions.append(Resumption(**fields))


def open_run(path: str | PathLike[str]) -> Run:
    """Open a run's folder or its pack, to read. It may be unfinished, or still being written."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"the run is of type {type(path).__name__}; give its path")
    files = files_at(root := Path(path).resolve())
    if lines := journal.read(files):
        return replay(files, chain.from_iterable(map(journal.parse, lines)))
    with suppress(OSError, ValueError, LookupError, TypeError):
        # A later format may keep its commits elsewhere.
        _check_version(root, json.loads(files.read(root / "zarr.json"))["attributes"])
    cause = f"has no commit record ({COPIES[0]}) to read" if root.exists() else "does not exist"
    raise StoreError(
        f"{path} {cause}; give what `innocap run`, `innocap import` or `innocap pack` wrote"
    )


def replay(files: Files, entries: Iterator[Entry]) -> Run:
    """The run that these entries of a commit record make."""
    first = next(entries)
    _check_version(files.root, first)
    run = Run(files, Header(**_tuples(first["header"])), first["software"])
    for entry in entries:
        run.apply(entry)
    return run


def holds_run(path: str | PathLike[str]) -> bool:
    """Whether a run was ever begun here, which takes one whole commit."""
    files = files_at(Path(path))
    return any(b"\n" in files.read(files.root / name) for name in COPIES)


def _check_version(root: Path, described: dict[str, Any]) -> None:
    if (version := described["format_version"]) > FORMAT_VERSION:
        raise StoreError(
            f"{root} is in store format version {version}, newer than the version "
            f"{FORMAT_VERSION} that this innocap reads; upgrade innocap"
        )


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    """Undo JSON's turning of tuples into lists."""
    return {key: _tuple(value) if type(value) is list else value for key, value in fields.items()}


def _tuple(values: list[Any]) -> tuple[Any, ...]:
    return tuple(map(tuple, values) if values and type(values[0]) is list else values)
