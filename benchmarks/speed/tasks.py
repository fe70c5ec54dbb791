"""`task_capacities`, with its intervals, beside ipc-module (the `benchmarks` extra)."""

import importlib.metadata
import tracemalloc
from functools import partial

import numpy as np
from scipy import signal

import innocap
from benchmarks.harness import Row, best_time
from innocap.capacity.tasks import parse_tasks

JOBS = [
    (100_000, 2, "1:100,2:50,3:50"),
    (100_000, 50, "1:100,2:50,3:50"),
    (100_000, 2, "1:100,2:30,3:20"),
    (100_000, 50, "1:100,2:30,3:20"),
    (100_000, 2, "1:100"),
    (99_991, 1, "1:37,2:11"),
    (20_011, 300, "1:50,2:20"),
    (20_011, 500, "1:50,2:20"),
    (30_011, 7, "4:9,5:7,7:5,10:4"),
    (10_007, 8, "1:19,2:19,3:19"),
    (2_003, 3, "1:30,2:10"),
    (501, 2, "1:40,2:20,3:12"),
]
AUTOMATIC = [(4000, 2, 4), (100_000, 2, 1), (100_000, 2, 16), (100_000, 20, 4), (20_000, 50, 4)]


def peer_version():
    try:
        return f"ipc-module {importlib.metadata.version('ipc-module')}"
    except importlib.metadata.PackageNotFoundError:
        return None


def peer_profile(x, u, tasks, shuffles=1):
    from ipc_module import config
    from ipc_module.profiler import UnivariateProfiler

    config.SHOW_PROGRESS_BAR = False
    offset = max(*tasks.values(), *tasks)
    profiler = UnivariateProfiler(u[:, None], x, surrogate_num=shuffles, offset=offset)
    profiler.calc(list(tasks), [delay + 1 for delay in tasks.values()])
    return profiler


def reservoir(steps, features, input_pole=0.0):
    """A bank of resonators that saturate, so that many tasks hold capacity."""
    rng = np.random.default_rng(0)
    u = signal.lfilter([(1 - input_pole**2) ** 0.5], [1, -input_pole], rng.uniform(-1, 1, steps))
    poles = rng.uniform(0.7, 0.95, features) * np.exp(1j * rng.uniform(0, 3, features))
    x = np.column_stack([signal.lfilter([1], [1, -pole], u).real for pole in poles])
    return np.tanh(x + 0.3) + 0.05 * rng.normal(size=x.shape), u


def peak_memory(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.0f} MB"


def rows():
    peer = peer_version()
    for steps, features, text in JOBS:
        x, u = reservoir(steps, features)
        tasks = parse_tasks(text)
        ours = partial(innocap.task_capacities, x, u, tasks)
        repeats = 1 if features >= 50 else 3
        theirs = best_time(partial(peer_profile, x, u, tasks), repeats) if peer else None
        job = f"`{text}`, n = {steps:,}, d = {features}"
        yield Row(
            job, best_time(ours), peer or "ipc-module: not installed", theirs, peak_memory(ours)
        )

    tasks = parse_tasks("1:100,2:50,3:50")
    x, u = reservoir(1_000_000, 2)
    ours = partial(innocap.task_capacities, x, u, tasks)
    yield Row("`1:100,2:50,3:50`, n = 1,000,000, d = 2", best_time(ours), note=peak_memory(ours))
    x, u = x[:100_000] + 0.1 * np.random.default_rng(1).normal(size=(16, 100_000, 2)), u[:100_000]
    for job, call in {
        "`1:100,2:50,3:50`": partial(innocap.task_capacities, x, u, tasks),
        "`innovation_sectors`": partial(innocap.innovation_sectors, x, u),
    }.items():
        yield Row(f"{job}, 16 trials, n = 100,000, d = 2", best_time(call))

    for steps in (20_000, 100_000):
        ours = partial(innocap.task_capacities, *reservoir(steps, 10, 0.6), "1:100,2:30,3:20")
        yield Row(f"2,368 tasks of a filtered input, n = {steps:,}, d = 10", best_time(ours, 2))
    for steps, features, trials in AUTOMATIC:
        x, u = reservoir(steps, features)
        x = x + 0.1 * np.random.default_rng(1).normal(size=(trials, steps, features))
        job = f"tasks picked from the data, {trials} x {steps:,} x {features}"
        yield Row(job, best_time(partial(innocap.task_capacities, x, u), 2))
