"""What points are compared by. A measure has the name of its column in a file."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from innocap.analysis.result import HEADINGS, PointResult
from innocap.analysis.scores import Score
from innocap.analysis.sweep import run_paths
from innocap.capacity.difference import Quantity
from innocap.capacity.split import Split
from innocap.capacity.tasks.request import Tasks

DEGREE = "degree_"
_HEADINGS = {"c_ip": "C_ip", "task_total": "task total", "nonlinear": "nonlinear total"}


def heading(measure: str) -> str:
    if measure in HEADINGS:
        return f"{HEADINGS[measure]} capacity"
    if measure.startswith(DEGREE):
        return f"capacity of degree {measure.removeprefix(DEGREE)}"
    return _HEADINGS.get(measure, f"NMSE on {measure}")


def addresses(points: Collection[PointResult]) -> dict[PointResult, dict[str, Any]]:
    """Which each point is, as JSON names it."""
    paths = run_paths(point.origin for point in points)
    return {p: {"run": paths[p.origin], "point": p.index, "coords": p.coords} for p in points}


def quantities(point: PointResult, tasks: Tasks | None = None) -> dict[str, Quantity]:
    """Each measure that the point has, on these of its tasks or on all."""
    found = {"c_ip": point.split._quantity()} if point.split else {}
    if scored := point.tasks:
        parts = _parts(scored.tasks if tasks is None else tasks)
        found |= {name: scored._quantity(part) for name, part in parts.items() if part}
    return found | {task: _of_score(score, point.split) for task, score in point.scores.items()}


def _of_score(score: Score, split: Split | None) -> Quantity:
    """A trial's gain moves the noise's part of an NMSE as it moves the sum of gamma (1 - gamma)."""
    own = score._quantity()
    if not (split and score.noise_part and (by_trial := split._quantity().by_trial)):
        return own
    gamma = split.gamma.clip(0, 1)
    moved = max(float(gamma @ (1 - gamma)), score.noise_part)
    return replace(own, by_trial=by_trial.scaled(score.noise_part / moved))


def _parts(tasks: Tasks) -> dict[str, Tasks]:
    nonlinear = {degree: delay for degree, delay in tasks.items() if degree > 1}
    degrees = {f"{DEGREE}{degree}": {degree: delay} for degree, delay in tasks.items()}
    return {"task_total": tasks, "nonlinear": nonlinear, **degrees}
