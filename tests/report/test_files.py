"""A write that fails leaves the old file whole, and nothing that blocks another try."""

import signal
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

import innocap

resource = pytest.importorskip("resource")


@pytest.fixture(scope="module")
def results():
    results = innocap.analyze(np.random.default_rng(0).normal(size=(2, 100, 1)))
    results.plot().svg()  # Matplotlib writes its font cache before the disk is full.
    return results


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        # A module that is first imported now would leave a cut-off .pyc in the environment.
        with mock.patch("sys.dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("name", ["page.html", "figure.png", "figure.pdf"])
def test_the_old_file_stays_whole(results, tmp_path, name):
    def write():
        if name.endswith("html"):
            results.write_report(tmp_path / name, overwrite=True)
        else:
            results.plot().savefig(tmp_path / name)

    (tmp_path / name).write_text("old")
    with pytest.raises(innocap.InnocapError, match="cannot write"), full_disk():
        write()
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "old"}
    write()
    assert (tmp_path / name).stat().st_size > 1000


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.nc"])
def test_a_failed_export_can_be_tried_again(results, tmp_path, name):
    with pytest.raises(innocap.InnocapError, match="cannot write"), full_disk():
        results.export(tmp_path / name)
    assert not list(tmp_path.iterdir())
    results.export(tmp_path / name)
    assert b"c_ip" in (tmp_path / name).read_bytes()


def test_a_figure_with_no_suffix_is_named_as_matplotlib_would(results, tmp_path):
    results.plot().savefig(tmp_path / "figure")
    assert [file.name for file in tmp_path.iterdir()] == ["figure.png"]
