import numpy as np
import pytest

from innocap.bench import load_bench
from innocap.bench.circuit import Stretch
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


@pytest.mark.parametrize("ohms", [1e-4, 1, 100, 500, 2 * 10**2.5, 640, 1e4, 1e7])
def test_the_peak_gain_of_an_rlc_against_its_closed_form(ohms):
    rlc = load_bench("sim-rlc", {"circuit.resistance": 0}).circuit.linear(ohms)
    damping = ohms / 2 / 10**2.5
    overshoot = np.exp(-np.pi * damping / np.sqrt(1 - damping**2)) if damping < 1 - 1e-9 else 0
    (found,) = rlc.peak_gain(rlc.outputs)
    assert 1 <= found / ((1 + overshoot) / (1 - overshoot)) < 1.003


@pytest.mark.parametrize(
    ("name", "settings"),
    [("sim-rlc", {}), ("sim-rlc", {"circuit.resistance": 3e3}), ("sim-duffing", {})],
)
def test_the_worst_waveform_draws_the_peak_current(name, settings):
    circuit, rate = load_bench(name, settings).circuit, 1e7

    def amperes(source):
        terminal = np.empty_like(source)
        motion = circuit.simulate(Stretch(source[None], rate, 50.0), None)
        motion.sample("in", 1 / rate, 1 / rate, terminal)
        return (source - terminal) / 50

    pulse = np.zeros(50_000, np.float32)
    pulse[0] = 1
    worst = np.sign(amperes(pulse))[::-1].copy()
    linear = circuit.linear(50.0)
    (bound,) = linear.peak_gain(linear.currents)
    assert 0.995 < amperes(worst)[-1] / bound < 1.0001
