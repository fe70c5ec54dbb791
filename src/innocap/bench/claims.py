"""Keep two innocap processes on one computer off the same instrument."""

import hashlib
import os
import re
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from innocap.errors import InstrumentError

_LAN = re.compile(r"tcpip\d*::(?P<host>\[.*\]|[^:,]+)(,(?P<port>\d+))?(::(?P<device>[^:]+))?")
_GRPC = re.compile(r"grpc://(?P<host>\[.*\]|[^:/]+)(:(?P<port>\d+))?/(?P<device>.+)")
_LOOPBACK = re.compile(r"127\.|\[::1\]")


@contextmanager
def claimed(name: str, key: str) -> Iterator[None]:
    """Hold the instrument that `key` stands for, or refuse it by its `name`.

    The lock is the operating system's, so it ends with its process however that ends.
    """
    from filelock import FileLock, Timeout

    file = _folder() / hashlib.sha256(key.encode()).hexdigest()[:32]
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(file, timeout=0, mode=0o666, thread_local=False))
        except Timeout:
            raise InstrumentError(
                f"{name} is in use by another innocap on this computer, and has been left as it "
                "is; wait for that one to end, or stop it"
            ) from None
        yield


def instrument_key(address: str) -> str:
    """The same text for each way of writing one instrument's address."""
    address = address.strip().lower()
    if lan := _LAN.match(address):
        host, device = _resolved(lan["host"]), lan["device"] or ""
        # A host is one instrument on any port, unless it is this computer or a GPIB gateway.
        if _LOOPBACK.match(host):
            return f"{host} {lan['port'] or device}"
        return f"{host} {device}" if device.startswith("gpib") else host
    if card := _GRPC.match(address):
        host = _resolved(card["host"])
        return f"{host} {card['port'] if _LOOPBACK.match(host) else ''} {card['device']}"
    return re.sub(r"^(usb|gpib)0(?=::)|::instr$", r"\1", address)


def _resolved(host: str) -> str:
    with suppress(OSError, UnicodeError):
        return socket.gethostbyname(host)
    return host


def _folder() -> Path:
    """One that every user of this computer shares, where there is one."""
    shared = os.environ.get("PUBLIC", "") if sys.platform == "win32" else "/tmp"
    folder = Path(shared if os.access(shared, os.W_OK) else tempfile.gettempdir(), ".innocap-locks")
    with suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o777)
    return folder
