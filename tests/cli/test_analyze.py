import csv
import json

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

from innocap import progress
from innocap.cli import app
from innocap.errors import InputError
from tests.stores import delay_line, write_store

KEYS = {"coords", "inputs", "trials", "rank", "c_ip", "c_i", "c_ip_interval", "gamma", "by_degree"}
KNOB = "=[red]knob\x1b"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("runs"), np.random.default_rng(0)
    u, x = delay_line(rng, 2, 3, 1000, 2)
    repeated = write_store(folder / "repeated.zarr", x, u, planned=9, coords={KNOB: -2.0})
    u, x = delay_line(rng, 1, 1, 1000, 3)
    return repeated, write_store(folder / "single.zarr", x, u)


def analyze(*arguments):
    return CliRunner().invoke(app, ["analyze", *map(str, arguments)], catch_exceptions=False)


def test_json_is_strict_and_alone_on_standard_output(runs, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    result = analyze(*runs, "--json", "--tasks", "1:4,2:1")
    repeated, single = json.loads(result.stdout, parse_constant=pytest.fail)["points"]
    assert repeated.keys() == single.keys() > KEYS
    assert repeated["c_ip"] == pytest.approx(1, abs=0.1)
    assert repeated["by_degree"] == pytest.approx({"1": 1, "2": 0}, abs=0.1)
    assert (single["c_ip"], single["trials"], single["rank"]) == (None, 1, 3)
    assert "analysing" in result.stderr


def test_runs_share_one_table_and_their_text_stays_text(runs):
    text = analyze(*runs).stdout
    assert "=[red]knob?" in text and "\x1b" not in text
    assert "0  repeated.zarr" in text and "1    single.zarr" in text
    text = " ".join(text.split())
    assert "6 of 9 planned trials" in text and "task capacities only" in text


def test_a_single_trial_shows_its_memory(runs):
    assert "Linear memory" in analyze(runs[1]).stdout


def test_csv_is_safe_in_a_spreadsheet_and_never_overwritten(runs, tmp_path):
    out = tmp_path / "results.csv"
    analyze(*runs, "--out", out)
    with out.open(encoding="utf-8-sig", newline="") as file:
        repeated, single = csv.DictReader(file)
    assert float(repeated[f"'{KNOB}"]) == -2
    assert float(repeated["c_ip_low"]) < float(repeated["c_ip"]) < float(repeated["c_ip_high"])
    assert single["c_ip"] == ""
    with pytest.raises(InputError, match="already exists"):
        analyze(*runs, "--out", out)


def test_netcdf_opens_in_xarray(runs, tmp_path):
    u, x = delay_line(np.random.default_rng(1), 1, 2, 500, 1)
    swept = write_store(tmp_path / "run", x, u, coords={"noise.temperature": 3.0})
    analyze(swept, runs[1], "--out", tmp_path / "results.nc")
    data = xr.load_dataset(tmp_path / "results.nc")
    assert data["noise.temperature"][0] == 3
    assert data.gamma.sum("direction")[0] == pytest.approx(float(data.c_ip[0]))
    assert data.by_degree.sel(degree=1).values == pytest.approx([0.5, 1.5], abs=0.15)
    assert np.isnan(data.c_ip[1])


def test_a_sample_is_owned_up_to_with_its_steps(tmp_path, monkeypatch):
    u, x = delay_line(np.random.default_rng(0), 4, 3, 1000, 2)
    path = write_store(tmp_path / "run", x, u)
    assert "sample" not in analyze(path, "--tasks", "1:8").stdout
    monkeypatch.setattr("innocap.analysis.tally.KEPT", 2000 * 18)
    monkeypatch.setattr("innocap.analysis.point.BLOCK_STEPS", 6000)
    (point,) = json.loads(analyze(path, "--tasks", "1:8", "--json").stdout)["points"]
    assert (point["tasks"]["steps"], point["sectors"]["steps"]) == (2 * 992, 6000)
    CliRunner().invoke(app, ["report", str(path), "--tasks", "1:8", "--out", f"{path}.html"])
    page = (tmp_path / "run.html").read_text(encoding="utf-8")
    for text in (analyze(path, "--tasks", "1:8").stdout, " ".join(point["notes"]), page):
        text = " ".join(text.split())
        assert "1,984 of the 4,000 steps" in text and "6,000 of the 12,000 steps" in text
