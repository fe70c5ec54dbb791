"""The PyMeasure driver, installed as a stranger's plug-in would be."""

import runpy

from examples import pymeasure_driver
from innocap.api import load
from innocap.bench import served
from tests.chain import closed_form
from tests.runs import measured, split_at


def test_the_example_passes_the_loop_back_check(capsys):
    runpy.run_path(pymeasure_driver.__file__, run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.count("upright") == 4
    assert "FAIL" not in printed


def test_found_by_its_entry_point_it_meets_the_closed_form(tmp_path, monkeypatch):
    package = tmp_path / "my_lab-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: my-lab\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[innocap.drivers]\nmy-lab = examples.pymeasure_driver:connect\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    small = {"symbols": 600, "inputs": 1, "generator.rate": 600e3}
    protocol, bench = load("rlc-quick", "sim-rlc", small)
    with served(bench) as emulators:
        wiring = {
            "driver": "my-lab",
            "generator.address": emulators.bench.generator.address,
            "digitiser.address": emulators.bench.digitiser.address,
        }
        (point,) = measured(tmp_path / "run", "rlc-quick", "sim-rlc", small | wiring).points
        assert not emulators.generator.live
    split = split_at(point)
    assert abs(split.c_ip - closed_form(point, protocol, bench)) < 2 * split.half_width < 0.3
