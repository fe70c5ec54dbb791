"""Cut captures into trials, which must agree in channels, length and rate, and have no gaps."""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from innocap.errors import InputError, option
from innocap.importers.captures import Captures, each, members
from innocap.importers.options import Axis, ImportOptions
from innocap.importers.selection import ORDER, FileSet, Pick, Picks, counted, listing
from innocap.importers.timebase import Array

MOST_INPUT_CHANGE = 0.1
"""Between two trials of one input, as `input_change` measures it."""
Named = tuple[Array, list[str]]
"""(inputs, trials, channels, samples), and the names of the channels."""


@dataclass(frozen=True)
class RawTrial:
    """The samples of one trial, as its files hold them."""

    path: Path
    origin: str
    """The file, and the place in it."""
    index: int
    """Of its input."""
    repeat: int
    readout: Array
    """(channels, samples), like the next two."""
    input: Array | None = None
    """If it is shorter than the readout, one value for each symbol."""
    reference: Array | None = None


@dataclass(frozen=True)
class Cut:
    """The samples of one capture that make whole trials."""

    options: ImportOptions
    rate: float | None
    lead: Pick
    """The first readout, which the other channels must match."""
    length: int
    """The samples of a trial."""
    window: range
    """The samples that whole trials take up."""

    @classmethod
    def of(cls, lead: Pick, options: ImportOptions, rate: float | None) -> "Cut":
        total = lead.length
        stop = options.stop or total
        length = options.period or stop - options.first
        if stop > total or not 0 < length <= stop - options.first:
            raise InputError(
                f"{lead} ends at {lead.place(total - 1)}, so it has no whole trial from sample "
                f"{options.first} to {stop}; check {option('start')}, {option('stop')}, "
                f"{option('period')} and {option('skip_periods')}"
            )
        window = range(options.first, stop - (stop - options.first) % length)
        return cls(options, rate, lead, length, window)

    def gather(self, groups: list[list[Pick]], is_input: bool) -> Named:
        """All the channels of one role, from the arrays that each of its names picked."""
        if all(len(group) == 1 for group in groups):
            groups = [[pick for group in groups for pick in group]]
        blocks, names = [], []
        for group in groups:
            parts = [self._samples(pick, is_input) for pick in group]
            # With --axes sample,trial, plain columns are the trials of one channel.
            plain = len(self.options.axes) == 2 and all(pick.values.ndim == 1 for pick in group)
            axis = min(self.options.axes, key=ORDER.index) if plain else "channel"
            blocks.append(_joined([values for values, _ in parts], ORDER.index(axis), group[-1]))
            names += [
                name for _, own in (parts if axis == "channel" else parts[:1]) for name in own
            ]
        return _joined(blocks, ORDER.index("channel"), groups[-1][0]), names

    def _samples(self, pick: Pick, is_input: bool) -> Named:
        values, names = pick.arranged()
        count, window = values.shape[3], self.window
        if count != self.lead.length and not (self.options.stop and count >= self.options.stop):
            if not (is_input and self._is_one_trial(count)):
                raise _unequal_lengths(pick, count, str(self.lead), self.lead.length)
            window = range(count)
        values = values[..., window.start : window.stop]
        # A missing symbol would spoil every step that remembers it, so it cannot be left out.
        if not self.options.trim or len(window) < self.length:
            _require_no_gaps(pick, values, names, window.start)
        if not self.options.rate:
            _require_no_jumps(pick, window, self.length)
        return values.astype(np.float32 if values.dtype == np.float32 else float, copy=False), names

    def _is_one_trial(self, count: int) -> bool:
        """Whether an input this long is one trial's samples, or one trial's symbols."""
        if count == self.length or not (self.options.symbol_time and self.rate):
            return count == self.length
        return count <= min(
            2 * self.length / (self.options.symbol_time * self.rate), self.length / 2
        )


