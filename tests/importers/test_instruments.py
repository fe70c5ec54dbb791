"""Oscilloscopes' own files and SPICE results, written here to their makers' layouts."""

import struct
import subprocess
import sys

import numpy as np
import pytest

from innocap import import_recordings, open_run, read_recording
from innocap.errors import InputError

CODES = np.random.default_rng(0).integers(-3000, 3000, (3, 100)).astype(np.int16)
CODES[:, -1] = 0x0D0A
"""(segments, samples). The last code looks like the end of a line."""
VOLTS = CODES * 1e-3 + 0.25
INTERVAL = 2e-6


def keysight(segments, cookie=b"AG10", label="1"):
    waveforms = b""
    for n, volts in enumerate(segments):
        samples = volts.astype("<f4").tobytes()
        waveforms += struct.pack("<5If3d2I", 140, 1, 1, len(volts), 1, 0, 0, INTERVAL, 0, 2, 1)
        waveforms += struct.pack("<32x24s16sdI", b"MODEL:0", label.encode(), n / 10, n)
        waveforms += struct.pack("<IHHI", 12, 1, 4, len(samples)) + samples
    return struct.pack("<4sII", cookie, 12 + len(waveforms), len(segments)) + waveforms


def lecroy(count, order="<", horizontal=b"S"):
    block = bytearray(346)
    fields = [
        (0, "16s16sHH", b"WAVEDESC", b"LECROY_2_3", 1, order == "<"),
        (36, "i", 346),
        (48, "i", 16 * count * (count > 1)),
        (60, "i", CODES[:count].nbytes),
        (116, "4i", 100 * count, 100, 0, 100 * count - 1),
        (144, "i", count),
        (156, "ff", 1e-3, -0.25),
        (176, "f", INTERVAL),
        (196, "48s48s", b"V", horizontal),
    ]
    for offset, form, *values in fields:
        struct.pack_into(order + form, block, offset, *values)
    body = block + bytes(16 * count * (count > 1)) + CODES[:count].astype(order + "i2").tobytes()
    return b"#9%09d" % len(body) + body


def isf(kind="RI", points="Y"):
    offset = 2**15 * (kind == "RP")
    codes = (CODES[0] + np.int32(offset)).astype(">u2" if offset else ">i2").tobytes()
    header = (
        f':WFMP:NR_P 100;:WFMP:BYT_N 2;BIT_N 16;ENC BIN;BN_F {kind};BYT_O MSB;WFI "Ch2, DC";'
        f'PT_F {points};XUN "s";XIN {INTERVAL};XZE 0;PT_O 0;YUN "V";YMU 1E-3;YOF {offset};YZE 0.25;'
    )
    return header.encode() + b":CURV #3200" + codes + b"\n"


def tektronix(frames):
    """A version 3 .wfm file; with several frames, a FastFrame one."""
    begin = 838 + 54 * (frames - 1)
    header = bytearray(begin)
    fields = [
        (0, "H8s", 0x0F0F, b":WFM#003"),
        (15, "Bi", 2, begin),
        (72, "I", frames - 1),
        (78, "iI", frames > 1, 1),
        (122, "iQII", 2, 0, frames, 0),
        (142, "I", 1),
        (168, "dd", 1e-3, 0.25),
        (488, "ddI", INTERVAL, 0, 100),
    ]
    curves = [808, *(838 + 24 * (frames - 1) + 30 * n for n in range(frames - 1))]
    fields += [(curve + 10, "5I", 0, 0, 200, 200, 200) for curve in curves]
    for offset, form, *values in fields:
        struct.pack_into("<" + form, header, offset, *values)
    return bytes(header) + CODES[:frames].astype("<i2").tobytes() + bytes(8)


def spice(kind, flags="real forward", runs=1):
    time = np.tile(np.arange(100) * INTERVAL, runs)
    volts = VOLTS[:runs].ravel()
    header = (
        f"Title: rc\nDate: today\nPlotname: Transient Analysis\nFlags: {flags}\nNo. Variables: 2\n"
        f"No. Points: {time.size}\nVariables:\n\t0\ttime\ttime\n\t1\tV(out)\tvoltage\n"
    )
    if kind == "text":
        points = (f"{n}\t{t}\n\t{v}\n" for n, (t, v) in enumerate(zip(time, volts, strict=True)))
        return (header + "Values:\n" + "".join(points)).encode()
    if kind == "ngspice":
        return (header + "Binary:\n").encode() + np.c_[time, volts].tobytes()
    time[1::3] *= -1
    volts = volts.astype("<f8" if "double" in flags else "<f4")
    body = np.rec.fromarrays([time, volts]).tobytes()
    if "fastaccess" in flags:
        body = time.tobytes() + volts.tobytes()
    return (header + "Binary:\n").encode("utf-16-le") + body


