"""Which steps are scored, and in which block of time. No step of the input is in two blocks."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from innocap.analysis.scores.targets import Series, played_steps, symbols_of
from innocap.analysis.trials import Trials
from innocap.capacity.arrays import Array, require_features
from innocap.errors import InputError

Steps: TypeAlias = slice | NDArray[np.intp]
Piece: TypeAlias = tuple[int, slice]
"""A block, and its span of an input's scored steps."""

BLOCKS = 32
WINDOW = 64
"""So many changes of the symbol, all alike, are a repeat and no coincidence."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Timeline:
    """A point's inputs end to end, cut into blocks of equally many scored steps."""

    rows: dict[int, list[int]]
    """By input, its trials, with those of any later input that holds the same symbols."""
    blocks: NDArray[np.int8]
    """(inputs, steps): each step's block, or -1 if it is not scored. Inputs go by their numbers."""
    places: dict[int, int]
    """By input, its row of `blocks`."""
    notes: list[str]

    @classmethod
    def of(cls, trials: Trials, targets: Series, start: int) -> Self:
        """Steps before `start` are not scored, in any input."""
        places = {input: place for place, input in enumerate(sorted(trials.inputs))}
        rows, notes = _distinct_inputs(trials, targets)
        scored = np.zeros((len(places), played_steps(trials)), bool)
        for input in rows:
            scored[places[input], slice(None) if trials.kept is None else trials.kept] = True
        scored[:, :start] = False
        offered = np.count_nonzero(scored)
        if trials.symbols:
            for input, repeated in _repeats(trials, list(rows)):
                scored[places[input], repeated] = False
        steps = np.count_nonzero(scored)
        if steps < offered:
            notes.append(
                f"{offered - steps:,} of {offered:,} steps repeat an earlier stretch of the input "
                "and are left out, since a fit would have seen them"
            )
        rows = {input: own for input, own in rows.items() if scored[places[input]].any()}
        if steps < 2 * BLOCKS * (len(rows) if trials.crossed else 1) or not steps:
            causes = [f"the first {start:,} of each input lack their history", *notes]
            raise InputError(
                f"too few steps: {steps:,} can be scored, for {BLOCKS} blocks of two or more "
                f"({'; '.join(causes)}); record a longer input that does not repeat itself"
            )
        require_features(len(trials.features))
        blocks = np.full(scored.shape, -1, np.int8)
        # The inputs of a crossed design share their noise, so a block is one time in them all.
        for part in range(len(places)) if trials.crossed else [slice(None)]:
            sizes = np.diff(np.arange(BLOCKS + 1) * np.count_nonzero(scored[part]) // BLOCKS)
            blocks[part][scored[part]] = np.arange(BLOCKS, dtype=np.int8).repeat(sizes)
        return cls(rows, blocks, places, notes)

    def cut(self, input: int, kept: NDArray[np.intp] | None) -> tuple[Steps, Steps, list[Piece]]:
        """An input's scored steps among its symbols and in its readout, and their pieces."""
        own = self.blocks[self.places[input]]
        steps = np.flatnonzero(own >= 0)
        blocks, in_readout = own[steps], steps if kept is None else np.searchsorted(kept, steps)
        edges = [0, *np.flatnonzero(np.diff(blocks)) + 1, len(steps)]
        pieces = [(int(blocks[first]), slice(first, last)) for first, last in pairwise(edges)]
        return _as_slice(steps), _as_slice(in_readout), pieces


def _as_slice(steps: NDArray[np.intp]) -> Steps:
    """A slice takes steps without a copy."""
    return slice(steps[0], steps[-1] + 1) if steps[-1] - steps[0] < len(steps) else steps


def _distinct_inputs(trials: Trials, targets: Series) -> tuple[dict[int, list[int]], list[str]]:
    """The independent trials of each input that differs from those before it, and notes."""
    rows: dict[int, list[int]] = {}
    firsts: dict[bytes, int] = {}
    for input in sorted(trials.inputs):
        first = input
        if trials.symbols and len(trials.inputs) > 1 and not trials.crossed:
            digest = hashlib.sha1(symbols_of(trials, input).tobytes()).digest()
            first = firsts.setdefault(digest, input)
        if first != input and not np.array_equal(targets(first), targets(input)):
            first = input
        rows.setdefault(first, []).extend(trials.independent(input))
    notes = []
    if twins := len(trials.inputs) - len(rows):
        notes.append(
            f"inputs with an earlier input's symbols count as more trials of it ({twins:,})"
        )
    if trials.crossed:
        notes.append("of this crossed design, one repeat with each noise record is scored")
    repeated = {input: own for input, own in rows.items() if len(own) > 1}
    if len(rows) > len(repeated) >= len(rows) / 2:
        notes.append(f"inputs with only one trial are left out ({len(rows) - len(repeated):,})")
        rows = repeated
    return rows, notes


def _repeats(trials: Trials, inputs: list[int]) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    """Each input in which some steps repeat an earlier stretch of the symbols, with those steps.

    Only one window in `WINDOW` is remembered, so a match also speaks for its neighbours.
    """
    remembered, places, passed = [], [], 0
    # A computed period need not repeat in its last digits.
    grain = np.abs(symbols_of(trials, inputs[0])).max(axis=0) / 2**20 + 1e-300
    for input in inputs:
        hashes, _ = _windows(np.rint(symbols_of(trials, input) / grain))
        remembered.append(hashes[::WINDOW].copy())
        places.append(passed + np.arange(0, len(hashes), WINDOW))
        passed += len(hashes)
    known, first = np.unique(np.concatenate(remembered), return_index=True)
    earliest, passed = np.concatenate(places)[first], 0
    # Looking a hash up is slow, and its leading bits rule out nearly all.
    possible = np.zeros(2**20, bool)
    possible[known >> 44] = True
    for input in inputs:
        hashes, lengths = _windows(np.rint(symbols_of(trials, input) / grain))
        maybe = np.flatnonzero(possible[hashes >> 44])
        nearest = np.minimum(np.searchsorted(known, hashes[maybe]), len(known) - 1)
        matches = maybe[(known[nearest] == hashes[maybe]) & (earliest[nearest] < passed + maybe)]
        passed += len(hashes)
        if len(matches):
            repeated = np.zeros(len(lengths), bool)
            for match in matches:
                repeated[max(match - WINDOW, 0) : match + 2 * WINDOW] = True
            yield input, repeated.repeat(lengths)


def _windows(u: Array) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
    """A hash of each `WINDOW` runs of equal whole numbers in a row, and the length of each run."""
    words = np.zeros(len(u), np.uint64)
    for drive in u.T:
        words = (words + drive.astype(np.int64).view(np.uint64)) * _MIXER
    starts = np.flatnonzero(np.append(True, words[1:] != words[:-1]))
    lengths = np.diff(starts, append=len(u))
    hashes, span = words[starts] + lengths.astype(np.uint64), 1
    while span < WINDOW:
        hashes = (hashes ^ hashes >> 29) * _MIXER
        hashes, span = hashes[:-span] * _MIXER + hashes[span:], 2 * span
    return hashes, lengths
