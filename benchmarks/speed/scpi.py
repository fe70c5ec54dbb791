"""SCPI transfers beside a bare socket and pyvisa."""

import socket
from contextlib import closing

import numpy as np
import pyvisa

from benchmarks.harness import Row, best_time
from innocap_sim.scpi.syntax import block_span
from tests.drivers.scpi_bench import port_of, request_of, rigged

POINTS = 10_000_000
EXCHANGES = 20


def plain_pyvisa(address):
    manager = pyvisa.ResourceManager("@py")
    return manager.open_resource(
        address, read_termination="\n", write_termination="\n", timeout=6e4
    )


def bare_read(connection, query, buffer):
    """One block and its line feed, straight into memory that is ready for it."""
    connection.sendall(query)
    view = memoryview(buffer)
    done = connection.recv_into(view[1:12], 11, socket.MSG_WAITALL) + 1
    end = block_span(bytes(view[:12]))[2] + 1
    while done < end:
        done += connection.recv_into(view[done:end])


def deep_read(model, query, rate):
    """The driver's read includes its preamble, its checks and its conversion to signed codes."""
    with rigged(scope=model, **{"digitiser.rate": rate, "digitiser.trigger": 3}) as (
        rig,
        emulation,
    ):
        address, scope = emulation.bench.digitiser.address, rig.scope
        samples = int(rig.limits.record / rate * 1e6)
        rig.configure(request_of(samples))
        rig.play(np.zeros((2, samples), np.float32))

        def read():
            preamble = scope.select(2)
            assert preamble.points > 0.99 * POINTS
            scope.read(np.empty(preamble.points, "<i2"), preamble)

        job = f"read 10 million points from the {model}"
        buffer = bytearray(b" " * (2 * POINTS + 16))
        with socket.create_connection(("127.0.0.1", port_of(address))) as connection:
            jobs = read, lambda: bare_read(connection, f"{query}\n".encode(), buffer)
            # In turns, so that other load on the machine falls on both alike.
            ours, bare = np.min([[best_time(job, 1) for job in jobs] for _ in range(20)], axis=0)
        yield Row(job, ours, "bare socket", bare, f"{2 * POINTS / ours / 1e6:.0f} MB/s")
        with closing(plain_pyvisa(address)) as peer:
            theirs = best_time(lambda: peer.query_binary_values(query, "h", container=np.array), 1)
        yield Row(job, ours, "pyvisa's query_binary_values", theirs)


def exchanges():
    def talk(client):
        for _ in range(EXCHANGES):
            client.write(":CHAN1:OFFS 0")
            client.query(":CHAN1:OFFS?")

    with rigged() as (rig, _), closing(plain_pyvisa(rig.scope.link.address)) as peer:
        ours, theirs = (best_time(lambda c=c: talk(c)) / EXCHANGES for c in (rig.scope.link, peer))
    return Row("a command and then a query", ours, "pyvisa, which waits on Nagle", theirs)


def rows():
    yield from deep_read("DHO924", ":WAV:DATA?", 10e6)
    yield from deep_read("MSO64", "CURV?", 12.5e6)
    yield exchanges()
