"""The simulator: Duffing steps beside sdeint, and whole playbacks beside SciPy and NumPy."""

import numpy as np
import sdeint
from scipy import signal

from benchmarks.harness import Row, best_time
from innocap.bench import load_bench
from innocap.bench.circuit import Stretch
from innocap.signals.waveform import gaussian
from innocap_sim.table import Table

RATE = 2e6
NOISE = 0.4  # volts rms in each held sample


def _duffing(steps: int, hold: int) -> Row:
    """Both sides draw their noise and keep every state. Shipped protocols hold a value 23 steps."""
    duffing = load_bench("sim-duffing").circuit
    circuit = duffing.dynamics(50.0)
    times = np.arange(steps) / RATE
    drive = (0.1 * np.cos(circuit.omega * times)).astype(np.float32)
    rng = np.random.default_rng(0)

    def ours():
        noise = (NOISE * gaussian(rng, steps // hold + 1)).astype(np.float32).repeat(hold)
        duffing.simulate(Stretch((drive + noise[:steps])[None], RATE, 50.0), None)

    seconds = best_time(ours, 7)

    def drift(state, time):
        x, v = state
        force = circuit.alpha_s * drive[round(time * RATE)] - circuit.alpha * x
        return np.array([v, force - circuit.delta * v - circuit.beta * x**3])

    spread = np.array([[0.0], [circuit.alpha_s * NOISE / RATE**0.5]])
    few = min(steps, 50_000)
    peer = best_time(lambda: sdeint.itoEuler(drift, lambda *_: spread, [0.0, 0], times[:few]))
    note = f"{steps / seconds / 1e6:.0f} million steps/s; the peer's time is scaled from {few:,}"
    job = f"Duffing, {steps:,} steps, noise held for {hold}"
    return Row(job, seconds, "sdeint.itoEuler", peer * steps / few, note)


def _playback(samples: int) -> Row:
    bench = load_bench("sim-rlc-direct")
    table, rng = Table(bench), np.random.default_rng(0)
    volts = NOISE * rng.standard_normal(2 * samples, np.float32)
    circuit = bench.circuit.dynamics(50.0)
    transfer = ([circuit.alpha_s], [1, circuit.delta, circuit.alpha])
    (top,), bottom, _ = signal.cont2discrete(transfer, 1 / RATE)

    def ours():
        recorded = table.play({1: volts}, RATE).record([1, 2], 0.0, 2.00004 / RATE, samples)
        return table.digitise(recorded, 1e-4, 0.0, 1e-4, -32768, 32767)

    def theirs():
        places, grid = 2.00004 * np.arange(samples), np.arange(len(volts))
        recorded = [np.interp(places, grid, y) for y in (volts, signal.lfilter(top, bottom, volts))]
        noisy = np.array(recorded) / 1e-4 + rng.standard_normal((2, samples))
        return np.rint(noisy).clip(-32768, 32767).astype(np.int32)

    job = f"RLC playback to codes, 2 x {samples:,} samples"
    return Row(job, best_time(ours, 7), "lfilter, interp, normal", best_time(theirs))


def rows() -> list[Row]:
    duffing = [_duffing(50_001, 23), _duffing(3_000_017, 23), _duffing(3_000_017, 1)]
    return [*duffing, _playback(20_011), _playback(1_000_003)]
