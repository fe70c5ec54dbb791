"""Sweeps of the protocol's own keys, held to the closed form at every point."""

import json

import numpy as np
import pytest
import xarray as xr

import innocap
from innocap.acquisition.measurement import rehearse
from innocap.api import load
from innocap.errors import InputError
from tests.runs import Listener, measured

SMALL = {"symbols": 400, "inputs": 1, "trials": 4}


def assert_closed_form(results):
    for point in results.points:
        assert abs(point.c_ip - point.theory_c_ip) < 2 * point.split.half_width + 0.005


def test_time_taps_and_law_through_a_resume_to_every_output(tmp_path):
    sweep = {
        "drive.symbol_time": ["50 us", "0.2 ms"],
        "drive.law": ["Binary", "uniform"],
        "taps": [1, 3],
    }
    options = {"overrides": SMALL | {"sweep": sweep}}
    with pytest.raises(KeyboardInterrupt):
        measured(tmp_path / "run", operator=Listener(patience=12), **options)
    unfinished = innocap.analyze(tmp_path / "run", tasks=False).to_xarray(grid=True)
    assert unfinished.c_ip.isnull().any()
    results = innocap.analyze(measured(tmp_path / "run", resume=True, **options), tasks={1: 5})
    assert_closed_form(results)
    grid = results.to_xarray(grid=True)
    assert grid.c_ip.dims == tuple(sweep)
    for point in results.points:
        assert grid.c_ip.sel(point.coords) == point.c_ip
        assert len(point.features) == point.coords["taps"]
        assert point.symbol_time == pytest.approx(point.coords["drive.symbol_time"], rel=2e-3)
    assert "binary" in str(results)
    for suffix in ("csv", "json", "nc"):
        results.export(tmp_path / f"out.{suffix}")
    assert json.loads((tmp_path / "out.json").read_text())["points"][0]["coords"] == {
        "drive.symbol_time": 50e-6,
        "taps": 1,
        "drive.law": "binary",
    }
    assert xr.load_dataset(tmp_path / "out.nc")["drive.law"][2] == "uniform"
    page = results.write_report(tmp_path / "page.html").read_text("utf-8")
    assert "at 1 to 3 instants" in page
    assert "with equal chance or drawn uniformly" in page


@pytest.mark.parametrize("bench", ["sim-rlc", "sim-rlc-ni"])
def test_a_detuned_carrier_finds_its_own_symbol_time(bench, tmp_path):
    sweep = {"drive.carrier": ["4.7 kHz", 5400], "readout.cutoff": [1000]}
    changes = {"sweep": sweep, "drive.symbol_time": "1 ms", "symbols": 200, "taps": 1}
    results = innocap.analyze(measured(tmp_path / "run", bench=bench, overrides=SMALL | changes))
    assert_closed_form(results)
    carriers = [point.sampling.carrier for point in results.points]
    assert carriers == pytest.approx([4700, 5400], rel=5e-3)
    times = [point.symbol_time for point in results.points]
    assert np.multiply(times, carriers) == pytest.approx([5, 5])
    assert "symbol time (s)" in str(results)


def test_counts_may_differ_by_point(tmp_path):
    sweep = {"symbols": [200, 300], "trials": [2, 3], "washout": [40]}
    run = measured(tmp_path / "run", overrides={"inputs": 1, "sweep": sweep, "interleave": True})
    results = innocap.analyze(run, tasks=False)
    sizes = [(point.sampling.steps, point.trials) for point in results.points]
    assert sizes == [(200, 2), (200, 3), (300, 2), (300, 3)]
    assert results.to_xarray(grid=True).c_ip.shape == (2, 2, 1)


def test_the_law_alone_is_an_axis(tmp_path):
    changes = SMALL | {"sweep.drive.law": ["uniform", "gaussian"]}
    results = innocap.analyze(measured(tmp_path / "run", overrides=changes), tasks=False)
    assert "gaussian" in [t.get_text() for t in results.plot("sweep").axes[0].get_xticklabels()]
    assert results.to_xarray(grid=True).c_ip.dims == ("drive.law",)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"drive.law": ["uniform", "gaussian"], "drive.amplitude": [2]}, "limits"),
        ({"drive.law": ["uniform", "normal"]}, "drive.law"),
        ({"drive.symbol_time": ["100 us", "102 us"]}, "20.4 noise values"),
        ({"drive.carrier": ["10 kHz", "1 MHz"]}, "generator plays"),
        ({"readout.cutoff": [1000]}, "needs drive.carrier"),
        ({"taps": [1, 500]}, "lower taps"),
        ({"taps": [1, None]}, "plain numbers"),
        ({"trials": [2_000_000, 4_000_000]}, "the limit is"),
    ],
)
def test_a_bad_last_point_is_refused_before_anything_plays(sweep, message, tmp_path, source_peaks):
    with pytest.raises(InputError, match=message):
        measured(tmp_path / "run", overrides={"sweep": sweep})
    assert not any(source_peaks)
    assert not (tmp_path / "run").exists()


def test_a_dry_run_gives_the_span_of_symbol_times():
    changes = {"sweep.drive.symbol_time": ["50 us", "0.2 ms"]}
    expected = rehearse(*load("rlc-quick", "sim-rlc-ni", changes))
    assert "50 us to 200 us" in str(expected)
