"""`innocap tune`, against the true values of simulated circuits."""

import errno
import json
import math
import random
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nidaqmx._stubs import nidaqmx_pb2_grpc
from scipy import signal
from typer.testing import CliRunner

from innocap import open_run
from innocap.acquisition.proposal import best_trials
from innocap.acquisition.resonance import Spectra, search
from innocap.acquisition.tune import tune
from innocap.bench import load_bench
from innocap.cli import app
from innocap.errors import InstrumentError
from innocap_sim.direct import DirectRig
from tests.sim import filters
from tests.sim.filters import in_place_of_rlc, mode

NOISE_GAIN = 0.87


def duffing(resonance, quality, beta):
    return {"circuit.resonance": resonance, "circuit.quality": quality, "circuit.beta": beta}


def two_modes(first, second, weight=1.0):
    """The sum of two resonances' responses."""
    return in_place_of_rlc(np.polymul(first, second), second + weight * first)


def first_order(hertz, numerator=(1,)):
    return in_place_of_rlc([1 / (2 * np.pi * hertz), 1], numerator)


def compare(name, changes):
    """What `tune` finds, and the true (resonance, Q, beta)."""
    bench = load_bench(name, {"simulation.noise_gain": NOISE_GAIN} | changes)
    true = bench.circuit.dynamics(bench.network.source_resistance)
    return tune(bench), (true.omega / 2 / math.pi, true.omega / true.delta, true.beta / true.alpha)


@pytest.fixture(autouse=True)
def other_circuits(tmp_path, monkeypatch):
    filters.install(tmp_path, monkeypatch)


@pytest.fixture(autouse=True)
def seeded_tags(monkeypatch):
    """Tags are random, and the simulated noise follows the waveform that holds them."""
    monkeypatch.setattr("secrets.randbits", random.Random(0).getrandbits)


@pytest.fixture(autouse=True)
def fewer_calls_to_the_card(monkeypatch):
    """The emulator keeps no real time, so a long record need not be read in short pieces."""
    monkeypatch.setattr("innocap_drivers.ni_daqmx.rig._PIECE", 100.0)
    monkeypatch.setattr(nidaqmx_pb2_grpc, "NiDAQmxStub", cache(nidaqmx_pb2_grpc.NiDAQmxStub))


@pytest.fixture
def short_scan(monkeypatch):
    """Tones down to 1 Hz take most of the time, and tell nothing of a circuit in the kilohertz."""
    monkeypatch.setattr("innocap.acquisition.tune._SLOWER_SCAN", 2)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("sim-rlc", {"simulation.digitiser": "DS1054Z", "simulation.hum": 0.05}),
        ("sim-rlc-ni", {}),
        ("sim-duffing-direct", {}),
        ("sim-duffing-direct", duffing(2200, 4, -3)),
        ("sim-duffing-direct", duffing(40e3, 200, 0.05)),
        ("sim-duffing-ni", duffing(12, 8, 2)),
    ],
)
def test_it_finds_the_true_circuit_and_noise_gain(name, changes):
    found, (resonance, quality, beta) = compare(name, changes)
    assert found.resonance == pytest.approx(resonance, rel=5e-4)
    assert found.quality == pytest.approx(quality, rel=0.01)
    assert found.beta == pytest.approx(beta, rel=0.02)
    assert found.noise_gain == pytest.approx(NOISE_GAIN, rel=5e-3)
    if beta:
        weakest, *_, strongest = found.levels
        expected = 1.5 * beta * (strongest.response**2 - weakest.response**2) * resonance
        assert strongest.resonance - weakest.resonance == pytest.approx(expected, rel=0.35)


@settings(max_examples=10)
@given(st.floats(2, 4.7), st.floats(0, 2.5), st.integers(0, 2))
def test_a_resonance_is_found_across_any_element(decade, sharpness, order):
    omega, quality = 2 * np.pi * 10**decade, 10**sharpness
    frequencies = np.geomspace(10, 1e5, 500)
    numerator = [omega ** (2 - order)] + [0] * order
    _, response = signal.freqs(numerator, [1, omega / quality, omega**2], 2 * np.pi * frequencies)
    rng = np.random.default_rng(0)
    source, cube, noise = np.exp(2j * np.pi * rng.random((3, 500)))
    found = search(
        Spectra(frequencies, source, response * source + 1e-4 * noise, cube, 1e-4 * noise[::-1])
    )
    assert found.frequency == pytest.approx(10**decade, rel=1e-3)
    assert found.quality == pytest.approx(quality, rel=0.02)
    assert found.beta == 0


@pytest.mark.parametrize(
    ("changes", "band", "ring_down"),
    [
        (two_modes(mode(3e3, 10), mode(7e3, 10)), (2180, 7960), 10 / (np.pi * 3e3)),
        (two_modes(mode(5e3, 20), mode(5.5e3, 20), -1), (4690, 5800), 20 / (np.pi * 5e3)),
        (first_order(1e3) | {"simulation.hum": 0.02}, (0, 3e3), 1 / (2 * np.pi * 1e3)),
        (first_order(1e3, [30]), (0, 3e3), 1 / (2 * np.pi * 1e3)),
        (first_order(5), (0, 15), 1 / (2 * np.pi * 5)),
        ({"circuit.resistance": 5e3}, (0, 950), 5050 * 100e-9),
    ],
)
def test_what_is_not_one_resonance_is_measured_and_gets_no_beta(changes, band, ring_down, request):
    if band[1] > 100 and "simulation.hum" not in changes:
        request.getfixturevalue("short_scan")
    found = tune(load_bench("sim-rlc-direct", changes))
    assert (found.resonance, found.quality, found.beta) == (None, None, None)
    assert found.band == pytest.approx(band, rel=0.1, abs=2)
    assert found.ring_down == pytest.approx(ring_down, rel=0.2)


