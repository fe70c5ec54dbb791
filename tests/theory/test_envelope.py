import numpy as np
import pytest

from innocap import estimate
from innocap.api import load
from innocap.errors import InputError
from innocap.theory.envelope import Envelope
from tests.runs import measured, trials_of

SETTLED = 20
"""Steps left out, since the envelope starts from rest and the circuit from its wash-out."""


def compare(folder, quality, beta, symbols):
    """The relative rms gap between the noiseless responses, and both estimates at T = 1."""
    settings = {
        "circuit.quality": quality,
        "circuit.beta": beta,
        "drive.amplitude": 1 / quality,  # a swing of up to 1 V
        "drive.symbol_time": quality * 50e-6,
        "noise.density": 4e-4 * np.sqrt(10 / quality),
        "sweep.noise.temperature": [0, 1],
        "symbols": symbols,
        "inputs": 1,
        "trials": 8,
        "controls": False,
        "digitiser.rate": 125e3,
    }
    files = "duffing-sweep", "sim-duffing-direct", settings
    quiet, warm = measured(folder, *files).points
    envelope = Envelope.of_bench(*load(*files))
    timing = {"symbol_time": quiet.sampling.symbol_time, "cutoff": quiet.readout_set.cutoff}

    full = trials_of(quiet)[0, 0, SETTLED:] @ [1, 1j]
    slow = envelope.simulate(quiet.symbols(0), **timing)[0, SETTLED:, 0]
    noisy = envelope.simulate(warm.symbols(0), temperature=1, trials=8, **timing)
    gap = np.linalg.norm(slow - full) / np.linalg.norm(full)
    return gap, estimate(trials_of(warm)), estimate(noisy[:, SETTLED:])


def test_it_agrees_with_the_full_equation_in_the_weak_regime(tmp_path):
    gap, full, slow = compare(tmp_path, quality=50, beta=0.04, symbols=1000)
    assert gap < 0.01
    assert slow.c_ip == pytest.approx(full.c_ip, abs=np.hypot(full.half_width, slow.half_width))


def test_a_steady_drive_settles_on_the_duffing_response_curve():
    envelope = Envelope(delta=2, detuning=-0.3, mu=1.5, kappa=0.8j)
    a = envelope.simulate(np.ones(30), symbol_time=1, taps=2)[0, -1, -1]
    assert a * (1 - 1j * (-0.3 + 1.5 * abs(a) ** 2)) == pytest.approx(0.8j, abs=1e-3)


def test_noise_alone_meets_equipartition():
    envelope = Envelope.of_duffing(delta=1, alpha=100, beta=5, alpha_s=1, alpha_n=3, omega=10)
    a = envelope.simulate(np.zeros(2000), symbol_time=2, temperature=2, trials=8)
    assert np.mean(np.abs(a) ** 2) / 2 == pytest.approx(9 * 2 / (2 * 1 * 100), rel=0.03)


def test_bad_input_is_named():
    envelope = Envelope(delta=1, detuning=0, mu=0, kappa=1)
    with pytest.raises(InputError, match="finite symbols"):
        envelope.simulate([0, np.nan], symbol_time=1)
    with pytest.raises(InputError, match="temperature"):
        envelope.simulate([1], symbol_time=1, temperature=-1)
    with pytest.raises(InputError, match="the limit is"):
        envelope.simulate(np.ones(1000), symbol_time=1e6)
    with pytest.raises(InputError, match="carrier"):
        Envelope.of_bench(*load("rlc-quick", "sim-rlc"))
