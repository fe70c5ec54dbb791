import json
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from innocap.errors import StoreError
from innocap.store import Record, RunWriter, holds_run, open_run, verify
from tests.store import runs


@pytest.fixture
def writer(tmp_path):
    with RunWriter.create(tmp_path / "run.zarr", runs.HEADER) as writer:
        runs.add_point(writer)
        yield writer


def test_a_run_reads_back_and_survives_pickling(tmp_path):
    run = pickle.loads(pickle.dumps(open_run(runs.write(tmp_path))))
    (point,) = run.points
    assert run.header == runs.HEADER
    assert (point.coords, point.settings) == ({"noise.temperature": 1.0}, {"range": 2.0})
    assert np.array_equal(point.symbols(0), runs.symbols())
    assert point.symbols(1) is None
    runs.assert_holds(point, range(3))


def test_only_the_highest_take_counts(writer):
    writer.append(0, *runs.row(0))
    writer.put_settings(0, 1, {"range": 4.0})
    assert writer.run.committed == 0
    writer.append(0, *runs.row(0, take=1))
    writer.set_planned(9)
    run = open_run(writer.run.path)
    assert (run.points[0].rows("trial"), run.points[0].settings) == ([1], {"range": 4.0})
    assert run.header.planned == 9


def test_a_resumption_is_kept_beside_the_header(tmp_path):
    with RunWriter.resume(runs.write(tmp_path)) as writer:
        writer.add_resumption({"digitiser": "DHO924"}, {"bench's timeout": 30.0})
    run = open_run(tmp_path)
    (later,) = run.resumptions
    assert run.header == runs.HEADER
    assert (later.committed, later.instruments) == (3, {"digitiser": "DHO924"})
    assert later.changes == {"bench's timeout": 30.0}


def test_readers_see_whole_trials_while_a_writer_works(writer):
    with ThreadPoolExecutor(2) as pool:
        appends = [pool.submit(writer.append, 0, *runs.row(k)) for k in range(40)]
        while not all(append.done() for append in appends):
            run, damage = verify(writer.run.path)
            assert damage == []
            point = run.points[0]
            runs.assert_holds(point, sorted(record.repeat for record in point.records))
    runs.assert_holds(open_run(writer.run.path).points[0], range(40))


def test_arrays_are_flushed_before_the_commit_and_it_before_the_writer_returns(writer, monkeypatch):
    root, flushes = writer.run.path, []

    def sizes():
        return [(root / name).stat().st_size for name in ("commits", "commits.copy")]

    before = sizes()
    monkeypatch.setattr(os, "fsync", lambda file: flushes.append((os.fstat(file), sizes())))
    writer.extend(0, [runs.row(0)], {0: runs.symbols()})
    after = sizes()

    def record_when_flushed(path):
        """The sizes of the commit record's copies when this was flushed as it now is."""
        now = path.stat()
        whole = [(flushed, then) for flushed, then in flushes if flushed.st_size == now.st_size]
        return next((then for flushed, then in whole if os.path.samestat(flushed, now)), None)

    made = [path for path in (root / "point_0000").rglob("*") if path.is_file()]
    assert len(made) == 3
    if sys.platform != "win32":
        made += [up for file in made for up in file.parents if up.is_relative_to(root)]
    assert [record_when_flushed(path) for path in made] == [before] * len(made)
    assert record_when_flushed(root / "commits") == [after[0], before[1]]
    assert record_when_flushed(root / "commits.copy") == after


def test_a_held_file_is_waited_for(tmp_path, monkeypatch):
    """Every file is refused once, each time that it is opened or replaced."""
    refused = set()

    def held(action):
        def attempt(path, *arguments, **options):
            if not path.is_relative_to(tmp_path):
                return action(path, *arguments, **options)
            refused.symmetric_difference_update([path])
            if path in refused:
                raise PermissionError(13, "The file is being used by another process")
            return action(path, *arguments, **options)

        return attempt

    with monkeypatch.context() as patch:
        patch.setattr("innocap.disk.RETRY_PAUSE", 0)
        for name in ("open", "replace"):
            patch.setattr(Path, name, held(getattr(Path, name)))
        runs.assert_holds(open_run(runs.write(tmp_path)).points[0], range(3))
    assert verify(tmp_path)[1] == []


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows keeps others from an open file")
@pytest.mark.parametrize(
    "name", ["commits", "point_0000/codes/c/0/0/0", "zarr.json", "writer.lock"]
)
def test_a_scanner_on_windows_is_waited_for(tmp_path, name):
    import _winapi as windows

    (runs.write(tmp_path) / name).touch()
    unshared = str(tmp_path / name), windows.GENERIC_READ, 0, 0, windows.OPEN_EXISTING, 0, 0
    threading.Timer(1, windows.CloseHandle, [windows.CreateFile(*unshared)]).start()
    with RunWriter.resume(tmp_path) as writer:
        writer.append(0, *runs.row(3))
    run, damage = verify(tmp_path)
    assert (run.committed, damage) == (4, [])


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows has a text mode")
def test_5000_trials_verify_clean(tmp_path):
    """About one checksum in 256 ends in 0x1A, which Windows can take for the end of a text."""
    with RunWriter.create(tmp_path, runs.HEADER) as writer:
        point = runs.add_point(writer)
        for first in range(0, 5000, 10):
            writer.extend(point, [runs.row(k) for k in range(first, first + 10)])
    run, damage = verify(tmp_path)
    assert (run.committed, damage) == (5000, [])
    assert not any(array.rows_to_rewrite() for array in run.points[0].arrays.values())


