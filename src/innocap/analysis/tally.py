"""Running sums over a point's trials: for the live table, for an analysis and for Dask alike."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import TypeAlias

import numpy as np

from innocap.analysis.trials import Groups, Trials, group_repeats, stored_readout
from innocap.capacity.arrays import MOST_FEATURES, Array, Samples
from innocap.capacity.crossed import CrossedMoments
from innocap.capacity.moments import Moments
from innocap.capacity.split import Split, split_of
from innocap.errors import InputError, StoreError
from innocap.store import Point, Record

Reader: TypeAlias = Callable[[int], Samples]

CHUNK_VALUES = 2**25
MOST_CHUNKS = 64
KEPT = 2**24
"""Values of trial means that are kept for the task capacities."""
POLYNOMIALS = 16
"""Values that the tasks add to each kept step."""


@dataclass
class Tally:
    """What is gathered from the trials, one input at a time. Tallies of chunks merge in order."""

    moments: Moments | CrossedMoments | None = None
    means: dict[int, Array] = field(default_factory=dict)
    """(steps, features), by input: of the first inputs, and the first steps of a long one."""
    damage: dict[int, str] = field(default_factory=dict)
    """By row, why it was left out."""

    def read(self, readout: Reader, rows: Iterable[int]) -> Iterator[Samples]:
        """Each readout in turn, but for those that cannot be trusted."""
        for row in rows:
            try:
                yield readout(row)
            except StoreError as error:
                self.damage[row] = str(error)

    def start(self, readout: Reader, rows: Iterable[int], crossed: bool) -> None:
        """Begin the sums from the first sound trial. Only sums that began alike can merge."""
        example = next(self.read(readout, rows), None)
        if example is not None and example.shape[1] <= MOST_FEATURES:
            self.moments = CrossedMoments(example) if crossed else Moments(example)

    @np.errstate(over="ignore", invalid="ignore")  # The split names values too large to square.
    def add(self, readout: Reader, groups: Groups, place: int | None = None) -> Samples | None:
        """Take in one input and give its trial mean, unless too little of it is sound."""
        if self.moments is None:
            self.start(readout, groups[0], crossed=len(groups) > 1)
        if isinstance(self.moments, CrossedMoments):
            pairs = [list(self.read(readout, group)) for group in groups]
            whole = sum(map(len, pairs)) == sum(map(len, groups))
            return self.moments.add(pairs) if whole else None
        readouts = _unless_empty(self.read(readout, groups[0]))
        return self.moments.add(readouts, place) if self.moments and readouts else None

    def merge(self, later: "Tally") -> "Tally":
        """This tally, with a later chunk's taken in."""
        if isinstance(self.moments, Moments) and isinstance(later.moments, Moments):
            self.moments.merge(later.moments)
        self.moments = self.moments or later.moments
        self.means |= later.means
        self.damage |= later.damage
        return self

    @np.errstate(over="ignore", invalid="ignore")
    def split(self) -> Split | None:
        """None until an input has been repeated."""
        if isinstance(self.moments, CrossedMoments):
            return self.moments.results()[0]
        return split_of(self.moments) if self.moments and self.moments.contrasts else None


def chunks(trials: Trials) -> list[slice]:
    """Spans of the inputs that can be tallied apart. A crossed design is one chunk."""
    values = len(trials.counted) * trials.sampling.steps * len(trials.features)
    wanted = 1 if trials.crossed else min(values // CHUNK_VALUES + 1, MOST_CHUNKS)
    size = -(-len(trials.inputs) // wanted)
    return [slice(start, start + size) for start in range(0, len(trials.inputs), size)]


def tally_chunk(trials: Trials, chunk: slice) -> Tally:
    tally, repeated = Tally(), len(trials.counted) > len(trials.inputs)
    tally.start(trials.finite_readout, chain(*trials.groups), trials.crossed)
    kept_steps = KEPT // (len(trials.features) + POLYNOMIALS)
    for place, (input, groups) in list(enumerate(trials.inputs.items()))[chunk]:
        if repeated:
            mean = tally.add(trials.finite_readout, groups, place)
        else:
            mean = next(tally.read(trials.finite_readout, groups[0]), None)
        if mean is not None and place * len(mean) < kept_steps:
            tally.means[input] = mean[:kept_steps].astype(float)
        del mean  # It may be a good part of the memory in use.
    return tally


class LiveSplit:
    """The split of one take of a point while it is measured. An input counts once it is whole."""

    def __init__(self, trials_per_input: int) -> None:
        self.trials = 0
        self.split: Split | None = None
        self._trials_per_input = trials_per_input
        self._tally = Tally()
        self._seen = 0
        self._waiting: dict[int, dict[int, Record]] = defaultdict(dict)

    def update(self, point: Point) -> None:
        """Take in the records that are new since the last call."""
        whole: dict[int, Record] = {}
        for row, record in enumerate(point.records[self._seen :], self._seen):
            if record.kind == "trial" and record.take == point.take:
                self.trials += 1
                self._waiting[record.input][row] = record
                if len(self._waiting[record.input]) == self._trials_per_input:
                    whole |= self._waiting.pop(record.input)
        self._seen = len(point.records)
        readout = partial(stored_readout, point)
        for groups in group_repeats(whole).values():
            self._tally.add(readout, groups)
        if whole:
            with suppress(InputError):  # There are too few steps or inputs as yet.
                self.split = self._tally.split()


def _unless_empty(readouts: Iterator[Samples]) -> Iterator[Samples] | None:
    """The same readouts, or None if there are none. The one looked at is not held once given."""
    ahead = list(islice(readouts, 1))

    def again() -> Iterator[Samples]:
        yield ahead.pop()
        yield from readouts

    return again() if ahead else None
