"""The command line: parse, call, print. Commands import what they need when they are called."""

import atexit
import gc
import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from innocap import errors, streams
from innocap.cli import (
    analyze,
    audio,
    check,
    compare,
    importing,
    init,
    pack,
    run,
    score,
    simulate,
    tune,
    verify,
    watch,
)

WINDOWS = sys.platform == "win32"

app = typer.Typer(
    help="Measure how a circuit's readout splits into input (C_ip) and innovation (C_i) capacity.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"innocap {version('innocap')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    errors.on_command_line = True
    context.call_on_close(lambda: setattr(errors, "on_command_line", False))


# Commands, in the order that --help lists them.
app.command()(run.demo)
app.command()(init.init)
app.command()(audio.devices)
app.command()(audio.calibrate)
app.command()(check.check)
app.command()(tune.tune)
app.command()(run.run)
app.command()(watch.watch)
app.command("import")(importing.import_files)
app.command()(analyze.analyze)
app.command()(score.score)
app.command()(compare.compare)
app.command()(analyze.report)
app.command()(verify.verify)
app.command()(pack.pack)
app.command()(simulate.simulate)
app.command()(analyze.paper)


def main() -> None:
    # A sixth of a short command's time would go on seeking garbage among the libraries' objects.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a letter of a user's path.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with streams.unbreakable():
            # On Windows, typer would expand wildcards in every argument, patterns and names too.
            app(_arguments(), prog_name="innocap", windows_expand_args=False)
    except (errors.InnocapError, OSError) as error:
        sys.exit(f"error: {error}")


def _arguments() -> list[str]:
    """As typed, with ~ for the home folder, which the shells of Windows leave to the program."""
    return [
        str(Path(word).expanduser()) if word.startswith(("~/", "~\\")) and WINDOWS else word
        for word in sys.argv[1:]
    ]
