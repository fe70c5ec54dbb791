"""The volts and amperes that reach the circuit, against the bench file's limits."""

import itertools
import os
import re
import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from innocap import InnocapError
from innocap.acquisition.awake import awake
from innocap.acquisition.check import check
from innocap.acquisition.measurement import rehearse
from innocap.acquisition.operator import Operator
from innocap.acquisition.playback import Player
from innocap.acquisition.safety import Peaks, check_peaks, safe_volts
from innocap.api import load
from innocap.bench import connect, load_bench, served
from innocap.signals.sync import Frame
from innocap_drivers.generator import full_scale
from innocap_sim.direct import DirectRig
from tests.runs import Listener, addresses, measured, trials_of

TINY = {"symbols": 50, "inputs": 1, "trials": 2, "controls": False, "digitiser.range": 5}
BINARY = {"drive.law": "binary", "drive.amplitude": 1, "noise.density": 0}
AMPLIFIED = {"network.drive_gain": 100, "network.noise_gain": 100, "noise.density": 0}


@pytest.mark.parametrize(
    ("overrides", "needed"),
    [
        ({"simulation.noise_gain": 2, "network.measured_noise_gain": 2}, 1.618),
        ({"network.measured_noise_gain": 0.5}, 0.859),
        ({"drive.amplitude": 0.50001, "noise.density": 0}, 0.5005),
        (AMPLIFIED | {"drive.amplitude": 0.02}, 0.1),
    ],
    ids=["stronger noise path", "weaker noise path", "rounded amplitude", "end samples"],
)
def test_a_run_is_refused_or_stays_within_its_voltage(tmp_path, source_peaks, overrides, needed):
    def run(limit):
        measured(tmp_path, bench="sim-rlc", overrides=TINY | overrides | {"limits.voltage": limit})

    with pytest.raises(InnocapError, match=r"limits\.voltage is"):
        run(0.9995 * needed)
    assert not any(source_peaks)
    run(needed)
    assert 0 < max(source_peaks) <= needed * (1 + 1e-6)


@given(st.floats(0.01, 9), st.floats(0.2, 2), st.floats(0.2, 2), st.floats(0.1, 5))
def test_the_volts_offered_to_check_and_tune_pass_the_limits(voltage, drive, noise, measured_gain):
    gains = {"drive_gain": drive, "noise_gain": noise, "measured_noise_gain": measured_gain}
    bench = load_bench("sim-rlc", {"limits.voltage": voltage, "network": gains})
    limits = replace(DirectRig.limits, reach=full_scale)
    volts = safe_volts(bench, limits)
    for peaks in (Peaks(volts), Peaks(volts / 2, volts / 2)):
        assert check_peaks(bench, limits, peaks).voltage <= voltage


def test_check_stays_within_a_low_limit(source_peaks):
    assert not check(load_bench("sim-rlc", {"limits.voltage": 0.05})).failures
    assert max(source_peaks) <= 0.05


@pytest.mark.parametrize("resistance", [5, 50, 1000])
def test_the_forecast_bounds_the_current_and_readout_that_a_binary_drive_reaches(take, resistance):
    """A symbol is half a cycle of the resonance, so alternating symbols are the worst case."""
    overrides = BINARY | {"circuit.resistance": resistance, "network.load_resistance": 1e6}
    forecast = rehearse(*load("rlc-quick", "sim-rlc-direct", overrides))
    (point,) = take(overrides | TINY | {"symbols": 3000, "digitiser.range": 10}).points
    row = point.rows("trial")[0]
    volts = np.polynomial.polynomial.polyval(point.codes(row)[1], point.records[row].scaling[1])
    amperes = 100e-9 * np.abs(np.diff(volts)).max() * point.sampling.rate
    noise = 5e-5  # Of the digitiser, as the difference turns it into amperes.
    assert 0.85 * forecast.peak_current < amperes <= forecast.peak_current + noise
    assert 0.85 * forecast.peak_readout < np.abs(volts).max() <= 1.01 * forecast.peak_readout


def test_every_point_of_a_sweep_is_held_to_the_current_limit(take, tmp_path):
    overrides = BINARY | TINY | {"limits.current": "15 mA"}
    with pytest.raises(InnocapError, match=r"can draw 23\.\d+ mA, but limits\.current is 15 mA"):
        take(overrides | {"sweep.circuit.resistance": [50, 5]})
    assert not list(tmp_path.iterdir())
    assert take(overrides).committed == 2


@pytest.mark.parametrize(
    ("sweep", "ohms"), [({}, 100), ({"sweep.circuit.resistance": [50, 5]}, 55)]
)
def test_a_circuit_that_is_not_described_may_draw_a_full_swing(sweep, ohms):
    with served(load_bench("sim-rlc")) as emulation:
        protocol, bench = load("rlc-quick", "sim-rlc", BINARY | sweep | addresses(emulation.bench))
        forecast = rehearse(
            protocol, bench.model_copy(update={"circuit": None, "simulation": None})
        )
    assert forecast.peak_current == pytest.approx(2 / ohms)
    assert "unknown without a [circuit]" in str(forecast)


