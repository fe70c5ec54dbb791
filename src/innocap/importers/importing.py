"""Turn other programs' files into a run."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from innocap import config, disk
from innocap.config.units import spell
from innocap.errors import InputError, option
from innocap.importers.cutting import Cutter, RawTrial
from innocap.importers.options import ImportOptions
from innocap.importers.recording import unused
from innocap.importers.selection import FileSet, counted, listing
from innocap.importers.steps import Aligner, ClockFit, Steps, Symbols, mended
from innocap.importers.timebase import Array
from innocap.mask import LEAST_HELD
from innocap.progress import progress
from innocap.store import Header, ReadoutSet, Record, Row, RunWriter, Sampling

_BATCH_BYTES = 2**25
_ALIKE_BY_CHANCE = 16
"""Samples. Readouts that are shorter may agree without being copies."""

Location = str | PathLike[str]


@dataclass(frozen=True)
class Imported:
    """What an import understood. It stands for the run's path wherever one is wanted."""

    path: Path
    inputs: int
    trials: int
    """Of each input; the most, if they differ."""
    steps: int
    features: tuple[str, ...]
    rate: float | None
    shifts: tuple[float, ...]
    """Samples by which each trial came later than its input's first; 0 with no reference."""
    facts: tuple[tuple[str, str], ...]
    """Topics and sentences, as the command prints them."""

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return "\n".join(f"{topic:<10} {text}" for topic, text in self.facts)


def import_recordings(
    files: Location | Iterable[Location],
    out: Location,
    *,
    readout: str | Sequence[str],
    input: str | Sequence[str] | None = None,
    reference: str | None = None,
    period: int | None = None,
    skip_periods: int | None = None,
    start: int | None = None,
    stop: int | None = None,
    axes: str | Sequence[str] | None = None,
    repeats: int | None = None,
    rate: float | str | None = None,
    symbol_time: float | str | None = None,
    carrier: float | str | None = None,
    cutoff: float | str | None = None,
    mask: int | str | Sequence[float] | None = None,
    taps: int | None = None,
    trim: bool = False,
) -> Imported:
    """Store recordings as a run at `out`, which must be new. A failure leaves nothing behind.

    The keywords are the options of `innocap import`. Rates are in hertz and times in seconds, or
    are text with a unit, such as "2 ms".
    """
    given = {name: value for name, value in locals().items() if name in ImportOptions.model_fields}
    chosen = config.validate(ImportOptions, given, "import")
    try:
        paths = [Path(files)] if isinstance(files, str | PathLike) else list(map(Path, files))
        target = Path(out)
    except TypeError:
        raise InputError(
            "import_recordings takes the paths of files and of the new run; give arrays "
            "to innocap.analyze"
        ) from None
    with disk.draft(target) as folder:
        job = _Import(FileSet(paths, chosen))
        job.write(folder)
    return job.summary(target)


