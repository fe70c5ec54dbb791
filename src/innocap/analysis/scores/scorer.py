"""From the trials of one point and some targets to their scores."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from innocap.analysis.scores.blocks import BLOCKS, Piece, Steps, Timeline
from innocap.analysis.scores.levels import (
    MOST_LEVELS,
    rate_with_interval,
    right_between,
    with_levels,
)
from innocap.analysis.scores.result import Score, beats_a_constant
from innocap.analysis.scores.ridge import ROUNDING, RidgeSums
from innocap.analysis.scores.targets import Target, played_steps, symbols_of, targets_of
from innocap.analysis.trials import Trials
from innocap.capacity.arrays import MOST_FEATURES, Array, Samples
from innocap.capacity.intervals import Interval
from innocap.capacity.moments import centred, one_blas_thread
from innocap.capacity.tasks.regression import OnProgress, unreported
from innocap.errors import InputError, StoreError, option

HISTORY, BASELINE_FEATURES = 40, 400
"""The symbols of each drive that the baseline is fitted to, and of all drives, at most."""
EXAMPLE_STEPS = 200
READING = 0.8
"""The part of the progress that the first pass over the trials stands for."""


def score_trials(
    trials: Trials, task: Any, *, history: int | None = None, progress: OnProgress | None = None
) -> dict[str, Score]:
    """The score of each target, by name. `task` and `history` are as for `score`."""
    targets = targets_of(task, trials) if trials.inputs else []
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        while trials.inputs:
            scorer = Scorer(trials, targets, history, progress or unreported)
            scorer.gather()
            if not scorer.damage:
                return scorer.scores()
            lost = [f"left out: {why.partition(';')[0]}" for why in scorer.damage.values()]
            notes = [*lost[:3], f"and {len(lost) - 3:,} more"] if len(lost) > 4 else lost
            trials = replace(trials.without(scorer.damage), notes=(*trials.notes, *notes))
    raise InputError("there is no sound trial to score; `innocap verify` lists the damage")


class Scorer:
    """Two regressions of the targets: on the readout, and for the baseline on the symbols."""

    def __init__(
        self, trials: Trials, targets: list[Target], history: int | None, progress: OnProgress
    ) -> None:
        self.trials, self.targets, self.progress = trials, targets, progress
        self.names = [name for target in self.targets for name in target.names]
        self.history = _history(trials, history)
        start = max(self.history - 1, *(target.start for target in self.targets))
        self.timeline = Timeline.of(trials, self._values, start)
        self.sums: list[RidgeSums] = []
        """Of the readout, and of the symbols if they are known."""
        self.levels = {column: np.empty(0) for column in range(len(self.names))}
        """Of each target that has few."""
        self.damage: dict[int, str] = {}
        self._early: tuple[Samples, Array, list[Piece]]
        """The first steps of the first trial, and of its targets."""

    def gather(self) -> None:
        """Fill the sums in one pass, and note the trials that cannot be read."""
        for done, (sources, z, pieces) in enumerate(self._inputs(), 1):
            if (first := next(sources[0], None)) is not None:
                firsts = [first, *map(next, sources[1:])]
                if not self.sums:
                    self.sums = [RidgeSums(x[:1024], z[:1024]) for x in firsts]
                    self._early = first[:EXAMPLE_STEPS].copy(), z[:EXAMPLE_STEPS].copy(), pieces
                for sums, x, others in zip(self.sums, firsts, sources, strict=True):
                    sums.add(x, others, z, pieces)
            for column, levels in list(self.levels.items()):
                self.levels[column] = with_levels(levels, z[:, column])
                if len(self.levels[column]) > MOST_LEVELS:
                    del self.levels[column]
            self.progress(READING * done / len(self.timeline.rows))

    def scores(self) -> dict[str, Score]:
        trials, sums = self.trials, self.sums[0]
        self._require_variation()
        x, z, pieces = self._early
        examples = np.array([z, _held_out(sums, x, pieces, list(range(len(self.names))))])
        misses = self._misses()
        own_notes = [target.notes for target in self.targets for _ in target.names]
        scores = {}
        for column, name in enumerate(self.names):
            score = Score(
                task=name,
                run=trials.origin.name,
                point=trials.index,
                coords=trials.coords,
                features=tuple(feature.name for feature in trials.features),
                blocks=self.timeline.blocks,
                history=self.history,
                example=examples[..., column],
                _sums=sums,
                _column=column,
            )
            linear = replace(score, _sums=self.sums[1]) if self.history else None
            fields = self._rates(score, linear, misses[column]) if column in misses else {}
            if linear:
                fields |= {"baseline": linear.nmse, "baseline_interval": linear.nmse_interval}
            notes = [*trials.notes, *self.timeline.notes, *own_notes[column]]
            if (error := score._quantity()).trials[1] > error.half:
                notes.append(
                    f"whole trials differ in offset or gain, which widens the interval of {name}: "
                    "a new trial may do worse than these; record more trials, or cure the drift"
                )
            scores[name] = replace(score, notes=tuple(notes), **fields)
        self.progress(1.0)
        return scores

    def _require_variation(self) -> None:
        sums = self.sums[0]
        weights = sums.regression().weights[:-1]
        constant = sums.variation.sum(axis=0) <= 100 * ROUNDING * sums.zz.sum(axis=0)
        if constant.any():
            raise InputError(
                f"{self.names[constant.argmax()]} is constant, or too small to square; give a "
                "target that varies"
            )
        if not weights.any():
            raise InputError(
                "every feature is constant, or too small to square; check the wiring, the units "
                "and the channels chosen"
            )

    def _values(self, input: int) -> Array:
        """An input's (steps, targets)."""
        each = [target.values(input) for target in self.targets]
        if [values.shape[1] for values in each] != [len(t.names) for t in self.targets]:
            raise InputError("the task's function must give as many targets for every input")
        return each[0] if len(each) == 1 else np.hstack(each)

    def _inputs(self) -> Iterator[tuple[list[Iterator[Samples]], Array, list[Piece]]]:
        """For the scored steps of each input: the trials of each regression, and the targets."""
        for input, rows in self.timeline.rows.items():
            steps, in_readout, pieces = self.timeline.cut(input, self.trials.kept)
            sources = [self._readouts(rows, in_readout)]
            if self.history:
                u = np.pad(symbols_of(self.trials, input), [(self.history - 1, 0), (0, 0)])
                latest = sliding_window_view(u.ravel(), self.history * u.shape[1])[:: u.shape[1]]
                sources.append(iter([latest[steps]]))
            yield sources, self._values(input)[steps], pieces

    def _readouts(self, rows: list[int], steps: Steps) -> Iterator[Samples]:
        for row in rows:
            try:
                yield self.trials.finite_readout(row)[steps]
            except StoreError as error:
                self.damage[row] = str(error)

    def _misses(self) -> dict[int, Array]:
        """By column of few levels, the (4, blocks) wrong steps. Finding them takes a second pass.

        They are those of a trial, of the baseline, of the trials' mean and of the target's mean.
        """
        if not self.levels:
            return {}
        columns, readout = list(self.levels), self.sums[0]
        taken = min(readout.counts)
        constant = readout.z_origin + readout.xz[:, -1].sum(axis=0) / readout.steps.sum()
        wrong = np.zeros((4, BLOCKS, len(columns)))
        for done, (sources, z, pieces) in enumerate(self._inputs()):
            floor, ceiling = right_between(list(self.levels.values()), z[:, columns])
            misses = np.zeros((4, *floor.shape))
            for row, guess in _guesses(self.sums, sources, pieces, columns, taken):
                misses[row] += (guess < floor) | (guess >= ceiling)
            misses[0] /= readout.counts[done]
            misses[3] = (constant[columns] < floor) | (constant[columns] >= ceiling)
            starts, blocks = [span.start for _, span in pieces], [block for block, _ in pieces]
            wrong[:, blocks] += np.add.reduceat(misses, starts, axis=1)
            self.progress(READING + (1 - READING) * done / len(self.timeline.rows))
        return dict(zip(columns, wrong.transpose(2, 0, 1), strict=True))

    def _rates(self, score: Score, linear: Score | None, wrong: Array) -> dict[str, Any]:
        """The fields of a Score that come from its `_misses`."""
        steps = self.sums[0].steps

        def rate(own: Score, row: int, trials: int) -> tuple[float, Interval]:
            # Held-out steps lean against a constant that was fitted to the others.
            chance = 1.0 if beats_a_constant(own) else float(wrong[3].sum() / steps.sum())
            return rate_with_interval(wrong[row], steps, trials, chance)

        fields: dict[str, Any] = {"_rate_of_mean": rate(score.averaged(score.trials), 2, 1)}
        trials = max(self.sums[0].counts)
        fields["error_rate"], fields["error_rate_interval"] = rate(score, 0, trials)
        if linear:
            fields["baseline_error_rate"], fields["baseline_error_rate_interval"] = rate(
                linear, 1, 1
            )
        return fields


