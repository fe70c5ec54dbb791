"""The formats that hold named arrays, each read by its own library. Nothing is unpickled."""

import logging
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from innocap.errors import InputError
from innocap.importers.columns import (
    names_channels,
    require_one_channel,
    timed,
)
from innocap.importers.labels import Heading, Metadata, any_unit, parse_heading
from innocap.importers.recording import FileArray, Recording
from innocap.importers.timebase import Array, FileClock

Item = tuple[str, Any, Mapping[str, Any]]
"""A path, whatever the file holds under it, and its attributes. A group holds None."""

_LARGEST_HDF5 = 16 * 2**30
_PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
_NETCDF_UNWRITTEN = 9.969e36
_MATLAB_PLAIN = (
    "double",
    "single",
    "logical",
    "char",
    "cell",
    "struct",
    "int",
    "uint",
    "canonical",
)
_TDMS_EPOCH = np.datetime64("1904-01-02")
"""A start time before this is LabVIEW's zero, which means that none was set."""


class _MatlabObject(str):
    """The class of a variable that only MATLAB can open."""


def read_numpy(path: Path) -> Recording:
    with path.open("rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"data": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except ValueError as error:
            if "pickle" not in str(error):
                raise
            raise InputError(
                f"{path} holds pickled Python objects or is not a NumPy file, and pickles are "
                "never loaded; save plain arrays of numbers, such as trials of one length"
            ) from None
    return _assemble(path, [(name, array, {}) for name, array in arrays.items()])


def read_wav(path: Path) -> Recording:
    from scipy.io import wavfile

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wavfile.WavFileWarning)
        warnings.filterwarnings("error", "Reached EOF prematurely")
        rate, frames = wavfile.read(path)
    clock = FileClock(1 / rate)
    columns = enumerate(np.atleast_2d(frames.T))
    return Recording.of(path, [FileArray(Heading(f"ch{n}"), x, clock) for n, x in columns])


def read_parquet(path: Path) -> Recording:
    import pyarrow as pa
    from pyarrow import parquet

    with pa.OSFile(str(path)) as file:
        table = parquet.read_table(file)
    # pandas saves an index after the other columns, and it is often the time.
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    columns, notes = [], []
    for name in sorted(table.column_names, key=lambda name: name not in index):
        values = table[name].to_numpy()
        if names_channels(name, values.dtype == object):
            require_one_channel(path, name, values)
        if values.dtype.kind in "biufMm" and values.size:
            unnamed = name.startswith("__index_level")
            columns.append(FileArray(parse_heading("index" if unnamed else name), values))
        else:
            notes.append(f"left out {name}, which holds no numbers")
    return Recording.of(path, timed(columns, notes), notes)


def read_netcdf3(path: Path) -> Recording:
    import xarray as xr

    with path.open("rb") as file, xr.open_dataset(file, engine="scipy", decode_cf=False) as dataset:
        items: list[Item] = [(str(k), v.values, v.attrs) for k, v in dataset.variables.items()]
        return _assemble(path, [("", None, dataset.attrs), *items])


def read_matlab(path: Path) -> Recording:
    from scipy.io import loadmat

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Duplicate variable name")  # Objects have no names.
        variables = loadmat(str(path), simplify_cells=True)
    return _assemble(path, [(k, v, {}) for k, v in variables.items() if not k.startswith("__")])


def read_tdms(path: Path) -> Recording:
    from nptdms import TdmsFile
    from nptdms.log import log_manager

    log_manager.set_level(logging.ERROR)
    with path.open("rb") as file:
        tdms = TdmsFile.read(file)
    groups = [group for group in tdms.groups() if group.channels()]
    channels = [channel for group in groups for channel in group.channels()]
    stamps = {c.path: c.properties.get("wf_start_time", _TDMS_EPOCH) for c in channels}
    stamps = {name: stamp for name, stamp in stamps.items() if stamp > _TDMS_EPOCH}
    earliest = min(stamps.values(), default=None)
    items: list[Item] = [("", None, tdms.properties)]
    for group in groups:
        prefix = f"{group.name}/" if len(groups) > 1 else ""
        items.append((prefix.rstrip("/"), None, group.properties))
        for channel in group.channels():
            own = dict(channel.properties)
            if channel.path in stamps:
                since = (stamps[channel.path] - earliest) / np.timedelta64(1, "s")
                own["start"] = since + own.get("wf_start_offset", 0.0)
            elif not stamps and "wf_start_offset" in own:
                own["start"] = own["wf_start_offset"]
            items.append((prefix + channel.name, channel[:], own))
    recording = _assemble(path, items)
    if tdms.file_status.incomplete_final_segment:
        samples = min(map(len, channels), default=0)
        if not _logger_stopped(path):
            raise InputError(
                f"{path} is truncated: its last segment stops at sample {samples}; copy it again"
            )
        recording.notes.append(f"the logger did not close the file; read {samples:,} samples")
    return recording


