"""The user's Python as a circuit, against closed forms and SciPy."""

from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import innocap
from innocap.bench import load_bench
from innocap.bench.circuit import Stretch
from innocap.errors import InputError
from innocap_sim import stepper
from tests.sim.test_netlist import gap, held, read

RLC = """
from pathlib import Path

STATES = {"charge": 0.0, "current": 0.0}
INPUTS = ["in", "second"]
OUTPUTS = ["capacitor", "inductor"]
PARAMETERS = {"ohms": 100, "henries": 10e-3, "farads": 100e-9, "hiss": 0.0}
NOISES = 1
Path("ran").touch()


def across_inductor(x, volts, p):
    return volts - p.ohms * x[1] - x[0] / p.farads


def derivative(x, s, noise, p):
    return x[1], across_inductor(x, s[0] - s[1] + p.hiss * noise[0], p) / p.henries


def readout(x, s, p):
    return x[0] / p.farads, across_inductor(x, s[0] - s[1], p)
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def keys(text, **knobs):
    Path("mine.py").write_text(text)
    return {"circuit": {"kind": "python", "file": "mine.py"} | knobs}


def circuit_of(text, **knobs):
    return load_bench("sim-rlc-direct", keys(text, **knobs)).circuit


@pytest.mark.parametrize("rate", [1e4, 2e6])
def test_the_rlc_in_python_is_the_rlc_however_slow_the_generator(rate):
    sources = held(100, inputs=2)
    ours = circuit_of(RLC).simulate(Stretch(sources, rate, 50.0), None)
    truth = load_bench("sim-rlc").circuit.simulate(
        Stretch(sources[:1] - sources[1], rate, 50.0), None
    )
    assert gap(read(ours, "capacitor", 400, rate), read(truth, "out", 400, rate)) < 1e-4
    np.testing.assert_array_equal(read(ours, "second", 400, rate), sources[1])


def test_its_own_noise_meets_equipartition_and_is_fresh():
    circuit, silence = (
        circuit_of(RLC, hiss=1e-3),
        Stretch(np.zeros((2, 200_000), np.float32), 2e5, 50.0),
    )
    first = circuit.simulate(silence, None)
    one, other = (
        read(m, "capacitor", 200_000, 2e5) for m in (first, circuit.simulate(silence, first.state))
    )
    assert one.var() == pytest.approx(1e-6 / (2 * 100 * 100e-9), rel=0.06)
    assert abs(np.corrcoef(one, other)[0, 1]) < 0.06


def test_the_delay_node_follows_the_method_of_steps_across_stretches():
    circuit, rate = load_bench("sim-delay", {"circuit.hiss": 0}).circuit, 5e4
    source, pieces, truth = held(20, 3, volts=0.8), [], []
    for n, s in enumerate(source[0].tolist()):
        earlier = pieces[n - 12] if n >= 12 else lambda t: 0.0

        def slope(t, x, s=s, earlier=earlier):
            total = earlier(t) + s + 0.3
            return (0.9 * total / (1 + total**2) - x) / 20e-6

        start = pieces[-1](1 / rate) if pieces else [0.0]
        pieces.append(solve_ivp(slope, (0, 1 / rate), start, rtol=1e-8, dense_output=True).sol)
        truth.append(pieces[-1](0.6 / rate)[0])
    first = circuit.simulate(Stretch(source[:, :25], rate, 50.0), None)
    second = circuit.simulate(Stretch(source[:, 25:], rate, 50.0), first.state)
    assert gap(np.append(read(first, "out", 25, rate), read(second, "out", 35, rate)), truth) < 2e-3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("NOISES = 1", "NOISES = (", "mine.py, line"),
        ("STATES", "states", "STATES in mine.py"),
        ("10e-3", "1 / 100", "PARAMETERS in mine.py must be written out"),
        ("return x[1], ", "return ", "must return a tuple of 2"),
        ("p.ohms * x[1]", "p.ohms * x[2]", "derivative in mine.py failed with IndexError"),
        ("def readout", "def read", "must define readout"),
        ("return x[1], ", "return len(str(Path())), ", "does not compile"),
    ],
)
def test_mistakes_are_named(old, new, message):
    with pytest.raises(InputError, match=message):
        circuit_of(RLC.replace(old, new)).simulate(Stretch(held(5, inputs=2), 1e5, 50.0), None)


def test_equations_that_run_away_are_an_error():
    with pytest.raises(InputError, match="run away"):
        circuit_of(RLC, ohms=-1e6).simulate(Stretch(held(5, inputs=2), 1e5, 50.0), None)


def test_a_run_meets_the_closed_form_and_its_store_never_runs_the_file(tmp_path):
    changes = keys(RLC) | {"symbols": 1000, "inputs": 1}
    (point,) = innocap.run("rlc-quick", "sim-rlc-direct", out="run", overrides=changes).points
    assert abs(point.c_ip - 1.1) < 2 * point.split.half_width < 0.2
    (tmp_path / "ran").unlink(missing_ok=True)
    stepper._compiled.cache_clear()
    innocap.analyze("run").write_report("report.html")
    assert not (tmp_path / "ran").exists()
