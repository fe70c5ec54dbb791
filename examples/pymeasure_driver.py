"""A driver that wraps an instrument from PyMeasure, and pairs it with one of innocap's scopes.

Run this file to check it against the emulators. docs/drivers.md says how to install it.
"""

from contextlib import closing, contextmanager

import numpy as np
from pymeasure.adapters import Adapter
from pymeasure.instruments.agilent import Agilent33500

from innocap.acquisition.check import loop_back
from innocap.bench import load_bench, served
from innocap_drivers.generator import Capability, Generator
from innocap_drivers.pair import Pair
from innocap_drivers.rigol import RigolDho
from innocap_drivers.transport import Link


class OverLink(Adapter):
    """Lets PyMeasure talk over innocap's connection, with its timeouts and its transcript."""

    def __init__(self, link):
        super().__init__()
        self.link, self.reply = link, ""

    def _write(self, command):
        if "?" in command:
            self.reply = self.link.query(command)
        else:
            self.link.write(command)

    def _read(self):
        return self.reply


class PyMeasure33500(Generator):
    outputs = 2

    def __init__(self, link, bench):
        super().__init__(link, bench)
        self.awg = Agilent33500(OverLink(link))
        self.channels = [self.awg.channels[n] for n in bench.outputs]

    def capability(self):
        # PyMeasure uploads text, of which the instrument takes 65,536 values, and stops at 10 Vpp.
        return Capability(rate=62.5e6, samples=65_536, volts=5.0)

    def configure(self, request):
        self.awg.reset()
        self.peaks = [np.ceil(100 * peak + 1e-9) / 100 for peak in request.peaks]
        self.rate = request.rate
        for channel in self.channels:
            channel.output_load = "INF"  # At 50 ohms, an open circuit would get twice the volts.
            channel.arb_srate, channel.burst_ncycles = self.rate, 1
            channel.write("TRIG{ch}:SOUR BUS")
        self.awg.write(f"OUTP:TRIG:SOUR CH{self.bench.generator.drive}")
        self.awg.ext_trig_out = True
        self._check()
        return self.channels[0].arb_srate

    def load(self, volts):
        for channel, row, peak in zip(self.channels, volts, self.peaks, strict=True):
            channel.burst_state, channel.shape = False, "DC"
            channel.data_volatile_clear()
            channel.data_arb("TRIAL", np.rint(row / peak * 32767).astype(int))
            # A waveform brings its own filter, rate and largest amplitude, so these follow it.
            channel.arb_file, channel.shape = "TRIAL", "ARB"
            channel.arb_filter, channel.arb_srate = "OFF", self.rate
            channel.amplitude, channel.burst_state = 2 * peak, True
        self._check()

    def changes(self):
        changes = []
        for n, channel, peak in zip(self.bench.outputs, self.channels, self.peaks, strict=True):
            due = {"output_load": 9.9e37, "shape": "ARB", "burst_state": True, "offset": 0}
            for name, value in (due | {"amplitude": round(2 * peak, 2)}).items():
                if (found := getattr(channel, name)) != value:
                    changes.append(f"output {n}'s {name} is {found}, not {value}")
        return changes

    def switch(self, output, on):
        self.awg.channels[output].output = on
        self._check()

    def fire(self):
        self.awg.trigger()

    def _check(self):
        if errors := self.awg.check_errors():
            raise self.refusal(f"reports {errors}")


@contextmanager
def connect(bench):
    with (
        closing(Link("generator", bench.generator.address, bench.timeout)) as generator,
        closing(Link("digitiser", bench.digitiser.address, bench.timeout)) as scope,
    ):
        yield Pair(bench, PyMeasure33500(generator, bench), RigolDho(scope, bench))


if __name__ == "__main__":
    unplugged = load_bench("sim-rlc", {"circuit.kind": "open"})
    with served(unplugged) as emulators, connect(emulators.bench) as rig:
        for verdict in loop_back(emulators.bench, rig):
            print(
                "FAIL" if verdict.remedy else "ok", verdict.test, verdict.subject, verdict.reading
            )
