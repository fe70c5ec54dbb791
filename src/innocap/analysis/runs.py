"""The analysis of many points, in this process or on a cluster."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from innocap.analysis.point import Report, Wanted, analyze_point, finish, no_input
from innocap.analysis.result import PointResult
from innocap.analysis.scores.targets import task_names
from innocap.analysis.trials import Origin, Trials
from innocap.capacity.tasks.request import Tasks, checked, require_feasible
from innocap.errors import InputError, StoreError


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
    paired = any((run.header.protocol or {}).get("paired") for run in runs)
    analyze = analyze_alike if paired and len(points) > 1 else _analyze_each
    results = analyze(points, wanted, scheduler, progress)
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
    points: list[Trials], wanted: Wanted, scheduler: str | None, progress: Report
) -> list[PointResult]:
    """On one list of tasks. Only then are all scored on the same steps, as pairing needs."""
    if wanted.tasks is not True or not all(trials.symbols for trials in points):
        return _analyze_each(points, wanted, scheduler, progress)
    only_tasks = Wanted(findings=False, noise=False)
    first = _analyze_each(points, only_tasks, scheduler, lambda done: progress(done / 2))
    wanted = replace(wanted, tasks=_widest(first) or True)
    return _analyze_each(points, wanted, scheduler, lambda done: progress((1 + done) / 2))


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


def _widest(points: list[PointResult]) -> Tasks | None:
    """Every task that was picked for any point, as far as all of them have room for it."""
    picked = [point.tasks for point in points if point.tasks]
    if len(picked) < len(points):
        return None
    # An input that is dependent in time can carry far fewer tasks.
    lists = [each.tasks for each in [each for each in picked if not each.independent] or picked]
    shortest = min(points, key=lambda point: point.sampling.steps)
    assert shortest.tasks
    room = max(shortest.sampling.steps // 3 - 32, *shortest.tasks.tasks.values())
    degrees = sorted({degree for each in lists for degree in each})
    return {g: min(max(each.get(g, 0) for each in lists), room) for g in degrees}
