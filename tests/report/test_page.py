import html
import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from innocap.capacity.intervals import quote
from innocap.cli import app
from innocap.errors import InputError
from innocap.report.methods import methods
from innocap.store import Resumption
from tests.report.browser import dom_of
from tests.report.conftest import HOSTILE, words


def sections(page):
    return re.findall(r'<section id="(\w+)"', page)


def test_a_sweep_opens_with_the_sweep_and_reaches_every_point(sweep, sweep_page):
    page = sweep_page.read_text(encoding="utf-8")
    assert sections(page) == [
        "sweep",
        "answer",
        "best",
        "tables",
        "points",
        "provenance",
        "methods",
    ]
    for number in range(3):
        assert f'href="#point-{number}"' in page and f'id="point-{number}"' in page
        assert all(f'id="{name}-{number}"' in page for name in sweep.plots(number)[2:])
    answer = words(page.split("</section>")[1])
    for point in sweep.points:
        assert quote(point.c_ip, point.c_ip_interval) in answer
        assert quote(point.c_i, point.c_i_interval) in answer
    (hum,) = (finding for finding in sweep.points[0].findings if finding.code == "hum")
    assert hum.remedy in answer
    assert "No findings" not in answer
    assert "&lt;sub&gt;" not in page


def test_the_methods_give_the_settings(sweep_page):
    text = words(sweep_page.read_text(encoding="utf-8").split('id="methods"')[1])
    for fact in [
        "simulated series RLC",
        "±100 mV",
        "held for 100.0",
        "0.01, 0.1, 10",
        "1,000 steps",
        "L = 10 mH, C = 100 nF, R = 50 \u03a9",
        "one after another, and so were the points",
        "not paired",
        "fixed beforehand",
    ]:
        assert fact in text


def test_the_methods_give_the_mask_the_order_and_the_stopping_rule(sweep):
    run = sweep.runs[0]
    protocol = run.header.protocol | {"paired": True, "interleave": True}
    protocol["drive"] = protocol["drive"] | {"mask": [1, -0.5]}
    protocol["stop"] = {"half_width": 0.01, "time": 600, "measure": "narma10"}
    text = methods(replace(run, header=replace(run.header, protocol=protocol)), sweep.points)
    for fact in ["mask (1, -0.5)", "interleaved", "were paired", "narma10 was within ±0.01"]:
        assert fact in text
    assert "or until 600 s of bench time were spent." in text and "widest" not in text
    extended = replace(run, resumptions=[Resumption(0, 12, {}, {"protocol's inputs": 2}, {})])
    assert "beforehand" not in methods(extended, sweep.points)
    assert "holds 5 of 12 planned" in methods(replace(run, committed=5), sweep.points)


def test_a_large_sweep_says_which_points_have_their_detail(sweep, tmp_path, monkeypatch):
    monkeypatch.setattr("innocap.report.DETAILED", 4)
    monkeypatch.setattr("innocap.report.point_figures.FIGURES", {})
    points = [
        replace(sweep.points[0], index=n, coords={"seed": n}, findings=[], model=None)
        for n in range(30)
    ]
    points[17].findings = sweep.points[0].findings
    page = replace(sweep, points=points).write_report(tmp_path / "a.html", point=5)
    page = page.read_text(encoding="utf-8")
    assert re.findall(r'id="point-(\d+)', page) == ["0", "5", "17", "29"]
    assert "These are 4 of the 30 points" in page
    assert re.findall(r"open>\s*<summary>(\d+)", page) == ["5"]


def test_the_page_needs_nothing_else_and_notes_stay_text(sweep_page):
    page = sweep_page.read_text(encoding="utf-8")
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:", "#poin"}
    assert "<script" not in page
    assert HOSTILE in words(page)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("trials", "features", "with_input", "figures"),
    [
        (1, 2, True, ["tasks"]),
        (3, 1, False, ["averaging", "geometry", "cloud", "drift", "spectrum"]),
    ],
)
def test_sections_with_no_data_are_left_out(
    stored, tmp_path, trials, features, with_input, figures
):
    out = tmp_path / "new folder" / "report.html"
    run = stored(trials, features, with_input)
    assert CliRunner().invoke(app, ["report", str(run), "--out", str(out)]).exit_code == 0
    page = out.read_text(encoding="utf-8")
    assert sections(page) == ["answer", *figures, "provenance", "methods"]
    assert "recorded by another program" in page
    assert "<script" not in page
    assert HOSTILE in words(page)


def test_a_page_is_replaced_only_on_request(stored, tmp_path):
    out = tmp_path / "report.html"
    out.write_text("mine")
    command = ["report", str(stored(1)), "--out", str(out)]
    assert "already exists" in str(CliRunner().invoke(app, command).exception)
    assert out.read_text() == "mine"
    assert CliRunner().invoke(app, [*command, "--overwrite", "--tasks", "1:3"]).exit_code == 0
    assert "delay up to 3 steps" in out.read_text(encoding="utf-8")


def test_what_cannot_be_written_is_named(sweep, tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        sweep.write_report(tmp_path)
    with pytest.raises(InputError, match=r"end a\.pdf in \.html"):
        sweep.write_report(tmp_path / "a.pdf")
    with pytest.raises(InputError, match="choose from 0 to 2"):
        sweep.write_report(tmp_path / "a.html", point=3)
    with pytest.raises(InputError, match="no trials yet"):
        replace(sweep, points=[]).write_report(tmp_path / "a.html")
    assert not list(tmp_path.iterdir())


def test_a_notebook_shows_the_table_and_the_findings(sweep):
    run = replace(sweep.runs[0], committed=5)
    points = [replace(point, origin=run) for point in sweep.points]
    shown = words(replace(sweep, runs=[run], points=points)._repr_html_())
    assert quote(sweep.points[1].c_ip, sweep.points[1].c_ip_interval) in shown
    assert "Hum, at" in shown
    assert "5 of 12 planned" in shown


def test_results_load_no_plotting_library():
    code = "import sys, innocap.report; print({'matplotlib', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


# A headless window cannot be as narrow as a phone, but a frame can.
MEASURE = """<script>onload = () => {
  const seen = [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, images = [...page.images];
    page.querySelectorAll("details").forEach(details => details.open = true);
    return {
      overflow: page.documentElement.scrollWidth - frame.clientWidth,
      broken: images.filter(image => !image.naturalWidth).length,
      images: images.length,
      rows: new Set(images.map(image => image.getBoundingClientRect().top)).size,
    };
  });
  document.body.textContent = JSON.stringify(seen);
}</script>"""


def test_it_lays_out_in_a_browser_at_desktop_and_phone_widths(sweep_page, tmp_path):
    page = html.escape(sweep_page.read_text(encoding="utf-8"))
    frames = "".join(f'<iframe width={width} srcdoc="{page}"></iframe>' for width in (1200, 340))
    probe = tmp_path / "probe.html"
    probe.write_text(f'<meta charset="utf-8">{frames}{MEASURE}', encoding="utf-8")
    dom = dom_of(probe.as_uri(), tmp_path)
    desktop, phone = json.loads(words(dom))
    assert desktop == {"overflow": 0, "broken": 0, "images": 39, "rows": 23}
    assert phone == {"overflow": 0, "broken": 0, "images": 39, "rows": 39}
