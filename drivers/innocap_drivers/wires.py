"""Bytes to and from a VISA resource, with every wait bounded."""

import math
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, Protocol

import pyvisa
from pyvisa.constants import ResourceAttribute, StatusCode
from pyvisa.highlevel import VisaLibraryBase, open_visa_library
from pyvisa.resources import SerialInstrument, TCPIPSocket

PIECE = 1 << 20
"""Each piece of a long transfer gets one timeout, which bounds the whole of it."""
_VISA_READ = 1 << 16
"""pyvisa-py's timeout over VXI-11 runs out early if one read takes many round trips."""
_CLOSED = "the instrument closed the connection"


class Wire(Protocol):
    def allow(self, seconds: float) -> None:
        """Set the timeout."""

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
        # pyvisa-py has no working attribute for Nagle's algorithm.
        interface = _interface(resource)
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


def _interface(resource: Any) -> Any:
    """What pyvisa-py talks through; None under a vendor's library."""
    session = getattr(resource.visalib, "sessions", {}).get(resource.session)
    return getattr(session, "interface", None)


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


def _within(seconds: float) -> Iterator[None]:
    """Go round until the time is up, so that a reply that trickles in cannot last for ever."""
    deadline = time.monotonic() + seconds
    while time.monotonic() <= deadline:
        yield
    raise TimeoutError


class _SocketWire:
    """The socket under a pyvisa-py session, which itself moves 4 kB at a time and can hang."""

    def __init__(self, resource: Any, connection: socket.socket, timeout: float) -> None:
        self._resource = resource
        self._socket = connection
        self._reader = connection.makefile("rb")
        self._timeout = timeout

    def allow(self, seconds: float) -> None:
        self._timeout = seconds
        self._socket.settimeout(seconds)

    def send(self, message: bytes) -> None:
        for start in range(0, len(message), PIECE):
            self._socket.sendall(memoryview(message)[start : start + PIECE])

    def line(self) -> bytes:
        line = b""
        for _ in _within(self._timeout):
            if not (arrived := self._reader.peek()):
                raise ConnectionResetError(_CLOSED)
            line += self._reader.readline(len(arrived))
            if line.endswith(b"\n") or len(line) >= PIECE:
                break
        return line

    def fill(self, buffer: memoryview) -> None:
        for _ in _within(self._timeout * (1 + len(buffer) / PIECE)):
            if not (count := self._reader.readinto1(buffer)):
                raise ConnectionResetError(_CLOSED)
            if not (buffer := buffer[count:]):
                break

    def close(self) -> None:
        self._reader.close()
        self._resource.close()


class _VisaWire:
    """Any other resource, through pyvisa's public interface.

    Where replies are whole messages it reads ahead, as some USB scopes fail if a block's header,
    data and line feed are asked for one by one.
    """

    def __init__(self, resource: Any, timeout: float, clear: bool = True) -> None:
        self._resource = resource
        self._is_stream = isinstance(resource, TCPIPSocket | SerialInstrument)
        self._ahead = b""
        self.allow(timeout)
        resource.read_termination = "\n"
        if clear and not isinstance(resource, TCPIPSocket):
            # Frees a parser that an earlier session left waiting for the rest of a block.
            with suppress(pyvisa.VisaIOError, NotImplementedError):
                resource.clear()

    def allow(self, seconds: float) -> None:
        self._timeout = seconds
        self._resource.timeout = seconds * 1000
        # pyvisa-py gives its timeout to USB reads alone, and a busy instrument holds writes up.
        if device := getattr(_interface(self._resource), "usb_dev", None):
            device.default_timeout = math.ceil(seconds * 1000)

    def send(self, message: bytes) -> None:
        seconds = self._timeout
        self.allow(seconds * (1 + len(message) // PIECE))
        self._resource.write_raw(message)
        self.allow(seconds)

    def line(self) -> bytes:
        for _ in _within(self._timeout):
            if b"\n" in self._ahead or len(self._ahead) >= PIECE:
                break
            data = self._read(_VISA_READ, to_line_feed=True)
            self._ahead += data
            if len(data) < _VISA_READ and not self._is_stream:
                break  # The message has ended, with or without a line feed.
        line, end, self._ahead = self._ahead.partition(b"\n")
        return line + end

    def fill(self, buffer: memoryview) -> None:
        for _ in _within(self._timeout * (1 + len(buffer) / PIECE)):
            if not self._ahead:
                count = min(len(buffer), _VISA_READ) if self._is_stream else _VISA_READ
                self._ahead = self._read(count, to_line_feed=False)
            data, self._ahead = self._ahead[: len(buffer)], self._ahead[len(buffer) :]
            buffer[: len(data)] = data
            if not (buffer := buffer[len(data) :]):
                break

    def close(self) -> None:
        self._resource.close()

    def _read(self, count: int, *, to_line_feed: bool) -> bytes:
        resource = self._resource
        resource.set_visa_attribute(ResourceAttribute.termchar_enabled, to_line_feed)
        with resource.ignore_warning(
            StatusCode.success_max_count_read, StatusCode.success_device_not_present
        ):
            data, _ = resource.visalib.read(resource.session, count)
        if not data:  # Past the end of a message, HiSLIP gives nothing, at once and for ever.
            raise EOFError("the reply ended early")
        return bytes(data)