def _guesses(
    sums: list[RidgeSums],
    sources: list[Iterator[Samples]],
    pieces: list[Piece],
    columns: list[int],
    taken: int,
) -> Iterator[tuple[int, Array]]:
    """One input's estimates, each with its row of `Scorer._misses`."""
    mean = np.zeros(())
    for row, (own, source) in enumerate(zip(sums, sources, strict=True)):
        for trial, x in enumerate(source):
            yield row, _held_out(own, x, pieces, columns)
            if row == 0 and trial < taken:
                mean = mean + x / np.float64(taken)
    yield 2, _held_out(sums[0], mean, pieces, columns, taken)


def _held_out(
    sums: RidgeSums, x: Samples, pieces: list[Piece], columns: list[int], m: int = 1
) -> Array:
    """Some targets' estimates from a mean of m, each piece by weights that have not seen it."""
    weights = sums.regression(m).held_out[..., columns]
    guesses = [centred(x[steps], sums.x_origin) @ weights[block] for block, steps in pieces]
    return np.asarray(np.vstack(guesses) + sums.z_origin[columns])


def _history(trials: Trials, asked: int | None) -> int:
    """The symbols of each drive that the baseline is fitted to; 0 if they are not known."""
    if asked is not None and (
        isinstance(asked, bool) or not isinstance(asked, Integral) or asked < 1
    ):
        raise InputError(f"{option('history', asked)} is no count; give a whole number from 1")
    if trials.symbols is None and asked is None:
        return 0
    drives = symbols_of(trials, min(trials.inputs)).shape[1]
    if asked is None:
        asked = max(min(HISTORY, played_steps(trials) // 4, BASELINE_FEATURES // drives), 1)
    if asked * drives > MOST_FEATURES:
        raise InputError(
            f"the baseline would be fitted to {asked * drives:,} symbols, and the limit is "
            f"{MOST_FEATURES:,}; lower {option('history')}, or give fewer drives"
        )
    return int(asked)
