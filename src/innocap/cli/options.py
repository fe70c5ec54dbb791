"""Arguments that several commands take."""

from typing import Annotated

import typer

from innocap.errors import InputError

BenchName = Annotated[str, typer.Argument(metavar="BENCH", help="A bench file or a shipped name.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key of either file; repeatable."),
]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace --out.")]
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
Scores = Annotated[
    list[str] | None,
    typer.Option("--score", metavar="TASK", help="Score a task such as narma10; repeatable."),
]


def wanted_tasks(tasks: str | None, no_tasks: bool) -> str | bool | None:
    """The two options as the one keyword `tasks`."""
    if tasks is not None and no_tasks:
        raise InputError("--tasks and --no-tasks contradict each other; leave one out")
    return False if no_tasks else tasks
