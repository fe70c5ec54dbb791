"""Linear systems whose split is known in closed form, for the tests and benchmarks/accuracy."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from innocap import crossed_split, estimate
from innocap.capacity.moments import Moments
from innocap.capacity.split import split_of
from innocap.errors import InputError

PARTS = ("input", "noise", "mixed", "unrecorded")


@dataclass(frozen=True)
class System:
    """Resonators on one input, each with its own noise, read as I and Q with some white noise."""

    features: int
    trials: int
    steps: int = 2000
    inputs: int = 1
    radius: float = 0.6
    """Of the poles: a resonator rings for 1 / (1 - radius) steps."""
    noise: float = 0.5
    gain: float = 0.0
    """The rms by which the signal's gain varies from trial to trial."""
    offset: float = 0.0
    """The same for each feature's offset."""

    @property
    def poles(self):
        return self.radius * np.exp(1j * np.linspace(0.3, 2.8, self.features // 2))

    def c_ip(self, m=1):
        """Of the mean of m trials."""
        signal = self._covariance(1)
        noise = self.noise**2 * (self._covariance(np.eye(len(self.poles))) + 0.1 * self._eye)
        noise += self.gain**2 * signal + self.offset**2 * self._eye
        return np.trace(np.linalg.solve(signal + noise / m, signal))

    def play(self, rng):
        """(trials, steps, features) of one new input."""
        lead = int(8 / (1 - self.radius))
        u = rng.uniform(-(3**0.5), 3**0.5, lead + self.steps)
        gains = 1 + self.gain * rng.standard_normal((self.trials, 1))
        z = [
            lfilter(
                [1], [1, -pole], gains * u + self.noise * rng.normal(size=(self.trials, len(u)))
            )
            for pole in self.poles
        ]
        z = np.stack(z, axis=-1)[:, lead:]
        x = np.concatenate([z.real, z.imag], axis=-1)
        x += self.noise * 0.1**0.5 * rng.standard_normal(x.shape)
        return x + self.offset * rng.standard_normal((self.trials, 1, self.features))

    def record(self, rng):
        return np.stack([self.play(rng) for _ in range(self.inputs)])

    @property
    def _eye(self):
        return np.eye(self.features)

    def _covariance(self, shared):
        p = self.poles
        plain, pseudo = shared / (1 - np.outer(p, p.conj())), shared / (1 - np.outer(p, p))
        mixed = (pseudo - plain).imag
        return np.block([[(plain + pseudo).real, mixed], [mixed.T, (plain - pseudo).real]]) / 2

    def __str__(self):
        changed = {k: v for k, v in vars(self).items() if v != getattr(System, k, None)}
        return ", ".join(f"{key} {value:g}" for key, value in changed.items())


QUIET = System(2, 8, noise=0.01)


def until(system, half_width, rng):
    """The stopping rule: add inputs until the interval is this narrow."""
    moments = Moments(system.play(rng)[0])
    while True:
        moments.add(system.play(rng))
        if (split := split_of(moments)).half_width <= half_width:
            return split


def study(system, seeds, half_width=None):
    """Mean error as a fraction of the rank, coverage, and median width over the scatter's."""
    generators = [np.random.default_rng([seed, system.features]) for seed in range(seeds)]
    if half_width:
        splits = [until(system, half_width, rng) for rng in generators]
    else:
        splits = [estimate(system.record(rng)) for rng in generators]
    truth = system.c_ip()
    errors = np.array([split.c_ip - truth for split in splits])
    covered = np.mean([s.c_ip_interval[0] <= truth <= s.c_ip_interval[1] for s in splits])
    width = np.median([split.half_width for split in splits]) / (1.96 * errors.std())
    return errors.mean() / system.features, covered, width


@dataclass(frozen=True)
class Spectrum:
    """White directions with these gammas."""

    name: str
    gamma: tuple[float, ...]
    trials: int
    steps: int = 2048

    def c_ip(self, m=1):
        gamma = np.array(self.gamma)
        return np.sum(gamma / (gamma + (1 - gamma) / m))

    def record(self, rng):
        gamma = np.array(self.gamma)
        x = rng.normal(size=(1 + self.trials, self.steps, len(gamma)))
        return gamma**0.5 * x[0] + (1 - gamma) ** 0.5 * x[1:]

    def __str__(self):
        return f"gammas {self.name}, trials {self.trials}"


HALVING = Spectrum("0.9 x 0.5^k, 20 of them", tuple(0.9 * 0.5**k for k in range(20)), 16)


def averaging_study(system, counts, seeds):
    """For each count of trials averaged: the share answered, their mean error and coverage."""
    found = {m: [] for m in counts}
    for seed in range(seeds):
        split = estimate(system.record(np.random.default_rng(seed)))
        for m, rows in found.items():
            with suppress(InputError):
                mean, truth = split.averaged(m), system.c_ip(m)
                low, high = mean.c_ip_interval
                rows.append((mean.c_ip - truth, low <= truth <= high))
    return {
        m: (len(rows) / seeds, *np.mean(rows or [(np.nan, np.nan)], axis=0))
        for m, rows in found.items()
    }


def gamma_study(gamma, trials, steps, seeds):
    """For directions with these gammas: each one's coverage, and the mean intervals, (rank, 2)."""
    gamma, ends = np.array(gamma), []
    for seed in range(seeds):
        x = Spectrum("", gamma, trials, steps).record(np.random.default_rng(seed))
        ends.append(estimate(x).gamma_interval)
    low, high = np.moveaxis(ends, -1, 0)
    return ((low <= gamma) & (gamma <= high)).mean(axis=0), np.mean(ends, axis=0)


def crossed_record(weights, shape, pole, rng, gain=0.0):
    """(inputs, noise records, repeats, steps, 1). A filter scales all four parts alike."""
    a, b, c, d = weights
    inputs, records, repeats, steps = shape
    u = rng.standard_normal((inputs, 1, 1, steps + 200))
    e = rng.standard_normal((records, 1, steps + 200))
    gains = 1 + gain * rng.standard_normal((inputs, records, repeats, 1))
    x = (
        gains * a * u
        + b * e
        + c * u * e
        + d * rng.standard_normal((inputs, records, repeats, steps + 200))
    )
    return lfilter([1], [1, -pole], x)[..., 200:, None]


def crossed_study(weights, shape, pole, gain, seeds):
    """The mean error and the coverage of each part."""
    truth = np.square(weights) + np.array([0, 0, 0, (gain * weights[0]) ** 2])
    truth /= truth.sum()
    splits = [
        crossed_split(crossed_record(weights, shape, pole, np.random.default_rng(seed), gain))
        for seed in range(seeds)
    ]
    values = np.array([[getattr(split, part) for part in PARTS] for split in splits])
    ends = np.array([[split.intervals[part] for part in PARTS] for split in splits])
    return values.mean(axis=0) - truth, ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(0)
