"""A kind of circuit as a plug-in: a resistor and a capacitor, read across the capacitor.

With this in your package's pyproject.toml, a bench file can say `kind = "rc"`:

    [project.entry-points."innocap.circuits"]
    rc = "my_lab.rc_circuit:Rc"
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from innocap.bench.circuit import Circuit


@dataclass
class Charging:
    source: np.ndarray
    edges: np.ndarray  # the capacitor's volts as each sample begins, and at the end
    rate: float
    time_constant: float
    share: float  # of the drop that falls across the source's resistance

    @property
    def state(self):
        return self.edges[-1]

    def sample(self, node, start, interval, out):
        times = start + interval * np.arange(len(out))
        n = np.clip(times * self.rate - 1e-6, 0, len(self.source) - 1).astype(int)
        decay = np.exp((n / self.rate - times.clip(0)) / self.time_constant)
        drop = (self.source[n] - self.edges[n]) * decay
        out[:] = self.source[n] - drop * (self.share if node == "in" else 1)


class Rc(Circuit):
    resistance: float
    capacitance: float

    def simulate(self, stretch, state):
        ohms, source = self.resistance + stretch.source_resistance, stretch.sources[0]
        time_constant, first = ohms * self.capacitance, state or 0.0
        decay = np.exp(-1 / (stretch.rate * time_constant))
        later, _ = lfilter([1 - decay], [1, -decay], source, zi=[decay * first])
        share = stretch.source_resistance / ohms
        return Charging(source, np.append(first, later), stretch.rate, time_constant, share)
