"""The circuits that ship: each kind of [circuit] table, and its map to the paper's parameters."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from innocap.bench.circuit import Circuit, Matrix, Motion, StateSpace, Stretch
from innocap.config.units import Farads, Henries, Hertz, Number, Ohms

# The bounds lie far outside any bench, and keep the arithmetic clear of overflow.
Resistor = Annotated[Ohms, Field(ge=1e-3)]
Capacitor = Annotated[Farads, Field(ge=1e-15)]

_MULTIPLIER_VOLTS = 10.0  # an AD633 gives X Y / 10 V


@dataclass(frozen=True)
class Dynamics:
    """x'' + delta x' + alpha x + beta x^3 = alpha_s s (eq. 21; eq. 20 is beta = 0, q = C x).

    x is the readout and s the open-circuit source, both in volts, and time is in seconds.
    Noise is injected at the source, so alpha_n = alpha_s. The circuit draws a current of
    `conductance` s + `capacitance` x'.
    """

    delta: float
    alpha: float
    beta: float
    alpha_s: float
    conductance: float = 0.0
    capacitance: float = 0.0

    @property
    def omega(self) -> float:
        """The small-signal resonance in rad/s."""
        return math.sqrt(self.alpha)

    def matrix(self) -> Matrix:
        """(2, 3): the slope of (x, x' / omega) from those two and s, without the cubic term.

        Both states are in volts, which keeps the matrix well conditioned.
        """
        omega = self.omega
        return np.array([[0.0, omega, 0.0], [-omega, -self.delta, self.alpha_s / omega]])

    def current(self) -> Matrix:
        """(3,): the amperes drawn, from the same three."""
        return np.array([0.0, self.capacitance * self.omega, self.conductance])


class Oscillator(Circuit):
    """A circuit with one resonance and perhaps a cubic spring, which its `dynamics` describe."""

    def dynamics(self, source_resistance: float) -> Dynamics:
        raise NotImplementedError

    def simulate(self, stretch: Stretch, state: Any) -> Motion:
        # The solver needs the compiler, which reading a bench file should not wait for.
        from innocap_sim.oscillator import move

        return move(self.dynamics(stretch.source_resistance), stretch, state or (0.0, 0.0))

    def linear(self, source_resistance: float) -> StateSpace:
        dynamics = self.dynamics(source_resistance)
        rows = dynamics.matrix(), np.array([[1.0, 0.0, 0.0]]), dynamics.current()[None]
        (a, b), outputs, currents = ((each[:, :2], each[:, 2:]) for each in rows)
        return StateSpace(a, b, outputs, currents, exact=not dynamics.beta)


class Rlc(Oscillator):
    """A series RLC circuit (eq. 20), read across its capacitor."""

    inductance: Annotated[Henries, Field(ge=1e-12)]
    capacitance: Capacitor
    resistance: Ohms
    """In the circuit itself; the source resistance adds to it."""

    def dynamics(self, source_resistance: float) -> Dynamics:
        delta = (self.resistance + source_resistance) / self.inductance
        alpha = 1 / (self.inductance * self.capacitance)
        return Dynamics(delta, alpha, 0.0, alpha, capacitance=self.capacitance)


class Duffing(Oscillator):
    """x'' + (w/Q) x' + w^2 (x + beta x^3) = w^2 gain v, with x and input v in volts (eq. 21)."""

    resonance: Annotated[Hertz, Field(le=1e12)]
    quality: Annotated[Number, Field(gt=0)]
    beta: Number
    """In 1/V^2: the paper's beta divided by its alpha."""
    gain: Annotated[Number, Field(ge=-1e6, le=1e6)] = 1.0
    input_resistance: Resistor = 10e3

    def dynamics(self, source_resistance: float) -> Dynamics:
        omega = 2 * math.pi * self.resonance
        alpha = omega**2
        conductance = 1 / (self.input_resistance + source_resistance)
        alpha_s = alpha * self.gain * self.input_resistance * conductance
        return Dynamics(omega / self.quality, alpha, self.beta * alpha, alpha_s, conductance)


class DuffingParts(Oscillator):
    """The op-amp and multiplier Duffing oscillator of docs/circuits.md, by its part values."""

    resistance: Resistor
    """R3 and R4, in the loop of two integrators."""
    capacitance: Capacitor
    """C1 and C2."""
    input_resistance: Resistor
    """R1."""
    damping_resistance: Resistor
    """R2."""
    cubic_resistance: Resistor
    """R9."""
    cubic_gain: Annotated[Number, Field(gt=0, le=1e6)]
    """R8 / R7, ahead of the multipliers."""
    beta: Number
    """In 1/V^2, as set on RV1. It is the same knob as a `Duffing` circuit's."""
    gain_bandwidth: Hertz
    """Of the op-amps."""

    @model_validator(mode="after")
    def _buildable(self) -> Self:
        if abs(self.beta) > self.largest_beta:
            raise ValueError(
                f"beta = {self.beta:g}, and with these parts RV1 reaches {self.largest_beta:.4g} "
                "either way; lower cubic_resistance or raise cubic_gain"
            )
        if self.dynamics(0.0).delta <= 0:
            raise ValueError(
                "these parts oscillate by themselves, as the op-amps' lag outweighs the damping; "
                "lower damping_resistance, or use op-amps with more gain_bandwidth"
            )
        return self

    @property
    def largest_beta(self) -> float:
        """With RV1 fully up."""
        return self.cubic_gain**3 / _MULTIPLIER_VOLTS**2 * self.resistance / self.cubic_resistance

    def dynamics(self, source_resistance: float) -> Dynamics:
        r, r_in = self.resistance, self.input_resistance + source_resistance
        omega = 1 / (r * self.capacitance)
        # To first order, the op-amps' lag enlarges both capacitors and undoes some damping.
        lag = omega / (2 * math.pi * self.gain_bandwidth)
        mass = 1 + lag * (2 + r / r_in + r / self.damping_resistance + r / self.cubic_resistance)
        alpha = omega**2 / mass
        return Dynamics(
            delta=omega * (r / self.damping_resistance - 4 * lag) / mass,
            alpha=alpha,
            beta=alpha * self.beta,
            alpha_s=alpha * r / r_in,
            conductance=1 / r_in,
        )


class Open(Circuit):
    """No circuit: the readout channels are wired to the source, as for a loop-back check."""

    # The values of the circuit that was unplugged may stay in the file.
    model_config = ConfigDict(extra="allow")

    @property
    def output_nodes(self) -> tuple[str, ...]:
        return self.input_nodes

    def simulate(self, stretch: Stretch, state: Any) -> Motion:
        from innocap_sim.oscillator import move

        # An oscillator that nothing drives does not load its input.
        return move(Dynamics(delta=1e4, alpha=1e9, beta=0.0, alpha_s=0.0), stretch, (0.0, 0.0))
