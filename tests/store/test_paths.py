from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from innocap.store import without_paths


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("/home/o'brien/My Data (old)/v1.2 final/a b.csv (segment 3)", "a b.csv (segment 3)"),
        (r"C:\Users\Jane Doe\OneDrive - Lab\runs", "runs"),
        (r"cannot open 'C:\\Users\\jane\\a.csv'", "cannot open 'a.csv'"),
        (r"\\server\share\jane\a.csv and \\?\D:\x\b.csv", "a.csv and b.csv"),
        ("c:/Users/jane/knob.py:supply.set", "knob.py:supply.set"),
        ("/a.csv, /x/b.csv and //nas/x/c.csv at 3 V/Hz", "a.csv, b.csv and c.csv at 3 V/Hz"),
        ("kept in /lab/jane/run3/ at 3 V/Hz", "kept in run3/ at 3 V/Hz"),
        ("file:///home/jane/a.csv, from:/tmp/x", "a.csv, from:x"),
        ('* amp\n.include "/opt/spice models/op.lib"\nR1', '* amp\n.include "op.lib"\nR1'),
        ("['/home/jane/a', '/home/jane/b.csv']", "['a', 'b.csv']"),
    ],
)
def test_a_path_is_cut_to_its_last_name(text, left):
    assert without_paths(text) == left


@pytest.mark.parametrize(
    "text",
    [
        "see https://example.org/a/b/c.html or tcp://127.0.0.1:8786",
        "ASRL/dev/ttyUSB0::INSTR, Dev1/ai0, /Dev1/PFI0",
        "data/day 1/a.csv, ../b/c.csv, ./d/e/f.csv",
        "I/Q at 3 V / 2.5 A on 1/2/2026, </b>",
        "return -x / self.tau + u /L/C - n // np.pi + v /np.sqrt(2)",
        r"$5\,\mu$s \\ \alpha",
    ],
)
def test_other_text_is_left_alone(text):
    assert without_paths(text) == text


@given(
    root=st.sampled_from([PurePosixPath("/"), *map(PureWindowsPath, ["E:/", "//nas/lab/"])]),
    folders=st.lists(st.from_regex(r"\w[\w &+,'()-]{0,9}\w", fullmatch=True), max_size=4),
)
def test_paths_are_found_at_any_depth(root, folders):
    path = root.joinpath(*folders, "x.npy")
    given = {"files": [path], "about": (f"from {path} (trial 2)", 1.5, None)}
    assert without_paths(given) == {
        "files": ["x.npy"],
        "about": ("from x.npy (trial 2)", 1.5, None),
    }
