"""Real files, against the values published with them. These skip when the files are absent."""

import json
import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

from innocap import open_run, read_recording
from innocap.cli import app

SILVERBOX = "repeated/silverbox_noel/SNJP_{}_full_FNSI_{}.mat"
NANOWIRE = "reservoir/011_INRiMARC_NWN_Pad131M_gridSE_MemoryCapacity_2024_03_29.txt"
ACQ = "repeated/waveforms_preamp/acq000{}.csv"
MIRROR = "repeated/fine_steering_mirror/{}_300mV_test.npy"
SPRINGS = "reservoir/spring_mass/sample_{}.h5"
DRIVE = "time_series/actuation_signals/0"

# File, samples, interval, and a channel with its first value and its mean.
FACTS = [
    (SILVERBOX.format("um", 5), 245760, 1 / 2441.40625, "um", 0.02646496, 0.01509963),
    (SILVERBOX.format("ym", 5), 245760, None, "ym", 0.01012069, 0.0143942),
    (SILVERBOX.format("um", 50), 245760, 1 / 2441.40625, "um", -0.07552475, 0.01624477),
    (SILVERBOX.format("ym", 50), 245760, None, "ym", -0.0130835, 0.01568511),
    (SILVERBOX.format("um", 150), 245760, 1 / 2441.40625, "um", -0.2414812, 0.01616718),
    (SILVERBOX.format("ym", 150), 245760, None, "ym", 0.1632185, 0.01773727),
    ("repeated/Schroeder80mV.mat", 131072, None, "V2", 0.03331527, 0.0008285952),
    ("repeated/WH_EstimationExample.csv", 8192, 1 / 78125, "y[:,0]", -0.038448, 0.003392981),
    (MIRROR.format("u"), 8192, None, "data[:,1]", 0.1460714, 0),
    (MIRROR.format("y"), 8192, None, "data[:,2]", 5.513906e-06, 0),
    (ACQ.format(1), 8192, 1.79e-06, "Channel 1", 0.04896728, -0.145287),
    (ACQ.format(2), 8192, 1.79e-06, "Channel 2", -1.313235, -0.0971816),
    (ACQ.format(3), 8192, 1.79e-06, "Channel 1", 0.04526906, -0.1459913),
    (ACQ.format(4), 8192, 1.79e-06, "Channel 2", -1.32065, -0.09738208),
    (NANOWIRE, 3000, 0.2035, "9_V", 0.3564844, 0.3109331),
    (SPRINGS.format(0), 899, 0.0333667, DRIVE, 0.02480285, -11.24763),
    (SPRINGS.format(1), 899, 0.0333667, DRIVE, -1.012908, -12.12603),
    (SPRINGS.format(2), 899, 0.0333667, DRIVE, -2.115417, -12.24037),
    (SPRINGS.format(3), 899, 0.0333667, DRIVE, -2.482463, -12.35432),
    (SPRINGS.format(4), 899, 0.0333667, DRIVE, -1.39493, -12.34764),
    ("formats/rigol_DS1054Z.csv", 1200, 5e-10, "CH3", -0.16, 1.445333),
    ("formats/siglent_SDS1202XE.csv", 140000, 2e-06, "CH1", 1.16, -0.002534857),
    ("formats/keysight_scope_0.csv", 2000, 1e-09, "2", -0.000201005, -0.000799799),
    ("formats/tektronix_TBS1022.csv", 2500, 2e-06, "CH2", -0.86, 0.406752),
    ("formats/tektronix_MSO3012.csv", 10000, 4e-08, "CH2", 0.00609375, 0.02941644),
    ("formats/picoscope_two_channel.csv", 7817, 2.56e-06, "Channel B", 2.039552, -0.01014082),
    (
        "formats/labview_decimal_comma.lvm",
        10,
        3.90625e-05,
        "Response (Trigger)",
        1.204792,
        1.213871,
    ),
    ("formats/labview_raw1.tdms", 2000, 2e-05, "Seventh Cha", 5.043184, 4.904163),
    ("formats/tektronix_MSO64_v5.mat", 50000, 4e-11, "data", -0.148, -0.0029832),
    ("formats/matlab_v73_array.mat", 9, None, "testdouble", 0, 3.141593),
    ("formats/living_room_1.wav", 39431, 1 / 44100, "ch0", 3476, 97.29834),
]


