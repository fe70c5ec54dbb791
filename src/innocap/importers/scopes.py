"""The files that oscilloscopes save in their makers' own formats, read with RigolWFM.

Its general reader gives one acquisition. Its parsers for each format give the segments too.
"""

import contextlib
import importlib
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from innocap.errors import InputError
from innocap.importers.labels import Heading, Unit
from innocap.importers.recording import FileArray, Recording
from innocap.importers.timebase import Array, FileClock

_KEYSIGHT_UNITS = {1: "V", 4: "A"}
_KEYSIGHT_SECONDS = (0, 2)
"""Codes of the horizontal unit: unknown, and seconds."""
_KEYSIGHT_NORMAL = 1
_LECROY_SWEEPS = (0, 1, 7, 8)
"""Record types that are plain samples against time."""
_TEKTRONIX_TYPES = ("i2", "i4", "u4", "u8", "f4", "f8", "u1", "i1")
_TEKTRONIX_VECTOR = 2
_ISF_TYPES = {"RI": "i", "RP": "u", "FP": "f"}


def read_keysight(path: Path) -> Recording:
    """A .bin file has a waveform for each segment of each channel."""
    from RigolWFM.agilent_agxx_bin import AgilentAgxxBin

    channels, notes, waveforms = [], [], defaultdict(list)
    for waveform in AgilentAgxxBin.from_bytes(path.read_bytes()).waveforms:
        waveforms[waveform.wfm_header.waveform_label.strip()].append(waveform)
    for name, segments in waveforms.items():
        header = segments[0].wfm_header
        buffers = [buffer for segment in segments for buffer in segment.buffers]
        kinds = {int(buffer.data_header.buffer_type) for buffer in buffers}
        if kinds != {_KEYSIGHT_NORMAL} or int(header.x_units) not in _KEYSIGHT_SECONDS:
            notes.append(f"left out {name}: it is digital, peak-detected or a spectrum")
            continue
        values = [np.frombuffer(buffer.data_raw, "<f4", header.n_pts) for buffer in buffers]
        unit = _KEYSIGHT_UNITS.get(int(header.y_units), "")
        channels.append(_channel(name, values, unit, header.x_increment, header.x_origin))
    return Recording.of(path, channels, notes)


def read_lecroy(path: Path) -> Recording:
    from RigolWFM import lecroy

    data = path.read_bytes()
    block = data[data.index(b"WAVEDESC") :]
    version, order = "1_0" if b"LECROY_1_0" in block[:32] else "2_3", "le" if block[34] else "be"
    description = _parser(f"lecroy_{version}_{order}_trc").from_bytes(block).wavedesc
    against = _word(getattr(description, "hor_unit", b""))
    if int(description.record_type) not in _LECROY_SWEEPS or against.lower() not in ("", "s"):
        raise _not_samples(path)
    header = lecroy.from_file(str(path)).header
    ((name, volts),) = [
        (channel.name, volts)
        for channel, volts in zip(header.ch, header.channel_data, strict=True)
        if channel.enabled
    ]
    count = max(1, getattr(description, "subarray_count", 1))
    first, last = description.first_valid_pnt, description.last_valid_pnt
    if count == 1 and 0 <= first < last:
        volts = volts[first : last + 1]
    unit = _word(getattr(description, "vert_unit", b"")) or "V"
    return Recording.of(path, [_channel(name, np.split(volts, count), unit, header.x_increment)])


