"""Sums of squares over repeated trials, gathered in one pass and in bounded memory.

The K trials of an input are turned into their mean and K - 1 orthonormal (Helmert) contrasts.
Contrasts hold no signal, each is a fresh sample of the noise, and each needs only the trials
before it. Their products are summed into a small table. Its rows are blocks of time, with the
inputs laid end to end, and its columns are groups of contrasts. Scatter down the rows shows the
error from finite length; scatter across the columns shows what varies from trial to trial.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, fields
from functools import cache, lru_cache, reduce
from itertools import groupby, islice
from operator import length_hint
from threading import Lock
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from innocap.capacity.arrays import Array, Samples, precision

Job = TypeVar("Job")

CACHE = 2**17
"""Values worked on at a time."""
BATCH = 2**25
"""Values of trials held at a time."""
TABLE = 2**23
"""Values in a table of matrices; wide readouts get fewer rows and columns."""
MOST_ROWS, LONG_TABLE = 2048, 2**18
"""Limits on the rows, and on the values of their matrices, of a table for many inputs."""
FOLDS = 4
"""Products with the mean are the dearest, and are linear: contrasts are summed into this many."""
MOST_THREADS = 8
_limiting = Lock()
"""The limit is the process's, so only one caller at a time may set and restore it."""
_cores = ContextVar("cores", default=1)
"""The threads that BLAS was allowed before this caller held it to one."""


@dataclass
class BlockSums:
    """Sums by block of time. With m the trial mean less an origin, followed by a 1:"""

    means: Array
    """(rows, d + 1, d + 1): m m'. The last entry counts the steps."""
    leak: Array
    """(rows,): 1/K for each step, the share of the noise that stays in the trial mean."""
    noise: Array
    """(rows, columns, d, d): c c' of the contrasts c."""
    cross: Array
    """(rows, up to FOLDS, d, d + 1): c m', with the columns folded."""
    count: Array
    """(rows, columns): steps of contrast."""
    offsets: Array
    """(rows, d, d): the part of `noise` that is each contrast's own mean over time."""

    @classmethod
    def zeros(cls, rows: int, columns: int, d: int) -> Self:
        cells, folded = (rows, columns), (rows, min(columns, FOLDS))
        shapes = [(rows, d + 1, d + 1), (rows,), (*cells, d, d), (*folded, d, d + 1), cells]
        return cls(*map(np.zeros, [*shapes, (rows, d, d)]))

    @property
    def steps(self) -> Array:
        """(rows,)."""
        return self.means[:, -1, -1]

    @property
    def mean_leak(self) -> float:
        """1/K, averaged over the steps."""
        return float(self.leak.sum() / self.steps.sum())

    def arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]

    def used(self) -> "BlockSums":
        """Without the empty rows at the end."""
        rows = np.flatnonzero(self.leak)[-1] + 1
        return BlockSums(*(sums[:rows] for sums in self.arrays()))


class Piece(NamedTuple):
    """Steps that are worked on together: several blocks, the last maybe short, or part of one."""

    rows: slice
    steps: slice
    blocks: int
    length: int
    """The steps that it gives each block."""

    def blocked(self, values: Array) -> Array:
        """Its values, (steps, d), as (blocks, length, d), with zeros to fill the last block."""
        if short := self.blocks * self.length - len(values):
            values = np.concatenate([values, np.zeros((short, values.shape[1]))])
        return values.reshape(self.blocks, self.length, -1)


@dataclass
class _Running:
    """An input whose trials are being taken in."""

    mean: Array
    row: int
    """Its first in the table."""
    length: int
    """The steps that it puts in each row."""
    folded: Array
    """(its rows, FOLDS, d): the sums of the folds of its contrasts."""
    trials: int = 1
    whole: bool = False


