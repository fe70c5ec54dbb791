"""A clock that adds up the time of a `real_time` SCPI bench, with no sleeping.

Computing takes none of its time, so it gives the same figure on a busy machine.
"""

import sys
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from unittest import mock

# They must be loaded before they can be patched.
from innocap.acquisition import measurement  # noqa: F401
from innocap_drivers import pair, siglent_sds  # noqa: F401
from innocap_sim import scpi  # noqa: F401

_TIMED = (
    "innocap_sim.scpi",
    "innocap_drivers.instrument",
    "innocap_drivers.scope",
    "innocap_drivers.siglent",
)
_THREADED = "innocap.acquisition", "innocap_drivers.pair"


class Clock:
    """Stands in for the `time` module."""

    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class _Job(Future):
    """Done at once, as if beside its caller, who pays for it only by waiting."""

    def __init__(self, clock, job):
        super().__init__()
        self._clock, began = clock, clock.now
        try:
            self.set_result(job())
        except Exception as error:
            self.set_exception(error)
        self.ends, clock.now = clock.now, began

    def exception(self, timeout=None):
        self._clock.now = max(self._clock.now, self.ends)
        return super().exception()

    def result(self, timeout=None):
        self.exception()
        return super().result()


class _Beside(Executor):
    def __init__(self, clock):
        self._clock = clock

    def submit(self, job, /, *arguments):
        return _Job(self._clock, lambda: job(*arguments))


@contextmanager
def bench_clock():
    """Gives a clock whose `now` is the seconds that the bench has taken so far."""
    clock = Clock()
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            members = getattr(module, "__dict__", {})
            if name.startswith(_TIMED) and members.get("time") is time:
                stack.enter_context(mock.patch.object(module, "time", clock))
            if name.startswith(_THREADED) and ThreadPoolExecutor.__name__ in members:
                beside = mock.Mock(return_value=_Beside(clock))
                stack.enter_context(mock.patch.object(module, "ThreadPoolExecutor", beside))
        yield clock
