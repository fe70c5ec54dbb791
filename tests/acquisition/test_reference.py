"""Runs on benches that drop samples, load the reference or lock their clocks."""

import numpy as np
import pytest

from innocap.api import load
from tests.chain import closed_form
from tests.runs import measured, split_at, trials_of

QUIET = {"noise.temperature": 0.001, "symbols": 600, "digitiser.rate": 1e6}
NAMED = {"lost_sample": "slip", "doubled_sample": "slip", "gap": "gap", "gain_step": "gain"}


@pytest.mark.parametrize("side", ["digitiser", "generator"])
@pytest.mark.parametrize("fault", NAMED)
def test_a_trial_that_an_instrument_spoils_in_silence_is_taken_again(take, one_by_one, fault, side):
    (clean,) = take(QUIET, "clean").points
    (point,) = take(QUIET | {f"simulation.{fault}": 0.4, "simulation.faulty_side": side}).points
    assert any(NAMED[fault] in point.records[row].note for row in point.rows("rejected"))
    assert (trials_of(point) - trials_of(clean)).std(axis=(2, 3)).max() < 1e-4


@pytest.mark.parametrize(("symbols", "temperature"), [(16, 1), (100, 1), (100, 0)])
def test_short_trials_on_a_flawless_bench_are_never_taken_again(take, symbols, temperature):
    many = {"inputs": 24, "trials": 2, "interleave": True, "digitiser.rate": 1e6}
    (point,) = take(many | {"symbols": symbols, "noise.temperature": temperature}).points
    assert not point.rows("rejected")


def test_a_multiplexed_card_that_loses_a_sample_takes_the_trial_again(tmp_path, one_by_one):
    card = {"symbols": 200, "generator.rate": 400e3, "noise.temperature": 0.001}
    clean, faulty = (
        measured(tmp_path / str(chance), "rlc-quick", "sim-rlc-ni", card | lost).points[0]
        for chance in (0, 0.4)
        for lost in [{"simulation.lost_sample": chance}]
    )
    assert faulty.rows("rejected")
    assert not clean.rows("rejected")
    np.testing.assert_allclose(trials_of(faulty), trials_of(clean), atol=2e-3)


@pytest.mark.parametrize("rate", [125e3, 400e3])
def test_a_nonlinear_circuit_that_loads_the_reference_causes_no_retake(take, rate):
    heavy = {"circuit.input_resistance": 50, "limits.current": 1, "digitiser.rate": rate}
    sweep = {"sweep.circuit.beta": [0.5, 50], "sweep.noise.temperature": [0, 1], "trials": 2}
    run = take(heavy | sweep, protocol="duffing-sweep")
    assert not any(point.rows("rejected") for point in run.points)


@pytest.mark.parametrize("ppm", [0, 20])
def test_a_slow_generator_is_timed_on_a_locked_clock_as_on_a_free_one(take, one_by_one, ppm):
    """The marks alone leave 290 ns rms here, which would be 1 mV and most of C_i."""
    cold = {"noise.temperature": 0, "symbols": 1000, "inputs": 1, "trials": 6}
    rates = {"generator.rate": 200e3, "digitiser.rate": 1e6, "simulation.clock_offset_ppm": ppm}
    (point,) = take(cold | rates).points
    assert trials_of(point).std(axis=1, ddof=1).mean() < 30e-6
    assert point.settings["timing_resolution"] < 30e-9
    truth = closed_form(point, *load("rlc-quick", "sim-rlc-direct", cold | rates))
    assert split_at(point).c_ip == pytest.approx(truth, abs=1e-5)


def test_edges_that_a_capacitor_half_rounds_off_are_no_change_of_gain(take, tmp_path):
    (tmp_path / "rc.cir").write_text(
        "Loaded\nC0 a 0 47n\nR1 a x 50\nC1 x 0 100n\nR2 b y 100\nC2 y x 220n\n.end\n"
    )
    circuit = {"kind": "netlist", "file": tmp_path / "rc.cir", "inputs": "a,b", "outputs": "x"}
    wiring = {"circuit": circuit, "generator.drive": [1, 2], "generator.noise": None}
    size = {"symbols": 150, "inputs": 20, "trials": 2, "digitiser.rate": 170e3}
    (point,) = take(wiring | size | {"limits.current": 1}).points
    assert not point.rows("rejected")
