"""Standard output and error that a job can outlast."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO, cast

READER_GONE = {errno.EPIPE, errno.EINVAL, errno.EBADF, errno.EIO, errno.ECONNRESET}
"""A closed pipe is EPIPE, or EINVAL on Windows. A terminal that has hung up is EIO."""


@contextmanager
def unbreakable() -> Iterator[None]:
    """Within this block, text for a closed pipe, terminal or stream is dropped without an error.

    A full disk is still an error on standard output, which carries results, but not on standard
    error, which carries remarks.
    """
    with ExitStack() as stack:
        for stream, redirect, results in [
            (sys.stdout, redirect_stdout, True),
            (sys.stderr, redirect_stderr, False),
        ]:
            if stream is None or stream.closed:
                stream = stack.enter_context(Path(os.devnull).open("w", encoding="utf-8"))
            guarded = cast(TextIO, _Guarded(stream, results))
            stack.enter_context(redirect(guarded))
            stack.callback(guarded.flush)
        yield


class _Guarded:
    """A text stream that falls silent when it can no longer be written."""

    def __init__(self, stream: TextIO, carries_results: bool) -> None:
        self._stream = stream
        self._carries_results = carries_results

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._guard():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._guard():
            self._stream.flush()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Python would fail again on the text still in the buffer, when it exits.
            with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            if self._carries_results and error.errno not in READER_GONE:
                raise
