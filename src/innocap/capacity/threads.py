"""Many small matrix products, spread over the cores.

BLAS shares out each product among its threads, which gains nothing at this size and is ten times
slower on a busy machine. So BLAS is held to one thread, and whole products are shared out here.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Lock
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")

MOST_THREADS = 8
_limiting = Lock()
"""The limit is the process's, so only one caller at a time may set and restore it."""
_cores = ContextVar("cores", default=1)
"""The threads that BLAS was allowed before this caller held it to one."""


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold this around the work between calls of `spread` too.

    After each product that it shares out, BLAS's threads spin for a while, on the very cores that
    `spread` is about to use.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    token = _cores.set(min((library.num_threads for library in _blas().lib_controllers), default=1))
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _cores.reset(token)
        _limiting.release()


def spread(work: Callable[[Job], None], jobs: Sequence[Job]) -> None:
    """Do independent jobs, on as many threads as BLAS is allowed (OMP_NUM_THREADS)."""

    def do(some: Sequence[Job]) -> None:
        for job in some:
            work(job)

    if len(jobs) < 2:
        do(jobs)
        return
    with one_blas_thread():
        threads = min(_cores.get(), len(jobs), MOST_THREADS)
        if threads == 1:
            do(jobs)
            return
        with ThreadPoolExecutor(threads - 1) as pool:
            # The context carries NumPy's error state.
            shares = (jobs[i::threads] for i in range(1, threads))
            others = [pool.submit(copy_context().run, do, some) for some in shares]
            do(jobs[::threads])
            for other in others:
                other.result()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")
