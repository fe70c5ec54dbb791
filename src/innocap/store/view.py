"""The view: the metadata and record tables that other zarr readers need.

It is derived from the commit record. zarr makes each file in memory, and it is put on disk here,
since zarr does not flush.
"""

import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from google_crc32c import value as crc32c
from numpy.typing import NDArray

from innocap import disk
from innocap.store.reader import FORMAT_VERSION, ROW_ARRAYS, Point, Run
from innocap.store.shards import BLOSC, CHECKSUM_BYTES, ShardedArray, packed

NODE = "zarr.json"
PARTIAL = ".partial"
UNIFORM = "uniform"
"""The attribute of a column that has no chunks."""
TABLE_CHUNK = 1024
"""Fixed, so that metadata from before a kill still fits chunks that were written after it."""

# Field of Record: dtype, description, units.
COLUMNS = {
    "kind": ("T", "trial, floor, lead_in, pilot or rejected", ""),
    "input": ("i8", "position along the input dimension of symbols", ""),
    "noise_record": ("i8", "noise record of the crossed design", ""),
    "repeat": ("i8", "repeat of the input and noise record", ""),
    "take": ("i8", "only the highest take counts", ""),
    "time": ("f8", "when the record was taken, UTC", "seconds since 1970-01-01"),
    "start": ("f8", "fractional sample at which step 0 begins", "1"),
    "ratio": ("f8", "samples that really pass per nominal sample", "1"),
    "note": ("T", "remark", ""),
}
CHANNEL_COLUMNS = {
    "scaling": ("volts are the sum over power of scaling * codes**power", "V"),
    "skews": ("how late the channel is sampled", "s"),
    "clipped": ("fraction of the samples at either end of the range", "1"),
    "peak": ("largest fraction of the range used", "1"),
}

Memory = dict[str, Any]
"""A zarr store in memory, which holds one group or array."""
Node = tuple[Path, Memory]
"""A group or an array, with the folder where it belongs."""


class View:
    """A run's view, as one writer has brought it up to date."""

    def __init__(self) -> None:
        self.checksums: dict[str, int] = {}
        """Of each file, by its path within the run."""
        self.current: set[int] = set()
        """Points that have not changed since the last refresh."""
        self._nodes: dict[str, Any] = {}

    def changes(self, run: Run) -> dict[str, bytes]:
        """The files of the points that are not current, and then the root's, by their names."""
        files: dict[str, bytes] = {}
        for point in self._stale(run):
            for folder, made in _point_nodes(run, point):
                name = run.files.name(folder)
                files |= {f"{name}/{key}": data.to_bytes() for key, data in made.items()}
                self._nodes[name] = json.loads(files[f"{name}/{NODE}"])
        # The root repeats every node and moves last, which takes readers to a consistent whole.
        root = json.loads(_group(**root_attributes(run))[NODE].to_bytes())
        listed = {"kind": "inline", "must_understand": False, "metadata": self._nodes}
        files[NODE] = json.dumps(root | {"consolidated_metadata": listed}).encode()
        self.checksums |= {name: crc32c(data) for name, data in files.items()}
        return files

    def refresh(self, run: Run) -> None:
        """Bring the files up to date, durably."""
        for array in (array for point in self._stale(run) for array in point.arrays.values()):
            for path, index in array.stale_indices():
                with disk.edit(path) as shard:
                    shard.write(index)
        _replace(run, self.changes(run))
        self.current = {point.index for point in run.points}

    def _stale(self, run: Run) -> list[Point]:
        return [point for point in run.points if point.index not in self.current]


def root_attributes(run: Run) -> dict[str, Any]:
    about = {"format": "innocap", "format_version": FORMAT_VERSION, "software": run.software}
    return about | asdict(run.header)


def _replace(run: Run, files: dict[str, bytes]) -> None:
    """Flush each changed file under another name, then rename them in order."""
    root = run.path

    def write(name: str) -> None:
        with disk.edit(root / f"{name}{PARTIAL}") as file:
            file.write(files[name])
            file.truncate()

    changed = [name for name, data in files.items() if run.files.read(root / name) != data]
    # Side by side, since a file system serves all who wait with one write to its journal.
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, changed))
    for name in changed:
        disk.patiently((root / f"{name}{PARTIAL}").replace, root / name)
    disk.flush_folders([root / name for name in changed], root)


def _point_nodes(run: Run, point: Point) -> Iterator[Node]:
    described = {"coords": point.coords, **asdict(point.sampling), "take": point.take}
    yield point.path, _group(**described, settings=point.takes)
    if point.records:
        yield _column(point.path / "channel", _texts(run.header.channels), ["channel"])
        yield from _table(point, len(run.header.channels))
    measured = run.header.protocol is not None  # Imported values keep their source's units.
    for name, array in point.arrays.items():
        rows = len(point.records)
        if name == "codes":
            dims, about = ["record", "channel", "sample"], ("raw codes; see scaling", "1")
        elif name == "symbols":
            rows = max(array.spans, default=-1) + 1
            dims, about = (
                ["input", "step", "input_channel"],
                ("input symbols", "1" if measured else ""),
            )
        else:
            dims, about = ["record", "step", "feature"], ("readout", "V" if measured else "")
            group, made = array.folder.parent, point.readout_set
            yield group.parent, _group()
            yield group, _group(taps=made.taps, cutoff=made.cutoff)
            yield _column(group / "feature", _texts(made.features), ["feature"])
        yield array.folder, _sharded(array, rows, dims, *about)


