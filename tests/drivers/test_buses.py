"""USB, HiSLIP and VXI-11 under the real pyvisa-py, with the emulators or scripts behind them."""

import errno
import socket
import socketserver
import struct
import threading
import time
from array import array
from contextlib import closing, contextmanager, suppress
from types import SimpleNamespace

import pytest
import usb.backend.libusb1
import usb.core
from pyvisa_py.sessions import Session

from innocap.bench import connect, served
from innocap.errors import InstrumentError, InstrumentFault
from innocap_drivers import wires
from innocap_drivers.transport import Link
from innocap_sim.scpi import server
from tests.drivers.scpi_bench import assert_stairs, bench_of, request_of, stairs

PACKET = 512
IDENTITY = b"Maker,Model,7,1.0\n"


class Descriptor(SimpleNamespace):
    def __getattr__(self, name):
        return 0


class Usbtmc:
    """An emulator behind USB's test and measurement class."""

    def __init__(self, instrument):
        self.instrument, self.incoming, self.reply, self.asked = instrument, b"", b"", []
        self.write_timeout = 0

    def write(self, data):
        kind, tag, size, last = struct.unpack_from("<BBxxIB", data)
        if kind == 2:
            self.asked.append((tag, size))
            return
        self.incoming += data[12 : 12 + size]
        if last:
            reply, self.incoming = self.instrument.handle(self.incoming), b""
            self.reply = reply and reply + b"\n"

    def read(self):
        tag, size = self.asked[-1]
        # Some scopes fail when a reply is asked for a few bytes at a time.
        if not self.reply or size < min(len(self.reply), PACKET):
            raise usb.core.USBTimeoutError("timed out", errno=errno.ETIMEDOUT)
        data, self.reply = self.reply[:size], self.reply[size:]
        header = struct.pack("<BBBxIBxxx", 2, tag, 255 - tag, len(data), not self.reply)
        return header + data + bytes(-len(data) % 4 or 4)


class Bus(usb.backend.IBackend):
    """Stands in for libusb, so that no real device is looked for."""

    def __init__(self, *instruments):
        self.devices = [Usbtmc(instrument) for instrument in instruments]

    def enumerate_devices(self):
        return self.devices

    def get_device_descriptor(self, device):
        product = 1 + self.devices.index(device)
        return Descriptor(idVendor=1, idProduct=product, iSerialNumber=1, bNumConfigurations=1)

    def get_configuration_descriptor(self, device, number):
        return Descriptor(bNumInterfaces=1, bConfigurationValue=1)

    def get_interface_descriptor(self, device, number, alternative, configuration):
        if alternative:
            raise IndexError
        return Descriptor(bInterfaceClass=0xFE, bInterfaceSubClass=3, bNumEndpoints=2)

    def get_endpoint_descriptor(self, device, number, *_):
        return Descriptor(bEndpointAddress=(1, 0x81)[number], bmAttributes=2, wMaxPacketSize=PACKET)

    def open_device(self, device):
        return device

    def get_configuration(self, device):
        return 1

    def ctrl_transfer(self, device, kind, request, value, index, data, timeout):
        """Every string is "A", in a language of the same bytes; there are no capabilities."""
        reply = b"\x04\x03A\x00" if request == 6 else b"\x01".ljust(len(data), b"\0")
        data[: len(reply)] = array("B", reply)
        return len(reply)

    def bulk_write(self, device, endpoint, interface, data, timeout):
        device.write_timeout = timeout
        device.write(data.tobytes())
        return len(data)

    def bulk_read(self, device, endpoint, interface, buffer, timeout):
        data = device.read()
        buffer[: len(data)] = array("B", data)
        return len(data)

    def _nothing(self, *_):
        pass

    close_device = claim_interface = release_interface = is_kernel_driver_active = _nothing


