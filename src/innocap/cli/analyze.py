"""`innocap analyze`, `innocap report` and `innocap paper`."""

import inspect
import json
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

from innocap.cli.options import (
    Channels,
    Cutoff,
    Inputs,
    Json,
    NoTasks,
    Overwrite,
    Scores,
    Taps,
    Tasks,
    Trials,
    wanted_tasks,
)

if TYPE_CHECKING:
    from innocap.report import Results

Analysis: TypeAlias = Callable[[], "Results"]


def _analysed(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Stored runs.")],
    tasks: Tasks = None,
    no_tasks: NoTasks = False,
    scores: Scores = None,
    best: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MEASURE",
            help="Also name the best point by task_total, nonlinear or degree_N; repeatable.",
        ),
    ] = None,
    cutoff: Cutoff = None,
    taps: Taps = None,
    channels: Channels = None,
    inputs: Inputs = None,
    trials: Trials = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
) -> "Results":
    from innocap import api

    results = api.analyze(
        runs,
        tasks=wanted_tasks(tasks, no_tasks),
        scores=scores,
        cutoff=cutoff,
        taps=taps,
        channels=channels,
        inputs=inputs,
        trials=trials,
        scheduler=scheduler,
    )
    results.ranked_by = [results.best(measure).measure for measure in best or []]
    return results


def _analysing(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options of `_analysed`, and that call as its first argument."""
    shared = inspect.signature(_analysed).parameters
    _, *own = inspect.signature(command).parameters.values()

    @wraps(command)
    def whole(**given: Any) -> None:
        command(partial(_analysed, **{name: given.pop(name) for name in shared}), **given)

    # Typer reads a command's options from these two.
    options = [each.replace(kind=each.KEYWORD_ONLY) for each in [*own, *shared.values()]]
    vars(whole)["__signature__"] = inspect.Signature(options)
    whole.__annotations__ = {each.name: each.annotation for each in options}
    return whole


@_analysing
def analyze(
    analysis: Analysis,
    as_json: Json = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write a .csv, .json, .nc, .tex or .md file."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Give the split, task capacities and findings of stored runs."""
    from innocap.report import export

    if out:
        export.require_format(out)
        export.require_new(out, overwrite)
    results = analysis()
    print(json.dumps(results.to_dict()) if as_json else results)
    if out:
        results.export(out, overwrite=overwrite)


@_analysing
def report(
    analysis: Analysis,
    out: Annotated[
        Path, typer.Option(metavar="PAGE.html", help="The page; or .tex or .md for its tables.")
    ],
    point: Annotated[
        int | None, typer.Option(metavar="N", help="Unfold the detail of this point of a sweep.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the results, figures and methods of stored runs as one HTML page."""
    from innocap.report import export

    export.require_new(out, overwrite)
    if out.suffix.lower() in export.SUFFIXES:
        analysis().export(out, overwrite=overwrite)
    else:
        export.require_page(out)
        analysis().write_report(out, point=point, overwrite=overwrite)
    print(f"Wrote {out}")


def paper(
    figures: Annotated[
        list[int] | None, typer.Argument(metavar="[FIGURE]...", help="1, 2 or 3; all by default.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the runs and figures.")] = Path(
        "innocap-paper"
    ),
) -> None:
    """Reproduce the paper's figures on the simulated benches."""
    from innocap.paper import FIGURES, reproduce

    for line in reproduce(figures or list(FIGURES), out):
        print(line)
