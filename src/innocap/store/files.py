"""Reading the files of a run, in its folder or in a zip archive of it.

Either way a file is named as if the run were a folder: run.zip/point_0000/zarr.json.
"""

import errno
import io
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import NDArray

from innocap import disk
from innocap.errors import StoreError

COPIES = ("commits", "commits.copy")
"""Of the commit record. Not *.log, which people delete and tell their tools to skip."""
BLOCK = 2**20
MOST_INFLATED = 2**29
"""Bytes of a compressed file in a zip, since it has to be inflated whole."""

_LOCAL_HEADER = struct.Struct("<26xHH")
"""What stands before each member of a zip: it ends in the sizes of two fields that follow it."""
_ENCRYPTED = 1
_UNREADABLE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError, ValueError)
"""The ways in which a damaged zip fails, besides OSError."""


@dataclass(frozen=True)
class Files:
    """The files of a run in a folder."""

    root: Path

    def array(self, file: Path, start: int = 0, size: int | None = None) -> NDArray[np.uint8]:
        """Up to `size` bytes from `start` on, or an OSError."""
        with self._open(file) as (stream, length):
            left = max(length - start, 0)
            data = np.empty(left if size is None else min(size, left), np.uint8)
            stream.seek(start, os.SEEK_CUR)
            return data[: stream.readinto(data.data)]

    def read(self, file: Path, start: int = 0, size: int | None = None) -> bytes:
        """The same bytes; none if the file is missing or beyond reading."""
        try:
            return self.array(file, start, size).tobytes()
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EILSEQ):
                return b""
            raise

    def holds(self, file: Path) -> bool:
        return file.exists()

    def name(self, file: Path) -> str:
        return file.relative_to(self.root).as_posix()

    def damaged(self) -> Iterator[str]:
        """The files that fail a check of their container's own."""
        yield from ()

    @contextmanager
    def _open(self, file: Path) -> Iterator[tuple[Any, int]]:
        """A stream at the file's beginning, and the file's length."""
        with disk.patiently(file.open, "rb") as stream:
            yield stream, os.fstat(stream.fileno()).st_size


@dataclass(frozen=True)
class ZippedFiles(Files):
    """The files of a run in a zip. It keeps nothing open, and is small to send to a worker."""

    opening: UUID = field(default_factory=uuid4, repr=False)
    """Keeps what is cached apart from that of an earlier file of the same name."""

    def holds(self, file: Path) -> bool:
        return self.name(file) in _members(self)

    def damaged(self) -> Iterator[str]:
        with zipfile.ZipFile(self.root) as archive:
            for name, member in _members(self).items():
                try:
                    with archive.open(member) as stream:
                        while stream.read(BLOCK):
                            pass
                except (*_UNREADABLE, OSError):
                    yield name

    @contextmanager
    def _open(self, file: Path) -> Iterator[tuple[Any, int]]:
        if not (member := _members(self).get(self.name(file))):
            raise FileNotFoundError(errno.ENOENT, "not in the zip", str(file))
        try:
            if member.compress_type == zipfile.ZIP_STORED:
                with _stored(self.root, member) as stream:
                    yield stream, member.file_size
            else:
                data = _inflated(self, member)
                yield io.BytesIO(data), len(data)
        except _UNREADABLE:
            raise OSError(errno.EILSEQ, "the zip is damaged there", str(file)) from None


def files_at(root: Path) -> Files:
    zipped = root.is_file() and (root.suffix.lower() == ".zip" or zipfile.is_zipfile(root))
    return ZippedFiles(root) if zipped else Files(root)


@lru_cache(maxsize=16)
def _members(files: ZippedFiles) -> dict[str, zipfile.ZipInfo]:
    """By their names within the run, which a zip made by hand has some folders down."""
    try:
        with disk.patiently(zipfile.ZipFile, files.root) as archive:
            # Some Windows tools write backslashes.
            named = {each.filename.replace("\\", "/"): each for each in archive.infolist()}
    except _UNREADABLE:
        raise StoreError(
            f"{files.root} is cut short, damaged or no zip; copy it again, or pack the run anew"
        ) from None
    runs = sorted({path.parent for path in map(PurePosixPath, named) if path.name in COPIES})
    if len(runs) > 1:
        raise StoreError(
            f"{files.root} holds {len(runs)} runs, such as {runs[0]} and {runs[1]}; unzip it, and "
            "give their folders"
        )
    prefix = "".join(f"{part}/" for run in runs for part in run.parts)
    named = {name.removeprefix("./"): each for name, each in named.items()}
    members = {n.removeprefix(prefix): each for n, each in named.items() if n.startswith(prefix)}
    for name, member in members.items():
        usual = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if member.flag_bits & _ENCRYPTED or not usual:
            raise StoreError(
                f"{name} in {files.root} is encrypted, damaged or compressed in an unusual way; "
                "unzip the run, and give its folder"
            )
        if member.compress_type == zipfile.ZIP_DEFLATED and member.file_size > MOST_INFLATED:
            raise StoreError(
                f"{name} in {files.root} inflates to more than {MOST_INFLATED >> 20} MiB; unzip "
                "the run, and give its folder"
            )
    return members


@contextmanager
def _stored(archive: Path, member: zipfile.ZipInfo) -> Iterator[BinaryIO]:
    """The archive, at a member's bytes. zipfile would read its way to any place within them."""
    with disk.patiently(lambda: archive.open("rb")) as stream:
        stream.seek(max(member.header_offset, 0))
        stream.seek(sum(_LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
        yield stream


@lru_cache(maxsize=4)
def _inflated(files: ZippedFiles, member: zipfile.ZipInfo) -> bytes:
    """A compressed member, whole. The last few are kept, since a shard's rows are read in turn."""
    with _stored(files.root, member) as stream:
        deflated = stream.read(min(member.compress_size, files.root.stat().st_size))
    return zlib.decompressobj(-zlib.MAX_WBITS).decompress(deflated, member.file_size + 1)