def test_a_card_without_a_buffer_is_held_to_its_own_current():
    with pytest.raises(InnocapError, match="the outputs supply 5 mA at most"):
        rehearse(*load("rlc-quick", "sim-rlc-ni", {"network.buffered": False}))


@pytest.mark.parametrize("drive, noise", [(0.11, 0), (-0.11, 0), (0, 0.21), (np.nan, 0)])
def test_a_waveform_past_its_checked_peaks_never_reaches_the_rig(source_peaks, drive, noise):
    bench = load_bench("sim-rlc-direct")
    with connect(bench) as connection:
        player = Player(bench, connection.rig, Frame(10, 100), 1e5, Peaks(0.1, 0.2))
        player.configure(player.first_ranges())
        with pytest.raises(InnocapError, match=r"past the .* that was checked"):
            player.play([(np.full(100, drive), np.full(100, noise))])
    assert not source_peaks


def test_outputs_are_off_before_a_knob_is_turned(take, monkeypatch):
    """With a rig that leaves its outputs on after a playback, as a stranger's may."""
    live, seen, play = [False], [], DirectRig.play

    def playing(rig, volts):
        live[0] = True
        return play(rig, volts)

    class Turner(Operator):
        def turn_knob(self, key, value):
            seen.append((value, live[0]))

    monkeypatch.setattr(DirectRig, "play", playing)
    monkeypatch.setattr(DirectRig, "make_safe", lambda rig: live.__setitem__(0, False))
    monkeypatch.setattr("innocap.bench.connection.Connection.knob", lambda *_: None)
    run = take(TINY | {"sweep.circuit.resistance": [50, 60]}, operator=Turner())
    assert seen == [(50, False), (60, False)]
    assert run.points[1].settings["knobs"] == {"circuit.resistance": 60}


@pytest.mark.parametrize("factor", [0.5, 0.94, 1.06, -1])
def test_a_passing_change_of_gain_is_taken_again(take, one_by_one, monkeypatch, factor):
    (clean,) = take(name="clean").points
    play, count = DirectRig.play, itertools.count()
    monkeypatch.setattr(
        DirectRig, "play", lambda rig, volts: play(rig, volts * (factor if next(count) == 6 else 1))
    )
    listener = Listener()
    (point,) = take(operator=listener).points
    named = re.search(r"gain is (\S+) times", listener.notes[0])
    assert float(named[1]) == pytest.approx(factor, rel=0.01)
    np.testing.assert_allclose(trials_of(point), trials_of(clean), atol=5e-3)


def test_a_lasting_rise_in_gain_ends_the_run_soon(take, one_by_one, monkeypatch):
    play, count = DirectRig.play, itertools.count()
    monkeypatch.setattr(
        DirectRig, "play", lambda rig, volts: play(rig, volts * (2 if next(count) >= 6 else 1))
    )
    with pytest.raises(InnocapError, match=r"reference channel's gain is (2|1\.99)"):
        take()
    assert next(count) <= 6 + 4


def test_a_noisy_reference_is_no_change_of_gain(take, one_by_one):
    (point,) = take({"simulation.floor": 0.12, "trials": 30}).points
    assert not point.rows("rejected")


@pytest.mark.parametrize("ohms", [1, 50])
def test_nor_is_a_circuit_that_loads_the_marks_at_equal_rates(take, one_by_one, ohms):
    slow = {"drive.symbol_time": 1e-3, "noise.rate": 30e3, "symbols": 30, "trials": 20}
    rates = {"generator.rate": 30e3, "digitiser.rate": 30e3, "circuit.resistance": ohms}
    (point,) = take(slow | rates).points
    assert not point.rows("rejected")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows is asked through its own interface")
def test_the_system_is_kept_awake_for_as_long_as_a_run_lasts(take, tmp_path, monkeypatch):
    log = tmp_path / "log"
    for name in ("systemd-inhibit", "caffeinate"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" >{log}; cat; echo released >>{log}\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    class Watcher(Operator):
        def progress(self, done, planned):
            with suppress(FileNotFoundError):
                assert "released" not in log.read_text()

    take(TINY, operator=Watcher())
    asked, released = log.read_text().splitlines()
    assert asked.startswith(("--what=sleep", "-i")) and released == "released"


@pytest.mark.skipif(sys.platform != "win32", reason="asks Windows")
def test_windows_is_kept_awake():
    import ctypes

    def state():
        set_state = ctypes.windll.kernel32.SetThreadExecutionState
        set_state(ctypes.c_uint32(before := set_state(ctypes.c_uint32(0x80000000))))
        return before & 1

    with awake():
        assert state() == 1
    assert state() == 0
