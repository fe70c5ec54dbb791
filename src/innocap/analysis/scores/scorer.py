"""From the trials of one point and some targets to their scores."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from innocap.analysis.scores.blocks import BLOCKS, Piece, Steps, Timeline
from innocap.analysis.scores.result import Score, rate_with_interval
from innocap.analysis.scores.ridge import ROUNDING, RidgeSums
from innocap.analysis.scores.targets import Target, played_steps, symbols_of, targets_of
from innocap.analysis.trials import Trials
from innocap.capacity.arrays import MOST_FEATURES, Array, Samples
from innocap.capacity.moments import centred, one_blas_thread
from innocap.capacity.tasks.regression import OnProgress, unreported
from innocap.errors import InputError, StoreError, option

HISTORY, BASELINE_FEATURES = 40, 400
"""The symbols of each drive that the baseline is fitted to, and of all drives, at most."""
MOST_LEVELS = 16
"""Of a target that has an error rate."""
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
                self.levels[column] = _with_levels(levels, z[:, column])
                if len(self.levels[column]) > MOST_LEVELS:
                    del self.levels[column]
            self.progress(READING * done / len(self.timeline.rows))

    def scores(self) -> dict[str, Score]:
        trials, sums = self.trials, self.sums[0]
        self._require_variation()
        x, z, pieces = self._early
        examples = np.array([z, _held_out(sums, x, pieces, list(range(len(self.names))))])
        rates = self._error_rates()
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
            fields, error = rates.get(column, {}), score._quantity()
            if self.history:
                linear = replace(score, _sums=self.sums[1])
                fields |= {"baseline": linear.nmse, "baseline_interval": linear.nmse_interval}
            notes = [*trials.notes, *self.timeline.notes, *own_notes[column]]
            if error.trials[1] > error.half:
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

    def _error_rates(self) -> dict[int, dict[str, Any]]:
        """By column, the fields of a Score. Finding them takes a second pass."""
        if not self.levels:
            return {}
        columns = list(self.levels)
        wrong = np.zeros((len(self.sums), BLOCKS, len(columns)))
        for done, (sources, z, pieces) in enumerate(self._inputs()):
            # An estimate is right between the midpoints on either side of the target's level.
            floor, ceiling = np.empty((2, len(z), len(columns)))
            for place, (column, levels) in enumerate(self.levels.items()):
                bounds = np.hstack([-np.inf, levels[1:] / 2 + levels[:-1] / 2, np.inf])
                level = np.searchsorted(levels, z[:, column])
                floor[:, place], ceiling[:, place] = bounds[level], bounds[level + 1]
            starts, blocks = [span.start for _, span in pieces], [block for block, _ in pieces]
            for sums, source, own in zip(self.sums, sources, wrong, strict=True):
                misses = np.zeros(floor.shape)
                for x in source:
                    guess = _held_out(sums, x, pieces, columns)
                    misses += (guess < floor) | (guess >= ceiling)
                own[blocks] += np.add.reduceat(misses, starts) / sums.counts[done]
            self.progress(READING + (1 - READING) * done / len(self.timeline.rows))
        fields: dict[int, dict[str, Any]] = {column: {} for column in columns}
        for name, sums, own in zip(
            ["error_rate", "baseline_error_rate"], self.sums, wrong, strict=False
        ):
            for column, counts in zip(columns, own.T, strict=True):
                rate, interval = rate_with_interval(counts, sums.steps, max(sums.counts))
                fields[column] |= {name: rate, f"{name}_interval": interval}
        return fields


def _held_out(sums: RidgeSums, x: Samples, pieces: list[Piece], columns: list[int]) -> Array:
    """Some targets' estimates from one trial, each piece by weights that have not seen it."""
    weights = sums.regression().held_out[..., columns]
    guesses = [centred(x[steps], sums.x_origin) @ weights[block] for block, steps in pieces]
    return np.asarray(np.vstack(guesses) + sums.z_origin[columns])


def _with_levels(levels: Array, values: Array) -> Array:
    """The levels, with those of the values; more than `MOST_LEVELS` stand for very many."""
    early = np.union1d(levels, values[: 4 * MOST_LEVELS])
    return early if len(early) > MOST_LEVELS else np.union1d(early, values)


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
