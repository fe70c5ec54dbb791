import html
import re

import numpy as np
import pytest

import innocap
from tests.runs import measured
from tests.stores import delay_line, write_store

HOSTILE = '<script>alert(1)</script> & $\\frac{ \u901a\u9053 "'


def words(markup):
    """What a reader sees."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    """A linear circuit at three temperatures, with hum, and notes that look like markup."""
    overrides = {
        "sweep.noise.temperature": [0.01, 0.1, 10],
        "symbols": 1000,
        "inputs": 1,
        "simulation.hum": 0.05,
        "notes": HOSTILE,
    }
    return innocap.analyze(measured(tmp_path_factory.mktemp("sweep"), overrides=overrides))


@pytest.fixture(scope="session")
def sweep_page(sweep, tmp_path_factory):
    return sweep.write_report(tmp_path_factory.mktemp("page") / "report.html")


@pytest.fixture
def stored(tmp_path):
    """Makes a store with no protocol, as an import does, whose channel names look like markup."""

    def make(trials, features=2, with_input=True):
        u, x = delay_line(np.random.default_rng(0), 1, trials, 1000, features)
        names = tuple(f"{HOSTILE}{i}" for i in range(features))
        return write_store(tmp_path / "run.zarr", x, u if with_input else None, names=names)

    return make
