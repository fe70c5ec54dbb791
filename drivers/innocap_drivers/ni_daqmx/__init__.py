"""National Instruments cards, through the `nidaqmx` package."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from innocap.bench import Bench, Rig
from innocap.errors import InputError
from innocap_drivers.ni_daqmx.link import CardLink
from innocap_drivers.ni_daqmx.rig import DaqRig

__all__ = ["connect"]


@contextmanager
def connect(bench: Bench) -> Iterator[Rig]:
    """The card at `generator.address`: a device name, or grpc://HOST:PORT/DEVICE."""
    if bench.digitiser.address not in ("", bench.generator.address):
        raise InputError(
            "an NI-DAQmx card must be its own digitiser, so that both share one clock; "
            "remove digitiser.address"
        )
    link = CardLink(bench.generator.address, bench.timeout)
    with closing(link), closing(DaqRig(link, bench)) as rig:
        yield rig
