"""Text exports, in the shapes that instruments and people give them."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from innocap import read_recording
from innocap.errors import InputError

ROWS = 60
INTERVAL = 2e-6
A, B = np.random.default_rng(0).uniform(-2, 2, (2, ROWS)).round(4)
TIME = (np.arange(ROWS) - 20) * INTERVAL


def rows(form):
    """A line for each sample; n counts, t is in s, us in µs, a and b in V, and ma in mV."""
    values = zip(range(ROWS), TIME, A, B, strict=True)
    return "".join(
        form.format(n=n, t=t, us=t * 1e6, a=a, b=b, ma=a * 1e3) + "\n" for n, t, a, b in values
    )


def beside(settings, form):
    lines = rows(form).splitlines()
    settings = settings + [",,"] * (ROWS - len(settings))
    return "".join(line.replace("@", s) + "\n" for s, line in zip(settings, lines, strict=True))


def labview(columns="No"):
    top = (
        f"LabVIEW Measurement\t\nDecimal_Separator\t.\nX_Columns\t{columns}\n***End_of_Header***\n"
    )
    return top + "\t\nChannels\t2\t\t\nSamples\t30\t30\t\nDelta_X\t2.000000E-6\t2.000000E-6\t\n"


LABVIEW_NAMES = "***End_of_Header***\t\t\t\nX_Value\tDrive\tResponse\tComment\n"
PLAIN = "Time (s),CH1 (V),CH2 (V)\n" + rows("{t:.4e},{a:.4f},{b:.4f}")
CH = ["CH1", "CH2"]
EXPORTS = {
    "Rigol DS1000Z": (
        "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-4.0e-05,2.000000e-06\n"
        + rows("{n},{a:e},{b:e},"),
        CH,
    ),
    "Rigol DS1000E": ("X,CH1,CH2,\nSecond,Volt,Volt,\n" + rows("{t:e},{a:e},{b:e},"), CH),
    "Rigol DHO memory": (
        "CH1V,CH2V,t0 =-4.000000e-05, tInc = 2.000000e-06,\n" + rows("{a:e},{b:e},,"),
        CH,
    ),
    "Rigol DHO one channel": ("CH1V,t0 =-4e-05, tInc = 2e-06,\n" + rows("{a:e},,"), ["CH1"]),
    "Rigol MSO5000": ("Time(s),CH1(V),CH2(V)\n" + rows("{t:+E},{a:+E},{b:+E}"), CH),
    "Siglent SDS1000X": (
        "Record Length,Analog:60\nSample Rate,500000.0\nHorizontal Scale, 0.000010000\n"
        "Second,Volt\n" + rows("{t:.11f},{a:.5f},").replace(",\n", "\n", 1),
        ["Volt"],
    ),
    "Siglent SDS800X HD": (
        "Record Length,Analog:60\nSample Interval,2.000000E-06\nVertical Units,V,\n"
        "Model,SDS824X HD\nSource,CH1,CH2\nSecond,Value,Value\n" + rows("{t:E},{a:E},{b:E}"),
        CH,
    ),
    "Keysight InfiniiVision": (
        "x-axis,1,2\nsecond,Volt,Volt\n" + rows("{t:+E},{a:+E},{b:+E}"),
        ["1", "2"],
    ),
    "Keysight Infiniium": (
        ",Channel 1,Channel 2\nRevision:,0,0\nPoints:,60,60\nXInc:,2.0E-06,2.0E-06\n"
        "Time:,14:23:42,14:23:42\nDouble precision,,\nTime Tags (Channel 1),Channel 1,Channel 2\n"
        + rows("{t:E},{a:E},{b:E}"),
        ["Channel 1", "Channel 2"],
    ),
    "Tektronix MSO5, times rounded away": (
        "Model,MSO54\nChannel,CH1,,Channel,CH2\nSample Interval,2e-06,,Sample Interval,2e-06\n"
        "Record Length,60,,Record Length,60\n,\nTIME,CH1,,TIME,CH2\n"
        + rows("-4.00E+00,{a:e},,-4.00E+00,{b:e}"),
        CH,
    ),
    "Tektronix TDS": (
        beside(
            ['"Record Length",60,"Points"', '"Sample Interval",2e-006,s', '"Source",CH1,'],
            "@,{t:e},{a:e}",
        ),
        ["CH1"],
    ),
    "Tektronix TBS, two channels": (
        beside(["Record Length,60,", "Sample Interval,2e-06,"], "@,{t:.9f},{a},,@,{t:.9f},{b},"),
        ["ch0", "ch1"],
    ),
    "PicoScope, German": (
        "Zeit;Kanal A;Kanal B\n(µs);(mV);(V)\n\n" + rows("{us:.4f};{ma:.2f};{b}").replace(".", ","),
        ["Kanal A", "Kanal B"],
    ),
    "WaveForms": (
        "#Digilent WaveForms Oscilloscope Acquisition\n#Sample rate: 500000Hz\n#Samples: 60\n\n"
        "Time (s),Channel 1 (V),Channel 2 (V)\n" + rows("{t},{a},{b}"),
        ["Channel 1", "Channel 2"],
    ),
    "Moku": (
        "% Moku:Go Oscilloscope\n% Ch 1 - DC coupling, 1M Ohm impedance, 10 V range\n"
        "% Acquisition rate: 1.25e+08 Hz, Normal mode\n% Time (s), Input 1 (V), Input 2 (V)\n"
        + rows("{t:e}, {a:e}, {b:e}"),
        ["Input 1", "Input 2"],
    ),
    "LabVIEW with a comment": (
        labview() + LABVIEW_NAMES + rows("\t{a}\t{b}").replace("\n", "\thammer\n", 1),
        ["Drive", "Response"],
    ),
    "LabVIEW, a time for each channel": (
        labview("Multi")
        + "***End_of_Header***\nX_Value\tDrive\tX_Value\tResponse\tComment\n"
        + rows("{t:f}\t{a}\t{t:f}\t{b}"),
        ["Drive", "Response"],
    ),
    "LeCroy": (
        "LECROYHDO9404,30152,Waveform\nSegments,1,SegmentSize,60\n"
        "Segment,TrigTime,TimeSinceSegment1\n#1,28-Dec-2020 13:34:10,0\nTime,Ampl\n"
        + rows("{t:g},{a}"),
        ["Ampl"],
    ),
    "Rohde & Schwarz": ("in s,C1 in V,C2 in V\n" + rows("{t:E},{a:E},{b:E}"), ["C1", "C2"]),
    "savetxt": ("# t/us drive_mV out\n" + rows("{us:e} {ma:e} {b:e}"), ["drive", "out"]),
    "aligned columns": (
        "  Time (s)   Probe A (V)   Probe B (V)\n" + rows("{t:12.3e}{a:12.4f}{b:12.4f}"),
        ["Probe A", "Probe B"],
    ),
    "no header": (rows("{t:e},{a},{b}"), ["ch0", "ch1"]),
    "a rate and no header": ("# Sample rate (kHz): 500\n" + rows("{a},{b}"), ["ch0", "ch1"]),
    "pandas": ("fs,5e5\n,0,1\n" + rows("{n},{a},{b}"), ["0", "1"]),
    "dates": (
        "dt,2,us\nwhen,CH1,CH2\n" + rows("2024-05-01 12:00:00.{n:03},{a},{b}"),
        CH,
    ),
}
VARIANTS = {
    "semicolons": PLAIN.replace(",", ";"),
    "tabs and decimal commas": PLAIN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": "".join(
        '"' + line.replace(",", '";"').replace(".", ",").replace(";", ",") + '"\n'
        for line in PLAIN.splitlines()
    ),
    "CRLF and a byte-order mark": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "doubled line ends": PLAIN.replace("\n", "\r\r\n"),
    "no last line end": PLAIN.rstrip(),
    "titles": "sep=,\nRun 3, Monday\n\n" + PLAIN,
    "bare separators": PLAIN.replace("\n", "\n,,\n", 5) + ",,\n,,\n  \n",
    "typographic minus signs": PLAIN.replace("-", "\u2212"),
    "totals": PLAIN + "Total,1.5,2.5\nMean,0.1,0.2\n",
    "totals under dates": "when,CH1,CH2\n"
    + "".join(f"12:00:00.{2 * n:06},{A[n]},{B[n]}\n" for n in range(ROWS))
    + "Total,1.5,2.5\n",
    "footer": PLAIN + "End of data\n",
    "time last": "CH1,CH2,TIME (MS)\n" + rows("{a},{b},{us:.0f}e-3"),
}


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "scope.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_recording(path)

    return read


def assert_holds(dataset, names):
    assert list(dataset) == names
    assert dataset.sample_interval == pytest.approx(INTERVAL, rel=1e-9)
    for name, truth in zip(names, (A, B), strict=False):
        np.testing.assert_allclose(dataset[name], truth, rtol=1e-12)


@pytest.mark.parametrize("maker", EXPORTS)
def test_exports(read, maker):
    text, names = EXPORTS[maker]
    assert_holds(read(text), names)


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_read_alike(read, variant):
    assert_holds(read(VARIANTS[variant]), CH)


def test_segments_under_repeated_headers_are_joined(read):
    lines = rows("\t{a}\t{b}").splitlines(keepends=True)
    again = "\t\n" + labview().partition("\t\nChannels")[1].lstrip() + "\t2\nSamples\t30\t30\n"
    halves = "".join(lines[:30]) + again + LABVIEW_NAMES + "".join(lines[30:])
    dataset = read(labview() + LABVIEW_NAMES + halves)
    assert_holds(dataset, ["Drive", "Response"])
    assert "joined 2 segments" in dataset.notes[0]


@pytest.mark.parametrize("header", ["", "u\n", "\ufeff"])
def test_one_column(read, header):
    (values,) = read(header + rows("{a}")).values()
    np.testing.assert_array_equal(values, A)


def test_a_header_tells_a_decimal_comma_from_two_columns(read):
    body = "1,5\n2,25\n0,75\n3,5\n"
    assert read("u\n" + body).u.values.tolist() == [1.5, 2.25, 0.75, 3.5]
    assert read("u,y\n" + body).y.values.tolist() == [5, 25, 75, 5]


def test_blank_names_continue_an_array_and_a_lone_value_is_a_setting(read):
    dataset = read('"y",,"fs",\n' + rows("{a},{b},,").replace(",,", ",5e5,", 1))
    assert_holds(dataset, ["y[:,0]", "y[:,1]"])


def test_samples_along_the_lines(read):
    x = np.random.default_rng(1).normal(size=(3, 2000)).round(6)
    dataset = read("\n".join(",".join(map(str, row)) for row in x) + "\n")
    np.testing.assert_array_equal(dataset.to_dataarray(), x)


@pytest.mark.parametrize("mark", ["", "nan", "∞", "-Infinity", "9.9E+37", "#DIV/0!"])
@pytest.mark.parametrize("row", [0, 31])
def test_missing_and_over_range_samples_stay_in_place_as_nan(read, mark, row):
    values = read(PLAIN.replace(f",{A[row]:.4f},", f",{mark},")).CH1.values
    np.testing.assert_array_equal(values, np.where(np.arange(ROWS) == row, np.nan, A))


def test_names_that_only_resemble_units_are_left_alone(read):
    dataset = read("PV,load (Pa)\n" + rows("{a},{b}"))
    np.testing.assert_array_equal(dataset[["PV", "load (Pa)"]].to_dataarray(), [A, B])


def test_times_rounded_to_a_few_digits_give_the_mean_interval(read):
    body = "".join(f"{n * 1.5e-3:.3f},{n % 7}.5\n" for n in range(2001))
    assert read("time,y\n" + body).sample_interval == pytest.approx(1.5e-3)


def spoilt(row, line):
    lines = PLAIN.splitlines(keepends=True)
    return "".join([*lines[: row + 1], line + "\n", *lines[row + 2 :]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (spoilt(0, "0.0,about 0.5,1.0"), "line 2: 'about 0.5' is not a number"),
        (spoilt(1, "0.0,about 0.5,1.0"), "line 3: 'about 0.5' is not a number"),
        (spoilt(9, "overload"), "line 11: 'overload' is not a number"),
        (spoilt(9, "0.0,0.5"), "line 11: it has 2 of the 3 values"),
        (spoilt(9, "0.0,1,234.5,1.0"), "line 11: it has more values"),
        (
            "when,u,y\n" + rows("2024-05-01 12:00:{n:02},{a},{b}").replace(":00,", ":00,~"),
            "line 2: '~",
        ),
        (PLAIN.replace(".", ","), "line 2.*decimal commas"),
        (rows("{a:.4f},{b:.4f}").replace(".", ","), "decimal commas"),
        ("1,5\n2,25\n0,75\n", "two columns or one number"),
        ("a\tb\n" + "1,234\t2,345\n987\t1,000\n" * 4, "decimals or thousands"),
        ("a;b\n" + "1.234,5;0,5\n" * 8, "'1.234,5' is not a number"),
        ("a\tb\n" + "1 234.5\t2 345.5\n" * 8, "'1 234.5' is not a number"),
        ("t\tu\n" + rows("{n} ms\t{a}"), "ms' is not a number"),
        (PLAIN[:-3], "truncated: line 61"),
        (PLAIN[: PLAIN.rindex(",")], "truncated: line 61"),
        (PLAIN[: PLAIN.rindex("e")], "truncated: line 61"),
        ("Record Length,100\n" + PLAIN, "truncated: it stops at line 62, after 60 of the 100"),
        (PLAIN.encode("utf-16-le"), "is not text"),
        (PLAIN.replace("Time (s)", '"Time\n(ms)"'), "several lines"),
        ("Time (s),Channel 1 (V)\n", "two rows of numbers"),
        ("time,y\n", "no rows of numbers"),
        ("", "is empty"),
    ],
    ids=lambda value: value if len(value) < 60 and isinstance(value, str) else "",
)
def test_what_cannot_be_read_safely_is_refused_by_file_and_place(read, text, message):
    with pytest.raises(InputError, match=f"scope.csv.*{message}"):
        read(text)


@pytest.mark.parametrize("slab", [101, 2**20])
def test_lines_are_counted_with_the_blank_ones(read, monkeypatch, slab):
    monkeypatch.setattr("innocap.importers.rows._SLAB_BYTES", slab)
    monkeypatch.setattr("innocap.importers.rows._TAIL_BYTES", 50)
    with pytest.raises(InputError, match="line 53:"):
        read(spoilt(50, "0.0,x,1.0").replace("\n", "\n\n", 1))


@given(
    seed=st.integers(0, 2**16),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    width=st.integers(1, 5),
    title=st.sampled_from(["", "Bench 2\n\n", "# gain: 2.5\n"]),
)
def test_any_dialect_gives_back_every_bit(tmp_path_factory, seed, marks, end, width, title):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(width, 20)) * 10.0 ** rng.integers(-9, 9, (width, 1))
    cells = [[f"v{n}" for n in range(width)], *([repr(v) for v in row] for row in x.T.tolist())]
    body = "".join(marks[0].join(c.replace(".", marks[1]) for c in row) + "\n" for row in cells)
    path = tmp_path_factory.mktemp("table") / "table.txt"
    path.write_bytes((title + body).replace("\n", end).encode())
    np.testing.assert_array_equal(read_recording(path)[cells[0]].to_dataarray(), x)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ('"TraceName","CH1"\n"VUnit","mV"\n"SampleRate",5e2\n"Time","12:00:00.1"', ",{mv}"),
        ("Source,CH1,\nSampling Period,2.0E-03,\nWaveform Data,", "{s:.3e},{v},"),
        ("Time,CH1\nmilliseconds,Millivolts", "{ms},{mv}"),
    ],
    ids=["names among the settings", "a title over the times", "prefixes in words"],
)
def test_other_makers_headers(tmp_path, header, row):
    rows = [row.format(s=n / 500, ms=2 * n, v=n % 7 / 8, mv=n % 7 * 125.0) for n in range(99)]
    (tmp_path / "a.csv").write_text("\n".join([header, *rows, ""]))
    recording = read_recording(tmp_path / "a.csv")
    assert (list(recording), recording.sample_interval) == (["CH1"], pytest.approx(0.002))
    np.testing.assert_allclose(recording["CH1"], np.arange(99) % 7 / 8)


@pytest.mark.parametrize("variant", ["semicolons", "CR", "CRLF and a byte-order mark", "footer"])
def test_a_long_table_is_read_in_slabs_of_whole_lines(read, monkeypatch, variant):
    monkeypatch.setattr("innocap.importers.rows._SLAB_BYTES", 101)
    monkeypatch.setattr("innocap.importers.rows._TAIL_BYTES", 50)
    assert_holds(read(VARIANTS[variant]), CH)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("names", [["a", "b"], ["Tensão", "Düse"], ["é", "T °C"]])
def test_encodings(read, encoding, names):
    text = "Zeit (µs);{} (V);{} (V)\r\n".format(*names) + rows("{us:.0f};{a};{b}").replace(".", ",")
    assert_holds(read(text.encode(encoding)), names)


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zip"])
def test_compressed_text(tmp_path, suffix):
    path = tmp_path / f"a.csv{suffix}"
    if suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.csv", PLAIN)
    else:
        path.write_bytes({".gz": gzip, ".bz2": bz2, ".xz": lzma}[suffix].compress(PLAIN.encode()))
    assert_holds(read_recording(path), CH)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="truncated"):
        read_recording(path)


def test_a_workbook_reads_as_its_text_would(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Bench 2, after the repair"])
    sheet = book.create_sheet("first")
    for row in [["Run 3"], [], ["Time (s)", "CH1 (V)", "CH2 (V)"], *np.c_[TIME, A, B].tolist()]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert_holds(read_recording(tmp_path / "a.xlsx"), CH)
    book.copy_worksheet(sheet).title = "second"
    book.save(tmp_path / "a.xlsx")
    assert list(read_recording(tmp_path / "a.xlsx"))[1:3] == ["first/CH2", "second/CH1"]
    sheet["B9"] = "overload"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="sheet first, line 9: 'overload'"):
        read_recording(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("title", "unit", "gain"), [("Waveform Data", "V", 0.008), ("CH2", None, 1)]
)
def test_codes_are_scaled_or_else_not_called_volts(read, title, unit, gain):
    codes = (A * 50).round().astype(int)
    settings = "Source,CH2,\nVertical Units,V,\nVertical Scale,2.000E-01,\nSampling Period,2E-06,\n"
    dataset = read(f"{settings}{title},\n" + "".join(f"{code},\n" for code in codes))
    np.testing.assert_allclose(dataset.CH2, codes * gain)
    assert (dataset.CH2.attrs.get("units"), dataset.sample_interval) == (unit, INTERVAL)


def test_a_meters_buffer_has_its_units_in_columns(read):
    header = "Style,Standard\nCount,60\nIndex,Reading,Unit,Math,Value,Unit\n"
    dataset = read(header + rows("{n},{a},Amp DC,F,{b},Volt DC"))
    assert {name: dataset[name].units for name in dataset} == {"Reading": "A", "Value": "V"}


@pytest.mark.parametrize("count", [4, ROWS])
def test_labview_channels_that_hold_nothing(read, count):
    header = (
        f"LabVIEW Measurement\nSeparator\tTab\n***End_of_Header***\n\nChannels\t4\n"
        f"Samples\t0\t{count}\t0\t{count}\nX0\t0.0\t0.0\t0.0\t0.0\nDelta_X\t1.0\t2E-6\t1.0\t2E-6\n"
        "***End_of_Header***\nX_Value\tSpare\tDrive\tSpare 1\tResponse\tComment\n"
    )
    dataset = read(header + "".join(rows("\t\t{a}\t\t{b}").splitlines(keepends=True)[:count]))
    np.testing.assert_array_equal(
        dataset[["Drive", "Response"]].to_dataarray(), [A[:count], B[:count]]
    )
    assert dataset.sample_interval == INTERVAL


def test_qcodes_names_and_sweeps(read):
    header = '# rep_set\ttime_set\tdmm_v\n# "Repeat"\t"Time"\t"Voltage"\n# 3\t60\n'
    dataset = read(header + "\n".join(rows(str(k) + "\t{t:.6f}\t{a}") for k in range(3)))
    assert (list(dataset), dataset.sample_interval) == (["rep_set", "time_set", "dmm_v"], INTERVAL)
    np.testing.assert_array_equal(dataset.dmm_v[dataset.segment == 2], A)


@pytest.mark.parametrize("pause", [0, 10**9])
def test_a_lock_in_writes_a_line_for_each_field_of_each_chunk(read, pause):
    lines = ["chunk;timestamp;size;fieldname" + ";" * ROWS]
    for k in range(2):
        ticks = 10**9 + 60_000 * (np.arange(ROWS) + k * ROWS) + k * pause
        for name, values in {"timestamp": ticks, "x": A + k, "auxin0": B}.items():
            lines.append(";".join(map(str, [k, ticks[-1], ROWS, name, *values])))
    dataset = read("\n".join([*lines, ""]))
    assert (list(dataset), dataset.attrs.get("sample_interval")) == (["x", "auxin0"], None)
    np.testing.assert_array_equal(dataset.x, np.r_[A, A + 1])
    assert ("segment" in dataset.coords) == bool(pause)


def test_named_channels_along_the_lines(read):
    lines = {"time (s)": np.arange(120) * INTERVAL, "CH1": np.r_[A, B], "CH2": np.r_[B, A]}
    dataset = read("".join(",".join(map(str, [name, *x])) + "\n" for name, x in lines.items()))
    assert (list(dataset), dataset.sample_interval) == (CH, INTERVAL)
    np.testing.assert_array_equal(dataset.CH2, np.r_[B, A])


@pytest.mark.parametrize("last", ["5.25e-0", "5.25e-", "5.25", "5"])
def test_a_last_number_that_has_lost_its_exponent_is_refused(read, last):
    text = "u,y\n" + "".join(f"{a:g},{b / 100:g}\n" for a, b in zip(A, B, strict=True))
    with pytest.raises(InputError, match="truncated: line 62"):
        read(f"{text}0.5,{last}")
    assert read(f"{text}0.5,5.25e-05").y[-1] == 5.25e-5
