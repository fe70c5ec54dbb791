"""Writing a run: arrays first, flushed; then the commit that makes them count."""

import math
import platform
import re
import shutil
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from innocap import disk
from innocap.errors import StoreError, option
from innocap.store import journal
from innocap.store.files import COPIES, Files, ZippedFiles
from innocap.store.journal import Entry
from innocap.store.reader import (
    FORMAT_VERSION,
    ROW_ARRAYS,
    Header,
    Point,
    ReadoutSet,
    Record,
    Resumption,
    Sampling,
    holds_run,
    open_run,
)
from innocap.store.shards import ShardedArray, Span, layout_for
from innocap.store.verification import Damage, damage_to
from innocap.store.view import CHANNEL_COLUMNS, View

LOCK = "writer.lock"
LOCK_WAIT = 3.0 if sys.platform == "win32" else 0.5
"""Seconds. A `Follower`'s probe looks like another writer, as does a virus scanner on Windows."""
SPARE_BYTES = 16 * 2**20
LEAST_PAUSE = 5.0
"""Seconds between refreshes of the view."""
PAUSE_PER_SECOND_SPENT = 50
"""Keeps refreshing to a small share of the time, however long the run grows."""

Row = tuple[Record, NDArray[Any] | None, NDArray[Any] | None]
"""A record with its codes (channels, samples) and its readout (steps, features)."""


