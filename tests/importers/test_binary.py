"""Array formats, written by their own libraries."""

import pickle
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat, wavfile

from innocap import read_recording
from innocap.errors import InputError

U, Y = np.random.default_rng(0).integers(-2000, 2000, (2, 500)).astype(np.int16)
INTERVAL = 1.25e-4


def write_npz(path):
    np.savez(path, u=U, y=Y, fs=8000)


def write_mat(path):
    savemat(path, {"u": U, "y": Y[:, None], "fs": 8000.0, "operator": "nobody"})


def write_picoscope_mat(path):
    savemat(path, {"u": U, "y": Y, "Tstart": 0.0, "Tinterval": INTERVAL}, format="4")


def write_mat73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in {"u": U[None], "y": Y[:, None], "dt": [[INTERVAL]]}.items():
            file.create_dataset(name, data=values).attrs["MATLAB_class"] = np.bytes_("double")
        text = file.create_dataset("who", data=np.array([[104], [105]], np.uint16))
        text.attrs["MATLAB_class"] = np.bytes_("char")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("scope/time", data=np.arange(500) * 0.125).attrs["units"] = "ms"
        file.create_dataset("u", data=U * 1000.0).attrs["units"] = "mV"
        file["y"] = Y


def write_tdms(path):
    with TdmsWriter(path) as writer:
        for part in (slice(250), slice(250, None)):
            timing = {"wf_increment": INTERVAL}
            channels = [ChannelObject("G", n, v[part], timing) for n, v in (("u", U), ("y", Y))]
            writer.write_segment(channels)


def write_wav(path):
    wavfile.write(path, 8000, np.stack([U, Y], axis=1))


FILES = {
    "a.npz": write_npz,
    "a.mat": write_mat,
    "pico.mat": write_picoscope_mat,
    "new.MAT": write_mat73,
    "a.h5": write_hdf5,
    "a.tdms": write_tdms,
    "a.wav": write_wav,
}


@pytest.mark.parametrize("name", FILES)
def test_channels_and_interval(tmp_path, name):
    FILES[name](tmp_path / name)
    dataset = read_recording(tmp_path / name)
    np.testing.assert_allclose(dataset.to_dataarray(), [U, Y])
    assert dataset.sample_interval == pytest.approx(INTERVAL)


@pytest.mark.parametrize("kept", [0.02, 0.45, 0.9])
@pytest.mark.parametrize("name", [*FILES, "a.npy"])
def test_truncated_files_are_named(tmp_path, name, kept):
    path = tmp_path / name
    FILES.get(name, lambda path: np.save(path, U))(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=rf"{name}.*truncated"):
        read_recording(path)


def test_matlab_axes_are_the_same_in_both_versions(tmp_path):
    x = np.arange(120.0).reshape(20, 3, 2)
    savemat(tmp_path / "old.mat", {"x": x})
    with h5py.File(tmp_path / "new.mat", "w") as file:
        file.create_dataset("x", data=x.T).attrs["MATLAB_class"] = "double"
    for name in ("old.mat", "new.mat"):
        np.testing.assert_array_equal(read_recording(tmp_path / name)["x[:,1]"], x[:, 1])


def test_structures_and_cells_are_opened(tmp_path):
    cell = np.empty(2, object)
    cell[:] = [U, Y[:100]]
    savemat(tmp_path / "a.mat", {"run": {"trials": cell, "Fs": 8000}})
    dataset = read_recording(tmp_path / "a.mat")
    np.testing.assert_array_equal(dataset["run/trials/1"], Y[:100])
    assert dataset.sample_interval == INTERVAL


