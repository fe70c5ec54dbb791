import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import innocap
from innocap import paper
from innocap.analysis.sweep import holdouts, series
from innocap.errors import InputError
from innocap.report import point_figures, sweep_figures
from innocap.report.panel import Panel, Scale, log_ticks
from innocap.report.sheet import figure
from innocap.report.svg import svg
from innocap.report.sweep_figures import covers
from tests.report.conftest import HOSTILE
from tests.report.figure_1 import figure_1, prediction_error
from tests.runs import measured


def drawn(axes, style):
    return [line.get_xydata() for line in axes.lines if line.get_linestyle() == style]


def test_the_sweep_draws_the_estimates_and_the_closed_form(sweep):
    budget, _ = sweep.plot().axes
    assert drawn(budget, "None")[0].tolist() == [[p.temperature, p.c_ip] for p in sweep.points]
    theory = drawn(budget, "-")[0]
    assert theory[-1] == pytest.approx([10, sweep.points[-1].theory_c_ip], abs=2e-3)


def test_with_no_circuit_a_fit_takes_the_place_of_theory(sweep):
    unknown = replace(
        sweep, points=[replace(point, model=None, theory_c_ip=None) for point in sweep.points]
    )
    budget, _ = unknown.plot("sweep").axes
    assert drawn(budget, "--")[0][-1] == pytest.approx([10, 0.302], abs=0.06)


def test_a_sweep_of_single_trials_draws_the_task_total(sweep):
    points = [replace(point, split=None, c_ip=None) for point in sweep.points]
    total, _ = replace(sweep, points=points).plot("sweep").axes
    assert drawn(total, "None")[0].tolist() == [[p.temperature, p.tasks.total] for p in points]


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_a_fit_that_misses_the_data_is_not_drawn(sweep):
    pairs = zip(sweep.points, [0.01, 10, 0.1], strict=True)
    unknown = {"model": None, "theory_c_ip": None}
    points = [replace(p, coords={"noise.temperature": t}, **unknown) for p, t in pairs]
    budget, _ = replace(sweep, points=points).plot("sweep").axes
    assert not drawn(budget, "--")
    assert "to guide the eye" in legend(budget)


@pytest.fixture(scope="module")
def scored(sweep):
    return innocap.analyze(sweep.runs[0].path, tasks={1: 5, 2: 1}, scores="narma2")


def test_every_figure_stands_alone(scored):
    assert {"scores", "best", "score", "averaging"} < set(scored.plots())
    for name in scored.plots():
        figure = scored.plot(name, point=1)
        assert figure.get_suptitle() == ("T = 0.1" if name in point_figures.FIGURES else "")
        for axes in figure.axes:
            assert axes.get_xlabel() and legend(axes)
            assert "95 % interval" in legend(axes) or not axes.collections


def test_averaging_draws_the_split_of_each_mean(sweep):
    point = sweep.points[2]
    (axes,) = sweep.plot("averaging", point=2).axes
    shots, c_ip = drawn(axes, "None")[0].T
    assert shots.tolist() == [1, 2, 4]
    assert c_ip.tolist() == [point.split.averaged(m).c_ip for m in shots]


def texts(panel):
    """Each text of a panel's SVG, which must be well formed, with its x and y."""
    found = ElementTree.fromstring(svg(panel, 2)).findall(".//{*}text")
    return [("".join(t.itertext()), float(t.get("x")), float(t.get("y"))) for t in found]


def test_the_page_says_all_that_an_exported_figure_says(scored):
    def letters(text):
        return re.sub(r"\\mathrm|[${}_\u200b]", "", text)

    plots = [make(scored._summary()) for make in sweep_figures.FIGURES.values()]
    plots += [make(scored.points[1]) for make in point_figures.FIGURES.values()]
    for plot in filter(None, plots):
        for panel, axes in zip(plot.panels, figure(plot).axes, strict=True):
            said = [axes.get_xlabel(), axes.get_ylabel(), axes.get_title("left"), *legend(axes)]
            assert set(map(letters, said)) <= {letters(text) for text, _, _ in texts(panel)}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(-30, 30), st.integers(-9, 0), st.sampled_from([-1, 0, 1]), st.booleans())
