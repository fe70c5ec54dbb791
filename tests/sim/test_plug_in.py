"""A circuit from another package, with four states and two outputs."""

import numpy as np
import pytest

import innocap
from innocap.bench import load_bench
from innocap.errors import InputError
from tests.sim import filters
from tests.sim.filters import mode

TWO_MODES = filters.in_place_of_rlc(np.polymul(mode(3e3, 3), mode(7e3, 4)), [1], mode(7e3, 4))


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    filters.install(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("bench", "channels"), [("sim-rlc-direct", [2, 3]), ("sim-rlc-ni", [1, 2])]
)
def test_it_runs_and_meets_its_own_closed_form(bench, channels, tmp_path):
    small = {"symbols": 1000, "taps": 1, "digitiser.readout": channels, "generator.rate": 2e5}
    results = innocap.run("rlc-quick", bench, out=tmp_path / "run", overrides=TWO_MODES | small)
    (point,) = results.points
    assert point.split.rank == 2
    assert abs(point.c_ip - point.theory_c_ip) < 2 * point.split.half_width < 0.1


def test_its_keys_are_checked_like_any_others():
    bench = load_bench("sim-rlc-direct", TWO_MODES)
    with pytest.raises(InputError, match=r"did you mean circuit\.denominator"):
        bench.changed({"circuit.denominater": [1]})
    with pytest.raises(InputError, match=r"circuit\.denominator = 'x'"):
        bench.changed({"circuit.denominator": "x"})
