"""Open a file with the reader that its first bytes call for."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from innocap.errors import InnocapError, InputError
from innocap.importers import arrays
from innocap.importers.recording import Recording
from innocap.importers.table import read_table

if TYPE_CHECKING:
    import xarray as xr

_HDF5 = b"\x89HDF\r\n\x1a\n"
_MATLAB_HEADER = 512


def read_recording(path: str | PathLike[str]) -> "xr.Dataset":
    """Read a CSV or text table, or a TDMS, MATLAB, HDF5, NumPy or WAV file.

    The Dataset has a variable per channel, in file order, along the dimension `sample`. Values
    in mV or the like come in V. Where the file gives them, the attribute `sample_interval` and
    the coordinate `time` are in seconds. The attribute `notes` lists what was left out or assumed.
    """
    return read_file(Path(path)).to_xarray()


def read_file(path: Path) -> Recording:
    if not path.is_file():
        problem = "is a folder; name the files in it" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}")
    with path.open("rb") as file:
        head = file.read(_MATLAB_HEADER + len(_HDF5))
    if not head:
        raise InputError(f"{path} is empty; export it again")
    if not (known := _binary_format(head, path.suffix.lower())):
        return read_table(path)
    kind, reader = known
    try:
        recording = reader(path)
    except InnocapError:
        raise
    except ModuleNotFoundError as error:
        raise InputError(
            f'reading {path} needs {error.name}; in the innocap folder, pip install ".[formats]"'
        ) from None
    # On a damaged file these libraries raise whatever their parsing happens to run into.
    except Exception as error:
        raise InputError(
            f"{path} cannot be read as {kind}: it ends at byte {path.stat().st_size:,}, and is "
            f"truncated or damaged ({error}); copy or export it again"
        ) from error
    if not recording.channels:
        raise InputError(
            "; ".join([f"{path} holds no array of numbers, or is truncated", *recording.notes])
        )
    return recording


def _binary_format(head: bytes, suffix: str) -> tuple[str, Callable[[Path], Recording]] | None:
    if _HDF5 in (head[: len(_HDF5)], head[_MATLAB_HEADER:]) or suffix in (".h5", ".hdf5"):
        return "HDF5", arrays.read_hdf5
    if suffix == ".mat":
        return "MATLAB", arrays.read_matlab
    if head.startswith(b"\x93NUMPY") or suffix in (".npy", ".npz"):
        return "NumPy", arrays.read_numpy
    if head.startswith(b"TDSm"):
        return "TDMS", arrays.read_tdms
    if head.startswith((b"RIFF", b"RIFX", b"RF64")):
        return "WAV", arrays.read_wav
    return None
