"""Killing `innocap run` again and again, and resuming it to its end."""

import subprocess
import sys
import time
import zlib

import xarray as xr

import innocap
from innocap.acquisition.operator import Operator
from innocap.store import holds_run, open_run, verify
from innocap.store.files import Files

PROTOCOL, BENCH = "rlc-quick", "sim-rlc-direct"


def fingerprints(path, with_xarray=True):
    """Each committed record with the checksums of its arrays, once `verify` finds no damage."""
    if not holds_run(path):
        return {}
    run, damage = verify(path)
    assert damage == [], damage
    if with_xarray and (path / "zarr.json").exists():
        xr.open_datatree(path, engine="zarr").load()
    return {
        (point.index, row): (record, zlib.crc32(point.codes(row)), zlib.crc32(point.readout(row)))
        for point in run.points
        for row, record in enumerate(point.records)
        if point.has("codes", row)
    }


def commits(path):
    return Files(path).read(path / "commits").count(b"\n")


def play(path, overrides, more, delay):
    """Kill a run `delay` seconds after `more` commits. False if it ended before that."""
    line = [sys.executable, "-m", "innocap", "run", PROTOCOL, "--bench", BENCH, "--out", path]
    line += [f"--set={key}={value}" for key, value in overrides.items()]
    awaited = commits(path) + more
    with subprocess.Popen([*line, "--resume"], stdout=subprocess.DEVNULL) as process:
        while commits(path) < awaited and process.poll() is None:
            time.sleep(0.01)
        time.sleep(delay)
        process.kill()
    unfinished = not holds_run(path) or open_run(path).seal is None
    assert process.returncode != 1 or sys.platform == "win32", "the run failed by itself"
    return unfinished


def survive(path, overrides, moments):
    """Kill one run at each moment, then finish it. Gives the kills that cut a writer short."""
    kept, kills = {}, 0
    for more, delay in moments:
        if not play(path, overrides, more, delay):
            break
        now = fingerprints(path)
        assert kept.items() <= now.items(), "a committed trial was lost or changed"
        kept, kills = now, kills + 1
    innocap.run(PROTOCOL, BENCH, out=path, overrides=overrides, resume=True, operator=Operator())
    assert kept.items() <= fingerprints(path).items(), "a committed trial was lost or changed"
    run = open_run(path)
    trials = [(p.index, p.records[row]) for p in run.points for row in p.rows("trial")]
    assert len({(p, r.input, r.repeat) for p, r in trials}) == len(trials) == run.header.planned
    return kills, sum(record.kind == "trial" for record, _, _ in kept.values())