class _Import:
    """Two passes over the trials: one to check and align them, and one to write them."""

    def __init__(self, files: FileSet) -> None:
        self.trials = trials = Cutter(files)
        self.files, self.options = files, files.options
        self.aligner = Aligner()
        self.timings: list[ClockFit] = []
        self.counts: Counter[int] = Counter()
        self._digests: dict[bytes, tuple[Path, str]] = {}
        lengths, gapped = set(), []
        with progress("checking") as report:
            for trial, gaps in self._mended():
                report(files.share_before(trial.path))
                self._require_new(trial)
                self.timings.append(self.aligner.timing(trial))
                self.counts[trial.index] += 1
                lengths.add(trials.length if trial.input is None else trial.input.shape[1])
                if gaps is not None:
                    gapped.append((gaps, self.timings[-1]))
        self.steps = Steps.fit(self.options, trials.rate, trials.length, self.timings, min(lengths))
        self.left_out = self._steps_with_gaps(gapped)
        self.symbols = Symbols(self.steps)
        if self.options.symbol_time:  # The stored notes say how well its symbols are held.
            self.symbols.add(next(self._mended())[0], ClockFit(), None)
        self.channels = _distinct(trials.names.get("reference", []) + trials.names["readout"])
        self.features = self.steps.features(self.channels[bool(self.options.reference) :])

    def _mended(self) -> Iterator[tuple[RawTrial, Array | None]]:
        return (mended(trial) if self.options.trim else (trial, None) for trial in self.trials)

    def _require_new(self, trial: RawTrial) -> None:
        """Two files with the same readout are one capture, which would show no noise at all."""
        if len(self.files.paths) == 1 or trial.readout.size < _ALIKE_BY_CHANCE:
            return
        digest = hashlib.sha1(trial.readout.tobytes(), usedforsecurity=False).digest()
        path, origin = self._digests.setdefault(digest, (trial.path, trial.origin))
        if path != trial.path:
            raise InputError(
                f"{trial.origin} and {origin} hold the very same readout, so they are copies of "
                "one capture and would count as a perfect repeat; leave one out. (A readout with "
                "no noise at all has C_i = 0, and one trial gives its task capacities.)"
            )

    def _steps_with_gaps(self, gapped: list[tuple[Array, ClockFit]]) -> Array:
        """The numbers of the steps that some trial lacks."""
        touched = [np.flatnonzero(self.steps.touched(*each)) for each in gapped]
        steps = np.unique(np.concatenate([np.zeros(0, int), *touched]))
        if 2 * steps.size > self.steps.count:
            raise InputError(
                f"{option('trim', True)} would leave out {steps.size:,} of {self.steps.count:,} "
                "steps, since each that any trial lacks goes from all; leave out the channels or "
                "files with the most gaps"
            )
        return steps

    def write(self, folder: Path) -> None:
        options, rate = self.options, self.trials.rate
        source: dict[str, Any] = {
            "files": list(map(str, self.files.paths)),
            "options": options.model_dump(mode="json", exclude_defaults=True),
            "notes": self._notes(),
        }
        if self.left_out.size or self.trials.trimmed:
            runs = np.split(self.left_out, np.flatnonzero(np.diff(self.left_out) > 1) + 1)
            spans = [[int(run[0]), int(run[-1]) + 1] for run in runs if run.size]
            source["left_out"] = {"steps": spans, "samples_trimmed": self.trials.trimmed}
        reference = self.channels[0] if options.reference else None
        header = Header(
            tuple(self.channels), reference, len(self.timings), None, None, {}, "", source
        )
        step_time = options.symbol_time or (1 / rate if rate else None)
        with RunWriter.create(folder, header) as writer, progress("storing") as report:
            point = writer.add_point(
                {},
                Sampling(self.steps.count, step_time, rate, options.carrier),
                ReadoutSet("imported", tuple(self.features), options.taps, options.filter_cutoff),
            )
            batch: list[Row] = []
            for done, (trial, gaps) in enumerate(self._mended()):
                report(done / len(self.timings))
                if len(batch) * trial.readout.nbytes > _BATCH_BYTES:
                    writer.extend(point, batch)
                    batch = []
                timing = self.timings[done]
                self.symbols.add(
                    trial, timing, None if gaps is None else self.steps.touched(gaps, timing)
                )
                batch.append(self._row(trial, timing))
            writer.extend(point, batch, self.symbols.real())

    def _row(self, trial: RawTrial, timing: ClockFit) -> Row:
        """Raw samples are kept where they are more than the readout, and none was filled in."""
        readout = self.steps.readout(trial.readout, timing, self.symbols.first(trial.index))
        codes = None
        if self.left_out.size:
            readout = readout.copy()
            readout[self.left_out] = np.nan
        elif trial.reference is not None:
            codes = np.concatenate([trial.reference, trial.readout])
        elif self.steps.interpolates:
            codes = trial.readout
        record = Record(
            "trial",
            trial.index,
            repeat=trial.repeat,
            start=self.steps.start(timing) if self.steps.interpolates else 0.0,
            ratio=timing.ratio,
            note=trial.origin,
        )
        return record, codes, readout

    def summary(self, out: Path) -> Imported:
        trials, steps, rate = self.trials, self.steps, self.trials.rate
        inputs, repeats = len(self.counts), max(self.counts.values())
        facts = [("files", listing(self.files.paths, 4))]
        facts += [(role, listing(names, 14)) for role, names in trials.names.items()]
        facts.append(
            ("rate", spell(rate, "S/s") if rate else f"not in the files; {option('rate')} gives it")
        )
        sizes = {
            "input": inputs,
            "trial": repeats,
            "step": steps.count,
            "feature": len(self.features),
        }
        shape = " x ".join(counted(size, noun) for noun, size in sizes.items())
        facts.append(("trials", shape))
        facts += [("checked", text) for text in self._checks()]
        facts += [("note", text) for text in self._notes()]
        if self.left_out.size:  # Results say this by themselves, so it is not among the notes.
            lacking = f"some trial lacks {counted(self.left_out.size, 'step')}"
            facts.append(("left out", f"{lacking}: {listing(self.left_out.tolist(), 8)}"))
        facts.append(("wrote", str(out)))
        shifts = tuple(timing.shift for timing in self.timings)
        return Imported(
            out, inputs, repeats, steps.count, tuple(self.features), rate, shifts, tuple(facts)
        )

    def _checks(self) -> Iterator[str]:
        if max(self.counts.values()) == 1:
            yield (
                f"one trial gives no split, only task capacities (which need {option('input')}); "
                f"for repeats inside a file give {option('period')}, or for an array "
                f"{option('axes', 'trial,sample')} or {option('axes', 'sample,trial')}"
            )
            return
        if self.options.reference:
            shifts = [timing.shift for timing in self.timings]
            yield (
                f"aligned by {min(shifts):+.3f} to {max(shifts):+.3f} samples; the "
                f"references correlate by {self.aligner.worst_match:.4f} or more"
            )
            if any(ppm := [1e6 * (timing.ratio - 1) for timing in self.timings]):
                yield f"corrected clocks that differ by {min(ppm):+.4g} to {max(ppm):+.4g} ppm"
        if self.options.input:
            yield f"the input repeats to within {self.symbols.largest_change:.2g} of its variance"
        elif not self.options.reference:
            yield f"nothing shows that the input repeats; name it with {option('input')}"

    def _notes(self) -> list[str]:
        files, steps = self.files, self.steps
        notes = [
            text
            if len(paths) == len(files.paths)
            else f"{listing([path.name for path in paths], 4)}: {text}"
            for text, paths in files.notes.items()
        ]
        if lost := int(self.trials.length / steps.samples) - steps.count:
            notes.append(
                f"left out {counted(steps.skipped, 'step')} at the start of each trial and "
                f"{lost - steps.skipped} at its end, where shifts and filters run off the record"
            )
        if trimmed := self.trials.trimmed:
            notes.append(f"cut up to {counted(trimmed, 'sample')} off records, to equal lengths")
        if len(set(self.counts.values())) > 1:
            notes.append(
                f"the inputs have unequal numbers of trials: {listing([*self.counts.values()])}"
            )
        mask = self.symbols.mask
        if mask is not None and mask.shape[1] > 1 and not isinstance(self.options.mask, tuple):
            shown = " and ".join(listing(row.round(2).tolist(), 12) for row in mask)
            notes.append(
                f"the input is masked, and its symbols were read through the {mask.shape[1]} "
                f"values that it shows: {shown}; {option('mask')} can state their sign and size"
            )
        if self.symbols.least_held < LEAST_HELD:
            notes.append(
                f"held symbols explain only {self.symbols.least_held:.0%} of the input; check "
                f"{option('symbol_time')} and {option('mask')}, and set {option('start')} to the "
                "sample at which a symbol begins"
            )
        return notes


def _distinct(names: Iterable[str]) -> list[str]:
    """Channels of one name, from files of different kinds, are numbered."""
    found: dict[str, None] = {}
    for name in names:
        found[unused(name, found)] = None
    return list(found)
