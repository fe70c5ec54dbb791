"""`score` and `innocap score` on stored runs."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import innocap
from innocap.analysis.scores import score_trials
from innocap.analysis.trials import Trials
from innocap.cli import app
from innocap.errors import InputError, StoreError
from tests.runs import measured, trials_of
from tests.stores import delay_line, write_store


def command(*words):
    return CliRunner().invoke(app, ["score", *map(str, words)], catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Channel equalisation on a clean line and on a noisy one."""
    path = tmp_path_factory.mktemp("scores") / "run.zarr"
    changes = {"symbols": 1000, "taps": 2, "controls": False, "sweep.drive.snr": [32, 12]}
    measured(path, "channel-equalisation", overrides=changes)
    return path


def test_the_shipped_protocol_equalises_the_channel(sweep):
    clean, noisy = innocap.score(sweep, "channel", history=20)
    assert [each.coords["drive.snr"] for each in (clean, noisy)] == [32, 12]
    for own, published in (clean, 0.0022), (noisy, 0.085):
        low, high = own.baseline_error_rate_interval
        assert low < published < high
    assert clean.error_rate < noisy.error_rate < 0.3
    slower = innocap.score(sweep, "channel", point=0, inputs="1", cutoff="100 Hz")
    assert slower.steps < 1000 - 39 and slower.baseline_error_rate < 0.02


def test_an_answer_can_wait_for_the_filters_delay(tmp_path):
    changes = {"symbols": 300, "inputs": 1, "trials": 1, "controls": False, "drive.law": "uniform"}
    run = tmp_path / "run.zarr"
    measured(run, "channel-equalisation", overrides=changes | {"taps": 1})
    at_once, late = innocap.score(run, ["narma2", "narma2+2"])
    assert "narma2+2 waits" in repr(at_once) and "waits" not in repr(late)
    assert late.nmse < 0.7 * at_once.nmse


def test_a_run_scores_as_its_arrays(sweep):
    point = innocap.open_run(sweep).points[1]
    u = np.array([point.symbols(input) for input in range(2)])
    expected = innocap.score(trials_of(point), u, u**2).nmse_interval
    assert innocap.score(sweep, u**2, point=1).nmse_interval == pytest.approx(expected)
    assert innocap.score(sweep, task=np.square).nmse_interval[1] == pytest.approx(expected)
    with pytest.raises(InputError, match="different symbols"):
        innocap.score(sweep, u**2)
    with pytest.raises(InputError, match=r"point 0 of run\.zarr: .*not uniform"):
        innocap.score(sweep, "narma2")


def test_results_are_scored_as_they_were_selected(sweep):
    results = innocap.analyze(sweep, tasks=False, inputs=[1])
    expected = innocap.score(sweep, "delay1", inputs=[1], trials=[0]).nmse
    assert innocap.score(results, "delay1", trials=[0]).nmse == pytest.approx(expected)
    assert innocap.score(results.points[1], "delay1", trials=[0]).nmse == expected[1]
    x = np.random.default_rng(0).normal(size=(2, 100, 1))
    with pytest.raises(InputError, match="not at hand"):
        innocap.score(innocap.analyze(x), "delay1")


def test_the_command_scores_names_and_files(sweep, tmp_path):
    named = json.loads(command(sweep, "--task", "channel", "--task", "delay2", "--json"))["scores"]
    assert [(own["point"], own["task"]) for own in named][1:3] == [(0, "delay2"), (1, "channel")]
    point = innocap.open_run(sweep).points[0]
    z = np.concatenate([np.roll(point.symbols(input), 2) for input in range(2)])
    np.savetxt(
        file := tmp_path / "z.csv", np.c_[z, z > 0], delimiter=",", header="late,high", comments=""
    )
    late, high = json.loads(command(sweep, "--target", file, "--point", 0, "--json"))["scores"]
    assert late["weights"] == pytest.approx(named[1]["weights"])
    assert (high["task"], late["error_rate"]) == ("high", None) and high["error_rate"] < 0.2
    assert "mean of 2 trials" in command(sweep, "--task", "channel", "--average", 2)
    with pytest.raises(InputError, match="either --task"):
        command(sweep)


def test_a_crossed_design_holds_out_one_time_in_every_input():
    """Its inputs share noise records, which are therefore tested and fitted apart too."""
    rng = np.random.default_rng(0)
    u = rng.normal(size=(3, 1000))
    x = u[:, None, None, :, None] + rng.normal(size=(4, 1, 1000, 1)) + np.zeros((2, 1, 1))
    own = innocap.score(x, u, u)
    assert (own.blocks == own.blocks[0]).all() and own.trials == 4
    assert (own.nmse, own.noise_free) == pytest.approx((0.5, 0), abs=0.04)


def test_damaged_and_missing_trials_are_left_out(tmp_path):
    u, readouts = delay_line(np.random.default_rng(0), 3, 3, 500, 2)
    x = np.array(list(readouts))
    unfinished = innocap.score(write_store(tmp_path / "run", [x[0], x[1], x[2, :1]], u), "delay1")
    assert unfinished.nmse == pytest.approx(innocap.score(x[:2], u[:2], "delay1").nmse)
    assert "only one trial" in unfinished.notes[0]
    trials = Trials.from_arrays(x, u)

    def readout(row):
        if row % 3 == 0 or row > 5:
            raise StoreError(f"trial {row} is damaged; take it again")
        return trials.readout(row)

    own = score_trials(replace(trials, readout=readout), u**3)["target"]
    assert own.nmse == pytest.approx(innocap.score(x[:2, 1:], u[:2], u[:2] ** 3).nmse)
    assert own.notes[0] == "left out: trial 0 is damaged"


def test_memory_does_not_grow_with_the_run(tmp_path):
    u, readouts = delay_line(np.random.default_rng(0), 40, 2, 2000, 40)
    run, peaks = innocap.open_run(write_store(tmp_path / "run", readouts, u)), []
    for inputs in "0-3", "0-":
        tracemalloc.start()
        own = innocap.score(run, "delay3", inputs=inputs)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 40 * 2 * 2000 * 40 * 4 / 10
    assert own.nmse == pytest.approx(0.5, abs=0.01)


def test_a_point_that_cannot_be_scored_is_named_and_stops_no_other(tmp_path):
    u, readouts = delay_line(np.random.default_rng(0), 2, 2, 1000, 2)
    u[1, 500:540] = np.sort(u[1])[-40:]
    runs = [write_store(tmp_path / f"run{i}", [x], [u[i]]) for i, x in enumerate(readouts)]
    [own] = innocap.score(runs, "narma10")
    assert own.nmse == innocap.score(runs[0], "narma10").nmse
    assert "no score at point 0 of run1: NARMA-10 diverges" in own.notes[-1]
    assert "diverges" in command(*runs, "--task", "narma10")
