"""The transport against scripted peers on loopback."""

import logging
import socket
import socketserver
import threading
from contextlib import closing, contextmanager, suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from innocap.bench import served
from innocap.errors import InstrumentError, InstrumentFault
from innocap_drivers import wires
from innocap_drivers.transport import Link
from innocap_sim.scpi.server import listening
from tests.drivers.scpi_bench import bench_of, rigged

IDENTITY = b"Maker, Model 1 ,7,1.0\n"
HANG_UP, STOP_READING = object(), object()


@contextmanager
def scripted(replies, timeout=5.0):
    """A link to a peer that answers each line from `replies`, and lists what it heard."""
    replies.setdefault(b"*IDN?", IDENTITY)
    heard, over = [], threading.Event()

    class Peer(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                for line in self.rfile:
                    heard.append(line.strip())
                    reply = replies.get(line.strip(), b"")
                    if reply is STOP_READING:
                        over.wait()
                    if reply in (HANG_UP, STOP_READING):
                        return
                    self.request.sendall(reply)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Peer) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"TCPIP::127.0.0.1::{server.server_address[1]}::SOCKET"
        try:
            with closing(Link("digitiser", address, timeout)) as link:
                yield link, heard
        finally:
            over.set()
            server.shutdown()


@pytest.fixture(params=["pyvisa-py's socket", "pyvisa's public interface"])
def backend(request, monkeypatch):
    """The second is the path that a vendor's VISA library takes."""
    if "public" in request.param:
        monkeypatch.setattr(wires, "_SocketWire", lambda r, _, wait: wires._VisaWire(r, wait))


def read_block(link, size, **options):
    buffer = bytearray(size)
    return bytes(buffer[: link.block("DATA?", memoryview(buffer), **options)])


def test_any_bytes_survive_a_block_and_the_next_reply_is_in_step(backend):
    replies = {b"NEXT?": b"42\r\n"}
    with scripted(replies) as (link, _):

        @given(st.binary(min_size=1), st.integers(4, 9), st.integers(0, 2), st.booleans())
        def check(data, digits, trailer, labelled):
            head = b"DAT2," * labelled + b"#%d%0*d" % (digits, digits, len(data))
            replies[b"DATA?"] = head + data + b"\n" * trailer
            assert read_block(link, len(data) + 3, trailer=trailer) == data
            assert link.number("NEXT?") == 42

        check()


def test_a_line_feed_in_a_block_does_not_end_it(backend):
    data = b"\n" * 200_000
    with scripted({b"DATA?": b"#6200000" + data + b"\n"}) as (link, _):
        assert read_block(link, len(data)) == data


def test_a_terminator_that_is_never_sent_is_not_waited_for(backend):
    with scripted({b"DATA?": b"#13abc"}) as (link, _):
        assert read_block(link, 3, trailer=0) == b"abc"


def test_a_second_line_feed_after_a_block_is_not_taken_for_a_reply(backend):
    with scripted({b"DATA?": b"#13abc\n\n", b"NEXT?": b"1\n"}) as (link, _):
        assert [read_block(link, 3), read_block(link, 3), link.query("NEXT?")] == [b"abc"] * 2 + [
            "1"
        ]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"#10\n", "holds 0 bytes"),
        (b"#9999999999", "holds 999,999,999 bytes, where 8 were due"),
        (b"#14abcdef\n", "does not end where its header says"),
        (b"#18abc", "no answer within"),
        (b"1," * 50 + b"\n", "not a block"),
        (HANG_UP, "closed the connection"),
    ],
)
def test_a_broken_block_is_a_fault_and_the_link_recovers(reply, cause):
    with scripted({b"DATA?": reply, b"NEXT?": b"1\n"}, timeout=0.5) as (link, heard):
        with pytest.raises(InstrumentFault, match=cause):
            read_block(link, 8)
        assert link.query("NEXT?") == "1"
        assert heard == [b"*IDN?", b"DATA?", b"*IDN?", b"NEXT?"]


