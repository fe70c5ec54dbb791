"""Turn other programs' files into a run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from innocap import config, disk
from innocap.config.units import spell
from innocap.importers.cutting import Cutter, RawTrial
from innocap.importers.options import ImportOptions
from innocap.importers.recording import unused
from innocap.importers.selection import FileSet, counted, listing
from innocap.importers.steps import Aligner, Steps, Symbols
from innocap.progress import progress
from innocap.store import Header, ReadoutSet, Record, Row, RunWriter, Sampling

_BATCH_BYTES = 2**25
_LEAST_HELD = 0.9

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
    **options: Any,
) -> Imported:
    """Store recordings as a run at `out`, which must be new. A failure leaves nothing behind.

    `options` are those of `innocap import`, with underscores: input, reference, period,
    skip_periods, start, stop, axes, repeats, rate, symbol_time, carrier, cutoff and taps.
    """
    chosen = config.validate(ImportOptions, {"readout": readout, **options}, "import")
    paths = [Path(files)] if isinstance(files, str | PathLike) else list(map(Path, files))
    with disk.draft(out) as folder:
        job = _Import(Cutter(FileSet(paths, chosen), chosen))
        job.write(folder)
    return job.summary(Path(out))


class _Import:
    """Two passes over the trials: one to check and align them, and one to write them."""

    def __init__(self, trials: Cutter) -> None:
        self.trials, self.options = trials, trials.options
        self.aligner = Aligner()
        self.shifts: list[float] = []
        self.counts: Counter[int] = Counter()
        lengths = set()
        for trial in trials:
            self.shifts.append(self.aligner.shift(trial))
            self.counts[trial.index] += 1
            lengths.add(trials.length if trial.input is None else trial.input.shape[1])
        self.steps = Steps.fit(self.options, trials.rate, trials.length, self.shifts, min(lengths))
        self.symbols = Symbols(self.steps)
        self.channels = _distinct(trials.names.get("reference", []) + trials.names["readout"])
        self.features = self.steps.features(self.channels[bool(self.options.reference) :])

    def write(self, folder: Path) -> None:
        options, rate = self.options, self.trials.rate
        source = {
            "files": list(map(str, self.trials.files.paths)),
            "options": options.model_dump(mode="json", exclude_defaults=True),
            "notes": self._notes(),
        }
        reference = self.channels[0] if options.reference else None
        header = Header(
            tuple(self.channels), reference, len(self.shifts), None, None, {}, "", source
        )
        step_time = options.symbol_time or (1 / rate if rate else None)
        with RunWriter.create(folder, header) as writer, progress("storing") as report:
            point = writer.add_point(
                {},
                Sampling(self.steps.count, step_time, rate, options.carrier),
                ReadoutSet("imported", tuple(self.features), options.taps, options.filter_cutoff),
            )
            batch: list[Row] = []
            for done, (trial, shift) in enumerate(zip(self.trials, self.shifts, strict=True)):
                report(done / len(self.shifts))
                if len(batch) * trial.readout.nbytes > _BATCH_BYTES:
                    writer.extend(point, batch)
                    batch = []
                self.symbols.add(trial, shift)
                batch.append(self._row(trial, shift))
            writer.extend(point, batch, self.symbols.real())

    def _row(self, trial: RawTrial, shift: float) -> Row:
        """Raw samples are kept only where they are more than the readout itself."""
        codes = trial.readout if self.steps.interpolates else None
        if trial.reference is not None:
            codes = np.concatenate([trial.reference, trial.readout])
        start = self.steps.start(shift) if self.steps.interpolates else 0.0
        record = Record("trial", trial.index, repeat=trial.repeat, start=start, note=trial.origin)
        return record, codes, self.steps.readout(trial.readout, shift)

    def summary(self, out: Path) -> Imported:
        trials, steps, rate = self.trials, self.steps, self.trials.rate
        inputs, repeats = len(self.counts), max(self.counts.values())
        facts = [("files", listing(trials.files.paths, 4))]
        facts += [(role, listing(names, 14)) for role, names in trials.names.items()]
        facts.append(("rate", spell(rate, "S/s") if rate else "not in the files; --rate gives it"))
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
        facts.append(("wrote", str(out)))
        return Imported(
            out, inputs, repeats, steps.count, tuple(self.features), rate, tuple(self.shifts),
            tuple(facts),
        )  # fmt: skip

    def _checks(self) -> Iterator[str]:
        if max(self.counts.values()) == 1:
            yield (
                "one trial gives no split, only task capacities (which need --input); for repeats "
                "inside a file give --period, or for an array --axes trial,sample or sample,trial"
            )
            return
        if self.options.reference:
            yield (
                f"aligned by {min(self.shifts):+.3f} to {max(self.shifts):+.3f} samples; the "
                f"references correlate by {self.aligner.worst_match:.4f} or more"
            )
        if self.options.input:
            yield f"the input repeats to within {self.symbols.largest_change:.2g} of its variance"
        elif not self.options.reference:
            yield "nothing shows that the input repeats; name it with --input"

    def _notes(self) -> list[str]:
        files, steps = self.trials.files, self.steps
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
        if len(set(self.counts.values())) > 1:
            notes.append(
                f"the inputs have unequal numbers of trials: {listing([*self.counts.values()])}"
            )
        if self.symbols.least_held < _LEAST_HELD:
            notes.append(
                f"held symbols explain only {self.symbols.least_held:.0%} of the input; "
                "check --symbol-time, and set --start to the first sample of a symbol"
            )
        return notes


def _distinct(names: Iterable[str]) -> list[str]:
    """Channels of one name, from files of different kinds, are numbered."""
    found: dict[str, None] = {}
    for name in names:
        found[unused(name, found)] = None
    return list(found)
