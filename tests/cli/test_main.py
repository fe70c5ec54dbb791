"""What every command shares, tried in real processes."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import innocap
from innocap.store import verify

INNOCAP = [sys.executable, "-m", "innocap"]
RUN = ["run", "rlc-quick", "--bench", "sim-rlc-direct", "--set", "symbols=200", "--set", "inputs=2"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs a POSIX shell or device")


def assert_finished(path):
    run, damage = verify(path)
    assert (run.committed, damage) == (run.header.planned, [])


def test_a_run_outlasts_the_reader_of_its_output(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    live = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}  # So that it draws all the while.
    ended = subprocess.run(
        [*INNOCAP, *RUN, "--out", tmp_path], stdout=writer, stderr=writer, env=live
    )
    os.close(writer)
    assert ended.returncode == 0
    assert_finished(tmp_path)


@posix_only
def test_a_run_needs_no_streams_at_all(tmp_path):
    line = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *INNOCAP, *RUN, "--out", tmp_path]
    assert subprocess.run(line).returncode == 0
    assert_finished(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
def test_results_that_do_not_fit_on_the_disk_are_an_error():
    with Path("/dev/full").open("w") as full:
        ended = subprocess.run([*INNOCAP, "--version"], stdout=full, stderr=subprocess.PIPE)
    assert ended.returncode == 1
    assert b"No space left" in ended.stderr


def test_arguments_reach_a_command_as_typed(tmp_path):
    """Taken for wildcards, these would name trial1.npz and the file `yes`."""
    rng = np.random.default_rng(0)
    meant, other = rng.normal(size=(2, 3, 50))
    np.savez(tmp_path / "trial[1].npz", y=meant)
    np.savez(tmp_path / "trial1.npz", y=other)
    (tmp_path / "yes").touch()
    line = ["import", "trial[1].npz", "--readout", "y*", "--axes", "trial,sample", "--out", "run"]
    subprocess.run([*INNOCAP, *line], cwd=tmp_path, check=True, capture_output=True)
    assert innocap.open_run(tmp_path / "run").points[0].readout(0)[:, 0] == pytest.approx(meant[0])
