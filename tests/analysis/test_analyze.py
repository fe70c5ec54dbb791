import pickle
import tracemalloc

import numpy as np
import pytest

from innocap import analyze, crossed_split, estimate, open_run
from innocap.analysis import tally
from innocap.analysis.selection import Selection, open_trials
from innocap.errors import InputError
from innocap.store import Header, ReadoutSet, Record, RunWriter, Sampling
from tests.runs import measured, trials_of
from tests.stores import delay_line, write_store


def line(inputs=2, trials=3, steps=500, features=2):
    u, x = delay_line(np.random.default_rng(0), inputs, trials, steps, features)
    return u, np.array(list(x))


def flip_a_bit(path, row):
    series = open_run(path).points[0].arrays["readout"]
    file = series.file(row // series.slots)
    data = bytearray(file.read_bytes())
    data[series.spans[row].offset + 9] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize("chunk", [tally.CHUNK_VALUES, 4000])
def test_a_store_gives_what_its_arrays_give(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(tally, "CHUNK_VALUES", chunk)
    u, x = line(inputs=7)
    done = []
    (point,) = analyze(write_store(tmp_path / "run", x, u), progress=done.append).points
    assert (point.inputs, point.trials, point.rank) == (7, 3, 2)
    assert point.c_ip_interval == pytest.approx(estimate(x).c_ip_interval, abs=1e-9)
    assert point.by_degree[1] == pytest.approx(1, abs=0.05)
    assert point.sectors and point.geometry
    assert done == sorted(done) and 0.8 <= done[-1] <= 1
    assert pickle.loads(pickle.dumps(point)).c_ip == point.c_ip


def test_an_rlc_sweep_stands_beside_its_closed_form(tmp_path):
    sweep = {"sweep.noise.temperature": [0.1, 1], "network.measured_noise_gain": 1.0}
    points = analyze(measured(tmp_path / "run", overrides=sweep), tasks=False).points
    for point, exact in zip(points, [1.7999, 1.1000], strict=True):
        assert point.theory_c_ip == pytest.approx(exact, abs=0.005)
        assert point.c_ip == pytest.approx(exact, abs=1.5 * point.split.half_width)
        assert point.measured_temperature == point.temperature == point.coords["noise.temperature"]
        assert point.tasks is None


def test_with_no_injected_noise_the_floor_explains_c_i(tmp_path):
    quiet = {"noise.temperature": 0, "simulation.floor": "5 mV", "taps": 1}
    (point,) = analyze(measured(tmp_path / "run", overrides=quiet), tasks=False).points
    assert point.c_i > 1e-3
    assert point.floor_c_i == pytest.approx(point.c_i, rel=0.1)


def test_a_single_trial_gives_tasks_and_says_so(tmp_path):
    u, x = line(inputs=1, trials=1, steps=4000)
    (point,) = analyze(write_store(tmp_path / "run", x, u), tasks={1: 3}).points
    assert (point.c_ip, point.rank) == (None, 2)
    assert "task capacities only" in point.notes[0]
    assert point.tasks.memory() == pytest.approx([0.5, 0.5, 0, 0], abs=0.04)


def test_an_unfinished_run_counts_every_trial(tmp_path):
    _, x = line()
    analysis = analyze(write_store(tmp_path / "run", [x[0], x[1, :1]], planned=6))
    (point,) = analysis.points
    assert (analysis.runs[0].committed, point.inputs, point.trials, point.total_trials) == (
        4,
        2,
        3,
        4,
    )
    assert point.c_ip == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("row", [0, 2])
def test_a_damaged_trial_is_named_and_left_out(tmp_path, row):
    u, x = line(inputs=1, trials=4)
    flip_a_bit(write_store(tmp_path / "run", x, u), row)
    (point,) = analyze(tmp_path / "run").points
    assert point.findings[0].code == "damaged"
    assert f"trial {row} of input 0" in point.findings[0].message
    assert point.c_ip == pytest.approx(estimate(np.delete(x, row, axis=1)).c_ip)
    assert point.tasks and point.diagnosis


def test_one_lost_point_does_not_hide_the_others(tmp_path):
    sweep = {"sweep.noise.temperature": [0.1, 1], "symbols": 200}
    run = measured(tmp_path / "run", overrides=sweep)
    for file in (run.points[0].folder("readout") / "c").rglob("*"):
        if file.is_file():
            file.write_bytes(b"")
    lost, kept = analyze(run).points
    assert (lost.c_ip, lost.total_trials, lost.findings[0].code) == (None, 0, "damaged")
    assert kept.c_ip == pytest.approx(1.1, abs=0.2)


@pytest.mark.parametrize(
    ("x", "options", "cause"),
    [
        (np.ones((1, 2, 50, 2)), {}, "constant"),
        (line(inputs=1, steps=20, features=30)[1], {}, "too few steps"),
        (line(trials=1)[1], {}, "one trial.*input="),
        (line()[1], {"tasks": "1:5"}, "tasks need the input"),
        (line()[1], {"taps": 2}, "raw samples"),
        (line()[1], {"channels": "v7"}, "v0, v1"),
        (line()[1], {"trials": "5-"}, "trials 0 to 2"),
        (line()[1], {"trials": "1:"}, "such as 0,2,5-7"),
    ],
)
def test_what_cannot_be_done_names_its_cause(tmp_path, x, options, cause):
    with pytest.raises(InputError, match=cause):
        analyze(write_store(tmp_path / "run", x), **options)


@pytest.fixture(scope="module")
def crossed(tmp_path_factory):
    design = {"noise.records": 3, "inputs": 3, "trials": 2, "symbols": 500}
    return measured(tmp_path_factory.mktemp("crossed") / "run", overrides=design)


def test_a_crossed_run_is_streamed(crossed):
    (point,) = analyze(crossed).points
    x = trials_of(crossed.points[0]).reshape(3, 3, 2, 500, 2)
    assert point.crossed.intervals == crossed_split(x).intervals
    assert point.c_ip == pytest.approx(1.1, abs=1.5 * point.split.half_width)
    assert abs(point.crossed.mixed) < 1e-3


@pytest.mark.parametrize("part", [{"inputs": [0]}, {"trials": [0]}], ids=str)
def test_part_of_a_crossed_run_never_counts_repeated_noise_as_signal(crossed, part):
    (point,) = analyze(crossed, tasks=False, **part).points
    assert (point.crossed, point.trials) == (None, 3)
    assert point.c_ip == pytest.approx(1.1, abs=0.12)


@pytest.mark.parametrize(("trials", "held"), [(1, 1.5), (4, 3.5)])
def test_few_long_trials_are_held_at_a_time(tmp_path, monkeypatch, trials, held):
    monkeypatch.setattr("innocap.capacity.moments.BATCH", 1)
    monkeypatch.setattr("innocap.capacity.moments.CACHE", 2**13)
    monkeypatch.setattr(tally, "KEPT", 100)
    _, x = line(1, trials, 500_000, 4)
    ((point,),) = open_trials(write_store(tmp_path / "run", x), None, Selection()).values()
    tracemalloc.start()
    tally.tally_chunk(point, slice(None))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < held * x[0, 0].nbytes


@pytest.mark.parametrize(("scope", "codes"), [("A", []), ("B", ["instruments_changed"])])
def test_a_run_resumed_on_other_instruments_says_so(tmp_path, scope, codes):
    _, x = line(inputs=1, trials=4)
    header = Header(("ref", "a", "b"), "ref", 4, None, None, {"digitiser": "A"})
    with RunWriter.create(tmp_path, header) as writer:
        writer.add_point({}, Sampling(500, None, None), ReadoutSet("default", ("a", "b")))
        for repeat, trial in enumerate(x[0]):
            if repeat == 3:
                writer.add_resumption({"digitiser": scope}, {})
            writer.append(0, Record("trial", repeat=repeat), None, trial)
    findings = analyze(tmp_path).points[0].findings
    assert [finding.code for finding in findings] == codes
    assert all("digitiser was A and is B" in f.message and f.size == 1 for f in findings)


@pytest.mark.parametrize(
    ("scope", "taps", "temperature", "circuit", "resolved"),
    [("DHO804", 4, 0, 3, 3), ("DS1054Z", 2, 0.001, 1.99764, 2), ("DS1054Z", 4, 0, 2, 2)],
)
def test_the_circuit_is_told_from_its_digitiser(
    tmp_path, scope, taps, temperature, circuit, resolved
):
    cold = {"taps": taps, "noise.temperature": temperature, "simulation.digitiser": scope}
    results = analyze(measured(tmp_path, bench="sim-rlc", overrides=cold), tasks=False)
    (point,) = results.to_dict()["points"]
    low, high = point["c_ip_without_floor_interval"]
    assert low < circuit < high < low + 0.05
    assert point["resolved_rank"] == resolved
    assert point["c_ip_interval"][0] < point["theory_c_ip"] < point["c_ip_interval"][1]
    assert "C_ip without floor" in str(results)
    assert ("lower bound" in str(results)) == (resolved < taps)


def test_a_floor_that_does_not_matter_is_not_shown(tmp_path):
    results = analyze(measured(tmp_path), tasks=False)
    assert results.points[0].c_ip_without_floor == pytest.approx(results.points[0].c_ip, abs=0.01)
    assert "without floor" not in str(results)