def test_a_dot_of_the_page_is_where_the_ticks_say(power, finer, offset, log):
    y = 10.0**power * (offset + 10.0**finer * np.array([0.1, 0.37, 1]))
    y = 10.0 ** np.array([power + finer - 2, power - 0.5, power]) if log else y
    panel = Panel(Scale(HOSTILE, ticks={}), Scale(""))
    if log:
        panel.y = Scale("", ticks=log_ticks(y[0], y[-1]), log=True)
    panel.draw([1, 2, 3], y, "o", "#123456")
    dots = np.array(re.findall(r",([\d.]+)h0", svg(panel, 2)), float)
    ticks = [(t.replace("\u2212", "-"), at - 3) for t, _, at in texts(panel) if t not in HOSTILE]
    values, places = np.array(ticks, float).T
    stretch = np.log10 if log else lambda v: (v - y[0]) / np.ptp(y)
    assert 2 <= len(set(values)) == len(values) <= 7
    assert np.polyval(np.polyfit(stretch(y), dots, 1), stretch(values)) == pytest.approx(
        places, abs=0.3
    )
    assert dots[0] > dots[1] > dots[2]


def test_a_sweep_may_start_at_0_or_be_of_another_key(sweep):
    for key in "noise.temperature", "circuit.$\\odd$":
        pairs = zip(sweep.points, [0, 0.1, 10], strict=True)
        figure = replace(sweep, points=[replace(p, coords={key: x}) for p, x in pairs]).plot()
        assert figure.axes[0].get_xscale() == "symlog"
        assert "<svg" in figure._repr_svg_()


@pytest.mark.parametrize(("suffix", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_a_figure_saves_for_a_journal(sweep, tmp_path, suffix, start):
    sweep.plot("geometry", point=2).savefig(tmp_path / f"figure.{suffix}")
    content = (tmp_path / f"figure.{suffix}").read_bytes()
    assert content.startswith(start)
    assert b"/Type3" not in content


def test_a_missing_figure_names_those_there_are(sweep):
    with pytest.raises(InputError, match=r"no data for figure 'maps'.*sweep, best, tasks"):
        sweep.plot("maps")
    with pytest.raises(InputError, match="there is no figure 'swep'"):
        sweep.plot("swep")


def test_figure_1_matches_the_closed_form(tmp_path):
    points = figure_1(tmp_path, seed=1, inputs=1)
    assert sum(map(covers, points)) >= 10  # of 13: fewer has a chance of 0.3 %
    assert all(abs(p.c_ip - p.theory_c_ip) < 2 * p.split.half_width for p in points)
    assert prediction_error(points) < 0.04


def small(folder, number, overrides):
    recipe = paper.FIGURES[number]
    overrides = recipe.overrides | overrides
    return innocap.analyze(measured(folder, f"paper-figure-{number}", recipe.bench, overrides))


def test_figure_2_has_cubic_and_mixed_capacity_only_with_beta(tmp_path):
    grid = {"sweep.circuit.beta": [0, 0.1, 0.4], "sweep.noise.temperature": [0.03, 1, 10]}
    results = small(tmp_path, 2, grid | {"inputs": 2, "noise.records": 2, "symbols": 400})
    maps = {a.get_title("left"): a.collections[0].get_array() for a in results.plot("maps").axes}
    cubic, mixed = maps["Cubic"], maps["Mixed: input x noise"]  # rows are T, columns beta
    assert np.abs([cubic[:, 0], mixed[:, 0]]).max() < 0.04
    assert cubic[0, 1] > 0.15
    assert mixed[2, 2] > 0.15
    linear_only = innocap.analyze(tmp_path, tasks={1: 5}).plot("maps")
    assert "Cubic" not in [axes.get_title("left") for axes in linear_only.axes]
    assert [len(results.plot(name).axes) for name in ("sweep", "sectors", "cloud")] == [2, 2, 3]


def test_figure_3_predicts_temperatures_left_out(tmp_path):
    temperatures = {"sweep.noise.temperature": [0.03, 0.25, 1, 4, 8]}
    results = small(tmp_path, 3, temperatures | {"circuit.beta": 0.4, "inputs": 1})
    (fit,) = holdouts(series(results.points))
    assert max(fit.worst_error(1), fit.worst_error(3)) < 0.08
    assert fit.model.coefficients.any()
    assert fit.baseline.variance_ratio[-1] < 0.8  # the variance falls short of eq. 26
    _, cubic, _ = results.plot("fit").axes
    assert "eq. 27 fit, misses data" in legend(cubic)


def test_the_paper_command_writes_a_figure_and_never_over_one(tmp_path, monkeypatch):
    short = {"inputs": 1, "symbols": 200, "sweep.noise.temperature": [0.1, 1]}
    monkeypatch.setitem(paper.FIGURES, 1, replace(paper.FIGURES[1], overrides=short))
    assert len(list(paper.reproduce([1, 1], tmp_path))) == 1
    assert {path.suffix for path in tmp_path.iterdir()} == {".zarr", ".png", ".pdf", ".html"}
    for numbers, message in ([2, 1], "already exists"), ([2, 4], "no figure 4"):
        with pytest.raises(InputError, match=message):
            next(paper.reproduce(numbers, tmp_path))
    assert not list(tmp_path.glob("figure-2*"))
