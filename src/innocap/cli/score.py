"""`innocap score`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from innocap.cli.options import Channels, Cutoff, Inputs, Json, Taps, Trials
from innocap.errors import InputError


def score(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Stored runs.")],
    task: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="narma2, narma10, narma10-tanh, channel, parity3, delay5, ...; repeatable.",
        ),
    ] = None,
    target: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your own targets: a column each, with a row a step."),
    ] = None,
    average: Annotated[
        int, typer.Option(metavar="M", min=1, help="Score the mean of M trials.")
    ] = 1,
    history: Annotated[
        int | None,
        typer.Option(metavar="N", help="Symbols in the linear baseline; 40 at most by default."),
    ] = None,
    point: Annotated[
        int | None, typer.Option(metavar="N", help="Only this point of a sweep.")
    ] = None,
    as_json: Json = False,
    cutoff: Cutoff = None,
    taps: Taps = None,
    channels: Channels = None,
    inputs: Inputs = None,
    trials: Trials = None,
) -> None:
    """Give the held-out error of stored runs on a task. --json adds the weights."""
    if bool(task) == bool(target):
        raise InputError("give either --task NAME, such as --task narma10, or --target FILE")
    from innocap.analysis import scores
    from innocap.report.terminal import scores_text

    found = scores.score(
        runs,
        task=_targets(target) if target else task,
        history=history,
        point=point,
        cutoff=cutoff,
        taps=taps,
        channels=channels,
        inputs=inputs,
        trials=trials,
    )
    assert isinstance(found, scores.ScoreList)
    means = [each.averaged(average) for each in found]
    print(json.dumps({"scores": [m.to_dict() for m in means]}) if as_json else scores_text(means))


def _targets(path: Path) -> dict[str, Any]:
    from innocap.importers.reading import read_file

    return {name: channel.values for name, channel in read_file(path).channels.items()}
