"""The stop rule: budgets of bench time, asked precisions, and runs that are taken further."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from innocap import InnocapError, analyze, open_run
from innocap.acquisition import widths
from innocap.acquisition.measurement import rehearse
from innocap.analysis.scores import score
from innocap.api import load
from innocap.bench import Bench, served
from innocap.bench.knobs import RampedKnob
from innocap.protocol import Protocol
from innocap.store import verify
from innocap_sim.direct import DirectRig
from tests.acquisition.conftest import SMALL
from tests.drivers.bench_clock import Clock
from tests.runs import Listener, measured, split_at, trials_of

SWEEP = {"sweep.noise.temperature": [0.01, 1]}
SLOW_KNOB = {
    "knobs.resistance": {
        "unit": "ohm", "bounds": [0, 100], "safe": 50, "rate": 100, "settle": 0.3,
        "command": "RES {}", "query": "RES?",
    },
    "sweep.circuit.resistance": [20, 80],
}  # fmt: skip


def inputs_of(run):
    return [len(trials_of(point)) for point in run.points]


def forecast_of(changes, *where):
    return rehearse(*load("rlc-quick", "sim-rlc-direct", SMALL | changes), *where)


@pytest.fixture
def played(monkeypatch):
    """The seconds of each waveform that the generator is given."""
    seconds, play = [], DirectRig.play

    def timed(rig, volts):
        seconds.append(volts.shape[1] / rig._settings.generator_rate)
        return play(rig, volts)

    monkeypatch.setattr(DirectRig, "play", timed)
    return seconds


@pytest.fixture
def wall(monkeypatch):
    """The clock of a bench in real time, whose transfers take time that it does not own up to."""
    clock, play = Clock(), DirectRig.play
    clock.transfer = 0.5
    for module in ("acquisition.clock", "acquisition.measurement", "bench.connection"):
        monkeypatch.setattr(f"innocap.{module}.time", clock)
    monkeypatch.setattr("innocap_sim.direct.time", clock)
    monkeypatch.setattr(DirectRig, "play", lambda *a: (clock.sleep(clock.transfer), play(*a))[1])
    return clock


def test_a_budget_goes_where_the_interval_is_widest_as_the_dry_run_said(take, played):
    budget, listener = SWEEP | {"stop.time": "0.07 min"}, Listener()
    run = take(budget, operator=listener)
    assert 3.8 < sum(played) == pytest.approx(run.spent)
    assert run.spent <= 4.2
    quiet, noisy = inputs_of(run)
    assert (quiet, run.committed) == (2, run.header.planned)
    assert noisy > 15
    expected = forecast_of(budget)
    assert 3.8 < expected.seconds == expected.most_seconds <= 4.2
    assert expected.trials == pytest.approx(run.committed, rel=0.2)
    promised = float(re.search(r"should give \+-(.*)", listener.notes[0])[1])
    assert promised == pytest.approx(split_at(run.points[1]).half_width, rel=0.35)


@settings(max_examples=4)
@given(
    st.floats(1.5, 2),
    st.fixed_dictionaries({"paired": st.booleans(), "interleave": st.booleans()}),
    st.sampled_from([{}, {"simulation.stale_record": 0.2}, {"stop.half_width": 0.01}]),
)
def test_no_budget_is_overrun(tmp_path_factory, seconds, order, more):
    changes = SMALL | SWEEP | order | more | {"stop.time": seconds, "trials": 2}
    run = measured(tmp_path_factory.mktemp("run"), overrides=changes)
    assert seconds - 0.5 < run.spent <= seconds
    if order["paired"] and "simulation.stale_record" not in more:
        assert len(set(inputs_of(run))) == 1


def test_the_budget_that_a_refusal_names_is_enough(take, played, tmp_path):
    with pytest.raises(InnocapError, match=r"stop\.time is 0\.5 s, and") as refusal:
        take(SWEEP | {"stop.time": 0.5})
    assert not played
    assert not list(tmp_path.iterdir())
    with pytest.raises(InnocapError, match=re.escape(str(refusal.value))):
        forecast_of(SWEEP | {"stop.time": 0.5})
    assert inputs_of(take(SWEEP | {"stop.time": forecast_of(SWEEP).seconds})) == [2, 2]


def test_every_pilot_counts_against_the_budget(take, played):
    run = take({"stop.time": 2, "circuit.resistance": 1e6})  # Too faint for the first range.
    assert len(run.points[0].rows("pilot")) > 1
    assert 2 >= sum(played) == pytest.approx(run.spent)


def test_real_time_is_kept_on_instruments_that_are_slower_than_they_say(take, wall):
    run = take(SWEEP | {"stop.time": 12, "simulation.real_time": True})
    assert 10 < wall.now == pytest.approx(run.spent)
    assert wall.now <= 12
    assert run.committed == run.header.planned > 60


def test_a_run_stops_unfinished_sooner_than_overrun(take, wall, one_by_one):
    listener, real = Listener(), SWEEP | {"simulation.real_time": True}
    run = take(real | {"stop.time": 8}, operator=listener)
    assert wall.now <= 8
    assert run.committed < run.header.planned
    assert "inputs unfinished; resume with more" in listener.notes[-1]
    run = take(real | {"stop.time": 20}, resume=True)
    assert (run.committed, run.spent) == (run.header.planned, pytest.approx(wall.now))
    assert wall.now <= 20


def test_a_slow_knob_is_turned_seldom_and_within_the_budget(take, wall, monkeypatch):
    wall.transfer, turns, turn = 0, [], RampedKnob.set
    monkeypatch.setattr(RampedKnob, "set", lambda knob, to: (turns.append(to), turn(knob, to))[1])
    run = take(SLOW_KNOB | {"stop.time": 8, "simulation.real_time": True})
    assert 6.5 < wall.now <= 8
    assert turns == [50, 20, 80, 20]
    assert min(inputs_of(run)) > 4


def test_a_person_is_asked_twice_and_their_time_is_not_counted(tmp_path, wall, monkeypatch):
    asked, wall.transfer = [], 0
    monkeypatch.setattr("builtins.input", lambda text: (asked.append(text), wall.sleep(100)))
    changes = {"sweep.circuit.resistance": [20, 80], "simulation.real_time": True}
    with served(load("rlc-quick", "sim-rlc-direct", SMALL | changes)[1]) as table:
        changes |= {"generator.address": table.bench.generator.address, "stop.time": 3}
        run = measured(tmp_path, overrides=SMALL | changes)
    assert len(asked) == 3  # The second round begins where the first ended.
    assert 2.2 < run.spent == pytest.approx(wall.now - 300)
    assert run.spent <= 3


def test_a_late_clip_does_not_cost_a_point_all_its_trials(take, monkeypatch):
    play, count = DirectRig.play, iter(range(100))

    def clipping(rig, volts):
        capture = play(rig, volts)
        if next(count) == 6:
            capture.codes[1, len(capture.codes[1]) // 20 :] = capture.rails[1]
        return capture

    monkeypatch.setattr(DirectRig, "play", clipping)
    listener = Listener()
    run = take({"stop.time": 3.2}, operator=listener)
    assert (run.points[0].take, run.committed > 20) == (0, True)
    assert sum("too short to take it again" in note for note in listener.notes) == 1


def test_a_run_says_how_long_its_precision_will_take(take, played):
    listener = Listener()
    run = take({"stop.half_width": 0.03}, operator=listener)
    assert split_at(run.points[0]).half_width <= 0.03
    assert run.committed == run.header.planned > 8
    said = float(re.search(r"will take about (\S+) s more", listener.notes[0])[1])
    assert said == pytest.approx(sum(played[2:]), rel=0.5)


def test_a_run_stopped_before_its_rule_is_met_is_unfinished(take, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        take({"stop.half_width": 0.03}, operator=Listener(8))
    run = open_run(tmp_path / "run")
    assert run.committed == 8 < run.header.planned


def test_the_rule_gives_up_at_max_inputs(take):
    listener = Listener()
    run = take({"stop.half_width": 1e-18, "stop.max_inputs": 3}, operator=listener)
    assert run.committed == run.header.planned == 12
    assert "will take over" in listener.notes[0]
    assert "all 3 inputs are used" in listener.notes[-1]


def test_the_nonlinear_total_is_narrowed_with_few_looks(take, monkeypatch):
    looks, look = [], widths.interval_of
    monkeypatch.setattr(
        widths, "interval_of", lambda t, m: (looks.append(len(t.inputs)), look(t, m))[1]
    )
    aim = {"stop.measure": "nonlinear", "stop.half_width": 0.05}
    one = {"circuit.beta": 0.5, "noise.temperature": 0.1, "symbols": 100}
    run = take(one | aim, protocol="duffing-sweep")
    low, high = analyze(run).points[0].tasks.nonlinear_interval
    assert high - low <= 0.1
    assert 2 < looks[-1] == inputs_of(run)[0] > sum(looks) / 6


def test_a_score_is_narrowed(take):
    run = take({"stop.measure": "Delay1", "stop.half_width": 0.04})
    low, high = score(run, task="delay1").nmse_interval
    assert high - low <= 0.08
    assert 2 < inputs_of(run)[0] < 30


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stop.measure": "cip"}, 'choose "c_ip", "nonlinear" or a task'),
        ({"stop.measure": "narma2,narma10"}, 'choose "c_ip"'),
        ({"stop.measure": "parity3"}, 'needs drive.law = "binary"'),
        ({"stop.measure": "delay1@1"}, "needs drive 1"),
        ({"trials": 1}, "trials must be 2 or more"),
        ({"stop.time": "10 m"}, '"10 min"'),
    ],
)
def test_a_rule_that_cannot_be_followed_is_refused_before_anything_plays(
    take, played, changes, message
):
    with pytest.raises(InnocapError, match=message):
        take({"stop.time": 100} | changes)
    assert not played


def test_a_finished_run_goes_on_as_one_that_was_asked_for_more(take, played):
    whole = trials_of(take({"inputs": 3}, "whole").points[0])
    before = take().points[0].records
    played.clear()
    rest = forecast_of({"inputs": 3}, take(resume=True).path, True)
    run = take({"inputs": 3}, resume=True)
    assert (rest.trials, rest.uploads) == (4, len(played))
    assert run.points[0].records[: len(before)] == before
    np.testing.assert_allclose(trials_of(run.points[0]), whole, atol=5e-3)
    assert (run.header.protocol["inputs"], run.header.planned) == (3, 12)
    assert [each.changes for each in run.resumptions] == [{"protocol's inputs": 3}]


def test_time_already_spent_counts_and_asking_for_less_changes_nothing(take, played):
    with pytest.raises(KeyboardInterrupt):
        take({"stop.time": 2}, operator=Listener(20))
    assert take({"stop.time": 2}, resume=True).spent == pytest.approx(sum(played))
    run = take({"stop.time": 3}, resume=True)
    assert 2.6 < sum(played) <= 3 == run.header.protocol["stop"]["time"]
    record = (run.path / "commits").read_bytes()
    for less in [{"stop.time": 3}, {"stop.time": 1}, {"inputs": 1}, {"stop.half_width": 1}]:
        listener = Listener()
        take(less, resume=True, operator=listener)
        assert "stays as it is" in listener.notes[-1]
    assert (run.path / "commits").read_bytes() == record


def test_a_file_is_spent_to_its_end_and_may_then_grow(take, tmp_path):
    symbols, file = np.random.default_rng(0).uniform(-1, 1, 1000), tmp_path / "u.csv"
    changes, listener = {"drive.file": str(file), "stop.time": "1 h"}, Listener()
    np.savetxt(file, symbols[:650])
    assert inputs_of(take(changes, operator=listener)) == [3]
    assert "all the inputs allowed" in listener.notes[-1]
    np.savetxt(file, symbols[::-1])
    with pytest.raises(InnocapError, match=r"drive\.file was"):
        take(changes, resume=True)
    np.savetxt(file, symbols)
    (point,) = take(changes, resume=True).points
    np.testing.assert_array_equal(np.ravel([point.symbols(i) for i in range(5)]), symbols)
    assert len(take(changes, resume=True).resumptions) == 1


def test_a_finished_run_of_the_first_release_can_be_tightened(tmp_path):
    path = shutil.copytree(Path(__file__).parents[1] / "store" / "version_1", tmp_path / "run")
    header = open_run(path).header
    files = Protocol(**header.protocol), Bench(**header.bench)
    before = open_run(path).points[0].records
    run = measured(path, *files, {"stop.half_width": 0.2}, resume=True)
    assert run.points[0].records[: len(before)] == before
    assert split_at(run.points[0]).half_width <= 0.2 == run.header.protocol["stop"]["half_width"]
    assert verify(path)[1] == []
