"""The formats that hold named arrays, each read by its own library. Nothing is unpickled."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from innocap.errors import InputError
from innocap.importers.labels import Heading, Metadata, any_unit, parse_heading
from innocap.importers.recording import Recording
from innocap.importers.timebase import Column, add_channels, take_time

Item = tuple[str, Any, Mapping[str, Any]]
"""A name, whatever the file holds under it, and its attributes."""

_LARGEST_HDF5 = 16 * 2**30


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
    columns = np.atleast_2d(frames.T)
    return _assemble(
        path, [(f"ch{n}", column, {}) for n, column in enumerate(columns)], {"fs": rate}
    )


def read_matlab(path: Path) -> Recording:
    from scipy.io import loadmat

    variables = loadmat(str(path), simplify_cells=True)
    return _assemble(path, [(k, v, {}) for k, v in variables.items() if not k.startswith("__")])


def read_tdms(path: Path) -> Recording:
    from nptdms import TdmsFile

    with path.open("rb") as file:
        tdms = TdmsFile.read(file)
    groups = [group for group in tdms.groups() if group.channels()]
    items: list[Item] = [
        (f"{group.name}/" * (len(groups) > 1) + channel.name, channel[:], channel.properties)
        for group in groups
        for channel in group.channels()
    ]
    if tdms.file_status.incomplete_final_segment:
        samples = min((len(values) for _, values, _ in items), default=0)
        raise InputError(
            f"{path} is truncated: its last segment stops at sample {samples}; copy it again"
        )
    return _assemble(path, items, tdms.properties)


def read_hdf5(path: Path) -> Recording:
    """HDF5, and MATLAB v7.3, which is HDF5 with the axes reversed. No other file is opened."""
    import h5py

    with h5py.File(path, "r") as file:
        links: dict[str, Any] = {}
        file.visititems_links(links.__setitem__)
        outside = [name for name, link in links.items() if isinstance(link, h5py.ExternalLink)]
        nodes = {
            name: file[name] for name, link in links.items() if isinstance(link, h5py.HardLink)
        }
        # MATLAB keeps the contents of cell arrays and objects in groups such as "#refs#".
        nodes = {name: node for name, node in nodes.items() if not name.startswith("#")}
        datasets = {name: node for name, node in nodes.items() if isinstance(node, h5py.Dataset)}
        outside += [name for name, node in datasets.items() if node.is_virtual or node.external]
        datasets = {name: node for name, node in datasets.items() if name not in outside}
        if (size := sum(node.nbytes for node in datasets.values())) > _LARGEST_HDF5:
            raise InputError(
                f"{path} holds {size / 2**30:,.0f} GiB, and the limit for one file is "
                f"{_LARGEST_HDF5 // 2**30} GiB; save its trials in several files"
            )
        items = [(name, _contents(node), dict(node.attrs)) for name, node in datasets.items()]
        groups = [node for node in nodes.values() if isinstance(node, h5py.Group)]
        attributes = {key: node.attrs[key] for node in [*groups, file] for key in node.attrs}
    recording = _assemble(path, items, attributes)
    recording.notes += [f"left out {name}, which points into another file" for name in outside]
    return recording


def _contents(dataset: Any) -> Any:
    values = np.asarray(dataset[()])
    if "MATLAB_class" not in dataset.attrs:
        return values
    if "MATLAB_empty" in dataset.attrs:
        return np.empty(0)
    if _text(dataset.attrs["MATLAB_class"]) == "char":
        return "".join(map(chr, values.ravel()))
    return (values["real"] + 1j * values["imag"] if values.dtype.names else values).T


def _assemble(
    path: Path, items: Iterable[Item], attributes: Mapping[str, Any] | None = None
) -> Recording:
    """Arrays of numbers become channels; single values and texts become metadata."""
    facts = _facts(attributes or {})
    columns: list[Column] = []
    intervals, notes = {}, []
    for name, values, own in (leaf for item in items for leaf in _leaves(*item)):
        if values.size == 1:
            facts.append((name.rpartition("/")[2], _text(values)))
        elif values.dtype.kind not in "biufc" or not values.size:
            notes.append(f"left out {name}, which holds no numbers")
        else:
            metadata = Metadata(_facts(own))
            unit = any_unit("".join(metadata.texts("units?|unitstring")[:1]))
            heading = parse_heading(name.rpartition("/")[2])
            if not (heading.says_time or heading.may_count):
                heading = Heading(name)
            vector = values.size in values.shape
            heading = replace(heading, unit=unit or heading.unit, label=name)
            columns.append((heading, values.ravel() if vector else values))
            intervals[name] = metadata.interval
    recording, columns = take_time(path, columns, Metadata(facts))
    add_channels(recording, [(replace(head, name=head.label), data) for head, data in columns])
    for name, channel in recording.channels.items():
        recording.channels[name] = replace(channel, interval=intervals.get(name))
    recording.notes += notes
    return recording


def _leaves(name: str, value: Any, attributes: Mapping[str, Any]) -> Iterator[Item]:
    """The plain arrays inside structures, records and cell arrays, named by their paths."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    elif isinstance(value, list) or (_is_cell_array(value)):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(f"{name}/{key}", inner, attributes)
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
