"""The simulated circuits against ngspice, equipartition and a halved step."""

import numpy as np
import pytest
from scipy.constants import Boltzmann

import innocap
from innocap.acquisition import experiment
from innocap.acquisition.plan import plan_points
from innocap.bench import Bench, load_bench
from innocap.protocol import load_protocol
from innocap.signals.readout import readouts
from innocap.store import Record
from innocap_sim.direct import DirectRig
from innocap_sim.table import Table
from tests.sim.spice import ngspice

PROTOCOLS = {"rlc": "rlc-quick", "duffing": "duffing-sweep"}
TASKS = {1: 6, 3: 1}
FLAWLESS = {"simulation.trigger_jitter": 0, "simulation.clock_offset_ppm": 0}


class Experiment:
    """Two trials of a shipped protocol's waveform, one after the other, at its own temperature."""

    def __init__(self, circuit: str, bench: Bench, symbols: int):
        self.bench = bench.changed(FLAWLESS)
        size = {"symbols": symbols, "inputs": 1, "trials": 2, "washout": 10}
        self.protocol = load_protocol(PROTOCOLS[circuit], size).at({})
        (plan,) = plan_points(experiment.Experiment.of(self.protocol, bench), DirectRig.limits)
        stimulus = plan.stimulus
        bodies = [stimulus.body(Record("trial", repeat=repeat)) for repeat in range(2)]
        source = np.hstack([*bodies, np.zeros((2, stimulus.samples_per_symbol))])
        self.volts = source / [[bench.network.drive_gain], [bench.network.noise_gain]]
        self.rate = plan.rate
        self.symbols = stimulus.symbols(0)
        # Off the generator's edges, where a held sample has no one value.
        self.interval = 1 / (plan.rate * np.ceil(bench.digitiser.rate / plan.rate))
        self.times = np.arange(0.5, source.shape[1] / plan.rate / self.interval) * self.interval

    def simulated(self, **simulation) -> np.ndarray:
        """(2, times) reference and readout."""
        bench = self.bench.changed({"simulation": simulation} if simulation else {})
        playback = Table(bench).play(dict(zip(bench.outputs, self.volts, strict=True)), self.rate)
        return playback.record(bench.channels, self.times[0], self.interval, len(self.times))

    def capacities(self, recorded: np.ndarray) -> np.ndarray:
        """C_ip, C_i, and the linear and cubic task capacities."""
        protocol, time = self.protocol, self.protocol.drive.symbol_time
        steps = protocol.washout + protocol.symbols
        rows = readouts(
            recorded[1:],
            start=-0.5,
            rate=1 / self.interval,
            symbol_time=time,
            steps=2 * steps,
            taps=protocol.taps,
            carrier=protocol.drive.carrier,
            cutoff=protocol.cutoff,
        )
        x = rows.reshape(2, steps, -1)[:, protocol.washout :]
        split, tasks = innocap.estimate(x), innocap.task_capacities(x, self.symbols, tasks=TASKS)
        return np.array([split.c_ip, split.c_i, tasks.by_degree[1], tasks.by_degree[3]])


def against_ngspice(circuit: str, symbols: int, settings: dict) -> tuple[float, float, float]:
    """The relative rms errors of reference and readout, and the largest gap in a capacity."""
    bench = load_bench(f"sim-{circuit}-parts", settings)
    experiment = Experiment(circuit, bench, symbols)
    turn = bench.circuit.beta / bench.circuit.largest_beta if circuit == "duffing" else 0
    params = {"turn": abs(turn), "polarity": np.sign(turn)}
    theirs = ngspice(circuit, experiment.volts, experiment.rate, experiment.times, **params)
    ours = experiment.simulated()
    reference, readout = np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)
    gap = np.abs(experiment.capacities(ours) - experiment.capacities(theirs)).max()
    return reference, readout, gap


def halved_step(symbols: int, settings: dict) -> float:
    """The most that any capacity of the Duffing circuit moves."""
    experiment = Experiment("duffing", load_bench("sim-duffing-direct", settings), symbols)
    whole, half = (experiment.capacities(experiment.simulated(refine=n)) for n in (1, 2))
    return np.abs(whole - half).max()


def equipartition(name: str, seconds: float, kelvin: float = 300.0) -> float:
    """<x dU/dx> / kT under the Johnson noise that matches the damping: 1 in equilibrium.

    For the RLC circuit that is the readout's variance over kT / C. The Duffing circuit is taken as
    an RLC with a nonlinear capacitor, so small that thermal noise swings it well into the cubic.
    """
    bench, rate = load_bench(name), 500e3
    circuit = bench.circuit.dynamics(bench.network.source_resistance)
    capacitance = getattr(bench.circuit, "capacitance", 1e-20)
    resistance = circuit.delta / circuit.alpha / capacitance
    rms = np.sqrt(4 * Boltzmann * kelvin * resistance * rate / 2) * circuit.alpha / circuit.alpha_s
    table, rng, energies = Table(bench), np.random.default_rng(0), []
    for _ in range(round(seconds)):
        noise = rms * rng.standard_normal(int(rate), np.float32)
        playback = table.play({bench.generator.noise: noise}, rate)
        x = playback.record(bench.digitiser.readout, 0.005, 17e-6, 58_000).astype(float)
        energies.append(capacitance * np.mean(x**2 + circuit.beta / circuit.alpha * x**4))
    return np.mean(energies) / (Boltzmann * kelvin)


@pytest.mark.program("ngspice")
@pytest.mark.parametrize(("circuit", "symbols", "rate"), [("rlc", 200, 2e5), ("duffing", 100, 8e4)])
def test_netlists_agree_with_the_simulator(circuit, symbols, rate):
    reference, readout, capacities = against_ngspice(circuit, symbols, {"generator.rate": rate})
    assert max(reference, readout) < 0.01
    assert capacities < 0.005


@pytest.mark.parametrize("bench", ["sim-rlc-direct", "sim-duffing-direct"])
def test_noise_meets_equipartition(bench):
    assert equipartition(bench, seconds=30) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("beta", "rate"), [(0.5, 1e6), (2, 8e4)])
def test_halving_the_step_moves_no_capacity(beta, rate):
    assert 0 < halved_step(500, {"circuit.beta": beta, "generator.rate": rate}) < 0.005
