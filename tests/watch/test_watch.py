import html
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest

import innocap
from innocap.acquisition.operator import Operator
from innocap.capacity.intervals import quote
from innocap.errors import InputError, StoreError
from innocap.store import ReadoutSet, Record, RunWriter, Sampling, pack
from innocap.store.files import Files
from innocap.watch import server
from innocap.watch.server import page, serving
from innocap.watch.watcher import Watcher
from tests.report.browser import dom_of
from tests.store import runs

HOSTILE = "<img src=x onerror=alert(1)>"
STEPS = 200


def words(text):
    text = re.sub(r"(?s)<style>.*</style>|<[^>]*>", "", text)
    return " ".join(html.unescape(text).split())


def seen(watcher, pinned=""):
    while watcher.work():
        pass
    return words(page(watcher, pinned))


def begin(path, planned=12):
    writer = RunWriter.create(path, replace(runs.HEADER, planned=planned, protocol=None))
    readouts = ReadoutSet("default", (HOSTILE, "Q"))
    writer.add_point({}, Sampling(STEPS, 1e-4, 1e6, carrier=1e4), readouts)
    return writer


def play(writer, input, repeats=range(3), **fields):
    """Commit trials, one every 2 s, and give their readouts."""
    signal = np.random.default_rng(input).normal(size=(STEPS, 2))
    x = [signal + np.random.default_rng([input, k, 1]).normal(size=(STEPS, 2)) for k in repeats]
    for k, values in zip(repeats, x, strict=True):
        record = Record("trial", input, repeat=k, time=6.0 * input + 2 * k, **fields)
        writer.append(0, record, None, values)
    return x


def quoted(x):
    split = innocap.estimate(np.array(x))
    return quote(split.c_ip, split.c_ip_interval)


@pytest.mark.parametrize(
    "design",
    [{"sweep.noise.temperature": [0.1, 1]}, {"noise.records": 2}],
    ids=["sweep", "crossed"],
)
def test_it_follows_a_run_from_before_it_exists_to_its_analysis(tmp_path, design):
    watcher, pages = Watcher(tmp_path / "run"), []

    class Looking(Operator):
        def progress(self, done, planned):
            pages.append(seen(watcher))
            assert "Measuring" in pages[-1]

    assert "Waiting for the run" in seen(watcher)
    small = {"symbols": 200, "inputs": 2, "trials": 2} | design
    results = innocap.run(
        "rlc-quick", "sim-rlc-direct", out=watcher.path, overrides=small, operator=Looking()
    )
    before = runs.contents(watcher.path)
    for path in (watcher.path, pack(watcher.path, tmp_path / "run.zip")):
        for point in results.points:
            shown = seen(watcher if path.is_dir() else Watcher(path), str(point.index))
            assert "Finished: 8 of 8 trials" in shown
            assert f"Input capacity Cip {quote(point.c_ip, point.c_ip_interval)}" in shown
            assert f"trial 1 of input 1{', noise record 1,' * bool(point.crossed)} at" in shown
    assert "0 of 8 trials" in pages[0]
    assert runs.contents(watcher.path) == before


def test_it_shows_each_trial_the_time_left_and_a_retake(tmp_path):
    watcher = Watcher(tmp_path)
    with begin(tmp_path) as writer:
        first = play(writer, 0, range(2))
        assert quoted(first) in seen(watcher)
        first += play(writer, 0, [2])
        both = [first, play(writer, 1)]
        shown = seen(watcher)
        assert "Measuring: 6 of 12 trials. Time left: about 12 s" in shown
        assert quoted(both) in shown
        assert "trial 2 of input 1" in shown
        assert [stage.trials for stage in watcher.estimates[0].history] == [2, 3, 6]
        writer.put_settings(0, 1, {})
        assert quoted(both) not in words(page(watcher))
        assert quoted(play(writer, 2, take=1, clipped=(0.0, 0.1))) in seen(watcher)
    shown = seen(watcher)
    assert "Stopped after 3 of 12" in shown
    assert "channel v clipped in 3 of 3" in shown.replace("Channel", "channel")


