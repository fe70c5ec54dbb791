"""Turn the outputs off however the process is told to end or to pause."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import FrameType
from typing import Any

from innocap.errors import InnocapError, InstrumentError

_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGBREAK", "SIGUSR1", "SIGUSR2"]
_UNWINDING_SECONDS = 1.0
"""After a signal, others are dropped for this long, lest they cut short the way to the clean-up."""
_RETRY_SECONDS = 0.1
_SESSION_END_SECONDS = 2.0
"""Windows allows a closing process 5 s in all."""


class Suspended(InnocapError):
    """The process was paused by Ctrl-Z with its outputs off, and has been told to go on."""


class _StillOn(InstrumentError):
    """The outputs could not be turned off."""


class _Pause(BaseException):
    """Unwinds to the point at which the process may safely be paused."""


def turn_off(
    make_safe: Callable[[], object],
    timeout: float,
    failure: str = "the generator's outputs may still be on; turn them off by hand",
) -> None:
    """Call `make_safe` until it works, for `timeout` seconds, as a network may come back."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            make_safe()
            return
        except _StillOn:
            raise  # A driver has used up the timeout already.
        except Exception as error:  # A driver's libraries share no base class for their errors.
            if time.monotonic() > deadline:
                raise _StillOn(f"{failure} ({error})") from error
        time.sleep(_RETRY_SECONDS)


class Endings:
    """Turns each signal that would end or pause the process into an exception, while entered.

    Only the main thread may handle signals, so on any other this does nothing about them.
    """

    def __init__(self) -> None:
        self._before: dict[int, Any] = {}
        self._deaf_until = 0.0
        self._safe = threading.Event()

    def __enter__(self) -> "Endings":
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
                # An ignored signal, as under nohup, stays ignored. The handler of a program that
                # embeds Python (None) could not be given back.
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._before[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        if kind is _Pause and sys.platform != "win32":
            signal.raise_signal(signal.SIGTSTP)
            raise Suspended("Ctrl-Z turned the outputs off and ended this job; begin it again")

    @contextmanager
    def outputs_off(
        self, make_safe: Callable[[], None], timeout: float, then: Callable[[], None] = lambda: None
    ) -> Iterator[None]:
        """Call `make_safe` first and last, and after the last `then`, even if that failed."""
        with self._watching_session(make_safe, then):
            try:
                turn_off(make_safe, timeout)
                yield
            finally:
                self._deaf_until = float("inf")  # A second Ctrl-C must not leave an output live.
                try:
                    turn_off(make_safe, timeout)
                finally:
                    then()
                self._safe.set()

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if time.monotonic() < self._deaf_until:
            return
        try:
            if callable(self._before[number]):
                self._before[number](number, frame)
            elif number == getattr(signal, "SIGTSTP", None):
                raise _Pause
            else:
                raise SystemExit(128 + number)
        except BaseException:
            self._deaf_until = time.monotonic() + _UNWINDING_SECONDS
            raise

    def _watching_session(self, make_safe: Callable[[], None], then: Callable[[], None]) -> Any:
        """Windows sends no signal when the console closes, the user logs off or it shuts down."""

        def last_moment() -> None:
            if signal.SIGINT in self._before:
                signal.raise_signal(signal.SIGINT)
            # The run may be stuck waiting for the digitiser, which leaves the generator free.
            if not self._safe.wait(_SESSION_END_SECONDS):
                try:
                    make_safe()
                finally:
                    then()

        if sys.platform == "win32":
            from innocap.bench.windows import before_session_ends

            return before_session_ends(last_moment)
        return nullcontext()
