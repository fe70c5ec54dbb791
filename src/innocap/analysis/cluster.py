"""The same chunks and the same merges as a local analysis, on a Dask cluster."""

import time
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from innocap import errors
from innocap.analysis.result import PointResult
from innocap.analysis.tally import Tally, chunks, tally_chunk
from innocap.analysis.trials import Trials
from innocap.errors import InputError, StoreError, needing_extra, option

Finish = Callable[[Trials, Tally], PointResult]

CONNECT_SECONDS = 10
WORKER_SECONDS = 60


def run_on_cluster(
    address: str, points: list[Trials], finish: Finish, progress: Callable[[float], object]
) -> list[PointResult]:
    """Every task only reads the store, so the scheduler can repeat those of a lost worker."""
    with needing_extra("cluster", option("scheduler")):
        import distributed
    dask: Any = distributed
    try:
        # A client that fails on the address's form hangs when it is collected.
        dask.comm.resolve_address(address)
        client = dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address} ({error}); start one with `dask scheduler`, "
            f"or leave out {option('scheduler')}"
        ) from None
    with client:
        submit = partial(client.submit, pure=False)
        try:
            results, pending = [], []
            for trials in points:
                sent = submit(_arrive, trials)
                tallies = [submit(_tally, sent, chunk) for chunk in chunks(trials)]
                whole = reduce(partial(submit, _merge), tallies)
                results.append(submit(_finish, finish, sent, whole, errors.on_command_line))
                pending += [*tallies, results[-1]]
            jobs = len(pending)
            while pending := [job for job in pending if not job.done()]:
                # Dask itself would wait for ever once the last worker is gone.
                client.wait_for_workers(1, timeout=WORKER_SECONDS)
                progress(1 - len(pending) / jobs)
                time.sleep(0.1)
            # Each comes back with a copy of its origin, and the points of a run must share one.
            done = zip(client.gather(results), points, strict=True)
            return [replace(result, origin=trials.origin) for result, trials in done]
        except (TimeoutError, ImportError, dask.KilledWorker, dask.CancelledError) as error:
            raise InputError(
                f"the cluster at {address} could not finish ({error}); check that it has workers "
                f"with innocap installed, or leave out {option('scheduler')}"
            ) from None


def _arrive(trials: Trials) -> Trials:
    return trials


def _tally(trials: Trials, chunk: slice) -> Tally:
    if (path := trials.origin.path) and not path.exists():
        raise StoreError(f"a worker cannot see {path}; every worker needs the run at this path")
    return tally_chunk(trials, chunk)


def _merge(earlier: Tally, later: Tally) -> Tally:
    # Merging and finishing work in place, and a repeated task must find its arguments as they were.
    return deepcopy(earlier).merge(deepcopy(later))


def _finish(finish: Finish, trials: Trials, tally: Tally, on_command_line: bool) -> PointResult:
    errors.on_command_line = on_command_line  # Findings name options as their reader types them.
    return finish(trials, copy(tally))
