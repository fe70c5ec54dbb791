"""Whole runs on the simulated benches; benchmarks/accuracy takes many seeds."""

import pytest

from tests.analysis.findings.benches import CLEAN, FLAWED, QUIET, RLC, codes, measure


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_bench_raises_nothing(name):
    point = measure(*CLEAN[name], seed=0)
    assert point.diagnosis.spectrum.floor is not None
    assert codes(point) == set()


@pytest.mark.parametrize("name", FLAWED)
def test_a_flaw_raises_its_own_finding_alone(name):
    setup, overrides, expected = FLAWED[name]
    point = measure(setup, overrides, seed=0)
    assert codes(point) == expected
    assert all(finding.size > 0 and finding.remedy for finding in point.findings)


def test_drift_between_the_lead_in_records_is_no_floor():
    point = measure(*FLAWED["resonance drift, I/Q"][:2], seed=0)
    assert point.floor_c_i < 2 * point.split.share(point.silent_floor)


def test_the_drift_free_c_i_is_that_of_a_steady_bench():
    steady = measure(RLC, QUIET, seed=1).split.c_i
    drifting = measure(RLC, QUIET | {"simulation.gain_drift": 0.3}, seed=1)
    assert drifting.split.c_i > 1.5 * steady
    assert drifting.c_i_drift_free == pytest.approx(steady, rel=0.4)  # The gain ends 70 % higher.
