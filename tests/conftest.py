import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

# Each worker has a core, so BLAS's own threads would only spin on the others'.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# With every library loaded, each full collection is slow.
gc.set_threshold(50_000)

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("program"):
        if not shutil.which(mark.args[0]):
            pytest.skip(f"needs {mark.args[0]}")


@pytest.fixture(scope="session")
def recordings():
    """The folder of public recordings beside the checkout; tests that need it skip without it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public recordings are not beside this checkout")
    return folder


@pytest.fixture
def one_by_one(monkeypatch):
    """Give each record an upload of its own."""
    monkeypatch.setattr("innocap.acquisition.plan._UPLOAD", 1)


@pytest.fixture
def source_peaks(monkeypatch):
    """The peak of each waveform that an emulator in this process puts on the circuit's source."""
    from innocap_sim.table import Table

    peaks, summed = [], Table._summed

    def watched(table, outputs):
        source = summed(table, outputs)
        peaks.append(float(abs(source).max()))
        return source

    monkeypatch.setattr(Table, "_summed", watched)
    return peaks