def _logger_stopped(path: Path) -> bool:
    """Whether a TDMS file's last segment was never given its length. A cut copy's has one."""
    with path.open("rb") as file:
        while len(lead_in := file.read(28)) == 28:
            if lead_in[12:20] == b"\xff" * 8:
                return True
            big_endian = lead_in[4] & 64
            file.seek(int.from_bytes(lead_in[12:20], "big" if big_endian else "little"), 1)
    return False


def read_hdf5(path: Path) -> Recording:
    """HDF5, and what is built on it: netCDF-4 and MATLAB v7.3. No other file is opened."""
    import h5py

    with h5py.File(path, "r") as file:
        links: dict[str, Any] = {}
        file.visititems_links(links.__setitem__)
        outside = [name for name, link in links.items() if isinstance(link, h5py.ExternalLink)]
        nodes = {
            name: file[name] for name, link in links.items() if isinstance(link, h5py.HardLink)
        }
        datasets = {name: node for name, node in nodes.items() if isinstance(node, h5py.Dataset)}
        outside += [name for name, node in datasets.items() if node.is_virtual or node.external]
        if (size := sum(node.nbytes for node in datasets.values())) > _LARGEST_HDF5:
            raise InputError(
                f"{path} holds {size / 2**30:,.0f} GiB, and the limit for one file is "
                f"{_LARGEST_HDF5 // 2**30} GiB; save its trials in several files"
            )
        # MATLAB keeps the contents of cell arrays and objects in groups such as "#refs#".
        tops = {name: node for name, node in nodes.items() if "/" not in name and name[0] != "#"}
        own = {node for name, node in nodes.items() if name not in outside}
        items = [item for name, node in tops.items() for item in _walk(name, node, own)]
        recording = _assemble(path, [("", None, dict(file.attrs)), *items])
    recording.notes += [f"left out {name}, which points into another file" for name in outside]
    return recording


def _walk(name: str, node: Any, unread: set[Any]) -> Iterator[Item]:
    """What an HDF5 node holds. One that leads to others is followed once, which ends any loop."""
    import h5py

    if node not in unread:
        return
    if not isinstance(node, h5py.Dataset) or node.dtype == object:
        unread.remove(node)
    attributes = dict(node.attrs)
    kind = _text(attributes.get("MATLAB_class", ""))
    if kind and (not kind.startswith(_MATLAB_PLAIN) or "MATLAB_sparse" in attributes):
        yield name, _MatlabObject("sparse array" if "MATLAB_sparse" in attributes else kind), {}
    elif isinstance(node, h5py.Group):
        yield name, None, attributes
        own = [key for key in node if isinstance(node.get(key, getlink=True), h5py.HardLink)]
        fields = [list(_walk(f"{name}/{key}", node[key], unread)) for key in own]
        # A struct array is stored field by field, and is listed element by element.
        rows = zip_longest(*fields) if kind == "struct" else fields
        yield from (item for row in rows for item in row if item)
    elif not isinstance(node, h5py.Dataset) or "not a netCDF variable" in str(
        attributes.get("NAME")
    ):
        return
    elif h5py.check_ref_dtype(node.dtype) is h5py.Reference:
        # A cell array lists its cells. A struct array lists, under each field, its elements.
        parent, _, field = name.rpartition("/")
        for n, reference in enumerate(np.ravel(node[()])):
            inner = f"{parent}/{n}/{field}" if parent and not kind else f"{name}/{n}"
            yield from _walk(inner, node.file[reference], unread) if reference else ()
    else:
        values = np.asarray(node[()])
        yield name, _from_matlab(values, kind, attributes) if kind else values, attributes


def _from_matlab(values: Array, kind: str, attributes: Mapping[str, Any]) -> Any:
    if "MATLAB_empty" in attributes:
        return np.empty(0)
    if kind == "char":
        return "".join(map(chr, values.ravel()))
    return (values["real"] + 1j * values["imag"] if values.dtype.names else values).T


