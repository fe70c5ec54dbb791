"""Checking every byte of a run against its commit record."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike

from google_crc32c import value as crc32c

from innocap import disk
from innocap.store import journal
from innocap.store.reader import ROW_ARRAYS, Kind, Point, Run, open_run
from innocap.store.shards import ChunkError


@dataclass(frozen=True)
class Damage:
    """One thing that cannot be read back. With no `array`, it can be rebuilt: nothing is lost."""

    message: str
    file: str
    point: int | None = None
    array: str | None = None
    row: int | None = None
    kind: Kind | None = None
    input: int | None = None
    noise_record: int | None = None
    trial: int | None = None


def verify(path: str | PathLike[str]) -> tuple[Run, list[Damage]]:
    """Read all that was committed. An unfinished or killed run is not damaged."""
    run = open_run(path)
    damage = [found for point in run.points for found in _lost(run, point)]
    explained = {found.file for found in damage}
    for file in [*journal.damaged_copies(run.path), *_unlike_seal(run)]:
        if file not in explained:
            damage.append(Damage(f"{file} is missing or altered, but no trial is lost", file))
    return run, damage


def _lost(run: Run, point: Point) -> Iterator[Damage]:
    for name, array in point.arrays.items():
        for row in array.spans:
            try:
                array.chunk(row)
            except ChunkError as error:
                file = error.file.relative_to(run.path).as_posix()
                where = f"{point.name(name, row)}: {file} {error}", file, point.index, name, row
                if name in ROW_ARRAYS:
                    r = point.records[row]
                    yield Damage(*where, r.kind, r.input, r.noise_record, r.repeat)
                else:
                    yield Damage(*where, input=row)


def _unlike_seal(run: Run) -> Iterator[str]:
    if run.seal is None:
        return  # Until a writer closes, the view may lag behind.
    yield from (name for name, crc in run.seal.items() if crc32c(disk.read(run.path / name)) != crc)
    for point in run.points:
        for array in point.arrays.values():
            yield from (file.relative_to(run.path).as_posix() for file, _ in array.stale_indices())
