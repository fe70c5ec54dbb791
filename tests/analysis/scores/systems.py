"""Readouts with a target, whose true errors come from one very long record."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import signal

SETTLING = 1000


def delayed(u, delays):
    return np.stack([np.roll(u, delay) for delay in delays], axis=-1)


def low_passed(white, pole, axis=-1):
    """Of the same variance."""
    return signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], white, axis=axis)


def taps(rng, steps):
    """Ten delays, which reach 80 % of the target."""
    u = rng.normal(size=steps)
    return (
        delayed(u, range(10)),
        u,
        delayed(u, range(10)).sum(axis=1) * 0.08**0.5 + 0.2**0.5 * np.roll(u, 20),
    )


def reservoir(rng, steps):
    """Thirty saturating resonators, and a product of two symbols."""
    u, fixed = rng.uniform(-1, 1, steps), np.random.default_rng(0)
    poles = fixed.uniform(0.3, 0.9, 30) * np.exp(1j * fixed.uniform(0, 3, 30))
    x = np.column_stack([signal.lfilter([1], [1, -pole], u).real for pole in poles])
    return np.tanh(x + fixed.normal(size=30) / 2), u, u * np.roll(u, 1) + np.roll(u, 3) / 2


def slow(rng, steps):
    """Low-passes that ring for 5 to 50 steps, and a slow target that they half reach."""
    u = rng.normal(size=steps)
    x = np.column_stack([low_passed(u, pole) for pole in (0.8, 0.95, 0.98)])
    return x, u, low_passed(u, 0.97) + low_passed((u**2 - 1) / 2**0.5, 0.97)


def slow_and_wide(rng, steps):
    """Twelve independent slow signals, and a slow target."""
    x = low_passed(rng.normal(size=(13, steps)), 0.95).T
    return x[:, 1:], None, x[:, :5].sum(axis=1)


def unreachable(rng, steps):
    """A linear readout and a parity."""
    u = rng.choice([-1.0, 1.0], steps)
    return delayed(u, range(6)), u, delayed(u, range(3)).prod(axis=1)


def levels(rng, steps):
    u = rng.choice([-1.0, 1.0], steps)
    return delayed(u, range(3)) @ np.triu(np.ones((3, 3))), u, np.roll(u, 1)


def squared(rng, steps):
    """A skewed target."""
    u = rng.normal(size=steps)
    s = low_passed(u, 0.8)
    return np.column_stack([s, abs(s), abs(u)]), u, s**2


@dataclass(frozen=True)
class System:
    signal: Callable
    noise: float
    inputs: int = 1
    trials: int = 4
    steps: int = 2000
    noise_pole: float = 0.0
    offsets: float = 0.0
    """The rms of each trial's own offset of each feature."""
    gains: float = 0.0
    """The rms of each trial's own gain, about 1."""
    long: int = 200_000
    """The steps of the record that gives the truth."""

    def record(self, rng, steps):
        return [
            each if each is None else each[SETTLING:] for each in self.signal(rng, SETTLING + steps)
        ]

    def draw(self, seed):
        """x, u and the target."""
        rng, shape = np.random.default_rng(seed), (self.inputs, self.steps)
        s, u, z = self.record(rng, self.inputs * self.steps)
        s = s.reshape(self.inputs, 1, self.steps, -1)
        each, features = (self.inputs, self.trials), s.shape[-1]
        lead = SETTLING if self.noise_pole else 0
        noise = rng.normal(size=(*each, lead + self.steps, features))
        x = self.noise * low_passed(noise, self.noise_pole, axis=2)[:, :, lead:]
        x += s * rng.normal(1, self.gains, (*each, 1, 1))
        x += rng.normal(0, self.offsets, (*each, 1, features))
        return x, u if u is None else u.reshape(shape), z.reshape(shape)

    @cached_property
    def moments(self):
        """The means and covariance of (signal, target), and the covariance of the noise."""
        s, _, z = self.record(np.random.default_rng(10**6), self.long)
        both = np.column_stack([s, z])
        noise = np.eye(s.shape[1]) * (self.noise**2 + self.offsets**2)
        return both.mean(axis=0), np.cov(both.T), noise + self.gains**2 * s.T @ s / len(s)

    def noise_part(self, weights, m=1):
        _, covariance, noise = self.moments
        return weights @ noise @ weights / m / covariance[-1, -1]

    def error(self, weights, intercept, m=1):
        """The NMSE of these weights on the mean of m new trials."""
        mean, covariance, _ = self.moments
        both = np.append(weights, -1)
        own = both @ covariance @ both + (both @ mean + intercept) ** 2
        return own / covariance[-1, -1] + self.noise_part(weights, m)

    def least_error(self, m=1):
        _, covariance, noise = self.moments
        pull = covariance[:-1, -1]
        return (
            1 - pull @ np.linalg.solve(covariance[:-1, :-1] + noise / m, pull) / covariance[-1, -1]
        )


SYSTEMS = {
    "ten taps, noise 1": System(taps, 1, trials=8),
    "ten taps, noise 3": System(taps, 3, trials=2),
    "ten taps, one trial of 300 steps": System(taps, 0.3, trials=1, steps=300),
    "ten taps, 40 inputs of 160 steps": System(taps, 1, inputs=40, trials=2, steps=160),
    "ten taps, noise that rings for 50 steps": System(taps, 1, noise_pole=0.98),
    "ten taps, offsets of 0.5": System(taps, 0.5, inputs=2, offsets=0.5),
    "ten taps, two trials with offsets of 0.2": System(taps, 0.5, trials=2, offsets=0.2),
    "ten taps, gains of 20 %": System(taps, 0.1, inputs=2, gains=0.2),
    "ten taps, noise 1, gains of 10 %": System(taps, 1, gains=0.1, steps=8000),
    "30 resonators, noise 0.02": System(reservoir, 0.02, inputs=2, trials=3),
    "30 resonators, noise 0.5": System(reservoir, 0.5),
    "slow readout and target": System(slow, 0.3, steps=4000),
    "12 slow signals": System(slow_and_wide, 0.5),
    "skewed target": System(squared, 0.1),
    "two levels": System(levels, 0.4),
    "parity of a linear readout": System(unreachable, 0.3),
}
