import pytest

from tests.runs import measured

SMALL = {"symbols": 200, "generator.rate": 600e3, "digitiser.rate": 250e3}


@pytest.fixture
def take(tmp_path):
    """Store a small run on a bench with no wire."""

    def take(overrides=None, name="run", protocol="rlc-quick", **options):
        bench = "sim-duffing-direct" if "duffing" in protocol else "sim-rlc-direct"
        return measured(tmp_path / name, protocol, bench, SMALL | (overrides or {}), **options)

    return take
