"""Several independent drives, each on its own input of the circuit."""

from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import innocap
from innocap.acquisition.check import check
from innocap.acquisition.measurement import rehearse
from innocap.acquisition.tune import tune
from innocap.api import load
from innocap.bench import load_bench
from innocap.cli import app
from innocap.errors import InputError, StoreError
from innocap.theory import linear_model
from innocap_sim.table import Table
from tests.runs import Listener, measured, trials_of

LADDER = """An RC ladder, driven from both ends
R0 a n1 150
C1 n1 0 220n
R1 n1 n2 200
C2 n2 0 220n
R2 n2 n3 200
C3 n3 0 220n
R3 n3 n4 200
C4 n4 0 220n
R4 n4 b 150
.end
"""
MIXER = """
STATES = {"first": 0.0, "second": 0.0}
INPUTS = ["a", "b"]
OUTPUTS = ["first", "second", "product"]


def derivative(x, s):
    return 1e5 * (s[0] - x[0]), 1e5 * (s[1] - x[1])


def readout(x):
    return x[0], x[1], x[0] * x[1]
"""
TWO = {"generator.drive": [1, 2], "generator.noise": None}
SMALL = {"symbols": 200, "generator.rate": 600e3, "digitiser.rate": 250e3}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sources(monkeypatch):
    """The (drives, samples) volts of each playback, at the circuit's sources."""
    played, summed = [], Table._summed

    def watched(table, outputs):
        played.append(summed(table, outputs))
        return played[-1]

    monkeypatch.setattr(Table, "_summed", watched)
    return played


def netlist(text=LADDER, outputs="n1,n4"):
    Path("mine.cir").write_text(text)
    circuit = {"kind": "netlist", "file": "mine.cir", "inputs": "a,b", "outputs": outputs}
    return TWO | {"circuit": circuit, "digitiser.readout": [2, 3]}


def ladder_c_ip(rows, taps, floor):
    """From the ladder's nodal equations: 200 ohm on each side of every 220 nF."""
    a = (np.eye(4, k=1) + np.eye(4, k=-1) - 2 * np.eye(4)) / (200 * 220e-9)
    b = np.eye(4)[:, [0, 3]] / (200 * 220e-9)
    settings = {"symbol_time": 1e-4, "drive_rms": 0.1 / 3**0.5, "density": 4e-4, "taps": taps}
    model = linear_model(
        a, b, np.eye(4)[rows], b_noise=b[:, 0], noise_per_symbol=20, floor=floor, **settings
    )
    return model.c_ip(1)


NI = {"generator.drive": [0, 1], "generator.rate": 200e3, "digitiser.readout": [1, 2, 3, 4]}


@pytest.mark.parametrize(
    ("bench", "rows", "keys"),
    [
        ("sim-rlc-ni", [0, 1, 2, 3], NI),
        ("sim-rlc-ni", [0, 1, 2, 3], NI | {"generator.drive": [3, 0], "generator.noise": 1}),
        ("sim-rlc", [0, 3], {}),
    ],
)
def test_a_two_input_netlist_meets_its_closed_form(bench, rows, keys):
    keys = netlist(outputs=[f"n{row + 1}" for row in rows]) | keys | {"taps": 1}
    results = innocap.run("rlc-quick", bench, out="run", overrides=keys)
    (point,) = results.points
    assert point.theory_c_ip == pytest.approx(ladder_c_ip(rows, 1, point.floor), abs=1e-3)
    assert point.c_ip == pytest.approx(point.theory_c_ip, abs=0.04)
    assert point.tasks.by_degree[1] == pytest.approx(point.c_ip, abs=0.06)
    assert not point.findings
    assert not innocap.open_run("run").points[0].rows("rejected")


def test_a_mixer_has_its_capacity_in_the_cross_term():
    Path("mixer.py").write_text(MIXER)
    keys = TWO | SMALL | {"circuit": {"kind": "python", "file": "mixer.py"}, "symbols": 1000}
    keys |= {"digitiser.readout": [2, 3, 4], "taps": 1, "drive.amplitude": 1, "noise.density": 1e-5}
    (point,) = innocap.run("rlc-quick", "sim-rlc-direct", out="run", overrides=keys).points
    table = point.tasks.table
    large = table[table.capacity > 0.05].set_index("task").capacity.to_dict()
    assert large == pytest.approx({"u0[t]": 1, "u1[t]": 1, "u0[t] u1[t]": 1}, abs=0.05)
    assert CliRunner().invoke(app, ["report", "run", "--out", "page.html"]).exit_code == 0
    assert "Each of its 2 inputs had a drive" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize("noise", [None, 3])
def test_each_source_has_its_symbols_and_the_offset_and_only_the_first_has_noise(sources, noise):
    keys = netlist() | SMALL | {"generator.noise": noise, "drive.offset": 0.5, "controls": False}
    keys |= {"network.drive_gain": 0.5, "network.noise_gain": 0.25, "inputs": 1, "trials": 1}
    (point,) = measured(Path("run"), overrides=keys).points
    u, hold = point.symbols(0), point.sampling.samples_per_symbol
    assert u.shape == (200, 2) and abs(np.corrcoef(u.T)[0, 1]) < 0.25
    first, second = sources[-1][:, sources[-1][1] != 0][:, 30 * hold :]
    np.testing.assert_allclose(second, 0.5 + 0.1 * u[:, 1].repeat(hold), atol=1e-6)
    added = first - 0.5 - 0.1 * u[:, 0].repeat(hold)
    assert added.std() == pytest.approx(4e-4 * (200e3 / 2) ** 0.5, rel=0.05)