FILES = {
    "keysight.bin": (keysight(VOLTS[:1]), "1", 1),
    "segmented.bin": (keysight(VOLTS), "1", 3),
    "rigol.bin": (keysight(VOLTS[:1], b"RG01", "CH1"), "CH1", 1),
    "single.trc": (lecroy(1, ">"), "CH1", 1),
    "sequence.trc": (lecroy(3), "CH1", 3),
    "signed.isf": (isf(), "CH2", 1),
    "unsigned.ISF": (isf("RP"), "CH2", 1),
    "tek_ch3.wfm": (tektronix(1), "CH3", 1),
    "fastframe.wfm": (tektronix(3), "CH1", 3),
    "text.raw": (spice("text"), "V(out)", 1),
    "ngspice.raw": (spice("ngspice"), "V(out)", 1),
    "ltspice.raw": (spice("ltspice"), "V(out)", 1),
    "double.raw": (spice("ltspice", "real forward double"), "V(out)", 1),
    "fast.raw": (spice("ltspice", "real forward fastaccess"), "V(out)", 1),
    "stepped.raw": (spice("ltspice", "real forward stepped", 3), "V(out)", 3),
}


@pytest.mark.parametrize("name", FILES)
def test_volts_and_interval_with_a_trial_for_each_segment(tmp_path, name):
    data, channel, segments = FILES[name]
    (tmp_path / name).write_bytes(data)
    dataset = read_recording(tmp_path / name)
    assert (list(dataset), dataset[channel].units) == ([channel], "V")
    assert dataset.sample_interval == pytest.approx(INTERVAL, rel=1e-12)
    (point,) = open_run(
        import_recordings(tmp_path / name, tmp_path / "run", readout=channel)
    ).points
    stored = [point.readout(row)[:, 0] for row in point.rows("trial")]
    np.testing.assert_allclose(stored, VOLTS[:segments], atol=1e-6)


@pytest.mark.parametrize("lost", [14, 150])
@pytest.mark.parametrize("name", FILES)
def test_a_file_cut_short_is_refused(tmp_path, name, lost):
    (tmp_path / name).write_bytes(FILES[name][0][:-lost])
    with pytest.raises(InputError, match=f"{name}.*truncated"):
        read_recording(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("fft.trc", lecroy(1, horizontal=b"Hz"), "not samples against time"),
        ("peaks.isf", isf(points="ENV"), "not samples against time"),
        ("ac.raw", spice("text").replace(b"time", b"frequency"), "no transient analysis"),
        ("bare.bin", VOLTS.tobytes(), "no oscilloscope's format"),
        ("rs.Wfm.bin", VOLTS.tobytes(), "import rs.bin"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_waveform_is_refused(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_recording(tmp_path / name)


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "a.trc").write_bytes(lecroy(1))
    monkeypatch.setitem(sys.modules, "RigolWFM", None)
    with pytest.raises(InputError, match=r"pip install \"\.\[scopes\]\""):
        read_recording(tmp_path / "a.trc")


@pytest.mark.program("ngspice")
@pytest.mark.parametrize(
    ("save", "name"),
    [
        ("write out.raw v(out)", "v(out)"),
        ("set filetype=ascii\nwrite out.raw v(in) v(out)", "v(out)"),
        ("wrdata out.raw v(in) v(out)", "ch1"),
    ],
)
def test_ngspice_gives_the_step_response_of_an_rc(tmp_path, save, name):
    (tmp_path / "rc.cir").write_text(
        "rc\nV1 in 0 PULSE(0 1 1m 1n)\nR1 in out 1k\nC1 out 0 1u\n"
        f".control\ntran 10u 6m\n{save}\nquit\n.endc\n.end\n"
    )
    subprocess.run(["ngspice", "-b", "rc.cir"], cwd=tmp_path, check=True, capture_output=True)
    run = import_recordings(tmp_path / "out.raw", tmp_path / "run", readout=name, rate=1e4)
    time = np.arange(61) * 1e-4
    truth = 1 - np.exp(-(time - 1e-3).clip(0) / 1e-3)
    np.testing.assert_allclose(open_run(run).points[0].readout(0)[:, 0], truth, atol=1e-4)
