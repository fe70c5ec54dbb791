"""A readout's held-out error on a task, from arrays or from a stored run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from innocap import config
from innocap.analysis.scores.result import Score, ScoreList
from innocap.analysis.scores.scorer import score_trials
from innocap.analysis.scores.targets import is_named, symbols_of, task_names
from innocap.analysis.selection import STORED, Selection, open_trials, reopened
from innocap.analysis.trials import Origin, Trials
from innocap.errors import InputError, option
from innocap.progress import progress as shown

__all__ = ["Score", "ScoreList", "score", "score_trials"]


def score(
    x: Any,
    u: Any = None,
    task: Any = None,
    *,
    history: int | None = None,
    point: int | None = None,
    cutoff: float | str | None = None,
    taps: int | None = None,
    channels: Sequence[str] | str | None = None,
    inputs: Iterable[int] | str | None = None,
    trials: Iterable[int] | str | None = None,
    trim: bool = False,
    progress: Callable[[float], None] | None = None,
) -> Score | ScoreList:
    """The held-out error of a ridge regression from the readout to a target, with its weights.

    x and u are as for `task_capacities`; u may be None with a target of your own. Or x is a stored
    run, its results, a point or a list, and the task comes second: `score("run.zarr", "narma10")`.

    `task` is "narma2", "narma10", "narma10-tanh", "channel", a parity such as "parity3", a delay
    such as "delay5", or a list of these. "narma2+3" reads the answer 3 steps later, and "narma2@1"
    is of the second drive. A target of your own is (steps,) or (inputs, steps), with a last axis
    for several; or a function that makes one from an input's symbols; or a dict of those by name.
    Several targets or points give a `ScoreList`. A point that cannot be scored is left out of it,
    and named in the notes.

    The baseline is fitted to the last `history` symbols (40, or fewer of a short input), and the
    steps that lack so many are not scored. `point` picks one point of a sweep. The other keywords
    are those of `analyze`.
    """
    items = x if isinstance(x, list | tuple) else x.points if hasattr(x, "runs") else [x]
    # Results hold scores, so this module cannot name their types.
    analysed = [item for item in items if isinstance(getattr(item, "origin", None), Origin)]
    if task is None and (analysed or any(isinstance(item, STORED) for item in items)):
        u, task = None, u
    if task is None:
        raise InputError('score needs a task, as in score(x, u, "narma10"), or a target array')
    if not (progress is None or callable(progress)):
        raise InputError("progress must be a function of the fraction done")
    if is_named(task):
        task_names(task)
    asked = {"cutoff": cutoff, "taps": taps, "channels": channels, "inputs": inputs}
    selection = config.validate(Selection, asked | {"trials": trials, "trim": trim}, "score")
    if analysed and u is None and len(analysed) == len(items):
        points = [reopened(each.origin, each.index, selection) for each in analysed]
    else:
        points = [p for each in open_trials(x, u, selection).values() for p in each]
    points = _points(points, point)
    given = task.values() if isinstance(task, Mapping) else [task]
    if not is_named(task) and not all(map(callable, given)):
        _require_same_symbols(points)
    scores: list[Score] = []
    failures: list[str] = []
    with shown("scoring") as bar:

        def report(done: int, part: float) -> None:
            (progress or bar)((done + part) / len(points))

        for done, own in enumerate(points):
            try:
                found = score_trials(own, task, history=history, progress=partial(report, done))
                scores += found.values()
            except InputError as error:
                if len(points) == 1:
                    raise
                failures.append(f"point {own.index} of {own.origin.name}: {error}")
    if not scores:
        raise InputError(failures[0])
    missing = [f"no score at {failure}" for failure in failures]
    scores = [replace(each, notes=(*each.notes, *missing)) for each in scores]
    is_list = isinstance(task, Mapping) or (is_named(task) and not isinstance(task, str))
    return ScoreList(scores) if is_list or len(scores) + len(failures) > 1 else scores[0]


def _points(points: list[Trials], asked: int | None) -> list[Trials]:
    if not points:
        raise InputError("the run holds no trial yet; score it once it does")
    chosen = [own for own in points if asked is None or own.index == asked]
    if not chosen or isinstance(asked, bool):
        raise InputError(
            f"{option('point', asked)} holds no trial; choose from 0 to {points[-1].index}"
        )
    return chosen


def _require_same_symbols(points: list[Trials]) -> None:
    """An array of targets belongs to the symbols that it was made from."""
    if len(points) == 1 or points[0].symbols is None:
        return
    first = points[0]
    for own in points[1:]:
        shared = own.inputs.keys() & first.inputs.keys()
        if not all(np.array_equal(symbols_of(own, i), symbols_of(first, i)) for i in shared):
            raise InputError(
                "these points played different symbols, so one target cannot serve them all; "
                f"choose one with {option('point')}, or in Python give a function of the symbols"
            )
