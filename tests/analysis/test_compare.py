"""Comparisons and best points, against systems whose capacities are known."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import innocap
from innocap.analysis.best import best
from innocap.analysis.comparison import compared
from innocap.analysis.point import Wanted
from innocap.cli import app
from innocap.errors import InputError
from tests.analysis.compared_systems import (
    EQUAL,
    PAIRS,
    PLAIN,
    SEVERAL,
    TASKS,
    System,
    analyzed,
    quieter,
    wanted_of,
)
from tests.runs import Listener, measured

NAMED = {pair.name: pair for pair in PAIRS}
AMPLITUDES = {"sweep.drive.amplitude": [0.1, 0.103, 0.05], "symbols": 600, "controls": False}


def half(interval):
    return (interval[1] - interval[0]) / 2


def holds(interval, truth, slack=1.0):
    return abs(np.mean(interval) - truth) <= slack * half(interval)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """A paired sweep that was stopped and resumed."""
    path, overrides = tmp_path_factory.mktemp("paired") / "sweep", AMPLITUDES | {"paired": True}
    with pytest.raises((KeyboardInterrupt, innocap.InnocapError)):
        measured(path, overrides=overrides, operator=Listener(patience=11))
    measured(path, overrides=overrides, resume=True)
    return path


@pytest.fixture(scope="module")
def results(sweep):
    return innocap.analyze(sweep, scores="delay1")


@pytest.mark.parametrize(
    ("name", "paired", "widest"),
    [
        ("inputs and noise shared", 1, 0.002),
        ("nothing shared", 0, 0.05),
        ("slow, inputs shared", 1, 0.02),
        ("slow, nothing shared", 0, 0.08),
        ("2 of 4 inputs shared", 1, 0.03),
        ("inputs in another order", 1, 0.017),
        ("2,048 steps against 1,500", 1, 0.022),
        ("gain scatter of 1 %, all shared", 1, 0.007),
    ],
)
def test_intervals_hold_the_truth_and_narrow_with_what_is_shared(name, paired, widest):
    figures, found = NAMED[name].study(30, tasks=False)
    covered, half_width = figures["c_ip"]
    assert found == paired
    assert covered > 0.85
    assert half_width < widest


def test_shared_noise_that_stands_out_by_chance_cancels():
    a, b = (analyzed(*own, wanted_of(PLAIN, tasks=False)) for own in PAIRS[0].records(107))
    assert min(a.split._errors.trials) > 0.04
    assert half(compared(a, b).c_ip_interval) < 0.005


def test_degrees_and_scores_differ_as_they_truly_do():
    pair = NAMED["another circuit, all shared"]
    (a, u), (b, _) = pair.records(0)
    found = innocap.compare(a, b, u, scores="delay2")
    truth = {name: pair.b.truth()[name] - value for name, value in pair.a.truth().items()}
    assert found.paired
    assert found.a.tasks.tasks == found.b.tasks.tasks == found.tasks
    intervals = {f"degree_{g}": found.by_degree_interval[g] for g in (1, 2)}
    for name, interval in (intervals | found.scores_interval).items():
        assert holds(interval, truth[name], slack=1.5)
        assert half(interval) < abs(truth[name]) / 5
    assert found.nonlinear == pytest.approx(sum(found.by_degree.values()) - found.by_degree[1])


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.integers(1, 5), st.integers(2, 4), st.integers(30, 300)),
        min_size=2,
        max_size=2,
    )
)
def test_any_two_shapes_compare_alike_either_way_round(shapes):
    a, b = (
        System(inputs=i, trials=k, steps=n).record([(j,) for j in range(i)], (0,), (0,))[0]
        for i, k, n in shapes
    )
    forth, back = innocap.compare(a, b), innocap.compare(b, a)
    low, high = forth.c_ip_interval
    assert forth.c_ip == pytest.approx(innocap.estimate(b).c_ip - innocap.estimate(a).c_ip)
    assert low <= forth.c_ip <= high
    assert back.c_ip_interval == pytest.approx((-high, -low))


def test_a_point_is_the_same_as_itself_in_any_units():
    x, u = replace(SEVERAL, offsets=0.3).record([(i,) for i in range(4)], (0,), (0,))
    found = innocap.compare(x, 3 * x[..., ::-1] + 1, u, tasks=TASKS, scores="delay2")
    assert found.paired
    for own in found.differences.values():
        assert own.interval[0] <= 0 <= own.interval[1]
        assert half(own.interval) < 1e-3


def test_single_trials_have_degrees_and_no_c_ip():
    (a, u), (b, _) = quieter("", System(trials=1, steps=500)).records(0)
    found = innocap.compare(a, b, u, tasks=TASKS)
    assert found.c_ip is found.c_ip_interval is None
    assert found.by_degree_interval[1][0] > 0


def test_results_count_the_tasks_that_both_have_and_name_the_rest():
    (a, u), (b, _) = PAIRS[0].records(0)
    first, second = innocap.analyze(a, u, tasks={1: 6}), innocap.analyze(b, u, tasks=TASKS)
    found = innocap.compare(first, second)
    assert found.tasks == {1: 6}
    assert "b was analysed with further tasks, whose capacity of 0.4" in str(found)
    with pytest.raises(InputError, match="a: it was analysed without these"):
        innocap.compare(first, second, tasks=TASKS)


def test_a_resumed_paired_sweep_resolves_three_percent(results):
    a, b, _ = results.points
    found = innocap.compare(a, b)
    assert found.paired
    assert holds(found.c_ip_interval, b.theory_c_ip - a.theory_c_ip, slack=1.5)
    # Bench time goes as the square of a width.
    apart = np.hypot(half(a.c_ip_interval), half(b.c_ip_interval))
    assert (apart / half(found.c_ip_interval)) ** 2 > 20
    assert half(found.by_degree_interval[1]) < found.by_degree[1] / 4


def test_every_kind_of_point_gives_the_same_difference(sweep, results):
    stored = innocap.open_run(sweep).points
    arrays = [point.to_xarray() for point in stored[:2]]
    expected = innocap.compare(*results.points[:2]).c_ip_interval
    for a, b in (stored[:2], arrays, (results.points[0], stored[1])):
        assert innocap.compare(a, b, tasks=False).c_ip_interval == pytest.approx(expected)
    assert set(innocap.compare(*results.points[:2], scores="delay2").scores) == {"delay2"}


def test_the_best_point_needs_no_store(results):
    copy = pickle.loads(pickle.dumps(results))
    for measure in ("c_ip", "degree_1", "delay1"):
        verdict = copy.best(measure)
        assert (verdict.point.index, verdict.tied, verdict.paired) == (1, [], True)
    assert str(verdict).startswith("The NMSE on delay1 is lowest at amplitude = 0.103 V.")
    assert len(copy.best("nonlinear").tied) == 2
    assert copy.to_dict()["best"]["c_ip"]["coords"] == {"drive.amplitude": 0.103}
    assert copy.to_dataframe()["delay1"].idxmin() == 1
    with pytest.raises(InputError, match=r"choose from c_ip, .*delay1"):
        copy.best("narma10")
    with pytest.raises(InputError, match="two or more points"):
        best(copy.points[:1])


@pytest.mark.parametrize("equal", [EQUAL[0], EQUAL[6]], ids=lambda equal: equal.name)
def test_equal_points_are_seldom_ruled_out(equal):
    assert equal.study(15, [12])[0] < 0.1


def test_the_command_takes_two_points_or_two_runs(sweep, results, tmp_path):
    def printed(*words):
        return CliRunner().invoke(app, ["compare", *map(str, words)], catch_exceptions=False).stdout

    found = json.loads(printed(sweep, "--points", 2, 0, "--score", "delay1", "--json"))
    first, _, last = results.points
    assert found["c_ip"] == pytest.approx(first.c_ip - last.c_ip)
    assert found["paired"]
    assert found["scores_interval"]["delay1"][1] < 0 < found["by_degree_interval"]["1"][0]
    for seed in (1, 2):
        measured(tmp_path / str(seed), overrides={"symbols": 100, "controls": False, "seed": seed})
    assert "Not paired" in printed(tmp_path / "1", tmp_path / "2", "--no-tasks")
    with pytest.raises(InputError, match=r"holds 3; .* --points"):
        printed(sweep)
    with pytest.raises(InputError, match="no point -1; choose from 0 to 2"):
        printed(sweep, "--points", 0, -1)


def test_what_cannot_be_compared_names_its_cause(sweep):
    x, u = System(steps=100).record([(0,)], (0,), (0,))
    for arguments, options, cause in [
        ((x, sweep), {}, "b: it holds 3 points"),
        ((sweep, sweep, u), {}, "go with arrays"),
        ((x, innocap.estimate(x)), {}, "b: a Split"),
        ((x, x * np.nan), {}, "b: .*NaN"),
        ((x, x[:, :, :50], u), {}, "u_b gives it"),
        ((x, 0 * x), {}, "b: .*constant"),
        ((x, x[:, :1]), {}, "one trial"),
        ((x, x), {"scores": "narma10"}, "need the input"),
        ((x, x, u), {"scores": "parity3"}, "no score on parity3"),
        ((x, x, u), {"scores": u}, "names of tasks"),
    ]:
        with pytest.raises(InputError, match=cause):
            innocap.compare(*arguments, **options)


@pytest.mark.parametrize("seed", [2, 3])
def test_nearly_noise_free_points_do_not_hide_how_far_behind_the_others_are(seed):
    rng = np.random.default_rng(seed)
    s, wanted = rng.normal(size=(1000, 2)), Wanted(False, findings=False, noise=False)
    noises = [0.001, 0.001, *np.linspace(0.5, 2, 14)]
    points = [analyzed(s + each * rng.normal(size=(3, 1000, 2)), None, wanted) for each in noises]
    verdict = best(points)
    assert {verdict.point, *verdict.tied} == set(points[:2])
