"""Following a run while it is written, at a cost that does not grow with it."""

import sys
from pathlib import Path

from innocap.store import journal
from innocap.store.files import COPIES, files_at
from innocap.store.journal import Entry
from innocap.store.reader import Run, replay
from innocap.store.writer import LOCK


class Follower:
    """A reader that keeps a run up to date. It opens no file that a writer renames."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.run: Run | None = None
        """None while there is no run at the path. A new run there is a new object."""
        self._end = 0
        self._last = b""
        """The commit that ends at byte `_end` of the record."""

    def update(self) -> list[list[Entry]]:
        """Take in the commits that are new since the last call, and give them."""
        if self.run and not self._same(self.run):
            self.run, self._end = None, 0
        files = self.run.files if self.run else files_at(self.path)
        if not (lines := journal.read(files, self._end)):
            return []
        commits = [journal.parse(line) for line in lines]
        entries = (entry for commit in commits for entry in commit)
        self.run = self.run or replay(files, entries)
        for entry in entries:
            self.run.apply(entry)
        self._end, self._last = self._end + sum(map(len, lines)), lines[-1]
        return commits

    def has_writer(self) -> bool:
        """Whether a process holds the writer's lock. A writer that comes waits out this probe."""
        try:
            with (self.path / LOCK).open("rb") as lock:
                if sys.platform == "win32":
                    import msvcrt

                    msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
                    msvcrt.locking(lock.fileno(), msvcrt.LK_UNLCK, 1)
                else:
                    import fcntl

                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError:
            return True
        return False

    def _same(self, run: Run) -> bool:
        """Whether the checksum of the last commit is still in its place."""
        place = self._end - len(self._last), journal.PREFIX
        found = (run.files.read(run.path / name, *place) for name in COPIES)
        return self._last[: journal.PREFIX] in found
