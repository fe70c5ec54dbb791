"""The split and the findings of a point that is still growing, at a bounded cost a turn."""

import time
from collections import deque
from contextlib import suppress
from copy import deepcopy
from itertools import chain, islice
from typing import NamedTuple

from pydantic import ValidationError

from innocap.analysis.findings.sample import spread
from innocap.analysis.point import Wanted, finish
from innocap.analysis.result import PointResult
from innocap.analysis.tally import Tally
from innocap.analysis.trials import Origin, Trials, group_repeats
from innocap.capacity.intervals import Interval
from innocap.capacity.split import Split
from innocap.errors import InputError, StoreError
from innocap.protocol import Protocol
from innocap.store import Header, Point

SAMPLE = 2**21, 256
"""The most values, and the most trials, in which findings are sought."""
PARTIAL = 2**25, 4096
"""The same of an input that is not yet whole, which is tallied afresh each time."""
GROWTH = 1.2
"""In trials, from one stage of the history to the next."""


class Stage(NamedTuple):
    """C_ip after so many trials."""

    trials: int
    c_ip: float
    interval: Interval


class RunningEstimate:
    """What the trials of one take of a point say so far.

    One thread calls its methods. Others may read its attributes, which are replaced whole.
    """

    def __init__(self, point: Point, origin: Origin) -> None:
        self.point, self.take, self.origin = point, point.take, origin
        self.split: Split | None = None
        self.history: tuple[Stage, ...] = ()
        self.result: PointResult | None = None
        """Of a sample of the trials and the split of all, for its findings."""
        self._per_input, self._crossed = _design(point, origin.header)
        self._reopened = False
        self._seen = self._examined = self._tallied = 0
        self._rows: dict[int, list[int]] = {}
        """Of the trials, by input."""
        self._others: list[int] = []
        """Rows that are not trials."""
        self._clipped: list[int] = []
        """The last input that clipped, which a sample must not miss."""
        self._partial: dict[int, None] = {}
        """Inputs with trials to come."""
        self._waiting: deque[int] = deque()
        """Whole inputs that are not in the tally yet."""
        self._tally = self._provisional = Tally()
        """Of the whole inputs; and of those with the partial ones."""

    @property
    def outdated(self) -> bool:
        """Whether the point, or a trial of an input that was whole, has been taken again."""
        return self._reopened or self.take != self.point.take

    @property
    def backlog(self) -> bool:
        """Whether trials have had to wait, as they do when the watch begins late."""
        return bool(self._waiting) or not self._seen

    @property
    def behind(self) -> bool:
        return self.backlog or self._seen < len(self.point.records)

    @property
    def unexamined(self) -> bool:
        return self._examined < self._seen and not self.behind

    def advance(self, deadline: float) -> None:
        """Take in new trials, until the monotonic clock passes the deadline."""
        self._sort_new_records()
        while self._waiting and time.monotonic() < deadline:
            self._tallied += self._add(self._tally, self._rows[self._waiting.popleft()])
            if not self.history or self._tallied >= GROWTH * self.history[-1].trials:
                self._publish(self._tally, self._tallied)
        self._provisional, count = self._tally, self._tallied
        if self._partial and not (self._waiting or self._crossed):
            self._provisional = deepcopy(self._tally)
            for input in self._partial:
                rows = self._rows[input][: trials_within(self.point, *PARTIAL)]
                count += self._add(self._provisional, rows)
        self._publish(self._provisional, count)

    def examine(self) -> None:
        """Look for findings in inputs spread through the point, from the first to the latest."""
        self._examined = self._seen
        usual = max(map(len, islice(self._rows.values(), 2)), default=1)
        most = trials_within(self.point, *SAMPLE)
        inputs = spread(list(self._rows), max(most // usual, 2)) + self._clipped
        each = None if self._crossed else most
        rows = chain(self._others, *(self._rows[input][:each] for input in inputs))
        trials = self._trials(sorted(set(rows)))
        with suppress(StoreError):  # The run was deleted or damaged since it was tallied.
            self.result = finish(trials, deepcopy(self._provisional), Wanted(tasks=False))

    def _sort_new_records(self) -> None:
        for row, record in enumerate(self.point.records[self._seen :], self._seen):
            self._seen = row + 1
            if record.take != self.take:
                continue
            if record.kind != "trial":
                self._others.append(row)
                continue
            self._reopened |= record.input in self._rows and record.input not in self._partial
            self._rows.setdefault(record.input, []).append(row)
            self._partial[record.input] = None
            if any(record.clipped):
                self._clipped = [record.input]
            if len(self._rows[record.input]) == self._per_input:
                self._close(record.input)
        if self._per_input is None:  # With no protocol to tell, only the latest may have more.
            for input in list(self._partial)[:-1]:
                self._close(input)

    def _close(self, input: int) -> None:
        del self._partial[input]
        self._waiting.append(input)

    def _add(self, tally: Tally, rows: list[int]) -> int:
        trials = self._trials(rows)
        (groups,) = group_repeats(trials.records).values()
        tally.add(trials.readout, groups)
        return len(rows)

    def _trials(self, rows: list[int]) -> Trials:
        """The steps that an import left out are the same in every trial."""
        trials = Trials.from_store(self.origin, self.point, rows)
        return trials.without_gaps() if "left_out" in self.origin.header.source else trials

    def _publish(self, tally: Tally, trials: int) -> None:
        if self.history and self.history[-1].trials == trials:
            return
        with suppress(InputError):  # There are too few steps or inputs as yet.
            self.split = tally.split()
        if self.split:
            kept = self.history
            if len(kept) > 1 and kept[-1].trials < GROWTH * kept[-2].trials:
                kept = kept[:-1]
            self.history = (*kept, Stage(trials, self.split.c_ip, self.split.c_ip_interval))


def trials_within(point: Point, values: int, trials: int) -> int:
    """How many of a point's trials keep within both limits; but enough to compare."""
    return min(max(values // (point.sampling.steps * len(point.readout_set.features)), 3), trials)


def _design(point: Point, header: Header) -> tuple[int | None, bool]:
    """The trials of a whole input, and whether they are crossed with noise records."""
    try:
        protocol = Protocol.model_validate(header.protocol).at(point.coords)
    except ValidationError:
        return None, False
    return protocol.trials_per_input, bool(protocol.noise.records)