def read_isf(path: Path) -> Recording:
    """The samples are scaled here, as the library drops a last byte that looks like a line end."""
    parsed = _parser("tektronix_internal_isf").from_bytes(path.read_bytes())

    def field(short_name: str, default: str | None = None) -> str:
        found = re.search(rf'(?:^|[:;]){short_name}\w*\s+("[^"]*"|[^;]*)', parsed.header_text, re.I)
        if not found and default is None:
            raise ValueError(f"its header lacks {short_name}")
        return found[1].strip('" ') if found else default or ""

    if field("PT_F", "Y") != "Y" or field("XUN", "s").lower() != "s":
        raise _not_samples(path)
    order = "<" if field("BYT_O", "MSB") == "LSB" else ">"
    kind = np.dtype(order + _ISF_TYPES[field("BN_F", "RI")] + field("BYT_N"))
    codes = np.frombuffer(parsed.curve_data, kind, int(parsed.byte_count_str) // kind.itemsize)
    more = b":CURV" in parsed.curve_data[codes.nbytes :]
    volts = (codes - float(field("YOF", "0"))) * float(field("YMU")) + float(field("YZE", "0"))
    name = field("WFI", "").partition(",")[0].upper() or "CH1"
    unit = field("YUN", "V").replace("Volts", "V")
    notes = ["left out all curves but the first"] if more else []
    return Recording.of(path, [_channel(name, [volts], unit, float(field("XIN")))], notes)


def read_other(path: Path) -> Recording:
    """Rigol, Siglent, Rohde & Schwarz, Yokogawa and Tektronix .wfm."""
    from RigolWFM import wfm

    if path.name.lower().endswith(".wfm.bin"):
        raise InputError(
            f"{path} holds bare samples; import {path.name[:-8]}.bin, which lies beside it"
        )
    try:
        model = wfm.detect_model(str(path))
    except wfm.Parse_WFM_Error:
        raise InputError(
            f"{path} is in no oscilloscope's format that innocap knows; export it as CSV"
        ) from None
    if model == "LeCroy":
        return read_lecroy(path)
    if model == "Tek" and (frames := _fast_frames(path)):
        return frames
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            scope = wfm.Wfm.from_file(str(path), model)
    except ValueError as error:
        raise InputError(
            f"{path} is truncated, or holds a kind of capture that cannot be read ({error}); "
            "copy it again, or export it as CSV"
        ) from error
    channels = []
    for channel in scope.channels:
        if channel.volts is None:
            continue
        name = channel.name.replace("CH ", "CH")
        if model == "Tek" and name == "CH1":
            name = _tektronix_name(path)
        unit = {"v": "V", "a": "A", "w": "W"}.get(getattr(channel.unit, "name", ""), "")
        channels.append(_channel(name, [channel.volts], unit, _interval(channel)))
    notes = ["left out the digital lines"] if scope.logic_channels else []
    return Recording.of(path, channels, notes)


def _interval(channel: Any) -> float:
    """The file's own interval, unless this channel has another time base."""
    mean = np.ptp(channel.times) / max(1, len(channel.times) - 1)
    own = channel.seconds_per_point
    return float(own if abs(mean - own) < 0.01 * own else mean)


def _fast_frames(path: Path) -> Recording | None:
    """Every frame of a Tektronix FastFrame file; None if it has one.

    The library's general reader would read the whole file again for each.
    """
    data = path.read_bytes()
    if b"WFM#" not in data[:10]:
        return None
    version, order = "001" if b"WFM#001" in data[:10] else "002", "le" if data[0] == 0x0F else "be"
    parsed = _parser(f"tektronix_wfm_{version}_{order}_wfm").from_bytes(data)
    header, count = parsed.wfm_header, parsed.n_frames
    if count == 1:
        return None
    if int(header.data_type) != _TEKTRONIX_VECTOR:
        raise _not_samples(path)
    notes = []
    if int(getattr(header, "summary_frame_type", 0)):
        count -= 1
        notes.append("left out the last frame, which sums up the others")
    curve, vertical = header.curve, header.exp_dim1
    kind = np.dtype(("<" if order == "le" else ">") + _TEKTRONIX_TYPES[int(vertical.format)])
    length = (curve.postcharge_start_offset - curve.data_start_offset) // kind.itemsize
    offsets = curve.data_start_offset + curve.end_of_curve_buffer_offset * np.arange(count)
    codes = (np.frombuffer(parsed.curve_buffer, kind, length, offset) for offset in offsets)
    frames = [frame * float(vertical.dim_scale) + vertical.dim_offset for frame in codes]
    channel = _channel(_tektronix_name(path), frames, "V", header.imp_dim1.dim_scale)
    return Recording.of(path, [channel], notes)


def _tektronix_name(path: Path) -> str:
    """A Tektronix .wfm file holds one channel, and only the file's name says which."""
    return str(["CH1", *re.findall(r"CH\d", path.stem.upper())][-1])


def _parser(module: str) -> Any:
    """The class in one of the library's modules that bears the module's name."""
    name = "".join(part.capitalize() for part in module.split("_"))
    return getattr(importlib.import_module(f"RigolWFM.{module}"), name)


def _channel(
    name: str, segments: Sequence[Array], unit: str, interval: float, start: float | None = None
) -> FileArray:
    if np.float32(interval) == np.float64(interval):  # Then only 7 of its digits mean anything.
        interval = float(str(np.float32(interval)))
    interval = float(f"{interval:.11g}")
    starts = np.cumsum([len(segment) for segment in segments[:-1]]).tolist()
    clock = FileClock(interval if 0 < interval < np.inf else None, start, segments=tuple(starts))
    return FileArray(Heading(name, Unit(unit)), np.concatenate(segments), clock)


def _word(raw: bytes) -> str:
    return raw.partition(b"\0")[0].decode("latin-1").strip()


def _not_samples(path: Path) -> InputError:
    return InputError(
        f"{path} holds an envelope, a spectrum or the like, and not samples against time; "
        "acquire in the scope's sample or high-resolution mode"
    )
