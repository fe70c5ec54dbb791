"""zarr-python and xarray are the judges of what the store writes."""

import shutil

import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

from innocap.store import Record, RunWriter, open_run
from tests.store import runs


@pytest.mark.filterwarnings("error")
def test_xarray_opens_a_run_by_itself(tmp_path):
    with RunWriter.resume(runs.write(tmp_path)) as writer:
        writer.append(0, Record("rejected", note="déclenchement manqué"), None, None)
        runs.add_point(writer, 2.0)
    tree = xr.open_datatree(tmp_path, engine="zarr").load()
    point, readout = tree["point_0000"], tree["point_0000/readouts/default/readout"]
    _, codes, values = runs.row(2)
    assert tree.attrs["format_version"] == 1
    assert tree["point_0001"].attrs["coords"] == {"noise.temperature": 2.0}
    assert list(point.kind.values) == ["trial"] * 3 + ["rejected"]
    assert point.note.values[3] == "déclenchement manqué"
    assert list(point.has_codes.values) == [True, True, True, False]
    assert point.time.values[2] == np.datetime64(1_700_000_002, "s")
    scaling = point.scaling.sel(channel="v")
    volts = scaling[:, 0] + scaling[:, 1] * point.codes.sel(channel="v")
    assert np.array_equal(volts[2], 1 + 0.25 * codes[1])
    assert np.array_equal(point.symbols[0], runs.symbols())
    assert (readout.dims, readout.units) == (("record", "step", "feature"), "V")
    assert np.array_equal(readout.sel(feature="v.1")[2], values[:, 1])
    assert np.isnan(readout[3]).all()


@given(
    dtype=st.sampled_from(["i1", "u1", "i2", ">i2", "u2", "i4", "i8", "f4", "f8"]),
    samples=st.sampled_from([1, 7, 30_001]),
    batches=st.lists(st.lists(st.booleans(), max_size=4), max_size=3),
)
def test_zarr_reads_what_innocap_reads(tmp_path_factory, dtype, samples, batches):
    path = tmp_path_factory.mktemp("run")
    rng = np.random.default_rng(0)
    written = []
    with RunWriter.create(path, runs.HEADER) as writer:
        runs.add_point(writer)
        for batch in [[True], *batches]:
            codes = [rng.uniform(0, 99, (samples, 2)).astype(dtype).T if b else None for b in batch]
            writer.extend(0, [(Record("trial"), values, None) for values in codes])
            written += codes
    theirs = zarr.open_array(path / "point_0000/codes", mode="r")[:]
    ours = open_run(path).points[0]
    assert len(theirs) == len(written)
    for row, values in enumerate(written):
        assert np.array_equal(ours.codes(row), values)
        assert np.array_equal(theirs[row], values) if values is not None else theirs[row].all()


def test_a_long_table_spans_chunks_and_shards(tmp_path):
    with RunWriter.create(tmp_path, runs.HEADER) as writer:
        writer.extend(runs.add_point(writer), [runs.row(k) for k in range(1030)])
    point = zarr.open_group(tmp_path, mode="r")["point_0000"]
    assert np.array_equal(point["repeat"][:], np.arange(1030))
    assert np.array_equal(point["codes"][1029], runs.row(1029)[1])


def test_an_unclosed_run_shows_xarray_its_published_trials(tmp_path, monkeypatch):
    monkeypatch.setattr("innocap.store.writer.LEAST_PAUSE", 0)
    monkeypatch.setattr("innocap.store.writer.PAUSE_PER_SECOND_SPENT", -1)
    with RunWriter.create(tmp_path / "run", runs.HEADER) as writer:
        writer.append(runs.add_point(writer), *runs.row(0))
        old_root = (tmp_path / "run/zarr.json").read_bytes()
        writer.append(0, *runs.row(1))
        shutil.copytree(tmp_path / "run", tmp_path / "killed", ignore=lambda *_: ["writer.lock"])
    # As if killed just before the last rename of a publication.
    (tmp_path / "killed/zarr.json").write_bytes(old_root)
    tree = xr.open_datatree(tmp_path / "killed", engine="zarr").load()
    assert np.array_equal(tree["point_0000/codes"], [runs.row(0)[1]])


def test_zarr_notices_a_flipped_bit(tmp_path):
    file = runs.write(tmp_path) / "point_0000/readouts/default/readout/c/0/0/0"
    data = bytearray(file.read_bytes())
    data[-9] ^= 1
    file.write_bytes(data)
    with pytest.raises(ValueError, match="checksum"):
        xr.open_datatree(tmp_path, engine="zarr").load()


def test_a_column_needs_no_chunk_until_its_values_differ(tmp_path):
    def takes():
        return xr.open_datatree(tmp_path, engine="zarr")["point_0000/take"].values.tolist()

    assert not (runs.write(tmp_path) / "point_0000/take/c").exists()
    assert takes() == [0, 0, 0]
    with RunWriter.resume(tmp_path) as writer:
        writer.append(0, *runs.row(0, take=1))
    assert takes() == [0, 0, 0, 1]