class RunWriter:
    """The one writer of a run. Threads may share it, and each change is durable on return."""

    def __init__(self, root: Path, held: ExitStack) -> None:
        self.run = open_run(root)
        """All that has been committed."""
        self._pool = held.enter_context(ThreadPoolExecutor(thread_name_prefix="innocap-write"))
        self._held = held.pop_all()
        self._turn = threading.RLock()
        self._view = View()
        self._refresh_due = time.monotonic() + LEAST_PAUSE
        self._changed = False
        self._broke_off = False
        self._closed = False

    @classmethod
    def create(cls, path: str | PathLike[str], header: Header, nbytes: int = 0) -> Self:
        """Begin a run in a new or empty folder, if the `nbytes` expected will fit."""
        root = Path(path).resolve()
        require_empty(root)
        require_space(root, nbytes)
        try:
            root.mkdir(parents=True, exist_ok=True)
            with _locked(root) as held:
                require_empty(root)
                journal.mend(Files(root))
                first = {"format_version": FORMAT_VERSION, "software": _versions()}
                journal.commit(Files(root), [first | {"header": asdict(header)}])
                View().refresh(open_run(root))
                disk.flush_folders([root], root.parent)
                return cls(root, held)
        except OSError as error:
            raise StoreError(
                f"cannot begin a run in {root}: {error.strerror or error}; {disk.remedy(error)}"
            ) from error

    @classmethod
    def resume(cls, path: str | PathLike[str]) -> Self:
        """Take over a run. Nothing on disk changes until something is written."""
        run = open_run(path)
        if isinstance(run.files, ZippedFiles):
            raise StoreError(
                f"{run.path} is a pack, which is only read; resume the run's own folder, or unzip "
                "the pack and resume that"
            )
        with _locked(run.path) as held:
            return cls(run.path, held)

    def add_point(
        self, coords: Mapping[str, float], sampling: Sampling, readout_set: ReadoutSet
    ) -> int:
        if not re.fullmatch(r"[A-Za-z0-9][\w-]*", readout_set.name):
            raise StoreError(
                f"name the readout set in letters and digits, not {readout_set.name!r}"
            )
        described = {"sampling": asdict(sampling), "readout_set": asdict(readout_set)}
        with self._change("a new point"):
            index = len(self.run.points)
            self._commit([{"point": index, "coords": dict(coords), **described}])
        return index

    def put_settings(self, point: int, take: int, settings: Mapping[str, Any]) -> None:
        """Keep the settings as read back. A higher take retires the point's earlier records."""
        with self._change(f"the settings of point {point}"):
            index = self.run.points[point].index
            self._commit([{"point": index, "take": take, "settings": dict(settings)}])

    def set_planned(self, trials: int, spent: float | None = None) -> None:
        """Keep how many trials the run expects in all, and the bench time that it has spent."""
        with self._change("the plan"):
            self._commit([{"planned": trials} | ({} if spent is None else {"spent": spent})])

    def add_resumption(
        self,
        instruments: Mapping[str, Any],
        changes: Mapping[str, Any],
        amended: Mapping[str, Any] | None = None,
    ) -> None:
        """Keep the instruments with which the run goes on, and the settings that have changed.

        `amended` replaces the header's `protocol` or `source`.
        """
        with self._change("the resumption"):
            resumption = Resumption(
                time.time(), self.run.committed, dict(instruments), dict(changes), _versions()
            )
            self._commit([{"resumption": asdict(resumption)}, {"amended": dict(amended or {})}])

    def append(
        self, point: int, record: Record, codes: NDArray[Any] | None, readout: NDArray[Any] | None
    ) -> None:
        self.extend(point, [(record, codes, readout)])

    def extend(
        self, point: int, rows: Sequence[Row], symbols: Mapping[int, NDArray[Any]] | None = None
    ) -> None:
        """Commit records, and the symbols of their inputs, all or none, in one round of flushes.

        Symbols are (steps,) or (steps, channels), by input. Giving the same again does nothing.
        """
        what = rows[0][0].name(point) if rows else f"the symbols of point {point}"
        with self._change(what):
            stored = self.run.points[point]
            records = [self._fields(record) for record, _, _ in rows]
            arrays = {"symbols": _new_symbols(stored, symbols or {}), "codes": {}, "readout": {}}
            for row, (_, *given) in enumerate(rows, len(stored.records)):
                for name, values in zip(ROW_ARRAYS, given, strict=True):
                    if values is not None:
                        arrays[name][row] = values
            entries, spans = self._write(stored, arrays)
            entries += [{"input": i, "symbols": at} for i, at in spans.pop("symbols", {}).items()]
            for row, record in enumerate(records, len(stored.records)):
                chunks = {name: at[row] for name, at in spans.items() if row in at}
                entries.append({"record": record, **chunks})
            if entries:
                self._commit([{"point": stored.index, **entry} for entry in entries])

    def reject_damaged(self) -> list[Damage]:
        """Give up what `verify` cannot read, so that it is taken again, and rebuild the rest.

        A damaged record becomes a rejected one, and damaged symbols become unknown.
        """
        damage = damage_to(self.run)
        if damage or self.run.seal is None:
            lost = [
                {"point": d.point, "lost": d.array, "row": d.row, "note": f"damaged: {d.message}"}
                for d in damage
                if d.array
            ]
            with self._change("the list of damaged trials"):
                self._refresh_due = -math.inf
                self._commit([*lost, {"planned": self.run.header.planned}])
        self._restore_dropped_bytes()
        return damage

    def _restore_dropped_bytes(self) -> None:
        """Write again what 0.1.0 left a byte short on Windows, so that zarr can read it too."""
        for point in self.run.points:
            for name, array in point.arrays.items():
                for row in array.rows_to_rewrite():
                    with self._change(point.name(name, row)):
                        span = array.write({row: array.read(row)})[row]
                        moved = {"moved": name, "row": row, "span": span}
                        self._commit([{"point": point.index, **moved}])

    def close(self) -> None:
        """Bring the files for other zarr readers up to date, and let go of the run."""
        with self._turn, self._held:
            try:
                if self._changed and not self._closed:
                    with self._change("the zarr metadata"):
                        self._view.refresh(self.run)
                        self._commit([{"seal": self._view.checksums}])
            finally:
                self._closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # On a full disk closing fails too, and must not hide the error that names the trial.
        with suppress(*([StoreError] if kind else [])):
            self.close()

    @contextmanager
    def _change(self, what: str) -> Iterator[None]:
        """One change at a time. After one that broke off, start again from what is on disk."""
        with self._turn:
            if self._closed:
                raise StoreError(f"cannot store {what}: {self.run.path} has been closed")
            try:
                missing = [name for name in COPIES if not (self.run.path / name).exists()]
                if len(missing) == len(COPIES):
                    raise StoreError(
                        f"cannot store {what}: {self.run.path} has been moved or deleted; find it, "
                        f"and run it again there with {option('resume', True)}"
                    )
                if missing or self._broke_off or not self._changed:
                    journal.mend(self.run.files)
                if self._broke_off:
                    self.run = open_run(self.run.path)
                    self._view.current.clear()
                self._changed = self._broke_off = True
                yield
                self._broke_off = False
            except OSError as error:
                raise StoreError(
                    f"cannot store {what} in {self.run.path}: {error.strerror or error}. The "
                    f"{self.run.committed} trials committed before are safe; {disk.remedy(error)}, "
                    f"then run it again with {option('resume', True)}"
                ) from error

    def _commit(self, entries: list[Entry]) -> None:
        for entry in journal.commit(self.run.files, entries):
            self.run.apply(entry)
            self._view.current.discard(entry.get("point", -1))
        if self.run.seal is None and (began := time.monotonic()) > self._refresh_due:
            with suppress(OSError):  # No trial depends on it, and `close` tries again.
                self._view.refresh(self.run)
            now = time.monotonic()
            self._refresh_due = now + max(LEAST_PAUSE, PAUSE_PER_SECOND_SPENT * (now - began))

    def _write(
        self, point: Point, arrays: dict[str, dict[int, NDArray[Any]]]
    ) -> tuple[list[Entry], dict[str, dict[int, Span]]]:
        """Put rows on disk. Gives the entries that declare new arrays, and where each row lies."""
        declared, targets = [], {}
        for name, rows in arrays.items():
            if not rows:
                continue
            array = point.arrays.get(name)
            if array is None:
                layout = self._layout(point, name, next(iter(rows.values())))
                declared.append({"array": name, "layout": layout})
                array = ShardedArray(point.files, point.folder(name), **layout)
            for values in rows.values():
                if (values.shape, values.dtype.name) != (array.shape, array.dtype):
                    raise StoreError(
                        f"point {point.index} holds {name} as {array.dtype} {array.shape}, "
                        f"so it cannot take {values.dtype} {values.shape}"
                    )
            targets[name] = array
        # Side by side, since each waits for the disk. None is left running if another fails.
        jobs = {
            name: self._pool.submit(array.write, arrays[name]) for name, array in targets.items()
        }
        wait(jobs.values())
        return declared, {name: job.result() for name, job in jobs.items()}

    def _layout(self, point: Point, name: str, first: NDArray[Any]) -> dict[str, Any]:
        shape = {
            "codes": (len(self.run.header.channels), *first.shape[-1:]),
            "readout": (point.sampling.steps, len(point.readout_set.features)),
            "symbols": (point.sampling.steps, *first.shape[1:2]),
        }[name]
        if first.shape != shape or not first.size or first.dtype.kind not in "iuf":
            raise StoreError(
                f"the {name} of point {point.index} must be real numbers of shape {shape}, "
                f"not {first.dtype} {first.shape}"
            )
        return layout_for(first)

    def _fields(self, record: Record) -> dict[str, Any]:
        channels = self.run.header.channels
        for name in CHANNEL_COLUMNS:
            if len(getattr(record, name)) not in (0, len(channels)):
                raise StoreError(f"a record's {name} needs an entry for each of {channels}")
        return record.fields()


