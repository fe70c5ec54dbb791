"""A stranger's circuit: any linear filter with distinct poles, by its transfer functions."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from innocap.bench.circuit import Circuit, StateSpace


class Filter(Circuit):
    numerators: list[list[float]]
    """Of each output, as powers of s in rad/s, highest first."""
    denominator: list[float]

    @property
    def output_nodes(self):
        return tuple(f"out{n}" for n in range(len(self.numerators)))

    def simulate(self, stretch, state):
        fractions = {"in": (np.zeros(len(self.denominator) - 1), [1.0])}
        for node, numerator in zip(self.output_nodes, self.numerators, strict=True):
            residues, poles, direct = signal.residue(numerator, self.denominator)
            fractions[node] = residues, direct
        source, modes = stretch.sources[0].astype(float), []
        for pole, start in zip(poles, 0 * poles if state is None else state, strict=True):
            decay = np.exp(pole / stretch.rate)
            moved, _ = signal.lfilter([(decay - 1) / pole], [1, -decay], source, zi=[decay * start])
            modes.append(np.concatenate([[start], moved]))
        return Modes(fractions, poles, np.transpose(modes), source, stretch.rate)

    def linear(self, source_resistance):
        padded = [[0] * (len(self.denominator) - len(top)) + top for top in self.numerators]
        # In units of the poles' geometric mean, the matrices are well conditioned.
        order = len(self.denominator) - 1
        unit = (self.denominator[-1] / self.denominator[0]) ** (1 / order)
        scale = unit ** -np.arange(order + 1.0)
        forms = [
            signal.tf2ss(np.trim_zeros(top * scale, "f"), self.denominator * scale)
            for top in padded
        ]
        c, d = (np.vstack([form[n] for form in forms]) for n in (2, 3))
        no_current = np.zeros((1, order)), np.zeros((1, 1))
        return StateSpace(forms[0][0] * unit, forms[0][1] * unit, (c, d), no_current)


@dataclass
class Modes:
    fractions: dict
    poles: np.ndarray
    modes: np.ndarray
    source: np.ndarray
    rate: float

    @property
    def state(self):
        return self.modes[-1]

    def sample(self, node, start, interval, out):
        residues, direct = self.fractions[node]
        places = np.maximum((start + interval * np.arange(len(out))) * self.rate, 0)
        index = np.clip(places - 1e-6, 0, len(self.source) - 1).astype(int)
        out[:] = sum(direct) * self.source[index]
        since = (places - index) / self.rate
        # Each mode heads for -held / pole. One of a conjugate pair stands for both.
        for residue, pole, modes in zip(residues, self.poles, self.modes.T, strict=True):
            if residue and pole.imag >= 0:
                weight, rest = residue * (2 if pole.imag else 1), -self.source / pole
                apart = weight * (modes[:-1] - rest)
                moving = apart.real[index]
                if pole.imag:
                    angle = (since * pole.imag).astype(np.float32)  # Its cosine is far quicker.
                    moving = moving * np.cos(angle) - apart.imag[index] * np.sin(angle)
                out += moving * np.exp(since * pole.real) + (weight * rest).real[index]


def install(folder, monkeypatch):
    """Make it kind = "filter", as installing its package would."""
    package = folder / "my_circuits-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: my-circuits\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[innocap.circuits]\nfilter = {__name__}:Filter\n")
    monkeypatch.syspath_prepend(folder)


def mode(hertz, quality):
    """The denominator of one resonance, which is 1 at 0 Hz."""
    omega = 2 * np.pi * hertz
    return np.array([omega**-2, 1 / (omega * quality), 1])


def in_place_of_rlc(denominator, *numerators):
    """Overrides for a bench that has the RLC circuit."""
    parts = dict.fromkeys(["inductance", "capacitance", "resistance"])
    tops = [list(map(float, top)) for top in numerators]
    keys = {"kind": "filter", "numerators": tops, "denominator": list(map(float, denominator))}
    return {"circuit": parts | keys}
