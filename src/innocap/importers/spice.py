"""The raw files of LTspice, ngspice and other SPICE programs, binary or text."""

import re
from pathlib import Path

import numpy as np

from innocap.errors import InputError
from innocap.importers.columns import timed
from innocap.importers.labels import Heading, Unit
from innocap.importers.recording import FileArray, Recording
from innocap.importers.timebase import Array, FileClock

_UNITS = {"time": Unit("s"), "voltage": Unit("V"), "current": Unit("A")}
_LONGEST_HEADER = 2**22


def read_raw(path: Path) -> Recording:
    """A file holds one plot after another. Each transient one is a segment."""
    data = path.read_bytes()
    encoding = "utf-16-le" if data[1] == 0 else "latin-1"
    runs, notes, at = [], [], 0
    variables: list[tuple[str, str]] = []
    while at >= 0:
        text = data[at : at + _LONGEST_HEADER].decode(encoding, "replace")
        if not (end := re.search(r"^(Binary|Values):\r?\n", text, re.M)):
            raise ValueError("its header does not end")
        header = text[: end.start()]
        fields = dict(re.findall(r"^(\w[\w. ]*):[ \t]*(.*?)\r?$", header, re.M))
        listed = re.findall(r"^(?:Variables:)?[ \t]+\d+\s+(\S+)\s+(\S+)", header, re.M)
        begin = at + len(text[: end.end()].encode(encoding))
        at = data.find("Title:".encode(encoding), begin)
        if listed[0][1] != "time":
            notes.append(f"left out the {fields['Plotname']}, which is not against time")
            continue
        if listed != (variables := variables or listed):
            raise InputError(f"{path} holds transients of different nodes; save each by itself")
        body = data[begin : at if at >= 0 else None]
        shape = int(fields["No. Points"]), len(listed)
        single = encoding != "latin-1" or "LTspice" in fields.get("Command", "")
        if end[1] == "Binary":
            runs.append(_binary(body, shape, fields["Flags"].lower(), single))
        else:
            runs.append(_text(body.decode(encoding), shape))
        runs[-1][0] += float(fields.get("Offset", 0))
    if not runs:
        raise InputError(f"{path} holds no transient analysis; simulate with .tran")
    clock = FileClock(segments=tuple(np.cumsum([run.shape[1] for run in runs[:-1]]).tolist()))
    columns = [
        FileArray(Heading(name, _UNITS.get(kind.rpartition("_")[2])), values, clock)
        for (name, kind), values in zip(variables, np.concatenate(runs, axis=1), strict=True)
    ]
    return Recording.of(path, timed(columns, notes), notes)


def _text(body: str, shape: tuple[int, int]) -> Array:
    """(variables, points). Each point begins with its number."""
    points, variables = shape
    numbers = np.array(body.split(), float)
    if numbers.size != points * (variables + 1) or not body[-1].isspace():
        raise ValueError(f"it does not hold the {points:,} points that it states")
    return numbers.reshape(points, -1)[:, 1:].T


def _binary(body: bytes, shape: tuple[int, int], flags: str, single: bool) -> Array:
    """(variables, points). LTspice writes all but the time in single precision, unless it says."""
    points, variables = shape
    kind = "<f4" if single and "double" not in flags else "<f8"
    if "fastaccess" in flags:
        record = np.dtype([("time", "<f8", (points,)), ("rest", kind, (variables - 1, points))])
        (whole,) = np.frombuffer(body, record, 1)
        time, rest = whole["time"], whole["rest"]
    else:
        rows = np.frombuffer(body, [("time", "<f8"), ("rest", kind, (variables - 1,))], points)
        time, rest = rows["time"], rows["rest"].T
    if not points or len(body) > time.nbytes + rest.nbytes + len(b"\r\n"):
        raise ValueError(f"it does not hold the {points:,} points that it states")
    # LTspice uses the sign of a time as a flag.
    return np.vstack([np.abs(time), rest])