def require_space(path: str | PathLike[str], nbytes: int) -> None:
    """Refuse unless `nbytes` more will fit at `path`, which need not exist yet."""
    path = Path(path).resolve()
    free = shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free
    if (needed := nbytes + SPARE_BYTES) > free:
        raise StoreError(
            f"the run needs up to {needed / 1e6:,.0f} MB, and the disk of {path} has "
            f"{free / 1e6:,.0f} MB free; free some space, use another disk or take fewer trials"
        )


def require_empty(root: Path) -> None:
    """A writer killed before its first commit leaves only a lock and an unfinished line."""
    if holds_run(root):
        raise StoreError(
            f"{root} already holds a run; choose another folder, or continue a measurement "
            f"with {option('resume', True)}"
        )
    leftovers = {LOCK, *COPIES}
    if root.is_file() or (root.exists() and any(p.name not in leftovers for p in root.iterdir())):
        raise StoreError(f"{root} exists and is not an empty folder; choose another")


def _new_symbols(point: Point, symbols: Mapping[int, NDArray[Any]]) -> dict[int, NDArray[Any]]:
    new = {}
    for input, given in symbols.items():
        stored = point.symbols(input)
        if stored is None:
            new[input] = given
        elif not np.array_equal(stored, given, equal_nan=True):
            raise StoreError(
                f"{point.name('symbols', input)} was stored with other symbols; "
                "put back the symbols that the run began with, or begin a new run"
            )
    return new


def _locked(root: Path) -> ExitStack:
    """The operating system's lock, which ends with the process however that ends."""
    from filelock import FileLock, Timeout

    held = ExitStack()
    try:
        held.enter_context(FileLock(root / LOCK, timeout=LOCK_WAIT, thread_local=False))
    except Timeout:
        raise StoreError(
            f"another writer is working on {root}; wait for it to end, or stop it"
        ) from None
    return held


def _versions() -> dict[str, str]:
    from importlib import metadata

    packages = {name: metadata.version(name) for name in ("innocap", "numpy", "scipy")}
    return packages | {"python": platform.python_version(), "system": platform.system()}
