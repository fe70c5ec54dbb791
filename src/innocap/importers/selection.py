"""The files of an import, and the channels in them that a name such as "ch1" stands for."""

import glob
import itertools
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from innocap.errors import InputError, option
from innocap.importers.options import Axis, ImportOptions
from innocap.importers.reading import read_file
from innocap.importers.recording import Recording, sample_axis
from innocap.importers.timebase import Array, FileClock
from innocap.progress import progress

_KEPT_BYTES = 2**30
"""Files past this much are read again when they are needed, so that any number will fit."""

ORDER: tuple[Axis, ...] = ("input", "trial", "channel", "sample")
_INDEXED = r"(?P<name>.+?)\[(?P<index>[-\d:, ]+)\]"


@dataclass(frozen=True, eq=False)
class Pick:
    """One array of a file, or a part of it."""

    recording: Recording
    name: str
    values: Array
    kept: tuple[range | int, ...]
    """For each axis of the whole array, the indices that are left."""
    clock: FileClock
    rows: range | None
    """The file's row for each sample, unless samples have been made anew."""
    given: tuple[Axis, ...]
    """The axes as the user names them, if at all."""
    segment: int | None = None

    def __str__(self) -> str:
        segment = "" if self.segment is None else f" (segment {self.segment})"
        return f"{self.name} in {self.recording.path}{segment}"

    def place(self, sample: int) -> str:
        """A sample as a message names it."""
        if self.recording.line_of and self.rows and sample < len(self.rows):
            return f"sample {sample} (line {self.recording.line_of(self.rows[sample])})"
        return f"sample {sample}"

    @property
    def along(self) -> int:
        """The axis of the samples."""
        return self.axes.index("sample")

    @property
    def length(self) -> int:
        return int(self.values.shape[self.along])

    def part(self, begin: int, end: int) -> "Pick":
        """The samples from `begin` up to `end`."""
        values = self.values[(slice(None),) * self.along + (slice(begin, end),)]
        rows = None if self.rows is None else self.rows[begin:end]
        return replace(self, values=values, clock=self.clock.part(range(begin, end)), rows=rows)

    def arranged(self) -> tuple[Array, list[str]]:
        """The values as (inputs, trials, channels, samples), and the names of the channels."""
        axes = self.axes
        order = sorted(range(len(axes)), key=lambda n: ORDER.index(axes[n]))
        sizes = dict(zip(axes, self.values.shape, strict=True))
        shape = sizes.get("input", 1), sizes.get("trial", 1), -1, sizes["sample"]
        values = self.values.transpose(order).reshape(shape)
        kinds = iter(axes)
        spelt = [
            [kept] if isinstance(kept, int) else kept if next(kinds) == "channel" else [":"]
            for kept in self.kept
        ]
        indices = [",".join(map(str, index)) for index in itertools.product(*spelt)]
        names = [f"{self.name}[{index}]" if index.strip(":,") else self.name for index in indices]
        if values.dtype.kind == "c":
            values = np.stack([values.real, values.imag], axis=3).reshape(shape)
            names = [f"{name} {part}" for name in names for part in "IQ"]
        return values, names

    @property
    def axes(self) -> list[Axis]:
        """What each axis is. An input may lack the channel or the trial axis of the readout."""
        given, along = self.given, sample_axis(self.values, self.clock)
        if not given or self.values.ndim == 1:
            return ["sample" if n == along else "channel" for n in range(self.values.ndim)]
        choices = [
            [axis for axis in given if axis not in lacking]
            for lacking in ([], ["channel"], ["trial"], ["channel", "trial"])
        ]
        if not (fitting := [axes for axes in choices if len(axes) == self.values.ndim]):
            raise InputError(
                f"{self} has shape {self.values.shape}, and {option('axes')} names {len(given)} "
                "axes; name each axis as sample, channel, trial or input"
            )
        return max(fitting, key=lambda axes: axes.index("sample") == along)


Picks = dict[str, list[list[Pick]]]
"""What was recorded together: for each role, the arrays that each of its names picks."""


