"""Imperfect benches whose C_ip is known, for the tests and for benchmarks/accuracy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from innocap import estimate


@dataclass(frozen=True)
class Situation:
    name: str
    shape: tuple[int, ...]
    """Inputs, trials, steps and features."""
    truth: float
    make: Callable
    """From a `Draw` to x."""

    def __str__(self):
        return f"{self.name}, {' x '.join(map(str, self.shape))}"

    def record(self, seed):
        return self.make(Draw(np.random.default_rng([seed, *self.shape]), self.shape))

    def study(self, seeds, estimator=estimate):
        """The mean C_ip, the coverage, the median half-width and the standard deviation."""
        splits = [estimator(self.record(seed)) for seed in range(seeds)]
        c_ip, low, high = np.array([(s.c_ip, *s.c_ip_interval) for s in splits]).T
        covered = np.mean((low <= self.truth) & (self.truth <= high))
        return c_ip.mean(), covered, np.median(high - low) / 2, c_ip.std()


class Draw:
    """Ingredients of unit variance that broadcast to `shape`. Trials are taken input by input."""

    def __init__(self, rng, shape):
        self.rng, self.shape = rng, shape
        self.inputs, self.trials, self.steps, self.features = shape
        self.time = np.linspace(0, 1, np.prod(shape[:3])).reshape(*shape[:3], 1)
        """From 0 to 1 over the run."""
        self.first = np.arange(self.features) == 0
        self.rest = ~self.first

    def signal(self, pole=0.0):
        return self._low_pass((self.inputs, 1, self.steps, self.features), pole)

    def noise(self, pole=0.0):
        return self._low_pass(self.shape, pole)

    def wander(self, steps):
        """Noise that runs on from trial to trial, and forgets in so many steps."""
        return self._low_pass((self.time.size, self.features), np.exp(-1 / steps)).reshape(
            self.shape
        )

    def walk(self):
        """A random walk that ends at 1 rms."""
        moves = self.rng.normal(size=(self.time.size, self.features)) / np.sqrt(self.time.size)
        return moves.cumsum(axis=0).reshape(self.shape)

    def ramp(self):
        return (self.time - 0.5) * np.sqrt(12)

    def per_trial(self, features=None):
        return self.rng.normal(size=(self.inputs, self.trials, 1, features or self.features))

    def per_input(self, features=None):
        return self.rng.normal(size=(self.inputs, 1, 1, features or self.features))

    def _low_pass(self, shape, pole):
        white = self.rng.normal(size=shape)
        if not pole:
            return white
        start = pole * self.rng.normal(size=(*shape[:-2], 1, shape[-1]))
        return lfilter([np.sqrt(1 - pole**2)], [1, -pole], white, axis=-2, zi=start)[0]


def blind(drift, noise=1.0):
    """The first feature is the input plus equal noise. The rest never see it, and drift."""
    return lambda d: d.first * (d.signal() + d.noise()) + d.rest * (noise * d.noise() + drift(d))


def turning(degrees, noise=0.03, before=0.0):
    """The I and Q of real signals whose phase turns, with some noise `before` it does."""

    def make(d):
        z = (d.signal() + before * d.noise())[..., ::2] * np.exp(1j * np.radians(degrees(d)))
        return np.concatenate([z.real, z.imag], axis=-1) + noise * d.noise()

    return make


def each(name, shapes, truth, make):
    """The situation in several shapes. `truth` may be a function of the number of features."""
    return [Situation(name, s, truth(s[3]) if callable(truth) else truth, make) for s in shapes]


def fraction(gamma):
    return lambda features: gamma * features


def jittering(d):
    """A slow signal, read late by up to a tenth of a step that differs from trial to trial."""
    u = d.signal(0.5)
    return u + 0.1 * d.per_trial(1) * (np.roll(u, 1, axis=2) - u) + 0.1 * d.noise()


def creep(d):
    return 10 * d.time


MANY, FEW, ONE = (20, 2, 500, 2), (2, 4, 2000, 2), (1, 16, 500, 2)
SMALL = [(1, 2, 2000, 1), (1, 3, 2000, 1), (2, 2, 2000, 1), (2, 4, 2000, 1), (2, 3, 2000, 2), FEW]
QUIET = 1 / (1 + 0.03**2)

DRIFT = [
    *each("warm-up", [MANY, FEW, ONE, (1, 2, 2000, 2)], 0.5, blind(Draw.ramp)),
    *each("random walk", [MANY, FEW, (1, 2, 2000, 2)], 0.5, blind(Draw.walk, 0.3)),
    *each("phase creeps 10°", [(24, 2, 150, 2), FEW, ONE], QUIET, turning(creep)),
]
SCATTER = [
    *each(
        "trial offsets",
        SMALL,
        fraction(0.8),
        lambda d: d.signal() + 0.4 * d.noise() + 0.3 * d.per_trial(),
    ),
    *each(
        "gain scatter",
        SMALL,
        fraction(0.8),
        lambda d: d.signal() * (1 + 0.3 * d.per_trial(1)) + 0.4 * d.noise(),
    ),
]
SLOW = [
    Situation(
        f"pole {pole}",
        (1, 4, 2000, features),
        0.8 * features,
        lambda d, pole=pole: d.signal(pole) + 0.5 * d.noise(),
    )
    for features, pole in [(30, 0.9), (30, 0.98), (50, 0.98), (100, 0.99)]
]
OTHERS = [
    *each(
        "warm-up, 100 times the noise",
        [MANY, FEW, (1, 2, 2000, 2), (300, 2, 50, 2)],
        0.5,
        blind(Draw.ramp, 0.01),
    ),
    *each("warm-up that settles", [MANY, FEW], 0.5, blind(lambda d: 5 * np.exp(-5 * d.time), 0.3)),
    *each("warm-up of 9 features", [(20, 2, 500, 10)], 0.5, blind(Draw.ramp)),
    *each("faint warm-up", [MANY, FEW], 0.5, blind(lambda d: 0.15 * d.ramp())),
    *each("a thermostat's cycle", [MANY], 0.5, blind(lambda d: np.sin(25 * d.time), 0.3)),
    *each(
        "an offset jumps halfway",
        [MANY, FEW, (5, 3, 500, 2)],
        0.5,
        blind(lambda d: 2 * (d.time > 0.5)),
    ),
    *each(
        "a new offset at each upload",
        [MANY, (3, 4, 1000, 2), (300, 2, 50, 2)],
        0.5,
        blind(Draw.per_input),
    ),
    *each("random walk, quiet", [MANY, FEW, (300, 2, 50, 2)], 0.5, blind(Draw.walk, 0.02)),
    *each("phase creeps 2°", [(24, 2, 150, 2)], QUIET, turning(lambda d: 2 * d.time)),
    *each(
        "phase creeps 90°",
        [(24, 2, 150, 2), (4, 4, 500, 2), (1, 2, 2000, 2)],
        QUIET,
        turning(lambda d: 90 * d.time),
    ),
    *each(
        "phase creeps 10°, 8 taps", [(24, 2, 150, 16), (4, 4, 1000, 16)], 8 * QUIET, turning(creep)
    ),
    *each(
        "phase creeps 10°, circuit noise", [(24, 2, 150, 2)], 1 / 1.2501, turning(creep, 0.01, 0.5)
    ),
    *each(
        "a new phase at each upload",
        [(24, 2, 150, 2), (2, 4, 1000, 2), (300, 2, 50, 2)],
        QUIET,
        turning(lambda d: 5 * d.per_input(1)),
    ),
    *each(
        "phase scatter of 3°",
        [MANY, FEW, (1, 2, 2000, 2)],
        QUIET,
        turning(lambda d: 3 * d.per_trial(1)),
    ),
    *each(
        "phase creep and warm-up",
        [(24, 2, 150, 2)],
        QUIET,
        lambda d: turning(creep)(d) + 0.1 * d.ramp() * d.rest,
    ),
    *each(
        "gain scatter of 1 %, quiet",
        [(1, 2, 2000, 2), FEW],
        2 / 1.0002,
        lambda d: d.signal() * (1 + 0.01 * d.per_trial(1)) + 0.01 * d.noise(),
    ),
    *each(
        "each channel's own gain scatter",
        [(1, 2, 2000, 4), (2, 4, 1000, 4)],
        fraction(0.8),
        lambda d: d.signal() * (1 + 0.3 * d.per_trial()) + 0.4 * d.noise(),
    ),
    *each(
        "trial offsets, other shapes",
        [MANY, (2, 8, 500, 2), (1, 6, 1000, 1), (1, 3, 1000, 12), (200, 2, 50, 2)],
        fraction(0.8),
        lambda d: d.signal() + 0.4 * d.noise() + 0.3 * d.per_trial(),
    ),
    *each(
        "noise level varies by trial",
        [FEW, (1, 8, 1000, 2)],
        1.6,
        lambda d: d.signal() + 0.5 * d.noise() * np.exp(0.2 * d.per_trial(1) - 0.04),
    ),
    *each(
        "noise that forgets in 300 steps",
        [FEW],
        1.6,
        lambda d: d.signal() + (d.noise() + d.wander(300)) / 8**0.5,
    ),
    *each(
        "noise that forgets in 3,000 steps",
        [FEW],
        1.6,
        lambda d: d.signal() + (d.noise() + d.wander(3000)) / 8**0.5,
    ),
    *each(
        "1/f noise over three decades",
        [FEW],
        1.6,
        lambda d: d.signal() + sum(d.wander(10**k) for k in range(4)) / 4,
    ),
    *each(
        "heavy tails, t(3)",
        [FEW],
        1.6,
        lambda d: d.signal() + d.rng.standard_t(3, d.shape) / 12**0.5,
    ),
    *each(
        "photon counts, 0.1 a step",
        [FEW],
        2 / 31,
        lambda d: d.rng.poisson(0.2 * d.rng.random((d.inputs, 1, d.steps, 2)), d.shape),
    ),
    *each(
        "steady, inputs two ring-downs long",
        [(20, 2, 100, 2), (4, 4, 100, 1)],
        fraction(0.8),
        lambda d: d.signal(0.98) + 0.5 * d.noise(),
    ),
    *each(
        "steady and slow, several inputs",
        [(4, 4, 500, 20), (20, 2, 500, 8)],
        fraction(0.8),
        lambda d: d.signal(0.98) + 0.5 * d.noise(),
    ),
    *each(
        "steady, slow noise",
        [(1, 4, 2000, 20), FEW],
        fraction(0.8),
        lambda d: d.signal() + 0.5 * d.noise(0.98),
    ),
    *each("weak, slow signals", [(1, 4, 2000, 40)], 4.0, lambda d: d.signal(0.99) + 3 * d.noise()),
    *each("no signal at all", [(1, 2, 1000, 20), MANY], 0.0, lambda d: d.noise() + d.per_trial()),
    *each("timing jitter", [(1, 2, 2000, 2), FEW], 2 / 1.02, jittering),
    *each(
        "mains hum at a new phase",
        [FEW],
        1.6,
        lambda d: (
            d.signal()
            + 0.4 * d.noise()
            + 0.3 * 2**0.5 * np.sin(0.0314 * np.arange(d.steps)[:, None] + 9 * d.per_trial(1))
        ),
    ),
    *each(
        "warm-up of every feature",
        [(20, 2, 500, 4)],
        4 / (1.25 + 0.00375),
        lambda d: d.signal() + 0.5 * d.noise() + d.ramp(),
    ),
    *each(
        "gain sinks by 20 %",
        [MANY, FEW],
        1.6,
        lambda d: d.signal() * (1.1 - 0.2 * d.time) + 0.5 * d.noise(),
    ),
    *each(
        "a channel leaks a growing share of another",
        [MANY, FEW],
        1 / 1.01,
        lambda d: d.signal()[..., :1] * (d.first + d.rest * 0.3 * d.time) + 0.1 * d.noise(),
    ),
    *each("warm-up of 29 features", [(10, 2, 500, 30)], 0.5, blind(Draw.ramp)),
    *each("warm-up over 200 trials of one input", [(1, 200, 100, 2)], 0.5, blind(Draw.ramp)),
    *each(
        "phase creeps 10°, quiet",
        [(24, 2, 150, 2), (8, 3, 500, 2), (2, 2, 2000, 2)],
        1 / (1 + 0.001**2),
        turning(creep, 0.001),
    ),
    *each(
        "phase creeps 10°, slow signal",
        [(24, 2, 500, 2)],
        QUIET,
        lambda d: (
            d.signal(0.9)[..., :1] * np.cos(np.radians(creep(d) - 90 * d.rest)) + 0.03 * d.noise()
        ),
    ),
    *each("phase creeps 10°, 20 taps", [(24, 2, 500, 40)], 20 * QUIET, turning(creep)),
    *each("warm-up over 3,000 inputs", [(3000, 2, 16, 2)], 0.5, blind(Draw.ramp, 0.1)),
    *each(
        "a float32 record with a large offset and a copy",
        [(20, 2, 500, 2)],
        0.5,
        lambda d: (blind(Draw.ramp)(d)[..., [0, 1, 1]] + 100).astype("f4"),
    ),
]
