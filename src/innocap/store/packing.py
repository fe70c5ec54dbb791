"""A run as one zip file, to hand on.

It is written anew from what was committed, so a killed or a live run gives a closed one. Its shards
are not compressed again, which lets a reader go straight to any row.
"""

import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from os import PathLike
from pathlib import Path

from innocap import disk
from innocap.errors import InputError, StoreError
from innocap.progress import progress
from innocap.store import journal
from innocap.store.files import COPIES, Files
from innocap.store.journal import Entry
from innocap.store.paths import without_paths
from innocap.store.reader import FORMAT_VERSION, ROW_ARRAYS, Point, Run, open_run, replay
from innocap.store.shards import CHECKSUM_BYTES, ShardedArray, Span, packed
from innocap.store.verification import damage_to
from innocap.store.view import View

NAMED = 3
"""Damaged things that are named before the rest are counted."""


def pack(run: Run | str | PathLike[str], out: str | PathLike[str], *, raw: bool = True) -> Path:
    """Write all that a run has committed as one new zip file, which is read like the folder.

    Absolute paths are cut down to file names. `raw=False` leaves out the raw codes, which are most
    of the size, and without which no other cutoff or taps can be asked for.
    """
    if not isinstance(out, str | PathLike) or not isinstance(raw, bool):
        raise InputError("pack takes a run, the name of a new file, and raw=True or raw=False")
    run = run if isinstance(run, Run) else open_run(run)
    with disk.draft(out) as draft, progress("packing") as report:
        damage = damage_to(run)
        if lost := [found.message for found in damage if found.array]:
            more = f"; and {len(lost) - NAMED:,} more" if lost[NAMED:] else ""
            raise StoreError(
                f"{run.path} is damaged, and is not packed: {'; '.join(lost[:NAMED])}{more}. "
                "`innocap verify` lists all damage, and says how to mend it"
            )
        for found in damage:
            report.note(f"{found.message}, and the pack is whole")
        # One commit, so that a damaged record cannot pass for a shorter run.
        record = journal.line(list(_entries(run, raw)))
        copy = replay(Files(draft), iter(journal.parse(record)))
        shards = [
            (original.arrays[name], array, *shard)
            for point, original in zip(copy.points, run.points, strict=True)
            for name, array in point.arrays.items()
            for shard in array.shards.items()
        ]
        view = View()
        with zipfile.ZipFile(draft, "x") as archive:
            for done, shard in enumerate(shards):
                report(done / len(shards))
                _copy_shard(archive, *shard)
            files = view.changes(copy)
            record += journal.line([{"seal": view.checksums}])
            for name, data in (files | dict.fromkeys(COPIES, record)).items():
                archive.writestr(_member(name), data, zipfile.ZIP_DEFLATED)
    return Path(out)


def _entries(run: Run, raw: bool) -> Iterator[Entry]:
    """A commit record that leads straight to the run as it stands."""
    # The name of a channel in an HDF5 file looks like a path.
    names = {"channels": run.header.channels, "reference": run.header.reference}
    header = without_paths(asdict(run.header)) | names
    yield {"format_version": FORMAT_VERSION, "software": run.software, "header": header}
    yield {"planned": run.header.planned, "spent": run.spent}
    for resumption in run.resumptions:
        yield {"resumption": without_paths(asdict(resumption))}
    for point in run.points:
        yield from ({"point": point.index, **entry} for entry in _point_entries(point, raw))


def _point_entries(point: Point, raw: bool) -> Iterator[Entry]:
    described = {"sampling": asdict(point.sampling), "readout_set": asdict(point.readout_set)}
    yield {"coords": point.coords, **described}
    for take, settings in point.takes.items():
        yield {"take": take, "settings": without_paths(settings)}
    spans: dict[str, dict[int, Span]] = {}
    for name, array in point.arrays.items():
        if raw or name != "codes":
            spans[name] = _closed_up(array)
            yield {"array": name, "layout": array.layout}
    for input, span in spans.get("symbols", {}).items():
        yield {"input": input, "symbols": span}
    for row, record in enumerate(point.records):
        chunks = {name: spans[name][row] for name in ROW_ARRAYS if row in spans.get(name, ())}
        yield {"record": record.fields() | {"note": without_paths(record.note)}, **chunks}


def _closed_up(array: ShardedArray) -> dict[int, Span]:
    """Where the rows lie once their shards hold nothing else, such as what a kill left."""
    spans, filled = {}, Counter[int]()
    for row, span in sorted(array.spans.items()):
        spans[row] = span._replace(offset=array.index_bytes + filled[row // array.slots])
        filled[row // array.slots] += span.size + CHECKSUM_BYTES
    return spans


def _copy_shard(
    archive: zipfile.ZipFile,
    original: ShardedArray,
    copy: ShardedArray,
    shard: int,
    rows: list[int],
) -> None:
    member, last = _member(copy.files.name(copy.file(shard))), copy.spans[rows[-1]]
    member.file_size = last.offset + last.size  # By this, zipfile sees if it needs 64 bits.
    with archive.open(member, "w") as stream:
        stream.write(copy.index(shard))
        for row in rows:
            stream.write(original.chunk(row)[0].data)
            stream.write(packed(copy.spans[row].checksum))


def _member(name: str) -> zipfile.ZipInfo:
    """With no date, so that a run always packs to the same bytes."""
    member = zipfile.ZipInfo(name)
    member.external_attr = 0o100644 << 16  # A plain file, which anyone may read.
    return member
