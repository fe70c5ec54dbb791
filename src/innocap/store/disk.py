"""Making writes last, and knowing beforehand that they will fit."""

import os
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from innocap.disk import flush, patiently
from innocap.errors import StoreError

SPARE_BYTES = 16 * 2**20


def require_space(path: str | os.PathLike[str], nbytes: int) -> None:
    """Refuse unless `nbytes` more will fit at `path`, which need not exist yet."""
    path = Path(path).resolve()
    free = shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free
    if (needed := nbytes + SPARE_BYTES) > free:
        raise StoreError(
            f"the run needs up to {needed / 1e6:,.0f} MB, and the disk of {path} has "
            f"{free / 1e6:,.0f} MB free; free some space, use another disk or take fewer trials"
        )


def edit(path: Path) -> BinaryIO:
    """Open a file to read and write in place, making it and its folders if need be."""
    try:
        return patiently(lambda: path.open("r+b"))
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("w+b")


def read(path: Path, size: int = -1) -> bytes:
    """The first `size` bytes of a file; none if it is missing."""
    try:
        with patiently(lambda: path.open("rb")) as file:
            return file.read(size)
    except (FileNotFoundError, NotADirectoryError):
        return b""


def with_folders(files: Iterable[Path], root: Path) -> set[Path]:
    """These files and every folder from theirs up to `root`: a new name is a folder's content."""
    paths = {root}
    for path in files:
        while path not in paths:
            paths.add(path)
            path = path.parent
    return paths


class Flusher(ThreadPoolExecutor):
    """Flushes side by side, since a file system serves all who wait with one journal write."""

    def __init__(self) -> None:
        super().__init__(max_workers=8, thread_name_prefix="innocap-fsync")

    def flush(self, paths: Iterable[Path]) -> None:
        list(self.map(flush, paths))
