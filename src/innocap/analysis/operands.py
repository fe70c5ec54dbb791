"""From what a user gives to `compare` to the results of two points."""

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from innocap.analysis.comparison import Comparison, compared
from innocap.analysis.point import Report, Wanted
from innocap.analysis.result import PointResult
from innocap.analysis.runs import analyze_alike, require_input, require_results
from innocap.analysis.selection import Selection, Stored, open_trials, select
from innocap.analysis.trials import Trials
from innocap.capacity.split import Split
from innocap.capacity.tasks import TaskCapacities
from innocap.errors import InputError, option
from innocap.store import open_run


def compare_sources(
    a: Any, b: Any, u: ArrayLike | None, u_b: ArrayLike | None, wanted: Wanted, progress: Report
) -> Comparison:
    """As `innocap.compare`, but results are given as the list of their points."""
    if (u is not None and not (_is_array(a) or _is_array(b))) or not (u_b is None or _is_array(b)):
        raise InputError("u and u_b go with arrays; a run holds its own input, so leave them out")
    points = [_opened("a", a, u, wanted), _opened("b", b, u if u_b is None else u_b, wanted)]
    unread = [point for point in points if isinstance(point, Trials)]
    for trials in unread:
        require_input(trials, wanted)
    read = iter(analyze_alike(unread, replace(wanted, noise=False), None, progress))
    first, second = (next(read) if isinstance(point, Trials) else point for point in points)
    for result in first, second:
        require_results([result], wanted)
    if wanted.tasks is True:
        return compared(first, second)
    return compared(first, second, wanted.tasks or {})


def _is_array(source: object) -> bool:
    return not _results(source) and not isinstance(source, Stored)


def _results(source: object) -> list[PointResult]:
    items = source if isinstance(source, list) else [source]
    return [item for item in items if isinstance(item, PointResult)]


def _opened(name: str, source: Any, u: ArrayLike | None, wanted: Wanted) -> PointResult | Trials:
    """A result that holds all that is wanted, or else the trials to get one from."""
    if isinstance(source, Split | TaskCapacities):
        raise InputError(
            f"{name} is a {type(source).__name__}, which cannot show what it shares with another; "
            "give the arrays, or a point of innocap.analyze"
        )
    points: list[Any] = _results(source)
    if not points:
        try:
            runs = open_trials(source, u if _is_array(source) else None, Selection())
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        points = [trials for own in runs.values() for trials in own]
    if not points:
        raise InputError(f"{name} holds no trial yet; compare it once it does")
    if len(points) > 1:
        raise InputError(
            f"{name} holds {len(points):,} points; choose one, as in results.points[0] or "
            "open_run(path).points[0]"
        )
    point: PointResult | Trials = points[0]
    if isinstance(point, PointResult) and not _holds(point, wanted):
        return _reopened(name, point)
    return point


def _holds(point: PointResult, wanted: Wanted) -> bool:
    asked = wanted.tasks if isinstance(wanted.tasks, dict) else {}
    scored = point.tasks.tasks if point.tasks else {}
    reached = all(scored.get(degree, -1) >= delay for degree, delay in asked.items())
    return reached and point.scores.keys() >= set(wanted.scores)


def _reopened(name: str, point: PointResult) -> Trials:
    """The trials of a result, as they were selected for it."""
    path = point.origin.path
    if not (path and path.exists()):
        raise InputError(
            f"{name} was analysed without these tasks or scores, and its trials are not at hand; "
            f"analyse it with the same {option('tasks')} and {option('scores')}"
        )
    stored = Trials.from_store(point.origin, open_run(path).points[point.index])
    return select([stored], Selection.model_construct(**point.origin.selection))[0]
