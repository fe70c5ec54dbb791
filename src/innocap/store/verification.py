"""Checking every byte of a run against its commit record."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from typing import Any

from google_crc32c import value as crc32c

from innocap.store import journal
from innocap.store.reader import ROW_ARRAYS, Kind, Point, Run, open_run
from innocap.store.shards import DROPPED, ChunkError, ends_in_checksum
from innocap.store.view import NODE, PARTIAL, TABLE_CHUNK, UNIFORM, root_attributes

_MAY_LAG = ("planned", "protocol", "source")
"""Fields of the header that a later commit can change."""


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
    return run, damage_to(run)


def damage_to(run: Run) -> list[Damage]:
    damage = [found for point in run.points for found in _lost(run, point)]
    explained = {found.file for found in damage}
    view = _unlike_itself(run) if run.seal is None else _unlike_seal(run, run.seal)
    for file in dict.fromkeys([*journal.damaged_copies(run.files), *view, *run.files.damaged()]):
        if file not in explained:
            damage.append(Damage(f"{file} is missing or altered, but no trial is lost", file))
    return damage


def _lost(run: Run, point: Point) -> Iterator[Damage]:
    for name, array in point.arrays.items():
        for row in array.spans:
            try:
                array.chunk(row)
            except ChunkError as error:
                path = array.file(row // array.slots)
                file, why = run.files.name(path), str(error).removeprefix(str(path))
                where = f"{point.name(name, row)}: {file}{why}", file, point.index, name, row
                if name in ROW_ARRAYS:
                    r = point.records[row]
                    yield Damage(*where, r.kind, r.input, r.noise_record, r.repeat)
                else:
                    yield Damage(*where, input=row)


def _unlike_seal(run: Run, seal: dict[str, int]) -> Iterator[str]:
    """The damaged files of a closed run's view."""
    for name, checksum in seal.items():
        data = run.files.read(run.path / name)
        if checksum not in (crc32c(data), crc32c(data + DROPPED)):
            yield name
    for point in run.points:
        for array in point.arrays.values():
            yield from (run.files.name(file) for file, _ in array.stale_indices())


def _unlike_itself(run: Run) -> Iterator[str]:
    """The damaged files of a view that may lag behind the commit record, as no writer closed."""
    for point in run.points:
        for array in point.arrays.values():
            for file in map(array.file, array.shards):
                if not ends_in_checksum(run.files.read(file, size=array.index_bytes)):
                    yield run.files.name(file)
    root = _parsed(run, NODE)
    try:
        listed = root["consolidated_metadata"]["metadata"]
        header = root["attributes"] | {key: getattr(run.header, key) for key in _MAY_LAG}
        yield from (name for node in listed for name in _unsound_chunks(run, node, listed[node]))
        unlike = [f"{n}/{NODE}" for n in listed if _parsed(run, f"{n}/{NODE}") != listed[n]]
    except (LookupError, TypeError):
        yield from [NODE] if run.points else []  # It is written before the first point.
        return
    if json.dumps(header) != json.dumps(root_attributes(run)):
        yield NODE
    # A refresh that is under way, or was killed, has moved some nodes ahead of the root.
    if not run.files.holds(run.path / f"{NODE}{PARTIAL}") and _parsed(run, NODE) == root:
        yield from unlike


def _unsound_chunks(run: Run, name: str, node: dict[str, Any]) -> Iterator[str]:
    """The chunks of a table's column that are missing or fail their own checksums."""
    if node["node_type"] == "group" or UNIFORM in node["attributes"]:
        return
    if node["codecs"][0]["name"] == "sharding_indexed":
        return
    rows, *others = node["shape"]
    for number in range(math.ceil(rows / TABLE_CHUNK)):
        file = f"{name}/c/{number}" + "/0" * len(others)
        data = run.files.read(run.path / file)
        if not ends_in_checksum(data) and not ends_in_checksum(data + DROPPED):
            yield file


def _parsed(run: Run, name: str) -> Any:
    """A file of metadata; None if it is missing or no longer JSON."""
    try:
        return json.loads(run.files.read(run.path / name))
    except ValueError:
        return None
