"""From files to a run: the stored trials must be the very samples that were asked for."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from innocap import open_run
from innocap.errors import InputError
from innocap.importers import import_recordings, selection

RNG = np.random.default_rng(0)
U = RNG.uniform(-1, 1, (2, 50))
X = RNG.normal(size=(2, 3, 50, 2))
"""(inputs, trials, steps, features)"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(name, interval=1e-3, **columns):
    time = np.arange(len(next(iter(columns.values())))) * interval
    header = ",".join(["time (s)", *columns])
    np.savetxt(
        name, np.stack([time, *columns.values()], 1), "%.17g", ",", header=header, comments=""
    )
    return name


def trial_files(count=3):
    return [table(f"run{k}.csv", u=U[0], a=X[0, k, :, 0], b=X[0, k, :, 1]) for k in range(count)]


def stored(files, **options):
    """The run's (inputs, trials, steps, features), and its symbols."""
    imported = import_recordings(files, "run.zarr", **options)
    (point,) = open_run(imported).points
    x = np.full((imported.inputs, imported.trials, imported.steps, len(imported.features)), np.nan)
    for row in point.rows("trial"):
        x[point.records[row].input, point.records[row].repeat] = point.readout(row)
    return x, [point.symbols(input) for input in range(imported.inputs)]


def assert_stored(files, x, u, **options):
    found, symbols = stored(files, **options)
    np.testing.assert_array_equal(found, x)
    np.testing.assert_allclose(symbols, u)


@pytest.mark.parametrize("kept_bytes", [0, 2**20])
def test_a_file_for_each_trial_in_natural_order(monkeypatch, kept_bytes):
    monkeypatch.setattr(selection, "_KEPT_BYTES", kept_bytes)
    files = [
        table(f"run{n}.csv", u=U[0], a=X[0, k, :, 0], b=X[0, k, :, 1])
        for k, n in ((2, 10), (0, 2), (1, 9))
    ]
    assert_stored(files, X[:1], U[:1], readout="A,b", input="u")


def test_a_pattern_follows_names_and_not_the_order_of_columns():
    files = trial_files()
    table(files[1], b=X[0, 1, :, 1], u=U[0], a=X[0, 1, :, 0])
    assert_stored(files, X[:1], U[:1], readout="*", input="u")


def test_periods_with_the_input_in_another_file():
    lead_in = np.zeros(7 + 50)
    table("in.csv", u=np.concatenate([lead_in, np.tile(U[0], 3), [9.0, 9.0]]))
    np.savez("out.npz", y=np.concatenate([lead_in, X[0, ..., 0].ravel(), [9.0, 9.0]]))
    options = {"start": 7, "period": 50, "skip_periods": 1}
    assert_stored(["in.csv", "out.npz"], X[:1, ..., :1], U[:1], readout="y", input="u", **options)
    notes = open_run("run.zarr").header.source["notes"]
    assert notes == ["left out the first 57 samples", "left out the last 2 samples"]


def test_a_file_with_repeats_of_its_own_may_have_its_own_input():
    for name, i, k in [("a", 0, [0, 1]), ("b", 0, [2, 2]), ("c", 1, [0, 1, 2, 2])]:
        np.savez(name, u=np.tile(U[i], len(k)), y=np.vstack(X[i, k]))
    files = ["a.npz", "b.npz", "c.npz"]
    assert_stored(files, X[:, [0, 1, 2, 2]], U, readout="y", input="u", period=50)


def test_one_period_of_input_serves_all_periods():
    np.save("u.npy", U[0])
    np.save("y.npy", X[0].reshape(150, 2))
    assert_stored(["y.npy", "u.npy"], X[:1], U[:1], readout="y", input="u", period=50)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 3, 0, 1), (3, 1, 2, 0)])
def test_array_axes(order):
    names = [("input", "trial", "sample", "channel")[n] for n in order]
    np.savez("a.npz", x=X.transpose(order), u=U if order.index(0) < order.index(2) else U.T)
    assert_stored("a.npz", X, U, readout="x", input="u", axes=",".join(names))


@pytest.mark.parametrize("readout", ["y*", "y0,y1,y2", "*"])
def test_columns_as_trials(readout):
    table("a.csv", u=U[0], **{f"y{k}": X[0, k, :, 0] for k in range(3)})
    assert_stored("a.csv", X[:1, ..., :1], U[:1], readout=readout, input="u", axes="sample,trial")


def test_channels_in_files_of_their_own_and_several_inputs():
    files = []
    for n, (i, k) in enumerate(np.ndindex(2, 3)):
        for channel, values in enumerate([U[i], *X[i, k].T], 1):
            files.append(table(f"C{channel}trace{n}.csv", Ampl=values))
    assert_stored(files, X, U, readout="C2*,C3*", input="C1*", repeats=3)
    assert open_run("run.zarr").points[0].readout_set.features == ("Ampl", "Ampl#2")


def test_an_index_picks_and_names_channels_and_complex_ones_split():
    z = RNG.normal(size=(50, 4, 3, 2)).view(complex)[..., 0]
    np.savez("a.npz", z=z)
    x, _ = stored("a.npz", readout="z[:,1:3,2]")
    np.testing.assert_array_equal(x[0, 0], z[:, 1:3, 2].copy().view(float))
    features = open_run("run.zarr").points[0].readout_set.features
    assert features == ("z[:,1,2] I", "z[:,1,2] Q", "z[:,2,2] I", "z[:,2,2] Q")


@pytest.mark.parametrize("period", [None, 50])
def test_a_time_axis_that_starts_again_begins_a_trial(period):
    time = np.tile(np.arange(50) * 1e-3, 3)
    np.savetxt("a.csv", np.c_[time, X[0].reshape(150, 2)], "%.17g", header="time a b")
    with pytest.raises(InputError, match=r"jumps at sample 50 \(line 52\).*period=50"):
        stored("a.csv", readout="a,b", period=30)
    np.testing.assert_array_equal(stored("a.csv", readout="a,b", period=period)[0], X[:1])


