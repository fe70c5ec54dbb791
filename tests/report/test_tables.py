"""The terminal's tables, the labels of several runs, and tables as LaTeX and Markdown."""

import re
import shutil
import subprocess
from dataclasses import replace

import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from typer.testing import CliRunner

import innocap
from innocap.analysis import sweep as sweeps
from innocap.cli import app
from innocap.report import terminal
from innocap.report.tables import Estimate, ResultTable, Row
from tests.report.conftest import words

MARKUP = "*a* _b_ [c](d) <i>|`e` \\input{f} & 5% $g^2$ ~#\u00e9\u901a"


def flowing(results):
    return " ".join(str(results).split())


def test_the_first_table_answers_and_says_what_to_quote(sweep, stored):
    first = flowing(sweep).split("Quote")[0]
    assert "input capacity" in first and "innovation capacity" in first
    for point in sweep.points:
        assert str(Estimate(point.c_ip, point.c_ip_interval)) in first
    assert "Quote C_ip" in flowing(sweep).split("Trials and bench")[0]
    assert "quote the task total, as a lower bound" in flowing(innocap.analyze(stored(1)))


def test_the_first_table_keeps_its_labels_unless_the_intervals_gain_by_losing_them():
    def first_row(label, reach):
        cells = dict.fromkeys("ab", Estimate(1, (1 - reach, 1 + reach)))
        table = ResultTable("Title", [Row(n, {"name": label}, cells) for n in range(2)])
        return terminal.text([table], []).splitlines()[2].split()

    assert first_row("x" * 40, 0.01)[:3] == ["0", "1.000", "[0.990,"]
    assert first_row("x" * 20, 1e-8)[:3] == ["x" * 20, "1.00000", "+-0.00001"]


def test_the_toolkit_s_own_symbols_pass_through_any_pipe(sweep):
    keys = ["circuit.beta", "circuit.resistance", "noise.density"]
    points = [replace(p, coords=dict.fromkeys(keys, p.temperature)) for p in sweep.points]
    assert str(replace(sweep, points=points)).isascii()


NAMES = st.text("abc xyz", min_size=1, max_size=60).filter(str.strip)
ESTIMATES = st.builds(
    lambda value, power: Estimate(value, (value - 10**power, value + 2 * 10**power)),
    st.floats(-1, 999),
    st.integers(-10, 1),
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.dictionaries(NAMES, NAMES, max_size=5),
    st.lists(st.dictionaries(NAMES, ESTIMATES, min_size=1, max_size=9), min_size=1, max_size=3),
)
def test_no_table_is_wider_than_80_columns_or_loses_a_value(label, cells):
    table = ResultTable("Title", [Row(number, label, each) for number, each in enumerate(cells)])
    text = terminal.text([table], ["a long remark " * 20])
    assert max(map(len, text.splitlines())) <= 80
    shown = [(float(n), len(n.partition(".")[2])) for n in re.findall(r"-?\d+\.\d+", text)]
    for cell in (cell for each in cells for cell in each.values()):
        assert any(abs(cell.value - number) <= 10**-places for number, places in shown)


def changed(point, path, **changes):
    """The point, as the only one of a run at `path` whose protocol has these dotted keys."""
    protocol = innocap.config.flatten(point.origin.header.protocol) | changes
    protocol = {key: value for key, value in protocol.items() if not key.startswith("sweep")}
    protocol = innocap.config.validate(innocap.protocol.Protocol, protocol, "test")
    header = replace(point.origin.header, protocol=protocol.model_dump(mode="json"))
    return replace(point, origin=replace(point.origin, path=path, header=header), coords={})


def together(sweep, points):
    return replace(sweep, runs=[point.origin for point in points], points=points)


def test_runs_are_labelled_by_the_settings_that_differ(sweep, tmp_path):
    points = [
        changed(point, tmp_path / f"{seed}.zarr", seed=seed, **{"drive.amplitude": volts})
        for seed, (point, volts) in enumerate(zip(sweep.points, [0.3, 0.1, 0.2], strict=True))
    ]
    results = together(sweep, points)
    assert "C_ip is highest at amplitude = 0.3 V." in flowing(results)
    assert "1.zarr has drive.amplitude = 0.1, seed = 1." in flowing(results)
    assert results.to_dataframe()["drive.amplitude"].tolist() == [0.3, 0.1, 0.2]
    axes = results.plot("sweep").axes[0]
    assert axes.get_xlabel() == "amplitude (V)"
    assert axes.lines[0].get_xydata().tolist()[0] == [0.1, points[1].c_ip]


@pytest.mark.parametrize(
    ("changes", "labels"),
    [
        ({}, [{"run": "a/run.zarr"}, {"run": "b/run.zarr"}]),
        ({"notes": "other"}, [{"run": "a/run.zarr"}, {"run": "b/run.zarr"}]),
        ({"seed": 7}, [{"seed": 1}, {"seed": 7}]),
        ({"drive.law": "binary"}, [{"drive.law": "uniform"}, {"drive.law": "binary"}]),
        ({"drive.mask": [1, -1]}, [{"drive.mask": "none"}, {"drive.mask": "1 -1"}]),
        (
            {"symbols": 99, "washout": 9, "taps": 9, "drive.offset": 0.1},
            [{"run": "a/run.zarr"}, {"run": "b/run.zarr"}],
        ),
    ],
)
def test_a_label_is_what_tells_runs_apart(sweep, tmp_path, changes, labels):
    first = changed(sweep.points[0], tmp_path / "a" / "run.zarr")
    second = changed(sweep.points[1], tmp_path / "b" / "run.zarr", **changes)
    assert list(sweeps.labels([first, second]).values()) == labels
    together(sweep, [first, second]).export(tmp_path / "both.nc")
    assert changes.keys() - {"notes"} <= set(xr.load_dataset(tmp_path / "both.nc").variables)


