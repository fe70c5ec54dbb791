"""Durable writing and reading of a store, beside plain files and zarr, each with fsync."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from benchmarks.harness import Row, best_time
from innocap import disk
from innocap.store import Header, ReadoutSet, Record, RunWriter, Sampling, open_run

HEADER = Header(("reference", "v"), "reference", 0, None, None, {})


def trial(samples, steps):
    """Codes of a 12-bit digitiser, and a readout."""
    rng = np.random.default_rng(0)
    wave = 1500 * np.sin(np.arange(samples) * 0.31) + rng.normal(0, 30, (2, samples))
    return wave.astype(np.int16), rng.normal(size=(steps, 2)).astype(np.float32)


def write(folder, codes, readout, trials, batch):
    with RunWriter.create(folder, HEADER) as writer:
        point = writer.add_point(
            {}, Sampling(len(readout), None, None), ReadoutSet("a", ("i", "q"))
        )
        for first in range(0, trials, batch):
            records = (Record("trial", repeat=k) for k in range(first, first + batch))
            writer.extend(point, [(record, codes, readout) for record in records])


def write_plain(folder, codes, readout, trials, batch):
    folder.mkdir()
    for first in range(0, trials, batch):
        with (folder / str(first)).open("wb") as file:
            for _ in range(batch):
                file.write(codes.data)
                file.write(readout.data)
            file.flush()
            os.fsync(file.fileno())


def write_zarr(folder, codes, readout, trials, batch):
    """The same chunks and codecs through zarr, flushed, but with no commit record or table."""
    blosc = BloscCodec(cname="lz4", shuffle="bitshuffle")
    arrays = [
        zarr.create_array(
            folder / name,
            shape=(trials, *row.shape),
            chunks=(1, *row.shape),
            dtype=row.dtype,
            compressors=[*compressors, Crc32cCodec()],
        )
        for name, row, compressors in [("codes", codes, [blosc]), ("readout", readout, [])]
    ]
    for first in range(0, trials, batch):
        for array, row in zip(arrays, (codes, readout), strict=True):
            array[first : first + batch] = np.broadcast_to(row, (batch, *row.shape))
        rows = range(first, first + batch)
        files = [folder / f"{name}/c/{k}/0/0" for name in ("codes", "readout") for k in rows]
        for file in files:
            with disk.edit(file):
                pass
        disk.flush_folders(files, folder)


PEERS = {"plain write with fsync": write_plain, "zarr with fsync": write_zarr}


def read(folder):
    point = open_run(folder).points[0]
    for row in point.rows("trial"):
        point.readout(row)


def timed(job: Callable, *arguments) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        folders = (Path(scratch, str(attempt)) for attempt in range(3))
        return best_time(lambda: job(next(folders), *arguments))


def rows():
    for job, samples, steps, trials, batch in [
        ("store 200 trials of 4 MB, one by one", 1_000_000, 2000, 200, 1),
        ("store 5,000 trials of 8 kB, 100 at a time", 2000, 100, 5000, 100),
        ("store 1,000 trials of 8 kB, one by one", 2000, 100, 1000, 1),
    ]:
        codes, readout = trial(samples, steps)
        seconds = timed(write, codes, readout, trials, batch)
        speed = f"{trials * codes.nbytes / seconds / 1e6:.0f} MB/s"
        for peer, write_as_peer in PEERS.items():
            yield Row(
                job, seconds, peer, timed(write_as_peer, codes, readout, trials, batch), speed
            )
    with tempfile.TemporaryDirectory() as scratch:
        write(scratch, *trial(2000, 100), 5000, 100)
        yield Row("open a store and read 5,000 readouts", best_time(lambda: read(scratch)))
