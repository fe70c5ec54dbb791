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
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from itertools import groupby, islice
from operator import length_hint
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from innocap.capacity.arrays import Array, Samples, precision
from innocap.capacity.table import FOLDS, BlockSums

Job = TypeVar("Job")

CACHE = 2**17
"""Values worked on at a time."""
BATCH = 2**25
"""Values of trials held at a time."""
TABLE = 2**23
"""Values in a table of matrices; wide readouts get fewer rows and columns."""
MOST_ROWS, LONG_TABLE = 2048, 2**18
"""Limits on the rows, and on the values of their matrices, of a table for many inputs."""
LONG_PRODUCT = 64
"""Steps from which a product of narrow series costs more than the call that makes it."""
MOST_THREADS = 8
_limiting = Lock()
"""The limit is the process's, so only one caller at a time may set and restore it."""
_cores = ContextVar("cores", default=1)
"""The threads that BLAS was allowed before this caller held it to one."""

# Once it has freed this much, glibc keeps the work arrays' pages and need not fetch them anew.
np.empty(2**24, np.uint8)


class Piece(NamedTuple):
    """Steps that are worked on together: several blocks, the last maybe short, or part of one."""

    rows: slice
    steps: slice
    blocks: int
    length: int
    """The steps that it gives each block."""

    def blocked(self, values: Array) -> Array:
        """Its values, (..., steps, d), as (..., blocks, length, d), filled up with zeros."""
        *outer, steps, d = values.shape
        if short := self.blocks * self.length - steps:
            values = np.concatenate([values, np.zeros((*outer, short, d))], axis=-2)
        return values.reshape(*outer, self.blocks, self.length, d)


