import numpy as np
import pytest

from innocap import analyze, estimate
from innocap.analysis.selection import Selection, open_trials
from innocap.errors import InputError
from tests.runs import measured
from tests.stores import delay_line, write_store

CARRIER = {"drive.carrier": "5 kHz", "drive.symbol_time": "1 ms", "noise.rate": "40 kS/s"}
SMALL = {"symbols": 150, "inputs": 1, "trials": 3, "washout": 12, "taps": 1}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("base", "changed", "options"),
    [
        ({}, {"taps": 4}, {"taps": 4}),
        (CARRIER, {"readout.cutoff": 600, "taps": 2}, {"cutoff": "600 Hz", "taps": 2}),
    ],
)
def test_reading_again_gives_what_a_new_run_gives(tmp_path, base, changed, options):
    run = measured(tmp_path / "first", overrides=SMALL | base)
    before = contents(run.path)
    (again,) = analyze(run, tasks={1: 3}, **options).points
    (fresh,) = analyze(measured(tmp_path / "new", overrides=SMALL | base | changed)).points
    assert again.features == fresh.features
    assert again.c_ip == pytest.approx(fresh.c_ip, abs=0.01)
    assert again.theory_c_ip == pytest.approx(fresh.theory_c_ip, abs=0.01)
    assert contents(run.path) == before


def test_steps_before_a_slow_filter_settles_are_left_out(tmp_path):
    run = measured(tmp_path / "run", overrides=SMALL | CARRIER)
    steps = analyze(run, cutoff=100, tasks=False).points[0].sampling.steps
    ((point,),) = open_trials(run, None, Selection(cutoff=100)).values()
    assert 75 < steps < 150
    assert len(point.readout(point.rows("trial")[0])) == steps
    np.testing.assert_array_equal(point.symbols(0), run.points[0].symbols(0)[-steps:])
    for cutoff, cause in [(1, "settle"), (4000, "too near"), (-1, "cutoff"), ("1 V", "Hz")]:
        with pytest.raises(InputError, match=cause):
            analyze(run, cutoff=cutoff)


def test_channels_inputs_and_trials(tmp_path):
    u, x = delay_line(np.random.default_rng(0), 4, 5, 300, 3)
    x = np.array(list(x))
    path = write_store(tmp_path / "run", x, u)
    (point,) = analyze(path, channels="V2, v0", inputs="0,2-", trials=range(1, 4)).points
    assert (point.features, point.inputs, point.trials) == (("v2", "v0"), 3, 3)
    assert point.c_ip == pytest.approx(estimate(x[[0, 2, 3], 1:4][..., [2, 0]]).c_ip)
