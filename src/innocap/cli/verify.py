"""`innocap verify`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from innocap.cli.options import Json
from innocap.errors import StoreError


def verify(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A stored run.")],
    as_json: Json = False,
) -> None:
    """Check every stored trial against its checksum."""
    from innocap import store

    stored, damage = store.verify(run)
    planned, committed = stored.header.planned, stored.committed
    if as_json:
        damaged = [asdict(found) for found in damage]
        typer.echo(json.dumps({"planned": planned, "committed": committed, "damaged": damaged}))
    else:
        state = f"{len(damage)} damaged:" if damage else "nothing is damaged"
        typer.echo(f"{committed} of {planned} planned trials are committed; {state}")
        for found in damage:
            typer.echo(f"  {found.message}")
    if damage:
        if stored.path.is_file():
            remedy = "pack the run again"
        elif stored.header.protocol is None:
            remedy = "import the recordings again"
        else:
            remedy = "repeat its `innocap run` command with --resume, which takes lost trials again"
        raise StoreError(f"{run} is damaged; restore it from a backup, or {remedy}")
