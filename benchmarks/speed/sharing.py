"""Packs beside their folder, and a run with and without `innocap watch` and an open page."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from bisect import bisect_right
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from benchmarks.harness import Row, best_time
from benchmarks.speed.store import read, trial, write
from innocap.store import Follower, pack, verify

COMMAND = [sys.executable, "-m", "innocap"]
POLL = 0.5
"""Seconds between a page's requests, as in its script."""
RUNS = {
    "4,000 trials of 200 steps": {"inputs": 500, "trials": 8, "symbols": 200},
    "24 trials of 50,000 steps and 10 features": {
        "inputs": 3,
        "trials": 8,
        "symbols": 50_000,
        "taps": 10,
    },
}


def packs(scratch):
    for job, samples, steps, trials in [
        ("100 trials of 4 MB", 1_000_000, 100_000, 100),
        ("5,000 trials of 8 kB", 2000, 100, 5000),
    ]:
        folder, packed = scratch / f"{trials}.zarr", scratch / f"{trials}.zip"
        write(folder, *trial(samples, steps), trials, 50)
        seconds = best_time(lambda: pack(folder, packed), 1)  # noqa: B023
        by_hand = best_time(lambda: shutil.make_archive(folder, "zip", folder), 1)  # noqa: B023
        yield Row(f"pack {job}", seconds, "shutil.make_archive", by_hand)
        for name, work in [("read the readouts of", read), ("verify", verify)]:
            paths = folder, packed, f"{folder}.zip"
            plain, own, other = (best_time(lambda: work(path), 2) for path in paths)  # noqa: B023
            yield Row(f"{name} {job}, packed", own, "the folder", plain, f"by hand: {other:.2f} s")


@contextmanager
def watching(path):
    line = [*COMMAND, "watch", path, "--no-browser"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


def take(path, overrides, url=None):
    """The seconds from a run's first trial to its last, and the most that a page fell behind.

    That is the age of the oldest trial which the page lacked as it was replaced, in its count of
    trials and in C_ip.
    """
    line = [*COMMAND, "run", "rlc-quick", "--bench", "sim-rlc-direct", "--out", path]
    line += [f"--set={key}={value}" for key, value in overrides.items()]
    follower, opener = Follower(path), build_opener(ProxyHandler({}))
    times, counts, shown, lags, due = [], [], [0, 0], [0.0, 0.0], 0.0
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not (follower.run and follower.run.seal) or (url and min(shown) < counts[-1]):
            assert not process.poll(), "the run failed"
            if follower.update() and follower.run.committed > max(counts[-1:], default=0):
                times.append(time.monotonic())
                counts.append(follower.run.committed)
            if url and time.monotonic() > due:
                page = opener.open(url).read().decode()
                due = time.monotonic() + POLL
                for i, pattern in enumerate([r'progress value="(\d+)', r"from ([\d,]+) trials"]):
                    # One trial has no C_ip.
                    if (lacking := bisect_right(counts, max(shown[i], i))) < len(counts):
                        lags[i] = max(lags[i], time.monotonic() - times[lacking])
                    if found := re.search(pattern, page):
                        shown[i] = int(found[1].replace(",", ""))
            time.sleep(0.05)
        process.kill()  # Its own analysis is not what is timed.
    return times[-1] - times[0], lags


def watched(scratch, job):
    alone, _ = take(scratch / "alone", RUNS[job])
    with watching(scratch / "watched") as url:
        seconds, (count, c_ip) = take(scratch / "watched", RUNS[job], url)
        before = sum(os.times()[2:4])
    used = sum(os.times()[2:4]) - before  # A child's time is counted once it has ended.
    behind = (
        f"at most {count:.1f} s behind in trials, and {c_ip:.1f} s in C_ip; {used:.1f} s of CPU"
    )
    return Row(f"take {job}, watched", seconds, "unwatched", alone, behind)


def rows():
    with tempfile.TemporaryDirectory() as scratch:
        yield from packs(Path(scratch))
    for job in RUNS:
        with tempfile.TemporaryDirectory() as scratch:
            yield watched(Path(scratch), job)
