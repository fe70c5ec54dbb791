"""A run as its commit record tells it."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from innocap.errors import StoreError
from innocap.store import disk
from innocap.store.journal import COPIES, Entry, Journal, parse
from innocap.store.model import (
    FORMAT_VERSION,
    Header,
    Kind,
    ReadoutSet,
    Record,
    Resumption,
    Sampling,
)
from innocap.store.series import ChunkError, Series, Span

ROW_ARRAYS = ("codes", "readout")


@dataclass
class Point:
    """One setting of the swept values: a table of records, and their arrays."""

    path: Path = field(repr=False)
    index: int
    coords: dict[str, float]
    sampling: Sampling
    readout_set: ReadoutSet
    take: int = 0
    takes: dict[int, dict[str, Any]] = field(default_factory=dict, repr=False)
    """The instruments' settings in each take, as read back."""
    records: list[Record] = field(default_factory=list, repr=False)
    arrays: dict[str, Series] = field(default_factory=dict, repr=False)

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

    def has(self, array: str, row: int) -> bool:
        return array in self.arrays and row in self.arrays[array].spans

    def folder(self, array: str) -> Path:
        within = ("readouts", self.readout_set.name) if array == "readout" else ()
        return self.path.joinpath(*within, array)

    def series(self, array: str, layout: dict[str, Any]) -> Series:
        return Series(self.folder(array), **_tuples(layout))

    def name(self, array: str, row: int) -> str:
        """What a row of an array belongs to, as a message names it."""
        if array == "symbols":
            return f"input {row} at point {self.index}"
        return self.records[row].name(self.index)

    def _read(self, array: str, row: int) -> NDArray[Any] | None:
        if not self.has(array, row):
            return None
        series = self.arrays[array]
        try:
            return series.read(row)
        except ChunkError as error:
            raise StoreError(
                f"{self.name(array, row)} is damaged: {series.file(row // series.slots)} {error}; "
                "`innocap verify` lists all damage, and `innocap run --resume` takes damaged "
                "trials again"
            ) from None

    def apply(self, entry: Entry) -> None:
        match entry:
            case {"record": fields}:
                for array in ROW_ARRAYS:
                    if array in entry:
                        self.arrays[array].spans[len(self.records)] = Span(*entry[array])
                self.records.append(Record(**_tuples(fields)))
                self.take = max(self.take, self.records[-1].take)
            case {"array": array, "layout": layout}:
                self.arrays[array] = self.series(array, layout)
            case {"input": input, "symbols": span}:
                self.arrays["symbols"].spans[input] = Span(*span)
            case {"take": take, "settings": settings}:
                self.takes[take] = settings
                self.take = max(self.take, take)
            case {"lost": array, "row": row, "note": note}:
                del self.arrays[array].spans[row]
                if array in ROW_ARRAYS:
                    self.records[row] = replace(self.records[row], kind="rejected", note=note)


@dataclass
class Run:
    """A snapshot of a run: what had been committed when it was opened."""

    path: Path
    header: Header = field(repr=False)
    software: dict[str, str] = field(repr=False)
    """Versions of the programs that began the run."""
    points: list[Point] = field(default_factory=list)
    resumptions: list[Resumption] = field(default_factory=list, repr=False)
    seal: dict[str, int] | None = field(default=None, repr=False)
    """Checksums of the files that only other zarr readers use; None until the writer closes."""

    @property
    def committed(self) -> int:
        """Trials that count, to set beside `header.planned`."""
        return sum(len(point.rows("trial")) for point in self.points)

    @classmethod
    def replay(cls, journal: Journal) -> "Run":
        entries = (entry for line in journal.lines for entry in parse(line))
        first = next(entries)
        _check_version(journal.root, first["format_version"])
        run = cls(journal.root, Header(**_tuples(first["header"])), first["software"])
        for entry in entries:
            run.apply(entry)
        return run

    def apply(self, entry: Entry) -> None:
        self.seal = entry.get("seal")
        match entry:
            case {"point": index, "coords": coords, "sampling": sampling, "readout_set": readouts}:
                path = self.path / f"point_{index:04d}"
                described = Sampling(**sampling), ReadoutSet(**_tuples(readouts))
                self.points.append(Point(path, index, coords, *described))
            case {"point": index}:
                self.points[index].apply(entry)
            case {"planned": planned}:
                self.header = replace(self.header, planned=planned)
            case {"resumption": fields}:
                self.resumptions.append(Resumption(**fields))


def open_run(path: str | PathLike[str]) -> Run:
    """Open a stored run to read. It may be unfinished, or still being written."""
    return Run.replay(open_journal(path))


def holds_run(path: str | PathLike[str]) -> bool:
    """Whether a run was ever begun here, which takes one whole commit."""
    return any(b"\n" in disk.read(Path(path, name)) for name in COPIES)


def open_journal(path: str | PathLike[str]) -> Journal:
    root = Path(path).resolve()
    # A later format may keep its commits elsewhere. Damage to this file is for `verify` to tell.
    with suppress(OSError, ValueError, LookupError, TypeError):
        _check_version(
            root, json.loads(disk.read(root / "zarr.json"))["attributes"]["format_version"]
        )
    journal = Journal.read(root)
    if not journal.lines:
        cause = f"has no commit record ({COPIES[0]})" if root.exists() else "does not exist"
        raise StoreError(
            f"{path} {cause}; give a folder written by `innocap run` or `innocap import`"
        )
    return journal


def _check_version(root: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{root} is in store format version {version}, newer than the version "
            f"{FORMAT_VERSION} that this innocap reads; upgrade innocap"
        )


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    """Undo JSON's turning of tuples into lists."""
    return {key: _tuple(value) if type(value) is list else value for key, value in fields.items()}


def _tuple(values: list[Any]) -> tuple[Any, ...]:
    return tuple(map(tuple, values) if values and type(values[0]) is list else values)
