"""An NI-DAQmx card behind a gRPC server on loopback, for the unmodified `nidaqmx` package."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import grpc
from nidaqmx import GrpcSessionOptions
from nidaqmx.system import System

from innocap.bench import Bench
from innocap.errors import InputError, InstrumentError
from innocap_sim.ni_daqmx.cards import CARDS
from innocap_sim.ni_daqmx.device import Device
from innocap_sim.ni_daqmx.service import Service
from innocap_sim.ni_daqmx.task import DEVICE

__all__ = ["CARDS", "Emulator", "serve"]


@dataclass(frozen=True)
class Emulator:
    bench: Bench
    device: Device

    def set_knob(self, key: str, value: float) -> None:
        with self.device.lock:
            self.device.table.set_knob(key, value)


@contextmanager
def serve(bench: Bench) -> Iterator[Emulator]:
    """Serve the card that `simulation.generator` names, a USB-6363 by default, as Dev1."""
    assert bench.simulation
    model = bench.simulation.generator.upper() or "USB-6363"
    if model not in CARDS:
        raise InputError(
            f"simulation.generator = {bench.simulation.generator!r} is not an emulated NI card; "
            f"choose from {', '.join(CARDS)}"
        )
    device = Device(CARDS[model], bench)
    service = Service(model, device)
    with ThreadPoolExecutor(4, "ni-daqmx") as threads:
        options = [("grpc.max_receive_message_length", -1), ("grpc.so_reuseport", 0)]
        server = grpc.server(threads, [service], options=options)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            # A first client in this process makes `nidaqmx` register the service's messages.
            direct = [("grpc.enable_http_proxy", 0)]
            with grpc.insecure_channel(f"127.0.0.1:{port}", direct) as channel:
                System.remote(GrpcSessionOptions(channel, ""))
            address = f"grpc://127.0.0.1:{port}/{DEVICE}"
            yield Emulator(bench.changed({"generator.address": address}), device)
        except InstrumentError:
            if service.failure:
                raise service.failure from None
            raise
        finally:
            device.close()
            # With no grace, a client that is still hanging up logs an error.
            server.stop(grace=1).wait()