def test_a_faint_second_mode_is_not_taken_for_a_cubic_term():
    found = tune(load_bench("sim-rlc-direct", two_modes(mode(3e3, 10), mode(7e3, 10), 0.1)))
    assert (found.resonance, found.beta) == (pytest.approx(3e3, rel=1e-3), 0)


def test_a_readout_that_shows_only_hum_is_an_error_and_not_a_number():
    dead = first_order(1e3, [1e-12]) | {"simulation.hum": 0.5, "digitiser.rate": 200e3}
    with pytest.raises(InstrumentError, match="no response"):
        tune(load_bench("sim-rlc-direct", dead))


@pytest.mark.parametrize(
    ("limit", "volts"), [({"voltage": 0.03}, 0.03), ({"current": 2e-3}, 2e-3 / 12.75e-3)]
)
def test_it_keeps_to_the_limits(limit, volts, monkeypatch):
    peaks, play = [], DirectRig.play

    def watched(rig, wave):
        peaks.append(np.abs(wave.sum(0)).max())
        return play(rig, wave)

    monkeypatch.setattr(DirectRig, "play", watched)
    found = tune(load_bench("sim-rlc-direct", {"limits": limit}))
    assert found.quality == pytest.approx(3.162, rel=0.01)
    assert 0.99 * volts < max(peaks) <= volts


@given(st.lists(st.floats(0.05, 0.99), min_size=1, max_size=6))
def test_the_proposed_trials_give_nearly_the_least_scatter_in_a_given_time(gamma):
    g = np.array(gamma)

    def scatter(k):
        return math.sqrt(np.sum((1 - g) ** 2 * (1 + (k - 1) * g) ** 2) / (k - 1))

    assert scatter(best_trials(g)) < 1.07 * min(map(scatter, range(2, 100)))


def test_a_direction_that_holds_only_noise_asks_for_many_trials():
    """I has a gamma of 0.88 here and Q has none, so 10 trials are best, and 7 to 16 nearly so."""
    assert 7 <= tune(load_bench("sim-rlc-direct")).protocol["trials"] <= 16


def test_a_noise_output_that_is_not_wired_is_an_error():
    with pytest.raises(InstrumentError, match="output 2 does not reach"):
        tune(load_bench("sim-duffing-direct", {"simulation.noise_gain": 1e-6}))


def paste(path, block):
    """Put each line of a block under its table in a file, in place of any with its key."""
    table, text = "", path.read_text()
    for line in block.strip().splitlines():
        if line.startswith("["):
            table = line
            continue
        start = text.index("\n", text.index(f"\n{table}") + 1) if table else 0
        end = (text + "\n[").index("\n[", start)
        key = re.match(r"(?:# no )?(\w+)", line)[1]
        others = re.sub(rf"\n{key} =.*", "", text[start:end])
        text = f"{text[:start]}{others}\n{line}{text[end:]}"
    path.write_text(text)


def command(*words):
    ran = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert ran.exit_code == 0, ran.output
    return ran.stdout


def from_init_to_a_run(folder, options, circuit, *shorter):
    """What `tune` printed, and the point that its proposals then measured."""
    command("init", folder, *options)
    bench, protocol = folder / "bench.toml", folder / "protocol.toml"
    if circuit:
        keys = "".join(f"{k} = {json.dumps(v)}\n" for k, v in circuit.items() if v is not None)
        bench.write_text(
            re.sub(r"(?s)\n\[circuit].*?\n\n", f"\n[circuit]\n{keys}\n", bench.read_text())
        )
    printed, for_protocol, for_bench = re.split("# For the .*", command("tune", bench))
    paste(protocol, for_protocol)
    paste(bench, for_bench)
    command("run", protocol, "--bench", bench, "--dry-run")
    command("run", protocol, "--bench", bench, "--out", folder / "run", *shorter)
    return printed, open_run(folder / "run").points[0]


DUFFING = {"kind": "duffing", "resonance": 10e3, "quality": 10}
RLC = {"kind": "rlc", "inductance": 10e-3, "capacitance": 100e-9}


@pytest.mark.parametrize(
    ("options", "circuit", "resonates"),
    [
        ([], None, True),
        (["--ni"], DUFFING | {"quality": 1, "beta": -3}, True),
        ([], DUFFING | {"resonance": 400, "beta": 0.5}, True),
        (["--ni"], two_modes(mode(3e3, 3), mode(7e3, 3))["circuit"], False),
        (["--ni"], RLC | {"resistance": 1e3}, False),
        ([], first_order(2e3)["circuit"], False),
    ],
    ids=["rlc", "softening", "slow", "two modes", "overdamped", "low-pass"],
)
@pytest.mark.usefixtures("short_scan")
def test_proposals_pasted_into_the_files_from_init_run(options, circuit, resonates, tmp_path):
    shorter = ["--set", "symbols=200", "--set", "inputs=1", "--set", "trials=2"]
    printed, point = from_init_to_a_run(tmp_path / "lab", options, circuit, *shorter)
    assert ("One resonance does not fit" not in printed) == resonates
    trials = [point.records[row] for row in point.rows("trial")]
    assert len(trials) == 2
    assert all(record.take == 0 and 0.15 < record.peak[1] < 0.9 for record in trials)


def test_init_writes_both_files_or_neither(tmp_path, monkeypatch):
    def full_disk(path, data):
        with path.open("wb") as file:
            file.write(data[:10])
        if path.name == "protocol.toml":
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(Path, "write_bytes", full_disk)
        assert CliRunner().invoke(app, ["init", str(tmp_path / "lab")]).exit_code != 0
    assert not list(tmp_path.rglob("*.toml"))
    command("init", tmp_path / "lab")
