"""SCPI over any VISA resource: lines, blocks, and recovery from a broken exchange."""

import logging
import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyvisa import rname

from innocap.errors import InstrumentError, InstrumentFault
from innocap_drivers.wires import Wire, open_wire

_TRANSCRIPT = logging.getLogger("innocap.transcript")
_IDENTITY = re.compile(rb"[A-Za-z][ -~]*(,[ -~]*){3}")
_RECONNECT_PAUSES = (0.0, 0.2, 0.8)
_UPLOAD_SECONDS, _UPLOAD_SPEED = 1.0, 250e3
"""Allowed for taking an upload in. A Siglent needs 0.5 s, and 1 s more for each 311 kB."""


class Link:
    """A connection to one instrument, named for its table in the bench file.

    An exchange that does not finish, for any reason, drops the connection. The next one
    reconnects, and discards whatever arrives ahead of a fresh reply to `*IDN?`.
    """

    def __init__(self, name: str, address: str, timeout: float, *, clear: bool = True) -> None:
        """With `clear`, each connection first ends whatever the instrument was in the middle of."""
        self._clear = clear
        self.name = name
        self.address = address
        self.timeout = timeout
        self.identity = ""
        self.advice = ""
        """What to add to the error if the instrument cannot be reached again."""
        self._digesting = 0.0
        """Seconds for which an upload may delay the next reply, beyond the timeout."""
        self._wire: Wire | None = None
        self._connect()

    def write(self, command: str) -> None:
        with self._exchange(command) as wire:
            wire.send(f"{command}\n".encode())

    def upload(self, command: str, data: bytes) -> None:
        """Send `command` and then `data`, as one message. The next reply may then take longer."""
        with self._exchange(f"{command}<{len(data)} bytes>") as wire:
            wire.send(b"".join([command.encode(), data, b"\n"]))
        self._digesting = _UPLOAD_SECONDS + len(data) / _UPLOAD_SPEED

    def query(self, command: str) -> str:
        with self._exchange(command) as wire:
            wire.send(f"{command}\n".encode())
            # Some blocks end in one line feed or two, by firmware.
            line = wire.line().strip() or wire.line().strip()
        self._digesting = 0.0
        reply = line.decode("ascii", "replace")
        _TRANSCRIPT.debug("%s < %.1000s", self.name, reply)
        return reply

    def numbers(self, command: str, count: int, *, tries: int = 1) -> list[float]:
        """A reply of `count` finite numbers with commas between."""
        for _ in range(tries):
            reply = self.query(command)
            with suppress(ValueError):
                values = [float(text) for text in reply.split(",")]
                if len(values) == count and all(map(math.isfinite, values)):
                    return values
        raise self.fault(f"answered {command} with {reply[:80]!r}")

    def number(self, command: str) -> float:
        return self.numbers(command, 1)[0]

    def block(self, command: str, into: memoryview, *, trailer: int = 1) -> int:
        """Read an IEEE 488.2 block to the start of `into`, and give its length in bytes.

        `trailer` is the number of line feeds that this family sends after it.
        """
        with self._exchange(command) as wire:
            wire.send(f"{command}\n".encode())
            if not any(_take(wire, 1) == b"#" for _ in range(64)):
                raise ValueError("the reply is not a block")
            size = int(_take(wire, int(_take(wire, 1))))
            if not 0 < size <= into.nbytes:
                raise ValueError(f"the block holds {size:,} bytes, where {into.nbytes:,} were due")
            wire.fill(into.cast("B")[:size])
            if _take(wire, trailer) != b"\n" * trailer:
                raise ValueError("the block does not end where its header says")
        _TRANSCRIPT.debug("%s < <%d bytes>", self.name, size)
        return size

    def fault(self, what: str) -> InstrumentFault:
        """The error for a reply that cannot be right. Replies may be out of step, so start over."""
        self.close()
        _TRANSCRIPT.debug("%s ! %s", self.name, what)
        return InstrumentFault(f"the {self.name} at {self.address} {what}")

    def close(self) -> None:
        wire, self._wire, self._digesting = self._wire, None, 0.0
        if wire:
            with suppress(Exception):
                wire.close()

    @contextmanager
    def _exchange(self, command: str) -> Iterator[Wire]:
        wire = self._wire or self._reconnect()
        _TRANSCRIPT.debug("%s > %s", self.name, command)
        try:
            wire.allow(self.timeout + self._digesting)
            yield wire
        except Exception as error:  # VISA backends share no base class for their errors.
            raise self.fault(f"failed on {command} ({self._reason(error)})") from error
        except BaseException:
            self.close()
            raise

    def _reconnect(self) -> Wire:
        began = time.monotonic()
        for pause in _RECONNECT_PAUSES:
            time.sleep(pause)
            try:
                return self._connect()
            except InstrumentError as error:
                failure = error
            if time.monotonic() > began + self.timeout:
                break
        raise failure

    def _connect(self) -> Wire:
        try:
            self._wire = wire = open_wire(self.address, self.timeout, self._clear)
            self._identify(wire)
        except Exception as error:
            self.close()
            raise InstrumentError(self._unreachable(error)) from error
        except BaseException:
            self.close()
            raise
        return wire

    def _identify(self, wire: Wire) -> None:
        _TRANSCRIPT.debug("%s > *IDN?", self.name)
        wire.send(b"*IDN?\n")
        deadline = time.monotonic() + self.timeout
        while not _IDENTITY.fullmatch(line := wire.line().strip()):
            if time.monotonic() > deadline:
                raise ValueError("what it sends is no answer to *IDN?")
        identity = ",".join(field.strip() for field in line.decode().split(","))
        _TRANSCRIPT.debug("%s < %s", self.name, identity)
        if self.identity and identity != self.identity:
            raise ValueError(f"{identity} answers in place of {self.identity}")
        self.identity = identity

    def _reason(self, error: Exception) -> str:
        if isinstance(error, TimeoutError) or "VI_ERROR_TMO" in str(error):
            return f"no answer within the bench's timeout of {self.timeout:g} s"
        return str(error) or type(error).__name__

    def _unreachable(self, error: Exception) -> str:
        key = f"{self.name}.address"
        try:
            rname.parse_resource_name(self.address)
        except ValueError:
            return (
                f"{key} = {self.address!r} is not a VISA resource; write it as "
                "TCPIP::192.168.1.20::INSTR or TCPIP::192.168.1.20::5025::SOCKET"
            )
        advice = self.advice or (
            f"Check that it is on and connected, that no other program holds it, and {key}"
        )
        if "PyUSB" in str(error):
            return (
                f"{key} is on USB, which needs a vendor's VISA library or an extra; "
                'run pip install "innocap[usb]"'
            )
        return f"cannot reach the {self.name} at {self.address}: {self._reason(error)}. {advice}"


def _take(wire: Wire, count: int) -> bytes:
    buffer = bytearray(count)
    if count:
        wire.fill(memoryview(buffer))
    return bytes(buffer)
