import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from typer.testing import CliRunner

from innocap.cli import app
from innocap.errors import StoreError
from innocap.store import RunWriter, open_run, verify
from innocap.store.journal import COPIES
from tests.store import runs

LONG = 700  # Samples enough for a trial to have a file to itself, in these tests.


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr("innocap.store.shards.SHARD_BYTES", 4096)


def flipped(data, place, bit=0):
    return data[:place] + bytes([data[place] ^ 1 << bit]) + data[place + 1 :]


HARMS = {
    "flip first": lambda file: file.write_bytes(flipped(file.read_bytes(), 0)),
    "flip middle": lambda file: file.write_bytes(
        flipped(data := file.read_bytes(), len(data) // 2)
    ),
    "flip last": lambda file: file.write_bytes(flipped(data := file.read_bytes(), len(data) - 1)),
    "halve": lambda file: os.truncate(file, file.stat().st_size // 3),
    "empty": lambda file: file.write_bytes(b""),
    "delete": Path.unlink,
}


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize("harm", HARMS)
def test_harm_to_any_file_is_reported_and_never_read(tmp_path, harm, closed):
    runs.write(tmp_path)
    for file, data in runs.contents(tmp_path if closed else runs.unseal(tmp_path)).items():
        if not data:
            continue
        HARMS[harm](file)
        run, damage = verify(tmp_path)
        named, harmed = {found.file for found in damage}, file.relative_to(tmp_path).as_posix()
        if closed or harmed not in ("zarr.json", *COPIES):
            assert named == {harmed}
        elif harmed == "zarr.json":  # Which of two copies of a node is the altered one is unknown.
            assert named
        assert run.committed == 3
        point, lost = run.points[0], {(found.array, found.row) for found in damage}
        truth = {("symbols", 0): runs.symbols()}
        for k in range(3):
            truth["codes", k], truth["readout", k] = runs.row(k)[1:]
        for (array, row), values in truth.items():
            if (array, row) in lost:
                with pytest.raises(StoreError, match="input 0 at point 0 is damaged"):
                    getattr(point, array)(row)
            else:
                assert np.array_equal(getattr(point, array)(row), values)
        file.write_bytes(data)


@pytest.mark.parametrize("closed", [True, False])
def test_a_flipped_bit_in_the_format_version_is_only_damage(tmp_path, closed):
    runs.write(tmp_path)
    root = (tmp_path if closed else runs.unseal(tmp_path)) / "zarr.json"
    root.write_bytes(root.read_bytes().replace(b'"format_version": 1', b'"format_version": 3'))
    assert [found.file for found in verify(tmp_path)[1]] == ["zarr.json"]
    with RunWriter.resume(tmp_path) as writer:
        writer.reject_damaged()
    assert (verify(tmp_path)[1], zarr.open_group(tmp_path).attrs["format_version"]) == ([], 1)


def test_a_refresh_killed_at_any_rename_is_not_damage(tmp_path, monkeypatch):
    path, replace, copies = runs.write(tmp_path / "run"), Path.replace, []

    def copy_and_replace(draft, file):
        copy = tmp_path / str(len(copies))
        copies.append(shutil.copytree(path, copy, ignore=lambda *_: ["writer.lock"]))
        replace(draft, file)

    with RunWriter.resume(path) as writer:
        writer.append(0, *runs.row(3, kind="floor"))
        monkeypatch.setattr(Path, "replace", copy_and_replace)
    assert len(copies) > 10
    assert [verify(copy)[1] for copy in copies] == [[]] * len(copies)
    assert zarr.open_group(copies[-1], mode="r")["point_0000/kind"][:].tolist() == ["trial"] * 3


@pytest.mark.parametrize("name", COPIES)
def test_a_line_end_made_or_lost_in_the_commit_record_loses_nothing(tmp_path, name):
    file = runs.write(tmp_path) / name
    data = file.read_bytes()
    ends = [place for place, byte in enumerate(data) if byte == 10]
    for harmed in [flipped(data, end) for end in ends] + [data[:600] + b"\n" + data[601:]]:
        file.write_bytes(harmed)
        run, damage = verify(tmp_path)
        assert [found.file for found in damage] == [name]
        runs.assert_holds(run.points[0], range(3))


@pytest.mark.parametrize("other", ["flip middle", "delete"])
def test_harm_to_both_copies_of_the_commit_record_is_not_taken_for_a_short_run(tmp_path, other):
    HARMS["flip middle"](runs.write(tmp_path) / COPIES[0])
    HARMS[other](tmp_path / COPIES[1])
    with pytest.raises(StoreError, match="whole in neither"):
        open_run(tmp_path)


@pytest.mark.parametrize("samples", [20, LONG])
@pytest.mark.parametrize("harm", ["flip last", "empty", "delete"])
def test_damaged_trials_can_be_taken_again(tmp_path, harm, samples):
    runs.write(tmp_path, samples=samples)
    shard = "2" if samples == LONG else "0"
    for name in [f"codes/c/{shard}/0/0", "symbols/c/0/0", "repeat/c/0", "codes/zarr.json"]:
        HARMS[harm](tmp_path / "point_0000" / name)
    HARMS[harm](tmp_path / COPIES[0])
    with RunWriter.resume(tmp_path) as writer:
        lost = [found.trial for found in writer.reject_damaged() if found.kind == "trial"]
        assert lost == ([2] if samples == LONG or harm == "flip last" else [0, 1, 2])
        writer.extend(0, [runs.row(k, samples) for k in lost], {0: runs.symbols()})
    run, damage = verify(tmp_path)
    assert damage == []
    runs.assert_holds(run.points[0], range(3), samples)
    assert run.points[0].records[2].note.startswith("damaged: trial 2 of input 0 at point 0")
    point = zarr.open_group(tmp_path, mode="r")["point_0000"]
    assert np.array_equal(point["codes"][:][-1], runs.row(2, samples)[1])
    assert np.array_equal(point["symbols"][0], runs.symbols())


def test_a_commit_torn_anywhere_is_whole_or_absent(tmp_path):
    runs.write(tmp_path / "run")
    *before, last, _ = (tmp_path / "run" / COPIES[0]).read_bytes().splitlines(keepends=True)
    size = len(last)
    for first, second in [(0, 0), (9, 0), (size - 1, 0), (size, 0), (size, 30), (size, size)]:
        path = shutil.copytree(tmp_path / "run", tmp_path / f"{first}-{second}")
        for name, kept in zip(COPIES, (first, second), strict=True):
            (path / name).write_bytes(b"".join(before) + last[:kept])
        run, damage = verify(path)
        assert (run.committed, damage) == (2 + (first == size), [])
        with RunWriter.resume(path) as writer:
            writer.extend(0, [runs.row(k) for k in range(run.committed, 4)])
        run, damage = verify(path)
        assert damage == []
        runs.assert_holds(run.points[0], range(4))


@pytest.mark.parametrize("flushes", [0, 3, 4, 5])
def test_a_full_disk_names_the_trial_and_keeps_the_rest(tmp_path, monkeypatch, flushes):
    calls = itertools.count()

    def fsync(_):
        if next(calls) >= flushes:
            raise OSError(errno.ENOSPC, "No space left on device")

    runs.write(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with (
            pytest.raises(StoreError, match=r"trial \d of input 0 at point 0 .* No space left"),
            RunWriter.resume(tmp_path) as writer,
        ):
            for k in range(3, 9):
                writer.append(0, *runs.row(k))
    run, damage = verify(tmp_path)
    assert damage == []
    assert run.committed >= k
    with RunWriter.resume(tmp_path) as writer:
        writer.extend(0, [runs.row(k) for k in range(run.committed, 9)])
    runs.assert_holds(open_run(tmp_path).points[0], range(9))


def test_the_verify_command(tmp_path):
    def command(*options):
        return CliRunner().invoke(app, ["verify", str(tmp_path), *options])

    runs.write(tmp_path, samples=LONG)
    assert json.loads(command("--json").stdout) == {"planned": 3, "committed": 3, "damaged": []}
    assert command().exit_code == 0
    (tmp_path / "point_0000/codes/c/1/0/0").unlink()
    (found,) = json.loads(command("--json").stdout)["damaged"]
    assert (found["point"], found["input"], found["trial"]) == (0, 0, 1)
    assert "trial 1 of input 0 at point 0: point_0000/codes/c/1/0/0 is missing" in command().stdout
    assert command().exit_code == command("--json").exit_code == 1


@pytest.mark.parametrize("name", COPIES)
def test_a_copy_deleted_under_a_writer_is_restored(tmp_path, name):
    with RunWriter.resume(runs.write(tmp_path)) as writer:
        writer.append(0, *runs.row(3))
        (tmp_path / name).unlink()
        writer.append(0, *runs.row(4))
    run, damage = verify(tmp_path)
    assert (run.committed, damage) == (5, [])


@pytest.mark.skipif(os.name == "nt", reason="Windows refuses the move")
def test_a_run_moved_under_a_writer_stops_it(tmp_path):
    with (
        pytest.raises(StoreError, match="moved"),
        RunWriter.resume(runs.write(tmp_path / "a")) as writer,
    ):
        (tmp_path / "a").rename(tmp_path / "b")
        writer.append(0, *runs.row(3))
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


def test_the_view_is_mended_at_once_in_case_the_run_is_killed_again(tmp_path):
    (runs.unseal(runs.write(tmp_path)) / "zarr.json").unlink()
    with RunWriter.resume(tmp_path) as writer:
        assert [found.file for found in writer.reject_damaged()] == ["zarr.json"]
        assert verify(tmp_path)[1] == []
