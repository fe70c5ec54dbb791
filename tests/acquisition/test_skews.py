"""A multiplexed card converts its inputs in turn, and nothing downstream may forget that."""

import numpy as np
import pytest
from scipy import signal

import innocap
from innocap.acquisition.check import check
from innocap.acquisition.probe import measure_gains
from innocap.bench import connect, load_bench
from tests.runs import measured, trials_of

RLC = ([1], [10e-3 * 100e-9, 100 * 100e-9, 1])
# Three inputs on the capacitor, converted 2.5, 5 and 7.5 us late: 8 % of a radian each.
CARD = {"digitiser.readout": [1, 2, 3], "generator.rate": 100e3}
QUIET = {"noise.density": 0, "noise.rate": 100e3, "symbols": 300, "inputs": 1, "trials": 2}


def exact(symbols, taps):
    """(steps, taps) of the capacitor's volts."""
    (top,), bottom, _ = signal.cont2discrete(RLC, 100e-6 / taps)
    return signal.lfilter(top[1:], bottom, 0.1 * symbols.repeat(taps)).reshape(-1, taps)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return measured(
        tmp_path_factory.mktemp("skews") / "run", bench="sim-rlc-ni", overrides=CARD | QUIET
    )


def test_every_channel_of_the_stored_readout_is_the_circuit_at_the_same_instant(run):
    (point,) = run.points
    truth = exact(point.symbols(0), taps=2)[30:]
    for channel in np.split(trials_of(point)[0, 0, 30:], 3, axis=1):
        assert np.linalg.norm(channel - truth) < 0.01 * np.linalg.norm(truth)


def test_channels_read_again_from_the_stored_codes_still_agree(run):
    results = innocap.analyze(run.path, taps=1, channels=["CH1", "CH3"], tasks=False)
    signal_covariance, difference = results.points[0].split.S, np.array([1, -1])
    assert difference @ signal_covariance @ difference < 0.01**2 * signal_covariance[0, 0]


def test_the_check_finds_no_delay_between_channels():
    verdicts = check(load_bench("sim-rlc-ni", CARD)).verdicts
    delays = [verdict.value for verdict in verdicts if verdict.test == "delay"]
    assert len(delays) >= 4
    assert delays == pytest.approx([0] * len(delays), abs=1e-6)


def test_the_gains_that_tune_measures_have_the_circuits_phase():
    bench = load_bench("sim-rlc-ni", CARD)
    with connect(bench) as connection:
        spacing, gains = measure_gains(bench, connection.rig, 100e3, 4096, 1.0)
    _, truth = signal.freqs(*RLC, 2 * np.pi * spacing * np.arange(1, 151))
    np.testing.assert_allclose(gains[:, :150], [truth] * 3, rtol=0.02)


def test_correcting_the_skew_adds_no_direction_to_a_noise_free_circuit(tmp_path):
    (tmp_path / "lc.cir").write_text("16 kHz\nL1 in a 1m\nC1 a b 100n\nR1 b 0 20\n.end\n")
    circuit = {"kind": "netlist", "file": tmp_path / "lc.cir", "inputs": "in", "outputs": "a,b"}
    card = {"circuit": circuit, "digitiser.readout": [1, 2], "generator.rate": 200e3}
    run = measured(tmp_path / "run", bench="sim-rlc-ni", overrides=QUIET | card)
    for taps in (2, 3):
        (point,) = innocap.analyze(run, taps=taps, tasks=False).points
        assert point.c_ip == pytest.approx(point.theory_c_ip, abs=0.2)
        assert "negative_delay" not in [finding.code for finding in point.findings]