@pytest.mark.parametrize("chance", [0, 0.5])
def test_a_drive_that_reaches_the_reference_through_the_circuit_is_no_slip(chance):
    keys = netlist("Tank\nL1 a n1 1m\nC1 n1 0 200n\nR1 n1 n4 10\nL2 n4 b 1m\n")
    keys |= {"drive.carrier": 10e3, "symbols": 600, "washout": 60}
    keys |= {"simulation.lost_sample": chance}
    (point,) = measured(Path("run"), bench="sim-rlc", overrides=keys).points
    assert bool(point.rows("rejected")) == bool(chance)


def test_a_resumed_run_goes_on_with_the_same_symbols():
    keys = netlist() | SMALL | {"interleave": True}
    whole = measured(Path("whole"), overrides=keys).points[0]
    with pytest.raises(KeyboardInterrupt):
        measured(Path("run"), overrides=keys, operator=Listener(patience=2))
    assert innocap.open_run("run").committed < 8
    with pytest.raises(StoreError, match=r"generator.drive was \[1, 2\]"):
        measured(Path("run"), overrides=keys | {"generator.drive": [2, 1]}, resume=True)
    resumed = measured(Path("run"), overrides=keys, resume=True).points[0]
    np.testing.assert_array_equal(resumed.symbols(1), whole.symbols(1))
    np.testing.assert_allclose(trials_of(resumed), trials_of(whole), atol=0.01)


@pytest.mark.parametrize("name", ["u.csv", "u.npy"])
def test_a_file_has_a_column_for_each_drive(name):
    u = np.random.default_rng(0).uniform(-1, 1, (400, 2)) * [1, 3]
    np.savetxt("u.csv", u, delimiter=",")
    np.save("u.npy", u)
    keys = netlist() | SMALL | {"drive.file": name}
    (point,) = measured(Path("run"), overrides=keys).points
    np.testing.assert_allclose(point.symbols(1), u[200:])
    for changes, cause in [
        ({"drive.amplitude": 4}, "limits.voltage is 9 V"),
        ({"generator.drive": 1}, r"for each drive \(1 in all\)"),
    ]:
        with pytest.raises(InputError, match=cause):
            rehearse(*load("rlc-quick", "sim-rlc-direct", keys | changes))


@pytest.mark.parametrize(
    ("parts", "amperes"),
    [
        # Opposite steps of 2 V on both ends of a capacitor, through both sources' resistances.
        ("C1 a b 1u\nR1 b 0 1Meg", 4 / 100),
        # Only the second input draws much.
        ("R1 a 0 1Meg\nC1 b 0 1u", 2 / 50),
        # With no matrices, the bound for any passive load.
        ("R1 a b 1", 2 * 2 / 150),
    ],
)
def test_the_current_limit_holds_at_every_input(parts, amperes):
    keys = netlist(f"Load\n{parts}\n", "a,b") | {"drive.amplitude": 1, "noise.density": 0}
    keys |= {"network.load_resistance": 100}
    forecast = rehearse(*load("rlc-quick", "sim-rlc-direct", keys))
    assert forecast.peak_current == pytest.approx(amperes, rel=0.01)
    with pytest.raises(InputError, match=r"limits\.current"):
        rehearse(*load("rlc-quick", "sim-rlc-direct", keys | {"limits.current": 0.9 * amperes}))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"simulation.generator": "SDG2042X"}, "keep its outputs in step"),
        ({"generator.drive": [1, 2, 3]}, r"names 3 outputs, and the circuit has 2 input\(s\)"),
        ({"generator.drive": [1, 1]}, "all different"),
        ({"generator.drive": []}, "an output for each drive"),
        ({"generator.noise": 2}, "generator.noise is the drive's output"),
    ],
)
def test_what_cannot_play_several_drives_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        measured(Path("run"), bench="sim-rlc", overrides=netlist() | keys)
    assert not Path("run").exists()


@pytest.mark.parametrize("command", [check, tune])
def test_check_and_tune_take_one_drive_at_a_time(command):
    with pytest.raises(InputError, match=r"'generator\.drive': 1"):
        command(load_bench("sim-rlc", netlist()))


def test_a_list_of_one_drive_is_that_drive():
    assert load_bench("sim-rlc", {"generator.drive": [1]}) == load_bench("sim-rlc")


def test_init_gives_each_input_a_drive():
    netlist()
    words = ["init", "--ni", "--netlist", "mine.cir", "--inputs", "a,b", "--outputs", "n1"]
    assert "check bench.toml --set generator.drive=0" in CliRunner().invoke(app, words).output
    assert load_bench("bench.toml").outputs == [0, 1]
