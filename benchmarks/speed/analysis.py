"""`innocap analyze` as a whole process, beside just reading the same store.

`python -m benchmarks.speed.analysis GIGABYTES [FEATURES]` times one store of that size.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

import innocap
from benchmarks.harness import Row, best_time, command
from tests.stores import delay_line, write_store

READ = """
import sys, zarr
for _, node in zarr.open_group(sys.argv[1], mode="r").members(max_depth=None):
    if isinstance(node, zarr.Array) and node.ndim == 3:
        step = max(2**22 // (node.shape[1] * node.shape[2]), 1)
        for row in range(0, node.shape[0], step):
            node[row : row + step]
"""


def watched(*arguments):
    """The seconds and the peak megabytes of a Python process."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - began, peak / 1e6


def beside_reading(name, shape):
    """A store of readouts alone, which is the worst case: raw codes are not read at all."""
    with TemporaryDirectory() as folder:
        u, x = delay_line(np.random.default_rng(0), *shape)
        path = write_store(Path(folder, "run.zarr"), x, u)
        reading, _ = watched("-c", READ, path)
        for options in [(), ("--no-tasks",)]:
            seconds, peak = watched("-m", "innocap", "analyze", path, *options)
            job = " ".join(["analyze", *options]) + f", {name}"
            yield Row(job, seconds, "reading it with zarr", reading, f"{peak:.0f} MB")


def large(gigabytes, features=8):
    steps = 800_000 // features
    inputs = round(gigabytes * 1e9 / (8 * steps * (4 * features + 0.5)))
    return beside_reading(f"{gigabytes:g} GB, {features} features", (inputs, 8, steps, features))


def rows():
    with TemporaryDirectory() as folder:
        path = Path(folder, "run.zarr")
        innocap.run("rlc-quick", "sim-rlc-direct", out=path)
        yield Row("analyze, rlc-quick", best_time(lambda: command("analyze", path)))
    yield from beside_reading("5,000 trials of 200 steps", (1, 5000, 200, 2))
    yield from large(1)


if __name__ == "__main__":
    print(*large(float(sys.argv[1]), *map(int, sys.argv[2:])), sep="\n")
