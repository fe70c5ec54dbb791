"""`innocap run` and `innocap demo`."""

from pathlib import Path
from typing import Annotated

import typer

from innocap.cli.options import Overrides
from innocap.errors import InputError


def run(
    protocol: Annotated[str, typer.Argument(help="A protocol file or a shipped name.")],
    bench: Annotated[str, typer.Option(help="A bench file or a shipped name.")],
    out: Annotated[Path | None, typer.Option(metavar="RUN.zarr", help="A new folder.")] = None,
    overrides: Overrides = None,
    resume: Annotated[
        bool,
        typer.Option(
            "--resume", help="Continue the run in --out, or give it more inputs, time or precision."
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and size the run, with no output on.")
    ] = False,
) -> None:
    """Measure a protocol on a bench, and store the trials."""
    from innocap import api, config

    changes = config.parse_overrides(overrides or [])
    if dry_run:
        from innocap.acquisition.measurement import rehearse

        print(rehearse(*api.load(protocol, bench, changes), out, resume))
    elif out is None:
        raise InputError("say where to store the run, with --out RUN.zarr")
    else:
        try:
            results = api.run(protocol, bench, out=out, overrides=changes, resume=resume)
        except KeyboardInterrupt:
            typer.echo("Stopped, with no output left on by this run; --resume continues.", err=True)
            raise
        print(results)


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the run and its report.")] = Path(
        "innocap-demo"
    ),
) -> None:
    """Sweep a simulated RLC circuit, and compare it with theory."""
    from innocap import api

    page = out / "report.html"
    if page.exists():
        raise InputError(f"{out} already holds a run and its report; choose another with --out")
    results = api.run("rlc-temperature", "sim-rlc", out=out / "run.zarr")
    print(results)
    results.write_report(page)
    print(f"\nThe trials are in {out / 'run.zarr'}. Open {page} for the figures.")
