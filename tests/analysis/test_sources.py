"""Arrays, lists of runs and loaded settings give what one stored run gives."""

import inspect
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import innocap
from innocap.acquisition.operator import Operator
from innocap.analysis.result import FIELDS
from innocap.analysis.tally import LiveSplit
from innocap.analysis.trials import Origin, Trials
from innocap.api import load
from tests.runs import measured
from tests.stores import delay_line, write_store

TASKS = {1: 4, 2: 1}


@pytest.fixture(scope="module")
def line():
    u, x = delay_line(np.random.default_rng(0), 2, 4, 600, 2)
    return u, np.array(list(x))


def test_arrays_give_what_their_store_gives(line, tmp_path):
    u, x = line
    x = x * np.linspace(0.5, 1.5, 4)[:, None, None]
    arrays = innocap.analyze(x, u=u, tasks=TASKS)
    stored = innocap.analyze(write_store(tmp_path / "run", x, u), tasks=TASKS)
    ours, theirs = arrays.to_dict()["points"][0], stored.to_dict()["points"][0]
    for key in [*FIELDS, "c_ip_interval", "gamma", "by_degree"]:
        assert ours[key] == pytest.approx(theirs[key])
    assert ours["c_ip"] == pytest.approx(innocap.estimate(x).c_ip)
    assert [finding["code"] for finding in ours["findings"]] == ["drift"]
    assert arrays.plots() == stored.plots()
    assert "Drift" in arrays.write_report(tmp_path / "page.html").read_text("utf-8")
    arrays.export(tmp_path / "results.json")
    assert json.loads((tmp_path / "results.json").read_text("utf-8")) == arrays.to_dict()
    assert arrays.to_xarray().c_ip[0] == ours["c_ip"]


def test_a_data_array_is_read_by_its_names_and_can_be_selected_from(line):
    u, x = line
    labelled = xr.DataArray(x, {"feature": ["a", "b"]}, ("input", "trial", "step", "feature"))
    results = innocap.analyze(labelled.T, u=u, channels="b", trials="1-", tasks=TASKS)
    (point,) = results.points
    assert (point.features, point.inputs, point.trials) == (("b",), 2, 3)
    assert point.c_ip == pytest.approx(innocap.estimate(x[:, 1:, :, 1:]).c_ip)
    assert point.tasks.memory()[:2] == pytest.approx([0, 0.5], abs=0.08)


def test_a_complex_feature_is_i_and_q(line):
    (point,) = innocap.analyze(line[1][..., :1] + 1j * line[1][..., 1:]).points
    assert point.features == ("feature 0 I", "feature 0 Q")
    assert point.cloud.iq


@pytest.mark.parametrize("design", [{}, {"noise.records": 2}], ids=str)
def test_a_stored_point_as_a_labelled_array_gives_the_same(tmp_path, design):
    run = measured(tmp_path, overrides={"symbols": 300, "inputs": 2, "trials": 2} | design)
    x = run.points[0].to_xarray()
    (stored,) = innocap.analyze(run, tasks=TASKS).points
    for source in [x.T, x.values]:
        (point,) = innocap.analyze(source, u=x.symbols, tasks=TASKS).points
        assert point.c_ip_interval == pytest.approx(stored.c_ip_interval)
        assert point.by_degree == pytest.approx(stored.by_degree)
        assert bool(point.crossed) == bool(design)


def test_a_list_of_runs_is_one_set_of_results(line, tmp_path):
    sweep = {"sweep.noise.temperature": [0.1, 1], "symbols": 200}
    runs = [measured(tmp_path / "a", overrides=sweep), write_store(tmp_path / "b", *line[::-1])]
    results = innocap.analyze(runs, tasks=False)
    alone = [point for run in runs for point in innocap.analyze(run, tasks=False).points]
    assert [point.c_ip for point in results.points] == [point.c_ip for point in alone]
    assert [each["run"][-1] for each in results.to_dict()["points"]] == [*"aab"]
    assert results.plots(point=2)[0] == "sweep"
    page = results.write_report(tmp_path / "page.html", point=2).read_text("utf-8")
    assert page.count('class="methods"') == 2


def test_results_outlive_their_store(line, tmp_path):
    results = innocap.analyze(write_store(tmp_path / "run", *line[::-1]), tasks=TASKS)
    (tmp_path / "run").rename(tmp_path / "moved")
    results = pickle.loads(pickle.dumps(results))
    assert results.plots() == [
        "tasks",
        "averaging",
        "sectors",
        "geometry",
        "cloud",
        "drift",
        "spectrum",
    ]
    assert len(results.plot("cloud").axes) == 3