def _table(point: Point, channels: int) -> Iterator[Node]:
    for name, (dtype, text, units) in COLUMNS.items():
        cells = [getattr(record, name) for record in point.records]
        values = _texts(cells) if dtype == "T" else np.array(cells, dtype)
        # xarray keeps a dimension's name for its own labels.
        folder = point.path / ("input_index" if name == "input" else name)
        yield _column(folder, values, ["record"], text, units)
    for name, (text, units) in CHANNEL_COLUMNS.items():
        cells = [getattr(record, name) for record in point.records]
        if any(cells):
            values = _padded(cells, channels, polynomials=name == "scaling")
            yield _column(point.path / name, values, ["record", "channel", "power"], text, units)
    for array in ROW_ARRAYS:
        held = np.array([point.has(array, row) for row in range(len(point.records))])
        text = f"false where {array} holds only its fill value"
        yield _column(point.path / f"has_{array}", held, ["record"], text)


def _group(**attributes: Any) -> Memory:
    import zarr

    files: Memory = {}
    zarr.create_group(files, attributes=attributes)
    return files


def _column(
    folder: Path, values: NDArray[Any], dims: list[str], text: str = "", units: str = ""
) -> Node:
    """A small array. While all its values are the same, it needs no chunk: they are its fill."""
    import zarr
    from zarr.codecs import Crc32cCodec, GzipCodec

    files: Memory = {}
    described = _described(values.dtype, dims[: values.ndim], text, units)
    uniform = len(np.unique(values)) == 1 and not (folder / "c").exists()
    if uniform:
        described["fill_value"] = values.flat[0]
        described["attributes"][UNIFORM] = 1
    array = zarr.create_array(
        files,
        shape=values.shape,
        dtype=values.dtype,
        chunks=(TABLE_CHUNK, *values.shape[1:]),
        compressors=[GzipCodec(level=1), Crc32cCodec()],
        config={"write_empty_chunks": True},  # So that a missing file is always damage.
        **described,
    )
    if not uniform:
        array[...] = values
    for name in files.keys() - {NODE}:
        files[name] = files[name].from_bytes(_undated(files[name].to_bytes()))
    return folder, files


def _undated(chunk: bytes) -> bytes:
    """Without the time in gzip's header, so that the same values always give the same file."""
    body = chunk[:4] + bytes(4) + chunk[8:-CHECKSUM_BYTES]
    return body + packed(crc32c(body))


def _sharded(array: ShardedArray, rows: int, dims: list[str], text: str, units: str) -> Memory:
    """The metadata of an array whose shards are already on disk."""
    import zarr
    from zarr.codecs import BloscCodec, Crc32cCodec

    files: Memory = {}
    shards: Any = {"shape": (array.slots, *array.shape), "index_location": "start"}
    blosc = BloscCodec(shuffle="bitshuffle", typesize=array.stored_dtype.itemsize, **BLOSC)
    zarr.create_array(
        files,
        shape=(rows, *array.shape),
        dtype=array.stored_dtype,
        chunks=(1, *array.shape),
        shards=shards,
        compressors=[blosc, Crc32cCodec()] if array.compressed else [Crc32cCodec()],
        **_described(array.stored_dtype, dims[: 1 + len(array.shape)], text, units),
    )
    return files


def _described(dtype: np.dtype[Any], dims: list[str], text: str, units: str) -> dict[str, Any]:
    """An array's labels, and what zarr shows for an absent chunk: never a plausible zero."""
    fill = {"f": np.nan, "b": False, "T": ""}.get(dtype.kind)
    if fill is None:
        fill = np.iinfo(dtype).min if dtype.kind == "i" else np.iinfo(dtype).max
    about = {key: value for key, value in [("long_name", text), ("units", units)] if value}
    return {"fill_value": fill, "dimension_names": dims, "attributes": about}


def _texts(texts: Iterable[str]) -> NDArray[Any]:
    """An array of strings. A file's name may hold bytes that are not text."""
    return np.array([text.encode(errors="backslashreplace").decode() for text in texts], "T")


def _padded(cells: list[tuple[Any, ...]], channels: int, polynomials: bool) -> NDArray[np.float64]:
    """(records, channels), or (records, channels, powers), with NaN for a record without."""
    tail: tuple[int, ...] = ()
    if polynomials:
        width = max(len(terms) for cell in cells for terms in cell)
        cells = [tuple(terms + (0.0,) * (width - len(terms)) for terms in cell) for cell in cells]
        tail = (width,)
    values = np.full((len(cells), channels, *tail), np.nan)
    values[[bool(cell) for cell in cells]] = [cell for cell in cells if cell]
    return values
