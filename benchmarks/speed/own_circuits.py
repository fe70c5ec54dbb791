"""A user's circuits: linear netlists beside ngspice, and Python equations beside `solve_ivp`."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

from benchmarks.harness import Row, best_time
from innocap.bench import load_bench
from innocap.bench.circuit import Stretch
from innocap_sim.netlist import ngspice
from tests.sim.test_netlist import RLC, circuit_of, held

RATE, SAMPLES, HOLD = 500e3, 500_000, 5
DUFFING = """
STATES = {"x": 0.0, "v": 0.0}

def derivative(x, s):
    return 62832 * x[1], 62832 * (0.1 * s[0] - 0.1 * x[1] - x[0] - 0.5 * x[0] ** 3)

def readout(x):
    return (x[0],)
"""


def _seconds(circuit):
    """To simulate a stretch and read every output at each sample."""
    stretch, out = Stretch(held(SAMPLES // HOLD, HOLD), RATE, 50.0), np.empty(SAMPLES, np.float32)

    def job():
        motion = circuit.simulate(stretch, None)
        for node in circuit.output_nodes:
            motion.sample(node, 0.3 / RATE, 1 / RATE, out)

    return best_time(job, 5)


def _netlist(name, circuit):
    few = Stretch(held(2000, HOLD), RATE, 50.0)
    nodes = circuit.inputs, circuit.outputs
    peer = best_time(lambda: ngspice.transient(circuit._cards(), *nodes, few, None), 2)
    note = "the peer's time is scaled from 10,000"
    job = f"{name}, {SAMPLES:,} samples"
    return Row(job, _seconds(circuit), "ngspice", peer * SAMPLES / few.sources.size, note)


def _equations(path):
    path.write_text(DUFFING)
    circuit = load_bench("sim-rlc", {"circuit": {"kind": "python", "file": path}}).circuit
    exec(DUFFING, names := {})

    def theirs():
        state, times = [0.0, 0.0], np.arange(1, HOLD + 1) / RATE
        for s in held(500, 1)[0].tolist():
            slope = lambda _, x, s=s: names["derivative"](x, [s])  # noqa: E731
            state = solve_ivp(slope, (0, times[-1]), state, t_eval=times).y[:, -1]

    peer = best_time(theirs) * SAMPLES / (500 * HOLD)
    job, note = f"Duffing in Python, {SAMPLES:,} samples", "the peer's time is scaled from 2,500"
    return Row(job, _seconds(circuit), "solve_ivp", peer, note)


def rows():
    with tempfile.TemporaryDirectory() as folder:
        yield _netlist("RLC netlist", circuit_of(Path(folder), RLC))
        yield _netlist("Chain of 8 resonators", load_bench("sim-chain").circuit)
        yield _equations(Path(folder, "duffing.py"))
