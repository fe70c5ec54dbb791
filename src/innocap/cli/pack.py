"""`innocap pack`."""

from pathlib import Path
from typing import Annotated

import typer


def pack(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A stored run.")],
    out: Annotated[Path, typer.Option(metavar="RUN.zip", help="The new file.")],
    no_raw: Annotated[
        bool, typer.Option("--no-raw", help="Leave out the raw codes, which are most of the size.")
    ] = False,
) -> None:
    """Make one file of a run, which every reading command takes."""
    from innocap import store

    stored = store.open_run(run)
    size = store.pack(stored, out, raw=not no_raw).stat().st_size
    trials = f"{stored.committed:,} of {stored.header.planned:,} planned trials"
    print(f"Wrote {out} ({size / 1e6:,.2f} MB): {trials}{', without raw codes' * no_raw}")
