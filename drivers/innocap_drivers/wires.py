"""Bytes to and from a VISA resource, with every wait bounded."""

import socket
import time
from contextlib import suppress
from functools import cache
from typing import Any, Protocol

import pyvisa
from pyvisa.constants import ResourceAttribute
from pyvisa.highlevel import VisaLibraryBase, open_visa_library
from pyvisa.resources import TCPIPSocket

PIECE = 1 << 20
"""Each piece of a long transfer gets one timeout, which bounds the whole of it."""
_CLOSED = "the instrument closed the connection"


class Wire(Protocol):
    def send(self, message: bytes) -> None: ...

    def line(self) -> bytes:
        """Up to and including the next line feed, or else the next piece."""

    def fill(self, buffer: memoryview) -> None:
        """Read exactly as many bytes as `buffer` holds, whatever they are."""

    def close(self) -> None: ...


def open_wire(address: str, timeout: float, clear: bool = True) -> Wire:
    """Open an address through the installed VISA library, or else through pyvisa-py."""
    # The manager is shared by the whole process, so it is never closed here.
    resource: Any = pyvisa.ResourceManager(_library()).open_resource(
        address, open_timeout=round(timeout * 1000)
    )
    try:
        # Only pyvisa-py has sessions, and it has no working attribute for Nagle's algorithm.
        session = getattr(resource.visalib, "sessions", {}).get(resource.session)
        interface: Any = getattr(session, "interface", None)
        if isinstance(interface, socket.socket):
            return _SocketWire(resource, _prompt(interface, timeout), timeout)
        if isinstance(getattr(interface, "sock", None), socket.socket):
            interface.sock = _prompt(_ClosingSocket(fileno=interface.sock.detach()), timeout)
        return _VisaWire(resource, timeout, clear)
    except BaseException:
        with suppress(Exception):
            resource.close()
        raise


@cache
def _library() -> VisaLibraryBase:
    """Searching for a vendor's library is slow, and a reconnection must not be."""
    return open_visa_library()


def _prompt(connection: socket.socket, timeout: float) -> socket.socket:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(timeout)
    return connection


class _ClosingSocket(socket.socket):
    """Raises when the peer has closed, where pyvisa-py would spin until its timeout."""

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        if data := super().recv(size, flags):
            return data
        raise ConnectionResetError(_CLOSED)


class _SocketWire:
    """The socket under a pyvisa-py session, which itself moves 4 kB at a time and can hang."""

    def __init__(self, resource: Any, connection: socket.socket, timeout: float) -> None:
        self._resource = resource
        self._socket = connection
        self._reader = connection.makefile("rb")
        self._timeout = timeout

    def send(self, message: bytes) -> None:
        for start in range(0, len(message), PIECE):
            self._socket.sendall(memoryview(message)[start : start + PIECE])

    def line(self) -> bytes:
        line = self._reader.readline(PIECE)
        if len(line) < PIECE and not line.endswith(b"\n"):
            raise ConnectionResetError(_CLOSED)
        return line

    def fill(self, buffer: memoryview) -> None:
        deadline = time.monotonic() + self._timeout * (1 + len(buffer) / PIECE)
        while buffer:
            if time.monotonic() > deadline:
                raise TimeoutError("the reply is arriving too slowly")
            if not (count := self._reader.readinto1(buffer)):
                raise ConnectionResetError(_CLOSED)
            buffer = buffer[count:]

    def close(self) -> None:
        self._reader.close()
        self._resource.close()


class _VisaWire:
    """Any other resource, through pyvisa's public interface."""

    def __init__(self, resource: Any, timeout: float, clear: bool = True) -> None:
        self._resource = resource
        self._milliseconds = resource.timeout = timeout * 1000
        resource.read_termination = "\n"
        if clear and not isinstance(resource, TCPIPSocket):
            # Frees a parser that an earlier session left waiting for the rest of a block.
            with suppress(pyvisa.VisaIOError, NotImplementedError):
                resource.clear()

    def send(self, message: bytes) -> None:
        self._resource.timeout = self._milliseconds * (1 + len(message) // PIECE)
        self._resource.write_raw(message)
        self._resource.timeout = self._milliseconds

    def line(self) -> bytes:
        return bytes(self._resource.read_bytes(PIECE, PIECE, break_on_termchar=True))

    def fill(self, buffer: memoryview) -> None:
        self._resource.set_visa_attribute(ResourceAttribute.termchar_enabled, False)
        buffer[:] = self._resource.read_bytes(len(buffer), PIECE)
        self._resource.set_visa_attribute(ResourceAttribute.termchar_enabled, True)

    def close(self) -> None:
        self._resource.close()
