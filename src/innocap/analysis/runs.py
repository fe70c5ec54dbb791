"""The analysis of many points, in this process or on a cluster."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from innocap.analysis.point import Report, Wanted, analyze_point, finish, no_input
from innocap.analysis.result import PointResult
from innocap.analysis.scores.targets import task_names
from innocap.analysis.trials import Origin, Trials
from innocap.capacity.tasks.blocks import FEWEST_STEPS
from innocap.capacity.tasks.regression import unreported
from innocap.capacity.tasks.request import Tasks, checked, require_feasible
from innocap.errors import InputError, StoreError

FIRST_PASS = 0.8
"""Of the progress, when some points may be scored twice."""


def wanted_of(
    tasks: Mapping[int, int] | str | bool | None, scores: Sequence[str] | str | None
) -> Wanted:
    """From what a user gave."""
    if not isinstance(scores, str | list | tuple | None):
        raise InputError(
            f"scores is of type {type(scores).__name__}, and it must be names of tasks, such as "
            '["narma10"]; a target of your own goes to innocap.score'
        )
    names = tuple(task_names(scores or []))
    if tasks is None:
        return Wanted(True, names)
    return Wanted(tasks if isinstance(tasks, bool) else checked(tasks), names)


def analyze_runs(
    runs: Mapping[Origin, list[Trials]], wanted: Wanted, scheduler: str | None, progress: Report
) -> list[PointResult]:
    """The result of every point. A finished run that gives none at all is an error."""
    for own in filter(None, runs.values()):
        require_input(own[0], wanted)
    points = [trials for own in runs.values() for trials in own]
    if any(own[0].setting("paired") for own in filter(None, runs.values())):
        results = analyze_alike(points, wanted, same_reach, scheduler, progress)
    else:
        results = _analyze_each(points, wanted, scheduler, progress)
    for run in runs:
        done = [result for result in results if result.origin is run]
        if done and run.committed >= run.header.planned:
            require_results(done, wanted)
    return results


def require_results(points: list[PointResult], wanted: Wanted) -> None:
    """Refuse points of which none gave a result, or none a score that was asked for."""
    first = points[0]
    if not any(point.rank or point.scores for point in points):
        reasons = [f.message for f in first.findings if f.code == "damaged"] + first.notes
        raise InputError(f"no result from {first.origin}: {'; '.join(reasons)}")
    for task in wanted.scores:
        if not any(task in point.scores for point in points):
            reasons = [note for note in first.notes if note.startswith(f"no score on {task}:")]
            raise InputError(f"{first.origin} gives {''.join(reasons)}")


def analyze_alike(
    points: list[Trials],
    wanted: Wanted,
    widen: Callable[[Tasks, Tasks], Tasks],
    scheduler: str | None,
    progress: Report,
) -> list[PointResult]:
    """With tasks that were picked from the data made alike, and scored again where they change.

    `widen` gives a point's new list, from its own and from all that were picked for any point.
    """
    results = _analyze_each(points, wanted, scheduler, lambda done: progress(FIRST_PASS * done))
    picked = {place: result.tasks.tasks for place, result in enumerate(results) if result.tasks}
    if wanted.tasks is True and picked:
        every = _every_task(results)
        for place, own in picked.items():
            if (tasks := widen(own, every)) != own:
                again = replace(wanted, tasks=tasks)
                (results[place],) = _analyze_each([points[place]], again, scheduler, unreported)
            progress(FIRST_PASS + (1 - FIRST_PASS) * place / len(points))
    progress(1.0)
    return results


def same_reach(own: Tasks, every: Tasks) -> Tasks:
    """With the longest delay of all, so that every point is scored on the same steps."""
    longest = max(every.values())
    return own if max(own.values()) >= longest else own | {1: longest}


def require_input(trials: Trials, wanted: Wanted) -> None:
    """Refuse what is out of reach before any trial is read."""
    if trials.symbols is None and (wanted.scores or not isinstance(wanted.tasks, bool)):
        raise InputError(f"tasks need the input, and {no_input(trials)}")
    if trials.symbols is None or isinstance(wanted.tasks, bool):
        return
    with suppress(StoreError):
        if (u := trials.symbols(min(trials.inputs))) is not None:
            require_feasible(wanted.tasks, u.reshape(len(u), -1))


def _analyze_each(
    points: list[Trials], wanted: Wanted, scheduler: str | None, progress: Report
) -> list[PointResult]:
    if scheduler:
        from innocap.analysis.cluster import run_on_cluster

        return run_on_cluster(scheduler, points, partial(finish, wanted=wanted), progress)
    results: list[PointResult] = []
    for trials in points:
        results.append(
            analyze_point(
                trials, wanted, lambda part: progress((len(results) + part) / len(points))
            )
        )
    return results


def _every_task(points: list[PointResult]) -> Tasks:
    """All that were picked for any point, as far as every point has room for them."""
    picked = [point.tasks for point in points if point.tasks]
    # An input that is dependent in time can carry far fewer.
    lists = [own.tasks for own in [own for own in picked if not own.independent] or picked]
    room = min(
        max(point.sampling.steps // 3 - FEWEST_STEPS, *point.tasks.tasks.values())
        for point in points
        if point.tasks
    )
    degrees = sorted({degree for own in lists for degree in own})
    return {g: min(max(own.get(g, 0) for own in lists), room) for g in degrees}
