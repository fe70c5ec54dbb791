"""A whole import, to a durable store, beside `pandas.read_csv` on the bare numbers."""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Row, best_time, command
from innocap.importers import import_recordings

SCRIPT = "import pandas, sys; [pandas.read_csv(f, skiprows=2, header=None) for f in sys.argv[1:]]"
LEVELS = np.array([f"{code / 2048:.6e}" for code in range(-2048, 2048)], object)


def write(path, rows, timed, seed):
    """Two 12-bit channels after a time column, or after a row number as Rigol writes it."""
    drive, response = np.random.default_rng(0), np.random.default_rng(seed + 1)
    with path.open("w") as file:
        if timed:
            file.write("TIME,CH1,CH2\n(s),(V),(V)\n")
        else:
            file.write("X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,0,4e-08\n")
        for first in range(0, rows, 10**6):
            index = range(first, min(rows, first + 10**6))
            a, b = (rng.choice(LEVELS, len(index)) for rng in (drive, response))
            form = "{0:.8e},{2},{3}\n" if timed else "{1},{2},{3},\n"
            file.write("".join(map(form.format, (n * 4e-8 for n in index), index, a, b)))


def compare(what, count, rows, timed):
    """The function against the call, and the command against a script that makes only that call."""
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"trial{n}.csv") for n in range(count)]
        for seed, path in enumerate(files):
            write(path, rows, timed, seed)
        outs = (Path(scratch, f"run{attempt}.zarr") for attempt in itertools.count())
        seconds = best_time(
            lambda: import_recordings(files, next(outs), readout="CH2", input="CH1")
        )
        peer = best_time(lambda: [pd.read_csv(path, skiprows=2, header=None) for path in files])
        yield Row(f"import_recordings: {what}", seconds, "pandas.read_csv", peer)

        names = ["--readout", "CH2", "--input", "CH1"]
        seconds = best_time(lambda: command("import", *files, "--out", next(outs), *names))
        peer = best_time(lambda: subprocess.run([sys.executable, "-c", SCRIPT, *files], check=True))
        yield Row(f"innocap import: {what}", seconds, "a script that calls pandas.read_csv", peer)


def rows():
    yield from compare("a CSV of 10 million rows with times", 1, 10**7, True)
    yield from compare("a CSV of 10 million numbered rows", 1, 10**7, False)
    yield from compare("300 CSVs of 10,000 rows", 300, 10**4, True)