class FileSet:
    """The files of one import: their order, which holds which channel, and which go together."""

    def __init__(self, files: Sequence[Path], options: ImportOptions) -> None:
        self.paths = sorted(chain(*map(_expanded, files)), key=natural_order)
        self.notes: dict[str, dict[Path, None]] = {}
        """What was left out or assumed, and in which files."""
        self.options = options
        self._kept: dict[Path, Recording] = {}
        self._room = _KEPT_BYTES
        self._holders: dict[str, list[Path]] = {
            name: [] for names in options.roles.values() for name in names
        }
        _require_distinct(self.paths)
        channels: dict[Path, str] = {}
        with progress("reading") as report:
            for path in self.paths:
                report(len(channels) / len(self.paths))
                channels[path] = self._survey(path)
        self._check_pairing(channels)

    def __iter__(self) -> Iterator[Picks]:
        count = len(self._holders[self.options.readout[0]])
        for n in range(count):
            paths = {name: held[n * len(held) // count] for name, held in self._holders.items()}
            picks = {path: self._picks(self._read(path)) for path in set(paths.values())}
            yield {
                role: [picks[paths[name]][name] for name in names]
                for role, names in self.options.roles.items()
            }

    def share_before(self, path: Path) -> float:
        """The share of the files that come before this one."""
        return bisect_left(self.paths, natural_order(path), key=natural_order) / len(self.paths)

    def note(self, text: str, *paths: Path) -> None:
        self.notes.setdefault(text, {}).update(dict.fromkeys(paths))

    def _read(self, path: Path) -> Recording:
        if path in self._kept:
            return self._kept[path]
        recording = read_file(path)
        if self._room > 0:
            self._room -= sum(channel.values.nbytes for channel in recording.channels.values())
            self._kept[path] = recording
        return recording

    def _picks(self, recording: Recording) -> dict[str, list[Pick]]:
        axes = self.options.axes
        drives = [name for name in self._holders if name not in self.options.readout]
        picks = {name: _select(recording, name, axes) for name in drives}
        taken = {pick.name for found in picks.values() for pick in found}
        return picks | {
            name: _select(recording, name, axes, taken) for name in self.options.readout
        }

    def _survey(self, path: Path) -> str:
        """Note which names a file holds, and describe its channels."""
        recording = self._read(path)
        picks = self._picks(recording)
        for name in filter(picks.get, picks):
            self._holders[name].append(path)
        used = {pick.name for found in picks.values() for pick in found}
        unused = [name for name in recording.channels if name not in used]
        for note in recording.notes:
            self.note(note, path)
        if unused:
            self.note(f"left out {listing(unused)}", path)
        return listing(
            [
                f"{name} {channel.values.shape}" if channel.values.ndim > 1 else name
                for name, channel in recording.channels.items()
            ]
        )

    def _check_pairing(self, channels: dict[Path, str]) -> None:
        """Files are of kinds, such as inputs and outputs; each holds all that its kind holds."""
        holders = {name: set(paths) for name, paths in self._holders.items()}
        claimed = set().union(*holders.values())
        for name, held in holders.items():
            kind = held.union(*(other for other in holders.values() if other & held))
            lacking = (kind - held if held else set(self.paths)) or set(self.paths) - claimed
            if lacking:
                path = min(lacking, key=natural_order)
                raise InputError(
                    f"{path} has no channel {name!r}; its channels are {channels[path]}"
                )
        first = self.options.readout[0]
        for name, held in holders.items():
            count = len(holders[first])
            if len(held) != count and (name not in self.options.input or count % len(held)):
                raise InputError(
                    f"{first!r} is in {count} files and {name!r} in {len(held)} "
                    f"({listing(self._holders[name], 4)}), so they cannot be paired; "
                    "give one file of each kind for every trial"
                )


def natural_order(path: Path) -> list[str | int]:
    """Numbers in a name count as numbers, so that run2 comes before run10."""
    parts = re.split(r"(\d+)", path.as_posix().casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)]


def _expanded(path: Path) -> list[Path]:
    """The files that * and ? stand for, where no shell has put them in. Brackets are letters."""
    if path.exists():
        return [path]
    return list(map(Path, glob.glob(str(path).replace("[", "[[]")))) or [path]  # noqa: PTH207


def _require_distinct(files: Sequence[Path]) -> None:
    if not files:
        raise InputError("there are no files to import; check the names or the pattern")
    seen = set()
    for path in files:
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice, and would count as a perfect repeat")
        seen.add(path.resolve())


def _select(
    recording: Recording, wanted: str, axes: tuple[Axis, ...], taken: Collection[str] = ()
) -> list[Pick]:
    """The arrays that answer to a name. A wildcard passes over the names in `taken`."""
    names, index = _matches(recording, wanted, taken), ""
    if not names and (match := re.fullmatch(_INDEXED, wanted)):
        names, index = _matches(recording, match["name"], taken), match["index"]
    if len(names) > 1 and not _is_wild(wanted):
        raise InputError(
            f"{wanted!r} could be any of {listing(names)} in {recording.path}; give one in full, "
            f"or all as '*{wanted}', with {option('axes', 'sample,trial')} if they are trials"
        )
    return [_indexed(recording, name, index, axes) for name in names]


def _matches(recording: Recording, wanted: str, taken: Collection[str]) -> list[str]:
    """Try the exact names, then ever looser spellings, then the name of the file."""
    path, channels = recording.path, recording.channels
    free = [name for name in channels if not (_is_wild(wanted) and name in taken)]
    spellings: list[Callable[[str], str]] = [str, _loose, _bare]
    for form_of in spellings:
        pattern = _pattern(form_of(wanted))
        forms = {name: _forms(recording, name) for name in free}
        if found := [n for n in free if any(pattern.fullmatch(form_of(form)) for form in forms[n])]:
            return [wanted] if wanted in found else found
    if any(_pattern(wanted).fullmatch(form) for form in (path.stem, path.name)):
        longest = max(channel.values.size for channel in channels.values())
        return [name for name in free if channels[name].values.size == longest]
    return []


def _forms(recording: Recording, name: str) -> list[str]:
    """The name, the full heading, and each ending of its path."""
    endings = [name[slash.end() :] for slash in re.finditer("/", name)]
    return [name, recording.channels[name].heading.label or name, *endings]


def _loose(name: str) -> str:
    return "".join(name.casefold().split()).strip("/")


def _bare(name: str) -> str:
    """What "Channel 1 (Trigger)", "CH1" and "1" share."""
    return re.sub(r"^ch(an(nel)?)?(?=[^*?])|\(.*\)$", "", _loose(name))


def _is_wild(wanted: str) -> bool:
    return "*" in wanted or "?" in wanted


def _pattern(wanted: str) -> re.Pattern[str]:
    # Not fnmatch: square brackets are common in headings.
    return re.compile(re.sub(r"(\\\*)+", ".*", re.escape(wanted)).replace(r"\?", "."))


def _indexed(recording: Recording, name: str, text: str, axes: tuple[Axis, ...]) -> Pick:
    values, clock = recording.channels[name].values, recording.channels[name].clock
    try:
        index = [_parse_index(part) for part in text.split(",")] if text else []
        part = values[tuple(index)]
    except (IndexError, TypeError, ValueError):
        part = np.empty(0)
    if not part.ndim or not part.size:
        raise InputError(
            f"[{text}] selects no samples from {name} in {recording.path}, whose shape is "
            f"{values.shape}; index it as in NumPy, counting from 0"
        )
    index += [slice(None)] * (values.ndim - len(index))
    kept = tuple(range(size)[i] for size, i in zip(values.shape, index, strict=True))
    along = sample_axis(values, clock)
    if isinstance(samples := kept[along], int):
        return Pick(recording, name, part, kept, FileClock(clock.interval), None, axes)
    rows = range(values.shape[along])[:: -1 if clock.backwards else 1][index[along]]
    assert isinstance(rows, range)
    return Pick(recording, name, part, kept, clock.part(samples), rows, axes)


def _parse_index(text: str) -> int | slice:
    if ":" not in text:
        return int(text)
    return slice(*(int(bound) if bound.strip() else None for bound in text.split(":")))


def listing(names: Sequence[object], most: int = 40) -> str:
    """Names for a message; a long list loses its middle."""
    if len(names) > most:
        names = [*names[: most - 2], "...", f"{names[-1]} ({len(names):,} in all)"]
    return ", ".join(map(str, names))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
