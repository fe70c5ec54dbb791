"""From what a user gives to `compare` to the results of two points."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from innocap.analysis.comparison import Comparison, compared
from innocap.analysis.point import Report, Wanted
from innocap.analysis.result import PointResult
from innocap.analysis.runs import analyze_alike, require_input, require_results
from innocap.analysis.scores import Score
from innocap.analysis.selection import STORED, Selection, open_trials, reopened
from innocap.analysis.trials import Trials
from innocap.capacity.split import Split
from innocap.capacity.tasks import TaskCapacities
from innocap.errors import InputError, option


def compare_sources(
    a: Any, b: Any, u: ArrayLike | None, u_b: ArrayLike | None, wanted: Wanted, progress: Report
) -> Comparison:
    """As `innocap.compare`, but results are given as the list of their points."""
    if (u is not None and not (_is_array(a) or _is_array(b))) or not (u_b is None or _is_array(b)):
        raise InputError("u and u_b go with arrays; a run holds its own input, so leave them out")
    with _named("a"):
        first = _opened(a, u, wanted)
    with _named("b" if u is None or u_b is not None else "b (u_b gives it an input of its own)"):
        second = _opened(b, u if u_b is None else u_b, wanted)
    unread = [point for point in (first, second) if isinstance(point, Trials)]
    wanted = replace(wanted, noise=False)
    read = iter(analyze_alike(unread, wanted, lambda _, every: every, None, progress))
    results = [next(read) if isinstance(point, Trials) else point for point in (first, second)]
    for name, result in zip("ab", results, strict=True):
        with _named(name):
            require_results([result], wanted)
    return compared(results[0], results[1], None if wanted.tasks is True else wanted.tasks or {})


@contextmanager
def _named(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _is_array(source: object) -> bool:
    return not _results(source) and not isinstance(source, STORED)


def _results(source: object) -> list[PointResult]:
    items = source if isinstance(source, list) else [source]
    return [item for item in items if isinstance(item, PointResult)]


def _opened(source: Any, u: ArrayLike | None, wanted: Wanted) -> PointResult | Trials:
    """A result that holds all that is wanted, or else the trials to get one from."""
    if isinstance(source, Split | TaskCapacities | Score):
        raise InputError(
            f"a {type(source).__name__} cannot show what it shares with another; give the arrays, "
            f"or a point of innocap.analyze, and name any task with {option('scores')}"
        )
    points: list[Any] = _results(source)
    if not points:
        runs = open_trials(source, u if _is_array(source) else None, Selection())
        points = [trials for own in runs.values() for trials in own]
    if not points:
        raise InputError("it holds no trial yet; compare it once it does")
    if len(points) > 1:
        raise InputError(
            f"it holds {len(points):,} points; choose one, as in results.points[0] or "
            "open_run(path).points[0]"
        )
    (point,) = points
    if isinstance(point, PointResult) and _holds(point, wanted):
        return point
    trials: Trials = point
    if isinstance(point, PointResult):
        with _named(f"it was analysed without these {option('tasks')} or {option('scores')}"):
            trials = reopened(point.origin, point.index)
    require_input(trials, wanted)
    return trials


def _holds(point: PointResult, wanted: Wanted) -> bool:
    asked = wanted.tasks if isinstance(wanted.tasks, dict) else {}
    scored = point.tasks.tasks if point.tasks else {}
    reached = all(scored.get(degree, -1) >= delay for degree, delay in asked.items())
    return reached and point.scores.keys() >= set(wanted.scores)