@dataclass
class _Running:
    """Inputs whose trials are being taken in."""

    mean: Array
    """(inputs, steps, d)."""
    row: int
    """Their first in the table."""
    length: int
    """The steps that each puts in a row."""
    folded: Array
    """(inputs, rows of each, FOLDS, d): the sums of the folds of their contrasts."""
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
        return np.asarray(self._add_together(trials, self.inputs if place is None else place)[0])

    def add_all(self, x: Samples) -> Iterator[Array]:
        """Take in (inputs, trials, steps, features), and yield each input's mean."""
        at_once = max(CACHE // x[0].size, 1)
        for first in range(0, len(x), at_once):
            some, place = x[first : first + at_once], self.inputs
            self._locate(place + len(some) - 1, x.shape[2])
            # Inputs that share a row of the table take turns.
            sharing = max((1 << self._halvings) // self._blocks, 1)
            turns = range(min(sharing, len(some)))
            means = [self._add_together(some[i::sharing].swapaxes(0, 1), place + i) for i in turns]
            yield from (means[i % sharing][i // sharing] for i in range(len(some)))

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

    def _add_together(self, trials: Iterable[Samples], place: int) -> Array:
        """As `add`. A trial may be (inputs, steps, d), of inputs whose rows follow each other."""
        remaining = iter(trials)
        mean = np.array(next(remaining), dtype=np.float64, order="C", ndmin=3)
        inputs, steps, d = mean.shape
        row, length = self._locate(place, steps)
        running = _Running(mean, row, length, np.zeros((inputs, -(-steps // length), FOLDS, d)))
        most = BATCH // mean.size + 1
        # Short blocks are joined with those of the next rounds of the columns.
        rounds = max(min(LONG_PRODUCT // length, most // self._columns), 1)
        while True:
            column = self._column(running)
            wanted = self._columns - column if column else rounds * self._columns
            if not (batch := list(islice(remaining, min(most, wanted)))):
                break
            # If these are known to be the last, their pass takes in the mean too.
            running.whole = length_hint(remaining, 1) == 0
            self._add_contrasts(batch, running)
            batch.clear()

        def add_mean(piece: Piece) -> None:
            m = piece.blocked(centred(mean[:, piece.steps], self.origin))
            _add_mean(self._rows_of(running), m, piece, running.trials)

        if not running.whole:
            each_piece(add_mean, pieces(steps, length, CACHE // d))
        self.inputs += inputs
        self.trials += inputs * running.trials
        self.contrasts += inputs * (running.trials - 1)
        return mean

    def _add_contrasts(self, batch: list[Samples], running: _Running) -> None:
        """Contrast each trial with all before it, and bring `running` up to date."""
        inputs, steps, d = running.mean.shape
        size, seen, column = min(len(batch), self._columns), running.trials, self._column(running)
        columns, dealt = slice(column, column + size), np.bincount(np.arange(len(batch)) % size)
        self._grow(columns=columns.stop)
        table, folds = self._rows_of(running), min(columns.stop, FOLDS)
        rounds = [batch[i : i + size] for i in range(0, len(batch), size)]
        mixings = [_mixing(seen + i * size, size, len(own), column) for i, own in enumerate(rounds)]
        earlier = running.folded[:, :, :folds].copy()
        sums: dict[int, Array] = {}

        def add(piece: Piece) -> None:
            rows, mean = piece.rows, running.mean[:, piece.steps]
            padded = piece.blocks * piece.length
            mixed = [_mixed(*each, mean, piece) for each in zip(rounds, mixings, strict=True)]
            sums[piece.steps.start] = np.array([np.ones(padded) @ own[: 1 + size] for own in mixed])
            m = piece.blocked(centred(mean, self.origin))
            series = [piece.blocked(own[1:]).transpose(1, 2, 0, 3, 4) for own in mixed]
            contrasts = series[0][:, :, :size]
            if len(series) > 1:
                contrasts = np.concatenate([own[:, :, :size] for own in series], axis=3)
            table.noise[:, rows, columns] += gram(contrasts)
            table.count[:, rows, columns] += piece.length * dealt
            table.count[:, rows.stop - 1, columns] -= (padded - mean.shape[1]) * dealt
            cross = reduce(np.add, (own[:, :, -folds:] for own in series)).mT @ m[:, :, None]
            table.cross[:, rows, :folds] += cross
            running.folded[:, rows, :folds] += cross[..., -1]
            if running.whole:
                _add_mean(table, m, piece, seen + len(batch))

        each_piece(add, pieces(steps, running.length, max(CACHE // (size * d), 256)))
        running.trials += len(batch)
        own = running.folded.shape[1]
        totals = reduce(np.add, (sums[start] for start in sorted(sums))).transpose(2, 0, 1, 3)
        table.offsets[:, :own] += gram(totals[:, :, 1:].reshape(inputs, 1, -1, d)) / (steps * own)
        if seen > 1:
            # Earlier contrasts met an earlier mean, whose level has since moved with any drift.
            moved = totals[:, :, 0].sum(axis=1)[:, None, None, None] / steps
            table.cross[:, :own, :folds, :, :-1] += earlier[..., None] * moved

    def _rows_of(self, running: _Running) -> BlockSums:
        return self.table.by_input(running.row, len(running.mean), max(self.rows_per_input, 1))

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


def _mixed(trials: list[Samples], mixing: Array, mean: Array, piece: Piece) -> Array:
    """(rows of `mixing`, inputs, steps and zeros, d) of a piece, whose `mean` is moved along."""
    inputs, steps, d = mean.shape
    apart = np.empty((len(trials), inputs, piece.blocks * piece.length, d))
    for trial, out in zip(trials, apart[:, :, :steps], strict=True):
        np.subtract(trial[..., piece.steps, :], mean, out=out)
    apart[:, :, steps:] = 0
    mixed: Array = np.dot(mixing, apart.reshape(len(trials), -1)).reshape(-1, *apart.shape[1:])
    mean += mixed[0, :, :steps]
    return mixed


def _add_mean(table: BlockSums, m: Array, piece: Piece, trials: int) -> None:
    products = gram(m)
    table.means[:, piece.rows] += products
    table.leak[:, piece.rows] += products[..., -1, -1] / trials


def most_blocks(features: int) -> int:
    """How many blocks of time to keep matrices for."""
    return int(np.clip(_power_of_two(TABLE // (4 * features**2)), 8, 128))


def most_columns(features: int) -> int:
    """How many groups of contrasts to keep matrices for, in each block."""
    return int(np.clip(TABLE // (most_blocks(features) * features**2), 2, 16))


def centred(values: Array, origin: Array) -> Array:
    """(..., d) values less the origin, with a column of ones that makes Grams carry sums too."""
    out = np.empty((*values.shape[:-1], len(origin) + 1))
    out[..., -1] = 1
    # NumPy is slow along a short axis, so a narrow readout goes feature by feature.
    if len(origin) <= 8:
        for i, level in enumerate(origin):
            np.subtract(values[..., i], level, out=out[..., i])
    else:
        np.subtract(values, origin, out=out[..., :-1])
    return out


def gram(values: Array) -> Array:
    return values.mT @ values


def pieces(steps: int, length: int, most: int) -> Iterator[Piece]:
    """Cut blocks of `length` steps into pieces of at most so many."""
    start = 0
    while start < steps:
        block, within = divmod(start, length)
        if length <= most:
            stop = min(start + most // length * length, steps)
        else:
            stop = min(start + most, start + length - within, steps)
        blocks = -(-(stop - start) // length)
        yield Piece(
            slice(block, block + blocks), slice(start, stop), blocks, min(length, stop - start)
        )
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
def _mixing(seen: int, size: int, trials: int, column: int) -> Array:
    """From new trials less the mean of `seen` others to the mean's change, contrasts and folds.

    There are `size` contrasts, of which the last are 0 if the trials are fewer. The first few
    contrasts are their own folds, and are then given only once.
    """
    before = np.arange(seen, seen + size)[:, None]
    contrasts = (np.eye(size) - np.tri(size, k=-1) / before) * np.sqrt(before / (before + 1))
    contrasts[trials:] = 0
    contrasts, change = contrasts[:, :trials], np.full(trials, 1 / (seen + trials))
    if column == 0 and size <= FOLDS:
        return np.vstack([change, contrasts])
    folds = np.arange(min(column + size, FOLDS))
    folding = folds[:, None] == np.arange(column, column + size) % FOLDS
    return np.vstack([change, contrasts, folding @ contrasts])


def _power_of_two(limit: int) -> int:
    return 1 << max(limit.bit_length() - 1, 0)