def test_what_arrives_ahead_of_the_identity_is_discarded(backend):
    stale = b"#18\n\x00,\xff,,\n,\n0,2,1200,1,1e-6\n"
    with scripted({b"*IDN?": stale + IDENTITY, b"NEXT?": b"1\n"}) as (link, _):
        assert link.identity == "Maker,Model 1,7,1.0"
        assert link.query("NEXT?") == "1"


def test_another_instrument_at_the_same_address_is_refused():
    replies = {}
    with scripted(replies) as (link, _):
        link.close()
        replies[b"*IDN?"] = b"Maker,Model 1,8,1.0\n"
        with pytest.raises(InstrumentError, match="answers in place of"):
            link.write("OUTP 1")


@pytest.mark.parametrize("reply", [b"nan\n", b"1,2\n", b"READY\n"])
def test_a_reply_that_is_not_the_number_asked_for_is_a_fault(reply):
    with scripted({b"N?": reply}) as (link, _), pytest.raises(InstrumentFault, match="answered N"):
        link.number("N?")


def test_an_upload_to_a_peer_that_stopped_reading_times_out():
    with scripted({b"STALL": STOP_READING}, timeout=0.5) as (link, _):
        link.write("STALL")
        with pytest.raises(InstrumentFault, match=r"DATA <50000000 bytes> \(no answer"):
            link.upload("DATA ", bytes(50_000_000))


@pytest.mark.parametrize("form", ["TCPIP::127.0.0.1::{}::SOCKET", "TCPIP::127.0.0.1,{}::INSTR"])
def test_an_unreachable_instrument_is_named_with_its_address(form):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = form.format(unused.getsockname()[1])
        with pytest.raises(InstrumentError, match=f"cannot reach the generator at {address}") as e:
            Link("generator", address, 1.0)
    assert "generator.address" in str(e.value)
    assert not isinstance(e.value, InstrumentFault)


def test_an_address_that_is_no_visa_resource_gets_an_example():
    with pytest.raises(InstrumentError, match="is not a VISA resource; write it as TCPIP::"):
        Link("generator", "127.0.0.1", 1.0)


def test_nagles_algorithm_is_off_on_sockets_and_on_vxi11():
    with rigged("SDG2042X") as (rig, _):
        for part in (rig.generator, rig.scope):
            resource = part.link._wire._resource
            interface = resource.visalib.sessions[resource.session].interface
            connection = getattr(interface, "sock", interface)
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_raw_socket_takes_the_fast_path_under_pyvisa_py():
    with rigged() as (rig, _):
        assert type(rig.scope.link._wire).__name__ == "_SocketWire"


def test_blocks_cross_vxi11():
    with (
        served(bench_of()) as emulation,
        listening(emulation.scope, vxi11=True) as address,
        closing(Link("digitiser", address, 5.0)) as link,
    ):
        link.write(":STOP;:WAV:MODE RAW;FORM WORD;STOP 10000")
        codes = np.empty(10_000, "<u2")
        assert link.block(":WAV:DATA?", codes.data) == codes.nbytes
        assert codes.mean() == pytest.approx(32768, abs=10)
        assert link.query("*IDN?") == link.identity


def test_the_transcript_has_every_command_and_reply_with_blocks_summarised(caplog):
    caplog.set_level(logging.DEBUG, "innocap.transcript")
    with scripted({b"DATA?": b"#13abc\n", b"N?": b"100%s\n"}) as (link, _):
        link.upload("LOAD ", b"xy")
        link.query("N?")
        read_block(link, 3)
    said = ["> *IDN?", "< Maker,Model 1,7,1.0", "> LOAD <2 bytes>", "> N?", "< 100%s", "> DATA?"]
    assert caplog.messages == [f"digitiser {line}" for line in [*said, "< <3 bytes>"]]
