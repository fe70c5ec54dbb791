"""The live page, and the server that gives it to this computer alone."""

import socketserver
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import NoReturn
from urllib.parse import parse_qs, urlsplit

from threadpoolctl import threadpool_limits

from innocap.analysis.findings import Finding
from innocap.analysis.sweep import heading, place
from innocap.config.units import brief
from innocap.errors import InputError, option
from innocap.progress import duration
from innocap.report.page import templates
from innocap.report.tables import Estimate
from innocap.watch import charts
from innocap.watch.estimate import RunningEstimate
from innocap.watch.watcher import Watcher

LOOPBACK = "127.0.0.1"
OWN_NAMES = (LOOPBACK, "localhost", "::1")
"""Any other name that leads here is a web site's, which could then read the page."""
POLICY = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'"
PAUSE = 0.25
MOST_PAUSE = 0.5
REST_PER_SECOND_WORKED = 3
TABLE_ROWS = 100

_templates = templates("innocap.watch")
_templates.filters.update(brief=brief, duration=duration, heading=heading, place=place)
_templates.globals.update(Estimate=Estimate)


def page(watcher: Watcher, pinned: str = "") -> str:
    """The run as it stands, with the detail of the point of that number, or else of the latest."""
    with watcher.lock:
        watcher.look()
        run = watcher.run
        estimates = [each for each in watcher.estimates.values() if not each.outdated]
        asked = [each for each in estimates if str(each.point.index) == pinned]
        shown = next(reversed(asked or estimates), None)
        drawn = []
        if run and shown:
            drawn = charts.of_trials(shown, " (V)" if run.header.protocol else "")
            if shown.history:
                drawn.append(charts.closing_in(shown))
        return _templates.get_template("live.html").render(
            watcher=watcher,
            run=run,
            shown=shown,
            pinned=bool(asked),
            charts=drawn,
            sweep=run and run.points[1:] and charts.sweep(estimates, run.points),
            table=sorted(estimates[-TABLE_ROWS:], key=lambda each: each.point.index),
            findings=_findings(estimates),
        )


def _findings(estimates: list[RunningEstimate]) -> list[list[tuple[RunningEstimate, Finding]]]:
    """Those of one code together, the largest first."""
    found: dict[str, list[tuple[RunningEstimate, Finding]]] = {}
    for estimate in estimates:
        for finding in estimate.result.findings if estimate.result else ():
            found.setdefault(finding.code, []).append((estimate, finding))
    return [sorted(each, key=lambda pair: -pair[1].size) for each in found.values()]


@contextmanager
def serving(watcher: Watcher, port: int = 0) -> Iterator[str]:
    """Serve the page until the block ends, and give its URL. Port 0 is any that is free."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            if not _is_own(self.headers.get("Host", "")):
                self.send_error(HTTPStatus.FORBIDDEN)
            elif url.path == "/":
                self._send("html", page(watcher, parse_qs(url.query).get("point", [""])[0]))
            elif url.path == "/live.js":
                self._send("javascript", _templates.get_template("live.js").render())
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

        def _send(self, kind: str, text: str) -> None:
            body = text.encode(errors="replace")  # A file's name may hold bytes that are not text.
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", f"text/{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Content-Security-Policy", f"{POLICY}; img-src data:")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)

        def handle(self) -> None:
            with suppress(ConnectionError):  # The tab was closed.
                super().handle()

        def log_message(self, *_: object) -> None:
            pass

    # Not http.server's own, which waits for a name server as it starts.
    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        allow_reuse_address = sys.platform != "win32"  # There it would share a port in use.

    try:
        server = Server((LOOPBACK, port), Handler)
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port}: {error.strerror}; leave out {option('port')}"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_address[1]}/"
        finally:
            server.shutdown()


def keep_up(watcher: Watcher, tell: Callable[[str], None]) -> NoReturn:
    """Keep the estimates up to date, and tell each change of state."""
    told = None
    with threadpool_limits(1):
        while True:
            began = time.monotonic()
            worked = watcher.work()
            if watcher.state != told:
                tell(told := watcher.state)
            if watcher.may_rest or not worked:
                rest = REST_PER_SECOND_WORKED * (time.monotonic() - began)
                time.sleep(min(max(rest, PAUSE), MOST_PAUSE))


def _is_own(host: str) -> bool:
    try:
        return urlsplit(f"//{host}").hostname in OWN_NAMES
    except ValueError:
        return False