class Moments:
    """What `estimate` needs to know of any number of inputs, in a table of fixed size.

    Start from any one trial, (steps, features), which sets the shape, the precision and the
    origin. Moments that started from the same trial can be filled apart and then merged.
    """

    def __init__(self, example: Samples) -> None:
        steps, d = example.shape
        self.origin: Array = example[:1024].mean(axis=0, dtype=np.float64)
        self.eps = precision(example.dtype)
        self.inputs = 0
        self.trials = 0
        self.contrasts = 0
        self._rows = most_blocks(d)
        self._most_rows = max(self._rows, min(_power_of_two(LONG_TABLE // d**2), MOST_ROWS))
        self._columns = most_columns(d)
        self._blocks = min(self._rows, _power_of_two(max(8, steps // 4)))
        self._halvings = 0
        """A row spans 2 ** halvings of the blocks that each input is cut into."""
        self.table = BlockSums.zeros(self._rows, 0, d)

    def add(self, trials: Iterable[Samples], place: int | None = None) -> Array:
        """Take in the trials of one input, each (steps, features), and give their mean.

        Trials are drawn from the iterable a few at a time. `place` is the input's position among
        all inputs, for Moments that will be merged.
        """
        remaining = iter(trials)
        mean = np.array(next(remaining), dtype=np.float64, order="C")
        steps, d = mean.shape
        row, length = self._locate(self.inputs if place is None else place, steps)
        running = _Running(mean, row, length, np.zeros((-(-steps // length), FOLDS, d)))
        most = BATCH // mean.size + 1
        while batch := list(islice(remaining, min(most, self._columns - self._column(running)))):
            # If these are known to be the last, their pass takes in the mean too.
            running.whole = length_hint(remaining, 1) == 0
            self._add_contrasts(batch, running)
            batch.clear()

        def add_mean(piece: Piece) -> None:
            self._add_mean(piece.blocked(centred(mean[piece.steps], self.origin)), piece, count)

        count = running.trials
        if not running.whole:
            each_piece(add_mean, pieces(steps, length, CACHE // d, row))
        self.inputs += 1
        self.trials += count
        self.contrasts += count - 1
        return mean

    @property
    def rows_per_input(self) -> int:
        """A power of two, or 0 once inputs have to share rows."""
        return self._blocks >> self._halvings

    def merge(self, other: "Moments") -> None:
        """Take in the inputs of `other`, which is spent."""
        for moments in (self, other):
            moments._coarsen(max(self._halvings, other._halvings))
            moments._grow(*np.maximum(self.table.count.shape, other.table.count.shape))
        for ours, theirs in zip(self.table.arrays(), other.table.arrays(), strict=True):
            ours += theirs
        self.inputs += other.inputs
        self.trials += other.trials
        self.contrasts += other.contrasts

    def _add_contrasts(self, batch: list[Samples], running: _Running) -> None:
        """Contrast each trial with all before it, and bring `running` up to date."""
        steps, d = running.mean.shape
        size, seen, row = len(batch), running.trials, running.row
        columns = slice(self._column(running), self._column(running) + size)
        self._grow(columns=columns.stop)
        table, folds = self.table, min(columns.stop, FOLDS)
        mixing = _mixing(seen, size, columns.start)
        earlier = running.folded[:, :folds].copy()
        sums: dict[int, Array] = {}

        def add(piece: Piece) -> None:
            rows, mean = piece.rows, running.mean[piece.steps]
            apart = np.empty((size, piece.blocks * piece.length, d))
            for trial, out in zip(batch, apart, strict=True):
                np.subtract(trial[piece.steps], mean, out=out[: len(mean)])
            apart[:, len(mean) :] = 0
            mixed = (mixing @ apart.reshape(size, -1)).reshape(len(mixing), -1, d)
            sums[piece.steps.start] = np.ones(apart.shape[1]) @ mixed[: 1 + size]
            mean += mixed[0, : len(mean)]
            m = piece.blocked(centred(mean, self.origin))
            series = mixed[1:].reshape(-1, piece.blocks, piece.length, d).swapaxes(0, 1)
            table.noise[rows, columns] += gram(series[:, :size])
            table.count[rows, columns] += piece.length
            table.count[rows.stop - 1, columns] -= apart.shape[1] - len(mean)
            cross = series[:, -folds:].mT @ m[:, None]
            table.cross[rows, :folds] += cross
            running.folded[rows.start - row : rows.stop - row, :folds] += cross[..., -1]
            if running.whole:
                self._add_mean(m, piece, seen + size)

        each_piece(add, pieces(steps, running.length, max(CACHE // (size * d), 256), row))
        running.trials += size
        own = slice(row, row + len(running.folded))
        totals = reduce(np.add, (sums[start] for start in sorted(sums)))
        table.offsets[own] += gram(totals[1:]) / (steps * len(running.folded))
        if seen > 1:
            # Earlier contrasts met an earlier mean, whose level has since moved with any drift.
            table.cross[own, :folds, :, :-1] += earlier[..., None] * (totals[0] / steps)

    def _add_mean(self, m: Array, piece: Piece, trials: int) -> None:
        products = gram(m)
        self.table.means[piece.rows] += products
        self.table.leak[piece.rows] += products[:, -1, -1] / trials

    def _column(self, running: _Running) -> int:
        return (running.trials - 1) % self._columns

    def _locate(self, place: int, steps: int) -> tuple[int, int]:
        """Make room for an input, and give its first row and the steps it puts in each.

        Rows are merged as inputs arrive. But drift shows best if each input keeps two rows, so at
        that point the table first grows to its limit.
        """
        last = (place + 1) * self._blocks - 1
        to_two_rows = self._blocks.bit_length() - 2
        halvings = min((last // self._rows).bit_length(), to_two_rows)
        self._coarsen(max(halvings, (last // self._most_rows).bit_length()))
        self._grow(rows=1 << (last >> self._halvings).bit_length())
        return place * self._blocks >> self._halvings, -(-steps // self._blocks) << self._halvings

    def _coarsen(self, halvings: int) -> None:
        while self._halvings < halvings:
            for sums in self.table.arrays():
                half = len(sums) // 2
                sums[:half] = sums[::2] + sums[1::2]
                sums[half:] = 0
            self._halvings += 1

    def _grow(self, rows: int = 0, columns: int = 0) -> None:
        old, (had_rows, had_columns) = self.table, self.table.count.shape
        if rows > had_rows or columns > had_columns:
            shape = max(rows, had_rows), max(columns, had_columns)
            self.table = BlockSums.zeros(*shape, len(self.origin))
            for new, sums in zip(self.table.arrays(), old.arrays(), strict=True):
                new[tuple(map(slice, sums.shape))] = sums


def most_blocks(features: int) -> int:
    """How many blocks of time to keep matrices for."""
    return int(np.clip(_power_of_two(TABLE // (4 * features**2)), 8, 128))


def most_columns(features: int) -> int:
    """How many groups of contrasts to keep matrices for, in each block."""
    return int(np.clip(TABLE // (most_blocks(features) * features**2), 2, 16))


def centred(values: Array, origin: Array) -> Array:
    """(steps, d) values less the origin, with a column of ones that makes Grams carry sums too."""
    out = np.ones((len(values), len(origin) + 1))
    np.subtract(values, origin, out=out[:, :-1])
    return out


def gram(values: Array) -> Array:
    return values.mT @ values


def pieces(steps: int, length: int, most: int, row: int = 0) -> Iterator[Piece]:
    """Cut blocks of `length` steps, which go to the rows from `row` on, into pieces of `most`."""
    start = 0
    while start < steps:
        block, within = divmod(start, length)
        if length <= most:
            stop = min(start + most // length * length, steps)
        else:
            stop = min(start + most, start + length - within, steps)
        blocks = -(-(stop - start) // length)
        rows = slice(row + block, row + block + blocks)
        yield Piece(rows, slice(start, stop), blocks, min(length, stop - start))
        start = stop


def each_piece(work: Callable[[Piece], None], cut: Iterable[Piece]) -> None:
    """Work on all `pieces` at once. Those that add to the same row stay on one thread, in order."""

    def in_turn(same_row: list[Piece]) -> None:
        for piece in same_row:
            work(piece)

    spread(in_turn, [list(group) for _, group in groupby(cut, lambda piece: piece.rows.start)])


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, as `spread` does. Use it for the work between calls of that too.

    After each product that it shares out, BLAS's threads spin for a while, on the very cores that
    `spread` is about to use.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    token = _cores.set(min((library.num_threads for library in _blas().lib_controllers), default=1))
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _cores.reset(token)
        _limiting.release()


def spread(work: Callable[[Job], None], jobs: Sequence[Job]) -> None:
    """Do independent jobs, on as many threads as BLAS is allowed (OMP_NUM_THREADS).

    BLAS shares out each product among its threads, which gains nothing on small ones and is ten
    times slower on a busy machine. So it is held to one thread, and whole jobs are shared out here.
    """

    def do(some: Sequence[Job]) -> None:
        for job in some:
            work(job)

    if len(jobs) < 2:
        do(jobs)
        return
    with one_blas_thread():
        threads = min(_cores.get(), len(jobs), MOST_THREADS)
        if threads == 1:
            do(jobs)
            return
        with ThreadPoolExecutor(threads - 1) as pool:
            # The context carries NumPy's error state.
            shares = (jobs[i::threads] for i in range(1, threads))
            others = [pool.submit(copy_context().run, do, some) for some in shares]
            do(jobs[::threads])
            for other in others:
                other.result()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@lru_cache(maxsize=64)
def _mixing(seen: int, size: int, column: int) -> Array:
    """From new trials less the mean of `seen` others to the mean's change, contrasts and folds.

    The first few contrasts are their own folds, and are then given only once.
    """
    before = np.arange(seen, seen + size)[:, None]
    contrasts = (np.eye(size) - np.tri(size, k=-1) / before) * np.sqrt(before / (before + 1))
    change = np.full(size, 1 / (seen + size))
    if column == 0 and size <= FOLDS:
        return np.vstack([change, contrasts])
    folds = np.arange(min(column + size, FOLDS))
    folding = folds[:, None] == np.arange(column, column + size) % FOLDS
    return np.vstack([change, contrasts, folding @ contrasts])


def _power_of_two(limit: int) -> int:
    return 1 << max(limit.bit_length() - 1, 0)
