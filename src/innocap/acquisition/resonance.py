"""Fit one resonance to the spectra of a source and a readout.

Over any window, eq. 21 gives (s^2 + s / Q + 1) X = B(s) U - beta F[x^3] + T(s), with s = i f / f0.
The quadratic B lets the readout be across any element. The line T stands for the states at the
window's two ends, so the circuit need not have settled.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import least_squares, minimize_scalar

from innocap.signals.fir import Array

_QUALITIES = (0.5, 1e4)
"""Below these nothing rings; above them it is a steady tone, such as hum."""
_TINY = 1e-100  # keeps a silent channel from dividing by zero


@dataclass(frozen=True)
class Spectra:
    """Complex amplitudes in volts at the frequencies that were played."""

    frequencies: Array
    source: Array
    readout: Array
    cube: Array
    """Of the readout's cube, in V^3."""
    floor: Array
    """Of the readout when nothing plays: noise and hum."""

    @cached_property
    def weights(self) -> Array:
        """1 for most tones, and less for those that hum spoils."""
        floor, signal = np.abs(self.floor), np.median(np.abs(self.readout))
        harmless = max(3 * np.median(floor), signal / 100, _TINY)
        return np.asarray(harmless / np.maximum(floor, harmless))

    def ringing(self, frequency: float, quality: float) -> tuple[Array, Array]:
        """s at each frequency, and the response of a resonance there."""
        s = 1j * self.frequencies / frequency
        return s, 1 / (s * s + s / quality + 1)

    def power(self, amplitudes: Array) -> float:
        """As a share of the readout's."""
        part, whole = (np.linalg.norm(self.weights * each) for each in (amplitudes, self.readout))
        return float(part / (whole + _TINY)) ** 2


@dataclass(frozen=True)
class Resonance:
    frequency: float
    quality: float
    gain: float
    """Readout volts per source volt, at the resonance."""
    beta: float
    """In 1/V^2."""
    misfit: float
    """The share of the readout's power that is not explained."""
    scatter: float
    """The part of `misfit` that differs from one tone to the next: noise and distortion."""
    departure: float
    """The part of `misfit` that is beyond twice the floor, and so is the model's own fault."""


@dataclass(frozen=True)
class Fits:
    linear: Resonance
    """The resonance as it appears at this amplitude."""
    best: Resonance
    """With the cubic term if there is one, which leaves the small-signal resonance."""


def _solve(terms: list[Array], spectra: Spectra) -> tuple[Array, Array]:
    """Real factors of complex terms, and what they leave of the readout, as a share of its size."""
    columns = np.stack([*terms, spectra.readout], axis=1) * spectra.weights[:, None]
    parts = np.vstack([columns.real, columns.imag])
    sizes = np.linalg.norm(parts, axis=0) + _TINY
    design, target = parts[:, :-1] / sizes[:-1], parts[:, -1] / sizes[-1]
    factors = np.linalg.lstsq(design, target)[0]
    return factors * sizes[-1] / sizes[:-1], target - design @ factors


def _project(
    spectra: Spectra, frequency: float, quality: float, cubic: bool
) -> tuple[Array, Array]:
    source, (s, ringing) = spectra.source, spectra.ringing(frequency, quality)
    forces = [source, s * source, s * s * source, np.ones_like(s), s, -spectra.cube * cubic]
    return _solve([force * ringing for force in forces], spectra)


def _refine(spectra: Spectra, frequency: float, quality: float, *, cubic: bool) -> Resonance:
    low = np.log([spectra.frequencies[0] / 10, 0.01])
    high = np.log([spectra.frequencies[-1] * 10, 10 * _QUALITIES[1]])

    def left_by(logs: Array) -> Array:
        return _project(spectra, math.exp(logs[0]), math.exp(logs[1]), cubic)[1]

    guess = np.clip(np.log([frequency, quality]), low, high)
    best = least_squares(left_by, guess, bounds=(low, high), x_scale=[1 / quality, 1])
    frequency, quality = np.exp(best.x).tolist()
    factors, left = _project(spectra, frequency, quality, cubic)
    gain = quality * math.hypot(factors[0] - factors[2], factors[1])
    # The tones' phases are random, so once they are undone only an error of the gain is smooth.
    errors = ([1, 1j] @ left.reshape(2, -1)) * np.exp(-1j * np.angle(spectra.source))
    scatter = float(np.sum(np.abs(np.diff(errors)) ** 2) / 2)
    misfit = float(left @ left)
    departure = misfit - 2 * spectra.power(spectra.floor)
    return Resonance(frequency, quality, gain, float(factors[-1]), misfit, scatter, departure)


def fit(spectra: Spectra, frequency: float, quality: float) -> Fits:
    """The best fits near a first guess."""
    linear = _refine(spectra, frequency, quality, cubic=False)
    cubic = _refine(spectra, linear.frequency, linear.quality, cubic=True)
    # A cube is partly a copy of the readout, and so can stand in for a second linear mode. Only
    # distortion is evidence: 50 times what chance would explain, and more than a converter's own.
    by_chance = cubic.scatter / (2 * spectra.source.size)
    is_real = linear.scatter - cubic.scatter > max(50 * by_chance, 1e-6)
    return Fits(linear, cubic if is_real else linear)


def search(spectra: Spectra) -> Resonance | None:
    """The resonance anywhere in the band played, or None if nothing there rings."""
    low, high = spectra.frequencies[[0, -1]]
    guesses = np.geomspace(low, high, 60)
    misfits = [np.linalg.norm(_project(spectra, guess, 5, False)[1]) for guess in guesses]
    found = fit(spectra, guesses[np.argmin(misfits)], 5).best
    # A wire or a first-order filter fits a resonance whose poles the numerator then cancels, and
    # hum fits one that rings by itself. A real one beats all three together.
    source, (s, ringing) = spectra.source, spectra.ringing(found.frequency, found.quality)

    def left_by_rivals(log_pole: float) -> float:
        lag = 1 / (s + math.exp(log_pole))
        terms = [source, s * source, s * s * source, lag * source, lag, ringing, s * ringing]
        _, left = _solve(terms, spectra)
        return float(left @ left)

    stands_out = found.misfit < minimize_scalar(left_by_rivals, bounds=(-2, 2)).fun / 2
    inside = 4 * low < found.frequency < high
    rings = _QUALITIES[0] < found.quality < _QUALITIES[1]
    return found if stands_out and inside and rings else None
