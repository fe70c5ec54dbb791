"""The slow envelope of a Duffing circuit (eq. 24)."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.signal import oaconvolve

from innocap.compiled import compiled
from innocap.errors import InputError
from innocap.signals.filters import lowpass, lowpass_span
from innocap.signals.waveform import symbol_shape

if TYPE_CHECKING:
    from innocap.bench import Bench
    from innocap.protocol import Protocol

Complex = NDArray[np.complex128]

_RADIANS_PER_STEP = 0.1
MOST_STEPS = 50_000_000


@dataclass(frozen=True)
class Envelope:
    """A' = (-delta / 2 + i detuning) A + i mu |A|^2 A + kappa u + sqrt(T) zeta, in SI units."""

    delta: float
    detuning: float
    mu: float
    kappa: complex
    diffusion: float = 0.0
    """The intensity of zeta: alone, it adds this to the mean of |A|^2 each second."""
    mask: tuple[float, ...] = (1.0,)
    """Multiplies u in the equal parts of each symbol."""

    @classmethod
    def of_duffing(
        cls,
        *,
        delta: float,
        alpha: float,
        beta: float,
        alpha_s: float,
        alpha_n: float,
        omega: float,
    ) -> "Envelope":
        """From the coefficients of eq. 21, for x = Re(A exp(i omega t))."""
        return cls(
            delta=delta,
            detuning=(alpha - omega**2) / (2 * omega),
            mu=3 * beta / (8 * omega),
            kappa=-1j * alpha_s / (2 * omega),
            diffusion=(alpha_n / omega) ** 2,
        )

    @classmethod
    def of_bench(cls, protocol: "Protocol", bench: "Bench") -> "Envelope":
        """For a bench's circuit, with the protocol's carrier, amplitude, mask and noise density."""
        dynamics = getattr(bench.circuit, "dynamics", None)
        if not dynamics or not protocol.drive.carrier:
            raise InputError(
                "the envelope model needs a bench with a circuit of eq. 20 or 21, and drive.carrier"
            )
        circuit = dynamics(bench.network.source_resistance)
        unmasked = cls.of_duffing(
            delta=circuit.delta,
            alpha=circuit.alpha,
            beta=circuit.beta,
            alpha_s=circuit.alpha_s * protocol.drive.amplitude,
            alpha_n=circuit.alpha_s * protocol.noise.density / math.sqrt(2),
            omega=2 * math.pi * protocol.drive.carrier,
        )
        return replace(unmasked, mask=protocol.mask)

    def simulate(
        self,
        u: ArrayLike,
        *,
        symbol_time: float,
        temperature: float = 0.0,
        trials: int = 1,
        taps: int = 1,
        cutoff: float | None = None,
        seed: int = 0,
    ) -> Complex:
        """(trials, steps, taps) of A, from rest, for the held symbols u of shape (steps,).

        With a `cutoff` in Hz, A passes through the low-pass that a measured I/Q readout does.
        """
        u = np.asarray(u, float)
        if u.ndim != 1 or not u.size or not np.isfinite(u).all():
            raise InputError(f"u must be finite symbols of shape (steps,); its shape is {u.shape}")
        if min(self.delta, symbol_time, trials, taps) <= 0 or temperature < 0:
            raise InputError(
                "delta, symbol_time, trials and taps must be above 0, and temperature 0 or more"
            )
        peak, parts = np.abs(u).max() * np.abs(self.mask).max(), math.lcm(taps, len(self.mask))
        fastest = max(self._fastest(peak, temperature), 2 * np.pi * (cutoff or 0))
        per_symbol = parts * math.ceil(fastest * symbol_time / parts / _RADIANS_PER_STEP)
        if (size := trials * len(u) * per_symbol) > MOST_STEPS:
            raise InputError(
                f"this takes {size:,} steps of the integrator and the limit is {MOST_STEPS:,}; "
                "simulate fewer trials or symbols in one call"
            )
        step, per_tap = symbol_time / per_symbol, per_symbol // taps
        drive = np.outer(u, symbol_shape(per_symbol, 0, self.mask)).ravel()
        path = self._integrate(drive, step, temperature, trials, seed)
        if cutoff:
            kernel = step * lowpass(np.arange(0, lowpass_span(cutoff), step), cutoff)
            path = oaconvolve(path, kernel[None], axes=1)[:, : path.shape[1]]
        return path[:, per_tap - 1 :: per_tap].reshape(trials, len(u), taps).copy()

    def _fastest(self, peak: float, temperature: float) -> float:
        """The largest rate in the equation, in radians a second."""
        force = abs(self.kappa) * peak
        driven = min(abs(self.mu) * (2 * force / self.delta) ** 2, np.cbrt(abs(self.mu) * force**2))
        heated = abs(self.mu) * self.diffusion * temperature / self.delta
        return float(self.delta / 2 + abs(self.detuning) + 3 * (driven + heated))

    def _integrate(
        self, u: NDArray[np.float64], step: float, temperature: float, trials: int, seed: int
    ) -> Complex:
        """Strang splitting: the linear part with its noise and the cubic part are each exact."""
        rate = -self.delta / 2 + 1j * self.detuning
        variance = self.diffusion * temperature * -np.expm1(-self.delta * step) / self.delta
        path = np.random.default_rng(seed).normal(0, np.sqrt(variance / 2), (trials, 2 * len(u)))
        kicks = path.view(complex)
        kicks += self.kappa * np.expm1(rate * step) / rate * u
        _advance(kicks, np.exp(rate * step), self.mu * step / 2)
        return kicks


@compiled
def _advance(path: Complex, decay: complex, twist: float) -> None:
    """Replace the kick of each step, (trials, steps), with the envelope after it."""
    for trial in range(path.shape[0]):
        a = 0j
        for k in range(path.shape[1]):
            a = decay * a * np.exp(1j * twist * (a.real**2 + a.imag**2)) + path[trial, k]
            a *= np.exp(1j * twist * (a.real**2 + a.imag**2))
            path[trial, k] = a