@pytest.mark.parametrize(("file", "samples", "interval", "name", "first", "mean"), FACTS)
def test_published_values(recordings, file, samples, interval, name, first, mean):
    dataset = read_recording(recordings / file)
    values = dataset[name].values
    assert len(values) == samples
    assert dataset.attrs.get("sample_interval") == (interval and pytest.approx(interval, rel=1e-4))
    assert [values.flat[0], values.mean()] == pytest.approx([first, mean], rel=1e-6, abs=1e-14)


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def textbook_c_i(run):
    """Tr(N Sigma^-1), with N from the residuals and the trial mean's share of it taken out of S."""
    (point,) = open_run(run).points
    inputs = point.records[-1].input + 1
    x = np.stack([point.readout(row) for row in point.rows("trial")])
    x = x.reshape(inputs, -1, *x.shape[1:])
    trials, mean = x.shape[1], x.mean(axis=1, keepdims=True)
    noise, of_mean = (
        np.atleast_2d(np.cov(np.vstack(np.vstack(y)).T, ddof=0)) for y in (x - mean, mean)
    )
    noise *= trials / (trials - 1)
    return np.trace(np.linalg.solve(of_mean + noise * (1 - 1 / trials), noise))


PERIODS = "--readout ym --input um --period 8192 --skip-periods 5"


@pytest.mark.parametrize(
    ("files", "options", "c_i"),
    [
        ("repeated/WH_*", "--readout y --input u --axes sample,input --period 4096", 0.4333),
        (
            "repeated/Schroeder80mV.mat",
            "--readout V2 --input V1 --period 1024 --start 11608 --stop 21848",
            3.07e-5,
        ),
        (SILVERBOX.format("*", 5), PERIODS, 5.575e-4),
        (SILVERBOX.format("*", 50), PERIODS, 4.916e-6),
        (SILVERBOX.format("*", 150), PERIODS, 1.038e-5),
        (
            MIRROR.format("*"),
            "--readout=y_* --input=u_* --axes sample,channel,input,trial",
            2.27e-4,
        ),
        (SPRINGS.format("*"), "--readout positions[:,1:16,0:2] --input actuation_signals/0", 11.15),
    ],
)
def test_innovation_through_the_commands(recordings, tmp_path, files, options, c_i):
    run = tmp_path / "run.zarr"
    invoke("import", *recordings.glob(files), "--out", run, *shlex.split(options))
    assert textbook_c_i(run) == pytest.approx(c_i, rel=2e-3)
    # `analyze` also removes the bias of inverting a covariance taken from few steps. Two of the
    # springs' directions hold only the trials' own offsets, and their gammas count as 0, not below.
    (point,) = json.loads(invoke("analyze", run, "--json", "--no-tasks"))["points"]
    if point["rank"] > 3:
        assert point["c_i"] == pytest.approx(c_i - 0.13 - 0.18, rel=0.02)
    else:
        assert point["c_i"] == pytest.approx(c_i, rel=2e-3)


def test_linear_memory_of_the_nanowire(recordings, tmp_path):
    electrodes = [n for n in range(9, 24) if n != 17]
    names = ",".join(f"{n}_V[V]" for n in electrodes)
    run = tmp_path / "run.zarr"
    invoke("import", recordings / NANOWIRE, "--out", run, "--readout", names, "--input", "8_V[V]")
    (point,) = json.loads(invoke("analyze", run, "--json", "--tasks", "1:29"))["points"]
    memory = list(point["by_delay"].values())

    table = np.loadtxt(recordings / NANOWIRE, skiprows=1)
    x = np.c_[table[29:, [2 * n - 15 for n in electrodes]], np.ones(2971)]
    past = np.stack([table[29 - delay :][:2971, 1] for delay in range(30)], axis=1)
    adjusted_r2 = 1 - np.linalg.lstsq(x, past)[1] / (2971 - 15) / past.var(axis=0, ddof=1)
    np.testing.assert_allclose(memory, adjusted_r2, atol=0.02)
    assert sum(memory[1:]) == pytest.approx(2.3, abs=0.1)
