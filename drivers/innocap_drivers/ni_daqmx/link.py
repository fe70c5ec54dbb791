"""The way to a card, on this computer or behind NI's gRPC server, and what its errors mean."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc
import nidaqmx
import numpy as np
from google.protobuf.wrappers_pb2 import UInt64Value
from nidaqmx.error_codes import DAQmxErrors as Code
from nidaqmx.errors import DaqError, DaqNotFoundError, DaqNotSupportedError, Error, RpcError
from nidaqmx.stream_writers import AnalogMultiChannelWriter
from nidaqmx.system import System
from numpy.typing import NDArray

from innocap.errors import InputError, InstrumentError, InstrumentFault

transcript = logging.getLogger("innocap.transcript")

_ADDRESS = re.compile(
    r"(grpc://(?P<host>[\w.-]+|\[[\da-f:]+\])(:(?P<port>\d{1,5}))?/)?(?P<device>[\w-]+)", re.I
)
_NI_PORT = 31763
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # An instrument is reached directly, whatever web proxy the environment names.
    ("grpc.enable_http_proxy", 0),
]

# The host fell behind or a clock edge went missing: the next playback may well succeed.
_PASSING = {
    Code.SAMPLES_NO_LONGER_AVAILABLE,
    Code.SAMPLES_NOT_YET_AVAILABLE,
    Code.INPUT_FIFO_OVERFLOW_2,
    Code.INPUT_FIFO_OVERFLOW,
    Code.OUTPUT_FIFO_UNDERFLOW_2,
    Code.OUTPUT_FIFO_UNDERFLOW,
    Code.DAC_UNDERFLOW,
    Code.WAIT_UNTIL_DONE_DOES_NOT_INDICATE_DONE,
}
_LOST = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
_REMEDIES = {Code.PAL_RESOURCE_RESERVED: "close the program or NI MAX test panel that is using it"}


class _Deadline(grpc.UnaryUnaryClientInterceptor):
    """`nidaqmx` sets no deadline, so a server that fell silent would hold the run for ever."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._reached = False

    def intercept_unary_unary(
        self, continuation: Any, client_call_details: Any, request: Any
    ) -> Any:
        own = getattr(request, "timeout", 0) + getattr(request, "time_to_wait", 0)
        # A wrong address fails at once; a server that has answered gets time to come back.
        patience = {"timeout": self._timeout + own, "wait_for_ready": self._reached}
        call = continuation(client_call_details._replace(**patience), request)
        self._reached |= call.exception() is None
        return call


class _Withheld(np.ndarray[Any, Any]):
    """An array in which `nidaqmx`'s gRPC client finds no values to copy."""

    flat: Any = ()


class _Packer(grpc.UnaryUnaryClientInterceptor):
    """Puts `volts` into a write as bytes. `nidaqmx` takes 50 times as long, value by value."""

    volts: NDArray[np.float64] | None = None

    def intercept_unary_unary(
        self, continuation: Any, client_call_details: Any, request: Any
    ) -> Any:
        volts, field = self.volts, request.DESCRIPTOR.fields_by_name.get("write_array")
        if field and volts is not None and not request.write_array:
            # A packed field is its key and its length, each a varint, and then the values.
            key, length = (_varint(n) for n in (field.number << 3 | 2, volts.nbytes))
            request.MergeFromString(b"".join([key, length, volts.astype("<f8", copy=False).data]))
        return continuation(client_call_details, request)


def _varint(number: int) -> bytes:
    return UInt64Value(value=number).SerializeToString()[1:]


class CardLink:
    def __init__(self, address: str, timeout: float) -> None:
        match = _ADDRESS.fullmatch(address.strip())
        if not match:
            raise InputError(
                f"generator.address = {address!r} is not an NI-DAQmx address; write the device's "
                'name in NI MAX, such as "Dev1", or "grpc://HOST:PORT/Dev1"'
            )
        self.address, self.device = address, match["device"]
        self._channel, self._options, self._packer = None, None, _Packer()
        if match["host"]:
            target = f"{match['host']}:{match['port'] or _NI_PORT}"
            direct = grpc.insecure_channel(target, _CHANNEL_OPTIONS)
            self._channel = grpc.intercept_channel(direct, self._packer, _Deadline(timeout))
            self._options = nidaqmx.GrpcSessionOptions(self._channel, "")

    def close(self) -> None:
        if self._channel:
            self._channel.close()

    def system(self) -> Any:
        return System.remote(self._options) if self._options else System.local()

    def task(self, role: str) -> Any:
        """An empty task. Its name is fixed, so that one left on a server can be found again."""
        return nidaqmx.Task(f"innocap-{self.device.lower()}-{role}", grpc_options=self._options)

    def write(self, task: Any, volts: NDArray[np.float64], timeout: float) -> None:
        """Fill an output task's buffer with (outputs, samples)."""
        self._packer.volts = volts
        try:
            given = volts.view(_Withheld) if self._channel else volts
            AnalogMultiChannelWriter(task.out_stream).write_many_sample(given, timeout)
        finally:
            self._packer.volts = None

    def discard(self, role: str) -> None:
        """Clear the task that a dropped connection or a killed run left on the server."""
        if self._options:
            self.task(role).close()

    @contextmanager
    def doing(self, action: str) -> Iterator[None]:
        """Write an action in the transcript, and turn its failure into one of our errors."""
        transcript.debug("%s: %s", self.address, action)
        try:
            yield
        except Error as error:
            cause = " ".join(str(error).split())
            transcript.debug("%s: failed: %s", self.address, cause)
            kind, remedy = _diagnose(error)
            message = f"{self.address} could not {action} ({cause})"
            raise kind(f"{message}; {remedy}" if remedy else message) from error


def _diagnose(error: Exception) -> tuple[type[InstrumentError], str]:
    if isinstance(error, DaqNotFoundError | DaqNotSupportedError):
        return InstrumentError, "install NI-DAQmx, or give a grpc://HOST:PORT/DEVICE address"
    if isinstance(error, RpcError) and error.rpc_code in _LOST:
        return InstrumentFault, "check generator.address, and that NI's gRPC device server runs"
    if isinstance(error, DaqError) and error.error_type in _PASSING:
        return InstrumentFault, "if this recurs, lower generator.rate or close other programs"
    return InstrumentError, _REMEDIES.get(getattr(error, "error_type", None), "")
