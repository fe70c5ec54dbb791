"""Knobs on a card's spare analogue outputs, read back through its internal channels."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from statistics import fmean

from innocap.bench.knobs import Dial, KnobTable
from innocap_drivers.ni_daqmx.link import CardLink

_READINGS = 16


@contextmanager
def connect(name: str, address: str, timeout: float) -> Iterator[Callable[[KnobTable], Dial]]:
    with closing(CardLink(address, timeout)) as link:
        yield lambda table: _OutputDial(link, table)


class _OutputDial:
    """It holds no task between calls: an output keeps its last value, and the rig needs the ADC."""

    def __init__(self, link: CardLink, table: KnobTable) -> None:
        self._link, self._name = link, f"ao{table.output}"
        self._peak = max(map(abs, table.bounds))

    def write(self, value: float) -> None:
        link, peak = self._link, self._peak
        with link.doing(f"set {self._name} to {value:g} V"):
            link.discard("knob")
            with link.task("knob") as task:
                channel = f"{link.device}/{self._name}"
                task.ao_channels.add_ao_voltage_chan(channel, min_val=-peak, max_val=peak)
                task.write(float(value))

    def read(self) -> float:
        link = self._link
        with link.doing(f"read {self._name} back"):
            link.discard("knob")
            with link.task("knob") as task:
                channel = f"{link.device}/_{self._name}_vs_aognd"
                task.ai_channels.add_ai_voltage_chan(channel, min_val=-10, max_val=10)
                return fmean(task.read(_READINGS))

    def set_up(self) -> None:
        pass