def test_a_second_writer_is_refused_until_the_first_is_killed(tmp_path):
    runs.write(tmp_path)
    hold = f"import innocap.store as s; w = s.RunWriter.resume({str(tmp_path)!r}); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", hold], **pipes) as first:
        first.stdout.readline()
        with pytest.raises(StoreError, match="another writer"):
            RunWriter.resume(tmp_path)
        first.kill()
    with RunWriter.resume(tmp_path) as writer:
        point = writer.run.points[0]
        writer.append(0, *runs.row(3))
    runs.assert_holds(point, range(4))


def test_nothing_is_overwritten(tmp_path):
    path = runs.write(tmp_path / "run.zarr")
    before = runs.contents(path)
    with pytest.raises(StoreError, match="already holds a run"):
        RunWriter.create(path, runs.HEADER)
    for taken in (tmp_path, path / "zarr.json"):
        with pytest.raises(StoreError, match="not an empty folder"):
            RunWriter.create(taken, runs.HEADER)
    with RunWriter.resume(path) as writer:
        assert writer.reject_damaged() == []
    assert runs.contents(path) == before


def test_a_run_killed_in_its_first_commit_can_begin_again(tmp_path):
    (tmp_path / "commits").write_bytes(b'0badf00d [{"format_ver')
    assert not holds_run(tmp_path)
    runs.assert_holds(open_run(runs.write(tmp_path)).points[0], range(3))


def test_a_run_that_will_not_fit_is_refused_before_anything_is_made(tmp_path):
    with pytest.raises(StoreError, match="MB free"):
        RunWriter.create(tmp_path / "new" / "run.zarr", runs.HEADER, nbytes=10**18)
    assert list(tmp_path.iterdir()) == []


def test_rows_that_do_not_fit_are_refused_whole(writer):
    record, codes, readout = runs.row(1)
    writer.append(0, *runs.row(0))
    writer.extend(0, [], {0: runs.symbols()})
    for bad, cause in [
        ((record, codes[:, 1:], readout), r"cannot take int16 \(2, 19\)"),
        ((record, codes, readout.astype(float)), "cannot take float64"),
        ((replace(record, peak=(0.5,)), codes, readout), "peak needs an entry"),
    ]:
        with pytest.raises(StoreError, match=cause):
            writer.extend(0, [runs.row(1), bad])
    with pytest.raises(StoreError, match="other symbols"):
        writer.extend(0, [], {0: runs.symbols(1)})
    with pytest.raises(StoreError, match=r"real numbers of shape \(8, 2\)"):
        writer.append(runs.add_point(writer), Record("trial"), None, readout * 1j)
    writer.extend(0, [], {0: runs.symbols()})
    writer.append(0, *runs.row(1))
    writer.close()
    runs.assert_holds(open_run(writer.run.path).points[0], range(2))
    with pytest.raises(StoreError, match="has been closed"):
        writer.append(0, *runs.row(2))


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("innocap.store.writer.FORMAT_VERSION", 2)
    with pytest.raises(StoreError, match=r"version 2, newer .* upgrade innocap"):
        runs.write(tmp_path / "log")
    root = {"attributes": {"format_version": 7}}
    (tmp_path / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(StoreError, match="version 7, newer"):
        open_run(tmp_path)


def test_a_path_that_is_no_run_says_so(tmp_path):
    (tmp_path / "run.zip").touch()
    with pytest.raises(StoreError, match="cut short"):
        open_run(tmp_path / "run.zip")
    (tmp_path / "data.csv").touch()
    for name, cause in [("no", "does not exist"), ("", "no commit"), ("data.csv", "no commit")]:
        with pytest.raises(StoreError, match=cause):
            open_run(tmp_path / name)
