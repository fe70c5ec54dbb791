"""Runs written by innocap 0.1.0, which every later release must open. Never write them again."""

import os
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from google_crc32c import value as crc32c

import innocap
from innocap.acquisition.operator import Operator
from innocap.store import RunWriter, journal, verify
from tests.store import runs
from tests.store.kills import fingerprints

PATH = Path(__file__).with_name("version_1")


def test_it_reads_as_it_was_written():
    run, damage = verify(PATH)
    (point,) = run.points
    assert (run.header.planned, run.committed, damage) == (2, 2, [])
    assert run.header.channels == ("CH1", "CH2")
    assert point.coords == {"noise.temperature": 0.5}
    assert (point.sampling.carrier, point.readout_set.cutoff) == (10_000, 2500)
    kinds = ["pilot", "floor", "lead_in", "lead_in", "trial", "trial"]
    assert [record.kind for record in point.records] == kinds
    assert point.records[5].start == 843.8728845112521
    assert point.records[5].scaling[1] == (0, 3.0079525176560312e-05)
    assert point.codes(5)[:, 900:903].tolist() == [[-5559, -1107, -5097], [-17934, -10115, 715]]
    assert point.readout(5)[-1] == pytest.approx([0.00248238, -0.1704471], abs=1e-8)
    assert point.symbols(0)[:2] == pytest.approx([0.77750673, 0.41748777])


def test_xarray_reads_the_same():
    point, tree = innocap.open_run(PATH).points[0], xr.open_datatree(PATH, engine="zarr")
    assert np.array_equal(tree["point_0000/codes"][5], point.codes(5))
    assert np.array_equal(tree["point_0000/readouts/default/readout"][5], point.readout(5))


def test_it_can_still_be_analysed():
    # Loosely: sixteen steps leave room for a better finite-sample correction.
    assert innocap.analyze(PATH).points[0].split.c_i == pytest.approx(0.854, abs=0.1)


def unpacked(name, folder):
    """A run of 4 inputs and 2 trials, with its protocol and bench files beside it."""
    shutil.unpack_archive(PATH.with_name(f"version_1_{name}.zip"), folder)
    return folder / "run.zarr"


@pytest.mark.parametrize(("name", "committed"), [("stopped", 2), ("killed", 4), ("windows", 8)])
def test_a_run_resumes_to_its_end(tmp_path, name, committed):
    """Stopped by Ctrl-C; killed between its chunks and their commit; a byte short on Windows."""
    path = unpacked(name, tmp_path)
    run, damage = verify(path)
    assert (run.committed, damage) == (committed, [])
    before = fingerprints(path, with_xarray=name != "windows")
    files = tmp_path / "protocol.toml", tmp_path / "bench.toml"
    innocap.run(*files, out=path, resume=True, operator=Operator())
    assert before.items() <= fingerprints(path).items()
    (point,) = innocap.open_run(path).points
    assert point.to_xarray().shape == (4, 2, 40, 1)
    table = xr.open_datatree(path, engine="zarr")["point_0000"]
    assert table["kind"].values.tolist() == [record.kind for record in point.records]
    for row in point.rows("trial"):
        assert np.array_equal(table["codes"][row], point.codes(row))


def test_a_run_that_lost_a_byte_on_windows_is_analysed_whole(tmp_path):
    path = unpacked("windows", tmp_path)
    with pytest.raises(ValueError, match="checksum"):
        xr.open_datatree(path, engine="zarr").load()
    (point,) = innocap.analyze(path, taps=2, tasks=False).points  # From the raw codes.
    assert point.total_trials == 8


def test_a_shard_or_a_table_may_lack_its_last_0x1a(tmp_path):
    repeat = next(k for k in count() if crc32c(runs.row(k)[2].tobytes()) >> 24 == 0x1A)
    with RunWriter.create(tmp_path, runs.HEADER) as writer:
        writer.append(runs.add_point(writer), *runs.row(repeat))
    shard = tmp_path / "point_0000/readouts/default/readout/c/0/0/0"
    os.truncate(shard, shard.stat().st_size - 1)
    (tmp_path / "table").write_bytes(b"chunk")
    journal.commit(writer.run.files, [{"seal": {"table": crc32c(b"chunk\x1a")}}])
    run, damage = verify(tmp_path)
    assert damage == []
    runs.assert_holds(run.points[0], [repeat])
    os.truncate(shard, shard.stat().st_size - 1)
    assert [found.trial for found in verify(tmp_path)[1]] == [repeat]
