"""Writing a run: arrays first, flushed; then the commit that makes them count."""

import platform
import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

from innocap.errors import StoreError
from innocap.store import disk, journal
from innocap.store.journal import Entry, Journal
from innocap.store.model import FORMAT_VERSION, Header, ReadoutSet, Record, Resumption, Sampling
from innocap.store.publisher import Publisher
from innocap.store.reader import Run, holds_run, open_journal, open_run
from innocap.store.staging import Batch, Row
from innocap.store.verification import Damage, verify

LOCK = "writer.lock"


class RunWriter:
    """The one writer of a run. Threads may share it, and each change is durable on return."""

    run: Run
    """All that has been committed."""

    def __init__(self, root: Path, held: ExitStack) -> None:
        self._held = held
        self._flusher = held.enter_context(disk.Flusher())
        self._turn = threading.RLock()
        self._publisher = Publisher(self._flusher)
        self._changed = False
        self._broke_off = False
        self._closed = False
        self.run = open_run(root)

    @classmethod
    def create(cls, path: str | PathLike[str], header: Header, nbytes: int = 0) -> Self:
        """Begin a run in a new or empty folder, if the `nbytes` expected will fit."""
        root = Path(path).resolve()
        require_empty(root)
        disk.require_space(root, nbytes)
        root.mkdir(parents=True, exist_ok=True)
        with _locked(root) as held:
            require_empty(root)
            Journal(root, []).mend()
            first = {"format_version": FORMAT_VERSION, "software": _versions()}
            journal.commit(root, [first | {"header": asdict(header)}])
            writer = cls(root, held)
            with writer._change("the header"):
                writer._publisher.publish(writer.run)
                writer._flusher.flush([root.parent])
            writer._held = held.pop_all()
        return writer

    @classmethod
    def resume(cls, path: str | PathLike[str]) -> Self:
        """Take over a run. Nothing on disk changes until something is written."""
        root = open_journal(path).root
        with _locked(root) as held:
            return cls(root, held.pop_all())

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

    def set_planned(self, trials: int) -> None:
        with self._change("the plan"):
            self._commit([{"planned": trials}])

    def add_resumption(self, instruments: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
        """Keep the instruments with which the run goes on, and the settings that have changed."""
        with self._change("the resumption"):
            resumption = Resumption(
                time.time(), self.run.committed, dict(instruments), dict(changes), _versions()
            )
            self._commit([{"resumption": asdict(resumption)}])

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
            inputs, trials = (Batch(self.run, self.run.points[point]) for _ in range(2))
            # An imported input can be as large as its trial, so the two are written side by side.
            beside = self._flusher.submit(inputs.add_symbols, symbols or {})
            try:
                trials.add_rows(rows)
            finally:
                beside.result()
            if entries := inputs.entries + trials.entries:
                self._flusher.flush(inputs.paths | trials.paths)
                self._commit(entries)

    def reject_damaged(self) -> list[Damage]:
        """Give up what `verify` cannot read, so that it is taken again, and rebuild the rest.

        A damaged record becomes a rejected one, and damaged symbols become unknown.
        """
        _, damage = verify(self.run.path)
        if damage or self.run.seal is None:
            lost = [
                {"point": d.point, "lost": d.array, "row": d.row, "note": f"damaged: {d.message}"}
                for d in damage
                if d.array
            ]
            with self._change("the list of damaged trials"):
                self._commit([*lost, {"planned": self.run.header.planned}])
        return damage

    def close(self) -> None:
        """Bring the files for other zarr readers up to date, and let go of the run."""
        with self._turn, self._held:
            try:
                if self._changed and not self._closed:
                    with self._change("the zarr metadata"):
                        self._commit([{"seal": self._publisher.publish(self.run)}])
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
                if self._broke_off or not self._changed:
                    Journal.read(self.run.path).mend()
                if self._broke_off:
                    self.run = open_run(self.run.path)
                    self._publisher.current.clear()
                self._changed = self._broke_off = True
                yield
                self._broke_off = False
            except OSError as error:
                raise StoreError(
                    f"cannot store {what} in {self.run.path}: {error.strerror or error}. The "
                    f"{self.run.committed} trials committed before are safe; make room on the "
                    "disk or mend the cause, then continue with `innocap run --resume`"
                ) from error

    def _commit(self, entries: list[Entry]) -> None:
        for entry in journal.commit(self.run.path, entries):
            self.run.apply(entry)
            self._publisher.current.discard(entry.get("point", -1))
        if self.run.seal is None and time.monotonic() > self._publisher.due:
            with suppress(OSError):  # No trial depends on it, and `close` tries again.
                self._publisher.publish(self.run)


def require_empty(root: Path) -> None:
    """A writer killed before its first commit leaves only a lock and an unfinished line."""
    if holds_run(root):
        raise StoreError(
            f"{root} already holds a run; choose another folder, or continue a measurement "
            "with `innocap run --resume`"
        )
    leftovers = {LOCK, *journal.COPIES}
    if root.is_file() or (root.exists() and any(p.name not in leftovers for p in root.iterdir())):
        raise StoreError(f"{root} exists and is not an empty folder; choose another")


def _locked(root: Path) -> ExitStack:
    """The operating system's lock, which ends with the process however that ends."""
    from filelock import FileLock, Timeout

    held = ExitStack()
    try:
        held.enter_context(FileLock(root / LOCK, timeout=0, thread_local=False))
    except Timeout:
        raise StoreError(
            f"another writer is working on {root}; wait for it to end, or stop it"
        ) from None
    return held


def _versions() -> dict[str, str]:
    from importlib import metadata

    packages = {name: metadata.version(name) for name in ("innocap", "numpy", "scipy")}
    return packages | {"python": platform.python_version(), "system": platform.system()}
