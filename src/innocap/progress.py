"""Progress of a long job, on standard error. A short job shows nothing."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

QUIET_SECONDS = 2.0
_LOG_SECONDS = 10.0
_BAR_WIDTH = 20


class Progress:
    """A bar in a terminal, or a line now and then in a log. Call it with the fraction done."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.heading: RenderableType = ""
        """Drawn above the bar."""
        self._due = time.monotonic() + QUIET_SECONDS
        self._first: tuple[float, float] | None = None
        self._done, self._left = 0.0, ""
        self._live: Live | None = None

    def __call__(self, done: float) -> None:
        now = time.monotonic()
        # Timed from the first report, since what a resumed job already holds took no time.
        began, head_start = self._first = self._first or (now, done)
        self._done = done
        if done > head_start:
            seconds = (now - began) * (1 - done) / (done - head_start)
            self._left = f", about {duration(round(seconds))} left"
        if now < self._due or self._live or not sys.stderr:
            return
        if sys.stderr.isatty():
            self._start_bar()
        else:
            self._due = now + _LOG_SECONDS
            self.note(self._line())

    def note(self, message: str) -> None:
        """Print a line that stays."""
        with suppress(OSError):
            print(message, file=sys.stderr, flush=True)

    def close(self) -> None:
        """Take the bar off the screen, until the next report."""
        live, self._live = self._live, None
        if live:
            with suppress(OSError):
                live.stop()

    def _line(self) -> str:
        return f"{self.label}: {self._done:4.0%}{self._left}"

    def _start_bar(self) -> None:
        from rich.console import Console, Group
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        def draw() -> Group:
            row = Table.grid(padding=(0, 1))
            row.add_row(ProgressBar(1, self._done, _BAR_WIDTH), self._line())
            return Group(self.heading, row) if self.heading else Group(row)

        console = Console(stderr=True, markup=False, highlight=False)
        self._live = Live(
            console=console, get_renderable=draw, transient=True, redirect_stdout=False
        )
        self._live.start()


@contextmanager
def progress(label: str) -> Iterator[Progress]:
    """Show a job's progress until the block ends. The job outlasts whatever was reading it."""
    with closing(Progress(label)) as report:
        yield report


def duration(seconds: float) -> str:
    """A length of time as people read it: "8.7 s" or "1:05:00 (h:m:s)"."""
    return f"{seconds:.3g} s" if seconds < 100 else f"{timedelta(seconds=round(seconds))} (h:m:s)"