@pytest.mark.parametrize(
    ("generator", "scope"), [("33522B", "DS1054Z"), ("SDG2042X", "SDS824X HD")]
)
def test_a_pair_plays_over_usb_with_no_vendors_visa(monkeypatch, generator, scope):
    with served(bench_of(generator, scope)) as emulation:
        bus = Bus(emulation.generator, emulation.scope)
        monkeypatch.setattr(usb.backend.libusb1, "get_backend", lambda **_: bus)
        real = emulation.bench.model_copy(update={"simulation": None})
        addresses = {
            "generator.address": "USB0::1::1::A::INSTR",
            "digitiser.address": "USB0::1::2::A::INSTR",
        }
        with connect(real.changed(addresses)) as connection:
            connection.rig.configure(request_of(70_000))
            assert_stairs(connection.rig.play(stairs(70_000)))
            with pytest.raises(InstrumentFault, match="no answer"):
                connection.rig.scope.link.query(":NONSENSE?")
            assert_stairs(connection.rig.play(stairs(70_000)))
    assert bus.devices[0].write_timeout == 10_000


def test_usb_without_its_extra_says_what_to_install(monkeypatch):
    wires._library()
    monkeypatch.setattr(Session, "_session_classes", dict(Session._session_classes))
    usb_instrument = next(key for key in Session._session_classes if key[0].name == "usb")
    Session.register_unavailable(usb_instrument[0], "INSTR", "Please install PyUSB to use this")
    with pytest.raises(InstrumentError, match=r"pip install \"innocap\[usb\]\""):
        Link("generator", "USB0::1::1::A::INSTR", 1.0)


@contextmanager
def peer(session):
    """The port of a loopback server that runs `session` for each connection."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError, struct.error):
                session(self.rfile, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield listener.server_address[1]
        finally:
            listener.shutdown()


def hislip(replies):
    # By message type: initialise both channels, agree a size, and clear on both channels.
    answers, data_end, header = {0: 1, 17: 18, 15: 16, 19: 23, 8: 9}, 7, struct.Struct("!2sBBIQ")

    def session(incoming, connection):
        while True:
            _, kind, _, number, size = header.unpack(incoming.read(header.size))
            payload = incoming.read(size)
            if kind == data_end:
                payload = replies[payload.strip()]
            else:
                kind, number, payload = answers[kind], 0, payload * (kind == 15)
            connection.sendall(header.pack(b"HS", kind, 0, number, len(payload)) + payload)

    return session


@pytest.mark.parametrize("reply", [b"0\n", b"#13abc", b"#18abc\n", b""])
def test_a_short_reply_over_hislip_is_a_fault_and_no_hang(reply):
    replies = {b"*IDN?": IDENTITY, b"BAD?": reply, b"GOOD?": b"#13a\nc\n", b"N?": b"42"}
    buffer = bytearray(8)
    with (
        peer(hislip(replies)) as port,
        closing(Link("digitiser", f"TCPIP::127.0.0.1::hislip0,{port}::INSTR", 5.0)) as link,
    ):
        with pytest.raises(InstrumentFault, match="ended early"):
            link.block("BAD?", memoryview(buffer))
        assert buffer[: link.block("GOOD?", memoryview(buffer))] == b"a\nc"
        assert link.number("N?") == 42


def test_a_line_that_trickles_in_for_ever_times_out():
    def session(incoming, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        incoming.readline()
        connection.sendall(IDENTITY)
        while True:
            connection.sendall(b"1")
            time.sleep(0.02)

    with (
        peer(session) as port,
        closing(Link("digitiser", f"TCPIP::127.0.0.1::{port}::SOCKET", 0.5)) as link,
        pytest.raises(InstrumentFault, match="no answer within"),
    ):
        link.query("N?")


def test_a_long_block_crosses_vxi11_in_small_slow_transfers(monkeypatch):
    """pyvisa-py takes the whole time so far off its timeout at each transfer of one read."""
    read = server._Vxi11Session._read

    def slowly(session, size, milliseconds, *rest):
        time.sleep(0.002)
        if not milliseconds:
            return struct.pack(">3I", session._TIMEOUT, 0, 0)
        return read(session, min(size, 4096), milliseconds, *rest)

    monkeypatch.setattr(server._Vxi11Session, "_read", slowly)
    with (
        served(bench_of()) as emulation,
        server.listening(emulation.scope, vxi11=True) as address,
        closing(Link("digitiser", address, 10.0)) as link,
    ):
        link.write(":ACQ:MDEP 1M;:STOP;:WAV:MODE RAW;FORM WORD;STOP 400000")
        assert link.block(":WAV:DATA?", memoryview(bytearray(800_000))) == 800_000