class Cutter:
    """The trials of a set of files. Names, length and rate are known once one has been taken."""

    def __init__(self, files: FileSet) -> None:
        if not files.options.axes and (axes := _evident_axes(Captures(files), files.options)):
            files.options = files.options.model_copy(update={"axes": axes})
            taken = option("axes", ",".join(axes))
            files.note(f"took {taken}, since the array repeats along that trial axis", *files.paths)
        self.files, self.options, self.captures = files, files.options, Captures(files)
        self.names: dict[str, list[str]] = {}
        """The channels of each role: readout, input and reference."""
        self.length = 0
        self.trimmed = 0
        """The most samples that --trim took off the end of a record."""
        self._measured = ""
        self._shortest = sys.maxsize
        if self.options.trim and not self.options.period:
            self._shortest = min(map(self._shared_length, self.captures))

    @property
    def rate(self) -> float | None:
        return self.captures.rate

    def __iter__(self) -> Iterator[RawTrial]:
        seen: Counter[tuple[int, int]] = Counter()
        inputs: dict[tuple[int, int, int], int] = {}
        drives: list[Array] = []
        for capture in self.captures:
            if self.options.trim:
                capture = self._trimmed(capture)
            cut = self._cut(capture)
            arrays = self._arrays(capture, cut)
            counts = (*arrays["readout"].shape[:2], len(cut.window) // cut.length)
            if self._may_begin_input(counts):
                drive = _one_trial(arrays["input"], cut, 0, 0, 0).T
                if not drives or input_change(drives[-1], drive) > MOST_INPUT_CHANGE:
                    drives.append(drive.copy())
            for place in np.ndindex(counts):
                row = len(drives), place[0]
                group, repeat = divmod(seen[row], self.options.repeats or sys.maxsize)
                seen[row] += 1
                yield RawTrial(
                    cut.lead.recording.path,
                    _origin(cut, place, counts),
                    inputs.setdefault((*row, group), len(inputs)),
                    repeat,
                    **{role: _one_trial(values, cut, *place) for role, values in arrays.items()},
                )
        if self.options.repeats and (odd := [n for n in seen.values() if n % self.options.repeats]):
            raise InputError(
                f"{option('repeats', self.options.repeats)} does not divide the {odd[0]} trials "
                "found; give the same number of trials for every input"
            )

    def _may_begin_input(self, counts: tuple[int, ...]) -> bool:
        """A file with repeats of its own may have its own input. Unaligned ones cannot be told."""
        options = self.options
        return (
            counts[1] * counts[2] > 1
            and bool(options.input)
            and not options.reference
            and not options.repeats
        )

    def _shared_length(self, capture: Picks) -> int:
        """Of the shortest record. An input of symbols, or of one period, is meant to be shorter."""
        longest = capture["readout"][0][0].length
        symbols = longest / 2 if self.options.symbol_time else 0
        return min(
            pick.length
            for role, pick in members(capture)
            if role != "input" or (pick.length > symbols and pick.length != self.options.period)
        )

    def _trimmed(self, capture: Picks) -> Picks:
        length = min(self._shortest, self._shared_length(capture))
        self.trimmed = max(self.trimmed, *(pick.length - length for _, pick in members(capture)))
        return each(capture, lambda pick: pick.part(0, length) if pick.length > length else pick)

    def _cut(self, capture: Picks) -> Cut:
        lead = capture["readout"][0][0]
        cut = Cut.of(lead, self.options, self.rate)
        if not self.length:
            self.length, self._measured = cut.length, str(lead)
        if cut.length != self.length:
            raise _unequal_lengths(
                lead, lead.length, self._measured, self.length + self.options.first
            )
        paths = [pick.recording.path for groups in capture.values() for pick, *_ in groups]
        for end, count in (("first", cut.window.start), ("last", lead.length - cut.window.stop)):
            if count:
                self.files.note(f"left out the {end} {counted(count, 'sample')}", *paths)
        return cut

    def _arrays(self, capture: Picks, cut: Cut) -> dict[str, Array]:
        """Each role's (inputs, trials, channels, samples). One drive may serve all its trials."""
        arrays: dict[str, Array] = {}
        for role, groups in capture.items():
            values, names = cut.gather(groups, is_input=role == "input")
            if len(self.names.setdefault(role, names)) != len(names):
                raise InputError(
                    f"{groups[0][0].recording.path} gives {len(names)} {role} channels, and the "
                    f"first file {len(self.names[role])}; name channels that every file has"
                )
            if names != self.names[role] and sorted(names) == sorted(self.names[role]):
                values = values[:, :, [names.index(name) for name in self.names[role]]]
            elif names != self.names[role]:
                same = f"took {listing(names, 4)} for {listing(self.names[role], 4)}"
                self.files.note(same, groups[0][0].recording.path)
            inputs, trials = arrays.get("readout", values).shape[:2]
            if values.shape[:2] not in ((inputs, trials), (inputs, 1)):
                raise InputError(
                    f"{groups[0][0]} has {len(values)} inputs of {values.shape[1]} trials, and "
                    f"{cut.lead} has {inputs} of {trials}; check {option('axes')}"
                )
            arrays[role] = np.broadcast_to(values, (inputs, trials, *values.shape[2:]))
        return arrays


def input_change(first: Array, other: Array) -> float:
    """The share of variance by which two (steps, channels) differ; 1 if they are independent."""
    if first.shape != other.shape:
        return 1.0
    variance = first.var(axis=0) + other.var(axis=0)
    difference = np.mean(np.abs(other - first) ** 2, axis=0)
    return float(np.max(difference / np.where(variance > 0, variance, np.inf)))


def _evident_axes(found: Captures, options: ImportOptions) -> tuple[Axis, ...]:
    """The axes of an array whose rows show themselves to be trials, and not channels."""
    captures = iter(found)
    capture = next(captures)
    readout = capture["readout"][0][0]
    if readout.values.ndim < 2:
        return ()
    drive = capture.get("reference", capture.get("input", [[readout]]))[0][0]
    if drive is not readout and drive.values.shape == readout.values.shape[:2]:
        axes, changes = _as_trials(drive)
        evident = changes.size and (options.reference or changes.max() <= MOST_INPUT_CHANGE)
    elif readout.values.ndim == 2 and not options.period and next(captures, None) is None:
        # Nothing else gives repeats. Any two trials differ alike, which channels seldom do.
        axes, changes = _as_trials(readout)
        evident = changes.size > 1 and changes.max() <= min(1.5 * changes.min(), 0.8)
    else:
        return ()
    return (*axes, *readout.axes[2:]) if evident else ()


def _as_trials(pick: Pick) -> tuple[list[Axis], Array]:
    """The axes of a table of trials, and the `input_change` of each pair of its first ones."""
    axes: list[Axis] = ["trial" if axis == "channel" else axis for axis in pick.axes]
    rows = np.moveaxis(pick.values, axes.index("trial"), 0)[:8, : 2**18] * 1.0
    rows = rows[:, np.isfinite(rows).reshape(*rows.shape[:2], -1).all(axis=(0, 2))]
    return axes, np.array([input_change(*pair) for pair in combinations(rows, 2)])


def _one_trial(values: Array, cut: Cut, row: int, trial: int, period: int) -> Array:
    """An input that is shorter than the record is given once for all periods."""
    start = period * cut.length if values.shape[3] == len(cut.window) else 0
    return values[row, trial, :, start : start + cut.length]


def _origin(cut: Cut, place: tuple[int, ...], counts: tuple[int, ...]) -> str:
    row, trial, period = place
    parts = f"input {row}", f"trial {trial}", f"period {period + cut.options.skip_periods}"
    named = [part for part, count in zip(parts, counts, strict=True) if count > 1]
    if cut.lead.segment is not None:
        named.insert(0, f"segment {cut.lead.segment}")
    path = cut.lead.recording.path
    return f"{path} ({', '.join(named)})" if named else str(path)


def _unequal_lengths(pick: Pick, count: int, other: str, expected: int) -> InputError:
    return InputError(
        f"unequal lengths: {pick} has {count:,} samples, ending at {pick.place(count - 1)}, and "
        f"{other} has {expected:,}; leave out a truncated file, or keep what they share with "
        f"{option('trim', True)} (or {option('stop', min(count, expected))})"
    )


def _joined(parts: list[Array], axis: int, last: Pick) -> Array:
    if len({part.shape[:axis] + part.shape[axis + 1 :] for part in parts}) > 1:
        raise InputError(
            f"{last} differs in shape from the channels named before it; check {option('axes')}"
        )
    return np.concatenate(parts, axis) if parts[1:] else parts[0]


def _require_no_gaps(pick: Pick, values: Array, names: list[str], first: int) -> None:
    if (finite := np.isfinite(values)).all():
        return
    row, trial, channel, sample = map(int, np.unravel_index(finite.argmin(), finite.shape))
    rest = finite[row, trial, channel, sample:]
    gap = int(rest.argmax()) or len(rest)
    where = f"input {row}, " if len(values) > 1 else ""
    where += f"trial {trial}, " if values.shape[1] > 1 else ""
    raise InputError(
        f"{pick.recording.path}: {names[channel]} has a gap of {gap:,} NaN, empty or over-range "
        f"values from {where}{pick.place(first + sample)}; leave out that channel or file, cut "
        f"the gap off with {option('start')} or {option('stop')}, or give {option('trim', True)}, "
        "which leaves those steps out of every trial"
    )


def _require_no_jumps(pick: Pick, window: range, length: int) -> None:
    for jump in sorted({*pick.clock.jumps, *pick.clock.segments}):
        if jump in window and (jump - window.start) % length:
            raise InputError(
                f"{pick.recording.path}: the time axis jumps at {pick.place(jump)}, so rows are "
                f"missing or a new segment begins. For segments give {option('period', jump)}; to "
                f"leave missing rows out of every trial give {option('trim', True)}; to take the "
                f"rows as evenly spaced give {option('rate')}"
            )
