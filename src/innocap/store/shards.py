"""A growing zarr array of equal rows, each one checksummed chunk in an append-only shard.

zarr-python cannot append to a shard, does not flush, and reads a lost chunk as its fill value.
So the chunks are written and read here, and found through the commit record alone.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google_crc32c import value as crc32c
from numpy.typing import NDArray

from innocap import disk
from innocap.errors import StoreError
from innocap.store.files import Files

SHARD_BYTES = 2**26
"""Rows smaller than this share a file, which keeps a run to few files."""
MOST_SLOTS = 256
MOST_BLOSC_BYTES = 2**30
BLOSC: dict[str, Any] = {"cname": "lz4", "clevel": 5, "blocksize": 0}
CHECKSUM_BYTES = 4
ABSENT = 2**64 - 1
"""The offset and size that a shard's index gives for an empty slot."""
DROPPED = b"\x1a"
"""The byte that innocap 0.1.0 lost on Windows whenever a file ended in it."""


class Span(NamedTuple):
    """Where a row lies in its shard. The size leaves out the checksum that follows it."""

    offset: int
    size: int
    checksum: int


class ChunkError(StoreError):
    """A committed row cannot be read back; the message names its file, and says why."""


def layout_for(row: NDArray[Any]) -> dict[str, Any]:
    """How to keep rows like this one. Floats are left alone: their noise does not compress."""
    return {
        "shape": row.shape,
        "dtype": row.dtype.name,
        "slots": min(MOST_SLOTS, max(1, SHARD_BYTES // row.nbytes)),
        "compressed": row.dtype.kind != "f" and row.nbytes <= MOST_BLOSC_BYTES,
    }


@dataclass
class ShardedArray:
    """One of a point's large arrays: its layout, and where each committed row lies."""

    files: Files
    folder: Path
    shape: tuple[int, ...]
    """Of one row."""
    dtype: str
    slots: int
    """Rows in a shard."""
    compressed: bool
    spans: dict[int, Span] = field(default_factory=dict, repr=False)

    @property
    def layout(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("shape", "dtype", "slots", "compressed")}

    @property
    def stored_dtype(self) -> np.dtype[Any]:
        return np.dtype(self.dtype).newbyteorder("<")

    @property
    def index_bytes(self) -> int:
        return 16 * self.slots + CHECKSUM_BYTES

    @property
    def shards(self) -> dict[int, list[int]]:
        """The committed rows, by shard."""
        return self._by_shard(self.spans)

    def file(self, shard: int) -> Path:
        return self.folder.joinpath("c", str(shard), *"0" * len(self.shape))

    def index(self, shard: int) -> bytes:
        """What a shard must start with for zarr to find the committed rows in it."""
        table = np.full((self.slots, 2), ABSENT, "<u8")
        for slot in range(self.slots):
            if span := self.spans.get(shard * self.slots + slot):
                table[slot] = span.offset, span.size + CHECKSUM_BYTES
        return table.tobytes() + packed(crc32c(table.tobytes()))

    def stale_indices(self) -> Iterator[tuple[Path, bytes]]:
        """The shards that do not start with the index of their committed rows, and that index."""
        for shard in range(max(self.spans, default=-1) // self.slots + 1):
            file, index = self.file(shard), self.index(shard)
            if self.files.read(file, size=len(index)) != index and self.files.holds(file):
                yield file, index

    def write(self, rows: dict[int, NDArray[Any]]) -> dict[int, Span]:
        """Add rows after whatever their shards hold, durably. They count once committed."""
        spans = {}
        for shard, members in self._by_shard(rows).items():
            with disk.edit(self.file(shard)) as file:
                if file.seek(0, os.SEEK_END) < self.index_bytes:
                    file.seek(0)
                    file.write(self.index(shard))
                for row in members:
                    chunk = self._encode(rows[row])
                    spans[row] = Span(file.tell(), len(chunk), crc32c(chunk))
                    file.write(chunk.data)
                    file.write(packed(spans[row].checksum))
            if not any(shard * self.slots + slot in self.spans for slot in range(self.slots)):
                disk.flush_folders([self.file(shard)], self.files.root)
        return spans

    def read(self, row: int) -> NDArray[Any]:
        chunk, _ = self.chunk(row)
        if not self.compressed:
            return chunk.view(self.stored_dtype).reshape(self.shape)
        from numcodecs import blosc

        values = np.empty(self.shape, self.stored_dtype)
        blosc.decompress(chunk, values)
        return values

    def chunk(self, row: int) -> tuple[NDArray[np.uint8], bool]:
        """A row's bytes as they were written, or ChunkError; and whether zarr can read them too.

        It cannot if the end of the checksum after them was dropped. The span has it all the same.
        """
        span, file = self.spans[row], self.file(row // self.slots)
        try:
            data = self.files.array(file, span.offset, span.size + CHECKSUM_BYTES)
        except FileNotFoundError:
            raise ChunkError(f"{file} is missing") from None
        except PermissionError:
            raise  # Not damage, so no reason to give the trial up.
        except OSError as error:
            raise ChunkError(f"{file} cannot be read ({error.strerror})") from None
        chunk, trailer = data[: span.size], data[span.size :].tobytes()
        written = packed(span.checksum)
        if len(data) < span.size + len(written.rstrip(DROPPED)):
            raise ChunkError(f"{file} is cut short")
        if crc32c(chunk) != span.checksum or not trailer.startswith(written.rstrip(DROPPED)):
            raise ChunkError(f"{file} fails its checksum")
        return chunk, trailer == written

    def rows_to_rewrite(self) -> list[int]:
        """The rows whose checksum on disk lacks its end."""
        at_risk = [r for r, span in self.spans.items() if packed(span.checksum).endswith(DROPPED)]
        return [row for row in at_risk if not self.chunk(row)[1]]

    def _by_shard(self, rows: Iterable[int]) -> dict[int, list[int]]:
        return {
            shard: [*own] for shard, own in groupby(sorted(rows), lambda row: row // self.slots)
        }

    def _encode(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        flat = np.ascontiguousarray(values, self.stored_dtype).ravel()
        if not self.compressed:
            return flat.view(np.uint8)
        from numcodecs import Blosc

        return np.frombuffer(Blosc(shuffle=Blosc.BITSHUFFLE, **BLOSC).encode(flat), np.uint8)


def ends_in_checksum(data: bytes) -> bool:
    """Whether this is a sound output of zarr's crc32c codec."""
    body = data[:-CHECKSUM_BYTES]
    return bool(body) and data[-CHECKSUM_BYTES:] == packed(crc32c(body))


def packed(checksum: int) -> bytes:
    return checksum.to_bytes(CHECKSUM_BYTES, "little")
