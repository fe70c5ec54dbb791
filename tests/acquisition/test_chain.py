"""Through the real drivers and the emulators, against answers from outside them."""

import pytest

from tests.chain import bad_clock, faulty_run, rlc_row
from tests.runs import split_at

WITHOUT_FLOOR = {1: [0.9971, 0.9713, 0.7717, 0.2526], 2: [1.9768, 1.7999, 1.1000, 0.3020]}


def near(split, truth):
    """Within twice the 95 % half-width, which a right answer misses one time in 10,000."""
    return abs(split.c_ip - truth) < 2 * split.half_width < 0.2


@pytest.mark.parametrize("taps", [1, 2, 4])
def test_the_rlc_sweep_meets_the_closed_form(tmp_path, taps):
    row = rlc_row(tmp_path, taps, seed=0, symbols=1500, trials=3)
    assert all(split.rank == taps and near(split, truth) for split, truth in row)
    if taps in WITHOUT_FLOOR:
        assert [truth for _, truth in row] == pytest.approx(WITHOUT_FLOOR[taps], abs=0.003)


def test_alignment_removes_what_a_bad_clock_invents(tmp_path):
    flawless, aligned, unaligned = bad_clock(tmp_path)
    assert 0.005 < flawless < 0.02
    assert aligned == pytest.approx(flawless, abs=0.002)
    assert unaligned > 0.2


def test_a_run_with_instrument_faults_ends_with_the_right_answer(tmp_path):
    point, truth, _ = faulty_run(tmp_path, inputs=6)
    assert len(point.rows("trial")) == 60
    assert point.rows("rejected")
    assert near(split_at(point), truth)
