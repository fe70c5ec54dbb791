"""Knobs that set themselves, judged by what the emulated instruments saw."""

import signal

import numpy as np
import pytest

import innocap
from innocap import config
from innocap.acquisition.measurement import rehearse
from innocap.api import load
from innocap.bench import connect, load_bench, served
from innocap.bench.claims import claimed, instrument_key
from innocap.errors import InputError, InstrumentError
from tests.runs import Listener, addresses, measured

SMALL = {"symbols": 100, "inputs": 1, "trials": 2, "controls": False, "timeout": 1}
VOLTS = {"unit": "V", "bounds": [0, "5 V"], "safe": 0.25}
SUPPLY = VOLTS | {"command": "VOLT {}", "query": "MEAS:VOLT?", "setup": ["OUTP ON"]}
SWEEP = {"sweep.circuit.bias": ["500 mV", 2]}
RECORDER = """
from pathlib import Path
log = Path(__file__).with_suffix(".log")
log.write_text("0\\n")
def level(value=None):
    if value is None:
        return log.read_text().split()[-1]
    log.write_text(f"{log.read_text()}{value}\\n")
"""


@pytest.fixture
def real(tmp_path):
    """A bench with no [circuit] or [simulation], aimed at emulators; and its supply."""
    with served(load_bench("sim-rlc", {"knobs.bias": SUPPLY})) as emulation:
        keys = config.flatten(emulation.bench.model_dump(exclude_unset=True))
        unreal = {key: None for key in keys if key.startswith(("circuit.", "simulation."))}
        bench = emulation.bench.changed(unreal | addresses(emulation.bench))
        assert not bench.circuit and not bench.simulation
        yield bench, emulation.supplies["bias"]


def test_a_sweep_ramps_reads_back_and_ends_safe(real, tmp_path):
    bench, supply = real
    changes = SMALL | SWEEP | {"knobs.bias.rate": "10 V/s"}
    results = innocap.analyze(measured(tmp_path / "run", bench=bench, overrides=changes))
    times, volts = np.array(supply.history).T
    assert (volts.max(), volts[-1]) == (2, 0.25)
    assert np.abs(np.diff(volts)).max() <= 0.5 + 1e-9
    assert times[-1] - times[volts == 2][-1] >= 0.175 - 0.02
    assert [point.knobs for point in results.points] == [
        {"circuit.bias": 0.5002},
        {"circuit.bias": 2.0002},
    ]
    assert "2.0002 V" in str(results)
    assert list(results.to_xarray()["circuit.bias_read"]) == [0.5002, 2.0002]


def test_an_interrupted_run_ends_safe_and_resumes(real, tmp_path):
    bench, supply = real
    options = {"bench": bench, "overrides": SMALL | SWEEP}
    with pytest.raises(KeyboardInterrupt):
        measured(tmp_path / "run", operator=Listener(patience=2), **options)
    assert [volts for _, volts in supply.history[-2:]] == [0.5, 0.25]
    options["overrides"] |= {"knobs.bias.bounds": [0, 3]}
    assert measured(tmp_path / "run", resume=True, **options).committed == 4


def test_a_signal_and_a_rig_that_cannot_be_made_safe_still_end_safe(real, monkeypatch):
    bench, supply = real
    bench = bench.changed({"circuit.bias": "3 V", "timeout": 0.3})
    with pytest.raises(InstrumentError, match="by hand"), connect(bench) as connection:
        assert supply.volts == 3
        monkeypatch.setattr(connection.rig.generator.link, "_exchange", None)
        signal.raise_signal(signal.SIGTERM)
    assert supply.volts == 0.25


