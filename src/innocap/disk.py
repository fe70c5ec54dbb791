"""Writing files so that a failure, a kill or another program costs nothing that was there."""

import errno
import os
import secrets
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from innocap.errors import InnocapError, InputError

PATIENCE = 20.0 if sys.platform == "win32" else 3.0
"""Seconds to wait for a held file. Outside Windows, only a network drive can hold one."""
RETRY_PAUSE = 0.05
DRAFT_PREFIX = ".innocap-draft-"

T = TypeVar("T")


def patiently(action: Callable[..., T], *arguments: object) -> T:
    """Call `action`, again and again while a virus scanner or a sync client holds its file."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return action(*arguments)
        except OSError as error:
            if not _is_held(error) or time.monotonic() > deadline:
                raise
        time.sleep(RETRY_PAUSE)


def remedy(error: OSError) -> str:
    """What a user can do about a failed write."""
    if _is_held(error):
        return "close any program that has the file open, and check that you may write there"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "make room on the disk"
    return "check the folder and its disk"


@contextmanager
def edit(path: Path) -> Iterator[BinaryIO]:
    """A file to change in place, made if need be. The changes then survive a power cut."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        patiently(path.touch)
    # In binary mode: Windows drops a last byte of 0x1A from a file that is opened as text.
    with patiently(lambda: path.open("r+b")) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def flush_folders(files: Iterable[Path], root: Path) -> None:
    """Make the names of new files survive a power cut, and those of their folders below `root`."""
    if sys.platform == "win32":
        return  # Windows cannot open a folder, and journals names by itself.
    for folder in {up for file in files for up in file.parents if up.is_relative_to(root)}:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def draft(path: str | os.PathLike[str], *, overwrite: bool = False) -> Iterator[Path]:
    """A place to build a file or a folder, which moves to `path` in one step when the block ends.

    The draft has the name of `path`, and does not exist yet. Missing parents are made. An empty
    folder at `path` gives way to a folder, and with `overwrite` a file gives way to a file.
    After an error, Ctrl-C or SIGTERM nothing has changed. What `kill -9` leaves is hidden, blocks
    nothing, and is removed by the next draft in the same folder.
    """
    target = Path(path).resolve()
    _require_free(target, overwrite)
    nearest = next(parent for parent in target.parents if parent.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot write {path}, since {nearest} is not a folder; choose another")
    scratch = nearest / f"{DRAFT_PREFIX}{secrets.token_hex(4)}"
    try:
        _remove_abandoned(nearest)
        with _exit_on_signals(), _claimed(scratch):
            scratch.mkdir()
            yield scratch / target.name
            _require_free(target, overwrite)
            _move(scratch / target.name, target)
    except OSError as error:
        if error.filename and not str(error.filename).startswith((str(scratch), str(target))):
            raise  # The block failed on some other file.
        raise InnocapError(
            f"cannot write {path}: {error.strerror or error}; {remedy(error)}"
        ) from error


def _is_held(error: OSError) -> bool:
    return isinstance(error, PermissionError) or error.errno == errno.EBUSY


def _require_free(target: Path, overwrite: bool) -> None:
    if target.is_dir():
        taken = any(target.iterdir())
    else:
        taken = target.exists() and not (overwrite and target.is_file())
    if taken:
        raise InputError(f"{target} already exists, and is not overwritten; choose another name")


def _move(finished: Path, target: Path) -> None:
    if finished.is_file():
        with edit(finished):
            pass  # Closing flushes it, whatever wrote it.
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_file():
        shutil.copymode(target, finished)
    elif target.is_dir():
        if not finished.is_dir():
            raise InputError(f"{target} is a folder; name a file")
        patiently(target.rmdir)
    patiently(finished.replace, target)
    flush_folders([target], target.parent)


@contextmanager
def _claimed(scratch: Path, timeout: float = PATIENCE) -> Iterator[None]:
    """Hold a draft's lock, which ends with the process, and remove the draft afterwards."""
    from filelock import FileLock

    lock = FileLock(scratch.with_suffix(".lock"), timeout=timeout)
    lock.acquire()
    try:
        yield
    finally:
        with suppress(OSError):  # What cannot go now is left for the next draft.
            patiently(shutil.rmtree, scratch)
        lock.release()
        with suppress(OSError):
            patiently(Path(lock.lock_file).unlink)


def _remove_abandoned(folder: Path) -> None:
    for scratch in {found.with_suffix("") for found in folder.glob(f"{DRAFT_PREFIX}*")}:
        # A draft that is still being written refuses with a TimeoutError.
        with suppress(OSError), _claimed(scratch, timeout=0):
            pass


@contextmanager
def _exit_on_signals() -> Iterator[None]:
    """Let a request to end unwind the stack as Ctrl-C does, unless the program handles it."""
    main = threading.current_thread() is threading.main_thread()
    endings = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    unhandled = [
        number for number in endings if main and signal.getsignal(number) == signal.SIG_DFL
    ]
    for number in unhandled:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