def test_runs_are_labelled_by_where_a_knob_stood(sweep):
    points = []
    for point, volts in zip(sweep.points, [1.0, 2.0], strict=False):
        knob = {"bounds": [0, 5], "safe": 0, "value": volts, "function": "dial.py:bias"}
        header = point.origin.header
        header = replace(header, bench=header.bench | {"knobs": {"bias": knob}})
        points.append(replace(point, origin=replace(point.origin, header=header), coords={}))
    assert list(sweeps.labels(points).values()) == [{"circuit.bias": 1}, {"circuit.bias": 2}]


@pytest.mark.parametrize("suffix", [".csv", ".json", ".tex", ".md", ".nc", ".html"])
def test_no_file_holds_an_absolute_path(sweep, tmp_path, suffix):
    secret = tmp_path / "secret" / "folder"
    point = changed(sweep.points[0], secret / "run.zarr", notes=f"see {secret / 'book.pdf'}")
    finding = replace(point.findings[0], message=f"{secret / 'a.bin'} is damaged")
    point = replace(point, notes=[f"read {secret / 'x.csv'}"], findings=[finding], split=None)
    results, out = together(sweep, [replace(point, diagnosis=None)]), tmp_path / f"out{suffix}"
    results.write_report(out) if suffix == ".html" else results.export(out)
    assert b"x.csv" in out.read_bytes() and b"secret" not in out.read_bytes()


def test_a_run_in_the_working_folder_keeps_a_path_that_opens(sweep, monkeypatch):
    monkeypatch.chdir(sweep.runs[0].path.parent.parent)
    assert innocap.open_run(sweep.to_dict()["runs"][0]["path"]).committed == 12


@pytest.fixture(scope="module")
def marked_up(sweep):
    points = [replace(p, coords={f"circuit.{MARKUP}": MARKUP, **p.coords}) for p in sweep.points]
    return replace(sweep, points=points)


def test_markdown_shows_the_numbers_and_keeps_text_as_text(marked_up):
    page = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(marked_up.to_markdown())
    )
    cells = [words(cell) for cell in re.findall(r"<t[dh][ >].*", page)]
    point = marked_up.points[0]
    assert cells[0] == MARKUP
    assert cells[6:9] == [MARKUP, "0.01", str(Estimate(point.c_ip, point.c_ip_interval))]
    assert not re.search("<(a|i|em|code|s)[ >]", page)
    assert "[hum]" in page


def test_latex_gives_the_ends_of_an_interval(sweep):
    value, above, below = re.search(r"\$([\d.]+)\^{\+(.*?)}_{-(.*?)}", sweep.to_latex()).groups()
    ends = float(value) - float(below), float(value) + float(above)
    assert ends == pytest.approx(sweep.points[0].c_ip_interval, abs=0.05 * float(above))


def test_latex_compiles_within_the_page_whatever_the_names(marked_up, tmp_path):
    coords = {"circuit.W" + "w" * 60: "M" * 70, "drive.law": "a name of many words " * 4}
    fine = {"c_ip": 1.9999991, "c_ip_interval": (1.9999990, 1.9999992)}
    many = [replace(p, coords=coords | p.coords, **fine) for p in marked_up.points]
    text = marked_up.to_latex() + replace(marked_up, points=many).to_latex()
    (tmp_path / "tables.tex").write_text(text, encoding="utf-8")
    assert r"\input{f}" not in re.sub("(?m)^%.*", "", marked_up.to_latex())
    if not shutil.which("pdflatex"):
        pytest.skip("LaTeX is not installed")
    document = r"\documentclass{article}\begin{document}\input{tables}\end{document}"
    line = ["pdflatex", "-halt-on-error", "-no-shell-escape", document]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout[-600:]
    assert b"Overfull" not in done.stdout


def test_the_commands_share_their_options_and_name_the_best(sweep, tmp_path):
    run, out = str(sweep.runs[0].path), tmp_path / "tables.md"
    options = ["--tasks", "1:5,2:1", "--score", "narma2", "--best", "degree_1"]
    text = " ".join(CliRunner().invoke(app, ["analyze", run, *options]).stdout.split())
    assert CliRunner().invoke(app, ["report", run, "--out", str(out), *options]).exit_code == 0
    for each in text, out.read_text(encoding="utf-8"):
        assert "linear capacity is highest at T = 0.01" in each
        assert "narma2 is lowest at" in each and "from innovation" in each
    refused = CliRunner().invoke(app, ["analyze", run, "--no-tasks", "--best", "nonlinear"])
    assert "choose from c_ip" in str(refused.exception)


def test_json_names_the_best_point(sweep):
    assert sweep.best().point is sweep.points[0]
    assert sweep.to_dict()["best"]["c_ip"]["coords"] == {"noise.temperature": 0.01}