def test_it_sees_a_death_a_mended_trial_and_a_new_run_in_the_same_place(tmp_path):
    watcher = Watcher(tmp_path / "run")
    with begin(watcher.path) as writer:
        x = [play(writer, 0), play(writer, 1)]
    shard = runs.unseal(watcher.path) / "point_0000/readouts/default/readout/c/0/0/0"
    data = bytearray(shard.read_bytes())
    data[5000] ^= 1
    shard.write_bytes(data)
    shown = seen(watcher)
    assert "died after 6 of 12" in shown
    assert "trial 0 of input 0 at point 0 is damaged" in shown
    assert tmp_path.name not in shown
    with RunWriter.resume(watcher.path) as writer:
        assert "Measuring" in seen(watcher)
        writer.reject_damaged()
        play(writer, 0, [0])
    shown = seen(watcher)
    assert f"Cip {quoted(x).split()[0]}" in shown
    assert "is damaged" not in shown
    shutil.rmtree(watcher.path)
    with begin(watcher.path, planned=3) as writer:
        x = play(writer, 7)
    assert quoted(x) in seen(watcher)
    assert watcher.state == "finished"


def test_a_refresh_reads_no_more_of_a_larger_store(tmp_path, monkeypatch):
    monkeypatch.setattr("innocap.watch.estimate.SAMPLE", (2**21, 6))
    watcher, array, sizes, read = Watcher(tmp_path), Files.array, [], []

    def counted(files, file, *span, **size):
        data = array(files, file, *span, **size)
        sizes.append(len(data))
        assert file.name not in ("zarr.json", "writer.lock")  # Windows could not replace them.
        return data

    with begin(tmp_path) as writer:
        for *earlier, latest in (range(3), range(3, 30)):
            for input in earlier:
                play(writer, input)
            seen(watcher)
            play(writer, latest)
            with monkeypatch.context() as patch:
                patch.setattr(Files, "array", counted)
                patch.setattr(watcher, "_examine_after", 0)
                seen(watcher)
            read.append(sum(sizes) - sum(read))
    assert 0 < read[1] < 1.5 * read[0]


def test_an_import_with_steps_left_out_has_the_c_ip_of_the_other_steps(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=STEPS) + rng.normal(size=(3, STEPS))
    x[1, 20:30] = np.nan
    np.save(tmp_path / "x.npy", x)
    options = {"readout": "data", "axes": "trial,sample", "trim": True}
    innocap.import_recordings(tmp_path / "x.npy", tmp_path / "run", **options)
    shown = seen(Watcher(tmp_path / "run"))
    assert quoted(np.delete(x, range(20, 30), axis=1)[..., None]) in shown
    assert "damaged" not in shown


def test_what_is_no_run_is_refused(tmp_path):
    (tmp_path / "data.csv").write_text("1,2")
    for path in (tmp_path, tmp_path / "data.csv"):
        with pytest.raises(StoreError, match="no commit record"):
            Watcher(path)


def get(url, path="/", **headers):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_it_answers_only_to_this_computer_and_gives_no_files(tmp_path):
    watcher = Watcher(runs.write(tmp_path))
    with serving(watcher) as url:
        assert urlsplit(url).hostname == "127.0.0.1"
        assert get(url, Host="localhost:8000")[0] == 200
        for host in ("example.org", "127.0.0.1.example.org", "[", ""):
            assert get(url, Host=host)[0] == 403
        assert get(url, "/commits")[0] == 404
        with pytest.raises(InputError, match="cannot listen"), serving(watcher, urlsplit(url).port):
            pass


def test_a_browser_keeps_up_without_reloading_and_shows_names_as_text(tmp_path, monkeypatch):
    watcher, x = Watcher(tmp_path / "run"), []

    def page_of_a_run_that_moves_on(watcher, pinned):
        text = page(watcher, pinned)
        if len(x) < 2:
            x.append(play(writer, len(x)))
            seen(watcher)
        return text

    monkeypatch.setattr(server, "page", page_of_a_run_that_moves_on)
    with begin(watcher.path) as writer, serving(watcher) as url:
        dom = dom_of(url, tmp_path, "--virtual-time-budget=2000")
    shown = words(dom)
    assert "6 of 12 trials" in shown
    assert quoted(x) in shown
    assert HOSTILE in shown
    assert (dom.count("<svg xmlns"), dom.count("<img")) == (3, 0)
    assert re.search(r'id="cut-off"[^>]* hidden', dom)


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process there")
def test_the_command_prints_its_url_and_ends_at_ctrl_c(tmp_path):
    line = [sys.executable, "-m", "innocap", "watch", tmp_path / "run", "--no-browser"]
    with subprocess.Popen(
        line,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())[0]
            assert process.stdout.readline().endswith("waiting\n")
            assert "Waiting" in get(url)[1]
        finally:
            process.send_signal(signal.SIGINT)
    assert (process.returncode, list(tmp_path.iterdir())) == (0, [])
