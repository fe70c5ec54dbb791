"""`innocap analyze`, `innocap report` and `innocap paper`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from innocap.cli.options import Json
from innocap.errors import InputError

Tasks = Annotated[
    str | None,
    typer.Option(
        metavar="DEGREE:DELAY,...",
        help="Such as 1:100,2:30,3:20. By default they are picked from the data.",
    ),
]
NoTasks = Annotated[bool, typer.Option("--no-tasks", help="Leave out task capacities and sectors.")]
Cutoff = Annotated[
    str | None, typer.Option(metavar="HZ", help="Demodulate again with this low-pass cutoff.")
]
Taps = Annotated[
    int | None, typer.Option(metavar="N", help="Read out again at N instants a symbol.")
]
Channels = Annotated[
    str | None, typer.Option(metavar="NAME,...", help="Only these readout channels.")
]
Inputs = Annotated[
    str | None, typer.Option(metavar="LIST", help="Only these inputs, such as 0,2,5-7.")
]
Trials = Annotated[
    str | None,
    typer.Option(metavar="LIST", help="Only these trials of each input; 1- drops the first."),
]


def analyze(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Stored runs.")],
    as_json: Json = False,
    tasks: Tasks = None,
    no_tasks: NoTasks = False,
    cutoff: Cutoff = None,
    taps: Taps = None,
    channels: Channels = None,
    inputs: Inputs = None,
    trials: Trials = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a new .csv, .json or .nc file.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
) -> None:
    """Give the split, task capacities and findings of stored runs."""
    from innocap import api
    from innocap.report import export

    if out:
        export.require_new(out)
    results = api.analyze(
        runs,
        tasks=_wanted(tasks, no_tasks),
        cutoff=cutoff,
        taps=taps,
        channels=channels,
        inputs=inputs,
        trials=trials,
        scheduler=scheduler,
    )
    print(json.dumps(results.to_dict()) if as_json else results)
    if out:
        results.export(out)


def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A stored run.")],
    out: Annotated[Path, typer.Option(metavar="REPORT.html", help="The page to write.")],
    point: Annotated[
        int | None, typer.Option(metavar="N", help="The point of a sweep to show in detail.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace --out.")] = False,
    tasks: Tasks = None,
    no_tasks: NoTasks = False,
    cutoff: Cutoff = None,
    taps: Taps = None,
    channels: Channels = None,
    inputs: Inputs = None,
    trials: Trials = None,
) -> None:
    """Write a run's results, figures and methods as one HTML page."""
    from innocap import api
    from innocap.report import require_new

    require_new(out, overwrite)
    results = api.analyze(
        run,
        tasks=_wanted(tasks, no_tasks),
        cutoff=cutoff,
        taps=taps,
        channels=channels,
        inputs=inputs,
        trials=trials,
    )
    print(f"Wrote {results.write_report(out, point=point, overwrite=overwrite)}")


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


def _wanted(tasks: str | None, no_tasks: bool) -> str | bool | None:
    if tasks is not None and no_tasks:
        raise InputError("--tasks and --no-tasks contradict each other; leave one out")
    return False if no_tasks else tasks
