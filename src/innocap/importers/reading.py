"""Open a file with the reader that its first bytes, or else its suffix, call for."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from innocap import disk
from innocap.errors import InnocapError, InputError, needing_extra
from innocap.importers import arrays, scopes, spice, table
from innocap.importers.recording import Recording

if TYPE_CHECKING:
    import xarray as xr

_HDF5 = b"\x89HDF\r\n\x1a\n"
_MATLAB_HEADER = 512


@dataclass(frozen=True)
class _Format:
    name: str
    read: Callable[[Path], Recording]
    beginnings: tuple[bytes, ...] = ()
    suffixes: str = ""
    extra: str = "formats"
    """The one to install if a library is missing."""


_TEXT = _Format("a text table", table.read_text)
_FORMATS = [
    _Format("HDF5", arrays.read_hdf5, (_HDF5,), ".h5 .hdf5"),
    _Format("MATLAB", arrays.read_matlab, (b"MATLAB 5",), ".mat"),
    _Format("NumPy", arrays.read_numpy, (b"\x93NUMPY",), ".npy .npz"),
    _Format("TDMS", arrays.read_tdms, (b"TDSm",)),
    _Format("WAV", arrays.read_wav, (b"RIFF", b"RIFX", b"RF64")),
    _Format("netCDF", arrays.read_netcdf3, (b"CDF\x01", b"CDF\x02")),
    _Format("Parquet", arrays.read_parquet, (b"PAR1",), ".parquet"),
    _Format("SPICE raw", spice.read_raw, (b"Title:", "Title:".encode("utf-16-le"))),
    _Format("a workbook", table.read_workbook, (b"\xd0\xcf\x11\xe0",), ".xlsx .xlsm .xlsb .ods"),
    _Format("compressed text", table.read_compressed, (), ".gz .bz2 .xz .zip"),
    _Format("Tektronix ISF", scopes.read_isf, (b":WFMP",), ".isf", "scopes"),
    _Format("Keysight", scopes.read_keysight, (b"AG01", b"AG03", b"AG10"), "", "scopes"),
    _Format("LeCroy", scopes.read_lecroy, (b"WAVEDESC", b"#90"), ".trc", "scopes"),
    _Format("a scope's own file", scopes.read_other, (), ".bin .wfm .hdr", "scopes"),
]


def read_recording(path: str | PathLike[str]) -> "xr.Dataset":
    """Read a table, a file of arrays, a SPICE result or an oscilloscope's own file.

    The Dataset has a variable per channel, in file order, along the dimension `sample`. Values
    in mV or the like come in V. Where the file gives them, the attribute `sample_interval` and
    the coordinate `time` are in seconds, and the coordinate `segment` numbers its acquisitions.
    The attribute `notes` lists what was left out or assumed.
    """
    if not isinstance(path, str | PathLike):
        raise InputError(f"read_recording takes the path of one file, not {type(path).__name__}")
    return read_file(Path(path)).to_xarray()


def read_file(path: Path) -> Recording:
    if not path.is_file():
        problem = "is a folder; name the files in it" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}")
    try:
        with disk.patiently(lambda: path.open("rb")) as file:
            head = file.read(_MATLAB_HEADER + len(_HDF5))
    except OSError as error:
        raise InputError(
            f"{path} cannot be opened: {error.strerror}; close any program that has it open, and "
            "check that you may read it"
        ) from error
    if not head:
        raise InputError(f"{path} is empty; export it again")
    found = _format_of(head, path.suffix.lower())
    try:
        with needing_extra(found.extra, f"reading {path}"):
            recording = disk.patiently(found.read, path)
    except (InnocapError, MemoryError):
        raise
    # On a damaged file the libraries raise whatever their parsing happens to run into.
    except Exception as error:
        raise InputError(
            f"{path} cannot be read as {found.name}: it ends at byte {path.stat().st_size:,}, and "
            f"is truncated or damaged ({error}); copy or export it again"
        ) from error
    if not recording.channels:
        raise InputError(
            "; ".join([f"{path} holds no array of numbers, or is truncated", *recording.notes])
        )
    recording.notes += _timing_notes(recording)
    return recording


def _format_of(head: bytes, suffix: str) -> _Format:
    if head[_MATLAB_HEADER:] == _HDF5:
        head = _HDF5
    elif head.startswith(b"Title:") and b"Plotname:" not in head:
        return _TEXT
    by_bytes = (known for known in _FORMATS if head.startswith(known.beginnings))
    by_suffix = (known for known in _FORMATS if suffix in known.suffixes.split())
    return next(by_bytes, None) or next(by_suffix, _TEXT)


def _timing_notes(recording: Recording) -> list[str]:
    clocks = [channel.clock for channel in recording.channels.values()]
    notes = []
    if segments := max(len(clock.segments) for clock in clocks):
        notes.append(f"holds {segments + 1:,} segments, one after another")
    if any(clock.spacing != "even" for clock in clocks):
        notes.append("the time steps are uneven")
    starts = [
        clock.start / clock.interval
        for clock in clocks
        if clock.start is not None and clock.interval
    ]
    if (
        len({clock.interval for clock in clocks}) == 1
        and starts
        and max(starts) - min(starts) > 0.5
    ):
        notes.append("its channels start at different times")
    return notes
