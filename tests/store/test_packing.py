import json
import pickle
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from zarr.storage import ZipStore

import innocap
from innocap.acquisition.operator import Operator
from innocap.cli.pack import pack as command
from innocap.errors import InnocapError, InputError, StoreError
from innocap.store import RunWriter, open_run, pack, verify
from tests.store import runs

SMALL = {"symbols": 100, "inputs": 2, "trials": 2}


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    path = tmp_path_factory.mktemp("measured") / "run.zarr"
    innocap.run("rlc-quick", "sim-rlc-direct", out=path, overrides=SMALL, operator=Operator())
    return path


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return runs.write(tmp_path_factory.mktemp("small") / "run.zarr")


def held(path):
    """All that a reader is given, once `verify` finds no damage."""
    run, damage = verify(path)
    assert damage == []
    return run.committed, run.header.planned, [
        (p.coords, p.takes, p.records, {n: {r: a.read(r).tobytes() for r in a.spans}})
        for p in pickle.loads(pickle.dumps(run)).points
        for n, a in p.arrays.items()
    ]  # fmt: skip


def numbers(path, **options):
    (point,) = innocap.analyze(path, tasks="1:5", **options).to_dict()["points"]
    return point | {"run": None}


def test_a_pack_gives_what_its_folder_gives(measured, tmp_path, monkeypatch):
    packed = pack(measured, tmp_path / "run.zip")
    assert held(packed) == held(measured)
    assert numbers(packed, taps=3) == numbers(measured, taps=3)
    monkeypatch.setattr("gzip.time", SimpleNamespace(time=lambda: 1e9))
    assert pack(packed, tmp_path / "again").read_bytes() == packed.read_bytes()
    with ZipStore(packed) as store:
        theirs = xr.open_datatree(store, engine="zarr").load()
    xr.testing.assert_identical(theirs, xr.open_datatree(measured, engine="zarr").load())


def test_without_raw_codes_it_gives_the_same_numbers(measured, tmp_path, capsys):
    command(measured, out := tmp_path / "run.zip", no_raw=True)
    assert "4 of 4 planned trials, without raw codes" in capsys.readouterr().out
    assert verify(out)[1] == []
    assert numbers(out) == numbers(measured)
    assert not [name for name in zipfile.ZipFile(out).namelist() if "/codes/" in name]
    with pytest.raises(InputError, match="holds only readouts"):
        innocap.analyze(out, taps=3)


def test_a_pack_is_not_resumed_until_it_is_unzipped(small, tmp_path):
    packed = pack(small, tmp_path / "run.zip")
    with pytest.raises(StoreError, match="is a pack"):
        innocap.run("rlc-quick", "sim-rlc-direct", out=packed, resume=True)
    shutil.unpack_archive(packed, tmp_path / "run")
    with RunWriter.resume(tmp_path / "run") as writer:
        writer.append(0, *runs.row(3))
    run, damage = verify(tmp_path / "run")
    assert damage == []
    runs.assert_holds(run.points[0], range(4))


@pytest.mark.parametrize("name", ["killed", "windows"])
def test_runs_of_the_first_release_are_read_zipped_and_pack_whole(name, tmp_path):
    by_hand = Path(__file__).with_name(f"version_1_{name}.zip")
    packed = pack(by_hand, tmp_path / "run.zip")
    assert held(packed) == held(by_hand)
    point = open_run(packed).points[0]
    with ZipStore(packed) as store:
        codes = xr.open_datatree(store, engine="zarr")["point_0000/codes"].values
    assert all(np.array_equal(codes[row], point.codes(row)) for row in point.rows("trial"))


def test_a_live_run_packs_as_far_as_it_has_come(tmp_path, monkeypatch):
    monkeypatch.setattr("innocap.store.shards.SHARD_BYTES", 200)
    monkeypatch.setattr("zipfile.ZIP64_LIMIT", 100)  # As in a pack of over 4 GB.
    with RunWriter.create(tmp_path / "run", runs.HEADER) as writer:
        writer.extend(runs.add_point(writer), [runs.row(k) for k in range(5)])
        writer.set_planned(9, spent=2.5)
        snapshot = open_run(tmp_path / "run")
        writer.append(0, *runs.row(5))
        run, damage = verify(pack(snapshot, tmp_path / "run.zip"))
    assert (damage, run.header.planned, run.spent) == ([], 9, 2.5)
    runs.assert_holds(run.points[0], range(5))


