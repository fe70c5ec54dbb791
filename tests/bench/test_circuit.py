import numpy as np
import pytest

from innocap.bench import load_bench
from innocap.errors import InputError


def dynamics(name, settings=None):
    bench = load_bench(name, settings)
    return bench.circuit.dynamics(bench.network.source_resistance)


def test_rlc_state_space_is_the_voltage_divider():
    rlc, s = load_bench("sim-rlc").circuit.linear(50.0), 2j * np.pi * 4321
    state = np.linalg.solve(s * np.eye(2) - rlc.a, rlc.b)
    current = 1 / (100 + s * 10e-3 + 1 / (s * 100e-9))
    measured = [(c @ state + d).item() for c, d in (rlc.currents, rlc.outputs)]
    assert measured == pytest.approx([current, current / (s * 100e-9)])


def test_the_parts_make_the_shipped_duffing_circuit():
    built, ideal = dynamics("sim-duffing-parts"), dynamics("sim-duffing")
    for name in ("delta", "alpha", "beta", "alpha_s"):
        assert getattr(built, name) == pytest.approx(getattr(ideal, name), rel=0.015)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"circuit.beta": -3}, r"RV1 reaches 1\.963"),
        ({"circuit.gain_bandwidth": "100 kHz"}, "oscillate by themselves"),
        ({"circuit.resistance": 0}, r"circuit\.resistance = 0"),
        ({"circuit.kind": None}, 'needs kind = .*"rlc"'),
    ],
)
def test_parts_that_cannot_work_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        load_bench("sim-duffing-parts", settings)


def test_a_circuit_can_be_unplugged_and_plugged_back():
    bench = load_bench("sim-rlc")
    assert bench.changed({"circuit.kind": "open"}).changed({"circuit.kind": "RLC"}) == bench
