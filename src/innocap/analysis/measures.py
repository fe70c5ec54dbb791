"""What points can be compared by. A measure has the name of its column in a file."""

from collections.abc import Mapping

from innocap.analysis.result import PointResult
from innocap.capacity.difference import Quantity
from innocap.capacity.tasks.request import Tasks

DEGREE = "degree_"
_HEADINGS = {"c_ip": "C_ip", "task_total": "task total", "nonlinear": "nonlinear total"}


def heading(measure: str) -> str:
    if measure.startswith(DEGREE):
        return f"capacity of degree {measure.removeprefix(DEGREE)}"
    return _HEADINGS.get(measure, f"NMSE on {measure}")


def quantities(point: PointResult, tasks: Tasks | None = None) -> dict[str, Quantity]:
    """Each measure that the point has, on these of its tasks or on all."""
    found = {"c_ip": point.split._quantity()} if point.split else {}
    if scored := point.tasks:
        parts = _parts(scored.tasks if tasks is None else tasks)
        found |= {name: scored._quantity(part) for name, part in parts.items() if part}
    return found | {task: score._quantity() for task, score in point.scores.items()}


def _parts(tasks: Tasks) -> Mapping[str, Tasks]:
    nonlinear = {degree: delay for degree, delay in tasks.items() if degree > 1}
    degrees = {f"{DEGREE}{degree}": {degree: delay} for degree, delay in tasks.items()}
    return {"task_total": tasks, "nonlinear": nonlinear, **degrees}