@pytest.mark.parametrize(
    ("folder", "method"),
    [("", zipfile.ZIP_STORED), ("./", zipfile.ZIP_DEFLATED), ("a b\\é\\", zipfile.ZIP_DEFLATED)],
)
def test_a_folder_zipped_by_hand_is_read(small, tmp_path, folder, method):
    with zipfile.ZipFile(tmp_path / "run.zip", "w", method) as archive:
        archive.writestr("__MACOSX/._commits", "")
        for file, data in runs.contents(small).items():
            archive.writestr(folder + file.relative_to(small).as_posix(), data)
    assert held(tmp_path / "run.zip") == held(small)


def test_a_file_that_inflates_past_the_limit_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "run.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("commits", "")
        archive.getinfo("commits").file_size = 2**29 + 1
    with pytest.raises(StoreError, match="more than 512 MiB; unzip"):
        open_run(tmp_path / "run.zip")


@pytest.mark.parametrize(
    ("names", "method", "cause"),
    [
        (["a/commits", "b/commits"], zipfile.ZIP_STORED, "holds 2 runs"),
        (["commits"], zipfile.ZIP_LZMA, "unusual way"),
        (["data.csv"], zipfile.ZIP_STORED, "no commit record"),
    ],
)
def test_a_zip_that_cannot_be_read_says_why(tmp_path, names, method, cause):
    with zipfile.ZipFile(tmp_path / "run.zip", "w", method) as archive:
        for name in names:
            archive.writestr(name, "x")
    with pytest.raises(StoreError, match=cause):
        open_run(tmp_path / "run.zip")


def test_a_pack_holds_no_absolute_path(tmp_path):
    home, laptop = "/home/jane doe/lab", r"C:\Users\jane\lab"
    header = replace(
        runs.HEADER,
        channels=("/a/b/reference", "/a/b/v"),
        protocol={"drive": {"file": f"{home}/u.npy"}},
        bench={"knobs": {"bias": {"function": rf"{laptop}\knob.py:set"}}},
        notes=f"as in {home}/book.pdf",
        source={"files": [rf"{laptop}\a.csv"]},
    )
    with RunWriter.create(tmp_path / "run", header) as writer:
        writer.append(runs.add_point(writer), *runs.row(0, note=f"{home}/a.csv (segment 1)"))
        writer.put_settings(0, 0, {"file": f"{home}/set.txt"})
        writer.add_resumption({}, {"notes": laptop}, {"source": {"files": [f"{home}/b.csv"]}})
    run, damage = verify(packed := pack(tmp_path / "run", tmp_path / "run.zip"))
    with zipfile.ZipFile(packed) as archive:
        assert not [name for name in archive.namelist() if b"jane" in archive.read(name)]
        assert json.loads(archive.read("zarr.json"))["attributes"]["source"] == {"files": ["b.csv"]}
    assert (damage, run.header.channels) == ([], header.channels)
    assert run.points[0].records[0].note == "a.csv (segment 1)"


@pytest.mark.parametrize("raw", [True, False])
def test_a_damaged_run_is_named_and_not_packed(small, tmp_path, raw):
    shard = shutil.copytree(small, tmp_path / "run") / "point_0000/codes/c/0/0/0"
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(StoreError, match="not packed: trial 2 of input 0"):
        pack(tmp_path / "run", tmp_path / "run.zip", raw=raw)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_damage_that_loses_nothing_is_named_and_mended(small, tmp_path, capsys):
    (shutil.copytree(small, tmp_path / "run") / "commits").unlink()
    assert held(pack(tmp_path / "run", tmp_path / "run.zip")) == held(small)
    assert "commits is missing or altered" in capsys.readouterr().err


def test_a_pack_overwrites_nothing(small, tmp_path):
    (tmp_path / "run.zip").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        pack(small, tmp_path / "run.zip")
    assert (tmp_path / "run.zip").read_text() == "mine"


def test_a_flipped_bit_anywhere_in_a_pack_is_named_or_harmless(small, tmp_path):
    data, truth, named = pack(small, tmp_path / "run.zip").read_bytes(), held(small), 0
    rng = np.random.default_rng(0)
    for place, bit in zip(rng.choice(len(data), 100), rng.choice(8, 100), strict=True):
        harmed = bytearray(data)
        harmed[place] ^= 1 << int(bit)
        (tmp_path / "run.zip").write_bytes(harmed)
        try:
            damage = verify(tmp_path / "run.zip")[1]
        except InnocapError as error:
            damage = [error]
        named += bool(damage)
        assert damage or held(tmp_path / "run.zip") == truth
    assert named > 80
