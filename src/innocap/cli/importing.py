"""`innocap import`."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


def import_files(
    context: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="Tables, arrays, SPICE results or scopes' own files."
        ),
    ],
    out: Annotated[Path, _option("RUN.zarr", "The new run.")],
    readout: Annotated[
        list[str], _option("NAME[,NAME]", "The responses; also a pattern, or NAME[INDEX].")
    ],
    input: Annotated[
        str | None, _option("NAME", "The drive: checked to repeat, and used for tasks.")
    ] = None,
    reference: Annotated[str | None, _option("NAME", "Align the trials on this channel.")] = None,
    period: Annotated[int | None, _option("SAMPLES", "Each period is a trial.")] = None,
    skip_periods: Annotated[int | None, _option("N", "Leave out the first periods.")] = None,
    rate: Annotated[str | None, _option("HZ", "The sample rate, if no file gives one.")] = None,
    start: Annotated[int | None, _option("SAMPLE", "The first sample to use, from 0.")] = None,
    stop: Annotated[int | None, _option("SAMPLE", "Use samples before this one only.")] = None,
    axes: Annotated[
        str | None, _option("AXIS,...", "What an array's axes are: sample, channel, trial, input.")
    ] = None,
    repeats: Annotated[int | None, _option("N", "A new input begins every N trials.")] = None,
    symbol_time: Annotated[
        str | None, _option("SECONDS", "Read each symbol, not each sample.")
    ] = None,
    mask: Annotated[
        str | None, _option("N|V,V...", "The drive's mask: its count of nodes, or their values.")
    ] = None,
    taps: Annotated[int | None, _option("N", "Instants read in each symbol.")] = None,
    carrier: Annotated[str | None, _option("HZ", "Demodulate to I and Q.")] = None,
    cutoff: Annotated[str | None, _option("HZ", "Of the I/Q filter; carrier / 4.")] = None,
    trim: Annotated[
        bool,
        typer.Option(
            "--trim", help="Cut trials to the shortest, and leave out steps that any lacks."
        ),
    ] = False,
) -> None:
    """Turn recordings from other programs into a run.

    Trials are the files (in natural order), the segments or periods of a record, or an axis
    of an array.
    """
    from innocap.importers import import_recordings

    context.params["readout"] = ",".join(readout)
    imported = import_recordings(**context.params)
    # Names come from users' files, and a control character in one could steer the terminal.
    print("".join(c if c.isprintable() or c == "\n" else "?" for c in str(imported)))