class Marker:
    """Leaves a file if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["objects.npy", "objects.npz", "pickled.npy", "pickled.pkl"])
def test_nothing_is_unpickled(tmp_path, name):
    path, objects = tmp_path / name, np.array([Marker(tmp_path / "unpickled")])
    if name.startswith("pickled"):
        path.write_bytes(pickle.dumps(objects))
    else:
        (np.save if name.endswith("npy") else np.savez)(path, objects)
    with pytest.raises(InputError, match=name):
        read_recording(path)
    assert not (tmp_path / "unpickled").exists()


def test_hdf5_never_reads_another_file(tmp_path):
    write_hdf5(tmp_path / "other.h5")
    (tmp_path / "raw").write_bytes(U.tobytes())
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["own"] = U
        file["link"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "/")
        file["soft"] = h5py.SoftLink("/link/y")
        file.create_dataset("stored", (500,), "i2", external=[(str(tmp_path / "raw"), 0, 1000)])
        layout = h5py.VirtualLayout((500,), "i2")
        layout[:] = h5py.VirtualSource(str(tmp_path / "other.h5"), "y", (500,))
        file.create_virtual_dataset("virtual", layout)
    dataset = read_recording(tmp_path / "a.h5")
    assert list(dataset) == ["own"]
    assert len(dataset.notes) == 3


def test_an_hdf5_file_past_the_limit_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (10**11,), "f8", chunks=True)
    with pytest.raises(InputError, match="limit for one file is 16 GiB"):
        read_recording(tmp_path / "a.h5")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    write_tdms(tmp_path / "a.tdms")
    monkeypatch.setitem(sys.modules, "nptdms", None)
    with pytest.raises(InputError, match=r"needs nptdms.*\.\[formats\]"):
        read_recording(tmp_path / "a.tdms")


def matlab(parent, name, values, kind="double"):
    dataset = parent.create_dataset(name, data=values)
    dataset.attrs["MATLAB_class"] = np.bytes_(kind)
    return dataset


def test_matlab_73_struct_arrays_and_cells_are_opened_and_objects_are_not(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        rec = file.create_group("rec")
        rec.attrs["MATLAB_class"] = np.bytes_("struct")
        for field, values in {"u": U, "y": Y}.items():
            parts = [matlab(file, f"#refs#/{field}{k}", values[None] + k).ref for k in range(2)]
            rec.create_dataset(field, data=[parts], dtype=h5py.ref_dtype)
        cell = file.create_dataset("cell", (2, 1), h5py.ref_dtype)
        cell.attrs["MATLAB_class"] = np.bytes_("cell")
        cell[:, 0] = [matlab(file, "#refs#/c", Y[None]).ref, cell.ref]
        matlab(file, "T", np.uint32([[0xDD000000, 2, 1, 1, 1, 1]]), "table")
        matlab(file, "fs", [[8000.0]])
    dataset = read_recording(tmp_path / "a.mat")
    assert list(dataset) == ["cell/0", "rec/0/u", "rec/0/y", "rec/1/u", "rec/1/y"]
    np.testing.assert_array_equal(dataset["rec/1/y"], Y + 1)
    assert dataset.sample_interval == INTERVAL
    assert "T, which is a MATLAB table" in dataset.notes[0]


def test_a_matlab_5_object_is_left_out(tmp_path):
    def element(kind, data):
        return np.uint32([kind, len(data)]).tobytes() + data + bytes(-len(data) % 8)

    savemat(tmp_path / "handle.mat", {"h": np.uint32([0xDD000000, 2, 1, 1, 1, 1])})
    handle = (tmp_path / "handle.mat").read_bytes()[128:]
    names = b"".join(element(1, word) for word in (b"T", b"MCOS", b"table"))
    opaque = element(14, element(6, np.uint32([17, 0]).tobytes()) + names + handle)
    savemat(tmp_path / "a.mat", {"u": U})
    (tmp_path / "a.mat").write_bytes((tmp_path / "a.mat").read_bytes() + opaque)
    dataset = read_recording(tmp_path / "a.mat")
    assert list(dataset) == ["u"]
    assert "T, which is a MATLAB table" in dataset.notes[0]


@pytest.mark.parametrize("version", [3, 4])
def test_netcdf_is_unpacked(tmp_path, version):
    packing = {"scale_factor": 1e-3, "add_offset": 0.5, "_FillValue": U[20], "units": "V"}
    since = {"units": "milliseconds since 2024-01-01"}
    if version == 3:
        time = ("time", np.arange(500.0), since)
        xr.Dataset({"v": ("time", U, packing)}, {"time": time}).to_netcdf(
            tmp_path / "a.nc", engine="scipy"
        )
    else:
        with h5py.File(tmp_path / "a.nc", "w") as file:
            file.create_dataset("time", data=np.arange(500)).attrs.update(since)
            attributes = {k: v if k == "units" else [v] for k, v in packing.items()}
            file.create_dataset("v", data=U).attrs.update(attributes)
    dataset = read_recording(tmp_path / "a.nc")
    np.testing.assert_allclose(dataset.v, np.where(U[20] == U, np.nan, U * 1e-3 + 0.5))
    assert (dataset.v.units, dataset.sample_interval) == ("V", 1e-3)


def test_each_group_has_its_own_rate_and_scale(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["fast/y"], file["slow/y"], file["slow/fs"] = Y, Y, 100
        file["fast"].attrs["fs"] = 8000
        file["fast/y"].attrs.update(YInc=0.5, YOrg=1.0)
    dataset = read_recording(tmp_path / "a.h5")
    assert [dataset[name].sample_interval for name in dataset] == [INTERVAL, 0.01]
    np.testing.assert_array_equal(dataset["fast/y"], Y / 2 + 1)


def test_tdms_whose_logger_stopped_is_read_with_a_note(tmp_path):
    write_tdms(tmp_path / "a.tdms")
    data = bytearray((tmp_path / "a.tdms").read_bytes())
    last = data.rindex(b"TDSm")
    data[last + 12 : last + 20] = b"\xff" * 8
    (tmp_path / "a.tdms").write_bytes(data)
    dataset = read_recording(tmp_path / "a.tdms")
    np.testing.assert_array_equal(dataset.to_dataarray(), [U, Y])
    assert "did not close" in dataset.notes[0]


@pytest.mark.parametrize("index", ["dates", "seconds"])
def test_parquet(tmp_path, index):
    time = pd.Index(np.arange(500) * INTERVAL, name="Time (s)")
    if index == "dates":
        time = pd.date_range("2024-01-01", periods=500, freq="125us", tz="UTC")
    pd.DataFrame({"u (mV)": U * 1e3, "y": Y, "who": "me"}, time).to_parquet(tmp_path / "a.parquet")
    dataset = read_recording(tmp_path / "a.parquet")
    np.testing.assert_allclose(dataset[["u", "y"]].to_dataarray(), [U, Y])
    assert (len(dataset), dataset.sample_interval) == (2, INTERVAL)
