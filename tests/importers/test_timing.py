"""Time axes: rounded, uneven, backwards, dated, in segments and with rows lost."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nptdms import ChannelObject, TdmsWriter

import innocap
from innocap import import_recordings, open_run, read_recording
from innocap.errors import InputError
from innocap.importers.timebase import fit_clock

RNG = np.random.default_rng(0)
U = RNG.uniform(-1, 1, 300).round(4)
Y = (U + RNG.normal(0, 0.2, (3, 300))).round(4)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(header, *columns, name="a.csv", separator=","):
    rows = (separator.join(map(str, row)) for row in zip(*columns, strict=True))
    with open(name, "w", encoding="utf-8") as file:  # noqa: PTH123
        file.write("\n".join([*header.splitlines(), *rows, ""]))
    return name


def readouts(run):
    (point,) = open_run(run).points
    return np.stack([point.readout(row) for row in point.rows("trial")])[..., 0]


@given(
    interval=st.floats(1, 9.99),
    first=st.sampled_from([0, -0.5, -0.8, 0.3]),
    count=st.integers(2000, 30_000),
    form=st.sampled_from(["%.3e", "%.2e", "%.5g", "%.5f", "%.7f", "float32"]),
)
def test_the_interval_of_rounded_times_is_fitted_to_them_all(interval, first, count, form):
    time = (np.arange(count) + first * count) * interval * 1e-6
    written = time.astype(np.float32) if form == "float32" else np.char.mod(form, time)
    clock = fit_clock(written.astype(float))
    assert (clock.spacing, clock.jumps) == ("even", ())
    assert clock.interval == pytest.approx(interval * 1e-6, rel=5e-4)


@pytest.mark.parametrize("form", ["%.3f", "%.4f", "%.6e"])
@pytest.mark.parametrize("lost", [[1], [150], [298], [20, 21, 200], [40, 90, 250]])
def test_rounding_does_not_hide_a_lost_row(form, lost):
    time = np.char.mod(form, np.delete(np.arange(300) * 1e-3, lost)).astype(float)
    clock = fit_clock(time)
    assert (clock.jumps[0], clock.interval) == (lost[0], 1e-3)


@pytest.mark.parametrize(
    ("header", "first", "form", "name"),
    [("", -1e-3, "%.2e", "ch0"), ("a,b", -0.02, "%.2e", "b"), ("", 9.997, "%.6g", "ch0")],
)
def test_a_rounded_time_column_is_no_channel(header, first, form, name):
    dataset = read_recording(write(header, np.char.mod(form, first + np.arange(300) * 2e-5), U))
    assert (list(dataset), dataset.sample_interval) == ([name], pytest.approx(2e-5, rel=0.01))


@pytest.mark.parametrize(
    ("header", "first"),
    [
        ("Second,First", Y[0]),
        ("trial,u", np.arange(300) // 10),
        ("T,u", 20 + np.abs(U).cumsum()),
        ("Time (ticks),u", np.arange(300) * 2.5),
        ("Index,u", np.arange(300)[::-1]),
        ("", 1 - np.exp(-np.arange(300) / 90)),
        ("ramp,u", np.linspace(0, 1, 300)),
        ("step,u", 1 - np.exp(-np.arange(300) / 50)),
        ("x,u", Y[0]),
        ("Frequency (Hz),u", np.arange(300) * 0.5),
    ],
)
def test_a_channel_that_only_resembles_time_stays(header, first):
    dataset = read_recording(write(header, first, U))
    assert (list(dataset), dataset.attrs.get("sample_interval")) == (
        (header or "ch0,ch1").split(","),
        None,
    )


def test_time_that_runs_backwards_is_turned_round():
    path = write("#,Time(ms),CH1(mV)", range(300), np.arange(300)[::-1] / 100, U * 1000)
    dataset = read_recording(path)
    np.testing.assert_allclose(dataset.CH1, U[::-1])
    assert (dataset.sample_interval, "backwards" in dataset.notes[0]) == (1e-5, True)
    np.testing.assert_allclose(readouts(import_recordings(path, "run", readout="CH1")), [U[::-1]])


def test_each_channel_has_the_time_column_before_it():
    n = np.arange(300)
    dataset = read_recording(write("time (s),a,time (s),b", n / 1000, U, n / 500, U))
    assert (dataset.a.sample_interval, dataset.b.sample_interval) == (1e-3, 2e-3)
    with pytest.raises(InputError, match="one rate"):
        import_recordings("a.csv", "run", readout="a,b")


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("time", "{:%Y-%m-%d %H:%M:%S.%f}"),
        ("when", "{:%Y-%m-%dT%H:%M:%S.%f}Z"),
        ("when", "{:%Y-%m-%dT%H:%M:%S.%f}+01:00"),
        ("Date,Time", "{0:%d/%m/%Y},{0:%H:%M:%S.%f}"),
        ("Date,Time", "{0:%m/%d/%Y},{0:%I:%M:%S.%f %p}"),
        ("Time", "{:%b %d %Y %H:%M:%S.%f}"),
        ("Zeit", "{:%d.%m.%Y %H:%M:%S.%f}"),
        ("Time", "{:%H:%M:%S.%f}"),
        ("Time", "{:%H:%M:%S}"),
        ("Date,Time,Fractional Seconds", "{0:%m/%d/%Y},{0:%H:%M:%S},.{0:%f}"),
    ],
)
def test_dates_give_the_interval_across_midnight(header, form):
    times = [datetime(2024, 2, 1, 23, 59, 30) + timedelta(seconds=n / 4) for n in range(300)]
    dataset = read_recording(write(header + ",u", map(form.format, times), U))
    assert (list(dataset), dataset.notes) == (["u"], [])
    assert dataset.sample_interval == pytest.approx(0.25, rel=1e-3)


@pytest.mark.parametrize(
    ("first", "step", "interval"),
    [
        (45_352.5, 0.5 / 86_400, 0.5),
        (45_352.5, 1e-3, 1e-3),
        (1.7e9, 0.01, 0.01),
        (1.7e12, 10, 0.01),
    ],
)
def test_dates_as_numbers_are_told_from_seconds(first, step, interval):
    dataset = read_recording(write("time,u", first + step * np.arange(300), U))
    assert dataset.sample_interval == pytest.approx(interval)


def test_a_last_row_with_no_time_is_no_sample(monkeypatch):
    monkeypatch.setattr("innocap.importers.rows._SLAB_BYTES", 1000)
    monkeypatch.setattr("innocap.importers.rows._TAIL_BYTES", 100)
    path = write("time (s),u", [*np.arange(299) / 1000, ""], U)
    with pytest.raises(InputError, match="line 301"):
        import_recordings(path, "run", readout="u")


def simulated_rc(symbols, rng):
    """An RC of one symbol time, at steps that begin short after each edge and then double."""
    time, drive, response, level = [], [], [], 0.0
    for n, symbol in enumerate(symbols):
        after = np.append(
            np.minimum(2.0 ** np.arange(9) / 1000, 0.1).repeat([1] * 8 + [7]).cumsum(), 1
        )
        after[:-1] *= rng.uniform(0.9, 1)
        time += [*(n + after) * 1e-3]
        drive += [symbol] * len(after)
        response += [*symbol + (level - symbol) * np.exp(-after)]
        level = response[-1]
    return time, drive, response


@pytest.mark.parametrize("rate", [None, "40 kHz"])
def test_a_simulators_steps_are_resampled(rate):
    path = write("time\tV(in)\tV(out)", *simulated_rc(U, RNG), separator="\t")
    names = {"readout": "V(out)", "input": "V(in)", "symbol_time": 1e-3, "rate": rate}
    run = import_recordings(path, "run", **names)
    assert "resampled evenly" in str(run)
    assert "held symbols" not in str(run)
    assert run.steps >= 296
    total = innocap.analyze(run, tasks={1: 8}).points[0].tasks.total
    assert total == pytest.approx(1, abs=0.03)


def test_stepped_runs_with_steps_of_their_own_are_trials(tmp_path):
    runs = [zip(*simulated_rc(U, RNG), strict=True) for _ in range(3)]
    lines = ["time\tV(in)\tV(out)"]
    for n, rows in enumerate(runs):
        lines += [
            f"Step Information: R=1K  (Run: {n + 1}/3)",
            *(f"{t}\t{u}\t{y}" for t, u, y in rows),
        ]
    (tmp_path / "a.txt").write_text("\n".join([*lines, ""]))
    x = readouts(
        import_recordings("a.txt", "run", readout="V(out)", input="V(in)", symbol_time=1e-3)
    )
    assert x.shape[0] == 3
    assert np.ptp(x, axis=0).max() < 2e-3


def test_a_loggers_jittered_rows_stay_steps():
    time = RNG.choice([0.187, 0.203, 0.218], 300).cumsum()
    run = import_recordings(write("time (s),u", time, U), "run", readout="u")
    np.testing.assert_array_equal(readouts(run), [U])


def test_jittered_samples_of_symbols_are_read_at_their_times():
    time = np.r_[0, RNG.uniform(0.8, 1.2, 5000).cumsum()] * 1e-3
    run = import_recordings(
        write("time (s),y", time, np.sin(20 * time)), "run", readout="y", symbol_time=0.02
    )
    truth = np.sin(20 * 0.02 * (2 + np.arange(run.steps)))
    np.testing.assert_allclose(readouts(run), [truth], atol=2e-3)


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("marker", ["# trial {}", "Run {}", "Step Information: Seed={} (Run: 1/3)"])
@pytest.mark.parametrize("times", ["again", "on", "none"])
def test_marked_blocks_are_trials(tmp_path, monkeypatch, marker, times, separator):
    monkeypatch.setattr("innocap.importers.rows._SLAB_BYTES", 1000)
    monkeypatch.setattr("innocap.importers.rows._TAIL_BYTES", 100)
    lines = [separator.join(["t"] * (times != "none") + ["u", "y"])]
    for k, y in enumerate(Y):
        time = (np.arange(300) + 300 * k * (times == "on")) / 1000
        rows = np.c_[time, U, y][:, int(times == "none") :]
        lines += [marker.format(k + 1), *(separator.join(map(str, row)) for row in rows)]
    lines.insert(40, "# the door was opened")
    (tmp_path / "a.csv").write_text("\n".join([*lines, ""]))
    assert read_recording("a.csv").segment.values.tolist() == [0] * 300 + [1] * 300 + [2] * 300
    run = import_recordings("a.csv", "run", readout="y", input="u")
    np.testing.assert_array_equal(readouts(run), Y)
    assert run.rate == (None if times == "none" else 1000)


def test_a_column_may_number_the_trials():
    path = write("trial,u,y", np.repeat([1, 2, 3], 300), np.tile(U, 3), Y.ravel())
    np.testing.assert_array_equal(
        readouts(import_recordings(path, "run", readout="y", input="u")), Y
    )


@pytest.mark.parametrize("labels", [["A", "B"] * 150, [0] * 150 + [1] * 150])
def test_channels_that_share_one_column_are_refused(labels):
    with pytest.raises(InputError, match="a row for each reading of each channel"):
        read_recording(write("time,channel,value", np.arange(300) // 2 / 100, labels, U))


def start_apart(milliseconds, groups=("G",)):
    with TdmsWriter("a.tdms") as writer:
        for k, group in enumerate(groups):
            start = np.datetime64("2024-01-01T12:00:00.000") + np.timedelta64(k, "h")
            late = start + np.timedelta64(milliseconds, "ms")
            u = ChannelObject(group, "u", U, {"wf_increment": 1e-3, "wf_start_time": start})
            y = np.roll(Y[k], -milliseconds)
            y = ChannelObject(group, "y", y, {"wf_increment": 1e-3, "wf_start_time": late})
            writer.write_segment([u, y])
    return "a.tdms"


@pytest.mark.parametrize("groups", ["G", "ABC"])
def test_channels_that_start_apart_are_cut_to_the_time_they_share(groups):
    axes = "sample,trial" if groups[1:] else ()
    run = import_recordings(start_apart(5, groups), "run", readout="*y", input="*u", axes=axes)
    np.testing.assert_array_equal(readouts(run), Y[: len(groups), 5:])
    np.testing.assert_allclose(open_run(run).points[0].symbols(0), U[5:])
    assert "y starts 5 ms after" in str(run)


def test_channels_that_share_no_time_are_refused():
    with pytest.raises(InputError, match="start times y starts 400 ms after u"):
        import_recordings(start_apart(400), "run", readout="y", input="u")


def test_an_index_that_thins_the_samples_lowers_the_rate():
    path = write("time (s),u", np.arange(300) / 1000, U)
    assert import_recordings(path, "run", readout="u[::4]").rate == 250


def test_trim_cuts_to_the_shortest_and_leaves_each_gap_out_of_every_trial():
    time, gapped = np.arange(300) / 1000, np.where(np.isin(np.arange(300), [7, 8]), np.nan, Y[0])
    kept = np.delete(np.arange(300), 100)
    write("t,u,y", time, U, gapped, name="0.csv")
    write("t,u,y", time[kept], U[kept], Y[1, kept], name="1.csv")
    write("t,u,y", time[:280], U[:280], Y[2, :280], name="2.csv")
    for files in ("0.csv", "1.csv", ["2.csv", write("t,u,y", time, U, Y[0])]):
        with pytest.raises(InputError, match="trim=True"):
            import_recordings(files, "run", readout="y", input="u")
    run = import_recordings(["0.csv", "1.csv", "2.csv"], "run", readout="y", input="u", trim=True)
    expected = Y[:, :280].copy()
    expected[:, [7, 8, 100]] = np.nan
    np.testing.assert_array_equal(readouts(run), expected)
    np.testing.assert_allclose(open_run(run).points[0].symbols(0), U[:280])
    source = open_run(run).header.source
    assert source["left_out"] == {"steps": [[7, 9], [100, 101]], "samples_trimmed": 20}
    (point,) = innocap.analyze(run, tasks=False).points
    whole = innocap.estimate(np.delete(expected, [7, 8, 100], axis=1)[..., None])
    assert point.c_i == pytest.approx(whole.c_i)


def test_trim_leaves_out_every_symbol_whose_reading_a_gap_could_reach():
    y = np.repeat(Y, 10, axis=1)
    np.savez("whole", y=y)
    y[1, 1000:1004] = np.nan
    np.savez("gapped", y=y)
    options = {"readout": "y", "axes": "trial,sample", "rate": 1e3, "symbol_time": 0.01, "taps": 3}
    whole, gapped = (
        open_run(import_recordings(f"{name}.npz", name, trim=True, **options)).points[0].readout(1)
        for name in ("whole", "gapped")
    )
    lost = np.isnan(gapped).any(axis=1)
    assert 1 <= lost.sum() <= 5
    np.testing.assert_allclose(gapped[~lost], whole[~lost], atol=0.01)


def test_trim_does_not_leave_out_most_of_a_record():
    np.savez("a", y=np.where(RNG.random(Y.shape) < 0.4, np.nan, Y))
    with pytest.raises(InputError, match=r"would leave out \d+ of 300 steps"):
        import_recordings("a.npz", "run", readout="y", axes="trial,sample", trim=True)