def test_a_run_takes_loaded_settings(tmp_path):
    protocol, bench = load("rlc-temperature", "sim-rlc-direct", {"symbols": 200, "inputs": 1})
    changes = {"noise.temperature": 0.5, "simulation.seed": 3}
    results = innocap.run(protocol, bench, out=tmp_path, overrides=changes, operator=Operator())
    (point,) = results.points
    assert (point.temperature, point.sampling.steps) == (0.5, 200)
    assert point.origin.header.bench["simulation"]["seed"] == 3


@pytest.mark.parametrize("design", [{}, {"noise.records": 2}], ids=str)
def test_the_live_split_is_that_of_the_analysis(tmp_path, design):
    run = measured(tmp_path, overrides={"symbols": 200, "inputs": 2, "trials": 2} | design)
    live = LiveSplit(run.committed // 2)
    live.update(run.points[0])
    assert live.split.c_ip_interval == innocap.analyze(run, tasks=False).points[0].c_ip_interval


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: innocap.analyze(None), "NoneType"),
        (lambda x: innocap.analyze(3), "shape"),
        (lambda x: innocap.analyze([]), "empty"),
        (lambda x: innocap.analyze({"x": x}), "dict"),
        (lambda x: innocap.analyze([x, "run.zarr"]), "only runs"),
        (lambda x: innocap.analyze("run.zarr", u=x), "go with arrays"),
        (lambda x: innocap.analyze(x, u=x[0]), "u has shape"),
        (lambda x: innocap.analyze(x * np.nan), "NaN"),
        (lambda x: innocap.analyze(x, tasks=TASKS), "pass it as u"),
        (lambda x: innocap.analyze(x, tasks=3), "tasks is 3"),
        (lambda x: innocap.analyze(x, channels=[2]), "choose from 0, 1"),
        (lambda x: innocap.analyze(x, progress=True), "a function"),
        (lambda x: innocap.analyze(x, taps=2), "raw samples"),
        (lambda x: innocap.analyze(x, scheduler=8786), "address"),
        (lambda x: innocap.run({}, "sim-rlc", out="run.zarr"), "protocol is of type dict"),
        (lambda x: innocap.run("rlc-quick", None, out="run.zarr"), "bench is of type"),
        (lambda x: innocap.run("rlc-quick", "sim-rlc", out=None), "out is of type"),
        (lambda x: innocap.run("rlc-quick", "sim-rlc", out="a", overrides=["a"]), "overrides"),
    ],
)
def test_what_is_of_the_wrong_type_is_named(line, call, cause):
    with pytest.raises(innocap.InnocapError, match=cause):
        call(line[1])


@pytest.mark.parametrize("name", ["analyze", "run", "task_capacities"])
def test_options_are_in_the_signature(name):
    kinds = {each.kind for each in inspect.signature(getattr(innocap, name)).parameters.values()}
    assert inspect.Parameter.VAR_KEYWORD not in kinds


@pytest.mark.parametrize("source", ["arrays", "import"])
def test_steps_that_a_trial_lacks_are_left_out_and_named(line, tmp_path, source):
    u, x = line[0][0], line[1][0].copy()
    x[1, 100:103, 0] = x[2, 400, 1] = np.nan
    if source == "arrays":
        with pytest.raises(innocap.InnocapError, match="trim=True"):
            innocap.analyze(x, u=u)
        results = innocap.analyze([*x[:3], x[3, :590]], u=u, trim=True, tasks=TASKS)
    else:
        x[3, 590:] = np.nan
        for k, trial in enumerate(x):
            np.savez(tmp_path / f"t{k}", u=u, a=trial[:, 0], b=trial[:, 1])
        options = {"readout": "a,b", "input": "u", "trim": True}
        run = innocap.import_recordings(tmp_path / "t?.npz", tmp_path / "run", **options)
        results = innocap.analyze(run, tasks=TASKS)
    (point,) = results.points
    whole = np.delete(x, [100, 101, 102, 400, *range(590, 600)], axis=1)
    assert point.c_ip == pytest.approx(innocap.estimate(whole).c_ip)
    assert point.tasks.memory() == pytest.approx([0.5, 0.5, 0, 0, 0], abs=0.08)
    assert point.sectors and point.geometry
    assert "14 of 600 steps (100 to 102, 400, 590 to 599)" in str(results)


@pytest.mark.parametrize(("driver", "shared"), [("ni-daqmx", True), ("scpi", False)])
def test_a_store_that_does_not_say_has_its_driver_s_clock(line, tmp_path, driver, shared):
    run = innocap.open_run(write_store(tmp_path / "run", line[1]))
    run.header = replace(run.header, bench=load("rlc-quick", "sim-rlc")[1].model_dump())
    run.header.bench["driver"] = driver
    assert Trials.from_store(Origin.of(run, {}), run.points[0]).shared_clock is shared