def test_refusals_and_dry_runs_touch_nothing(real, tmp_path):
    bench, supply = real
    slow = {"knobs.bias.rate": "100 mV/s", "knobs.bias.settle": 2}
    quick, ramped = (rehearse(*load("rlc-quick", bench, SMALL | SWEEP | how)) for how in ({}, slow))
    assert ramped.seconds - quick.seconds == pytest.approx(2 * 1.75 / 0.1 + 3 * 2)
    with pytest.raises(InputError, match="6 V is outside the knob's bounds, 0 V to 5 V"):
        measured(tmp_path / "run", bench=bench, overrides={"sweep.circuit.bias": [1, 6]})
    address = bench.knobs["bias"].address
    with claimed(address, instrument_key(address)), pytest.raises(InstrumentError, match="in use"):
        measured(tmp_path / "run", bench=bench, overrides=SMALL)
    with pytest.raises(InputError, match="which a run resets"):
        rehearse(*load("rlc-quick", bench, {"knobs.bias.address": bench.generator.address}))
    assert not supply.history
    supply.handle(b"VOLT 9;OUTP ON")
    with pytest.raises(InstrumentError, match="cannot be ramped"):
        measured(tmp_path / "run", bench=bench, overrides=SMALL | {"knobs.bias.rate": 1})
    assert supply.volts == 9


def test_a_supply_that_does_not_follow_stops_the_run(real, tmp_path):
    changes = SMALL | SWEEP | {"knobs.bias.setup": [], "knobs.bias.safe": 0}
    with pytest.raises(InstrumentError, match=r"set to 0\.5 V and reads 0\.0002 V"):
        measured(tmp_path / "run", bench=real[0], overrides=changes)
    assert real[1].get("volts") == 0


def test_a_spare_output_of_the_card(tmp_path):
    changes = SMALL | {"knobs.bias": VOLTS | {"output": 3}, "timeout": 20}
    with served(load("rlc-quick", "sim-rlc-ni", changes)[1]) as emulator:
        run = measured(tmp_path / "run", bench=emulator.bench, overrides=changes | SWEEP)
        assert emulator.device.levels == pytest.approx([0, 0, 0, 0.25], abs=1e-3)
    read = [point.settings["knobs"]["circuit.bias"] for point in run.points]
    assert read == pytest.approx([0.5, 2], abs=1e-3)


def test_a_function_is_run_only_to_measure(tmp_path):
    (tmp_path / "mine.py").write_text(RECORDER)
    shipped = config.locate("sim-rlc-direct", "bench", "innocap.benches").read_text()
    table = '[knobs.resistance]\nunit="ohm"\nbounds=[10, 500]\nsafe=500\nfunction="mine.py:level"'
    (bench := tmp_path / "bench.toml").write_text(f"{shipped}\n{table}")
    changes, log = SMALL | {"sweep.circuit.resistance": [60, "0.2 kohm"]}, tmp_path / "mine.log"
    rehearse(*load("rlc-quick", bench, changes))
    assert not log.exists()
    measured(tmp_path / "run", bench=bench, overrides=changes)
    assert [float(text) for text in log.read_text().split()] == [0, 500, 500, 60, 200, 500]
    with connect(load_bench(bench)):
        assert log.read_text().split()[5:] == ["500.0", "500.0", "500.0", "50.0"]
    log.unlink()
    results = innocap.analyze(tmp_path / "run")
    assert "200 ohm" in results.write_report(tmp_path / "page.html").read_text("utf-8")
    assert results.points[0].theory_c_ip != results.points[1].theory_c_ip
    assert not log.exists()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (VOLTS, "exactly one of"),
        (SUPPLY | {"command": "VOLT 1"}, "with one {}"),
        (SUPPLY | {"command": "VOLT {}\n*RST"}, "one line"),
        (SUPPLY | {"safe": 6}, "outside the knob's bounds"),
        (SUPPLY | {"value": -1}, "outside the knob's bounds"),
        (SUPPLY | {"safe": "1 A"}, "not in V"),
        (SUPPLY | {"bounds": [5, 0]}, "least value"),
        (SUPPLY | {"address": "GPIB::5"}, "real instrument"),
        (VOLTS | {"output": 0}, "spare"),
    ],
)
def test_bad_tables_are_explained(table, message):
    with pytest.raises(InputError, match=message):
        load_bench("sim-rlc-ni", {"knobs.bias": table})
