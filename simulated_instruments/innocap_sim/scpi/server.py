"""Serves an emulator on loopback, over a raw socket or VXI-11, with the faults of a network."""

import socket
import socketserver
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from innocap_sim.scpi.instrument import Instrument
from innocap_sim.scpi.syntax import block_span

_HOST = "127.0.0.1"
_LONGEST_MESSAGE = 1 << 28
_SLOW = 0.25
"""Seconds that a slow reply takes, at most."""


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, instrument: Instrument, session: type["_Session"]) -> None:
        super().__init__((_HOST, 0), session)
        self.instrument = instrument
        self.clients: set[socket.socket] = set()


@contextmanager
def listening(instrument: Instrument, *, vxi11: bool = False) -> Iterator[str]:
    """Serve an instrument on a free port, and give its VISA address."""
    with _Server(instrument, _Vxi11Session if vxi11 else _SocketSession) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        port = server.server_address[1]
        try:
            yield f"TCPIP::{_HOST},{port}::INSTR" if vxi11 else f"TCPIP::{_HOST}::{port}::SOCKET"
        finally:
            server.shutdown()
            for client in list(server.clients):
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)


class _Session(socketserver.StreamRequestHandler):
    """One client's connection."""

    server: _Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.instrument = self.server.instrument
        self.server.clients.add(self.request)
        if not self.instrument.KEEPS_REPLIES:
            self.instrument.unread = b""
        with suppress(OSError):
            while True:
                self.exchange()
        self.server.clients.discard(self.request)

    def exchange(self) -> None:
        raise NotImplementedError

    def take(self, count: int) -> bytes:
        if count > _LONGEST_MESSAGE or len(data := self.rfile.read(count)) < count:
            raise ConnectionAbortedError
        return data

    def answer(self, message: bytes) -> bytes:
        """What goes back for a message: its reply and a line feed, unless a fault strikes."""
        instrument = self.instrument
        instrument.finish()
        try:
            reply = instrument.handle(message)
        except ConnectionError:
            raise
        except Exception as error:
            # Such as a circuit that left its well. No real instrument has words for that.
            instrument.world.failure = error
            instrument.report(-300, f"Simulation failed; {error}")
            raise ConnectionAbortedError from error
        if not reply:
            return b""
        instrument.finish()
        reply, instrument.unread = b"".join([instrument.unread, reply, b"\n"]), b""
        if b"#" not in reply[:16]:
            return reply
        if instrument.strikes("slow_reply"):
            time.sleep(min(_SLOW, instrument.world.table.bench.timeout / 4))
        if instrument.strikes("late_reply"):
            # It arrives when the client has given up, as the answer to its next question.
            reply, instrument.unread = b"", reply
        if instrument.strikes("dropped_connection"):
            self.cut_short(reply)
            raise ConnectionAbortedError
        return reply

    def cut_short(self, reply: bytes) -> None:
        """Send what gets through of a reply before the connection drops."""


class _SocketSession(_Session):
    def exchange(self) -> None:
        message = self.rfile.readline(_LONGEST_MESSAGE)
        if (span := block_span(message)) and span[2] >= len(message):
            message += self.take(span[2] - len(message)) + self.rfile.readline(_LONGEST_MESSAGE)
        if not message.endswith(b"\n"):
            raise ConnectionAbortedError
        if reply := self.answer(message):
            self.request.sendall(reply)

    def cut_short(self, reply: bytes) -> None:
        self.request.sendall(reply[: len(reply) // 2])


class _Vxi11Session(_Session):
    """The core channel of VXI-11: ONC RPC calls, in records of big-endian words."""

    _CREATE_LINK, _WRITE, _READ, _CLEAR = 10, 11, 12, 15
    _END_FLAG, _TERMINATOR_FLAG = 8, 128
    _COUNT_REACHED, _TERMINATOR_SEEN, _END_SEEN = 1, 2, 4
    _TIMEOUT = 15
    _LAST_FRAGMENT = 1 << 31
    _LARGEST_WRITE = 1 << 20

    def setup(self) -> None:
        super().setup()
        self._incoming = bytearray()
        self._outgoing = bytearray()

    def exchange(self) -> None:
        call, mark = b"", 0
        while mark < self._LAST_FRAGMENT:
            (mark,) = struct.unpack(">I", self.take(4))
            call += self.take(mark % self._LAST_FRAGMENT)
        try:
            # Clients send no credentials, so the arguments start at the eleventh word.
            serial, procedure = struct.unpack_from(">I16xI", call)
            body = _words(serial, 1, 0, 0, 0, 0) + self._carry_out(procedure, call[40:])
        except struct.error:
            raise ConnectionAbortedError from None
        self.request.sendall(_words(self._LAST_FRAGMENT + len(body)) + body)

    def _carry_out(self, procedure: int, arguments: bytes) -> bytes:
        if procedure == self._CREATE_LINK:
            return _words(0, 1, 0, self._LARGEST_WRITE)
        if procedure == self._WRITE:
            milliseconds, flags, size = struct.unpack_from(">4xI4xII", arguments)
            if not self.instrument.finish(milliseconds / 1000):
                return _words(self._TIMEOUT, 0)
            self._incoming += arguments[20 : 20 + size]
            if flags & self._END_FLAG:
                message, self._incoming = bytes(self._incoming), bytearray()
                self._outgoing = bytearray(self.answer(message))
            return _words(0, size)
        if procedure == self._READ:
            return self._read(*struct.unpack_from(">4xII4xIi", arguments))
        if procedure == self._CLEAR:
            self._incoming.clear()
            self._outgoing.clear()
        return _words(0)

    def _read(self, size: int, milliseconds: int, flags: int, terminator: int) -> bytes:
        if not self._outgoing:
            time.sleep(min(milliseconds / 1000, 60))
            return _words(self._TIMEOUT, 0, 0)
        reason = 0
        if flags & self._TERMINATOR_FLAG and (at := self._outgoing.find(terminator, 0, size)) >= 0:
            size, reason = at + 1, self._TERMINATOR_SEEN
        data = bytes(self._outgoing[:size])
        del self._outgoing[:size]
        reason |= 0 if self._outgoing else self._END_SEEN
        padding = bytes(-len(data) % 4)
        return _words(0, reason or self._COUNT_REACHED, len(data)) + data + padding


def _words(*values: int) -> bytes:
    return struct.pack(f">{len(values)}I", *values)
