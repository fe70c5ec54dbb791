"""`innocap compare`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from innocap.cli.options import Json, NoTasks, Scores, Tasks, wanted_tasks
from innocap.errors import InputError

if TYPE_CHECKING:
    from innocap.store import Point, Run


def compare(
    a: Annotated[Path, typer.Argument(metavar="RUN", help="A stored run.")],
    b: Annotated[
        Path | None, typer.Argument(metavar="[OTHER]", help="Another, unless RUN is a sweep.")
    ] = None,
    points: Annotated[
        tuple[int, int] | None,
        typer.Option(metavar="A B", help="The two points, numbered from 0, if there is a choice."),
    ] = None,
    scores: Scores = None,
    tasks: Tasks = None,
    no_tasks: NoTasks = False,
    as_json: Json = False,
) -> None:
    """Give the second run or point less the first: in C_ip, by degree and in scores."""
    from innocap import api
    from innocap.store import open_run

    wanted = wanted_tasks(tasks, no_tasks)
    runs = [open_run(path) for path in (a, b) if path]
    chosen = [point for run in runs for point in run.points]
    if points:
        chosen = [_point(runs[0], points[0]), _point(runs[-1], points[1])]
    elif len(chosen) != 2 or not all(run.points for run in runs):
        held = " and ".join(f"{run.path.name} holds {len(run.points):,}" for run in runs)
        raise InputError(
            f"a comparison takes two points, and {held}; give two runs of one point each, or "
            "choose with --points, as in --points 0 1"
        )
    comparison = api.compare(chosen[0], chosen[1], tasks=wanted, scores=scores)
    print(json.dumps(comparison.to_dict()) if as_json else comparison)


def _point(run: "Run", number: int) -> "Point":
    if not 0 <= number < len(run.points):
        held = f"choose from 0 to {len(run.points) - 1}" if run.points else "it holds none yet"
        raise InputError(f"{run.path.name} has no point {number}; {held}")
    return run.points[number]
