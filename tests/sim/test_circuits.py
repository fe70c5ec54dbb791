import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from innocap.bench import load_bench
from innocap.bench.circuit import Stretch
from innocap.errors import InputError
from innocap_sim.circuits import Rlc


def duffing(beta):
    return load_bench("sim-duffing", {"circuit.beta": beta}).circuit


def move(circuit, source, rate, state=None):
    return circuit.simulate(Stretch(source[None], rate, 50.0), state)


def readout(motion, start, interval, count):
    out = np.empty(count, np.float32)
    motion.sample("out", start, interval, out)
    return out


def decades(low, high):
    return st.floats(low, high).map(lambda power: 10**power)


@given(decades(-5, -1), decades(-9, -6), decades(0, 4), decades(4, 7), st.floats(0.1, 2.9))
def test_rlc_is_a_sum_of_step_responses_at_any_instant(henries, farads, ohms, rate, stride):
    circuit = Rlc(kind="rlc", inductance=henries, capacitance=farads, resistance=ohms)
    source = np.random.default_rng(0).uniform(-1, 1, 60).astype(np.float32)
    times = (0.37 + stride * np.arange(20)) / rate
    p, q = np.roots([henries * farads, (ohms + 50) * farads, 1]).astype(complex)
    since = np.maximum(times[:, None] - np.arange(60) / rate, 0)
    steps = 1 + ((q * np.exp(p * since) - p * np.exp(q * since)) / (p - q)).real
    exact = steps @ np.diff(source.astype(float), prepend=0)
    ours = readout(move(circuit, source, rate), times[0], stride / rate, 20)
    np.testing.assert_allclose(ours, exact, atol=1e-5)


@pytest.mark.parametrize(("beta", "rate"), [(0.5, 1e6), (0.5, 4e4), (-0.2, 8e4), (300, 4e4)])
def test_duffing_matches_an_adaptive_solver_however_slow_the_generator(beta, rate):
    circuit, samples = duffing(beta).dynamics(50.0), round(0.6e-3 * rate)
    source = (0.1 * np.cos(circuit.omega * (np.arange(samples) + 0.5) / rate)).astype(np.float32)

    def slope(_, state, s):
        x, v = state
        return [
            v,
            circuit.alpha_s * s - circuit.delta * v - circuit.alpha * x - circuit.beta * x**3,
        ]

    state, exact = [0.0, 0.0], []
    for s in source.tolist():
        solved = solve_ivp(
            slope, (0, 1 / rate), state, "DOP853", [0.3 / rate, 1 / rate], args=[s], rtol=1e-9
        )
        state = solved.y[:, 1]
        exact.append(solved.y[0, 0])
    ours = readout(move(duffing(beta), source, rate), 0.3 / rate, 1 / rate, samples)
    assert np.linalg.norm(ours - exact) < 2e-3 * np.linalg.norm(exact)


def test_escape_from_a_softening_well_is_an_error():
    circuit = duffing(-2)
    source = 0.3 * np.cos(2e4 * np.pi * np.arange(5000, dtype=np.float32) / 1e6)
    with pytest.raises(InputError, match=r"escaped its well.*707\.1"):
        move(circuit, source, 1e6)


def test_a_beta_in_the_papers_own_units_is_refused_at_once():
    with pytest.raises(InputError, match="divided by its alpha"):
        move(duffing(2e9), np.full(1000, 0.1, np.float32), 1e6)


def test_too_many_steps_are_refused():
    with pytest.raises(InputError, match="the limit is 200,000,000"):
        move(duffing(0.5), np.zeros(1000, np.float32), 1.0)


@pytest.mark.parametrize("beta", [0.5, 2])
def test_shipped_duffing_circuit_forgets_its_start(beta):
    circuit, rate = duffing(beta), 2e5
    carrier = np.cos(2e4 * np.pi * np.arange(100) / rate)
    source = np.outer(np.random.default_rng(0).uniform(-0.1, 0.1, 40), carrier).astype(np.float32)
    ends = [move(circuit, source.ravel(), rate, state=(x, 0.0)).state for x in (0.0, 0.3)]
    np.testing.assert_allclose(*ends, atol=1e-3)