def _assemble(path: Path, items: Iterable[Item]) -> Recording:
    """Arrays of numbers become columns. Single values and texts are facts about their group."""
    facts: dict[str, list[tuple[str, str]]] = defaultdict(list)
    arrays, notes = [], []
    for name, values, own in (leaf for item in items for leaf in _leaves(*item)):
        group, _, leaf = name.rpartition("/")
        if values is None:
            facts[name] += _facts(own)
        elif isinstance(values, _MatlabObject):
            notes.append(
                f"left out {name}, which is a MATLAB {values}; save its numbers as plain arrays, "
                "as with table2array or full"
            )
        elif values.size == 1:
            facts[group].append((leaf, _text(values)))
        elif values.dtype.kind not in "biufcMm" or not values.size:
            notes.append(f"left out {name}, which holds no numbers")
        else:
            arrays.append((name, values, own))
    intervals = {group: Metadata(pairs).interval for group, pairs in facts.items()}
    stated = {group: interval for group, interval in intervals.items() if interval}
    columns = [_column(*array, stated) for array in arrays]
    return Recording.of(path, timed(columns, notes), notes)


def _column(
    name: str, values: Array, attributes: Mapping[str, Any], intervals: Mapping[str, float]
) -> FileArray:
    """An array with the unit and the interval that it, or else the nearest group, states."""
    own = Metadata(_facts(attributes))
    group, slash, leaf = name.rpartition("/")
    heading = parse_heading(leaf)
    if not (heading.says_time or heading.may_count):
        heading = Heading(leaf)
    # netCDF counts its times from a date.
    unit = any_unit("".join(own.texts("y?units?|unitstring")[:1]).partition(" since ")[0])
    heading = replace(
        heading, name=group + slash + heading.name, unit=unit or heading.unit, label=name
    )
    while group and group not in intervals:
        group = group.rpartition("/")[0]
    others = set(intervals.values())
    interval = own.interval or intervals.get(group) or (others.pop() if len(others) == 1 else None)
    start = attributes.get("start") if "wf_increment" in attributes else None
    values = _unpacked(values.ravel() if values.size in values.shape else values, attributes)
    return FileArray(heading, values, FileClock(interval, start))


def _unpacked(values: Array, attributes: Mapping[str, Any]) -> Array:
    """Stored codes as the values that they stand for, by netCDF's attributes or Keysight's."""
    if values.dtype.kind in "iu" and "YInc" in attributes:
        codes = values - np.float64(attributes.get("YReference", 0))
        return np.asarray(codes * attributes["YInc"] + attributes.get("YOrg", 0))
    packing = {key: np.squeeze(attributes[key])[()] for key in _PACKING if key in attributes}
    if packing:
        import xarray as xr

        if "_Unsigned" in packing:
            packing["_Unsigned"] = _text(packing["_Unsigned"])
        packed = xr.Dataset({"v": ([f"axis{n}" for n in range(values.ndim)], values, packing)})
        with warnings.catch_warnings(action="ignore"):
            values = xr.decode_cf(packed)["v"].values
    if values.dtype.kind == "f" and values.itemsize > 2 and values.max() > _NETCDF_UNWRITTEN:
        return np.where(values > _NETCDF_UNWRITTEN, np.nan, values)
    return values


def _leaves(name: str, value: Any, attributes: Mapping[str, Any]) -> Iterator[Item]:
    """The plain arrays inside structures, records and cell arrays, named by their paths."""
    if type(value).__name__ == "MatlabOpaque":
        # Older SciPy gives the variable's name here, ahead of the system, the class and the data.
        *variable, _, kind, _ = (_text(f) if np.size(f) == 1 else "" for f in value.flat[0])
        name, value = "".join(variable) or name, _MatlabObject(kind)
    elif isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    elif isinstance(value, list) or (_is_cell_array(value)):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(f"{name}/{key}", inner, attributes)
    elif value is None or isinstance(value, _MatlabObject):
        yield name, value, attributes
    else:
        yield name, np.asarray(value), attributes


def _is_cell_array(value: Any) -> bool:
    objects = isinstance(value, np.ndarray) and value.dtype == object and value.ndim and value.size
    return bool(objects) and isinstance(value.flat[0], np.ndarray)


def _facts(attributes: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(name, _text(value)) for name, value in attributes.items() if np.size(value) == 1]


def _text(value: Any) -> str:
    item = np.asarray(value).item()
    return item.decode(errors="replace") if isinstance(item, bytes) else str(item)
