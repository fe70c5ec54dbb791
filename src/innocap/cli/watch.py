"""`innocap watch`."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

NICENESS = 5
"""Where the two compete for a core, the run gets three quarters of it."""


def watch(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run, which need not have begun.")],
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="By default, any that is free.")
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the URL.")] = False,
) -> None:
    """Show a run in the browser while it is taken, until Ctrl-C."""
    import webbrowser

    from innocap.watch.server import keep_up, serving
    from innocap.watch.watcher import Watcher

    watcher = Watcher(run.resolve())
    with suppress(KeyboardInterrupt), serving(watcher, port) as url:
        print(f"Watching {run} at {url} (Ctrl-C ends this, and not the run)", flush=True)
        if not no_browser and _has_desktop():
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        if sys.platform == "linux":  # Of this thread alone, so not of the page or the browser.
            os.nice(NICENESS)
        keep_up(watcher, lambda state: print(f"{run}: {state}", flush=True))


def _has_desktop() -> bool:
    """Without one, a browser of the text kind would take over the terminal."""
    return sys.platform in ("win32", "darwin") or bool(
        {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}
    )
