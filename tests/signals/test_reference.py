"""The whole reference against what was played, through paths whose timing is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.signals.paths import CARD, PATHS, Trial

SHORT = {"symbols": 600, "ppm": 250}
BENCHES = {
    "a loaded source": Trial(**SHORT),
    "no noise": Trial(noise=0),
    "a carrier": Trial(noise=0, cycles=1, **SHORT),
    "8 bits": Trial(bits=8, **SHORT),
    "1.25 MS/s": Trial(rate=1.25e6, **SHORT),
    "slow edges": Trial(PATHS["slow edges"]),
    "inverted noise": Trial(noise_gain=-0.5, **SHORT),
    "a sound card": Trial(CARD, 48e3, ppm=0, noise=0, cycles=1, symbols=1000),
}


@given(
    st.sampled_from(sorted(PATHS)),
    st.sampled_from([100e3, 200e3, 250e3, 500e3, 1e6, 1.25e6]),
    st.sampled_from([0, 0.003, 0.126]),
    st.integers(-1000, 1000),
    st.integers(0, 2**16),
)
def test_no_path_is_taken_for_a_fault(path, rate, noise, ppm, seed):
    trial = Trial(PATHS[path], rate, ppm, noise, symbols=400, cycles=seed % 2, bits=8 + seed % 9)
    assert trial.take(seed)[0].fault is None


@pytest.mark.parametrize("name", BENCHES)
def test_each_fault_is_named(name):
    trial = BENCHES[name]
    sides = ["digitiser"] if trial.path is CARD else ["digitiser", "generator"]
    faults = {None: None, "lost": "slip", "doubled": "slip", "gap": "gap", "dip": "gain"}
    for side in sides:
        assert {fault: trial.take(1, fault, side, 0.4)[0].fault for fault in faults} == faults


@pytest.mark.parametrize("where", [0.001, 0.999])
def test_a_slip_at_either_end_is_seen(where):
    assert Trial(**SHORT).take(0, "lost", where=where)[0].fault == "slip"


@pytest.mark.parametrize("path", ["sharp", "rlc", "fast edges", "slow edges", "diode"])
def test_edges_time_a_trial_to_nanoseconds_where_its_marks_cannot(path):
    taken = [Trial(PATHS[path], **SHORT).take(seed) for seed in range(3)]
    assert max(np.abs(error).max() for _, error, _ in taken) < 10e-9
    assert max(np.abs(marks).max() for _, _, marks in taken) > 100e-9
    assert all(found.resolution < 0.01 for found, _, _ in taken)


def test_a_band_limited_path_keeps_one_delay():
    errors = [Trial(CARD, 48e3, symbols=600).take(seed)[1] for seed in range(3)]
    assert np.ptp(errors) < 10e-9


def test_phases_that_stand_still_are_reported():
    assert Trial(symbols=600, ppm=0).take(0)[0].resolution == 1