def test_stop_makes_lengths_equal():
    files = trial_files()
    table(files[1], u=U[0, :40], a=X[0, 1, :40, 0], b=X[0, 1, :40, 1])
    assert_stored(files, X[:1, :, :40], U[:1, :40], readout="a,b", input="u", stop=40)


GAP = np.where((np.arange(50) >= 20) & (np.arange(50) < 24), np.nan, 1.0)
A = X[0, 1, :, 0]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: table(f, u=U[1], a=A), "does not repeat: run1.csv differs from run0.csv"),
        (lambda f: table(f, u=U[0], a=A * GAP), r"run1.csv: a .* 4 NaN.*sample 20 \(line 22\)"),
        (lambda f: table(f, u=U[0, :40], a=A[:40]), r"run1.csv has 40 .*\(line 41\).*stop=40"),
        (lambda f: table(f, 2e-3, u=U[0], a=A), "run1.csv is sampled at 500 S/s"),
        (lambda f: table(f, u=U[0], c=A), "run1.csv has no channel 'a'; its channels are u, c"),
        (lambda f: table(f, c=A), "run1.csv has no channel 'a'"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_left(tmp_path, spoil, message):
    files = trial_files()
    spoil(files[1])
    with pytest.raises(InputError, match=message):
        import_recordings(files, "new/run.zarr", readout="a", input="u")
    assert sorted(path.name for path in tmp_path.iterdir()) == files


def test_a_lost_row_is_named(tmp_path):
    path = tmp_path / trial_files(1)[0]
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:30] + lines[31:]))
    with pytest.raises(InputError, match=r"jumps at sample 29 \(line 31\)"):
        stored(path, readout="a")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": 51}, "no whole trial"),
        ({"skip_periods": 1}, "needs period="),
        ({"repeats": 2}, "does not divide the 3 trials"),
        ({"axes": "trial,channel"}, "must name sample"),
        ({"readout": "a[:,3]"}, r"shape is \(50,\)"),
        ({"reference": "u"}, "256 samples or more"),
    ],
)
def test_options_that_cannot_hold(options, message):
    with pytest.raises(InputError, match=message):
        stored(trial_files(), **{"readout": "a"} | options)


def test_a_file_given_twice_is_no_repeat():
    with pytest.raises(InputError, match="given twice"):
        stored([*trial_files(), "./run0.csv"], readout="a")


def test_nothing_is_overwritten():
    files = trial_files()
    before, _ = stored(files, readout="a")
    for out in ("run.zarr", files[0]):
        with pytest.raises(InputError, match="already exists"):
            import_recordings(files, out, readout="b")
    np.testing.assert_array_equal(open_run("run.zarr").points[0].readout(0), before[0, 0])


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
@pytest.mark.parametrize("input", [(), "once", "each"])
def test_an_axis_that_repeats_is_taken_for_trials(tmp_path, turn, input):
    rng = np.random.default_rng(0)
    u = rng.normal(size=2000)
    arrays = {
        "each": np.tile(u, (4, 1)),
        "trials": u + rng.normal(0, 1, (4, 2000)),
        "delays": np.array([np.roll(u, lag) for lag in range(4)]),
        "gains": np.outer([1, 0.9, 0.8, 0.7], u) + rng.normal(0, 0.1, (4, 2000)),
    }
    np.savez(tmp_path / "a.npz", once=u, **{name: turn(x) for name, x in arrays.items()})

    def shape(readout, **options):
        out = tmp_path / f"{readout}{len(options)}"
        run = import_recordings(tmp_path / "a.npz", out, readout=readout, input=input, **options)
        return run.trials, len(run.features), "took axes=" in str(run)

    assert shape("trials") == (4, 1, True)
    assert shape("trials", axes="channel,sample" if turn is np.asarray else "sample,channel") == (
        1,
        4,
        False,
    )
    if input != "each":
        assert shape("delays") == shape("gains") == (1, 4, False)


def test_wildcards_that_no_shell_expanded_name_the_files(tmp_path):
    (folder := tmp_path / "run [1]").mkdir()
    for name in ("t10", "t9", "other"):
        np.savez(folder / name, y=np.arange(9.0) ** 2)
    run = import_recordings(folder / "t*.npz", tmp_path / "run", readout="y")
    assert open_run(run).header.source["files"] == [str(folder / f"t{n}.npz") for n in (9, 10)]


def test_a_name_with_brackets_means_that_file():
    table("trial1.csv", a=X[0, 0, :, 0])
    with pytest.raises(InputError, match=r"trial\[1\].csv does not exist"):
        stored("trial[1].csv", readout="a")
    table("trial[1].csv", a=A)
    np.testing.assert_array_equal(stored("trial[1].csv", readout="a")[0].ravel(), A)


def test_a_copy_of_a_capture_is_no_repeat():
    files = trial_files()
    shutil.copy(files[1], "run1 (copy).csv")
    with pytest.raises(InputError, match=r"run1.csv and run1 \(copy\).csv .* copies"):
        stored("run*.csv", readout="a")


def test_a_file_that_is_held_for_a_moment_is_waited_for(monkeypatch):
    files, refusals, opened = trial_files(), [PermissionError(13, "held")] * 3, Path.open

    def held(path, *arguments, **keywords):
        if path.name == files[1] and refusals:
            raise refusals.pop()
        return opened(path, *arguments, **keywords)

    monkeypatch.setattr(Path, "open", held)
    assert_stored(files, X[:1], U[:1], readout="a,b", input="u")
    assert not refusals
