"""Simulated benches, clean and flawed, with the findings that each should raise."""

import tempfile
from pathlib import Path

import innocap
from tests.runs import measured

RLC = "rlc-quick", "sim-rlc-direct", {}
DUFFING = "duffing-sweep", "sim-duffing-direct", {"circuit.beta": 0.5, "noise.temperature": 1}
CROSSED = "duffing-crossed", "sim-duffing-direct", {"inputs": 2, "noise.records": 2}
QUIET = {"noise.temperature": 0.001}

CLEAN = {
    "RLC": (RLC, {}),
    "RLC, T = 0": (RLC, {"noise.temperature": 0}),
    "RLC, quiet, 2 trials": (RLC, QUIET | {"inputs": 1, "trials": 2}),
    "RLC, hot, 32 short trials": (
        RLC,
        {"noise.temperature": 10, "inputs": 1, "trials": 32, "symbols": 200},
    ),
    "RLC, SCPI emulators": (("rlc-quick", "sim-rlc", {}), {"noise.temperature": 0.01, "inputs": 1}),
    "RLC, long trials at a slow rate": (
        ("rlc-quick", "sim-rlc", {}),
        {"symbols": 30_000, "inputs": 1, "trials": 2},
    ),
    "Duffing I/Q": (DUFFING, {}),
    "Duffing I/Q, quiet, 2 taps": (DUFFING, QUIET | {"taps": 2}),
    "Duffing I/Q, T = 0": (DUFFING, {"noise.temperature": 0}),
    "Duffing I/Q, crossed": (CROSSED, {}),
}

# The flaw: bench, overrides, and the findings it should raise.
FLAWED = {
    "gain drift": (RLC, QUIET | {"simulation.gain_drift": 0.1}, {"drift"}),
    "gain drift, 2 trials": (RLC, QUIET | {"simulation.gain_drift": 0.2, "trials": 2}, {"drift"}),
    "resonance drift": (RLC, QUIET | {"simulation.resonance_drift": 0.05}, {"drift"}),
    "resonance drift, I/Q": (DUFFING, QUIET | {"simulation.resonance_drift": 0.005}, {"drift"}),
    "resonance drift, hot": (
        RLC,
        {"simulation.resonance_drift": 0.15},
        {"drift", "far_from_theory"},
    ),
    "hum": (RLC, {"simulation.hum": 0.1}, {"hum"}),
    "hum at 60 Hz, quiet": (RLC, QUIET | {"simulation.hum": 0.02, "simulation.mains": 60}, {"hum"}),
    "hum, I/Q (filtered out)": (DUFFING, {"simulation.hum": 0.1}, set()),
    "pickup": (RLC, QUIET | {"simulation.pickup": 0.05}, {"pickup"}),
    "pickup, hot": (RLC, {"simulation.pickup": 0.05}, {"pickup"}),
    "range far too wide": (RLC, QUIET | {"digitiser.range": 100}, {"range"}),
    "noisy digitiser": (RLC, QUIET | {"simulation.floor": 0.01}, {"floor"}),
    "readout past the widest range": (
        ("rlc-quick", "sim-rlc-ni", {}),
        {"drive.amplitude": 4.5, "noise.temperature": 0, "inputs": 1, "trials": 2},
        {"clipping"},
    ),
    "wash-out of 3 symbols": (RLC, {"washout": 3}, {"short_washout"}),
    "chaotic circuit": (
        DUFFING,
        QUIET | {"drive.amplitude": 5, "circuit.quality": 100},
        {"no_fading_memory"},
    ),
    # In these two, the clock's offset cancels the slowing of the generator.
    "coarse timing, I/Q": (
        DUFFING,
        {"circuit.beta": 0, "noise.temperature": 0.01, "inputs": 10, "symbols": 400}
        | {"generator.rate": 240e3, "digitiser.rate": 100e3, "simulation.clock_offset_ppm": -682.8},
        {"timing"},
    ),
    "coarse timing": (
        RLC,
        {"noise.temperature": 0.003, "generator.rate": 200e3, "digitiser.rate": 200e3}
        | {"simulation.clock_offset_ppm": -368.4},
        {"timing"},
    ),
    "slow digitiser": (RLC, {"digitiser.rate": 20e3}, {"aliasing"}),
    "noise 30 % too strong": (RLC, {"simulation.noise_gain": 1.3}, {"far_from_theory"}),
    "missed triggers": (RLC, {"simulation.missed_trigger": 0.3, "inputs": 6}, {"retaken"}),
    "jitter and clock offset (corrected)": (
        RLC,
        QUIET | {"simulation.trigger_jitter": 2e-6, "simulation.clock_offset_ppm": 100},
        set(),
    ),
}


def measure(setup, overrides, seed):
    """The first point of a whole run."""
    protocol, bench, usual = setup
    overrides = usual | overrides | {"seed": seed, "simulation.seed": seed}
    with tempfile.TemporaryDirectory() as out:
        results = innocap.analyze(measured(Path(out), protocol, bench, overrides), tasks=False)
    return results.points[0]


def codes(point):
    return {finding.code for finding in point.findings}
